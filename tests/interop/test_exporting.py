"""An exported model equals ours in the other engine: in its tokens, its probabilities and its search."""

import dataclasses
import errno
import json
import os
import re
import socket
import subprocess
import sys
import unicodedata
import zipfile

import ctranslate2
import numpy as np
import pytest
import safetensors.numpy
import sentencepiece
import torch
import transformers
import yaml
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import dragoman
import dragoman.nn
from dragoman import DragomanError
from dragoman.interop.portable import SOURCE_EMBEDDING, permute_tokens
from dragoman.interop.targets import ctranslate2 as to_ctranslate2
from dragoman.storage.folder import CONFIG, OUTPUT_MASK, WEIGHTS, read_config, read_tokenizer, save_model
from dragoman.storage.weights import read_weights
from dragoman.text.tokenizer import BOS, EOS
from tests.support.fakes import SENTENCES, load, random_model, tokenizer
from tests.support.pretrained import KINDS, TARGETS, save_pretrained

TEXTS = [*SENTENCES, "a red boat " * 5 + "is no stone", "the  ŋ kite 🙂"]
SEARCH = {"beam": 1, "max_tokens": 8}
T5 = {"positions": "relative", "norm": "pre", "norm_type": "rms", "biases": False}
BOTH = {
    "default": {},
    "pre-norm": {"norm": "pre"},
    "untied": {"tie_embeddings": False, "score": "dot", "activation": "gelu_tanh"},
    "pre-norm, own generator": {"norm": "pre", "tie_generator": False, "biases": False, "scale_embeddings": False},
    "like BART, untied": {"positions": "learned", "embedding_norm": True, "tie_embeddings": False},
    "learned, pre-norm": {"positions": "learned", "norm": "pre", "max_positions": 64, "activation": "swish"},
    "like mBART": {"positions": "learned", "norm": "pre", "embedding_norm": True},
    "like T5, untied": T5 | {"tie_embeddings": False, "d_k": 5, "gated": True, "activation": "gelu"},
    "like T5, unscaled": T5 | {"scale_embeddings": False, "relative_buckets": 7, "relative_distance": 9},
}
CTRANSLATE2_ALONE = {
    "gated": {"gated": True},
    "norm_type": {"norm_type": "rms"},
    "norm_epsilon": {"norm_epsilon": 0.5},
    "d_k": {"d_k": 3},
    "norm": {"positions": "relative"},
    "biases": T5 | {"biases": True},
    "embedding_norm": {"positions": "learned"},
}


def edit(folder, **changes):
    (folder / CONFIG).write_text(json.dumps(json.loads((folder / CONFIG).read_text()) | changes))


def own(folder, **settings):
    random_model(folder, **{"encoder_layers": 2, "decoder_layers": 2} | settings)
    edit(folder, search=SEARCH, langs=["en", "de"])
    return folder


def imported(kind, folder, generation=None, shape=None, **options):
    generation = {"max_length": 9, "num_beams": 1} | (generation or {})
    original = save_pretrained(kind, folder / "theirs", generation, **shape or {})
    dragoman.import_model(folder / "theirs", out=folder / "ours", **options)
    return folder / "ours", *original


def export(model, to, texts=TEXTS, **options):
    (lines := model.with_name("lines.txt")).write_text("\n".join(texts), encoding="utf-8")
    result = dragoman.export(model, to=to, out=model.with_name(to), check=lines, **options)
    assert result.same == result.lines == len(texts)
    return result.path


def as_the_readme_says(folder, texts):
    """The names that its lines of Python leave behind."""
    [code] = re.findall("```python\n(.*?)```", (folder / "README.md").read_text(encoding="utf-8"), re.DOTALL)
    names = {}
    exec(code.replace('".", ["Your text."]', f"{str(folder)!r}, {texts!r}"), names)
    names["outputs"] = [re.sub("[\r\n]", " ", text) for text in names["outputs"]]
    return names


