"""What the C API offers beyond what the Python package uses: its own loaders, defaults, refusals and cancellation."""

import ctypes
import dataclasses
import json
import math
import shutil
from ctypes import POINTER, byref, c_bool, c_char_p, c_double, c_int32, c_size_t, c_uint64, c_void_p
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from dragoman.audio.frames import Frames
from dragoman.config.search import Beam, SearchOptions
from dragoman.engines.engine import Source
from dragoman.engines.native_engine import NativeEngine
from dragoman.kernels import builds
from dragoman.storage.folder import CONFIG, FINGERPRINT, WEIGHTS, read_config
from dragoman.text.tokenizer import EOS
from tests.support.engines import BUILDS, make, needs_native
from tests.support.fakes import random_model
from tests.support.model_files import resealed, rewritten

pytestmark = needs_native

DATA = Path(__file__).parents[1] / "data"
OK, INVALID_ARGUMENT, UNREADABLE, DAMAGED, UNSUPPORTED, OUT_OF_MEMORY, CANCELLED = range(7)
SOURCE = (5, 9, 4, 7, EOS)
IsCancelled = ctypes.CFUNCTYPE(c_bool, c_void_p)


def structure(**fields):
    return type("Structure", (ctypes.Structure,), {"_fields_": list(fields.items())})


Tokens = structure(ids=POINTER(c_int32), length=c_size_t)
CHint = structure(tokens=Tokens, bonuses=POINTER(ctypes.c_float))
STEERING = {"prefix": Tokens, "choices": Tokens, "hints": POINTER(CHint), "hint_count": c_size_t}
CFrames = structure(values=c_void_p, positions=c_size_t, width=c_size_t, float16=c_bool)
CSource = structure(
    tokens=Tokens, max_tokens=c_int32, seed=c_uint64, **STEERING, frames=CFrames, languages=Tokens, attention=c_bool
)
Hypothesis = structure(tokens=Tokens, log_probability=c_double)
LoadOptions = structure(precision=c_int32, threads=c_int32, isa=c_char_p, accept_custom=c_bool)
Cancellation = structure(is_cancelled=IsCancelled, context=c_void_p)


class CallError(Exception):
    """Its arguments are the status and the message."""


@pytest.fixture(scope="module")
def library():
    library = ctypes.CDLL(Path(builds.engine().__file__).with_name("libdragoman.so"))
    library.dragoman_last_error.restype = c_char_p
    library.dragoman_get_hypothesis.restype = Hypothesis
    return library


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    random_model(folder := tmp_path_factory.mktemp("model"))
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "模型")


def call(library, name, *arguments):
    """The handle that a function makes."""
    handle = c_void_p(1)
    if status := getattr(library, f"dragoman_{name}")(*arguments, byref(handle)):
        assert handle.value is None
        raise CallError(status, library.dragoman_last_error().decode())
    return handle


def refusal(function, *arguments, **keywords):
    with pytest.raises(CallError) as caught:
        function(*arguments, **keywords)
    assert "\n" not in caught.value.args[1]
    return caught.value.args


def load_folder(library, folder, **options):
    return call(library, "load_folder", bytes(folder), byref(LoadOptions(**options)))


def load_memory(library, config, weights):
    return call(library, "load_memory", config, weights, c_size_t(len(weights)), None)


def tokens(*ids):
    return Tokens((c_int32 * len(ids))(*ids), len(ids))


def translate(library, model, max_tokens=12, copies=1, cancellation=None, ids=SOURCE, **steering):
    """With the model's own way of searching. It frees the model, which the results must outlive."""
    source = CSource(tokens(*ids), max_tokens, **steering)
    try:
        sources = (CSource * copies)(*[source] * copies)
        results = call(library, "translate", model, sources, c_size_t(copies), None, cancellation)
    finally:
        library.dragoman_free_model(model)
    best, absent = (library.dragoman_get_hypothesis(results, c_size_t(i), c_size_t(0)) for i in (0, copies))
    assert absent.tokens.length == 0
    found = tuple(best.tokens.ids[: best.tokens.length]), best.log_probability
    library.dragoman_free_results(results)
    return found


