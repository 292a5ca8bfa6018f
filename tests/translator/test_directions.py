"""One model in many directions: who chooses one, and that every stage goes by it."""

import json
import pickle
import shutil

import pytest

import dragoman
from dragoman import DragomanError
from dragoman.cli import shortcut
from dragoman.cli.info import info
from dragoman.cli.translating import run
from dragoman.config.search import Greedy
from dragoman.engines.engine import Output, Source
from dragoman.engines.native_engine import NativeEngine
from dragoman.storage.folder import CONFIG
from dragoman.text.tokenizer import EOS
from dragoman.translator import Translator
from tests.support import fakes, multilingual
from tests.support.fakes import SENTENCES
from tests.support.pretrained import save_pretrained

XLIFF = """<xliff version="1.2"><file source-language="{}" target-language="{}"><body>
<trans-unit id="1"><source>a red boat</source></trans-unit></body></file></xliff>"""
PO = 'msgid ""\nmsgstr "Language: {}\\nContent-Type: text/plain; charset=UTF-8\\n"\n\nmsgid "a red boat"\nmsgstr ""\n'


@pytest.fixture(scope="module")
def nllb(tmp_path_factory):
    return multilingual.imported("nllb", tmp_path_factory).folder


@pytest.fixture
def with_default(nllb, tmp_path):
    path = shutil.copytree(nllb, tmp_path / "en-de") / CONFIG
    path.write_text(json.dumps(json.loads(path.read_text()) | {"langs": ["en", "de"]}))
    return path.parent


@pytest.fixture
def asked(monkeypatch):
    """The directions that the native engine is asked for, as the pieces of their two tokens."""
    search, found = NativeEngine.search, []

    def watched(self, sources, method):
        found.extend((source.ids[0], source.prefix[0]) for source in sources)
        return search(self, sources, method)

    monkeypatch.setattr(NativeEngine, "search", watched)
    return lambda model: {tuple(fakes.load(model).tokenizer.pieces(pair)) for pair in found}


def test_without_a_direction_the_error_says_how_to_give_one(nllb, tmp_path):
    (tmp_path / "pairs.tsv").write_text("a boat\tein Boot\n" * 3)
    for call in (
        lambda: fakes.load(nllb).translate("a boat"),
        lambda: fakes.load(nllb).score("a boat", "ein Boot"),
        lambda: run(nllb, [tmp_path / "pairs.tsv"], format="text"),
        lambda: dragoman.evaluate(nllb, tmp_path / "pairs.tsv"),
        lambda: dragoman.inspect(nllb, "a boat"),
        lambda: dragoman.train(tmp_path / "pairs.tsv", from_model=nllb, out=tmp_path / "out", quiet=True),
    ):
        with pytest.raises(DragomanError, match=r"202 languages, and nothing says which two.*--langs SRC TGT"):
            call()


def test_directions_share_an_engine_and_leave_each_other_alone(nllb):
    ours = fakes.load(nllb).quiet()
    first, second = (ours.translate(SENTENCES, langs=langs) for langs in [("en", "de"), ("eng_Latn", "pt-BR")])
    assert first != second
    assert ours.in_direction(("en", "de")).engine is ours.engine
    assert ours.translate(SENTENCES, langs=("English", "deu_Latn")) == first
    loaded = dragoman.load(nllb, langs=("en", "de"), precision="float32")
    assert pickle.loads(pickle.dumps(loaded)).quiet().translate(SENTENCES) == first


def test_the_sources_language_splits_the_sentences(nllb):
    class Echo:
        def search(self, sources, method):
            self.count = len(sources)
            return [[Output((*source.prefix, *source.ids[1:-1]), -1.0)] for source in sources]

    loaded, engine, counts = fakes.load(nllb), Echo(), []
    for language in ("de", "en"):
        Translator(engine, loaded.tokenizer, loaded.config).translate(
            "Boot usw. Stein ist rot.", langs=(language, "fr")
        )
        counts.append(engine.count)
    assert counts == [1, 2]


def test_a_typed_prefix_follows_the_language_and_the_score_leaves_that_out(nllb, asked):
    ours = fakes.load(nllb).quiet().in_direction(("en", "de"))
    [translation] = ours.hypotheses("a red boat", prefix="ein Bo", details=True)
    assert translation.text.startswith("ein Bo")
    assert asked(nllb) == {("eng_Latn", "deu_Latn")}
    for each in (ours, dragoman.load(nllb, engine="torch", langs=("en", "de"))):
        [ids] = each.config.source_kind.encode(["a red boat"], each.tokenizer, 99)
        source = Source(ids, 5, prefix=each.config.source_kind.opening)
        [[output]] = each.engine.search([source], Greedy(generation=each.config.search))
        [trace] = each.engine.trace([ids], [(*output.ids, EOS)])
        assert output.log_probability == pytest.approx(sum(trace.log_probabilities[1:]), rel=1e-4)


