"""Each operation as its equation. The fast versions are tested against these."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dragoman.nn.packed import Layout, to_device

Number = float | Tensor  # on a GPU, one that the host need not know
Stacks = Sequence[tuple[int, ...]]  # of matrices that lie end to end in a vector: (count, rows, columns)

NEWTON_SCHULZ = ((6.6469, -17.394, 12.0902), (2.5382, -1.8462, 0.4252))
"""Each odd quintic is the one nearest to 1 on the range that the last one leaves (Remez's algorithm).
Together they bring every singular value from 0.05 to 1 within 0.23 of 1. A third step trained no better."""


def linear(x: Tensor, layers: Sequence[nn.Linear], relu: bool = False) -> Sequence[Tensor]:
    """x Wᵀ + b for each layer, or max(0, x Wᵀ + b)."""
    ys = [functional.linear(x, layer.weight, layer.bias) for layer in layers]
    return [y.relu() for y in ys] if relu else ys


def split_heads(x: Tensor, layout: Layout, heads: int) -> Tensor:
    """[tokens, heads * d_k] -> [sequences, heads, longest, d_k]."""
    return layout.pad(x).unflatten(-1, (heads, -1)).transpose(1, 2)


def join_heads(x: Tensor, layout: Layout) -> Tensor:
    """[sequences, heads, longest, d_k] -> [tokens, heads * d_k]."""
    return layout.unpad(x.transpose(1, 2).flatten(2))


def visible(queries: Layout, keys: Layout, causal: bool) -> Tensor:
    """Which keys each query may see. Broadcasts to [sequences, heads, longest query, longest key]."""
    mask = keys.mask[:, None, None, :]
    return mask.expand(-1, -1, queries.longest, -1).tril() if causal else mask


def spread_bias(bias: Tensor, queries: Layout, keys: Layout) -> Tensor:
    """From a number for each head and distance to one for each score: [sequences, heads, longest query, longest key].

    `bias` is [heads, 2 reach + 1], with the distance 0 in the middle. A distance is the query's position minus the
    key's, and the last query stands at the last key, as it does in decoding.
    """
    first = np.unique(keys.lengths - queries.lengths)
    first = first if len(first) == 1 else keys.lengths - queries.lengths  # one that is shared broadcasts
    distances = first[:, None, None] + np.arange(queries.longest)[:, None] - np.arange(keys.longest)
    places = (distances + bias.shape[1] // 2).clip(0, bias.shape[1] - 1)
    return bias[:, to_device(places, bias.device)].transpose(0, 1)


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
    """softmax(scale Q Kᵀ + bias) V for each sequence and head, with the heads side by side.

    The scale is 1 / √d_k unless given. A query with no keys gets zeros.
    """
    q, k, v = split_heads(q, queries, heads), split_heads(k, keys, heads), split_heads(v, keys, heads)
    scores = q @ k.mT * (scale or 1 / math.sqrt(q.shape[-1]))
    if bias is not None:
        scores = scores + spread_bias(bias, queries, keys)
    seen = visible(queries, keys, causal)
    # The lowest finite number, since a row of -inf would make the softmax 0 / 0.
    weights = scores.masked_fill(~seen, torch.finfo(scores.dtype).min).softmax(-1) * seen
    return join_heads(weights @ v, queries)


def add(x: Tensor | None, update: Tensor, dropout: float) -> Tensor:
    """x + Dropout(update)."""
    update = functional.dropout(update, dropout)
    return update if x is None else x + update


def add_norm(x: Tensor, update: Tensor | None, dropout: float, norm: nn.Module) -> tuple[Tensor, Tensor]:
    """s = x + Dropout(update), and its LayerNorm or RMSNorm."""
    total = x if update is None else add(x, update, dropout)
    return total, norm(total)


def linear_cross_entropy(
    x: Tensor, weight: Tensor, bias: Tensor, labels: Tensor, spread: Tensor, smoothing: float
) -> Tensor:
    """The mean of -(1 - ε) log p(label) - ε Σ spread log p, where p = softmax(x Wᵀ + b) and Σ spread = 1."""
    log_p = functional.linear(x, weight, bias).float().log_softmax(-1)
    return -((1 - smoothing) * log_p.gather(1, labels[:, None]).mean() + smoothing * (log_p @ spread).mean())


def norm(x: Tensor) -> Tensor:
    """√(x · x), of a vector."""
    return (x @ x).sqrt()


class AdamStep(NamedTuple):
    clip: Number  # what the gradient is multiplied by
    beta1: Number
    beta2: Number
    epsilon: float
    rate: Number
    keep: Number  # the share of each weight that decay leaves


def adamw(weights: Tensor, gradient: Tensor, mean: Tensor, variance: Tensor, step: AdamStep) -> None:
    """In place: m ← β₁ m + (1 - β₁) g;  v ← β₂ v + (1 - β₂) g²;  w ← keep w - rate m / (√v + ε);  g ← 0."""
    mean.lerp_(gradient.mul_(step.clip), 1 - step.beta1)
    variance.lerp_(gradient.square(), 1 - step.beta2)
    weights.mul_(step.keep).addcdiv_(mean * step.rate, variance.sqrt().add_(step.epsilon), value=-1)
    gradient.zero_()


class MuonStep(NamedTuple):
    clip: Number
    beta: Number
    rate: Number
    keep: Number


def muon(weights: Tensor, gradient: Tensor, momentum: Tensor, stacks: Stacks, step: MuonStep) -> None:
    """Nesterov momentum, with each matrix's update replaced by the nearest orthogonal one (Jordan 2024).

    In place: m ← β m + (1 - β) g;  W ← keep W - rate √max(1, rows / columns) orthogonalize(β m + (1 - β) g);  g ← 0.
    """
    momentum.lerp_(gradient.mul_(step.clip), 1 - step.beta)
    direction, sizes = gradient.lerp_(momentum, step.beta), [math.prod(shape) for shape in stacks]
    weights *= step.keep
    for shape, stack, update in zip(stacks, weights.split(sizes), direction.split(sizes), strict=True):
        scale = math.sqrt(max(1, shape[1] / shape[2]))
        stack.view(shape).sub_(orthogonalize(update.view(shape)).mul_(step.rate * scale))
    gradient.zero_()


def orthogonalize(x: Tensor) -> Tensor:
    """Bring the singular values of each matrix in [count, rows, columns] near 1, and keep its singular vectors.

    A step is X ← a X + b (X Xᵀ) X + c (X Xᵀ)² X, which maps each singular value s to a s + b s³ + c s⁵.
    """
    if x.shape[1] > x.shape[2]:
        return orthogonalize(x.mT).mT
    x = x / (torch.linalg.matrix_norm(x, keepdim=True) + 1e-20)
    dtype, x = x.dtype, x.bfloat16() if x.is_cuda else x
    gram = x @ x.mT
    # The eighth root of the sum of s⁸: just above the largest singular value.
    x = x / (torch.linalg.matrix_norm(gram @ gram, keepdim=True) ** 0.25 + 1e-3)
    for a, b, c in NEWTON_SCHULZ:
        gram = x @ x.mT
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x.to(dtype)
