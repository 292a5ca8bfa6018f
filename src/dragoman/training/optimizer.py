"""Muon for the hidden matrices and AdamW for the rest, or AdamW for all; and a running average of the weights."""

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from dragoman import ops
from dragoman.nn.seq2seq import Seq2Seq
from dragoman.ops import standing
from dragoman.ops.reference import AdamStep
from dragoman.settings import TrainingSettings

EPSILON = 1e-9
AVERAGE_EVERY = 8  # updates


class Optimizer:
    """Moves the model's parameters and gradients into flat vectors, so that an update is a few large operations.

    Each holds Muon's matrices, grouped by shape, then AdamW's matrices, then the biases and gains.
    """

    def __init__(self, model: Seq2Seq, settings: TrainingSettings) -> None:
        self.settings = settings
        hidden = sorted(model.hidden_matrices() if settings.optimizer == "muon" else [], key=lambda p: p.shape)
        rest = sorted((p for p in model.parameters() if all(p is not q for q in hidden)), key=lambda p: -p.ndim)
        parameters = hidden + rest
        self._stacks = [(len(list(group)), *shape) for shape, group in itertools.groupby(p.shape for p in hidden)]
        self._muon_end = sum(p.numel() for p in hidden)
        self._matrices_end = sum(p.numel() for p in parameters if p.ndim > 1)

        self.weights = torch.cat([p.detach().flatten() for p in parameters])
        self._gradient = torch.zeros_like(self.weights)
        sizes = [p.numel() for p in parameters]
        for p, weight, gradient in zip(parameters, self.weights.split(sizes), self._gradient.split(sizes), strict=True):
            p.data = weight.view_as(p)
            standing.give_gradient(p, gradient.view_as(p))
        self.average = self.weights.clone() if settings.average_share else self.weights
        self._momentum = torch.zeros_like(self.weights)
        self._variance = torch.zeros_like(self.weights[self._muon_end :])
        self._updates = torch.zeros((), dtype=torch.int64)

    def state(self) -> dict[str, Tensor]:
        """Everything that a step changes. These are the tensors themselves: to restore them, copy into them."""
        return {
            "weights": self.weights,
            **({"average": self.average} if self.settings.average_share else {}),
            "momentum": self._momentum,
            "variance": self._variance,
            "updates": self._updates,
        }

    def step(self, rate: float) -> bool:
        """Spend the gradients, at `rate` times the settings' rates. Changes nothing unless they are finite."""
        norm = math.sqrt(self._gradient @ self._gradient)
        if math.isfinite(norm):
            if 0 < self.settings.clip_norm < norm:
                self._gradient *= self.settings.clip_norm / norm
            self._updates += 1
            self._muon(rate * self.settings.muon_rate)
            self._adamw(rate * self.settings.learning_rate)
            if self.settings.average_share and self._updates % AVERAGE_EVERY == 0:
                self._blend_in(self.average)
        self._gradient.zero_()
        return math.isfinite(norm)

    def _blend_in(self, average: Tensor) -> None:
        """The average reaches back over the last `average_share` of the updates so far."""
        average.lerp_(self.weights, 1 / max(1.0, self.settings.average_share * int(self._updates) / AVERAGE_EVERY))

    def _muon(self, rate: float) -> None:
        """Nesterov momentum, with each matrix's update replaced by the nearest orthogonal one (Jordan 2024)."""
        beta, weights = self.settings.muon_momentum, self.weights[: self._muon_end]
        gradient = self._gradient[: self._muon_end]
        direction = gradient.lerp_(self._momentum[: self._muon_end].lerp_(gradient, 1 - beta), beta)
        weights *= 1 - rate * self.settings.weight_decay
        sizes = [math.prod(shape) for shape in self._stacks]
        for shape, stack, update in zip(self._stacks, weights.split(sizes), direction.split(sizes), strict=True):
            scale = math.sqrt(max(1, shape[1] / shape[2]))
            stack.view(shape).sub_(ops.orthogonalize(update.view(shape)), alpha=rate * scale)

    def _adamw(self, rate: float) -> None:
        """Adam (Kingma and Ba 2015), with weight decay on the matrices kept apart from the gradient."""
        beta1, beta2, updates = self.settings.beta1, self.settings.beta2, int(self._updates)
        # Both running averages start from zero. Their corrections fold into the rate and into ε.
        correction = math.sqrt(1 - beta2**updates)
        constants = beta1, beta2, EPSILON * correction, rate * correction / (1 - beta1**updates)
        first, middle = self._muon_end, self._matrices_end
        for part, variance, keep in (
            (slice(first, middle), self._variance[: middle - first], 1 - rate * self.settings.weight_decay),
            (slice(middle, None), self._variance[middle - first :], 1),
        ):
            step = AdamStep(*constants, keep)
            ops.adamw(self.weights[part], self._gradient[part], self._momentum[part], variance, step)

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
