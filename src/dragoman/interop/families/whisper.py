"""Whisper: a pre-norm Transformer with learned positions, whose source is a window of log-mel frames."""

import dataclasses
import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dragoman.config.generation import GenerationConfig
from dragoman.config.settings import MAX_TOKENS, ModelSettings
from dragoman.errors import DragomanError
from dragoman.interop.families.bart import Bart
from dragoman.interop.families.family import import_activation
from dragoman.interop.generation import import_generation
from dragoman.interop.tokenizers import TokenMap
from dragoman.nn.models import empty_model
from dragoman.storage.folder import OUTPUT_MASK, Weights
from dragoman.text.tokenizer import EOS
from dragoman.text.whisper import WhisperTokenizer

_MULTILINGUAL_SIZE = 51_865  # an English-only vocabulary has one piece fewer
_FEATURES = {"sampling_rate": 16_000, "hop_length": 160, "n_fft": 400, "dither": 0}

# Transcription does the work of these in its own way, or the tokenizer has the same facts.
_NOT_FOR_THE_SEARCH = {
    *("forced_decoder_ids", "is_multilingual", "lang_to_id", "task_to_id", "language", "task", "alignment_heads"),
    *("return_timestamps", "no_timestamps_token_id", "prev_sot_token_id", "max_initial_timestamp_index"),
    "begin_suppress_tokens",
}


class Whisper(Bart):
    """For import only. Its layers have BART's names."""

    model_type = "whisper"
    model_class = "WhisperForConditionalGeneration"
    older_classes = ()
    weight_names = (
        (r"^source_embedding\.first", "encoder.conv1"),
        (r"^source_embedding\.second", "encoder.conv2"),
        *Bart.weight_names,
        (r"^lm_head", "proj_out"),
    )

    def import_settings(self, config: Any) -> ModelSettings:
        return ModelSettings(
            **self.import_shape(config),
            norm="pre",
            activation=import_activation(config.activation_function),
            positions="learned",
            scale_embeddings=False,  # transformers ignores its own scale_embedding
            max_positions=min(config.max_target_positions, MAX_TOKENS),
            dropout=config.dropout,
            sample_rate=16_000,
            front_end="whisper",
            mel_bands=config.num_mel_bins,
            source_positions=config.max_source_positions,
            pad_source=True,
        )

    def ties_embeddings(self, config: Any) -> bool:
        return False  # the source has no table, and transformers has tied the other two

    def import_weights(
        self, state: Weights, settings: ModelSettings, tokens: TokenMap
    ) -> tuple[ModelSettings, Weights]:
        def weight(name: str, shape: tuple[int, ...]) -> NDArray[Any]:
            if name == OUTPUT_MASK:
                return tokens.output_mask
            # Whisper has neither. A key's bias would add the same number to every score of a query, and so do nothing.
            if name == "generator.bias" or name.endswith(".key.bias"):
                return np.zeros(shape, np.float32)
            array = state[self.weight_name(name, settings)]
            if array.ndim == 3:  # a convolution, [outputs, inputs, frames], as a linear layer on frames side by side
                return array.swapaxes(1, 2).reshape(shape)
            return array[tokens.target] if name in ("target_embedding.weight", "generator.weight") else array

        is_tied = np.array_equal(state["model.decoder.embed_tokens.weight"], state["proj_out.weight"])
        settings = dataclasses.replace(settings, vocab_size=len(tokens.target), tie_generator=is_tied)
        shapes = {name: tuple(tensor.shape) for name, tensor in empty_model(settings).tensors().items()}
        return settings, {name: weight(name, shape) for name, shape in shapes.items()}

    def matches(self, settings: ModelSettings) -> bool:
        return False


def check_features(name: str, preprocessor: dict[str, Any]) -> None:
    """Equal logits cannot show that a model was trained on other features than Whisper's."""
    for key, usual in _FEATURES.items():
        if preprocessor.get(key, usual) != usual:
            raise DragomanError(f"{name} has another {key} than Whisper's {usual}, in preprocessor_config.json.")


def import_tokenizer(name: str, original: Any, size: int, stated: dict[str, Any]) -> tuple[WhisperTokenizer, TokenMap]:
    """`stated` are the generation settings."""
    vocabulary = original.get_vocab()
    try:
        tokenizer = WhisperTokenizer(
            {
                "kind": "whisper",
                "size": size,
                # Bytes spell anything, so nothing is unknown. A token that Whisper never uses takes UNK's place.
                "specials": [vocabulary[f"<|{token}|>"] for token in ("startoflm", "startoftranscript", "endoftext")],
                "multilingual": bool(stated.get("is_multilingual", size >= _MULTILINGUAL_SIZE)),
                "start_is_new": False,
                "opening": [],
                "tidy": False,
                "pipeline": json.dumps(json.loads(original.backend_tokenizer.to_str()), ensure_ascii=False),
            }
        )
    except (KeyError, ValueError, AttributeError):
        raise DragomanError(f"The tokenizer of {name} lacks Whisper's special tokens.", "Check its files.") from None
    rows = np.array(tokenizer.order)
    return tokenizer, TokenMap(rows, rows, np.ones(size, bool))


def import_search(
    name: str, stated: dict[str, Any], tokenizer: WhisperTokenizer, tokens: TokenMap
) -> tuple[GenerationConfig, list[str]]:
    """As `import_generation`. No special token is ever the model's to choose, whatever the config lists."""
    usual = {key: value for key, value in stated.items() if key not in _NOT_FOR_THE_SEARCH}
    generation, unsupported = import_generation(name, usual, tokens, tokenizer.controls)
    blank = (*tokenizer.encode_words([" "])[0], EOS)
    return dataclasses.replace(generation, banned_first=blank, no_speech=tokenizer.no_speech), unsupported


def declared_languages(stated: dict[str, Any], tokenizer: WhisperTokenizer) -> tuple[str, str] | None:
    """A model that was fine-tuned for one language names it, by its code, its token or its English name."""
    if not tokenizer.languages:
        return "en", "en"
    if not isinstance(label := stated.get("language"), str):
        return None
    spoken = tokenizer.language_for(label.strip("<|>"))
    return (spoken, "en" if stated.get("task") == "translate" else spoken) if spoken else None
