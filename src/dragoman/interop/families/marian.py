"""Marian (OPUS-MT): the paper's Transformer, under BART's weight names. Pegasus is its pre-norm form.

Its sinusoids are in another order than the paper's.
"""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dragoman.config.settings import ModelSettings
from dragoman.interop.families.bart import Bart, is_tied
from dragoman.interop.families.family import HUGGING_FACE
from dragoman.interop.portable import POSITION_TABLES, PortableModel, require, sinusoid_table
from dragoman.interop.tokenizers import TokenMap
from dragoman.storage.folder import Weights


class Marian(Bart):
    model_type = "marian"
    model_class = "MarianMTModel"
    older_classes = ("MarianModel",)

    def import_settings(self, config: Any) -> ModelSettings:
        return dataclasses.replace(super().import_settings(config), positions="sinusoidal", embedding_norm=False)

    def import_weights(
        self, state: Weights, settings: ModelSettings, tokens: TokenMap
    ) -> tuple[ModelSettings, Weights]:
        settings, weights = super().import_weights(state, settings, tokens)
        return settings, permute_features(weights, interleaving(settings.d_model))

    def matches(self, settings: ModelSettings) -> bool:
        return settings.norm == "post" and settings.positions == "sinusoidal"

    def check_exportable(self, settings: ModelSettings) -> None:
        require(HUGGING_FACE, settings, {"sinusoids": ("paper",), "position_offset": (0,)}, " and norm=post")
        super().check_exportable(settings)

    def export_config(self, model: PortableModel) -> dict[str, Any]:
        return super().export_config(model) | {"share_encoder_decoder_embeddings": is_tied(model.settings)}

    def export_weights(self, model: PortableModel) -> Weights:
        state = super().export_weights(model)
        if not is_tied(model.settings):
            del state["model.shared.weight"]
        return state

    def export_positions(self, settings: ModelSettings, weights: Weights) -> Weights:
        return sines_first(settings, weights)


class Pegasus(Bart):
    """For export only. Unlike Marian it stores its table of positions, which may therefore be a learned one."""

    model_type = "pegasus"
    model_class = "PegasusForConditionalGeneration"

    def matches(self, settings: ModelSettings) -> bool:
        return settings.norm == "pre" and settings.positions != "relative" and not settings.embedding_norm

    def export_positions(self, settings: ModelSettings, weights: Weights) -> Weights:
        if settings.positions == "learned":
            return weights
        table = sinusoid_table(settings, settings.max_positions)
        return sines_first(settings, weights | dict.fromkeys(POSITION_TABLES, table))


def interleaving(d_model: int) -> NDArray[np.int64]:
    """Marian's column for each of the paper's. It puts all the sines first, where the paper alternates."""
    return np.arange(d_model).reshape(2, -1).T.flatten()


def sines_first(settings: ModelSettings, weights: Weights) -> Weights:
    return permute_features(weights, np.argsort(interleaving(settings.d_model)))


def permute_features(weights: Weights, order: NDArray[np.int64]) -> Weights:
    """The same model with its d_model features in another order, which suits a table of positions in that order."""

    def permuted(name: str, array: NDArray[Any]) -> NDArray[Any]:
        if ".ssru." in name and array.ndim == 2:  # these read the features, and write them too
            return array[order][:, order]
        if ".output." in name or ".norm." in name or ".ssru." in name:  # these write the features
            return array[order]
        return array[:, order] if array.ndim == 2 else array  # and the other matrices read them

    return {name: permuted(name, array) for name, array in weights.items()}
