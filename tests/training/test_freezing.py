"""Frozen parts and adapters: what learns, what is saved, and how a run finds its frozen weights again."""

import os
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import dragoman
from dragoman import DragomanError
from dragoman.config.settings import ModelSettings, TrainingSettings
from dragoman.engines.torch_weights import restore_model
from dragoman.nn import LoRA, Transformer
from dragoman.storage.folder import OUTPUT_MASK, read_config, read_tokenizer, save_model
from dragoman.storage.weights import read_weights
from dragoman.training import cost, snapshot
from dragoman.training.budget import stopwatch
from dragoman.training.checkpoint import CHECKPOINT, read_checkpoint
from dragoman.training.fine_tuning import freezing
from dragoman.training.snapshot import Snapshots
from dragoman.training.trainer import Trainer
from dragoman.training.validation import Validator
from tests.support.fakes import VOCABULARY
from tests.support.runs import (  # noqa: F401
    at_step,
    files_in,
    interrupted,
    no_pictures,
    random_batch,
    records,
    train,
    weights,
    write_pairs,
)

SHAPE = {"encoder_layers": 2}
ADAPTED = SHAPE | {"lora_rank": 4, "freeze_embeddings": True, "frozen_layers": 1}
RECIPE = ADAPTED | {"optimizer": "adam", "learning_rate": 0.01}
FREEZES = st.fixed_dictionaries(
    {"lora_rank": st.integers(0, 3), "freeze_embeddings": st.booleans(), "frozen_layers": st.integers(0, 3)}
)
TIES = st.fixed_dictionaries({"tie_embeddings": st.booleans(), "tie_generator": st.booleans()})


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    train(write_pairs(folder / "pairs.tsv", 600), folder / "model", SHAPE | {"dropout": 0.0}, steps=100)
    return folder / "model"


@pytest.fixture
def base(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "base")


@pytest.fixture
def corpus(tmp_path):
    """With a letter that the base lacks."""
    path = write_pairs(tmp_path / "pairs.tsv", 300, seed=1)
    path.write_text(path.read_text(encoding="utf-8").replace("rot", "ŋ"), encoding="utf-8")
    return path


def tiny_model(**variants):
    torch.manual_seed(0)
    shape = {"vocab_size": VOCABULARY, "d_model": 8, "d_ff": 12, "heads": 2, "encoder_layers": 2, "decoder_layers": 1}
    return Transformer(ModelSettings(**shape, init="he", **variants)).eval()


