"""The parts that measure training: five minutes on each corpus, its speed beside Eole, its start and its profile."""

import bisect
import json
import math
import random
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks import eole, ours
from benchmarks.job import Job
from benchmarks.multi30k import TOKENISED, split, tokenised_bleu, with_dev
from benchmarks.pieces import lines_of, write_lines
from benchmarks.process import run
from benchmarks.report import Figure

MINUTES = 5
SPEED_STEPS = 300
PLAIN = {"stand_ins": 0, "both_ways": 0, "join_pairs": 0}  # as Eole's batches are
SECONDS_AFTER_FIRST_STEP = 15
LADDER = (20, 15, 12, 10, 7, 5, 3)
"""Dragoman's budgets in the race, as divisors of Eole's time."""


def multi30k(job: Job) -> Iterator[Figure]:
    test = [*split(job.data, "test2016"), *TOKENISED]
    return _five_minutes("Multi30k tok", job, with_dev(job.data), test)


def equal_shape(job: Job) -> Iterator[Figure]:
    assert job.eole
    peer_run, peer = eole.train(job.eole, job.data, job.out, job.steps(SPEED_STEPS), eole.Setting())
    batch_tokens = round((peer.source_batch + peer.target_batch) / 2)
    for name, more in (("Equal shape", {}), ("Equal shape, full softmax", {"softmax_samples": 0})):
        model = job.out / ("full-softmax" if more else "equal-shape")
        settings = {**eole.SHAPE, "batch_tokens": batch_tokens, "validations": 1, **PLAIN, **more}
        options = [f"--set={name}={value}" for name, value in settings.items()]
        training = ours.train(model, *with_dev(job.data), "--steps", job.steps(SPEED_STEPS), *options)
        first, *_, last = ours.curve(model)
        batch, speed = (last["tokens"] - first["tokens"]) / (last["step"] - first["step"]), ours.speed(model)
        yield Figure(f"{name}: target tokens a step", batch, peer.target_batch)
        yield Figure(f"{name}: target tokens a second", speed, peer.tokens_per_second)
        yield Figure(f"{name}: times Eole's speed", speed / peer.tokens_per_second)
        yield Figure(f"{name}: peak memory, MB", training.peak_mb, peer_run.peak_mb)


def race(job: Job) -> Iterator[Figure]:
    """Find the smallest budget on the ladder whose dev BLEU reaches Eole's."""
    assert job.eole
    peer = eole.measure(job.eole, job.data, job.out, job.steps(eole.STEPS), eole.Setting())
    peer_test_bleu = eole.bleu(job.eole, job.data, job.out, "test2016")
    tried: dict[int, tuple[float, float]] = {}

    def reaches(divisor: int) -> bool:
        model = job.out / f"race-{divisor}"
        training = ours.train(model, *with_dev(job.data), "--minutes", f"{peer.seconds / 60 / divisor:.4f}")
        dev_bleu = tokenised_bleu(model, job.data, "val")
        tried[divisor] = training.seconds, dev_bleu
        return dev_bleu >= peer.dev_bleu

    rung = bisect.bisect_left(LADDER, True, key=reaches)
    for divisor, (_, dev_bleu) in sorted(tried.items(), reverse=True):
        yield Figure(f"Race: dev BLEU with a budget of 1/{divisor} of Eole's time", dev_bleu, peer.dev_bleu)
    if rung == len(LADDER):
        yield Figure("Race: seconds to Eole's dev BLEU (not reached)", None, peer.seconds)
        yield Figure("Race: test BLEU", None, peer_test_bleu)
        return
    seconds, _ = tried[LADDER[rung]]
    yield Figure("Race: seconds to Eole's dev BLEU", seconds, peer.seconds)
    yield Figure("Race: times sooner than Eole", peer.seconds / seconds)
    test_bleu = tokenised_bleu(job.out / f"race-{LADDER[rung]}", job.data, "test2016")
    yield Figure("Race: test BLEU", test_bleu, peer_test_bleu)


def scale(job: Job) -> Iterator[Figure]:
    whole, tenth = job.data / "fra.txt", job.out / "tenth.txt"
    lines = lines_of(whole)
    sample = sorted(random.Random(1).sample(range(len(lines)), len(lines) // 10))
    write_lines(tenth, [lines[index] for index in sample])
    waits = []
    for name, corpus, pairs in (("tenth", tenth, len(sample)), ("whole", whole, len(lines))):
        seconds, peak_mb = _start_training(job, corpus, job.out / name)
        waits.append(seconds)
        yield Figure(f"French, {pairs:,} pairs: seconds to the first step", seconds)
        yield Figure(f"French, {pairs:,} pairs: peak memory, MB", peak_mb)
    yield Figure("French, ten times the pairs: times the wait for the first step", waits[1] / waits[0])


def _start_training(job: Job, corpus: Path, model: Path) -> tuple[float, float]:
    """Seconds to the first step of a five-minute run, and its peak memory when stopped soon after."""
    first_step = math.inf

    def long_enough(seconds: float) -> bool:
        nonlocal first_step
        if ours.has_stepped(model):
            first_step = min(first_step, seconds)
        return seconds > first_step + SECONDS_AFTER_FIRST_STEP * job.fraction

    training = ours.train(model, corpus, "--minutes", MINUTES, stop_when=long_enough)
    return first_step, training.peak_mb


def chinese(job: Job) -> Iterator[Figure]:
    columns = ("--columns", "2,1")
    train = [job.data / "train.txt", "--dev", job.data / "dev.txt", *columns]
    return _five_minutes("Chinese to English", job, train, [job.data / "test.txt", *columns])


def raw(job: Job) -> Iterator[Figure]:
    return _five_minutes("Multi30k raw", job, with_dev(job.data), split(job.data, "test2016"))


def _five_minutes(name: str, job: Job, train: Sequence[object], test: Sequence[Any]) -> Iterator[Figure]:
    model = job.out / "model"
    training = ours.train(model, *train, "--minutes", job.minutes(MINUTES))
    bleu, chrf = ours.evaluate(model, *test)
    yield Figure(f"{name}: test BLEU", bleu)
    yield Figure(f"{name}: test chrF", chrf)
    yield Figure(f"{name}: seconds for the whole command", training.seconds)
    yield Figure(f"{name}: peak memory, MB", training.peak_mb)


def profile(job: Job) -> Iterator[Figure]:
    command = [sys.executable, "-m", "benchmarks.profile_step", job.data]
    step = json.loads(run(command, job.out / "profile.log").stdout)
    yield Figure("Profile: target tokens a second", step["tokens_per_second"])
    yield Figure("Profile: % of a step inside matrix products", 100 * step["products_share"])
    for name, share in step["shares"].items():
        yield Figure(f"Profile: % of a step in {name}", 100 * share)
