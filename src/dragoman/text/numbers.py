"""Numbers and times of day by their value, however each language writes them."""

import datetime
import re
import unicodedata
from contextlib import suppress
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any, NamedTuple

from dragoman.text.words import is_unspaced

MINUS = "-−–"

_FORM = re.compile(r"(\d{1,3}(?P<group>[.,'’\s])(?:\d{2,3}(?P=group))*\d{3}|\d+)(?:(?!(?P=group))([.,])(\d+))?")
_THOUSANDS_OR_DECIMAL = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_TIME = re.compile(r"(\d{1,2})(?:[:.h](\d\d))?(?:\s?([ap])\.?\s?m\.?)?", re.IGNORECASE)
_POWERS = dict(zip("百千万萬亿億백천만억", (2, 3, 4, 4, 8, 8, 2, 3, 4, 8), strict=True))
_MYRIAD, _KOREAN_MYRIAD = re.compile("[百千]?[万萬亿億]"), re.compile("[백천]?[만억](?= ?\\w)")
_MAX_SPELT = 10**6


class Time(NamedTuple):
    hour: int  # from 0 to 24
    minute: int
    is_certain: bool  # a bare 7:30 may be in the evening


def digits_of(numeral: str) -> str:
    return "".join(str(unicodedata.decimal(character)) for character in numeral if character.isdecimal())


def myriad_at(text: str, language: str) -> str:
    """Chinese, Japanese and Korean count in ten thousands, so 1.5 million is 150万."""
    found = (_KOREAN_MYRIAD if language.startswith("ko") else _MYRIAD).match(text)
    return found[0] if found else ""


def same_in_myriads(source: str, written: str, languages: tuple[str, str]) -> bool:
    """One or both end in such a word. One that does not may be followed by "thousand" or "million"."""
    amounts, is_bare = [], []
    for text, language in zip((source, written), languages, strict=True):
        numeral = text.rstrip("".join(_POWERS))
        power = sum(_POWERS[character] for character in text[len(numeral) :])
        amounts.append({value.scaleb(power) for value in values(numeral, language)})
        is_bare.append(not power)
    first, second = (
        {value.scaleb(3 * n) for value in some for n in range(5 if bare else 1)}
        for some, bare in zip(amounts, is_bare, strict=True)
    )
    return not first.isdisjoint(second)


def values(numeral: str, language: str) -> set[Decimal]:
    """What it can mean in that language. None, if it is no number there; two for 1,500 if the language is unknown."""
    found = set()
    for point in _decimal_points(language):
        whole, _, fraction = numeral.partition(point)
        form = _FORM.fullmatch(whole)
        if form and not form[3] and (fraction.isdecimal() or point not in numeral):
            found.add(Decimal(f"{digits_of(whole)}.{digits_of(fraction)}"))
    return found


def same_value(source: str, written: str, languages: tuple[str, str]) -> bool:
    """Of two numerals without their signs. Zeros count, as in 007 and 2.50."""
    if source == written:
        return True
    if digits_of(source) != digits_of(written):
        return False
    if source.isdecimal() and (written.isdecimal() or len(source) == 4):  # a year has no separator
        return written.isdecimal()
    # A source may well follow the other convention, as English text in Europe does with 1,5.
    meant = values(source, languages[0]) or values(source, "")
    return len(meant) == 1 and meant <= values(written, languages[1])


def is_misread(numeral: str, languages: tuple[str, str]) -> bool:
    """Whether the same characters are another number in the target's language, as 1,247 is in French."""
    if not _THOUSANDS_OR_DECIMAL.fullmatch(numeral := numeral.lstrip(MINUS)):
        return False
    meant, read = (values(numeral, language) for language in languages)
    return meant.isdisjoint(read)


def with_its_value(numeral: str, languages: tuple[str, str]) -> str:
    """As it is, unless that would be misread. Then with the target's decimal point, or with no thousands separator."""
    if not is_misread(numeral, languages):
        return numeral
    separator, (source_point, target_point) = numeral[-4], map(_decimal_points, languages)
    return numeral.replace(separator, target_point if separator == source_point else "")


