"""The layout that the plan gives a model of text: T5's, unless the user asks for a part of the paper's.

With sinusoids, a narrow encoder hardly learns to attend to neighbours, since its growing embeddings drown the
positions. Most heads stay uniform, and half of the ReLUs die. A relative position bias knows the neighbours from the
first step. The rest of T5's layout comes with it, as Hugging Face has no other that holds the bias.
"""

from collections.abc import Mapping
from typing import Any

from dragoman.config.settings import ModelSettings

T5 = {"positions": "relative", "norm": "pre", "norm_type": "rms", "biases": False}
_START = {"init": "xavier"}  # under pre-norm, layers that start from zero only learn later
GATED = {"gated": True, "activation": "gelu"}
"""GEGLU (Shazeer 2020), as in T5 1.1."""
PAPER = {"norm": "post"}
"""One setting that asks for the paper's layout, whatever the positions."""

_NEEDED = {"architecture": "transformer", "positions": "relative", "decoder": "attention", "score": "scaled_dot"}
_OWN_LAYOUT = {"norm", "norm_type", "biases", "sinusoids", "position_offset", "embedding_norm", "sample_rate"}


def is_open(overrides: Mapping[str, Any]) -> bool:
    """Whether the settings leave the layout to the plan. No preset does."""
    has_other_parts = any(overrides.get(name, value) != value for name, value in _NEEDED.items())
    return not has_other_parts and not _OWN_LAYOUT & overrides.keys()


def is_t5(model: ModelSettings) -> bool:
    """Whether a model of text has this layout."""
    return not model.sample_rate and all(getattr(model, name) == value for name, value in (_NEEDED | T5).items())


def for_translator(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The user's settings, with the layout if they leave it open."""
    if not is_open(overrides):
        return dict(overrides)
    return {**T5, **_START, **({} if GATED.keys() & overrides.keys() else GATED), **overrides}
