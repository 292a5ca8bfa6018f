"""Postprocessing, the last stage: from words and inline tags to sentences with spaces and capitals, and to a text."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from dragoman.text.alphabet import upper
from dragoman.text.masking import Span, role_of
from dragoman.text.passage import AnnotatedPassage, Part, joined, notes_of, plain, tags_in
from dragoman.text.sentences import Anchor, is_symbol
from dragoman.text.spans import LETTER
from dragoman.text.words import is_unspaced
from dragoman.translator.messages import Envelope, arguments
from dragoman.translator.outlines import Outline, source_parts
from dragoman.translator.qa_checks import compare
from dragoman.translator.results import Hypothesis, total
from dragoman.translator.state import Candidate, Model, NBest, SourceSegment, TargetWord, Unit
from dragoman.translator.unmasking import (
    BROKEN_LETTER,
    BY_VALUE,
    is_out_of_order,
    misread_numbers,
    source_without_slots,
    uninflected_terms,
    without_slots,
)
from dragoman.translator.warnings import QAWarning

_Item = TargetWord | Anchor

_QUOTES = set("\"'“„‘‚([")
_OPENING, _CLOSING = set("([{„«¿¡/-"), set(".,;:!?)]}»…%/-")


def restore(candidate: Candidate, model: Model) -> None:
    """Set the candidate's `parts`, and its final words and warnings."""
    sentence = candidate.sentence
    candidate.parts = sentence.original
    if not candidate.words:
        candidate.warnings = [QAWarning("untranslated")] if candidate.segment.ids else []
        return
    if candidate.is_copy:
        candidate.warnings = [warning for warning in candidate.warnings if warning.kind == "untranslated"]
        return
    items = _as_words(candidate.projected or candidate.words, candidate, model.languages[1].partition("-")[0])
    warnings = _final_warnings(candidate, [item for item in items if isinstance(item, TargetWord)], model)
    if is_out_of_order(candidate, items):
        items = _in_order(items, candidate)
        warnings.append(QAWarning("placeholder_order"))
        # One that is within a tag cannot be moved, and the program would crash on this translation.
        if is_out_of_order(candidate, items):
            candidate.is_copy, candidate.warnings = True, [QAWarning("untranslated")]
            return
    candidate.words, candidate.warnings = [item for item in items if isinstance(item, TargetWord)], warnings
    candidate.parts = joined([sentence.margins[0], *_as_passage(items), sentence.margins[1]])


def join_sentences(unit: Unit, envelope: Envelope, n_best: NBest) -> tuple[Hypothesis, ...]:
    """The unit's hypotheses, the best of which becomes its `target`. Of an ICU message there is only the best."""
    variants = [list(_ranks(outline, n_best)) for outline in unit.outlines]
    choices = [[rank] for rank in variants[0]] if len(variants) == 1 else [[ranks[0] for ranks in variants]]
    sources = [[part for item in outline for part in source_parts(item)] for outline in unit.outlines]
    targets, hypotheses = [], []
    for choice in choices:
        target = envelope.close(sources, [parts for parts, _ in choice])
        hypothesis = total(plain(target), [each for _, each in choice])
        if hypothesis.match == 100 and envelope.is_rebuilt:  # nobody has seen it as a whole
            hypothesis = replace(hypothesis, match=99)
        if notes := notes_of(target):
            kinds = dict.fromkeys([*hypothesis.warnings, "icu_message"])
            hypothesis = replace(hypothesis, warnings=tuple(kinds), notes=(*hypothesis.notes, *notes))
        targets.append(target)
        hypotheses.append(hypothesis)
    unit.target = targets[0]
    return tuple(hypotheses)


def _ranks(outline: Outline, n_best: NBest) -> Iterator[tuple[list[Part], Hypothesis]]:
    """The nth distinct translation of a passage has the nth of each sentence, or else its best."""
    beams, seen = [n_best[item] for item in outline if isinstance(item, SourceSegment)], set()
    for rank in range(max(map(len, beams), default=1)):
        candidates = [kept[rank] if rank < len(kept) else kept[0] for kept in beams]
        parts = AnnotatedPassage(_filled(outline, iter(candidates)), ())
        parts.ends_as_approved = bool(candidates and candidates[-1].approved)
        if (text := plain(parts)) not in seen:
            seen.add(text)
            yield parts, total(text, [candidate.hypothesis() for candidate in candidates])


