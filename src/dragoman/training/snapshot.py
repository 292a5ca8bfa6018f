"""Snapshots of the model in training: its present weights as a model folder holds them, to validate and to save."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dragoman import edits
from dragoman.engines.native_engine import NativeEngine, unsupported_reason
from dragoman.engines.torch_weights import trained_weights
from dragoman.kernels.accelerate import Accelerated
from dragoman.kernels.devices import return_freed_memory, return_tape_memory
from dragoman.storage.arrays import Array, stream_arrays
from dragoman.storage.atomic import scratch_folder, unwritable
from dragoman.storage.folder import OUTPUT_MASK, WEIGHTS, ModelConfig, save_model
from dragoman.storage.mapped import MappedWeights
from dragoman.training.checkpoint import Checkpoint
from dragoman.training.fine_tuning.freezing import merged_weights

Mask = NDArray[np.bool_]

_LARGE = 1e9  # bytes of frozen weights, from which memory matters more than the page faults of giving it back


class Snapshots:
    """Adapters are merged on the way to the file. `base` holds the frozen weights, if there are any.

    A run is validated by the native engine, where that `is_native`, since it is many times faster.
    The file that the engine read then becomes the saved model, so the weights are written once.
    """

    def __init__(
        self, folder: Path, model: Accelerated, checkpoint: Checkpoint, base: MappedWeights | None, threads: int
    ) -> None:
        self._folder, self._model, self._checkpoint, self._base = folder, model, checkpoint, base
        self._threads = threads
        is_stock = not (checkpoint.custom or edits.edited_names() or unsupported_reason(model.settings))
        self.is_native = is_stock and model.generator.allowed.is_cpu
        self.is_large = bool(base and sum(array.nbytes for array in base.arrays.values()) > _LARGE)
        self._scratch: Path | None = None
        self._written: Mask | None = None  # the output mask of the file there
        self._engine: NativeEngine | None = None  # on that file

    @contextmanager
    def held(self) -> Iterator[None]:
        """The block in which `engine` and `save` may be called. Within it the weights must not change."""
        if self.is_large:  # a step's activations make room for the engine
            return_tape_memory()
            return_freed_memory()
        try:
            with scratch_folder(self._folder / WEIGHTS) as self._scratch:
                yield
        except OSError as error:
            raise unwritable(self._folder / WEIGHTS, error.strerror) from None
        finally:
            self._scratch = self._written = self._engine = None
            self.release()

    def engine(self, output_mask: Mask | None = None) -> NativeEngine:
        folder = self._write(output_mask).parent
        self._engine = self._engine or NativeEngine(folder, self._model.settings, fp32=False, threads=self._threads)
        return self._engine

    def save(self, config: ModelConfig, output_mask: Mask | None = None) -> None:
        self._engine = None  # which has the file open
        save_model(self._folder, config, self._checkpoint.tokenizer, self._write(output_mask))
        self._written = None

    def release(self) -> None:
        """The kernels multiply their own, smaller copy of a frozen matrix, so the original need not stay in memory."""
        if self._base:
            self._base.release()

    def check_base(self) -> None:
        if self._base:
            self._base.check_unchanged()

    def _write(self, output_mask: Mask | None) -> Path:
        assert self._scratch
        mask = self._model.generator.allowed.cpu().numpy() if output_mask is None else output_mask
        if self._written is None or not np.array_equal(mask, self._written):
            self._engine = None
            (self._scratch / WEIGHTS).unlink(missing_ok=True)  # an engine may still have it mapped
            with (self._scratch / WEIGHTS).open("wb") as file:
                stream_arrays(file, {**self._weights(), OUTPUT_MASK: mask})
            self.check_base()
            self._written = mask
        return self._scratch / WEIGHTS

    def _weights(self) -> Mapping[str, Array]:
        if self._base:
            return merged_weights(self._model.plain, self._base.release)
        return trained_weights(self._model.plain, self._checkpoint.custom)
