"""The few operations in which a model spends its time, on packed tokens. reference.py gives the equation of each.

A call goes to the C++ kernels (native.py) for float32 on a CPU, and to PyTorch's own (pytorch.py) otherwise.
"""

from collections.abc import Sequence
from types import ModuleType

import torch
from torch import Tensor, nn

from dragoman.config.settings import Precision
from dragoman.kernels import builds, gradient_buffers, native, pytorch
from dragoman.kernels.reference import AdamStep, MuonStep, Stacks
from dragoman.nn.adapters import LoRA
from dragoman.nn.packed import Layout


def _backend(x: Tensor) -> ModuleType:
    fits = x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return native if fits and builds.path() != builds.PYTORCH else pytorch


def trains_natively(x: Tensor, training: bool = False) -> bool:
    """Whether the C++ kernels are to take the gradient of these tokens, or in `training` to compute as if they were."""
    return (training or torch.is_grad_enabled()) and _backend(x) is native


def embedding(table: Tensor, tokens: Tensor, scale: float = 1.0) -> Tensor:
    """scale table[tokens]. Of a gradient buffer, only the rows that were used are touched."""
    buffered = table.is_cpu and gradient_buffers.is_attached(table)
    if buffered and trains_natively(table):
        return native.embedding(table, tokens, scale)
    rows = nn.functional.embedding(tokens, table, sparse=buffered)
    return rows if scale == 1 else rows * scale


def linear(x: Tensor, layers: Sequence[nn.Linear], relu: bool = False, training: bool = False) -> Sequence[Tensor]:
    """The C++ GEMM rounds its operands to 16 bits, so it serves only where a gradient is taken, or in `training`."""
    backend = _backend(x) if training or torch.is_grad_enabled() else pytorch
    if not any(isinstance(layer, LoRA) for layer in layers):
        return backend.linear(x, layers, relu)
    ys = [
        y + layer.scale * (x @ layer.down.T) @ layer.up.T if isinstance(layer, LoRA) else y
        for y, layer in zip(backend.linear(x, layers), layers, strict=True)
    ]
    return [y.relu() for y in ys] if relu else ys


@torch.no_grad()
def project(x: Tensor, weight: Tensor, bias: Tensor | None, precision: Precision = "auto") -> Tensor:
    """x Wᵀ + b without a gradient, and on a CPU rounded to the `precision`. A frozen W is packed once for all calls."""
    if _backend(x) is native:
        return native.project(x, weight, bias, precision)
    return nn.functional.linear(x, weight, bias)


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
    return _backend(q).attention(q, k, v, queries, keys, heads, causal, scale, bias)


def dropout(x: Tensor, rate: float) -> Tensor:
    return add(None, x, rate) if rate else x


def add(x: Tensor | None, update: Tensor, dropout: float) -> Tensor:
    return _backend(update).add(x, update, dropout)


def add_norm(x: Tensor, update: Tensor | None, dropout: float, norm: nn.Module) -> tuple[Tensor, Tensor]:
    return _backend(x).add_norm(x, update, dropout, norm)


def linear_cross_entropy(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    labels: Tensor,
    spread: Tensor,
    smoothing: float,
    precision: Precision = "auto",
) -> Tensor:
    if _backend(x) is native:
        return native.linear_cross_entropy(x, weight, bias, labels, spread, smoothing, precision)
    return _backend(x).linear_cross_entropy(x, weight, bias, labels, spread, smoothing)


def norm(x: Tensor) -> Tensor:
    return _backend(x).norm(x)


def adamw(weights: Tensor, gradient: Tensor, mean: Tensor, variance: Tensor, step: AdamStep) -> None:
    _backend(weights).adamw(weights, gradient, mean, variance, step)


def muon(
    weights: Tensor, gradient: Tensor, momentum: Tensor, stacks: Stacks, step: MuonStep, precision: Precision = "auto"
) -> None:
    if _backend(weights) is native:
        native.muon(weights, gradient, momentum, stacks, step, precision)
    else:
        pytorch.muon(weights, gradient, momentum, stacks, step)
