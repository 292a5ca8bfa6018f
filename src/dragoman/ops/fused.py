"""The operations on the C++ kernels, joined to autograd. For fp32 tensors on the CPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd import Function

from dragoman.native import kernels
from dragoman.ops import reference
from dragoman.ops.packed import Layout


def project(x: Tensor, layers: Sequence[nn.Linear], relu: bool = False) -> Sequence[Tensor]:
    # The kernels' 16-bit products are for training. A translation gets fp32 on every machine.
    if not torch.is_grad_enabled():
        return reference.project(x, layers, relu)
    return _Project.apply(x, relu, *[layer.weight for layer in layers], *[layer.bias for layer in layers])


def attention(q: Tensor, k: Tensor, v: Tensor, queries: Layout, keys: Layout, heads: int, causal: bool) -> Tensor:
    return _Attention.apply(q, k, v, (queries.offsets, keys.offsets, heads, causal))


def add(x: Tensor | None, update: Tensor, dropout: float) -> Tensor:
    return _AddNorm.apply(x, update, None, None, dropout, 0.0)[0]


def add_norm(x: Tensor, update: Tensor | None, dropout: float, norm: nn.LayerNorm) -> tuple[Tensor, Tensor]:
    return _AddNorm.apply(x, update, norm.weight, norm.bias, dropout, norm.eps)


def projected_loss(x: Tensor, weight: Tensor, bias: Tensor, labels: Tensor, spread: Tensor, smoothing: float) -> Tensor:
    return _ProjectedLoss.apply(x, weight, bias, labels, spread, smoothing, torch.is_grad_enabled())


def adamw(weights: Tensor, gradient: Tensor, mean: Tensor, variance: Tensor, step: reference.AdamStep) -> None:
    kernels().adamw(weights.numpy(), gradient.numpy(), mean.numpy(), variance.numpy(), *map(float, step))


def orthogonalize(x: Tensor) -> Tensor:
    x = x.clone(memory_format=torch.contiguous_format)
    kernels().orthogonalize(_view(x.flatten(0, 1)), len(x), np.array(reference.NEWTON_SCHULZ, np.float32))
    return x


def _view(tensor: Tensor | None) -> Any:
    return None if tensor is None else tensor.contiguous().numpy()


def _like(tensor: Tensor | None) -> Any:
    return None if tensor is None else tensor.new_empty(tensor.shape)


class _Project(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, relu: bool, *parameters: Tensor) -> tuple[Tensor, ...]:
        weights, biases = parameters[: len(parameters) // 2], parameters[len(parameters) // 2 :]
        ys = [x.new_empty(x.shape[0], weight.shape[0]) for weight in weights]
        kernels().project(_view(x), _each(weights, biases, ys), relu)
        ctx.save_for_backward(x, *weights, *(ys if relu else [None] * len(ys)))
        return tuple(ys)

    @staticmethod
    def backward(ctx: Any, *d_ys: Tensor) -> tuple[Tensor | None, ...]:
        x, *saved = ctx.saved_tensors
        weights, relu_ys = saved[: len(d_ys)], saved[len(d_ys) :]
        d_x, d_weights = _like(x), [_like(weight) for weight in weights]
        d_biases = [weight.new_empty(weight.shape[0]) for weight in weights]
        kernels().project_backward(_view(x), _each(weights, relu_ys, d_ys, d_weights, d_biases), _view(d_x))
        return d_x, None, *d_weights, *d_biases


def _each(*columns: Sequence[Tensor | None]) -> list[tuple[Any, ...]]:
    return [tuple(map(_view, row)) for row in zip(*columns, strict=True)]


class _Attention(Function):
    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, shape: tuple[Any, ...]) -> Tensor:
        y = _like(q)
        kernels().attend(_view(q), _view(k), _view(v), *shape, _view(y))
        ctx.save_for_backward(q, k, v)
        ctx.shape = shape
        return y

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        inputs = ctx.saved_tensors
        gradients = [_like(tensor) for tensor in inputs]
        kernels().attend_backward(*map(_view, inputs), *ctx.shape, _view(d_y), *map(_view, gradients))
        return *gradients, None


class _AddNorm(Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Any,
        update: Any,
        gain: Tensor | None,
        bias: Tensor | None,
        dropout: float,
        epsilon: float,
    ) -> tuple[Tensor, Tensor | None]:
        # One number from PyTorch's generator fixes the whole mask, so seeding PyTorch seeds dropout.
        seed = int(torch.randint(2**32, ())) if dropout and update is not None else 0
        total = x.contiguous() if update is None else _like(update)
        normed = None if gain is None else _like(total)
        ctx.dropout, ctx.epsilon = (float(dropout), seed), epsilon
        kernels().add_norm(
            _view(x),
            _view(update),
            *ctx.dropout,
            _view(gain),
            _view(bias),
            epsilon,
            _view(total),
            _view(normed),
        )
        ctx.save_for_backward(None if gain is None else total, gain)
        ctx.set_materialize_grads(False)
        return total, normed

    @staticmethod
    def backward(ctx: Any, d_total: Any, d_normed: Tensor | None) -> tuple[Tensor | None, ...]:
        total, gain = ctx.saved_tensors
        if d_normed is None:
            d_x, d_gain, d_bias = d_total, None, None
        else:
            d_x, d_gain, d_bias = _like(total), _like(gain), _like(gain)
        needs_x, needs_update = ctx.needs_input_grad[:2]
        d_update = _like(d_x) if needs_update else None
        gradients = map(_view, (d_total, d_normed, d_x, d_update, d_gain, d_bias))
        kernels().add_norm_backward(_view(total), *ctx.dropout, _view(gain), ctx.epsilon, *gradients)
        return d_x if needs_x else None, d_update, d_gain, d_bias, None, None


class _ProjectedLoss(Function):
    """Finds the gradients in the forward pass, while each block of logits is still in the cache."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        labels: Tensor,
        spread: Tensor,
        smoothing: float,
        learning: bool,
    ) -> Tensor:
        gradients = [_like(tensor) if learning else None for tensor in (x, weight, bias)]
        ctx.save_for_backward(*gradients)
        inputs = map(_view, (x, weight, bias, labels, spread))
        return x.new_tensor(kernels().projected_loss(*inputs, float(smoothing), *map(_view, gradients)))

    @staticmethod
    def backward(ctx: Any, d_loss: Tensor) -> tuple[Tensor | None, ...]:
        gradients = ctx.saved_tensors if d_loss == 1 else [gradient * d_loss for gradient in ctx.saved_tensors]
        return *gradients, None, None, None, None
