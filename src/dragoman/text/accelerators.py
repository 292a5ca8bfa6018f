"""The mark before a label's shortcut key: &File, E&xit, _Open, ~Rename, 文件(&F). A doubled mark is itself."""

import re
from dataclasses import dataclass

from dragoman.text.patterns import Patterns, matches
from dragoman.text.spans import legible_pattern, span_pattern

_LONGEST_LABEL = 120
# Plain text may mean "about" or "to" by a tilde, so it must look like a label: a few words, and no sentence.
_LABEL = re.compile(r"\s*(?:\S+ ){0,5}\S*(?:[^\s.!?。]|\.\.\.)\s*")
_APPENDED = re.compile(r"\(([&_~])([A-Za-z0-9])\)")


@dataclass(frozen=True)
class Accelerator:
    mark: str
    key: str
    formats: frozenset[str]
    patterns: Patterns

    def put(self, text: str) -> str:
        """Mark the same key if the text has it, at the start of a word if it can, or else the first letter."""
        free = _free(text, self.formats, self.patterns)
        text = "".join(each * 2 if each == self.mark and at in free else each for at, each in enumerate(text))
        names = {at for found in legible_pattern().finditer(text) if found["name"] for at in range(*found.span())}
        free = _free(text, self.formats, self.patterns) - names
        letters = [at for at in sorted(free) if text[at].isalnum() and text[at - 1 : at] != self.mark]
        same = [at for at in letters if text[at].lower() == self.key.lower()]
        initial = [at for at in same if not text[at - 1 : at].isalnum()]
        typed = [at for at in letters if text[at].lower() != text[at].upper()]
        if places := initial or same or typed:
            return f"{text[: places[0]]}{self.mark}{text[places[0] :]}"
        end = len(text.rstrip(".…:： "))  # a script without case has no key for a letter, so the key follows it
        return f"{text[:end]}({self.mark}{self.key.upper()}){text[end:]}"


def take_accelerator(label: str, formats: frozenset[str] | None, patterns: Patterns) -> tuple[str, Accelerator | None]:
    """The label as a reader sees it, and its accelerator if it has exactly one. Plain text has no `formats`."""
    marks = [mark for mark in ("~" if formats is None else "&_~") if mark in label]
    if not marks or len(label) > _LONGEST_LABEL or "\n" in label or (formats is None and not _LABEL.fullmatch(label)):
        return label, None
    free = _free(label, formats or frozenset(), patterns)
    for mark in marks:
        found = [each for each in re.finditer(rf"{mark}{mark}| {mark} |{mark}", label) if each.start() in free]
        single = [each.start() for each in found if each[0] == mark]
        if len(single) == 1 and _marks_a_key(label, at := single[0]):
            start, end = (at - 1, at + 3) if _APPENDED.match(label, max(at - 1, 0)) else (at, at + 1)
            gone = {*range(start, end), *(each.start() for each in found if each[0] == mark * 2)}
            bare = "".join(character for place, character in enumerate(label) if place not in gone)
            return bare, Accelerator(mark, label[at + 1], formats or frozenset(), patterns)
    return label, None


def _marks_a_key(label: str, at: int) -> bool:
    """E&xit has a key. R&D and user_name have none."""
    before, after = re.split(r"\W", label[:at])[-1], re.split(r"\W", label[at + 1 :])[0]
    if label[at] == "~":  # but ~5 is about five
        return after[:1].lower() != after[:1].upper()
    if not after or not before:
        return bool(after) and "_" not in after
    return after.islower() and (label[at] == "&" or before.istitle())


def _free(text: str, formats: frozenset[str], patterns: Patterns) -> set[int]:
    """The positions outside what is masked, where a mark means nothing and must not be put."""
    spans = [found.span() for found in span_pattern(formats).finditer(text) if not found["stars"]]
    return set(range(len(text))).difference(*(range(*span) for span in (*spans, *matches(patterns, text))))
