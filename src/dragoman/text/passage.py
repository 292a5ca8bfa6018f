"""Text with inline tags: what a document hands to a translator, and what it gets back."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from datetime import datetime


@dataclass(frozen=True, eq=False)
class InlineTag:
    """A piece of markup. Two tags are the same only if they are one object."""

    kind: Literal["open", "close", "word", "point"]
    """An `open` and a `close` surround words, as bold does. A `word` stands for one, as an image or a variable does.
    A `point` lies between words, as a bookmark does."""
    value: Any = None  # the document's own
    text: str = ""  # what a reader sees of a `word`, if anything


Part = str | InlineTag

Passage = Sequence[Part]
"""A paragraph, a cell or a cue: plain text, with nothing escaped, among tags whose opens and closes nest."""

Substitutions = Iterable[tuple[int, int, Part]]
"""Starts and ends in a text, in order, each with what takes its place."""


class ApprovedUnit(NamedTuple):
    """A translation that a person approved in the file that is being translated. Both sides share their tags."""

    source: Passage
    target: Passage
    origin: str
    context: str = ""
    form: int | None = None


class Message(list[Part]):
    """A passage that is a string of a program, with the formats that its file declares, such as "c" or "qt".

    Their names are those of gettext's flags, without "-format". A plural form has a `sample` of its numbers.
    """

    approved: Sequence[ApprovedUnit] = ()  # its file's, as one object for all of that file's messages
    context: str = ""  # what tells it from another message with the same text, such as a msgctxt
    form: int | None = None  # which of a plural's forms it is to be, where several have its text

    def __init__(self, parts: Passage, formats: Iterable[str] = (), sample: int | None = None) -> None:
        super().__init__(parts)
        self.formats, self.sample = frozenset(formats), sample


class NextLine(list[Part]):
    """A passage that only a line break parts from the one before, so that a memory may hold the two as one unit."""


class MemoryMatch(NamedTuple):
    """What a translation memory holds for a text: a source that is the same or similar, and its translation."""

    source: str
    target: str
    percent: int  # 100 only for an identical source
    exact: bool  # it is the translation, with any changed numbers and placeholders put in. If not, it only guided
    origin: str = ""
    date: "datetime | None" = None


class AnnotatedPassage(list[Part]):
    """A translated passage, with a sentence for each thing in it that a person should check, and its memory match.

    `translation` is the translator's own result, a `Translation`, which no format looks into.
    """

    ends_as_approved: bool = False  # its last sentence is the memory's

    def __init__(
        self, parts: Passage, notes: Iterable[str], match: MemoryMatch | None = None, translation: Any = None
    ) -> None:
        super().__init__(parts)
        self.notes, self.match, self.translation = tuple(dict.fromkeys(notes)), match, translation


TranslatePassages = Callable[[Sequence[Passage]], Sequence[Passage]]
"""A translation holds each tag of its passage once, within the same opens and closes, though siblings may change
places. Points with one parent keep their order. The space at either end stays, and so do line breaks, which end a
sentence: a format turns those that only wrap a line into spaces first."""


def plain(passage: Passage) -> str:
    return "".join([part if isinstance(part, str) else part.text for part in passage])


def notes_of(passage: Passage) -> tuple[str, ...]:
    return passage.notes if isinstance(passage, AnnotatedPassage) else ()


def match_of(passage: Passage) -> MemoryMatch | None:
    return passage.match if isinstance(passage, AnnotatedPassage) else None


def is_approved(passage: Passage) -> bool:
    """Whether a translation needs no review: a person approved it for this very source, and nothing is in doubt."""
    match = match_of(passage)
    return match is not None and match.exact and match.percent == 100 and not notes_of(passage)


def annotated_like(original: Passage, parts: Passage) -> Passage:
    """The parts, with all that is known of the translation that they were made from."""
    if not isinstance(original, AnnotatedPassage):
        return parts
    annotated = AnnotatedPassage(parts, ())
    vars(annotated).update(vars(original))
    return annotated


def joined(parts: Iterable[Part]) -> list[Part]:
    """With no text that is empty, or next to more text."""
    result: list[Part] = []
    texts: list[str] = []  # since the last tag
    for part in parts:
        if not isinstance(part, str):
            if texts:
                result.append("".join(texts))
                texts = []
            result.append(part)
        elif part:
            texts.append(part)
    if texts:
        result.append("".join(texts))
    return result


def texts_in(passage: Passage) -> list[str]:
    return [part for part in passage if isinstance(part, str)]


def tags_in(passage: Passage) -> list[InlineTag]:
    return [part for part in passage if isinstance(part, InlineTag)]


def map_texts(passage: Passage, change: Callable[[str], str]) -> list[Part]:
    return [change(part) if isinstance(part, str) else part for part in passage]


def substitute(passage: Passage, find: Callable[[str], Substitutions]) -> list[Part]:
    """Like `re.sub` on each of its texts, but what is put in may be a tag."""
    parts: list[Part] = []
    for part in passage:
        if isinstance(part, str):
            done = 0
            for start, end, new in find(part):
                parts += part[done:start], new
                done = end
            part = part[done:]
        parts.append(part)
    return list(filter(None, parts))


def flattened(passage: Passage, mark: str) -> tuple[str, dict[int, InlineTag]]:
    """Its text with the one character `mark` for each tag, so that a place is a number; and the tags by place."""
    texts = [part if isinstance(part, str) else mark for part in passage]
    starts = zip(itertools.accumulate(map(len, texts), initial=0), passage, strict=False)
    return "".join(texts), {start: part for start, part in starts if isinstance(part, InlineTag)}
