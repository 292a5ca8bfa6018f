"""Words in any script: what is aligned, looked up in a glossary, and wrapped in markup."""

import unicodedata
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import regex

# Unicode counts two combining marks among them, which Latin letters take too.
_HAN_AND_KANA = r"[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}--\u0300-\u036f]"

UNSPACED = rf"{_HAN_AND_KANA}\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}\p{{Tibetan}}"
"""The scripts that put no space between words, as part of a class for `regex.V1`. Each letter counts as one."""

CJK = rf"[{_HAN_AND_KANA}\u3000-\u303f\uff01-\uff60--\u00b7]"
"""Those of them whose lines may break between any two letters, with their punctuation. A whole class."""

# Korean has spaces, but none before a particle.
CLINGING = rf"{UNSPACED}\p{{Hangul}}"
IN_WORD = rf"[\p{{L}}\p{{M}}\d--[{CLINGING}]]"
"""A letter or a digit that a space would part from the next word. A whole class."""

NUMBER = r"(?:\d{1,3}(?:[\x20\u00a0\u202f]\d{3}(?!\d))+|\d+)(?:[.,'’]\d+)*"

_LETTERS = rf"[\p{{L}}--[{UNSPACED}]][\p{{L}}\p{{M}}\u00ad\u200c\u200d--[{UNSPACED}]]*"
_PLACEHOLDER_DIGIT = r"(?<=X)\d(?!\d)"  # an imported model's "X1 500" does not hold the number 1 500
_WORD = regex.compile(rf"(\s*+)({_LETTERS}|{_PLACEHOLDER_DIGIT}|{NUMBER}|\S\p{{M}}*)", regex.V1)
_MARK = regex.compile(r"\p{M}")
_UNSPACED = regex.compile(rf"[{UNSPACED}\uff01-\uff60--\u00b7]", regex.V1)


class Word(NamedTuple):
    space: str  # before it
    text: str


_as_word = partial(tuple.__new__, Word)  # Word._make, without its frame of Python


def split_words(text: str) -> list[Word]:
    """Runs of letters, numbers, and single other characters. Only the space at the end is left out."""
    return list(map(_as_word, _WORD.findall(text.rstrip())))


def starts_of(words: Iterable[Word]) -> Iterator[int]:
    """Where each word begins in the text that they were split from."""
    position = 0
    for space, text in words:
        yield position + len(space)
        position += len(space) + len(text)


def marks_as_letters(text: str) -> str:
    """For `isalpha` and the like, to which a word of Hindi or Thai is none, as its vowels are combining marks."""
    return text if text.isascii() else _MARK.sub("a", text)


def is_unspaced(character: str) -> bool:
    return not character.isascii() and bool(_UNSPACED.match(character))


def has_letters(text: str) -> bool:
    return any(map(str.isalpha, text))


def key_of(word: str) -> str:
    """What two spellings of a word share: no case and, for a number, its digits and any decimal point."""
    if word[0].isdecimal():
        *groups, last = "".join(str(unicodedata.decimal(character, " ")) for character in word).split()
        point = "." if groups and len(last) != 3 else ""
        return "".join(groups) + point + last
    return "'" if word == "’" else word.casefold()


def keys_of(text: str) -> list[str]:
    return [key_of(word.text) for word in split_words(text)]


def numerals_in(text: str) -> list[str]:
    return [word.text for word in split_words(text) if word.text[0].isdecimal()]
