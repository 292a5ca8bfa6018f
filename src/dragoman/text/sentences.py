"""Sentence splitting, of a passage whose spans have been marked."""

import bisect
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import sentencex

from dragoman.text.alphabet import SENTENCE_ENDS
from dragoman.text.lines import pieces_of
from dragoman.text.masking import Span, role_of
from dragoman.text.passage import InlineTag, Part, flattened, joined
from dragoman.text.words import Word, is_unspaced, split_words, starts_of

SLOT = "\0"
"""The text of a word that is a tag. Every control character of the passage has become a tag itself."""

_SLOT_FOR_SPLITTER = "ǂ"  # a letter that no language takes for an initial
_LINE = re.compile(r"\S[^\t\n\v\f\r\x85\u2028\u2029]*")
# The marks of a quotation or a bracket, within which the splitter ends no sentence. An apostrophe is none.
_ENCLOSING = re.compile(r"""["“”„«»‹›「」『』《》()（）\[\]]|(?<!\w)['‘‚]|['’](?!\w)""")
_INNER_END = re.compile(rf"[{SENTENCE_ENDS}]\W*+\w")
_PARTNERS = dict(zip("\"'“„‘‚«»‹›「『《(（[", ('"', "'", "”", "“”", "’", "‘’", *"»«›‹」』》)）]"), strict=True))
_UNKNOWN_ENDS = re.compile("(?<!។ល)។(?!ល។)|[៕།༎᠃᙮꓿᱾꯫]")  # to the splitter. ។ល។ is Khmer for "etc."
# Between the columns of a table, as a program prints one. A few spaces before a small letter are a slip.
_GAP = re.compile(rf"(?<=\S)(?: {{4,}}+|   (?![a-z])|(?<=:) {{2,}}+|(?<={_SLOT_FOR_SPLITTER}) {{2,}}+)(?=\S)")
_WINDOW = 4000  # characters
_WIDE_SPACE = re.compile(r"[^\S\x00-\x7f]")  # between a capital and a full stop, one makes the splitter panic
_MONSIEUR = re.compile(r"(?<=\bM)\.")  # which the splitter takes for an end

T = TypeVar("T")


class Anchor(NamedTuple):
    """An inline tag, at or before the word with this index."""

    tag: InlineTag
    index: int  # type: ignore[assignment]
    space_before: bool
    space_after: bool

    @property
    def end(self) -> int:
        """The index of the first word after it."""
        return self.index + 1 if self.tag.kind == "word" else self.index


@dataclass(frozen=True)
class Sentence:
    """An open or a close among its anchors may have its partner in another sentence."""

    original: list[Part]
    words: list[Word]
    anchors: list[Anchor]
    margins: tuple[str, str]  # the spaces that lie before its first word and after its last, among its tags
    has_ending: bool = False  # what follows ends it: a mark that the model cannot read, a leader or a column
    is_piece: bool = False  # of one that was too long
    in_markup: bool = False  # HTML or the like was typed into its passage

    @cached_property
    def slots(self) -> dict[int, InlineTag]:
        """A slot is an inline tag that stands for a word. Here they are by their index."""
        return {anchor.index: anchor.tag for anchor in self.anchors if anchor.tag.kind == "word"}


def split_sentences(parts: Sequence[Part], language: str, begin: Callable[[Sentence], T | None]) -> list[Part | T]:
    """The parts, with `begin(sentence)` for each sentence. Where that is None, the sentence is cut further."""
    flat = _Flat(parts)
    ranges, loose = _sentences(flat.visible, language)
    if loose:
        flat = _Flat(flat.with_points(loose))
        ranges = [_stripped(flat.visible, *some) for some in ranges]
    result: list[Part | T] = []
    done = 0
    for sentence in filter(lambda some: some[0] < some[1], ranges):
        waiting = [sentence]
        while waiting:
            start, end = here = waiting.pop()
            first, last = flat.widened(start, end)
            short_enough = end - start < 20_000  # which spares building a hopeless one
            if short_enough and (begun := begin(flat.sentence(first, start, end, last, here != sentence))):
                result += [*flat.parts(done, first), begun]
                done = last
            else:
                waiting += reversed(pieces_of(flat.visible, start, end))
    return [*result, *flat.parts(done, len(flat.text))]


