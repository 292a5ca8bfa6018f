"""A multilingual model is served in all its directions, from one copy."""

from dataclasses import replace

import pytest

from dragoman.server.models import Models, load_models
from tests.support import fakes, multilingual
from tests.support.servers import serving, swapping


@pytest.fixture(scope="module")
def nllb(tmp_path_factory):
    return multilingual.imported("nllb", tmp_path_factory).folder


@pytest.fixture(scope="module")
def model(nllb):
    return load_models([str(nllb)], None, precision="float32", threads=1).given[0]


def translate(client, source, target, text="a red boat"):
    return client.post("/translate", json={"q": text, "source": source, "target": target}).json()


def test_every_protocol_offers_every_direction_and_makes_only_those_asked_for(nllb, model):
    wanted = fakes.load(nllb).quiet().translate("a red boat", langs=("en", "zh-Hant"))
    with serving(model) as client:
        languages = client.get("/languages").json()
        assert {len(languages), *(len(each["targets"]) for each in languages)} == {202}
        assert len(client.get("/v2/languages", params={"type": "target"}).json()) >= 202
        assert "fr-de" in client.get("/MtRestService/ListSupportedLanguagePairs").json()
        assert client.get("/frontend/settings").json()["language"]["source"]["code"] == "auto"
        answers = [
            translate(client, "en", "zt")["translatedText"],
            translate(client, "eng_Latn", "zho_Hant")["translatedText"],
            client.post(
                "/v2/translate", data={"text": "a red boat", "source_lang": "EN", "target_lang": "ZH-HANT"}
            ).json()["translations"][0]["text"],
            client.get(
                "/MtRestService/Translate", params={"input": "a red boat", "srcLangCode": "en", "trgLangCode": "zh-TW"}
            ).text,
        ]
        assert answers == [wanted] * 4
        assert "The nearest are de (German)" in translate(client, "en", "Germn")["error"]
        assert client.service.models.multilingual[0].direction.cache_info().currsize == 1


def test_the_source_is_detected_among_its_languages_beside_one_that_the_library_lacks(model):
    texts = {
        "fr": "Le train arrive demain matin à la gare.",
        "zh-Hant": "火車明天早上會到達這個車站。",
        "zh-Hans": "火车明天早上会到达这个车站。",
    }
    with serving(model, swapping("hch", "es", "red", "blue")) as client:
        assert [
            translate(client, "auto", "de", text)["detectedLanguage"]["language"] for text in texts.values()
        ] == list(texts)


def test_a_model_of_one_direction_comes_first_and_leads_to_the_rest(model):
    own, small = swapping("en", "de", "red", "blue"), swapping("hch", "es", "red", "blue")
    models = Models([model, own, small, replace(small, source="de", target="hch")])
    assert models.cascade("en", "de") == (own,)
    assert [(each.source, each.target) for each in models.cascade("hch", "ja")] == [("hch", "es"), ("es", "ja")]
    assert [each.target for each in models.cascade("ja", "hch")] == ["de", "hch"]


def test_named_pairs_are_served_alone_and_share_the_copy(nllb):
    models = load_models([f"en:de={nllb}", f"fra_Latn:pt-BR={nllb}"], None, threads=1)
    assert list(models.pairs()) == [("en", "de"), ("fr", "pt-BR")]
    assert models.all[0].translator.engine is models.all[1].translator.engine
    assert models.all[1].translator.config.langs == ("fr", "pt-BR")


def test_one_store_takes_corrections_for_any_pair_and_a_file_serves_those_that_it_holds(model, tmp_path):
    (tmp_path / "memory.tsv").write_text("en\tfr\na red boat\tun bateau rouge\n")
    (tmp_path / "terms.tsv").write_text("en\tde\nstone\tStein\n")
    with serving(
        model, memory=[tmp_path / "memory.tsv", tmp_path / "new.db"], glossary=[tmp_path / "terms.tsv"]
    ) as client:
        assert len(client.service.resources.opened) == 3
        assert translate(client, "en", "fr")["translatedText"] == "un bateau rouge"
        client.post("/suggest", json={"q": "a red boat", "s": "un barco rojo", "source": "en", "target": "es"})
        assert translate(client, "en", "es")["translatedText"] == "un barco rojo"
        assert translate(client, "en", "it")["translatedText"] != "un barco rojo"
        assert "Stein" in translate(client, "en", "de", "the stone")["translatedText"]
