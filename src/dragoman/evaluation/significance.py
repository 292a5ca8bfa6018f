"""Statistical significance of a score: bootstrap confidence intervals, and paired approximate randomisation.

Both score thousands of variants of a corpus. So each sentence is reduced once to its sufficient statistics, the
n-gram counts, and a variant is scored from their sum.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from sacrebleu import BLEU, CHRF
from sacrebleu.metrics.base import Signature
from sacrebleu.metrics.helpers import extract_all_char_ngrams
from sacrebleu.significance import estimate_ci

# sacreBLEU's own defaults, so that its command line gives the same intervals.
_SEED, _RESAMPLES, _TRIALS = 12345, 1000, 10_000


@dataclass(frozen=True)
class Measure:
    """A score from 0 to 100. `margin` is half the width of its 95% bootstrap confidence interval."""

    score: float
    margin: float
    signature: str


@dataclass(frozen=True)
class Statistics:
    """One system's output, under one metric."""

    counts: NDArray[np.int64]  # [sentences, counts]
    formula: Callable[[list[int]], float]
    signature: Signature

    def score(self, totals: NDArray[np.int64]) -> float:
        return min(100.0, self.formula(totals.tolist()))


def bleu_statistics(metric: BLEU, hypotheses: Sequence[str], references: Sequence[str]) -> Statistics:
    scores = (metric.corpus_score([h], [[r]]) for h, r in zip(hypotheses, references, strict=True))
    counts = np.array([[score.sys_len, score.ref_len, *score.counts, *score.totals] for score in scores])
    return Statistics(counts, partial(_bleu, metric), metric.get_signature())


def chrf_statistics(hypotheses: Sequence[str], references: Sequence[str]) -> Statistics:
    """sacreBLEU publishes no counts for chrF, as it does for BLEU, so they are made here from its n-grams."""
    counts = np.array([_chrf_counts(h, r) for h, r in zip(hypotheses, references, strict=True)])
    return Statistics(counts, _chrf, CHRF(references=[references[:1]]).get_signature())


def bootstrap(system: Statistics) -> Measure:
    """The score and its interval. sacreBLEU holds all resamples at once; this draws the same ones in turn."""
    random, size = np.random.default_rng(_SEED), len(system.counts)
    resamples = (np.bincount(random.integers(size, size=size), minlength=size) for _ in range(_RESAMPLES))
    _, margin = estimate_ci(np.array([system.score(times_drawn @ system.counts) for times_drawn in resamples]))
    system.signature.update("bs", _RESAMPLES)
    system.signature.update("seed", _SEED)
    return Measure(system.score(system.counts.sum(0)), float(margin), system.signature.format())


def approximate_randomization(first: Statistics, second: Statistics) -> float:
    """The p-value: how often swapping the systems' outputs at random leaves a gap as wide as the real one.

    A tie counts as being as wide. sacreBLEU does not count it, and so finds identical systems to differ.
    """
    a, b = first.counts, second.counts
    total_a, total_b, differences = a.sum(0), b.sum(0), (b - a)[(a != b).any(1)]

    def gap(swapped: NDArray[np.int64]) -> float:
        moved = swapped @ differences
        return abs(first.score(total_a + moved) - second.score(total_b - moved))

    random, real = np.random.default_rng(_SEED), gap(np.zeros(len(differences), np.int64))
    as_wide = sum(gap(random.integers(2, size=len(differences))) >= real for _ in range(_TRIALS))
    return (as_wide + 1) / (_TRIALS + 1)


def _bleu(metric: BLEU, totals: list[int]) -> float:
    hypothesis_length, reference_length, *ngrams = totals
    matched, written = ngrams[: metric.max_ngram_order], ngrams[metric.max_ngram_order :]
    return BLEU.compute_bleu(matched, written, hypothesis_length, reference_length, metric.smooth_method).score


def _chrf_counts(hypothesis: str, reference: str) -> list[int]:
    """For each order: the n-grams written, wanted and matched. None count as written where none are wanted."""
    counts = []
    ngrams = (extract_all_char_ngrams(text, CHRF.CHAR_ORDER) for text in (hypothesis, reference))
    for written, wanted in zip(*ngrams, strict=True):
        counts += [written.total() if wanted else 0, wanted.total(), (written & wanted).total()]
    return counts


def _chrf(totals: list[int]) -> float:
    """chrF = (1 + β²) P R / (β² P + R), with P and R the means over the orders that both sides have (Popović 2015)."""
    precision = recall = orders = 0.0
    for written, wanted, matched in zip(totals[::3], totals[1::3], totals[2::3], strict=True):
        if written and wanted:
            precision, recall, orders = precision + matched / written, recall + matched / wanted, orders + 1
    if not precision + recall:
        return 0.0
    precision, recall, weight = precision / orders, recall / orders, CHRF.BETA**2
    return 100 * ((1 + weight) * precision * recall / (weight * precision + recall))
