"""M2M100 and NLLB: the pre-norm Transformer, under BART's weight names, with fairseq's sinusoids and no output bias."""

import dataclasses
from typing import Any

import numpy as np

from dragoman.config.settings import ModelSettings
from dragoman.interop.families.bart import Bart
from dragoman.interop.families.marian import interleaving, permute_features, sines_first
from dragoman.interop.portable import PortableModel
from dragoman.interop.tokenizers import TokenMap
from dragoman.storage.folder import Weights

_OUTPUT_BIAS = "final_logits_bias"
_ROWS_AT_ONCE = 4096


class M2M100(Bart):
    model_type = "m2m_100"
    model_class = "M2M100ForConditionalGeneration"
    older_classes = ("M2M100Model",)
    has_output_bias = False

    def import_settings(self, config: Any) -> ModelSettings:
        return dataclasses.replace(
            super().import_settings(config),
            norm="pre",
            positions="sinusoidal",
            embedding_norm=False,
            sinusoids="tensor2tensor",
            position_offset=config.pad_token_id + 1,  # fairseq counts positions from there
        )

    def import_weights(
        self, state: Weights, settings: ModelSettings, tokens: TokenMap
    ) -> tuple[ModelSettings, Weights]:
        """The features are permuted in the original's own arrays, since a copy of NLLB's would take 2.5 GB or more."""
        no_bias = np.zeros((1, len(state["lm_head.weight"])), np.float32)
        settings, weights = super().import_weights(state | {_OUTPUT_BIAS: no_bias}, settings, tokens)
        order = interleaving(settings.d_model)
        for name, array in {id(array): (name, array) for name, array in weights.items()}.values():
            is_table = array.ndim == 2 and ".layers." not in name
            for rows in np.split(array, range(_ROWS_AT_ONCE, len(array), _ROWS_AT_ONCE)) if is_table else [array]:
                rows[...] = permute_features({name: rows}, order)[name]
        return settings, weights

    def matches(self, settings: ModelSettings) -> bool:
        return False  # Pegasus holds all that this does, and `holds` tells where this will do

    def holds(self, model: PortableModel) -> bool:
        settings, offset = model.settings, model.pieces.index("<pad>") + 1 if "<pad>" in model.pieces else None
        shape = settings.norm, settings.positions, settings.sinusoids, settings.position_offset
        return shape == ("pre", "sinusoidal", "tensor2tensor", offset) and not np.any(
            model.weights.get("generator.bias")
        )

    def export_weights(self, model: PortableModel) -> Weights:
        return {name: array for name, array in super().export_weights(model).items() if name != _OUTPUT_BIAS}

    def export_positions(self, settings: ModelSettings, weights: Weights) -> Weights:
        return sines_first(settings, weights)
