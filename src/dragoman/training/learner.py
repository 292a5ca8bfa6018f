"""A model and its optimizer: one step of learning at a time."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray

from dragoman import ops
from dragoman.data.augment import Augmentation
from dragoman.data.batches import Indices, drop_words, make_batch
from dragoman.data.examples import Examples
from dragoman.data.stand_ins import StandIns
from dragoman.folder import Weights
from dragoman.nn.models import build_model
from dragoman.nn.seq2seq import Seq2Seq
from dragoman.schedule import rate_at
from dragoman.settings import ModelSettings
from dragoman.training.optimizer import Optimizer
from dragoman.training.plan import Plan
from dragoman.training.scheduled_sampling import mix_in_own_tokens


class Learner:
    """Seeds PyTorch's generators afresh for each step, so that no random state has to be saved."""

    def __init__(
        self,
        plan: Plan,
        examples: Examples,
        seed: int,
        device: torch.device,
        build: Callable[[ModelSettings], Seq2Seq] = build_model,
        writable: NDArray[np.bool_] | None = None,
        stand_ins: StandIns | None = None,
    ) -> None:
        """`writable` is given for a model that is trained already: what it could write so far."""
        self._examples, self._seed, self._device = examples, seed, device
        self._settings, self._stand_ins = plan.training, stand_ins
        self._reseed(0)
        self.model = build(plan.model)
        # The model may write what the targets contain, and starts out knowing how common each token is.
        counts = torch.from_numpy(np.bincount(examples.targets.ids, minlength=plan.model.vocab_size))
        if stand_ins:
            counts[stand_ins.tokens] += math.ceil(plan.training.stand_ins * len(examples) / len(stand_ins.tokens))
        self.model.generator.allowed.copy_(counts > 0)
        if writable is not None:
            self.model.generator.allowed |= torch.from_numpy(writable)
        elif plan.model.biases:
            log_counts = counts.log1p()
            self.model.generator.bias.data.copy_(log_counts - log_counts[counts > 0].mean())
        self._augment = None
        if plan.model.sample_rate:
            t = plan.training
            self._augment = Augmentation(t.spec_augment, t.join_recordings, plan.model.max_positions)
        self.optimizer = Optimizer(self.model.to(device), plan.training)

    def step(self, number: int, indices: Indices, spent: float) -> tuple[float, int]:
        """Learn from these examples, in a step counted from 1, when the share `spent` of the budget is gone.

        Returns the loss, NaN if the step had to be skipped, and the target tokens.
        """
        self._reseed(number)
        settings, random = self._settings, np.random.default_rng([self._seed, number, 1])
        if self._stand_ins:
            batch = self._stand_ins.batch(indices, self._device, random)
        else:
            batch = make_batch(self._examples, indices, self._device)
        if self._augment:
            batch = self._augment(batch, random)
        inputs = mix_in_own_tokens(self.model, batch.source, batch.inputs, settings.scheduled_sampling * spent)
        source, inputs = (drop_words(side, settings.word_dropout) for side in (batch.source, inputs))
        shortlist = settings.softmax_samples, settings.softmax_rivals
        with ops.fused_training():
            loss = self.model.loss(source, inputs, batch.labels, settings.label_smoothing, *shortlist)
        if not math.isfinite(value := loss.item()):
            return math.nan, len(batch.labels)
        loss.backward()
        return value if self.optimizer.step(rate_at(settings, number, spent)) else math.nan, len(batch.labels)

    @torch.no_grad()
    def works(self) -> bool:
        """Whether the model's numbers are all finite, on one example."""
        batch = make_batch(self._examples, np.array([0]), self._device)
        loss = self.model.loss(batch.source, batch.inputs, batch.labels)
        return bool(loss.isfinite() and self.optimizer.weights.isfinite().all())

    def weights(self) -> Weights:
        return {name: tensor.cpu().numpy() for name, tensor in self.model.tensors().items()}

    def state(self) -> Weights:
        return {name: tensor.cpu().numpy() for name, tensor in self.optimizer.state().items()}

    def restore(self, arrays: Weights) -> bool:
        """Take up a saved `state()`, if it fits."""
        tensors = self.optimizer.state()
        if any(name not in arrays or arrays[name].shape != tensor.shape for name, tensor in tensors.items()):
            return False
        for name, tensor in tensors.items():
            tensor.copy_(torch.from_numpy(arrays[name]))
        return True

    def _reseed(self, step: int) -> None:
        seed = int(np.random.SeedSequence([self._seed, step]).generate_state(1)[0])
        # Seeding every kind of device takes a thousand times longer than seeding the CPU.
        (torch.default_generator if self._device.type == "cpu" else torch).manual_seed(seed)
