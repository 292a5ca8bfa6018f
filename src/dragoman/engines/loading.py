"""From the arrays of a model folder to an engine that is ready to run."""

import torch

from dragoman.engines.torch_engine import TorchEngine
from dragoman.folder import CONFIG, WEIGHTS, PathLike, Weights, damaged
from dragoman.nn.models import build_model
from dragoman.ops.devices import find_device, use_threads
from dragoman.settings import ModelSettings


def load_engine(
    folder: PathLike, settings: ModelSettings, weights: Weights, threads: int | None, device: str
) -> TorchEngine:
    where = find_device(device)
    use_threads(threads)
    with torch.random.fork_rng(devices=[]):  # the first weights are drawn at random, only to be replaced
        model = build_model(settings)
    tensors = model.tensors()
    wanted = {name: f"{t.numpy().dtype} {list(t.shape)}" for name, t in tensors.items()}
    found = {name: f"{array.dtype} {list(array.shape)}" for name, array in weights.items()}
    for name in [*wanted, *found]:
        if wanted.get(name) != found.get(name):
            raise damaged(
                folder,
                f"{name!r} in {WEIGHTS} is {found.get(name, 'missing')}, "
                f"where {CONFIG} calls for {wanted.get(name, 'no such array')}",
            )
    for name, tensor in tensors.items():
        tensor.copy_(torch.tensor(weights[name]))
    return TorchEngine(model.to(where).eval())