def translate_in_python(folder, max_tokens=12):
    config = read_config(folder)
    method = SearchOptions().method(True, config.search)
    [[best]] = NativeEngine(folder, config.model, False, 1).search([Source(SOURCE, max_tokens)], method)
    return best[:2]


def configure(folder, **changes):
    record = json.loads((folder / CONFIG).read_text())
    for name, value in changes.items():
        (record["model"] if name in record["model"] else record)[name] = value
    (folder / CONFIG).write_text(json.dumps(record))


@pytest.mark.parametrize("isa", BUILDS)
@pytest.mark.parametrize("name", ["run-v2-marian", "run-v2-t5", "run-v4-anchored"])
def test_a_stored_folder_translates_as_in_python(library, monkeypatch, name, isa):
    monkeypatch.setenv(builds.SWITCH, isa)
    assert translate(library, load_folder(library, DATA / name, isa=isa.encode())) == translate_in_python(DATA / name)


def test_frames_may_be_float32_or_float16(library, tmp_path):
    reference, open_native = make(tmp_path, sample_rate=8000)
    model = dataclasses.asdict(reference.model.settings)
    config = json.dumps({"format_version": 3, "architecture": "transformer", "model": model}).encode()
    halves = (np.random.default_rng(0).normal(size=(9, 160)) * np.logspace(-8, 0, 9)[:, None]).astype(np.float16)
    [[wanted]] = open_native(False).search([Source(Frames(halves.tobytes()), 12)], Beam(5, True))
    options = byref(LoadOptions(isa=builds.engine_isa().encode()))
    for values in (halves, halves.astype(np.float32)):
        loaded = call(library, "load_file", config, bytes(tmp_path / WEIGHTS), options)
        frames = CFrames(values.ctypes.data, *values.shape, values is halves)
        assert translate(library, loaded, ids=(), frames=frames) == wanted[:2]


def test_a_model_in_memory_searches_as_its_config_says(library, folder, monkeypatch):
    monkeypatch.delenv(builds.SWITCH, raising=False)
    first, *others = NativeEngine(folder, read_config(folder).model, False, 1).output_tokens[1:4]
    search = {"beam": 3, "length_penalty": 2, "min_tokens": 4, "max_tokens": 6, "no_repeat": 2, "opening": [first]}
    search |= {"banned": others, "renormalize": True, "repetition_penalty": 1.5, "penalized": [EOS], "stop_early": True}
    configure(folder, search=search, training={"note": 'é \ud800 \U0001f600 "\n', "sizes": [-1.5e-30, None, {}]})
    model = load_memory(library, (folder / CONFIG).read_bytes(), (folder / WEIGHTS).read_bytes())
    assert translate(library, model, max_tokens=0) == translate_in_python(folder, 6)


@pytest.mark.parametrize(
    ("changes", "status", "message"),
    [
        ({"format_version": 1}, UNSUPPORTED, "format_version 1"),
        ({"format_version": 4}, UNSUPPORTED, "upgrade"),
        ({"architecture": "rnn"}, UNSUPPORTED, "Transformers alone"),
        ({"front_end": "whisper"}, DAMAGED, "front_end in config.json"),
        ({"score": "concat"}, UNSUPPORTED, "score=concat"),
        ({"heads": 128, "d_k": 1024}, UNSUPPORTED, "wider"),
        ({"custom": True}, UNSUPPORTED, "custom"),
        ({"model": {}}, DAMAGED, "lacks the setting"),
        ({"d_model": 10**400}, DAMAGED, "d_model in config.json"),
        ({"heads": 2.0}, DAMAGED, "heads in config.json"),
        ({"gated": 1}, DAMAGED, "gated in config.json"),
        ({"relative_distance": 3}, DAMAGED, "relative_distance in config.json"),
        ({"search": {"banned": [10**6]}}, DAMAGED, "banned in config.json"),
        ({"norm_epsilon": math.nan}, DAMAGED, "not JSON"),
        ({"d_model": 8192, "d_ff": 65536, "encoder_layers": 100}, DAMAGED, "larger model"),
        ({"gated": True}, DAMAGED, "gate.weight' in model.safetensors is missing"),
        ({"biases": False}, DAMAGED, "calls for no such array"),
    ],
)
def test_a_config_that_cannot_be_run_is_refused_with_the_reason(library, folder, changes, status, message):
    configure(folder, **changes)
    found, reason = refusal(load_folder, library, folder)
    assert found == status
    assert message in reason


