"""Back-translation: what a run makes of monolingual text."""

import random
import re
import shutil
import signal
from pathlib import Path

import pytest

import dragoman
from dragoman import DragomanError
from dragoman.training import back_translation
from dragoman.training.checkpoint import read_checkpoint
from tests.support.runs import (
    WORDS,
    at_step,
    interrupted,
    no_pictures,  # noqa: F401
    train,
    weights,
    write_pairs,
)


@pytest.fixture
def files(tmp_path):
    draw, text = random.Random(1), tmp_path / "text.de"
    text.write_text("".join(" ".join(draw.choices(list(WORDS.values()), k=4)) + "\n" for _ in range(300)), "utf-8")
    return write_pairs(tmp_path / "pairs.tsv", 600), text


def test_the_model_translates_the_text_back_and_still_translates_forwards(files, tmp_path, monkeypatch):
    rounds, translate = [], back_translation.BackTranslator.translate

    def noted(self, *arguments):
        done = translate(self, *arguments)
        sources, sentences = self._batches.synthetic
        sides = [sources[n] for n in range(len(sources))], [self._batches.monolingual[n] for n in sentences]
        rounds.append(list(zip(*map(self._tokenizer.decode, sides), strict=True)))
        return done

    monkeypatch.setattr(back_translation.BackTranslator, "translate", noted)
    train(files[0], tmp_path / "model", {"dropout": 0.0, "stand_ins": 0.0}, steps=800, monolingual=files[1])
    assert len(rounds) == 3
    right = [" ".join(WORDS.get(word, "?") for word in source.split()) == target for source, target in rounds[-1]]
    assert sum(right) > 0.8 * len(right) > 150
    assert dragoman.load(tmp_path / "model").translate(["old owl", "big red cat"]) == ["alt Eule", "groß rot Katze"]


@pytest.mark.parametrize("stop", [30, 50, "in a round"])
def test_stopping_and_resuming_changes_nothing(files, tmp_path, stop):
    (corpus, text), out = files, tmp_path / "model"
    train(corpus, tmp_path / "whole", steps=100, monolingual=text)
    if stop == "in a round":
        load = back_translation.load_engine
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                back_translation, "load_engine", lambda *a, **k: (signal.raise_signal(signal.SIGINT), load(*a, **k))[1]
            )
            with pytest.raises(KeyboardInterrupt):
                train(corpus, out, steps=100, monolingual=text)
    else:
        interrupted(corpus, out, stop, steps=100, monolingual=text)
    assert read_checkpoint(out).progress.rounds == {30: 1, 50: 2, "in a round": 0}[stop]
    with pytest.raises(DragomanError, match=r"other text.*--monolingual"):
        dragoman.train(corpus, out=out, resume=True, threads=1)
    dragoman.train(corpus, out=out, resume=True, threads=1, monolingual=[text])
    assert weights(out) == weights(tmp_path / "whole")


def test_a_run_that_is_extended_translates_back_again(files, tmp_path, capsys):
    train(files[0], tmp_path / "model", steps=40, monolingual=files[1])
    capsys.readouterr()
    train(files[0], tmp_path / "model", steps=200, monolingual=files[1], resume=True)
    assert capsys.readouterr().err.count("back, in round") == 3


def test_a_round_that_runs_out_of_time_keeps_what_it_has(files, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(back_translation, "_CHUNK", 10)
    monkeypatch.setattr(back_translation, "_ROUND_SHARE", 1e-9)
    train(files[0], tmp_path / "model", minutes=0.1, monolingual=files[1])
    assert 0 < max(map(int, re.findall(r"Translated (\d+) sentence", capsys.readouterr().err))) <= 10


def test_no_sentence_is_left_in_a_finished_run_and_nothing_ever_lies_outside_it(files, tmp_path, monkeypatch):
    out, load, folders = tmp_path / "model", back_translation.load_engine, []
    monkeypatch.setattr(back_translation, "load_engine", lambda *a, **k: (folders.append(Path(a[0])), load(*a, **k))[1])
    interrupted(files[0], out, 30, steps=40, monolingual=files[1])
    assert "back-translated ids" in read_checkpoint(out).arrays
    assert {folder.parent for folder in folders} == {out}
    folders[0].mkdir()  # as a kill leaves it
    train(files[0], out, steps=40, monolingual=files[1], resume=True)
    assert set(read_checkpoint(out).arrays) == {"weights", "average", "momentum", "variance", "updates"}
    assert not folders[0].exists()


def test_the_rnn_translates_back_too(files, tmp_path, capsys):
    train(files[0], tmp_path / "model", {"architecture": "rnn"}, steps=60, monolingual=files[1])
    assert "in round 3 of 3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"), [({"from_model": "any"}, "--from"), ({"settings": {"both_ways": 0}}, "both_ways")]
)
def test_a_model_that_cannot_translate_back_is_refused(files, tmp_path, options, message):
    with pytest.raises(DragomanError, match=message):
        train(files[0], tmp_path / "model", monolingual=files[1], **options)


def test_a_run_in_format_3_goes_on_with_the_pairs_that_it_had_translated_back(files, tmp_path):
    """Users hold runs like this. If this fails, mend the reader and leave the folder as it is."""
    out = shutil.copytree(Path(__file__).parents[1] / "data" / "run-v3-monolingual", tmp_path / "run")
    before = read_checkpoint(out)
    assert (before.progress.step, before.progress.rounds) == (250, 3)
    with pytest.MonkeyPatch.context() as patch:
        at_step(patch, 300, lambda: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            dragoman.train(files[0], out=out, resume=True, threads=1, monolingual=files[1])
    assert read_checkpoint(out).arrays["back-translated ids"].tolist() == before.arrays["back-translated ids"].tolist()
    assert dragoman.train(files[0], out=out, resume=True, threads=1, monolingual=files[1]).steps == 400
    assert dragoman.load(out).translate("old owl") == "alt Eule"