def assert_equal_there(model, to, targets=SENTENCES[::-1], texts=TEXTS):
    """A random model writes much the same for any input, so its probabilities are compared as well."""
    ours, there = load(model), as_the_readme_says(export(model, to, texts), texts)
    assert there["outputs"] == ours.translate(texts, verbatim=True)
    sources = texts[-len(targets) :]
    for source, target, score in zip(sources, targets, ours.score(sources, targets), strict=True):
        if to == "huggingface":
            batch = there["tokenizer"](ours.config.prefix + source, text_target=target, return_tensors="pt")
            logits = there["model"](**batch).logits[0]
            logits[:, there["model"].generation_config.suppress_tokens or []] -= 1e4 * (not ours.config.search.banned)
            found = logits.log_softmax(-1).gather(1, batch.labels.T).sum().item()
        else:
            first = json.loads((model.with_name(to) / CONFIG).read_text())["add_source_bos"]
            ids = ours.tokenizer.encode([source])[0][first:], ours.tokenizer.encode_targets([target])[0]
            found = sum(there["translator"].score_batch(*([ours.tokenizer.pieces(side)] for side in ids))[0].log_probs)
        assert found == pytest.approx(score.log_probability, rel=1e-4)
    return there


@pytest.mark.parametrize("to", ["ctranslate2", "huggingface"])
@pytest.mark.parametrize("shape", BOTH)
def test_our_models_are_the_same_there(tmp_path, shape, to):
    assert_equal_there(own(tmp_path / "ours", **BOTH[shape]), to)


@pytest.mark.parametrize("setting", CTRANSLATE2_ALONE)
def test_what_hugging_face_cannot_hold_is_named_and_ctranslate2_holds_it(tmp_path, setting):
    model = own(tmp_path / "ours", **CTRANSLATE2_ALONE[setting])
    with pytest.raises(DragomanError, match=f"with {setting}=.*--to ctranslate2"):
        export(model, "huggingface")
    assert_equal_there(model, "ctranslate2")


@pytest.mark.parametrize("to", ["ctranslate2", "huggingface", "argos"])
@pytest.mark.parametrize(("name", "value"), [("architecture", "rnn"), ("score", "additive"), ("sample_rate", 8000)])
def test_what_no_other_engine_holds_is_named(tmp_path, to, name, value):
    with pytest.raises(DragomanError, match=f"with {name}={value}"):
        export(own(tmp_path / "ours", **{name: value}), to)
    assert not (tmp_path / to).exists()


def test_a_custom_model_is_refused_with_the_reason(tmp_path):
    edit(model := own(tmp_path / "ours"), custom=True)
    with pytest.raises(DragomanError, match=r"is custom.*cannot run that code"):
        export(model, "ctranslate2")


@pytest.mark.parametrize("kind", KINDS)
def test_an_imported_model_keeps_its_ids_and_imports_again(tmp_path, kind):
    prefix = {"t5": "say: ", "marian": ">>deu<< "}.get(kind, "")
    model, original, its_tokenizer = imported(kind, tmp_path, {"bad_words_ids": None}, prefix=prefix)
    assert_equal_there(model, "ctranslate2", TARGETS)
    there = assert_equal_there(model, "huggingface", TARGETS)
    assert there["tokenizer"](TEXTS).input_ids == its_tokenizer(TEXTS).input_ids
    if kind != "marian-separate":  # whose target's ids are not on record
        batch = its_tokenizer(TEXTS[0], text_target=TARGETS[0], return_tensors="pt")
        torch.testing.assert_close(there["model"](**batch).logits, original(**batch).logits, atol=1e-4, rtol=1e-4)
    there["model"].save_pretrained(tmp_path / "saved")  # which checks the generation settings
    dragoman.import_model(tmp_path / "huggingface", out=tmp_path / "again")
    assert load(tmp_path / "again").translate(TEXTS, verbatim=True) == load(model).translate(TEXTS, verbatim=True)
    assert read_config(tmp_path / "again").search == read_config(model).search


