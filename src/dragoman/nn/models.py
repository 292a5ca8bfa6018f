"""From settings to a model, new or with stored weights."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from dragoman.folder import PathLike, Weights
from dragoman.nn.rnn import RNN
from dragoman.nn.seq2seq import Seq2Seq
from dragoman.nn.transformer import Transformer
from dragoman.settings import ModelSettings
from dragoman.stored import Kind, check_arrays

_FILLS = {Tensor.normal_, Tensor.uniform_, nn.init.normal_, nn.init.uniform_, nn.init.kaiming_uniform_}


def build_model(settings: ModelSettings) -> Seq2Seq:
    return RNN(settings) if settings.architecture == "rnn" else Transformer(settings)


def empty_model(settings: ModelSettings) -> Seq2Seq:
    """A model whose weights are still to be filled in."""
    with _NoDraws():
        return build_model(settings)


def restore_model(folder: PathLike, settings: ModelSettings, weights: Weights) -> Seq2Seq:
    """The model whose weights are these arrays themselves, once their names, shapes and types are known to fit."""
    model = empty_model(settings)
    wanted = {name: Kind(str(t.numpy().dtype), tuple(t.shape)) for name, t in model.tensors().items()}
    check_arrays(folder, wanted, {name: Kind(str(array.dtype), array.shape) for name, array in weights.items()})
    for name, tensor in model.state_dict(keep_vars=True).items():
        if name in weights:
            tensor.data = torch.from_numpy(weights[name])
    return model


class _NoDraws(TorchFunctionMode):
    """Leaves out the random first weights, which for a large model take longer than reading the real ones."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in _FILLS:
            return args[0] if args else kwargs["tensor"]
        return (torch.empty if func is torch.randn else func)(*args, **kwargs)
