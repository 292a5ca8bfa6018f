"""Spooling to disk: a large corpus stays in its file, or goes to one that has no name and ends with the process.

Millions of texts are too many to visit one by one in Python, so a pass over them takes `blocks` of their bytes.
"""

import io
import os
import tempfile
import threading
import weakref
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple, overload

from dragoman.corpus.progress import Meter
from dragoman.errors import DragomanError
from dragoman.text.lines import explaining_faults

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Rows = NDArray[np.int64]

IN_MEMORY = 64_000_000
"""The largest list, in about the bytes that it takes."""

_OVERHEAD = 60  # bytes of a string besides its text
_WRITTEN_AT_ONCE = 1_000_000  # bytes
_READ_AT_ONCE = 4096  # texts
_SEEK_COST = 8192  # as the bytes that could be read in the time
_BUFFER = 2048  # bytes, which are read after each seek
_DIGEST = "[0-9a-f]" * 32


def cache_folder() -> Path:
    """Where Dragoman keeps what it can fetch or work out again."""
    import pooch  # which is slow to import, as NumPy is: a small corpus needs neither

    return Path(os.environ.get("DRAGOMAN_CACHE") or pooch.os_cache("dragoman")).expanduser()


@contextmanager
def _spool_folder() -> Iterator[Path]:
    """The user's own folder for the nameless files of a large corpus. Unlike /tmp, it is not memory."""
    folder = cache_folder() / "corpora"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        yield folder
    except OSError as error:
        raise DragomanError(
            f"A corpus this large is kept on disk, but {folder} cannot take it: {error.strerror or error}.",
            "Make room there, or set DRAGOMAN_CACHE to a folder with room for twice the text.",
        ) from None


def clear_old_tokens() -> None:
    """Earlier releases left the tokens of large corpora in the cache, and the text can be read back from those."""
    for pattern in (f"{_DIGEST}.tokens", f"{_DIGEST}.lock"):
        for path in (cache_folder() / "corpora").glob(pattern):
            with suppress(OSError):
                path.unlink()


class Block(NamedTuple):
    """Texts in UTF-8, end to end. Text i begins at `offsets[i]`, and a line feed follows each."""

    data: bytes
    offsets: "Rows"

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Block":
        import numpy as np

        block = cls.of_lines("\n".join([*texts, ""]).encode("utf-8", "surrogatepass"))
        if block.size == len(texts):
            return block
        feeds = np.cumsum([0, *(text.count("\n") + 1 for text in texts)])  # some have line feeds of their own
        return cls(block.data, block.offsets[feeds])

    @classmethod
    def of_lines(cls, data: bytes) -> "Block":
        import numpy as np

        return cls(data, np.append(0, np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1))

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    @property
    def characters(self) -> int:
        import numpy as np

        return int(np.count_nonzero(np.frombuffer(self.data, np.int8) >= -64)) - self.size  # all but 0b10xxxxxx

    def lines(self) -> list[bytes]:
        """Each text with the line feed after it."""
        lines = io.BytesIO(self.data).readlines()  # several times as quick as any other way to split
        return lines if len(lines) == self.size else [self.data[a:b] for a, b in pairwise(self.offsets.tolist())]

    def texts(self) -> list[str]:
        texts = self.data.decode("utf-8", "surrogatepass").split("\n")[:-1]
        return texts if len(texts) == self.size else [line[:-1].decode(errors="surrogatepass") for line in self.lines()]


class _Original:
    """The user's own file. Lines that need no mending are read from it again, which spares a copy."""

    def __init__(self, path: Path) -> None:
        with explaining_faults(str(path)):
            self.file: IO[bytes] = path.open("rb", _BUFFER)
        weakref.finalize(self, self.file.close)
        self._path, self._stamp = path, self._now()

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        with explaining_faults(str(self._path)):
            yield
            if self._now() != self._stamp:
                raise DragomanError(f"{self._path} was changed while it was in use.", "Try again once it is written.")

    def _now(self) -> tuple[int, int]:
        status = os.fstat(self.file.fileno())
        return status.st_size, status.st_mtime_ns


