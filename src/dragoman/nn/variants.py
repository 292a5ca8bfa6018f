"""What T5, BART and Marian changed in the paper's model. Each is a setting, whose default is the paper's choice."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from dragoman.config.settings import MAX_TOKENS, Activation

ACTIVATIONS: dict[Activation, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,  # max(0, x)
    "gelu": nn.GELU,  # x Φ(x), with the normal distribution's Φ
    "gelu_tanh": partial(nn.GELU, approximate="tanh"),
    "swish": nn.SiLU,  # x sigmoid(x)
}


class SSRU(nn.Module):
    """The Simpler Simple Recurrent Unit (Kim et al. 2019), which Marian's students have for masked self-attention.

    f_t = sigmoid(x_t W_f + b_f)
    c_t = f_t c_{t-1} + (1 - f_t) x_t W,  from c_0 = 0
    y_t = max(0, c_t)

    [..., length, d_model] in and out. All that it keeps of the past is c, so each token costs the same to decode.
    """

    def __init__(self, d_model: int, *, bias: bool = True) -> None:
        super().__init__()
        self.input = nn.Linear(d_model, d_model, bias=False)
        self.forget = nn.Linear(d_model, d_model, bias)

    def forward(self, x: Tensor) -> Tensor:
        return recurrence(self.input(x), self.forget(x).sigmoid()).relu()


def recurrence(inputs: Tensor, gates: Tensor) -> Tensor:
    """The SSRU's c at each position, from x W and f: all [..., length, d_model]."""
    cells = [torch.zeros_like(inputs[..., 0, :])]
    for u, f in zip(inputs.unbind(-2), gates.unbind(-2), strict=True):
        cells.append(f * cells[-1] + (1 - f) * u)
    return torch.stack(cells[1:], dim=-2)


class LearnedPositions(nn.Module):
    """BART's input, Dropout(Norm(x + P[position])), where the table P is learnt: [..., length, d_model] in and out."""

    def __init__(self, d_model: int, max_length: int, dropout: float, norm: nn.Module) -> None:
        super().__init__()
        self.table, self.norm, self.dropout = nn.Embedding(max_length, d_model), norm, nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        return self.dropout(self.norm(x + self.table(torch.arange(x.shape[-2], device=x.device))))


class NoPositions(nn.Module):
    """T5's input, Dropout(x). Its attention learns the order from RelativePositions."""

    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        return self.dropout(x)


class RelativePositions(nn.Module):
    """T5's positions (Raffel et al. 2020): each head adds to a score a learnt number for how far back the key is.

    Half of the buckets hold one distance each. The others widen evenly in the logarithm, up to `distance`.
    If `bidirectional`, the keys ahead have their own half of all the buckets.

    The numbers start as ALiBi's (Press et al. 2022): they fall with the distance, steeply in the first heads and gently
    in the last. If `bidirectional`, the even heads look back and the odd ones ahead. From random numbers, a model would
    have to find out that neighbours matter.
    """

    buckets: Tensor

    def __init__(self, heads: int, buckets: int, distance: int, bidirectional: bool) -> None:
        super().__init__()
        self.table = nn.Embedding(buckets, heads)
        back = torch.arange(1 - MAX_TOKENS, MAX_TOKENS)
        count, far = (buckets // 2, back.abs()) if bidirectional else (buckets, back.clamp(min=0))
        exact = count // 2
        wide = exact + ((far.clamp(min=1) / exact).log() / math.log(distance / exact) * (count - exact)).long()
        places = far.where(far < exact, wide.clamp(max=count - 1))
        if bidirectional:
            places[back < 0] += count
        self.register_buffer("buckets", places, persistent=False)
        self.table.weight.data.copy_(_falling_biases(heads, buckets, places, far, bidirectional))

    def forward(self, queries: int, keys: int) -> Tensor:
        """The bias of each score, with the last query at the last key: [heads, queries, keys]."""
        positions = torch.arange(keys, device=self.buckets.device)
        back = positions[keys - queries :, None] - positions
        return self.by_distance(keys)[:, back + keys - 1]

    def by_distance(self, length: int) -> Tensor:
        """For the distances from 1 - length to length - 1: [heads, 2 length - 1]."""
        return self.table(self.buckets[MAX_TOKENS - length : MAX_TOKENS + length - 1]).T


def _falling_biases(heads: int, buckets: int, places: Tensor, far: Tensor, bidirectional: bool) -> Tensor:
    """Minus a head's slope times the least distance in a bucket: [buckets, heads]."""
    distances = torch.zeros(buckets).scatter_reduce(0, places, far.float(), "amin", include_self=False)
    sides = 2 if bidirectional else 1
    slopes = torch.logspace(-0.5, -1.4, math.ceil(heads / sides)).repeat_interleave(sides)[:heads]  # 0.3 to 0.04
    if bidirectional:
        is_ahead, looks_ahead = torch.arange(buckets)[:, None] >= buckets // 2, torch.arange(heads) % 2 == 1
        slopes = slopes.where(is_ahead == looks_ahead, 3.0)
    return (-slopes * distances[:, None]).clamp(min=-12)  # so that no key is out of reach for good
