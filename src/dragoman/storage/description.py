"""A model's description, from its config.json and the header of its weights. What is not recorded is None."""

from math import prod
from pathlib import Path
from typing import Any, TypeVar

from dragoman.storage.folder import (
    FINGERPRINT,
    ModelConfig,
    PathLike,
    read_config,
    read_format_version,
    read_tokenizer,
    weights_path,
)
from dragoman.storage.model_file import is_model_file
from dragoman.storage.provenance import Record, history, section
from dragoman.storage.weights import read_kinds

_Value = TypeVar("_Value")

_SHAPE = ("architecture", "encoder_layers", "decoder_layers", "d_model", "vocab_size", "sample_rate")


def describe_model(folder: PathLike) -> dict[str, Any]:
    """The object that `dragoman info --json` writes."""
    config, kinds = read_config(folder), read_kinds(folder)
    name = Path(folder).resolve().name
    weights = (kind for array, kind in kinds.items() if kind.dtype == "float32" and array != FINGERPRINT)
    return {
        "name": name,
        "format_version": read_format_version(folder),
        "task": config.task,
        "langs": config.langs,
        "languages": _languages(folder, config),
        "only_target": config.multilingual and config.multilingual.only_target,
        "prefix": config.prefix,
        "parameters": sum(prod(kind.shape) for kind in weights),
        "bytes": weights_path(folder).stat().st_size,
        "precision": "int8" if is_model_file(folder) else "float32",
        "custom": config.custom,
        **{setting: getattr(config.model, setting) for setting in _SHAPE},
        "history": list(map(_describe_record, history(config.training | {"name": name}))),
    }


def _languages(folder: PathLike, config: ModelConfig) -> dict[str, str] | None:
    """The piece of each, if the model has several."""
    if config.model.front_end != "whisper":
        return {each.tag: each.piece for each in config.multilingual.languages} if config.multilingual else None
    from dragoman.text.whisper import WhisperTokenizer

    tokenizer = read_tokenizer(folder)
    assert isinstance(tokenizer, WhisperTokenizer)
    return {code: tokenizer.pieces([token])[0] for code, token in tokenizer.languages.items()} or None


def _describe_record(record: Record) -> dict[str, Any]:
    texts = ("name", "date", "license", "license_link", "imported_from", "revision", "corpus", "budget")
    result = section(record, "result")
    return {
        **{key: _of_type(record.get(key), str) for key in texts},
        **{key: _names(record.get(key)) for key in ("base_model", "datasets")},
        **{key: _of_type(record.get(key), int) for key in ("pairs", "monolingual", "dev_pairs")},
        "steps": _of_type(result.get("step", record.get("steps")), int),
        "scores": _scores(result),
        "scores_before": _scores(section(record, "before")),
    }


def _of_type(value: object, kind: type[_Value]) -> _Value | None:
    return value if isinstance(value, kind) else None


def _names(value: object) -> list[str] | None:
    return [name for name in _of_type(value, list) or () if isinstance(name, str)] or None


def _scores(record: Record) -> dict[str, float] | None:
    scores = {name: record.get(f"dev_{name}") for name in ("bleu", "chrf", "wer", "f1")}
    return {name: score for name, score in scores.items() if isinstance(score, int | float)} or None
