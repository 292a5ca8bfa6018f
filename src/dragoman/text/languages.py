"""Recognise a language by its code or its name, from the Unicode locale data."""

import re
import unicodedata
from collections import Counter
from functools import cache

from babel import Locale, UnknownLocaleError
from babel.core import get_global

WIDELY_USED = ("en", "de", "fr", "es", "pt", "it", "nl", "pl", "tr", "ru", "uk", "ar", "zh", "ja", "ko")
"""The languages in which the names of languages are understood."""

TAG = re.compile(r"([a-z]{2,3})(?:[-_]([a-z]{4}))?(?:[-_]([a-z]{2}|\d{3}))?", re.ASCII | re.IGNORECASE)
"""A language, then perhaps a script and a region: en, deu, pt-BR, zh_Hans."""

_FEWEST_USES = 5  # of a letter. With fewer, it is in a foreign name such as Åland
_MIXED_SCRIPTS = {
    "Hans": ("CJK",),
    "Hant": ("CJK",),
    "Jpan": ("CJK", "HIRAGANA", "KATAKANA"),
    "Kore": ("CJK", "HANGUL"),
}


def language_tag(label: str) -> str | None:
    """The tag of the language that a label names: `en` for en, ENG, English, anglais or 英语."""
    if parts := TAG.fullmatch(label):
        code, script, region = parts[1].lower(), parts[2], parts[3]
        if code in _codes():
            return "-".join(filter(None, [_codes()[code], script and script.title(), region and region.upper()]))
    return _names().get(_fold(label))


def language_of(label: str) -> str:
    """What two labels share when they mean one language: `zh` for both zh-Hans and Chinese."""
    return (language_tag(label) or label.casefold()).replace("_", "-").partition("-")[0]


def scripts_of(label: str) -> tuple[str, ...]:
    """How the Unicode names of a language's letters begin, such as CYRILLIC. Empty if that is not known."""
    tag = (language_tag(label) or label).replace("-", "_")
    likely = get_global("likely_subtags").get(language_of(label), "")
    script = next((part for part in f"{tag}_{likely}".split("_")[1:] if len(part) == 4), "").title()
    name = Locale("en").scripts.get(script)
    return _MIXED_SCRIPTS.get(script, (name.upper(),) if name else ())


def letters_of(label: str) -> set[str]:
    """The small letters that the language itself uses, going by its names for countries, languages and the like."""
    try:
        locale = Locale.parse(language_of(label))
    except (UnknownLocaleError, ValueError):
        return set()
    tables = (locale.territories, locale.languages, locale.scripts, locale.currencies)
    counts = Counter("".join(name for table in tables for name in table.values()).lower())
    return {letter for letter, count in counts.items() if letter.isalpha() and count >= _FEWEST_USES}


@cache
def _codes() -> dict[str, str]:
    known = set(map(str, Locale("en").languages))
    # Aliases are mostly the three-letter forms of two-letter codes. As a label, src is never Sardinian.
    aliases = {old: new for old, new in get_global("language_aliases").items() if len(old) == 3 and old != "src"}
    return {old: new for old, new in aliases.items() if new in known} | {code: code for code in known}


@cache
def _names() -> dict[str, str]:
    names = {"mandarin": "zh", "汉语": "zh", "castellano": "es", "farsi": "fa"}
    for locale in (*WIDELY_USED, "zh_Hant"):
        for code, name in Locale.parse(locale).languages.items():
            names.setdefault(_fold(name), code.replace("_", "-"))
    # Simplified Chinese says both 英语 and 英文.
    return {name[:-1] + "文": code for name, code in names.items() if name.endswith("语")} | names


def _fold(name: str) -> str:
    """Without case or accents, so that Français, FRANCAIS and français are one."""
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", name.casefold()))
