"""Recordings as sources: reading them, changing them for training, and a model that hears tones as words."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st

import dragoman
from dragoman import DragomanError
from dragoman.audio.features import log_mel
from dragoman.audio.frames import BANDS
from dragoman.audio.recordings import Recording
from dragoman.corpus import read_corpus
from dragoman.engines.torch_engine import pack
from dragoman.storage.folder import read_config
from tests.support.fakes import perturbed_model, random_model
from tests.support.runs import interrupted, no_pictures, train, weights  # noqa: F401

PITCHES = {"low": 300, "middle": 900, "high": 2400}


def tone(word, seconds=0.3, rate=8000):
    times = np.arange(round(seconds * rate)) / rate
    return (0.5 * np.sin(2 * np.pi * PITCHES[word] * times) * np.hanning(len(times))).astype(np.float32)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("我的 clips"), []
    (folder / "clips").mkdir()
    for number in range(60):
        word = list(PITCHES)[number % 3]
        soundfile.write(folder / "clips" / f"{number}.wav", tone(word, 0.2 + number / 300), 8000)
        rows.append(f"clips/{number}.wav\t{word}\n")
    (folder / "list.tsv").write_text("".join(rows))
    return folder / "list.tsv"


@pytest.fixture(scope="module")
def model(corpus):
    train(corpus, corpus.parent / "model", {"dropout": 0.0, "join_recordings": 2}, steps=500)
    return corpus.parent / "model"


def test_a_model_hears_any_rate_channels_and_format_and_words_in_a_row(model, tmp_path):
    soundfile.write(tmp_path / "a.wav", tone("low"), 8000)
    soundfile.write(tmp_path / "b.FLAC", np.stack([tone("high", rate=44_100) / 20, np.zeros(13_230)], 1), 44_100)
    soundfile.write(tmp_path / "c.wav", np.concatenate([tone("high"), np.zeros(800), tone("middle")]), 8000)
    loaded = dragoman.load(model)
    assert loaded.translate(sorted(tmp_path.iterdir())) == ["low", "high", "high middle"]
    [best] = loaded.hypotheses(tmp_path / "a.wav")[0].hypotheses
    assert loaded.score([tmp_path / "a.wav"], ["low"])[0].log_probability == pytest.approx(
        best.log_probability, abs=1e-4
    )
    assert (read_config(model).task, read_config(model).model.sample_rate) == ("other", 8000)


def test_a_speech_model_in_format_2_still_hears_what_it_heard(tmp_path):
    """Users hold folders like this one. If this fails, mend the reader and leave the folder as it is."""
    soundfile.write(clip := tmp_path / "a.wav", tone("low"), 8000)
    model = dragoman.load(Path(__file__).parents[1] / "data" / "model-v2-speech", precision="float32")
    assert model.translate(clip) == "low"
    assert model.score([clip], ["high"])[0].log_probability == pytest.approx(-3.767, abs=0.01)


def test_the_commands_take_clips_and_lists(model, corpus, tmp_path):
    def run(*words):
        command = [sys.executable, "-m", "dragoman", "translate", *words, "--threads", "1"]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)

    assert run(model, corpus.parent / "clips/0.wav", corpus.parent / "clips/2.wav").stdout == "low\nhigh\n"
    (corpus.parent / "paths.txt").write_text("clips/1.wav\n\nclips/none.wav\n")
    listed = run(model, corpus.parent / "paths.txt")
    assert (listed.returncode, listed.stdout) == (1, "middle\n\n")
    assert "paths.txt, line 3) is missing" in listed.stderr
    random_model(tmp_path / "text")
    assert "reads text" in run("text", corpus.parent / "clips/0.wav").stderr
    assert dragoman.evaluate(model, corpus).wer == 0


def test_a_stopped_run_resumes_exactly_and_a_speech_model_fine_tunes(corpus, tmp_path):
    train(corpus, tmp_path / "whole")
    interrupted(corpus, tmp_path / "parts", 8)
    train(corpus, tmp_path / "parts", resume=True)
    assert weights(tmp_path / "whole") == weights(tmp_path / "parts")
    for number in range(100):
        soundfile.write(tmp_path / f"{number}.wav", tone("low", 0.2 + number / 500), 8000)
    (more := tmp_path / "more.tsv").write_text("".join(f"{number}.wav\tlow\n" for number in range(100)))
    assert train(more, tmp_path / "tuned", from_model=tmp_path / "whole", steps=2).dev_wer_before is not None


def cut_short(path):
    soundfile.write(path, tone("low", 3), 8000, format="FLAC")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


FAULTS = {
    "is missing": lambda path: None,
    "is empty": lambda path: path.touch(),
    r"is empty\.": lambda path: soundfile.write(path, np.zeros(0), 8000),
    "is too long: 41.0 seconds": lambda path: soundfile.write(path, np.zeros(41 * 8000), 8000),
    "is damaged, or in an unknown format": lambda path: path.write_text("words"),
    "is damaged": cut_short,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_an_unfit_recording_is_named_with_its_row(fault, tmp_path):
    soundfile.write(tmp_path / "good.wav", tone("low"), 8000)
    FAULTS[fault](tmp_path / "bad.wav")
    (tmp_path / "list.tsv").write_text("good.wav\tlow\n\nbad.wav\thigh\ngood.wav\tlow\n")
    kept, message = read_corpus(tmp_path / "list.tsv"), rf"bad.wav \(.*list.tsv, line 3\) {fault}"
    assert (kept.targets, list(kept.dropped.values())) == (["low", "low"], [[3]])
    with pytest.raises(DragomanError, match=message) as caught:
        [Recording.of(each).frames(8000) for each in read_corpus(tmp_path / "list.tsv", keep_empty=True).sources]
    assert caught.value.cause in kept.summary()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.csv", "\ufeffpath;transcript\r\nclips\\0.wav;low\r\nclips\\1.wav;middle\r\n"),
        ("list.txt", "audio\ttext\nclips/0.wav\tlow\nclips/1.wav\tmiddle"),
        ("list.jsonl", '{"audio": "clips/0.wav", "text": "low"}\n{"audio": "clips/1.wav", "text": "middle"}\n'),
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(corpus, name, text):
    (corpus.parent / name).write_text(text, encoding="utf-8")
    found, clean = read_corpus(corpus.parent / name, keep_empty=True), read_corpus(corpus)
    assert [recording.path for recording in found.recordings] == [r.path for r in clean.recordings[:2]]
    assert found.targets == clean.targets[:2]


def test_rows_above_the_first_recording_are_accounted_for_and_no_audio_format_is_taken_for_text(corpus):
    (corpus.parent / "odd.tsv").write_text("clip7\tseven\nclip8\teight\n" + corpus.read_text())
    assert "Took lines 1, 2, above the first recording" in read_corpus(corpus.parent / "odd.tsv").summary()
    (corpus.parent / "memo.M4A").write_bytes(b"\0\0\0\x18ftypM4A ")
    (corpus.parent / "odd.tsv").write_text("memo.M4A\tlow\n")
    with pytest.raises(DragomanError, match=r"unknown format\. Save it as WAV or FLAC"):
        read_corpus(corpus.parent / "odd.tsv")


def test_speech_and_text_are_never_mistaken_for_each_other(corpus, model, tmp_path):
    (tmp_path / "text.tsv").write_text("red\trot\nblue\tblau\n")
    (tmp_path / "elsewhere.tsv").write_text(corpus.read_text())
    random_model(tmp_path / "text")
    for message, action in {
        "--columns": lambda: read_corpus(corpus, columns="2,1"),
        "60 of 60 rows are unfit.*list's own folder": lambda: read_corpus(tmp_path / "elsewhere.tsv"),
        "hears speech": lambda: dragoman.evaluate(model, tmp_path / "text.tsv"),
        "reads text": lambda: dragoman.train(corpus, out=tmp_path / "out", from_model=tmp_path / "text"),
        "only one names recordings": lambda: train(corpus, tmp_path / "out", dev=tmp_path / "text.tsv"),
        "only for speech": lambda: train(tmp_path / "text.tsv", tmp_path / "out", {"sample_rate": 8000}),
        "Only the Transformer": lambda: dragoman.train(corpus, out=tmp_path / "out", preset="rnn", steps=1),
        "takes audio files": lambda: dragoman.load(model).translate("hello"),
        "not documents": lambda: dragoman.load(model).translate_file(tmp_path / "text.tsv", tmp_path / "out.txt"),
    }.items():
        with pytest.raises(DragomanError, match=message):
            action()


@given(st.integers(1, 4000), st.sampled_from([8000, 16_000]), st.integers(0, 99))
def test_frames_cover_the_recording_whatever_its_volume(count, rate, seed):
    samples = np.random.default_rng(seed).uniform(-1, 1, count).astype(np.float32)
    frames = log_mel(samples, rate)
    assert len(frames) == np.ceil(count * 25 / rate)
    assert np.allclose(frames.values, log_mel(samples / 64, rate).values, atol=2e-3)
    assert not log_mel(samples * 0, rate).values.any()


@pytest.mark.parametrize("word", PITCHES)
def test_a_tone_is_loudest_in_the_band_of_its_pitch_at_any_rate(word, tmp_path):
    mels = 2595 * np.log10(1 + np.array([60, PITCHES[word], 4000]) / 700)
    soundfile.write(tmp_path / "a.wav", tone(word, rate=22_050), 22_050)
    bands = Recording("a.wav", tmp_path).frames(8000).values.reshape(-1, BANDS).sum(0, dtype=float)
    assert bands.argmax() == round((mels[1] - mels[0]) / (mels[2] - mels[0]) * (BANDS + 1)) - 1


@torch.no_grad()
def test_the_front_end_is_two_convolutions_of_each_recording_alone():
    front_end = perturbed_model(sample_rate=8000).source_embedding
    recordings = [log_mel(tone(word, seconds), 8000) for word, seconds in (("low", 0.2), ("high", 0.01), ("low", 0.3))]

    def convolve(x, layer):
        kernel = layer.weight.unflatten(1, (6, -1)).transpose(1, 2)
        return torch.nn.functional.conv1d(x.T, kernel, layer.bias, stride=2, padding=2).T

    frames = (pack([recording]).values.view(-1, BANDS) for recording in recordings)
    wanted = [front_end.norm(convolve(convolve(x, front_end.first).relu(), front_end.second)) for x in frames]
    padded = torch.nn.utils.rnn.pad_sequence([pack([recording]).values for recording in recordings], batch_first=True)
    mask = torch.arange(padded.shape[1]) < torch.tensor(list(map(len, recordings)))[:, None]
    torch.testing.assert_close(front_end(padded, mask[:, None])[mask], torch.cat(wanted), atol=1e-4, rtol=1e-4)