@pytest.mark.parametrize("task", ["translation", "other"])
def test_our_default_model_imports_again_with_its_languages_and_its_task(tmp_path, task):
    edit(model := own(tmp_path / "ours"), task=task)
    dragoman.import_model(export(model, "huggingface"), out=tmp_path / "again")
    assert load(tmp_path / "again").translate(TEXTS, verbatim=True) == load(model).translate(TEXTS, verbatim=True)
    assert read_config(tmp_path / "again").task == task
    assert task == "other" or read_config(tmp_path / "again").langs == ("en", "de")


def test_a_language_tag_in_the_text_is_one_token_in_the_cards_code(tmp_path):
    model, texts = imported("marian", tmp_path)[0], [*(f">>deu<< {text}" for text in TEXTS), *TEXTS]
    there = as_the_readme_says(export(model, "ctranslate2", texts), texts)
    assert there["outputs"] == load(model).translate(texts, verbatim=True)


@pytest.mark.parametrize("to", ["ctranslate2", "huggingface"])
def test_the_rules_of_search_come_along_and_so_does_a_start_that_has_drifted(tmp_path, to):
    rules = {"min_length": 6, "no_repeat_ngram_size": 2, "forced_bos_token_id": 0}
    model = imported("bart", tmp_path, rules)[0]
    weights = {name: array.copy() for name, array in read_weights(model).items()}
    weights[SOURCE_EMBEDDING][BOS] += np.linspace(-1, 1, 16, dtype=np.float32)
    weights["generator.bias"][EOS] += 20  # so that the least length binds
    safetensors.numpy.save_file(weights, model / WEIGHTS)
    assert_equal_there(model, to, TARGETS)


@pytest.mark.parametrize("to", ["ctranslate2", "huggingface"])
@pytest.mark.parametrize("kind", ["t5", "marian"])
def test_a_repetition_penalty_comes_along(tmp_path, kind, to):
    model = imported(kind, tmp_path, {"repetition_penalty": 3.0, "suppress_tokens": [0] if kind == "t5" else None})[0]
    wanted = load(model).translate(TEXTS, verbatim=True)
    assert as_the_readme_says(export(model, to), TEXTS)["outputs"] == wanted
    edit(model, search=dataclasses.asdict(read_config(model).search) | {"repetition_penalty": 1})
    assert load(model).translate(TEXTS, verbatim=True) != wanted


def test_a_renormalized_beam_comes_along_to_hugging_face_and_back(tmp_path):
    generation = {"renormalize_logits": True, "repetition_penalty": 1.5, "num_beams": 3, "early_stopping": True}
    model = imported("marian", tmp_path, generation)[0]
    folder = export(model, "huggingface")
    assert as_the_readme_says(folder, TEXTS)["outputs"] == load(model).translate(TEXTS, verbatim=True)
    assert read_config(dragoman.import_model(folder, out=tmp_path / "again").folder).search == read_config(model).search


@pytest.mark.parametrize(
    ("to", "named"),
    [
        ("huggingface", ["length_ratio"]),
        ("ctranslate2", ["stop_early", "renormalize", "end token", "length_ratio"]),
        ("argos", ["min_tokens", "no_repeat", "repetition_penalty", "length_ratio"]),
    ],
)
def test_the_settings_of_search_that_cannot_come_along_are_named(tmp_path, to, named):
    model = own(tmp_path / "ours", positions="learned", embedding_norm=True)
    search = {"beam": 3, "min_tokens": 3, "no_repeat": 2, "repetition_penalty": 2, "penalized": [EOS]}
    edit(model, search=SEARCH | search)
    (lines := tmp_path / "lines.txt").write_text("\n".join(SENTENCES))
    note = dragoman.export(model, to=to, out=tmp_path / to, check=lines).notes[-1]
    assert [name for name in named if name not in note] == []
    assert to != "huggingface" or not any(name in note for name in search)


@pytest.mark.parametrize("to", ["ctranslate2", "huggingface", "argos"])
def test_a_banned_token_stays_banned(tmp_path, to):
    model = own(tmp_path / "ours")
    before = load(model).translate(TEXTS, verbatim=True)
    edit(model, search=SEARCH | {"banned": tokenizer().encode(before)[0]})
    assert load(model).translate(TEXTS, verbatim=True) != before
    export(model, to)


