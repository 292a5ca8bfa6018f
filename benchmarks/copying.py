"""Copy accuracy: the share of a source's names, numbers and identifiers that reach its translation.

Only those count that the reference has too, letter for letter, so "London", which is "Londres" in French, does not.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from benchmarks.harness import Figures

_WORD = re.compile(r"\w+")


def names(source: str, reference: str) -> Counter[str]:
    """What is to be copied, as often as both have it."""
    return Counter(filter(_is_name, _WORD.findall(source))) & Counter(_WORD.findall(reference))


def _is_name(word: str) -> bool:
    """A lone capital is too often a word of both languages, as "A" is."""
    return any(letter.isdigit() for letter in word) or (len(word) > 1 and ("_" in word or word != word.lower()))


def known_words(texts: Iterable[str]) -> set[str]:
    """In lower case. `texts` may be the lines of a file of any size."""
    spaced: set[str] = set()
    for text in texts:
        spaced.update(text.split())
    return {word.lower() for word in _WORD.findall(" ".join(spaced))}


def copy_accuracy(
    sources: Sequence[str], outputs: Sequence[str], references: Sequence[str], known: set[str]
) -> Figures:
    """Of all the names, and of those that are not among the `known_words` of the training corpus."""
    wanted, copied = Counter[str](), Counter[str]()
    for source, output, reference in zip(sources, outputs, references, strict=True):
        found = names(source, reference)
        wanted.update(found)
        copied.update(found & Counter(_WORD.findall(output)))
    figures: Figures = {}
    for kind, words in (("names", wanted), ("unseen", [word for word in wanted if word.lower() not in known])):
        count = sum(wanted[word] for word in words)
        figures[kind] = count
        figures[f"{kind}_copied"] = 100 * sum(copied[word] for word in words) / count if count else None
    return figures
