"""BART: the paper's Transformer with learned positions and a norm after them. mBART is its pre-norm form."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from dragoman.config.settings import MAX_TOKENS, ModelSettings
from dragoman.errors import DragomanError
from dragoman.interop.families.family import (
    HUGGING_FACE,
    Family,
    export_activation,
    import_activation,
    with_attention_score,
)
from dragoman.interop.portable import EMBEDDINGS, POSITION_TABLES, SOURCE_EMBEDDING, PortableModel, require
from dragoman.storage.folder import OUTPUT_MASK, Weights

_POSITION_OFFSET = 2  # the row of BART's tables that holds position 0


class Bart(Family):
    model_type = "bart"
    model_class = "BartForConditionalGeneration"
    older_classes: ClassVar[Sequence[str]] = ("BartModel",)
    weight_names: ClassVar[Sequence[tuple[str, str]]] = (
        (r"^source_embedding", "encoder.embed_tokens"),
        (r"^target_embedding", "decoder.embed_tokens"),
        (r"^positions", "encoder.positions"),
        (r"^target_positions", "decoder.positions"),
        (r"positions\.table", "embed_positions"),
        (r"positions\.norm", "layernorm_embedding"),
        (r"^(..coder)\.norm", r"\1.layer_norm"),
        (r"residuals\.0\.norm", "self_attn_layer_norm"),
        (r"^(decoder.*)residuals\.1\.norm", r"\1encoder_attn_layer_norm"),
        (r"residuals\.\d\.norm", "final_layer_norm"),
        (r"self_attention", "self_attn"),
        (r"cross_attention", "encoder_attn"),
        (r"attn\.(?:(q)uery|(k)ey|(v)alue|(out)put)", r"attn.\1\2\3\4_proj"),
        (r"feed_forward\.inner", "fc1"),
        (r"feed_forward\.output", "fc2"),
        (r"^(..coder)", r"model.\1"),
        (r"generator\.weight", "lm_head.weight"),
        (r"generator\.bias", "final_logits_bias"),
    )

    def import_shape(self, config: Any) -> dict[str, Any]:
        for name in ("attention_heads", "ffn_dim"):
            if getattr(config, f"encoder_{name}") != getattr(config, f"decoder_{name}"):
                raise DragomanError(f"Its encoder_{name} and decoder_{name} differ.")
        return {
            "d_model": config.d_model,
            "d_ff": config.encoder_ffn_dim,
            "heads": config.encoder_attention_heads,
            "encoder_layers": config.encoder_layers,
            "decoder_layers": config.decoder_layers,
        }

    def import_settings(self, config: Any) -> ModelSettings:
        return ModelSettings(
            **self.import_shape(config),
            activation=import_activation(config.activation_function),
            positions="learned",
            embedding_norm=True,
            scale_embeddings=config.scale_embedding,
            max_positions=min(config.max_position_embeddings, MAX_TOKENS),
            dropout=config.dropout,
        )

    def import_weight(self, name: str, array: NDArray[Any], settings: ModelSettings) -> NDArray[Any]:
        return array[_POSITION_OFFSET:][: settings.max_positions] if name in POSITION_TABLES else array

    def matches(self, settings: ModelSettings) -> bool:
        return settings.norm == "post" and settings.positions == "learned"

    def check_exportable(self, settings: ModelSettings) -> None:
        given = f" and positions={settings.positions}"
        require(HUGGING_FACE, settings, {"norm_type": ("layer",), "norm_epsilon": (1e-5,), "gated": (False,)}, given)
        if settings.attention_width != settings.d_model:
            raise DragomanError(
                f"{HUGGING_FACE} cannot hold a model with d_k={settings.d_k}{given}: "
                "it needs d_k times heads to be d_model.",
                "Try --to ctranslate2, or train another.",
            )
        if settings.norm == "post" and settings.positions == "learned":
            require(HUGGING_FACE, settings, {"embedding_norm": (True,)}, f", norm=post{given}")

    def export_config(self, model: PortableModel) -> dict[str, Any]:
        settings = model.settings
        return {
            "encoder_layers": settings.encoder_layers,
            "decoder_layers": settings.decoder_layers,
            "encoder_attention_heads": settings.heads,
            "encoder_ffn_dim": settings.d_ff,
            "decoder_attention_heads": settings.heads,
            "decoder_ffn_dim": settings.d_ff,
            "activation_function": export_activation(settings.activation),
            "scale_embedding": settings.scale_embeddings,
            "max_position_embeddings": settings.max_positions,
            "tie_word_embeddings": is_tied(settings),
            "forced_eos_token_id": model.eos,
            "dropout": settings.dropout,
            "attention_dropout": settings.attention_dropout,
            "activation_dropout": settings.feed_forward_dropout,
        }

    def export_weights(self, model: PortableModel) -> Weights:
        settings = model.settings
        weights = with_attention_score("scaled_dot", settings, model.weights) | {"generator.bias": model.masked_bias()}
        for name, array in model.weights.items():
            if ".layers." in name and array.ndim == 2:  # the family has no form without biases
                weights.setdefault(name.replace(".weight", ".bias"), np.zeros(len(array), np.float32))
        weights = self.export_positions(settings, weights)
        weights["generator.bias"] = weights["generator.bias"][None]
        left_out = (OUTPUT_MASK, *EMBEDDINGS) if is_tied(settings) else (OUTPUT_MASK,)
        state = {self.weight_name(name, settings): array for name, array in weights.items() if name not in left_out}
        return state | {"model.shared.weight": weights[SOURCE_EMBEDDING]}

    def export_positions(self, settings: ModelSettings, weights: Weights) -> Weights:
        """The weights, fitted to how the family encodes positions."""
        return weights | {name: np.pad(weights[name], ((_POSITION_OFFSET, 0), (0, 0))) for name in POSITION_TABLES}


class MBart(Bart):
    model_type = "mbart"
    model_class = "MBartForConditionalGeneration"
    older_classes = ("MBartModel",)

    def import_settings(self, config: Any) -> ModelSettings:
        return dataclasses.replace(super().import_settings(config), norm="pre")

    def matches(self, settings: ModelSettings) -> bool:
        return settings.norm == "pre" and settings.embedding_norm


def is_tied(settings: ModelSettings) -> bool:
    return settings.tie_embeddings and settings.tie_generator
