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
    if not labels.is_cpu:
        return shortlist_of_fixed_size(allowed, labels, samples, likely, rivals)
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


def shortlist_of_fixed_size(
    allowed: Tensor, labels: Tensor, samples: int, likely: Tensor | None = None, rivals: int = 0
) -> tuple[Tensor, Tensor, Tensor]:
    """The same for a GPU, which the host would have to wait for to learn how many labels differ.

    There is room for all of them to differ. What they leave goes to more samples, and then to tokens that count for 0.
    """
    size, sure = len(allowed), torch.zeros_like(allowed).index_fill(0, labels, True)
    rivals = 0 if likely is None else min(rivals, size)
    if likely is not None:
        others = allowed & ~sure
        sure |= others & torch.zeros_like(sure).index_fill(0, likely.where(others, -torch.inf).topk(rivals)[1], True)
    others, everything = allowed & ~sure, torch.arange(size, device=allowed.device)
    room = len(labels) + rivals + samples
    if not samples or room >= size:
        return everything, (allowed | sure).float(), labels
    tokens = (4 * sure + 2 * others + torch.rand(size, device=allowed.device)).topk(room, sorted=False)[1]
    drawn = others[tokens]
    counts = sure[tokens] + drawn * (others.sum() / drawn.sum().clamp(min=1))
    return tokens, counts, everything.scatter(0, tokens, everything[:room])[labels]
