"""Recordings and long texts, which the native engine gives blocked attention, against the torch engine."""

import random

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dragoman.audio.frames import SILENCE, Frames
from dragoman.config.generation import GenerationConfig
from dragoman.config.search import Beam, Greedy, Sampling
from dragoman.engines.engine import Source
from dragoman.engines.torch_engine import pack
from dragoman.kernels import builds
from dragoman.text.tokenizer import EOS
from tests.support.engines import BUILDS, assert_same_outputs, make, needs_native

pytestmark = needs_native

with_fixtures = settings(max_examples=3, suppress_health_check=[HealthCheck.function_scoped_fixture])
SHALLOW = {"encoder_layers": 2, "decoder_layers": 2}
WHISPER = SHALLOW | {"sample_rate": 16_000, "front_end": "whisper", "mel_bands": 7, "source_positions": 600}
WHISPER |= {"positions": "learned", "norm": "pre", "activation": "gelu"}
KINDS = [WHISPER, SHALLOW | {"sample_rate": 8000}, SHALLOW, SHALLOW | {"positions": "relative", "score": "dot"}]
TARGET = (3, 4, 4, 3, EOS)


def in_each_build(open_native, exact, threads=1):
    """The reference takes far longer than these, so it is asked once for them all."""
    engines = []
    for name in BUILDS:
        with builds.using(name):
            engines.append(open_native(exact, threads))
    return engines


def source(reference, length, seed=0):
    described = reference.model.settings
    if not described.sample_rate:
        return (*random.Random(seed).choices(range(3, 37), k=length - 1), EOS)
    width = described.frames_a_position * described.mel_bands
    values = np.random.default_rng(seed).normal(size=(length, width))
    return Frames(values.astype(np.float16).tobytes(), width)


def assert_close_traces(reference, open_native, sources):
    batch = sources, [TARGET] * len(sources)
    wanted = reference.trace(*batch)
    for engine in in_each_build(open_native, exact=True):
        for found, right in zip(engine.trace(*batch), wanted, strict=True):
            np.testing.assert_allclose(found.log_probabilities, right.log_probabilities, atol=3e-4)
            np.testing.assert_allclose(found.attention, right.attention, rtol=2e-3, atol=1e-6)
    for engine in in_each_build(open_native, exact=False):
        for found, right in zip(engine.trace(*batch), wanted, strict=True):
            assert np.abs(np.subtract(found.log_probabilities, right.log_probabilities)).mean() < 0.15
            assert np.abs(found.attention - right.attention).sum(-1).mean() < 0.15


@with_fixtures
@pytest.mark.parametrize("kind", KINDS, ids=["whisper", "speech", "text", "relative"])
@given(st.integers(1, 4), st.sampled_from([5, 16, 70]), st.booleans(), st.integers(1, 600))
def test_any_length_computes_what_the_reference_does(tmp_path, kind, heads, d_k, plain, length):
    others = {} if plain else {"biases": False, "norm_type": "rms", "tie_embeddings": False, "norm_epsilon": 0.1}
    reference, open_native = make(
        tmp_path, length, heads=heads, d_k=min(d_k, 5 if "score" in kind else d_k), **kind | others
    )
    assert_close_traces(reference, open_native, [source(reference, n, n) for n in (length, 1, 257)])


@pytest.mark.parametrize("heads", [1, 6, 4, 16])
def test_heads_are_split_however_many_share_a_vector(tmp_path, heads):
    reference, open_native = make(tmp_path, heads=heads, d_k=19, **WHISPER | {"encoder_layers": 1})
    assert_close_traces(reference, open_native, [source(reference, 20)])


def test_a_whole_window_has_1500_positions(tmp_path):
    reference, open_native = make(tmp_path, **WHISPER | {"source_positions": 1500, "encoder_layers": 1})
    assert_close_traces(reference, open_native, [source(reference, 1500)])


def test_values_at_their_limits_never_saturate(tmp_path):
    """Every key has the highest weight, and nearly every value is the highest of its feature."""

    def flatten(model):
        model.encoder.layers[0].self_attention.query.weight.data.zero_()
        model.encoder.layers[0].self_attention.query.bias.data.zero_()

    reference, open_native = make(tmp_path, change=flatten, positions="learned", encoder_layers=1)
    batch = [(3,) * 500 + (EOS,)], [TARGET]
    wanted = reference.score(*batch)
    for engine in in_each_build(open_native, exact=False):
        assert engine.score(*batch) == pytest.approx(wanted, rel=0.02)


def padded_with_a_silent_window(model, frames):
    """The plain reference of cached padding: from the recording's end on, a silent window has the keys and values."""
    window, end = model.settings.source_positions, len(frames)
    silent = Frames(np.full((window, frames.width), SILENCE, np.float16).tobytes(), frames.width)
    x, rest = (model.positions(model.source_embedding(pack([one]).padded(), None)) for one in (frames, silent))
    for layer in model.encoder.layers:
        x, rest = layer(torch.cat([x, rest[:, end:]], dim=1))[:, :end], layer(rest)
    memory = model.encoder.norm(torch.cat([x, rest[:, end:]], dim=1))
    states = model.decode(torch.tensor([[1, *TARGET[:-1]]]), memory, None)
    return model.generator(states)[0].log_softmax(-1)[range(len(TARGET)), TARGET].sum().item()


