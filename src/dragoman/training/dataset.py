"""The dataset: sentence pairs as flat arrays of token ids, in memory or, for a large corpus, memory-mapped."""

import hashlib
import mmap
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
import xxhash
from numpy.typing import ArrayLike, NDArray

from dragoman.config.settings import MAX_TOKENS
from dragoman.corpus import Corpus
from dragoman.corpus.progress import Meter, report
from dragoman.corpus.spool import Block, Texts, blocks, hashes
from dragoman.errors import DragomanError
from dragoman.kernels.words import WordEncoder
from dragoman.sources import SourceKind, Text, encode_targets
from dragoman.text.bpe import BpeTokenizer
from dragoman.text.tokenizer import EOS, Tokenizer
from dragoman.training.output import TOKEN_CACHE, discard_token_cache

Indices = NDArray[np.int64]

_TEXT = Text()
_CHUNK = 4096  # pairs that are encoded at once
_COUNTED_AT_ONCE = 1 << 18  # ids

_CACHE_VERSION = 2  # of its files, and of the way in which text becomes ids
_CACHE_FILES = ("sources.npy", "targets.npy", "source-offsets.npy", "target-offsets.npy", "kept.npy")
_CACHE_CHECKSUM = "checksum"


def spans(starts: Indices, lengths: Indices) -> Indices:
    """The `lengths[i]` places from each `starts[i]`, end to end."""
    return np.arange(lengths.sum()) + (starts - (lengths.cumsum() - lengths)).repeat(lengths)


@dataclass(frozen=True)
class Sequences:
    """One side of some pairs, end to end: sequence i is `values[offsets[i] : offsets[i + 1]]`.

    A text is token ids, closed by EOS. A recording has a row of log-mel frames for each position.
    A selection shares the whole's arrays, and has only their `rows`: read it by its methods.
    """

    values: NDArray[Any]
    offsets: Indices
    pages: mmap.mmap | None = field(default=None, repr=False)  # the mapped file, if the values lie in one
    rows: Indices | None = None

    @classmethod
    def of(cls, values: NDArray[Any], lengths: ArrayLike) -> "Sequences":
        lengths = np.asarray(lengths, np.int64)
        offsets = np.zeros(len(lengths) + 1, np.int64)
        lengths.cumsum(out=offsets[1:])
        return cls(values, offsets)

    @classmethod
    def from_inputs(cls, inputs: Sequence[Any], kind: SourceKind = _TEXT) -> "Sequences":
        return cls.of(kind.concatenate(inputs), list(map(len, inputs)))

    @classmethod
    def concatenate(cls, parts: Sequence["Sequences"]) -> "Sequences":
        return cls.of(np.concatenate([part.values for part in parts]), np.concatenate([part.lengths for part in parts]))

    @property
    def lengths(self) -> Indices:
        lengths = self.offsets[1:] - self.offsets[:-1]
        return lengths if self.rows is None else lengths[self.rows]

    def __len__(self) -> int:
        return len(self.offsets) - 1 if self.rows is None else len(self.rows)

    def __getitem__(self, index: int) -> NDArray[Any]:
        index = range(len(self))[index] if self.rows is None else self.rows[index]
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    def select(self, indices: Indices) -> "Sequences":
        """These sequences, each at most once. No value is copied."""
        return replace(self, rows=indices if self.rows is None else self.rows[indices])

    def gather(self, indices: Indices) -> "Sequences":
        """A copy of these sequences, in the types that a model reads."""
        indices = indices if self.rows is None else self.rows[indices]
        starts, ends = self.offsets[indices], self.offsets[indices + 1]
        is_a_run = len(indices) and np.array_equal(starts[1:], ends[:-1])
        places = slice(starts[0], ends[-1]) if is_a_run else spans(starts, ends - starts)
        return Sequences.of(self._take(places), ends - starts)

    def token_counts(self, vocab_size: int) -> NDArray[np.int64]:
        counts = np.zeros(vocab_size, np.int64)
        for start in range(0, len(self.values), _COUNTED_AT_ONCE):
            counts += np.bincount(self._take(slice(start, start + _COUNTED_AT_ONCE)), minlength=vocab_size)
        if self.rows is not None:  # which are nearly all, as a rule
            whole = replace(self, rows=None)
            for others in _runs(np.delete(np.arange(len(whole)), self.rows)):
                counts -= np.bincount(whole.gather(others).values, minlength=vocab_size)
        return counts

    def sums(self, weights: NDArray[Any]) -> NDArray[np.float64]:
        """Of the weights of each sequence's tokens."""
        sums = np.empty(len(self.offsets) - 1)
        for first in range(0, len(sums), _CHUNK):
            offsets = self.offsets[first : first + _CHUNK + 1]
            tokens = self._take(slice(offsets[0], offsets[-1]))
            sums[first : first + _CHUNK] = np.add.reduceat(weights[tokens], offsets[:-1] - offsets[0])
        return sums if self.rows is None else sums[self.rows]

    def _take(self, places: Indices | slice) -> NDArray[Any]:
        """A mapped file then gives its pages back, or in time all of it would be resident."""
        taken = self.values[places].astype(np.int64 if self.values.ndim == 1 else np.float32)
        if self.pages is not None and hasattr(mmap, "MADV_DONTNEED"):
            self.pages.madvise(mmap.MADV_DONTNEED)
        return taken


