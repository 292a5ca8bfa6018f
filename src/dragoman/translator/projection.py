"""Tag projection: putting a sentence's inline tags among the words of its translation.

The tags form a tree, and each pair's children are placed within the words that the pair got. So every tag comes
back once and within the same pairs, whatever the model wrote; the alignment only decides how well they sit.
"""

import itertools
import math
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dragoman.text.passage import InlineTag
from dragoman.text.sentences import Anchor
from dragoman.translator.state import TargetWord

Matrix = NDArray[Any]

_MIN_SHARE = 0.55  # a word with more than this share of its weight in a span is better within it
_SLOT_WEIGHT = 100  # how much more a slot counts that the model itself has placed


@dataclass
class _Node:
    """A tag, or a pair with the tags within it."""

    anchor: Anchor
    close: Anchor | None = None
    children: list["_Node"] = field(default_factory=list)

    @property
    def source(self) -> range:
        start = self.anchor.index
        return range(start, max(start, self.close.index) if self.close else self.anchor.end)


class _Task(NamedTuple):
    """Sibling tags that are yet to be placed, with the source words and the target words that they lie among."""

    children: list[_Node]
    source: range
    target: range


def project(
    anchors: Sequence[Anchor], words: Sequence[TargetWord], weights: Matrix, shown: Container[InlineTag]
) -> list[TargetWord | Anchor]:
    """A slot that was `shown` to the model and is not among the words takes the place of what was written for it."""
    projector = _Projector(words, weights, shown)
    placed: list[TargetWord | Anchor] = []
    waiting = projector.zones(_tree(anchors))[::-1]
    while waiting:
        if isinstance(item := waiting.pop(), _Task):
            waiting += reversed(projector.arrange(*item))
        else:
            placed.append(item)
    return placed


def _tree(anchors: Sequence[Anchor]) -> list[_Node]:
    """An open or a close whose partner is in another sentence stands at the top, with no children."""
    levels: list[list[_Node]] = [[]]
    for anchor in anchors:
        if anchor.tag.kind == "close" and len(levels) > 1:
            children = levels.pop()
            levels[-1][-1].children, levels[-1][-1].close = children, anchor
        else:
            levels[-1].append(_Node(anchor))
            if anchor.tag.kind == "open":
                levels.append([])
    return list(itertools.chain(*levels))


