"""Shared spelling: pieces that are spelt alike learn from each other, as words do in fastText (Bojanowski et al. 2017).

A short run meets "▁Proposals" too seldom to learn it, and to a table of embeddings it has nothing to do with
"▁proposal". So each piece belongs to groups: of its beginnings, its endings, and its letters in any case. A group takes
the step that Adam would take if it were one row, and adds that to all its members. The model stays a plain table.
"""

from collections import Counter
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from dragoman.text.tokenizer import SPACE_MARK, Tokenizer
from dragoman.text.words import marks_as_letters

SHARED_EVERY = 4  # updates. Adam's first moment remembers about ten
_BEGINNINGS, _ENDINGS = (3, 5, 7), (1, 2, 4)  # in letters


def spelling_groups(tokenizer: Tokenizer) -> Tensor:
    """[2, memberships]: a piece, and a group that it shares with others. Sorted by the piece."""
    traits = list(map(_traits, tokenizer.pieces(range(len(tokenizer)))))
    sizes = Counter(trait for some in traits for trait in some)
    groups = {trait: number for number, trait in enumerate(trait for trait in sizes if sizes[trait] > 1)}
    members = [(piece, groups[trait]) for piece, some in enumerate(traits) for trait in some if trait in groups]
    return torch.tensor(members, dtype=torch.int64).reshape(-1, 2).T.contiguous()


def _traits(piece: str) -> list[str]:
    text = piece.lstrip(SPACE_MARK)
    if not (word := text.lower()) or word.startswith("<"):  # which a byte or a special token does
        return []
    traits = [f"= {word}", f"form {text != piece} {text[0].isupper()}"]
    if marks_as_letters(word).isalpha():
        traits += [f"< {word[:length]}" for length in _BEGINNINGS if length <= len(word)]
        traits += [f"> {word[-length:]}" for length in _ENDINGS if length <= len(word)]
    return traits


class _Sums(NamedTuple):
    """A sparse matrix of ones, as the runs of its columns."""

    columns: Tensor
    starts: Tensor

    @classmethod
    def of(cls, rows: Tensor, columns: Tensor, count: int, device: torch.device) -> "_Sums":
        sizes = rows.bincount(minlength=count)
        return cls(columns[rows.argsort(stable=True)].to(device), (sizes.cumsum(0) - sizes).to(device))

    def __call__(self, table: Tensor) -> Tensor:
        return embedding_bag(self.columns, table, self.starts, mode="sum")


class SharedSpelling:
    """It holds no state of its own: a group's moments are the sums of its members'."""

    def __init__(self, groups: Tensor, vocab_size: int, device: torch.device) -> None:
        pieces, numbers = groups
        self._of_members = _Sums.of(numbers, pieces, int(numbers.max()) + 1, device)
        self._of_groups = _Sums.of(pieces, numbers, vocab_size, device)

    def direction(self, mean: Tensor, variance: Tensor, correction: float) -> Tensor:
        """For each piece, the sum of its groups' m / √v, from Adam's moments of the table, [vocab_size, d_model]."""
        scale = correction / (self._of_members(variance.mean(1, keepdim=True)).sqrt() + 1e-12)
        # Gradients that agree have more variance than the sum of their own, so the quotient could pass Adam's bound.
        return self._of_groups(self._of_members(mean).mul_(scale).clamp_(-1, 1))
