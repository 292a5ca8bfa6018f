"""The alignment stage: what word alignment is used for, from placing tags and terms to describing a sentence."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from dragoman.engines.engine import Trace
from dragoman.text.masking import role_of, source_of
from dragoman.text.passage import Part, plain
from dragoman.text.sentences import Anchor
from dragoman.text.tokenizer import EOS
from dragoman.translator.projection import Matrix, project
from dragoman.translator.results import Segment
from dragoman.translator.state import Candidate, Model, NBest, TargetWord
from dragoman.translator.unmasking import fill, lost_terms, split_source, split_target
from dragoman.translator.word_alignment import align_words, tokens_of_words

_MIN_SHARE, _MIN_CONFIDENCE = 0.6, 0.1
_MIN_RIVAL_SHARE = 0.25  # a hint at the wrong word does less harm than a term in its place
_BATCH_SIZE = 2_000_000  # pairs of a source token and a target token at once

T = TypeVar("T")


def align(candidates: Sequence[Candidate], model: Model) -> None:
    """Give each word its origin and its confidence, and project the sentence's inline tags among the words."""
    for candidate in candidates:
        if not candidate.segment.sentence:  # verbatim, so nothing has needed its words yet
            split_source(candidate.segment, model)
            split_target(candidate)
    for candidate, weights in alignments(candidates, model, confidences=False):
        # A term that shares its compound with another has no word of its own.
        placed = {*candidate.lost, *(word.anchor for word in candidate.words)}
        if anchors := [a for a in candidate.sentence.anchors if a in placed or role_of(a.tag) != "term"]:
            candidate.projected = project(anchors, candidate.words, weights, candidate.segment.shown)


def substitute_terms(n_best: NBest, model: Model) -> None:
    """Where the model plainly chose another word for a term, the term takes that word's place, and all else stays."""
    unused = {candidate: terms for kept in n_best.values() for candidate in kept if (terms := lost_terms(candidate))}
    for candidate, weights in alignments(list(unused), model):
        places = [(_sure_words(candidate.words, weights[:, anchor.index]), anchor) for anchor in unused[candidate]]
        for place, anchor in sorted(places, key=lambda pair: -pair[0].start):  # from the right, as words merge
            if place:
                fill(candidate, place, anchor, anchor.tag.text)


def rivals_of(candidates: Sequence[Candidate], model: Model) -> Iterator[dict[Anchor, range]]:
    """For each term that a candidate was shown and lacks, the words that it likely has instead. No two share one."""
    for candidate, weights in alignments(candidates, model):
        free = np.array([word.text[:1].isalpha() and not word.anchor for word in candidate.words], bool)
        rivals = dict.fromkeys(lost_terms(candidate), range(0))
        for anchor in rivals if free.any() else ():
            shares = weights[:, anchor.index] * free
            start = end = int(shares.argmax())
            while start and shares[start - 1] > 0.5:
                start -= 1
            while end + 1 < len(shares) and shares[end + 1] > 0.5:
                end += 1
            if shares.max() > _MIN_RIVAL_SHARE:
                rivals[anchor], free[start : end + 1] = range(start, end + 1), False
        yield rivals


def first_tokens(candidate: Candidate, model: Model) -> list[int]:
    """The number of the token with which each word begins."""
    [tokens] = tokens_of_words([candidate], model.tokenizer)
    return (tokens[: len(candidate.words)] > 0).argmax(axis=1).tolist()


def describe(candidate: Candidate) -> Segment:
    """What `--json` tells about a sentence. A slot is certain, and a copy aligns word for word."""
    sentence, hypothesis = candidate.sentence, candidate.hypothesis()
    source: list[Part] = [sentence.slots.get(index, word.text) for index, word in enumerate(sentence.words)]
    confidence = math.exp(hypothesis.score) if hypothesis.score <= 0 else 0.0  # not NaN
    words = candidate.words
    if candidate.is_copy:
        words = [TargetWord("", plain([part])) for part in source]
        for index, word in enumerate(words):
            word.origin, word.confidence = index, confidence
    origins = [word.anchor.index if word.anchor else word.origin for word in words] if source else []
    return Segment(
        source="".join(map(source_of, sentence.original)).strip(),
        text=hypothesis.text.strip(),
        confidence=round(confidence, 4),
        source_words=tuple(map(source_of, source)),
        words=tuple(word.text for word in words),
        word_confidences=tuple(1.0 if word.anchor else round(word.confidence, 4) for word in words),
        alignment=tuple(sorted((origin, index) for index, origin in enumerate(origins))),
        warnings=hypothesis.warnings,
        notes=hypothesis.notes,
    )


def alignments(
    candidates: Sequence[Candidate], model: Model, confidences: bool = True
) -> Iterator[tuple[Candidate, Matrix]]:
    """Each one's weights, [words, source words]. Without `confidences`, the attention that the search kept will do."""
    for batch in trace_batches(candidates, lambda each: len(each.segment.ids) * (len(each.ids) + 1)):
        traces = {each: _kept_trace(each) for each in batch if each.attention and not confidences}
        if rest := [each for each in batch if each not in traces]:
            found = model.engine.trace([each.segment.ids for each in rest], [(*each.ids, EOS) for each in rest])
            traces.update(zip(rest, found, strict=True))
        weights = align_words(traces, model.tokenizer)
        yield from ((each, weights[each]) for each in batch)


def _kept_trace(candidate: Candidate) -> Trace:
    shape = -1, len(candidate.ids) + 1, len(candidate.segment.ids)
    return Trace([], np.frombuffer(candidate.attention, np.float32).reshape(shape))


def trace_batches(items: Sequence[T], size_of: Callable[[T], int]) -> Iterator[Sequence[T]]:
    """They bound the memory that attention takes. An item's size is its source's tokens times its target's."""
    start = size = 0
    for end, item in enumerate(items, 1):
        size += size_of(item)
        if size >= _BATCH_SIZE or end == len(items):
            yield items[start:end]
            start, size = end, 0


def _sure_words(words: Sequence[TargetWord], shares: Matrix) -> range:
    """Those with these shares in a source word, if they lie together and leave no doubt. Else none."""
    own = np.flatnonzero(shares > 0.5).tolist()
    sure = own and all(shares[i] > _MIN_SHARE and words[i].confidence > _MIN_CONFIDENCE for i in own)
    return range(own[0], own[-1] + 1) if sure and own[-1] - own[0] < len(own) else range(0)
