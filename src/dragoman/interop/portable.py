"""A model as other engines want it: every weight under its own name, and the tokens under their original ids."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dragoman.config.generation import GenerationConfig
from dragoman.config.settings import ModelSettings
from dragoman.errors import DragomanError
from dragoman.storage.folder import OUTPUT_MASK, ModelConfig, Weights
from dragoman.text.imported import ImportedTokenizer
from dragoman.text.tokenizer import BOS, EOS, UNK, Tokenizer

SOURCE_EMBEDDING, TARGET_EMBEDDING = "source_embedding.weight", "target_embedding.weight"
EMBEDDINGS = (SOURCE_EMBEDDING, TARGET_EMBEDDING, "generator.weight")
POSITION_TABLES = ("positions.table.weight", "target_positions.table.weight")

MASKED_LOGIT = -1e4
"""The bias of a token that may not be written. Its probability is 0 in float32, and the number fits float16."""


@dataclass(frozen=True)
class PortableModel:
    """Every id here, those in `generation` too, is the exported model's. Those in `config` are Dragoman's."""

    config: ModelConfig
    tokenizer: Tokenizer
    weights: Weights
    generation: GenerationConfig
    our_ids: list[int]  # for each exported id
    pieces: list[str]
    unk: int
    start: int  # of the decoder
    eos: int

    @property
    def settings(self) -> ModelSettings:
        return self.config.model

    @property
    def forced_prefix(self) -> list[str]:
        return [self.pieces[token] for token in self.generation.opening]

    def masked_bias(self) -> NDArray[Any]:
        """The output layer's bias, with the output mask in it."""
        bias = self.weights.get("generator.bias", np.float32(0))
        return np.where(self.weights[OUTPUT_MASK], bias, np.float32(MASKED_LOGIT))


def make_portable(config: ModelConfig, tokenizer: Tokenizer, weights: Weights) -> PortableModel:
    """`weights` must list a shared array under each of its names. No array is changed in place."""
    settings, search, our_ids = config.model, config.search, list(range(len(tokenizer)))
    their_ids = tokenizer.order if isinstance(tokenizer, ImportedTokenizer) else our_ids
    start = their_ids[decoder_start(settings)]
    if decoder_start(settings) == EOS:
        weights = _start_from_eos(settings, weights)
    if isinstance(tokenizer, ImportedTokenizer):
        our_ids = np.argsort(their_ids).tolist()
        if start != their_ids[BOS] and our_ids[-1] == BOS and tokenizer.record.get("start_is_new"):
            our_ids.pop()  # the row that import added
        weights = permute_tokens(weights, np.array(our_ids))
    max_tokens = min(search.max_tokens, settings.max_positions - 1)
    generation = dataclasses.replace(
        search,
        max_tokens=max_tokens,
        min_tokens=min(search.min_tokens, max_tokens),
        opening=tuple(their_ids[token] for token in search.opening),
        penalized=tuple(their_ids[token] for token in search.penalized),
        banned=tuple(their_ids[token] for token in search.banned if their_ids[token] < len(our_ids)),
    )
    pieces = tokenizer.pieces(our_ids)
    return PortableModel(config, tokenizer, weights, generation, our_ids, pieces, their_ids[UNK], start, their_ids[EOS])


def decoder_start(settings: ModelSettings) -> int:
    """Our id of the token that the exported decoder starts from. With learned positions it is EOS, as in BART."""
    return EOS if settings.positions == "learned" else BOS


def permute_tokens(weights: Weights, order: NDArray[np.int64]) -> Weights:
    """The same model, whose token i is this one's token order[i]."""
    by_token = (*EMBEDDINGS, "generator.bias", OUTPUT_MASK)
    return {name: array[order] if name in by_token else array for name, array in weights.items()}


def require(target: str, settings: ModelSettings, wanted: Mapping[str, tuple[object, ...]], given: str = "") -> None:
    """Refuse the first setting that has none of its wanted values. `given` says which others make it so."""
    for name, values in wanted.items():
        if (value := getattr(settings, name)) not in values:
            needed = "a model that reads text" if values == (None,) else " or ".join(_show(name, v) for v in values)
            raise DragomanError(
                f"{target} cannot hold a model with {_show(name, value)}{given}: it needs {needed}.",
                "Try --to ctranslate2, or train another." if given else "Use it with Dragoman, or train another.",
            )


def require_text_transformer(target: str, settings: ModelSettings) -> None:
    require(target, settings, {"architecture": ("transformer",), "sample_rate": (None,)})
    require(target, settings, {"score": ("scaled_dot", "dot"), "decoder": ("attention",)})


def sinusoid_table(settings: ModelSettings, length: int) -> NDArray[Any]:
    from dragoman.nn import sinusoids  # PyTorch is slow to import, and an export's first checks do without it

    return sinusoids(length, settings.d_model, kind=settings.sinusoids, offset=settings.position_offset).numpy()


def _start_from_eos(settings: ModelSettings, weights: Weights) -> Weights:
    """Only BOS ever stands at position 0, so that position takes the difference between the two embeddings."""
    table, positions = weights[TARGET_EMBEDDING], weights[POSITION_TABLES[1]].copy()
    positions[0] += (table[BOS] - table[EOS]) * (math.sqrt(settings.d_model) if settings.scale_embeddings else 1)
    return weights | {POSITION_TABLES[1]: positions}


def _show(name: str, value: object) -> str:
    return f"{name}={str(value).lower()}"
