"""Tokenizer conversion: from and to a pipeline of the tokenizers library or Marian's pair of SentencePiece models.

On import, `start` is the decoder's start token, and `sizes` are those of the source's and the target's tables.
"""

import base64
import json
import unicodedata
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from dragoman.errors import DragomanError, import_extra
from dragoman.interop.portable import PortableModel
from dragoman.text.charsmap import compile_rules
from dragoman.text.imported import ImportedTokenizer, MarianTokenizer, PipelineTokenizer, charsmap_steps
from dragoman.text.tokenizer import EOS, SPACE_MARK

_START = "<start>"  # for a decoder that starts from a token with another use

_LAST_COMPOSED = 0x2FA1D  # no later character has a canonical decomposition
_CLEAN_UP = {f" {text}": text for text in (".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re")} | {" ' ": "'"}


class TokenMap(NamedTuple):
    """For each of our tokens: its row in the original's source and target tables, and whether it may be written."""

    source: NDArray[np.int64]
    target: NDArray[np.int64]
    output_mask: NDArray[np.bool_]


def import_pipeline(
    name: str, original: Any, start: int, sizes: tuple[int, int], languages: Collection[int] = ()
) -> tuple[ImportedTokenizer, TokenMap]:
    """From one of transformers' fast tokenizers, such as T5's, BART's or NLLB's. `name` is the model's."""
    size, target_size = sizes
    if not hasattr(original, "backend_tokenizer") or size != target_size:
        raise DragomanError(f"{name} has a {type(original).__name__}, which Dragoman cannot import.")
    *opening, eos = [original.eos_token_id] if languages else original("").input_ids or [None]
    if eos != original.eos_token_id:
        raise DragomanError(f"The tokenizer of {name} does not end a text with its end token.")
    # With some files transformers leaves mBART's as plain pieces, which an export would then write out.
    original.backend_tokenizer.add_special_tokens(original.convert_ids_to_tokens(list(languages)))
    pipeline = json.loads(original.backend_tokenizer.to_str())
    # BART's decoder starts from its end token. Ours has a token for that alone, so it gets a copy of the row.
    start_is_new = start in (original.unk_token_id, eos, *opening, *languages)
    tokenizer = PipelineTokenizer(
        {
            "kind": "pipeline",
            "size": size + 1 if start_is_new else size,
            "specials": [original.unk_token_id, size if start_is_new else start, eos],
            "start_is_new": start_is_new,
            "opening": opening,
            "tidy": bool(original.clean_up_tokenization_spaces) and pipeline["model"]["type"] != "BPE",
            "pipeline": json.dumps(pipeline, ensure_ascii=False),
            **({"controls": _controls(original, languages, start, size)} if languages else {}),
        }
    )
    order = np.array(tokenizer.order)
    rows = np.where(order < size, order, start)
    return tokenizer, TokenMap(rows, rows, order < size)


def import_marian(tokenizer: Any, start: int, sizes: tuple[int, int]) -> tuple[ImportedTokenizer, TokenMap]:
    """Two separate vocabularies become one, in which each side takes the other's pieces for unknown."""
    source = _name_rows(tokenizer.encoder, sizes[0])
    target = _name_rows(tokenizer.target_encoder if tokenizer.separate_vocabs else tokenizer.encoder, sizes[1])
    unk, eos = str(tokenizer.unk_token), str(tokenizer.eos_token)
    if (start_piece := list(target)[start]) in (unk, eos):
        start_piece = _START
    pieces = list({**source, **target, start_piece: 0})
    imported = MarianTokenizer(
        {
            "kind": "marian",
            "size": len(pieces),
            "specials": [pieces.index(piece) for piece in (unk, start_piece, eos)],
            "pieces": pieces,
            "source": base64.b64encode(tokenizer.spm_source.serialized_model_proto()).decode(),
            "target": base64.b64encode(tokenizer.spm_target.serialized_model_proto()).decode(),
        }
    )
    ours = imported.pieces(range(len(pieces)))

    def rows(side: dict[str, int]) -> NDArray[np.int64]:
        return np.array([side.get(piece, side.get(unk, 0)) for piece in ours])

    output_mask = np.array([piece in target for piece in ours])
    return imported, TokenMap(rows(source | {_START: source[eos]}), rows(target | {_START: start}), output_mask)


