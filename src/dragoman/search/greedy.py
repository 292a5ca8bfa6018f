"""Greedy search: always the likeliest next token."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dragoman.nn.seq2seq import DecoderState
from dragoman.search.request import Greedy, Output, Source
from dragoman.search.walk import walk


def greedy_search(state: DecoderState, sources: Sequence[Source], method: Greedy, device: torch.device) -> list[Output]:
    return walk(state, sources, _likeliest, method.scored, method.rules, device)


def _likeliest(logits: Tensor, live: list[int]) -> Tensor:
    # NumPy's argmax is vectorised, and about nine times as fast as PyTorch's on a CPU.
    return torch.from_numpy(logits.numpy().argmax(-1)) if logits.is_cpu else logits.argmax(-1)
