import contextlib
import dataclasses
import errno
import json
import math
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import dragoman
from dragoman import DragomanError
from dragoman.storage.folder import CONFIG, TOKENIZER, WEIGHTS, ModelConfig, read_config, save_model
from dragoman.storage.weights import read_weights
from dragoman.text.bpe import BpeTokenizer
from dragoman.training.checkpoint import CHECKPOINT, read_checkpoint, save_checkpoint
from tests.support.fakes import SENTENCES, random_model, tokenizer


@pytest.fixture
def folder(tmp_path):
    random_model(tmp_path / "早 上")
    return tmp_path / "早 上"


def configure(**changes):
    def damage(folder):
        record = json.loads((folder / CONFIG).read_text())
        for name, value in changes.items():
            (record if name in record else record["model"])[name] = value
        (folder / CONFIG).write_text(json.dumps(record))

    return damage


def reweigh(change):
    """Change the largest array."""

    def damage(folder):
        weights = safetensors.torch.load_file(folder / WEIGHTS)
        name = max(weights, key=lambda name: weights[name].numel())
        safetensors.torch.save_file({**weights, name: change(weights[name]).contiguous()}, folder / WEIGHTS)

    return damage


def rewrite(name, change):
    return lambda folder: (folder / name).write_bytes(change((folder / name).read_bytes()))


def test_a_saved_model_translates_as_the_live_one(tmp_path):
    live = random_model(tmp_path / "my 模型")
    state = torch.get_rng_state()
    loaded = dragoman.load(str(tmp_path / "my 模型"), threads=1, engine="torch")
    assert torch.equal(torch.get_rng_state(), state)
    assert loaded.config == live.config
    assert loaded.hypotheses(SENTENCES, n_best=2) == live.hypotheses(SENTENCES, n_best=2)
    assert sorted(path.name for path in (tmp_path / "my 模型").iterdir()) == [CONFIG, WEIGHTS, TOKENIZER]


def test_a_custom_model_says_so_and_may_be_smaller_than_its_settings(folder):
    assert "custom" not in json.loads((folder / CONFIG).read_text())
    weights = {"table": np.ones(3, np.float32), "count": np.zeros((), np.int64)}
    save_model(folder, dataclasses.replace(read_config(folder), custom=True), tokenizer(), weights)
    assert read_config(folder).custom
    assert read_weights(folder).keys() == weights.keys()


def test_the_weights_file_depends_on_the_weights_alone(folder, tmp_path):
    config, weights = read_config(folder), read_weights(folder)
    shuffled = {name: np.asfortranarray(array) for name, array in reversed(weights.items())}
    save_model(tmp_path / "b", ModelConfig(config.model, ("x", "y"), 9.0, {"loss": math.nan}), tokenizer(), shuffled)
    assert (tmp_path / "b" / WEIGHTS).read_bytes() == (folder / WEIGHTS).read_bytes()
    assert read_config(tmp_path / "b").training == {"loss": None}


