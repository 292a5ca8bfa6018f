"""The key-value cache, with which the decoder's own layers take one token at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dragoman.ops.packed import Layout


class Context(NamedTuple):
    """What queries attend to. The keys and values are [tokens, d_model]."""

    keys: Tensor
    values: Tensor
    layout: Layout


class Past:
    """One layer's keys and values for the tokens written so far, as [rows, length, d_model] each."""

    def __init__(self) -> None:
        self._kept: list[Tensor] = []

    def extend(self, keys: Tensor, values: Tensor) -> tuple[Layout, Context]:
        """Add a token to each row. Returns the layout of the rows' queries, one each, and all that they see."""
        new = [keys[:, None], values[:, None]]
        self._kept = [torch.cat(pair, dim=1) for pair in zip(self._kept, new, strict=True)] if self._kept else new
        keys, values = self._kept
        ones = np.ones(len(keys), np.int64)
        seen = Layout(ones * keys.shape[1], keys.device)
        return Layout(ones, keys.device), Context(keys.flatten(0, 1), values.flatten(0, 1), seen)

    def select(self, rows: Tensor) -> None:
        self._kept = [kept.index_select(0, rows) for kept in self._kept]


class CachedDecoder:
    """A DecoderState. A source's rows are the queries of one sequence, so its keys are never copied for a beam."""

    def __init__(self, predict: Callable[[Tensor, Tensor, Layout, list[Past]], Tensor], sources: int, layers: int):
        self._predict = predict
        self._sources = sources
        self._owners = np.arange(sources)
        self._past = [Past() for _ in range(layers)]
        self._position = 0

    def step(self, tokens: Tensor) -> Tensor:
        layout = Layout(np.bincount(self._owners, minlength=self._sources), tokens.device)
        logits = self._predict(tokens, torch.full_like(tokens, self._position), layout, self._past)
        self._position += 1
        return logits

    def select(self, rows: Tensor) -> None:
        self._owners = self._owners[rows.cpu().numpy()]
        for past in self._past:
            past.select(rows)
