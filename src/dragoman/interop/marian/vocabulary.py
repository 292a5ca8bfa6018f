"""A Marian model's vocabularies as one tokenizer, and its shortlist in that tokenizer's ids."""

import base64
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from sentencepiece import SentencePieceProcessor

from dragoman.errors import DragomanError
from dragoman.interop.marian.formats import FILLED, Lexicon, damaged, read_vocabulary
from dragoman.interop.marian.package import MAX_PART, Package, listed
from dragoman.interop.tokenizers import TokenMap
from dragoman.storage.shortlist import Shortlist
from dragoman.text.imported import PRETRAINED_PLACEHOLDERS, MarianTokenizer
from dragoman.text.tokenizer import EOS, UNK

_OPUS_MODELS = ("source.spm", "target.spm")
_OWN = r"(?!source\.spm|target\.spm).*\.spm"  # which numbers its pieces itself
_LISTS = r".*vocab(\..*)?\.(ya?ml|json)|.*\.vocab"
_SIDES = r"(.*[._-])?(src|source)(vocab|[._-]).*", r"(.*[._-])?(trg|tgt|target)(vocab|[._-]).*"
_UNKNOWN, _END = "<unk>", "</s>"
_START = "<start of the target>"  # no piece has a space


class Side(NamedTuple):
    proto: bytes  # the SentencePiece model that cuts its text
    rows: dict[str, int]  # each piece's row in the table


def find_vocabularies(package: Package, stated: object, pair: str) -> tuple[str, str]:
    """The source's file and the target's: those `stated` in decoder.yml, or else what their names show.

    A `pair` such as ende tells the files of this model from those of another in the same folder.
    """
    if isinstance(stated, list) and len(stated) == 2 and all(isinstance(path, str) for path in stated):
        source, target = (path.replace("\\", "/").rpartition("/")[2] for path in stated)
        if source in package and target in package:
            return source, target
    found = package.find(_OWN) or package.find(_LISTS)
    found = [name for name in found if f".{pair}." in name] or found
    if len(found) == 1 and not any(package.find(side).count(found[0]) for side in _SIDES):
        return found[0], found[0]
    sides = [[name for name in package.find(side) if name in found] for side in _SIDES]
    if list(map(len, sides)) != [1, 1]:
        raise DragomanError(
            f"Cannot tell the vocabularies of {package.name}: it has {listed(found) or 'none beside it'}.",
            "Put its vocab.spm, its srcvocab.spm and trgvocab.spm, or its vocab.yml in the same folder.",
        )
    return sides[0][0], sides[1][0]


def read_side(package: Package, name: str, side: int, size: int) -> Side:
    """Of the source if `side` is 0, and of the target if 1. `size` is that of its table."""
    label = package.label(name)
    if label.lower().removesuffix(".gz").endswith(".spm"):
        proto, model = _read_sentencepiece(package, name)
        if len(model) != size:
            raise _foreign(label, len(model), size)
        pieces = model.id_to_piece(list(range(size)))
        names = {model.unk_id(): _UNKNOWN, model.eos_id(): _END}
        rows = {names.get(row, piece): row for row, piece in enumerate(pieces)}
    elif _OPUS_MODELS[side] in package:
        proto, _ = _read_sentencepiece(package, _OPUS_MODELS[side])
        listing = read_vocabulary(label, package.text(name, MAX_PART))
        rows = {piece: row for piece, row in listing.items() if 0 <= row < size}  # Marian too cuts off the rest
        if len(rows) < FILLED * size:  # a few rows may be padding
            raise _foreign(label, len(rows), size)
    elif "source.bpe" in package:
        raise DragomanError(
            f"{package.name} cuts its text with Moses and subword-nmt, and Dragoman reads SentencePiece models alone.",
            "Take a later release of that language pair, which has source.spm and target.spm.",
        )
    else:
        raise DragomanError(f"{package.name} lacks {_OPUS_MODELS[side]}, which cuts a text into the pieces of {label}.")
    if _UNKNOWN not in rows or _END not in rows or len(set(rows.values())) < len(rows):
        raise damaged(label, f"it lacks {_UNKNOWN} or {_END}, or gives two pieces one id")
    return Side(proto, dict(sorted(rows.items(), key=lambda item: item[1])))


