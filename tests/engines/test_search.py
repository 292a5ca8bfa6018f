import itertools
import math
from collections import Counter
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dragoman.config.generation import GenerationConfig
from dragoman.config.search import Beam, Greedy, Sampling
from dragoman.engines.engine import Source
from dragoman.engines.search.sampling import draw
from dragoman.engines.torch_engine import TorchEngine
from dragoman.text.tokenizer import EOS
from tests.support.fakes import RuleModel, arbitrary, copying, logits

A, B, C, D = 3, 4, 5, 6
METHODS = [Greedy(), Beam(2), Beam(4), Sampling(), Sampling(0.7, 3, 0.9)]

seeds = st.integers(0, 10**6)
sources = st.builds(
    lambda **fields: Source(**fields),  # given the class, Hypothesis would make up prefixes and hints too
    ids=st.lists(st.integers(A, D), max_size=6).map(lambda ids: (*ids, EOS)),
    cap=st.integers(1, 8),
    seed=seeds,
)


def engine(rule):
    return TorchEngine(RuleModel(rule))


def exhaustive(rule, source, tokens):
    """Every output that fits the cap, with its score, the best first."""
    scored = []
    for length in range(1, source.cap + 1):
        for ids in itertools.product(tokens, repeat=length):
            steps = [rule(source.ids, ids[:n]).log_softmax(0)[token] for n, token in enumerate((*ids, EOS))]
            scored.append((ids, float(sum(steps)) / (length + 1)))
    return sorted((entry for entry in scored if entry[1] > -math.inf), key=lambda entry: -entry[1])


@given(seeds, st.integers(1, 4))
def test_a_wide_beam_is_exhaustive_search(seed, cap):
    rule, source = arbitrary(5, seed), Source((A, EOS), cap)
    [outputs] = engine(rule).search([source], Beam(64))
    expected = exhaustive(rule, source, [A, B])
    assert [output.ids for output in outputs] == [ids for ids, _ in expected]
    assert [output.score for output in outputs] == pytest.approx([score for _, score in expected], abs=1e-5)


@pytest.mark.parametrize("width", [3, 4, 5])
def test_the_ending_with_the_better_score_per_token_wins(width):
    def rule(source, written):
        if not written:
            return logits(6, {A: math.exp(-1.0), B: math.exp(-1.8), C: 1 - math.exp(-1.0) - math.exp(-1.8)})
        if written[0] == C:  # never ends
            return logits(6, {A: 0.3, B: 0.3, C: 0.4}) if len(written) > 5 else logits(6, {C: 1.0})
        return logits(6, {EOS if written == (A,) or len(written) == 5 else B: 1.0})

    source = Source((A, EOS), 6)
    [outputs] = engine(rule).search([source], Beam(width))
    ended = [(output.ids, output.log_probability) for output in outputs[:2]]
    assert ended == [((B,) * 5, pytest.approx(-1.8)), ((A,), pytest.approx(-1.0))]
    assert [ids for ids, _ in exhaustive(rule, source, [A, B, C])] == [(B,) * 5, (A,)]


def test_a_beam_finds_what_greedy_search_walks_past():
    def rule(source, written):
        table = {(): {A: 0.6, B: 0.4}, (A,): {EOS: 0.4, A: 0.3, B: 0.3}, (B,): {EOS: 1.0}}
        return logits(6, table.get(written, {EOS: 0.1, C: 0.9}))

    source = Source((A, EOS), 2)
    assert engine(rule).search([source], Greedy())[0][0].ids == (A,)
    assert engine(rule).search([source], Beam(2))[0][0].ids == (B,)


def test_poor_short_endings_do_not_stop_a_good_long_one():
    ids = (A, B, C) * 50
    assert engine(copying(7)).search([Source((*ids, EOS), 200)], Beam(5))[0][0].ids == ids


@given(st.lists(sources, min_size=2, max_size=5), st.sampled_from(METHODS))
def test_outputs_do_not_depend_on_neighbours(request_, method):
    model = engine(arbitrary(7))
    assert model.search(request_, method) == [model.search([source], method)[0] for source in request_]


@given(st.lists(sources, min_size=1, max_size=3), st.sampled_from(METHODS))
def test_search_reports_the_score_that_scoring_gives(request_, method):
    model = engine(arbitrary(7))
    for source, outputs in zip(request_, model.search(request_, method), strict=True):
        scores = model.score([source.ids] * len(outputs), [(*output.ids, EOS) for output in outputs])
        assert [output.log_probability for output in outputs] == pytest.approx(scores, abs=1e-4)
        assert all(1 <= len(output.ids) <= source.cap and min(output.ids) > EOS for output in outputs)
        assert outputs == sorted(outputs, key=lambda output: -output.score)
        assert len({output.ids for output in outputs}) == len(outputs) > 0


@pytest.mark.parametrize("method", METHODS)
def test_a_model_that_cannot_stop_is_stopped_at_each_sources_own_cap(method):
    found = engine(lambda *_: logits(5, {A: 0.5, B: 0.5})).search([Source((EOS,), 2), Source((EOS,), 9)], method)
    assert [len(outputs[0].ids) for outputs in found] == [2, 9]
    assert all(outputs[0].log_probability == -math.inf for outputs in found)


