"""The operations on the C++ kernels of csrc/train, as autograd functions. For float32 tensors on the CPU."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, empty_like, nn
from torch.autograd import Function

from dragoman.config.settings import Precision
from dragoman.kernels import gradient_buffers, packed_weights, reference
from dragoman.kernels.builds import kernels
from dragoman.nn.packed import Layout

INT8_WIDTHS = range(96, 513)
"""From nothing, models so wide learn as well from 8-bit products. Narrower ones gain little time, and wider ones are
untried. Fine-tuning asks for them at any greater width."""

_WIDEST_PRETRAINED_LOSS = 256  # in 8 bits


def embedding(table: Tensor, tokens: Tensor, scale: float) -> Tensor:
    """The table must have a gradient buffer."""
    return _Embedding.apply(table, tokens.contiguous().numpy(), scale)


def linear(x: Tensor, layers: Sequence[nn.Linear], relu: bool = False) -> Sequence[Tensor]:
    parameters = [layer.weight for layer in layers] + [layer.bias for layer in layers]
    return _Linear.apply(x.contiguous(), relu, _contiguous(*parameters), *gradient_buffers.for_autograd(x, parameters))


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    queries: Layout,
    keys: Layout,
    heads: int,
    causal: bool,
    scale: float | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    scale = scale or (q.shape[1] // heads) ** -0.5
    return _Attention.apply(*_contiguous(q, k, v, bias), (queries.offsets, keys.offsets, heads, causal, scale))


def add(x: Tensor | None, update: Tensor, dropout: float) -> Tensor:
    return _AddNorm.apply(*_contiguous(x, update), None, None, dropout, 0.0)[0]


def add_norm(
    x: Tensor, update: Tensor | None, dropout: float, norm: nn.LayerNorm | nn.RMSNorm
) -> tuple[Tensor, Tensor]:
    bias = norm.bias if isinstance(norm, nn.LayerNorm) else None  # without one, the kernel takes no mean either
    return _AddNorm.apply(*_contiguous(x, update), norm.weight, bias, dropout, norm.eps)


def project(x: Tensor, weight: Tensor, bias: Tensor | None, precision: Precision) -> Tensor:
    y = x.new_empty(len(x), len(weight))
    packed = packed_weights.packed(kernels(), weight, uses_int8(precision, x.shape[1]))
    kernels().packed_linear(*_contiguous(x, weight), packed, *_contiguous(bias), y)
    return y


def linear_cross_entropy(
    x: Tensor, weight: Tensor, bias: Tensor, labels: Tensor, spread: Tensor, smoothing: float, precision: Precision
) -> Tensor:
    """Under fine-tuning's `int8`, a wide model's keeps 16 bits: a pretrained output layer suffers most from 8."""
    learning, width = torch.is_grad_enabled(), x.shape[1]
    int8 = learning and uses_int8(precision, width) and (precision == "auto" or width <= _WIDEST_PRETRAINED_LOSS)
    packed = packed_weights.packed(kernels(), weight, int8)
    return _LinearCrossEntropy.apply(*_contiguous(x, weight, bias, labels, spread), smoothing, learning, packed)


def norm(x: Tensor) -> Tensor:
    return torch.tensor(kernels().sum_of_squares(x)).sqrt()


def adamw(weights: Tensor, gradient: Tensor, mean: Tensor, variance: Tensor, step: reference.AdamStep) -> None:
    kernels().adamw(weights, gradient, mean, variance, *step)


def muon(
    weights: Tensor,
    gradient: Tensor,
    momentum: Tensor,
    stacks: reference.Stacks,
    step: reference.MuonStep,
    precision: Precision,
) -> None:
    shapes = [(*shape, uses_int8(precision, min(shape))) for count, *shape in stacks for _ in range(count)]
    kernels().muon(weights, gradient, momentum, shapes, weights.new_tensor(reference.NEWTON_SCHULZ), *step)


def uses_int8(precision: Precision, width: int) -> bool:
    return width in INT8_WIDTHS if precision == "auto" else precision == "int8"


def seed_for(dropout: float) -> int:
    """One number from PyTorch's generator fixes a whole mask, so seeding PyTorch seeds dropout."""
    return int(torch.randint(2**32, ())) if dropout else 0


def _contiguous(*tensors: Tensor | None) -> list[Any]:
    return [None if tensor is None else tensor.contiguous() for tensor in tensors]


class _Embedding(Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, tokens: Any, scale: float) -> Tensor:
        y = table.new_empty(len(tokens), table.shape[1])
        kernels().embedding(table, tokens, scale, y)
        ctx.arguments = tokens, scale, table.grad
        return y

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[None, None, None]:
        kernels().embedding_backward(d_y.contiguous(), *ctx.arguments)
        return None, None, None


