"""Finding a source's number or time among the words of a translation, by its value."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dragoman.text import numbers
from dragoman.text.numbers import MINUS, Time
from dragoman.text.spans import LETTER
from dragoman.text.words import Word, key_of, split_words

_HALF_DAY = re.compile(r"\s?([ap])(?:\.\s?m\b\.?|m\b)", re.IGNORECASE)
_REMAINS = re.compile(r"\W{0,2}(?:[apm]\.|[pm]\b)", re.IGNORECASE)  # of an "a.m." that was garbled
_BEFORE_MINUTES = (":", "h", "時", "时", "点", "點", "시")


class Place(NamedTuple):
    """Words of the translation, and what they must be written as, unless they are right."""

    words: range
    text: str | None = None


class Numerals:
    """The words of a translation, with no text for those that are taken."""

    def __init__(self, words: Sequence[Word], languages: tuple[str, str]) -> None:
        self._words, self._languages = words, languages
        self._numerals = [index for index, word in enumerate(words) if word.text[:1].isdecimal()]

    def right(self, source: str, following: str) -> Place | None:
        """Where the same value stands. `following` is the source's next word."""
        negative, numeral = source[0] in MINUS, source.lstrip(MINUS)
        for is_same in (numeral.__eq__, lambda written: numbers.same_value(numeral, written, self._languages)):
            for index in self._numerals:
                if is_same(self._words[index].text) and (start := self._start(index, negative)) is not None:
                    return Place(range(start, index + 1))
        for index in self._numerals:
            is_rescaled = numbers.is_myriad(following) or numbers.is_myriad(self._text(index + 1))
            if is_rescaled and not negative and numbers.significant(self._text(index)) == numbers.significant(numeral):
                return Place(range(index, index + 1))
        return None

    def mended(self, source: str) -> Place | None:
        """Where the same digits stand with other separators or another sign; or the number, in words or as a time."""
        for index in self._numerals:
            if numbers.digits_of(self._text(index)) == numbers.digits_of(source):
                if self._text(index + 1) == ":" or self._text(index - 1) == ":":
                    continue
                return Place(range(index - 1 if self._is_signed(index) else index, index + 1), source)
        if (time := numbers.time_of(source)) and (place := self.time(time, surely=False)):
            return place
        # The word for 1 is an article too, so it proves nothing.
        spellings = numbers.spellings(source, self._languages[1]) if source.isdecimal() and int(source[:9]) > 1 else ()
        keys = [key_of(word.text) if word.text else "" for word in self._words]
        for spelling in sorted(spellings, key=lambda text: (-len(text), text)):
            sought = [key_of(word.text) for word in split_words(spelling)]
            for start in range(len(keys)):
                if keys[start : start + len(sought)] == sought:
                    return Place(range(start, start + len(sought)))
        return None

    def time(self, time: Time, surely: bool = True) -> Place | None:
        """Unless the source is `surely` a time, only what is plainly one will do."""
        everything = self._joined(0, len(self._words)).casefold()
        for words, hour, minute, half in self._times():
            if minute != time.minute or hour % 12 != time.hour % 12 or not (surely or half or len(words) > 1):
                continue
            if half:
                if (half == "p") == (12 <= time.hour < 24):
                    return Place(words)
            elif hour == time.hour or any(name in everything for name in numbers.day_periods(time, self._languages[1])):
                return Place(words)
            elif surely and not _REMAINS.match(
                self._joined(words.stop, words.stop + 4)
            ):  # it lost its "p.m.", and now reads as a time on the 24-hour clock
                written = self._joined(words.start, words.stop).lstrip()
                return Place(words, re.sub(r"\d+", str(time.hour), written, count=1))
        return None

    def _times(self) -> Iterator[tuple[range, int, int, str]]:
        """All that could be a time: its words, hour, minute, and "a" or "p" if it names its half of the day."""
        for index in self._numerals:
            hour, _, minute = self._text(index).partition(".")
            end = index + 1
            if not minute and self._text(end) in _BEFORE_MINUTES and self._text(end + 1).isdecimal():
                minute, end = self._text(end + 1), end + 2
            if not (hour + minute).isdecimal() or len(hour) > 2 or len(minute) > 2 or self._text(index - 1) == ":":
                continue
            half = _HALF_DAY.match(self._joined(end, end + 4))
            if half and half[0].strip() == "am" and not self._languages[1].startswith("en"):
                half = None  # um 7 am Montag
            if half:
                end += len(split_words(half[0].removesuffix(".")))
            yield range(index, end), int(hour), int(minute or 0), half[1].lower() if half else ""

    def _start(self, index: int, negative: bool) -> int | None:
        """Where the number begins, if it has the right sign."""
        if self._is_signed(index):
            return index - 1 if negative else None
        if negative:
            return index - 1 if self._text(index - 1).casefold() in numbers.minus_word(self._languages[1]) else None
        return index

    def _is_signed(self, index: int) -> bool:
        """Not so in 3-5, nor in COVID-19."""
        if not (self._text(index - 1) and self._text(index - 1) in MINUS and not self._words[index].space):
            return False
        return index == 1 or bool(self._words[index - 1].space) or not LETTER.match(self._text(index - 2)[-1:] or "0")

    def _joined(self, start: int, end: int) -> str:
        return "".join(word.space + word.text for word in self._words[start:end])

    def _text(self, index: int) -> str:
        return self._words[index].text if 0 <= index < len(self._words) else ""