DAMAGE = {
    "missing": (shutil.rmtree, "There is no model folder"),
    "a file": (lambda f: (shutil.rmtree(f), f.write_text("x")), "is a file, but no model"),
    "no config": (lambda f: (f / CONFIG).unlink(), "has no config.json"),
    "no weights": (lambda f: (f / WEIGHTS).unlink(), "model.safetensors is missing"),
    "no tokenizer": (lambda f: (f / TOKENIZER).unlink(), "tokenizer.model is missing"),
    "half a config": (rewrite(CONFIG, lambda data: data[:50]), "config.json is not JSON"),
    "a binary config": (rewrite(CONFIG, lambda data: b"\xff\x80" * 9), "config.json is not JSON"),
    "a bottomless config": (rewrite(CONFIG, lambda data: b"[" * 10**5), "config.json is not JSON"),
    "another tool's config": (rewrite(CONFIG, lambda data: b'{"model_type": "t5"}'), "not a Dragoman model"),
    "a lost setting": (
        rewrite(CONFIG, lambda data: data.replace(b'"norm"', b'"x"')),
        "lacks the setting norm",
    ),
    "an unknown setting": (configure(depth=3), "unknown setting 'depth'"),
    "a newer format": (configure(format_version=4), "format_version 4.*Upgrade"),
    "a prefix that would do nothing": (configure(prefix="say: "), "prefix in config.json"),
    "a ban on no token": (configure(search={"banned": [10**6]}), "names a token that the model lacks"),
    "no beam": (configure(search={"beam": 0}), "beam must be a whole number"),
    "an unknown format": (configure(format_version="one"), "unknown format_version 'one'"),
    "an unknown architecture": (configure(architecture="ngram"), "architecture 'ngram'"),
    "an impossible size": (configure(d_model=10**12), "d_model must be a whole number"),
    "a huge size": (configure(d_model=8192, d_ff=65536, encoder_layers=100), "larger model than"),
    "a smaller size": (configure(d_ff=3), r"is float32 \[.*where config.json calls for float32 \["),
    "another vocabulary": (configure(vocab_size=300), "pieces, but vocab_size in config.json is 300"),
    "a NaN ratio": (configure(length_ratio=math.nan), "length_ratio"),
    "a custom that is no truth value": (
        rewrite(CONFIG, lambda data: data.replace(b'"task"', b'"custom": "yes", "task"')),
        "custom in config.json must be true or false",
    ),
    "one language": (configure(langs="en"), "two language codes"),
    "half the weights": (rewrite(WEIGHTS, lambda data: data[: len(data) // 2]), "cut short"),
    "empty weights": (rewrite(WEIGHTS, lambda data: b""), "cut short"),
    "zeros in the weights": (rewrite(WEIGHTS, lambda data: data[:9000] + bytes(1000) + data[10000:]), "checksum"),
    "a wrong shape": (reweigh(lambda array: array.T), "where config.json calls for"),
    "a renamed array": (rewrite(WEIGHTS, lambda data: data.replace(b"allowed", b"allowez")), "is missing|checksum"),
    "half precision": (reweigh(lambda array: array.half()), "F16 numbers, not float32"),
    "bfloat16": (reweigh(lambda array: array.bfloat16()), "BF16 numbers, not float32"),
    "truth values": (reweigh(lambda array: array.bool()), "is bool"),
    "infinite weights": (reweigh(lambda array: array / 0), "NaN or infinity"),
    "half a tokenizer": (rewrite(TOKENIZER, lambda data: data[:900]), "not the tokenizer"),
    "another tokenizer of the same size": (
        rewrite(TOKENIZER, lambda data: BpeTokenizer.learn([s.upper() for s in SENTENCES * 3], 320).proto),
        "not the tokenizer",
    ),
}


@pytest.mark.parametrize("engine", ["auto", "torch"])
@pytest.mark.parametrize(("damage", "message"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_folder_gets_one_clear_message(folder, damage, message, engine):
    damage(folder)
    with pytest.raises(DragomanError, match=message) as caught:
        dragoman.load(folder, threads=1, engine=engine)
    assert str(folder) in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_header_is_refused_if_safetensors_would_refuse_it(folder):
    whole = (folder / WEIGHTS).read_bytes()
    end = 8 + int.from_bytes(whole[:8], "little")

    @settings(max_examples=300)
    @given(st.integers(0, end), st.sampled_from(b'019-.,"[]{}eF\xff'))
    def check(place, byte):
        (folder / WEIGHTS).write_bytes(changed := whole[:place] + bytes([byte]) + whole[place + 1 :])
        with contextlib.suppress(DragomanError):
            dragoman.load(folder, threads=1).translate("go on")
            assert safetensors.deserialize(changed)

    check()


@pytest.mark.parametrize("read", [dragoman.load, read_weights])
def test_any_flipped_bit_of_the_arrays_is_noticed(folder, read):
    whole = (folder / WEIGHTS).read_bytes()

    @given(st.integers(8 + int.from_bytes(whole[:8], "little"), len(whole) - 1), st.integers(0, 7))
    def check(place, bit):
        (folder / WEIGHTS).write_bytes(whole[:place] + bytes([whole[place] ^ 1 << bit]) + whole[place + 1 :])
        with pytest.raises(DragomanError, match="is damaged"):
            read(folder)

    check()


def test_new_weights_beside_the_last_config_are_a_whole_model(folder, tmp_path):
    """Which is what a reader finds in the middle of a save, and what a kill there leaves."""
    configure(format_version=2)(folder)
    random_model(tmp_path / "later", seed=1)
    shutil.copy(tmp_path / "later" / WEIGHTS, folder / WEIGHTS)
    assert dragoman.load(folder).translate(SENTENCES) == dragoman.load(tmp_path / "later").translate(SENTENCES)


def test_a_value_of_the_wrong_kind_anywhere_in_the_config_is_refused_by_name(folder):
    original = (folder / CONFIG).read_text()
    names = {*json.loads(original), *json.loads(original)["model"]} - {"tokenizer_sha256", "prefix"}
    scalars = st.none() | st.booleans() | st.integers() | st.floats()

    @settings(max_examples=10)
    @given(st.text("0a\n", max_size=3) | st.lists(scalars | st.lists(scalars), max_size=2))
    def check(value):
        for name in sorted(names):
            (folder / CONFIG).write_text(original)
            configure(**{name: value})(folder)
            with pytest.raises(DragomanError, match=f"config.json.*{name}|{name}.*config.json|the architecture"):
                read_config(folder)

    check()


@pytest.mark.parametrize("name", [WEIGHTS, "model.pt", "pytorch_model.bin"])
def test_a_pickle_is_never_opened(folder, tmp_path, name):
    class Tripwire:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    (folder / WEIGHTS).unlink()
    (folder / name).write_bytes(pickle.dumps(Tripwire()))
    with pytest.raises(DragomanError, match="not a safetensors file" if name == WEIGHTS else "pickled"):
        dragoman.load(folder)
    assert not (tmp_path / "unpickled").exists()


def test_a_full_disk_leaves_the_last_model_whole(folder, monkeypatch):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    zeros = {name: np.zeros_like(array) for name, array in read_weights(folder).items()}

    def fsync(descriptor):
        if os.fstat(descriptor).st_size == len(before[folder / WEIGHTS]):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(DragomanError, match=r"Cannot write .*model\.safetensors: No space left"):
        save_model(folder, read_config(folder), tokenizer(), zeros)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_damaged_checkpoint_is_refused(tmp_path):
    save_checkpoint(tmp_path, read_checkpoint(Path(__file__).parents[1] / "data" / "run-v1-transformer"))
    read_checkpoint(tmp_path)
    rewrite(CHECKPOINT, lambda data: data[:20_000] + bytes(1000) + data[21_000:])(tmp_path)
    with pytest.raises(DragomanError, match="is damaged"):
        read_checkpoint(tmp_path)