class _Linear(Function):
    """`parameters` are the weights, then the biases. `tracked` repeats them, unless they have gradient buffers."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, relu: bool, parameters: list[Tensor], *tracked: Tensor) -> tuple[Tensor, ...]:
        weights, biases = parameters[: len(parameters) // 2], parameters[len(parameters) // 2 :]
        ys = [x.new_empty(x.shape[0], weight.shape[0]) for weight in weights]
        kernels().linear(x, list(zip(weights, biases, ys, strict=True)), relu)
        ctx.parameters, ctx.tracked = parameters, bool(tracked)
        ctx.save_for_backward(x, *(ys if relu else [None] * len(ys)))
        return tuple(ys)

    @staticmethod
    def backward(ctx: Any, *d_ys: Tensor) -> tuple[Tensor | None, ...]:
        (x, *relu_ys), count = ctx.saved_tensors, len(d_ys)
        d_x = empty_like(x)
        totals = gradient_buffers.accumulators(ctx.parameters, ctx.tracked)
        projections = zip(
            ctx.parameters[:count], relu_ys, _contiguous(*d_ys), totals[:count], totals[count:], strict=True
        )
        kernels().linear_backward(x, list(projections), d_x)
        return d_x, None, None, *(totals if ctx.tracked else [])


class _Attention(Function):
    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, shape: tuple[Any, ...]) -> Tensor:
        y = empty_like(q)
        kernels().attention(q, k, v, *shape, bias, y)
        ctx.save_for_backward(q, k, v, bias)
        ctx.shape = shape
        return y

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        *inputs, bias = ctx.saved_tensors
        gradients, sequences = [empty_like(tensor) for tensor in inputs], len(ctx.shape[0]) - 1
        d_biases = None if bias is None else bias.new_empty(sequences * len(bias), bias.shape[1])
        kernels().attention_backward(*inputs, *ctx.shape, bias, d_y.contiguous(), *gradients, d_biases)
        return *gradients, None if d_biases is None else d_biases.view(sequences, *bias.shape).sum(0), None


class _AddNorm(Function):
    @staticmethod
    def forward(
        ctx: Any, x: Any, update: Any, gain: Tensor | None, bias: Tensor | None, dropout: float, epsilon: float
    ) -> tuple[Tensor, Tensor | None]:
        seed = 0 if update is None else seed_for(dropout)
        total = x if update is None else empty_like(update)
        normed = None if gain is None else empty_like(total)
        kernels().add_norm(x, update, dropout, seed, gain, bias, epsilon, total, normed)
        ctx.dropout, ctx.epsilon, ctx.has_bias = (dropout, seed), epsilon, bias is not None
        ctx.save_for_backward(None if gain is None else total, gain)
        ctx.set_materialize_grads(False)
        return total, normed

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        (total, gain), (d_total, d_normed) = ctx.saved_tensors, _contiguous(*gradients)
        if d_normed is None:
            d_x, d_gain, d_bias = d_total, None, None
        else:
            d_x, d_gain, d_bias = empty_like(total), empty_like(gain), empty_like(gain) if ctx.has_bias else None
        needs_x, needs_update = ctx.needs_input_grad[:2]
        d_update = empty_like(d_x) if needs_update else None
        results = d_x, d_update, d_gain, d_bias
        kernels().add_norm_backward(total, *ctx.dropout, gain, ctx.epsilon, d_total, d_normed, *results)
        return d_x if needs_x else None, d_update, d_gain, d_bias, None, None


class _LinearCrossEntropy(Function):
    """Finds the gradients in the forward pass, while each block of logits is still in the cache."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        labels: Any,
        spread: Tensor,
        smoothing: float,
        learning: bool,
        packed: Any,
    ) -> Tensor:
        needs = [learning and needed for needed in ctx.needs_input_grad[:3]]
        needs[0] = any(needs)  # the kernel finds the others on its way
        gradients = [
            empty_like(each) if needed else None for each, needed in zip((x, weight, bias), needs, strict=True)
        ]
        ctx.save_for_backward(*gradients)
        loss = kernels().linear_cross_entropy(x, weight, packed, bias, labels.numpy(), spread, smoothing, *gradients)
        return x.new_tensor(loss)

    @staticmethod
    def backward(ctx: Any, d_loss: Tensor) -> tuple[Tensor | None, ...]:
        gradients = ctx.saved_tensors
        if d_loss != 1:
            gradients = [None if gradient is None else gradient * d_loss for gradient in gradients]
        return *gradients, None, None, None, None, None
