"""Reversing sequences of many lengths, through one fixed vector or with attention."""

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from dragoman.lab import figures, tasks
from dragoman.lab.bench import Bench, Numbers, Recipe
from dragoman.lab.trial import Trial, mean_by
from dragoman.lab.verdict import Claim, Finding

TRANSFORMER, FIXED, ATTENDING = "Transformer", "RNN, fixed vector", "RNN with attention"
_SHORTEST, _BAND, _BANDS = 3, 3, 6  # lengths are pooled in bands of three
_RECIPE = Recipe(tasks.reversing(30, _SHORTEST, _SHORTEST + _BAND * _BANDS - 1), steps=300)


def measure(bench: Bench) -> Numbers:
    rnn = _RECIPE.but(architecture="rnn", encoder_layers=1, score="dot")
    numbers = bench.compare({TRANSFORMER: _RECIPE, FIXED: rnn.but(context="every_step"), ATTENDING: rnn}, _measure)
    return {"lengths": _SHORTEST + _BAND * np.arange(_BANDS) + _BAND // 2, **numbers}


def _measure(trial: Trial) -> dict[str, ArrayLike]:
    lengths = trial.batch.inputs.layout.lengths  # which count EOS
    bands = (lengths.repeat(lengths) - 1 - _SHORTEST) // _BAND
    return {"losses": trial.losses, "accuracy": mean_by(bands, trial.right_tokens(), _BANDS)}


def judge(numbers: Numbers) -> list[Finding]:
    longest = {name: rows[:, -1] for name, rows in numbers["accuracy"].items()}
    forgets = Claim(
        "a fixed vector keeps less of long sequences than of short ones", "the share of right tokens", ".0%"
    )
    attends = Claim("an RNN with attention keeps more of the long ones", "that share", ".0%")
    return [
        forgets.lower(longest[FIXED], numbers["accuracy"][FIXED][:, 0]),
        attends.higher(longest[ATTENDING], longest[FIXED]),
        Claim("so does a Transformer", "that share", ".0%").higher(longest[TRANSFORMER], longest[FIXED]),
    ]


def draw(figure: Figure, numbers: Numbers) -> None:
    loss, accuracy = figures.panels(figure, 1, 2)
    figures.loss_curves(loss, numbers["losses"], title="Learning to reverse 3 to 20 symbols")
    labels = {"title": "Decoding unseen sequences", "xlabel": "length", "ylabel": "right tokens", "ylim": (0, 1.04)}
    figures.lines(accuracy, numbers["lengths"], numbers["accuracy"], **labels)
    figures.in_percent(accuracy.yaxis)
