"""A model's settings, the shapes of its weights, and the record of its training."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from dragoman.config.generation import GenerationConfig
from dragoman.config.settings import ONLY_FOR, VARIANTS, ModelSettings
from dragoman.learn.inspector.tokens import label
from dragoman.nn.seq2seq import Seq2Seq
from dragoman.storage.folder import ModelConfig
from dragoman.text.lines import harmless
from dragoman.text.tokenizer import Tokenizer

_MAX_FACTS = 100
_MAX_LISTED = 20  # tokens of a rule
_PART_NAMES = {
    "residuals": "norm",
    "self_attention": "self-attention",
    "ssru": "SSRU",
    "feed_forward": "feed-forward",
    "positions": "source positions",
}
_SIZES_OF_POSITIONS = {"relative": {"relative_buckets", "relative_distance"}, "learned": {"max_positions"}}


def describe_model(name: str, config: ModelConfig, model: Seq2Seq, tokenizer: Tokenizer) -> dict[str, Any]:
    parts: dict[str, list[dict[str, Any]]] = {}
    for path, weight in model.named_parameters():
        parts.setdefault(_part(path), []).append({"name": path, "shape": list(weight.shape), "size": weight.numel()})
    return {
        "name": name,
        "langs": config.langs and [harmless(language, 40) for language in config.langs],
        "task": config.task,
        "prefix": config.prefix,
        "settings": _settings_in_use(config.model),
        "rules": _generation_in_use(config.search, tokenizer),
        "parts": parts,
        "training": _facts(config.training),
    }


def _part(path: str) -> str:
    """A sublayer is one part, over all layers: encoder.layers.2.feed_forward.inner.bias is encoder feed-forward."""
    module = [word for word in path.split(".")[:-1] if word != "layers" and not word.isdigit()]
    if not module:  # a custom model's own weight
        return path
    if "relative" in module:
        return f"{module[0]} position bias"
    if module[0] == "source_embedding" and len(module) > 1:
        return "speech front end"
    words = module[:2] if module[0] in ("encoder", "decoder") else module[:1]
    return " ".join(_PART_NAMES.get(word, word.replace("_", " ")) for word in words)


def _settings_in_use(settings: ModelSettings) -> dict[str, Any]:
    """Of the variants, only those in which the model departs from the paper's."""
    unused = {name for other, names in ONLY_FOR.items() if other != settings.architecture for name in names}
    usual = {name for name in VARIANTS if getattr(settings, name) == getattr(ModelSettings, name)}
    unused |= usual - _SIZES_OF_POSITIONS.get(settings.positions, set())
    if settings.architecture == "rnn" and settings.context != "attention":
        unused |= {"score", "attention_dropout"}
    values = dataclasses.asdict(settings) | {"embedding_dropout": settings.dropout_on_embeddings}
    return {name: value for name, value in values.items() if name not in unused}


def _generation_in_use(generation: GenerationConfig, tokenizer: Tokenizer) -> dict[str, Any]:
    """Those that differ from the usual."""
    own = {name: value for name, value in vars(generation).items() if value != getattr(GenerationConfig, name)}
    for name in own.keys() & {"opening", "banned", "penalized"}:
        own[name] = {"count": len(own[name]), "tokens": label(own[name][:_MAX_LISTED], tokenizer)}
    return own


def _facts(record: Mapping[str, Any]) -> list[tuple[str, list[tuple[str, str]]]]:
    """Titled tables of plain values. Nothing checks this part of config.json, so it may hold anything."""
    tables: list[tuple[tuple[str, ...], Mapping[str, Any]]] = [((), record)]
    facts: list[tuple[str, list[tuple[str, str]]]] = []
    while tables and len(facts) < _MAX_FACTS:
        path, table = tables.pop()
        tables += reversed([((*path, key), inner) for key, inner in table.items() if isinstance(inner, dict)])
        rows = [(harmless(k), _text(v)) for k, v in table.items() if isinstance(v, str | int | float)]
        if rows:
            facts.append((harmless(" / ".join(path) or "run"), rows[:_MAX_FACTS]))
    return facts


def _text(value: str | float) -> str:
    return harmless(value if isinstance(value, str) else json.dumps(value))
