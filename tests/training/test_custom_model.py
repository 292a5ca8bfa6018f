"""`train(model=build)`: a user's own model trains, resumes and is fine-tuned; a wrong one is refused early."""

import shutil

import numpy as np
import pytest
import torch
from torch import nn

import dragoman
from dragoman import DragomanError
from dragoman.config.settings import ModelSettings
from dragoman.nn import Transformer
from dragoman.storage.folder import read_config
from dragoman.storage.weights import read_weights
from dragoman.text.bpe import BpeTokenizer
from dragoman.training.checkpoint import read_checkpoint
from tests.support.runs import (  # noqa: F401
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


class Normed(Transformer):
    """It has running statistics and frozen weights, which no optimizer holds."""

    def __init__(self, settings, scale=1.0):
        super().__init__(settings)
        self.scale, self.norm = scale, nn.BatchNorm1d(settings.d_model)
        self.encoder.layers[0].feed_forward.inner.requires_grad_(False)

    def hidden_states(self, source, inputs):
        return self.scale * self.norm(super().hidden_states(source, inputs))


class Adapted(Transformer):
    """All is frozen but an adapter, which at first changes nothing."""

    def __init__(self, settings):
        super().__init__(settings)
        self.requires_grad_(False)
        self.adapter = nn.Linear(settings.d_model, settings.d_model, bias=False)
        nn.init.zeros_(self.adapter.weight)

    def hidden_states(self, source, inputs):
        x = super().hidden_states(source, inputs)
        return x + self.adapter(x)


def with_tanh(settings):
    model = Transformer(settings)
    model.encoder.layers[0].feed_forward.activation = nn.Tanh()
    return model


@pytest.fixture(scope="module")
def bases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bases")
    pairs = write_pairs(folder / "pairs.tsv", 600)
    train(pairs, folder / "stock", {"dropout": 0.0}, steps=150)
    train(pairs, folder / "custom", steps=40, model=Normed)
    return folder


def tune(corpus, out, base, **options):
    return train(corpus, out, {"learning_rate": 0.02, "muon_rate": 0.02}, from_model=base, **options)


def test_a_custom_model_learns_and_opens_only_with_its_function(corpus, out, capsys):
    assert train(corpus, out, {"dropout": 0.0}, steps=200, model=with_tanh).dev_chrf > 90
    assert capsys.readouterr().err.count("plain path, which is slower: encoder.layers.feed_forward.") == 1
    assert read_config(out).custom
    assert dragoman.load(out, model=with_tanh).translate("old owl") == "alt Eule"
    with pytest.raises(DragomanError, match="model="):
        dragoman.load(out)


def test_a_quiet_run_does_not_name_the_plain_parts(corpus, out, capsys, caplog):
    train(corpus, out, steps=1, model=with_tanh, quiet=True)
    assert (capsys.readouterr().err, caplog.text) == ("", "")


def test_our_own_class_as_the_function_gives_our_own_weights(corpus, tmp_path, out):
    train(corpus, tmp_path / "stock", {"positions": "sinusoidal"})
    train(corpus, out, model=Transformer)
    np.testing.assert_equal(*(read_checkpoint(folder).arrays["weights"] for folder in (out, tmp_path / "stock")))


def test_frozen_weights_and_running_statistics_survive_a_resume(corpus, tmp_path, out):
    train(corpus, tmp_path / "whole", model=Normed)
    interrupted(corpus, out, 13, model=Normed)
    before = files_in(out)
    for build, message in (
        (None, "custom model.*model=build"),
        (Transformer, "another model"),
        (lambda settings: Normed(settings, scale=2.0), "another model"),
    ):
        with pytest.raises(DragomanError, match=message):
            train(corpus, out, resume=True, model=build)
        assert files_in(out) == before

    def drawn_otherwise(settings):
        torch.rand(1)
        return Normed(settings)

    train(corpus, out, resume=True, model=drawn_otherwise)
    assert weights(out) == weights(tmp_path / "whole")
    assert read_weights(out)["norm.num_batches_tracked"] == 20


def test_a_stock_run_does_not_go_on_with_a_function(corpus, out):
    interrupted(corpus, out, 2)
    with pytest.raises(DragomanError, match="began without model="):
        train(corpus, out, resume=True, model=Transformer)


def test_adapters_are_added_to_a_stock_base_whose_weights_stay(bases, corpus, out, capsys):
    result = tune(corpus, out, bases / "stock", model=Adapted, forget=True, dev=corpus)
    assert "1,024 parameters to train and" in capsys.readouterr().err
    assert result.dev_chrf_before > 90
    arrays, base = read_checkpoint(out).arrays, read_weights(bases / "stock")
    assert arrays["weights"].any()
    np.testing.assert_equal(arrays["untrained source_embedding.weight"], base["source_embedding.weight"])
    assert dragoman.load(out, model=Adapted).translate("old owl") == "alt Eule"


def test_a_table_that_the_base_ties_is_inherited_under_each_name(bases, corpus, out):
    def untied(settings):
        model = Transformer(settings)
        model.generator.weight = nn.Parameter(torch.zeros_like(model.generator.weight))
        return model

    assert tune(corpus, out, bases / "stock", model=untied, steps=1).dev_chrf_before > 90


def test_a_base_needs_a_function_that_has_its_weights(bases, corpus, out):
    def narrower(settings):
        model = Transformer(settings)
        model.encoder.layers[0].feed_forward = dragoman.nn.FeedForward(settings.d_model, 8)
        return model

    for base, build, message in (
        ("custom", None, "custom one.*model=build"),
        ("custom", Transformer, r"has the weights norm\.bias"),
        ("custom", lambda settings: Normed(settings, scale=2.0), "another model"),
        ("stock", narrower, r"has the weights encoder\.layers\.0\.feed_forward"),
    ):
        with pytest.raises(DragomanError, match=message):
            tune(corpus, out, bases / base, model=build)
        assert not out.exists()


def test_the_bound_on_forgetting_holds_running_statistics_too_and_resumes_exactly(bases, corpus, tmp_path, out):
    base = shutil.copytree(bases / "custom", tmp_path / "base")
    tune(corpus, tmp_path / "whole", base, model=Normed)
    interrupted(corpus, out, 8, settings={"learning_rate": 0.02, "muon_rate": 0.02}, from_model=base, model=Normed)
    shutil.rmtree(base)
    train(corpus, out, resume=True, model=Normed)
    np.testing.assert_equal(*(read_checkpoint(folder).arrays for folder in (out, tmp_path / "whole")))
    kept = [records(folder)[-1]["change_kept"] for folder in (out, tmp_path / "whole")]
    assert 0 < kept[0] == kept[1] < 1


def test_a_custom_model_translates_back(corpus, tmp_path, out, capsys):
    (text := tmp_path / "text.de").write_text("".join(f"Hund {'alt ' * n}Eule\n" for n in range(5, 9)))
    train(corpus, out, model=with_tanh, monolingual=text)
    assert "in round 3 of 3" in capsys.readouterr().err


def test_the_size_is_that_of_the_model_and_not_of_the_settings(corpus, out, capsys):
    def small(settings):
        return Transformer(ModelSettings(vocab_size=settings.vocab_size, d_model=16, d_ff=16))

    train(corpus, out, {"d_model": 8192, "d_ff": 65536, "encoder_layers": 100}, steps=1, model=small)
    settings = read_config(out).model
    count = sum(weight.numel() for weight in small(settings).parameters())
    assert f"Model: your own Transformer, {settings.vocab_size} pieces, {count:,} p" in capsys.readouterr().err
    assert isinstance(dragoman.load(out, model=small).translate("red"), str)


def changed(change):
    def build(settings):
        model = Normed(settings)
        change(model)
        return model

    return build


SHARED = nn.Linear(2, 2)


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        ("rotary", DragomanError, "must be a function"),
        (SHARED, DragomanError, "without calling it"),
        (lambda: None, DragomanError, "one argument"),
        (lambda settings: SHARED, DragomanError, "returned a Linear"),
        (changed(lambda model: model.requires_grad_(False)), DragomanError, "are frozen"),
        (changed(lambda model: model.add_module("shared", SHARED)), DragomanError, "same weights twice"),
        (changed(lambda model: model.register_buffer("b", torch.ones(1).double())), DragomanError, "cannot store"),
        (changed(lambda model: setattr(model, "scale", 5 * torch.rand(32))), DragomanError, "each time"),
        (changed(lambda model: setattr(model, "scale", torch.ones(5))), RuntimeError, "size of tensor"),
        (lambda settings: nn.Linear(10**6, 10**6, device="meta"), DragomanError, "GB of memory"),
    ],
)
def test_a_wrong_function_fails_before_the_vocabulary_is_learnt(corpus, out, monkeypatch, build, error, message):
    monkeypatch.delattr(BpeTokenizer, "learn")
    with pytest.raises(error, match=message):
        train(corpus, out, model=build)
    assert not out.exists()
