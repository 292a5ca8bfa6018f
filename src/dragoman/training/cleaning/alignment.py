"""Misaligned pairs, found by a lexical score that is learnt from the corpus itself.

Each token is linked to the few that most often stand opposite it. A pair's score is a log-likelihood ratio, by naive
Bayes: a token speaks for the pair if the other side has one of its links, and against it if not, as strongly as the
corpus bears out. A token of which nothing is known says nothing. Pairs that are mismatched on purpose, the decoys,
show how misalignment scores in this corpus, and so how much of it there is.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dragoman.kernels import builds
from dragoman.training.dataset import Examples, Indices, Sequences, spans

Scores = NDArray[np.float32]
Mask = NDArray[np.bool_]

FEWEST_PAIRS = 200

_LINKS = 4  # of a token. The kernel has the same number
_COOCCURRENCES = 5_000_000  # that each half's lexicon is learnt from
_LIFT, _SURPRISE = 1.5, 6  # of a link: how much commoner than by chance it is, and Poisson's -log p of that
_WEAKEST_LINK = 0.15  # as a share of the token's best Dice coefficient
_SUREST = 0.95  # no token is always translated alike
_LENGTHS = 2.0 ** (np.arange(21) / 2)  # the bands, in each of which a side has a link by luck about as often
_PLAIN = 12  # a pair whose source scores so much needs no second opinion from its target
_DECOYS = 5000  # from each half
_FEWEST_CLEAR = 0.7  # the share of the good pairs that must outscore 99% of the decoys, or the lexicon knows too little
_ODDS = 2  # on which a pair is dropped
_LEAST_SHARE = 0.005  # with fewer misaligned pairs, one that scores low is as likely an idiom, unless it is in a run
_WINDOW, _RUN_SHARE = 9, 0.5  # the pairs that show a run, and how many of them are bad in one
_SHIFTS = np.array([-3, -2, -1, 1, 2, 3])  # lines
_SHIFTED, _BETTER = 4, 3  # so many sources in a window must score so much higher with another target


class Tokens(NamedTuple):
    """The distinct tokens of each of some sequences, in the order of the sequences."""

    rows: Indices
    ids: Indices

    @classmethod
    def of(cls, side: Sequences, vocab_size: int) -> "Tokens":
        keys = np.sort(np.arange(len(side)).repeat(side.lengths) * vocab_size + side.values)
        return cls(*np.divmod(keys[np.diff(keys, prepend=-1) != 0], vocab_size))


class Lexicon(NamedTuple):
    """What the tokens of one side say about the other."""

    links: NDArray[np.int32]  # [token, _LINKS]
    weights: Scores  # [the band of the other side's length, token, whether that side has one of the links]

    def evidence(self, side: Sequences, rows: Indices, other: Sequences, others: Indices) -> Scores:
        """For each of these rows, opposite that of the `others`, the sum of the weights of its distinct tokens."""
        lengths = other.offsets[others + 1] - other.offsets[others]
        bands = np.rint(2 * np.log2(lengths)).astype(np.int64).clip(max=len(_LENGTHS) - 1)
        if builds.path() != builds.PYTORCH:
            sums = np.empty(len(rows), np.float32)
            sides = side.values, side.offsets, rows, other.values, other.offsets, others
            builds.kernels().link_evidence(*sides, self.links, self.weights, bands, sums)
            return sums
        own, opposite = Tokens.of(side.gather(rows), len(self.links)), Tokens.of(other.gather(others), len(self.links))
        weights = self.weights[bands[own.rows], own.ids, _are_linked(own, opposite, self.links).view(np.uint8)]
        return np.bincount(own.rows, weights, len(rows)).astype(np.float32)


class AlignmentFilter:
    """The even pairs are scored by what the odd ones teach, and the reverse, so that no pair vouches for itself."""

    def __init__(self, examples: Examples, vocab_size: int) -> None:
        random = np.random.default_rng(0)
        halves = [random.permutation(np.arange(first, len(examples), 2)) for first in (0, 1)]
        self._lexicons = [_learn(examples, half, vocab_size) for half in halves[::-1]]
        decoys = []
        for parity, half in enumerate(halves):
            sources, targets = examples.gather(half[:_DECOYS])
            rows, others = random.integers(len(sources), size=(2, _DECOYS))
            decoys.append(self._score(sources, rows, targets, others, parity)[rows != others])
        self._median, self._clear = np.quantile(np.concatenate(decoys), [0.5, 0.99])
        self._examples, self._findings = examples, self._examine(examples)

    def share(self, ignored: Mask) -> float:
        """The share of misaligned pairs, besides the `ignored` ones and shifted runs. 0 if the scores cannot tell.

        Half of them score under the decoys' median, and hardly any good ones do (Storey 2002). It errs on the low side.
        """
        scores, shifted = self._findings
        scores = scores[~shifted & ~ignored]
        low, clear = np.count_nonzero(scores < self._median), np.count_nonzero(scores > self._clear)
        bad = 2 * max(low - 3 * low**0.5, 0)
        return bad / len(scores) if clear > max(_FEWEST_CLEAR * (len(scores) - bad), len(scores) / 10) else 0.0

    def misaligned(self, examples: Examples, share: float, spared: Mask) -> Mask:
        """Of the pairs that it learnt from, or of others from the same corpus, which has this `share`.

        Nothing but a shifted run counts against the `spared` ones.
        """
        scores, shifted = self._findings if examples is self._examples else self._examine(examples)
        if not share or not len(scores):
            return shifted
        # By Bayes's rule. The prior is the corpus's share or, amid a run of bad pairs, that of the neighbours.
        scores = np.where(spared, np.maximum(scores, 0), scores)
        for_pair, prior = np.exp(scores.clip(-30, 30)), np.full(len(scores), share, np.float32)
        for _ in range(3):
            chance = np.where(shifted, 1, prior / (prior + (1 - prior) * for_pair))
            prior = np.maximum(share, ((_window_sums(chance) - chance) / _WINDOW) ** 2)
        is_common = prior >= _RUN_SHARE**2 if share < _LEAST_SHARE else True
        return shifted | (is_common & (scores < 0) & (prior > _ODDS * (1 - prior) * for_pair))

    def _examine(self, examples: Examples) -> tuple[Scores, Mask]:
        """Each pair's score, and whether it lies in a shifted run, such as a missing line leaves behind it.

        There, one source after another fits the target that stands so many lines off, and neither fits its own.
        """
        scores, shifted = np.empty(len(examples), np.float32), np.zeros(len(examples), bool)
        start = 0
        for sources, targets in examples.chunks():
            rows, here = np.arange(len(sources)), slice(start, start + len(sources))
            scores[here] = own = self._scores(sources, rows, targets, rows, start)
            doubtful = np.flatnonzero(_window_sums(own < self._clear) >= _SHIFTED)
            if len(doubtful):
                others, crossed = (rows + _SHIFTS[:, None]) % len(rows), np.full((len(_SHIFTS), len(rows)), -np.inf)
                tried = sources, np.tile(doubtful, len(_SHIFTS)), targets, others[:, doubtful].ravel()
                crossed[:, doubtful] = self._scores(*tried, start).reshape(len(_SHIFTS), -1)
                fits = (crossed > self._clear) & (crossed > np.maximum(own, own[others]) + _BETTER)
                # In a sorted corpus several neighbours are alike, so only one that fits best counts.
                fits[:, doubtful] &= crossed[:, doubtful] > np.sort(crossed[:, doubtful], 0)[-2]
                for shift in np.flatnonzero(fits.sum(1) >= _SHIFTED):
                    shifted[here] |= (_window_sums(fits[shift]) >= _SHIFTED) & (crossed[shift] > own)
            start = here.stop
        return scores, shifted

    def _scores(self, sources: Sequences, rows: Indices, targets: Sequences, others: Indices, start: int) -> Scores:
        """Of a chunk that begins at row `start` of the examples."""
        scores = np.empty(len(rows), np.float32)
        for parity in (0, 1):
            half = (start + rows) % 2 == parity
            scores[half] = self._score(sources, rows[half], targets, others[half], parity)
        return scores

    def _score(self, sources: Sequences, rows: Indices, targets: Sequences, others: Indices, parity: int) -> Scores:
        """Above 0 where a source's and a target's tokens are likelier in a translation than in unrelated texts."""
        forward, backward = self._lexicons[parity]
        scores = forward.evidence(sources, rows, targets, others)
        unsure = np.flatnonzero(scores < _PLAIN)
        scores[unsure] = (scores[unsure] + backward.evidence(targets, others[unsure], sources, rows[unsure])) / 2
        return scores


def among_most(marked: Mask) -> Mask:
    """Those of the marked pairs around which most are marked."""
    return marked & (2 * _window_sums(marked) > _window_sums(np.ones_like(marked))) if len(marked) else marked


def _window_sums(values: NDArray[Any]) -> NDArray[np.float32]:
    """Of each value and its neighbours."""
    reach = _WINDOW // 2
    return np.convolve(values.astype(np.float32), np.ones(_WINDOW, np.float32))[reach:-reach]


def _learn(examples: Examples, rows: Indices, vocab_size: int) -> tuple[Lexicon, Lexicon]:
    """From source to target and back, from as many of these rows as there is time for. Long pairs teach least."""
    sizes = examples.sources.lengths[rows] * examples.targets.lengths[rows]
    short = sizes <= np.quantile(sizes, 0.75)
    rows = rows[short][: sizes[short].cumsum().searchsorted(_COOCCURRENCES) + 1]
    source, target = examples.gather(rows)
    sources, targets = Tokens.of(source, vocab_size), Tokens.of(target, vocab_size)
    first, second, strengths = _associations(sources, targets, vocab_size)
    return (
        _weighed(_strongest(first, second, strengths, vocab_size), sources, targets, target.lengths),
        _weighed(_strongest(second, first, strengths, vocab_size), targets, sources, source.lengths),
    )


def _associations(sources: Tokens, targets: Tokens, vocab_size: int) -> tuple[Indices, Indices, NDArray[Any]]:
    """The source and target tokens that meet more often than by chance, and their Dice coefficients."""
    starts = targets.rows.searchsorted(np.arange(targets.rows[-1] + 2))
    partners = np.diff(starts)[sources.rows]
    places = spans(starts[sources.rows], partners)
    key = np.min_scalar_type(vocab_size**2)  # the narrower, the quicker to sort
    keys = (sources.ids * vocab_size).astype(key).repeat(partners) + targets.ids.astype(key)[places]
    keys, met = np.unique(keys, return_counts=True)
    (first, second), met = np.divmod(keys[met > 1].astype(np.int64), vocab_size), met[met > 1]
    source_uses, target_uses = np.bincount(sources.ids)[first], np.bincount(targets.ids)[second]
    expected = np.bincount(sources.ids, partners)[first] * target_uses / len(targets.ids)
    real = (met > _LIFT * expected) & (met * np.log(met / expected) - (met - expected) > _SURPRISE)
    return first[real], second[real], (2 * met / (source_uses + target_uses))[real]


def _strongest(tokens: Indices, others: Indices, strengths: NDArray[Any], vocab_size: int) -> NDArray[np.int32]:
    """Each token's links. The places that are left hold the token itself, as a name or a number is copied."""
    order = np.lexsort((-strengths, tokens))
    tokens, others, strengths = tokens[order], others[order], strengths[order]
    best = tokens.searchsorted(tokens)
    ranks = np.arange(len(tokens)) - best
    kept = (ranks < _LINKS) & (strengths >= _WEAKEST_LINK * strengths[best])
    links = np.arange(vocab_size, dtype=np.int32)[:, None].repeat(_LINKS, 1)
    links[tokens[kept], ranks[kept]] = others[kept]
    return links


