"""Migrations: every older config.json and checkpoint, brought to today's format as it is read.

The values here are history. They are spelt out, so that a change of a default cannot change what an old file means.
"""

import copy
from typing import Any

from dragoman.text.imported import tagged_language

FORMAT_VERSION = 3  # the C++ engine has its own, kNewestFormat in csrc/engine/config.cpp
CHECKPOINT_VERSION = 4
STORE_VERSION = 1  # of a translation memory. With no older one, it has no migration yet

Record = dict[str, Any]

# What format 1, of models and checkpoints alike, took for granted.
_PAPER_TRANSFORMER = {
    "d_k": None,
    "activation": "relu",
    "gated": False,
    "biases": True,
    "norm_type": "layer",
    "norm_epsilon": 1e-5,
    "positions": "sinusoidal",
    "relative_buckets": 32,
    "relative_distance": 128,
    "embedding_norm": False,
    "scale_embeddings": True,
    "tie_generator": True,
    "max_positions": 1024,
    "sample_rate": None,
}
# What a model of any format has, unless it says otherwise.
_LATER_VARIANTS = {
    "front_end": "speech_transformer",
    "mel_bands": 40,
    "source_positions": None,
    "pad_source": False,
    "decoder": "attention",
    "sinusoids": "paper",
    "position_offset": 0,
}
_NOTHING_FROZEN = {"lora_rank": 0, "lora_scale": 1.0, "freeze_embeddings": False, "frozen_layers": 0}
_OWN_TRANSLATOR = {"tokenizer": "tokenizer.model", "task": "translation"}

# How a run went before its checkpoint had each key.
_CHECKPOINT_DEFAULTS: list[Record] = [
    {  # format 2: fine-tuning, other tasks and speech
        **_OWN_TRANSLATOR,
        "plan": {
            "model": _PAPER_TRANSFORMER,
            "training": {"softmax_rivals": 0, "spec_augment": 0.0, "join_recordings": 1},
            "most_epochs": 100,
            "fewest_steps": 600,
        },
    },
    {  # format 3: augmentation, back-translation and several processes
        "plan": {
            "training": {"stand_ins": 0.0, "join_pairs": 0.0, "both_ways": 0.0, "accumulation": 1},
            "back_translated": 0,
        },
        "progress": {"rounds": 0, "launch": None},
    },
    {  # format 4: the bound on forgetting, the choice of precision, frozen parts, and custom models
        "custom": False,
        "plan": {
            "model": _LATER_VARIANTS,
            "training": {
                "precision": "auto",
                "clean": True,
                "curriculum": 0.0,
                "copying": 0.0,
                "rare_first": False,
                "shared_spelling": 0.0,
                **_NOTHING_FROZEN,
            },
        },
        "progress": {"start_scores": [], "start_likelihoods": []},
        "inherited": {"fewest_dev_pairs": 0, "same_job": False, "anchored": False},
    },
]


def migrate_config(record: Record) -> Record:
    """config.json, which has not been validated yet. Format 3 also brought the lexicon, which a model may lack."""
    record = _with_defaults(record, {"model": _LATER_VARIANTS})
    if record["format_version"] == 1:
        return {**_OWN_TRANSLATOR, "prefix": "", "search": {}} | _with_defaults(record, {"model": _PAPER_TRANSFORMER})
    if record["format_version"] == 2:
        return _with_tagged_language(_with_length_ratio(record))
    return record


def migrate_checkpoint(state: Record) -> Record:
    """The JSON in a checkpoint's header."""
    for defaults in _CHECKPOINT_DEFAULTS:
        state = _with_defaults(state, defaults)
    return state


def _with_defaults(record: Record, defaults: Record) -> Record:
    """Fills in the keys that are absent, at any depth. A table that is absent as a whole stays so."""
    filled = dict(record)
    for key, default in defaults.items():
        if not isinstance(default, dict):
            filled.setdefault(key, copy.copy(default))
        elif isinstance(record.get(key), dict):
            filled[key] = _with_defaults(record[key], default)
    return filled


def _with_length_ratio(record: Record) -> Record:
    """In format 2, an imported translator that stated a max_length had no cap by the source's length."""
    match record:
        case {"training": {"imported_from": _}, "task": "translation", "length_ratio": 1024, "search": dict(search)}:
            if search.get("min_tokens", 1) in range(11):
                return record | {"length_ratio": 3.0}
    return record


def _with_tagged_language(record: Record) -> Record:
    """In format 2, a multilingual model's target was its group of languages, and not the one that its tag picks."""
    match record:
        case {"prefix": str(prefix), "langs": [str(source), str(target)]} if tagged := tagged_language(prefix):
            from dragoman.text.languages import language_of, language_tag  # whose locale data is slow to load

            stated = language_tag(target)  # None for most groups, such as ROMANCE
            if stated in (None, "mul", language_of(tagged)):
                return record | {"langs": [source, tagged]}
    return record
