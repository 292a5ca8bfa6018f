"""The parts that measure what a budget buys: more minutes, a small language, and untranslated text."""

import dataclasses
import json
import random
import sys
from collections.abc import Iterator

from benchmarks import eole, ours
from benchmarks.job import Job
from benchmarks.multi30k import TOKENISED, reuse_or_train, split, tokenised_bleu, with_dev
from benchmarks.pieces import lines_of, write_lines
from benchmarks.process import run
from benchmarks.report import Figure

BUDGETS = (1, 5, 15, 30)
SEEDS = (1, 2, 3)
PAIRS = 5000
EOLE_SETTINGS = (
    eole.Setting(),
    eole.Setting(batch=1024, rate=0.003),
    eole.Setting(d_model=96, d_ff=192, rate=0.006),
)


def record(job: Job) -> Iterator[Figure]:
    for seed in SEEDS:
        model = job.out / f"seed-{seed}"
        training = ours.train(model, *with_dev(job.data), "--minutes", job.minutes(30), "--seed", seed)
        bleu, chrf = ours.evaluate(model, *split(job.data, "test2016"), *TOKENISED)
        name = f"Thirty minutes, seed {seed}"
        yield Figure(f"{name}: dev BLEU", tokenised_bleu(model, job.data, "val"))
        yield Figure(f"{name}: test BLEU", bleu)
        yield Figure(f"{name}: test chrF", chrf)
        yield Figure(f"{name}: seconds for the whole command", training.seconds)
        yield Figure(f"{name}: peak memory, MB", training.peak_mb)


def budgets(job: Job) -> Iterator[Figure]:
    """Draws budgets.png. Where the parts `multi30k` and `record` have run, their models stand for those budgets."""
    earlier = {5: "multi30k/model", 30: f"record/seed-{SEEDS[0]}"}
    points: dict[str, list[tuple[float, float]]] = {"Dragoman": [], "Eole": []}
    for minutes in BUDGETS:
        model = job.out / f"minutes-{minutes}"
        reuse_or_train(job, earlier.get(minutes), job.data, model, minutes)
        points["Dragoman"].append((minutes, bleu := tokenised_bleu(model, job.data, "val")))
        yield Figure(f"Dev BLEU with --minutes {minutes}", bleu)
    for number, setting in enumerate(EOLE_SETTINGS if job.eole else ()):
        assert job.eole
        steps = eole.steps_in(60 * job.minutes(5), job.eole, job.data, job.out / f"eole-trial-{number}", setting)
        peer = eole.measure(job.eole, job.data, job.out / f"eole-{number}", steps, setting)
        points["Eole"].append((peer.seconds / 60 / job.fraction, peer.dev_bleu))
        name = f"Eole, {steps:,} steps with " + ", ".join(f"{k} {v}" for k, v in dataclasses.asdict(setting).items())
        yield Figure(f"{name}: dev BLEU", None, peer.dev_bleu)
        yield Figure(f"{name}: seconds", None, peer.seconds)
    command = [sys.executable, "-m", "benchmarks.picture", json.dumps(points), job.out / "budgets.png"]
    run(command, job.out / "picture.log")


def wixarika(job: Job) -> Iterator[Figure]:
    """The shared task's dev set is the test set here. Training holds out its own."""
    model = job.out / "model"
    ours.train(model, job.data / "train.es", job.data / "train.hch", "--minutes", job.minutes(10))
    bleu, chrf = ours.evaluate(model, job.data / "dev.es", job.data / "dev.hch")
    yield Figure("Spanish to Wixarika: chrF", chrf)
    yield Figure("Spanish to Wixarika: BLEU", bleu)


def monolingual(job: Job) -> Iterator[Figure]:
    pairs = list(zip(*map(lines_of, split(job.data, "train")), strict=True))
    random.Random(0).shuffle(pairs)
    sources, targets = zip(*pairs, strict=True)
    source, target = write_lines(job.out / "few.en", sources[:PAIRS]), write_lines(job.out / "few.de", targets[:PAIRS])
    text, dev = write_lines(job.out / "rest.de", targets[PAIRS:]), with_dev(job.data)[2:]
    for name, more in (("alone", ()), ("with the other German sentences", ("--monolingual", text))):
        model = job.out / ("with" if more else "alone")
        ours.train(model, source, target, *dev, *more, "--minutes", job.minutes(5))
        bleu, chrf = ours.evaluate(model, *split(job.data, "test2016"), *TOKENISED)
        yield Figure(f"{PAIRS:,} pairs {name}: test BLEU", bleu)
        yield Figure(f"{PAIRS:,} pairs {name}: test chrF", chrf)
