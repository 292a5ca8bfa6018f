"""The index of a memory's sources, in immutable blocks of arrays that load as quickly as they can be read.

A block has two halves. Its `Uses` say which units have a text, as their source or as a sentence of it. Its `Postings`
are an inverted index of the words of those texts.
"""

import io
import math
import zlib
from codecs import utf_32_le_decode
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dragoman.memory.keys import fingerprint, words_of
from dragoman.memory.sentences import MAX_SENTENCES, source_parts

Array = NDArray[Any]

VERSION = 1
"""Of all that goes into a block. A store's blocks of another version are made again from its units."""

MAX_WORDS = 2000
"""A longer text has exact matches, but no fuzzy ones."""

_CODE_BITS = 21  # of a code point. The bits above say which repetition of the word in its text a term is
_ROW_BITS = 16
_FULL_ROWS, _FULL_USES, _FULL_WORDS = 2**_ROW_BITS - 2 * MAX_SENTENCES - 1, 250_000, 4_000_000
_DENSE = 24  # a term in more than one of so many texts is counted as a vector, and not posting by posting


class Source(NamedTuple):
    """What is indexed of a unit."""

    unit: int
    date: int
    texts: list[tuple[int, str]]  # the fingerprint and the spelling of its source, and then of each sentence of that


def source_of(unit: int, date: int, text: str, language: str) -> Source:
    texts = [text, *source_parts(text, language)]
    return Source(unit, date, [(fingerprint(each), spelling(each)) for each in texts])


class _Codes(dict[str, str]):
    def __missing__(self, word: str) -> str:
        if len(self) > 200_000:
            self.clear()
        code = self[word] = chr(0x10000 + zlib.crc32(word.encode("utf-8", "surrogatepass")) % 0x100000)
        return code


_code_of = _Codes().__getitem__


def spelling(text: str) -> str:
    """A character for each word, by its hash, so that the edit distance of two strings is that in words.

    One pair of words in a million share a character, so a similarity that is found this way may be too high.
    """
    words = words_of(text)
    return "".join(map(_code_of, words)) if len(words) <= MAX_WORDS else ""


class Uses(NamedTuple):
    """In the order of the fingerprints."""

    fingerprints: Array
    units: Array
    dates: Array
    are_whole: Array  # the text is the unit's source, and not a sentence of it


class Postings(NamedTuple):
    """A row is a distinct text. They are in the order of their lengths."""

    fingerprints: Array
    bounds: Array  # of each row's spelling among the codes
    codes: Array
    terms: Array  # sorted
    starts: Array  # of each term's rows
    rows: Array


class Queries:
    """Texts to find the like of, with the terms of them all in one array."""

    def __init__(self, texts: Iterable[str], cutoff: float) -> None:
        self.spellings, self.cutoff = list(map(spelling, texts)), max(cutoff - 1e-9, 1e-9)
        self.lengths = np.array(list(map(len, self.spellings)), np.int64)
        terms, rows = _terms(_codes(self.spellings), self.lengths)
        self.terms = terms[np.argsort(rows, kind="stable")]


class Block:
    """Covers the units up to `last`. Its postings are made or loaded when a fuzzy match is first asked for."""

    def __init__(self, last: int, is_full: bool, uses: Uses, postings: Callable[[], Postings]) -> None:
        self.last, self.is_full, self.uses, self.postings = last, is_full, uses, postings

    @cached_property
    def searcher(self) -> "Searcher":
        return Searcher(self.postings())


class Searcher:
    """Finds the rows that share enough words with a query to be similar to it.

    Texts of m and n words at a similarity of s share at least s * max(m, n) words, so none is missed.
    """

    def __init__(self, postings: Postings) -> None:
        self.fingerprints, self._bounds, codes, self._terms, self._starts, self._rows = postings
        self._codes, self._lengths = codes.data, np.diff(self._bounds).astype(np.int64)
        self._vectors: dict[int, Array] = {}

    def spellings(self, rows: Array) -> list[str]:
        spans = zip(self._bounds[rows].tolist(), self._bounds[1:][rows].tolist(), strict=True)
        return [utf_32_le_decode(self._codes[start:end])[0] for start, end in spans]

    def candidates(self, queries: Queries) -> Iterator[tuple[int, Array, Array]]:
        """Each query that has any, by its index; its rows; and the most that the similarity of each can be."""
        if not len(self._terms):
            return
        cutoff, size = queries.cutoff, len(self._lengths)
        places = np.minimum(self._terms.searchsorted(queries.terms), len(self._terms) - 1)
        starts = self._starts[places]
        ends = np.where(self._terms[places] == queries.terms, self._starts[places + 1], starts)
        spans, done = list(zip(starts.tolist(), ends.tolist(), strict=True)), 0
        lows = self._lengths.searchsorted(np.ceil(queries.lengths * cutoff).astype(np.int64)).tolist()
        highs = self._lengths.searchsorted((queries.lengths / cutoff).astype(np.int64), "right").tolist()
        for index, (length, low, high) in enumerate(zip(queries.lengths.tolist(), lows, highs, strict=True)):
            found = [span for span in spans[done : done + length] if span[0] < span[1]]
            done, least = done + length, max(math.ceil(length * cutoff), 1)
            if len(found) < least or low == high:
                continue
            counts: Array = np.zeros(size, np.uint8 if length < 256 else np.uint16)
            shared, rare = counts[low:high], []
            for start, end in found:
                if (end - start) * _DENSE > size:
                    shared += self._vector(start, end)[low:high]
                else:
                    rare.append(self._rows[start:end])
            if rare:
                np.add.at(counts, np.concatenate(rare, dtype=np.intp), counts.dtype.type(1))
            rows = (shared >= least).nonzero()[0] + low
            most = counts[rows] / np.maximum(self._lengths[rows], length)
            enough = most >= cutoff
            if len(rows := rows[enough]):
                yield index, rows, most[enough]

    def _vector(self, start: int, end: int) -> Array:
        if (vector := self._vectors.get(start)) is None:
            vector = self._vectors[start] = np.zeros(len(self._lengths), np.uint8)
            vector[self._rows[start:end]] = 1
        return vector


