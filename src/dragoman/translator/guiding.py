"""Guided decoding by fuzzy matches (after Zhang et al. 2018): from a segment's matches to hints for the search.

The model reads a match's translation twice, after the match's own source and after the new one. A word is *foreign*
if it becomes less likely, or if it attends to source words that the new sentence lacks. It gets no bonus. Each other
token gets one that grows with the model's surprise at it, and so makes up for what the model got wrong on the match.
The constants were chosen on dev sets, for a small model and a pretrained one alike.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Indel, Levenshtein

from dragoman.engines.engine import HINT_ORDERS, Hint, Trace
from dragoman.memory.keys import words_of
from dragoman.text.lexicon import IDENTIFIER, MARKS, STEM, UNSPACED, has_counterpart
from dragoman.text.negation import negations
from dragoman.text.passage import plain
from dragoman.text.tokenizer import BOS, EOS
from dragoman.text.words import is_unspaced
from dragoman.translator.aligning import trace_batches
from dragoman.translator.completing import target_ids
from dragoman.translator.prefixes import as_the_model_writes
from dragoman.translator.projection import Matrix
from dragoman.translator.state import Candidate, Model, SourceSegment

# bonus = similarity ** _POWER * _DECAY ** rank * _BY_CONTEXT[n] * (_BASE + _BY_SURPRISE * -log p) * (1 - doubt²)
_POWER, _DECAY = 2, 0.85
_BY_CONTEXT = (0.3, 0.8, 1.0, 1.0)
_BASE, _BY_SURPRISE, _MAX_SURPRISE = 5.0, 1.6, 10.0
_FOREIGN_DROP = 1.5  # in log-probability. It makes a doubt of 1, as does all of a word's attention on lacking words
_MIN_DOUBT = 0.3  # of a word that is foreign only as the most doubtful of its match
_MIN_LETTERS = 4
_MIN_FURTHER, _MAX_GAP = 0.5, 0.25  # of a match besides the first. A weaker one is not worth the time to read it

_POLARITY = "¬"  # a fault that is no word
_WORD = re.compile(rf"((?:[^\W{UNSPACED}]+[{MARKS}]*)+|[{UNSPACED}\x10-\x15])")  # or one of our placeholders
_VALUE = re.compile(r"[\d_\x10-\x15]")


class Guide:
    """What a segment's matches give the search, and what they must not do to it."""

    def __init__(self, segment: SourceSegment, model: Model) -> None:
        self.hints: list[Hint] = []
        self.foreign: set[str] = set()  # the stems of the words that they must not bring in
        self._is_negated, self._negation = _negations(segment.text, model) > 0, negations(model.languages[1])

    def faults_of(self, candidate: Candidate) -> set[str]:
        """Its foreign words, and whether it has a negation that the source lacks, or lacks one."""
        faults = _stems_in(candidate.text, self.foreign)
        return faults if self._is_negated == bool(self._negation.search(candidate.text)) else faults | {_POLARITY}

    def has_misled(self, guided: Candidate, unguided: Sequence[Candidate]) -> bool:
        """For polarity all of the model's own beam counts, since the checks may mend that from it."""
        own = self.faults_of(unguided[0])
        if any(_POLARITY not in self.faults_of(candidate) for candidate in unguided):
            own.discard(_POLARITY)
        return not self.faults_of(guided) <= own

    def no_worse(self, candidates: Iterable[Candidate], than: Candidate) -> Iterator[Candidate]:
        allowed = self.faults_of(than)
        yield from (candidate for candidate in candidates if self.faults_of(candidate) <= allowed)


class _Example(NamedTuple):
    """A match, as the model reads it."""

    segment: SourceSegment
    weight: float
    source: tuple[int, ...]
    target: tuple[int, ...]  # from the forced opening to EOS
    text: str  # of the target
    barred: set[str]  # stems that are foreign, whatever the model makes of them


def guides_for(segments: Sequence[SourceSegment], model: Model) -> dict[SourceSegment, Guide]:
    """For those that have a match that may be used."""
    examples = _examples(segments, model)
    guides = {segment: Guide(segment, model) for segment in {example.segment: None for example in examples}}
    for batch in trace_batches(examples, lambda each: (len(each.source) + len(each.segment.ids)) * len(each.target)):
        for example, (hint, foreign) in zip(batch, _read(batch, model), strict=True):
            guides[example.segment].hints.append(hint)
            guides[example.segment].foreign |= foreign
    return guides


