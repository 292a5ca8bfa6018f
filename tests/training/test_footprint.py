import pytest

from dragoman import DragomanError
from dragoman.corpus import Corpus
from dragoman.training import footprint
from dragoman.training.budget import Budget
from dragoman.training.plan import make_plan
from tests.support.runs import corpus, no_pictures, out, train  # noqa: F401

PAIRS = Corpus(["a small red house by the river"] * 20_000, ["ein kleines rotes Haus am Fluss"] * 20_000)


@pytest.mark.parametrize(("limit", "parts"), [(8e9, 1), (1.5e9, 2), (1e9, 4)])
def test_a_smaller_container_takes_the_same_batch_in_more_parts(monkeypatch, limit, parts):
    monkeypatch.setattr(footprint, "memory_limits", lambda: [limit])
    settings = {"d_model": 256, "encoder_layers": 4, "decoder_layers": 2, "batch_tokens": 8000}
    plan = footprint.within_memory(make_plan(PAIRS, Budget(100, "steps"), None, settings), PAIRS, 1)
    assert (plan.training.accumulation, plan.training.batch_tokens) == (parts, 8000)


def test_a_model_that_the_container_cannot_hold_is_refused(corpus, out, monkeypatch):  # noqa: F811
    monkeypatch.setattr(footprint, "memory_limits", lambda: [500_000_000])
    with pytest.raises(DragomanError, match=r"this container may use 0\.5 GB"):
        train(corpus, out, {"d_model": 1024, "d_ff": 4096}, steps=1)
