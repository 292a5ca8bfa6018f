"""Whisper's pipeline, on an engine that answers by a script."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import dragoman
from dragoman import DragomanError, Translator
from dragoman.cli import translating
from dragoman.config.generation import GenerationConfig
from dragoman.config.settings import ModelSettings
from dragoman.engines.engine import Detection, Output
from dragoman.formats.subtitles.writing import TimedText, write_subtitles
from dragoman.storage.folder import ModelConfig
from tests.support.whisper import RATE, silence, syllables, tokenizer

WORDS = tokenizer()
SHAPE = {"front_end": "whisper", "source_positions": 1500, "mel_bands": 80, "max_positions": 448, "pad_source": True}
SETTINGS = ModelSettings(vocab_size=len(WORDS), sample_rate=RATE, positions="learned", **SHAPE)
CONFIG = ModelConfig(SETTINGS, task="other", search=GenerationConfig(no_speech=WORDS.no_speech))


def said(*parts, language="en", sure=1.0, no_speech=0.0, score=-0.1):
    """The parts are texts, and times in seconds."""
    return parts, language, sure, no_speech, score


class Scripted:
    """`script` is given a window's seconds. The engine notes the tokens that each was forced to begin with."""

    def __init__(self, script):
        self.script, self.forced = script, []

    def search(self, sources, method):
        return [[self.answer(source)] for source in sources]

    def answer(self, source):
        parts, language, sure, no_speech, score = self.script(round(len(source.ids) / 50 - 0.5))
        ids = [source.languages[0] if len(source.languages) == 1 else WORDS.languages[language], *source.prefix]
        self.forced.append("".join(WORDS.pieces(ids)))
        for part in parts:
            ids += (
                WORDS.encode_words([part])[0] if isinstance(part, str) else [WORDS.first_timestamp + round(50 * part)]
            )
        ids = ids[: source.cap]
        return Output(tuple(ids), score * len(ids), Detection(no_speech, sure, 0.0))


def model(script):
    return Translator(Scripted(script), WORDS, CONFIG)


@pytest.fixture
def record(tmp_path, monkeypatch):
    """Stretches of speech of so many seconds, with pauses of three between."""
    monkeypatch.chdir(tmp_path)

    def write(*seconds, name="talk.wav"):
        Path(name).parent.mkdir(exist_ok=True)
        parts = [part for length in seconds for part in (silence(3), syllables(length))]
        soundfile.write(name, np.concatenate([silence(1), *parts])[4 * RATE if parts else 0 :], RATE)
        return Path(name)

    return write


def test_windows_are_joined_in_order_with_times_from_the_start_of_the_recording(record):
    script = {2: said(" One."), 11: said(0, " Two.", 4, 4, " Three.", 10.5), 3: said(" Four.")}
    [result] = model(script.get).hypotheses(record(2, 10, 3))
    assert (result.text, result.language) == ("One. Two. Three. Four.", "en")
    times = [time for segment in result.segments for time in (segment.start, segment.end)]
    assert times == pytest.approx([0, 2, 5, 8.6, 8.6, 15, 18, 21], abs=0.15)


def test_what_follows_the_models_last_time_is_searched_again(record):
    script = {12: said(0, " Early", 7, 7), 5: said(" and late.")}
    assert model(script.get).translate(record(12)) == "Early and late."


@pytest.mark.parametrize(("volume", "text"), [(0.005, "Loud, faint, loud."), (0.3, "Loud, loud.")])
def test_a_faint_voice_that_the_model_passed_over_is_searched_by_itself(tmp_path, volume, text):
    soundfile.write(tmp_path / "a.wav", np.concatenate([syllables(4), syllables(3, volume), syllables(4)]), RATE)
    script = {11: said(0, " Loud,", 4, 7, " loud.", 11), 3: said(" faint,")}
    assert model(script.get).translate(tmp_path / "a.wav") == text


def test_a_loop_is_searched_again_in_halves_and_flagged_only_if_it_stays(record):
    looping = said(" go on" * 200)
    assert model(lambda seconds: looping if seconds > 5 else said(" Half.")).translate(record(6)) == "Half. Half."
    [result] = model(lambda _: looping).hypotheses(record(2))
    assert (result.text, result.hypotheses[0].warnings) == ("go on", ("loop_stopped",))
    assert model(lambda _: said(" no no no no no")).translate(record(2)) == "no no no no no"


def test_what_the_model_writes_past_the_end_of_a_window_is_dropped(record):
    overrun = said(0, " One.", 6, 6, " Two.", 12.5, 13, " One.", 19)
    assert model(lambda _: overrun).translate(record(12)) == "One. Two."


@pytest.mark.parametrize(("before", "text"), [(" Words were said,", "Half. Half."), ("", "")])
def test_a_loop_is_a_sign_of_no_speech_only_if_little_comes_before_it(record, before, text):
    script = {10: said(0, before, " a" * 100, no_speech=0.7), 1: said(" you")}
    assert model(lambda seconds: script.get(seconds, said(" Half."))).translate(record(10)) == text


@pytest.mark.parametrize(
    ("answer", "kept"),
    [
        (said(" Six.", no_speech=0.9), True),
        (said(" you", no_speech=0.1), True),
        (said(" Mumble", score=-2), True),
        (said(" You.", no_speech=0.9), False),
        (said(" Mumble", no_speech=0.9, score=-2), False),
        (said(" ..."), False),
    ],
)
def test_text_over_noise_goes_only_on_a_second_sign(record, answer, kept):
    [result] = model(lambda seconds: said(" you") if seconds == 1 else answer).hypotheses(record(2))
    assert (bool(result.text), "no_speech" in result.hypotheses[0].warnings) == (kept, not kept)