def unanswered_words(candidate: Candidate) -> list[str]:
    """The words that only a match's source has, if the candidate has all the words of its translation none the less.

    They may be synonyms of the new words. Or the model knows neither, and has followed the match past a difference.
    """
    written, own = set(words_of(candidate.text)), set(words_of(candidate.segment.text))
    for entry, _ in candidate.segment.matches:
        if written.issuperset(words_of(plain(entry.target))):
            lacking = (word for word in words_of(plain(entry.source)) if word not in own and not _VALUE.search(word))
            return [word for word in lacking if len(word) >= _MIN_LETTERS or is_unspaced(word[0])]
    return []


def _examples(segments: Sequence[SourceSegment], model: Model) -> list[_Example]:
    """A match that has more or fewer negations than the sentence says something else, and is passed over."""
    found = []
    for segment in segments:
        negated, seen = _negations(segment.text, model), set[str]()
        for entry, similarity in segment.matches:
            if seen and similarity < max(_MIN_FURTHER, segment.matches[0].similarity - _MAX_GAP):
                break
            sides = (as_the_model_writes(plain(side), segment, model) for side in (entry.source, entry.target))
            source, target = _repaired(segment.text, *(" ".join(side.split()) for side in sides))
            if _negations(source, model) == negated and target not in seen:
                found.append((segment, similarity**_POWER * _DECAY ** len(seen), source, target))
                seen.add(target)
    sources = model.source_kind.encode([source for _, _, source, _ in found], model.tokenizer, model.limit)
    targets, opening = target_ids([target for *_, target in found], model), model.opening
    return [
        _Example(segment, weight, source, (*opening, *target, EOS), text, _barred(segment.text, old, text, model))
        for (segment, weight, old, text), source, target in zip(found, sources, targets, strict=True)
        if isinstance(source, tuple) and len(source) > 1 and 0 < len(target) < model.limit - len(opening)
    ]


def _repaired(new: str, source: str, target: str) -> tuple[str, str]:
    """Fuzzy match repair: a number, an identifier or a placeholder takes the place of a word that the match copies."""
    words, old = _WORD.findall(new), _WORD.findall(source)
    if not (values := {word for word in set(words) - set(old) if _VALUE.search(word) or IDENTIFIER.match(word)}):
        return source, target
    copied = set(_WORD.findall(target)).difference(words)
    edits = ((old[op.src_pos], words[op.dest_pos]) for op in Levenshtein.editops(old, words) if op.tag == "replace")
    swaps: dict[str, str] = {word: value for word, value in edits if word in copied and value in values}
    source, target = ("".join(swaps.get(part, part) for part in _WORD.split(side)) for side in (source, target))
    return source, target


def _barred(new: str, source: str, target: str, model: Model) -> set[str]:
    """The stems of the target's numbers, copied words and known translations that the new source has no ground for."""
    own, old, written = (set(words_of(text)) for text in (new, source, target))
    barred = {word for word in written - own if word in old or _VALUE.search(word)}
    if lexicon := model.config.lexicon:
        has, had = (
            {stem for word in _WORD.findall(text.lower()) for stem in lexicon.counterparts.get(word, ())}
            for text in (new, source)
        )
        barred |= _stems_in(target, map(str.casefold, had - has))
    return barred - _stems_in(new, barred)


def _stems_in(text: str, stems: Iterable[str]) -> set[str]:
    folded = text.casefold()
    if not (within := [stem for stem in stems if stem in folded]):
        return set()
    words = words_of(text)
    return {stem for stem in within if has_counterpart([stem], folded, words)}


def _read(examples: Sequence[_Example], model: Model) -> Iterator[tuple[Hint, set[str]]]:
    """Each one's hint and foreign words. All tokens stand in one row, as NumPy takes longer to start than to finish."""
    sources, targets = _Tokens([each.source for each in examples], model), [each.target for each in examples]
    traces = model.engine.trace([*sources.sequences, *(each.segment.ids for each in examples)], targets * 2)
    values = np.fromiter(chain.from_iterable(trace.log_probabilities for trace in traces), float)
    surprise, new_surprise = np.nan_to_num(-values, posinf=0).reshape(2, -1)

    tokens, lacking = _Tokens(targets, model), sources.by_word(np.concatenate(list(map(_lacking, examples))))
    shares = np.concatenate(list(map(_attention_on, sources.split(lacking), traces)))
    doubt = tokens.by_word(shares + (new_surprise - surprise).clip(0) / _FOREIGN_DROP)
    is_worst = (doubt == tokens.by_sequence(doubt)) & (doubt > _MIN_DOUBT)
    kept = (1 - doubt**2).clip(0) * ~is_worst
    for example, own in zip(examples, tokens.split(kept), strict=True):
        for place in _barred_tokens(example, model):
            own[place] = 0
    weights = np.repeat([each.weight for each in examples], list(map(len, targets)))
    bonuses = np.outer(weights * kept * (_BASE + _BY_SURPRISE * surprise.clip(0, _MAX_SURPRISE)), _BY_CONTEXT)

    for example, own, worst in zip(examples, tokens.split(bonuses), tokens.split(is_worst), strict=True):
        hint = Hint((BOS, *example.target), (0.0,) * HINT_ORDERS + tuple(own.ravel().tolist()))
        yield hint, _foreign(example, worst, model)


