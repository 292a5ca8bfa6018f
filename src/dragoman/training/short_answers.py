"""The plan for long inputs with answers of a word or two, as in reading comprehension and text classification.

A batch then has few labels, so its gradient is noisy, and nearly all the work is the encoder's. With sinusoids, and at
a translator's rates, a model stays at guessing for thousands of steps.
"""

from collections import Counter
from collections.abc import Mapping
from statistics import fmean
from typing import Any

from dragoman.config.settings import ModelSettings
from dragoman.corpus import Corpus
from dragoman.training import layout

_LONGEST_ANSWER = 20  # bytes, on average
_LEAST_RATIO = 4  # of an input's length to its answer's
_END = 4  # bytes that the end token is worth

_RECIPE = {"curriculum": 0.9, "muon_rate": 0.005, "muon_momentum": 0.95}
_LEARNING_RATE = 0.0015
_FEW_RARE_WORDS = 0.001  # of a text, where real language has several in a hundred


def applies(corpus: Corpus, overrides: Mapping[str, Any]) -> bool:
    """Not if the user has asked for another kind of model, as every preset does."""
    if corpus.recordings or not layout.is_open(overrides):
        return False
    source, answer = (
        fmean(len(text.encode(errors="replace")) for text in side[:: corpus.stride])
        for side in (corpus.sources, corpus.targets)
    )
    return answer <= _LONGEST_ANSWER and source + _END >= _LEAST_RATIO * (answer + _END)


def settings(corpus: Corpus, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The user's, with the defaults for this kind of task."""
    chosen: dict[str, Any] = {**layout.T5, **_RECIPE}
    if overrides.get("optimizer") != "adam" and overrides.get("schedule") != "paper":  # which have their own rates
        chosen["learning_rate"] = _LEARNING_RATE
    if _has_closed_vocabulary(corpus):  # so no rare word gives an example away, and dropout would only add noise
        chosen["dropout"] = 0.0
    return {**chosen, **overrides}


def _has_closed_vocabulary(corpus: Corpus) -> bool:
    """By Good and Turing's estimate of the chance that the next word is new: the share of those that occur once."""
    counts = Counter(word for source in corpus.sources[:: corpus.stride] for word in source.split())
    return sum(count == 1 for count in counts.values()) < _FEW_RARE_WORDS * counts.total()


def shape(translator: ModelSettings, pairs: int) -> tuple[int, int, int]:
    """The width and the two depths. The answers, and not the tokens, are what a model has to learn from.

    Each step of reasoning takes a layer of the encoder, and the decoder only reads the result.
    """
    width = min(translator.d_model, 32 * max(2, round((pairs / 625) ** 0.25)))  # 64 for 10,000 answers
    return width, 4 if width <= 128 else 6, 1
