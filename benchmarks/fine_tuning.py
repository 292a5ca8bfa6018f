"""Fine-tuning on a translation memory: t5-small beside Seq2SeqTrainer and PEFT, and a large model's memory."""

import json
import logging
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import dragoman
from benchmarks import harness
from benchmarks.harness import HELP, T5, TO_GERMAN, Cases, Figures, Job, bleu, read_lines, write_lines
from benchmarks.memory import LANGS, held_out_pairs
from benchmarks.process import KEEP_FREED_MEMORY, THREADS, in_subprocess, run
from benchmarks.results import current_commit, read_published

MINUTES, LARGE_STEPS = 5, 8


def dragoman_defaults(job: Job) -> Cases:
    base, tuned = job.out / "t5-small", job.out / "tuned"
    harness.import_model(base, T5, "--prefix", TO_GERMAN, "--langs", *LANGS)
    corpus = job.data / HELP / "train.tmx.gz"
    training = harness.train(tuned, corpus, "--langs", *LANGS, "--from", base, "--minutes", job.minutes(MINUTES))
    last = harness.read_metrics(tuned)[-1]
    figures = {"tokens_per_second": harness.tokens_per_second(tuned), "tokens": last["tokens"]}
    figures |= {"seconds": training.seconds, "train_seconds": last["train_seconds"], "peak_mb": training.peak_mb}
    yield "Untuned", in_subprocess(scores, base, job)
    yield "Dragoman", figures | in_subprocess(scores, tuned, job)


def peer(name: str, method: str) -> Callable[[Job], Cases]:
    """The part for one of the `RECIPES` of peers/transformers.py. Dragoman imports its model to score it."""

    def measure(job: Job) -> Cases:
        pairs, theirs, imported = job.out / "pairs.jsonl", job.out / "theirs", job.out / "imported"
        write_lines(pairs, map(json.dumps, in_subprocess(memory_pairs, job.data)))
        seconds = 60 * job.minutes(MINUTES)
        command = [sys.executable, "-m", "benchmarks.peers.transformers", method, pairs, seconds, theirs]
        training = run(command, theirs.with_suffix(".log"), environment=KEEP_FREED_MEMORY)
        figures = json.loads(training.stdout.splitlines()[-1])
        if ours := _our_speed(job):
            figures["speedup"] = ours / figures["tokens_per_second"]
        yield name, figures | {"seconds": training.seconds, "peak_mb": training.peak_mb}
        harness.import_model(imported, str(theirs), "--prefix", TO_GERMAN, "--langs", *LANGS)
        yield name, in_subprocess(scores, imported, job)

    return measure


def _our_speed(job: Job) -> float | None:
    """From the part `tuning`, if it ran in the same command or was published from the same commit."""
    if (tuned := job.out.parent / "tuning" / "tuned").exists():
        return harness.tokens_per_second(tuned)
    published = read_published().get("tuning")
    is_current = published and published.commit == current_commit()
    return published.cases["Dragoman"]["tokens_per_second"] if is_current else None


def memory_pairs(data: Path) -> list[tuple[str, str]]:
    from dragoman.corpus import read_corpus

    corpus = read_corpus(data / HELP / "train.tmx.gz", langs=LANGS)
    return list(zip(corpus.sources, corpus.targets, strict=True))


def scores(folder: Path, job: Job) -> Figures:
    """In int8, as `dragoman translate` runs. The test segments get the model's own beam, and the rest greedy search."""
    logging.disable(logging.WARNING)
    model, known = dragoman.load(folder, threads=THREADS), dict(memory_pairs(job.data))
    dev, test = ([p for p in held_out_pairs(job.data / HELP, split) if p[0] not in known] for split in ("dev", "test"))

    def score(pairs: list[tuple[str, str]], beam: int | None) -> float:
        sources, targets = zip(*pairs[: job.count(len(pairs))], strict=True)
        return bleu(model.translate(sources, beam=beam), targets)

    return {
        "dev_bleu": score(dev, 1),
        "new_bleu": score(test, None),
        "news_bleu": score(list(zip(*_news(job.data), strict=True)), 1),
    }


def large_model(job: Job) -> Cases:
    """Its weights are random, so the memory and the speed are real, and the translations are not."""
    theirs, base, tuned = job.out / "theirs", job.out / "nllb", job.out / "tuned"
    in_subprocess(_save_nllb_shape, theirs, job.data)
    harness.import_model(base, str(theirs), "--langs", *LANGS)
    shutil.rmtree(theirs)
    budget = "--steps", job.count(LARGE_STEPS), "--set=validations=1"
    corpus = job.data / HELP / "train.tmx.gz"
    training = harness.train(tuned, corpus, "--langs", *LANGS, "--from", base, *budget)
    figures = {"tokens_per_second": harness.tokens_per_second(tuned), "peak_mb": training.peak_mb}
    sizes = {f"{name}_mb": (tuned / f"{name}.safetensors").stat().st_size / 1e6 for name in ("model", "checkpoint")}
    yield "NLLB-600M's shape", figures | sizes


def _save_nllb_shape(folder: Path, data: Path) -> None:
    """With pieces that were learnt from news, so that the memory brings new letters."""
    from benchmarks.multilingual_models import PUBLISHED_ROWS, PUBLISHED_SHAPE, save_random

    save_random(
        "nllb", folder, [line for side in _news(data) for line in side], 8000, PUBLISHED_SHAPE, PUBLISHED_ROWS["nllb"]
    )


def _news(data: Path) -> list[list[str]]:
    return [read_lines(data / "newstest2014" / f"newstest2014.{language}") for language in LANGS]
