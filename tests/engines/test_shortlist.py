"""The torch engine's lexical shortlist, which is the reference for the native engine's."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dragoman import DragomanError
from dragoman.config.search import Beam, Greedy
from dragoman.engines.engine import HINT_ORDERS, Hint, Source
from dragoman.engines.torch_engine import TorchEngine
from dragoman.storage.shortlist import Shortlist, read_shortlist
from dragoman.text.tokenizer import EOS
from tests.support.fakes import VOCABULARY, perturbed_model

TOKENS = np.arange(VOCABULARY)
ALWAYS, OUTSIDER = 3, 4
SHORTLIST = Shortlist.of_pairs(TOKENS == ALWAYS, TOKENS[5:-1], TOKENS[6:])  # each token lists the next
words = st.integers(5, VOCABULARY - 2)


@pytest.fixture(scope="module")
def engine():
    return TorchEngine(perturbed_model(decoder="ssru"), SHORTLIST)


@settings(max_examples=8)
@given(
    st.lists(st.tuples(st.lists(words, min_size=1, max_size=4), st.booleans()), min_size=2, max_size=4),
    st.sampled_from([Greedy(), Beam(3)]),
)
def test_a_sentence_keeps_to_its_own_candidates_and_every_way_of_scoring_agrees(engine, batch, method):
    sources = [Source((*ids, EOS), 5, prefix=(OUTSIDER,) if is_forced else ()) for ids, is_forced in batch]
    for source, [best, *_] in zip(sources, engine.search(sources, method), strict=True):
        assert best.ids[: len(source.prefix)] == source.prefix
        assert set(best.ids) <= {ALWAYS, *source.prefix, *(token + 1 for token in source.ids[:-1])}
        [[alone, *_]], pair = engine.search([source], method), ([source.ids], [(*best.ids, EOS)])
        scores = alone.log_probability, *engine.score(*pair), sum(engine.trace(*pair)[0].log_probabilities)
        assert scores == pytest.approx([best.log_probability] * 3, abs=1e-3)


def test_a_hint_or_a_choice_can_be_written_though_no_list_has_it(engine):
    source, hint = Source((7, EOS), 3), Hint((OUTSIDER,), (50.0,) * HINT_ORDERS)
    asked = [source, source._replace(hints=(hint,)), source._replace(choices=(OUTSIDER,))]
    assert [OUTSIDER in output.ids for [output] in engine.search(asked, Greedy())] == [False, True, True]


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("always", lambda array: array[1:]),
        ("offsets", lambda array: array.astype(np.int64)),
        ("offsets", lambda array: np.where(TOKENS[-1] // 2 == np.arange(len(array)), 0, array)),
        ("tokens", lambda array: array + 1),
        ("tokens", lambda array: -array),
        ("tokens", lambda array: array[1:]),
    ],
)
def test_a_damaged_shortlist_is_refused(name, change):
    arrays = SHORTLIST.arrays()
    assert read_shortlist("model", arrays, VOCABULARY).candidates([5]).nonzero()[0].tolist() == [EOS, ALWAYS, 6]
    with pytest.raises(DragomanError, match="damaged: the shortlist"):
        read_shortlist("model", arrays | {f"shortlist.{name}": change(arrays[f"shortlist.{name}"])}, VOCABULARY)