@pytest.mark.parametrize("to", ["ctranslate2", "huggingface", "argos"])
@pytest.mark.parametrize("kind", ["t5", "marian"])
def test_new_letters_are_read_and_written(tmp_path, kind, to):
    model = imported(kind, tmp_path, prefix="", langs=["en", "de"])[0]
    config, old = read_config(model), read_tokenizer(model)
    subwords, new = old.adapted(["ŋ ɓ ʰ ƴ"], ["ŋ ɓ ʰ ƴ"])
    weights = permute_tokens(read_weights(model), np.arange(len(subwords)) % len(old))
    weights[SOURCE_EMBEDDING][new] = np.random.default_rng(0).normal(0, weights[SOURCE_EMBEDDING].std(), (len(new), 16))
    weights[OUTPUT_MASK][:] = np.isin(np.arange(len(subwords)), [EOS, *new])
    config = dataclasses.replace(config, model=dataclasses.replace(config.model, vocab_size=len(subwords)))
    save_model(model, config, subwords, weights)
    texts = ["ŋ", "the ɓ kite", "ʰƴ", "ƴ boat"]
    assert set("".join(load(model).translate(texts, verbatim=True))) & set("ŋɓʰƴ")
    folder = export(model, to, texts)
    if to == "huggingface":
        there = transformers.AutoTokenizer.from_pretrained(folder)
        assert there(texts[2]).input_ids[:-1] == [subwords.order[i] for i in subwords.encode(texts)[2]]
    if to != "argos":
        assert as_the_readme_says(folder, texts)["outputs"] == load(model).translate(texts, verbatim=True)


@pytest.fixture(scope="module")
def tokenizers_there(tmp_path_factory):
    model = own(tmp_path_factory.mktemp("tokenizers") / "ours")
    pieces = sentencepiece.SentencePieceProcessor(str(export(model, "ctranslate2") / "sentencepiece.model"))
    return transformers.AutoTokenizer.from_pretrained(export(model, "huggingface")), pieces


@given(
    st.lists(st.sampled_from([*SENTENCES, *" \t\n，ŋ🙂▁\u200cé", "e\u0301", "\u1112\u1161\u11ab", "</s>", "<0x41>"]))
)
@example(["  go on ", "e\u0301", "\u1112\u1161\u11ab", "\u212b", "</s>"])
def test_our_tokenizer_is_the_same_there(tokenizers_there, parts):
    (fast, pieces), text = tokenizers_there, "".join(parts)
    [ids] = tokenizer().encode([text])
    assert fast(text).input_ids == [*ids, EOS]
    assert fast.decode([BOS, *ids, EOS], skip_special_tokens=True) == unicodedata.normalize("NFC", text)
    assert pieces.encode(text) == ids or "▁" in text  # which SentencePiece takes for a space


@pytest.mark.parametrize("to", ["ctranslate2", "huggingface", "argos"])
def test_spaces_before_punctuation_are_tidied_as_the_original_did(tmp_path, to):
    save_pretrained("t5", tmp_path / "theirs")
    settings = tmp_path / "theirs" / "tokenizer_config.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"clean_up_tokenization_spaces": True}))
    dragoman.import_model(tmp_path / "theirs", out=(model := tmp_path / "ours"), langs=["en", "de"])
    subwords, weights = read_tokenizer(model), read_weights(model)
    weights[OUTPUT_MASK] = np.isin(subwords.pieces(range(len(subwords))), ["▁", ".", ",", "!", "</s>"])
    safetensors.numpy.save_file(weights, model / WEIGHTS)
    edit(model, search=SEARCH | {"min_tokens": 8, "no_repeat": 2})
    assert any(len(text) < 7 for text in load(model).translate(TEXTS, verbatim=True))
    export(model, to)


