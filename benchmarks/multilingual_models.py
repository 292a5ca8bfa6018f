"""NLLB, M2M100 and mBART models with random weights, built by transformers and laid out as the published ones are.

python -m benchmarks.multilingual_models nllb FOLDER TEXT...    one of the published shape, with pieces from the texts
"""

import io
import itertools
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import sentencepiece
import torch
import transformers
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES

KINDS = ("nllb", "m2m100", "mbart50", "mbart-cc25")

PUBLISHED_SHAPE = {"d_model": 1024, "d_ff": 4096, "heads": 16, "encoder_layers": 12, "decoder_layers": 12}
PUBLISHED_ROWS = {"nllb": 256_206, "m2m100": 128_112, "mbart50": 250_054, "mbart-cc25": 250_027}

SENTENCEPIECE = "sentencepiece.bpe.model"  # whichever algorithm it has

# The rows besides SentencePiece's: fairseq's <pad>, the languages, and <mask> or unused ones.
_OTHER_ROWS = {"nllb": 1 + 202 + 3, "m2m100": 1 + 100 + 8, "mbart50": 1 + 52 + 1, "mbart-cc25": 1 + 25 + 1}
_CLASSES = {"nllb": "NllbTokenizer", "m2m100": "M2M100Tokenizer", "mbart50": "MBart50Tokenizer"}
_SPECIALS = {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
_FILLERS = [chr(code) for code in range(0x3400, 0x3400 + 600)]  # rare Chinese characters


def save_random(
    kind: str, folder: Path, texts: Sequence[str], pieces: int, shape: dict[str, int], rows: int | None = None
) -> tuple[Any, Any]:
    """transformers' model and tokenizer, with up to `pieces` learnt from the texts. Made-up ones fill up the `rows`."""
    folder.mkdir(parents=True)
    proto = _learn_pieces(kind, texts, pieces)
    if rows:
        _fill_up(proto, rows - _OTHER_ROWS[kind])
    (folder / SENTENCEPIECE).write_bytes(proto.SerializeToString())
    if kind == "m2m100":  # fairseq's dictionary has an order of its own
        listed = ["<s>", "<pad>", "</s>", "<unk>", *sorted(piece.piece for piece in proto.pieces[3:])]
        (folder / "vocab.json").write_text(json.dumps({piece: row for row, piece in enumerate(listed)}))
    config = _config(kind, len(proto.pieces) + _OTHER_ROWS[kind], shape)
    config.save_pretrained(folder)
    torch.manual_seed(0)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
    model.save_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    if kind == "nllb":  # whose tokenizer.json lists the languages after the pieces, and then <mask>
        learnt = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
        listed = [*sorted(learnt["vocab"], key=learnt["vocab"].get), *FAIRSEQ_LANGUAGE_CODES, "<mask>"]
        tokenizer = transformers.NllbTokenizer(
            {piece: row for row, piece in enumerate(listed)},
            list(map(tuple, learnt["merges"])),
            _spm_precompiled_charsmap=proto.normalizer_spec.precompiled_charsmap,
        )
        tokenizer.save_pretrained(folder)
    return model, tokenizer


def code_of(tokenizer: Any, language: str) -> str:
    """What the tokenizer calls English, German, French or Spanish."""
    nllb = {"en": "eng_Latn", "de": "deu_Latn", "fr": "fra_Latn", "es": "spa_Latn"}
    mbart = {"en": "en_XX", "de": "de_DE", "fr": "fr_XX", "es": "es_XX"}
    name = type(tokenizer).__name__
    return language if "M2M100" in name else (nllb if "Nllb" in name else mbart)[language]


def generate(model: Any, tokenizer: Any, texts: Sequence[str], langs: Sequence[str], **search: Any) -> list[str]:
    """As each model's card says to."""
    source, target = (code_of(tokenizer, language) for language in langs)
    tokenizer.src_lang = source
    token = tokenizer.get_lang_id(target) if target == langs[1] else tokenizer.convert_tokens_to_ids(target)
    key = "decoder_start_token_id" if type(tokenizer).__name__ == "MBartTokenizer" else "forced_bos_token_id"
    rows = model.generate(**tokenizer(list(texts), return_tensors="pt", padding=True), **{key: token}, **search)
    return tokenizer.batch_decode(rows[:, 1 if key == "decoder_start_token_id" else 2 :], skip_special_tokens=True)


def _learn_pieces(kind: str, texts: Sequence[str], pieces: int) -> Any:
    proto = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=proto,
        model_type="unigram" if kind.startswith("mbart") else "bpe",
        vocab_size=pieces,
        hard_vocab_limit=False,
        character_coverage=1.0,
        num_threads=1,
        minloglevel=2,
    )
    return ModelProto.FromString(proto.getvalue())


def _fill_up(proto: Any, size: int) -> None:
    lowest = min(piece.score for piece in proto.pieces)
    names = itertools.chain(_FILLERS, map("".join, itertools.product(_FILLERS, repeat=2)))
    for rank, name in enumerate(itertools.islice(names, size - len(proto.pieces)), 1):
        proto.pieces.add(piece=name, score=lowest - rank)


def _config(kind: str, rows: int, shape: dict[str, int]) -> Any:
    sizes: dict[str, Any] = {"vocab_size": rows, "d_model": shape["d_model"], "scale_embedding": True, **_SPECIALS}
    for side in ("encoder", "decoder"):
        sizes[f"{side}_layers"] = shape[f"{side}_layers"]
        sizes |= {f"{side}_ffn_dim": shape["d_ff"], f"{side}_attention_heads": shape["heads"], f"{side}_layerdrop": 0.0}
    if kind in _CLASSES:
        sizes |= {"tokenizer_class": _CLASSES[kind], "decoder_start_token_id": 2}
    return (transformers.MBartConfig if kind.startswith("mbart") else transformers.M2M100Config)(**sizes)


if __name__ == "__main__":
    kind, folder, *files = sys.argv[1:]
    lines = [line for file in files for line in Path(file).read_text().splitlines()]
    save_random(kind, Path(folder), lines, 16_000, PUBLISHED_SHAPE, PUBLISHED_ROWS[kind])
