"""Encoding by the word: a corpus repeats its words, so each is cut once, and looked up from then on."""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from dragoman.corpus.spool import Block
from dragoman.kernels import builds

Cut = Callable[[list[str]], Sequence[Sequence[int]]]
"""The ids of each of some words. A word is what lies between two spaces, be it nothing. An empty text has none."""

Encoded = tuple[NDArray[np.int32], NDArray[np.int64]]
"""The ids of some texts end to end, and how many each has."""

_CACHE_BYTES = 100_000_000  # beyond which the words are forgotten, as a script without spaces never repeats them


class WordEncoder:
    """Gives each text the ids of its words, and then the `closing` ones. It is for one thread at a time."""

    def __init__(self, cut: Cut, closing: Sequence[int] = ()) -> None:
        self._cut, self._closing = cut, closing
        self._cache = None if builds.path() == builds.PYTORCH else builds.kernels().WordCache()

    def __call__(self, block: Block) -> Encoded:
        if self._cache is None:
            return self._reference(block.texts())
        if self._cache.bytes > _CACHE_BYTES:
            self._cache = type(self._cache)()
        ids, lengths = self._cache.encode(block.data, block.offsets, self._cut_bytes, self._closing)
        return np.frombuffer(ids, np.int32), np.frombuffer(lengths, np.int64)

    def _cut_bytes(self, words: list[bytes]) -> Sequence[Sequence[int]]:
        return self._cut(b" ".join(words).decode(errors="surrogatepass").split(" ")) if words else []

    def _reference(self, texts: list[str]) -> Encoded:
        split = [text.split(" ") if text else [] for text in texts]
        words = list(dict.fromkeys(chain.from_iterable(split)))
        ids = dict(zip(words, self._cut(words), strict=True))
        rows = [[*chain.from_iterable(map(ids.__getitem__, some)), *self._closing] for some in split]
        return np.fromiter(chain.from_iterable(rows), np.int32), np.fromiter(map(len, rows), np.int64)
