"""Multi30k's files, as the commands take them."""

from pathlib import Path

from benchmarks import ours
from benchmarks.job import Job

TOKENISED = ("--tokenize", "none")


def split(corpus: Path, name: str) -> tuple[Path, Path]:
    return corpus / f"{name}.en", corpus / f"{name}.de"


def with_dev(corpus: Path) -> list[object]:
    source, target = split(corpus, "val")
    return [*split(corpus, "train"), "--dev", source, "--dev", target]


def five_minute_model(job: Job, part: str, corpus: Path, model: Path) -> None:
    """That of the part `multi30k` or `raw` if it has run, or else one that is trained alike."""
    if (trained := job.out.parent / part / "model").exists():
        model.symlink_to(trained)
    else:
        ours.train(model, *with_dev(corpus), "--minutes", job.minutes(5))


def tokenised_bleu(model: Path, corpus: Path, name: str) -> float:
    bleu, _ = ours.evaluate(model, *split(corpus, name), *TOKENISED)
    return bleu
