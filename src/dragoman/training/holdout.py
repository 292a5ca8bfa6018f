"""A translator's held-out dev set: whole documents or runs of lines, without near duplicates of the training pairs.

Lines that are drawn one by one have their neighbours, and often their twins, in training. A model scores far better
on those than on the next document that it is given.
"""

from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import extract

from dragoman.corpus import Corpus
from dragoman.corpus.spool import Texts, blocks, hashes, select, sizes
from dragoman.memory.index import Queries, Searcher, build_postings, spelling
from dragoman.text.wording import counted
from dragoman.training.corpora import among, dev_size
from dragoman.training.dataset import Indices

Keys = NDArray[np.uint64]

NEAR = 0.7
"""The similarity in words, as a translation memory measures it, from which a source is a near duplicate."""

_RUNS = 20  # one from each twentieth of the corpus, which may be sorted by length or by alphabet
_FEWEST_DOCUMENTS = 4  # in a dev set
_SPARE = 3  # times as many pairs are looked at as are wanted
_COMPARED_BYTES, _COMPARED_TEXTS = 4_000_000, 60_000  # the most that they are compared with
_MOST_MATCHES = 100  # of one text, whose edit distances are worked out
_END, _SHORT = 16, 24  # bytes
_FOLDED = bytes(byte if byte >= 128 or chr(byte).isalnum() else 0 for byte in range(256)).lower()
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, as in Fibonacci hashing
_NONE = np.empty(0, np.uint64)


class HeldOut(NamedTuple):
    rows: Indices  # all the pairs of the sources that are held out
    dev: Indices  # those of them that are scored
    description: str


