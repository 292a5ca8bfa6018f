"""A model that has only ever continued right prefixes, against one that was also fed its own.

The task is to sort, where a token that is dropped or doubled misplaces the rest. Each word has a synonym,
so that a source has many right outputs.
"""

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from dragoman.lab import figures, tasks
from dragoman.lab.bench import Bench, Numbers, Recipe
from dragoman.lab.trial import Trial, mean_by
from dragoman.lab.verdict import Claim, Finding
from dragoman.search.request import Sampling

FORCED, SAMPLED = "teacher forcing", "scheduled sampling"
_LENGTH, _SOURCES, _SAMPLES = 16, 50, 20
_RECIPE = Recipe(tasks.with_synonyms(tasks.sorting(20, _LENGTH, _LENGTH)), steps=300)


def measure(bench: Bench) -> Numbers:
    return bench.compare({FORCED: _RECIPE, SAMPLED: _RECIPE.but(scheduled_sampling=0.5)}, _measure)


def _measure(trial: Trial) -> dict[str, ArrayLike]:
    positions = trial.batch.inputs.layout.positions.numpy()
    return {
        "forced_error": mean_by(positions, ~trial.right_tokens(forced=True), _LENGTH),
        "free_error": mean_by(positions, ~trial.right_tokens(), _LENGTH),
        "variety": _variety(trial),
    }


def _variety(trial: Trial) -> float:
    """How many different right outputs there are among a source's samples."""
    count = min(_SOURCES, len(trial.targets))
    indices = [index for index in range(count) for _ in range(_SAMPLES)]
    samples = set(zip(indices, trial.search(indices, Sampling()), strict=True))
    return sum(trial.is_right(output, trial.targets[index]) for index, output in samples) / count


def judge(numbers: Numbers) -> list[Finding]:
    forced, free, variety = numbers["forced_error"], numbers["free_error"], numbers["variety"]
    early, late = (half.mean(1) for half in np.split(free[FORCED] - forced[FORCED], 2, axis=1))
    exposed = Claim("a teacher-forced model errs more when it runs free", "the share of wrong tokens", ".1%")
    compounds = Claim("the gap grows along the output", "the gap in the second half and in the first", ".1%")
    helps = Claim("scheduled sampling lowers the free-running error", "that error", ".1%")
    varies = Claim("it gives more varied right outputs", f"their number in {_SAMPLES} samples", ".1f")
    return [
        exposed.higher(free[FORCED].mean(1), forced[FORCED].mean(1)),
        compounds.higher(late, early),
        helps.lower(free[SAMPLED].mean(1), free[FORCED].mean(1)),
        varies.higher(variety[SAMPLED], variety[FORCED]),
    ]


def draw(figure: Figure, numbers: Numbers) -> None:
    forced, free, variety = figures.panels(figure, 1, 3)
    free.sharey(forced)
    positions, labels = np.arange(_LENGTH) + 1, {"xlabel": "output position", "ylabel": "wrong tokens"}
    figures.lines(forced, positions, numbers["forced_error"], title="Sorting, given the right prefix", **labels)
    figures.in_percent(forced.yaxis)
    figures.lines(free, positions, numbers["free_error"], title="Sorting, given its own prefix", **labels)
    figures.bars(variety, numbers["variety"], title=f"Variety in {_SAMPLES} samples", xlabel="different right outputs")
