"""Tokens as a reader should see them."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NotRequired, TypedDict

from dragoman.text.vocabulary import BOS, EOS, UNK, Vocabulary

_SPECIAL = {UNK: "UNK", BOS: "BOS", EOS: "EOS"}
_BYTE = re.compile("<0x([0-9A-F]{2})>")
_LONGEST_CHARACTER = 4  # bytes of UTF-8


class Token(TypedDict):
    id: int
    text: str
    code: NotRequired[bool]  # the text is a name, such as EOS or 0xE9, and not what the token writes
    part: NotRequired[str]  # "2/3" for the second of the three bytes that spell the text


def label(ids: Sequence[int], tokenizer: Vocabulary) -> list[Token]:
    """Bytes that spell a character together are each named after it."""
    pieces = tokenizer.pieces(ids)
    tokens: list[Token] = []
    while (start := len(tokens)) < len(ids):
        token, piece = ids[start], pieces[start]
        if token in _SPECIAL:
            tokens.append(Token(id=token, text=_SPECIAL[token], code=True))
        elif not _BYTE.fullmatch(piece):
            tokens.append(Token(id=token, text=_visible(piece.replace("▁", " "))))
        elif character := _first_character(pieces[start : start + _LONGEST_CHARACTER]):
            count = len(character.encode())
            for place, byte in enumerate(ids[start : start + count], 1):
                tokens.append(Token(id=byte, text=_visible(character), part=f"{place}/{count}"))
        else:
            tokens.append(Token(id=token, text=piece.strip("<>"), code=True))
    return tokens


def _first_character(pieces: Sequence[str]) -> str | None:
    spelt = b""
    for piece in pieces:
        if not (byte := _BYTE.fullmatch(piece)):
            break
        spelt += bytes.fromhex(byte[1])
        try:
            return spelt.decode()
        except UnicodeDecodeError:
            continue
    return None


def _visible(text: str) -> str:
    """What has no shape is named by its code point, and an accent that stands alone gets a circle to sit on."""
    seat = "◌" if unicodedata.category(text[0]).startswith("M") else ""
    return seat + "".join(c if c.isprintable() else f"U+{ord(c):04X}" for c in text)
