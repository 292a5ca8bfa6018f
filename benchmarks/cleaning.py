"""Corpus cleaning: what each rule finds in corpora that were spoilt on purpose, and what that gains in training."""

import random
from collections.abc import Sequence
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import Cases, Figures, Job, read_lines, write_lines
from benchmarks.process import in_subprocess

EUROPARL = ("europarl/europarl.en", "europarl/europarl.fr")
NEWS = ("newstest-en-fr/newstest2013.en", "newstest-en-fr/newstest2013.fr")
GERMAN = "newstest2014/newstest2014.de"
CORPORA = {  # the files, and text in a third language
    "Europarl": (EUROPARL, GERMAN),
    "Multi30k": (("multi30k/raw/train.en", "multi30k/raw/train.de"), NEWS[1]),
    "LibreOffice help": (("libreoffice-help-en-de/train.tmx.gz",), NEWS[1]),
    "Tatoeba, Chinese": (("tatoeba-cmn-eng/train.txt",), GERMAN),
    "Tatoeba, French": (("tatoeba-fra-eng/fra.txt",), GERMAN),
    "Wixarika": (("americasnlp-es-hch/train.es", "americasnlp-es-hch/train.hch"), GERMAN),
}
MOST_PAIRS = 100_000  # from the middle of a corpus
PIECES, RUN, MINUTES = 8000, 50, 3


def rules(job: Job) -> Cases:
    for name, (files, foreign) in CORPORA.items():
        paths = [job.data / file for file in files]
        yield name, in_subprocess(_measure_rules, paths, job.data / foreign, job.count(MOST_PAIRS))


def gain(job: Job) -> Cases:
    """A tenth of the pairs are misaligned at random, and a tenth in shifted runs."""
    source, target = (job.data / file for file in EUROPARL)
    in_subprocess(_write_misaligned, target, noisy := job.out / "misaligned.fr")
    for corpus, targets in (("As it is", target), ("A fifth misaligned", noisy)):
        for clean in ("false", "true"):
            model = job.out / f"{targets.stem}-{clean}"
            harness.train(model, source, targets, "--minutes", job.minutes(MINUTES), "--set", f"clean={clean}")
            scores = harness.evaluate(model, *(job.data / file for file in NEWS))
            pairs = harness.read_config(model)["training"]["pairs"]
            yield f"{corpus}, `clean={clean}`", {"dev_bleu": scores["bleu"], "dev_chrf": scores["chrf"], "pairs": pairs}


def misaligned(targets: Sequence[str], at_random: float, in_runs: float) -> list[str]:
    """A run is shifted by one to three lines. No pair is spoilt in both ways."""
    draw, spoilt, runs = random.Random(0), list(targets), range(0, len(targets) - RUN + 1, RUN)
    shifted = set(draw.sample(runs, round(in_runs * len(runs))))
    for start in sorted(shifted):
        middle = start + draw.randint(1, 3)
        spoilt[start : start + RUN] = [*targets[middle : start + RUN], *targets[start:middle]]
    others = [row for row in range(len(targets)) if row - row % RUN not in shifted]
    rows = draw.sample(others, round(at_random * len(targets)))
    for row, other in zip(rows, rows[1:] + rows[:1], strict=True):
        spoilt[row] = targets[other]
    return spoilt


def _write_misaligned(clean: Path, noisy: Path) -> None:
    write_lines(noisy, misaligned(read_lines(clean), 0.1, 0.1))


def _measure_rules(files: Sequence[Path], foreign: Path, most: int) -> Figures:
    from dragoman.corpus import Corpus, read_corpus
    from dragoman.text.bpe import BpeTokenizer
    from dragoman.training.cleaning import FOREIGN, LOPSIDED, MISALIGNED, Cleaner, duplicates
    from dragoman.training.dataset import encode_corpus

    whole = read_corpus(*files)
    start = max(len(whole) - most, 0) // 2
    sources, targets = whole.sources[start : start + most], whole.targets[start : start + most]
    tokenizer, good = BpeTokenizer.learn(sources + targets, PIECES), set(zip(sources, targets, strict=True))

    def noise(spoilt: list[str]) -> dict[str, set[int]]:
        corpus = Corpus(sources, spoilt)
        examples = encode_corpus(corpus, tokenizer, 1024)
        found = Cleaner(corpus, examples, len(tokenizer)).noise(corpus, examples)
        return {reason: set(rows.tolist()) for reason, rows in found.items()}

    def replaced(by: Sequence[str]) -> list[str]:
        return [by[row % len(by)] if row % 20 == 7 else target for row, target in enumerate(targets)]

    own = noise(targets)
    figures: Figures = {"pairs": len(sources), "duplicates": len(duplicates(Corpus(sources, targets)))}
    figures |= {key: len(own.get(why, ())) for key, why in (("foreign", FOREIGN), ("lopsided", LOPSIDED))}
    figures["misaligned"] = len(own.get(MISALIGNED, ()))
    for kind, spoilt in {
        "random": misaligned(targets, 0.2, 0),
        "runs": misaligned(targets, 0, 0.2),
        "language": replaced(read_lines(foreign)),
        "length": replaced([" ".join(targets[row : row + 6]) for row in range(len(targets))]),
    }.items():
        bad = {row for row, pair in enumerate(zip(sources, spoilt, strict=True)) if pair not in good}
        found = set().union(*noise(spoilt).values())
        figures[f"{kind}_precision"] = 100 * len(found & bad) / len(found) if found else None
        figures[f"{kind}_recall"] = 100 * len(found & bad) / len(bad)
    return figures