def import_m2m100(
    original: Any, start: int, size: int, languages: dict[str, int]
) -> tuple[ImportedTokenizer, TokenMap]:
    """SentencePiece cuts the text, and vocab.json numbers the pieces. The languages follow, and then unused rows."""
    is_exported = hasattr(original, "spm_source")  # with new pieces, for which M2M100's own class has no place
    protos = [original.spm_source, original.spm_target] if is_exported else [original.sp_model] * 2
    source, target = (base64.b64encode(model.serialized_model_proto()).decode() for model in protos)
    named = original.encoder | languages
    pieces = [*_name_rows(named, size), _START]
    unused = [row for row, piece in enumerate(pieces[:size]) if piece not in named]
    imported = MarianTokenizer(
        {
            "kind": "marian",
            "size": size + 1,
            "specials": [original.unk_token_id, size, original.eos_token_id],
            "start_is_new": True,
            "controls": _controls(original, [*languages.values(), *unused], start, size),
            "pieces": pieces,
            "source": source,
            "target": target,
        }
    )
    order = np.array(imported.order)
    rows = np.where(order < size, order, start)
    return imported, TokenMap(rows, rows, order < size)


def _controls(original: Any, languages: Collection[int], start: int, size: int) -> list[int]:
    """With the other special tokens, such as <pad> and <mask>."""
    others = {token for token in original.all_special_ids if token < size} - {start}
    return sorted({*languages, *others} - {original.unk_token_id, original.eos_token_id})


def _name_rows(vocabulary: dict[str, int], size: int) -> dict[str, int]:
    """A piece for each row of a table, in order."""
    pieces = {row: piece for piece, row in vocabulary.items()}
    return {pieces.get(row, f"<row{row}>"): row for row in range(size)}


def export_marian(model: PortableModel, tokenizer: MarianTokenizer, folder: Path, pad: int) -> dict[str, Any]:
    """Writes its files, and returns its keys of tokenizer_config.json."""
    for side, proto in zip(("source", "target"), tokenizer.protos, strict=True):
        (folder / f"{side}.spm").write_bytes(proto)
    vocabulary = {piece: token for token, piece in enumerate(model.pieces)}
    (folder / "vocab.json").write_text(json.dumps(vocabulary, indent=2) + "\n")
    config: dict[str, Any] = {"tokenizer_class": "MarianTokenizer"}
    if model.config.langs and not model.config.multilingual:
        config["source_lang"], config["target_lang"] = model.config.langs
    if model.start not in (pad, model.eos):
        config["extra_special_tokens"] = [model.pieces[model.start]]
    return config


def export_m2m100(model: PortableModel, tokenizer: MarianTokenizer, folder: Path, codes: Sequence[str]) -> bool:
    """Writes the files of M2M100's own tokenizer, if that can hold this one: just these `codes`, and no new piece."""
    languages = [f"__{code}__" for code in codes]
    first = model.pieces.index(languages[0]) if languages[0] in model.pieces else 0
    later = model.our_ids[first + len(languages) :]
    multilingual = model.config.multilingual
    if not multilingual or [each.piece for each in multilingual.languages] != languages:
        return False
    if not tokenizer.tag_ids.issuperset(later) or tokenizer.protos[0] != tokenizer.protos[1]:
        return False
    (folder / "sentencepiece.bpe.model").write_bytes(tokenizer.protos[0])
    (folder / "vocab.json").write_text(json.dumps({piece: row for row, piece in enumerate(model.pieces[:first])}))
    return True


def bpe_to_pipeline(model: PortableModel) -> Any:
    """Our own BPE for the tokenizers library. Its pieces hold real spaces, so that a literal ▁ stays itself."""
    library = import_extra("tokenizers", "interop")
    ids = {name.replace(SPACE_MARK, " "): i for i, name in enumerate(model.pieces)}
    # SentencePiece joins any two neighbours that make a piece, the earliest piece first.
    splits = ((piece[:cut], piece[cut:]) for piece in list(ids)[EOS + 1 + 256 :] for cut in range(1, len(piece)))
    merges = [(left, right) for left, right in splits if left in ids and right in ids]
    pipeline = library.Tokenizer(library.models.BPE(ids, merges, unk_token=model.pieces[0], byte_fallback=True))
    normalizers, decoders, end = library.normalizers, library.decoders, model.pieces[EOS]
    pipeline.add_special_tokens(model.pieces[: EOS + 1])
    pipeline.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Prepend(" ")])
    pipeline.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)])
    pipeline.post_processor = library.processors.TemplateProcessing(
        f"$A {end}", f"$A {end} $B {end}", special_tokens=[(end, EOS)]
    )
    return pipeline


