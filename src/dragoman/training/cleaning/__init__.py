"""Corpus filtering for a translator: duplicates, the wrong language, impossible length ratios and misaligned pairs.

Every threshold follows from the corpus, and a rule that cannot tell keeps quiet. Copies and message keys have been
dropped in reading, by corpus/cleaning.py.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dragoman.corpus import Corpus
from dragoman.corpus.spool import hashes, sizes
from dragoman.training.cleaning.alignment import FEWEST_PAIRS, AlignmentFilter, Mask, among_most
from dragoman.training.cleaning.language import LanguageFilter
from dragoman.training.corpora import among
from dragoman.training.dataset import Examples, Indices

DUPLICATE = "repeated from an earlier line"
FOREIGN = "with a side in the wrong language"
LOPSIDED = "with one side far too long for the other"
MISALIGNED = "whose sides do not translate each other"

_FEWEST_FOR_LENGTHS = 50  # pairs
_HEADWORD_BYTES, _TERM_BYTES = 20, 30  # at most, of the shorter side and of both
_SLACK = 5  # tokens that are added to each side, since short texts differ by large ratios
_LEAST_RATIO, _DEVIATIONS = 2.5, 6


def duplicates(corpus: Corpus) -> Indices:
    """The rows to drop, so that of n equal pairs the first √n stay: a common phrase counts for more, but not n times.

    The root is rounded down, or up if the source has another translation too, which the commoner should outweigh.
    """
    sources = hashes(corpus.sources)
    ordered = np.sort(sources)
    rows = np.flatnonzero(among(sources, ordered[1:][ordered[1:] == ordered[:-1]]))
    sources, targets = sources[rows], hashes(corpus.targets)[rows]
    order = np.lexsort((targets, sources))
    rows, sources, targets = rows[order], sources[order], targets[order]
    is_first = np.ones(len(rows), bool)
    is_first[1:] = (sources[1:] != sources[:-1]) | (targets[1:] != targets[:-1])
    firsts = np.flatnonzero(is_first)
    copies = np.diff(firsts, append=len(rows))
    has_rival = sources.searchsorted(sources[firsts], "right") - sources.searchsorted(sources[firsts]) > copies
    kept = np.where(has_rival, np.ceil(np.sqrt(copies)), np.floor(np.sqrt(copies)))
    return np.sort(rows[np.arange(len(rows)) >= (firsts + kept).repeat(copies)])


class _FirstLook(NamedTuple):
    foreign: Mask
    lopsided: Mask
    terms: Mask  # a dictionary's entry has words that no other pair has, and so looks just like a misaligned pair


class Cleaner:
    """Learns what a corpus's pairs are like, from their tokens, and finds those that are not."""

    def __init__(self, corpus: Corpus, examples: Examples, vocab_size: int) -> None:
        self._examples = examples
        with ThreadPoolExecutor(1) as pool:  # most of its time goes to unpacking the identifier's model
            language = pool.submit(LanguageFilter, corpus, examples, vocab_size)
            self._alignment = AlignmentFilter(examples, vocab_size) if len(examples) >= FEWEST_PAIRS else None
        self._language = language.result()
        ratios = _log_ratios(examples)[:: corpus.stride]
        self._usual_ratio = np.median(ratios)
        deviation = 1.48 * np.median(abs(ratios - self._usual_ratio))  # the standard one, if they are normal
        self._widest = max(np.log(_LEAST_RATIO), _DEVIATIONS * deviation)
        if len(examples) < _FEWEST_FOR_LENGTHS:
            self._widest = np.inf
        self._own = own = self._first_look(corpus, examples)
        self._share = self._alignment.share(own.foreign | own.lopsided | own.terms) if self._alignment else 0

    def noise(self, corpus: Corpus, examples: Examples) -> dict[str, Indices]:
        """For each reason, rows of the corpus: the one that it learnt from, or a held-out part. None comes twice."""
        look = self._own if examples is self._examples else self._first_look(corpus, examples)
        found = {FOREIGN: look.foreign, LOPSIDED: look.lopsided}
        if self._alignment:
            found[MISALIGNED] = self._alignment.misaligned(examples, self._share, look.terms)
        left, rows = np.ones(len(examples), bool), {}
        for reason, are_bad in found.items():
            rows[reason] = examples.kept[left & are_bad]
            left &= ~are_bad
        return rows

    def _first_look(self, corpus: Corpus, examples: Examples) -> _FirstLook:
        sides = np.stack([sizes(texts)[examples.kept] for texts in (corpus.sources, corpus.targets)])
        in_dictionary = among_most(sides.min(0) <= _HEADWORD_BYTES)  # where a word may need a sentence
        lopsided = (abs(_log_ratios(examples) - self._usual_ratio) > self._widest) & ~in_dictionary
        terms = in_dictionary | (sides.max(0) <= _TERM_BYTES)
        return _FirstLook(self._language.foreign(corpus, examples), lopsided, terms)


def _log_ratios(examples: Examples) -> NDArray[np.float64]:
    return np.log((examples.targets.lengths + _SLACK) / (examples.sources.lengths + _SLACK))
