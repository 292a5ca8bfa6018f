"""Drive Dragoman through its command line, as a user would."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.process import THREADS, Finished, run

DRAGOMAN = (sys.executable, "-m", "dragoman")
EXACT = ("--precision", "float32", "--threads", THREADS)
"""Scores of training are free of int8's rounding."""


def train(model: Path, *arguments: object, stop_when: Callable[[float], bool] = lambda seconds: False) -> Finished:
    command = [*DRAGOMAN, "train", *arguments, "--out", model, "--threads", THREADS]
    return run(command, model.with_suffix(".train.log"), stop_when=stop_when)


def evaluate(model: Path, corpus: Path, *arguments: object) -> tuple[float, float]:
    """BLEU and chrF with beam 5."""
    found = scores(model, corpus, *arguments)
    return found["bleu"]["score"], found["chrf"]["score"]


def scores(model: Path, corpus: Path, *arguments: object) -> dict[str, Any]:
    """All that `evaluate --json` reports, with beam 5."""
    command = [*DRAGOMAN, "evaluate", model, corpus, *arguments, "--beam", 5, *EXACT, "--json"]
    return json.loads(run(command, model.with_suffix(f".{corpus.stem}.log")).stdout)


def import_model(model: Path, name: str, *arguments: object) -> None:
    run([*DRAGOMAN, "import", name, *arguments, "--out", model], model.with_suffix(".import.log"))


def curve(model: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (model / "metrics.jsonl").read_text(encoding="utf-8").splitlines()]


def speed(model: Path) -> float:
    """Target tokens a second, after the first step."""
    first, *_, last = (record for record in curve(model) if record["step"])
    return (last["tokens"] - first["tokens"]) / (last["train_seconds"] - first["train_seconds"])


def has_stepped(model: Path) -> bool:
    """The curve gets its first line right after step 1."""
    metrics = model / "metrics.jsonl"
    return metrics.exists() and metrics.stat().st_size > 0
