"""Keeping a search to a model's rules."""

import math

import torch
from torch import Tensor

from dragoman.rules import Rules
from dragoman.text.vocabulary import EOS


def forbid(scores: Tensor, history: Tensor, rules: Rules) -> None:
    """Set to -∞ the scores, [rows, vocab_size], of the tokens that may not follow each row of `history`.

    `history` is [rows, 1 + length]: BOS, and what has been written.
    """
    length, n = history.shape[1] - 1, rules.no_repeat
    if length < len(rules.opening):
        scores.masked_fill_(torch.arange(scores.shape[1], device=scores.device) != rules.opening[length], -math.inf)
        return
    if length < rules.min_tokens:
        scores[:, EOS] = -math.inf
    if rules.banned:
        scores[:, rules.banned] = -math.inf
    if 0 < n <= length:
        runs = history[:, 1:].unfold(1, n, 1)  # [rows, runs, n]
        rows, starts = (runs[:, :, :-1] == history[:, None, length + 2 - n :]).all(-1).nonzero(as_tuple=True)
        scores[rows, runs[rows, starts, -1]] = -math.inf