def test_a_short_recording_is_padded_from_a_silent_window(tmp_path):
    reference, open_native = make(tmp_path, **WHISPER, pad_source=True)
    recordings = [source(reference, length) for length in (1, 70, 256, 300, 599, 600)]
    with torch.no_grad():
        wanted = [padded_with_a_silent_window(reference.model, frames) for frames in recordings]
    for exact, tolerance in ((True, 2e-3), (False, 0.3)):
        for engine in in_each_build(open_native, exact):
            assert engine.score(recordings, [TARGET] * 6) == pytest.approx(wanted, abs=tolerance)
    request = [Source(recordings[1], 4)]  # a search in float32 computes the whole window
    assert_same_outputs(open_native(True).search(request, Greedy()), reference.search(request, Greedy()))


@pytest.mark.parametrize("exact", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", [WHISPER | {"pad_source": True}, SHALLOW], ids=["whisper", "text"])
def test_a_result_is_the_same_to_the_bit_in_any_batch_on_any_threads(tmp_path, kind, exact):
    large = {
        "vocab_size": 24_000,
        "d_model": 128,
        "d_k": 16,
        "encoder_layers": 1,
    }  # enough for several threads to share a layer
    reference, open_native = make(tmp_path, **kind | large)
    request = [Source(source(reference, length), 3) for length in (200, 9, 300, *range(155, 165))]
    for one, three in zip(in_each_build(open_native, exact), in_each_build(open_native, exact, 3), strict=True):
        whole = one.search(request, Beam(3))
        assert three.search(request[::-1], Beam(3))[::-1] == whole
        assert three.search(request[:3], Beam(3)) == whole[:3]
        assert three.search(request[:1], Beam(3)) == whole[:1]


FIRST_TIME = 530  # so that the times lie in two blocks of the output layer
generation = st.builds(
    GenerationConfig,
    no_speech=st.just(4),
    first_timestamp=st.sampled_from([None, FIRST_TIME, FIRST_TIME]),
    banned=st.sampled_from([(), (FIRST_TIME + 1, 7)]),
    banned_first=st.sampled_from([(), (EOS, *range(5, 300))]),
    min_tokens=st.sampled_from([1, 5]),
    no_repeat=st.sampled_from([0, 0, 1]),
    repetition_penalty=st.sampled_from([1.0, 1.0, 0.6]),
    renormalize=st.booleans(),
)
methods = (
    st.builds(Greedy, generation=generation)
    | st.builds(Beam, st.sampled_from([2, 5]), generation=generation)
    | st.builds(Sampling, top_k=st.just(6), generation=generation)
)


@settings(with_fixtures, max_examples=20)
@given(methods, st.integers(0, 99), st.sampled_from([-3.0, -1.5, 0.0]))
def test_languages_silence_and_times_follow_the_reference(tmp_path, method, seed, liking_for_times):
    def change(model):
        model.generator.allowed[5:9] = True
        model.generator.bias.data[FIRST_TIME:] += liking_for_times
        model.generator.bias.data[EOS] += 2

    reference, open_native = make(tmp_path, seed, change, vocab_size=750, **WHISPER | {"encoder_layers": 1})
    openings = [((), ()), ((5, 6, 8), (3,)), ((6,), (3, 4)), ((), (3,))]
    request = [
        Source(source(reference, 9, n), 10, n, prefix, languages=languages)
        for n, (languages, prefix) in enumerate(openings)
    ]
    wanted = reference.search(request, method)
    for engine in in_each_build(open_native, exact=True):
        found = engine.search(request, method)
        assert_same_outputs(found, wanted)
        for ours, theirs in zip(found, wanted, strict=True):
            assert ours[0].detection == pytest.approx(theirs[0].detection, rel=1e-3)


def test_frames_that_do_not_fit_the_model_are_refused(tmp_path):
    reference, open_native = make(tmp_path, **WHISPER)
    engine, sound = open_native(False), source(reference, 4)
    for frames, message in [
        (source(reference, 601), "positions of frames is out of range"),
        (Frames(b"", 14), "positions of frames is out of range"),
        (Frames(sound.data, 7), "width of frames is out of range"),
        (Frames(sound.data[:-2] + np.float16("nan").tobytes(), 14), "NaN"),
        ((3, EOS), "reads frames, not tokens"),
    ]:
        with pytest.raises(ValueError, match=message):
            engine.search([Source(frames, 5)], Greedy())
    with pytest.raises(ValueError, match="need the option no_speech"):
        engine.search([Source(sound, 5, languages=(3,))], Greedy())
    with pytest.raises(ValueError, match="reads tokens, not frames"):
        make(tmp_path)[1](False).score([sound], [TARGET])
