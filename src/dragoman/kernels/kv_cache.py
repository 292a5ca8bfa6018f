"""The key-value cache, with which the decoder takes one token at a time."""

import numpy as np
import torch
from torch import Tensor, nn

from dragoman.nn.packed import Layout


class KVCache:
    """Each row is an unfinished output. A source's rows are the queries of one sequence in cross-attention, so its
    keys and values are never copied for a beam."""

    def __init__(self, sources: int) -> None:
        self.length = 0  # of the tokens that each row has been fed
        self.owners = np.arange(sources)  # the source of each row
        self.cross: dict[nn.Module, tuple[Tensor, Tensor]] = {}  # each cross-attention's keys and values
        self._sources = sources
        self._histories: list[Tensor] = []  # [rows, length, width] each, or an SSRU's [rows, width]
        self._turn = 0

    def next_step(self, device: torch.device) -> Layout:
        """Returns the rows, grouped by source."""
        self.length, self._turn = self.length + 1, 0
        return Layout(np.bincount(self.owners, minlength=self._sources), device)

    def extend(self, x: Tensor) -> Tensor:
        """[rows, width] after all that came at this turn of the earlier steps: [rows, length, width].

        A history is known by its turn, and not by its module, which several layers may share.
        """
        if self.length == 1:
            self._histories.append(x[:, None])
        else:
            self._histories[self._turn] = torch.cat([self._histories[self._turn], x[:, None]], dim=1)
        self._turn += 1
        return self._histories[self._turn - 1]

    def recur(self, inputs: Tensor, gates: Tensor) -> Tensor:
        """One step of an SSRU's recurrence, whose whole history is its last cell: all [rows, width]."""
        if self.length == 1:
            self._histories.append(torch.zeros_like(inputs))
        self._histories[self._turn] = gates * self._histories[self._turn] + (1 - gates) * inputs
        self._turn += 1
        return self._histories[self._turn - 1]

    def select(self, rows: Tensor) -> None:
        self.owners = self.owners[rows.cpu().numpy()]
        self._histories = [history.index_select(0, rows) for history in self._histories]
