"""Searches that screen the output layer, against sampling and scoring, which multiply all of it."""

import random

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dragoman.config.generation import GenerationConfig
from dragoman.config.search import Beam, Greedy, Sampling
from dragoman.engines.engine import HINT_ORDERS, Hint, Source
from dragoman.kernels import builds
from dragoman.text.tokenizer import BOS, EOS
from tests.support.engines import BUILDS, SCREENED, make, peaked, sources


@pytest.fixture(scope="module", params=[(build, width) for build in BUILDS for width in (128, 200)], ids=str)
def open_native(request, tmp_path_factory):
    build, width = request.param
    with builds.using(build):
        yield make(tmp_path_factory.mktemp("model"), change=peaked, d_model=width, **SCREENED)[1]


@pytest.fixture(scope="module")
def engine(open_native):
    return open_native(False)


def starting_anywhere(engine, count, seed=0):
    draw = random.Random(seed)
    return [Source(each.ids, 8, prefix=(draw.choice(engine.output_tokens[1:]),)) for each in sources(count, seed)]


def share_computed(engine, search):
    before = engine.tokens_read()[1], engine.logits_computed()
    search()
    return (engine.logits_computed() - before[1]) / (engine.tokens_read()[1] - before[0]) / len(engine.output_tokens)


def errors_a_token(found, wanted):
    return np.array([(a.log_probability - b) / (len(a.ids) + 1) for a, b in zip(found, wanted, strict=True)])


def test_a_greedy_search_finds_the_likeliest_tokens_among_a_fraction_of_the_logits(engine):
    request = starting_anywhere(engine, 40)
    found, wanted = ([best for [best] in engine.search(request, method)] for method in (Greedy(), Sampling(top_k=1)))
    assert [each.ids for each in found] == [each.ids for each in wanted]
    assert [best.ids for [best] in engine.search(request, Greedy(scored=False))] == [each.ids for each in wanted]
    assert np.abs(errors_a_token(found, [each.log_probability for each in wanted])).mean() < 0.03
    assert share_computed(engine, lambda: engine.search(request, Greedy())) < 0.25
    assert share_computed(engine, lambda: engine.search(request, Sampling(top_k=1))) >= 1


def test_a_beam_keeps_the_rivals_and_their_probabilities(open_native, engine):
    request = [source._replace(cap=2) for source in starting_anywhere(engine, 40)]
    found, wanted = (each.search(request, Beam(3)) for each in (engine, open_native(True)))
    pairs = zip(found, wanted, strict=True)
    assert sum(len({each.ids for each in ours} & {each.ids for each in theirs}) for ours, theirs in pairs) >= 100
    scores = engine.score([source.ids for source in request], [(*outputs[0].ids, EOS) for outputs in found])
    assert np.abs(errors_a_token([outputs[0] for outputs in found], scores)).mean() < 0.03


@pytest.mark.parametrize("build", BUILDS)
def test_the_runner_up_is_found_however_far_the_best_token_leads(build, tmp_path):
    def sure(model):
        peaked(model, strengths=(12, 8))

    with builds.using(build):
        open_native = make(tmp_path, change=sure, d_model=128, **SCREENED)[1]
        engines = open_native(False), open_native(True)
    request = [source._replace(cap=2) for source in starting_anywhere(engines[0], 40)]
    found, wanted = ([{each.ids for each in some} for some in engine.search(request, Beam(2))] for engine in engines)
    assert sum(map(set.__eq__, found, wanted)) >= 30


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 99), st.sampled_from([1.0, 0.5, 3.0]), st.integers(0, 2))
def test_what_the_rules_single_out_is_never_screened_away(engine, seed, penalty, no_repeat):
    draw, request = random.Random(seed), starting_anywhere(engine, 4, seed)
    favourites = tuple(best.ids[1] for [best] in engine.search(request, Greedy()) if len(best.ids) > 1)
    outsiders = tuple(draw.sample(engine.output_tokens[1:], 3))
    hint = Hint((BOS, *outsiders), (20.0,) * 4 * HINT_ORDERS)
    request += [request[0]._replace(hints=(hint,)), request[1]._replace(choices=outsiders)]
    rules = GenerationConfig(banned=favourites, repetition_penalty=penalty, no_repeat=no_repeat, min_tokens=4)
    found, wanted = (engine.search(request, m) for m in (Greedy(generation=rules), Sampling(top_k=1, generation=rules)))
    assert [best.ids for [best] in found] == [best.ids for [best] in wanted]
    assert set(outsiders) & set(found[-2][0].ids)


@pytest.mark.parametrize("method", [Greedy(), Beam(4, generation=GenerationConfig(renormalize=True))], ids=["1", "4"])
def test_the_batch_and_the_threads_change_no_bit(open_native, engine, method):
    request = starting_anywhere(engine, 20)
    assert open_native(False, 3).search(request, method) == [engine.search([each], method)[0] for each in request]


@pytest.mark.parametrize("build", BUILDS)
def test_where_no_token_stands_out_the_whole_layer_is_multiplied(build, tmp_path):
    with builds.using(build):
        engine = make(tmp_path, d_model=64, **SCREENED)[1](False)
    request = sources(10)
    assert engine.search(request, Greedy()) == engine.search(request, Sampling(top_k=1))