def build_blocks(sources: Iterable[Source], unfinished: Block | None = None) -> Iterator[Block]:
    """The first takes in a block that is not full."""
    builder = _Builder(unfinished)
    for source in sources:
        builder.add(source)
        if builder.is_full:
            yield builder.finish()
            builder = _Builder(None)
    if builder.uses:
        yield builder.finish()


class _Builder:
    def __init__(self, block: Block | None) -> None:
        self.uses: list[tuple[int, int, int, bool]] = []
        self._spellings: dict[int, str] = {}
        self._words = 0
        if block:
            self.uses = list(zip(*(array.tolist() for array in block.uses), strict=True))
            postings = block.postings()
            text = postings.codes.tobytes().decode("utf-32-le")
            spellings = (text[start:end] for start, end in pairwise(postings.bounds.tolist()))
            self._spellings, self._words = dict(zip(postings.fingerprints.tolist(), spellings, strict=True)), len(text)

    @property
    def is_full(self) -> bool:
        return len(self._spellings) >= _FULL_ROWS or len(self.uses) >= _FULL_USES or self._words >= _FULL_WORDS

    def add(self, source: Source) -> None:
        unit, date, texts = source
        for index, (text, spelt) in enumerate(texts):
            self.uses.append((text, unit, date, index == 0))
            self._spellings[text] = spelt
            self._words += len(spelt)

    def finish(self) -> Block:
        table = np.array(self.uses, "<u8,<u4,<i8,?")
        order = np.argsort(table["f0"])
        uses, spellings = Uses(*(table[f"f{field}"][order] for field in range(4))), self._spellings
        return Block(int(uses.units.max()), self.is_full, uses, lambda: build_postings(spellings))


def build_postings(spellings: dict[int, str]) -> Postings:
    texts = list(spellings.values())
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    order = np.argsort(lengths, kind="stable")
    codes, lengths = _codes([texts[index] for index in order.tolist()]), lengths[order]
    terms, rows = _terms(codes, lengths)
    keys = np.sort(terms.astype(np.int64) << _ROW_BITS | rows)
    terms = keys >> _ROW_BITS
    starts = np.flatnonzero(np.diff(terms, prepend=-1))
    return Postings(
        np.fromiter(spellings, "<u8", len(texts))[order],
        np.append(0, lengths.cumsum()).astype("<u4"),
        codes,
        terms[starts].astype("<u4"),
        np.append(starts, len(keys)).astype("<u4"),
        keys.astype("<u2"),
    )


def _codes(spellings: Sequence[str]) -> Array:
    return np.frombuffer("".join(spellings).encode("utf-32-le"), "<u4")


def _terms(codes: Array, lengths: Array) -> tuple[Array, Array]:
    """Each word's term and its row. The second "the" of a text is a term of its own, so that counts are exact."""
    keys = np.sort(codes.astype(np.int64) << _ROW_BITS | np.repeat(np.arange(len(lengths)), lengths))
    places = np.arange(len(keys))
    repetitions = places - np.maximum.accumulate(np.where(np.diff(keys, prepend=-1), places, 0))
    return (keys >> _ROW_BITS | repetitions << _CODE_BITS).astype(np.uint32), keys.astype(np.uint16)


def packed(arrays: Iterable[Array]) -> bytes:
    """One after another in NumPy's format, and then a checksum, since SQLite has none."""
    file = io.BytesIO()
    for array in arrays:
        np.lib.format.write_array(file, array, (1, 0), allow_pickle=False)
    file.write(zlib.crc32(file.getvalue()).to_bytes(4))
    return file.getvalue()


def unpacked(data: bytes) -> Iterator[Array]:
    if zlib.crc32(memoryview(data)[:-4]).to_bytes(4) != data[-4:]:
        raise ValueError("its index has a wrong checksum")
    file = io.BytesIO(data)
    while file.tell() < len(data) - 4:
        np.lib.format.read_magic(file)
        [length], _, dtype = np.lib.format.read_array_header_1_0(file)
        yield np.require(np.frombuffer(data, dtype, length, file.tell()), requirements="A")  # a copy only to align it
        file.seek(length * dtype.itemsize, io.SEEK_CUR)
