"""The cost model: what a model's training takes for each token, in operations and in time.

Time is counted in the operations that the matrix products get through in it, which speed.py measures. The constants
are fitted to the shapes of `python -m benchmarks.shapes`.
"""

import operator
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from dragoman.config.settings import ModelSettings

_SAMPLED_LOGITS = 1500  # about so many tokens have their logits computed in a step
_TYPICAL_BATCH = 2000
_RNN_COST = 12  # times the Transformer's, for each operation: it goes token by token, on PyTorch's kernels
_16_BIT_COST = 1.7  # the same, beside 8 bits
_TOKEN = 4.3e6  # beyond the products: the embeddings, the softmax, and the labels' own logits
_RARE_WORDS = 5.5e6  # the same for made-up names, shared spelling, and the samples of their larger vocabulary
_FEATURE = 1800  # for each feature of a token in each sublayer: attention, the norm, and packing
_STEP = 4.4e9  # Python
_UPDATE = 700  # for each trained weight in a step, which is bound by memory
_MUON = 27  # the same, times the shorter side of its matrix
_ALL_TRAINED: Mapping[str, Any] = MappingProxyType({})


def _layer_weights(model: ModelSettings, rank: int = 0) -> tuple[float, float]:
    """In the matrices of an encoder layer and of a decoder layer; or with a `rank`, in their adapters."""

    def matrix(outputs: int) -> int:
        return rank * (model.d_model + outputs) if rank else model.d_model * outputs

    if model.architecture == "rnn":
        gates = 4 if model.cell == "lstm" else 3
        return 1.5 * gates * model.d_model**2, 2 * gates * model.d_model**2
    attention, feed_forward = 4 * matrix(model.attention_width), (2 + model.gated) * matrix(model.d_ff)
    recurrence = 2 * matrix(model.d_model) if model.decoder == "ssru" else attention
    return attention + feed_forward, recurrence + attention + feed_forward


def adapter_weights(model: ModelSettings, rank: int) -> float:
    encoder, decoder = _layer_weights(model, rank)
    return model.encoder_layers * encoder + model.decoder_layers * decoder


def weights_by_use(model: ModelSettings, recipe: Mapping[str, Any]) -> tuple[float, float, float]:
    """The weights that a token meets: trained ones, frozen ones that the gradient passes, and the other frozen."""
    rank, keeps_tables = recipe.get("lora_rank", 0), recipe.get("freeze_embeddings", False)
    lowest = min(recipe.get("frozen_layers", 0), model.encoder_layers)
    counts = model.encoder_layers - lowest, model.decoder_layers
    upper, trained = (sum(map(operator.mul, counts, _layer_weights(model, r))) for r in (0, rank))
    lower, passed = lowest * _layer_weights(model)[0], upper if rank else 0
    pieces = model.vocab_size if recipe.get("softmax_samples") == 0 else min(model.vocab_size, _SAMPLED_LOGITS)
    logits = pieces * model.d_model
    return (trained, passed + logits, lower) if keeps_tables else (trained + logits, passed + lower, 0)


def activations_per_token(model: ModelSettings) -> int:
    """The numbers that the backward pass needs."""
    return (model.encoder_layers + model.decoder_layers) * (8 * model.d_model + (1 + model.gated) * model.d_ff)


def operations_per_token(model: ModelSettings, recipe: Mapping[str, Any] = _ALL_TRAINED) -> float:
    """Floating-point operations to learn from one source and one target token, under these training settings.

    A weight takes two in the forward pass, two to pass the gradient on, and two for its own gradient.
    """
    trained, passed, beneath = weights_by_use(model, recipe)
    return 6 * trained + 4 * passed + 2 * beneath


def time_per_token(
    model: ModelSettings, recipe: Mapping[str, Any] = _ALL_TRAINED, batch: float = _TYPICAL_BATCH
) -> float:
    """For one source and one target token, in steps of `batch` tokens."""
    cost = _RNN_COST if model.architecture == "rnn" else _16_BIT_COST if recipe.get("precision") == "16bit" else 1
    features = (2 * model.encoder_layers + 3 * model.decoder_layers) * model.d_model
    per_token = operations_per_token(model, recipe) * cost + _FEATURE * features + _TOKEN
    per_token += _RARE_WORDS if recipe.get("copying") or recipe.get("shared_spelling") else 0
    return per_token + _time_per_step(model, recipe) / batch


def _time_per_step(model: ModelSettings, recipe: Mapping[str, Any]) -> float:
    """What does not depend on the batch: above all, the optimizer."""
    hidden = weights_by_use(model, {**recipe, "freeze_embeddings": True})[0]
    table = 0 if recipe.get("freeze_embeddings") else model.vocab_size * model.d_model
    side = 0 if recipe.get("optimizer") == "adam" else recipe.get("lora_rank") or model.d_model
    return _STEP + _UPDATE * (hidden + table) + _MUON * side * hidden
