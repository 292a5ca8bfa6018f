"""Sentence alignment within a unit, which gives up unless the sentences plainly pair off, one to one and in order.

A pair that is missed costs only a match. A wrong one would be returned as approved, so a pair is marked as doubtful
if it rests on its place and a likely length alone.
"""

import bisect
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain, pairwise

from dragoman.memory.entries import Entry
from dragoman.memory.keys import values_in, words_of
from dragoman.text.alphabet import SENTENCE_ENDS
from dragoman.text.passage import InlineTag, Part, Passage, joined, plain, tags_in, texts_in

Range = tuple[int, int]
Words = Sequence[set[str]]  # of each sentence
Deviation = Callable[[int, int], float]  # between the lengths of a source and a target, in standard deviations

MAX_SENTENCES = 200
"""Of a unit, and of its lines. With more, it matches only as a whole."""

_MAY_HAVE_SEVERAL = re.compile(rf"[{SENTENCE_ENDS}\n\t](?!(?<=[.!?])\w)(?=\W{{0,40}}+\w)")
_LINE = re.compile(r"\S(?:[^\n]*\S)?")
_ENDED = re.compile(rf"[{SENTENCE_ENDS}:：]\W*$")
_QUESTION = re.compile(r"[?？؟]\W*$")
# Gale and Church (1993) found a variance of 6.8 for each character. Nine in ten true pairs are within one deviation.
_VARIANCE = 6.8
_CLOSE = 0.5  # deviations
_STEM = 4  # letters, which cognates share


def source_parts(text: str, language: str) -> list[str]:
    """The lines and the sentences that `paired_parts` may give. There are none in a text that is one sentence."""
    ranges = {*_lines(text), *_ranges(text, language)} if "\n" in text else _ranges(text, language)
    return [text[start:end] for start, end in sorted(ranges)]


def paired_parts(unit: Entry, langs: tuple[str, str]) -> list[Entry]:
    """Its lines, where the translator placed the tags that break them; and its sentences."""
    passages, texts = (unit.source, unit.target), (plain(unit.source), plain(unit.target))
    has_breaks = "\n" in texts[0] and not any("\n" in text for passage in passages for text in texts_in(passage))
    if has_breaks and (lines := _paired(unit, texts, list(map(_lines, texts)), are_lines=True)):
        return [part for line in lines for part in (line, *paired_parts(line, langs))]
    ranges = list(map(_ranges, texts, langs))
    return _paired(unit, texts, ranges, are_lines=False) if all(map(_are_clear, passages, ranges)) else []


def _paired(unit: Entry, texts: Sequence[str], ranges: Sequence[Sequence[Range]], are_lines: bool) -> list[Entry]:
    if not ranges[0] or len(ranges[0]) != len(ranges[1]):
        return []
    sources, targets = ([text[start:end] for start, end in some] for text, some in zip(texts, ranges, strict=True))
    deviation = _deviations(sources, targets)
    if not are_lines and not (
        all(deviation(index, index) <= 1 for index in range(len(sources))) and _questions_agree(sources, targets)
    ):
        return []
    anchors = list(map(_anchors, sources)), list(map(_anchors, targets))
    stems = [[{word[:_STEM] for word in words} for words in side] for side in anchors]
    if not (_anchors_agree(*anchors) and _stems_agree(*stems)):
        return []
    first: Sequence[Passage] = [[each] for each in sources]
    second: Sequence[Passage] = [[each] for each in targets]
    are_tied = _are_tied(*stems)
    if tags_in(unit.source) or tags_in(unit.target):
        first, second = map(_cut, (unit.source, unit.target), ranges)
        # A boundary may have fallen within the text of a tag.
        if list(map(plain, [*first, *second])) != sources + targets or not _tags_agree(first, second):
            return []
        first, second = list(map(_nested, first)), list(map(_nested, second))
        are_tied = [
            is_tied or not {*tags_in(source)}.isdisjoint(target)
            for is_tied, source, target in zip(are_tied, first, second, strict=True)
        ]
    doubts = (not are_lines and _is_doubtful(index, are_tied, deviation) for index in range(len(sources)))
    return [
        Entry(source, target, unit.date, unit.origin, is_part=True, is_doubtful=is_doubtful)
        for source, target, is_doubtful in zip(first, second, doubts, strict=True)
    ]


def _is_doubtful(index: int, are_tied: Sequence[bool], deviation: Deviation) -> bool:
    """Unless it or all its neighbours are tied, its length must fit closely, and fit no loose neighbour's place."""
    loose = [near for near in (index - 1, index + 1) if 0 <= near < len(are_tied) and not are_tied[near]]
    if are_tied[index] or not loose:
        return False
    return deviation(index, index) > _CLOSE or any(deviation(index, near) <= 1 for near in loose)


def _lines(text: str) -> list[Range]:
    ranges = [line.span() for line in _LINE.finditer(text)]
    return ranges if 1 < len(ranges) <= MAX_SENTENCES else []


