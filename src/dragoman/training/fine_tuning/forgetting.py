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


class ForgettingBound:
    """`weights` is the flat vector of the model's parameters. They are the start, unless a `saved` state has one.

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
        self._model, self._weights = model, weights
        self._is_loose = is_loose
        self._most, self._least_share = (MOST_DRIFT_FOR_A_DOMAIN, _LEAST_SHARE) if is_loose else (MOST_DRIFT, 0.0)
        with self._restoring() as present:
            self._start = {
                name: torch.from_numpy(saved[name]).to(weights.device) if name in saved else tensor
                for name, tensor in present.items()
            }
            self._load(self._start)
            answers = TorchEngine(model).search(
                [Source(ids, _ANSWER_TOKENS, prefix=opening) for ids, opening in probes], Greedy(False)
            )
            self._sources = pack([ids for ids, _ in probes], weights.device)
            self._inputs = Packed.of([[BOS, *answer.ids] for [answer] in answers], weights.device)
            lengths = zip(self._inputs.layout.lengths.tolist(), probes, strict=True)
            self._is_free = torch.cat([torch.arange(length) >= len(opening) for length, (_, opening) in lengths])
            count = min(_LIKELIEST, int(model.generator.allowed.sum()))
            self._likeliest = [logits.topk(count).indices for logits in self._logits()]
            self._expected = self._probabilities()

    def state(self) -> Weights:
        return {name: tensor.cpu().numpy() for name, tensor in self._start.items()}

    @contextmanager
    def applied(self) -> Iterator[float]:
        """Within this block the model has only the share of its change that the bound allows, which is yielded."""
        with self._restoring() as tuned:
            # An adapter's change is the product of two matrices, so only the one that started at zero is scaled back.
            downs = {m.down: m.down.detach().clone() for m in self._model.modules() if isinstance(m, LoRA)}
            share = 1.0
            for _ in range(_TRIES):
                if share == self._least_share or (drift := self.drift()) <= self._most or not math.isfinite(drift):
                    break
                # The divergence grows as the square of a change.
                share = max(share * _MARGIN * math.sqrt(self._most / drift), self._least_share)
                for name, tensor in self._changing().items():
                    torch.lerp(self._start[name], tuned[name], share, out=tensor)
                for down, values in downs.items():
                    down.detach().copy_(values)
            else:
                share = 0.0
                self._load(self._start)
            yield share

    def drift(self) -> float:
        return (self._expected * (self._expected / self._probabilities()).log()).sum(1).mean().item()

    def _probabilities(self) -> Tensor:
        """At each position, of the start's likeliest tokens, and then of all the others together."""
        blocks = zip(self._logits(), self._likeliest, strict=True)
        likeliest = torch.cat([logits.softmax(1).gather(1, tokens) for logits, tokens in blocks]).double()
        return torch.cat([likeliest, 1 - likeliest.sum(1, keepdim=True)], 1).clamp(min=_LEAST_PROBABILITY)

    def _logits(self) -> Iterator[Tensor]:
        """A few positions at a time: with a large vocabulary, all of them would take gigabytes."""
        model = self._model
        with evaluating(model):
            if not model.fuses_loss or model.is_bypassed():  # its forward pass may be more than these two parts
                return iter(model(self._sources, self._inputs)[self._is_free].split(_POSITIONS))
            # Rounding is quicker, but its noise could pass for the drift that the tight bound allows.
            vectors = model.hidden_states(self._sources, self._inputs, rounded=self._is_loose)[self._is_free]
        return map(torch.no_grad()(model.generator), vectors.split(_POSITIONS))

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
