"""Documents: what a format gives a translator. Passages come out, translations go back in, and all else stays."""

import logging
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from dragoman.errors import DragomanError
from dragoman.text.passage import AnnotatedPassage, Part, Passage, annotated_like, joined, map_texts, plain

_CLOSERS = ")]}\"'”’“«»）」』"
# For each way to end, what takes the place of a full stop and of the Chinese one.
_ENDINGS = {
    **dict.fromkeys((":", "："), (":", "：")),
    **dict.fromkeys((",", "，", "、"), (",", "，")),
    "...": ("...", "..."),
    "…": ("…", "…"),
}


@dataclass(frozen=True)
class File:
    """A file, and what is known about it."""

    data: bytes
    name: str  # what messages call it
    encoding: str | None = None  # the user's, which only a byte order mark overrules
    langs: tuple[str, str] | None = None  # the model's
    warn: Callable[[str], None] = logging.getLogger("dragoman").warning  # is told what a person should know of it
    named: bool = False  # whether the user named its format, so that it is not taken for a file of settings or data
    in_folder: bool = False  # whether it was found in a folder, and not chosen by itself
    states: Callable[[str, str], None] | None = None  # is told each side, source or target, whose language it names


class ForeignFileError(DragomanError):
    """The file has a format's extension, but holds no text for a reader. Among others, it is passed over."""


class Document(Protocol):
    """Made from a `File`, which it refuses with a DragomanError if it cannot be read."""

    @property
    def passages(self) -> Sequence[Passage]: ...

    def render(self, translations: Sequence[Passage]) -> bytes:
        """The file with each passage replaced. It is called once."""


def normalised(passage: Iterable[Part]) -> list[Part]:
    """With one string, in NFC, between one inline tag and the next."""
    return map_texts(joined(passage), lambda text: unicodedata.normalize("NFC", text))


def ended_alike(source: Passage, translation: Passage) -> Passage:
    """The translation, with the source's own ending in place of a full stop that the source lacks.

    A model that learnt from whole sentences ends a heading, a label or half a sentence with a full stop. What a
    person approved stays as it is.
    """
    if isinstance(translation, AnnotatedPassage) and translation.ends_as_approved:
        return translation
    after = plain(translation).rstrip()
    if not after.endswith((".", "。")) or after.endswith("..") or not (ending := _ending(plain(source).rstrip())):
        return translation
    last = max(index for index, part in enumerate(translation) if plain([part]).strip())
    if not isinstance(text := translation[last], str):
        return translation
    end = len(text.rstrip())
    western, chinese = ending
    ended = text[: end - 1].rstrip(" ") + (chinese if after.endswith("。") else western) + text[end:]
    return annotated_like(translation, [*translation[:last], ended, *translation[last + 1 :]])


def _ending(source: str) -> tuple[str, str] | None:
    for mark, ending in _ENDINGS.items():
        if source.endswith(mark):
            return None if source.removesuffix(mark).endswith(".") else ending  # as in "etc.,"
    last = source.rstrip(_CLOSERS)[-1:]
    return ("", "") if last and (last == "%" or unicodedata.category(last).startswith(("L", "M", "N", "Sc"))) else None
