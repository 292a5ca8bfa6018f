"""Finding a source's number or time among the words of a translation, by its value."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from dragoman.text import numbers
from dragoman.text.numbers import MINUS, Time
from dragoman.text.spans import SIGN
from dragoman.text.words import Word, key_of, keys_of, split_words

_HALF_DAY = re.compile(r"\s?([ap])(?:\.\s?m\b\.?|m\b)", re.IGNORECASE)
_REMAINS = re.compile(r"\W{0,2}(?:[apm]\.|[pm]\b)", re.IGNORECASE)  # of an "a.m." that was garbled
_BEFORE_MINUTES = (":", "h", "時", "时", "点", "點", "시")


class Place(NamedTuple):
    """Words of the translation, and what they must be written as, unless they are right."""

    words: range
    text: str | None = None


class _Written(NamedTuple):
    """What could be a time."""

    words: range
    hour: int
    minute: int | None
    half: str  # "a" or "p", if it names its half of the day


class Numerals:
    """Among the `words`, but for those that other slots have `taken`."""

    def __init__(self, words: Sequence[Word], taken: Collection[int], languages: tuple[str, str]) -> None:
        self._words, self._taken, self._languages = words, taken, languages
        self._numerals = [i for i, word in enumerate(words) if word.text[:1].isdecimal() and i not in taken]

    def right(self, source: str, before: str) -> Place | None:
        """Where the same value stands. `before` is the source's word before it, which may be a dash or say minus."""
        negative, numeral = source[0] in MINUS, source.lstrip(MINUS)
        starts = {index: self._start(index, negative, before) for index in self._numerals}
        places = [(start, index, self._myriad(index)) for index, start in starts.items() if start is not None]
        is_scaled = not numeral[-1].isdecimal()
        for start, index, myriad in sorted(places, key=lambda place: self._text(place[1]) != numeral):
            is_same = numbers.same_in_myriads if is_scaled or myriad else numbers.same_value
            if is_same(numeral, self._text(index) + myriad, self._languages):
                return Place(range(start, index + 1 + len(myriad)))
        return None

    def repaired(self, source: str) -> Place | None:
        """Where the same digits stand with other separators or without their sign; or the number in words."""
        negative = source[0] in MINUS
        for index in self._numerals if source[-1].isdecimal() else ():
            is_time = ":" in (self._text(index - 1), self._text(index + 1))
            if numbers.digits_of(self._text(index)) != numbers.digits_of(source) or is_time or self._myriad(index):
                continue
            text = numbers.with_its_value(source, self._languages)
            if negative:
                return Place(range(index - 1 if self._follows_dash(index) else index, index + 1), text)
            if not self._is_signed(index):  # a sign that the model added may stand for "below zero"
                return Place(range(index, index + 1), text)
        # The word for 1 is an article too, so it proves nothing.
        return self._spelt(source) if source.isdecimal() and int(source[:9]) > 1 else None

    def time(self, time: Time, plainly: bool = False) -> Place | None:
        """Where it stands on either clock. With `plainly`, it must have minutes or its half of the day."""
        everything = self._joined(0, len(self._words)).casefold()
        for words, hour, minute, half in self._times(time):
            if half:
                is_right = not time.is_certain or (half == "p") == (12 <= time.hour < 24)
            elif hour == time.hour:
                is_right = minute is not None or not plainly
            else:
                is_right = not plainly and any(n in everything for n in numbers.day_periods(time, self._languages[1]))
            if is_right:
                return Place(words)
        return None

    def repaired_time(self, time: Time) -> Place | None:
        """Where it has lost its "p.m.", and so reads as another time on the 24-hour clock."""
        found = [written for written in self._times(time) if not written.half]
        if not time.is_certain or len(found) != 1:
            return None
        words, _, minute, _ = found[0]
        # A lone hour looks like any other number.
        is_plain = minute is not None or [word.text for word in self._words].count(self._text(words.start)) == 1
        if not is_plain or _REMAINS.match(self._joined(words.stop, words.stop + 4)):
            return None
        return Place(words, re.sub(r"\d+", str(time.hour), self._joined(words.start, words.stop).lstrip(), count=1))

    def _times(self, time: Time) -> Iterator[_Written]:
        """Those that are this time or twelve hours from it."""
        for index in self._numerals:
            hour, _, minute = self._text(index).partition(".")
            end = index + 1
            if not minute and self._text(end) in _BEFORE_MINUTES and end + 1 in self._numerals:
                minute, end = self._text(end + 1), end + 2
            if not (hour + minute).isdecimal() or len(hour) > 2 or len(minute) > 2 or self._text(index - 1) == ":":
                continue
            half = _HALF_DAY.match(self._joined(end, end + 4))
            if half and half[0].strip() == "am" and not self._languages[1].startswith("en"):
                half = None  # um 7 am Montag
            if half:
                end += len(split_words(half[0].removesuffix(".")))
            is_free = not any(place in self._taken for place in range(index, end))
            if is_free and (int(hour) % 12, int(minute or 0)) == (time.hour % 12, time.minute):
                yield _Written(
                    range(index, end), int(hour), int(minute) if minute else None, half[1].lower() if half else ""
                )

    def _spelt(self, numeral: str) -> Place | None:
        keys = ["" if index in self._taken else key_of(word.text) for index, word in enumerate(self._words)]
        for spelling in sorted(numbers.spellings(numeral, self._languages[1]), key=lambda text: (-len(text), text)):
            sought = keys_of(spelling)
            for start in (start for start in range(len(keys)) if keys[start : start + len(sought)] == sought):
                # Twenty is not in twenty-five, nor 五 in 五十.
                beside = self._text(start - 1), self._text(start + len(sought))
                if not any(text == "-" or (len(text) == 1 and unicodedata.numeric(text, 0)) for text in beside):
                    return Place(range(start, start + len(sought)))
        return None

    def _start(self, index: int, negative: bool, before: str) -> int | None:
        """Where the number begins, if it has the right sign."""
        if self._is_signed(index):
            if negative:
                return index - 1
            return index if before and (before in MINUS or numbers.is_minus(before, self._languages[0])) else None
        if negative:
            return index - 1 if numbers.is_minus(self._text(index - 1), self._languages[1]) else None
        return index

    def _follows_dash(self, index: int) -> bool:
        dash = self._text(index - 1)
        return bool(dash) and dash in MINUS and not self._words[index].space and index - 1 not in self._taken

    def _is_signed(self, index: int) -> bool:
        if not self._follows_dash(index):
            return False
        text = self._joined(max(index - 4, 0), index)
        return bool(SIGN.match(text, len(text) - 1))

    def _myriad(self, index: int) -> str:
        return numbers.myriad_at(self._joined(index + 1, index + 3), self._languages[1])

    def _joined(self, start: int, end: int) -> str:
        return "".join(word.space + word.text for word in self._words[start:end])

    def _text(self, index: int) -> str:
        return self._words[index].text if 0 <= index < len(self._words) else ""
