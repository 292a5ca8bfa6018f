import dataclasses
import math

import pytest

import dragoman
from dragoman.config.generation import GenerationConfig
from dragoman.evaluation.evaluator import Comparison, Evaluation
from dragoman.evaluation.significance import Measure
from dragoman.storage.folder import read_config, save_model
from dragoman.storage.weights import read_weights
from dragoman.text.tokenizer import EOS
from tests.support import scripted
from tests.support.fakes import logits, random_model, tokenizer, translator

LINES = [f"the red kite is no boat {number}" for number in range(12)]


@pytest.fixture
def write(tmp_path):
    def write(pairs, name="test.tsv"):
        (tmp_path / name).write_text("".join(f"{source}\t{target}\n" for source, target in pairs), "utf-8")
        return tmp_path / name

    return write


def mumbler():
    [[word]] = tokenizer().encode(["no"])
    return translator(lambda source, written: logits(len(tokenizer()), {EOS if written else word: 1.0}))


def test_a_copy_model_is_scored_on_the_pairs_that_are_copies(write):
    perfect = dragoman.evaluate(translator(), write(zip(LINES, LINES, strict=True)), beam=1)
    assert (perfect.pairs, perfect.bleu.score, perfect.chrf.score, perfect.exact_match) == (12, 100, 100, 100)
    assert (perfect.bleu.margin, perfect.against) == (0, None)
    assert perfect.notes[-1].startswith("The first pair")  # and so nothing follows the corpus's own summary
    targets = LINES[:9] + ["a stone is a stone"] * 3
    partial = dragoman.evaluate(translator(), write(zip(LINES, targets, strict=True)), beam=1)
    assert partial.exact_match == 75
    assert 50 < partial.bleu.score < 90
    assert partial.bleu.margin > 5


def test_a_model_does_not_differ_from_itself_but_beats_a_bad_one(write):
    corpus = write(zip(LINES, LINES, strict=True))
    same = dragoman.evaluate(translator(), corpus, against=translator(), beam=1).against
    assert (same.differing, same.bleu_p, same.chrf_p) == (0, 1, 1)
    worse = dragoman.evaluate(translator(), corpus, against=mumbler(), beam=1).against
    assert (worse.differing, worse.exact_match) == (12, 0)
    assert max(worse.bleu_p, worse.chrf_p) < 0.005


def test_a_custom_model_is_evaluated_once_it_is_loaded(write, tmp_path):
    corpus, folder = write(zip(LINES[:2], LINES[:2], strict=True)), tmp_path / "model"
    random_model(folder)
    save_model(folder, dataclasses.replace(read_config(folder), custom=True), tokenizer(), read_weights(folder))
    with pytest.raises(dragoman.DragomanError, match="model="):
        dragoman.evaluate(folder, corpus)
    assert dragoman.evaluate(dragoman.load(folder, model=dragoman.nn.Transformer), corpus, beam=1).pairs == 2


def test_each_model_gets_its_own_error_rates_and_rouge(write):
    result = dragoman.evaluate(translator(), write([("kite no red", "no red kite go")]), against=mumbler(), beam=1)
    for scores, expected in (
        (result, (75, 600 / 7, 40, 400 / 7)),
        (result.against, (75, 40, 0, 40)),
    ):
        assert (scores.wer, scores.rouge1, scores.rouge2, scores.rougeL) == pytest.approx(expected)
    assert result.against.cer == pytest.approx(100 * 12 / 14)


def test_results_can_be_built_without_error_rates_and_rouge():
    measure = Measure(1, 0, "")
    result = Evaluation(1, 5, measure, measure, 0, Comparison(measure, measure, 0, 1, 1, 7), ("note",))
    assert (result.notes, result.against.differing) == (("note",), 7)
    assert math.isnan(result.wer)


def test_the_tokeniser_follows_the_model_or_the_references_unless_named(write):
    def signature(model, reference, **options):
        return dragoman.evaluate(model, write([("go", reference)]), beam=1, **options).bleu.signature

    assert "|tok:zh|" in signature(translator(), "小猫在门边睡觉")
    assert "|tok:char|" in signature(translator(langs=("en", "ja")), "東京大学")
    assert "|tok:none|" in signature(translator(), "小猫在门边睡觉", tokenize="none")
    with pytest.raises(dragoman.DragomanError, match="--tokenize takes one of 13a"):
        signature(translator(), "go", tokenize="flores200")


def test_the_models_languages_pick_the_columns(write):
    corpus = write([("German", "English"), ("no", "the red kite")])
    model = mumbler()
    model = dragoman.Translator(model.engine, model.tokenizer, translator(langs=("en", "de")).config)
    assert dragoman.evaluate(model, corpus).exact_match == 100


def test_blank_rows_earn_nothing_and_blank_sides_are_named(tmp_path):
    (tmp_path / "sources").write_text("go\n\n\nno\n")
    (tmp_path / "targets").write_text("go\n\nred\nno\n")
    result = dragoman.evaluate(translator(), tmp_path / "sources", tmp_path / "targets")
    assert (result.pairs, result.exact_match) == (3, pytest.approx(200 / 3))
    assert "Scored with a blank side: pair 3." in result.notes


