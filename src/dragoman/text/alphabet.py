"""The characters that a model has seen, and what it reads in place of the others."""

import re
import unicodedata
from collections.abc import Iterator

from dragoman.text.tokenizer import Tokenizer

SENTENCE_ENDS = ".!?…。！？｡।॥؟۔።፧։\u037e။។៕།༎᠃᙮꓿᱾꯫‼⁈⁉"

_LOOKALIKES = {
    **dict.fromkeys("‘’‚ʼ´", "'"),
    **dict.fromkeys("“”„«»", '"'),
    **dict.fromkeys("‐‑‒–—−", "-"),
    **dict.fromkeys("\u0640\u200b\u200c\u200d", ""),  # they only shape a word, or part it from the next
}
# Any other mark may begin a span, or end a sentence in some script.
_PLAIN_MARKS = """,;:'"()[]-&¡¿«»·‐‑‒–—‘’‚“”„‹›،؛、，：；（）「」『』《》・.!?…。！？।؟۔"""
_OWN_ENDS = {"el": ";", "hy": ":;", "my": "၏"}
_DOTTED = ("az", "tr")  # whose i and ı have the capitals İ and I
# Text after a full stop may be a second sentence, or an address. The rest may be an identifier, an option or a name.
_NOT_PLAIN = re.compile(
    rf"""[{SENTENCE_ENDS}][{SENTENCE_ENDS}"')”’」』）]*+."""
    r"|[A-Z](?:(?<=[A-Za-z].)|(?<=[ (].)(?![\w\-])(?<![AI]))|-(?<=\W-)\S|:\S|[.·]{4}|…{3}|· ·|www\."
)


def upper(text: str, language: str) -> str:
    return (text.replace("i", "İ") if language in _DOTTED else text).upper()


def lower(text: str, language: str) -> str:
    return (text.replace("I", "ı") if language in _DOTTED else text).replace("İ", "i").lower()


def is_title_case(text: str) -> bool:
    """As in a headline: three words or more have a capital, no long one lacks it, and no full stop ends it."""
    if text.endswith("."):
        return False
    words = text.split()
    return not any(len(word) > 4 and word[0].islower() for word in words) and sum(map(str.istitle, words)) > 2


class Alphabet:
    """It learns about each character as it first meets it. Threads may share it."""

    def __init__(self, tokenizer: Tokenizer, language: str = "en") -> None:
        self._tokenizer, self.language = tokenizer, language
        self._marks = set(_PLAIN_MARKS).difference(_OWN_ENDS.get(language, ""))
        self._classified, self._plain, self._lacking = {" "}, {" "}, set[str]()
        self._substitutes: dict[int, str] = {}

    def is_plain(self, text: str) -> bool:
        """Whether this is surely one sentence with nothing to protect, which can go to the model as it is."""
        if not self._plain.issuperset(text):
            self._classify(text)
            if not self._plain.issuperset(text):
                return False
        is_tidy = text[:1].isalpha() and text[-1] != " " and text[1:2] != ")" and "  " not in text
        return is_tidy and not (text.isupper() or is_title_case(text) or _NOT_PLAIN.search(text))

    def lacking(self, text: str) -> set[str]:
        """The characters that the model cannot read in any form."""
        self._classify(text)
        return self._lacking.intersection(text)

    def readable(self, text: str) -> str:
        """With a straight quote for a curly one, a small letter for a capital and so on, where the model needs it."""
        if self._plain.issuperset(text):
            return text
        self._classify(text)
        return text.translate(self._substitutes)

    def without_capitals(self, word: str, first: bool) -> str:
        """The case in which the model knows a word best is the one that takes the fewest tokens."""
        small, capital = lower(word, self.language), word[:1] + lower(word, self.language)[1:]
        forms = [capital, small] if first else [small, capital]
        forms = [self.readable(form) for form in (*forms, word) if not self.lacking(form)] or [word]
        lengths = list(map(len, self._tokenizer.encode(forms)))
        return forms[lengths.index(min(lengths))]

    def truecased(self, words: list[str]) -> list[str]:
        """The words of a headline, with small letters for each that is then one token, and a commoner one.

        Any other may be a name. All stay as they are unless a capital breaks some such word up.
        """
        places = [at for at, word in enumerate(words) if word.istitle()]
        smalls = [lower(words[at], self.language) for at in places]
        capital_ids, small_ids = self._tokenizer.encode([words[at] for at in places]), self._tokenizer.encode(smalls)
        if not any(len(small) == 1 < len(capital) for capital, small in zip(capital_ids, small_ids, strict=True)):
            return words
        words = list(words)
        for at, word, capital, small in zip(places, smalls, capital_ids, small_ids, strict=True):
            if len(small) == 1 and (len(capital) > 1 or (at and small < capital)):
                words[at] = word
        return words

    def _classify(self, text: str) -> None:
        if self._classified.issuperset(text):
            return
        knows = self._tokenizer.knows
        for character in set(text) - self._classified:
            kind = unicodedata.category(character)
            if kind == "Zs":  # a model that has met the no-break space now and then is still thrown by it
                self._substitutes[ord(character)] = " "
            elif knows(character):
                is_letter = (kind[0] == "L" and character != "ℹ") or (kind[0] == "M" and character < "\u2000")
                if is_letter or character in self._marks:
                    self._plain.add(character)
            else:
                form = next((form for form in self._forms(character) if all(map(knows, form))), None)
                if form is None and not character.isspace():
                    self._lacking.add(character)
                else:
                    self._substitutes[ord(character)] = " " if form is None else form
            self._classified.add(character)

    def _forms(self, character: str) -> Iterator[str]:
        """What may be read in its place, the closest first."""
        kind = unicodedata.category(character)
        if character in _LOOKALIKES:
            yield _LOOKALIKES[character]
        if kind != "No":  # 10² is not 102
            yield unicodedata.normalize("NFKC", character)
        yield lower(character, self.language)
        if kind == "Mn" and character < "\u0700":  # a stress mark, or a vowel that Hebrew and Arabic seldom write
            yield ""
