"""A model's weights, memory-mapped: they take no memory until they are read, and can give it back afterwards."""

import json
import mmap
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import xxhash
from numpy.typing import NDArray

from dragoman.errors import DragomanError
from dragoman.storage.arrays import Kind, read_header
from dragoman.storage.atomic import unwritable
from dragoman.storage.folder import WEIGHTS, Weights, open_file, weights_path
from dragoman.storage.model_file import is_model_file
from dragoman.storage.weights import check_finite, read_checked_kinds, read_weights, verifying_checksum

_BLOCK = 1 << 20  # numbers, after which the pages that were read go back


class MappedWeights:
    """`arrays` is what `read_weights` gives. `checksum` is of their names and values, however the file lays them out.

    Only matrices are mapped. A write to one never reaches the file, and lasts only if the matrix has grown.
    A model file's matrices are dequantized, and so are in memory.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self._path, self.arrays = folder, weights_path(folder).absolute(), Weights()
        self._maps: list[mmap.mmap] = []
        with verifying_checksum(folder), open_file(folder, WEIGHTS) as file:
            self._status, digest = os.fstat(file.fileno()), xxhash.xxh3_128()
            for name, array in (read_weights(folder) if is_model_file(folder) else self._map(file)).items():
                digest.update(f"{name} {Kind(str(array.dtype), array.shape)}".encode())
                for start in range(0, array.size, _BLOCK):
                    check_finite(folder, name, block := array.reshape(-1)[start : start + _BLOCK])
                    digest.update(block.data)
                    self.release()
                self.arrays[name] = array if array.ndim == 2 and array.flags.aligned else array.copy()
        self.checksum = digest.hexdigest()

    def _map(self, file: BinaryIO) -> Weights:
        kinds, header = read_checked_kinds(self.folder), read_header(file)
        self._maps.append(pages := mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        entries = json.loads(header[8:])
        return {
            name: np.ndarray(kind.shape, kind.dtype, pages, len(header) + entries[name]["data_offsets"][0])
            for name, kind in kinds.items()
        }

    def grow(self, name: str, rows: int, scratch: Path | None = None) -> NDArray[Any]:
        """Lengthen an array with zeros. A table moves to a nameless file in `scratch`, so that it stays mapped."""
        old = self.arrays[name]
        zeros = np.zeros((rows - len(old), *old.shape[1:]), old.dtype)
        if old.ndim != 2:
            self.arrays[name] = np.concatenate([old, zeros])
            return self.arrays[name]
        try:
            with tempfile.TemporaryFile(dir=scratch) as file:
                for block in (*np.array_split(old, old.size // _BLOCK + 1), zeros):
                    file.write(block.data)
                    self.release()
                file.flush()
                self._maps.append(pages := mmap.mmap(file.fileno(), 0))
        except OSError as error:
            raise unwritable(f"in {scratch or tempfile.gettempdir()}", error.strerror) from None
        self.arrays[name] = np.frombuffer(pages, old.dtype).reshape(rows, -1)
        return self.arrays[name]

    def release(self) -> None:
        """Give back the pages that have been read. They come again when they are needed."""
        if hasattr(mmap, "MADV_DONTNEED"):
            for pages in self._maps:
                pages.madvise(mmap.MADV_DONTNEED)

    def check_unchanged(self) -> None:
        """The file may be removed or replaced, which a mapping outlives, but not written to."""
        with suppress(OSError):
            now = self._path.stat()
            if os.path.samestat(now, self._status) and now.st_mtime_ns != self._status.st_mtime_ns:
                raise DragomanError(
                    f"{self._path} was written to while this run was reading it.",
                    "Put back the model that the run began from, then go on with --resume.",
                )
