"""The model file: what it holds, that it translates as its folder does, and that damage is refused."""

import dataclasses
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import dragoman
from dragoman import DragomanError
from dragoman.config.search import Beam
from dragoman.engines.native_engine import NativeEngine
from dragoman.engines.torch_engine import TorchEngine
from dragoman.interop import shipping
from dragoman.kernels import builds
from dragoman.storage import quantization
from dragoman.storage.description import describe_model
from dragoman.storage.folder import CONFIG, FINGERPRINT, WEIGHTS, read_config, read_tokenizer, save_model
from dragoman.storage.mapped import MappedWeights
from dragoman.storage.shortlist import Shortlist
from dragoman.storage.weights import read_kinds, read_weights
from tests.support.engines import BUILDS, needs_native, sources
from tests.support.fakes import SENTENCES, random_model
from tests.support.model_files import resealed, rewritten

DATA = Path(__file__).parents[1] / "data"
STORED = DATA / "model-v3.dragoman"
QUERY = "encoder.layers.0.self_attention.query.weight"

with_fixtures = settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])


def ship(folder, into, **options):
    (path := into / "shipped.dragoman").unlink(missing_ok=True)
    return dragoman.export(folder, to="dragoman", out=path, threads=1, **options)


def resave(folder, arrays=None, **changes):
    config = dataclasses.replace(read_config(folder), **changes)
    save_model(folder, config, read_tokenizer(folder), read_weights(folder) | (arrays or {}))


shapes = st.fixed_dictionaries(
    {
        **{"heads": st.sampled_from([1, 3, 4, 8, 16]), "d_k": st.sampled_from([3, 8, 16, 24])},
        **{"d_model": st.integers(4, 40).map(lambda half: 2 * half), "d_ff": st.integers(1, 100)},
        **{"positions": st.sampled_from(["sinusoidal", "relative"]), "decoder": st.sampled_from(["attention", "ssru"])},
        **dict.fromkeys(["gated", "biases", "tie_embeddings", "tie_generator"], st.booleans()),
    }
).filter(lambda shape: shape["decoder"] == "attention" or shape["positions"] == "sinusoidal")


@needs_native
@with_fixtures
@given(shapes)
def test_in_any_shape_a_file_gives_the_bits_that_its_folder_gives_in_int8(tmp_path, shape):
    random_model(folder := tmp_path / "model", **shape)
    path, described, request = ship(folder, tmp_path).path, read_config(folder).model, sources(4)
    for build in BUILDS:
        with builds.using(build):
            of_folder, of_file = (NativeEngine(model, described, False, 1) for model in (folder, path))
        found = of_file.search(request, Beam(2))
        if build.startswith("avx"):  # the narrower builds keep no more than four heads side by side
            assert found == of_folder.search(request, Beam(2))
        batch = [source.ids for source in request], [outputs[0].ids for outputs in found]
        assert np.abs(np.subtract(of_file.score(*batch), of_folder.score(*batch))).mean() < 0.5


@with_fixtures
@given(shapes)
def test_the_dequantized_weights_are_near_the_folders_and_the_same_in_both_engines(tmp_path, shape):
    random_model(folder := tmp_path / "model", **shape)
    path = ship(folder, tmp_path).path
    wanted, found = read_weights(folder), read_weights(path)
    assert read_kinds(path) == read_kinds(folder)
    for name, array in wanted.items():
        np.testing.assert_allclose(found[name], array, atol=0.06 if array.ndim == 2 else 0)
    exact, reference = (dragoman.load(path, **choice) for choice in ({"precision": "float32"}, {"engine": "torch"}))
    scores = ([each.log_probability for each in model.score(SENTENCES, SENTENCES)] for model in (exact, reference))
    assert next(scores) == pytest.approx(next(scores), abs=2e-3)