def _filled(outline: Outline, candidates: Iterator[Candidate]) -> list[Part]:
    """Between two sentences, a script with spaces needs one, and a script without them none."""
    parts: list[Part] = []
    last_source, last_target, gap = "", "", 0  # of the sentence before, and where it ends among the parts
    for item in outline:
        if not isinstance(item, SourceSegment):
            parts.append(item)
            continue
        translation = next(candidates).parts or ()
        source, target = plain(source_parts(item)), plain(translation)
        if last_target and target:
            between = plain([part for part in parts[gap:] if isinstance(part, str | Span)])
            was_unspaced, is_now = _meet_unspaced(last_source, source), _meet_unspaced(last_target, target)
            if was_unspaced and not is_now and not between:
                parts.append(_space_between(last_target, target))
            elif is_now and not was_unspaced and between == " ":
                parts[gap:] = tags_in(parts[gap:])
        parts += translation
        last_source, last_target, gap = source, target, len(parts)
    return joined(parts)


def _meet_unspaced(left: str, right: str) -> bool:
    return is_unspaced(left[-1:]) or is_unspaced(right[:1])


def _final_warnings(candidate: Candidate, words: Sequence[TargetWord], model: Model) -> list[QAWarning]:
    """Of the translation as it is at last, with a place for each slot."""
    warnings = compare(source_without_slots(candidate), without_slots(words), model)
    # It is there now, but nothing shows that it stands for what it did: 5 miles may have become 5 km.
    if forced := [anchor.tag.text for anchor in candidate.lost if role_of(anchor.tag) in BY_VALUE]:
        warnings.insert(0, QAWarning("number_changed", forced))
    if numbers := misread_numbers(words, model):
        warnings.append(QAWarning("number_separator", numbers))
    if terms := uninflected_terms(words):
        warnings.append(QAWarning("term_uninflected", terms))
    if set(BROKEN_LETTER.findall(candidate.text)) - set(BROKEN_LETTER.findall(candidate.segment.text)):
        warnings.append(QAWarning("letter_missing"))
    if candidate.repetition_cut:
        warnings.append(QAWarning("loop_stopped"))
    return warnings


def _in_order(items: Sequence[_Item], candidate: Candidate) -> list[_Item]:
    """The places of the format specifiers that take arguments in turn, filled in the source's order."""
    sentence = candidate.sentence
    tags = set(arguments([tag for tag in sentence.slots.values() if isinstance(tag, Span)], candidate.segment.formats))
    anchors = (anchor for anchor in sentence.anchors if anchor.tag in tags)
    result: list[_Item] = []
    for item in items:
        if isinstance(item, TargetWord) and item.anchor and item.anchor.tag in tags:
            anchor = next(anchors)
            item = TargetWord(item.space, anchor.tag.text, item.rows, anchor)
        result.append(item)
    return result


def _as_words(items: Sequence[_Item], candidate: Candidate, language: str) -> list[_Item]:
    """A slot that the model left out, or a symbol between spaces, becomes a word with room around it."""
    result: list[_Item] = []
    last, inserted, (openers, closers) = None, False, _enclosing(items, candidate)
    for item in items:
        inserts = isinstance(item, Anchor) and (item.tag.kind == "word" or _stands_alone(item))
        if isinstance(item, Anchor) and not inserts:
            result.append(item)
            continue
        word = TargetWord("", item.tag.text, (), item) if isinstance(item, Anchor) else item
        if last is None:
            word.space = ""
        elif not word.space and (inserts or inserted or (word.anchor and last.anchor) or _are_glued(last, word)):
            word.space = _space_between(last.text, word.text)
        is_tight = last and (last.anchor in openers or word.anchor in closers or _is_enclosed(last, word, candidate))
        word.space = "" if is_tight else word.space[:1]
        _set_case(word, last is None, candidate, language)
        result.append(word)
        last, inserted = word, inserts
    return result


