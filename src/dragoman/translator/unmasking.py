"""Unmasking: what the model wrote, word by word, cleared of junk and repetition, and with each slot found again.

A slot that was masked is found by its placeholder. One that was shown is found by its spelling or its value, and a
term in any of its forms.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Sequence

from dragoman.text.format_strings import reserved_signs
from dragoman.text.glossary import Term, places_of
from dragoman.text.lexicon import IDENTIFIER, kind_of
from dragoman.text.masking import Span, role_of, source_of, term_of
from dragoman.text.numbers import is_misread, time_of
from dragoman.text.sentences import SLOT, Anchor, Sentence
from dragoman.text.spans import TAG, specifier_pattern
from dragoman.text.words import Word, is_unspaced, key_of, keys_of, split_words, starts_of
from dragoman.translator.messages import arguments
from dragoman.translator.numerals import Numerals, Place
from dragoman.translator.qa_checks import MAY_BE_JUNK, is_spelling
from dragoman.translator.repetition import repeated_words, without_stutter
from dragoman.translator.state import Candidate, Model, SourceSegment, TargetWord

BY_VALUE = ("number", "time")
"""The roles of the spans that may come back in another form."""

BROKEN_LETTER = re.compile("<unk>|[\ufffd\u2047]")
_CONTROL = re.compile("[\0-\x1f\x7f-\x9f]")
_PERCENTAGE = re.compile(r"%(?:\d+(?!\$)|\w['’])")


def unmask(candidate: Candidate, model: Model) -> None:
    """Set the candidate's `words`, and the slots that are `lost`."""
    split_target(candidate)
    _drop(candidate, _invented_markup(candidate))
    _cut_repetition(candidate)
    _find_slots(candidate, model)
    _clean(candidate)
    has_terms = any(role_of(tag) == "term" for tag in candidate.sentence.slots.values())
    candidate.is_copy = not candidate.words or (candidate.text == candidate.segment.text and not has_terms)


def split_source(segment: SourceSegment, model: Model) -> None:
    """Give a plain segment its words after all. A recording has none."""
    words = split_words(segment.text) if model.source_kind.is_text else []
    segment.sentence = Sentence([segment.text], words, [], ("", ""))
    segment.masked_words = [word.text for word in words]


def split_target(candidate: Candidate) -> None:
    candidate.words = [TargetWord(space, text, [row]) for row, (space, text) in enumerate(split_words(candidate.text))]
    candidate.written = [word.text for word in candidate.words]


def fill(candidate: Candidate, place: range, anchor: Anchor, text: str | None) -> None:
    """These words become a lost slot's, and are written as `text`, or else as the model wrote them."""
    first, *others = words = candidate.words[place.start : place.stop]
    tag = anchor.tag
    if not isinstance(tag, Span) or (tag.source != tag.text and not tag.term):  # a document's own tag, or a sample
        text = tag.text
    elif not text:
        text = first.text + "".join(word.space + word.text for word in others)
    slot = TargetWord(first.space, text, [row for word in words for row in word.rows], anchor)
    candidate.words = [*candidate.words[: place.start], slot, *candidate.words[place.stop :]]
    candidate.lost = [other for other in candidate.lost if other != anchor]


def lost_terms(candidate: Candidate) -> list[Anchor]:
    """Those that the model read and did not write."""
    return [anchor for anchor in candidate.lost if anchor.tag in candidate.segment.shown and term_of(anchor.tag)]


def uninflected_terms(words: Iterable[TargetWord]) -> list[str]:
    """Those that stand as they are listed, though their source is inflected. Chinese has no other form."""
    terms = ((word.text, term_of(word.anchor.tag)) for word in words if word.anchor)
    listed = (text for text, term in terms if term and term.is_inflected and keys_of(text) == keys_of(term.target))
    return [text for text in listed if not is_unspaced(text[-1])]


def misread_numbers(words: Iterable[TargetWord], model: Model) -> list[str]:
    """Those that stand as in the source, and so mean something else. They may be coordinates or a section, and stay."""
    numbers = ((word.text, word.anchor.tag) for word in words if word.anchor and role_of(word.anchor.tag) == "number")
    return [text for text, tag in numbers if text == source_of(tag) and is_misread(text, model.languages)]


def is_out_of_order(candidate: Candidate, items: Iterable[TargetWord | Anchor]) -> bool:
    """Whether format specifiers such as %s and %d, in this order, would get each other's arguments."""
    segment, own = candidate.segment, candidate.sentence.anchors
    if segment.may_reorder or len(own) < 2:
        return False
    anchors = (item.anchor if isinstance(item, TargetWord) else item for item in items)
    written = arguments([anchor.tag for anchor in anchors if anchor], segment.formats)
    return written != [anchor.tag for anchor in own if anchor.tag in written]


