"""Presets: named sets of settings. What one leaves open, such as the vocabulary and the batch, is planned."""

from typing import Any

from dragoman.errors import DragomanError

_BASE: dict[str, Any] = {
    "encoder_layers": 6,
    "decoder_layers": 6,
    "d_model": 512,
    "d_ff": 2048,
    "heads": 8,
    "norm": "post",
    "tie_embeddings": True,
    "init": "xavier",
    "dropout": 0.1,
    "optimizer": "adam",
    "beta1": 0.9,
    "beta2": 0.98,
    "schedule": "paper",
    "warmup_steps": 4000,
    "label_smoothing": 0.1,
    # The paper has none of these.
    "weight_decay": 0.0,
    "clip_norm": 0.0,
    "word_dropout": 0.0,
    "stand_ins": 0.0,
    "copying": 0.0,
    "both_ways": 0.0,
    "join_pairs": 0.0,
    "softmax_samples": 0,
    "shared_spelling": 0.0,
    "rare_first": False,
}

PRESETS: dict[str, dict[str, Any]] = {
    "base": _BASE,
    "big": _BASE | {"d_model": 1024, "d_ff": 4096, "heads": 16, "dropout": 0.3},
    "annotated": _BASE
    | {"norm": "pre", "tie_embeddings": False, "schedule_factor": 2.0}
    | {"attention_dropout": 0.1, "feed_forward_dropout": 0.1},
    "rnn": {"architecture": "rnn"},
}


def preset_settings(name: str | None) -> dict[str, Any]:
    if name is None:
        return {}
    if (key := str(name).strip().lower()) not in PRESETS:
        raise DragomanError(f"There is no preset called {name!r}.", f"The presets are: {', '.join(PRESETS)}.")
    return dict(PRESETS[key])
