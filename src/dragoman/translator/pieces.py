"""Cutting a text into pieces that a model can read, and putting their translations back together."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dragoman.settings import MAX_TOKENS
from dragoman.text.tokenizer import EOS, LONGEST_PIECE, Tokenizer
from dragoman.translator.results import Hypothesis

# Up to the end of a sentence, else up to a space, else anywhere. At four tokens a character, 200 still fit.
_PIECE = re.compile(r"\S.{0,199}?(?:(?<=[.!?])(?=\s)|(?<=[。！？]))|\S.{0,199}(?<=\S)(?!\S)|\S{1,200}")


class Piece(NamedTuple):
    ids: tuple[int, ...]  # ending with EOS; none for a blank line
    glue: str  # what stands between it and the piece before: a line ending, or a space within a split line


def encode(text: str, tokenizer: Tokenizer) -> tuple[int, ...] | None:
    """The ids and EOS, or None if they are more than a model reads."""
    # Tokenising takes far more memory than the text, so the hopeless are turned away by length alone.
    if len(text) > MAX_TOKENS * LONGEST_PIECE:
        return None
    ids = (*tokenizer.encode([text])[0], EOS)
    return ids if len(ids) <= MAX_TOKENS else None


def cut(text: str, tokenizer: Tokenizer) -> tuple[list[Piece], bool]:
    """One piece a line, or several for a line that is too long; and whether there was such a line."""
    parts = ["", *re.split(r"(\r?\n)", text)]
    pieces: list[Piece] = []
    split = False
    for glue, line in zip(parts[::2], parts[1::2], strict=True):
        ids = encode(line, tokenizer) if line.strip() else ()
        if ids is None:
            pieces += _cut_line(line, glue, tokenizer)
            split = True
        else:
            pieces.append(Piece(ids, glue))
    return pieces, split


def _cut_line(line: str, glue: str, tokenizer: Tokenizer) -> Iterator[Piece]:
    for match in _PIECE.finditer(line):
        # NFC lengthens a few rare characters threefold, so even this much is checked.
        halves = [match[0]] if encode(match[0], tokenizer) else re.findall(".{1,80}", match[0])
        for ids in tokenizer.encode(halves):
            yield Piece((*ids, EOS), glue)
            glue = " "


def join(pieces: Sequence[Piece], parts: Sequence[Hypothesis]) -> Hypothesis:
    return Hypothesis(
        "".join(piece.glue + part.text for piece, part in zip(pieces, parts, strict=True)),
        sum(part.log_probability for part in parts),
        sum(part.tokens for part in parts),
        any(part.capped for part in parts),
    )
