"""`train --from`: what a model keeps, what it learns, and what is refused."""

import itertools
import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

import dragoman
from dragoman import DragomanError
from dragoman.cli.app import app
from dragoman.config.generation import GenerationConfig
from dragoman.corpus import Corpus, read_corpus
from dragoman.engines.torch_weights import trained_weights
from dragoman.kernels import builds
from dragoman.storage.folder import OUTPUT_MASK, read_config, read_tokenizer, save_model
from dragoman.storage.weights import read_weights
from dragoman.text.tokenizer import UNK
from dragoman.training.checkpoint import read_checkpoint
from dragoman.training.fine_tuning import base_model, forgetting
from dragoman.training.validation import Validator, is_clear_gain
from tests.support.fakes import SENTENCES, load
from tests.support.pretrained import KINDS, TARGETS, save_pretrained
from tests.support.runs import WORDS, interrupted, no_pictures, records, train, weights, write_pairs  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:Recommended")
NEW_LETTERS = {"ŋa": "ŋo", "ʒa": "ʒo ŋŋ", "go on": "weiter"}
SWAPPED = dict(zip(WORDS, reversed(WORDS.values()), strict=True))  # what the base model knows is now wrong


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    train(write_pairs(folder / "pairs.tsv", 600), folder / "model", {"dropout": 0.0}, steps=700, langs=["en", "de"])
    return folder / "model"


def write(path, pairs):
    path.write_text("".join(f"{source}\t{target}\n" for source, target in pairs), encoding="utf-8")
    return path


def tune(corpus, out, base, steps=20, forget=True, **options):
    """With `forget`, a handful of pairs will do."""
    return dragoman.train(corpus, out=out, from_model=base, steps=steps, threads=1, forget=forget, **options)


def sentences(count, seed=0):
    """All different, and of three or four words."""
    every = [words for length in (3, 4) for words in itertools.product(WORDS, repeat=length)]
    return random.Random(seed).sample(every, count)


def translated(count, seed=0, words=WORDS):
    return [(" ".join(source), " ".join(map(words.get, source))) for source in sentences(count, seed)]


def share_right(model, pairs):
    outputs = dragoman.load(model).translate([source for source, _ in pairs], beam=1, verbatim=True)
    return sum(output == target for output, (_, target) in zip(outputs, pairs, strict=True)) / len(pairs)


def imported(kind, folder, generation=None, prefix=""):
    save_pretrained(kind, folder / "theirs", generation)
    return dragoman.import_model(folder / "theirs", out=folder / "imported", prefix=prefix).folder


def test_our_model_learns_a_new_letter_and_keeps_what_it_knew(base, tmp_path):
    corpus = write_pairs(tmp_path / "pairs.tsv", 200)
    corpus.write_text(corpus.read_text(encoding="utf-8") + "ŋ\tŋŋ\n" * 30, encoding="utf-8")
    dev = write(tmp_path / "dev.tsv", [("ŋ", "ŋŋ"), ("old owl", "alt Eule")])
    before = weights(base)
    tune(corpus, tmp_path / "tuned", base, 400, dev=dev)
    assert dragoman.load(tmp_path / "tuned").translate(["ŋ", "big red cat"]) == ["ŋŋ", "groß rot Katze"]
    assert weights(base) == before


def test_a_speech_model_gets_no_pieces_for_the_letters_of_its_recordings_names(tmp_path):
    for name in "xyz":
        soundfile.write(tmp_path / f"{name}.wav", np.sin(np.arange(2000)), 8000)
    corpus = write(tmp_path / "speech.tsv", [(f"{name}.wav", "one") for name in "xyz"] * 3)
    train(corpus, tmp_path / "base", steps=1)
    assert base_model.read_base(tmp_path / "base", read_corpus(corpus), 1).new_pieces == []


def test_the_score_before_is_the_base_models_on_the_same_pairs(base, tmp_path):
    dev = write(tmp_path / "dev.tsv", translated(40, words=WORDS | {"red": "blau"}))
    result = tune(write_pairs(tmp_path / "pairs.tsv", 300), tmp_path / "tuned", base, dev=dev, forget=False)
    assert result.dev_bleu_before == pytest.approx(dragoman.evaluate(base, dev, beam=1).bleu.score, abs=0.01)
    config = read_config(tmp_path / "tuned")
    assert config.training["before"] == records(tmp_path / "tuned")[0]
    assert (config.training["started_from"]["pairs"], config.langs) == (
        read_config(base).training["pairs"],
        ("en", "de"),
    )


