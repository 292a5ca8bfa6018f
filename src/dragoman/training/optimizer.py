"""Muon for the hidden matrices and AdamW for the rest, or AdamW for all; and a running average of the weights."""

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from dragoman import ops
from dragoman.nn.seq2seq import Seq2Seq
from dragoman.settings import TrainingSettings

EPSILON = 1e-9


class Optimizer:
    """Moves the model's parameters into one flat vector, so that an update is a few large operations.

    The vector holds Muon's matrices, grouped by shape, then AdamW's matrices, then the biases and gains.
    """

    def __init__(self, model: Seq2Seq, settings: TrainingSettings) -> None:
        self.settings = settings
        hidden = sorted(model.hidden_matrices() if settings.optimizer == "muon" else [], key=lambda p: p.shape)
        rest = sorted((p for p in model.parameters() if all(p is not q for q in hidden)), key=lambda p: -p.ndim)
        self._parameters = hidden + rest
        self._stacks = [(len(list(group)), *shape) for shape, group in itertools.groupby(p.shape for p in hidden)]
        self._muon_end = sum(p.numel() for p in hidden)
        self._matrices_end = sum(p.numel() for p in self._parameters if p.ndim > 1)

        self.weights = torch.cat([p.detach().flatten() for p in self._parameters])
        for p, part in zip(self._parameters, self.weights.split([p.numel() for p in self._parameters]), strict=True):
            p.data = part.view_as(p)
        self.average = self.weights.clone()
        self._momentum = torch.zeros_like(self.weights)
        self._variance = torch.zeros_like(self.weights[self._muon_end :])
        self._updates = torch.zeros((), dtype=torch.int64)

    def state(self) -> dict[str, Tensor]:
        """Everything that a step changes. These are the tensors themselves: to restore them, copy into them."""
        return {
            "weights": self.weights,
            "average": self.average,
            "momentum": self._momentum,
            "variance": self._variance,
            "updates": self._updates,
        }

    def step(self, rate: float) -> bool:
        """Spend the gradients, at `rate` times the settings' rates. Changes nothing unless they are finite."""
        gradient = torch.cat([p.grad.view(-1) for p in self._parameters])  # type: ignore[union-attr]
        for p in self._parameters:
            p.grad = None
        norm = math.sqrt(gradient @ gradient)
        if not math.isfinite(norm):
            return False
        if 0 < self.settings.clip_norm < norm:
            gradient *= self.settings.clip_norm / norm
        self._updates += 1
        self._muon(gradient[: self._muon_end], rate * self.settings.muon_rate)
        self._adamw(gradient[self._muon_end :], rate * self.settings.learning_rate)
        # The average reaches back over the last `average_share` of the updates so far.
        self.average.lerp_(self.weights, 1 / max(1.0, self.settings.average_share * int(self._updates)))
        return True

    def _muon(self, gradient: Tensor, rate: float) -> None:
        """Nesterov momentum, with each matrix's update replaced by the nearest orthogonal one (Jordan 2024)."""
        beta, weights = self.settings.muon_momentum, self.weights[: self._muon_end]
        direction = gradient.lerp_(self._momentum[: self._muon_end].lerp_(gradient, 1 - beta), beta)
        weights *= 1 - rate * self.settings.weight_decay
        sizes = [math.prod(shape) for shape in self._stacks]
        for shape, stack, update in zip(self._stacks, weights.split(sizes), direction.split(sizes), strict=True):
            scale = math.sqrt(max(1, shape[1] / shape[2]))
            stack.view(shape).sub_(ops.orthogonalize(update.view(shape)), alpha=rate * scale)

    def _adamw(self, gradient: Tensor, rate: float) -> None:
        """Adam (Kingma and Ba 2015), with weight decay on the matrices kept apart from the gradient."""
        beta1, beta2, updates = self.settings.beta1, self.settings.beta2, int(self._updates)
        mean = self._momentum[self._muon_end :].lerp_(gradient, 1 - beta1)
        self._variance.lerp_(gradient.square_(), 1 - beta2)
        correction = math.sqrt(1 - beta2**updates)
        deviation = torch.sqrt(self._variance, out=gradient).add_(EPSILON * correction)
        self.weights[self._muon_end : self._matrices_end] *= 1 - rate * self.settings.weight_decay
        self.weights[self._muon_end :].addcdiv_(mean, deviation, value=-rate * correction / (1 - beta1**updates))

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Within this block the model has the averaged weights."""
        latest = self.weights.clone()
        self.weights.copy_(self.average)
        try:
            yield
        finally:
            self.weights.copy_(latest)
