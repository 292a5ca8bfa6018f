"""Cutting a recording into windows: all of its sound is in exactly one, and steady noise in none."""

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from dragoman.audio.recordings import Recording
from dragoman.audio.whisper_features import SAMPLES_A_POSITION, window_frames
from dragoman.audio.windows import cut_windows
from dragoman.config.settings import ModelSettings
from dragoman.errors import DragomanError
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


def read(path):
    return np.concatenate(list(Recording(str(path)).blocks(RATE)))


def mp3(path, samples):
    soundfile.write(path, samples, RATE, bitrate_mode="VARIABLE", compression_level=0.5)
    return path.read_bytes()


def test_an_mp3_is_not_garbled_between_blocks(tmp_path):
    mp3(path := tmp_path / "a.mp3", syllables(31) + 0.01 * np.resize(HISS, 31 * RATE))
    np.testing.assert_allclose(read(path), soundfile.read(path)[0], atol=1e-5)


@pytest.mark.parametrize("tags", [b"", b"TAG" + bytes(125) + b"ID3\3\0\0\0\0\1\0" + bytes(128)], ids=["bare", "tagged"])
def test_joined_mp3s_are_read_to_their_end(tmp_path, tags):
    one = mp3(path := tmp_path / "a.mp3", syllables(3))
    path.write_bytes(one + tags + one + b"APETAGEX" + bytes(5000))
    assert len(read(path)) == 6 * RATE
    path.write_bytes((one + tags) * 14)
    with pytest.raises(DragomanError, match=r"too long: 42\.0 seconds"):
        Recording(str(path)).samples(RATE)


def test_an_mp3_without_a_header_is_read_past_the_length_that_its_first_frame_suggests(tmp_path):
    whole = mp3(path := tmp_path / "a.mp3", np.concatenate([0.2 * HISS[:RATE], 0.2 * np.sin(2000 * SECONDS)]))
    path.write_bytes(whole[whole.index(whole[:2], 100) :])
    assert soundfile.info(path).duration < 15
    assert len(read(path)) / RATE == pytest.approx(21, abs=0.3)


def test_channels_that_cancel_are_still_heard(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.stack([speech := syllables(1), -speech], 1), RATE, "FLOAT")
    np.testing.assert_allclose(read(tmp_path / "a.wav"), speech, atol=1e-6)


@pytest.mark.parametrize(("gain", "offset", "click"), [(0.01, 0, 0), (0.01, 0.3, 0), (0.005, 0, 0.9), (32768, 0, 0)])
def test_speech_reaches_whisper_at_a_usual_volume(gain, offset, click):
    def loudest(samples):
        return window_frames(samples.astype(np.float32), settings).values[50:].max()

    settings = ModelSettings(sample_rate=RATE, front_end="whisper", positions="learned", source_positions=1500)
    speech = syllables(3, volume=0.3)
    changed = gain * speech + offset
    changed[1000] += click
    assert loudest(changed) == pytest.approx(loudest(speech), abs=0.5 if click else 0.02)  # 1 is 40 dB