@pytest.mark.parametrize(("count", "copies", "budget"), [(5, 1, {"steps": 30}), (50, 1, {"epochs": 2}), (99, 30, {})])
def test_too_few_different_pairs_are_refused_with_what_to_do_instead(base, tmp_path, count, copies, budget):
    corpus = write(tmp_path / "pairs.tsv", translated(count) * copies)
    with pytest.raises(DragomanError, match=f"has {count} different sources.*--glossary.*original corpus"):
        dragoman.train(corpus, out=tmp_path / "tuned", from_model=base, **budget)
    assert not (tmp_path / "tuned").exists()


@pytest.mark.parametrize(("count", "budget"), [(100, {"epochs": 15}), (500, {"steps": 30})])
def test_a_small_corpus_cannot_make_a_model_forget(base, tmp_path, count, budget):
    """Its sources have three of the seven words, and its targets nothing else."""
    words = [words for length in range(1, 7) for words in itertools.product(["red", "cat", "owl"], repeat=length)]
    corpus = write(tmp_path / "pairs.tsv", [(" ".join(source), "rot Eule") for source in words[:count]])
    options = {"from_model": base, "threads": 1, "settings": {"learning_rate": 0.02, "muon_rate": 0.02}, **budget}
    dragoman.train(corpus, out=tmp_path / "tuned", **options)
    known = translated(100, seed=1)
    assert share_right(tmp_path / "tuned", known) >= share_right(base, known) - 0.02 > 0.9
    assert 0 < records(tmp_path / "tuned")[-1]["change_kept"] < 1
    dragoman.train(corpus, out=tmp_path / "free", forget=True, **options)
    assert share_right(tmp_path / "free", known) < 0.1


def test_a_small_corpus_teaches_what_the_model_had_wrong(base, tmp_path, monkeypatch):
    """With room enough under the bound, and so with none of the change held back."""
    monkeypatch.setattr(forgetting, "MOST_DRIFT", 100.0)
    corpus = write(tmp_path / "pairs.tsv", translated(200, words=WORDS | {"red": "blau"}))
    result = tune(
        corpus, tmp_path / "tuned", base, 60, forget=False, settings={"learning_rate": 0.008, "validations": 1}
    )
    assert (result.clear_gain, result.kept_start) == (True, False)
    assert read_config(tmp_path / "tuned").training["result"]["change_kept"] == 1
    assert dragoman.load(tmp_path / "tuned").translate("big red cat") == "groß blau Katze"


def test_a_small_corpus_may_show_its_gain_by_the_losses_alone(base, tmp_path, capsys):
    """Within the bound the right words become likelier, but not yet the likeliest."""
    pairs = [pair for pair in translated(600, words=WORDS | {"red": "blau"}) if "red" in pair[0]]
    gently = {"learning_rate": 0.001, "muon_rate": 0.001}
    result = tune(write(tmp_path / "pairs.tsv", pairs), tmp_path / "tuned", base, 20, forget=False, settings=gently)
    assert (result.clear_gain, result.kept_start) == (False, False)
    assert 0 <= result.dev_chrf - result.dev_chrf_before < 2  # a near tie may tip
    assert "show no gain in the outputs" in capsys.readouterr().err


def test_questions_are_another_task_for_a_translator(base, tmp_path):
    rows = [{"context": source, "question": "red", "answers": [{"text": "rot"}]} for source, _ in translated(100)]
    (corpus := tmp_path / "questions.json").write_text(json.dumps(rows))
    tune(corpus, tmp_path / "tuned", base, 1, forget=False)
    run = read_checkpoint(tmp_path / "tuned")
    assert (run.task, run.inherited.same_job, run.inherited.anchored) == ("other", False, False)


def test_other_languages_are_named_as_the_reason_why_the_model_may_forget(base, tmp_path, capsys):
    tune(write(tmp_path / "pairs.tsv", translated(100)), tmp_path / "tuned", base, 1, False, langs=["en", "hch"])
    assert "These pairs are en to hch, and the model is en to de." in capsys.readouterr().err


