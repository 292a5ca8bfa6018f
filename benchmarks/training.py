"""Training: the quality that a budget buys, throughput and time to quality beside Eole, and a step's profile."""

import bisect
import json
import random
import subprocess
import sys
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks import harness
from benchmarks.harness import TOKENISED, Cases, Figures, Job, dev_options, read_lines, split_files, write_lines
from benchmarks.peers import eole, marian
from benchmarks.process import Finished, run

BUDGETS = (1, 2, 5)  # minutes
SEEDS = (1, 2, 3)
FEW_PAIRS = 5000
SPEED_STEPS = 300
MARIAN_STEPS = 100
OUR_ADDITIONS = "stand_ins", "copying", "both_ways", "join_pairs", "shared_spelling"
AS_THE_PEERS = {"positions": "sinusoidal"} | dict.fromkeys(OUR_ADDITIONS, 0)
"""The paper's layout and no augmentation, as Eole and Marian have here."""
SOFTMAXES = {"Dragoman, full softmax": {"softmax_samples": 0}, "Dragoman, sampled softmax": {}}
THREAD_COUNTS = {"`--threads 1`": ("--threads", 1), "`--threads 2`": ("--threads", 2), "The default": ()}
LADDER = (20, 15, 12, 10, 7, 5, 3)
"""The budgets among which the time to Eole's BLEU is sought, as divisors of Eole's time."""
EOLE_FOR_MINUTES = eole.Setting(batch=1024, rate=0.003)
"""Of three settings that came within half a point of each other in five minutes, the one that needed least time."""
PROFILED = {
    "packing operands": "packing",
    "attention": "attention",
    "residual, dropout and norm": "norm",
    "the rest of the layers": "layers",
    "Python and PyTorch": "python",
}
"""The measure for each share that profile_step.py names."""


def multi30k(job: Job) -> Cases:
    """The mean over the seeds so far. Other parts take the first seed's model."""
    runs = []
    for seed in SEEDS:
        model = job.out / ("model" if seed == SEEDS[0] else f"seed-{seed}")
        training = harness.train_multi30k(model, job.data, "--minutes", job.minutes(5), "--seed", seed)
        runs.append(_test(model, training, *split_files(job.data, "test2016"), *TOKENISED))
        means = {measure: fmean(figures[measure] for figures in runs) for measure in runs[0]}
        each = ", ".join(f"{figures['test_bleu']:.2f}" for figures in runs)
        yield "Multi30k `tok`, English to German", means | {"seeds": each}


def raw(job: Job) -> Cases:
    model = job.out / "model"
    training = harness.train_multi30k(model, job.data, "--minutes", job.minutes(5))
    yield "Multi30k `raw`, English to German", _test(model, training, *split_files(job.data, "test2016"))


def chinese(job: Job) -> Cases:
    model, columns = job.out / "model", ("--columns", "2,1")
    corpus = job.data / "train.txt", "--dev", job.data / "dev.txt", *columns
    training = harness.train(model, *corpus, "--minutes", job.minutes(5))
    yield "Tatoeba, Chinese to English", _test(model, training, job.data / "test.txt", *columns)


def thirty_minutes(job: Job) -> Cases:
    name, model = "Multi30k `tok`, English to German", job.out / "model"
    training = harness.train_multi30k(model, job.data, "--minutes", job.minutes(30))
    yield name, {"dev_bleu": _tokenised_bleu(model, job.data, "val")}
    yield name, _test(model, training, *split_files(job.data, "test2016"), *TOKENISED)


def budgets(job: Job) -> Cases:
    """Where the part `multi30k` has run, its model stands for five minutes.

    Eole's schedule ends at zero, so a checkpoint would understate it, and each budget is a run of its own.
    """
    for minutes in BUDGETS:
        model = job.out / f"minutes-{minutes}"
        harness.reuse_or_train(job, "multi30k/model" if minutes == 5 else None, job.data, model, minutes)
        dev_bleu = _tokenised_bleu(model, job.data, "val")
        yield f"Dragoman, `--minutes {minutes}`", {"minutes": minutes, "dev_bleu": dev_bleu}
    eole.cut_multi30k(job.data, job.out)
    pace = eole.steps_a_second(job.eole, job.out, EOLE_FOR_MINUTES)
    for minutes in BUDGETS:
        steps = max(2, round(60 * job.minutes(minutes) * pace))
        training, _ = eole.train(job.eole, job.out, steps, EOLE_FOR_MINUTES)
        dev_bleu = eole.multi30k_bleu(job.eole, job.data, job.out, "val")
        figures = {"steps": steps, "minutes": training.seconds / 60, "dev_bleu": dev_bleu}
        yield f"Eole, planned for {minutes} min", figures


def wixarika(job: Job) -> Cases:
    """The shared task's dev set is the test set here. Training holds out its own."""
    model = job.out / "model"
    training = harness.train(model, job.data / "train.es", job.data / "train.hch", "--minutes", job.minutes(10))
    yield "Spanish to Wixarika, `--minutes 10`", _test(model, training, job.data / "dev.es", job.data / "dev.hch")


