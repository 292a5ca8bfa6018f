"""A translator's held-out dev set."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dragoman.corpus import Corpus
from dragoman.memory.keys import similarity
from dragoman.training import holdout
from dragoman.training.holdout import NEAR, hold_out_passages
from tests.support.corpora import QUICK
from tests.support.languages import made_up_pairs
from tests.support.runs import on_disk, small_memory  # noqa: F401

SOURCES = [source for source, _ in made_up_pairs(2000)]


def held_from(sources, starts=(), seed=1, fewest=0):
    return hold_out_passages(Corpus(sources, sources), np.array(starts, np.int64), seed, fewest)


@pytest.mark.parametrize(("size", "held"), [(1, 0), (2, 1), (12, 1), (1000, 50)])
def test_a_twentieth_is_held_out(size, held):
    assert len(held_from(SOURCES[:size]).dev) == held


def test_runs_of_lines_come_from_all_along_the_corpus():
    dev = held_from(SOURCES).dev
    assert np.bincount(dev // 100).tolist() == [5] * 20
    assert (np.diff(dev.reshape(20, 5)) == 1).all()
    assert dev.tolist() == held_from(SOURCES).dev.tolist() != held_from(SOURCES, seed=2).dev.tolist()


def test_small_documents_are_held_out_whole_and_large_ones_by_runs():
    held = held_from(SOURCES, range(0, 2000, 20))
    assert sorted(set(np.bincount(held.dev // 20))) == [0, 20]
    assert held.description.startswith("documents")
    assert held_from(SOURCES, [0, 10, 1000]).description.startswith("runs of lines")


@pytest.mark.parametrize("compared", [60_000, 400])
def test_near_duplicates_stay_in_training(monkeypatch, compared):
    """Also where the corpus is too large for every source to be compared."""
    monkeypatch.setattr(holdout, "_COMPARED_TEXTS", compared)
    sources = SOURCES[:700] + [f"{source} too" for source in SOURCES[:150]]
    random.Random(0).shuffle(sources)
    held = held_from(sources)
    trained = [source for row, source in enumerate(sources) if row not in held.rows]
    assert len(held.dev) == 42
    assert max(similarity(sources[row], other) for row in held.dev for other in trained) < NEAR
    assert "without near duplicates" in held.description


def test_a_corpus_of_one_template_has_a_dev_set_and_says_what_it_is():
    held = held_from([f"please open the file number {n} now" for n in range(400)])
    assert len(held.dev) == 20
    assert "with 20 near duplicates of training pairs" in held.description


SPELLINGS = ["go to {}", "Go to {}.", "GO  TO {} !", " go to\xa0{}"]


@QUICK
@given(st.lists(st.tuples(st.integers(0, 9), st.sampled_from(SPELLINGS)), min_size=1, max_size=99), st.integers(0, 99))
def test_no_source_is_on_both_sides_in_any_spelling(rows, seed):
    held = held_from([spelling.format(place) for place, spelling in rows], seed=seed)
    seen = {place for row, (place, _) in enumerate(rows) if row not in held.rows}
    assert seen
    assert set(held.dev) <= set(held.rows)
    assert not seen & {rows[row][0] for row in held.rows}
    assert bool(len(held.dev)) == (len({place for place, _ in rows}) > 1)


@pytest.mark.parametrize("spellings", [("{}.", "{}!"), ("{} là\xa0?", "{} là\u202f!"), ("go {} now", "Go {} now.")])
def test_short_twins_go_to_one_side_in_a_corpus_too_large_to_compare(monkeypatch, spellings):
    monkeypatch.setattr(holdout, "_COMPARED_TEXTS", 1200)
    words = [source.replace(" ", "")[:8] for source in SOURCES[:1000]]
    held = held_from([spelling.format(word) for spelling in spellings for word in words]).rows
    assert set(held[held < 1000]) == set(held[held >= 1000] - 1000) != set()


def test_a_pair_whose_target_is_also_another_sources_stays_in_training():
    targets = [f"target {min(row, 1999 - row) if row % 5 in (0, 4) else row}" for row in range(2000)]
    dev = hold_out_passages(Corpus(SOURCES, targets), np.array([], np.int64), 1).dev
    assert len(dev) == 100
    assert set(dev % 5) == {1, 2, 3}


@pytest.mark.parametrize("others", [1, 20, 2000])
def test_a_source_that_repeats_thousands_of_times_stays_in_training(others):
    assert held_from(["Yes."] * 5000 + SOURCES[:others]).rows.min() >= 5000


def test_fine_tuning_gets_one_pair_for_each_of_its_fewest_sources():
    held = held_from(SOURCES[:100] * 3, fewest=40)
    assert (len(set(held.dev % 100)), len(held.dev), len(held.rows)) == (40, 40, 120)


def test_a_corpus_on_disk_has_the_same_dev_set():
    held = hold_out_passages(on_disk(zip(SOURCES, SOURCES, strict=True)), np.array([], np.int64), 1)
    assert held.dev.tolist() == held_from(SOURCES).dev.tolist()
