"""The operations on PyTorch's own kernels: for GPUs, and for a CPU without the C++ kernels."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dragoman.ops.packed import Layout
from dragoman.ops.reference import (
    adamw,
    add,
    add_norm,
    join_heads,
    orthogonalize,
    project,
    projected_loss,
    split_heads,
    visible,
)

__all__ = ["adamw", "add", "add_norm", "attention", "orthogonalize", "project", "projected_loss"]

_SHORT = 48  # tokens: padding up to this costs less than another call


def attention(q: Tensor, k: Tensor, v: Tensor, queries: Layout, keys: Layout, heads: int, causal: bool) -> Tensor:
    """PyTorch needs padding, so sequences go in groups of like length: one long one must not pad all the others."""
    groups = np.ceil(np.log2(np.maximum(queries.lengths, keys.lengths).clip(_SHORT) / _SHORT))
    if len(np.unique(groups)) < 2:
        return _padded_attention(q, k, v, queries, keys, heads, causal)
    results, rows = [], []
    for group in np.unique(groups):
        (q_rows, q_layout), (k_rows, k_layout) = queries.part(groups == group), keys.part(groups == group)
        parts = q.index_select(0, q_rows), k.index_select(0, k_rows), v.index_select(0, k_rows)
        results.append(_padded_attention(*parts, q_layout, k_layout, heads, causal))
        rows.append(q_rows)
    y = torch.cat(results)
    return torch.empty_like(y).index_copy_(0, torch.cat(rows), y)


def _padded_attention(
    q: Tensor, k: Tensor, v: Tensor, queries: Layout, keys: Layout, heads: int, causal: bool
) -> Tensor:
    q, k, v = split_heads(q, queries, heads), split_heads(k, keys, heads), split_heads(v, keys, heads)
    return join_heads(functional.scaled_dot_product_attention(q, k, v, visible(queries, keys, causal)), queries)
