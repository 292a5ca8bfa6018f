"""A model as other engines want it: every weight under its own name, and the tokens under their original ids."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dragoman.config.generation import GenerationConfig
from dragoman.config.settings import ModelSettings
from dragoman.errors import DragomanError
from dragoman.storage.folder import OUTPUT_MASK, ModelConfig, Weights
from dragoman.text.imported import ImportedTokenizer
from dragoman.text.tokenizer import BOS, EOS, UNK, Tokenizer
from dragoman.translator.directions import example_direction, in_direction

SOURCE_EMBEDDING, TARGET_EMBEDDING = "source_embedding.weight", "target_embedding.weight"
EMBEDDINGS = (SOURCE_EMBEDDING, TARGET_EMBEDDING, "generator.weight")
POSITION_TABLES = ("positions.table.weight", "target_positions.table.weight")

MASKED_LOGIT = -1e4
"""The bias of a token that may not be written. Its probability is 0 in float32, and the number fits float16."""


class LanguagePieces(NamedTuple):
    """Of one direction of a multilingual model."""

    source: str
    target: str
    source_is_last: bool
    is_target_forced: bool  # or else the decoder starts from it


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
    def example(self) -> ModelConfig:
        """The config in the direction that is checked, and shown in the lines of Python."""
        return in_direction(self.config, example_direction(self.config), list)

    @property
    def language_pieces(self) -> LanguagePieces | None:
        if not (multilingual := self.config.multilingual):
            return None
        source, target = (multilingual.find(label).piece for label in self.example.langs or ())
        return LanguagePieces(source, target, multilingual.source_token == "last", not multilingual.only_target)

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
    first = _multilingual_start(config, weights) or decoder_start(settings)
    start = their_ids[first]
    if first != BOS and settings.positions == "learned":
        weights = _start_from(first, settings, weights)
    if isinstance(tokenizer, ImportedTokenizer):
        our_ids = np.argsort(their_ids).tolist()
        if start != their_ids[BOS] and our_ids[-1] == BOS and tokenizer.record.get("start_is_new"):
            our_ids.pop()  # the row that import added
        weights = permute_tokens(weights, np.array(our_ids))
        if config.multilingual and first != BOS and BOS in our_ids:  # new pieces follow it
            for name in EMBEDDINGS:  # as a copy of another's, it would take a share of that token's probability
                weights[name][their_ids[BOS]] = 0
    max_tokens = min(search.max_tokens, settings.max_positions - 1)
    generation = dataclasses.replace(
        search,
        max_tokens=max_tokens,
        min_tokens=min(search.min_tokens, max_tokens),
        opening=tuple(their_ids[token] for token in search.opening + config.source_kind.opening),
        penalized=tuple(their_ids[token] for token in search.penalized),
        banned=tuple(their_ids[token] for token in search.banned if their_ids[token] < len(our_ids)),
    )
    pieces = tokenizer.pieces(our_ids)
    return PortableModel(config, tokenizer, weights, generation, our_ids, pieces, their_ids[UNK], start, their_ids[EOS])


def decoder_start(settings: ModelSettings) -> int:
    """Our id of the token that the exported decoder starts from. With learned positions it is EOS, as in BART."""
    return EOS if settings.positions == "learned" else BOS


def _multilingual_start(config: ModelConfig, weights: Weights) -> int | None:
    """The original's, wherever BOS can still give way to it."""
    if not (multilingual := config.multilingual):
        return None
    if multilingual.only_target:
        return multilingual.find(multilingual.only_target).token
    return EOS if np.array_equal(weights[TARGET_EMBEDDING][BOS], weights[TARGET_EMBEDDING][EOS]) else None


def permute_tokens(weights: Weights, order: NDArray[np.int64]) -> Weights:
    """The same model, whose token i is this one's token order[i]."""
    by_token = {name: weights[name] for name in (*EMBEDDINGS, "generator.bias", OUTPUT_MASK) if name in weights}
    distinct = {array.ctypes.data: array for array in by_token.values()}  # a tied table is copied once
    permuted = {address: array[order] for address, array in distinct.items()}
    return weights | {name: permuted[array.ctypes.data] for name, array in by_token.items()}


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


def _start_from(token: int, settings: ModelSettings, weights: Weights) -> Weights:
    """Only BOS ever stands at position 0, so that position takes the difference between the two embeddings."""
    table, positions = weights[TARGET_EMBEDDING], weights[POSITION_TABLES[1]].copy()
    positions[0] += (table[BOS] - table[token]) * (math.sqrt(settings.d_model) if settings.scale_embeddings else 1)
    return weights | {POSITION_TABLES[1]: positions}


def _show(name: str, value: object) -> str:
    return f"{name}={str(value).lower()}"
