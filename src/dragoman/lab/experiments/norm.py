"""A deep decoder, wired in five ways: its gradients before the first step, and how it then learns."""

import dataclasses

import numpy as np
import torch
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from dragoman.lab import ablations, figures, tasks
from dragoman.lab.bench import TEXTBOOK, Bench, Numbers, Recipe
from dragoman.lab.trial import Trial
from dragoman.lab.verdict import Claim, Finding

PRE, POST, BATCH, NO_NORM, NO_RESIDUAL = "pre-norm", "post-norm", "BatchNorm", "no norm", "no residual"
CLIPPED, UNCLIPPED = "clipped to norm 1", "not clipped"
_DEPTH = 8
_SHAPE = {"d_model": 32, "d_ff": 64, "encoder_layers": 2, "decoder_layers": _DEPTH}
_RECIPE = Recipe(tasks.grammar, 200, TEXTBOOK | _SHAPE | {"learning_rate": 0.005, "batch_tokens": 250})
_INITS = {"xavier": "Xavier", "he": "He"}


def measure(bench: Bench) -> Numbers:
    recipes = {
        PRE: _RECIPE.but(norm="pre"),
        POST: _RECIPE,
        BATCH: _RECIPE.but(ablations.with_batch_norm),
        NO_NORM: _RECIPE.but(ablations.without_norm),
        NO_RESIDUAL: _RECIPE.but(ablations.without_residuals),
    }
    numbers: Numbers = {}
    for init in _INITS:
        untrained = {name: dataclasses.replace(recipe.but(init=init), steps=0) for name, recipe in recipes.items()}
        numbers[init] = bench.compare(untrained, _gradients)
    numbers["training"] = bench.compare(recipes, _losses)
    unstable = recipes[NO_NORM]
    numbers["clipping"] = bench.compare({CLIPPED: unstable.but(clip_norm=1.0), UNCLIPPED: unstable}, _losses)
    return numbers


def _gradients(trial: Trial) -> dict[str, ArrayLike]:
    """The norm of the gradient of each decoder layer's last matrix, from the input to the output."""
    model, batch = trial.model.train(), trial.batch  # so that BatchNorm uses the batch
    matrices = [model.get_parameter(f"decoder.layers.{n}.feed_forward.output.weight") for n in range(_DEPTH)]
    gradients = torch.autograd.grad(model.loss(batch.source, batch.inputs, batch.labels), matrices)
    return {"gradient": [gradient.norm().item() for gradient in gradients]}


def _losses(trial: Trial) -> dict[str, ArrayLike]:
    return {"losses": trial.losses, "loss": trial.loss()}


def judge(numbers: Numbers) -> list[Finding]:
    xavier, he = (numbers[init]["gradient"] for init in _INITS)
    loss, clipping = numbers["training"]["loss"], numbers["clipping"]["loss"]
    growth = {name: he[name].mean(1) / xavier[name].mean(1) for name in xavier}
    top = Claim("post-norm starts with a larger gradient in its last layer than pre-norm", "its norm", ".2f")
    init = Claim("without a norm, the gradient depends more on the initialisation", "He's over Xavier's", ",.1f")
    residual = Claim("a deep stack learns worse without residuals", "the loss on unseen pairs", ".2f")
    return [
        top.higher(xavier[POST][:, -1], xavier[PRE][:, -1]),
        init.higher(growth[NO_NORM], growth[POST]),
        residual.lower(loss[POST], loss[NO_RESIDUAL]),
        Claim("LayerNorm beats no norm", "that loss", ".2f").lower(loss[PRE], loss[NO_NORM]),
        Claim("it beats BatchNorm in the same place", "it", ".2f").lower(loss[POST], loss[BATCH]),
        Claim("clipping helps a model with no norm", "it", ".2f").lower(clipping[CLIPPED], clipping[UNCLIPPED]),
    ]


def draw(figure: Figure, numbers: Numbers) -> None:
    *by_depth, training, clipping = figures.panels(figure, 2, 2)
    labels = {"xlabel": "decoder layer, from the input", "ylabel": "norm of the gradient", "yscale": "log"}
    for axes, (init, name) in zip(by_depth, _INITS.items(), strict=True):
        title = f"Before the first step: {name}"
        figures.lines(axes, np.arange(_DEPTH) + 1, numbers[init]["gradient"], title=title, **labels)
    figures.loss_curves(training, numbers["training"]["losses"], title="Learning the toy grammar: Xavier, Adam")
    figures.loss_curves(clipping, numbers["clipping"]["losses"], title="Clipping, with no norm")
