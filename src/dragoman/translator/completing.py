"""Prefix-constrained decoding: the ways in which a model can begin with what a person has typed.

The typing may stop within a token. So the last tokens are taken back, and the model chooses among those that start
with their letters, which is known as token healing.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import islice, takewhile
from typing import NamedTuple
from weakref import WeakKeyDictionary

from dragoman.text.tokenizer import EOS, SPACE_MARK, Tokenizer
from dragoman.translator.state import Model

_MAX_TAKEN_BACK = 3  # tokens. Each costs a search
_BYTE_LEVEL_SPACE = "Ġ"


class Beginning(NamedTuple):
    prefix: tuple[int, ...]
    choices: tuple[int, ...]  # for the token after it


def target_ids(texts: Sequence[str], model: Model) -> list[tuple[int, ...]]:
    """Each text as the model would write it after its forced opening. A letter that it cannot write is left out."""
    tokenizer, allowed, opening = model.tokenizer, model.output_tokens, model.config.search.opening
    spelt = (tokenizer.respell(ids, allowed) for ids in tokenizer.encode_targets(texts))
    written = (tuple(token for token in ids if token in allowed) for ids in spelt)
    return [ids[len(opening) :] if ids[: len(opening)] == opening else ids for ids in written]


class Typed:
    def __init__(self, text: str, model: Model) -> None:
        self._text, self._model = text, model
        [self._ids] = target_ids([text.rstrip()], model)

    def beginnings(self) -> list[Beginning]:
        tokenizer, ids = self._model.tokenizer, self._ids
        pieces = _PIECES.get(tokenizer)
        if pieces is None or pieces.output_tokens is not self._model.output_tokens:
            pieces = _PIECES[tokenizer] = _Pieces(self._model)
        if not ids:
            return [Beginning((), ())]
        if self._text[-1].isspace():
            return [Beginning(ids, pieces.starting_with(pieces.space))]
        names, found = tokenizer.pieces(ids), []
        for cut in reversed(range(len(ids))[-_MAX_TAKEN_BACK:]):
            if choices := pieces.starting_with("".join(names[cut:])):
                found.append(Beginning(ids[:cut], choices))
            if names[cut].startswith(pieces.space):
                break
        return found or [Beginning(ids, ())]

    def completed(self, written: str) -> str:
        """What the model wrote, with the start as it was typed: the model may lack some of its letters."""
        rest = written[len(self._model.tokenizer.decode([self._ids])[0]) :]
        return self._text + (rest.lstrip() if self._text[-1].isspace() else rest)


class _Pieces:
    """Those that the model may write, in order of their names."""

    def __init__(self, model: Model) -> None:
        self.output_tokens = model.output_tokens
        tokens = [token for token in range(EOS + 1, len(model.tokenizer)) if token in model.output_tokens]
        named = zip(model.tokenizer.pieces(tokens), tokens, strict=True)
        self._sorted = sorted((name, token) for name, token in named if not name.startswith("<0x"))
        self.space = SPACE_MARK if self.starting_with(SPACE_MARK) else _BYTE_LEVEL_SPACE

    def starting_with(self, start: str) -> tuple[int, ...]:
        later = islice(self._sorted, bisect_left(self._sorted, (start,)), None)
        return tuple(token for _, token in takewhile(lambda piece: piece[0].startswith(start), later))


_PIECES = WeakKeyDictionary[Tokenizer, _Pieces]()  # which the directions of a model share
