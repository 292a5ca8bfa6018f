"""NLLB, M2M100 and mBART equal their originals in transformers, in every direction, and after an export."""

import json
import shutil
from functools import cache

import pytest
import sentencepiece
import torch
from hypothesis import given
from hypothesis import strategies as st

import dragoman
from benchmarks.multilingual_models import KINDS, SENTENCEPIECE, code_of, generate
from dragoman import DragomanError
from dragoman.storage.folder import CONFIG, read_config, read_tokenizer
from tests.support import multilingual
from tests.support.fakes import SENTENCES, load
from tests.support.pretrained import TARGETS

pytestmark = pytest.mark.filterwarnings("ignore:Recommended")
slow = pytest.mark.slow


@pytest.fixture(scope="module", params=KINDS)
def both(request, tmp_path_factory):
    return multilingual.imported(request.param, tmp_path_factory)


@pytest.mark.parametrize("beam", [1, 3])
def test_output_is_that_of_transformers_in_both_engines(both, beam):
    engines, outputs = (load(both.folder), dragoman.load(both.folder, engine="torch")), set()
    for langs in ("en", "de"), ("fr", "de" if engines[0].config.multilingual.only_target else "es"):
        wanted = generate(both.model, both.tokenizer, SENTENCES, langs, num_beams=beam, min_length=3)
        for ours in engines:
            found = ours.quiet().translate(SENTENCES, langs=langs, beam=beam, verbatim=True)
            assert list(map(str.strip, found)) == list(map(str.strip, wanted))
        outputs.add(tuple(wanted))
    assert len(outputs) == 2


def test_a_score_is_that_of_transformers_given_the_language(both):
    both.tokenizer.src_lang, both.tokenizer.tgt_lang = code_of(both.tokenizer, "fr"), code_of(both.tokenizer, "de")
    ours = load(both.folder)
    [score] = ours.score(SENTENCES[0], TARGETS[0], langs=("fr", "de"))
    batch = both.tokenizer(SENTENCES[0], text_target=TARGETS[0], return_tensors="pt")
    with torch.no_grad():
        log_p = both.model(**batch).logits[0].log_softmax(-1).gather(1, batch.labels.T)
    of_text = log_p[:-1] if ours.config.multilingual.only_target else log_p[1:]
    assert score.log_probability == pytest.approx(of_text.sum().item(), rel=1e-4)


def test_the_pieces_are_those_of_fairseq(both):
    """Whose dictionary is SentencePiece's with <pad> put in, or for M2M100 is vocab.json."""
    model, tokenizer = (
        sentencepiece.SentencePieceProcessor(str(both.original / SENTENCEPIECE)),
        read_tokenizer(both.folder),
    )
    vocabulary = {model.id_to_piece(token): token + 1 for token in range(len(model))}
    if (path := both.original / "vocab.json").exists():
        vocabulary = json.loads(path.read_text())
    for text, ids in zip(TARGETS, tokenizer.encode(TARGETS), strict=True):
        assert [tokenizer.order[token] for token in ids] == [
            vocabulary[each] for each in model.encode(text, out_type=str)
        ]


@given(st.text("ab <>_", max_size=4), st.sampled_from(["deu_Latn", "__de__", "de_DE", "<pad>", "<mask>", "</s>"]))
def test_a_language_token_is_neither_read_from_text_nor_written(both, text, control):
    tokenizer = _tokenizer(both.folder)
    [ids] = tokenizer.encode([text + control + text])
    assert tokenizer.tag_ids.isdisjoint(ids)
    assert tokenizer.decode([[*tokenizer.tag_ids, *ids]]) == tokenizer.decode([ids])


_tokenizer = cache(read_tokenizer)


def test_only_nllb_has_a_note_on_its_licence(both):
    assert any("CC BY-NC 4.0" in note for note in both.notes) == (type(both.tokenizer).__name__ == "NllbTokenizer")


def test_the_direction_that_a_model_was_saved_for_is_its_default(tmp_path, tmp_path_factory):
    both = multilingual.imported("mbart50", tmp_path_factory)
    path = shutil.copytree(both.original, tmp_path / "theirs") / "generation_config.json"
    french = both.tokenizer.convert_tokens_to_ids("fr_XX")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"forced_bos_token_id": french}))
    dragoman.import_model(tmp_path / "theirs", out=tmp_path / "ours")
    ours, plain = load(tmp_path / "ours").quiet(), load(both.folder).quiet()
    assert ours.config.langs == ("en", "fr")
    assert ours.translate(SENTENCES) == plain.translate(SENTENCES, langs=("en", "fr"))
    assert ours.translate(SENTENCES, langs=("en", "de")) == plain.translate(SENTENCES, langs=("en", "de"))