def _lacking(example: _Example) -> Matrix:
    """1 for each token of its source that the new source lacks, or has in another place."""
    assert isinstance(example.segment.ids, tuple)
    lacking = np.zeros(len(example.source))
    lacking[[op.src_pos for op in Indel.editops(example.source, example.segment.ids) if op.tag == "delete"]] = 1
    return lacking


def _attention_on(lacking: Matrix, trace: Trace) -> Matrix:
    """The share of each target token's attention that lies on those source tokens, as in word_alignment.py."""
    layers, length, _ = trace.attention.shape
    shares = np.zeros(length)
    if layers and lacking.any():
        mean = np.einsum("l,lts->ts", np.arange(1, layers + 1, dtype=np.float32) ** 2, trace.attention[:, :-1, :-1])
        weights = np.nan_to_num(mean / (mean.sum(0) + 1e-9)) ** 2
        shares[:-1] = weights @ lacking[:-1] / (weights.sum(1) + 1e-9)
    return shares


def _barred_tokens(example: _Example, model: Model) -> Iterator[slice]:
    """Those of its barred words, and of every negation, which the model must decide on by itself."""
    text = example.text
    spans = [found.span() for found in negations(model.languages[1]).finditer(text)]
    if example.barred:
        spans += (found.span() for found in _WORD.finditer(text) if _stems_in(found[0], example.barred))
    if spans:
        ends = np.cumsum(model.tokenizer.sizes(example.target))
        for span in spans:
            start, end = (len(text[:place].replace(" ", "").encode()) for place in span)
            yield slice(ends.searchsorted(start, "right"), ends.searchsorted(end) + 1)


def _foreign(example: _Example, is_worst: Matrix, model: Model) -> set[str]:
    """A short word is mostly grammar, and one that stands in the match once more may well be needed."""
    foreign, ids, new = set(example.barred), np.array(example.target), example.segment.text
    if is_worst.any():
        worst, rest = model.tokenizer.decode([ids[is_worst].tolist(), ids[~is_worst].tolist()])
        stems = {word[:STEM] for word in words_of(worst) if len(word) >= _MIN_LETTERS or is_unspaced(word[0])}
        foreign |= stems - _stems_in(f"{rest} {new}", stems)
    return foreign


def _negations(source: str, model: Model) -> int:
    return len(negations(model.languages[0] or "en").findall(source))


class _Tokens:
    """Sequences, end to end."""

    def __init__(self, sequences: Sequence[tuple[int, ...]], model: Model) -> None:
        self.sequences, self._bounds = sequences, list(accumulate(map(len, sequences), initial=0))
        distinct, places = np.unique(np.fromiter(chain.from_iterable(sequences), np.intp), return_inverse=True)
        pieces = model.tokenizer.pieces(distinct.tolist())
        goes_on, is_open = np.array([(_is_in_word(piece[0]), _is_in_word(piece[-1])) for piece in pieces])[places].T
        self._begins_word = ~(goes_on & np.roll(is_open, 1))

    def by_word(self, values: Matrix) -> Matrix:
        """For each token, the highest value in its word."""
        return np.maximum.reduceat(values, self._begins_word.nonzero()[0])[self._begins_word.cumsum() - 1]

    def by_sequence(self, values: Matrix) -> Matrix:
        """For each token, the highest value in its sequence."""
        return np.maximum.reduceat(values, self._bounds[:-1]).repeat(np.diff(self._bounds))

    def split(self, values: Matrix) -> list[Matrix]:
        return [values[start:end] for start, end in pairwise(self._bounds)]


def _is_in_word(character: str) -> bool:
    return character.isalnum() and character != "Ġ" and not is_unspaced(character)  # Ġ is the byte of a space