@pytest.mark.parametrize("langs", [("en", "Germann"), ("en", "dee"), ("en", "ed"), ("englsh", "de"), ("en", "deutsh")])
def test_a_mistyped_language_is_refused_and_not_learnt_as_another(base, tmp_path, langs):
    with pytest.raises(DragomanError, match="looks like a slip for the model's"):
        tune(write(tmp_path / "pairs.tsv", translated(100)), tmp_path / "tuned", base, 1, False, langs=langs)


@pytest.mark.parametrize(
    ("count", "options"),
    [(1000, {}), (200, {"forget": True}), (200, {"langs": ["en", "nl"]}), (200, {"task": "other"})],
)
def test_a_deliberate_change_is_learnt_in_full(base, tmp_path, count, options):
    corpus = write(tmp_path / "pairs.tsv", translated(count, words=SWAPPED))
    settings = {"batch_tokens": 200, "validations": 1, "learning_rate": 0.008, "dropout": 0.0}
    result = tune(corpus, tmp_path / "tuned", base, 100, settings=settings, **{"forget": False, **options})
    assert share_right(tmp_path / "tuned", translated(50, 1, SWAPPED)) > 0.8
    assert not result.kept_start
    assert "start" not in read_checkpoint(tmp_path / "tuned").arrays


@pytest.mark.parametrize("worse", [{"dev_loss": 99.0}, {"dev_loss": 0.0, "dev_chrf": 1.0}])
def test_the_start_is_kept_unless_a_model_beats_it_even_in_a_longer_run(base, tmp_path, monkeypatch, capsys, worse):
    measure = Validator.evaluate

    def spoilt(self, *base_mask):
        scores, sample = measure(self, *base_mask)
        return scores | ({} if base_mask else worse), sample

    monkeypatch.setattr(Validator, "evaluate", spoilt)
    corpus, out = write(tmp_path / "pairs.tsv", translated(1000)), tmp_path / "tuned"
    app(["train", str(corpus), "--from", str(base), "--out", str(out), "--steps", "3"], standalone_mode=False)
    said = capsys.readouterr()
    assert "did not help" in said.err
    assert said.out.startswith("Saved the starting weights")
    assert dragoman.train(corpus, out=out, resume=True, steps=6, threads=1).kept_start
    np.testing.assert_equal(read_weights(out), read_weights(base))


def test_no_gain_is_reported_from_a_dev_set_too_small_to_show_one(base, tmp_path, capsys):
    corpus, dev = write(tmp_path / "pairs.tsv", translated(200)), write(tmp_path / "dev.tsv", translated(1, 5) * 50)
    result = tune(corpus, tmp_path / "free", base, 2, dev=write(tmp_path / "one.tsv", translated(1, 5)))
    assert (result.dev_bleu_before, result.clear_gain) == (None, None)
    assert "cannot show whether fine-tuning helped" in capsys.readouterr().err
    result = tune(corpus, tmp_path / "tuned", base, 2, dev=dev, forget=False)
    assert len(read_checkpoint(tmp_path / "tuned").progress.start_scores) >= 40
    assert result.clear_gain is False


def test_a_gain_is_clear_only_if_many_pairs_show_it():
    before = [50.0] * 40
    assert is_clear_gain(before, [55.0] * 20 + [49.0] * 20)
    assert not is_clear_gain(before, [100.0] * 2 + [50.0] * 38)
    assert not is_clear_gain(before, before)
    assert not is_clear_gain([0.0] * 5, [100.0] * 5)


@pytest.mark.parametrize("kind", ["t5", "flan", "marian"])
def test_new_letters_take_the_place_of_unk_before_the_first_step(kind, tmp_path):
    folder, pairs = imported(kind, tmp_path), [("the red kite", "Ö"), ("a blue boat", "Ä")]
    old = read_weights(folder)
    corpus = Corpus(*map(list, zip(*pairs * 20, strict=True)))
    start = base_model.read_base(folder, corpus, 1)
    letters = [ids[-1] for ids in start.tokenizer.encode_targets(["Ö", "Ä"])]
    assert (old[OUTPUT_MASK][UNK], *start.weights[OUTPUT_MASK][[UNK, *letters]]) == (True, False, True, True)
    fitted = start.model(start.config.model, 1)
    base_model.fit_new_letters(fitted, start, corpus)
    save_model(tmp_path / "start", start.config, start.tokenizer, trained_weights(fitted, custom=False))
    model = load(tmp_path / "start")
    for (source, right), (_, wrong) in zip(pairs, pairs[::-1], strict=True):
        scores = model.score([source] * 2, [right, wrong])
        assert scores[0].log_probability > scores[1].log_probability + 1


