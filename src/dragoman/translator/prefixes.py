"""Prefixes: a translation goes on from the start that a person typed, and keeps that start exactly."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat

from dragoman.text.masking import restored, role_of, source_of
from dragoman.text.passage import plain
from dragoman.text.sentences import sentence_ranges
from dragoman.text.words import split_words
from dragoman.translator.results import Hypothesis, Segment, Translation, distinct
from dragoman.translator.state import Model, NBest, SourceSegment, Unit

_MAX_SHIFT = 100  # characters by which the model's spelling of a prefix may be longer or shorter


def share_out(unit: Unit, model: Model) -> None:
    """Give each segment what was typed for it: a sentence each, and all the rest to the last."""
    typed = unit.prefix
    if not unit.segments or len(unit.outlines) > 1:  # an ICU message's variants are not in the order of its text
        return
    for item in unit.outlines[0] if unit.outlines else ():  # such as the number of a list's item
        if isinstance(item, SourceSegment):
            break
        lead = plain(restored([item]))
        typed = "" if lead.startswith(typed) else typed.removeprefix(lead)
    ranges = sentence_ranges(typed, model.languages[1])[: len(unit.segments)]
    for number, (segment, (start, end)) in enumerate(zip(unit.segments, ranges, strict=False), 1):
        segment.is_typed_out = number < len(ranges)
        segment.typed = typed[start : end if segment.is_typed_out else None]


def end_typed_sentences(unit: Unit, n_best: NBest) -> None:
    """The model may add nothing to a sentence after which another has been begun."""
    for segment in unit.segments:
        if segment.is_typed_out and (best := n_best[segment][0]).hypothesis().text != segment.typed:
            best.parts, best.warnings, best.approved = [segment.typed], (), None
            segment.approved = None
        if segment.is_typed_out:
            del n_best[segment][1:]


def as_the_model_writes(text: str, segment: SourceSegment, model: Model) -> str:
    """A text in the model's letters, with the placeholders of a masked segment for its spans, and no markup."""
    for anchor in segment.sentence.anchors if segment.sentence else ():
        tag = anchor.tag
        if tag.text and tag.kind == "word" and tag not in segment.shown:
            text = text.replace(tag.text, segment.masked_words[anchor.index], 1)
        elif tag.text and tag.kind != "word":
            text = text.replace(source_of(tag), " " if role_of(tag) == "wrap" else "", 1)
    if segment.is_all_caps and text.isupper():
        words = enumerate(text.split(" "))
        text = " ".join(model.alphabet.without_capitals(word, not at) if word.isalpha() else word for at, word in words)
    return model.alphabet.readable(text).lstrip()


def with_prefix(translation: Translation, unit: Unit, model: Model) -> Translation:
    """Restoring may have changed the start's spaces or capitals, or moved its markup, and masking its letters."""
    markup = [tag for segment in unit.segments for tag in _markup(segment)]
    texts = (_spliced(unit.prefix, each.text, markup, model) for each in translation.hypotheses)
    hypotheses = tuple(map(_with_text, translation.hypotheses, texts))
    segments = tuple(map(_segment_with_prefix, translation.segments, unit.segments, repeat(model)))
    match = translation.match
    if match and match.exact and not hypotheses[0].from_memory:
        match = match._replace(exact=False, percent=min(match.percent, 99))
    return replace(translation, hypotheses=distinct(hypotheses), segments=segments, match=match)


def _with_text(hypothesis: Hypothesis, text: str) -> Hypothesis:
    """What has been changed is no longer what a person approved."""
    if text == hypothesis.text:
        return hypothesis
    return replace(hypothesis, text=text, match=hypothesis.match and min(hypothesis.match, 99), from_memory=False)


def _markup(segment: SourceSegment) -> list[str]:
    anchors = segment.sentence.anchors if segment.sentence else ()
    return [anchor.tag.text for anchor in anchors if anchor.tag.kind != "word" and anchor.tag.text.strip()]


def _segment_with_prefix(described: Segment, segment: SourceSegment, model: Model) -> Segment:
    text = _spliced(segment.typed, described.text, _markup(segment), model)
    if text == described.text and not segment.is_typed_out:
        return described
    words = tuple(word.text for word in split_words(text))
    if len(words) != len(described.words):
        described = replace(described, word_confidences=(described.confidence,) * len(words), alignment=())
    return replace(described, text=text, words=words)


def _spliced(typed: str, text: str, markup: Sequence[str], model: Model) -> str:
    """The text, with `typed` in place of the start that is most like it, and with each piece of markup once."""
    if text.startswith(typed):
        return text
    from rapidfuzz.distance import Levenshtein, Prefix

    counts = Counter(markup)

    def bare(some: str) -> str:
        for tag in counts:
            some = some.replace(tag, "")
        return "".join(some.casefold().split())

    same = len(typed[: Prefix.similarity(typed, text)].rpartition(" ")[0])
    unwritten = dict.fromkeys(map(ord, model.alphabet.lacking(typed).difference(text)))  # such as an emoji
    head, rest = bare(typed[same:].translate(unwritten)), text[same:]
    size = min(len(typed) - same, len(rest))
    starts = {end: bare(rest[:end]) for end in range(max(size - _MAX_SHIFT, 0), min(size + _MAX_SHIFT, len(rest)) + 1)}
    # Between equals, a changed letter is likelier than a lost one.
    end = min(starts, key=lambda end: (Levenshtein.distance(head, starts[end]), abs(len(head) - len(starts[end])), end))
    rest, missing = rest[end:], ""
    for tag, count in counts.items():
        spare = typed.count(tag) + rest.count(tag) - count
        rest, missing = rest.replace(tag, "", max(spare, 0)), missing + tag * -spare
    word, space, others = (rest.lstrip() if typed[-1].isspace() else rest).partition(" ")
    return typed + word + missing + space + others