def time_of(text: str) -> Time | None:
    """The time that 7:30 PM, 19.30 or 19 would be."""
    if not (match := _TIME.fullmatch(text)):
        return None
    hour, minute = int(match[1]), int(match[2] or 0)
    if match[3] and hour <= 12:
        hour = hour % 12 + (12 if match[3].lower() == "p" else 0)
    return Time(hour, minute, bool(match[3]) or not 0 < hour <= 12) if hour <= 24 and minute < 60 else None


def day_periods(time: Time, language: str) -> list[str]:
    """The words, such as "abends", that tell this time from the one twelve hours away."""
    from babel.dates import get_period_id

    if not (locale := _locale(language)):
        return []

    def periods(hour: int) -> set[str]:
        return {get_period_id(datetime.time((hour + shift) % 24, 30), locale=locale) for shift in (-1, 0, 1)}

    ids = periods(time.hour) - periods(time.hour + 12) | {"pm" if 12 <= time.hour < 24 else "am"}
    tables = [table for context in locale.day_periods.values() for table in context.values()]
    names = {table[id].casefold() for table in tables for id in ids if id in table}
    return [name for name in names if not (name.isascii() and len(name) < 3)]


@lru_cache(4096)
def spellings(numeral: str, language: str) -> frozenset[str]:
    """A whole number in words, in every gender and case, by the Unicode locale data: zwei, zweite, zweiten."""
    from unicode_rbnf import FormatPurpose
    from unicode_rbnf.engine import RbnfError

    digits = numeral.removeprefix("-")
    if not (digits.isdecimal() and len(digits) < 8 and int(digits) <= _MAX_SPELT and (rules := _rules(language))):
        return frozenset()
    found: set[str] = set()
    for purpose in (FormatPurpose.CARDINAL, FormatPurpose.ORDINAL):
        with suppress(RbnfError, ValueError):  # the language has no such rules
            found.update(rules.format_number(int(numeral), purpose).text_by_ruleset.values())
    return frozenset(text.casefold().replace("\u00ad", "") for text in found)


def is_said(numeral: str, text: str, language: str) -> bool:
    """Whether the text has this number in words, or names the month that has it."""

    def has(words: str, within: str) -> bool:
        return bool(re.search(re.escape(words) if is_unspaced(words[0]) else rf"\b{re.escape(words)}\b", within))

    folded = text.casefold()
    in_words = any(has(words, folded) for words in spellings(numeral, language))
    return in_words or any(has(month, text) for month in _month_names(numeral, language))


def is_minus(word: str, language: str) -> bool:
    """Whether it is what the language says before a negative number."""
    return bool(word) and any(
        text.removeprefix(word.casefold()).strip() in spellings("7", language) for text in spellings("-7", language)
    )


def _month_names(numeral: str, language: str) -> set[str]:
    """Some languages give a month by its number alone."""
    if not (numeral.isdecimal() and len(numeral) < 3 and 1 <= int(numeral) <= 12 and (locale := _locale(language))):
        return set()
    tables = (context[width] for context in locale.months.values() for width in ("wide", "abbreviated"))
    return {table[int(numeral)].rstrip(".") for table in tables}


@cache
def _decimal_points(language: str) -> str:
    from babel.numbers import get_decimal_symbol

    locale = _locale(language)
    return get_decimal_symbol(locale) if locale else ".,"


def _locale(language: str) -> Any:
    from dragoman.text.languages import find_locale  # Babel is slow to import, and most numbers are simply copied

    return find_locale(language)


@cache
def _rules(language: str) -> Any:
    from unicode_rbnf import RbnfEngine

    language = language.partition("-")[0]
    return RbnfEngine.for_language(language) if language in RbnfEngine.get_supported_languages() else None