def test_mbart_as_transformers_4_saved_it_has_its_languages(tmp_path, tmp_path_factory):
    both = multilingual.imported("mbart50", tmp_path_factory)
    theirs = shutil.copytree(both.original, tmp_path / "theirs")
    (theirs / "tokenizer_config.json").write_text('{"additional_special_tokens": null}')
    ours, plain = (
        load(each).quiet() for each in (dragoman.import_model(theirs, out=tmp_path / "ours").folder, both.folder)
    )
    assert ours.config.multilingual == plain.config.multilingual
    texts = [*SENTENCES, "a de_DE boat"]
    assert ours.translate(texts, langs=("en", "de")) == plain.translate(texts, langs=("en", "de"))


def test_the_older_mbart_writes_the_one_language_that_it_was_imported_for(tmp_path, tmp_path_factory):
    both = multilingual.imported("mbart-cc25", tmp_path_factory)
    with pytest.raises(DragomanError, match="import it again with --langs en fr"):
        dragoman.load(both.folder, langs=("en", "fr"))
    with pytest.raises(DragomanError, match="Choose it, as in --langs"):
        dragoman.import_model(both.original, out=tmp_path / "ours")


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"multilingual": None}, "disagree on whether it is multilingual"),
        ({"multilingual": {"languages": [{"tag": "de", "piece": "de", "token": 10**6}]}}, "names a token that"),
        ({"multilingual": {"languages": [{"tag": "de"}]}}, "unknown key, or lacks one"),
        ({"multilingual": {"languages": "de"}}, "list of languages must be"),
        ({"langs": ["en", "hch"]}, "a direction that the model lacks"),
    ],
)
def test_a_damaged_list_of_languages_is_named(tmp_path, tmp_path_factory, change, fault):
    path = shutil.copytree(multilingual.imported("nllb", tmp_path_factory).folder, tmp_path / "model") / CONFIG
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(DragomanError, match=f"is damaged: .*{fault}"):
        dragoman.load(path.parent)


def run_model_card(folder, monkeypatch):
    code = (folder / "README.md").read_text().partition("```python")[2].partition("```")[0]
    monkeypatch.chdir(folder)
    exec(code.replace('["Your text."]', repr(SENTENCES)), names := {})
    return [text.strip() for text in names["outputs"]]


@slow
@pytest.mark.parametrize("target", ["huggingface", "ctranslate2"])
@pytest.mark.parametrize("is_tuned", [False, True])
def test_an_export_writes_the_same_by_the_lines_of_its_model_card(both, tmp_path, monkeypatch, target, is_tuned):
    folder = multilingual.with_wixarika(both.folder) if is_tuned else both.folder
    path = shutil.copytree(folder, tmp_path / "greedy") / CONFIG
    record = json.loads(path.read_text())
    record["search"] |= {"beam": 1, "max_tokens": 9}
    path.write_text(json.dumps(record))
    (tmp_path / "lines").write_text("\n".join([*SENTENCES, "a rɨd boat"]))
    result = dragoman.export(path.parent, to=target, out=tmp_path / "out", check=tmp_path / "lines")
    assert result.same == result.lines
    wanted = (
        load(path.parent).quiet().translate(SENTENCES, langs=read_config(folder).langs or ("en", "de"), verbatim=True)
    )
    assert run_model_card(tmp_path / "out", monkeypatch) == list(map(str.strip, wanted))
    if target == "huggingface" and not is_tuned:
        classes = json.loads((tmp_path / "out" / CONFIG).read_text())["architectures"]
        classes.append(json.loads((tmp_path / "out" / "tokenizer_config.json").read_text())["tokenizer_class"])
        assert classes == [type(both.model).__name__, type(both.tokenizer).__name__]


def test_argos_refuses_it_by_name(tmp_path, tmp_path_factory):
    with pytest.raises(DragomanError, match="Argos cannot hold a model with many languages"):
        dragoman.export(
            multilingual.imported("m2m100", tmp_path_factory).folder, to="argos", out=tmp_path / "a.argosmodel"
        )
