"""Taking out of a passage whatever the model must not touch, as codes."""

import html
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace

from dragoman.text.alphabet import SENTENCE_ENDS, Alphabet
from dragoman.text.glossary import Glossary
from dragoman.text.passage import Code, Passage, joined
from dragoman.text.patterns import Patterns, matches
from dragoman.text.spans import BLOCK, LEGIBLE, LETTER, MAY_HAVE_LEGIBLE, MAY_HAVE_SPAN, SPAN, TAG
from dragoman.text.words import has_letters, split_words

_LONG_NUMBER = 4  # digits. A shorter one may rightly become a word, or another hour
_CLOSERS = {")": "(", "]": "[", "}": "{"}

Part = str | Code


@dataclass(frozen=True, eq=False)
class Kept(Code):
    """A span of plain text. It is written as `text`, which only for a term differs from the `source`."""

    source: str = ""
    role: str = ""  # "tag", "term", "number", "name", or "foreign" for letters that the model has not seen
    legible: bool = False  # the model may read it, and is made to write it only if it does not by itself
    breaks: bool = False  # a sentence ends here


def protect(passage: Passage, alphabet: Alphabet, glossary: Glossary | None, patterns: Patterns = ()) -> list[Part]:
    parts = joined(found for part in joined(passage) for found in _own(part, patterns))
    tagged = any(isinstance(part, str) and TAG.search(part) for part in parts)
    parts = joined(_paired([found for part in parts for found in _spans(part, tagged)]))
    parts = [unicodedata.normalize("NFC", part) if isinstance(part, str) else part for part in parts]
    if glossary:
        parts = [found for part in parts for found in _terms(part, glossary, alphabet)]
    parts = [found for part in parts for some in _legible(part, alphabet) for found in _foreign(some, alphabet)]
    return _merged(joined(parts))


def role_of(part: Part) -> str:
    return part.role if isinstance(part, Kept) else ""


def _word(text: str, role: str = "", legible: bool = False) -> Kept:
    return Kept("word", None, text, text, role, legible)


def _own(text: Part, patterns: Patterns) -> Iterator[Part]:
    position = 0
    if isinstance(text, str):
        for start, end in matches(patterns, text):
            yield from (text[position:start], _word(text[start:end]))
            position = end
    yield text[position:] if isinstance(text, str) else text


def _spans(text: Part, tagged: bool) -> Iterator[Part]:
    """Opens and closes are only candidates so far, and their value says which belong together."""
    if not isinstance(text, str) or not MAY_HAVE_SPAN.search(text):
        yield text
        return
    position, opened, has_ninth = 0, set[str](), "%9" in text
    while match := SPAN.search(text, position):
        found, start = _trimmed(match[0]) if match["address"] else match[0], match.start()
        yield text[position:start]
        position = start + len(found)
        if match["tag"]:
            name = match["name"].lower()
            breaks = bool(BLOCK.fullmatch(name))
            kind = "point" if found.endswith("/>") else "close" if match["closing"] else "open"
            yield Kept(kind, name, found, found, "tag", breaks=breaks)  # type: ignore[arg-type]
        elif match["stars"]:
            yield _stars(found, text[start - 1 : start] or " ", text[position : position + 1] or " ", opened)
        elif match["point"]:
            yield Kept("point", None, found, found, "tag" * found.startswith("<"), breaks=found.startswith("\\"))
        elif match["entity"]:
            yield _entity(found) if tagged else found
        elif match["numbered"] and found[1:].isdecimal() and len(found) > 2 and not has_ninth:
            yield found  # %50 is a percentage, as Turkish writes it
        else:
            yield _word(found)
    yield text[position:]


def _stars(stars: str, before: str, after: str, opened: set[str]) -> Part:
    """Where no spaces tell which way they face, they open and close by turns."""
    may_open, may_close = not (after.isspace() or LETTER.match(before)), not (before.isspace() or LETTER.match(after))
    if may_close and (stars in opened or not may_open):
        opened.discard(stars)
        return Kept("close", stars, stars, stars)
    if may_open:
        opened.add(stars)
        return Kept("open", stars, stars, stars)
    return stars


def _entity(entity: str) -> Part:
    """One for a letter or an apostrophe is a part of its word."""
    character = html.unescape(entity)
    return character if character.isalpha() or character in ("'", "’") else _word(entity)


