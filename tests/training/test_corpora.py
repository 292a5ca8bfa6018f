"""Holding out a dev set at random, as for tasks other than translation."""

import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dragoman.corpus import Corpus
from dragoman.training.corpora import among, corpus_hash
from tests.support.corpora import randomly_split
from tests.support.runs import on_disk, small_memory  # noqa: F401


def numbered(sources):
    return Corpus(sources, [str(index) for index in range(len(sources))], langs=("en", "de"))


def distinct(count):
    return [f"sentence {index}" for index in range(count)]


@pytest.mark.parametrize(("size", "held"), [(1, 0), (2, 1), (12, 1), (1000, 50), (20_000, 500)])
def test_a_twentieth_is_held_out_up_to_500(size, held):
    train, dev = randomly_split(numbered(distinct(size)), seed=1)
    assert (len(train), len(dev)) == (size - held, held)
    assert train.langs == dev.langs == ("en", "de")


SPELLINGS = ["go to {}", "Go to {}.", "GO  TO {} !", " go to\xa0{}"]


@given(st.lists(st.tuples(st.integers(0, 9), st.sampled_from(SPELLINGS)), min_size=1, max_size=99), st.integers())
def test_the_split_loses_nothing_and_shares_no_source(rows, seed):
    corpus = numbered([spelling.format(place) for place, spelling in rows])
    train, dev = randomly_split(corpus, seed)
    assert sorted(train.targets + dev.targets) == sorted(corpus.targets)
    for part in (train, dev):
        assert part.sources == [corpus.sources[int(index)] for index in part.targets]
    seen, held = ({rows[int(index)][0] for index in part.targets} for part in (train, dev))
    assert seen
    assert not seen & held
    assert bool(held) == (len({place for place, _ in rows}) > 1)


@pytest.mark.parametrize("others", [1, 20, 2000])
def test_a_source_that_repeats_thousands_of_times_stays_in_training(others):
    for seed in range(5):
        _, dev = randomly_split(numbered(["Yes."] * 5000 + distinct(others)), seed)
        assert "Yes." not in dev.sources
        assert 1 <= len(dev) <= max(1, others // 10)


def test_the_seed_alone_decides_the_split():
    corpus = numbered(distinct(400))
    assert randomly_split(corpus, 1) == randomly_split(corpus, 1) != randomly_split(corpus, 2)


def plainly_held_out(sources, seed):
    """The draw on the texts themselves. A checkpoint can be resumed only while the split stays this one."""
    counts = Counter(sources)
    room = min(500, max(1, round(0.05 * len(sources))))
    most, candidates, held = max(room // 10, min(counts.values())), list(counts), set()
    random.Random(seed).shuffle(candidates)
    for source in candidates:
        if counts[source] <= min(room, most):
            held.add(source)
            room -= counts[source]
            if not room or len(held) >= len(counts) // 10:
                break
    held = held or {min(candidates, key=counts.get)}
    return [source for source in sources if source in held][:500]


@given(st.integers(2, 400), st.integers(0, 900), st.integers(0, 99))
def test_the_split_by_hashes_is_the_split_by_texts(kinds, more, seed):
    sources = random.Random(seed).choices(distinct(kinds), k=more) + distinct(kinds)
    assert randomly_split(numbered(sources), seed)[1].sources == plainly_held_out(sources, seed)


def test_the_split_and_the_hash_of_a_corpus_on_disk_are_those_of_the_corpus_in_memory():
    rows = list(zip(distinct(300), distinct(300), strict=True))
    large, small = (randomly_split(c, 3) for c in (on_disk(rows), Corpus(*map(list, zip(*rows, strict=True)))))
    assert large[0].on_disk
    assert [list(part.sources) for part in large] == [part.sources for part in small]
    assert corpus_hash(*large) == corpus_hash(*small)


@given(*[st.lists(st.builds(lambda high, low: high << 60 | low, st.integers(0, 15), st.integers(0, 3)))] * 2)
def test_hashes_with_the_same_last_bits_are_told_apart(keys, wanted):
    assert among(np.array(keys, np.uint64), np.array(wanted, np.uint64)).tolist() == [key in wanted for key in keys]