@needs_native
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("build", BUILDS)
def test_the_matrices_are_used_where_they_lie(tmp_path, build):
    """So one that is zeroed in the file afterwards changes the scores."""
    random_model(folder := tmp_path / "model", heads=4, d_k=16, gated=True)
    path = ship(folder, tmp_path).path
    with builds.using(build):
        engine = NativeEngine(path, read_config(path).model, False, 1)
    assert str(path) in Path("/proc/self/maps").read_text()
    batch, whole = ([(5, 6, 7, 2)], [(*engine.output_tokens[1:4], 2)]), path.read_bytes()
    start, before = 8 + int.from_bytes(whole[:8], "little"), engine.score(*batch)
    matrices = [each["data_offsets"] for each in json.loads(whole[8:start]).values() if each.get("dtype") == "I8"]
    assert len(matrices) == 19  # with the tied table once
    with path.open("r+b", buffering=0) as file:
        for first, end in matrices:
            assert (start + first) % 64 == 0
            os.pwrite(file.fileno(), bytes(end - first), start + first)
            assert engine.score(*batch) != before
            os.pwrite(file.fileno(), whole[start + first : start + end], start + first)
    assert engine.score(*batch) == before
    del engine
    assert str(path) not in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("name", ["run-v2-t5", "run-v2-marian", "run-v4-anchored", "run-v1-rnn", "model-v2-speech"])
def test_every_kind_of_stored_model_can_be_shipped(tmp_path, name):
    result = ship(DATA / name, tmp_path)
    config, shipped = read_config(DATA / name), read_config(result.path)
    assert result.same >= (result.lines if "native" in result.engine and BUILDS[0].startswith("avx") else 12)
    assert dataclasses.replace(shipped, training={}, lexicon=None) == dataclasses.replace(
        config, training={}, lexicon=None
    )
    assert (shipped.lexicon and shipped.lexicon.data) == (config.lexicon and config.lexicon.data)
    assert read_tokenizer(result.path).encode(SENTENCES) == read_tokenizer(DATA / name).encode(SENTENCES)
    assert describe_model(result.path)["parameters"] == describe_model(DATA / name)["parameters"]
    assert [path.name for path in tmp_path.iterdir()] == ["shipped.dragoman"]


def test_the_shortlist_comes_along(tmp_path):
    size = random_model(folder := tmp_path / "model").config.model.vocab_size
    [[word]] = read_tokenizer(folder).encode(["kite"])
    resave(folder, Shortlist.of_pairs(np.zeros(size, bool), np.arange(size), np.full(size, word)).arrays())
    path = ship(folder, tmp_path).path
    for engine in ("auto", "torch"):
        assert set(dragoman.load(path, engine=engine).translate("a blue boat", verbatim=True).split()) == {"kite"}


def test_it_keeps_licences_and_public_origins_but_names_no_folder_or_corpus(tmp_path):
    random_model(folder := tmp_path / "secret-model")
    (folder / "metrics.jsonl").write_text("secret")
    first = {"name": "secret", "imported_from": "google-t5/t5-small", "license": "apache-2.0", "datasets": ["c4"]}
    second = {"name": "secret", "imported_from": "secret", "base_model": ["/home/secret"], "started_from": first}
    result = {"step": 9, "dev_bleu": 30.5, "sample": "secret"}
    record = {"corpus": "secret.tmx", "note": "secret", "license": "mit", "pairs": 7, "result": result}
    resave(folder, training=record | {"started_from": second})
    path = ship(folder, tmp_path, langs=["en", "de"]).path
    assert b"secret" not in path.read_bytes()
    facts = describe_model(path)
    own, middle, oldest = facts["history"]
    assert (facts["langs"], facts["precision"], facts["bytes"]) == (("en", "de"), "int8", path.stat().st_size)
    assert (own["license"], own["pairs"], own["steps"], own["scores"]) == ("mit", 7, 9, {"bleu": 30.5})
    assert middle["imported_from"] == "a local copy"
    assert oldest.items() >= (first | {"name": None}).items()


def test_what_cannot_be_shipped_is_refused_and_leaves_nothing(tmp_path, monkeypatch):
    random_model(folder := tmp_path / "model")
    (out := tmp_path / "out").mkdir()
    with pytest.raises(DragomanError, match=r"ends in \.dragoman"):
        dragoman.export(folder, to="dragoman", out=out / "model.bin")
    with pytest.raises(DragomanError, match="a model file already"):
        ship(STORED, out)
    (blank := tmp_path / "blank.txt").write_text("\n \n")
    with pytest.raises(DragomanError, match="no line to check"):
        ship(folder, out, check=blank)
    with monkeypatch.context() as patch:
        patch.setattr(shipping, "quantize", lambda name, matrix, layout: quantization.quantize(name, -matrix, layout))
        with pytest.raises(DragomanError, match="log-probabilities move by"):
            ship(folder, out)
    resave(folder, {FINGERPRINT: np.ones(3, np.float32)})
    with pytest.raises(DragomanError, match="trained with edits"):
        ship(folder, out)
    resave(folder, custom=True)
    with pytest.raises(DragomanError, match="is custom"):
        ship(folder, out)
    assert list(out.iterdir()) == []


