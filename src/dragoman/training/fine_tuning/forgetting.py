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
from dragoman.nn.packed import Packed
from dragoman.sources import Ids, Input
from dragoman.storage.folder import Weights
from dragoman.text.tokenizer import BOS
from dragoman.training.model import evaluating, untrained_tensors

MOST_DRIFT = 0.02
"""The mean KL divergence from the starting model's next-token probabilities, in nats."""

_ANSWER_TOKENS = 16
_TRIES = 6
_MARGIN = 0.97  # each try aims a little under the bound


class ForgettingBound:
    """`weights` is the flat vector of the model's parameters. They are the start, unless a `saved` state has one.

    A probe is a source, and what its target must begin with: a language's token, whose probability is left out.
    """

    def __init__(self, model: Accelerated, weights: Tensor, probes: list[tuple[Input, Ids]], saved: Weights) -> None:
        self._model, self._weights = model, weights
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
            self._expected = self._log_probabilities()

    def state(self) -> Weights:
        return {name: tensor.cpu().numpy() for name, tensor in self._start.items()}

    @contextmanager
    def applied(self) -> Iterator[float]:
        """Within this block the model has only the share of its change that the bound allows, which is yielded."""
        with self._restoring() as tuned:
            share = 1.0
            for _ in range(_TRIES):
                if (drift := self.drift()) <= MOST_DRIFT or not math.isfinite(drift):
                    break
                share *= _MARGIN * math.sqrt(MOST_DRIFT / drift)  # the divergence grows as the square of a change
                for name, tensor in self._changing().items():
                    torch.lerp(self._start[name], tuned[name], share, out=tensor)
            else:
                share = 0.0
                self._load(self._start)
            yield share

    def drift(self) -> float:
        total = torch.nn.functional.kl_div(self._log_probabilities(), self._expected, reduction="sum", log_target=True)
        return total.item() / len(self._expected)

    def _log_probabilities(self) -> Tensor:
        with evaluating(self._model):
            return self._model(self._sources, self._inputs)[self._is_free][
                :, self._model.generator.allowed
            ].log_softmax(-1)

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