def test_ctranslate2_loads_it_in_int8_and_the_model_is_left_as_it_was(tmp_path):
    model = own(tmp_path / "ours")
    before = (model / WEIGHTS).read_bytes()
    folder, source = export(model, "ctranslate2"), [tokenizer().pieces(tokenizer().encode(TEXTS)[0])]
    exact, small = (ctranslate2.Translator(str(folder), compute_type=kind) for kind in ("default", "int8"))
    assert (exact.compute_type, small.compute_type) == ("float32", "int8_float32")
    scores = [sum(translator.score_batch(source, source)[0].log_probs) for translator in (exact, small)]
    assert scores[1] == pytest.approx(scores[0], rel=0.05)
    assert (model / WEIGHTS).read_bytes() == before


def test_the_card_has_the_record_and_what_users_wrote_stays_text(tmp_path):
    nasty = "x\n---\n# <script>*a* [b](c) | ```"
    model = imported("t5", tmp_path, prefix=nasty, langs=["no", nasty])[0]
    base = {"name": "/home/someone/first", "imported_from": "google-t5/t5-small"}
    record = {"pairs": 29000, "budget": nasty, "settings": {"learning_rate": 0.004}, "started_from": base}
    edit(model, training=record | {"result": {"dev_bleu": 37.53, "dev_wer": None}, "before": {"dev_bleu": 21.5}})
    card = (export(model, "huggingface") / "README.md").read_text(encoding="utf-8")
    _, front, body = card.split("---\n", 2)
    assert yaml.safe_load(front).items() >= {"language": ["no"], "base_model": "google-t5/t5-small"}.items()
    assert all(fact in body for fact in ("29,000", "| learning_rate | 0.004 |", "| BLEU | 21.5 | 37.53 |", "first"))
    page = MarkdownIt().enable("table").render(body)
    assert not re.search("<(script|em|a |hr)|someone", page)
    assert (page.count("<h1>"), page.count("<pre>")) == (1, 1)
    assert not any(str(tmp_path).encode() in file.read_bytes() for file in (tmp_path / "huggingface").iterdir())


def test_what_keeps_a_model_from_argos_is_named(tmp_path):
    with pytest.raises(DragomanError, match="this tokenizer"):
        export(imported("bart", tmp_path / "bart")[0], "argos", langs=["en", "de"])
    with pytest.raises(DragomanError, match="prefix='say: '"):
        export(imported("t5", tmp_path / "t5", prefix="say: ")[0], "argos", langs=["en", "de"])
    model = own(tmp_path / "ours")
    for changes, message in [
        ({"task": "other"}, "task=other"),
        ({"task": "translation", "langs": None}, "--langs SRC TGT"),
        ({"langs": ["../x", "de"]}, "--langs SRC TGT"),
    ]:
        edit(model, **changes)
        with pytest.raises(DragomanError, match=message):
            export(model, "argos")
    with zipfile.ZipFile(export(model, "argos", langs=["zh-Hant", "German"])) as package:
        metadata = json.loads(package.read("dragoman-zt_de/metadata.json"))
        assert package.read("dragoman-zt_de/README.md").isascii()
    assert (metadata["from_code"], metadata["to_code"], metadata["to_name"]) == ("zt", "de", "German")


@pytest.mark.parametrize("to", ["ctranslate2", "huggingface", "argos"])
def test_a_wrong_export_is_caught_on_made_up_lines_and_leaves_nothing(tmp_path, monkeypatch, to):
    model = own(tmp_path / "ours", norm="pre")
    result = dragoman.export(model, to=to, out=tmp_path / "right")
    assert result.same >= 0.99 * result.lines > 0
    monkeypatch.setattr(dragoman.nn, "sinusoids", lambda length, d_model, **kind: torch.randn(length, d_model) * 30)
    with pytest.raises(DragomanError, match="greedy outputs differ"):
        dragoman.export(model, to=to, out=tmp_path / "new" / "wrong")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ours", "right"]


def test_a_tie_that_falls_the_other_way_is_counted_apart(tmp_path, monkeypatch):
    model = own(tmp_path / "ours", tie_embeddings=False)
    weights = {name: array.copy() for name, array in read_weights(model).items()}
    weights["generator.weight"][:] = weights["generator.bias"][:] = 0
    safetensors.numpy.save_file(weights, model / WEIGHTS)
    write = to_ctranslate2.write_weights

    def rounded_otherwise(model, folder):
        bias = np.linspace(0, 1e-4, len(model.pieces), dtype=np.float32)
        write(dataclasses.replace(model, weights=model.weights | {"generator.bias": bias}), folder)

    monkeypatch.setattr(to_ctranslate2, "write_weights", rounded_otherwise)
    result = dragoman.export(model, to="ctranslate2", out=tmp_path / "out")
    assert (result.same, result.near_ties) == (0, result.lines)


