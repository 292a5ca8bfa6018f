"""Sequence-to-sequence models: all that search and training know about one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol

import torch
from torch import Tensor, nn

from dragoman.config.settings import MAX_SOURCE_POSITIONS, MAX_TOKENS, ModelSettings
from dragoman.config.validation import check
from dragoman.errors import DragomanError
from dragoman.nn.packed import Layout, Packed, to_device

if TYPE_CHECKING:
    from dragoman.nn.transformer import Generator

_TOKENS_AT_ONCE = 2048  # whose logits a PrefixDecoder holds


class DecoderState(Protocol):
    """Incremental decoding: unfinished outputs, one a row. At the start there is one row for each source."""

    def step(self, tokens: Tensor) -> Tensor:
        """Feed each row its latest token, [rows]. Returns the next token's logits, [rows, vocab_size], in fp32.

        A token that the model may not write has the logit -inf.
        """

    def select(self, rows: Tensor) -> None:
        """Go on with these rows, [new rows]. They may be dropped, repeated or reordered within a source,
        but the rows of one source stay together and the sources keep their order."""


class Seq2Seq(nn.Module):
    """A model of P(target | source). A source ends with EOS, and the decoder's inputs begin with BOS.

    A subclass sets `generator`, and writes `hidden_states`.
    """

    generator: "Generator"

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.settings: ModelSettings = check("A model's settings", settings, ModelSettings)

    def hidden_states(self, source: Packed, inputs: Packed) -> Tensor:
        """The decoder's last vector at each input token: [tokens, d_model]."""
        raise NotImplementedError

    def forward(self, source: Packed, inputs: Packed) -> Tensor:
        """Teacher forcing: the logits that follow each input token, [tokens, vocab_size]."""
        return self.generator(self.hidden_states(source, inputs))

    def start(self, source: Packed) -> DecoderState:
        """Get ready to decode token by token."""
        return PrefixDecoder(self, source)

    @contextmanager
    def output_mask(self, allowed: Tensor | None) -> Iterator[None]:
        """Within this block the model may write these tokens in place of its own, such as another language's."""
        own = self.generator.allowed
        self.generator.allowed = own if allowed is None else to_device(allowed, own.device)
        try:
            yield
        finally:
            self.generator.allowed = own

    def tensors(self) -> dict[str, Tensor]:
        """All that is stored of the model. A shared tensor comes once, under its first name."""
        names: dict[Tensor, str] = {}
        for name, tensor in self.state_dict(keep_vars=True).items():
            names.setdefault(tensor, name)
        return {name: tensor.detach() for tensor, name in names.items()}


class PrefixDecoder:
    """A DecoderState that runs the model on each row's whole prefix at every step. It is right for any model.

    `dragoman.accelerate` decodes with a key-value cache instead.
    """

    def __init__(self, model: Callable[[Packed, Packed], Tensor], source: Packed) -> None:
        check_batch(source)
        self._model = model
        self._sources = list(source.values.split(source.layout.lengths.tolist()))
        self._prefixes = torch.empty(len(self._sources), 0, dtype=torch.int64, device=source.values.device)

    def step(self, tokens: Tensor) -> Tensor:
        check_rows(tokens, len(self._sources))
        self._prefixes = torch.cat([self._prefixes, tokens[:, None]], dim=1)
        length, logits = self._prefixes.shape[1], []
        count = max(1, _TOKENS_AT_ONCE // length)
        for first in range(0, len(tokens), count):
            sources, prefixes = self._sources[first : first + count], self._prefixes[first : first + count]
            source = Packed(torch.cat(sources), Layout(list(map(len, sources)), tokens.device))
            inputs = Packed(prefixes.flatten(), Layout([length] * len(prefixes), tokens.device))
            logits.append(self._model(source, inputs)[length - 1 :: length].clone())
        return torch.cat(logits)

    def select(self, rows: Tensor) -> None:
        self._sources, self._prefixes = [self._sources[row] for row in rows.tolist()], self._prefixes[rows]


def check_batch(*sides: Packed) -> None:
    """The sources, and perhaps the decoder's inputs."""
    for side in sides:
        if not isinstance(side, Packed):
            raise DragomanError(
                f"A whole model takes Packed.of(lists of token ids, without padding), not a {type(side).__name__}.",
                "Encoder and Decoder take padded tensors.",
            )
        most = MAX_TOKENS if side.values.ndim == 1 else MAX_SOURCE_POSITIONS  # of token ids, or of a recording's frames
        if not side.layout.lengths.all() or not 0 < side.layout.longest <= most:
            raise DragomanError(f"A batch needs at least one sentence, and each sentence 1 to {most:,} tokens.")
        if len(side.layout) != len(sides[0].layout):
            raise DragomanError(f"There are {len(sides[0].layout)} sources, but inputs for {len(side.layout)}.")


def check_rows(tokens: Tensor, rows: int) -> None:
    if tokens.shape != (rows,):
        raise DragomanError(f"A step takes one token for each row, [{rows}], not {list(tokens.shape)}.")