def test_a_model_that_edited_code_trained_is_refused_unless_the_caller_accepts_it(library, folder):
    wanted = translate(library, load_folder(library, folder))
    arrays = safetensors.numpy.load_file(folder / WEIGHTS)
    safetensors.numpy.save_file(arrays | {FINGERPRINT: np.ones(3, np.float32)}, folder / WEIGHTS)
    assert refusal(load_folder, library, folder)[0] == UNSUPPORTED
    assert translate(library, load_folder(library, folder, accept_custom=True)) == wanted


def test_wrong_arguments_and_missing_files_are_refused(library, folder):
    assert refusal(load_folder, library, folder, isa=b"avx1024")[0] == UNSUPPORTED
    assert refusal(load_folder, library, folder, threads=-1) == (INVALID_ARGUMENT, "threads is out of range")
    assert refusal(call, library, "load_folder", None, None) == (INVALID_ARGUMENT, "folder is null")
    assert refusal(translate, library, None) == (INVALID_ARGUMENT, "model is null")
    assert library.dragoman_load_folder(bytes(folder), None, None) == INVALID_ARGUMENT
    (folder / WEIGHTS).unlink()
    status, message = refusal(load_folder, library, folder)
    assert status == UNREADABLE
    assert str(folder / WEIGHTS) in message
    (folder / WEIGHTS).mkdir()  # which opens, but fails to be read, as a file does that is cut meanwhile
    assert "cut short" in refusal(load_folder, library, folder)[1]


def test_a_prefix_or_a_hint_that_is_out_of_range_is_refused(library, folder):
    def hint(token, bonus):
        return {"hints": ctypes.pointer(CHint(tokens(token), (ctypes.c_float * 4)(bonus))), "hint_count": 1}

    for steering, message in [
        ({"prefix": tokens(-1)}, "a token of a prefix is out of range"),
        ({"choices": tokens(10**6)}, "a choice is out of range"),
        ({"hint_count": 1}, "hints is null"),
        (hint(10**6, 1), "a hint's token is out of range"),
        (hint(5, float("nan")), "a hint's bonus is out of range"),
    ]:
        assert refusal(translate, library, load_folder(library, folder), **steering) == (INVALID_ARGUMENT, message)


def test_no_damage_to_the_config_or_the_header_crashes_it_and_it_accepts_only_what_others_do(library, original):
    config, weights = (original / CONFIG).read_bytes(), (original / WEIGHTS).read_bytes()
    header = 8 + int.from_bytes(weights[:8], "little")
    pieces = [b"", b"[" * 99, b"\\u", b"\\ud800", b"\xc0\x80", b"1e999", *(bytes([c]) for c in b'019-.,:"[]{}e\\\xff')]

    def damaged(data, end):
        return st.builds(lambda i, new: data[:i] + new + data[i + 1 :], st.integers(0, end), st.sampled_from(pieces))

    cut = st.integers(0, len(weights)).map(lambda length: weights[:length])

    @settings(max_examples=300)
    @given(
        st.tuples(damaged(config, len(config)), st.just(weights))
        | st.tuples(st.just(config), damaged(weights, header) | cut)
    )
    def check(files):
        try:
            translate(library, load_memory(library, *files), max_tokens=2)
        except CallError:
            return
        assert json.loads(files[0])
        assert safetensors.deserialize(files[1])

    check()


def map_memory(library, data, shift=0):
    """The bytes must outlive the model, so they go with it."""
    buffer = ctypes.create_string_buffer(bytes(shift) + data)
    model = call(library, "map_memory", byref(buffer, shift), c_size_t(len(data)), None)
    model.buffer = buffer
    return model


