"""An edit to the model's code is trained and translated with, whatever fast path would go round it."""

import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.nn import functional

import dragoman
from dragoman import DragomanError, accelerate, edits, nn
from dragoman.engines.native_engine import NativeEngine
from dragoman.engines.torch_engine import TorchEngine
from dragoman.kernels import builds
from dragoman.nn import transformer, variants
from dragoman.storage.folder import FINGERPRINT
from dragoman.storage.weights import read_weights
from dragoman.training import criterion
from tests.support.fakes import SENTENCES, load, perturbed_model, random_model

pytestmark = pytest.mark.skipif(builds.path() == builds.PYTORCH, reason="there are no kernels to go round the modules")

SMALL = {"encoder_layers": 1, "decoder_layers": 1, "dropout": 0.0}
SOURCES, INPUTS = [[5, 8, 6, 2], [7, 2]], [[1, 4, 9], [1, 5, 3, 3, 8]]


def after(owner, name, change):
    """An edit that changes what a function returns."""

    def edit(patch):
        original = getattr(owner, name)
        patch.setattr(owner, name, lambda *args, **keywords: change(original(*args, **keywords)))

    return edit


class Gained(nn.FeedForward):
    def __init__(self, d_model, *args, **keywords):
        super().__init__(d_model, *args, **keywords)
        self.gain = torch.nn.Parameter(torch.full((d_model,), 2.0))

    def forward(self, x):
        return super().forward(x) * self.gain


def window(q, k, v, mask=None, attention=nn.attention, **keywords):
    near = (torch.arange(q.shape[-2])[:, None] - torch.arange(k.shape[-2])).abs() < 100
    return attention(q, k, v, near if mask is None else mask & near, **keywords)


EDITS = {
    "feed-forward": after(nn.FeedForward, "forward", lambda y: 2 * y),
    "by a hundredth": after(nn.FeedForward, "forward", lambda y: 1.01 * y),
    "along the sentence": after(nn.FeedForward, "forward", lambda y: y.cumsum(-2)),
    "a subclass": lambda patch: patch.setattr(transformer, "FeedForward", Gained),
    "norm": after(nn.LayerNorm, "forward", torch.tanh),
    "linear": after(torch.nn.Linear, "forward", lambda y: y + 0.1),
    "residual": after(nn.Residual, "forward", lambda y: y / 2),
    "attention": after(transformer, "attention", lambda y: (y[0] / 2, y[1])),
    "score": after(nn.ScaledDotScore, "forward", lambda y: 3 * y),
    "heads": after(transformer.Heads, "forward", lambda y: (y[0].tanh(), y[1])),
    "multi-head": after(nn.MultiHeadAttention, "forward", lambda y: (-y[0], y[1])),
    "with its weights": after(nn.MultiHeadAttention, "forward", lambda y: (y[0] * y[1][..., 0].mean(-2)[..., None], 0)),
    "layer": after(nn.DecoderLayer, "forward", lambda y: y.flip(-1)),
    "stack": after(nn.Encoder, "forward", lambda y: -y),
    "embedding": after(nn.Embedding, "forward", lambda y: y / 2),
    "positions": after(nn.PositionalEncoding, "forward", torch.tanh),
    "generator": after(nn.Generator, "forward", lambda y: y / 2),
    "model": after(nn.Transformer, "forward", lambda y: y / 2),
}


def by_blocks(model, source, inputs):
    """One pair, through the blocks as they are used alone."""
    x, y = (model.positions(model.source_embedding(torch.tensor([ids]))) for ids in (source, inputs))
    return model.generator(model.decoder(y, model.encoder(x)))[0]


