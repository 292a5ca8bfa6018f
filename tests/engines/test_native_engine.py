"""Every build of the native engine against the torch engine, its reference."""

import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from hypothesis import HealthCheck, assume, example, given, settings
from hypothesis import strategies as st

from dragoman.config.generation import GenerationConfig
from dragoman.config.search import Beam, Greedy, Sampling
from dragoman.config.settings import MAX_TOKENS
from dragoman.engines.engine import HINT_ORDERS, Hint, Source
from dragoman.errors import DragomanError
from dragoman.kernels import builds
from dragoman.storage.folder import WEIGHTS
from dragoman.storage.shortlist import Shortlist
from dragoman.text.tokenizer import BOS, EOS
from tests.support.engines import BUILDS, assert_same_outputs, make, needs_native, sources
from tests.support.fakes import random_model

with_fixtures = settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
LARGE = {"vocab_size": 9000, "d_model": 256, "d_ff": 700, "heads": 4, "encoder_layers": 1, "decoder_layers": 1}
"""Enough for several threads to share a layer."""


@pytest.fixture(params=BUILDS)
def build(request, monkeypatch):
    monkeypatch.setenv(builds.SWITCH, request.param)


def pairs(engine, request):
    targets = [(*outputs[0].ids, EOS) for outputs in engine.search(request, Sampling())]
    return [source.ids for source in request], targets


@st.composite
def shapes(draw):
    heads, positions = draw(st.sampled_from([1, 2, 3, 4, 6, 8, 16])), draw(st.sampled_from(POSITIONS))
    flags = ("gated", "biases", "scale_embeddings", "tie_embeddings", "tie_generator")
    return {
        **{"heads": heads, "d_k": draw(st.integers(1, 20)), "d_model": 2 * draw(st.integers(4, 70))},
        **{"d_ff": draw(st.integers(1, 150)), "vocab_size": draw(st.sampled_from([37, 64, 700]))},
        **{"encoder_layers": draw(st.integers(1, 2)), "decoder_layers": draw(st.integers(1, 2))},
        **{"positions": positions, "embedding_norm": positions == "learned" and draw(st.booleans())},
        **{"relative_buckets": 8, "relative_distance": 9, "max_positions": draw(st.sampled_from([16, 1024]))},
        **(draw(st.sampled_from(SINUSOIDS)) if positions == "sinusoidal" else {}),
        **{name: draw(st.sampled_from(values)) for name, values in CHOICES.items()},
        **{flag: draw(st.booleans()) for flag in flags},
    }


POSITIONS = ["sinusoidal", "learned", "relative"]
SINUSOIDS = [{"sinusoids": "tensor2tensor", "position_offset": 2}, {"sinusoids": "tensor2tensor"}, {}]
CHOICES = {
    "decoder": ["attention", "ssru"],
    **{"norm": ["pre", "post"], "norm_type": ["layer", "rms"], "score": ["scaled_dot", "dot"]},
    "activation": ["relu", "gelu", "gelu_tanh", "swish"],
}
generation = st.builds(
    GenerationConfig,
    length_penalty=st.sampled_from([1.0, 0.0, 2.0]),
    stop_early=st.booleans(),
    min_tokens=st.integers(1, 5),
    max_tokens=st.sampled_from([4, MAX_TOKENS - 1]),
    no_repeat=st.integers(0, 3),
    opening=st.sampled_from([(), (3,), (4, 3)]),
    banned=st.lists(st.integers(5, 36), max_size=9).map(tuple),
    renormalize=st.booleans(),
    repetition_penalty=st.sampled_from([1.0, 1.0, 0.8, 2.5]),
    penalized=st.sampled_from([(), (EOS,)]),
)
methods = (
    st.builds(Greedy, generation=generation)
    | st.builds(Beam, st.sampled_from([2, 5, 11, 70]), st.booleans(), generation=generation)
    | st.builds(
        Sampling,
        st.sampled_from([1e-9, 0.5, 1.0, 1000.0]),
        st.sampled_from([None, 1, 6, 999]),
        st.sampled_from([1.0, 0.7, 1e-9]),
        generation=generation,
    )
)


