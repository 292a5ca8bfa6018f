"""From a model folder to an engine that is ready to run."""

from collections.abc import Container
from typing import TYPE_CHECKING

from dragoman.engines.engine import Engine
from dragoman.engines.native_engine import NativeEngine, obstacle
from dragoman.errors import DragomanError, one_of
from dragoman.folder import WRITABLE, PathLike
from dragoman.native.cores import thread_count
from dragoman.settings import ModelSettings
from dragoman.stored import read_weights

if TYPE_CHECKING:
    from dragoman.engines.torch_engine import TorchEngine


def load_engine(
    folder: PathLike, settings: ModelSettings, threads: int | None, device: str, engine: str, precision: str | None
) -> tuple[Engine, Container[int]]:
    """The engine, and the tokens that the model may write. A choice that cannot be met is refused, never replaced."""
    engine = one_of("--engine", engine, "auto", "native", "torch")
    precision = None if precision is None else one_of("--precision", precision, "int8", "float32")
    if engine != "torch":
        reason = obstacle(settings) if str(device).strip().lower() == "cpu" else f"it runs on the CPU, not on {device}"
        if not reason:
            native = NativeEngine(folder, settings, precision == "float32", thread_count(threads))
            return native, frozenset(native.writable)
        if engine == "native" or precision == "int8":
            asked = "--engine native" if engine == "native" else "--precision int8"
            raise DragomanError(f"The native engine cannot serve: {reason}. Leave out {asked}.")
    if precision == "int8":
        raise DragomanError("The torch engine computes in float32. Leave out --precision int8, or --engine torch.")
    loaded = load_torch_engine(folder, settings, threads, device)
    return loaded, frozenset(loaded.model.get_buffer(WRITABLE).nonzero()[:, 0].tolist())


def load_torch_engine(folder: PathLike, settings: ModelSettings, threads: int | None, device: str) -> "TorchEngine":
    weights = read_weights(folder)  # PyTorch is slow to import, so the checks come first
    from dragoman.engines.torch_engine import TorchEngine
    from dragoman.nn.models import restore_model
    from dragoman.ops.devices import find_device, use_threads

    where = find_device(device)
    use_threads(threads)
    return TorchEngine(restore_model(folder, settings, weights).to(where).eval())