def source_without_slots(candidate: Candidate) -> str:
    """What the model read, for the QA checks."""
    sentence = candidate.sentence
    pairs = enumerate(zip(sentence.words, candidate.segment.masked_words, strict=True))
    return "".join(word.space + (" " if index in sentence.slots else masked) for index, (word, masked) in pairs)


def without_slots(words: Sequence[TargetWord]) -> str:
    return "".join(word.space + (" " if word.anchor else word.text) for word in words)


def _invented_markup(candidate: Candidate) -> set[int]:
    """No format specifier ever reaches the model, nor any tag, so one that it writes would be one too many."""
    segment, text, junk = candidate.segment, candidate.text, set[int]()
    if not MAY_BE_JUNK.search(text):
        return junk
    signs = {anchor.tag.text[:1] for anchor in candidate.sentence.anchors if anchor.tag not in segment.shown}
    patterns = [BROKEN_LETTER, specifier_pattern(), *([TAG] if candidate.sentence.in_markup else [])]
    for pattern in patterns:
        for match in pattern.finditer(text):
            # $5 and $CA are money, %50 is a percentage in Turkish, and so is the % before d'entre in French.
            is_markup = match[0][-1] in "}>" or pattern is BROKEN_LETTER
            is_specifier = match[0][0] == "%" and not _PERCENTAGE.match(text, match.start())
            if (is_markup or is_specifier or match[0][0] in signs) and match[0] not in segment.text:
                junk.update(range(*match.span()))
    return {row for row, start in enumerate(starts_of(split_words(text))) if start in junk} if junk else junk


def _cut_repetition(candidate: Candidate) -> None:
    before = [word.text for word in candidate.words]
    keys = list(map(key_of, before))
    if len(set(keys)) < len(keys):
        whole = keys[:-1] if candidate.capped else keys  # the cap may have fallen within a word
        cut = repeated_words(whole, [key_of(word.text) for word in candidate.sentence.words])
        _drop(candidate, cut | {len(whole)} if len(whole) - 1 in cut else cut)
    for word in candidate.words:
        word.text = without_stutter(word.text, candidate.segment.text)
    candidate.repetition_cut = [word.text for word in candidate.words] != before


def _find_slots(candidate: Candidate, model: Model) -> None:
    shown, anchors = candidate.segment.shown, candidate.sentence.anchors
    sought = {anchor: _keys(candidate.segment, anchor) for anchor in anchors if anchor.tag.kind == "word"}
    numbers = {anchor for anchor in sought if anchor.tag in shown and role_of(anchor.tag) in BY_VALUE}
    # The longest first, or a term could be found within another.
    candidate.lost = sorted(sought, key=lambda anchor: -len(sought[anchor]))
    # Names and placeholders go before terms, or a term could be found in valve.txt.
    _find_as_spelt(
        candidate, {a: keys for a, keys in sought.items() if a.tag not in shown or role_of(a.tag) == "name"}, model
    )
    _find_terms(candidate, model)
    # A term that is left is in the wrong case, if anywhere. That makes another word of all but a name.
    others = (a for a in sought if a not in numbers and ((term := term_of(a.tag)) is None or _is_name(term)))
    _find_as_spelt(candidate, {anchor: sought[anchor] for anchor in others}, model)
    for anchor, keys in sought.items():
        while anchor.tag not in shown and (spare := _find(candidate.words, keys)):  # a placeholder written twice
            _drop(candidate, spare)
    # The numbers that are right come first, so that repairing another cannot take their words.
    for find in (_right_number, _repaired_number):
        for anchor in filter(numbers.__contains__, candidate.lost):
            taken = {index for index, word in enumerate(candidate.words) if word.anchor}
            words = [Word(word.space, word.text) for word in candidate.words]
            if place := find(Numerals(words, taken, model.languages), candidate.sentence, anchor):
                fill(candidate, place.words, anchor, place.text)


def _find_as_spelt(candidate: Candidate, sought: dict[Anchor, list[str]], model: Model) -> None:
    for anchor in filter(sought.__contains__, candidate.lost):
        if place := _place_of(candidate, anchor, sought[anchor], model):
            fill(candidate, place.words, anchor, place.text)


def _find_terms(candidate: Candidate, model: Model) -> None:
    """They stay as the model wrote them. Of two in one compound the last gets the word, and the other needs none."""
    terms = {anchor: term for anchor in lost_terms(candidate) if (term := term_of(anchor.tag))}
    if not terms:
        return
    words = [Word(word.space, SLOT if word.anchor else word.text) for word in candidate.words]
    starts, text = list(starts_of(words)), "".join(map("".join, words))
    places = zip(terms, places_of(list(terms.values()), text, model.languages[1]), strict=True)
    found = {anchor: place for anchor, place in places if place}
    free = len(words)
    for anchor in sorted(found, key=lambda anchor: -found[anchor].start):  # from the right, as words merge
        first, last = bisect_right(starts, found[anchor].start) - 1, bisect_left(starts, found[anchor].stop)
        if last <= free:
            fill(candidate, range(first, last), anchor, None)
            free = first
    candidate.lost = [anchor for anchor in candidate.lost if anchor not in found]


