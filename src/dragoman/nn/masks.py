"""Which keys each query may see. In a mask, True means "may see", and `a & b` applies both."""

from typing import NamedTuple

import torch
from torch import Tensor

from dragoman.errors import DragomanError
from dragoman.ops.packed import Layout


def causal_mask(length: int, device: torch.device | str | None = None) -> Tensor:
    """§3.2.3. Position i sees the positions up to i: [length, length]."""
    return torch.ones(length, length, dtype=torch.bool, device=device).tril()


def padding_mask(tokens: Tensor, pad: int) -> Tensor:
    """No query sees a padding token: [batch, length] -> [batch, 1, length]."""
    return (tokens != pad).unsqueeze(-2)


class PackedMask(NamedTuple):
    """For sentences packed end to end: a query sees the keys of its own sentence, or if causal those up to itself."""

    queries: Layout
    keys: Layout
    causal: bool = False


Mask = Tensor | PackedMask | None


def check_mask(mask: Tensor, scores: Tensor) -> None:
    """Libraries disagree on what a number in a mask means, so only truth values are taken."""
    if mask.dtype != torch.bool:
        raise DragomanError(f"A mask holds True where a query may see a key, not {mask.dtype}. Use mask.bool().")
    sizes = zip(reversed(mask.shape), reversed(scores.shape), strict=False)
    if mask.ndim > scores.ndim or any(ours not in (1, theirs) for ours, theirs in sizes):
        raise DragomanError(
            f"The mask does not fit {scores.shape[-2]} queries and {scores.shape[-1]} keys. Its shape must be "
            "[queries, keys], [batch, 1, keys] or [batch, queries, keys]: see causal_mask and padding_mask."
        )
