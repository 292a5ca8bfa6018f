"""Cutting a text into pieces that a model can read, and putting their translations back together."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dragoman.errors import DragomanError
from dragoman.folder import ModelConfig
from dragoman.search.request import Input
from dragoman.settings import MAX_TOKENS
from dragoman.speech.recordings import Recording
from dragoman.text.lines import one_line
from dragoman.text.tokenizer import Tokenizer
from dragoman.text.vocabulary import EOS, Vocabulary
from dragoman.translator.results import Hypothesis

# Up to the end of a sentence, else up to a space, else anywhere. At four tokens a character, 200 still fit.
_PIECE = re.compile(r"\S.{0,199}?(?:(?<=[.!?])(?=\s)|(?<=[。！？]))|\S.{0,199}(?<=\S)(?!\S)|\S{1,200}")


class Piece(NamedTuple):
    ids: Input  # none for a blank line
    glue: str  # what stands between it and the piece before: a line ending, or a space within a split line


Cut = tuple[str, list[Piece], bool]
"""A text, its pieces, and whether a line had to be split."""


def cut_all(
    texts: Sequence[str], first: int, tokenizer: Vocabulary, config: ModelConfig
) -> tuple[list[Cut], DragomanError | None]:
    """`cut` for texts numbered from `first`, up to any that is refused. Short lines are tokenised together."""
    limit = config.model.max_positions
    plain = [] if config.model.sample_rate else [t for t in texts if len(t) < limit and t.isprintable() and t.strip()]
    encoded = dict(zip(plain, tokenizer.encode(plain), strict=True))
    cuts: list[Cut] = []
    try:
        for number, text in enumerate(texts, first):
            if (ids := encoded.get(text)) is not None and len(ids) < limit:
                cuts.append((text, [Piece((*ids, EOS), "")], False))
            else:
                cuts.append((text, *cut(text, number, tokenizer, config)))
    except DragomanError as refusal:
        return cuts, refusal
    return cuts, None


def encode(text: str, tokenizer: Vocabulary, limit: int = MAX_TOKENS, target: bool = False) -> tuple[int, ...] | None:
    """The ids and EOS, or None if they are more than the limit."""
    # Tokenising takes far more memory than the text, so the hopeless are turned away by length alone.
    if len(text) > limit * tokenizer.longest_piece:
        return None
    ids = (*(tokenizer.encode_targets if target else tokenizer.encode)([text])[0], EOS)
    return ids if len(ids) <= limit else None


def read_source(text: str, tokenizer: Vocabulary, config: ModelConfig) -> Input | None:
    """What the encoder gets for this text, or for the recording that it names. None if that is too long."""
    limit = config.model.max_positions
    if not config.model.sample_rate:
        if config.task == "other" and isinstance(tokenizer, Tokenizer):
            text = one_line(text)  # as in its corpus: such a model has never read a line break
        return encode(text, tokenizer, limit)
    frames = (text if isinstance(text, Recording) else Recording(text)).frames(config.model.sample_rate)
    return frames if len(frames) <= limit else None


def cut(text: str, number: int, tokenizer: Vocabulary, config: ModelConfig) -> tuple[list[Piece], bool]:
    """One piece a line, or several for a line that is too long; and whether there was such a line.

    For a task other than translation, the whole text is one piece.
    """
    parts = ["", *re.split(r"(\r?\n)", text)] if config.task == "translation" else ["", text]
    pieces: list[Piece] = []
    split, limit = False, config.model.max_positions
    for glue, line in zip(parts[::2], parts[1::2], strict=True):
        ids = read_source(line, tokenizer, config) if line.strip() else ()
        if ids is not None:
            pieces.append(Piece(ids, glue))
        elif config.task == "translation":
            cuts = [ids for match in _PIECE.finditer(line) for ids in _halve(match[0], tokenizer, limit)]
            pieces += [Piece(ids, " " if index else glue) for index, ids in enumerate(cuts)]
            split = True
        else:
            raise DragomanError(
                f"Line {number} is longer than the {limit:,} tokens that this model reads, and the input of a model "
                "for --task other is never split. Shorten it."
            )
    return pieces, split


def _halve(text: str, tokenizer: Vocabulary, limit: int) -> Iterator[tuple[int, ...]]:
    """Nearly every piece fits as it is. But NFC lengthens some characters threefold, and some models read less."""
    if ids := encode(text, tokenizer, limit):
        yield ids
    elif len(text) == 1:
        raise DragomanError(f"The model's prefix leaves no room in the {limit:,} tokens that it reads. Shorten it.")
    else:
        middle = text.rfind(" ", 1, len(text) // 2 + 1)
        middle = middle if middle > 0 else len(text) // 2
        for half in filter(None, (text[:middle].strip(), text[middle:].strip())):
            yield from _halve(half, tokenizer, limit)


def join(pieces: Sequence[Piece], parts: Sequence[Hypothesis]) -> Hypothesis:
    return Hypothesis(
        "".join(piece.glue + part.text for piece, part in zip(pieces, parts, strict=True)),
        sum(part.log_probability for part in parts),
        sum(part.tokens for part in parts),
        any(part.capped for part in parts),
    )
