"""The model file: a whole model in one safetensors file, which holds the folder's other files as arrays of bytes.

This is the container, which translating reads without NumPy. quantization.py has the int8 matrices within it.
"""

import json
import os
from collections.abc import Iterable, Mapping
from math import prod
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import xxhash

from dragoman.errors import DragomanError
from dragoman.storage.arrays import CODES, TYPES, Kind, make_header, read_header
from dragoman.storage.atomic import open_atomically
from dragoman.storage.migrations import FORMAT_VERSION

SUFFIX = ".dragoman"

# After the header's length. The checksum's digits follow, and it is of all that follows them.
_OPENING = b'{"__metadata__":{"xxh64":"'
_CHECKSUM = slice(8 + len(_OPENING), 8 + len(_OPENING) + 16)
_ALIGNMENT = 64  # a cache line
_SIZES = {"int8": 1, "float32": 4, "int32": 4, "bool": 1, "uint8": 1}  # in the order in which they are written


class Entry(NamedTuple):
    kind: Kind
    start: int  # within the file
    size: int

    def read(self, file: BinaryIO) -> bytes:
        file.seek(self.start)
        return file.read(self.size)


def is_model_file(path: str | os.PathLike[str]) -> bool:
    """By its name, so that a damaged one is called damaged; or by its first bytes, so that it may be renamed."""
    try:
        if not Path(path).is_file():
            return False
        if Path(path).suffix.lower() == SUFFIX:
            return True
        with Path(path).open("rb") as file:
            return file.read(_CHECKSUM.start)[8:] == _OPENING
    except OSError:
        return False


def write_model_file(path: Path, kinds: Mapping[str, Kind], parts: Iterable[tuple[str, Any]]) -> None:
    """Atomically. `parts` has the bytes of each array, in any number of pieces, so none need be whole in memory.

    The safetensors library wants all arrays at once, and aligns them to no more than 8 bytes.
    """
    sizes = {name: prod(kind.shape) * _SIZES[kind.dtype] for name, kind in kinds.items()}
    metadata = {"xxh64": "0" * 16, "format": "dragoman", "format_version": str(FORMAT_VERSION)}
    entries: dict[str, Any] = {"__metadata__": metadata}
    places, end = {}, 0
    # The format allows no gaps. So the matrices, whose sizes keep the alignment, come first, and odd sizes last.
    for name in sorted(kinds, key=lambda name: list(_SIZES).index(kinds[name].dtype)):
        places[name], end = end, end + sizes[name]
        entries[name] = {
            "dtype": CODES[kinds[name].dtype],
            "shape": kinds[name].shape,
            "data_offsets": [places[name], end],
        }
    header = make_header(entries, _ALIGNMENT)
    with open_atomically(path) as file:
        file.write(header)
        for name, data in parts:
            file.seek(len(header) + places[name])
            places[name] += file.write(data)
        assert all(place == entries[name]["data_offsets"][1] for name, place in places.items())
        file.flush()
        with Path(file.name).open("rb") as written:
            checksum = _checksum(written)
        file.seek(_CHECKSUM.start)
        file.write(checksum)


def read_entries(path: Path, file: BinaryIO) -> dict[str, Entry]:
    """The arrays, once they are known to fill the file."""
    header = read_header(file)
    if header[8 : _CHECKSUM.start] != _OPENING:
        raise DragomanError(
            f"{path} is no model file of Dragoman's, or its beginning is lost.",
            "Copy it again, or make one with `dragoman export --to dragoman`.",
        )
    try:
        record = json.loads(header[8:])
        if (version := int(record.pop("__metadata__")["format_version"])) > FORMAT_VERSION:
            raise DragomanError(
                f"The model in {path} has format_version {version}, and this release reads up to {FORMAT_VERSION}.",
                "Upgrade Dragoman to a newer release.",
            )
        entries = {name: _entry(each, len(header)) for name, each in record.items()}
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        raise damaged_file(path, "its header is cut short or malformed") from None
    end = len(header)
    for start, size in sorted(entry[1:] for entry in entries.values()):
        if start != end:
            raise damaged_file(path, "its arrays overlap or leave a gap")
        end += size
    if (size := os.fstat(file.fileno()).st_size) != end:
        raise damaged_file(path, f"it has {size:,} bytes, where its header calls for {end:,}")
    return entries


def verify_checksum(path: Path, file: BinaryIO) -> None:
    file.seek(_CHECKSUM.start)
    if file.read(_CHECKSUM.stop - _CHECKSUM.start) != _checksum(file):
        raise damaged_file(path, "the file does not match its checksum")


def damaged_file(path: str | os.PathLike[str], fault: str) -> DragomanError:
    return DragomanError(f"The model in {path} is damaged: {fault}.", "Copy the file again, or export it anew.")


def _entry(record: dict[str, Any], header_size: int) -> Entry:
    dtype, shape, (start, end) = TYPES[record["dtype"]], tuple(record["shape"]), record["data_offsets"]
    are_sizes = len(shape) <= 4 and all(type(size) is int and 0 <= size < 2**48 for size in (*shape, start, end))
    if not are_sizes or end - start != prod(shape) * _SIZES[dtype]:
        raise ValueError
    return Entry(Kind(dtype, shape), header_size + start, end - start)


def _checksum(file: BinaryIO) -> bytes:
    """XXH64, which is short enough for the engine to have too."""
    digest = xxhash.xxh64()
    file.seek(_CHECKSUM.stop)
    while block := file.read(1 << 17):  # small enough to stay in the cache
        digest.update(block)
    return digest.hexdigest().encode()
