"""From the arrays of a model folder to an engine that is ready to run."""

from dragoman.engines.torch_engine import TorchEngine
from dragoman.folder import PathLike, Weights
from dragoman.nn.models import restore_model
from dragoman.ops.devices import find_device, use_threads
from dragoman.settings import ModelSettings


def load_engine(
    folder: PathLike, settings: ModelSettings, weights: Weights, threads: int | None, device: str
) -> TorchEngine:
    where = find_device(device)
    use_threads(threads)
    return TorchEngine(restore_model(folder, settings, weights).to(where).eval())
