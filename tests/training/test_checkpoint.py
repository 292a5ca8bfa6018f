"""Checkpoints: a run that is stopped and resumed is the unbroken run, and nothing is overwritten."""

import errno
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import dragoman
from dragoman import DragomanError
from dragoman.storage.folder import read_config
from dragoman.training import plan
from dragoman.training.checkpoint import CHECKPOINT, read_checkpoint
from tests.support.runs import (  # noqa: F401
    TINY,
    WORDS,
    at_step,
    corpus,
    files_in,
    interrupted,
    no_pictures,
    out,
    records,
    train,
    weights,
    write_pairs,
)

# ruff: noqa: F811


@pytest.mark.parametrize(
    ("stop", "settings"), [(7, {}), (10, {}), (19, {}), (7, {"architecture": "rnn", "scheduled_sampling": 0.5})]
)
def test_stopping_and_resuming_changes_nothing(corpus, tmp_path, out, stop, settings):
    train(corpus, tmp_path / "whole", settings)
    interrupted(corpus, out, stop, settings=settings)
    assert read_checkpoint(out).progress.step == stop
    assert isinstance(dragoman.load(out).translate("red"), str)
    dragoman.train(corpus, out=out, resume=True, threads=1)
    assert weights(out) == weights(tmp_path / "whole")
    curves = [[(r["step"], r["loss"], r.get("dev_chrf")) for r in records(f)] for f in (out, tmp_path / "whole")]
    assert curves[0] == curves[1]


def test_resuming_keeps_the_languages(corpus, out):
    interrupted(corpus, out, 3, langs=["en", "de"])
    train(corpus, out, resume=True)
    assert json.loads((out / "config.json").read_text())["langs"] == ["en", "de"]


def test_accumulation_may_change_when_a_run_goes_on(corpus, out):
    interrupted(corpus, out, 3)
    assert train(corpus, out, {"accumulation": 3}, resume=True).steps == 20
    assert read_checkpoint(out).plan.training.accumulation == 3


def test_a_run_with_both_resumes_exactly_and_writes_only_the_targets_language(corpus, out, tmp_path):
    recipe = {"settings": {"both_ways": 0.8, "join_pairs": 0.3, "stand_ins": 0.0}, "steps": 300}
    train(corpus, tmp_path / "whole", **recipe)
    interrupted(corpus, out, 100, **recipe)
    dragoman.train(corpus, out=out, resume=True, threads=1)
    assert weights(out) == weights(tmp_path / "whole")
    forwards, backwards = dragoman.load(out).translate(["big red cat", "groß rot Katze"])
    assert forwards == "groß rot Katze"
    assert not set(backwards.split()) & set(WORDS)


def test_a_full_disk_leaves_the_last_checkpoint_to_resume_from(corpus, tmp_path, out):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.MonkeyPatch.context() as patch:
        at_step(patch, 20, lambda: patch.setattr(os, "fsync", fail))
        with pytest.raises(DragomanError, match="No space left"):
            train(corpus, out)
    assert read_checkpoint(out).progress.step == 10
    train(corpus, out, resume=True)
    train(corpus, tmp_path / "whole")
    assert weights(out) == weights(tmp_path / "whole")
    assert files_in(out).keys() == files_in(tmp_path / "whole").keys()


def test_a_finished_run_is_never_overwritten_but_can_be_extended(corpus, tmp_path, out):
    train(corpus, out, resume=True)  # with no checkpoint yet, afresh
    before, other = files_in(out), write_pairs(tmp_path / "other.tsv", 600, seed=9)
    for source, options, message in [
        (corpus, {}, "already holds a run.*--resume"),
        (corpus, {"resume": True}, "has finished its 20 steps.*--steps 40"),
        (corpus, {"resume": True, "minutes": 3}, "budget of 20 steps"),
        (corpus, {"resume": True, "steps": 30, "seed": 2}, "began with seed 1"),
        (corpus, {"resume": True, "steps": 30, "settings": {"d_model": 64}}, "began with d_model 32"),
        (other, {"resume": True, "steps": 30}, "began on other text"),
    ]:
        with pytest.raises(DragomanError, match=message):
            train(source, out, **options)
        assert files_in(out) == before
    assert train(corpus, out, resume=True, steps=30).steps == 30
    (out / CHECKPOINT).unlink()
    with pytest.raises(DragomanError, match=r"no checkpoint\.safetensors to resume from"):
        train(corpus, out, resume=True, steps=40)