@pytest.mark.parametrize("kind", KINDS)
def test_an_imported_model_learns_to_read_and_write_new_letters(kind, tmp_path):
    base, corpus = imported(kind, tmp_path), write(tmp_path / "pairs.tsv", list(NEW_LETTERS.items()) * 4)
    settings = {"learning_rate": 0.03, "dropout": 0.0, "validations": 1, "clean": False}
    tune(corpus, tmp_path / "tuned", base, 500, dev=corpus, settings=settings)
    assert dragoman.load(tmp_path / "tuned").translate(NEW_LETTERS) == list(NEW_LETTERS.values())
    assert not read_weights(tmp_path / "tuned")[OUTPUT_MASK][UNK]
    old, new = read_tokenizer(base), read_tokenizer(tmp_path / "tuned")
    assert (old.encode(SENTENCES), old.encode_targets(TARGETS)) == (new.encode(SENTENCES), new.encode_targets(TARGETS))


@pytest.mark.parametrize(("bound", "kept"), [(1e-12, 0.5), (1e6, 1)])
def test_an_imported_translator_keeps_at_least_half_of_what_a_domain_teaches(bound, kept, tmp_path, monkeypatch):
    monkeypatch.setattr(forgetting, "MOST_DRIFT_FOR_A_DOMAIN", bound)
    base, corpus = imported("t5", tmp_path), write(tmp_path / "pairs.tsv", translated(1000))
    for name, forget in (("tuned", False), ("free", True)):
        tune(corpus, tmp_path / name, base, 5, forget=forget, settings={"validations": 1})
    assert records(tmp_path / "tuned")[-1]["change_kept"] == kept
    assert "change_kept" not in records(tmp_path / "free")[-1]


def test_half_of_an_adapters_change_is_half_of_the_merged_change(tmp_path, monkeypatch):
    base, corpus = imported("t5", tmp_path), write(tmp_path / "pairs.tsv", translated(1000))
    monkeypatch.setattr(Validator, "is_best", lambda self, record: True)
    name, changes = "decoder.layers.0.feed_forward.inner.weight", []
    for bound in (1e-12, 1e6):
        monkeypatch.setattr(forgetting, "MOST_DRIFT_FOR_A_DOMAIN", bound)
        tune(corpus, tmp_path / str(bound), base, 8, forget=False, settings={"validations": 1, "lora_rank": 4})
        changes.append(read_weights(tmp_path / str(bound))[name] - read_weights(base)[name])
    assert np.linalg.norm(2 * changes[0] - changes[1]) < 1e-3 * np.linalg.norm(changes[1])


@pytest.mark.parametrize("natively", [True, False])
def test_a_wide_imported_model_learns_by_adapters_on_either_backend(natively, tmp_path):
    save_pretrained("bart", tmp_path / "theirs", d_model=256)
    base = dragoman.import_model(tmp_path / "theirs", out=tmp_path / "base").folder
    corpus = write(tmp_path / "pairs.tsv", [*zip(SENTENCES, TARGETS, strict=True), ("a kite", "Öl")] * 3)
    with builds.using(builds.path() if natively else builds.PYTORCH):
        tune(corpus, tmp_path / "tuned", base, 8, dev=corpus, settings={"validations": 1})
    recipe = read_config(tmp_path / "tuned").training["settings"]
    assert (recipe["lora_rank"], recipe["optimizer"], recipe["freeze_embeddings"]) == (16, "muon", True)
    first, *_, last = records(tmp_path / "tuned")
    assert last["dev_loss"] < 0.95 * first["dev_loss"]
    old, new, name = read_weights(base), read_weights(tmp_path / "tuned"), "decoder.layers.0.feed_forward.inner.weight"
    assert 0 < np.linalg.matrix_rank(new[name] - old[name], tol=1e-4) <= 16


