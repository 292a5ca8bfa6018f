"""Masking: finding the spans of a passage that the model must not touch, and making inline tags of them.

No sentence ends within a span, so this comes before splitting. translator/masking.py then gives each its placeholder.
"""

import bisect
import html
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import regex

from dragoman.text.alphabet import SENTENCE_ENDS, Alphabet
from dragoman.text.glossary import Glossary, Term
from dragoman.text.passage import (
    InlineTag,
    Message,
    Part,
    Passage,
    Substitutions,
    joined,
    map_texts,
    plain,
    substitute,
    texts_in,
)
from dragoman.text.patterns import Patterns, matches
from dragoman.text.spans import BLOCK, LETTER, TAG, legible_pattern, may_have_legible, may_have_span, span_pattern
from dragoman.text.words import UNSPACED, has_letters, split_words, starts_of

_OPAQUE = "\0"  # which no text holds, once its control characters are spans
_INNER_STOP = regex.compile(rf"[{SENTENCE_ENDS}]\s")
_CLOSERS = {")": "(", "]": "[", "}": "{"}
# Scripts without spaces part their words with U+200B, and their models have learnt that.
_INVISIBLE = regex.compile(rf"[\u00ad\u2060\ufeff]|(?<![{UNSPACED}])\u200b", regex.V1)
_BESIDE_CAPITALS = regex.compile(r"(?<=\b\p{Lu}++ )\w|\w++(?= \p{Lu}++\b)")
# Numbers and symbols of the elements that only markup parts, which stands here as \0: 10<sup>6</sup>, H<sub>2</sub>O.
_FIGURE = r"(?:[\-−–+$€£¥]?\d++(?:[.,]\d++)*+%?|[A-Za-z]{1,2}+)"
_DIGITS = r"[\-−–+]?\d++(?:[.,]\d++)*+"
_CLUSTER = regex.compile(
    rf"(?|(?<![\w.,])(\0{{0,9}}+)({_FIGURE}(?:\0++{_FIGURE}){{1,20}}+)(?!\w)"
    rf"|(?<![\d.,])(\0{{0,9}}+)((?=\d){_DIGITS}(?:\0++{_DIGITS}){{1,20}}+))(\0*+)"
)
_ORDINAL = regex.compile(r"\d++\0++(?:st|nd|rd|th|er|re|[aeo])|(?:[A-Za-z]++\0*+)++|[A-Za-z][a-z]\0++\d++")


@dataclass(frozen=True, eq=False)
class Span(InlineTag):
    """A span of plain text. It is written as `text`, which only for a term or a sample is not the `source`."""

    source: str = ""
    role: str = ""
    """One of "markup", "layout", "wrap", "term", "number", "time", "name", "identifier", and "foreign" for letters that
    the model has not seen. A format specifier, an address and the like have none."""
    legible: bool = False  # the model may read it, and is made to write it only if it does not by itself
    breaks: bool = False  # a sentence ends here
    parts: tuple[Part, ...] = ()  # what it is written as, if that holds tags
    term: Term | None = None


def mark_spans(
    passage: Passage,
    alphabet: Alphabet,
    glossary: Glossary | None = None,
    patterns: Patterns = (),
    is_copied: Callable[[str], bool] = lambda identifier: True,
) -> list[Part]:
    """`is_copied` says whether an identifier such as CurDir or HTTPS must come through as it is."""
    formats = passage.formats if isinstance(passage, Message) else None
    parts = substitute(joined(passage), lambda text: _protected(text, patterns))
    whole, tagged = plain(parts), any(map(TAG.search, texts_in(parts)))
    parts = joined(_paired(substitute(parts, lambda text: _spans(text, whole, tagged, formats))))
    parts = _clustered(joined(map_texts(parts, _normalised)))
    parts = substitute(parts, lambda text: _legible(text, alphabet, is_copied))
    if glossary and (alphabet.lacking(whole) or _INNER_STOP.search(whole)):
        # Other terms are left to the model at first. These it could not read, or would get in two sentences.
        text, terms = _readable(parts)[0], find_terms(parts, glossary, alphabet.language)
        sources = ((term, text[term.start : term.end]) for term in terms if term.is_certain)
        parts = mark_terms(
            parts, [t for t, own in sources if alphabet.lacking(own) or _INNER_STOP.search(own)], alphabet
        )
    return _merged(substitute(parts, lambda text: _foreign(text, alphabet)))


def find_terms(parts: Passage, glossary: Glossary, language: str, into: str = "") -> list[Term]:
    """In a passage whose spans are marked. A term may hold a whole name or number, and one end of some formatting."""
    text, tags = _readable(parts)
    places = [place for place, _ in tags]
    inner = {at for place, tag in tags if _is_read(tag) for at in range(place + 1, place + len(tag.text))}

    def fits(start: int, end: int) -> bool:
        within = tags[bisect.bisect_right(places, start) : bisect.bisect_left(places, end)]
        return start not in inner and end not in inner and len({tag.kind for _, tag in within} - {"word"}) < 2

    return list(glossary.find(text, language, fits, into))