def test_real_lines_can_be_checked(tmp_path):
    (lines := tmp_path / "lines.txt").write_text("red kite\n\nblue boat\n")
    result = ship(DATA / "model-v1", tmp_path, check=lines)
    assert (result.lines, result.same, result.notes) == (
        2,
        2,
        (f"Blank or too long to check: 1 of the lines of {lines}.",),
    )


def test_a_file_may_be_renamed_and_is_never_written_over(tmp_path):
    model = dragoman.load(path := Path(shutil.copy(STORED, tmp_path / "model.txt")))
    other = shutil.copy(STORED, tmp_path / "other.html")
    (source := tmp_path / "source.txt").write_text("red kite\n")
    for write in (lambda: model.translate_file(source, path, force=True), lambda: dragoman.inspect(model).save(other)):
        with pytest.raises(DragomanError, match="is a model, which would be lost"):
            write()
    assert path.read_bytes() == Path(other).read_bytes() == STORED.read_bytes()


def test_fine_tuning_reads_the_dequantized_weights():
    mapped, wanted = MappedWeights(STORED), read_weights(STORED)
    mapped.release()
    np.testing.assert_equal(mapped.arrays, wanted)
    assert isinstance(dragoman.load(STORED, engine="torch").engine, TorchEngine)


def refusal(path, engine):
    with pytest.raises(DragomanError) as caught:
        dragoman.load(path, threads=1, engine=engine)
    assert str(path) in str(caught.value)
    assert "\n" not in str(caught.value)
    assert WEIGHTS not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("engine", ["auto", "torch"])
def test_any_cut_or_flipped_bit_is_refused(tmp_path, engine):
    whole, path = STORED.read_bytes(), tmp_path / "model.dragoman"
    assert "There is no model file" in refusal(path, engine)
    path.write_bytes(whole.replace(b'"format_version":"3"', b'"format_version":"4"'))
    assert "Upgrade" in refusal(path, engine)
    path.write_bytes(whole[:-1])
    assert f"it has {len(whole) - 1:,} bytes, where its header calls for {len(whole):,}" in refusal(path, engine)

    @given(st.integers(0, len(whole) - 1) | st.integers(0, 100), st.integers(0, 8))
    def check(place, bit):
        rest = bytes([whole[place] ^ 1 << bit]) + whole[place + 1 :] if bit < 8 else b""
        path.write_bytes(whole[:place] + rest)
        refusal(path, engine)

    check()


@pytest.mark.parametrize("engine", ["auto", "torch"])
def test_arrays_that_do_not_fit_each_other_are_refused(tmp_path, engine):
    stored = safetensors.numpy.load_file(STORED)
    rows, scales = stored[f"{QUERY}:rows"], stored[f"{QUERY}:scales"]
    for changes in [
        *({f"{QUERY}:{part}": None} for part in ("rows", "columns", "scales")),
        *({f"{QUERY}:{part}": places} for part in ("rows", "columns") for places in (rows + 999, -1 - rows, rows[1:])),
        *({f"{QUERY}:scales": numbers} for numbers in (scales[1:], scales * np.nan, scales.view(np.int32))),
        *({QUERY: panels} for panels in (None, stored[QUERY][1:], stored[QUERY][:, 1:].copy(), stored[QUERY].ravel())),
        {"source_embedding.weight:spreads": None},
        {CONFIG: None},
    ]:
        assert "is damaged" in refusal(rewritten(STORED, tmp_path, changes), engine)


@pytest.mark.parametrize("engine", ["auto", "torch"])
def test_a_changed_header_with_a_checksum_to_match_gives_no_traceback(tmp_path, engine):
    whole, path = STORED.read_bytes(), tmp_path / "model.dragoman"

    @given(st.integers(50, 8 + int.from_bytes(whole[:8], "little")), st.sampled_from(b'019-.,:"[]{}IU\xff'))
    def check(place, byte):
        path.write_bytes(changed := resealed(whole[:place] + bytes([byte]) + whole[place + 1 :]))
        try:
            dragoman.load(path, threads=1, engine=engine)
        except DragomanError:
            return
        assert safetensors.deserialize(changed)

    check()