@pytest.mark.parametrize("kind", ["t5", "marian"])
def test_letters_that_the_original_normalised_away_are_written_as_the_targets_have_them(kind, tmp_path):
    targets = ["tʰe 2 m²", "rot，blau…", "Boot\u200cs"]
    old = read_tokenizer(imported(kind, tmp_path))
    assert old.decode(old.encode_targets(["ｒot"])) == ["rot"]
    new, _ = old.adapted(["red"], targets)
    assert new.decode(new.encode_targets([*targets, "ｒot\u00a0rot"])) == [*targets, "rot rot"]


def test_the_prefix_stays_and_the_new_targets_set_the_lengths(tmp_path):
    generation = {"min_length": 30, "max_length": 60, "num_beams": 2, "no_repeat_ngram_size": 2, "length_penalty": 2.0}
    base = imported("t5", tmp_path, generation, "say: ")
    for name, target, no_repeat in (("plain", "rot", 2), ("repeats", "rot rot rot", 0)):
        tune(write(tmp_path / "pairs.tsv", [(s, target) for s in SENTENCES]), tmp_path / name, base, 1)
        config = read_config(tmp_path / name)
        assert (config.prefix, config.search) == ("say: ", GenerationConfig(beam=2, no_repeat=no_repeat))


@pytest.mark.parametrize("kind", ["ours", "t5"])
def test_a_stopped_run_resumes_exactly_and_without_the_base_model(kind, base, tmp_path, monkeypatch):
    copy = shutil.copytree(base, tmp_path / "base") if kind == "ours" else imported(kind, tmp_path, prefix="say: ")
    corpus = write(tmp_path / "pairs.tsv", translated(150, words=SWAPPED))
    monkeypatch.setattr(f"{train.__module__}.TINY", {"dropout": 0.1, "learning_rate": 0.02, "validations": 1})
    train(corpus, tmp_path / "whole", from_model=copy)
    interrupted(corpus, tmp_path / "parts", 8, from_model=copy)
    shutil.rmtree(copy)
    train(corpus, tmp_path / "parts", from_model=copy, resume=True)
    assert weights(tmp_path / "whole") == weights(tmp_path / "parts")
    curves = [[(r.get("dev_loss"), r.get("change_kept")) for r in records(tmp_path / n)] for n in ("whole", "parts")]
    assert curves[0] == curves[1]
    np.testing.assert_equal(*(read_checkpoint(tmp_path / name).arrays for name in ("whole", "parts")))
    assert 0 < curves[0][-1][1] < 1
    whole, parts = (read_config(tmp_path / name) for name in ("whole", "parts"))
    assert (whole.search, whole.prefix, whole.length_ratio) == (parts.search, parts.prefix, parts.length_ratio)


def test_a_header_in_the_other_order_is_read_in_the_models_direction(base, tmp_path):
    pairs = [("de", "en"), ("rot", "red"), ("blau", "blue"), ("Hund", "dog")]
    tune(write(tmp_path / "pairs.tsv", pairs), tmp_path / "tuned", base, 1)
    assert read_config(tmp_path / "tuned").langs == ("en", "de")
    assert dragoman.load(tmp_path / "tuned").translate("red") == "rot"


def test_the_models_languages_are_picked_from_more_columns_unless_they_are_not_there(base, tmp_path):
    for header, langs in (("fr\ten\tde", ("en", "de")), ("fr\ten\tes", ("fr", "en"))):
        (tmp_path / "pairs.tsv").write_text(f"{header}\nrouge\tred\trot\nbleu\tblue\tblau\nchien\tdog\tHund\n")
        assert read_config(tune(tmp_path / "pairs.tsv", tmp_path / langs[0], base, 1).folder).langs == langs