def _is_name(term: Term) -> bool:
    return term.is_fixed or not term.target[1:].islower()


def _keys(segment: SourceSegment, anchor: Anchor) -> list[str]:
    """Of the words that the model should have written for a slot."""
    return keys_of(anchor.tag.text if anchor.tag in segment.shown else segment.masked_words[anchor.index])


def _place_of(candidate: Candidate, anchor: Anchor, keys: list[str], model: Model) -> Place | None:
    text, role = anchor.tag.text, role_of(anchor.tag) if anchor.tag in candidate.segment.shown else ""
    if role in ("identifier", "name") and (place := _find_spelling(candidate.words, text, model)):
        return Place(place)
    # In other letter case it is still the same, but "IN" is not "in".
    if role == "identifier" and kind_of(text) == "acronym" and len(text) < 4:
        return None
    place = _find(candidate.words, keys)
    return Place(place, text) if place else None


def _find(words: Sequence[TargetWord], keys: list[str]) -> range | None:
    """Where these words stand, in any case, outside the slots that have been found."""
    own = ["" if word.anchor else key_of(word.text) for word in words] if keys else []
    starts = (start for start, key in enumerate(own) if key == keys[0] and own[start : start + len(keys)] == keys)
    return next((range(start, start + len(keys)) for start in starts), None)


def _find_spelling(words: Sequence[TargetWord], text: str, model: Model) -> range | None:
    """Where it stands as it is or, if it is an identifier or a formula, as the corpus would write it."""
    sought = split_words(text)
    may_differ = bool(IDENTIFIER.fullmatch(text)) or text.startswith("=")

    def is_same(own: Word, word: TargetWord, first: bool) -> bool:
        if word.anchor or not (first or bool(own.space) == bool(word.space)):
            return False
        return own.text == word.text or (may_differ and len(own.text) > 1 and is_spelling(own.text, word.text, model))

    for start in range(len(words) - len(sought) + 1):
        if all(is_same(own, words[start + i], not i) for i, own in enumerate(sought)):
            return range(start, start + len(sought))
    return None


def _right_number(numerals: Numerals, sentence: Sentence, anchor: Anchor) -> Place | None:
    text = source_of(anchor.tag)
    if role_of(anchor.tag) == "time":
        return numerals.time(time) if (time := time_of(text)) else None
    return numerals.right(text, sentence.words[anchor.index - 1].text if anchor.index else "")


def _repaired_number(numerals: Numerals, sentence: Sentence, anchor: Anchor) -> Place | None:
    text = source_of(anchor.tag)
    if not (time := time_of(text)):
        return numerals.repaired(text)
    before, after = (sentence.slots.get(anchor.index + step, "") for step in (-2, 2))
    # In "from 7 to 9 p.m." both are in the evening, and one alone may not be moved to the other clock.
    end = time_of(source_of(after)) if role_of(after) == "time" else None
    is_evening = end and end.hour > 12 and not time.is_certain
    if is_evening and (place := numerals.time(time._replace(hour=time.hour + 12))):
        return place
    if role_of(anchor.tag) == "time":
        return None if role_of(before) in BY_VALUE else numerals.repaired_time(time)
    return numerals.repaired(text) or numerals.time(time, plainly=True)


def _clean(candidate: Candidate) -> None:
    """Drop spare placeholders and a doubled full stop, and escape the signs that a program's format reserves."""
    escapes, junk = reserved_signs(candidate.segment.formats), set()
    for index, word in enumerate(candidate.words):
        if word.anchor:
            continue
        if _CONTROL.match(word.text) or escapes.get(word.text) == "":
            junk.add(index)
        word.text = escapes.get(word.text, word.text)
    _drop(candidate, junk)
    if candidate.sentence.has_ending and candidate.words and candidate.words[-1].text in (".", "。"):
        candidate.words = candidate.words[:-1]


def _drop(candidate: Candidate, indices: Collection[int]) -> None:
    """A word that goes leaves its space to the next, unless that is a mark."""
    if not indices:
        return
    kept, space = [], ""
    for index, word in enumerate(candidate.words):
        if index in indices:
            space = space or word.space
        else:
            word.space = word.space or (space if word.text[:1].isalnum() else "")
            kept.append(word)
            space = ""
    candidate.words = kept