def with_parts(sentence: Sentence, parts: Sequence[Part]) -> Sentence:
    """The same sentence, in which more spans have been marked."""
    flat = _Flat(parts)
    marked = flat.sentence(0, *_stripped(flat.visible, 0, len(flat.text)), len(flat.text), sentence.is_piece)
    return replace(marked, has_ending=sentence.has_ending, in_markup=sentence.in_markup)


def sentence_ranges(text: str, language: str) -> list[tuple[int, int]]:
    """`language` is a tag, or empty if it is unknown."""
    return _sentences(text, language.partition("-")[0] or "en")[0]


def _sentences(text: str, language: str) -> tuple[list[tuple[int, int]], list[int]]:
    """Where each sentence lies; and each quotation mark or bracket whose partner is in another sentence."""
    text = _MONSIEUR.sub("_", text) if language == "fr" else text
    text = text if text.isascii() else _UNKNOWN_ENDS.sub("。", text)
    ranges, loose = [], list[int]()
    for line in _LINE.finditer(text):
        for start, end in itertools.pairwise([line.start(), *_boundaries(text, *line.span(), language), line.end()]):
            within = _within_quotations(text[start:end], language)
            for first, last in itertools.pairwise([start, *(start + cut for cut in within), end]):
                ranges.append(_stripped(text, first, last))
                loose += _unpaired(text, first, last) if within else ()
    return ranges, loose


def _within_quotations(sentence: str, language: str) -> list[int]:
    """The boundaries in a quotation of several sentences, of which a model would translate only one."""
    if not (_INNER_END.search(sentence) and _ENCLOSING.search(sentence)):
        return []
    bare = _ENCLOSING.sub(" ", sentence)
    cuts, is_cut = [], False
    for cut in _boundaries(bare, 0, len(bare), language):
        gap = len(bare[:cut].rstrip())
        between = sentence[gap:cut]
        # After a closing mark the sentence goes on, as in: "Who?" she asked. But not after a quotation that was cut.
        is_within = not between[:1].strip() and not sentence[cut].islower()
        if is_within or (is_cut and between.strip()):
            cuts.append(gap + len(between.rstrip("\"'“„‘‚«「『《(（[") if between[:1].isspace() else between))
        is_cut = is_within
    return cuts


def _unpaired(text: str, start: int, end: int) -> list[int]:
    waiting: list[int] = []
    for match in _ENCLOSING.finditer(text, start, end):
        if waiting and match[0] in _PARTNERS.get(text[waiting[-1]], ""):
            waiting.pop()
        else:
            waiting.append(match.start())
    return waiting


def _stripped(text: str, start: int, end: int) -> tuple[int, int]:
    some = text[start:end]
    return start + len(some) - len(some.lstrip()), start + len(some.rstrip())