def test_a_long_source_is_scored_and_reported(write):
    result = dragoman.evaluate(mumbler(), write([("go", "no"), ("go; " * 10000, "red")]), beam=1)
    assert (result.pairs, result.exact_match) == (2, 50)
    assert "Longer than 1024 tokens, and so translated in pieces: pair 2." in result.notes


def test_scores_that_would_mislead_get_a_note(write):
    notes = " ".join(dragoman.evaluate(translator(), write([("go .", "go .")] * 3)).notes)
    assert "Go by chrF" in notes
    assert "--tokenize none" in notes


def test_a_corpus_that_seems_turned_round_and_models_of_other_languages_get_a_note(write):
    def notes(pair, **options):
        return " ".join(dragoman.evaluate(mumbler(), write([pair]), beam=1, **options).notes)

    assert "other way round" in notes(("no", "the kite"))
    assert "other way round" not in notes(("the kite", "no"))
    first, second = translator(langs=("en", "de")), translator(langs=("de", "en"))
    compared = dragoman.evaluate(first, write([("go on now", "go on")]), against=second)
    assert "different languages" in " ".join(compared.notes)


def test_each_model_searches_with_its_own_beam_unless_one_is_given(write):
    corpus, narrow = write(zip(LINES, LINES, strict=True)), translator()
    narrow.config = dataclasses.replace(narrow.config, search=GenerationConfig(beam=2))
    assert "own beam, 5 and 2" in dragoman.evaluate(translator(), corpus, against=narrow).notes[-1]
    assert not any("beam" in note for note in dragoman.evaluate(translator(), corpus, against=narrow, beam=1).notes)


def test_pairs_that_drew_a_warning_are_named(write):
    result = dragoman.evaluate(mumbler(), write([("no", "no"), ("the 17 red kites", "no")]), beam=1)
    assert "Translated with a warning: pair 2." in result.notes


def test_a_memory_cannot_pass_for_a_good_model(write):
    known = "the red dog runs to a green door"
    memory = write([("en", "de"), (known, "ganz anders als gedacht")], "memory.tsv")
    pairs = [
        (known, "ganz anders als gedacht"),
        ("the red dog runs to a green dog", "das rot Hund rennt to ein grün Hund"),
        ("the red dog runs to nowhere", "nirgends hin"),
        ("a door", "ein Tor"),
        ("a fox", "ein Fuchs"),
    ]
    corpus, model = write([("en", "de"), *pairs]), scripted.model(scripted.word_for_word)
    result = dragoman.evaluate(model, corpus, memory=memory, against=scripted.model(str))
    exact, new, bands = result.memory.exact, result.memory.new, result.memory.bands
    assert (result.exact_match, exact.pairs, exact.bleu, new.pairs, new.exact_match) == (60, 1, 100, 4, 50)
    assert [(band.pairs, band.exact_match) for band in bands.values()] == [(1, 100), (1, 0), (2, 50)]
    alone = dragoman.evaluate(model, write([("en", "de"), *pairs[1:]]))
    assert (new.bleu, new.chrf, alone.memory) == (alone.bleu.score, alone.chrf.score, None)
    assert (result.against.memory.exact, result.against.memory.new.exact_match) == (exact, 0)
    assert "The memory answered 1 of 5 pairs" in " ".join(result.notes)
    itself = dragoman.evaluate(model, memory, memory=memory)
    assert (itself.memory.new.bleu, "say nothing of the model" in " ".join(itself.notes)) == (None, True)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_encoding_of_the_test_set_serves_a_memory_that_needs_it(tmp_path, encoding):
    for name, own in (("test.tsv", "cp1252"), ("memory.tsv", encoding)):
        (tmp_path / name).write_text("en\tde\nthe dog\tder Köter\n", own)
    model, memory = scripted.model(scripted.word_for_word), tmp_path / "memory.tsv"
    assert dragoman.evaluate(model, tmp_path / "test.tsv", memory=memory, encoding="cp1252").exact_match == 100


def test_the_share_of_terms_used_counts_any_form_and_what_the_memory_answered(write):
    memory = write([("en", "de"), ("the door", "das Tor")], "memory.tsv")
    pairs = [
        ("the door", "das Tor"),
        ("a door", "Hofpforten"),
        ("a dog, a door", "ein Köter"),
        ("door.txt", "door.txt"),
    ]
    corpus, model = write([("en", "de"), *pairs]), scripted.model(scripted.word_for_word)
    terms = dragoman.evaluate(model, corpus, memory=memory, glossary={"door": "Pforte", "dog": "Köter"}).terms
    assert (terms.found, terms.used, terms.used_by_references) == (4, 75, 50)
    unused = dragoman.evaluate(model, corpus, glossary={"Pforte": "door"})
    assert (unused.terms.used, "No source has a term" in " ".join(unused.notes)) == (None, True)
