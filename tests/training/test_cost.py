"""The cost model orders models and recipes as their real speeds do."""

import pytest

from dragoman.config.settings import ModelSettings, override
from dragoman.training.cost import time_per_token

MODEL = ModelSettings(vocab_size=8000, d_model=192, d_ff=384, heads=6, encoder_layers=4, decoder_layers=2)


@pytest.mark.parametrize("name", ["vocab_size", "d_model", "d_ff", "encoder_layers", "decoder_layers"])
def test_more_of_anything_takes_longer(name):
    assert time_per_token(override(MODEL, {name: 2 * getattr(MODEL, name)})) > time_per_token(MODEL)


def test_a_large_batch_spreads_the_cost_of_the_update():
    large = override(MODEL, {"vocab_size": 64_000})
    small_batch, large_batch = (time_per_token(large, batch=n) - time_per_token(MODEL, batch=n) for n in (500, 5000))
    assert small_batch == pytest.approx(10 * large_batch)


@pytest.mark.parametrize("recipe", [{"optimizer": "adam"}, {"lora_rank": 8}, {"freeze_embeddings": True}])
def test_less_to_update_is_quicker(recipe):
    assert time_per_token(MODEL, recipe) < time_per_token(MODEL)


@pytest.mark.parametrize("recipe", [{"softmax_samples": 0}, {"precision": "16bit"}])
def test_more_exact_is_slower(recipe):
    assert time_per_token(MODEL, recipe) > time_per_token(MODEL)
