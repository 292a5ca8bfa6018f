"""From settings to a model: one of ours, or the user's own."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from dragoman.config.settings import ModelSettings, check_build_function
from dragoman.errors import DragomanError
from dragoman.nn.rnn import RNN
from dragoman.nn.seq2seq import Seq2Seq
from dragoman.nn.speech import SpeechTransformer
from dragoman.nn.transformer import Generator, Transformer

Build = Callable[[ModelSettings], nn.Module]
"""What `model=` takes: the user's function from settings to a model."""

_FILLS = {Tensor.normal_, Tensor.uniform_, nn.init.normal_, nn.init.uniform_, nn.init.kaiming_uniform_, Tensor.div_}


def build_model(settings: ModelSettings, build: Build | None = None) -> Seq2Seq:
    if build is not None:
        return _custom_model(settings, build)
    if settings.architecture == "rnn":
        return RNN(settings)
    return SpeechTransformer(settings) if settings.sample_rate else Transformer(settings)


def empty_model(settings: ModelSettings, build: Build | None = None) -> Seq2Seq:
    """A model whose weights are still to be filled in. It leaves PyTorch's random state as it was."""
    if build is not None:  # which may draw what is never stored
        with torch.random.fork_rng([]):
            return build_model(settings, build)
    with _SkipInit():
        return build_model(settings)


def _custom_model(settings: ModelSettings, build: Build) -> Seq2Seq:
    check_build_function(build)
    model = build(settings)
    model = getattr(model, "plain", model)  # of one that is accelerated already
    if not isinstance(model, Seq2Seq) or not isinstance(getattr(model, "generator", None), Generator):
        raise DragomanError(
            f"The function given as model= returned a {type(model).__name__}.",
            "Return a dragoman.nn.Transformer or RNN, or a subclass of dragoman.nn.Seq2Seq that has a Generator.",
        )
    if len(model.generator.allowed) != settings.vocab_size:
        raise DragomanError(
            f"The model writes {len(model.generator.allowed):,} tokens, and not {settings.vocab_size:,}.",
            "Build it with the vocab_size of the settings that it is given.",
        )
    if kinds := {str(weight.dtype) for weight in model.parameters()} - {"torch.float32"}:
        raise DragomanError(f"The model has weights of {min(kinds)}.", "Leave them in float32.")
    return model


class _SkipInit(TorchFunctionMode):
    """Leaves out the random first weights, which for a large model take longer than reading the real ones."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in _FILLS:
            return args[0] if args else kwargs["tensor"]
        return (torch.empty if func is torch.randn else func)(*args, **kwargs)
