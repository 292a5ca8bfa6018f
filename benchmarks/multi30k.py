"""Multi30k's files, as the commands take them."""

from pathlib import Path

from benchmarks import ours

TOKENISED = ("--tokenize", "none")


def split(corpus: Path, name: str) -> tuple[Path, Path]:
    return corpus / f"{name}.en", corpus / f"{name}.de"


def with_dev(corpus: Path) -> list[object]:
    source, target = split(corpus, "val")
    return [*split(corpus, "train"), "--dev", source, "--dev", target]


def tokenised_bleu(model: Path, corpus: Path, name: str) -> float:
    bleu, _ = ours.evaluate(model, *split(corpus, name), *TOKENISED)
    return bleu
