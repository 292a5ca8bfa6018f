"""The trainer: what its steps learn, and what a run survives."""

import math

import pytest
import torch

import dragoman
from dragoman import DragomanError
from dragoman.config.presets import PRESETS, preset_settings
from dragoman.config.settings import TrainingSettings
from dragoman.corpus import Corpus
from dragoman.kernels import builds
from dragoman.storage.folder import read_config
from dragoman.text.tokenizer import BOS
from dragoman.training import trainer
from dragoman.training.batches import CPU
from dragoman.training.budget import Budget
from dragoman.training.checkpoint import read_checkpoint
from dragoman.training.model import new_model, reseed
from dragoman.training.plan import make_plan
from dragoman.training.trainer import Trainer
from tests.support.fakes import SENTENCES, VOCABULARY, perturbed_model
from tests.support.runs import (  # noqa: F401
    at_step,
    corpus,
    loss_and_gradient,
    no_pictures,
    out,
    random_batch,
    records,
    spoil_losses,
    train,
    weights,
)

# ruff: noqa: F811


@pytest.mark.parametrize("path", builds.paths())
def test_every_path_learns_to_translate(corpus, out, path, monkeypatch):
    monkeypatch.setenv(builds.SWITCH, path)
    result = train(corpus, out, {"dropout": 0.0}, steps=200)
    assert result.steps == 200
    assert result.dev_chrf > 90
    assert dragoman.load(out).translate(["old owl", "big red cat"]) == ["alt Eule", "groß rot Katze"]


def test_the_default_8_bit_training_converges(corpus, out, monkeypatch):
    if not builds.path().startswith("avx"):
        pytest.skip("these kernels have no 8-bit products")
    products = set()
    for name in ("stack", "packed_weight"):  # the layers, and the loss

        def noted(*arguments, name=name, kernel=getattr(builds.kernels(), name)):  # noqa: B008
            [int8] = [each for each in arguments if isinstance(each, bool)]
            products.add((name, int8))
            return kernel(*arguments)

        monkeypatch.setattr(builds.kernels(), name, noted)
    assert train(corpus, out, {"d_model": 96, "dropout": 0.0}, steps=150).dev_chrf > 90
    assert products - {("packed_weight", False)} == {("stack", True), ("packed_weight", True)}  # but for the dev loss
    assert read_config(out).training["precision"] == "int8"
    assert dragoman.load(out).translate(["old owl", "big red cat"]) == ["alt Eule", "groß rot Katze"]


@pytest.mark.parametrize("path", builds.paths())
def test_the_precision_is_that_which_the_kernels_really_use(path, monkeypatch):
    """Two settings give other gradients just when they are said to differ."""
    monkeypatch.setenv(builds.SWITCH, path)
    batch, found = random_batch([(9, 7), (3, 8)]), []
    for precision in ("int8", "16bit"):
        said = Trainer(perturbed_model(), TrainingSettings(precision=precision), 1).precision
        found.append((said, loss_and_gradient(perturbed_model(), batch, precision=precision)[1]))
    (said, gradient), (other, other_gradient) = found
    assert (said == other) == torch.equal(gradient, other_gradient)


@pytest.mark.parametrize("norm", ["post", "pre"])
def test_the_papers_recipe_learns_too(corpus, out, norm):
    paper = {"optimizer": "adam", "schedule": "paper", "norm": norm, "tie_embeddings": False, "dropout": 0.0}
    assert train(corpus, out, paper, steps=400).dev_chrf > 80


@pytest.mark.parametrize(
    "settings",
    [
        {"architecture": "rnn", "score": "additive"},
        {"architecture": "rnn", "cell": "lstm", "context": "every_step"},
        {"architecture": "rnn", "context": "first_state", "scheduled_sampling": 0.25},
        {"scheduled_sampling": 0.25, "score": "bilinear", "attention_dropout": 0.1},
    ],
    ids=str,
)
def test_the_other_models_and_scheduled_sampling_learn_too(corpus, out, settings):
    assert train(corpus, out, {"dropout": 0.0, **settings}, steps=200).dev_chrf > 80
    assert dragoman.load(out).translate("old owl") == "alt Eule"


@pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.slow] * (n == "big")) for n in PRESETS])
def test_a_preset_takes_a_step_that_lowers_its_loss(name):
    settings = preset_settings(name) | {"vocab_size": VOCABULARY}
    plan = make_plan(Corpus(SENTENCES, SENTENCES), Budget(10, "steps"), None, settings)
    learning, batch = Trainer(new_model(plan.model, 1), plan.training, 1), random_batch([(9, 7), (3, 8)])
    learning.model.eval()
    first, second = (learning.step(number, batch, 0) for number in (5, 6))
    assert second < first < 3 * math.log(VOCABULARY)


@pytest.mark.parametrize("architecture", ["transformer", "rnn"])
@pytest.mark.parametrize("count", [2, 3, 50])
def test_uneven_parts_give_the_loss_and_gradient_of_the_whole(architecture, count):
    batch = random_batch([(9, 1), (2, 12), (1, 1), (7, 3), (3, 8)])
    (loss, gradient), (in_parts, summed) = (
        loss_and_gradient(perturbed_model(architecture=architecture, dropout=0), batch, accumulation=n)
        for n in (1, count)
    )
    assert in_parts == pytest.approx(loss, rel=1e-3)
    assert (summed - gradient).norm() < 0.02 * gradient.norm()  # the kernels round to 16 bits


def test_each_part_of_each_step_has_its_own_random_numbers():
    drawn = set()
    for step in range(4):
        for part in range(4):
            reseed(CPU, 1, step, part)
            drawn.add(torch.rand(()).item())
    assert len(drawn) == 16


def test_scheduled_sampling_rises_from_nothing_to_its_setting(corpus, out, monkeypatch):
    chances = []
    monkeypatch.setattr(trainer, "scheduled_sampling", lambda m, s, inputs, chance: (chances.append(chance), inputs)[1])
    train(corpus, out, {"scheduled_sampling": 0.4})
    assert chances == pytest.approx([0.02 * step for step in range(20)])


def test_scheduled_sampling_draws_from_the_language_of_the_step(corpus, out, monkeypatch):
    labels_allowed, mix = [], trainer.scheduled_sampling

    def noted(model, source, inputs, share):
        labels_allowed.append(bool(model.generator.allowed[inputs.values[inputs.values != BOS]].all()))
        return mix(model, source, inputs, share)

    monkeypatch.setattr(trainer, "scheduled_sampling", noted)
    train(corpus, out, {"both_ways": 0.9, "scheduled_sampling": 0.5}, steps=4)
    assert labels_allowed == [True] * 4


@pytest.mark.parametrize("threads", [1, 2])
def test_the_seed_alone_decides_the_weights(corpus, tmp_path, threads):
    for name, seed in (("a", 5), ("b", 5), ("c", 6)):
        torch.seed()
        state = torch.get_rng_state()
        train(corpus, tmp_path / name, epochs=1, seed=seed, threads=threads)
        assert torch.equal(torch.get_rng_state(), state)
    assert weights(tmp_path / "a") == weights(tmp_path / "b") != weights(tmp_path / "c")


def test_a_device_out_of_memory_gets_a_message(corpus, out, monkeypatch):
    def fail():
        raise torch.OutOfMemoryError

    at_step(monkeypatch, 2, fail)
    with pytest.raises(DragomanError, match=r"out of memory.*batch_tokens"):
        train(corpus, out)


def test_one_nan_loss_is_skipped(corpus, out, monkeypatch, capsys):
    spoil_losses(monkeypatch, lambda step: step == 5)
    assert train(corpus, out).steps == 20
    assert "Skipped step 5" in capsys.readouterr().err
    assert read_checkpoint(out).arrays["updates"] == 19
    assert [record["step"] for record in records(out) if record["loss"] is None] == [5]


def test_lasting_nan_losses_stop_the_run_and_keep_the_last_good_model(corpus, out, monkeypatch):
    spoil_losses(monkeypatch, lambda step: step >= 5)
    with pytest.raises(DragomanError, match=r"diverged: by step 14 .* last good model is in"):
        train(corpus, out, steps=100)
    assert isinstance(dragoman.load(out).translate("red"), str)
