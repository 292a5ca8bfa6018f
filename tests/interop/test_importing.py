"""An imported model equals the original in transformers: in its tokens, its logits and its search."""

import errno
import json
import pickle
import re
from pathlib import Path

import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

import dragoman
from dragoman import DragomanError
from dragoman.cli.interop import import_model as import_command
from dragoman.nn.packed import Packed
from dragoman.storage import arrays
from dragoman.storage.folder import CONFIG, IMPORTED_TOKENIZER, read_config, read_tokenizer
from dragoman.text.tokenizer import BOS, EOS
from tests.support.fakes import SENTENCES, load
from tests.support.pretrained import KINDS, TARGETS, save_pretrained

pytestmark = pytest.mark.filterwarnings("ignore:Recommended")
TEXTS = [*SENTENCES, "a red boat " * 9 + "is no stone", "the  ŋŋ kite"]


@pytest.fixture(scope="module", params=KINDS)
def imported(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    model, tokenizer = save_pretrained(request.param, folder / "theirs", {"max_length": 17})
    dragoman.import_model(folder / "theirs", out=folder / "ours")
    return dragoman.load(folder / "ours", engine="torch"), model, tokenizer, folder / "ours"


def generate(model, tokenizer, texts, **search):
    outputs = (model.generate(**tokenizer(text, return_tensors="pt"), **search)[0, 1:] for text in texts)
    return [tokenizer.decode(ids, skip_special_tokens=True).replace("\r", " ").replace("\n", " ") for ids in outputs]


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_the_logits_are_those_of_transformers(imported):
    ours, model, tokenizer, _ = imported
    source, target = TEXTS[-2], " ".join(TARGETS)
    with torch.no_grad():
        wanted = model(**tokenizer(source, text_target=target, return_tensors="pt")).logits[0]
        ids = [*ours.tokenizer.encode([source])[0], EOS], [BOS, *ours.tokenizer.encode_targets([target])[0]]
        found = ours.engine.model(*(Packed.of([side]) for side in ids))
    found = found[:, found[0].isfinite()]
    # The tokens are numbered differently, so each position's logits are compared in order of size.
    assert (found.sort().values - wanted.sort().values).abs().max() < 1e-4 * wanted.abs().max()


def test_scores_are_those_of_transformers(imported):
    ours, model, tokenizer, _ = imported
    for source, target, score in zip(SENTENCES, TARGETS, ours.score(SENTENCES, TARGETS), strict=True):
        batch = tokenizer(source, text_target=target, return_tensors="pt")
        log_p = model(**batch).logits[0].log_softmax(-1).gather(1, batch.labels.T)
        assert (score.tokens, score.log_probability) == (len(log_p), pytest.approx(log_p.sum().item(), rel=1e-4))


def test_greedy_output_is_that_of_transformers(imported):
    ours, model, tokenizer, folder = imported
    assert (
        load(folder).translate(TEXTS, beam=1, verbatim=True)
        == ours.translate(TEXTS, beam=1, verbatim=True)
        == generate(model, tokenizer, TEXTS, min_new_tokens=1)
    )


@given(st.text("ab <>/spadmk", max_size=8), st.sampled_from(["</s>", "<pad>", "<s>", "<mask>", ">>deu<<"]))
def test_text_that_looks_like_a_control_token_stays_text(imported, text, control):
    tokenizer = imported[0].tokenizer
    for ids in (*tokenizer.encode([text + control + text]), *tokenizer.encode_targets([control + text])):
        assert not {BOS, EOS} & set(ids)
        assert max(ids) < len(tokenizer)


@pytest.mark.parametrize("beam", [1, 3])
@pytest.mark.parametrize("penalty", [0.5, 2.0])
def test_generation_settings_come_along(tmp_path, beam, penalty):
    generation = {"min_length": 6, "max_length": 16, "no_repeat_ngram_size": 2, "forced_bos_token_id": 0}
    generation |= {"num_beams": 3, "length_penalty": penalty, "early_stopping": True, "suppress_tokens": [70, 71]}
    model, tokenizer = save_pretrained("bart", tmp_path / "theirs", generation)
    model.final_logits_bias[0, tokenizer.eos_token_id] += 1.5  # so that some outputs end before the cap
    model.save_pretrained(tmp_path / "theirs")
    dragoman.import_model(tmp_path / "theirs", out=tmp_path / "ours")
    results = load(tmp_path / "ours").hypotheses(TEXTS, beam=None if beam == 3 else 1, verbatim=True)
    assert [result.text for result in results] == generate(model, tokenizer, TEXTS, num_beams=beam)


def test_a_prefix_is_stored_and_brings_its_task(tmp_path):
    tasks = {"summarization": {"prefix": "sum: ", "num_beams": 2}, "translation_en_to_de": {"prefix": "say: "}}
    model, tokenizer = save_pretrained("t5", tmp_path / "t5", {"max_length": 12}, task_specific_params=tasks)
    dragoman.import_model(tmp_path / "t5", out=tmp_path / "say", prefix="say: ")
    dragoman.import_model(tmp_path / "t5", out=tmp_path / "sum", prefix="sum:")
    say, summarise = read_config(tmp_path / "say"), read_config(tmp_path / "sum")
    assert (say.task, say.langs, say.search.beam) == ("translation", ("en", "de"), 5)
    assert (summarise.task, summarise.prefix, summarise.search.beam) == ("other", "sum: ", 2)
    assert "such as 'sum: ', 'say: '" in dragoman.import_model(tmp_path / "t5", out=tmp_path / "bare").notes[-1]
    wanted = generate(model, tokenizer, [f"say: {text}" for text in SENTENCES], min_new_tokens=1)
    assert load(tmp_path / "say").translate(SENTENCES, beam=1, verbatim=True) == wanted


def test_marian_knows_its_languages_and_its_language_tags(tmp_path):
    _, tokenizer = save_pretrained("marian", tmp_path / "theirs")
    dragoman.import_model(tmp_path / "theirs", out=tmp_path / "ours", prefix=">>deu<< ")
    ours = read_tokenizer(tmp_path / "ours")
    assert read_config(tmp_path / "ours").langs == ("en", "de")
    assert ours.pieces(ours.encode(["go on"])[0]) == tokenizer.tokenize(">>deu<< go on")
    with pytest.raises(DragomanError, match=r"no language tag >>ger<<\. It has .* >>deu<<"):
        dragoman.import_model(tmp_path / "theirs", out=tmp_path / "wrong", prefix=">>ger<< ")


@pytest.fixture(scope="module")
def multilingual(tmp_path_factory):
    folder = tmp_path_factory.mktemp("multilingual") / "theirs"
    save_pretrained("marian", folder, {"max_length": 512})
    edit(folder / "tokenizer_config.json", target_lang="mul")
    return folder


@pytest.mark.parametrize("prefix", ["", ">>deu<< ", ">>cmn_Hant<<"])
def test_a_typed_tag_is_split_off_and_takes_the_place_of_the_models_own(multilingual, tmp_path, prefix):
    ours = read_tokenizer(dragoman.import_model(multilingual, out=tmp_path, prefix=prefix).folder)
    plain = ours.encode(["go on"])[0][bool(prefix) :]
    for typed in (">>cmn_Hans<< ", ">>cmn_Hans<<", " >>cmn_Hans<<\t"):
        assert ours.split_tag(typed + "go on. no") == (typed, "go on. no")
        [[tag, *rest]] = ours.encode([typed + "go on"])
        assert (ours.pieces([tag]), rest) == ([">>cmn_Hans<<"], plain)
    for text in ("go on >>deu<<", ">>Hallo<< sagte er", ""):
        assert ours.split_tag(text) == ("", text)
    assert ours.decode([[tag, *plain, tag]]) == ours.decode([plain])
    assert ours.sizes([tag]) == [0]


@pytest.mark.parametrize("prefix", ["", ">>deu<< "])
def test_a_typed_tag_reaches_every_sentence_as_a_prefix_does(multilingual, tmp_path, prefix):
    text = "The red kite. Go on!\nA blue boat"
    typed = load(dragoman.import_model(multilingual, out=tmp_path / "typed", prefix=prefix).folder)
    stored = load(dragoman.import_model(multilingual, out=tmp_path / "stored", prefix=">>cmn_Hans<< ").folder)
    [found], [wanted] = typed.hypotheses(f">>cmn_Hans<< {text}"), stored.hypotheses(text)
    assert found.hypotheses == wanted.hypotheses != typed.hypotheses(text)[0].hypotheses


def test_a_mistyped_tag_is_refused_where_the_model_would_have_to_guess_the_language(multilingual, tmp_path):
    ours = read_tokenizer(dragoman.import_model(multilingual, out=tmp_path).folder)
    with pytest.raises(DragomanError, match=r"no language tag >>cmn<<\. Use one of >>cmn_Hans<<"):
        ours.split_tag(">>cmn<< go on")


def test_a_tag_is_never_written_however_likely(tmp_path):
    model, tokenizer = save_pretrained("marian", tmp_path / "theirs")
    model.final_logits_bias[0, tokenizer.convert_tokens_to_ids(">>deu<<")] = 30
    model.save_pretrained(tmp_path / "theirs")
    dragoman.import_model(tmp_path / "theirs", out=tmp_path / "ours", prefix=">>deu<< ")
    for text in load(tmp_path / "ours").translate(SENTENCES, verbatim=True):
        assert text
        assert ">>" not in text


@pytest.mark.parametrize(
    ("options", "prefix", "target"),
    [
        ({"prefix": ">>cmn_Hans<< "}, ">>cmn_Hans<< ", "zh-Hans"),
        ({"prefix": ">>deu<<"}, ">>deu<<", "de"),
        ({"prefix": ">>deu<< ", "langs": ["en", "de-AT"]}, ">>deu<< ", "de-AT"),
        ({"langs": ["en", "German"]}, ">>deu<< ", "German"),
        ({"langs": ["en", "zh"]}, ">>cmn_Hans<< ", "zh"),
        ({"langs": ["en", "zh-TW"]}, ">>cmn_Hant<< ", "zh-TW"),
        ({}, "", "mul"),
    ],
)
def test_the_tag_names_the_language_and_the_language_picks_the_tag(multilingual, tmp_path, options, prefix, target):
    config = read_config(dragoman.import_model(multilingual, out=tmp_path, **options).folder)
    assert (config.prefix, config.langs) == (prefix, ("en", target))


def test_a_translation_that_runs_on_is_stopped_by_its_sources_length_whatever_max_length_says(tmp_path):
    model, tokenizer = save_pretrained("marian", tmp_path / "theirs", {"max_length": 100})
    model.final_logits_bias[0, tokenizer.eos_token_id] -= 30
    model.save_pretrained(tmp_path / "theirs")
    for task, tokens in [("translation", 3 * len(tokenizer("go on").input_ids) + 10), ("other", 98)]:
        dragoman.import_model(tmp_path / "theirs", out=tmp_path / task, task=task)
        [best] = load(tmp_path / task).hypotheses(["go on"], verbatim=True)[0].hypotheses
        assert (best.capped, best.tokens) == (True, tokens + 1)


@pytest.mark.parametrize(
    ("kind", "copy"),
    [
        *((kind, "lm_head.weight") for kind in ("marian", "marian-separate", "bart", "t5")),
        ("marian", "decoder.embed_tokens.weight"),
        ("t5", "encoder.embed_tokens.weight"),
    ],
)
def test_a_stale_copy_of_a_tied_table_is_left_out_and_named(tmp_path, kind, copy):
    model, _ = save_pretrained(kind, tmp_path / "theirs")
    assert "stale" not in str(dragoman.import_model(tmp_path / "theirs", out=tmp_path / "sound").notes)
    weights = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    next(tensor for name, tensor in weights.items() if name.endswith(copy)).normal_()
    safetensors.torch.save_file(weights, tmp_path / "theirs" / "model.safetensors")
    assert "stale" in str(dragoman.import_model(tmp_path / "theirs", out=tmp_path / "stale").notes)
    assert len({(tmp_path / name / "model.safetensors").read_bytes() for name in ("sound", "stale")}) == 1


@pytest.mark.parametrize(
    ("kind", "generation"),
    [
        ("marian", {"renormalize_logits": True}),
        ("marian", {"renormalize_logits": True, "repetition_penalty": 1.5, "no_repeat_ngram_size": 3}),
        ("t5", {"repetition_penalty": 2.5}),
        ("bart", {"repetition_penalty": 1.5, "forced_bos_token_id": 0}),
    ],
)
def test_renormalizing_and_the_repetition_penalty_are_those_of_transformers(tmp_path, kind, generation):
    usual = {"num_beams": 3, "max_length": 12, "min_length": 3, "early_stopping": True}
    model, tokenizer = save_pretrained(kind, tmp_path / "theirs", usual | generation)
    model.generation_config.forced_eos_token_id = tokenizer.eos_token_id
    if kind == "marian":
        model.final_logits_bias[0, [tokenizer.eos_token_id, tokenizer.pad_token_id]] += torch.tensor([2.0, 8.0])
    model.save_pretrained(tmp_path / "theirs")
    notes = dragoman.import_model(tmp_path / "theirs", out=tmp_path / "ours").notes
    assert "left behind" not in str(notes)
    for beam in (1, 3):
        wanted = generate(model, tokenizer, TEXTS, num_beams=beam)
        for engine in ("auto", "torch"):
            assert load(tmp_path / "ours", engine=engine).translate(TEXTS, beam=beam, verbatim=True) == wanted
    without = {"renormalize_logits": False, "repetition_penalty": 1.0}
    assert generate(model, tokenizer, TEXTS, **without) != wanted


@pytest.mark.parametrize("file", ["generation_config.json", CONFIG])
def test_every_setting_that_is_not_carried_out_is_named_and_no_idle_one_is(tmp_path, file):
    save_pretrained("bart", tmp_path / "theirs")
    if file == CONFIG:
        (tmp_path / "theirs" / "generation_config.json").unlink()
    idle = {"top_k": 50, "temperature": 0.7, "do_sample": False, "num_beam_groups": 1, "diversity_penalty": 0.0}
    edit(tmp_path / "theirs" / file, **idle, use_cache=True, encoder_repetition_penalty=1.0)
    assert "left behind" not in str(dragoman.import_model(tmp_path / "theirs", out=tmp_path / "idle").notes)
    lacking = {
        **{"exponential_decay_length_penalty": [5, 1.1], "encoder_no_repeat_ngram_size": 3, "guidance_scale": 2},
        **{"begin_suppress_tokens": [9], "stop_strings": ["."], "bad_words_ids": [[8, 9]], "eos_token_id": [2, 9]},
        **{"early_stopping": "never", "do_sample": True, "temperature": 0.7, "forced_eos_token_id": 9},
    }
    edit(tmp_path / "theirs" / file, **lacking)
    note = dragoman.import_model(tmp_path / "theirs", out=tmp_path / "lacking").notes[-1]
    assert [name for name in lacking if name not in note] == []


@pytest.mark.parametrize(
    ("langs", "source"),
    [(None, "The train arrives tomorrow morning."), (["deu", "en"], "Der Zug"), (["cs", "en"], "4. března 2024")],
)
def test_import_ends_with_a_trial_translation_from_the_models_own_language(tmp_path, capfd, langs, source):
    save_pretrained("t5", tmp_path / "theirs", {"max_length": 6})
    import_command(str(tmp_path / "theirs"), out=tmp_path / "ours", langs=langs)
    shown = dict(re.findall("^  (In|Out): +(.*)", capfd.readouterr().out, re.MULTILINE))
    assert source in shown["In"]
    assert shown["Out"] == dragoman.load(tmp_path / "ours").translate(shown["In"])


def test_an_import_that_cannot_be_saved_can_be_tried_again(tmp_path, monkeypatch):
    def full_disk(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    save_pretrained("t5", tmp_path / "theirs")
    with monkeypatch.context() as patch:
        patch.setattr(arrays, "stream_arrays", full_disk)
        with pytest.raises(DragomanError, match="No space left"):
            dragoman.import_model(tmp_path / "theirs", out=tmp_path / "ours")
    assert dragoman.import_model(tmp_path / "theirs", out=tmp_path / "ours").difference < 1e-4


def test_a_line_is_split_to_fit_the_models_positions_unless_the_task_is_other(tmp_path):
    save_pretrained("bart", tmp_path / "theirs", {"max_length": 4}, max_position_embeddings=20)
    for task in ("translation", "other"):
        dragoman.import_model(tmp_path / "theirs", out=tmp_path / task, task=task)
    assert load(tmp_path / "translation").hypotheses(["xyzzy " * 30])[0].split
    answers = load(tmp_path / "other").stream(["go\non", "xyzzy " * 30])
    assert "\n" not in next(answers).text
    with pytest.raises(DragomanError, match=r"Line 2 is longer than the 20 tokens.*never split"):
        next(answers)


def as_pickle(folder, extra=None):
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    torch.save(weights | (extra or {}), folder / "pytorch_model.bin", pickle_module=pickle)
    (folder / "model.safetensors").unlink()


def test_a_pickle_of_weights_gives_the_same_model(tmp_path):
    save_pretrained("marian", tmp_path / "theirs")
    dragoman.import_model(tmp_path / "theirs", out=tmp_path / "first")
    as_pickle(tmp_path / "theirs")
    dragoman.import_model(tmp_path / "theirs", out=tmp_path / "second")
    assert len({(tmp_path / name / "model.safetensors").read_bytes() for name in ("first", "second")}) == 1


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def without_a_weight(folder):
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    del weights["model.encoder.layers.0.fc1.weight"]
    safetensors.torch.save_file(weights, folder / "model.safetensors")


def with_own_code(folder):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    edit(folder / CONFIG, auto_map={"AutoModelForSeq2SeqLM": "own.Model"})


FAULTS = {
    "another type": (lambda f: edit(f / CONFIG, model_type="pegasus"), "architecture pegasus"),
    "a classifier": (
        lambda f: edit(f / CONFIG, architectures=["BartForQuestionAnswering"]),
        "BartForQuestionAnswering",
    ),
    "its own code": (with_own_code, "never runs"),
    "code in a pickle": (lambda f: as_pickle(f, {"trap": Trap(f / "ran")}), "could run code"),
    "an activation": (lambda f: edit(f / CONFIG, activation_function="tanh"), "activation is 'tanh'"),
    "unequal stacks": (lambda f: edit(f / CONFIG, decoder_attention_heads=4), "decoder_attention_heads"),
    "a missing weight": (without_a_weight, "lack model.encoder.layers.0.fc1.weight"),
    "other sizes": (lambda f: edit(f / CONFIG, d_model=32), "Cannot read the model"),
    "half the weights": (lambda f: (f / "model.safetensors").write_bytes(b"\x10\0\0"), "Cannot read the model"),
    "no weights": (lambda f: (f / "model.safetensors").unlink(), "Cannot read the model"),
    "no tokenizer": (lambda f: (f / "tokenizer.json").unlink(), "tokenizer"),
    "no config": (lambda f: (f / CONFIG).unlink(), "config.json"),
    "no beams": (lambda f: edit(f / "generation_config.json", num_beams=0), "beam must be"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_what_cannot_be_imported_is_named_and_nothing_is_run_or_written(tmp_path, fault):
    save_pretrained("bart", tmp_path / "theirs")
    spoil, message = FAULTS[fault]
    spoil(tmp_path / "theirs")
    with pytest.raises(DragomanError, match=message):
        dragoman.import_model(tmp_path / "theirs", out=tmp_path / "ours")
    assert not (tmp_path / "ours").exists()
    assert not (tmp_path / "theirs" / "ran").exists()


def test_a_tokenizer_of_another_kind_is_named(tmp_path):
    save_pretrained("t5", tmp_path / "theirs")
    (tmp_path / "theirs" / "tokenizer.json").unlink()
    (tmp_path / "theirs" / "tokenizer_config.json").write_text('{"tokenizer_class": "ByT5Tokenizer"}')
    with pytest.raises(DragomanError, match="has a ByT5Tokenizer"):
        dragoman.import_model(tmp_path / "theirs", out=tmp_path / "ours")


def test_import_overwrites_nothing_and_its_result_is_checked_when_opened(tmp_path):
    save_pretrained("t5", tmp_path / "theirs")
    with pytest.raises(DragomanError, match="already holds"):
        dragoman.import_model(tmp_path / "theirs", out=tmp_path / "theirs")
    with pytest.raises(DragomanError, match="dragoman import"):
        load(tmp_path / "theirs")
    with pytest.raises(DragomanError, match="no folder"):
        dragoman.import_model(tmp_path / "absent", out=tmp_path / "ours")
    dragoman.import_model(tmp_path / "theirs", out=tmp_path / "ours")
    (tmp_path / "ours" / IMPORTED_TOKENIZER).write_text("{}")
    with pytest.raises(DragomanError, match="not the tokenizer"):
        load(tmp_path / "ours")


def test_an_import_of_format_2_gains_its_length_ratio_and_the_language_of_its_tag(multilingual, tmp_path):
    new = read_config(dragoman.import_model(multilingual, out=tmp_path, prefix=">>cmn_Hans<< ").folder)
    edit(tmp_path / CONFIG, format_version=2, length_ratio=1024.0, langs=["en", "mul"])
    assert read_config(tmp_path) == new
