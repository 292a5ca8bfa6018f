"""A bound on catastrophic forgetting, by interpolating toward the starting weights (Wortsman et al. 2022).

The text that a model learnt from is not in its folder. But how far its predictions move on sources of random words
follows how far they move on that text. So a fine-tuned model keeps only the share of its change that a bound allows.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from dragoman.config.search import Greedy
from dragoman.engines.engine import Source
from dragoman.engines.torch_engine import TorchEngine, pack
from dragoman.kernels.accelerate import Accelerated
from dragoman.nn.adapters import LoRA
from dragoman.nn.packed import Packed
from dragoman.sources import Ids, Input
from dragoman.storage.folder import Weights
from dragoman.text.tokenizer import BOS
from dragoman.training.model import evaluating, untrained_tensors

MOST_DRIFT, MOST_DRIFT_FOR_A_DOMAIN = 0.02, 0.2
"""The mean KL divergence from the starting model's next-token probabilities, in nats."""

_LEAST_SHARE = 0.5  # of the change for a domain, which even a model that drifts easily must be able to learn
_ANSWER_TOKENS = 16
_LIKELIEST, _LEAST_PROBABILITY = 256, 1e-6
_POSITIONS = 128
_TRIES = 12
_MARGIN = 0.97  # each try aims a little under the bound


class Interpolation:
    """Keeps a fixed `share` of a model's change.

    `weights` is the flat vector of its parameters. They are the start, unless a `saved` state has one.
    """

    def __init__(self, model: Accelerated, weights: Tensor, saved: Weights, share: float) -> None:
        self._model, self._weights, self._share = model, weights, share
        self._start = {
            name: torch.from_numpy(saved[name]).to(weights.device) if name in saved else tensor.clone()
            for name, tensor in self._changing().items()
        }

    def state(self) -> Weights:
        return {name: tensor.cpu().numpy() for name, tensor in self._start.items()}

    @contextmanager
    def applied(self) -> Iterator[float]:
        """Within this block the model has only a share of its change, which is yielded."""
        with self._restoring() as tuned:
            yield self._hold_back(tuned)

    def _hold_back(self, tuned: dict[str, Tensor]) -> float:
        self._interpolate(tuned, self._share)
        return self._share

    def _interpolate(self, tuned: dict[str, Tensor], share: float) -> None:
        # An adapter's change is the product of two matrices, so only the one that started at zero is scaled back.
        downs = {m.down: m.down.detach().clone() for m in self._model.modules() if isinstance(m, LoRA)}
        for name, tensor in self._changing().items():
            torch.lerp(self._start[name], tuned[name], share, out=tensor)
        for down, values in downs.items():
            down.detach().copy_(values)

    def _changing(self) -> dict[str, Tensor]:
        """The weights, and running statistics such as BatchNorm's, under the names of their starts in a checkpoint."""
        plain = self._model.plain
        stored = untrained_tensors(plain)
        buffers = {name: b for name, b in plain.named_buffers() if name in stored and b.is_floating_point()}
        return {"start": self._weights} | {f"start {name}": buffer for name, buffer in buffers.items()}

    def _load(self, values: dict[str, Tensor]) -> None:
        for name, tensor in self._changing().items():
            tensor.copy_(values[name])

    @contextmanager
    def _restoring(self) -> Iterator[dict[str, Tensor]]:
        present = {name: tensor.clone() for name, tensor in self._changing().items()}
        try:
            yield present
        finally:
            self._load(present)


class ForgettingBound(Interpolation):
    """Keeps as much of the change as the bound allows, and at least the `share` that a domain needs.

    A probe is a source, and what its target must begin with: a language's token, whose probability is left out.
    """

    def __init__(
        self,
        model: Accelerated,
        weights: Tensor,
        probes: list[tuple[Input, Ids]],
        saved: Weights,
        is_loose: bool = False,
    ) -> None:
        super().__init__(model, weights, saved, _LEAST_SHARE if is_loose else 0.0)
        self._is_loose, self._most = is_loose, MOST_DRIFT_FOR_A_DOMAIN if is_loose else MOST_DRIFT
        with self._restoring():
            self._load(self._start)
            answers = TorchEngine(model).search(
                [Source(ids, _ANSWER_TOKENS, prefix=opening) for ids, opening in probes], Greedy(False)
            )
            self._sources = pack([ids for ids, _ in probes], weights.device)
            self._inputs = Packed.of([[BOS, *answer.ids] for [answer] in answers], weights.device)
            lengths = zip(self._inputs.layout.lengths.tolist(), probes, strict=True)
            self._is_free = torch.cat([torch.arange(length) >= len(opening) for length, (_, opening) in lengths])
            count = min(_LIKELIEST, int(model.generator.allowed.sum()))
            likeliest = [logits.softmax(1).topk(count) for logits in self._logits()]
        self._likeliest = [block.indices for block in likeliest]
        self._expected = _with_the_rest([block.values for block in likeliest])

    def drift(self) -> float:
        blocks = zip(self._logits(), self._likeliest, strict=True)
        found = _with_the_rest([logits.softmax(1).gather(1, tokens) for logits, tokens in blocks])
        return (self._expected * (self._expected / found).log()).sum(1).mean().item()

    def _hold_back(self, tuned: dict[str, Tensor]) -> float:
        share = 1.0
        for _ in range(_TRIES):
            if share == self._share or (drift := self.drift()) <= self._most or not math.isfinite(drift):
                return share
            # The divergence grows as the square of a change.
            share = max(share * _MARGIN * math.sqrt(self._most / drift), self._share)
            self._interpolate(tuned, share)
        self._load(self._start)
        return 0.0

    def _logits(self) -> Iterator[Tensor]:
        """A few positions at a time: with a large vocabulary, all of them would take gigabytes."""
        model = self._model
        with evaluating(model):
            if not model.fuses_loss or model.is_bypassed():  # its forward pass may be more than these two parts
                return iter(model(self._sources, self._inputs)[self._is_free].split(_POSITIONS))
            # Rounding is quicker, but its noise could pass for the drift that the tight bound allows.
            vectors = model.hidden_states(self._sources, self._inputs, rounded=self._is_loose)[self._is_free]
        return map(torch.no_grad()(model.generator), vectors.split(_POSITIONS))


def _with_the_rest(blocks: list[Tensor]) -> Tensor:
    """At each position, the probabilities of the start's likeliest tokens, and then of all the others together."""
    likeliest = torch.cat(blocks).double()
    return torch.cat([likeliest, 1 - likeliest.sum(1, keepdim=True)], 1).clamp(min=_LEAST_PROBABILITY)