def _ranges(text: str, language: str) -> list[Range]:
    if not _MAY_HAVE_SEVERAL.search(text):
        return []
    from dragoman.text.sentences import sentence_ranges  # the translator's own, so that its sentences are found

    ranges: list[Range] = []
    for start, end in sentence_ranges(text, language):
        # The splitter also cuts a name such as System.Timer, which the translator masks before it splits.
        is_joined = ranges and ranges[-1][1] == start and text[start - 1] in ".!?"
        ranges.append((ranges.pop()[0] if is_joined else start, end))
    return ranges if 1 < len(ranges) <= MAX_SENTENCES else []


def _are_clear(passage: Passage, ranges: Sequence[Range]) -> bool:
    """Not so after an abbreviation, nor where a line is only wrapped, which happens elsewhere in each language."""
    text, typed = plain(passage), "".join(part if isinstance(part, str) else "\0" * len(part.text) for part in passage)
    for (start, end), (following, _) in pairwise(ranges):
        gap = typed[end:following]
        is_ended = _ENDED.search(text, max(start, end - 8), end) or "\0" in gap or gap.count("\n") > 1
        if not is_ended or text[following].islower():
            return False
    return True


def _deviations(sources: Sequence[str], targets: Sequence[str]) -> Deviation:
    """In the characters of the longer side, so that it is as strict for Chinese as for its translation."""
    totals = sum(map(len, sources)), sum(map(len, targets))
    scales = max(totals) / totals[0], max(totals) / totals[1]

    def deviation(source: int, target: int) -> float:
        first, second = len(sources[source]) * scales[0], len(targets[target]) * scales[1]
        return abs(first - second) / math.sqrt(_VARIANCE * (first + second) / 2)

    return deviation


def _questions_agree(sources: Sequence[str], targets: Sequence[str]) -> bool:
    pairs = zip(sources, targets, strict=True)
    return all(bool(_QUESTION.search(source[-8:])) == bool(_QUESTION.search(target[-8:])) for source, target in pairs)


def _anchors(sentence: str) -> set[str]:
    """Its values and words. Shorter words are alike by chance."""
    values = {value[0].replace(".", "").replace(",", "") for value in values_in(sentence)}
    return values.union([word for word in words_of(sentence) if len(word) >= _STEM])


def _anchors_agree(sources: Words, targets: Words) -> bool:
    """A number or a name that both sides have is in the same sentences."""
    shared = set[str]().union(*sources) & set[str]().union(*targets)
    pairs = [(source & shared, target & shared) for source, target in zip(sources, targets, strict=True)]
    only_in_source = set[str]().union(*(source - target for source, target in pairs))
    return all(only_in_source.isdisjoint(target - source) for source, target in pairs)


def _stems_agree(sources: Words, targets: Words) -> bool:
    """Cognates do not suggest another order."""
    return all(
        len(source & target) + len(next_source & next_target) >= len(source & next_target) + len(next_source & target)
        for (source, target), (next_source, next_target) in pairwise(zip(sources, targets, strict=True))
    )


def _are_tied(sources: Words, targets: Words) -> list[bool]:
    """Of each pair, whether its two sides share a stem that no other sentence has."""
    counts = Counter(chain(*sources, *targets))
    return [any(counts[stem] == 2 for stem in source & target) for source, target in zip(sources, targets, strict=True)]


def _tags_agree(sources: Sequence[Passage], targets: Sequence[Passage]) -> bool:
    homes = {tag: index for index, source in enumerate(sources) for tag in tags_in(source)}
    return all(homes.get(tag, index) == index for index, target in enumerate(targets) for tag in tags_in(target))


def _cut(passage: Passage, ranges: Sequence[Range]) -> list[list[Part]]:
    """Each sentence with the tags in it and at its ends."""
    sentences: list[list[Part]] = [[] for _ in ranges]
    starts, offset = [start for start, _ in ranges], 0
    for part in passage:
        text = part if isinstance(part, str) else part.text
        index = max(bisect.bisect_right(starts, offset) - 1, 0)
        if isinstance(part, str):
            for later in range(index, bisect.bisect_left(starts, offset + len(text))):
                start, end = ranges[later]
                sentences[later].append(text[max(start - offset, 0) : max(end - offset, 0)])
        elif part.kind == "close" and not text and index and offset == ranges[index - 1][1]:
            sentences[index - 1].append(part)  # where no space parts two sentences
        elif ranges[index][0] <= offset <= ranges[index][1] - len(text):
            sentences[index].append(part)
        offset += len(text)
    return sentences


def _nested(parts: Sequence[Part]) -> Passage:
    """Without the tags whose partners are in another sentence."""
    opens: list[int] = []
    lone = set()
    for index, part in enumerate(parts):
        if isinstance(part, InlineTag) and part.kind == "open":
            opens.append(index)
        elif isinstance(part, InlineTag) and part.kind == "close":
            if opens:
                opens.pop()
            else:
                lone.add(index)
    lone.update(opens)
    return joined(part for index, part in enumerate(parts) if index not in lone)
