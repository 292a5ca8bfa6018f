"""Marian's file formats: weights in .npz or .bin, the binary shortlist, vocabularies, and options in YAML.

Every count and length is checked against the file before it is used. `name` is what messages call the file.
"""

import io
import math
import re
import zipfile
from typing import Any, NamedTuple

import numpy as np
import yaml
from numpy.typing import NDArray

from dragoman.errors import DragomanError
from dragoman.interop.marian.package import AGAIN, MAX_MODEL, MAX_NOTE, UNREADABLE
from dragoman.storage.folder import Weights
from dragoman.text.lines import harmless

OPTIONS = "special:model.yml"
FILLED = 0.9  # the share of a table's rows that its vocabulary and its shortlist must cover

_MAX_ITEMS, _MAX_RANK = 100_000, 4
_TYPES = {0x101: "i1", 0x402: "<f2", 0x404: "<f4"}
_BERGAMOT_INT8, _MARIAN_INT8 = 0x4101, 0x10001  # intgemm8, in the fork that Firefox uses and in Marian itself
_SHORTLIST_MAGIC = 0xF11A48D5013417F5
_UINT64 = 2**64 - 1

# Marian's YAML library takes these characters as any other, where PyYAML refuses them or ends a line. While it reads,
# they stand in the last plane of Unicode, which is for private use.
_UNPRINTABLE = [*range(9), 11, 12, *range(14, 32), *range(0x7F, 0xA0), 0x2028, 0x2029, 0xFEFF, 0xFFFE, 0xFFFF]
_HIDDEN = {code: 0x100000 + code for code in _UNPRINTABLE}
_SHOWN = {hidden: code for code, hidden in _HIDDEN.items()}


class Lexicon(NamedTuple):
    """A shortlist in Marian's ids. The first `frequent` are always candidates, and `sources[i]` lists `targets[i]`."""

    frequent: int
    sources: NDArray[np.int64]
    targets: NDArray[np.int64]


class _Cursor:
    def __init__(self, name: str, data: bytes) -> None:
        self._name, self._data, self.place = name, data, 0

    def take(self, dtype: str, count: int) -> NDArray[Any]:
        start, self.place = self.place, self.place + count * np.dtype(dtype).itemsize
        if self.place > len(self._data):
            raise damaged(self._name, "it is cut short")
        return np.frombuffer(self._data, dtype, count, start)

    def numbers(self, count: int) -> list[int]:
        return self.take("<u8", count).tolist()


def damaged(name: str, fault: str) -> DragomanError:
    return DragomanError(f"{name} is damaged: {fault}.", AGAIN)


def read_model(name: str, data: bytes) -> tuple[dict[str, Any], Weights]:
    """The options that it was trained with, and its weights in float32. A matrix is [inputs, outputs]."""
    arrays = _read_npz(name, data) if data.startswith(b"PK") else _read_bin(name, data)
    if OPTIONS not in arrays:
        raise DragomanError(f"{name} is no Marian model: it has no {OPTIONS}.", "Name a model that Marian has saved.")
    text = arrays.pop(OPTIONS).tobytes()[:MAX_NOTE].partition(b"\0")[0].decode(errors="replace")
    for key, array in arrays.items():
        if array.dtype.kind != "f":
            raise damaged(name, f"{harmless(key)} holds {harmless(array.dtype.name)} numbers")
        with np.errstate(over="ignore"):
            arrays[key] = array.astype(np.float32, copy=False)
        if not np.isfinite(arrays[key]).all():
            raise damaged(name, f"{harmless(key)} holds NaN or infinity")
    return read_options(f"{OPTIONS} in {name}", text), arrays


def _is_needed(key: str) -> bool:
    """Not the scale of an int8 product's other operand, which the engine finds for itself, nor a note of training."""
    return key == OPTIONS or not (key.endswith("_QuantMultA") or key.startswith("special:"))


def _read_npz(name: str, data: bytes) -> Weights:
    try:
        with np.load(io.BytesIO(data), allow_pickle=False) as archive:
            members = zipfile.ZipFile(io.BytesIO(data)).infolist()
            if len(members) > _MAX_ITEMS or sum(member.file_size for member in members) > MAX_MODEL:
                raise DragomanError(f"{name} unpacks to more than Dragoman reads, which is {MAX_MODEL:,} bytes.")
            if not all(member.filename.endswith(".npy") for member in members):
                raise DragomanError(f"{name} is no Marian model: it holds other things than arrays.")
            return {key: np.asarray(archive[key]) for key in archive.files if _is_needed(key)}
    except (*UNREADABLE, MemoryError, OverflowError) as error:
        is_pickle = "allow_pickle" in str(error)
        raise damaged(name, "it holds a pickle, which could run code" if is_pickle else "it is no whole .npz") from None