class _File:
    """One long block, in stretches of a nameless file or of the `original`. None is mapped, so none stays resident."""

    def __init__(self, original: _Original | None) -> None:
        with _spool_folder() as folder:
            self._file = tempfile.TemporaryFile(buffering=_BUFFER, dir=folder)  # noqa: SIM115
        weakref.finalize(self, _close, self._file)
        self._original, self._lock = original, threading.Lock()
        self._starts: list[int] = []  # of the stretches
        self._places: list[tuple[IO[bytes], int]] = []  # the file of each, and how much further on it lies there
        self.offsets = array("q", [0])

    def write(self, block: Block, place: int | None = None) -> None:
        """`place` is where the original has the block, if it does."""
        if self._original and place is not None:
            file = self._original.file
        else:
            file, place = self._file, self._file.tell()
            try:
                file.write(block.data)
                file.flush()
            except OSError:
                with _spool_folder():
                    raise
        start = self.offsets[-1]
        if self._places[-1:] != [(file, place - start)]:
            self._starts.append(start)
            self._places.append((file, place - start))
        self.offsets.frombytes((start + block.offsets[1:]).tobytes())

    def read(self, rows: "Rows") -> Block:
        import numpy as np

        offsets = np.frombuffer(self.offsets, np.int64)
        starts, ends = offsets[rows], offsets[1:][rows]
        gaps = starts[1:] != ends[:-1]
        runs = list(zip(starts[np.append(True, gaps)].tolist(), ends[np.append(gaps, True)].tolist(), strict=True))
        low, high = int(starts.min()), int(ends.max())
        with self._lock, self._original.unchanged() if self._original else nullcontext():
            if high - low > _SEEK_COST * len(runs):
                data = b"".join([self._bytes(start, end) for start, end in runs])
            else:
                whole = self._bytes(low, high)
                data = b"".join([whole[start - low : end - low] for start, end in runs])
        return Block(data, np.append(0, (ends - starts).cumsum()))

    @cached_property
    def hashes(self) -> "NDArray[np.uint64]":
        return _hashes(DiskTexts(self))

    def _bytes(self, start: int, end: int) -> bytes:
        parts = []
        while start < end:
            following = bisect_right(self._starts, start)
            stop = min([end, *self._starts[following : following + 1]])
            file, shift = self._places[following - 1]
            file.seek(start + shift)
            parts.append(file.read(stop - start))
            start = stop
        return b"".join(parts)


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # on a full disk, closing tries the last write again
        file.close()


class DiskTexts(Sequence[str]):
    """Reads like a list, and takes eight bytes of memory a text. A slice of it is a list."""

    def __init__(self, file: _File, rows: "Rows | None" = None) -> None:
        self._file, self._rows = file, rows
        self._sample: tuple[range, list[str]] = range(0), []  # the latest slice with a step, as each text takes a seek

    def __len__(self) -> int:
        return len(self._file.offsets) - 1 if self._rows is None else len(self._rows)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        chosen = range(len(self))[index]
        if not isinstance(chosen, range):
            return next(self._read(range(chosen, chosen + 1)))
        if chosen.step == 1:
            return list(self._read(chosen))
        if chosen != self._sample[0]:
            self._sample = chosen, list(self._read(chosen))
        return list(self._sample[1])

    def __iter__(self) -> Iterator[str]:
        return self._read(range(len(self)))

    @property
    def fits(self) -> int:
        """About how many of these texts a list may hold."""
        offsets = self._file.offsets
        return int(IN_MEMORY / (_OVERHEAD + offsets[-1] / (len(offsets) - 1) - 1))

    def hashes(self) -> "NDArray[np.uint64]":
        return self._file.hashes if self._rows is None else self._file.hashes[self._rows]

    def sizes(self) -> "Rows":
        import numpy as np

        offsets: Rows = np.frombuffer(self._file.offsets, np.int64)
        sizes = offsets[1:] - offsets[:-1] - 1
        return sizes if self._rows is None else sizes[self._rows]

    def blocks(self, indices: range) -> Iterator[Block]:
        import numpy as np

        runs = (indices[start : start + _READ_AT_ONCE] for start in range(0, len(indices), _READ_AT_ONCE))
        return (self._file.read(self._in_file(np.arange(run.start, run.stop, run.step))) for run in runs)

    def view(self, indices: "Rows") -> "DiskTexts":
        return DiskTexts(self._file, self._in_file(indices))

    def select(self, indices: "Rows") -> "Texts":
        return list(self.view(indices)) if len(indices) <= self.fits else self.view(indices)

    def _in_file(self, indices: "Rows") -> "Rows":
        return indices if self._rows is None else self._rows[indices]

    def _read(self, indices: range) -> Iterator[str]:
        return chain.from_iterable(map(Block.texts, self.blocks(indices)))


