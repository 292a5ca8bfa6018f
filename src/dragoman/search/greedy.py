"""Greedy search: always the likeliest next token."""

from collections.abc import Sequence

import torch

from dragoman.nn.seq2seq import DecoderState
from dragoman.search.request import Greedy, Output, Source
from dragoman.search.walk import walk


def greedy_search(
    state: DecoderState, sources: Sequence[Source], method: Greedy, device: torch.device
) -> list[Output]:
    return walk(state, sources, lambda logits, _: logits.argmax(-1), method.scored, device)
