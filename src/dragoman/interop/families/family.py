"""What import and export need to know of a model family. Both directions read the same table of weight names."""

import dataclasses
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from dragoman.config.settings import Activation, ModelSettings
from dragoman.errors import DragomanError
from dragoman.interop.portable import EMBEDDINGS, SOURCE_EMBEDDING, PortableModel
from dragoman.interop.tokenizers import TokenMap
from dragoman.nn.models import empty_model
from dragoman.storage.folder import OUTPUT_MASK, Weights

HUGGING_FACE = "Hugging Face"

_ACTIVATIONS: dict[str, Activation] = {  # ours for each of theirs, the usual name first
    **{"relu": "relu", "gelu": "gelu", "gelu_new": "gelu_tanh", "swish": "swish"},
    **{"gelu_python": "gelu", "gelu_pytorch_tanh": "gelu_tanh", "gelu_fast": "gelu_tanh", "silu": "swish"},
}


class Family(ABC):
    """`config` is always transformers' own config object, and `state` a state dict under its names."""

    model_type: ClassVar[str]  # in config.json
    model_class: ClassVar[str]  # of transformers
    older_classes: ClassVar[Sequence[str]] = ()  # that a config.json may name for the same model
    weight_names: ClassVar[Sequence[tuple[str, str]]]  # each rewrites a part of one of our names, in turn
    has_output_bias: ClassVar[bool] = True  # which can hold the output mask

    def weight_name(self, ours: str, settings: ModelSettings) -> str:
        """What transformers calls one of our weights."""
        name = ours
        for pattern, replacement in self.weight_names:
            name = re.sub(pattern, replacement, name)
        return name

    # Import

    @abstractmethod
    def import_settings(self, config: Any) -> ModelSettings:
        """All but the size of the vocabulary and the tying, which `import_weights` finds."""

    def ties_embeddings(self, config: Any) -> bool:
        return config.tie_word_embeddings

    def import_weights(
        self, state: Weights, settings: ModelSettings, tokens: TokenMap
    ) -> tuple[ModelSettings, Weights]:
        """Our weights, and the settings completed by what they show."""

        tables: dict[object, NDArray[Any]] = {}  # a tied one is gathered once: NLLB's takes 1 GB

        def weight(name: str) -> NDArray[Any]:
            if name == OUTPUT_MASK:
                return tokens.output_mask
            array = state[self.weight_name(name, settings)]
            if name == "generator.bias":
                return array[0, tokens.target]
            if name not in EMBEDDINGS:
                return self.import_weight(name, array, settings)
            rows = tokens.source if name == SOURCE_EMBEDDING else tokens.target
            if (key := (array.ctypes.data, rows.tobytes())) not in tables:
                tables[key] = self.import_weight(name, array[rows], settings)
            return tables[key]

        source, target, generator = map(weight, EMBEDDINGS)
        settings = dataclasses.replace(
            settings,
            vocab_size=len(source),
            tie_embeddings=source is target or np.array_equal(source, target),
            tie_generator=target is generator or np.array_equal(target, generator),
        )
        return settings, {name: weight(name) for name in empty_model(settings).tensors()}

    def import_weight(self, name: str, array: NDArray[Any], settings: ModelSettings) -> NDArray[Any]:
        """One weight, if the family stores it otherwise than we do."""
        return array

    # Export

    def holds(self, model: PortableModel) -> bool:
        """Whether this family is to be taken in place of the one that `matches`, as the model's own."""
        return False

    @abstractmethod
    def matches(self, settings: ModelSettings) -> bool:
        """Whether this family is the nearest to the settings. Exactly one is."""

    @abstractmethod
    def check_exportable(self, settings: ModelSettings) -> None:
        """Refuse settings that it matches and still cannot hold."""

    @abstractmethod
    def export_config(self, model: PortableModel) -> dict[str, Any]:
        """The family's own keys of config.json."""

    @abstractmethod
    def export_weights(self, model: PortableModel) -> Weights: ...


def import_activation(name: str) -> Activation:
    if name not in _ACTIVATIONS:
        raise DragomanError(f"Its activation is {name!r:.40}, which is none of {', '.join(_ACTIVATIONS)}.")
    return _ACTIVATIONS[name]


def export_activation(activation: Activation) -> str:
    return next(theirs for theirs, ours in _ACTIVATIONS.items() if ours == activation)


def with_attention_score(score: str, settings: ModelSettings, weights: Weights) -> Weights:
    """The plain and the scaled dot product differ by a factor of √d_k, which the queries can carry."""
    if settings.score == score:
        return weights
    factor = np.float32((settings.attention_width // settings.heads) ** (-0.5 if score == "dot" else 0.5))
    return {name: array * factor if ".query." in name else array for name, array in weights.items()}
