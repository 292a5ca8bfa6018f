"""Muon for the hidden matrices and AdamW for the rest, or AdamW for all; gradient clipping; and weight averaging."""

import itertools
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from dragoman.config.settings import TrainingSettings
from dragoman.kernels import gradient_buffers, ops
from dragoman.kernels.reference import AdamStep, MuonStep, Number
from dragoman.nn.adapters import TrainedRows
from dragoman.nn.seq2seq import Seq2Seq
from dragoman.training.spelling import SHARED_EVERY, SharedSpelling

EPSILON = 1e-9
AVERAGE_EVERY = 8  # updates


def hidden_matrices(model: Seq2Seq) -> list[nn.Parameter]:
    """The weights that map hidden vectors to hidden vectors, as opposed to embeddings, biases and gains."""
    tables = {model.generator.weight, *(m.weight for m in model.modules() if isinstance(m, nn.Embedding))}
    tables |= {m.change for m in model.modules() if isinstance(m, TrainedRows)}
    return [
        weight for weight in model.parameters() if weight.ndim == 2 and weight.requires_grad and weight not in tables
    ]


class Optimizer:
    """Moves the model's parameters and gradients into flat vectors, so that an update is a few large operations.

    Each holds Muon's matrices, grouped by shape, then AdamW's matrices, then the biases and gains.
    Unless the kernels may add `direct` to these gradient buffers, each gradient arrives through autograd, as
    DistributedDataParallel needs. A frozen parameter is left out. `spelling` is from `spelling_groups`.
    """

    def __init__(
        self, model: Seq2Seq, settings: TrainingSettings, direct: bool = True, spelling: Tensor | None = None
    ) -> None:
        self.settings = settings
        hidden = sorted(hidden_matrices(model) if settings.optimizer == "muon" else [], key=lambda p: p.shape)
        for_muon = set(hidden)
        rest = [p for p in model.parameters() if p.requires_grad and p not in for_muon]
        parameters = hidden + sorted(rest, key=lambda p: -p.ndim)
        self._stacks = [(len(list(group)), *shape) for shape, group in itertools.groupby(p.shape for p in hidden)]
        self._muon_end = sum(p.numel() for p in hidden)
        self._matrices_end = sum(p.numel() for p in parameters if p.ndim > 1)

        self.weights = torch.cat([p.detach().flatten() for p in parameters])
        self._gradient = torch.zeros_like(self.weights)
        sizes = [p.numel() for p in parameters]
        for p, weight, gradient in zip(parameters, self.weights.split(sizes), self._gradient.split(sizes), strict=True):
            p.data = weight.view_as(p)
            gradient_buffers.attach(p, gradient.view_as(p), direct)
        # cuDNN wants an RNN's weights in a block of its own. Its copy at each call costs little, and needs no warning.
        warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")
        self.average = self.weights.clone() if settings.average_share else self.weights
        self._momentum = torch.zeros_like(self.weights)
        self._variance = torch.zeros_like(self.weights[self._muon_end :])
        self._updates = torch.zeros((), dtype=torch.int64)
        self._on_host = self.weights.is_cpu
        self._spelling: SharedSpelling | None = None
        self._table = table = model.generator.weight
        if spelling is not None and spelling.numel() and table in set(rest):
            self._spelling = SharedSpelling(spelling, len(table), table.device)

    def state(self) -> dict[str, Tensor]:
        """Everything that a step changes. These are the tensors themselves: to restore them, copy into them."""
        return {
            "weights": self.weights,
            **({"average": self.average} if self.settings.average_share else {}),
            "momentum": self._momentum,
            "variance": self._variance,
            "updates": self._updates,
        }

    def step(self, rate: float) -> Tensor:
        """Spend the gradients, at `rate` times the settings' rates. Returns whether they were finite.

        If not, the weights and the moments stay as they are. A GPU is never waited for, so there the host counts
        such an update all the same.
        """
        norm = ops.norm(self._gradient)
        finite, limit = norm.isfinite(), self.settings.clip_norm
        if not self._on_host:
            self._gradient.masked_fill_(~finite, 0)
            self._update(rate, (limit / norm.where(finite, 0)).clamp(max=1) if limit else 1, finite.float())
        elif finite:
            self._update(rate, limit / float(norm) if 0 < limit < norm else 1, 1)
        else:
            self._gradient.zero_()
        return finite

    def _update(self, rate: float, clip: Number, go: Number) -> None:
        """`go` is 1, or 0 to change nothing. Either way the gradient ends as zeros."""
        self._updates += 1
        if self._stacks:
            self._muon(rate * self.settings.muon_rate * go, clip, go)
        self._adamw(rate * self.settings.learning_rate * go, clip, go)
        if self.settings.average_share and self._updates % AVERAGE_EVERY == 0:
            self._blend_in(self.average)

    def _blend_in(self, average: Tensor) -> None:
        """The average reaches back over the last `average_share` of the updates so far."""
        kept = 1 - 1 / max(1.0, self.settings.average_share * int(self._updates) / AVERAGE_EVERY)
        average.sub_(self.weights).mul_(kept).add_(self.weights)  # `lerp_` may round by where a thread's part ends

    def _muon(self, rate: Number, clip: Number, go: Number) -> None:
        beta, end = 1 - (1 - self.settings.muon_momentum) * go, self._muon_end
        step = MuonStep(clip, beta, rate, 1 - rate * self.settings.weight_decay)
        ops.muon(
            self.weights[:end], self._gradient[:end], self._momentum[:end], self._stacks, step, self.settings.precision
        )

    def _adamw(self, rate: Number, clip: Number, go: Number) -> None:
        """Adam (Kingma and Ba 2015), with weight decay on the matrices kept apart from the gradient."""
        beta1, beta2, updates = self.settings.beta1, self.settings.beta2, int(self._updates)
        # Both running averages start from zero. Their corrections fold into the rate and into ε.
        correction = math.sqrt(1 - beta2**updates)
        betas = 1 - (1 - beta1) * go, 1 - (1 - beta2) * go
        constants = clip, *betas, EPSILON * correction, rate * correction / (1 - beta1**updates)
        first, middle = self._muon_end, self._matrices_end
        for part, variance, keep in (
            (slice(first, middle), self._variance[: middle - first], 1 - rate * self.settings.weight_decay),
            (slice(middle, None), self._variance[middle - first :], 1),
        ):
            if variance.numel():
                step = AdamStep(*constants, keep)
                ops.adamw(self.weights[part], self._gradient[part], self._momentum[part], variance, step)
        if self._spelling and updates % SHARED_EVERY == 0:
            shape, start = self._table.shape, int(self._table.storage_offset())
            table, mean, variance = (
                flat[at : at + shape.numel()].view(shape)
                for flat, at in ((self.weights, start), (self._momentum, start), (self._variance, start - first))
            )
            direction = self._spelling.direction(mean, variance, correction / (1 - beta1**updates))
            table.sub_(direction.mul_(rate * SHARED_EVERY * self.settings.shared_spelling))

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Within this block the model has the averaged weights."""
        if not self.settings.average_share:
            yield
            return
        latest, average = self.weights.clone(), self.average.clone()
        if self._updates % AVERAGE_EVERY:
            self._blend_in(average)
        self.weights.copy_(average)
        try:
            yield
        finally:
            self.weights.copy_(latest)