@with_fixtures
@given(shapes(), st.integers(0, 99))
def test_any_shape_computes_what_the_reference_does(build, tmp_path, shape, seed):
    reference, open_native = make(tmp_path, seed, **shape)
    batch = pairs(reference, sources(9, seed))
    wanted, exact, rounded = (engine.trace(*batch) for engine in (reference, open_native(True), open_native(False)))
    for field, tolerance in (("log_probabilities", 0.15), ("attention", 0.02)):
        right, in_floats, in_bytes = (
            np.concatenate([np.ravel(getattr(trace, field)) for trace in traces]) for traces in (wanted, exact, rounded)
        )
        np.testing.assert_allclose(in_floats, right, atol=2e-4)
        assert np.abs(in_bytes - right).mean() < tolerance
    assert [trace.attention.shape for trace in exact] == [trace.attention.shape for trace in wanted]


@settings(with_fixtures, max_examples=40)
@given(methods, st.sampled_from([37, 1300]), st.integers(0, 99))
def test_every_search_finds_what_the_reference_does(build, tmp_path, method, vocabulary, seed):
    # In a flat distribution, or a long list of candidates, rounding decides between neighbours.
    assume(vocabulary == 37 or isinstance(method, Greedy) or getattr(method, "width", 99) <= 5)
    reference, open_native = make(tmp_path, seed, vocab_size=vocabulary)
    request = sources(5, seed, cap=5)
    assert_same_outputs(open_native(True).search(request, method), reference.search(request, method))


@pytest.mark.parametrize("shape", [{"norm": "pre"}, {"d_model": 140, "d_k": 4, "sinusoids": "tensor2tensor"}])
def test_the_state_of_an_ssru_follows_its_hypothesis_through_a_beam(build, tmp_path, shape):
    reference, open_native = make(tmp_path, decoder="ssru", **shape)
    request, method = sources(8, cap=12), Beam(4, generation=GenerationConfig(min_tokens=8))
    assert_same_outputs(open_native(True).search(request, method), reference.search(request, method))