def mark_terms(parts: Passage, terms: Sequence[Term], alphabet: Alphabet) -> list[Part]:
    """With a span for each of these, which `find_terms` gave. Formatting of a part of one is widened to all of it."""
    text, tags = _readable(parts)
    result: list[Part] = []
    waiting, done = tags[::-1], 0

    def pass_to(end: int) -> None:
        nonlocal done
        while waiting and (waiting[-1][0] < end or (waiting[-1][0] == end and not _is_read(waiting[-1][1]))):
            place, tag = waiting.pop()
            result.extend([text[done:place].replace(_OPAQUE, ""), tag])
            done = place + (len(tag.text) if _is_read(tag) else 0)
        result.append(text[done:end].replace(_OPAQUE, ""))

    for term in terms:
        pass_to(term.start)
        within = []
        while waiting and waiting[-1][0] < term.end:
            within.append(waiting.pop()[1])
        source, done = text[term.start : term.end], term.end
        result += (tag for tag in within if tag.kind == "open")
        result.append(Span("word", None, term.target, source, "term", not alphabet.lacking(source), term=term))
        result += (tag for tag in within if tag.kind == "close")
    pass_to(len(text))
    return joined(result)


def restored(parts: Passage) -> list[Part]:
    """With text again in the place of each span."""
    result: list[Part] = []
    for part in parts:
        result += (restored(part.parts) if part.parts else [part.text]) if isinstance(part, Span) else [part]
    return joined(result)