def test_a_memory_and_a_glossary_are_read_in_the_direction_of_the_call(nllb, tmp_path):
    (tmp_path / "memory.tsv").write_text("en\tde\tfr\na red boat\tein rotes Boot\tun bateau rouge\n")
    (tmp_path / "terms.tsv").write_text("en\tde\tfr\nstone\tStein\tbrot\n")
    ours = fakes.load(nllb).quiet()
    for target, approved, term in ("de", "ein rotes Boot", "Stein"), ("fr", "un bateau rouge", "brot"):
        assert ours.translate("a red boat", langs=("en", target), memory=tmp_path / "memory.tsv") == approved
        assert term in ours.translate("the stone", langs=("en", target), glossary=tmp_path / "terms.tsv")


@pytest.mark.parametrize(
    ("files", "has_default", "pieces"),
    [
        ({"a.xliff": XLIFF.format("fr-CA", "pt-BR")}, False, ("fra_Latn", "por_Latn")),
        ({"a.xliff": XLIFF.format("fr", "es")}, True, ("fra_Latn", "spa_Latn")),
        ({"a.po": PO.format("zh_TW")}, True, ("eng_Latn", "zho_Hant")),
        ({"a.po": PO.format("fr"), "b.txt": "a boat"}, True, ("eng_Latn", "deu_Latn")),
    ],
)
def test_a_document_that_states_its_languages_picks_them(
    nllb, with_default, asked, tmp_path, files, has_default, pieces
):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    run(with_default if has_default else nllb, [tmp_path / name for name in files], output=f"{tmp_path}/out/")
    assert asked(nllb) == {pieces}


def test_documents_that_leave_a_doubt_need_langs(nllb, asked, tmp_path):
    (tmp_path / "a.po").write_text(PO.format("fr"))
    with pytest.raises(DragomanError, match=r"into fr, but not from what\. Choose the direction, as in --langs en fr"):
        fakes.load(nllb).translate_file(tmp_path / "a.po", tmp_path / "b.po")
    run(**shortcut.parse(["translate", str(nllb), str(tmp_path / "a.po"), "--langs", "es", "fr"]))
    assert asked(nllb) == {("spa_Latn", "fra_Latn")}


def test_a_memory_or_a_corpus_that_states_its_languages_picks_them(nllb, with_default, asked, tmp_path):
    (pairs := tmp_path / "pairs.tsv").write_text("fr\tes\nun bateau\tun barco\n")
    assert fakes.load(nllb).quiet().translate(["un bateau", "a stone"], memory=iter([pairs]))[0] == "un barco"
    (tmp_path / "input.txt").write_text("the stone")
    run(nllb, [tmp_path / "input.txt"], memory=[pairs])
    assert dragoman.evaluate(with_default, pairs).pairs == 1
    assert asked(nllb) == {("fra_Latn", "spa_Latn")}


def test_the_models_own_direction_outranks_the_order_of_a_table(with_default, asked, tmp_path):
    (tmp_path / "pairs.tsv").write_text("de\ten\nein Boot\ta boat\n")
    dragoman.evaluate(with_default, tmp_path / "pairs.tsv")
    assert asked(with_default) == {("eng_Latn", "deu_Latn")}


def test_the_inspector_shows_both_tokens_and_info_lists_the_languages(nllb, capfd):
    html = dragoman.inspect(nllb, "a red boat", langs=("fr", "es"), beam=2).html
    assert "fra_Latn" in html
    assert "spa_Latn" in html
    info(nllb)
    assert "zh-Hant Chinese (Traditional)" in capfd.readouterr().out


def test_langs_picks_a_marian_models_tag_and_no_other_direction(tmp_path):
    save_pretrained("marian", tmp_path / "theirs", {"max_length": 9})
    dragoman.import_model(tmp_path / "theirs", out=tmp_path / "ours", langs=("en", "de"))
    ours = fakes.load(tmp_path / "ours").quiet()
    tagged = ours.translate([f">>cmn_Hant<< {text}" for text in SENTENCES], verbatim=True)
    assert ours.translate(SENTENCES, langs=("en", "zh-TW"), verbatim=True) == tagged != ours.translate(SENTENCES)
    with pytest.raises(DragomanError, match="translates en to de, not fr to de"):
        ours.translate("a boat", langs=("fr", "de"))


def test_a_language_goes_into_itself_only_if_the_model_was_tuned_for_that(nllb, with_default):
    for langs in (("en", "en"), ("en-US", "eng_Latn")):
        with pytest.raises(DragomanError, match="are both en"):
            fakes.load(nllb).translate("a boat", langs=langs)
    assert fakes.load(nllb).in_direction(("zh-Hans", "zh-Hant")).config.langs == ("zh-Hans", "zh-Hant")
    path = with_default / CONFIG
    path.write_text(path.read_text().replace('["en", "de"]', '["en", "en"]'))
    assert fakes.load(with_default).in_direction(("en", "en")).config.langs == ("en", "en")
