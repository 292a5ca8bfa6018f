"""The part for export: how many greedy outputs stay the same in the other engines."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import ours
from benchmarks.job import Job
from benchmarks.pieces import lines_of, write_lines
from benchmarks.pretrained import GERMAN, T5
from benchmarks.process import THREADS, run
from benchmarks.report import Figure

EXPORT = f"""
import json, sys, dragoman
model, to, out, check = sys.argv[1:]
result = dragoman.export(model, to=to, out=out, check=check, langs=("en", "de"), threads={THREADS})
print(json.dumps([result.engine, result.lines, result.same]))
"""


def exports(job: Job) -> Iterator[Figure]:
    captions, trained, imported = job.data / "multi30k" / "raw", job.out / "multi30k", job.out / "t5-small"
    ours.train(trained, captions / "train.en", captions / "train.de", "--minutes", job.minutes(1))
    lines = lines_of(captions / "test2016.en")[: job.steps(1000)]
    yield from _agreement(trained, lines, "ctranslate2", "huggingface", "argos")
    ours.import_model(imported, T5, "--prefix", GERMAN)
    lines = lines_of(job.data / "newstest2014" / "newstest2014.en")[: job.steps(200)]
    yield from _agreement(imported, lines, "ctranslate2", "huggingface")


def _agreement(model: Path, lines: list[str], *targets: str) -> Iterator[Figure]:
    check = write_lines(model.with_suffix(".txt"), lines)
    for target in targets:
        command = [sys.executable, "-c", EXPORT, model, target, model.with_suffix(f".{target}"), check]
        engine, count, same = json.loads(run(command, model.with_suffix(f".{target}.log")).stdout)
        yield Figure(f"{model.name} to {target}: outputs of {count:,} that are the same in {engine}", same)