def test_what_fine_tuning_cannot_do_is_refused(base, tmp_path):
    corpus = write_pairs(tmp_path / "pairs.tsv", 50)
    for options, message in (
        ({"settings": {"d_model": 64}}, "has d_model 32, which fine-tuning cannot change"),
        ({"preset": "rnn"}, "architecture"),
        ({"task": "summary"}, "translation or other"),
    ):
        with pytest.raises(DragomanError, match=message):
            tune(corpus, tmp_path / "tuned", base, **options)
    with pytest.raises(DragomanError, match="no model folder"):
        tune(corpus, tmp_path / "tuned", "google-t5/t5-small")
    with pytest.raises(DragomanError, match="already holds"):
        tune(corpus, base, base)
    with pytest.raises(DragomanError, match="began without --from"):
        tune(corpus, base, base, 500, resume=True, forget=False)
    with pytest.raises(DragomanError, match="--forget is for fine-tuning"):
        tune(corpus, tmp_path / "tuned", None)
    assert not (tmp_path / "tuned").exists()
    tune(corpus, tmp_path / "tuned", base, 1)
    with pytest.raises(DragomanError, match="began from model"):
        tune(corpus, tmp_path / "tuned", tmp_path / "another", 2, resume=True)


def test_task_other_is_stored_and_inherited_and_takes_a_text_whole(tmp_path):
    corpus = write(tmp_path / "pairs.tsv", [(f"story {n} " * 150, "yes") for n in range(12)])
    assert train(corpus, tmp_path / "first", task="other", steps=30).dev_wer == 0
    tune(corpus, tmp_path / "second", tmp_path / "first", 1)
    assert json.loads((tmp_path / "second" / "config.json").read_text())["task"] == "other"
    model = dragoman.load(tmp_path / "second")
    assert model.translate("story 1\nstory 2") == "yes"
    assert model.score(["story 1\r\nstory 2"], ["yes"]) == model.score(["story 1 story 2"], ["yes"])
    scores = dragoman.evaluate(model, write(tmp_path / "test.tsv", [("story 1", "yes"), ("story 1 " * 2000, "yes")]))
    assert scores.exact_match == 50
    assert "Longer than 1024 tokens, and so answered with nothing: pair 2." in scores.notes


@pytest.mark.parametrize(("kind", "score"), [("t5", -8.704), ("marian", -30.124)])
def test_a_run_in_format_2_translates_and_goes_on_from_where_it_was(kind, score, tmp_path):
    """Users hold runs like these. If this fails, mend the reader and leave the folders as they are."""
    out = shutil.copytree(Path(__file__).parents[1] / "data" / f"run-v2-{kind}", tmp_path / "run")
    assert load(out).score("go on", "nein!")[0].log_probability == pytest.approx(score, abs=0.01)
    corpus = write(tmp_path / "pairs.tsv", list(zip(SENTENCES, TARGETS, strict=True)) * 4)
    assert dragoman.train(corpus, dev=corpus, out=out, steps=151, resume=True, threads=1).steps == 151
    assert dragoman.load(out).translate(SENTENCES) == TARGETS


def test_a_run_in_format_4_with_a_model_in_format_3_opens_whole_and_goes_on(tmp_path):
    """Users hold runs like this. If this fails, mend the reader and leave the folder as it is."""
    out = shutil.copytree(Path(__file__).parents[1] / "data" / "run-v4-anchored", tmp_path / "run")
    before, model = read_checkpoint(out), dragoman.load(out)
    assert (before.inherited.anchored, "start" in before.arrays, before.lexicon) == (True, True, model.config.lexicon)
    assert (before.lexicon.closed, before.lexicon.unlisted(["katze", "gans"])) == (True, ["gans"])
    assert model.translate("old owl") == "alt Eule"
    corpus = write_pairs(tmp_path / "pairs.tsv", 300, seed=1)
    assert dragoman.train(corpus, out=out, steps=12, resume=True, threads=1).steps == 12
    assert dragoman.load(out).config.lexicon == before.lexicon


def test_training_stores_a_lexicon_that_fine_tuning_adds_to(tmp_path):
    base = Path(__file__).parents[1] / "data" / "run-v4-anchored"
    corpus = write(tmp_path / "pairs.tsv", [(f"red {word}", "rot Ente") for word in ("dog", "cat", "owl")] * 9)
    dragoman.train(corpus, out=tmp_path / "tuned", from_model=base, steps=2, forget=True, threads=1)
    lexicon = dragoman.load(tmp_path / "tuned").config.lexicon
    assert [lexicon.has("target", word) for word in ("ente", "katze", "gans")] == [True, True, False]
    (tmp_path / "tuned" / "lexicon.json").write_text("{}")
    with pytest.raises(DragomanError, match=r"damaged: lexicon\.json"):
        dragoman.load(tmp_path / "tuned")
