"""Cutting a recording into windows: all of its sound is in exactly one, and steady noise in none."""

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from dragoman.audio.recordings import Recording
from dragoman.audio.whisper_features import SAMPLES_A_POSITION
from dragoman.audio.windows import cut_windows
from tests.support.whisper import RATE, silence, syllables

SECONDS = np.arange(20 * RATE) / RATE
HISS = np.random.default_rng(0).normal(size=len(SECONDS))
HUM = sum(np.sin(2 * np.pi * 60 * n * SECONDS) / n for n in range(1, 30))


def cut(samples, longest=200, blocks=1):
    return list(cut_windows(np.array_split(samples.astype(np.float32), blocks), longest))


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(1, 30), st.floats(0, 6)), min_size=1, max_size=5), st.integers(1, 40))
def test_no_sound_is_lost_or_doubled_and_no_cut_is_within_a_syllable(stretches, blocks):
    samples = np.concatenate([part for count, pause in stretches for part in (syllables(count / 3), silence(pause))])
    rebuilt = np.zeros_like(samples)
    for window in cut(samples, blocks=blocks):
        start = window.start * SAMPLES_A_POSITION
        rebuilt[start : start + len(window.samples)] += window.samples
        assert 0 < len(window) <= 200
        assert np.abs(window.samples[-80:]).max() < 0.02
    np.testing.assert_allclose(rebuilt, samples, atol=0.01)


@pytest.mark.parametrize("noise", [0 * HISS, 0.3 * HISS, 1e-3 * HISS, 0.2 * HUM, 0 * HISS + 0.5], ids=lambda _: "")
def test_steady_noise_gives_no_window_and_speech_in_it_does(noise):
    assert cut(noise) == []
    [window] = cut(noise + np.concatenate([silence(8), syllables(2, pitch=1000), silence(10)]))
    assert (window.start / 50, window.seconds) == pytest.approx((7.6, 2.8), abs=0.2)


def test_noise_that_starts_and_stays_gives_no_window():
    assert cut(np.concatenate([silence(5), 0.01 * HISS, silence(5)])) == []


def test_a_whisper_after_a_shout_is_kept():
    windows = cut(np.concatenate([syllables(1, volume=1), silence(5), syllables(1, volume=0.001)]))
    assert [round(window.start / 50) for window in windows] == [0, 6]


def test_an_endless_recording_is_read_only_a_little_ahead():
    read = []

    def blocks():
        while True:
            read.append(1)
            yield syllables(1)

    for window, _ in zip(cut_windows(blocks(), 200), range(30), strict=False):
        assert len(read) - window.start / 50 < 25


@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (16_000, 2), (11_025, 3)])
def test_blocks_are_the_whole_recording_resampled(tmp_path, rate, channels):
    samples = np.random.default_rng(0).uniform(-1, 1, (45 * rate, channels)).astype(np.float32)
    soundfile.write(tmp_path / "a.wav", samples, rate, "FLOAT")
    blocks = list(Recording(str(tmp_path / "a.wav")).blocks(RATE))
    assert max(map(len, blocks)) <= 30 * RATE
    np.testing.assert_allclose(np.concatenate(blocks), soxr.resample(samples.mean(1), rate, RATE), atol=1e-5)