def test_a_run_that_is_extended_takes_in_the_pairs_that_it_had_no_time_for(corpus, out, monkeypatch):
    monkeypatch.setattr(plan, "pairs_seen", lambda *arguments: 100)
    monkeypatch.setattr(plan.Plan, "last_step", lambda self, budget, per_epoch: 10**6)
    pairs = []
    for minutes in (0.01, 0.03, 0.06):
        train(corpus, out, minutes=minutes, resume=True)
        pairs.append(read_config(out).training["pairs"])
    assert pairs[:2] == [100, 300]
    assert 300 < pairs[2] < 600


def test_a_resumed_run_may_take_another_precision(corpus, out):
    train(corpus, out)
    train(corpus, out, {"precision": "16bit"}, steps=30, resume=True)
    assert read_checkpoint(out).plan.training.precision == "16bit"


def test_a_cut_or_pickled_checkpoint_is_refused_and_never_unpickled(corpus, tmp_path, out):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    interrupted(corpus, out, 3)
    whole = (out / CHECKPOINT).read_bytes()
    for content in (whole[: len(whole) // 2], pickle.dumps(Trap())):
        (out / CHECKPOINT).write_bytes(content)
        with pytest.raises(DragomanError, match=r"checkpoint\.safetensors is damaged"):
            train(corpus, out, resume=True)
    assert not (tmp_path / "sprung").exists()


def command(corpus, out, *more):
    settings = [word for name, value in TINY.items() for word in ("--set", f"{name}={value}")]
    return [sys.executable, "-m", "dragoman", "train", corpus, "--out", out, "--threads", "1", *settings, *more]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_the_command_survives_a_signal_with_odd_paths_in_the_c_locale(tmp_path, stop):
    corpus, out = write_pairs(tmp_path / "我的 pairs.tsv", 600), tmp_path / "模型 one"
    options = {"env": os.environ | {"LANG": "C", "LC_ALL": "C"}, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(command(corpus, out, "--steps", "300"), **options) as process:
        next(line for line in process.stderr if "step 1," in line)
        process.send_signal(stop)
        errors = process.stderr.read()
    assert process.returncode != 0
    assert ("--resume" in errors) == (stop == signal.SIGTERM)
    assert "Traceback" not in errors

    done = subprocess.run(command(corpus, out, "--resume"), stdout=subprocess.PIPE, check=True, **options)
    assert f"in {out}" in done.stdout
    assert "\x1b" not in done.stderr
    assert (out / "curve.png").read_bytes().startswith(b"\x89PNG")
    train(corpus, tmp_path / "whole", steps=300)
    assert weights(out) == weights(tmp_path / "whole")


@pytest.mark.parametrize("architecture", ["transformer", "rnn"])
def test_a_run_in_format_1_translates_and_goes_on_from_where_it_was(corpus, out, architecture):
    """Users hold runs like these. If this fails, mend the reader and leave the folders as they are."""
    shutil.copytree(Path(__file__).parents[1] / "data" / f"run-v1-{architecture}", out)
    assert dragoman.load(out).translate("old owl") == "alt Eule"
    before = read_checkpoint(out).progress
    assert dragoman.train(corpus, out=out, steps=before.step + 1, resume=True, threads=1).steps == before.step + 1
    assert records(out)[-1]["dev_loss"] == pytest.approx(before.history[-1]["dev_loss"], abs=0.02)