def test_the_checksums_are_those_of_the_source():
    """After a change to nn/ and its mirrors, run `python -m dragoman.edits`, and then these tests."""
    assert edits.edited_names() == set()


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_is_trained_and_decoded_with(name, monkeypatch):
    EDITS[name](monkeypatch)
    model = perturbed_model(**SMALL).train()
    source, inputs, labels = nn.Packed.of(SOURCES), nn.Packed.of(INPUTS), torch.arange(8)
    logits = torch.cat([by_blocks(model, *pair) for pair in zip(SOURCES, INPUTS, strict=True)])
    logits = logits / 2 if name == "model" else logits
    wanted = functional.cross_entropy(logits, labels, label_smoothing=0.1)
    fast = accelerate(model)
    with builds.using("portable"):
        found = criterion.loss(fast, source, inputs, labels, 0.1)
        gradients = [torch.autograd.grad(loss, list(model.parameters())) for loss in (found, wanted)]
    torch.testing.assert_close([found, gradients[0]], [wanted, gradients[1]], atol=1e-4, rtol=1e-3)
    with torch.no_grad():
        state = fast.eval().start(source)
        steps = [state.step(tokens.contiguous()) for tokens in inputs.layout.pad(inputs.values).T]
    torch.testing.assert_close(inputs.layout.unpad(torch.stack(steps, 1)), logits, atol=1e-4, rtol=1e-3)


FEED_FORWARD = ["encoder.layers.feed_forward", "decoder.layers.feed_forward"]
HEADS = [f"{name}_attention.heads" for name in ("encoder.layers.self", "decoder.layers.self", "decoder.layers.cross")]


def dropped_twice(self, x, sublayer):
    return self.norm(x + self.dropout(self.dropout(sublayer(x))))


@pytest.mark.parametrize(
    ("edit", "plain"),
    [
        (after(nn.FeedForward, "__init__", lambda y: y), []),
        (after(nn.ScaledDotScore, "forward", lambda y: y.clamp(-50, 50)), HEADS),
        (after(transformer, "concat_heads", lambda y: y.flip(-1)), [name.removesuffix(".heads") for name in HEADS]),
        (after(functional, "relu", lambda y: y.clamp(max=6)), FEED_FORWARD),
        (after(functional, "relu", lambda y: y.detach() / 2 + y / 2), FEED_FORWARD),
        (EDITS["embedding"], ["source_embedding"]),
        (EDITS["feed-forward"], FEED_FORWARD),
        (after(nn.EncoderLayer, "forward", lambda y: y if random.random() < 0.99 else 0 * y), ["encoder.layers"]),
        (lambda patch: patch.setattr(transformer, "attention", window), HEADS),
        (
            lambda patch: patch.setattr(nn.Residual, "forward", dropped_twice),
            ["encoder.layers.residuals", "decoder.layers.residuals"],
        ),
        (after(nn.Transformer, "encode", torch.tanh), ["Transformer.encode"]),
        (after(nn.LabelSmoothing, "forward", lambda y: 2 * y), ["the loss"]),
        (EDITS["generator"], ["generator", "the loss"]),
    ],
)
def test_only_the_parts_that_would_compute_something_else_stay_plain(edit, plain, monkeypatch):
    edit(monkeypatch)
    model = nn.Transformer(nn.ModelSettings(vocab_size=30, encoder_layers=1, decoder_layers=1))
    before = [{name: t.clone() for name, t in model.state_dict().items()}, torch.get_rng_state()], random.getstate()
    fast = accelerate(model)
    assert fast.plain_parts() == plain
    torch.testing.assert_close([dict(model.state_dict()), torch.get_rng_state()], before[0], atol=0, rtol=0)
    assert random.getstate() == before[1]
    assert all(module.training for module in fast.modules())


@pytest.mark.parametrize(("edit", "plain"), [("embedding", "RNN.hidden_states"), ("score", "attention")])
def test_an_edit_reaches_the_rnn(edit, plain, monkeypatch):
    EDITS[edit](monkeypatch)
    assert accelerate(perturbed_model(architecture="rnn", encoder_layers=1, decoder_layers=1)).plain_parts() == [plain]