@pytest.mark.parametrize("method", METHODS)
def test_a_model_that_wants_to_say_nothing_writes_one_token(method):
    [outputs] = engine(lambda *_: logits(5, {EOS: 0.999, A: 0.001})).search([Source((EOS,), 1)], method)
    assert outputs[0].ids == (A,)


def test_unscored_greedy_search_writes_the_same():
    model, request = engine(arbitrary(7)), [Source((A,) * n + (EOS,), 8) for n in range(9)]
    scored, unscored = model.search(request, Greedy()), model.search(request, Greedy(scored=False))
    assert [outputs[0].ids for outputs in scored] == [outputs[0].ids for outputs in unscored]


@pytest.mark.parametrize("method", [Sampling(top_k=1), Sampling(top_p=1e-9), Sampling(temperature=1e-9)])
def test_the_narrowest_sampling_is_greedy(method):
    model, request = engine(arbitrary(7)), [Source((A,) * n + (EOS,), 8, seed=n) for n in range(9)]
    assert model.search(request, method) == model.search(request, Greedy())


@pytest.mark.parametrize(
    ("method", "weights"),
    [
        (Sampling(), {A: 0.1, B: 0.4, C: 0.2, D: 0.3}),
        (Sampling(temperature=0.5), {A: 0.01, B: 0.16, C: 0.04, D: 0.09}),
        (Sampling(top_k=2), {B: 0.4, D: 0.3}),
        (Sampling(top_k=99), {A: 0.1, B: 0.4, C: 0.2, D: 0.3}),
        (Sampling(top_p=0.75), {B: 0.4, C: 0.2, D: 0.3}),
        (Sampling(top_k=3, top_p=0.75), {B: 0.4, D: 0.3}),
    ],
)
def test_tokens_are_drawn_in_the_right_proportions(method, weights):
    rows = logits(8, {A: 0.1, B: 0.4, C: 0.2, D: 0.3}).expand(1001, -1)
    counts = Counter(draw(rows, torch.linspace(0, 1, 1001), method).tolist())
    total = sum(weights.values())
    assert dict(counts) == {token: pytest.approx(1001 * w / total, abs=2) for token, w in weights.items()}


def test_finished_rows_cost_no_more_steps():
    model = RuleModel(copying(7))
    TorchEngine(model).search([Source((A,) * n + (EOS,), 50) for n in (1, 3, 6)], Greedy())
    assert [rows for rows, _ in model.steps] == [3, 3, 2, 2, 1, 1, 1]


def test_batches_shrink_as_sources_and_beams_grow():
    def most_rows(count, cap, width):
        model = RuleModel(lambda source, written: logits(9, {EOS: 1.0}) if written else torch.zeros(9))
        found = TorchEngine(model).search([Source((A, EOS), cap)] * count, Beam(width))
        assert len(found) == count
        return max(rows for rows, _ in model.steps)

    assert 300 < most_rows(150, 10, 5) < 600
    assert most_rows(30, 1000, 5) <= 50


@pytest.mark.parametrize("method", METHODS)
def test_searching_leaves_a_training_model_and_the_random_state_alone(method):
    model, before = RuleModel(arbitrary(7)).train(), torch.get_rng_state()
    TorchEngine(model).search([Source((A, EOS), 4)], method)
    assert model.training
    assert not any(training for _, training in model.steps)
    assert torch.equal(torch.get_rng_state(), before)


def test_when_the_count_stops_a_beam_an_ending_must_beat_the_other_endings_too():
    table = {(): {A: 0.6, B: 0.4}, (A,): {EOS: 0.5, C: 0.3, D: 0.2}, (B,): {EOS: 0.4, C: 0.31, D: 0.29}}
    searcher = engine(lambda source, written: logits(7, table.get(written, {EOS: 1.0})))
    [outputs] = searcher.search([Source((A, EOS), 5)], Beam(2, generation=GenerationConfig(stop_early=True)))
    assert {output.ids for output in outputs} == {(A,), (A, C), (B, C)}


def test_a_renormalized_beam_is_not_swayed_by_a_banned_token_and_reports_the_models_own_probability():
    table = {(): {A: 0.6, B: 0.4}, (A,): {D: 0.99, EOS: 0.01}, (B,): {EOS: 1.0}}
    searcher, source = engine(lambda _, written: logits(7, table.get(written, {EOS: 1.0}))), Source((A, EOS), 5)
    for renormalize, best, chance in [(False, (B,), 0.4), (True, (A,), 0.006)]:
        [outputs] = searcher.search(
            [source], Beam(2, generation=GenerationConfig(banned=(D,), renormalize=renormalize))
        )
        assert outputs[0][:2] == (best, pytest.approx(math.log(chance)))


@pytest.mark.parametrize("kind", [Greedy, partial(Beam, 2), partial(Sampling, top_k=1)])
def test_a_repetition_penalty_turns_a_search_from_a_token_that_it_has_written(kind):
    table = {(): {A: 1.0}, (A,): {A: 0.6, B: 0.4}}
    searcher, source = engine(lambda _, written: logits(7, table.get(written, {EOS: 1.0}))), Source((A, EOS), 5)
    for penalty, best, chance in [(1.5, (A, A), 0.6), (2.0, (A, B), 0.4)]:  # 0.6 ** 1.5 > 0.4 > 0.6 ** 2
        [outputs] = searcher.search([source], kind(generation=GenerationConfig(repetition_penalty=penalty)))
        assert outputs[0][:2] == (best, pytest.approx(math.log(chance)))
