"""The operations on PyTorch's own kernels: for GPUs, and for a CPU without the C++ kernels."""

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


def attention(q: Tensor, k: Tensor, v: Tensor, queries: Layout, keys: Layout, heads: int, causal: bool) -> Tensor:
    q, k, v = split_heads(q, queries, heads), split_heads(k, keys, heads), split_heads(v, keys, heads)
    return join_heads(functional.scaled_dot_product_attention(q, k, v, visible(queries, keys, causal)), queries)
