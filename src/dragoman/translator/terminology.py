"""Terminology constraints: a translation that lacks a term of the glossary is searched for again, with hints.

The first search knows nothing of the glossary, so one that has every term in some form stays as it is. Otherwise
the terms become slots, and the model is drawn towards its own translation with the term in the place of its *rival*,
the word that it chose. It then writes the term itself, with an ending and an article to fit. What it still does not
write, retrying.py puts in.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from copy import copy
from itertools import chain
from typing import NamedTuple

from dragoman.engines.engine import HINT_ORDERS, Hint
from dragoman.text.alphabet import upper
from dragoman.text.glossary import Glossary, Term, places_of
from dragoman.text.masking import find_terms, mark_terms, term_of
from dragoman.text.morphology import Morphology
from dragoman.text.passage import Passage, plain
from dragoman.text.sentences import SLOT, Anchor, with_parts
from dragoman.text.tokenizer import BOS, EOS, UNK
from dragoman.text.words import has_letters, is_unspaced, keys_of, split_words, starts_of
from dragoman.translator.aligning import first_tokens, rivals_of
from dragoman.translator.checking import choose
from dragoman.translator.masking import mask, with_targets
from dragoman.translator.retrying import SearchAgain
from dragoman.translator.state import Candidate, Model, NBest, SourceSegment, TargetWord
from dragoman.translator.unmasking import lost_terms, split_source, unmask, without_slots

_Token = tuple[int, tuple[float, ...]]  # and its bonus for each length of context
_Rivals = dict[Anchor, range]  # the words that a candidate has in the place of each lost term, if any


class _Recipe(NamedTuple):
    """One way to search. The numbers are bonuses on logits."""

    first: float  # for a term's first token, anywhere
    in_place: float  # for the same, after the tokens that came before its rival
    rest: float  # for its other tokens
    rival: float = 0.0
    injects: bool = False  # the model reads the target in the source term's place, as in code-switching
    rewords: bool = False  # the word before the rival must change
    inflects: bool = False  # the hints are for the plurals of a term whose source is inflected


# Hints alone leave the old article, which the model writes before it meets the term. The next two mend that.
_RECIPES = (
    _Recipe(3, 8, 8, rival=-5),
    _Recipe(2, 2, 4, injects=True),
    _Recipe(6, 6, 8, rival=-5, rewords=True),
    _Recipe(4, 8, 8, rival=-5, inflects=True),
)
_AGREEING = 3  # the words before a term that are left free, as they may have to agree with it
_BEFORE, _AFTER = 10.0, 1.5  # for the old tokens. Holding on to the start spends the whole beam on the term
_MAX_FORMS = 3
_BANNED = -20.0
_NEEDLESS_FORM, _LOST_PLURAL = 2.0, 4.0  # what they cost a hypothesis, in log-probability
_MAX_LOSS = 4.0  # in log-probability, for the sake of a term that may not be meant


def with_terms(n_best: NBest, glossary: Glossary, model: Model, count: int, search: SearchAgain) -> NBest:
    """The segments whose candidates change. A term may still be among the `lost` of the new ones."""
    changed: NBest = {}
    wanting: dict[SourceSegment, tuple[Candidate, list[Term]]] = {}
    optional = set[SourceSegment]()
    for segment, kept in n_best.items():
        found = find_terms(_parts(segment), glossary, model.alphabet.language, model.languages[1])
        terms = [term for term in found if _may_be_meant(term, model)]
        certain = [term for term in terms if term.is_certain]
        if not _has_all(kept[0], certain, model):
            wanting[segment] = kept[0], certain
            continue
        if len(usable := [kept[0], *(each for each in kept[1:] if _has_all(each, certain, model))]) < len(kept):
            changed[segment] = usable
        if terms != certain and not segment.prefix and not _has_all(kept[0], terms, model):
            wanting[segment] = kept[0], terms
            optional.add(segment)
    firsts = _with_slots(wanting, model, search)
    fewer = {}
    for segment, waived in _waived(firsts, model).items():
        best, terms = wanting[segment][0], [term for term in wanting[segment][1] if term not in waived]
        del firsts[segment]
        if not _has_all(best, terms, model):
            fewer[segment] = best, terms
    firsts |= _with_slots(fewer, model, search)
    for segment, pool in _guided(firsts, model, search).items():
        kept = choose(pool, model, count)
        if segment in optional and (kept[0].lost or _loss(kept[0], firsts[segment], model) > _MAX_LOSS):
            continue
        if not segment.sentence:  # by which the later stages tell that its candidates need them
            split_source(segment, model)
        changed[segment] = kept
    return changed


def _parts(segment: SourceSegment) -> Passage:
    return segment.sentence.original if segment.sentence else [unicodedata.normalize("NFC", segment.text)]


def _may_be_meant(term: Term, model: Model) -> bool:
    """A source that may be a verb is not meant by an entry whose target is a noun."""
    source, target = Morphology(model.alphabet.language), Morphology(model.languages[1])
    return term.is_certain or not source.has_dictionary or target.may_be_infinitive(term.target)


def _has_all(candidate: Candidate, terms: Sequence[Term], model: Model) -> bool:
    if not terms:
        return True
    sentence, text = candidate.segment.sentence, candidate.text
    if sentence and candidate.is_copy:
        text = plain(sentence.original)
    elif sentence:  # valve.txt is no use of "valve", and a slot that is lost will be put back
        words = [*candidate.words, *(TargetWord(" ", anchor.tag.text, (), anchor) for anchor in candidate.lost)]
        text = "".join(word.space + (word.text if _may_be_in(word, terms) else SLOT) for word in words)
    [first, *others], source = terms, plain(_parts(candidate.segment))
    is_alone = not (others or first.is_inflected or has_letters(source[: first.start] + source[first.end :]))
    # Nothing around a term that stands alone can call for another form.
    return all(places_of(terms, text, model.languages[1], as_listed=is_alone))


def _may_be_in(word: TargetWord, terms: Sequence[Term]) -> bool:
    return not word.anchor or (not term_of(word.anchor.tag) and any(word.text in term.target for term in terms))


def _with_slots(
    wanting: dict[SourceSegment, tuple[Candidate, list[Term]]], model: Model, search: SearchAgain
) -> dict[SourceSegment, Candidate]:
    """The same translation of each, but of a segment in which these terms are slots."""
    found, changed = {}, {}
    for original, (best, terms) in wanting.items():
        segment = copy(best.segment)
        if not segment.sentence:
            split_source(segment, model)
        assert segment.sentence
        own = set(segment.sentence.slots.values())
        segment.sentence = with_parts(segment.sentence, mark_terms(_parts(original), terms, model.alphabet))
        segment.text, segment.ids = "", ()
        mask(segment, model, segment.shown.union(tag for tag in segment.sentence.slots.values() if tag not in own))
        if segment.text and segment.text == best.segment.text:
            segment.ids = best.segment.ids
            found[original] = Candidate(segment, best.text, best.ids, best.log_probability, best.capped)
        else:  # nothing is left to translate, or a term has taken in a placeholder
            changed[original] = segment
    found |= {original: next(iter(beam)) for original, beam in zip(changed, search([*changed.values()]), strict=True)}
    return {original: choose([candidate], model, 1)[0] for original, candidate in found.items()}


def _waived(firsts: dict[SourceSegment, Candidate], model: Model) -> dict[SourceSegment, list[Term]]:
    """The lost terms that a translation may do without."""
    pending = {
        original: first
        for original, first in firsts.items()
        if _repeats(first) or (first.segment.prefix and lost_terms(first))
    }
    waived = {}
    for (original, first), rivals in zip(pending.items(), rivals_of(list(pending.values()), model), strict=True):
        # A term that comes again may be left out. Only another word for it is a fault.
        anchors = [anchor for anchor in _repeats(first) if not rivals[anchor]]
        anchors += (anchor for anchor, words in rivals.items() if _is_overruled(first, words, anchor.tag.text))
        if terms := [term for anchor in anchors if (term := term_of(anchor.tag))]:
            waived[original] = terms
    return waived


def _repeats(candidate: Candidate) -> list[Anchor]:
    """The lost terms whose target it has for another."""
    lost = lost_terms(candidate)
    used = {a.tag.text for a in candidate.sentence.anchors if term_of(a.tag) and a not in lost} if lost else set()
    return [anchor for anchor in lost if anchor.tag.text in used]


def _is_overruled(candidate: Candidate, rival: range, target: str) -> bool:
    """Whether a person has typed the rival, or more of it than the term shares."""
    if not (rival and candidate.segment.prefix):
        return False
    start = list(starts_of(split_words(candidate.text)))[candidate.words[rival.start].rows[0]]
    return not target.casefold().startswith(candidate.segment.prefix[start:].casefold())


def _guided(firsts: dict[SourceSegment, Candidate], model: Model, search: SearchAgain) -> NBest:
    """For each, the hypotheses that lack the fewest terms, in the order of the model's own score."""
    pools: NBest = {original: [first] for original, first in firsts.items()}
    pending = {original: first for original, first in firsts.items() if first.words and lost_terms(first)}
    asked = [
        (original, segment)
        for (original, first), rivals in zip(pending.items(), rivals_of(list(pending.values()), model), strict=True)
        for recipe in _RECIPES
        if (segment := _hinted(first, rivals, recipe, model))
    ]
    found: dict[SourceSegment, dict[str, Candidate]] = {original: {} for original in pending}
    for (original, _), beam in zip(asked, search([segment for _, segment in asked]), strict=True):
        for each in beam:
            if each.ids and each.text not in found[original]:
                found[original][each.text] = Candidate(pending[original].segment, each.text, each.ids, 0, each.capped)
                unmask(found[original][each.text], model)
    better = {}
    for original, first in pending.items():
        lacks = {each: len(lost_terms(each)) for each in found[original].values() if not _has_spare(each, first, model)}
        if lacks and (fewest := min(lacks.values())) < len(lost_terms(first)):
            better[original] = [each for each, lost in lacks.items() if lost == fewest]
    # A hinted search's scores are neither the model's own nor comparable with another's.
    candidates = [candidate for pool in better.values() for candidate in pool]
    for candidate, log_probability in zip(candidates, _scores(candidates, model), strict=True):
        candidate.log_probability = log_probability
    return pools | {original: sorted(pool, key=lambda each: _rank(each, model)) for original, pool in better.items()}


