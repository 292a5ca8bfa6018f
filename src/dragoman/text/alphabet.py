"""The characters that a model has seen, and what it reads in place of the others."""

import re
import unicodedata

from dragoman.text.vocabulary import Vocabulary

SENTENCE_ENDS = ".!?…。！？｡।॥؟۔።፧։\u037e။។᠃᙮‼⁈⁉"

_LOOKALIKES = {
    **dict.fromkeys("‘’‚ʼ´", "'"),
    **dict.fromkeys("“”„«»", '"'),
    **dict.fromkeys("‐‑‒–—−", "-"),
    "\u00ad": "",
}
_MARKUP = "%{}<>@`*_$#~\\/|\ufffd\u2047"
# Text after a full stop may be a second sentence, or an address.
_BUSY = re.compile(rf"""[{SENTENCE_ENDS}][{SENTENCE_ENDS}"')”’」』）]*+.|  """)


class Alphabet:
    """It learns about each character as it first meets it. Threads may share it."""

    def __init__(self, tokenizer: Vocabulary) -> None:
        self._tokenizer = tokenizer
        self._met, self._plain, self._lacking = {" "}, {" "}, set[str]()
        self._substitutes: dict[int, str] = {}

    def is_plain(self, text: str) -> bool:
        """Whether this is surely one sentence with nothing to protect, which can go to the model as it is."""
        if not self._plain.issuperset(text):
            self._meet(text)
            if not self._plain.issuperset(text):
                return False
        return (
            text[:1].isalpha() and text[-1] != " " and text[1:2] != ")" and not (text.isupper() or _BUSY.search(text))
        )

    def lacking(self, text: str) -> set[str]:
        """The characters that the model cannot read in any form."""
        self._meet(text)
        return self._lacking.intersection(text)

    def readable(self, text: str) -> str:
        """With a straight quote for a curly one, a small letter for a capital and so on, where the model needs it."""
        self._meet(text)
        return text.translate(self._substitutes)

    def without_capitals(self, word: str, first: bool) -> str:
        """The case in which the model knows a word best is the one that takes the fewest tokens."""
        forms = [word.capitalize(), word.lower()] if first else [word.lower(), word.capitalize()]
        forms = [self.readable(form) for form in (*forms, word) if not self.lacking(form)] or [word]
        lengths = list(map(len, self._tokenizer.encode(forms)))
        return forms[lengths.index(min(lengths))]

    def _meet(self, text: str) -> None:
        knows = self._tokenizer.knows
        for character in set(text) - self._met:
            kind = unicodedata.category(character)
            if knows(character):
                if (kind[0] in "LP" and character not in _MARKUP) or (kind[0] == "M" and character < "\u2000"):
                    self._plain.add(character)
            else:
                forms = _LOOKALIKES.get(character), unicodedata.normalize("NFKC", character), character.lower()
                form = next((form for form in forms if form is not None and all(map(knows, form))), None)
                if form is None and not character.isspace():
                    self._lacking.add(character)
                else:
                    self._substitutes[ord(character)] = " " if form is None else form
            self._met.add(character)
