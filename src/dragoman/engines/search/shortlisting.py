"""Decoding with a lexical shortlist: each sentence's softmax is over its own candidates."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import cast

import numpy as np
import torch
from torch import Tensor

from dragoman.config.generation import GenerationConfig
from dragoman.engines.engine import Source
from dragoman.nn.seq2seq import DecoderState
from dragoman.sources import Input
from dragoman.storage.shortlist import Shortlist


def excluded(shortlist: Shortlist, sources: Iterable[Input], extras: Iterable[Iterable[int]]) -> Tensor:
    """The tokens that are neither a source's candidates nor among its extras: [sources, vocab_size]."""
    texts = cast(Iterable[Sequence[int]], sources)  # a speech model has no shortlist
    return torch.from_numpy(~np.stack(list(map(shortlist.candidates, texts, extras))))


class Shortlisted:
    """A DecoderState whose logits are -∞ but for each source's candidates, and whatever its search asks for."""

    def __init__(
        self, state: DecoderState, shortlist: Shortlist, sources: Sequence[Source], generation: GenerationConfig
    ) -> None:
        asked = (chain(generation.opening, s.prefix, s.choices, *(hint.ids for hint in s.hints)) for s in sources)
        self._state, self._excluded = state, excluded(shortlist, (source.ids for source in sources), asked)

    def step(self, tokens: Tensor) -> Tensor:
        self._excluded = self._excluded.to(tokens.device)
        return self._state.step(tokens).masked_fill(self._excluded, -math.inf)

    def select(self, rows: Tensor) -> None:
        self._state.select(rows)
        self._excluded = self._excluded[rows]
