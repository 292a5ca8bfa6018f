"""A model's settings, the shapes of its weights, and the record of its training."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from dragoman.folder import ModelConfig
from dragoman.nn.seq2seq import Seq2Seq
from dragoman.settings import ONLY_FOR, ModelSettings
from dragoman.text.lines import harmless

_MOST_FACTS = 100
_PART_NAMES = {"residuals": "norm", "self_attention": "self-attention", "feed_forward": "feed-forward"}


def describe_model(name: str, config: ModelConfig, model: Seq2Seq) -> dict[str, Any]:
    parts: dict[str, list[dict[str, Any]]] = {}
    for path, weight in model.named_parameters():
        parts.setdefault(_part(path), []).append({"name": path, "shape": list(weight.shape), "size": weight.numel()})
    return {
        "name": name,
        "langs": config.langs and [harmless(language, 40) for language in config.langs],
        "settings": _settings_in_use(config.model),
        "parts": parts,
        "training": _facts(config.training),
    }


def _part(path: str) -> str:
    """A sublayer is one part, over all layers: encoder.layers.2.feed_forward.inner.bias is encoder feed-forward."""
    module = [word for word in path.split(".")[:-1] if word != "layers" and not word.isdigit()]
    words = module[:2] if module[0] in ("encoder", "decoder") else module[:1]
    return " ".join(_PART_NAMES.get(word, word.replace("_", " ")) for word in words)


def _settings_in_use(settings: ModelSettings) -> dict[str, Any]:
    idle = {name for other, names in ONLY_FOR.items() if other != settings.architecture for name in names}
    if settings.architecture == "rnn" and settings.context != "attention":
        idle |= {"score", "attention_dropout"}
    values = dataclasses.asdict(settings) | {"embedding_dropout": settings.dropout_on_embeddings}
    return {name: value for name, value in values.items() if name not in idle}


def _facts(record: Mapping[str, Any]) -> list[tuple[str, list[tuple[str, str]]]]:
    """Titled tables of plain values. Nothing checks this part of config.json, so it may hold anything."""
    tables = [("run", record), *((title, table) for title, table in record.items() if isinstance(table, dict))]
    facts = []
    for title, table in tables[:_MOST_FACTS]:
        rows = [(harmless(k), _text(v)) for k, v in table.items() if isinstance(v, str | int | float)]
        if rows:
            facts.append((harmless(title), rows[:_MOST_FACTS]))
    return facts


def _text(value: str | float) -> str:
    return harmless(value if isinstance(value, str) else json.dumps(value))