def export_pipeline(tokenizer: PipelineTokenizer, tidy: bool) -> Any:
    """With `tidy`, its own decoder takes out the spaces that transformers would."""
    library = import_extra("tokenizers", "interop")
    record = tokenizer.description | {"truncation": None, "padding": None}
    if tidy and record["decoder"]:
        steps = [{"type": "Replace", "pattern": {"String": old}, "content": new} for old, new in _CLEAN_UP.items()]
        record["decoder"] = {"type": "Sequence", "decoders": [record["decoder"], {"type": "Fuse"}, *steps]}
    return library.Tokenizer.from_str(json.dumps(record))


def export_sentencepiece(model: PortableModel) -> bytes:
    """One model that cuts the source and joins the target. An imported pipeline must be a Unigram one."""
    tokenizer, kinds = model.tokenizer, ModelProto.SentencePiece
    if isinstance(tokenizer, PipelineTokenizer):
        proto = _unigram(model, tokenizer.record)
    elif isinstance(tokenizer, MarianTokenizer):
        proto = ModelProto.FromString(tokenizer.protos[0])
        known, lowest = {piece.piece for piece in proto.pieces}, min(piece.score for piece in proto.pieces)
        for i, name in enumerate(model.pieces):
            if name not in known:  # an unused piece is never cut from a text, but can be joined into one
                is_text = model.our_ids[i] > EOS and not (
                    tokenizer.needs_direction and model.our_ids[i] in tokenizer.tag_ids
                )
                proto.pieces.add(piece=name, score=lowest, type=kinds.UNUSED if is_text else kinds.CONTROL)
    else:
        proto = ModelProto.FromString(tokenizer.proto)
        proto.normalizer_spec.name, proto.normalizer_spec.precompiled_charsmap = "user_defined", _nfc()
    proto.trainer_spec.unk_surface = ""
    return proto.SerializeToString()


def _unigram(model: PortableModel, record: dict[str, Any]) -> Any:
    proto, pipeline, kinds = ModelProto(), json.loads(record["pipeline"]), ModelProto.SentencePiece
    scores = dict(pipeline["model"]["vocab"])
    added = {
        token["id"]: kinds.CONTROL if token["special"] else kinds.USER_DEFINED for token in pipeline["added_tokens"]
    }
    added |= {model.start: kinds.CONTROL, model.eos: kinds.CONTROL, model.unk: kinds.UNKNOWN}
    for i, name in enumerate(model.pieces):
        kind = added.get(i, kinds.NORMAL if name in scores else kinds.CONTROL)
        proto.pieces.add(piece=name, score=scores.get(name, 0), type=kind)
    if steps := charsmap_steps(pipeline):
        proto.normalizer_spec.precompiled_charsmap = base64.b64decode(steps[0]["precompiled_charsmap"])
    if record["tidy"]:
        after = proto.denormalizer_spec
        after.precompiled_charsmap = compile_rules(_CLEAN_UP)
        after.add_dummy_prefix = after.remove_extra_whitespaces = after.escape_whitespaces = False
    return proto


@cache
def _nfc() -> bytes:
    """Rules that compose each character from its parts, when they come in Unicode's order. SentencePiece has none."""
    changes: dict[str, str] = {}
    for character in map(chr, range(_LAST_COMPOSED + 1)):
        if (parts := unicodedata.normalize("NFD", character)) != character:
            partly = (unicodedata.normalize("NFC", parts[:cut]) + parts[cut:] for cut in range(len(parts)))
            whole = unicodedata.normalize("NFC", character)
            changes |= {text: whole for text in (character, *partly) if text != whole}
    return compile_rules(changes)
