"""The operations on PyTorch's own kernels: for GPUs, and for a CPU without the C++ kernels."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dragoman.kernels import devices, reference
from dragoman.kernels.reference import (
    adamw,
    add,
    add_norm,
    join_heads,
    linear,
    muon,
    norm,
    split_heads,
    spread_bias,
    visible,
)
from dragoman.nn.packed import Layout

__all__ = [
    "adamw",
    "add",
    "add_norm",
    "attention",
    "in_length_buckets",
    "linear",
    "linear_cross_entropy",
    "muon",
    "norm",
]

Attend = Callable[[Tensor, Tensor, Tensor, Layout, Layout], Tensor]

_WIDEST_HEAD = 192  # the flash kernel takes 256, but its backward pass not on every GPU
_BUCKET = 48  # tokens: padding up to this costs less than another call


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
    if bias is None and _flash_serves(q, k, v, queries, keys, heads, causal):
        return _flash_attention(q, k, v, queries, keys, heads, causal, scale)

    def pad_and_attend(q: Tensor, k: Tensor, v: Tensor, queries: Layout, keys: Layout) -> Tensor:
        q, k, v = split_heads(q, queries, heads), split_heads(k, keys, heads), split_heads(v, keys, heads)
        mask = visible(queries, keys, causal)
        if bias is not None:
            mask = spread_bias(bias, queries, keys).to(q.dtype).where(mask, -torch.inf)
        return join_heads(functional.scaled_dot_product_attention(q, k, v, mask, scale=scale), queries)

    return in_length_buckets(pad_and_attend, q, k, v, queries, keys, _BUCKET)


def _flash_serves(q: Tensor, k: Tensor, v: Tensor, queries: Layout, keys: Layout, heads: int, causal: bool) -> bool:
    width = q.shape[1] // heads
    return bool(
        q.dtype in (torch.bfloat16, torch.float16)
        and q.dtype == k.dtype == v.dtype
        and devices.has_flash(q.device)
        and width % 8 == 0
        and width <= _WIDEST_HEAD
        and len(queries)
        and queries.lengths.all()
        and keys.lengths.all()
        # Its causal mask sets the last query at the last key, and ours the first at the first.
        and (not causal or np.array_equal(queries.lengths, keys.lengths))
    )


def _flash_attention(
    q: Tensor, k: Tensor, v: Tensor, queries: Layout, keys: Layout, heads: int, causal: bool, scale: float | None
) -> Tensor:
    """One call of the flash kernel, which pads nothing. For NVIDIA GPUs."""
    from torch.nn.attention.varlen import varlen_attn  # slow to import, and of no use to a CPU

    q, k, v = (x.contiguous().unflatten(1, (heads, -1)) for x in (q, k, v))
    window = (-1, 0) if causal else (-1, -1)  # how far a query sees back and ahead, with -1 for no limit
    y = varlen_attn(
        q, k, v, queries.bounds, keys.bounds, queries.longest, keys.longest, scale=scale, window_size=window
    )
    assert isinstance(y, Tensor)
    return y.flatten(1)


def linear_cross_entropy(
    x: Tensor, weight: Tensor, bias: Tensor, labels: Tensor, spread: Tensor, smoothing: float
) -> Tensor:
    """Under autocast, only the logits are made in 16 bits. It would round the log-probabilities to them as well."""
    if not (x.device.type in ("cpu", "cuda") and torch.is_autocast_enabled(x.device.type)):
        return reference.linear_cross_entropy(x, weight, bias, labels, spread, smoothing)
    logits = functional.linear(x, weight, bias)
    with torch.autocast(x.device.type, enabled=False):
        log_p = logits.log_softmax(-1, dtype=torch.float32)
        return (1 - smoothing) * functional.nll_loss(log_p, labels) - smoothing * log_p.mean(0) @ spread


def in_length_buckets(
    attend: Attend, q: Tensor, k: Tensor, v: Tensor, queries: Layout, keys: Layout, shortest: int
) -> Tensor:
    """For an attention that needs padding. Sequences go in buckets of like length, so a long one pads no short one."""
    buckets = np.ceil(np.log2(np.maximum(queries.lengths, keys.lengths).clip(shortest) / shortest))
    if len(np.unique(buckets)) < 2:
        return attend(q, k, v, queries, keys)
    results, rows = [], []
    for bucket in np.unique(buckets):
        (q_rows, q_layout), (k_rows, k_layout) = queries.part(buckets == bucket), keys.part(buckets == bucket)
        parts = q.index_select(0, q_rows), k.index_select(0, k_rows), v.index_select(0, k_rows)
        results.append(attend(*parts, q_layout, k_layout))
        rows.append(q_rows)
    y = torch.cat(results)
    return torch.empty_like(y).index_copy_(0, torch.cat(rows), y)