def _has_spare(candidate: Candidate, first: Candidate, model: Model) -> bool:
    """Whether the hints have made it write a term more often than the source has it."""
    terms = [term for anchor in lost_terms(first) if (term := term_of(anchor.tag))]
    return any(places_of(terms, without_slots(candidate.words), model.languages[1]))


def _rank(candidate: Candidate, model: Model) -> float:
    """To keep its article, a model would make "die Tore" of a door. So a term should inflect as its source does."""
    cost, source, target = (
        -candidate.log_probability,
        Morphology(model.alphabet.language),
        Morphology(model.languages[1]),
    )
    for word in candidate.words:
        if word.anchor and (term := term_of(word.anchor.tag)):
            is_listed = keys_of(word.text) == keys_of(term.target)
            if not (is_listed or term.is_inflected):
                cost += _NEEDLESS_FORM
            elif is_listed and term.is_inflected and not (source.has_cases or target.may_be_own_plural(word.text)):
                cost += _LOST_PLURAL
    return cost / (len(candidate.ids) + 1)


def _hinted(first: Candidate, rivals: _Rivals, recipe: _Recipe, model: Model) -> SourceSegment | None:
    """None if the recipe does not apply. A near match has had its say in `first`, and may pull against a term."""
    segment, listed = copy(first.segment), {anchor: anchor.tag.text for anchor in rivals}
    wordings = _with_plurals(listed, model) if recipe.inflects else [listed]
    hints = (hint for texts in wordings for hint in _hints(first, rivals, texts, recipe, model))
    segment.matches, segment.hints, segment.keeps_attention = (), tuple(dict.fromkeys(hints)), False
    if recipe.injects:
        readable = [anchor for anchor in rivals if not model.alphabet.lacking(anchor.tag.text)]
        segment.text = with_targets(segment, readable, model)
        return segment if readable else None
    if not any(_spelling(text, model) for texts in wordings for text in texts.values()):
        return None
    return segment if not recipe.rewords or any(_may_agree(first, words) for words in rivals.values()) else None


