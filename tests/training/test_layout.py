"""Who gets T5's layout and who the paper's, and that a model trained with the default goes everywhere."""

import pytest

import dragoman
from dragoman import nn
from dragoman.config.presets import PRESETS, preset_settings
from dragoman.config.settings import ModelSettings
from dragoman.corpus import Corpus
from dragoman.storage.folder import read_config
from dragoman.training.budget import Budget
from dragoman.training.plan import make_plan
from tests.support.runs import corpus, no_pictures, out, train, write_pairs  # noqa: F401

T5 = {"positions": "relative", "norm": "pre", "norm_type": "rms", "biases": False, "gated": True, "activation": "gelu"}
PAPER = {name: getattr(ModelSettings, name) for name in T5}
PAIRS = Corpus(["a dog runs across the green field"] * 100, ["ein Hund rennt über die Wiese"] * 100)


def layout_of(model):
    return {name: getattr(model, name) for name in T5}


def planned(settings, task="translation"):
    return layout_of(make_plan(PAIRS, Budget(100, "steps"), None, settings, task).model)


@pytest.mark.parametrize("settings", [{}, {"positions": "relative"}, {"d_model": 64, "optimizer": "adam"}], ids=str)
def test_a_translator_gets_t5s(settings):
    assert planned(settings) == T5


def test_another_task_with_long_answers_gets_the_papers():
    assert planned({}, "other") == PAPER


@pytest.mark.parametrize(
    "settings",
    [
        *({"positions": value} for value in ("sinusoidal", "learned")),
        *({"norm": value} for value in ("post", "pre")),
        *({"norm_type": value} for value in ("layer", "rms")),
        *({"biases": value} for value in (True, False)),
        {"sinusoids": "tensor2tensor"},
        {"position_offset": 2},
        {"embedding_norm": False},
        {"score": "additive"},
        {"decoder": "ssru"},
        {"positions": "relative", "norm": "post"},
        *map(preset_settings, PRESETS),
    ],
    ids=lambda settings: ",".join(f"{name}={value}" for name, value in settings.items())[:40],
)
def test_a_setting_that_speaks_of_another_layout_changes_the_papers_and_nothing_else(settings):
    assert planned(settings) == {name: settings.get(name, value) for name, value in PAPER.items()}


@pytest.mark.parametrize("settings", [{"gated": False}, {"gated": True}, {"activation": "swish"}], ids=str)
def test_a_feed_forward_of_the_users_leaves_the_rest_as_t5s(settings):
    assert planned(settings) == T5 | {"gated": False, "activation": "relu"} | settings


@pytest.mark.parametrize("settings", [{}, {"positions": "relative"}], ids=str)
@pytest.mark.parametrize("code", ["own", "edited"])
def test_code_of_the_users_gets_the_papers_and_is_told(corpus, out, code, settings, monkeypatch, capsys):  # noqa: F811
    if code == "edited":
        forward = nn.FeedForward.forward
        monkeypatch.setattr(nn.FeedForward, "forward", lambda self, x: 2 * forward(self, x))
    train(corpus, out, settings, steps=1, model=nn.Transformer if code == "own" else None)
    assert layout_of(read_config(out).model) == PAPER | settings
    assert "the paper's layout" in capsys.readouterr().err


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("default")
    train(write_pairs(folder / "pairs.tsv", 600), folder / "model", {"validations": 1}, steps=150, langs=["en", "de"])
    assert layout_of(read_config(folder / "model").model) == T5
    return folder / "model"


@pytest.mark.parametrize("to", ["ctranslate2", "huggingface", "argos", "dragoman"])
def test_the_default_model_translates_the_same_in_every_export(trained, to, tmp_path):
    texts = ["red cat", "big old dog", "blue owl"]
    assert dragoman.load(trained).translate(texts) == ["rot Katze", "groß alt Hund", "blau Eule"]
    (tmp_path / "lines.txt").write_text("\n".join(texts))
    name = {"argos": "en-de.argosmodel", "dragoman": "en-de.dragoman"}.get(to, to)
    result = dragoman.export(trained, to=to, out=tmp_path / name, check=tmp_path / "lines.txt", threads=1)
    assert result.same == result.lines == len(texts)
