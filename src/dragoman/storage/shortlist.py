"""The lexical shortlist: for each source token, the few target tokens that it is ever translated by.

A model that has one computes a sentence's softmax over its candidates alone. Three arrays in the weights file hold it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dragoman.storage.folder import WEIGHTS, PathLike, Weights, damaged
from dragoman.text.tokenizer import EOS

ARRAYS = ("shortlist.always", "shortlist.offsets", "shortlist.tokens")


@dataclass(frozen=True)
class Shortlist:
    """The list of the source token s is `tokens[offsets[s] : offsets[s + 1]]`."""

    always: NDArray[np.bool_]  # [vocab_size]: the candidates of every sentence
    offsets: NDArray[np.int32]  # [vocab_size + 1]
    tokens: NDArray[np.int32]

    @classmethod
    def of_pairs(cls, always: NDArray[np.bool_], sources: NDArray[Any], targets: NDArray[Any]) -> "Shortlist":
        """In which `sources[i]` lists `targets[i]`."""
        size = len(always)
        listing, listed = np.divmod(np.unique(sources.astype(np.int64) * size + targets), size)
        return cls(always, np.searchsorted(listing, np.arange(size + 1)).astype(np.int32), listed.astype(np.int32))

    def arrays(self) -> Weights:
        return dict(zip(ARRAYS, (self.always, self.offsets, self.tokens), strict=True))

    def candidates(self, source: Iterable[int], extra: Iterable[int] = ()) -> NDArray[np.bool_]:
        """A mask of the vocabulary. `extra` is what the caller may want written, whatever the lists say."""
        mask = self.always.copy()
        for token in source:
            mask[self.tokens[self.offsets[token] : self.offsets[token + 1]]] = True
        mask[[EOS, *extra]] = True
        return mask


def read_shortlist(folder: PathLike, weights: Weights, vocab_size: int) -> Shortlist | None:
    """The one among the arrays of the model in `folder`, if it has one."""
    if weights.keys().isdisjoint(ARRAYS):
        return None
    always, offsets, tokens = arrays = [weights.get(name, np.empty(0)) for name in ARRAYS]
    is_sound = (
        [array.dtype for array in arrays] == [np.bool_, np.int32, np.int32]
        and (always.shape, offsets.shape, tokens.ndim) == ((vocab_size,), (vocab_size + 1,), 1)
        and (offsets[0], offsets[-1]) == (0, len(tokens))
        and (offsets[:-1] <= offsets[1:]).all()
        and ((tokens >= 0) & (tokens < vocab_size)).all()
    )
    if not is_sound:
        raise damaged(folder, f"the shortlist in {WEIGHTS} does not fit the vocabulary")
    return Shortlist(always, offsets, tokens)
