"""A sampled softmax: in training, a few tokens stand in for the many that a batch does not contain."""

import torch
from torch import Tensor


def shortlist(allowed: Tensor, labels: Tensor, samples: int) -> tuple[Tensor, Tensor, Tensor]:
    """The labels' own tokens, and `samples` of the other allowed ones at random; all of them if `samples` is 0.

    Returns the tokens, how many allowed tokens each stands for, and each label's place among them.
    Adding the log of that count to a token's logit keeps the softmax's denominator right on average.
    """
    own, places = labels.unique(return_inverse=True)
    others = allowed.index_fill(0, own, False).nonzero().squeeze(1)
    drawn = others
    if 0 < samples < len(others):
        drawn = others[torch.randperm(len(others), device=others.device)[:samples]]
    counts = torch.ones(len(own) + len(drawn), device=labels.device)
    counts[len(own) :] = len(others) / max(1, len(drawn))
    return torch.cat([own, drawn]), counts, places