def _as_passage(items: Sequence[_Item]) -> Iterator[Part]:
    """A word's space goes after the tags that end the word before, and before those that begin its own."""
    waiting: list[Anchor] = []
    for item in items:
        if isinstance(item, Anchor):
            waiting.append(item)
            continue
        leaning = next((index for index, anchor in enumerate(waiting) if _leans_right(anchor)), len(waiting))
        for anchor in waiting[:leaning]:
            is_apart = role_of(anchor.tag) == "markup" and anchor.tag.kind == "point" and anchor.space_before
            yield from (item.space if is_apart else "", anchor.tag)
        yield item.space
        yield from (anchor.tag for anchor in waiting[leaning:])
        is_tag = item.anchor and (not isinstance(item.anchor.tag, Span) or item.text == item.anchor.tag.text)
        yield item.anchor.tag if item.anchor and is_tag else item.text
        waiting = []
    yield from (anchor.tag for anchor in waiting)


def _space_between(left: str, right: str) -> str:
    """Either may be a tag that shows nothing, and has no text."""
    return "" if _meet_unspaced(left, right) or left in _OPENING or right in _CLOSING else " "


def _are_glued(left: TargetWord, right: TargetWord) -> bool:
    """Letters that the model wrote against a span would change it. A number may take an ending."""
    may_grow = left.anchor and (left.anchor.space_after or _is_open_ended(left.anchor))
    if left.anchor and may_grow and role_of(left.anchor.tag) != "number":
        return bool(LETTER.match(right.text))
    if right.anchor and right.anchor.space_before and role_of(right.anchor.tag) != "number":
        return left.text == "%" or bool(LETTER.match(left.text[-1:]))
    return False


def _is_enclosed(left: TargetWord, right: TargetWord, candidate: Candidate) -> bool:
    """A span that the source has tight within quotes stays so, though a model puts a space before a placeholder."""
    anchor, follows_quote = right.anchor, left.text in _QUOTES and not left.anchor
    if not (anchor and follows_quote) or anchor.space_before or anchor.space_after:
        return False
    return bool(anchor.index) and candidate.sentence.words[anchor.index - 1].text in _QUOTES


def _enclosing(items: Sequence[_Item], candidate: Candidate) -> tuple[set[Anchor], set[Anchor]]:
    """The placeholders that open and close some words, as those of a link do in "%1$sSave%2$s", and still do."""
    words, placed = candidate.sentence.words, [item if isinstance(item, Anchor) else item.anchor for item in items]
    own, written = (
        [anchor for anchor in anchors if anchor and anchor.tag.kind == "word" and not role_of(anchor.tag)]
        for anchors in (candidate.sentence.anchors, placed)
    )
    pairs = [
        (first, second)
        for first, second in set(pairwise(own)).intersection(pairwise(written))
        if (first.space_before or not first.index) and not (first.space_after or second.space_before)
        if LETTER.match(words[first.end].text) and LETTER.match(words[second.index - 1].text)
    ]
    return {first for first, _ in pairs}, {second for _, second in pairs}


def _is_open_ended(anchor: Anchor) -> bool:
    """A letter after $name would be a part of the name."""
    return not role_of(anchor.tag) and anchor.tag.text[-1:].isalnum()


def _stands_alone(anchor: Anchor) -> bool:
    """A sign such as € may cling to the number after it. A picture does not."""
    return is_symbol(anchor.tag) and anchor.space_before and (anchor.space_after or anchor.tag.text >= "\u2600")


def _leans_right(anchor: Anchor) -> bool:
    return anchor.tag.kind == "open" or (anchor.tag.kind == "point" and anchor.space_before and not anchor.space_after)


def _set_case(word: TargetWord, first: bool, candidate: Candidate, language: str) -> None:
    tag = word.anchor.tag if word.anchor else None
    if tag and role_of(tag) != "term":
        return
    if candidate.segment.is_all_caps:
        word.text = upper(word.text, language)
    elif first and word.text.islower():
        # A term is listed in small letters, and some models know no others.
        opening = candidate.sentence.original[0]
        own = opening if isinstance(opening, str) else getattr(opening, "source", "")
        if own[:1].isupper() and (tag or candidate.segment.text[:1].islower()):
            word.text = upper(word.text[0], language).title() + word.text[1:]