def _normalised(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFC", _INVISIBLE.sub("", text))


def role_of(part: Part) -> str:
    """A document's own tag for a number, such as a page's, is shown to the model as one."""
    if isinstance(part, Span):
        return part.role
    return "number" if isinstance(part, InlineTag) and part.kind == "word" and part.text.isdecimal() else ""


def term_of(part: Part) -> Term | None:
    return part.term if isinstance(part, Span) else None


def source_of(part: Part) -> str:
    return part if isinstance(part, str) else part.source if isinstance(part, Span) else part.text


def _word(text: str, role: str = "", legible: bool = False) -> Span:
    return Span("word", None, text, text, role, legible)


def _protected(text: str, patterns: Patterns) -> Substitutions:
    return ((start, end, _word(text[start:end])) for start, end in matches(patterns, text))


def _spans(text: str, whole: str, tagged: bool, formats: frozenset[str] | None) -> Substitutions:
    """Opens and closes are only candidates so far, and their value says which belong together.

    Only a program's string has `formats`, though they may be none.
    """
    if not may_have_span(text):
        return
    end, opened, pattern = 0, set[str](), span_pattern(formats or frozenset())
    has_ninth, has_arguments = "%9" in whole, formats is not None or ("$1" in whole and "$2" in whole)
    while match := pattern.search(text, end):
        found = _trimmed(match[0]) if match["address"] else match[0]
        start, end = match.start(), match.start() + len(found)
        if match["numbered"] and found[1:].isdecimal() and len(found) > 2 and not has_ninth:
            continue  # %50 is a percentage, as Turkish writes it
        if match["positional"] and not has_arguments:
            continue  # $5 is a price
        if match["stars"]:
            yield start, end, _stars(found, text[start - 1 : start] or " ", text[end : end + 1] or " ", opened)
        elif match["entity"]:
            yield start, end, _entity(found) if tagged else found
        else:
            yield start, end, _markup(match) or _word(found)


def _markup(match: "regex.Match[str]") -> Span | None:
    """None for what stands for a word."""
    found = match[0]
    if match["tag"]:
        name = match["name"].lower()
        kind = "point" if found.endswith("/>") else "close" if match["closing"] else "open"
        return Span(kind, name, found, found, "markup", breaks=bool(BLOCK.fullmatch(name)))  # type: ignore[arg-type]
    if match["phrase"] or match["titled"] or match["target"]:
        name = "{" + (match["opens"] or match["closes"] or "")
        return Span("open" if match["opens"] or match["titled"] else "close", name, found, found, "markup")
    if match["layout"] or match["escape"]:
        return Span("point", None, found, found, "layout" if match["layout"] else "", breaks=True)
    return Span("point", None, found, found, "markup" if found.startswith("<") else "") if match["point"] else None


def _stars(stars: str, before: str, after: str, opened: set[str]) -> Part:
    """Where no spaces tell which way they face, they open and close by turns."""
    may_open, may_close = not (after.isspace() or LETTER.match(before)), not (before.isspace() or LETTER.match(after))
    if may_close and (stars in opened or not may_open):
        opened.discard(stars)
        return Span("close", stars, stars, stars)
    if may_open:
        opened.add(stars)
        return Span("open", stars, stars, stars)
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
        tag = parts[index]
        assert isinstance(tag, Span)
        parts[index] = replace(tag, kind="point") if tag.role else tag.text

    def take() -> tuple[int, str]:
        tag = parts[index := waiting.pop()]
        assert isinstance(tag, InlineTag)
        names[-1][tag.value] -= 1
        return index, tag.value

    for index, part in enumerate([*parts, InlineTag("close")]):
        if isinstance(part, str) or part.kind in ("word", "point"):
            continue
        if not isinstance(part, Span) and part.kind == "open":
            names.append({})
        elif not isinstance(part, Span):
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


def _readable(parts: Passage) -> tuple[str, list[tuple[int, InlineTag]]]:
    """The text in which terms are sought, and the place of each tag. No term reaches over an opaque one."""
    texts, tags, length, last = [], [], 0, ""
    for part in parts:
        if isinstance(part, str):
            text = part
        else:
            tags.append((length, part))
            is_unseen = _is_inline(part) and (last, part.kind) != ("close", "open")  # as between two links
            text = part.text if _is_read(part) else "" if is_unseen else _OPAQUE
        texts.append(text)
        length, last = length + len(text), getattr(part, "kind", "")
    return "".join(texts), tags


def _is_read(tag: InlineTag) -> bool:
    return isinstance(tag, Span) and tag.role in ("name", "time", "identifier", "number") and tag.source == tag.text


def _clustered(parts: list[Part]) -> list[Part]:
    """Figures with markup between them are one word. Without the markup, 10<sup>6</sup> would be read as 106."""
    if len(parts) < 3 or not any(map(str.isdecimal, "".join(texts_in(parts)))):
        return parts
    items = [item for part in parts for item in (part if isinstance(part, str) else [part])]
    flat = "".join(item if isinstance(item, str) else "\0" if _is_inline(item) else " " for item in items)
    result: list[Part] = []
    done = 0
    for match in _CLUSTER.finditer(flat):
        start, end = match.span(2)
        depth = lowest = 0
        for item in items[start:end]:
            depth += 0 if isinstance(item, str) else 1 if item.kind == "open" else -1
            lowest = min(lowest, depth)
        # It takes in the partners of its tags, which must lie right beside it.
        first, last = start + lowest, end + depth - lowest
        before, after = ({getattr(item, "kind", "") for item in some} for some in (items[first:start], items[end:last]))
        is_whole = (
            max(match.start(), done) <= first and last <= match.end() and before <= {"open"} and after <= {"close"}
        )
        if is_whole and not _ORDINAL.fullmatch(match[2]):
            inner = tuple(joined(items[first:last]))
            result += *items[done:first], replace(_word(plain(inner)), parts=inner)
            done = last
    return joined([*result, *items[done:]]) if done else parts


def _is_inline(tag: InlineTag) -> bool:
    return tag.kind in ("open", "close") and not (isinstance(tag, Span) and tag.breaks)


def _legible(text: str, alphabet: Alphabet, is_copied: Callable[[str], bool]) -> Substitutions:
    if not may_have_legible(text):
        return
    is_all_caps = text.isupper() and " " in text.strip()
    for match in legible_pattern().finditer(text):
        found, start = match[0], match.start()
        role = next(name for name in ("name", "time", "identifier", "number") if match[name])
        if role == "time" and match["am"] and alphabet.language != "en":  # um 7 am Abend
            found = found[:-2].rstrip()
            role = "time" if ":" in found else "number"
        is_emphasis = found.isupper() and found.isalpha() and (is_all_caps or _BESIDE_CAPITALS.match(text, start))
        if role != "identifier" or (is_copied(found) and not is_emphasis):
            yield start, start + len(found), _word(found, role, not alphabet.lacking(found))


def _foreign(text: str, alphabet: Alphabet) -> Substitutions:
    if not (lacking := alphabet.lacking(text)):
        return
    words = split_words(text)
    for start, (_, word) in zip(starts_of(words), words, strict=True):
        if not lacking.isdisjoint(word):
            is_word = word[0].isalpha() or word[0].isdecimal()
            span = _word(word, "foreign") if is_word else Span("point", None, word, word, breaks=word in SENTENCE_ENDS)
            yield start, start + len(word), span


def _merged(parts: list[Part]) -> list[Part]:
    """One word for a foreign phrase, and for format specifiers that hang together, as in %d/%d."""
    merged: list[Part] = []
    run: list[Part] = []  # a hidden word, and what may join it to the next

    def close_run() -> None:
        tail = [run.pop()] if run and isinstance(run[-1], str) else []
        merged.extend([*([replace(_word(plain(run)), parts=tuple(run))] if len(run) > 1 else run), *tail])
        run.clear()

    for part in parts:
        if isinstance(part, Span) and part.kind == "word" and not part.legible and part.role != "term":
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
