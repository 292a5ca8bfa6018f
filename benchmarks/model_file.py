"""The model file: its size, start-up, memory and quality, beside its folder and CTranslate2 in int8."""

import compileall
import sys
from pathlib import Path
from statistics import median

import dragoman
from benchmarks import harness, inference
from benchmarks.harness import DRAGOMAN, FLOAT32, T5, TO_GERMAN, Cases, Job, read_lines, split_files, write_lines
from benchmarks.peers import ctranslate2
from benchmarks.process import THREADS, in_subprocess, run_small


def t5_small(job: Job) -> Cases:
    folder, file, peer = (job.out / name for name in ("t5", "t5.dragoman", "t5.ct2"))
    log, count = job.out / "command.log", job.count(300)
    sources, references = (read_lines(path)[:count] for path in split_files(job.data, "newstest2014"))
    harness.import_model(folder, T5, "--prefix", TO_GERMAN, "--langs", "en", "de")
    exporting = run_small([*DRAGOMAN, "export", folder, "--to", "dragoman", "--out", file], log)
    one, sample = write_lines(job.out / "one.txt", sources[:1]), write_lines(job.out / "sample.txt", sources)
    in_subprocess(inference.export_t5, folder)
    compileall.compile_dir(dragoman.__path__[0], quiet=2)  # as pip has done for the peer, but not when editable

    def ours(model: Path, *options: object) -> list[object]:
        return [*DRAGOMAN, "translate", model, "--beam", 1, "--threads", THREADS, *options]

    theirs = [sys.executable, "-m", ctranslate2.__name__, "translate", peer, TO_GERMAN, 1, 1, THREADS]
    cases = {
        "The folder, in float32": (folder, ours(folder, "--verbatim", *FLOAT32)),
        "The folder, in int8": (folder, ours(folder, "--verbatim")),
        "The file": (file, ours(file, "--verbatim")),
        "The file, without `--verbatim`": (file, ours(file)),
        "CTranslate2, stored in int8": (peer, theirs),
    }
    turns = [[run_small([*command, one], log) for _, command in cases.values()] for _ in range(job.count(5))]
    outputs = {name: run_small([*command, sample], log).stdout.splitlines() for name, (_, command) in cases.items()}
    for (name, (model, _)), runs in zip(cases.items(), zip(*turns, strict=True), strict=True):
        same = sum(a == b for a, b in zip(outputs[name], outputs["The folder, in int8"], strict=True))
        yield (
            name,
            {
                "megabytes": sum(path.stat().st_size for path in [*model.glob("*")] or [model]) / 1e6,
                "one_line_seconds": median(done.seconds for done in runs),
                "one_line_mb": max(done.peak_mb for done in runs),
                "test_bleu": harness.bleu(outputs[name], references),
                "same": 100 * same / count,
            },
        )
    yield "The file", {"export_seconds": exporting.seconds, "export_mb": exporting.peak_mb}
