"""Drive Dragoman through its command line, as a user would."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.process import THREADS, Finished, run

DRAGOMAN = (sys.executable, "-m", "dragoman")


def train(model: Path, *arguments: object, stop_when: Callable[[float], bool] = lambda seconds: False) -> Finished:
    command = [*DRAGOMAN, "train", *arguments, "--out", model, "--threads", THREADS]
    return run(command, model.with_suffix(".train.log"), stop_when=stop_when)


def evaluate(model: Path, corpus: Path, *arguments: object) -> tuple[float, float]:
    """BLEU and chrF with beam 5."""
    command = [*DRAGOMAN, "evaluate", model, corpus, *arguments, "--beam", 5, "--threads", THREADS, "--json"]
    scores = json.loads(run(command, model.with_suffix(f".{corpus.stem}.log")).stdout)
    return scores["bleu"]["score"], scores["chrf"]["score"]


def curve(model: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (model / "metrics.jsonl").read_text(encoding="utf-8").splitlines()]


def has_stepped(model: Path) -> bool:
    """The curve gets its first line right after step 1."""
    metrics = model / "metrics.jsonl"
    return metrics.exists() and metrics.stat().st_size > 0