def test_nothing_is_overwritten_and_a_failure_leaves_nothing(tmp_path, monkeypatch):
    def full(model, code):
        raise OSError(errno.ENOSPC, "No space left on device")

    model = own(tmp_path / "ours")
    (blank := model / "blank.txt").write_text("\n \n" + "go on " * 2000)
    monkeypatch.setattr(to_ctranslate2, "model_card", full)
    for options, message in [
        ({"out": model}, "exists already"),
        ({"out": blank / "below"}, "Cannot write"),
        ({"to": "onnx"}, "--to takes"),
        ({"check": tmp_path / "absent"}, "Cannot read"),
        ({"check": blank}, "no line to check"),
        ({}, "No space left"),
    ]:
        with pytest.raises(DragomanError, match=message):
            dragoman.export(model, **{"to": "ctranslate2", "out": tmp_path / "out"} | options)
    monkeypatch.setattr(
        to_ctranslate2, "write_weights", lambda model, folder: (folder / "no model").mkdir(parents=True)
    )
    with pytest.raises(DragomanError, match="could not be run"):
        dragoman.export(model, to="argos", out=tmp_path / "out")
    assert list(tmp_path.iterdir()) == [model]


def test_the_command_reports_the_agreement_in_any_locale(tmp_path):
    command = [sys.executable, "-m", "dragoman", "export", own(tmp_path / "ours"), "--to", "ctranslate2"]
    done = subprocess.run(
        [*command, "--out", tmp_path / "新 模型", "--threads", "1"],
        capture_output=True,
        env=os.environ | {"LC_ALL": "C"},
    )
    assert done.returncode == 0, done.stderr
    assert re.search(r"In CTranslate2 [\d.]+, \d+ of \d+ greedy outputs", done.stdout.decode())
    assert (tmp_path / "新 模型" / "model.bin").exists()


@pytest.mark.slow
def test_argos_installs_the_package_and_translates_with_it(tmp_path, monkeypatch):
    class Splitter:
        def __init__(self, language, use_gpu):
            pass

        def sentences(self, text):
            return text.split(" / ")

    for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "ARGOS_PACKAGES_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    for name, value in {"COMPUTE_TYPE": "float32", "BEAM_SIZE": "1", "INTRA_THREADS": "1"}.items():
        monkeypatch.setenv(f"ARGOS_{name}", value)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("Argos went to the network"))
    from argostranslate import package, sbd, translate  # which reads those variables as it is imported

    monkeypatch.setattr(sbd, "SBDetect", Splitter)
    models = {
        "de": own(tmp_path / "ours"),
        "fr": imported("marian", tmp_path / "marian", shape={"max_position_embeddings": 512}, prefix=">>deu<< ")[0],
        "es": imported("flan", tmp_path / "flan")[0],
    }
    for language, model in models.items():
        edit(
            model, search={"beam": 1, "max_tokens": 256, "banned": read_config(model).search.banned}, length_ratio=1024
        )
        weights = read_weights(model)
        weights[OUTPUT_MASK] = weights[OUTPUT_MASK] & (
            np.arange(len(weights[OUTPUT_MASK])) >= EOS
        )  # Argos replaces UNK
        safetensors.numpy.save_file(weights, model / WEIGHTS)
        package.install_from_path(export(model, "argos", SENTENCES[:2], langs=["en", language]))
        translation = translate.get_translation_from_codes("en", language)
        found = [translation.hypotheses(text, 1)[0].value.strip() for text in TEXTS]
        wanted = [text.replace("_", " ").strip() for text in load(model).translate(TEXTS, verbatim=True)]
        assert found == wanted
        assert translate.translate("go on / the red kite", "en", language)