def _boundaries(text: str, start: int, end: int, language: str) -> Iterator[int]:
    """Where each sentence but the first begins. The splitter's time grows faster than its text, so it gets windows."""
    while True:
        window, position, last = _WIDE_SPACE.sub(" ", text[start : min(start + _WINDOW, end)]), 0, 0
        for sentence in filter(None, map(str.strip, sentencex.segment(language, window))):
            found = window.index(sentence, position)
            if position:
                yield start + (last := found)
            position = found + len(sentence)
        if start + _WINDOW >= end:
            return
        start += max(last, _WINDOW // 2)


class _Flat:
    """The passage with one character for each tag, so that a place in it is a number."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.text, self.tags = flattened(parts, SLOT)
        self.places, self.partners, opens = list(self.tags), {}, []
        for place, tag in self.tags.items():
            if tag.kind == "open":
                opens.append(place)
            elif tag.kind == "close" and opens:
                self.partners[place], self.partners[opens[-1]] = opens[-1], place
                opens.pop()
        self.has_markup = any(role_of(tag) == "markup" for tag in self.tags.values())
        # Within one HTML element, a line break is only a space.
        first, last = len(self.text) - len(self.text.lstrip()), len(self.text.rstrip()) - 1
        wrapped = self.partners.get(first) == last and role_of(self.tags[first]) == "markup"
        self.visible = "".join(_visible(part, wrapped) for part in parts)
        if not self.has_markup:
            spaces, letters = self.text.replace(SLOT, _SLOT_FOR_SPLITTER), list(self.visible)
            for gap in _GAP.finditer(spaces):
                if len(gap[0]) > 2 or spaces[gap.start() - 1] == ":" or self._is_option(gap.start() - 1):
                    letters[gap.start()] = "\t"
            self.visible = "".join(letters)

    def _is_option(self, place: int) -> bool:
        return place in self.tags and self.tags[place].text.startswith(("-", "\\")) and not role_of(self.tags[place])

    def with_points(self, places: Iterable[int]) -> list[Part]:
        """The parts, with a point for the mark at each of these places."""
        marks = {place: Span("point", None, self.text[place], self.text[place]) for place in places}
        tags = marks | self.tags
        return joined(tags.get(place, character) for place, character in enumerate(self.text))

    def parts(self, start: int, end: int) -> list[Part]:
        parts: list[Part] = []
        for place in self._places(start, end):
            parts += self.text[start:place], self.tags[place]
            start = place + 1
        return joined([*parts, self.text[start:end]])

    def widened(self, start: int, end: int) -> tuple[int, int]:
        """Takes in the opens just before a sentence and the closes just after it, if their partners are within."""
        first, last = start, end
        for place in itertools.takewhile(lambda i: self.visible[i].isspace(), range(start - 1, -1, -1)):
            first = place if start <= self.partners.get(place, -1) < end else first
        for place in itertools.takewhile(lambda i: self.visible[i].isspace(), range(end, len(self.text))):
            last = place + 1 if start <= self.partners.get(place, -1) < end else last
        return first, last

    def sentence(self, first: int, start: int, end: int, last: int, is_piece: bool) -> Sentence:
        text, offsets, done = "", [], start
        for place in (places := self._places(first, last)):
            if start <= place < end:
                text, done = text + self.text[done:place], place + 1
            offsets.append(len(text) if place < end else end)
            if self.tags[place].kind == "word":
                text += SLOT
            elif start <= place < end and is_symbol(self.tags[place]):
                text = _bridged(text, self.visible[done])
            elif start <= place < end - 1 and self._parts_words(place):
                text += " "
        words = split_words(text + self.text[done:end])
        starts = list(starts_of(words))
        ends = [begin + len(word.text) for begin, word in zip(starts, words, strict=True)]
        anchors = []
        for place, offset in zip(places, offsets, strict=True):
            tag = self.tags[place]
            # Within a word, an open moves to its start, and anything else to its end.
            index = bisect.bisect(ends, offset) if tag.kind in ("open", "word") else bisect.bisect_left(starts, offset)
            anchors.append(
                Anchor(tag, index, self.text[place - 1 : place].isspace(), self.text[place + 1 : place + 2].isspace())
            )
        lead, trail = (self.text[a:b].replace(SLOT, "") for a, b in ((first, start), (end, last)))
        has_ending = self._has_ending(end, last)
        return Sentence(self.parts(first, last), words, anchors, (lead, trail), has_ending, is_piece, self.has_markup)

    def _parts_words(self, place: int) -> bool:
        """Where one pair ends and the next begins between letters, as in <del>red</del><ins>blue</ins>."""
        kinds = [self.tags[near].kind if near in self.tags else "" for near in (place, place + 1)]
        left, right = self.text[max(place - 2, 0) : place], self.text[place + 2 : place + 4]
        return (
            kinds == ["close", "open"]
            and len(left + right) == 4
            and (left + right).isalpha()
            and not is_unspaced(left[-1])
        )

    def _has_ending(self, end: int, last: int) -> bool:
        following = self.tags.get(end)
        if following and following.kind == "point" and following.text in set(SENTENCE_ENDS):
            return True
        is_cell = self.visible[last : last + 1] == "\t" or role_of(self.tags.get(last, "")) == "layout"
        return is_cell and self.visible[end - 1] not in SENTENCE_ENDS

    def _places(self, start: int, end: int) -> list[int]:
        return self.places[bisect.bisect_left(self.places, start) : bisect.bisect_left(self.places, end)]


def is_symbol(tag: InlineTag) -> bool:
    """A point that a reader sees, such as an emoji."""
    return isinstance(tag, Span) and tag.kind == "point" and not tag.role


def _bridged(text: str, following: str) -> str:
    """Taking a symbol out must not join two words, nor part a word from its comma."""
    if text[-1:].isalnum() and following.isalnum() and not is_unspaced(following):
        return text + " "
    return text if following.isalnum() or following.isspace() else text.rstrip()


def _visible(part: Part, wrapped: bool) -> str:
    if isinstance(part, str):
        return re.sub(r"\s", " ", part) if wrapped else part
    if role_of(part) == "number":  # the full stop of an ordinal ends no sentence
        return "1"
    return _SLOT_FOR_SPLITTER if part.kind == "word" else "\n" if getattr(part, "breaks", False) else " "