@dataclass(frozen=True)
class Examples:
    """The pairs that fit a model. Example i is pair `kept[i]` of the corpus."""

    sources: Sequences
    targets: Sequences
    kept: Indices
    too_long: int

    def __len__(self) -> int:
        return len(self.kept)

    @property
    def sizes(self) -> Indices:
        """The tokens of each example's two sides together."""
        return self.sources.lengths + self.targets.lengths

    def gather(self, indices: Indices) -> tuple[Sequences, Sequences]:
        return self.sources.gather(indices), self.targets.gather(indices)

    def select(self, indices: Indices) -> "Examples":
        """These examples, each at most once. No token is copied."""
        return Examples(self.sources.select(indices), self.targets.select(indices), self.kept[indices], self.too_long)

    def chunks(self) -> Iterator[tuple[Sequences, Sequences]]:
        """All the examples in order, some thousands at a time, as `gather` gives them."""
        return map(self.gather, _runs(np.arange(len(self))))


def _runs(indices: Indices) -> Iterator[Indices]:
    return (indices[start : start + _CHUNK] for start in range(0, len(indices), _CHUNK))


_Chunk = tuple[Sequences, Sequences, Indices]
"""The sources and targets of some pairs that fit, and their places in the corpus."""


def length_ratio(sources: Sequences, targets: Sequences) -> float:
    """The target tokens per source token that 99% of the pairs stay under."""
    return round(float(np.quantile(targets.lengths / sources.lengths, 0.99)), 3)


def encode_corpus(corpus: Corpus, tokenizer: Tokenizer, max_length: int, kind: SourceKind = _TEXT) -> Examples:
    """The pairs whose sides both have at most `max_length` tokens, counting the EOS that ends a text."""
    sources, targets, kept = zip(*_encoded_chunks(corpus, tokenizer, max_length, kind), strict=True)
    indices = np.concatenate(kept)
    return Examples(Sequences.concatenate(sources), Sequences.concatenate(targets), indices, len(corpus) - len(indices))


def encode_sentences(sentences: list[str], tokenizer: Tokenizer, max_length: int) -> Sequences:
    """Those that fit, as targets."""
    return encode_corpus(Corpus([""] * len(sentences), sentences), tokenizer, max_length).targets


def _encoded_chunks(corpus: Corpus, tokenizer: Tokenizer, max_length: int, kind: SourceKind) -> Iterator[_Chunk]:
    """There is always one chunk."""
    if isinstance(tokenizer, BpeTokenizer) and isinstance(kind, Text) and not (kind.whole or kind.direction) and corpus:
        chunks = _encoded_by_word(corpus, tokenizer, max_length)
    else:
        chunks = _encoded_by_text(corpus, tokenizer, max_length, kind)
    meter = Meter("Tokenising", "pairs", len(corpus))
    for chunk in chunks:
        meter.reached(int(chunk[2].max(initial=-1)) + 1)
        yield chunk


def _encoded_by_text(corpus: Corpus, tokenizer: Tokenizer, max_length: int, kind: SourceKind) -> Iterator[_Chunk]:
    for start in range(0, len(corpus) or 1, _CHUNK):
        sources = kind.encode(corpus.sources[start : start + _CHUNK], tokenizer, max_length)
        targets = encode_targets(corpus.targets[start : start + _CHUNK], tokenizer, max_length, kind.opening)
        fit = [n for n in range(len(sources)) if sources[n] is not None and targets[n] is not None]
        yield (
            Sequences.from_inputs([sources[n] for n in fit], kind),
            Sequences.from_inputs([targets[n] for n in fit]),
            start + np.array(fit, np.int64),
        )


def _encoded_by_word(corpus: Corpus, tokenizer: BpeTokenizer, max_length: int) -> Iterator[_Chunk]:
    """The same for our own tokenizer, with a thread for each side. Those work on while a chunk is stored."""

    def encoded(texts: Texts, encode: WordEncoder) -> Iterator[tuple[Sequences, NDArray[np.bool_]]]:
        for block in blocks(texts):
            # Tokenising takes far more memory than the text, so the hopeless are turned away by their size alone.
            is_hopeful = np.diff(block.offsets) <= 4 * max_length * tokenizer.longest_piece
            if not is_hopeful.all():
                block = Block.of(
                    [text if hopeful else "" for text, hopeful in zip(block.texts(), is_hopeful, strict=True)]
                )
            ids, lengths = encode(block)
            yield Sequences.of(ids, lengths), is_hopeful & (lengths <= max_length)

    def only(side: Sequences, fits: NDArray[np.bool_]) -> Sequences:
        return side if fits.all() else Sequences.of(side.values[fits.repeat(side.lengths)], side.lengths[fits])

    sides = [encoded(texts, WordEncoder(tokenizer.encode_words, [EOS])) for texts in (corpus.sources, corpus.targets)]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        start, coming = 0, pool.map(next, sides)
        while start < len(corpus):
            (sources, source_fits), (targets, target_fits) = coming
            if start + len(sources) < len(corpus):
                coming = pool.map(next, sides)
            fits = source_fits & target_fits
            yield only(sources, fits), only(targets, fits), start + np.flatnonzero(fits)
            start += len(sources)


