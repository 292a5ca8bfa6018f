"""Resuming: whether a job can go on from a checkpoint."""

import dataclasses
from typing import TYPE_CHECKING

from dragoman.errors import DragomanError
from dragoman.training.checkpoint import Checkpoint
from dragoman.training.output import holds_a_run

if TYPE_CHECKING:
    from dragoman.training.train import Job

_MAY_CHANGE = ("accumulation", "precision")  # on resuming: they are there to fit the machines
_OR_START_ANEW = "Leave that out, or choose another --out."


def resumed(earlier: Checkpoint, job: "Job", launch: str | None) -> Checkpoint:
    """The saved run on the job's machine, unless the job contradicts it or leaves it nothing to do."""
    if not job.resume and earlier.progress.launch != launch:
        raise holds_a_run(job.out)
    _check_same_start(earlier, job)
    _check_same_settings(earlier, job)
    _check_budget(earlier, job)
    changed = {name: job.overrides[name] for name in _MAY_CHANGE if name in job.overrides}
    plan = dataclasses.replace(earlier.plan, training=dataclasses.replace(earlier.plan.training, **changed))
    return dataclasses.replace(earlier, plan=plan)


def _check_same_start(earlier: Checkpoint, job: "Job") -> None:
    run, inherited = f"The run in {job.out}", earlier.inherited
    if job.base and not inherited:
        raise DragomanError(f"{run} began without --from.", "To fine-tune, choose another --out.")
    # A run with frozen parts knows its base by the weights, under any name.
    if job.base and inherited and not earlier.frozen and job.base.resolve().name != (name := inherited.record["name"]):
        raise DragomanError(f"{run} began from {name}.", "Leave out --from, or choose another --out.")
    if job.forget and inherited and (inherited.anchored or inherited.tethered):
        raise DragomanError(f"{run} began without --forget.", _OR_START_ANEW)
    if job.build is not None and not earlier.custom:
        raise DragomanError(f"{run} began without model=.", _OR_START_ANEW)
    if job.build is None and earlier.custom:
        raise DragomanError(
            f"{run} trains a custom model: a function built it, and no code is ever stored.",
            "Resume it from Python with that function, as in dragoman.train(..., model=build, resume=True).",
        )


def _check_same_settings(earlier: Checkpoint, job: "Job") -> None:
    chosen = {"seed": earlier.seed, "task": earlier.task, **vars(earlier.plan.model), **vars(earlier.plan.training)}
    asked = {name: value for name, value in (("seed", job.seed), ("task", job.task)) if value is not None}
    asked = {name: value for name, value in job.overrides.items() if name not in _MAY_CHANGE} | asked
    if asked.get("vocab_size", 0) > chosen["vocab_size"]:  # only an upper bound
        del asked["vocab_size"]
    for name, value in asked.items():
        if value != chosen[name]:
            raise DragomanError(
                f"The run in {job.out} began with {name} {chosen[name]}, and cannot go on with {value}.", _OR_START_ANEW
            )


def _check_budget(earlier: Checkpoint, job: "Job") -> None:
    old, new, progress = earlier.budget, job.budget or earlier.budget, earlier.progress
    if progress.ended_early:
        raise DragomanError(
            f"The run in {job.out} ended early, having learnt all that its text can teach.",
            "Add more pairs or, to train for longer all the same, use --steps with another --out.",
        )
    if new.unit != old.unit:
        raise DragomanError(f"The run in {job.out} has a budget of {old}.", f"Resume it with --{old.unit}, or none.")
    if progress.spent * old.amount >= new.amount:
        state = f"has finished its {old}" if progress.spent == 1 else f"has already used more than {new}"
        raise DragomanError(
            f"The run in {job.out} {state}.",
            f"To train it further, resume with a larger total, such as --{old.unit} {2 * old.amount:.10g}. "
            "To train a new model, choose another --out.",
        )