def _weighed(links: NDArray[np.int32], own: Tokens, opposite: Tokens, lengths: Indices) -> Lexicon:
    """A link is met by luck with a chance q or else, in a true pair, by translation with a chance r.

    So meeting one is worth log((q + (1 - q) r) / q), and meeting none log(1 - r). `lengths` are the other side's.
    """
    size, ordered = len(links), np.sort(links)
    frequencies = (np.bincount(opposite.ids, minlength=size) + 1) / lengths.sum()
    rates = (frequencies[ordered] * (np.diff(ordered, prepend=-1) != 0)).sum(1)
    uses = np.bincount(own.ids, minlength=size)
    lucky = np.bincount(own.ids, -np.expm1(-rates[own.ids] * lengths[own.rows]), size)
    earned = np.bincount(own.ids, _are_linked(own, opposite, links), size) - lucky
    # Links were chosen to fit these very pairs, so one does not count. A token without any is copied as rare ones are.
    has_links, is_rare = (links != np.arange(size)[:, None]).any(1), uses == 1
    copied = earned[is_rare].sum() / (is_rare.sum() + 1)
    r = ((earned + np.where(has_links, -1, copied)) / (uses - lucky + 1)).clip(0, _SUREST)
    r[uses == len(lengths)] = 0  # such as the end of a sentence, or a language's token
    q = -np.expm1(-rates * _LENGTHS[:, None])
    return Lexicon(links, np.stack(np.broadcast_arrays(np.log1p(-r), np.log1p(r * (1 - q) / q)), -1, dtype=np.float32))


def _are_linked(own: Tokens, opposite: Tokens, links: NDArray[np.int32]) -> Mask:
    """For each token, whether the other side of its pair has one of its links."""
    size, step = len(links), 4_000_000 // len(links) + 1
    found, present = np.empty(len(own.ids), bool), np.zeros(step * size, bool)
    for start in range(0, own.rows.max(initial=-1) + 1, step):
        here, there = (slice(*side.rows.searchsorted([start, start + step])) for side in (own, opposite))
        places = (opposite.rows[there] - start) * size + opposite.ids[there]
        present[places] = True
        found[here] = present[(own.rows[here, None] - start) * size + links[own.ids[here]]].any(1)
        present[places] = False
    return found
