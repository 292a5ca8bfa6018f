"""A sampled softmax: in training, a few tokens stand in for the many that a batch does not contain."""

import torch
from torch import Tensor


def shortlist(
    allowed: Tensor, labels: Tensor, samples: int, likely: Tensor | None = None, rivals: int = 0
) -> tuple[Tensor, Tensor, Tensor]:
    """The labels' own tokens, and `samples` of the other allowed ones at random; all of them if `samples` is 0.

    The `rivals` others that are most `likely` are always taken: a trained model's errors lie in a few tokens,
    which a random draw would mostly miss.

    Returns the tokens, how many allowed tokens each stands for, and each label's place among them.
    Adding the log of that count to a token's logit keeps the softmax's denominator right on average.
    """
    own, places = labels.unique(return_inverse=True)
    others = allowed.index_fill(0, own, False).nonzero().squeeze(1)
    if likely is not None:
        ranked = others[likely[others].argsort(descending=True, stable=True)]
        own, others = torch.cat([own, ranked[:rivals]]), ranked[rivals:]
    drawn = others
    if 0 < samples < len(others):
        drawn = others[torch.randperm(len(others), device=others.device)[:samples]]
    counts = torch.ones(len(own) + len(drawn), device=labels.device)
    counts[len(own) :] = len(others) / max(1, len(drawn))
    return torch.cat([own, drawn]), counts, places
