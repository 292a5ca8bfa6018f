"""Numbers and times of day by their value, however each language writes them."""

import re
import unicodedata
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any, NamedTuple

from dragoman.text.words import is_unspaced

MINUS = "-−–"

_FORM = re.compile(r"(\d{1,3}(?P<group>[.,'’\s])(?:\d{2,3}(?P=group))*\d{3}|\d+)(?:(?!(?P=group))([.,])(\d+))?")
_TIME = re.compile(r"(\d{1,2})(?:[:.](\d\d))?(?:\s?([ap])\.?\s?m\.?)?", re.IGNORECASE)
_MYRIADS = dict(zip("百千万萬亿億兆백천만억조", (2, 3, 4, 4, 8, 8, 12, 2, 3, 4, 8, 12), strict=True))
_LARGEST_SPELT = 10**6


class Time(NamedTuple):
    hour: int  # from 0 to 24
    minute: int


def digits_of(numeral: str) -> str:
    return "".join(str(unicodedata.decimal(character)) for character in numeral if character.isdecimal())


def significant(numeral: str) -> str:
    return digits_of(numeral).strip("0")


def is_myriad(word: str) -> bool:
    """Chinese, Japanese and Korean count in ten thousands, so 1.5 million is 150万, with other digits."""
    return word[:1] in _MYRIADS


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


def time_of(text: str) -> Time | None:
    """The time that 7:30 PM, 19.30 or 19 would be."""
    if not (match := _TIME.fullmatch(text)):
        return None
    hour, minute = int(match[1]), int(match[2] or 0)
    if match[3] and hour <= 12:
        hour = hour % 12 + (12 if match[3].lower() == "p" else 0)
    return Time(hour, minute) if hour <= 24 and minute < 60 else None


def day_periods(time: Time, language: str) -> list[str]:
    """The words, such as "abends", that tell this time from the one twelve hours away."""
    from babel.dates import get_period_id

    if not (locale := _locale(language)):
        return []
    import datetime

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
    if not (digits.isdecimal() and len(digits) < 8 and int(digits) <= _LARGEST_SPELT and (rules := _rules(language))):
        return frozenset()
    found: set[str] = set()
    for purpose in (FormatPurpose.CARDINAL, FormatPurpose.ORDINAL):
        try:
            found.update(rules.format_number(int(numeral), purpose).text_by_ruleset.values())
        except (RbnfError, ValueError):  # the language has no such rules
            continue
    return frozenset(text.casefold().replace("\u00ad", "") for text in found)


def is_said(numeral: str, text: str, language: str) -> bool:
    """Whether the text has this number in words, or names the month that has it."""
    small = text.casefold()
    for words in spellings(numeral, language) | _month_names(numeral, language):
        is_spaced = not is_unspaced(words[0])
        if re.search(rf"(?<!\w){re.escape(words)}" if is_spaced else re.escape(words), small):
            return True
    return False


def minus_word(language: str) -> set[str]:
    """What the language says before a negative number."""
    positive, negative = spellings("7", language), spellings("-7", language)
    return {text.removesuffix(end).strip() for text in negative for end in positive if text.endswith(end)} - {""}


def _month_names(numeral: str, language: str) -> set[str]:
    """Some languages give a month by its number alone."""
    if not (numeral.isdecimal() and len(numeral) < 3 and 1 <= int(numeral) <= 12 and (locale := _locale(language))):
        return set()
    tables = (context[width] for context in locale.months.values() for width in ("wide", "abbreviated"))
    return {table[int(numeral)].casefold().rstrip(".") for table in tables}


@cache
def _decimal_points(language: str) -> str:
    from babel.numbers import get_decimal_symbol

    locale = _locale(language)
    return get_decimal_symbol(locale) if locale else ".,"


@cache
def _locale(language: str) -> Any:
    from babel import Locale, UnknownLocaleError

    try:
        return Locale.parse(language.replace("-", "_"))
    except (UnknownLocaleError, ValueError):
        return None


@cache
def _rules(language: str) -> Any:
    from unicode_rbnf import RbnfEngine

    language = language.partition("-")[0]
    return RbnfEngine.for_language(language) if language in RbnfEngine.get_supported_languages() else None
