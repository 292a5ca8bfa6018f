"""SentencePiece's precompiled charsmap: the normalisation that T5's and Marian's tokenizers apply first."""

import io
import tempfile
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path

from sentencepiece import SentencePieceNormalizer, SentencePieceTrainer
from sentencepiece.sentencepiece_model_pb2 import ModelProto, NormalizerSpec

_NO_LETTERS = "\u2581\ufeff\ufffd"  # the mark of a space, and what bad decoding leaves


def compile_rules(changes: Mapping[str, str]) -> bytes:
    """SentencePiece compiles replacements from a file of code points, and does it quietly only while it trains."""
    proto = io.BytesIO()
    codes = {ord(c): f"{ord(c):X} " for c in set("".join([*changes, *changes.values()]))}
    rows = (f"{old.translate(codes)[:-1]}\t{new.translate(codes)[:-1]}" for old, new in changes.items())
    with tempfile.TemporaryDirectory() as folder:
        (rules := Path(folder) / "rules.tsv").write_text("\n".join(rows))
        SentencePieceTrainer.train(
            sentence_iterator=iter(["a"]),
            model_writer=proto,
            model_type="char",
            normalization_rule_tsv=str(rules),
            num_threads=1,
            minloglevel=2,
        )
    return ModelProto.FromString(proto.getvalue()).normalizer_spec.precompiled_charsmap


def without_rules_for(charsmap: bytes, characters: Iterable[str]) -> bytes:
    """The rules without those that change these characters, as NFKC makes tʰ into th. Spaces are still made one."""
    if not charsmap:
        return charsmap
    spec = NormalizerSpec(precompiled_charsmap=charsmap, add_dummy_prefix=False)
    normalizer = SentencePieceNormalizer(normalizer_spec=spec)
    letters = (c for c in characters if not (c.isspace() or c in _NO_LETTERS or unicodedata.category(c) == "Cc"))
    spared = {letter for letter in letters if normalizer.normalize(letter) != letter}
    if not spared:
        return charsmap
    return compile_rules({old: new for old, new in normalizer.decompile() if spared.isdisjoint(old)})