def _read_bin(name: str, data: bytes) -> Weights:
    """A version and a count; four numbers for each item; the names; the shapes; padding; and the items' bytes."""
    cursor = _Cursor(name, data)
    version, count = cursor.numbers(2)
    if version != 1 or count > _MAX_ITEMS:
        raise DragomanError(f"{name} is neither an .npz nor a .bin of Marian's version 1.", "Check what it is.")
    headers = [cursor.numbers(4) for _ in range(count)]
    keys = [cursor.take("u1", size).tobytes().rstrip(b"\0").decode(errors="replace") for size, *_ in headers]
    shapes = [cursor.take("<i4", rank) for _, _, rank, _ in headers]
    cursor.take("u1", *cursor.numbers(1))
    arrays = {}
    for key, shape, (_, kind, _, size) in zip(keys, shapes, headers, strict=True):
        blob = cursor.take("u1", size)
        if not 0 < len(shape) <= _MAX_RANK or shape.min() < 1 or key in arrays:
            raise damaged(name, f"{harmless(key)} has an impossible shape, or comes twice")
        if _is_needed(key):
            arrays[key] = _decode(name, harmless(key), kind, shape.tolist(), blob)
    return arrays


def _decode(name: str, key: str, kind: int, shape: list[int], blob: NDArray[np.uint8]) -> NDArray[Any]:
    is_int8 = kind in (_BERGAMOT_INT8, _MARIAN_INT8)
    if not is_int8 and kind not in _TYPES:
        raise DragomanError(
            f"{name} has {key} in Marian's type {kind:#x}, and Dragoman reads float32, float16 and intgemm8.",
            "Import the .npz that it was converted from.",
        )
    dtype = np.dtype(_TYPES.get(kind, "i1"))
    size = math.prod(shape) * dtype.itemsize
    if len(blob) < size + (4 if is_int8 else 0):
        raise damaged(name, f"{key} has fewer bytes than its shape calls for")
    values = blob[:size].view(dtype)
    if not is_int8:
        return values.reshape(shape)
    # The float32 by which the weights were multiplied follows them.
    [multiplier] = blob[size : size + 4].view("<f4")
    if not 1e-30 < multiplier < math.inf:
        raise damaged(name, f"{key} has the scale {multiplier}")
    # A matrix lies transposed, though its shape says otherwise. A table of embeddings does not.
    return (values.reshape(shape) if "Wemb" in key else values.reshape(shape[::-1]).T) / multiplier


def read_lexicon(name: str, data: bytes, sizes: tuple[int, int]) -> Lexicon:
    """Six numbers; where each source id's list starts; and the lists. `sizes` are those of the two vocabularies."""
    cursor = _Cursor(name, data)
    magic, checksum, frequent, _, offset_count, id_count = cursor.numbers(6)
    if magic != _SHORTLIST_MAGIC:
        raise DragomanError(f"{name} is not a binary shortlist of Marian's.", "Leave out --shortlist.")
    offsets, targets = cursor.take("<u8", offset_count), cursor.take("<u4", id_count)
    if cursor.place != len(data) or _hash(np.frombuffer(data, "<u8", len(data) // 8)[2:]) != checksum:
        raise damaged(name, "it does not match its checksum")
    if offset_count < 2 or offsets[0] or offsets[-1] != id_count or (offsets[:-1] > offsets[1:]).any():
        raise damaged(name, "its lists are out of order")
    # One from before May 2021 stops at the last source piece that has a list.
    if not FILLED * sizes[0] <= offset_count - 1 <= sizes[0] or targets.max(initial=0) >= sizes[1]:
        raise DragomanError(f"{name} is the shortlist of another vocabulary.", "Leave out --shortlist.")
    sources = np.repeat(np.arange(offset_count - 1), (offsets[1:] - offsets[:-1]).astype(np.int64))
    return Lexicon(min(frequent, sizes[1]), sources, targets.astype(np.int64))


def _hash(words: NDArray[np.uint64]) -> int:
    """Boost's hash_combine, over 64 bits."""
    seed = 0
    for word in words.data:
        seed ^= (word + 0x9E3779B9 + (seed << 6) + (seed >> 2)) & _UINT64
    return seed


def read_options(name: str, text: str) -> dict[str, Any]:
    try:
        options = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError):
        options = None
    if not isinstance(options, dict):
        raise damaged(name, "it is no table in YAML")
    return {str(key): value for key, value in options.items()}


def read_vocabulary(name: str, text: str) -> dict[str, int]:
    """The id of each piece, from a table in YAML or JSON or, under any other name, from one piece a line."""
    if not re.search(r"\.(ya?ml|json)(\.gz)?$", name, re.IGNORECASE):
        lines = filter(None, (line.strip(" \t") for line in re.split("[\r\n]", text)))  # no piece is empty
        return {piece: row for row, piece in reversed(list(enumerate(lines)))}
    # Events, and not values: as YAML, the pieces no, 1.0 and ~ would be no text.
    scalars, tables = [], 0
    try:
        for event in yaml.parse(text.translate(_HIDDEN), yaml.CBaseLoader):
            tables += isinstance(event, yaml.MappingStartEvent)
            if tables > 1 or isinstance(event, yaml.SequenceStartEvent | yaml.AliasEvent):
                raise damaged(name, "it is no table of pieces and their ids")
            if isinstance(event, yaml.ScalarEvent):
                scalars.append(event.value)
        rows = list(zip(scalars[::2], map(int, scalars[1::2]), strict=True))
    except (yaml.YAMLError, ValueError):
        raise damaged(name, "it is no table of pieces and their ids") from None
    return {piece.translate(_SHOWN): row for piece, row in reversed(rows)}
