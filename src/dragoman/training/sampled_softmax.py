"""The sampled softmax (Jean et al. 2015): a few candidates stand for the many tokens that a batch does not contain.

criterion.py takes the loss over them.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dragoman.config.settings import Precision
from dragoman.kernels import ops
from dragoman.nn import Generator
from dragoman.nn.adapters import AdaptedGenerator

_LOGITS = 1 << 22  # that are held at once
_SEARCHED = 48  # positions of a batch, at which the whole vocabulary is searched


def proposal_for(counts: NDArray[np.int64]) -> Tensor:
    """A common token takes more of the softmax's mass, so it is drawn more often. That saves two samples in three.

    Only being drawn keeps a rare token's logit down, so none has less than a quarter of the mean chance.
    """
    weights = torch.from_numpy(1 + counts).float() ** 0.6
    return weights.clamp(min=weights[weights > 1].mean() / 4)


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
    allowed: Tensor,
    labels: Tensor,
    samples: int,
    proposal: Tensor | None = None,
    hardness: Tensor | None = None,
    hard_negatives: int = 0,
    *,
    fixed_number: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """The labels' own tokens, and `samples` of the other allowed ones at random; all of them if `samples` is 0.

    A token's chance follows its weight in the `proposal`, by priority sampling (Duffield et al. 2007). The
    `hard_negatives` others with the most `hardness` are always taken: a trained model's errors lie in a few tokens,
    which a random draw would mostly miss.

    Returns the tokens, how many allowed tokens each stands for, and each label's place among them.
    Adding the log of that count to a token's logit is the log-Q correction of importance sampling: it keeps the
    softmax's denominator right on average.

    The host would have to wait for a GPU to learn how many labels differ. A `fixed_number` has room for all of them to.
    What they leave goes to more samples, and then to tokens that count for 0.
    """
    size, sure = len(allowed), torch.zeros_like(allowed).index_fill(0, labels, True)
    if hardness is not None:
        hardest = hardness.where(allowed & ~sure, -torch.inf).topk(min(hard_negatives, size)).indices
        sure |= allowed & torch.zeros_like(sure).index_fill(0, hardest, True)
    others, everything = allowed & ~sure, torch.arange(size, device=allowed.device)
    room = samples + (len(labels) + hard_negatives if fixed_number else int(sure.sum()))
    if not samples or room >= size:
        tokens = everything if fixed_number else everything[sure | others]
        counts = (sure | others)[tokens].float()
    else:
        room = room if fixed_number else min(room, int((sure | others).sum()))
        weights = others.float() if proposal is None else others * proposal
        priorities = (weights / (1 - torch.rand(size, device=allowed.device))).masked_fill(sure, torch.inf)
        highest, tokens = priorities.topk(room + 1)
        tokens, drawn = tokens[:-1], others[tokens[:-1]]
        stands_for = weights[tokens].maximum(highest[-1]) * drawn  # so much weight, which is then made to add up
        total = weights.cumsum(0)[-1]  # `sum` would round by the number of threads
        counts = (stands_for * (total / stands_for.sum()) / weights[tokens]).where(drawn, sure[tokens].float())
    return tokens, counts, everything.scatter(0, tokens, everything[: len(tokens)])[labels]
