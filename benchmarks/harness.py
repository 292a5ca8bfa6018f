"""What the parts share: their job, the corpus files, and Dragoman driven through its command line as a user would."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.process import THREADS, Finished, run

DRAGOMAN = (sys.executable, "-m", "dragoman")
FLOAT32 = ("--precision", "float32", "--threads", THREADS)
"""Scores of training are free of int8's rounding."""
TOKENISED = ("--tokenize", "none")
T5, TO_GERMAN, SUMMARIZE = "google-t5/t5-small", "translate English to German: ", "summarize: "
HELP = "libreoffice-help-en-de"

Figures = dict[str, float | str | None]
"""Values by their measure, such as "test_bleu". page.py has each measure's label."""
Cases = Iterator[tuple[str, Figures]]
"""What a part yields: the name of a row or a column of its table, and some of its figures."""


@dataclass(frozen=True)
class Job:
    """What a part is given."""

    data: Path
    out: Path
    eole: Path | None
    fraction: float
    """The share of every budget that is really spent: 1, but for a trial."""

    def minutes(self, full: float) -> float:
        return full * self.fraction

    def count(self, full: int) -> int:
        return max(2, round(full * self.fraction))


def read_lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").removesuffix("\n").split("\n")


def write_lines(path: Path, lines: Iterable[str]) -> Path:
    path.write_text("".join(line + "\n" for line in lines), encoding="utf-8")
    return path


def split_files(multi30k: Path, split: str) -> tuple[Path, Path]:
    return multi30k / f"{split}.en", multi30k / f"{split}.de"


def dev_options(multi30k: Path) -> list[object]:
    source, target = split_files(multi30k, "val")
    return ["--dev", source, "--dev", target]


def train(model: Path, *arguments: object, stop_when: Callable[[float], bool] = lambda seconds: False) -> Finished:
    command = [*DRAGOMAN, "train", *arguments, "--out", model, "--threads", THREADS]
    return run(command, model.with_suffix(".train.log"), stop_when=stop_when)


def train_multi30k(model: Path, multi30k: Path, *arguments: object) -> Finished:
    return train(model, *split_files(multi30k, "train"), *dev_options(multi30k), *arguments)


def reuse(job: Job, earlier: str, model: Path) -> bool:
    """Links to another part's model, such as raw/model, if that part has run."""
    if found := (trained := job.out.parent / earlier).exists():
        model.symlink_to(trained)
    return found


def reuse_or_train(job: Job, earlier: str | None, multi30k: Path, model: Path, minutes: float) -> None:
    if not (earlier and reuse(job, earlier, model)):
        train_multi30k(model, multi30k, "--minutes", job.minutes(minutes))


def reuse_or_train_on_help(job: Job, pages: Path, model: Path) -> None:
    if not reuse(job, "help/model", model):
        train(model, pages / "train.tmx.gz", "--langs", "en", "de", "--minutes", job.minutes(5))


def import_model(model: Path, name: str, *arguments: object) -> None:
    run([*DRAGOMAN, "import", name, *arguments, "--out", model], model.with_suffix(".import.log"))


def evaluate(model: Path, corpus: Path, *arguments: object, beam: int = 5) -> dict[str, Any]:
    """All that `evaluate --json` reports, with "bleu" and "chrf" as plain scores."""
    command = [*DRAGOMAN, "evaluate", model, corpus, *arguments, "--beam", beam, *FLOAT32, "--json"]
    report = json.loads(run(command, model.with_suffix(f".{corpus.stem}.log")).stdout)
    return report | {name: report[name]["score"] for name in ("bleu", "chrf") if report.get(name)}


def bleu(outputs: Sequence[str], references: Sequence[str], tokenize: str = "13a") -> float:
    import sacrebleu

    return sacrebleu.corpus_bleu(outputs, [references], tokenize=tokenize, force=True).score


def chrf(outputs: Sequence[str], references: Sequence[str]) -> float:
    import sacrebleu

    return sacrebleu.corpus_chrf(outputs, [references]).score


def read_config(model: Path) -> dict[str, Any]:
    return json.loads((model / "config.json").read_text(encoding="utf-8"))


def read_metrics(model: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in read_lines(model / "metrics.jsonl")]


def has_stepped(model: Path) -> bool:
    """metrics.jsonl gets its first line right after step 1."""
    metrics = model / "metrics.jsonl"
    return metrics.exists() and metrics.stat().st_size > 0


def tokens_per_second(model: Path) -> float:
    """Target tokens, after the first step."""
    return rate_over([record for record in read_metrics(model) if record["step"]])


def rate_over(records: Sequence[dict[str, Any]]) -> float:
    """Target tokens a second, in the steps from the first of these lines of metrics.jsonl to the last."""
    first, *_, last = records
    return (last["tokens"] - first["tokens"]) / (last["train_seconds"] - first["train_seconds"])
