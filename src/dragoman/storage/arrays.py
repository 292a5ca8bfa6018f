"""Safetensors files that carry their own checksum: a model's weights, and a checkpoint."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, TypeAlias

import xxhash

from dragoman.storage.atomic import open_atomically

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_MAX_HEADER = 100_000_000  # bytes, as in the safetensors library
_CHECKSUM = re.compile(rb'"xxh3_64":"(.{16})"')
_BLANK_CHECKSUM = "0" * 16

CODES = {"float32": "F32", "bool": "BOOL", "int32": "I32", "int64": "I64", "int8": "I8", "uint8": "U8"}
"""What safetensors calls the types of a model's arrays."""

TYPES = {code: name for name, code in CODES.items()}


class Kind(NamedTuple):
    dtype: str
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.dtype} {list(self.shape)}"


class Blocks(NamedTuple):
    """An array that need never exist whole: `rows` gives it a block at a time, in order."""

    dtype: "np.dtype[Any]"
    shape: tuple[int, ...]
    rows: Callable[[], Iterable["NDArray[Any]"]]


Array: TypeAlias = "NDArray[Any] | Blocks"


def write_arrays(path: Path, arrays: Mapping[str, Array], metadata: dict[str, str] | None = None) -> None:
    """Atomically, and with no copy of the arrays in memory."""
    with open_atomically(path) as file:
        stream_arrays(file, arrays, metadata)


def stream_arrays(file: BinaryIO, arrays: Mapping[str, Array], metadata: dict[str, str] | None = None) -> None:
    """In one pass. The safetensors library would need every array whole, and the file read again for its checksum.

    That is in the file's own header, so that no reader and no crash can come between the two.
    """
    names = sorted(arrays, key=lambda name: (-arrays[name].dtype.itemsize, name))  # which keeps each one aligned
    entries: dict[str, object] = {"__metadata__": {**(metadata or {}), "xxh3_64": _BLANK_CHECKSUM}}
    end = 0
    for name in names:
        dtype, shape = arrays[name].dtype, arrays[name].shape
        start, end = end, end + prod(shape) * dtype.itemsize
        kind = "BOOL" if dtype.kind == "b" else f"{dtype.kind.upper()}{8 * dtype.itemsize}"
        entries[name] = {"dtype": kind, "shape": shape, "data_offsets": (start, end)}
    header = make_header(entries, alignment=8)
    digest = xxhash.xxh3_64(header)
    file.write(header)
    for name in names:
        array = arrays[name]
        for block in array.rows() if isinstance(array, Blocks) else [array]:
            digest.update(data := block.ravel().data)
            file.write(data)
    blank = _CHECKSUM.search(header)
    assert blank
    file.seek(blank.start(1))
    file.write(digest.hexdigest().encode())


def make_header(entries: Mapping[str, object], alignment: int) -> bytes:
    """Padded with spaces, so that the arrays start at a multiple of `alignment`."""
    text = json.dumps(entries, separators=(",", ":")).encode()
    text += b" " * (-(8 + len(text)) % alignment)
    return len(text).to_bytes(8, "little") + text


def is_intact(file: BinaryIO) -> bool:
    """Whether a safetensors file matches its checksum. One from an older release or another program has none."""
    stated = _CHECKSUM.search(read_header(file))
    return stated is None or stated[1] == _checksum(file, stated)


def read_header(file: BinaryIO) -> bytes:
    """Eight bytes of length, then the JSON. The library tells no positions, and imports NumPy to open a file."""
    file.seek(0)
    length = file.read(8)
    return length + file.read(min(int.from_bytes(length, "little"), _MAX_HEADER))


def _checksum(file: BinaryIO, stated: re.Match[bytes]) -> bytes:
    """Of the whole file, with zeros for the checksum's own digits."""
    digest = xxhash.xxh3_64(stated.string[: stated.start(1)] + _BLANK_CHECKSUM.encode())
    file.seek(stated.end(1))
    while block := file.read(1 << 17):  # small enough to stay in the cache
        digest.update(block)
    return digest.hexdigest().encode()