class _Projector:
    def __init__(self, words: Sequence[TargetWord], weights: Matrix, shown: Container[InlineTag]) -> None:
        self._words, self._weights, self._shown = words, weights, shown
        self._before = np.zeros((weights.shape[1] + 1, len(words)))  # left of each gap, each word's weight
        np.add.accumulate(weights.T, out=self._before[1:])
        self._found = {word.anchor.tag: index for index, word in enumerate(words) if word.anchor}
        self._word_weights = np.array([_SLOT_WEIGHT if word.anchor else 1 for word in words])

    def zones(self, nodes: list[_Node]) -> list[TargetWord | Anchor | _Task]:
        """Nothing may pass an open or a close that has no partner here."""
        items: list[TargetWord | Anchor | _Task] = []
        zone: list[_Node] = []
        source, target = range(self._weights.shape[1]), range(len(self._words))
        for node in nodes:
            if node.close or node.anchor.tag.kind in ("word", "point"):
                zone.append(node)
                continue
            gap = self._gap(node.anchor, source, target, range(target.start, target.stop + 1))
            index = max(source.start, node.anchor.index)
            items += _Task(zone, range(source.start, index), range(target.start, gap)), node.anchor
            zone, source, target = [], range(index, source.stop), range(gap, target.stop)
        return [*items, _Task(zone, source, target)]

    def arrange(self, children: list[_Node], source: range, target: range) -> list[TargetWord | Anchor | _Task]:
        if not children:
            return [word for word in self._words[target.start : target.stop] if not word.anchor]
        spans = self._spans(children, source, target)
        inside = {gap for span in spans.values() for gap in span[1:]}
        gaps, earliest = [gap for gap in range(target.start, target.stop + 1) if gap not in inside], 0
        for number, node in enumerate(children):
            if number not in spans:
                if node.anchor.tag.kind == "point":  # points keep their order
                    gap = earliest = self._gap(node.anchor, source, target, [gap for gap in gaps if gap >= earliest])
                else:
                    gap = self._gap(node.anchor, source, target, gaps)
                spans[number] = range(gap, gap)

        items: list[TargetWord | Anchor | _Task] = []
        done = target.start
        for number in sorted(spans, key=lambda number: (spans[number].start, len(spans[number]), number)):
            node, span = children[number], spans[number]
            items += [word for word in self._words[done : span.start] if not word.anchor]
            done = span.stop
            if node.close:
                items += node.anchor, _Task(node.children, node.source, span), node.close
            elif span and self._found.get(node.anchor.tag) == span.start:
                items.append(self._words[span.start])
            elif span:
                items.append(TargetWord(self._words[span.start].space, node.anchor.tag.text, (), node.anchor))
            else:
                items.append(node.anchor)
        return items + [word for word in self._words[done : target.stop] if not word.anchor]

    def _spans(self, children: list[_Node], source: range, target: range) -> dict[int, range]:
        """The words of each child that has any. The surest choose first."""
        spans, gains, free = {}, {}, [True] * len(target)
        for number, node in enumerate(children):
            tag = node.anchor.tag
            if (index := self._found.get(tag, -1)) in target:
                spans[number], free[index - target.start] = range(index, index + 1), False
            elif target and (part := node.source) and (node.close or (tag in self._shown and index < 0)):
                gains[number] = self._weighted(self._share(part, source, target) - _MIN_SHARE, target).tolist()
        for number in sorted(gains, key=lambda number: -max(gains[number])):
            usable = free
            if not children[number].close:  # a slot replaces words, but no mark
                usable = [
                    is_free and self._words[i].text[:1].isalnum() for is_free, i in zip(free, target, strict=True)
                ]
            if span := _best_run([gain if may else -math.inf for gain, may in zip(gains[number], usable, strict=True)]):
                free[span.start : span.stop] = [False] * len(span)
                spans[number] = range(target.start + span.start, target.start + span.stop)
        return spans

    def _weighted(self, values: Matrix, target: range) -> Matrix:
        return values * self._word_weights[target.start : target.stop]

    def _share(self, part: range, source: range, target: range) -> Matrix:
        """Of each word's weight within the source, how much lies in this part."""
        before = self._before[:, target.start : target.stop]
        inner = before[max(min(part.stop, source.stop), source.start)] - before[max(part.start, source.start)]
        whole = before[source.stop] - before[source.start]
        return (np.maximum(inner, 0) + 1e-9 * len(part)) / (whole + 1e-9 * max(len(source), 1))

    def _gap(self, anchor: Anchor, source: range, target: range, gaps: Sequence[int]) -> int:
        """The one that best parts the words from before the anchor from those after it, beside its old neighbours."""
        if anchor.index <= source.start or anchor.index >= source.stop:
            return gaps[0 if anchor.index <= source.start else -1]
        lean = self._weighted(2 * self._share(range(source.start, anchor.index), source, target) - 1, target)
        scores, weights = np.concatenate([[0], lean.cumsum()]), self._weights[target.start : target.stop]
        leans_right = anchor.tag.kind == "open" or (anchor.space_before and not anchor.space_after)
        following = min(anchor.end, source.stop - 1)
        scores[1:] += weights[:, anchor.index - 1] * (1 if leans_right else 2)
        scores[:-1] += weights[:, following] * (2 if leans_right else 1)
        return gaps[int(scores[np.subtract(gaps, target.start)].argmax())]


def _best_run(gains: list[float]) -> range:
    """The neighbours with the greatest sum: one at least, unless all are -inf."""
    best, top, start, total = range(0), -math.inf, 0, 0.0
    for index, gain in enumerate(gains):
        start, total = (start, total + gain) if total > 0 else (index, gain)
        if total > top:
            best, top = range(start, index + 1), total
    return best