def test_a_model_file_is_mapped_from_a_path_or_from_memory(library, monkeypatch):
    monkeypatch.delenv(builds.SWITCH, raising=False)
    path = DATA / "model-v3.dragoman"
    wanted = translate_in_python(path)
    assert translate(library, call(library, "map_file", bytes(path), None)) == wanted
    assert translate(library, map_memory(library, path.read_bytes())) == wanted
    ids, total = translate(library, map_memory(library, path.read_bytes(), shift=1))  # which has to be copied
    assert (ids, total) == (wanted[0], pytest.approx(wanted[1], abs=0.1))


def test_what_is_no_sound_model_file_is_refused(library, folder):
    whole = (DATA / "model-v3.dragoman").read_bytes()
    assert refusal(call, library, "map_file", bytes(folder / "none"), None)[0] == UNREADABLE
    assert refusal(call, library, "map_file", bytes(folder / WEIGHTS), None)[0] == DAMAGED
    assert (
        refusal(map_memory, library, whole.replace(b'"format_version":"3"', b'"format_version":"4"'))[0] == UNSUPPORTED
    )
    assert refusal(map_memory, library, whole[:-1]) == (DAMAGED, "the file is cut short or is not a safetensors file")

    @given(st.integers(0, len(whole) - 1) | st.integers(0, 100), st.integers(0, 7))
    def check(place, bit):
        refusal(map_memory, library, whole[:place] + bytes([whole[place] ^ 1 << bit]) + whole[place + 1 :])

    check()


@pytest.mark.parametrize("length", range(33))
def test_the_checksum_is_xxh64_for_any_length_of_file(library, tmp_path, length):
    path = rewritten(DATA / "model-v3.dragoman", tmp_path, {"notes": np.arange(length, dtype=np.uint8)})
    library.dragoman_free_model(call(library, "map_file", bytes(path), None))
    path.write_bytes(path.read_bytes()[:-1] + b"\xff")
    assert "checksum" in refusal(call, library, "map_file", bytes(path), None)[1]


def test_no_change_to_a_model_file_crashes_it_even_with_a_checksum_to_match(library):
    whole = (DATA / "model-v3.dragoman").read_bytes()

    @settings(max_examples=300)
    @given(st.integers(0, len(whole) - 1), st.sampled_from(b"0123489I\x7f\x80\xff"))
    def check(place, byte):
        changed = resealed(whole[:place] + bytes([byte]) + whole[place + 1 :])
        try:
            translate(library, map_memory(library, changed), max_tokens=2)
        except CallError:
            return
        assert safetensors.deserialize(changed)

    check()


def test_a_search_can_be_cancelled(library, folder):
    configure(folder, search={"beam": 50, "min_tokens": 1000})  # with so many copies, hours of work
    answers = iter([False, True])
    cancellation = byref(Cancellation(IsCancelled(lambda context: next(answers))))
    model = load_folder(library, folder, threads=2)
    assert refusal(translate, library, model, 1000, 10_000, cancellation)[0] == CANCELLED


def test_a_queue_answers_in_order_outlasts_a_refused_request_and_stays_cancelled(library, folder, monkeypatch):
    monkeypatch.delenv(builds.SWITCH, raising=False)
    model = load_folder(library, folder, threads=2)
    queue = call(library, "open_queue", model, None)

    def submit(max_tokens, copies=1):
        return library.dragoman_submit(
            queue, (CSource * copies)(*[CSource(tokens(*SOURCE), max_tokens)] * copies), c_size_t(copies)
        )

    def collect(cancellation=None):
        results = call(library, "collect", queue, cancellation)
        best = library.dragoman_get_hypothesis(results, c_size_t(0), c_size_t(0))
        found = tuple(best.tokens.ids[: best.tokens.length]), best.log_probability
        library.dragoman_free_results(results)
        return found

    assert [submit(12), submit(-1), submit(1)] == [OK, INVALID_ARGUMENT, OK]
    assert [collect(), collect(), collect()] == [translate_in_python(folder), translate_in_python(folder, 1), ((), 0)]
    assert submit(1000, 100_000) == OK
    assert refusal(collect, byref(Cancellation(IsCancelled(lambda context: True))))[0] == CANCELLED
    assert refusal(collect)[0] == CANCELLED
    library.dragoman_close_queue(queue)
    library.dragoman_free_model(model)