def _trimmed(address: str) -> str:
    """Without the marks of the sentence around it."""
    end, spare = len(address), {close: address.count(close) - address.count(open) for close, open in _CLOSERS.items()}
    while (last := address[end - 1]) in ".,;:!?'*…’" or spare.get(last, 0) > 0:
        spare[last], end = spare.get(last, 0) - 1, end - 1
    return address[:end]


def _paired(parts: list[Part]) -> list[Part]:
    """A tag without a partner becomes a point, and stars become text. No pair reaches out of a document's own."""
    waiting: list[int] = []
    names: list[dict[str, int]] = [{}]  # how many of each wait within the document's present pair

    def give_up(index: int) -> None:
        code = parts[index]
        assert isinstance(code, Kept)
        parts[index] = replace(code, kind="point") if code.role else code.text

    def take() -> tuple[int, str]:
        code = parts[index := waiting.pop()]
        assert isinstance(code, Code)
        names[-1][code.value] -= 1
        return index, code.value

    for index, part in enumerate([*parts, Code("close")]):
        if isinstance(part, str) or part.kind in ("word", "point"):
            continue
        if not isinstance(part, Kept) and part.kind == "open":
            names.append({})
        elif not isinstance(part, Kept):
            for _ in range(sum(names[-1].values())):
                give_up(take()[0])
            names.pop()
        elif part.kind == "open":
            waiting.append(index)
            names[-1][part.value] = names[-1].get(part.value, 0) + 1
        elif names[-1].get(part.value):
            while (last := take())[1] != part.value:
                give_up(last[0])
        else:
            give_up(index)
    return parts


def _terms(text: Part, glossary: Glossary, alphabet: Alphabet) -> Iterator[Part]:
    position = 0
    if isinstance(text, str):
        terms = list(glossary.find(text))
        names = (match for match in LEGIBLE.finditer(text if terms else "") if match["name"])
        within = {place for name in names for place in range(name.start() + 1, name.end())}
        for start, end, target in (term for term in terms if within.isdisjoint(term[:2])):
            yield text[position:start]
            yield Kept("word", None, target, text[start:end], "term", not alphabet.lacking(text[start:end]))
            position = end
    yield text[position:] if isinstance(text, str) else text


def _legible(text: Part, alphabet: Alphabet) -> Iterator[Part]:
    position = 0
    if isinstance(text, str) and MAY_HAVE_LEGIBLE.search(text):
        for match in LEGIBLE.finditer(text):
            if match["name"] or sum(map(str.isdecimal, match[0])) >= _LONG_NUMBER:
                yield text[position : match.start()]
                yield _word(match[0], "name" if match["name"] else "number", not alphabet.lacking(match[0]))
                position = match.end()
    yield text[position:] if isinstance(text, str) else text


def _foreign(text: Part, alphabet: Alphabet) -> Iterator[Part]:
    if not isinstance(text, str) or not (lacking := alphabet.lacking(text)):
        yield text
        return
    for space, word in split_words(text):
        yield space
        if lacking.isdisjoint(word):
            yield word
        elif word[0].isalpha() or word[0].isdecimal():
            yield _word(word, "foreign")
        else:
            yield Kept("point", None, word, word, breaks=word in SENTENCE_ENDS)
    yield text[len(text.rstrip()) :]


def _merged(parts: list[Part]) -> list[Part]:
    """One word for a foreign phrase, and for placeholders that hang together, as in %d/%d."""
    merged: list[Part] = []
    run: list[Part] = []  # a hidden word, and what may join it to the next

    def close_run() -> None:
        tail = [run.pop()] if run and isinstance(run[-1], str) else []
        text = "".join(part if isinstance(part, str) else part.text for part in run)
        merged.extend([*([_word(text)] if len(run) > 1 else run), *tail])
        run.clear()

    for part in parts:
        if isinstance(part, Kept) and part.kind == "word" and not part.legible and part.role != "term":
            between = run[-1] if run and isinstance(run[-1], str) else ""
            if " " in between and not (part.role == "foreign" == role_of(run[-2]) and between in (" ", ", ")):
                close_run()
            run.append(part)
        elif run and isinstance(part, str) and len(part) <= 2 and part.isprintable() and not has_letters(part):
            run.append(part)
        else:
            close_run()
            merged.append(part)
    close_run()
    return merged