Texts = list[str] | DiskTexts


class Spool:
    """Collects texts, and moves them to the disk once they are too many. The `meter` hears of it from then on."""

    def __init__(self, meter: Meter | None = None, path: Path | None = None) -> None:
        """The texts may be the lines of the file at `path`."""
        self._waiting: list[str] = []
        self._room, self._meter = IN_MEMORY, meter
        is_large = path and os.path.isfile(path) and path.stat().st_size > IN_MEMORY  # noqa: PTH113
        self._file = _File(_Original(path)) if path and is_large else None

    def append(self, text: str) -> None:
        self._waiting.append(text)
        self._room -= len(text) + _OVERHEAD
        if self._room < 0:
            self._flush()

    def extend(self, texts: Iterable[str]) -> None:
        for text in texts:
            self.append(text)

    def add_lines(self, data: bytes, place: int | None) -> int:
        """A block of `read_blocks`. Returns how many characters its lines have."""
        if self._file is None:
            lines = data.decode().split("\n")[:-1]
            self._waiting += lines
            self._room -= (characters := sum(map(len, lines))) + _OVERHEAD * len(lines)
            if self._room < 0:
                self._flush()
            return characters
        self._flush().write(block := Block.of_lines(data), place)
        return block.characters

    def __len__(self) -> int:
        return len(self._waiting) + (len(self._file.offsets) - 1 if self._file else 0)

    def finish(self) -> Texts:
        return self._waiting if self._file is None else DiskTexts(self._flush())

    def _flush(self) -> _File:
        self._file = self._file or _File(None)
        for block in blocks(self._waiting):
            self._file.write(block)
        self._waiting, self._room = [], _WRITTEN_AT_ONCE
        if self._meter:
            self._meter.reached(len(self))
        return self._file


def equal_rows(first: Texts, second: Texts) -> Iterator[tuple[int, str]]:
    """Each row in which the two have the same text, and that text."""
    rows: Iterable[int] = range(len(first))
    if isinstance(first, DiskTexts) or isinstance(second, DiskTexts):
        rows = (hashes(first) == hashes(second)).nonzero()[0].tolist()
        first, second = select((first, second), rows)
    return ((row, text) for row, text, other in zip(rows, first, second, strict=True) if text == other)


def select(sides: Sequence[Texts], indices: Iterable[int]) -> list[Texts]:
    """The same texts of each side. Of those on disk, a few are read into a list, and many stay where they are."""
    import numpy as np

    rows = indices.astype(np.int64, copy=False) if isinstance(indices, np.ndarray) else np.fromiter(indices, np.int64)
    return [side.select(rows) if isinstance(side, DiskTexts) else [side[i] for i in rows.tolist()] for side in sides]


def view(texts: Texts, rows: "Rows") -> Texts:
    """The same without reading any, for those who want only their blocks."""
    return texts.view(rows) if isinstance(texts, DiskTexts) else [texts[row] for row in rows.tolist()]


def blocks(texts: Texts, indices: range | None = None) -> Iterator[Block]:
    """All the texts or a range of them, some thousands at a time."""
    indices = range(len(texts)) if indices is None else indices
    if isinstance(texts, DiskTexts):
        return texts.blocks(indices)
    runs = (indices[start : start + _READ_AT_ONCE] for start in range(0, len(indices), _READ_AT_ONCE))
    return (Block.of(texts[run.start : run.stop : run.step]) for run in runs)


def hashes(texts: Texts) -> "NDArray[np.uint64]":
    """The XXH3 of each text as a line. Those of a file are worked out once, for every selection from it."""
    return texts.hashes() if isinstance(texts, DiskTexts) else _hashes(texts)


def _hashes(texts: Texts) -> "NDArray[np.uint64]":
    import numpy as np
    from xxhash import xxh3_64_intdigest

    parts = chain.from_iterable(map(Block.lines, blocks(texts)))
    found = np.fromiter(map(xxh3_64_intdigest, parts), np.uint64, len(texts))
    found.flags.writeable = False
    return found


def sizes(texts: Texts) -> "Rows":
    """The bytes of each text's UTF-8."""
    import numpy as np

    if isinstance(texts, DiskTexts):
        return texts.sizes()
    return np.concatenate([np.empty(0, np.int64), *(np.diff(block.offsets) - 1 for block in blocks(texts))])