def steered(source, draw, vocabulary, output_tokens):
    """Few distinct tokens, so that n-grams recur."""
    words = [3, 4, *draw.sample(range(37 // 2, vocabulary), 3)]
    hints = []
    for _ in range(draw.randint(0, 3)):
        ids = (BOS, *draw.choices(words, k=draw.randint(1, 8)), EOS)[draw.randint(0, 1) :]
        bonuses = [draw.choice([0, 1, 1, 1, -0.3]) * draw.uniform(0, 8) for _ in range(len(ids) * HINT_ORDERS)]
        hints.append(Hint(ids, tuple(bonuses)))
    prefix = tuple(draw.choices([word for word in words if word in output_tokens], k=draw.choice([0, 0, 1, 3, 9])))
    choices = (3, *draw.sample(range(EOS, vocabulary), draw.choice([1, 20]))) if draw.random() < 0.4 else ()
    return source._replace(prefix=prefix, choices=choices, hints=tuple(hints))


@settings(with_fixtures, max_examples=40)
@given(methods, st.sampled_from([37, 1300]), st.integers(0, 99))
def test_hints_and_prefixes_steer_every_search_as_in_the_reference(build, tmp_path, method, vocabulary, seed):
    assume(vocabulary == 37 or isinstance(method, Greedy) or getattr(method, "width", 99) <= 5)
    reference, open_native = make(tmp_path, seed, vocab_size=vocabulary)
    draw, native = random.Random(seed), open_native(True)
    request = [steered(source, draw, vocabulary, native.output_tokens) for source in sources(5, seed, cap=7)]
    assert_same_outputs(native.search(request, method), reference.search(request, method))


def add_shortlist(folder, reference, listed=12, change=lambda arrays: None):
    size, draw = reference.model.settings.vocab_size, np.random.default_rng(0)
    listing = np.arange(size).repeat(listed)
    reference.shortlist = Shortlist.of_pairs(np.arange(size) < 5, listing, draw.integers(size, size=len(listing)))
    change(arrays := safetensors.numpy.load_file(folder / WEIGHTS) | reference.shortlist.arrays())
    safetensors.numpy.save_file(arrays, folder / WEIGHTS)


@settings(with_fixtures, max_examples=12)
@given(methods, st.sampled_from([(37, 1), (1300, 12), (1300, 200)]), st.integers(0, 99))
def test_a_shortlist_bounds_every_search_and_score_as_in_the_reference(build, tmp_path, method, sizes, seed):
    vocabulary, listed = sizes
    assume(vocabulary == 37 or isinstance(method, Greedy) or getattr(method, "width", 99) <= 5)
    reference, open_native = make(tmp_path, seed, vocab_size=vocabulary)
    add_shortlist(tmp_path, reference, listed)
    draw, native, request = random.Random(seed), open_native(True), sources(5, seed, cap=6)
    request[2:] = (steered(source, draw, vocabulary, native.output_tokens) for source in request[2:])
    assert_same_outputs(native.search(request, method), reference.search(request, method))
    batch = [source.ids for source in request], [(*draw.sample(native.output_tokens, 3), EOS) for _ in request]
    assert native.score(*batch) == pytest.approx(reference.score(*batch), abs=1e-3)


def test_a_sentence_has_its_own_shortlist_in_any_batch_on_any_threads(build, tmp_path):
    reference, open_native = make(tmp_path, **LARGE)
    add_shortlist(tmp_path, reference, 90)
    request, alone, shared = sources(4, cap=3), open_native(False), open_native(False, 2)
    for method in (Greedy(), Beam(3), Sampling()):
        wanted = [alone.search([source], method)[0] for source in request]
        assert alone.search(request, method) == shared.search(request, method) == wanted
        for source, outputs in zip(request, wanted, strict=True):
            assert reference.shortlist.candidates(source.ids)[list(outputs[0].ids)].all()


@needs_native
@pytest.mark.parametrize(
    ("name", "place", "value"), [("offsets", 0, -1), ("offsets", 5, 10**9), ("tokens", 3, 37), ("tokens", 3, -1)]
)
def test_a_shortlist_that_points_elsewhere_is_refused(tmp_path, name, place, value):
    reference, open_native = make(tmp_path)
    add_shortlist(tmp_path, reference, change=lambda arrays: arrays[f"shortlist.{name}"].put(place, value))
    with pytest.raises(DragomanError, match=f"damaged: 'shortlist.{name}'"):
        open_native(False)


@pytest.mark.parametrize("method", [Greedy(), Beam(3), Sampling()])
def test_a_strong_hint_is_followed_once_and_a_prefix_overrules_it(build, tmp_path, method):
    _, open_native = make(tmp_path, change=lambda model: model.generator.allowed[EOS:].fill_(True))
    ids = (BOS, 5, 6, 5, 6, 7, 5, EOS)
    source = Source((8, 9, EOS), 20, hints=(Hint(ids, (0, 30, 60, 90) * len(ids)),))
    request = [source, source._replace(prefix=(9, 9), choices=(6, 11))]
    followed, overruled = (outputs[0].ids for outputs in open_native(False).search(request, method))
    assert followed == ids[1:-1]
    assert overruled[:2] == (9, 9)
    assert overruled[2] in (6, 11)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("shape", [{}, LARGE], ids=["small", "large"])
def test_a_result_is_the_same_to_the_bit_in_any_batch_on_any_threads(build, tmp_path, shape, exact):
    _, open_native = make(tmp_path, **shape)
    one, three = open_native(exact), open_native(exact, 3)
    request = sources(40 if shape else 150, cap=4 if shape else 9)
    for method in (Greedy(), Beam(3), Sampling(top_p=0.9)):
        whole = one.search(request, method)
        assert three.search(request[::-1], method)[::-1] == whole
        assert three.search(request[:4], method) == whole[:4]
        assert [three.search([source], method)[0] for source in request[:3]] == whole[:3]


@needs_native
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("shape", [{}, LARGE], ids=["small", "large"])
def test_a_queue_gives_what_a_search_does_however_its_calls_take_turns(tmp_path, shape, threads):
    engine, request, draw = make(tmp_path, **shape)[1](False, threads), sources(60, cap=4), random.Random(0)
    wanted, queue, waiting = engine.search(request, Beam(2)), engine.queue(Beam(2)), []
    for _ in range(40):
        if waiting and draw.random() < 0.5:
            assert queue.collect() == wanted[waiting.pop(0)]
        else:
            waiting.append(slice(start := draw.randrange(20), start + draw.choice([0, 1, 3, 40])))
            queue.submit(request[waiting[-1]])
    assert engine.search(request, Beam(2)) == wanted  # beside the open queue
    queue.close()


@pytest.mark.parametrize("method", [Greedy(False), Beam(11), Sampling()], ids=["greedy", "beam", "sampling"])
def test_the_attention_that_a_search_keeps_is_that_of_teacher_forcing(build, tmp_path, method):
    engine = make(tmp_path)[1](False, 2)
    plain = [*sources(8), Source((3, 4, 5) * 100 + (EOS,), 5)]  # the last has blocked attention
    found = engine.search([source._replace(attention=True) for source in plain], method)
    traces = engine.trace([source.ids for source in plain], [(*outputs[0].ids, EOS) for outputs in found])
    assert [outputs[0].attention for outputs in found] == [trace.attention.tobytes() for trace in traces]
    assert [[each.ids for each in outputs] for outputs in engine.search(plain, method)] == [
        [each.ids for each in outputs] for outputs in found
    ]
    assert not any(each.attention for outputs in found for each in outputs[1:])


@pytest.mark.parametrize("exact", [False, True])
def test_a_banned_token_with_nearly_all_the_probability_leaves_a_renormalized_beam_unmoved(build, tmp_path, exact):
    def favour(model):
        model.generator.bias.data[4] += 40

    method, request = Beam(3, generation=GenerationConfig(banned=(4,), renormalize=True)), sources(20, vocabulary=1300)
    wanted = make(tmp_path, vocab_size=1300)[1](exact).search(request, method)
    found = make(tmp_path, change=favour, vocab_size=1300)[1](exact).search(request, method)
    assert [outputs[0].ids for outputs in found] == [outputs[0].ids for outputs in wanted]


@pytest.mark.parametrize("shift", [-1, 1])
def test_in_bytes_a_repetition_penalty_meets_the_logits_of_the_model(build, tmp_path, shift):
    """It goes by a logit's sign and size, and the engine centres the output layer, which moves all logits alike."""

    def shifted(model):
        model.decoder.norm.weight.data[0], model.decoder.norm.bias.data[0] = 0, 3
        model.generator.weight.data[:, 0] = 3 * shift

    reference, open_native = make(tmp_path, change=shifted, norm="pre", tie_embeddings=False)
    method, request = Greedy(generation=GenerationConfig(repetition_penalty=1.2, min_tokens=5)), sources(60)
    found, wanted = (engine.search(request, method) for engine in (open_native(False), reference))
    reference.model.generator.weight.data[:, 0] = 0
    same, same_if_centred = (
        sum(ours[0].ids == theirs[0].ids for ours, theirs in zip(outputs, wanted, strict=True))
        for outputs in (found, reference.search(request, method))
    )
    assert same >= 44
    assert same_if_centred <= 36


def test_bytes_at_their_limits_never_saturate(build, tmp_path):
    """Nearly every input is the highest of its row, and every weight the largest of its column."""

    def extreme(model):
        block = model.decoder.layers[-1].feed_forward
        block.inner.weight.data.zero_()
        block.inner.bias.data.fill_(1)[0] = 0
        block.output.weight.data = torch.randn(20, 1).sign().repeat(1, 4096) / 4096

    reference, open_native = make(tmp_path, change=extreme, d_ff=4096)
    batch = pairs(reference, sources(20))
    assert open_native(False).score(*batch) == pytest.approx(reference.score(*batch), rel=0.03)


def test_a_few_huge_inputs_of_the_output_layer_cost_no_precision(build, tmp_path):
    """As in T5. The model computes the same as before the change."""

    def lopsided(model):
        for numbers in (model.decoder.norm.weight, model.decoder.norm.bias):
            numbers.data[:2] *= 100
        model.generator.weight.data[:, :2] /= 100
        model.generator.weight.data[:, 2] += 50

    reference, open_native = make(tmp_path, change=lopsided, norm="pre", tie_embeddings=False)
    batch = pairs(reference, sources(20))
    assert open_native(False).score(*batch) == pytest.approx(reference.score(*batch), rel=0.03)


def test_few_output_tokens_cost_the_other_embeddings_of_a_tied_table_no_precision(build, tmp_path):
    def two_alike(model):
        model.generator.allowed.fill_(False)[[EOS, 3]] = True
        model.generator.weight.data[3, :10] = model.generator.weight.data[EOS, :10]

    reference, open_native = make(tmp_path, change=two_alike)
    batch = [source.ids for source in sources(20)], [(3, 3, EOS)] * 20
    np.testing.assert_allclose(open_native(False).score(*batch), reference.score(*batch), atol=0.1)


def test_long_sequences_and_numbers_that_overflow_are_survived(build, tmp_path):
    shape = {"positions": "relative", "encoder_layers": 1, "decoder_layers": 1}
    reference, open_native = make(tmp_path, **shape)
    longest = [(3, 4) * 511 + (4, EOS)]
    assert open_native(True).score(longest, longest) == pytest.approx(reference.score(longest, longest), rel=1e-4)
    for change in (lambda m: m.source_embedding.weight.data.mul_(1e37), lambda m: m.generator.allowed.fill_(False)):
        _, open_native = make(tmp_path, change=change)
        for method in (Greedy(), Beam(3), Sampling(top_k=3)):
            for source, outputs in zip(sources(5), open_native(False).search(sources(5), method), strict=True):
                assert all(len(output.ids) <= source.cap and not output.log_probability > 0 for output in outputs)


def test_what_is_out_of_range_never_reaches_the_kernels(build, tmp_path):
    engine = make(tmp_path, max_positions=16)[1](False)
    for source in (Source((37,), 5), Source((-1,), 5), Source((), 5), Source((3,) * 17, 5), Source((3,), 16)):
        with pytest.raises(ValueError, match="out of range"):
            engine.search([source], Greedy())
    for method in (
        Beam(0),
        Greedy(generation=GenerationConfig(banned=(37,))),
        Greedy(generation=GenerationConfig(opening=(99,))),
        Sampling(0.0),
    ):
        with pytest.raises(ValueError, match="out of range"):
            engine.search([Source((3,), 5)], method)
    with pytest.raises(ValueError, match="out of range"):
        engine.score([(3,)], [(3, 37)])


@needs_native
@settings(with_fixtures, max_examples=10)
@given(st.integers(4, 40), st.integers(1, 100))
@example(32, 112)  # T5's, whose borders fall on whole distances
def test_every_distance_has_the_relative_bucket_that_the_model_gives_it(tmp_path, buckets, beyond):
    def sharpen(model):
        for name, parameter in model.named_parameters():
            if "relative" in name:
                parameter.data *= 4

    shape = {"relative_buckets": buckets, "relative_distance": buckets // 2 + beyond}
    reference, open_native = make(tmp_path, change=sharpen, positions="relative", **shape)
    text = [(*random.Random(0).choices((3, 4), k=130), EOS)]
    [found], [wanted] = open_native(True).trace(text, text), reference.trace(text, text)
    np.testing.assert_allclose(found.attention, wanted.attention, rtol=2e-4)
    np.testing.assert_allclose(found.log_probabilities, wanted.log_probabilities, atol=1e-4)


@needs_native
def test_an_engine_pickles_as_the_way_to_its_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    engine = make(Path())[1](False, 2)
    monkeypatch.chdir(tmp_path.parent)
    assert pickle.loads(pickle.dumps(engine)).search(sources(5), Beam(3)) == engine.search(sources(5), Beam(3))


@needs_native
@pytest.mark.parametrize("shape", [{}, LARGE], ids=["small", "large"])
def test_eight_threads_share_an_engine_and_a_fork_among_them_works(tmp_path, shape):
    engine, request = make(tmp_path, **shape)[1](False, 2), sources(24, cap=4)
    wanted = engine.search(request, Beam(2))
    with ThreadPoolExecutor(8) as pool:
        answers = [pool.submit(engine.search, request[: n % 24 + 1], Beam(2)) for n in range(48)]
        if not (child := os.fork()):
            signal.alarm(60)
            os._exit(engine.search(request, Beam(2)) != wanted)
        assert [answer.result() for answer in answers] == [wanted[: n % 24 + 1] for n in range(48)]
    assert os.waitpid(child, 0)[1] == 0


ENDLESS = [Source((3, EOS), 1000)] * 50_000, Beam(50, generation=GenerationConfig(min_tokens=1000))
"""Hours of work."""


@needs_native
@pytest.mark.parametrize("threads", [1, 3])
def test_python_runs_during_a_search_which_keeps_to_its_threads_and_stops_on_ctrl_c(tmp_path, threads):
    engine, counts = make(tmp_path)[1](False, threads), []

    def interrupt():
        counts.append(len(os.listdir("/proc/self/task")))  # noqa: PTH208
        signal.raise_signal(signal.SIGINT)

    before, timer = len(os.listdir("/proc/self/task")), threading.Timer(1, interrupt)  # noqa: PTH208
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts out ignoring it
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        engine.search(*ENDLESS)
    signal.signal(signal.SIGINT, earlier)
    timer.join()
    assert counts == [before + threads]  # the timer's own stands for the caller's
    assert engine.search(sources(3), Greedy())[0]


@needs_native
def test_a_queue_works_while_its_caller_does_not_on_the_other_threads_and_until_it_is_closed(tmp_path):
    engine, before = make(tmp_path)[1](False, 3), len(os.listdir("/proc/self/task"))  # noqa: PTH208
    queue = engine.queue(ENDLESS[1])
    for _ in range(2):
        queue.submit(ENDLESS[0][:5000])
    assert len(os.listdir("/proc/self/task")) == before + 2  # noqa: PTH208
    deadline = time.monotonic() + 60
    while not engine.tokens_read()[1]:
        assert time.monotonic() < deadline
        time.sleep(0.001)
    queue.close()
    read = engine.tokens_read()
    time.sleep(0.05)
    assert engine.tokens_read() == read


@needs_native
def test_the_other_threads_end_when_a_later_source_may_need_all_the_memory(tmp_path):
    engine, before = make(tmp_path, decoder_layers=3)[1](False, 3), len(os.listdir("/proc/self/task"))  # noqa: PTH208
    queue, small, deadline = engine.queue(Beam(64)), sources(10, cap=9) * 5000, time.monotonic() + 60
    queue.submit(small)
    queue.submit([Source((3,) * 1000 + (EOS,), 1000, attention=True)])
    while len(os.listdir("/proc/self/task")) > before:  # noqa: PTH208
        assert time.monotonic() < deadline
        time.sleep(0.001)
    assert engine.tokens_read()[0] < sum(len(source.ids) for source in small)
    queue.close()


@needs_native
def test_python_may_end_while_a_daemon_thread_searches(tmp_path):
    random_model(tmp_path / "model")
    script = f"""
import dragoman, itertools, threading, time
from dragoman.config.search import Beam
from dragoman.engines.engine import Source
model, request = dragoman.load({str(tmp_path / "model")!r}), ([Source((5, 6, 2), 80)], Beam(5))
threading.Thread(target=lambda: [model.engine.search(*request) for _ in itertools.count()], daemon=True).start()
time.sleep(0.1)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
