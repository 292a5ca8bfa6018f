"""The paper's learning rate, and a deep model trained with and without its warm-up, at a low and a high peak."""

import numpy as np
from matplotlib.figure import Figure

from dragoman.lab import figures, tasks
from dragoman.lab.bench import TEXTBOOK, Bench, Numbers, Recipe
from dragoman.lab.verdict import Claim, Finding
from dragoman.schedule import warmup_rate

WARM, COLD, PRE = "post-norm, warm-up", "post-norm, no warm-up", "pre-norm, no warm-up"
_CURVES = (512, 4000), (512, 8000), (256, 4000)  # d_model and warm-up steps
_PEAKS = {"low": 0.003, "high": 0.01}
_SHAPE = {"d_model": 32, "d_ff": 64, "encoder_layers": 6, "decoder_layers": 6}
_RECIPE = Recipe(tasks.grammar, 250, TEXTBOOK | _SHAPE | {"warmup_steps": 0, "batch_tokens": 250})


def measure(bench: Bench) -> Numbers:
    steps = range(0, 20_001, 100)
    rates = {f"{width}:{warmup}": [warmup_rate(step, width, warmup) for step in steps] for width, warmup in _CURVES}
    numbers: Numbers = {"steps": list(steps), "rates": rates}
    for name, peak in _PEAKS.items():
        cold = _RECIPE.but(learning_rate=peak)
        recipes = {WARM: cold.but(warmup_steps=75), COLD: cold, PRE: cold.but(norm="pre")}
        numbers[name] = bench.compare(recipes, lambda trial: {"losses": trial.losses, "loss": trial.loss()})
    return numbers


def judge(numbers: Numbers) -> list[Finding]:
    low, high = numbers["low"]["loss"], numbers["high"]["loss"]
    helps = Claim(
        "at a high rate, post-norm learns better with warm-up than without", "the loss on unseen pairs", ".2f"
    )
    return [
        helps.lower(high[WARM], high[COLD]),
        Claim("it does at a low rate too", "that loss", ".2f").lower(low[WARM], low[COLD]),
        Claim("at the high rate without warm-up, pre-norm beats post-norm", "it", ".2f").lower(high[PRE], high[COLD]),
    ]


def draw(figure: Figure, numbers: Numbers) -> None:
    curves, *trained = figures.panels(figure, 1, 3)
    rates = {name: 1000 * np.array(values) for name, values in numbers["rates"].items()}
    title = "The paper's schedule (d_model:warm-up)"
    figures.lines(curves, numbers["steps"], rates, title=title, xlabel="step", ylabel="learning rate × 1,000")
    for axes, (name, peak) in zip(trained, _PEAKS.items(), strict=True):
        figures.loss_curves(axes, numbers[name]["losses"], title=f"6 + 6 layers, Adam, peak rate {peak}")
    trained[1].sharey(trained[0])