def _foreign(label: str, pieces: int, size: int) -> DragomanError:
    return DragomanError(f"{label} has {pieces:,} pieces, and the model {size:,}.", "Use the model's own vocabulary.")


def _read_sentencepiece(package: Package, name: str) -> tuple[bytes, SentencePieceProcessor]:
    proto, model = package.read(name, MAX_PART), SentencePieceProcessor()
    try:
        model.LoadFromSerializedProto(proto)
        model.id_to_piece(list(range(len(model))))
    except (RuntimeError, OSError, ValueError):
        raise damaged(package.label(name), "it is no SentencePiece model") from None
    return proto, model


def import_tokenizer(source: Side, target: Side) -> tuple[MarianTokenizer, TokenMap]:
    """Two separate vocabularies become one, in which each side takes the other's pieces for unknown."""
    pieces = list({**source.rows, **target.rows, _START: 0})
    record = {
        "kind": "marian",
        "size": len(pieces),
        "specials": [pieces.index(piece) for piece in (_UNKNOWN, _START, _END)],
        "pieces": pieces,
        "source": base64.b64encode(source.proto).decode(),
    }
    if target.proto != source.proto:
        record["target"] = base64.b64encode(target.proto).decode()
    tokenizer = MarianTokenizer(record)
    ours = tokenizer.pieces(range(len(pieces)))
    sources, targets = (
        np.array([side.rows.get(piece, side.rows[_UNKNOWN]) for piece in ours]) for side in (source, target)
    )
    return tokenizer, TokenMap(sources, targets, np.array([piece in target.rows for piece in ours]))


def never_written(tokenizer: MarianTokenizer) -> tuple[int, ...]:
    """Marian's search passes over the unknown token, and the bytes of control characters. Ours over language tags."""
    controls = {f"<0x{byte:02X}>" for byte in range(32)}
    pieces = tokenizer.pieces(range(len(tokenizer)))
    return tuple(sorted({UNK, *tokenizer.tag_ids, *(token for token, piece in enumerate(pieces) if piece in controls)}))


def import_shortlist(
    lexicon: Lexicon, tokenizer: MarianTokenizer, sides: Sequence[Side], sizes: Sequence[int]
) -> Shortlist:
    """Besides its own list, each piece lists itself, as in Marian, so that names and numbers can be copied."""
    ids = {piece: token for token, piece in enumerate(tokenizer.pieces(range(len(tokenizer))))}
    source_ids, target_ids = ours = [np.full(size, UNK) for size in sizes]
    for side, table in zip(sides, ours, strict=True):
        table[list(side.rows.values())] = [ids[piece] for piece in side.rows]
    always = np.zeros(len(tokenizer), bool)
    always[[EOS, *target_ids[: lexicon.frequent]]] = True
    copied = np.intersect1d(source_ids, target_ids)
    masked, unmasked = np.array(_placeholder_pairs(tokenizer), np.int64).reshape(-1, 2).T
    sources = np.concatenate([source_ids[lexicon.sources], copied, masked])
    return Shortlist.of_pairs(always, sources, np.concatenate([target_ids[lexicon.targets], copied, unmasked]))


def _placeholder_pairs(tokenizer: MarianTokenizer) -> list[tuple[int, int]]:
    """A placeholder's letter lists every spelling of it: the translation may put it after a space, or a bracket."""
    texts = [before + name for name in PRETRAINED_PLACEHOLDERS for before in ("", "(")]
    read, written = (
        {token for ids in side for token in ids} for side in (tokenizer.encode(texts), tokenizer.encode_targets(texts))
    )
    letter = PRETRAINED_PLACEHOLDERS[0][0]
    marks = letter, f"<0x{ord(letter):02X}>"
    return list(product((token for token in read if any(m in tokenizer.pieces([token])[0] for m in marks)), written))
