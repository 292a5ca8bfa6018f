"""Encoding a corpus; and a large one's tokens are made once, whatever befalls their cache."""

import errno
import os
import shutil
import signal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dragoman
from dragoman import DragomanError
from dragoman.corpus import Corpus, progress
from dragoman.kernels import builds
from dragoman.sources import Direction, Text
from dragoman.text.bpe import BpeTokenizer
from dragoman.text.tokenizer import EOS
from dragoman.training import dataset
from dragoman.training.dataset import encode_corpus, training_examples
from dragoman.training.output import FILES, TOKEN_CACHE
from tests.support.runs import (  # noqa: F401
    corpus,
    files_in,
    interrupted,
    no_pictures,
    on_disk,
    out,
    small_memory,
    spoil_losses,
    train,
    weights,
    write_pairs,
)

# ruff: noqa: F811

LINES = st.lists(st.text("ab ß早\t\n▁\U0001f989", max_size=9), min_size=1, max_size=30)
ROWS = [(f'the "{number}" owl', f"die Eule, {number % 7}") for number in range(300)]
texts = st.lists(st.sampled_from(["the", "owl", "Katze", "早", ""]), max_size=8).map(" ".join)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("DRAGOMAN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "corpora"


@pytest.fixture(scope="module")
def tokenizer():
    return BpeTokenizer.learn([text for row in ROWS for text in row] + ["ab ba ß"] * 3, 330)


@given(st.lists(st.tuples(texts, texts), max_size=12), st.integers(2, 12))
def test_exactly_the_pairs_that_fit_are_encoded(tokenizer, rows, max_length):
    corpus = Corpus([source for source, _ in rows], [target for _, target in rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dataset, "_CHUNK", 5)
        result = encode_corpus(corpus, tokenizer, max_length)
    expected = [[[*ids, EOS] for ids in tokenizer.encode(row)] for row in rows]
    kept = [index for index, pair in enumerate(expected) if max(map(len, pair)) <= max_length]
    assert (result.kept.tolist(), result.too_long) == (kept, len(rows) - len(kept))
    for side, sequences in enumerate((result.sources, result.targets)):
        assert [sequences[i].tolist() for i in range(len(sequences))] == [expected[i][side] for i in kept]
        assert sequences.lengths.tolist() == [len(expected[i][side]) for i in kept]
        assert (sequences.values.dtype, sequences.offsets.dtype) == (np.int32, np.int64)


def test_a_huge_line_is_skipped_without_being_tokenised(tokenizer, monkeypatch):
    seen = []
    encode = tokenizer.encode_words
    monkeypatch.setattr(tokenizer, "encode_words", lambda texts: seen.extend(texts) or encode(texts))
    result = encode_corpus(Corpus(["the cat"] * 500 + [";" * 20_000], ["owl"] * 501), tokenizer, 256)
    assert (len(result), result.too_long) == (500, 1)
    assert set(seen) == {"the", "cat", "owl"}


def contents(examples):
    sides = [[side[i].tolist() for i in range(len(side))] for side in (examples.sources, examples.targets)]
    return sides, examples.kept.tolist(), examples.too_long


@given(LINES, st.integers(2, 12))
def test_the_cache_holds_what_encoding_in_memory_gives(tokenizer, tmp_path_factory, lines, max_length):
    rows = list(zip(lines, reversed(lines), strict=True)) * 4
    plain = encode_corpus(Corpus(*map(list, zip(*rows, strict=True))), tokenizer, max_length)
    place = tmp_path_factory.mktemp("run")
    for _ in ("made", "found"):
        mapped = training_examples(on_disk(rows), tokenizer, max_length, place)
        assert mapped.targets.pages is not None
        assert contents(mapped) == contents(plain)
    some = np.arange(len(plain))[::-2]
    assert mapped.sources.gather(some).values.tolist() == plain.sources.gather(some).values.tolist()
    assert np.array_equal(mapped.targets.token_counts(400), np.bincount(plain.targets.values, minlength=400))


WORDS = [" ", " ", "a", "owl", "e\u0301", "\0", "!", "\t", "\n", "▁", "早", "\U0001f989", "Eule" * 2, "the" * 5]


@pytest.mark.parametrize("path", builds.paths())
@settings(max_examples=25)
@given(
    st.lists(st.lists(st.sampled_from(WORDS), max_size=12).map("".join), min_size=1, max_size=40), st.integers(1, 40)
)
def test_encoding_by_the_word_gives_the_tokens_of_each_text(tokenizer, path, lines, max_length):
    pairs = Corpus(lines, lines[::-1])
    with builds.using(path):
        found = encode_corpus(pairs, tokenizer, max_length)
    assert contents(found) == contents(encode_corpus(pairs, tokenizer, max_length, Text(direction=Direction())))


@given(LINES, st.data())
def test_a_selection_reads_like_the_examples_of_those_pairs(tokenizer, lines, data):
    examples = whole = encode_corpus(pairs := Corpus(lines * 3, lines[::-1] * 3), tokenizer, 99)
    for _ in range(2):
        chosen = data.draw(st.lists(st.integers(0, len(examples) - 1), min_size=1, unique=True))
        examples = examples.select(np.array(chosen))
        plain = encode_corpus(pairs.part(examples.kept), tokenizer, 99)
        assert examples.sources.values is whole.sources.values
        assert contents(examples)[0] == contents(plain)[0]
        assert np.array_equal(examples.sizes, plain.sizes)
        assert np.array_equal(examples.targets.token_counts(400), np.bincount(plain.targets.values, minlength=400))
        assert [token for _, side in examples.chunks() for token in side.values] == plain.targets.values.tolist()


def test_the_tokens_lie_with_the_checkpoint_until_the_run_is_finished(corpus, tmp_path, out, folder, capsys):
    train(corpus, tmp_path / "whole")
    interrupted(corpus, out, 7)
    assert (out / TOKEN_CACHE).stat().st_mode & 0o777 == 0o700
    assert not list(folder.iterdir())
    capsys.readouterr()
    train(corpus, out, resume=True)
    assert "Tokenising" not in capsys.readouterr().err
    assert weights(out) == weights(tmp_path / "whole")
    assert {path.name for place in (out, tmp_path / "whole", folder) for path in place.iterdir()} <= set(FILES)
    assert train(corpus, out, resume=True, steps=21).steps == 21
    assert not (out / TOKEN_CACHE).exists()


def test_a_run_that_diverges_leaves_no_tokens(corpus, out, monkeypatch):
    spoil_losses(monkeypatch, lambda call: call > 2)
    with pytest.raises(DragomanError, match="diverged"):
        train(corpus, out)
    assert {path.name for path in out.iterdir()} <= set(FILES)


def test_any_run_clears_the_tokens_of_earlier_releases_and_of_a_killed_run(tmp_path, out, folder):
    folder.mkdir(parents=True)
    out.mkdir()
    for path in (folder / f"{'0f' * 16}.tokens", folder / f"{'0f' * 16}.lock", folder / "my.lock", out / TOKEN_CACHE):
        path.touch()
    train(write_pairs(tmp_path / "few.tsv", 10), out, steps=1)
    assert [path.name for path in folder.iterdir()] == ["my.lock"]
    assert not (out / TOKEN_CACHE).exists()


def test_a_model_learns_from_the_disk_and_is_tuned_and_scored_from_it(corpus, tmp_path, out, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS", 0)
    assert train(corpus, out, {"dropout": 0.0, "clean": False}, steps=200).dev_chrf > 90
    said = capsys.readouterr().err
    assert f"Reading {corpus}: " in said
    assert "Tokenising: 16 of 5" in said
    train(more := write_pairs(tmp_path / "more.tsv", 400, seed=1), tuned := tmp_path / "tuned", from_model=out, steps=2)
    assert dragoman.evaluate(tuned, more, beam=1).chrf.score > 90


def test_other_text_pieces_or_limits_never_meet_old_tokens(tokenizer, tmp_path):
    other = BpeTokenizer.learn(["owl owl owl Eule"], 300)
    changed = [*ROWS[:-1], ("the owl", "der Uhu")]
    for rows, pieces, limit in [(ROWS, tokenizer, 99), (changed, tokenizer, 99), (ROWS, other, 99), (ROWS, other, 20)]:
        found = training_examples(on_disk(rows), pieces, limit, tmp_path)
        assert contents(found) == contents(encode_corpus(on_disk(rows), pieces, limit))


def flip_a_bit(path):
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


@pytest.mark.parametrize(
    "damage",
    [
        lambda cache: (cache / "checksum").unlink(),
        lambda cache: (cache / "kept.npy").unlink(),
        lambda cache: os.truncate(cache / "targets.npy", 200),
        lambda cache: flip_a_bit(cache / "sources.npy"),
        lambda cache: (shutil.rmtree(cache), cache.write_bytes(bytes(100))),
    ],
    ids=["unfinished", "a file missing", "cut", "one bit", "the one file of an earlier release"],
)
def test_damaged_tokens_are_made_again(tokenizer, tmp_path, damage):
    wanted = contents(training_examples(on_disk(ROWS), tokenizer, 99, tmp_path))
    whole = files_in(cache := tmp_path / TOKEN_CACHE)
    damage(cache)
    with progress.reporting((said := []).append):
        assert contents(training_examples(on_disk(ROWS), tokenizer, 99, tmp_path)) == wanted
    assert "damaged" in said[0]
    assert files_in(cache) == whole


def fill_the_disk():
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        (fill_the_disk, DragomanError, "No space left.*another --out"),
        (lambda: signal.raise_signal(signal.SIGINT), KeyboardInterrupt, None),
    ],
)
def test_a_fault_while_tokenising_leaves_nothing_in_the_way(corpus, out, folder, fault, error, message):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dataset, "_checksum", lambda *arguments: fault())
        with pytest.raises(error, match=message):
            train(corpus, out)
    assert not list(folder.glob("*.tokens"))
    assert not out.exists()
    assert train(corpus, out, steps=2).steps == 2