@settings(max_examples=15)
@given(FREEZES, TIES, st.sampled_from(["learned", "relative"]), st.sampled_from([[], [4, VOCABULARY - 1]]))
def test_adapters_begin_as_nothing_all_learn_and_merge_into_the_same_function(recipe, ties, positions, new):
    model, batch = tiny_model(positions=positions, **ties), random_batch([(9, 12), (12, 7)])
    before = model(batch.source, batch.inputs)
    freezing.freeze(model, TrainingSettings(lora_scale=2.0, **recipe), new)
    torch.testing.assert_close(model(batch.source, batch.inputs), before)

    learning = [weight for weight in model.parameters() if weight.requires_grad]
    for weight in learning:
        weight.data += torch.randn_like(weight) / 4
    adapted = model(batch.source, batch.inputs)
    assert None not in torch.autograd.grad(adapted.sum(), learning, allow_unused=True)  # as several processes need
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(freezing, "_BLOCK", 30)
        merged = {name: np.concatenate(list(each.rows())) for name, each in freezing.merged_weights(model).items()}
    plain = restore_model("folder", model.settings, merged).eval()
    torch.testing.assert_close(plain(batch.source, batch.inputs), adapted, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("rank", [2, 8])
def test_a_step_of_adam_moves_a_matrix_as_far_with_an_adapter_as_without(rank):
    model, rate = tiny_model(), 1e-3
    freezing.freeze(model, TrainingSettings(lora_rank=rank, optimizer="adam"))
    adapters = [module for module in model.modules() if isinstance(module, LoRA)]
    for adapter in adapters:
        adapter.up.data += rate * torch.randn_like(adapter.up).sign()
    changes = torch.cat([(adapter.merged() - adapter.weight).flatten() for adapter in adapters])
    assert changes.square().mean().sqrt().item() == pytest.approx(rate, rel=0.15)


def test_no_gradient_enters_frozen_layers_even_for_new_rows():
    model, batch = tiny_model(positions="relative"), random_batch([(5, 5)])
    freezing.freeze(model, TrainingSettings(freeze_embeddings=True, frozen_layers=9), [4])
    assert not model.encode(batch.source.padded(), None).requires_grad


def test_the_result_is_an_ordinary_model_in_which_only_what_learns_has_changed(base, corpus, tmp_path):
    out, before = tmp_path / "tuned", files_in(base)
    result = train(corpus, out, RECIPE | {"dropout": 0.0}, from_model=base, forget=True, steps=80, dev=corpus)
    assert dragoman.load(out).translate("big red cat") == "groß ŋ Katze"
    old, new = read_weights(base), read_weights(out)
    changed = {name for name in old if not np.array_equal(old[name], new[name][: len(old[name])])}
    above = {name for name in old if name.startswith(("encoder.layers.1", "encoder.norm", "decoder"))}
    assert changed - {OUTPUT_MASK} == {name for name in above if ".relative.table" not in name}
    name = "decoder.layers.0.feed_forward.inner.weight"
    assert np.linalg.matrix_rank(new[name] - old[name], tol=1e-4) == 4
    assert files_in(base) == before
    assert (result.kept_start, [path.name for path in out.iterdir() if path.name.startswith(".")]) == (False, [])
    sizes = [sum(array.size for array in each.values()) for each in (read_checkpoint(out).arrays, new)]
    assert sizes[0] < sizes[1]  # with the optimizer's moments


def test_the_native_engine_validates_as_the_model_in_training_would(base, corpus, tmp_path, monkeypatch):
    options = {"settings": RECIPE, "from_model": base, "forget": True, "steps": 4}
    train(corpus, tmp_path / "native", **options)
    begin = Snapshots.__init__
    monkeypatch.setattr(Snapshots, "__init__", lambda self, *a: (begin(self, *a), setattr(self, "is_native", False))[0])
    train(corpus, tmp_path / "torch", **options)
    native, plain = ([r["dev_loss"] for r in records(tmp_path / n) if "dev_loss" in r] for n in ("native", "torch"))
    assert len(native) == 3
    assert native == pytest.approx(plain, rel=0.02)


@pytest.mark.parametrize("forget", [pytest.param(True, marks=pytest.mark.slow), False])
def test_a_run_resumes_exactly_from_its_base_wherever_that_is_and_from_no_other(base, corpus, tmp_path, forget):
    whole, parts, options = tmp_path / "whole", tmp_path / "parts", {"settings": RECIPE, "forget": forget}
    train(corpus, whole, from_model=base, **options)
    interrupted(corpus, parts, 5, from_model=base, **options)
    interrupted(corpus, parts, 12, resume=True, **options)  # which finds the base by itself
    stopped, moved = files_in(parts), base.rename(tmp_path / "moved")
    with pytest.raises(DragomanError, match=r"there is no .*base.*--from"):
        train(corpus, parts, resume=True, **options)
    other = read_weights(moved)
    other["encoder.layers.0.feed_forward.inner.weight"][3, 3] += 0.01
    save_model(base, read_config(moved), read_tokenizer(moved), other)
    with pytest.raises(DragomanError, match="base has other weights"):
        train(corpus, parts, resume=True, **options)
    assert files_in(parts) == stopped

    train(corpus, parts, from_model=moved, resume=True, **options)
    assert weights(parts) == weights(whole)
    np.testing.assert_equal(read_checkpoint(parts).arrays, read_checkpoint(whole).arrays)
    assert str(tmp_path).encode() not in (parts / CHECKPOINT).read_bytes()


def test_a_base_that_is_written_to_meanwhile_stops_the_run_but_one_that_is_removed_does_not(
    base, corpus, tmp_path, monkeypatch
):
    def overwrite():
        with (base / "model.safetensors").open("r+b") as file:
            file.write(weights(base))
        os.utime(base / "model.safetensors", ns=(0, 0))

    with pytest.MonkeyPatch.context() as patch:
        at_step(patch, 2, overwrite)
        with pytest.raises(DragomanError, match="was written to"):
            train(corpus, tmp_path / "tuned", RECIPE, from_model=base, steps=6)
    assert read_checkpoint(tmp_path / "tuned").progress.step == 0
    at_step(monkeypatch, 2, lambda: shutil.rmtree(base))
    assert train(corpus, tmp_path / "tuned", RECIPE, resume=True, steps=6).steps == 6


def test_a_large_base_gives_its_memory_back_and_learns_the_same(base, corpus, tmp_path, monkeypatch):
    options = {"settings": RECIPE, "from_model": base, "forget": True, "steps": 3}
    train(corpus, tmp_path / "small", **options)
    monkeypatch.setattr(snapshot, "_LARGE", 0)
    monkeypatch.setattr(Trainer, "_pack_frozen_weights", lambda self, run: None)
    train(corpus, tmp_path / "large", **options)
    np.testing.assert_equal(*(read_checkpoint(tmp_path / name).arrays for name in ("small", "large")))


@pytest.mark.parametrize(("seconds", "count"), [(0, 4), (6, 1)])
def test_slow_validations_give_way_to_steps(base, corpus, tmp_path, monkeypatch, seconds, count):
    now, evaluate, step = [stopwatch.now()], Validator.evaluate, Trainer.step
    monkeypatch.setattr(stopwatch, "now", lambda: now[0])
    monkeypatch.setattr(Validator, "evaluate", lambda *a: (now.append(now.pop() + seconds), evaluate(*a))[1])
    monkeypatch.setattr(Trainer, "step", lambda *a: (now.append(now.pop() + 5), step(*a))[1])
    train(corpus, tmp_path / "tuned", RECIPE | {"validations": 4}, from_model=base, forget=True, minutes=1)
    assert sum("dev_chrf" in record for record in records(tmp_path / "tuned")[1:]) == count


def test_freezing_is_refused_where_it_cannot_work(base, corpus, tmp_path):
    with pytest.raises(DragomanError, match="lora_rank is for fine-tuning"):
        train(corpus, tmp_path / "tuned", ADAPTED)
    with pytest.raises(DragomanError, match="a model of your own"):
        train(corpus, tmp_path / "tuned", ADAPTED, from_model=base, model=Transformer)
    assert not (tmp_path / "tuned").exists()


@settings(max_examples=20)
@given(FREEZES, st.sampled_from(["attention", "ssru"]), st.booleans())
def test_the_plan_counts_the_weights_that_learn(recipe, decoder, gated):
    model = tiny_model(decoder=decoder, gated=gated)
    freezing.freeze(model, TrainingSettings(**recipe))
    learning = sum(weight.numel() for weight in model.parameters() if weight.requires_grad and weight.ndim == 2)
    assert cost.weights_by_use(model.settings, recipe)[0] == learning
    if recipe["freeze_embeddings"] and not recipe["lora_rank"]:
        assert cost.operations_per_token(model.settings, recipe) < cost.operations_per_token(model.settings)