def _with_plurals(listed: dict[Anchor, str], model: Model) -> list[dict[Anchor, str]]:
    """A model seldom finds Tabellenblätter from the tokens of Tabellenblatt. The nth has each term's nth form."""
    morphology, plurals = Morphology(model.languages[1]), {}
    for anchor, text in listed.items():
        if (term := term_of(anchor.tag)) and term.is_inflected and text.isalpha():
            plurals[anchor] = morphology.plurals(text)[:_MAX_FORMS]
    count = max(map(len, plurals.values()), default=0)
    return [listed | {a: forms[n % len(forms)] for a, forms in plurals.items() if forms} for n in range(count)]


def _hints(
    first: Candidate, rivals: _Rivals, texts: dict[Anchor, str], recipe: _Recipe, model: Model
) -> Iterator[Hint]:
    """The translation as it should be, with each term in its rival's place; and what should not be written."""
    old = (BOS, *first.ids)
    starts = [*(token + 1 for token in first_tokens(first, model)), len(old)]  # of each word
    held = _BEFORE if all(rivals.values()) else _AFTER  # a term without a rival may belong anywhere
    wanted: list[_Token] = []
    done = 0

    def keep(end: int, free: int) -> None:
        """The first old token is BOS, or follows a term, whose ending may belong there."""
        wanted.extend((old[at], _bonuses(0, held if done < at < free else 0)) for at in range(done, end))

    for anchor, words in sorted(rivals.items(), key=lambda pair: pair[1].start):
        if (text := texts[anchor]).islower() and words and not words.start and first.text[0].isupper():
            text = upper(text[0], model.languages[1]) + text[1:]
        if not (term := _spelling(text, model)):
            continue
        if not words:
            yield _hint(_term_tokens(term, recipe._replace(in_place=0), model), model)
            continue
        start, end = starts[words.start], starts[words.stop]
        keep(start, starts[max(words.start - _AGREEING, 0)])
        wanted += _term_tokens(term, recipe, model)
        done, held = end, _AFTER
        parting = [at for at in range(min(end - start, len(term))) if old[start + at] != term[at]]
        if recipe.rival and parting:
            yield _against(old[start:end], parting[0], recipe.rival, model)
        if recipe.rewords and _may_agree(first, words):
            yield _against(old[:start], starts[words.start - 1], _BANNED, model)
    keep(len(old), len(old))
    yield _hint(wanted, model)


