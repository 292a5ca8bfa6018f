"""The engine that runs any Seq2Seq through PyTorch."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import cast

import numpy as np
import torch
from torch import Tensor

from dragoman.audio.frames import Frames
from dragoman.config.search import Beam, Greedy, Method
from dragoman.engines.engine import Output, Source, Trace
from dragoman.engines.search.beam_search import beam_search
from dragoman.engines.search.detection import Detector
from dragoman.engines.search.sampling import greedy_search, sample
from dragoman.engines.search.shortlisting import Shortlisted, excluded
from dragoman.kernels.accelerate import accelerate
from dragoman.nn.hooks import watch
from dragoman.nn.packed import Layout, Packed
from dragoman.nn.seq2seq import DecoderState, Seq2Seq
from dragoman.sources import Input
from dragoman.storage.shortlist import Shortlist
from dragoman.text.tokenizer import BOS

_ROWS = 512  # of logits in one step of a search
_CACHED_TOKENS = 50_000  # of keys and values, were every row to reach its cap
_SCORED_TOKENS = 2048  # of logits at once when scoring

_WATCHING = threading.Lock()  # while a model has hooks, a search that starts would do without its cache


class TorchEngine:
    """Leaves the model's mode and every random state as it found them, so it can wrap a model in training."""

    def __init__(self, model: Seq2Seq, shortlist: Shortlist | None = None) -> None:
        """`model` is the plain model, whether or not the one given is accelerated already."""
        self.fast = accelerate(model, quiet=True)
        self.model, self.shortlist = self.fast.plain, shortlist

    def search(self, sources: Sequence[Source], method: Method) -> list[list[Output]]:
        sources = [source._replace(ids=self._padded(source.ids)) for source in sources]
        width = method.width if isinstance(method, Beam) else 1
        sizes = [width * max(len(source.ids) + source.cap, _CACHED_TOKENS // _ROWS) for source in sources]
        results: dict[int, list[Output]] = {}
        with self._evaluating() as device:
            for batch in _batches([len(source.ids) for source in sources], sizes, _CACHED_TOKENS):
                results.update(zip(batch, self._search([sources[i] for i in batch], method, device), strict=True))
        return [results[index] for index in range(len(sources))]

    def score(self, sources: Sequence[Input], targets: Sequence[Sequence[int]]) -> list[float]:
        sources = list(map(self._padded, sources))
        sizes = [max(len(source), len(target)) for source, target in zip(sources, targets, strict=True)]
        results: dict[int, float] = {}
        with self._evaluating() as device:
            for batch in _batches(sizes, sizes, _SCORED_TOKENS):
                labels = Packed.of([targets[i] for i in batch], device)
                inputs = Packed.of([[BOS, *targets[i][:-1]] for i in batch], device)
                with _WATCHING:
                    logits = self.fast(pack([sources[i] for i in batch], device), inputs)
                log_probs = self._log_probs(logits, [sources[i] for i in batch], [targets[i] for i in batch])
                results.update(zip(batch, map(sum, labels.layout.pad(log_probs).tolist()), strict=True))
        return [results[index] for index in range(len(sources))]

    def trace(self, sources: Sequence[Input], targets: Sequence[Sequence[int]]) -> list[Trace]:
        traces = []
        with self._evaluating() as device:
            for source, target in zip(sources, targets, strict=True):
                with _WATCHING, watch(self.model) as seen:
                    logits = self.model(pack([source], device), Packed.of([[BOS, *target[:-1]]], device))
                log_probs = self._log_probs(logits, [source], [target])
                crossing = [use for name, uses in seen.items() if "self_" not in name for use in uses]
                shape = len(target), len(source)
                layers = [use.weights[0].mean(0).cpu().numpy() for use in crossing if use.weights.shape[2:] == shape]
                attention = np.array(layers, np.float32).reshape(-1, *shape)
                traces.append(Trace(log_probs.tolist(), attention))
        return traces

    def _padded(self, source: Input) -> Input:
        settings = self.model.settings
        return cast(Frames, source).padded(settings.longest_source) if settings.pad_source else source

    def _log_probs(self, logits: Tensor, sources: Sequence[Input], targets: Sequence[Sequence[int]]) -> Tensor:
        """Of each token of the targets, which lie end to end as their logits do."""
        labels = Packed.of(targets, logits.device)
        if self.shortlist:
            rows = torch.from_numpy(np.repeat(np.arange(len(targets)), labels.layout.lengths))
            logits = logits.masked_fill(excluded(self.shortlist, sources, targets)[rows].to(logits.device), -math.inf)
        return logits.float().log_softmax(-1).gather(1, labels.values[:, None])[:, 0]

    def _search(self, sources: list[Source], method: Method, device: torch.device) -> list[list[Output]]:
        with _WATCHING:
            state = self.fast.start(pack([source.ids for source in sources], device))
        if self.shortlist:
            state = Shortlisted(state, self.shortlist, sources, method.generation)
        if method.generation.no_speech is None:
            return _decode(state, sources, method, device)
        detector = Detector(state, sources, method.generation.no_speech, device)
        found = zip(_decode(detector, detector.sources, method, device), detector.detections, strict=True)
        return [[output._replace(detection=detection) for output in outputs] for outputs, detection in found]

    @contextmanager
    def _evaluating(self) -> Iterator[torch.device]:
        was_training = self.model.training
        try:
            # Not inference_mode: a tensor that the model cached in it could not be used in training again.
            with torch.no_grad():
                yield next(self.model.eval().parameters()).device
        finally:
            self.model.train(was_training)


def _decode(state: DecoderState, sources: list[Source], method: Method, device: torch.device) -> list[list[Output]]:
    if isinstance(method, Beam):
        return beam_search(state, sources, method, device)
    if isinstance(method, Greedy):
        return [[output] for output in greedy_search(state, sources, method, device)]
    return [[output] for output in sample(state, sources, method, device)]


def pack(sources: Sequence[Input], device: torch.device | str = "cpu") -> Packed:
    if frames := [source.values for source in sources if isinstance(source, Frames)]:
        values = torch.from_numpy(np.concatenate(frames, dtype=np.float32))
        return Packed(values.to(device), Layout(list(map(len, frames)), device))
    return Packed.of([source for source in sources if not isinstance(source, Frames)], device)


def _batches(lengths: Sequence[int], sizes: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Indices in order of length, in groups of one or whose count times largest size is within the budget."""
    batch: list[int] = []
    largest = 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        largest = max(largest, sizes[index])
        if batch and (len(batch) + 1) * largest > budget:
            yield batch
            batch, largest = [], sizes[index]
        batch.append(index)
    if batch:
        yield batch
