"""What the model wrote for a draft, word by word: cleared of loops and junk, and with its slots found."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from dragoman.text.protect import role_of
from dragoman.text.sentences import Spot
from dragoman.text.spans import PLACEHOLDER, TAG
from dragoman.text.words import key_of, split_words, starts_of
from dragoman.translator.drafts import Draft
from dragoman.translator.loops import looping, unlooped
from dragoman.translator.searcher import Found

_JUNK = re.compile("<unk>|[\ufffd\u2047]")
_CONTROL = re.compile("[\0-\x1f\x7f-\x9f]")


@dataclass
class Written:
    """A word of a translation."""

    space: str  # before it
    text: str
    rows: Sequence[int]  # the model's own words that it comes from
    spot: Spot | None = None  # the slot that it fills


class Reading:
    def __init__(self, draft: Draft, found: Found, verbatim: bool = False) -> None:
        self.draft, self.found = draft, found
        self.raw = split_words(found.text)
        self.words = [Written(space, text, [row]) for row, (space, text) in enumerate(self.raw)]
        self.looped, self.lost = False, list[Spot]()
        if not verbatim and draft.ids:
            self._clear()

    def _clear(self) -> None:
        draft = self.draft
        self._drop(self._invented())
        self.looped = self._stop_loops()
        slots = [spot for spot in draft.sentence.spots if spot.code.kind == "word"]
        # The longest first, or a term could be found within another.
        self.lost = sorted(slots, key=lambda spot: -len(self._sought(spot)))
        for spot in self.lost.copy():
            if place := self._search(self._sought(spot)):
                self.fill(place, spot)
        for spot in slots:
            while spot.code not in draft.shown and (spare := self._search(self._sought(spot))):
                self._drop(set(spare))
        self._drop({i for i, word in enumerate(self.words) if not word.spot and _CONTROL.match(word.text)})
        if draft.sentence.has_ending and self.words and self.words[-1].text in (".", "。"):
            self.words.pop()

    @property
    def is_copy(self) -> bool:
        """Whether the sentence can stand as it was, or must, for want of any translation."""
        has_terms = any(role_of(spot.code) == "term" for spot in self.draft.sentence.spots)
        return not self.words or (not has_terms and self.found.text == self.draft.text)

    def unused_terms(self) -> list[Spot]:
        """Those that the model read, and did not write."""
        return [spot for spot in self.lost if spot.code in self.draft.shown and role_of(spot.code) == "term"]

    def fill(self, place: range, spot: Spot) -> None:
        """These words become a slot's. A number keeps the separators of its new language."""
        first, *_ = words = self.words[place.start : place.stop]
        own = spot.code in self.draft.shown and role_of(spot.code) == "number"
        rows = [row for word in words for row in word.rows]
        self.words[place.start : place.stop] = [Written(first.space, first.text if own else spot.code.text, rows, spot)]
        self.lost.remove(spot)

    def number_changed(self) -> bool:
        """A single digit may become a word, and a word a number."""
        source = Counter(key_of(word.text) for word in self.draft.sentence.words if word.text[0].isdecimal())
        target = Counter(key_of(word.text) for word in self.words if not word.spot and word.text[0].isdecimal())
        missing = source - target
        return any(len(number) > 1 for number in missing) or bool(missing and target - source)

    def _invented(self) -> set[int]:
        """No placeholder ever reaches the model, nor any tag, so one that it writes would be one too many."""
        junk: set[int] = set()
        has_signs = any(spot.code.text[:1] == "%" for spot in self.draft.sentence.spots)
        for pattern in (_JUNK, PLACEHOLDER, *[TAG] * self.draft.sentence.among_tags):
            for match in pattern.finditer(self.found.text):
                is_percentage = match[0][0] == "%" and match[0][1:].isdecimal() and not has_signs  # in Turkish
                if not (is_percentage or match[0] in self.draft.text):
                    junk.update(range(*match.span()))
        return {row for row, start in enumerate(starts_of(self.raw if junk else ())) if start in junk}

    def _stop_loops(self) -> bool:
        before = [word.text for word in self.words]
        keys = list(map(key_of, before))
        if len(set(keys)) < len(keys):
            whole = keys[:-1] if self.found.capped else keys  # the cap may have fallen within a word
            cut = looping(whole, [key_of(word.text) for word in self.draft.sentence.words])
            self._drop(cut | {len(whole)} if len(whole) - 1 in cut else cut)
        for word in self.words:
            word.text = unlooped(word.text, self.draft.text)
        return [word.text for word in self.words] != before

    def _sought(self, spot: Spot) -> list[str]:
        text = spot.code.text if spot.code in self.draft.shown else self.draft.units[spot.index]
        return [key_of(word.text) for word in split_words(text)]

    def _search(self, keys: list[str]) -> range | None:
        own = ["" if word.spot else key_of(word.text) for word in self.words] if keys else []
        starts = (start for start, key in enumerate(own) if key == keys[0] and own[start : start + len(keys)] == keys)
        return next((range(start, start + len(keys)) for start in starts), None)

    def _drop(self, indices: set[int]) -> None:
        kept, space = [], ""
        for index, word in enumerate(self.words):
            if index in indices:
                space = space or word.space
            else:
                word.space = word.space or (space if word.text[:1].isalnum() else "")
                kept.append(word)
                space = ""
        self.words = kept
