"""The check stage: reranking a beam by the QA checks, after repairing what can safely be repaired.

Every sentence passes through here, so the usual case must be quick and need no slow import.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from dragoman.text.lexicon import IDENTIFIER, Lexicon, has_counterpart, word_pattern
from dragoman.text.tokenizer import UNK
from dragoman.translator.qa_checks import MAY_BE_JUNK, compare
from dragoman.translator.repetition import has_repetition, may_repeat
from dragoman.translator.state import Candidate, Model
from dragoman.translator.warnings import QAWarning

_MAJOR_ERROR = 2  # the faults that a repetition counts for, and so does a broken letter or the length cap
_MIN_SIMILARITY = 45  # per cent, of a garbled name to its source
_MAX_SCORE_LOSS = 0.5  # in log-probability a token. One that is worse by more has mistakes that no check sees
_MIN_LENGTH_RATIO = 0.9
_MAX_ALTERNATIVES = 4


def choose(beam: Iterable[Candidate], model: Model, count: int) -> list[Candidate]:
    """Up to `count` checked candidates. The first is the likeliest, unless one nearly as likely has fewer faults."""
    others = (_with_letters(each, model) for each in beam) if _may_have_new_letters(model) else iter(beam)
    likeliest = next(others)
    segment = likeliest.segment
    if not segment.ids:
        likeliest.is_copy = True
        return [likeliest]
    best, *seen = _rerank(likeliest, others, model) if _check(likeliest, model).faults else [likeliest]
    kept = [best]
    if count > 1:
        kept += (_check(other, model) for other in islice(chain(seen, others), count - 1))
    if not segment.sentence and not all(map(_is_plain, kept)):
        from dragoman.translator.unmasking import split_source, unmask

        split_source(segment, model)
        for candidate in kept:
            unmask(candidate, model)
    return kept


def _rerank(likeliest: Candidate, others: Iterator[Candidate], model: Model) -> list[Candidate]:
    """The one with the fewest faults, and then the rest of those that were looked at, in their order."""
    first = _repaired(likeliest, model)
    if first is not likeliest:
        _check(first, model)
    # A hypothesis can also be rid of a fault by leaving out the part that has it. A repetition is likely, and long.
    lowest, shortest = likeliest.score - _MAX_SCORE_LOSS, _MIN_LENGTH_RATIO * len(likeliest.text)
    if first.has_repetition:
        lowest, shortest = -math.inf, 1
    best, seen = first, [first]
    while best.faults and len(seen) <= _MAX_ALTERNATIVES and (other := next(others, None)):
        seen.append(other)
        is_close = other.score >= lowest and len(other.text) >= shortest
        if is_close and _may_be_better(other, best, model) and _check(other, model).faults < best.faults:
            best = other
    return [best, *(each for each in seen if each is not best)]


def _check(candidate: Candidate, model: Model) -> Candidate:
    """The same candidate, with its warnings and the count of its faults."""
    source, target, faults = candidate.segment.text, candidate.text, 0
    if sentence := candidate.segment.sentence:
        from dragoman.translator import unmasking

        unmasking.unmask(candidate, model)
        source = unmasking.source_without_slots(candidate)
        # Without slots it is judged as it was written, so that it ranks as it would in a plain segment.
        target = unmasking.without_slots(candidate.words) if sentence.slots else target
        faults = len(candidate.lost) + len(unmasking.misread_numbers(candidate.words, model))
        if unmasking.is_out_of_order(candidate, candidate.words):
            faults += 1
    candidate.warnings = compare(source, target, model)
    for kind, words in candidate.warnings:
        # A pretrained model knows that the WTO is the OMC in French, and nothing here does.
        if not (kind == "identifier_changed" and model.is_pretrained):
            faults += len(words) or 1
    if candidate.segment.matches:
        from dragoman.translator.guiding import unanswered_words

        if words := unanswered_words(candidate):
            candidate.warnings = [*candidate.warnings, QAWarning("match_followed", words)]
    if UNK in candidate.ids or candidate.capped or "\ufffd" in candidate.text:
        faults += _MAJOR_ERROR
    candidate.has_repetition = may_repeat(candidate.ids) and has_repetition(candidate.text, source)
    candidate.faults = faults + _MAJOR_ERROR if candidate.has_repetition else faults
    return candidate


def _may_be_better(other: Candidate, than: Candidate, model: Model) -> bool:
    """A quick look. Most of a beam's hypotheses share their mistakes."""
    # A number may be right in another form, and a masked span is not written as itself.
    lost = [anchor.tag.text for anchor in than.lost if anchor.tag in than.segment.shown and anchor.tag.text.isalnum()]
    shared = [text for text in lost if text not in other.text]
    for kind, words in than.warnings:
        if kind == "word_invented":
            shared += [word for word in words if word in other.text]
        elif kind == "word_omitted" and (lexicon := model.config.lexicon):
            lower, stems_of = other.text.lower(), lexicon.counterparts
            shared += [word for word in words if not has_counterpart([word, *stems_of[word]], lower, lower)]
    return len(shared) < than.faults


def _is_plain(candidate: Candidate) -> bool:
    """Whether it can stand as the model wrote it, with nothing for unmasking to clear away."""
    text = candidate.text
    is_tidy = text.isprintable() and "" != text == text.strip() and "  " not in text
    return is_tidy and not (MAY_BE_JUNK.search(text) or candidate.has_repetition or candidate.capped)


def _repaired(candidate: Candidate, model: Model) -> Candidate:
    if UNK in candidate.ids:
        return candidate if _may_have_new_letters(model) else _with_letters(candidate, model)
    invented = next((words for kind, words in candidate.warnings if kind == "word_invented"), None)
    if invented and model.config.lexicon and not candidate.segment.text[1:].islower():
        return _with_names(candidate, invented, model.config.lexicon, model)
    return candidate


def _may_have_new_letters(model: Model) -> bool:
    """Fine-tuning adds letters to an imported vocabulary. Then any candidate may have the wrong one."""
    return model.is_pretrained and "started_from" in model.config.training


def _with_letters(candidate: Candidate, model: Model) -> Candidate:
    if UNK not in candidate.ids and not any(letter.isupper() and not letter.isascii() for letter in candidate.text):
        return candidate
    from dragoman.translator.unknown_letters import with_letters

    return with_letters(candidate, model)


def _with_names(candidate: Candidate, invented: Sequence[str], lexicon: Lexicon, model: Model) -> Candidate:
    """An identifier, or a name that the model has never read, takes the place of the word that it made of it."""
    source, text = candidate.segment.text, candidate.text
    names = [word for word in IDENTIFIER.findall(source) if not lexicon.has("translated", word)]
    if "name" in lexicon.copies:
        inner = word_pattern().findall(source)[1:]
        names += (word for word in inner if word.istitle() and not lexicon.has("source", word.lower()))
    for name in names:
        if name not in text:
            text = _with_name(text, name, invented)
    if text == candidate.text:
        return candidate
    ids = model.as_written(model.spell(text))
    return candidate.rewritten(text, ids) if len(ids) < 2 * len(candidate.ids) else candidate


def _with_name(text: str, name: str, invented: Sequence[str]) -> str:
    from rapidfuzz import fuzz, process

    like = process.extractOne(name, invented, scorer=fuzz.ratio, score_cutoff=_MIN_SIMILARITY)
    return word_pattern().sub(lambda word: name if word[0] == like[0] else word[0], text) if like else text
