"""The pipeline's parts, its batches of alignments and the attention that the search keeps change no translation."""

import random
from types import SimpleNamespace

import pytest

import dragoman
from dragoman.translator import pipeline
from tests.support.engines import needs_native
from tests.support.fakes import SENTENCES, random_model

pytestmark = needs_native


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    random_model(folder := tmp_path_factory.mktemp("model"))
    return dragoman.load(folder, threads=2).quiet()


def tagged(count):
    """Some share their sentences, and some have a number that the model will lose."""
    draw, words = random.Random(0), " ".join(SENTENCES).replace(",", "").split()
    for _ in range(count):
        some = draw.choices(words, k=draw.randint(2, 12))
        at = draw.randrange(len(some))
        some[at] = draw.choice(["<b>{}</b>", "{}<br>", "{} 12", "{}"]).format(some[at])
        yield " ".join(some) + draw.choice(["", ". The <i>red</i> kite."])


def watched(model, keeps_attention=True):
    """The model on an engine without a queue, and the list of the sources that it has traced."""
    traced = []

    def search(sources, method):
        return model.engine.search(
            [each if keeps_attention else each._replace(attention=False) for each in sources], method
        )

    def trace(sources, targets):
        traced.extend(sources)
        return model.engine.trace(sources, targets)

    return model.with_engine(SimpleNamespace(search=search, trace=trace)), traced


@pytest.mark.parametrize("options", [{}, {"beam": 1}, {"n_best": 2}, {"details": True}], ids=str)
def test_many_texts_in_parts_are_translated_as_each_is_alone_with_a_second_pass(model, monkeypatch, options):
    monkeypatch.setattr(pipeline, "_PART", 7)
    texts, plain = list(tagged(40)), watched(model, keeps_attention=False)[0]
    assert model.hypotheses(texts, **options) == [plain.hypotheses(text, **options)[0] for text in texts]


def test_a_sentence_that_two_parts_share_is_searched_once(model, monkeypatch):
    monkeypatch.setattr(pipeline, "_PART", 1)
    texts, read = ["The red kite. Go on.", "Go on. The red kite."], []
    for some in (texts[:1], texts):
        before = model.engine.tokens_read()[0]
        model.translate(some)
        read.append(model.engine.tokens_read()[0] - before)
    assert read[0] == read[1]


def test_tags_need_no_second_pass_while_their_attention_has_room(model, monkeypatch):
    translator, traced = watched(model)
    wanted = translator.translate("the <b>red</b> kite", beam=1)
    assert "<b>" in wanted
    assert not traced
    monkeypatch.setattr(pipeline, "_KEPT_ATTENTION", 0)
    assert translator.translate("the <b>red</b> kite", beam=1) == wanted
    assert traced
