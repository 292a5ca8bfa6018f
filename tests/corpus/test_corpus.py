import pytest

from dragoman.corpus import Corpus, read_corpus
from dragoman.errors import DragomanError
from tests.support.corpora import ANIMALS, tsv


def test_a_long_account_is_shortened(save):
    summary = read_corpus(save("a.tsv", "a\tb\n" + "a\t\n" * 2000)).summary()
    assert summary.endswith("2,000 rows with an empty side: lines 2 to 2001.")


def test_a_corpus_has_one_target_for_each_source():
    with pytest.raises(DragomanError, match="2 sources but 1"):
        Corpus(["a", "b"], ["c"])


def test_the_summary_shows_the_first_pair_short_and_harmless(save):
    summary = read_corpus(save("a.tsv", tsv([("\x1b[2Jcat", "K" * 99), *ANIMALS]))).summary()
    assert summary.endswith(f"The first pair:  [2Jcat  →  {'K' * 49}…")


def test_a_line_with_several_dropped_units_is_named_once(tmp_path):
    entries = 'msgid "a"\nmsgstr "b"\n\nmsgid "c"\nmsgid_plural "d"\nmsgstr[0] ""\nmsgstr[1] ""\n'
    (path := tmp_path / "de.po").write_text(entries)
    assert "Dropped 2 units without a translation: line 4." in read_corpus(path).summary()