# The token cache: a folder of .npy files beside the checkpoint, and their checksum. That is written last, so a cache
# that was left unfinished is as plainly unfit as a damaged one.


def training_examples(
    corpus: Corpus, tokenizer: Tokenizer, max_length: int, out: Path, kind: SourceKind = _TEXT
) -> Examples:
    """What `encode_corpus` gives. Where the text is on disk, so are its tokens: in the run's folder, `out`."""
    if not (corpus.on_disk and kind.is_text):
        return encode_corpus(corpus, tokenizer, max_length, kind)
    # The checksum covers all that decides the tokens, so a stale cache is never used.
    text = [xxhash.xxh3_128_hexdigest(hashes(side).data) for side in (corpus.sources, corpus.targets)]
    recipe = repr((_CACHE_VERSION, text, max_length, getattr(tokenizer, "prefix", ""))).encode()
    recipe += tokenizer.proto
    if tokenizer.needs_direction:
        recipe += repr((kind.encode([""], tokenizer, MAX_TOKENS), kind.opening)).encode()
    cache = out / TOKEN_CACHE
    try:
        if _is_intact(cache, recipe):
            report(f"Using the tokens in {cache}.")
        else:
            if cache.exists():
                report(f"{cache} is unfinished, damaged or of other text, so it is made again.")
            report(f"Tokenising {len(corpus):,} pairs into {cache}, which goes when the run is finished.")
            discard_token_cache(out)
            cache.mkdir(0o700)  # the corpus may be closed to those who can read the run's folder
            _write_cache(cache, corpus, tokenizer, max_length, kind)
            (cache / _CACHE_CHECKSUM).write_bytes(_checksum(cache, recipe))
        return _map_cache(cache, len(corpus))
    except OSError as error:
        discard_token_cache(out)
        raise DragomanError(
            f"Cannot keep the tokens of this large corpus in {out}: {error.strerror or error}.",
            "Make room there for about the size of the text, or choose another --out.",
        ) from None


def _write_cache(cache: Path, corpus: Corpus, tokenizer: Tokenizer, max_length: int, kind: SourceKind) -> None:
    id_type = np.uint16 if len(tokenizer) <= 2**16 else np.int32
    types = id_type, id_type, np.int64, np.int64, np.int64
    with ExitStack() as stack:
        files = [stack.enter_context((cache / name).open("xb")) for name in _CACHE_FILES]
        arrays = sources, targets, source_offsets, target_offsets, kept = list(map(_GrowingArray, files, types))
        source_offsets.append([0])
        target_offsets.append([0])
        for source, target, indices in _encoded_chunks(corpus, tokenizer, max_length, kind):
            for side, values, offsets in ((source, sources, source_offsets), (target, targets, target_offsets)):
                offsets.append(values.length + side.offsets[1:])
                values.append(side.values)
            kept.append(indices)
        for array in arrays:
            array.write_header()


class _GrowingArray:
    """A vector that is written to a .npy file piece by piece. NumPy leaves room in the header for any length."""

    def __init__(self, file: BinaryIO, dtype: type[np.generic]) -> None:
        self._file, self._dtype, self.length = file, np.dtype(dtype), 0
        self.write_header()

    def append(self, values: ArrayLike) -> None:
        piece = np.asarray(values, self._dtype)
        self._file.write(piece.data)
        self.length += len(piece)

    def write_header(self) -> None:
        self._file.seek(0)
        header = {"descr": self._dtype.str, "fortran_order": False, "shape": (self.length,)}
        np.lib.format.write_array_header_1_0(self._file, header)


def _checksum(cache: Path, recipe: bytes) -> bytes:
    digest = xxhash.xxh3_64(recipe)
    for name in _CACHE_FILES:
        with (cache / name).open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest().encode()


def _is_intact(cache: Path, recipe: bytes) -> bool:
    with suppress(FileNotFoundError, NotADirectoryError):
        return (cache / _CACHE_CHECKSUM).read_bytes() == _checksum(cache, recipe)
    return False


def _map_cache(cache: Path, pairs: int) -> Examples:
    maps = [np.load(cache / name, mmap_mode="r") for name in _CACHE_FILES]
    sources, targets, source_offsets, target_offsets, kept = map(np.asarray, maps)  # which are quicker to index
    sides = Sequences(sources, source_offsets, maps[0].base), Sequences(targets, target_offsets, maps[1].base)
    return Examples(*sides, kept, pairs - len(kept))
