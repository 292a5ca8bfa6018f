"""The native inference engine: a Transformer's whole search in C++, without PyTorch. The library is csrc/engine/."""

import dataclasses
import json
import os
import threading
from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from dragoman.audio.frames import Frames
from dragoman.config.search import Beam, Method, Sampling
from dragoman.config.settings import ModelSettings
from dragoman.engines.engine import Detection, Output, SearchQueue, Source, Trace
from dragoman.kernels import builds
from dragoman.sources import Input
from dragoman.storage.folder import PathLike, damaged, weights_path
from dragoman.storage.migrations import FORMAT_VERSION
from dragoman.storage.weights import verifying_checksum

_WIDEST_ATTENTION = 16_384


def unsupported_reason(settings: ModelSettings) -> str | None:
    """Why this engine cannot run the model here, if it cannot."""
    if settings.architecture != "transformer":
        return "it runs Transformers, and this model is an RNN"
    if settings.score not in ("scaled_dot", "dot"):
        return f"its attention takes dot products, and this model has score={settings.score}"
    if settings.attention_width > _WIDEST_ATTENTION:
        return f"this model's heads are wider than {_WIDEST_ATTENTION:,} together"
    if builds.path() == builds.PYTORCH:
        return f"Dragoman is running on {builds.describe()}"
    return None


class NativeEngine:
    """Multiplies in int8 or, if `fp32`, in float32. Any number of threads may share it.

    It runs the released Transformer on the folder's weights, even if other code has trained them.
    """

    def __init__(self, folder: PathLike, settings: ModelSettings, fp32: bool, threads: int) -> None:
        self._arguments = Path(folder).absolute(), settings, fp32, threads
        # The settings have been migrated, whereas the folder's own config.json may be of any format.
        model = dataclasses.asdict(settings)
        config = json.dumps({"format_version": FORMAT_VERSION, "architecture": settings.architecture, "model": model})
        library, weights = builds.engine(), os.fsencode(weights_path(folder))
        with verifying_checksum(folder):
            try:
                self._model = library.Model(config, weights, fp32, threads, builds.engine_isa())
            except library.DamagedModel as fault:
                raise damaged(folder, str(fault)) from None
        self.output_tokens = array("i", self._model.output_tokens())

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickling reads the folder again, since the weights are packed for one kind of processor."""
        return NativeEngine, self._arguments

    def search(self, sources: Sequence[Source], method: Method) -> list[list[Output]]:
        queue = self.queue(method)
        try:
            queue.submit(sources)
            return queue.collect()
        finally:
            queue.close()

    def queue(self, method: Method) -> SearchQueue:
        _, settings, fp32, _ = self._arguments
        # In int8 the engine takes the padding from a silent window, which is faster.
        window = settings.longest_source if fp32 and settings.pad_source else None
        return _Queue(builds.engine().Queue(self._model, _search_options(method)), window)

    def score(self, sources: Sequence[Input], targets: Sequence[Sequence[int]]) -> list[float]:
        scores = self._model.score(list(sources), list(targets), False, _on_main_thread())
        return [sum(array("f", log_probabilities)) for log_probabilities, _ in scores]

    def trace(self, sources: Sequence[Input], targets: Sequence[Sequence[int]]) -> list[Trace]:
        import numpy as np  # which translating does without, and so starts sooner

        scores = self._model.score(list(sources), list(targets), True, _on_main_thread())
        return [
            Trace(array("f", values).tolist(), np.frombuffer(weights, np.float32).reshape(-1, len(target), len(source)))
            for (values, weights), source, target in zip(scores, sources, targets, strict=True)
        ]

    def tokens_read(self) -> tuple[int, int]:
        """By the encoder and by the decoder so far, from which the benchmarks count the products."""
        return self._model.tokens_read()

    def logits_computed(self) -> int:
        """So far. Screening or a shortlist spares the others."""
        return self._model.logits_computed()


class _Queue:
    def __init__(self, queue: Any, window: int | None) -> None:
        self._queue, self._window = queue, window

    def submit(self, sources: Sequence[Source]) -> None:
        if self._window:
            sources = [source._replace(ids=cast(Frames, source.ids).padded(self._window)) for source in sources]
        self._queue.submit(tuple(sources))

    def collect(self) -> list[list[Output]]:
        return self._queue.collect(Output, Detection, _on_main_thread())

    def close(self) -> None:
        self._queue.close()


def _search_options(method: Method) -> dict[str, Any]:
    """The fields of the C API's dragoman_search_options, which has GenerationConfig's under the same names."""
    library, options = builds.engine(), vars(method.generation)
    if isinstance(method, Beam):
        return options | {"method": library.BEAM, "beam": method.width, "n_best": 1 if method.only_best else 0}
    if isinstance(method, Sampling):
        sampling = {"temperature": method.temperature, "top_k": method.top_k or 0, "top_p": method.top_p}
        return options | {"method": library.SAMPLING, **sampling}
    return options | {"method": library.GREEDY, "scored": method.scored}


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