def back_translation(job: Job) -> Cases:
    pairs = list(zip(*map(read_lines, split_files(job.data, "train")), strict=True))
    random.Random(0).shuffle(pairs)
    sources, targets = zip(*pairs, strict=True)
    few = write_lines(job.out / "few.en", sources[:FEW_PAIRS]), write_lines(job.out / "few.de", targets[:FEW_PAIRS])
    rest = write_lines(job.out / "rest.de", targets[FEW_PAIRS:])
    for name, model, options in (
        (f"{FEW_PAIRS:,} pairs of Multi30k `tok`, `--minutes 5`", job.out / "alone", ()),
        ("With the other German sentences as `--monolingual`", job.out / "with", ("--monolingual", rest)),
    ):
        training = harness.train(model, *few, *dev_options(job.data), *options, "--minutes", job.minutes(5))
        yield name, _test(model, training, *split_files(job.data, "test2016"), *TOKENISED)


def equal_shape(job: Job) -> Cases:
    steps = job.count(SPEED_STEPS)
    eole.cut_multi30k(job.data, job.out)
    training, peer = eole.train(job.eole, job.out, steps, eole.Setting())
    yield (
        "Eole",
        {"tokens_per_second": peer.tokens_per_second, "batch": peer.target_batch, "peak_mb": training.peak_mb},
    )
    theirs = marian.speed(job.out / "pieces", job.out / "marian", job.count(MARIAN_STEPS), round(peer.target_batch))
    yield "Marian", theirs | {"speedup": theirs["tokens_per_second"] / peer.tokens_per_second}
    batch_tokens = round((peer.source_batch + peer.target_batch) / 2)
    for number, (name, softmax) in enumerate(SOFTMAXES.items()):
        model = job.out / f"model-{number}"
        settings = {**eole.SHAPE, "batch_tokens": batch_tokens, "validations": 1, **AS_THE_PEERS, **softmax}
        options = [f"--set={key}={value}" for key, value in settings.items()]
        training = harness.train_multi30k(model, job.data, "--steps", steps, *options)
        first, *_, last = harness.read_metrics(model)
        speed = harness.tokens_per_second(model)
        yield (
            name,
            {
                "tokens_per_second": speed,
                "speedup": speed / peer.tokens_per_second,
                "batch": (last["tokens"] - first["tokens"]) / (last["step"] - first["step"]),
                "peak_mb": training.peak_mb,
            },
        )


def time_to_bleu(job: Job) -> Cases:
    """The smallest budget on the ladder whose dev BLEU reaches Eole's; or the largest, with no ratio, if none does."""
    eole.cut_multi30k(job.data, job.out)
    peer, _ = eole.train(job.eole, job.out, job.count(eole.STEPS), eole.Setting())
    goal, test_bleu = (eole.multi30k_bleu(job.eole, job.data, job.out, split) for split in ("val", "test2016"))
    yield f"Eole, {eole.STEPS:,} steps", {"seconds": peer.seconds, "dev_bleu": goal, "test_bleu": test_bleu}
    tried: dict[int, Figures] = {}

    def reaches(divisor: int) -> bool:
        model = job.out / f"budget-{divisor}"
        training = harness.train_multi30k(model, job.data, "--minutes", f"{peer.seconds / 60 / divisor:.4f}")
        tried[divisor] = {"seconds": training.seconds, "dev_bleu": _tokenised_bleu(model, job.data, "val")}
        return tried[divisor]["dev_bleu"] >= goal

    divisor = LADDER[min(bisect.bisect_left(LADDER, True, key=reaches), len(LADDER) - 1)]
    figures = tried[divisor] | {"test_bleu": _tokenised_bleu(job.out / f"budget-{divisor}", job.data, "test2016")}
    if figures["dev_bleu"] >= goal:
        figures["speedup"] = peer.seconds / figures["seconds"]
    yield "Dragoman", figures


def busy_machine(job: Job) -> Cases:
    """The same steps beside one process that spins, on each number of threads and on the default."""
    sides, rates = split_files(job.data, "train"), {}
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            for name, options in THREAD_COUNTS.items():
                model = job.out / f"model-{len(rates)}"
                command = [*harness.DRAGOMAN, "train", *sides, "--out", model, "--steps", job.count(SPEED_STEPS)]
                run([*command, "--set=d_model=128", "--set=batch_tokens=1500", *options], model.with_suffix(".log"))
                rates[name] = harness.tokens_per_second(model)
        finally:
            busy.kill()
    best_fixed = max(rate for name, rate in rates.items() if "threads" in name)
    for name, rate in rates.items():
        yield name, {"tokens_per_second": rate, "speedup": rate / best_fixed}


def profile(job: Job) -> Cases:
    command = [sys.executable, "-m", "benchmarks.profile_step", job.data]
    step = json.loads(run(command, job.out / "profile.log").stdout)
    shares = {measure: step["shares"][name] for name, measure in PROFILED.items()}
    shares["gemm"] = step["products_share"]
    shares["loss_and_optimizer"] = 1 - sum(share for measure, share in shares.items() if measure != "packing")
    yield "% of a step", {measure: 100 * share for measure, share in shares.items()}


def _test(model: Path, training: Finished, *test_set: Any) -> Figures:
    scores = harness.evaluate(model, *test_set)
    return {
        "test_bleu": scores["bleu"],
        "test_chrf": scores["chrf"],
        "seconds": training.seconds,
        "peak_mb": training.peak_mb,
    }


def _tokenised_bleu(model: Path, corpus: Path, split: str) -> float:
    return harness.evaluate(model, *split_files(corpus, split), *TOKENISED)["bleu"]
