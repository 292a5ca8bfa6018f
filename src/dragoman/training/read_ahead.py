"""Read-ahead: the examples of many steps are taken from a mapped token cache at once, in the order of the file.

Step by step, each sentence would cost a page fault. And once the system has dropped the pages that it saw no use of,
as it does over a long run, each would cost a read from the disk.
"""

import numpy as np

from dragoman.training.dataset import Examples, Indices, Sequences

TOKENS_AHEAD = 1_000_000
"""Of each side."""

_AT_ONCE = 512  # sentences, whose pages are resident together


class ReadAhead:
    """A copy of some of the examples."""

    def __init__(self, examples: Examples, indices: Indices) -> None:
        self._indices = np.sort(indices)
        runs = np.split(self._indices, range(_AT_ONCE, len(indices), _AT_ONCE))
        self._sources = Sequences.concatenate([examples.sources.gather(run) for run in runs])
        self._targets = Sequences.concatenate([examples.targets.gather(run) for run in runs])

    def gather(self, indices: Indices) -> tuple[Sequences, Sequences]:
        """As `Examples.gather`, for any of those."""
        places = self._indices.searchsorted(indices)
        return self._sources.gather(places), self._targets.gather(places)
