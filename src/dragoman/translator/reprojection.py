"""Tag projection onto an approved translation: the model reads it as its own, and its attention places the tags."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dragoman.text.masking import role_of
from dragoman.text.passage import InlineTag
from dragoman.text.sentences import Anchor, Sentence, sentence_ranges
from dragoman.text.words import Word, split_words, starts_of
from dragoman.translator.aligning import alignments
from dragoman.translator.marked_text import Mark, MarkedText
from dragoman.translator.projection import Matrix, project
from dragoman.translator.state import Candidate, Model, SourceSegment, TargetWord

_FAINT = 1e-3  # the weight of a link that only its place speaks for, or that a known pair of tags speaks against


class Task(NamedTuple):
    source: MarkedText
    target: str
    known: Sequence[Mark]  # the tags whose places in the target are certain


class _Token(NamedTuple):
    """A word, or as much of one as lies between tags, or a tag that stands for a word."""

    start: int
    end: int
    tag: InlineTag | None = None


def project_tags(tasks: Sequence[Task], model: Model) -> list[list[Mark]]:
    """For each task, all the source's tags with their places in the target."""
    tokens = [(_tokens(task.source.text, task.source.marks), _tokens(task.target, task.known)) for task in tasks]
    weights = [_diagonal(len(target), len(source)) for source, target in tokens]
    blocks: dict[Candidate, Matrix] = {}
    for task, (source, target), matrix in zip(tasks, tokens, weights, strict=True):
        for columns, rows in _sentence_pairs(task, source, target, model):
            read, written = _words(task.source.text, source[columns], model), _words(task.target, target[rows], model)
            if candidate := _candidate(read, written, model):
                blocks[candidate] = matrix[rows, columns]
    for candidate, found in alignments(list(blocks), model):
        blocks[candidate] += found
    return [_placed(task, *sides, matrix) for task, sides, matrix in zip(tasks, tokens, weights, strict=True)]


def _tokens(text: str, marks: Sequence[Mark]) -> list[_Token]:
    tokens: list[_Token] = []
    done = 0
    for tag, start, end in [*marks, Mark(InlineTag("point"), len(text), len(text))]:
        if start >= done:
            words = split_words(text[done:start])
            places = zip(starts_of(words), words, strict=True)
            tokens += (_Token(done + at, done + at + len(word.text)) for at, word in places)
            done = end
        if tag.kind == "word":
            tokens.append(_Token(start, end, tag))
    return tokens


def _diagonal(rows: int, columns: int) -> Matrix:
    """All that there is to go by where a sentence is too long for the model."""
    distances = (np.arange(rows)[:, None] + 0.5) / rows - (np.arange(columns) + 0.5) / columns
    near = np.exp(-np.minimum(columns * np.abs(distances), 30))
    return np.asarray(_FAINT * near / near.sum(axis=1, keepdims=True))


def _sentence_pairs(
    task: Task, source: list[_Token], target: list[_Token], model: Model
) -> Iterator[tuple[slice, slice]]:
    """The tokens of each sentence and of its translation, if both sides have as many sentences. Or else all."""
    sides = []
    for text, tokens, language in zip((task.source.text, task.target), (source, target), model.languages, strict=True):
        ranges = sentence_ranges(text, language)[1:]
        cuts = [bisect.bisect_left(tokens, start, key=lambda token: token.start) for start, _ in ranges]
        sides.append(list(itertools.starmap(slice, itertools.pairwise([0, *cuts, len(tokens)]))))
    return zip(*sides, strict=True) if len(sides[0]) == len(sides[1]) else iter([(slice(None), slice(None))])


def _words(text: str, tokens: Sequence[_Token], model: Model) -> list[Word]:
    """In the letters that the model knows. One in other letters is left empty."""
    words = []
    for number, (start, end, _) in enumerate(tokens):
        word = model.alphabet.readable(text[start:end])
        space = " " if number and tokens[number - 1].end < start else ""
        words.append(Word(space, "" if model.alphabet.lacking(word) else word.strip()))
    return words


def _candidate(read: list[Word], written: list[Word], model: Model) -> Candidate | None:
    """The pair as though the search had found it. None if a side is empty or too long."""
    source, target = ("".join(space + text for space, text in words) for words in (read, written))
    [source_ids] = model.source_kind.encode([" ".join(source.split())], model.tokenizer, model.limit)
    ids = model.spell(" ".join(target.split()))
    if not (source_ids and source.strip() and ids and len(ids := model.as_written(ids)) < model.limit):
        return None
    segment = SourceSegment(source, False, sentence=Sentence([source], read, [], ("", "")))
    segment.ids, segment.masked_words = source_ids, [word.text for word in read]
    candidate, own = Candidate(segment, target, ids), split_words(target)
    candidate.written, starts = [word.text for word in own], list(starts_of(own))
    candidate.words = [
        TargetWord(space, text, range(bisect.bisect(starts, at) - 1, bisect.bisect_left(starts, at + len(text))))
        if text
        else TargetWord(space, text, [])
        for at, (space, text) in zip(starts_of(written), written, strict=True)
    ]
    return candidate


def _placed(task: Task, source: list[_Token], target: list[_Token], weights: Matrix) -> list[Mark]:
    anchors = _anchors(task.source, source)
    words = [TargetWord("", task.target[start:end], [row]) for row, (start, end, _) in enumerate(target)]
    for word, token in zip(words, target, strict=True):
        if token.tag:
            word.anchor = anchor = anchors[token.tag]
            weights[word.rows[0]] = np.arange(len(source)) == anchor.index
    known, partners = {mark.tag: mark for mark in task.known}, task.source.partners()
    for tag, start, _ in task.known:
        if tag.kind == "open" and tag in partners:
            close = partners[tag].tag
            rows = np.array([start <= token.start < known[close].start for token in target])
            columns = np.isin(np.arange(len(source)), range(anchors[tag].index, anchors[close].index))
            weights *= np.where(rows[:, None] == columns, 1, _FAINT**2)
    weights /= weights.sum(axis=1, keepdims=True)

    marks: list[Mark] = []
    waiting: list[Anchor] = []
    done = 0
    for item in [*project(list(anchors.values()), words, weights, ()), None]:
        if isinstance(item, Anchor):
            waiting.append(item)
            continue
        start, end, own = target[item.rows[0]] if item else _Token(len(task.target), len(task.target))
        start = max(start, done)
        if (
            start == done
            and [role_of(anchor.tag) for anchor in waiting] == ["wrap"]
            and not own
            and " " in task.target[start:]
        ):
            done = end  # a line is wrapped at a space
            continue
        # The space between two words lies after the tags that end the first, and before those that begin the second.
        for anchor in waiting:
            leans_right = anchor.tag.kind != "close" and not (anchor.space_after and not anchor.space_before)
            done = start if leans_right else done
            marks.append(Mark(anchor.tag, done, done))
        if own:
            marks.append(Mark(own, start, max(start, end)))
        waiting, done = [], max(done, end)
    return marks


def _anchors(source: MarkedText, tokens: list[_Token]) -> dict[InlineTag, Anchor]:
    starts, text = [token.start for token in tokens], source.text
    slots = {token.tag: index for index, token in enumerate(tokens) if token.tag}
    anchors, least = {}, 0
    for tag, start, end in source.marks:
        index = slots[tag] if tag in slots else max(bisect.bisect_left(starts, start), least)
        anchors[tag] = anchor = Anchor(tag, index, text[start - 1 : start].isspace(), text[end : end + 1].isspace())
        least = anchor.end
    return anchors
