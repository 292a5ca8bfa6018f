"""Curriculum learning by length (Platanios et al. 2019): the shortest examples first, and then ever longer ones.

A short story has fewer facts to confuse, and a batch holds more of them.
"""

import math

import numpy as np

from dragoman.training.dataset import Examples, Indices

_FIRST_SHARE = 0.2  # of the examples


class Curriculum:
    def __init__(self, examples: Examples, batch_tokens: int) -> None:
        self._order = np.argsort(examples.sizes, kind="stable")
        self._tokens = examples.sizes[self._order].cumsum() / 2  # a side, up to each example
        self._batch_tokens = batch_tokens

    def draw(self, progress: float, random: np.random.Generator) -> Indices:
        """A batch's examples. As `progress` goes from 0 to 1, the share that they are drawn from rises evenly."""
        known = math.ceil(len(self._order) * min(1, _FIRST_SHARE + (1 - _FIRST_SHARE) * progress))
        count = round(known * self._batch_tokens / self._tokens[known - 1])
        return self._order[random.choice(known, min(max(count, 1), known), replace=False)]