def hold_out_passages(corpus: Corpus, starts: Indices, seed: int, fewest: int = 0, dropped: Keys = _NONE) -> HeldOut:
    """About 5% of the pairs, up to 500. `starts` has the first row of each document, if the corpus has any.

    If the dev set is to have the `fewest` sources at least, it has one pair for each.
    `dropped` has the hash of the source of each duplicate that the corpus has lost.
    """
    random, keys, room = np.random.default_rng(seed), hashes(corpus.sources), max(dev_size(len(corpus)), fewest)
    from_documents = _from_documents(starts, len(corpus), room, random)
    rows = _firsts(keys, _from_runs(len(corpus), room, random) if from_documents is None else from_documents)
    if len(rows) < 2 * room:  # a few sources fill most of the corpus
        rows = _firsts(keys, np.append(rows, random.permutation(len(corpus))))[: _SPARE * room]
    compared = _firsts(keys, np.append(rows, _likeliest_matches(corpus.sources, rows)))
    texts = list(select([corpus.sources], compared)[0])
    keys, spellings = _with_twins_merged(keys, compared, texts)
    distinct = _firsts(keys[compared], np.arange(len(rows)))
    rows, similarities = rows[distinct], _similarities([texts[index] for index in distinct], spellings)

    drawn = np.flatnonzero(among(keys, keys[rows]))
    # A source that is worded otherwise and has the same translation is as much a duplicate.
    similarities[among(keys[rows], _sharing_a_target(keys, hashes(corpus.targets), drawn))] = 1
    counts = _counts(keys[rows], keys[drawn])
    # A source that repeats a lot would be most of the dev set, and a great loss to training. It may be a correction.
    uses = counts + _counts(hashes(corpus.sources)[rows], dropped)
    is_common = uses > max(room // 10, uses.min())
    order = np.lexsort((similarities, is_common))  # and otherwise as they were drawn
    chosen = order[: max(np.count_nonzero((counts[order].cumsum() <= room) & ~is_common[order]), fewest, 1)]
    held = np.flatnonzero(among(keys, keys[rows[chosen]]))
    if len(held) == len(corpus):
        return HeldOut(held[:0], held[:0], "")
    dev, likeness = np.sort(rows[chosen]) if fewest else held[:room], "without near duplicates of training pairs"
    if near := int(among(keys[dev], keys[rows[similarities > 0]]).sum()):
        likeness = f"with {counted(near, 'near duplicate')} of training pairs, for want of others"
    return HeldOut(held, dev, f"{'runs of lines' if from_documents is None else 'documents'}, {likeness}")


def _from_documents(starts: Indices, pairs: int, room: int, random: np.random.Generator) -> Indices | None:
    """The rows of random documents, the first to be taken first. None unless small ones are much of the corpus."""
    spans = (range(*span) for span in pairwise([*starts, pairs]))
    small = [span for span in spans if len(span) <= room // _FEWEST_DOCUMENTS]
    if 2 * sum(map(len, small)) < pairs:
        return None
    rows = chain.from_iterable(small[index] for index in random.permutation(len(small)))
    return np.fromiter(islice(rows, _SPARE * room), np.int64)


def _from_runs(pairs: int, room: int, random: np.random.Generator) -> Indices:
    """The first row of every run, then the second, and so on, so that the runs grow together."""
    runs = min(_RUNS, room, pairs)
    bounds = np.arange(runs + 1) * pairs // runs
    length = min(_SPARE * room // runs + 1, pairs // runs)
    return (random.integers(bounds[:-1], bounds[1:] - length + 1) + np.arange(length)[:, None]).ravel()


def _firsts(keys: Keys, rows: Indices) -> Indices:
    """One row for each source, in the same order."""
    return rows[np.sort(np.unique(keys[rows], return_index=True)[1])]


def _counts(wanted: Keys, keys: Keys) -> Indices:
    ordered = np.sort(keys)
    return ordered.searchsorted(wanted, "right") - ordered.searchsorted(wanted)


def _with_twins_merged(keys: Keys, rows: Indices, texts: list[str]) -> tuple[Keys, list[str]]:
    """Of these rows' texts, those that differ only in case, spacing or punctuation get one key. And their spellings."""
    firsts: dict[str, int] = {}
    spellings = enumerate(map(spelling, texts))
    twins = rows[[firsts.setdefault(spelt, index) if spelt else index for index, spelt in spellings]]
    order, merged = np.argsort(keys[rows]), keys.copy()
    changed = among(keys, keys[rows[twins != rows]])
    merged[changed] = keys[twins[order[keys[rows[order]].searchsorted(keys[changed])]]]
    return merged, list(firsts)


def _sharing_a_target(sources: Keys, targets: Keys, rows: Indices) -> Keys:
    """The sources of those of these rows whose target is another source's too."""
    sharing = among(targets, targets[rows])
    distinct = np.unique(np.stack([targets[sharing], sources[sharing]]), axis=1)[0]
    return sources[rows[among(targets[rows], distinct[1:][distinct[1:] == distinct[:-1]])]]


def _similarities(texts: list[str], spellings: list[str]) -> NDArray[np.float64]:
    """Of each text to the nearest of these spellings but its own, or 0 where none is NEAR."""
    searcher = Searcher(build_postings(dict(enumerate(spellings))))
    queries, found = Queries(texts, NEAR), np.zeros(len(texts))
    for index, matches, bounds in searcher.candidates(queries):
        others = searcher.spellings(matches[np.argsort(-bounds, kind="stable")[:_MOST_MATCHES]])
        scores = extract(queries.spellings[index], others, scorer=Levenshtein.normalized_similarity, limit=2)
        found[index] = next((score for _, score, _ in scores if queries.cutoff <= score < 1), 0)
    return found


def _likeliest_matches(sources: Texts, rows: Indices) -> Indices:
    """All the rows or, of a large corpus, those whose sources begin or end as these do, the rarest ends first."""
    lengths = sizes(sources)
    if len(lengths) <= _COMPARED_TEXTS and lengths.sum() <= _COMPARED_BYTES:
        return np.arange(len(lengths))
    crowds = np.full(len(lengths), len(lengths))
    for ends in _ends(sources):
        sharing = np.flatnonzero(among(ends, ends[rows]))
        _, groups, counts = np.unique(ends[sharing], return_inverse=True, return_counts=True)
        crowds[sharing] = np.minimum(crowds[sharing], counts[groups])
    crowds[(rows[:, None] + np.arange(-3, 4)).clip(0, len(lengths) - 1)] = 0  # and their neighbours
    order = np.argsort(crowds.clip(max=2**16 - 1).astype(np.uint16), kind="stable")[:_COMPARED_TEXTS]
    return np.sort(order[: lengths[order].cumsum().searchsorted(_COMPARED_BYTES)])


def _ends(texts: Texts) -> Keys:
    """Three rows of hashes, blind to ASCII's case and punctuation: of each text's first bytes, and of its last.

    A short text's last mark, in any script, is among both. So the third is of half as many first bytes.
    """
    found = []
    for data, offsets in blocks(texts):
        starts, lengths = offsets[:-1], np.diff(offsets) - 1
        windows = np.lib.stride_tricks.sliding_window_view(np.frombuffer(data + bytes(_END), np.uint8), _END)
        ends = windows[np.stack([starts, starts + np.maximum(lengths - _END, 0)])]
        folded = (ends * (np.arange(_END) < lengths[:, None])).tobytes().translate(_FOLDED)
        halves = np.frombuffer(folded, np.uint64).reshape(2, -1, 2)
        first, last = halves[..., 0] * _MIXER ^ halves[..., 1]
        keys = np.stack([first, last, np.where(lengths < _SHORT, halves[0, :, 0], first)])
        found.append((keys * _MIXER).byteswap())  # `among` looks at the last bits, and a product's first are the best
    return np.concatenate(found, 1)
