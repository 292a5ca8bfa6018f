"""A pass that cannot be finished takes the pairs with rare tokens first."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dragoman.config.settings import ModelSettings, TrainingSettings
from dragoman.training import dataset
from dragoman.training.batches import BatchBuilder
from dragoman.training.dataset import Examples, Sequences

PAIRS, PER_EPOCH = 600, 30
RARE = set(range(0, PAIRS, 3))  # each has a token of its own


def passes(steps, **settings):
    side = Sequences.from_inputs([[5, 6, 10 + pair if pair in RARE else 7, 2] for pair in range(PAIRS)])
    recipe = TrainingSettings(batch_tokens=4 * PAIRS // PER_EPOCH, **settings)
    batches = BatchBuilder(Examples(side, side, np.arange(PAIRS), 0), ModelSettings(), recipe, 1, steps=steps)
    order = np.concatenate([batches.indices(step + 1) for step in range(2 * PER_EPOCH)]).tolist()
    return order[:PAIRS], order[PAIRS:]


@pytest.mark.parametrize(("steps", "seen"), [(1, 200), (10, 200), (15, 300)])
def test_the_rare_pairs_come_shuffled_within_what_will_be_seen(steps, seen):
    first, _ = passes(steps, rare_first=True)
    assert len(set(first[:seen])) == seen
    assert set(first[:seen]) >= RARE
    assert len(RARE & set(first[seen // 2 : seen])) == pytest.approx(100, abs=20)


@pytest.mark.parametrize("steps", [1, 15, 25])
def test_a_run_that_outlasts_its_plan_does_not_end_on_the_commonest_pairs(steps):
    first, second = passes(steps, rare_first=True)
    assert len(first) == len(second) == PAIRS
    assert min(len(RARE.intersection(first[start : start + 100])) for start in range(0, PAIRS, 100)) > 20
    assert sorted(second) == list(range(PAIRS))


def test_a_pass_that_will_be_finished_is_shuffled_as_ever():
    (whole, unfinished), (plain, _) = passes(40, rare_first=True), passes(40)
    assert whole == plain
    assert set(unfinished[:200]) == RARE != set(whole[:200])


@given(st.lists(st.lists(st.integers(0, 9), min_size=1, max_size=5), min_size=1, max_size=12), st.integers(1, 3))
def test_the_sums_of_a_selection_are_those_of_its_sequences(sentences, stride):
    weights, rows = np.arange(10.0) ** 2, np.arange(len(sentences))[::stride]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dataset, "_CHUNK", 4)
        sums = Sequences.from_inputs(sentences).select(rows).sums(weights)
    assert sums.tolist() == [sum(token**2 for token in sentences[row]) for row in rows]
