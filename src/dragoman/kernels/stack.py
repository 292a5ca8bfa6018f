"""The fused stack of csrc/train/stack.cpp, as an autograd function: the sublayers of an encoder or decoder in one call.

A few sentences stay in the cache throughout. Any weight may be frozen, and any linear layer may have an adapter.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd import Function

from dragoman.config.settings import Precision
from dragoman.kernels import gradient_buffers, native, packed_weights
from dragoman.kernels.builds import kernels
from dragoman.nn.adapters import LoRA
from dragoman.nn.packed import Packed

_ABSENT = None, False


class Kind(IntEnum):
    """In the order of csrc/train/stack.h."""

    FEED_FORWARD = 0
    SELF_ATTENTION = 1
    CAUSAL_ATTENTION = 2
    CROSS_ATTENTION = 3
    RECURRENCE = 4


class Activation(IntEnum):
    """In the order of csrc/train/activation.h."""

    RELU = 0
    GELU = 1
    GELU_TANH = 2
    SWISH = 3

    @classmethod
    def of(cls, module: nn.Module) -> "Activation":
        if isinstance(module, nn.GELU):
            return cls.GELU_TANH if module.approximate == "tanh" else cls.GELU
        return cls.SWISH if isinstance(module, nn.SiLU) else cls.RELU


class Sublayer(NamedTuple):
    """With the residual connection around it."""

    kind: Kind
    linears: Sequence[nn.Linear]  # inner, any gate, and output; query, key, value and output; or input and forget
    norm: nn.LayerNorm | nn.RMSNorm
    post_norm: bool
    dropout: float
    activation: Activation = Activation.RELU
    hidden_dropout: float = 0.0
    heads: int = 1
    scale: float = 1.0  # of the scores
    has_position_bias: bool = False


def fused_stack(
    sublayers: Sequence[Sublayer], x: Packed, memory: Packed | None, position_bias: Tensor | None, precision: Precision
) -> Tensor:
    """`position_bias` is the bias of `ops.attention`.

    Dropout draws its seeds as the separate operations would, and so has the same masks.
    """
    if all(s.kind is not Kind.CROSS_ATTENTION for s in sublayers):
        memory = None
    call = _Call(native.uses_int8(precision, x.values.shape[1]), x.layout.offsets, (memory or x).layout.offsets)
    call.sublayers = list(map(call.describe, sublayers))
    call.is_direct = gradient_buffers.are_direct(call.trained)
    # With gradient buffers, one parameter is enough to make autograd call back.
    tracked = call.trained[:1] if call.is_direct else call.trained
    return _Stack.apply(call, x.values, memory and memory.values, position_bias, *tracked)


class _Call:
    """The arguments as csrc/bindings/train.cpp takes them, and the trained parameters in the order of its gradients."""

    def __init__(self, int8: bool, offsets: Any, memory_offsets: Any) -> None:
        self.int8, self.offsets, self.memory_offsets = int8, offsets, memory_offsets
        self.kernels, self.learning, self.is_direct = kernels(), torch.is_grad_enabled(), False
        self.sublayers: list[tuple[Any, ...]] = []
        self.trained: list[Tensor] = []

    def describe(self, s: Sublayer) -> tuple[Any, ...]:
        linears, gain = list(map(self._linear, s.linears)), self._parameter(s.norm.weight)
        bias = self._parameter(s.norm.bias) if isinstance(s.norm, nn.LayerNorm) else _ABSENT
        hidden_dropout, dropout = [(rate, native.seed_for(rate)) for rate in (s.hidden_dropout, s.dropout)]
        residual = gain, bias, s.norm.eps, s.post_norm, dropout
        return int(s.kind), linears, *residual, int(s.activation), hidden_dropout, s.heads, s.scale, s.has_position_bias

    def tracked(self, tensor: Tensor | None) -> tuple[Tensor | None, bool]:
        return _ABSENT if tensor is None else (tensor.contiguous(), self.learning and tensor.requires_grad)

    def _parameter(self, tensor: Tensor | None) -> tuple[Tensor | None, bool]:
        found = self.tracked(tensor)
        if tensor is not None and found[1]:
            self.trained.append(tensor)
        return found

    def _linear(self, layer: nn.Linear) -> tuple[Any, ...]:
        weight = layer.weight
        own = self._parameter(weight), self._parameter(layer.bias), packed_weights.kept(self.kernels, weight, self.int8)
        if isinstance(layer, LoRA) and layer.scale:
            return *own, self._parameter(layer.down), self._parameter(layer.up), layer.scale
        return *own, _ABSENT, _ABSENT, 0.0


class _Stack(Function):
    @staticmethod
    def forward(ctx: Any, call: _Call, x: Tensor, memory: Any, bias: Any, *tracked: Tensor) -> Tensor:
        y = x.new_empty(x.shape)
        inputs = call.tracked(x), call.offsets, call.tracked(memory), call.memory_offsets, call.tracked(bias)
        ctx.tape = call.kernels.stack(call.sublayers, *inputs, call.int8, y)
        ctx.call, ctx.shapes = call, [None if each is None else each.shape for each in (memory, bias)]
        return y

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        if ctx.tape is None:
            raise RuntimeError("A stack frees what it kept in its first backward pass, and cannot have a second.")
        call, (memory, bias), (needs_x, needs_memory, needs_bias) = ctx.call, ctx.shapes, ctx.needs_input_grad[1:4]
        d_x = d_y.new_empty(d_y.shape) if needs_x else None
        d_memory = d_y.new_empty(memory) if needs_memory else None
        d_biases = d_y.new_zeros((len(call.offsets) - 1) * bias[0], bias[1]) if needs_bias else None
        totals = gradient_buffers.accumulators(call.trained, not call.is_direct)
        tape, ctx.tape = ctx.tape, None
        call.kernels.stack_backward(tape, d_y.contiguous(), d_x, d_memory, d_biases, totals)
        d_bias = None if d_biases is None else d_biases.view(-1, *bias).cumsum(0)[-1]  # alike on any threads
        return None, d_x, d_memory, d_bias, *([None] * len(totals[:1]) if call.is_direct else totals)
