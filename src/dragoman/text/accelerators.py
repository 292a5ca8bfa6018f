"""The mark before a label's shortcut key: &File, E&xit, _Open, ~Rename, 文件(&F). A doubled mark is itself."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_LONGEST_LABEL = 120

# Placeholders, tags, entities and addresses, in which a mark means nothing and must not be put.
_CODE = re.compile(
    r"(%\([^()]*\)[-+#0-9.]*\w|%[-+#0-9.$*]*\w+|\{[^{}]*\}|<[^<>]*>|\$\(\w+\)|\$\w+\$?|#\w+#|(?<!\S)(?:--?|:)\w\S*|\[X\d+X\]|`[^`]*`|&#?\w+;|\\\w+|(?<!\S)\S*(?:://|@)\S*)"
)
_APPENDED = re.compile(r"\(([&_~])([A-Za-z0-9])\)")


@dataclass(frozen=True)
class Accelerator:
    mark: str
    key: str

    def put(self, text: str) -> str:
        """Mark the same key if the text has it, at the start of a word if it can, or else the first letter."""
        text = _replace(text, self.mark, self.mark * 2)
        letters = [at for at in _free(text) if text[at].isalnum() and text[at - 1 : at] != self.mark]
        same = [at for at in letters if text[at].lower() == self.key.lower()]
        initial = [at for at in same if not text[at - 1 : at].isalnum()]
        typed = [at for at in letters if text[at].lower() != text[at].upper()]
        if places := initial or same or typed:
            return f"{text[: places[0]]}{self.mark}{text[places[0] :]}"
        end = len(text.rstrip(".…:： "))  # a script without case has no key for a letter, so the key follows it
        return f"{text[:end]}({self.mark}{self.key.upper()}){text[end:]}"


def take_accelerator(label: str, marks: str = "&_") -> tuple[str, Accelerator | None]:
    """The label as a reader sees it, and its accelerator if it has exactly one."""
    if len(label) > _LONGEST_LABEL or "\n" in label or not any(mark in label for mark in marks):
        return label, None
    free = set(_free(label))
    for mark in marks:
        single = [found.start() for found in re.finditer(rf"{mark}{mark}| {mark} |{mark}", label) if found[0] == mark]
        single = [at for at in single if at in free]
        if len(single) == 1 and _marks_a_key(label, at := single[0]):
            start, end = (at - 1, at + 3) if _APPENDED.match(label, max(at - 1, 0)) else (at, at + 1)
            return _replace(label[:start] + label[end:], mark * 2, mark), Accelerator(mark, label[at + 1])
    return label, None


def _marks_a_key(label: str, at: int) -> bool:
    """E&xit has a key. R&D and user_name have none."""
    before, after = re.split(r"\W", label[:at])[-1], re.split(r"\W", label[at + 1 :])[0]
    if label[at] == "~":  # but ~5 is about five
        return after[:1].isalpha()
    if not after or not before:
        return bool(after) and "_" not in after
    return after.islower() and (label[at] == "&" or before.istitle())


def _free(text: str) -> Iterator[int]:
    """The positions outside code."""
    start = 0
    for number, piece in enumerate(_CODE.split(text)):
        if number % 2 == 0:
            yield from range(start, start + len(piece))
        start += len(piece)


def _replace(text: str, old: str, new: str) -> str:
    return "".join(piece if number % 2 else piece.replace(old, new) for number, piece in enumerate(_CODE.split(text)))
