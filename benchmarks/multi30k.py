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


def reuse_or_train(job: Job, earlier: str | None, corpus: Path, model: Path, minutes: float) -> None:
    """`earlier` names another part's model, such as raw/model. If that part has not run, one is trained alike."""
    if earlier and (trained := job.out.parent / earlier).exists():
        model.symlink_to(trained)
    else:
        ours.train(model, *with_dev(corpus), "--minutes", job.minutes(minutes))


def tokenised_bleu(model: Path, corpus: Path, name: str) -> float:
    bleu, _ = ours.evaluate(model, *split(corpus, name), *TOKENISED)
    return bleu