def test_silence_never_reaches_the_model(record):
    [result] = model(lambda _: pytest.fail("searched")).hypotheses(record())
    assert (result.text, result.language, result.subtitles("vtt")) == ("", None, "WEBVTT\n\n")


def test_a_few_words_take_the_recordings_language_and_a_long_passage_keeps_its_own(record):
    script = {7: said(" a", language="de"), 3: said(" b", language="jv", sure=0.95), 5: said(" c", language="en")}
    [result] = model(script.get).hypotheses(record(7, 2, 5))
    assert ([segment.language for segment in result.segments], result.language) == (["de", "de", "en"], "de")
    [result] = model(lambda _: said(" a", sure=0.3)).hypotheses(record(2))
    assert result.hypotheses[0].warnings == ("language_unsure",)


@pytest.mark.parametrize(
    ("langs", "forced"),
    [
        (None, "<|de|><|transcribe|>"),
        (("English", "en-GB"), "<|en|><|transcribe|>"),
        (("jv", "en"), "<|jw|><|translate|>"),
        (("AUTO", "eng"), "<|de|><|translate|>"),
    ],
)
def test_langs_choose_the_language_and_the_task(record, langs, forced):
    translator = model(lambda _: said(" a", language="de"))
    translator.translate(record(2), langs=langs)
    assert translator.engine.forced == [f"{forced}<|notimestamps|>"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"langs": ("en", "de")}, "not de for en"),
        ({"langs": ("fr", "fr")}, "does not know the language fr"),
        ({"n_best": 2}, "one transcript"),
        ({"prefix": "a"}, "prefix"),
    ],
)
def test_what_whisper_cannot_do_is_refused(record, options, cause):
    with pytest.raises(DragomanError, match=cause):
        model(lambda _: said(" a")).hypotheses(record(2), **options)


def test_the_recordings_before_a_missing_one_come_out(record):
    results = model(lambda _: said(" a")).stream([record(2), "", "gone.wav"])
    assert [next(results).text, next(results).text] == ["a", ""]
    with pytest.raises(DragomanError, match=r"gone\.wav is missing"):
        next(results)


def test_the_command_writes_subtitles_for_a_file_or_a_folder_and_times_in_json(record, monkeypatch, capfd):
    monkeypatch.setattr(translating, "read_config", lambda _: CONFIG)
    monkeypatch.setattr(dragoman, "load", lambda *_, **__: model(lambda _: said(" A <b> & c.")))
    talk, other = record(2, name="in/talk.wav"), record(2, name="in/other.flac")
    translating.run(Path("whisper"), [talk], output="talk.SRT")
    assert re.fullmatch(r"1\n00:00:00,0\d0 --> 00:00:0\d,\d+\nA <\u2060b> & c.\n\n", Path("talk.SRT").read_text())
    translating.run(Path("whisper"), [Path("in")], output="out/", format="vtt")
    assert Path("out/other.vtt").read_text().splitlines()[::3] == ["WEBVTT", "A &lt;b&gt; &amp; c."]
    translating.run(Path("whisper"), [talk], json=True)
    written = json.loads(capfd.readouterr().out)
    assert (written["language"], round(written["segments"][0]["end"])) == ("en", 2)
    with pytest.raises(DragomanError, match="for one recording"):
        translating.run(Path("whisper"), [talk, other], output="both.srt")
    with pytest.raises(DragomanError, match="cannot be written as docx"):
        translating.run(Path("whisper"), [talk], output="talk.docx")
    with pytest.raises(DragomanError, match="is a document, but the model in whisper hears speech"):
        translating.run(Path("whisper"), [Path("talk.SRT")])


def test_word_error_is_of_normalised_text_and_a_recording_may_be_long(record):
    Path("test.tsv").write_text(f"{record(2, *[3] * 7)}\tmister smith's twenty one colours{' and so' * 7}\n")
    script = {2: said(" Mr. Smith's 21 colors,"), 3: said(" and so"), 4: said(" and so")}
    result = dragoman.evaluate(model(script.get), "test.tsv")
    assert (result.wer, any("English normaliser" in note for note in result.notes)) == (0, True)


def test_text_that_looks_like_a_special_token_is_spelt_out():
    [ids] = WORDS.encode_targets(["a <|de|> <|endoftext|>"])
    assert WORDS.decode([ids]) == ["a <|de|> <|endoftext|>"]


TEXTS = st.lists(st.sampled_from(["a", "word,", "extraordinary", "end.", "字幕。"]), min_size=1, max_size=60)


@given(st.lists(st.tuples(st.floats(0, 3), st.floats(0, 30), TEXTS.map(" ".join)), max_size=5))
def test_cues_keep_every_word_fit_two_lines_and_never_overlap(parts):
    segments, end = [], 0.0
    for pause, seconds, text in parts:
        segments.append(TimedText(end + pause, end := end + pause + seconds, text))
    cues = [block.split("\n") for block in write_subtitles(segments, "srt").split("\n\n")[:-1]]
    assert "".join("".join(line for cue in cues for line in cue[2:]).split()) == "".join(
        word for segment in segments for word in segment.text.split()
    )
    assert all(len(cue) <= 4 and max(map(len, cue[2:])) <= 42 for cue in cues)
    times = [time for cue in cues for time in cue[1].split(" --> ")]
    assert times == sorted(times)
    assert all(start < end for start, end in zip(times[::2], times[1::2], strict=True))
