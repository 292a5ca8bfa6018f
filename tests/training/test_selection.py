"""What a run trains on, holds out and drops, from the files to the checkpoint."""

import json
import re

import pytest

from dragoman.errors import DragomanError
from dragoman.training import selection
from dragoman.training.checkpoint import read_checkpoint
from dragoman.training.corpora import Corpora
from tests.support.corpora import tsv
from tests.support.languages import corpus_of, made_up_pairs, with_targets_moved
from tests.support.runs import interrupted, no_pictures, train, weights  # noqa: F401

GOOD = made_up_pairs(900)
COPY = ("this was never translated", "this was never translated")
PAIRS = [*with_targets_moved(GOOD, list(range(300, 400))), GOOD[0], COPY]
WHOLE_WORDS = {"vocab_size": 1500}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "model"


@pytest.fixture
def noisy(tmp_path):
    (path := tmp_path / "pairs.tsv").write_text(tsv([("en", "de"), *PAIRS]))
    return path


def pairs_used(folder):
    record = json.loads((folder / "config.json").read_text())["training"]
    return record["pairs"]


def test_a_run_says_what_it_dropped_by_file_and_line(tmp_path, out, capsys):
    (folder := tmp_path / "corpus").mkdir()
    (folder / "a.tsv").write_text(tsv([("en", "de"), *PAIRS[:200]]))
    (folder / "b.tsv").write_text(tsv([("en", "de"), *PAIRS[200:]]))
    train(folder, out, WHOLE_WORDS, steps=2)
    said = capsys.readouterr().err
    assert "Dropped 1 pair repeated from an earlier line: b.tsv (line 702)." in said
    count, line = map(int, re.search(r"Dropped (\d+) pairs whose sides .*: b.tsv \(lines (\d+)", said).groups())
    assert 90 <= count <= 102
    assert 101 <= line <= 104
    assert "--set clean=false" in said
    assert "from the training corpus itself" in said
    chosen = read_checkpoint(out).selection
    assert pairs_used(out) == 901 - len({*chosen.duplicates, *chosen.held_out, *chosen.noisy}) < 780


@pytest.mark.parametrize(("options", "pairs"), [({"settings": {"clean": False}}, 902), ({"task": "other"}, 901)])
def test_cleaning_can_be_turned_off_and_is_only_for_translators(noisy, tmp_path, out, options, pairs):
    (dev := tmp_path / "dev.tsv").write_text(tsv(made_up_pairs(3, seed=1)))
    train(noisy, out, steps=1, dev=dev, **options)
    assert pairs_used(out) == pairs


def test_a_correction_that_was_repeated_on_purpose_is_never_held_out():
    corpora = Corpora(corpus_of(GOOD[:1] * 20 + GOOD[1:60]), None, [])
    for seed in range(5):
        chosen = selection.select_pairs(corpora, seed, 40, print, translates=True, clean=True)
        assert (len(chosen.duplicates), len(chosen.dev)) == (16, 40)
        assert chosen.held_out.min() >= 20


def test_a_run_resumes_with_its_own_pairs_whatever_the_rules_have_become(noisy, tmp_path, out, monkeypatch):
    train(noisy, tmp_path / "unbroken", WHOLE_WORDS, steps=4)
    interrupted(noisy, out, 2, settings=WHOLE_WORDS, steps=4)
    for rule in ("Cleaner", "duplicates", "hold_out_passages"):
        monkeypatch.delattr(selection, rule)
    (shorter := tmp_path / "shorter.tsv").write_text(tsv(PAIRS[:100]))
    with pytest.raises(DragomanError, match="began on other text"):
        train(shorter, out, WHOLE_WORDS, steps=4, resume=True)
    train(noisy, out, WHOLE_WORDS, steps=4, resume=True)
    assert len(read_checkpoint(out).selection.noisy)
    assert weights(out) == weights(tmp_path / "unbroken")