def _term_tokens(term: Sequence[int], recipe: _Recipe, model: Model) -> list[_Token]:
    """A first token that is only a space begins many words, so it shares its bonus with the next."""
    opening = 2 if len(term) > 1 and not model.tokenizer.sizes(term)[0] else 1
    placed = (recipe.first / opening, recipe.first, *[max(recipe.first, recipe.in_place)] * (HINT_ORDERS - 2))
    return [(token, placed if at < opening else _bonuses(0, recipe.rest)) for at, token in enumerate(term)]


def _hint(tokens: Sequence[_Token], model: Model) -> Hint:
    ids, bonuses = zip(*tokens[: model.limit], strict=True)
    return Hint(ids, tuple(chain.from_iterable(bonuses)))


def _bonuses(anywhere: float, in_context: float) -> tuple[float, ...]:
    return (anywhere, *[max(anywhere, in_context)] * (HINT_ORDERS - 1))


def _against(ids: Sequence[int], index: int, bonus: float, model: Model) -> Hint:
    """Against the token at this index, or the next if that is only a space, after those that come before it."""
    if index + 1 < len(ids) and not model.tokenizer.sizes(ids[index : index + 1])[0]:
        index += 1
    ngram = tuple(ids[: index + 1][-HINT_ORDERS:])
    bonuses = [0.0] * (HINT_ORDERS * len(ngram))
    bonuses[HINT_ORDERS * (len(ngram) - 1) + len(ngram) - 1] = bonus
    return Hint(ngram, tuple(bonuses))


def _may_agree(candidate: Candidate, rival: range) -> bool:
    """Whether the word before it may be an article or an adjective."""
    if not rival or not rival.start or (word := candidate.words[rival.start - 1]).anchor:
        return False
    return word.text.islower() or (rival.start == 1 and word.text.istitle())


def _spelling(text: str, model: Model) -> tuple[int, ...]:
    """Its tokens within a sentence, if the model can write them."""
    ids = model.spell(text)
    if ids and is_unspaced(text[0]) and not model.tokenizer.sizes(ids)[0]:
        del ids[0]
    return (
        tuple(ids)
        if len(ids) < model.limit and all(token != UNK and token in model.output_tokens for token in ids)
        else ()
    )


def _loss(candidate: Candidate, first: Candidate, model: Model) -> float:
    """The first search may have had hints too, or no scores."""
    return _scores([first], model)[0] - candidate.log_probability


def _scores(candidates: Sequence[Candidate], model: Model) -> list[float]:
    sources, targets = [each.segment.ids for each in candidates], [(*each.ids, EOS) for each in candidates]
    return model.engine.score(sources, targets) if candidates else []
