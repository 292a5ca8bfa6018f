"""Adapters: small trained changes to large frozen weights. LoRA for a matrix, and a few trained rows for a table.

Each takes the place of a module, shares its weights under their own names, and at first computes the same.
`merged` gives the weight with which the plain module would compute what the adapter does now, or a `part` of its rows.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from dragoman.nn.transformer import Embedding, Generator

_ALL = slice(None)


class LoRA(nn.Linear):
    """A low-rank adapter (Hu et al. 2021): x Wᵀ + bias + scale (x Aᵀ) Bᵀ, with W frozen.

    A is `down`, [rank, inputs], and B is `up`, [outputs, rank], which starts at zero.
    """

    def __init__(self, linear: nn.Linear, rank: int, scale: float = 1.0) -> None:
        super().__init__(linear.in_features, linear.out_features, device="meta")
        self.weight, self.bias, self.scale = linear.weight.requires_grad_(False), linear.bias, scale
        self.down = nn.Parameter(torch.randn(rank, self.in_features) / math.sqrt(self.in_features))
        self.up = nn.Parameter(torch.zeros(self.out_features, rank))

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) + self.scale * functional.linear(functional.linear(x, self.down), self.up)

    def merged(self, part: slice = _ALL) -> Tensor:
        return torch.addmm(self.weight[part], self.up[part], self.down, alpha=self.scale)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, rank={len(self.down)}, scale={self.scale}"


class TrainedRows(nn.Module):
    """A `change` to the rows of some `tokens` in a frozen table. Tied tables share one."""

    tokens: Tensor
    places: Tensor

    def __init__(self, table: Tensor, tokens: Sequence[int]) -> None:
        super().__init__()
        self.change = nn.Parameter(torch.zeros(len(tokens), table.shape[1]))
        self.register_buffer("tokens", torch.tensor(tokens), persistent=False)
        places = torch.full((len(table),), len(tokens))  # every other token gets a row of zeros
        self.register_buffer("places", places.index_put((self.tokens,), torch.arange(len(tokens))), persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        """What to add to the row of each token: [...] -> [..., d_model]."""
        return functional.embedding(self.places[tokens], functional.pad(self.change, (0, 0, 0, 1)))

    def merged(self, table: Tensor, part: slice = _ALL) -> Tensor:
        return table[part] + self(torch.arange(len(table), device=table.device)[part])


class AdaptedEmbedding(Embedding):
    """A frozen embedding with trained `rows`. Unless it `learns`, it only reads what a tied table teaches them."""

    def __init__(self, embedding: Embedding, rows: TrainedRows, learns: bool = True) -> None:
        super().__init__(0, embedding.embedding_dim)
        self.weight, self.num_embeddings = embedding.weight.requires_grad_(False), embedding.num_embeddings
        self.scale, self.rows, self.learns = embedding.scale, rows, learns

    def forward(self, tokens: Tensor) -> Tensor:
        change = self.rows(tokens) * self.scale
        return super().forward(tokens) + (change if self.learns else change.detach())

    def merged(self, part: slice = _ALL) -> Tensor:
        return self.rows.merged(self.weight, part)


class AdaptedGenerator(Generator):
    """A frozen generator with trained `rows`."""

    def __init__(self, generator: Generator, rows: TrainedRows) -> None:
        super().__init__(generator.weight.shape[1], 0, bias=isinstance(generator.bias, nn.Parameter))
        self.weight, self.bias, self.allowed = generator.weight.requires_grad_(False), generator.bias, generator.allowed
        self.rows = rows

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).index_add(-1, self.rows.tokens, functional.linear(x, self.rows.change).float())

    def merged(self, part: slice = _ALL) -> Tensor:
        return self.rows.merged(self.weight, part)
