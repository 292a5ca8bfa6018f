"""Language tags (BCP 47): parsing, matching and naming them, on Babel's copy of the Unicode locale data (CLDR).

A *label* is whatever a user or a file calls a language: en, ENG, en_US.UTF-8, English or 英语. A *tag* is its one
spelling. That data is slow to load, so the way that translates one line does not import this module.
"""

import difflib
import re
import unicodedata
from collections import Counter
from contextlib import suppress
from functools import cache, lru_cache

from babel import Locale, UnknownLocaleError
from babel.core import get_global

WIDELY_USED = ("en", "de", "fr", "es", "pt", "it", "nl", "pl", "tr", "ru", "uk", "ar", "zh", "ja", "ko")
"""The languages in which the names of languages are understood."""

TAG = re.compile(r"([a-z]{2,3})(?:[-_]([a-z]{4}))?(?:[-_]([a-z]{2}|\d{3}))?", re.ASCII | re.IGNORECASE)
"""A language, then perhaps a script and a region: en, deu, pt-BR, zh_Hans."""

_GETTEXT_SCRIPTS = {"latin": "Latn", "cyrillic": "Cyrl"}
_SAME_LANGUAGE = {"no": "nb", "tl": "fil"}  # models tend to have the first code, and files the second
_RIGHT_TO_LEFT = {"Adlm", "Arab", "Aran", "Hebr", "Mand", "Nkoo", "Rohg", "Samr", "Syrc", "Thaa"}
_MIN_COUNT = 5  # of a letter. With fewer, it is in a foreign name such as Åland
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


@lru_cache(4096)
def normalize_tag(label: str | None) -> str:
    """One spelling for what a file states: EN-us and en_US.UTF-8, or gettext's sr@latin and sr-Latn.

    An unknown tag stays, in lower case. It is empty where the file states no language.
    """
    locale, _, modifier = (label or "").strip()[:60].partition("@")
    code, *rest = locale.partition(".")[0].replace("_", "-").split("-")
    script = _GETTEXT_SCRIPTS.get(modifier.lower())
    spelt = "-".join(filter(None, [code, script, *rest, None if script else modifier]))
    if known := language_tag(spelt):
        return known
    return "" if spelt.lower() in ("und", "*all*") else spelt.lower()


def known_tag(label: str) -> str | None:
    """As much of a file's tag as the locale data knows: de-DE for de_DE.UTF-8, and ca for ca-ES-valencia."""
    tag = normalize_tag(label)
    return language_tag(tag) or language_tag(language_of(tag))


def narrow_tag(tag: str, detail: str) -> str:
    """The tag narrowed by what a heading adds, as in Portuguese (Brazil), English (US) or Chinese (Traditional)."""
    if "-" in tag or not (detail := detail.strip().casefold()):
        return tag
    english = Locale("en")
    for code, name in [("GB", "UK"), *english.territories.items(), *english.scripts.items()]:
        if detail in (code.casefold(), name.casefold()) and detail != tag:
            return f"{tag}-{code}"
    return tag


def same_language(first: str, second: str) -> bool:
    """Whatever their varieties. Norwegian is taken for Bokmål, and Tagalog for Filipino."""
    first, second = language_of(first), language_of(second)
    return _SAME_LANGUAGE.get(first, first) == _SAME_LANGUAGE.get(second, second)


def is_misspelling(label: str, meant: str) -> bool:
    """Whether the label names no language, but is near a code or a name of this one: dee, ed or Germann for de."""
    if known_tag(label) or not known_tag(meant):
        return False
    typed = _fold(language_of(label))
    spellings = [name for name, tag in (_codes() | _names()).items() if tag == language_of(meant)]
    return bool(difflib.get_close_matches(typed, spellings, cutoff=0.8)) or sorted(typed) in map(sorted, spellings)


@lru_cache(4096)
def tag_distance(wanted: str, tag: str) -> int | None:
    """0 for the same tag, 1 for a narrower (pt-BR for pt), 2 for a wider. None for another language or variety."""
    wanted, tag = normalize_tag(wanted), normalize_tag(tag)
    if language_of(wanted) != language_of(tag):
        return None
    if wanted == tag:
        return 0
    if _covers(wanted, tag):
        return 1
    return 2 if _covers(tag, wanted) else None


def likely_script(tag: str) -> str:
    """The script that a tag names or implies: Hant for zh-TW. Empty if that is not known."""
    return next((part.title() for part in _maximized(tag) if len(part) == 4 and part.isalpha()), "")


def likely_region(tag: str) -> str:
    """The country that a tag names or implies: DE for de, and TW for zh-Hant. Empty if that is not known."""
    return next((part.upper() for part in _maximized(tag) if len(part) == 2), "")


def is_right_to_left(tag: str) -> bool | None:
    """None if the language's script is not known."""
    script = likely_script(tag)
    return script in _RIGHT_TO_LEFT if script else None


def english_name(tag: str) -> str:
    """Such as Portuguese (Brazil). A language that the locale data lacks goes by its tag."""
    english, (language, *subtags) = Locale("en"), tag.split("-")
    if language not in english.languages:
        return tag
    details = ", ".join(english.scripts.get(part) or english.territories.get(part) or part for part in subtags)
    return english.languages[language] + (f" ({details})" if details else "")


@lru_cache(64)
def find_locale(label: str) -> Locale | None:
    """Babel's data on the very variety, or else on its language: plural rules, months, decimal points and so on."""
    for tag in (language_tag(label) or label.replace("_", "-"), language_of(label)):
        with suppress(UnknownLocaleError, ValueError):
            return Locale.parse(tag, sep="-")
    return None


def scripts_of(label: str) -> tuple[str, ...]:
    """How the Unicode names of a language's letters begin, such as CYRILLIC. Empty if that is not known."""
    script = likely_script(language_tag(label) or label)
    name = Locale("en").scripts.get(script)
    return _MIXED_SCRIPTS.get(script, (name.upper(),) if name else ())


def letters_of(label: str) -> set[str]:
    """The small letters that the language itself uses, going by its names for countries, languages and the like."""
    if not (locale := find_locale(language_of(label))):
        return set()
    tables = (locale.territories, locale.languages, locale.scripts, locale.currencies)
    counts = Counter("".join(name for table in tables for name in table.values()).lower())
    return {letter for letter, count in counts.items() if letter.isalpha() and count >= _MIN_COUNT}


def _covers(wide: str, narrow: str) -> bool:
    """Whether each subtag of the first is stated or implied by the second."""
    wanted, offered = (set(tag.lower().split("-")[1:]) for tag in (wide, narrow))
    return wanted <= offered | {likely_script(narrow).lower()}


def _maximized(tag: str) -> list[str]:
    """The subtags after the language: those that the tag states, then CLDR's likely ones."""
    key, likely = tag.replace("-", "_"), get_global("likely_subtags")
    implied = likely.get(key) or likely.get(language_of(tag), "")
    return [*key.split("_")[1:], *implied.split("_")[1:]]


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
