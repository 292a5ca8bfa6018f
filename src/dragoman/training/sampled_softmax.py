"""The sampled softmax (Jean et al. 2015): a few candidates stand for the many tokens that a batch does not contain.

criterion.py takes the loss over them.
"""

import math

import torch
from torch import Tensor

from dragoman.config.settings import Precision
from dragoman.kernels import ops
from dragoman.nn import Generator
from dragoman.nn.adapters import AdaptedGenerator

_LOGITS = 1 << 22  # that are held at once
_SEARCHED = 48  # positions of a batch, at which the whole vocabulary is searched


class HardNegatives:
    """Finds the `count` tokens that a model likes best in a batch, for less than all of its logits would cost.

    Its errors at one position lie mostly among the `pieces` that the corpus uses, so those are scored everywhere.
    The rest are scored at a few positions. Left out altogether, they would drift upward with nothing to stop them.
    """

    def __init__(self, generator: Generator, count: int) -> None:
        self.count, self.pieces, self._generator = count, generator.allowed.clone(), generator
        self._used: tuple[Tensor, Tensor] | None = None  # the pieces and their rows, kept if those are frozen

    @torch.no_grad()
    def hardness(self, x: Tensor, precision: Precision) -> Tensor:
        """How near each token's logit comes to the highest, at the position where it comes nearest: [vocab_size]."""
        generator = self._generator
        few = x[:: math.ceil(len(x) / _SEARCHED)]
        hardness = _nearest(few, generator.weight, generator.bias, precision)
        if len(few) < len(x):
            tokens, rows = self._used_rows()
            hardness[tokens] = _nearest(x, rows, generator.bias[tokens], precision)
        if isinstance(generator, AdaptedGenerator):  # whose trained rows the table does not show
            hardness[generator.rows.tokens] = 0
        return hardness

    def _used_rows(self) -> tuple[Tensor, Tensor]:
        table = self._generator.weight
        if self._used is None or table.requires_grad:
            tokens = self._used[0] if self._used else self.pieces.nonzero().squeeze(1)
            self._used = tokens, table[tokens]
        return self._used


def _nearest(x: Tensor, weight: Tensor, bias: Tensor, precision: Precision) -> Tensor:
    blocks = (ops.project(rows, weight, bias, precision) for rows in x.split(max(_SEARCHED, _LOGITS // len(weight))))
    return torch.stack([logits.sub_(logits.amax(1, keepdim=True)).amax(0) for logits in blocks]).amax(0).float()


def sample_candidates(
    allowed: Tensor, labels: Tensor, samples: int, hardness: Tensor | None = None, hard_negatives: int = 0
) -> tuple[Tensor, Tensor, Tensor]:
    """The labels' own tokens, and `samples` of the other allowed ones at random; all of them if `samples` is 0.

    The `hard_negatives` others with the most `hardness` are always taken: a trained model's errors lie in a few tokens,
    which a random draw would mostly miss.

    Returns the tokens, how many allowed tokens each stands for, and each label's place among them.
    Adding the log of that count to a token's logit is the log-Q correction of importance sampling: it keeps the
    softmax's denominator right on average.
    """
    if not labels.is_cpu:
        return sample_fixed_number(allowed, labels, samples, hardness, hard_negatives)
    own, places = labels.unique(return_inverse=True)
    others = allowed.index_fill(0, own, False).nonzero().squeeze(1)
    if hardness is not None:
        ranked = others[hardness[others].argsort(descending=True, stable=True)]
        own, others = torch.cat([own, ranked[:hard_negatives]]), ranked[hard_negatives:]
    drawn = others
    if 0 < samples < len(others):
        drawn = others[torch.randperm(len(others), device=others.device)[:samples]]
    counts = torch.ones(len(own) + len(drawn), device=labels.device)
    counts[len(own) :] = len(others) / max(1, len(drawn))
    return torch.cat([own, drawn]), counts, places


def sample_fixed_number(
    allowed: Tensor, labels: Tensor, samples: int, hardness: Tensor | None = None, hard_negatives: int = 0
) -> tuple[Tensor, Tensor, Tensor]:
    """The same for a GPU, which the host would have to wait for to learn how many labels differ.

    There is room for all of them to differ. What they leave goes to more samples, and then to tokens that count for 0.
    """
    size, sure = len(allowed), torch.zeros_like(allowed).index_fill(0, labels, True)
    hard_negatives = 0 if hardness is None else min(hard_negatives, size)
    if hardness is not None:
        others = allowed & ~sure
        hardest = hardness.where(others, -torch.inf).topk(hard_negatives).indices
        sure |= others & torch.zeros_like(sure).index_fill(0, hardest, True)
    others, everything = allowed & ~sure, torch.arange(size, device=allowed.device)
    room = len(labels) + hard_negatives + samples
    if not samples or room >= size:
        return everything, (allowed | sure).float(), labels
    priority = torch.where(sure, 4.0, torch.where(others, 2.0, 0.0)) + torch.rand(size, device=allowed.device)
    tokens = priority.topk(room, sorted=False).indices
    drawn = others[tokens]
    counts = torch.where(drawn, others.sum() / drawn.sum().clamp(min=1), sure[tokens].float())
    return tokens, counts, everything.scatter(0, tokens, everything[:room])[labels]