@pytest.mark.parametrize(
    ("edit", "settings"),
    [
        *((EDITS[name], {}) for name in ("feed-forward", "norm", "attention", "embedding", "generator")),
        (lambda patch: patch.setitem(variants.ACTIVATIONS, "gelu", torch.nn.Tanh), {"activation": "gelu"}),
    ],
)
def test_the_native_engine_steps_aside_for_an_edit(edit, settings, tmp_path, monkeypatch, caplog):
    random_model(tmp_path, **settings)
    [unedited] = load(tmp_path).score("go on", "the red kite")
    edit(monkeypatch)
    model = dragoman.load(tmp_path)
    assert isinstance(model.engine, TorchEngine)
    assert ["plain path" in message for message in caplog.messages] == [True]
    assert model.score("go on", "the red kite")[0].log_probability != pytest.approx(unedited.log_probability, abs=0.01)
    with pytest.raises(DragomanError, match="has been edited"):
        dragoman.load(tmp_path, engine="native")


def test_an_edit_that_small_inputs_never_meet_is_run_all_the_same(tmp_path, monkeypatch):
    random_model(tmp_path)
    after(nn.ScaledDotScore, "forward", lambda y: y.clamp(-1000, 1000))(monkeypatch)
    assert isinstance(dragoman.load(tmp_path).engine, TorchEngine)


def train(folder):
    (folder.parent / "pairs.tsv").write_text("".join(f"{text}\t{text.upper()}\n" for text in SENTENCES))
    settings = {"d_model": 128, "encoder_layers": 1, "decoder_layers": 1, "positions": "sinusoidal"}
    dragoman.train(folder.parent / "pairs.tsv", out=folder, steps=6, seed=1, threads=1, settings=settings)
    return read_weights(folder)


def test_a_run_keeps_an_edit_and_its_model_needs_it(tmp_path, capsys):
    stock = train(tmp_path / "stock")
    with pytest.MonkeyPatch.context() as patch:
        after(nn.FeedForward, "__init__", lambda y: y)(patch)
        same = train(tmp_path / "same")
        assert "plain path" not in capsys.readouterr().err
        EDITS["feed-forward"](patch)
        edited = train(tmp_path / "edited")
        assert capsys.readouterr().err.count("plain path") == 1
        assert isinstance(dragoman.load(tmp_path / "edited").engine, TorchEngine)
    assert FINGERPRINT not in stock
    assert all((same[name] == stock[name]).all() for name in stock)
    assert not all((edited[name] == stock[name]).all() for name in stock)
    assert isinstance(dragoman.load(tmp_path / "same").engine, NativeEngine)
    for engine in ("auto", "native", "torch"):
        with pytest.raises(DragomanError, match="was trained with edits"):
            dragoman.load(tmp_path / "edited", engine=engine)
    with pytest.raises(DragomanError, match="was trained with edits"):
        dragoman.train(tmp_path / "pairs.tsv", out=tmp_path / "edited", steps=8, resume=True, quiet=True)


COPY = """
import sys
# An editable install finds the package by a finder of its own.
sys.meta_path.sort(key=lambda finder: getattr(finder, "__name__", "") != "PathFinder")
import dragoman.kernels
dragoman.kernels.__path__ += sys.argv.pop().split(":")
from dragoman.cli import main
main()
"""


def test_an_edit_in_the_source_file_reaches_the_command(tmp_path, monkeypatch):
    random_model(tmp_path / "model")
    (tmp_path / "pairs.tsv").write_text("go on\tthe red kite\n")
    file = shutil.copytree(Path(dragoman.__file__).parent, tmp_path / "dragoman") / "nn/transformer.py"
    file.write_text(
        file.read_text("utf-8").replace("return self.output(self.dropout(", "return 2 * self.output(self.dropout(")
    )
    command = [sys.executable, "-c", COPY, "score", "model", "pairs.tsv", "--json", ":".join(dragoman.kernels.__path__)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stderr.count("plain path") == 1
    EDITS["feed-forward"](monkeypatch)
    [wanted] = dragoman.load(tmp_path / "model", engine="torch").score("go on", "the red kite")
    assert json.loads(done.stdout)["log_probability"] == pytest.approx(wanted.log_probability, abs=1e-3)


def test_export_does_not_drop_an_edit(tmp_path, monkeypatch):
    random_model(tmp_path / "model")
    EDITS["by a hundredth"](monkeypatch)
    with pytest.raises(DragomanError, match="has been edited"):
        dragoman.export(tmp_path / "model", to="ctranslate2", out=tmp_path / "out")
