"""Marian, from the package pymarian: its decoder, and its trainer on the pieces and in the shape of peers/eole.py."""

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

from benchmarks.harness import Figures, read_lines
from benchmarks.peers import eole
from benchmarks.process import KEEP_FREED_MEMORY, THREADS, run

COMMAND = (sys.executable, "-c", "import sys, _pymarian; _pymarian.main(sys.argv[1:])")

# In "Up. 40 : Sen. 4,160 : Cost 6.1 * 35,000 @ 1,750 after 70,000 : Time 4.10s" are the labels and the seconds since
# the report before.
REPORT = re.compile(r"Cost \S+ \* ([\d,]+) @ .*? Time ([\d.]+)s")


def load(files: Path, threads: int, batch: int) -> Callable[[list[str], int], list[str]]:
    """Greedy search in int8 with the shortlist, and with no softmax, as the makers of Firefox's models decode."""
    import _pymarian

    options = (
        f"--models {files}/intgemm8.bin --vocabs {files}/vocab.spm {files}/vocab.spm --shortlist {files}/lex.bin 0 "
        f"--beam-size 1 --skip-cost --max-length-factor 2 --cpu-threads {threads} --workspace 128 --quiet "
        f"--mini-batch {batch} --maxi-batch 1000 --maxi-batch-sort src"
    )
    translator = _pymarian.Translator(options)
    return lambda texts, beam: translator.translate(texts)


def speed(pieces: Path, folder: Path, steps: int, batch: int) -> Figures:
    """`batch` is in target tokens. The first report is left out, as it includes start-up."""
    folder.mkdir()
    vocabulary, log, shape = folder / "vocab.json", folder / "train.log", eole.SHAPE
    names = ["</s>", "<unk>", *(line.split("\t")[0] for line in read_lines(pieces / eole.VOCABULARY))]
    vocabulary.write_text(json.dumps({name: n for n, name in enumerate(names)}, ensure_ascii=False), encoding="utf-8")
    report_steps = max(1, steps // 5)
    options = {
        "model": folder / "model.npz",
        "type": "transformer",
        "dim-emb": shape["d_model"],
        "transformer-dim-ffn": shape["d_ff"],
        "transformer-heads": shape["heads"],
        "transformer-ffn-activation": "relu",
        "enc-depth": shape["encoder_layers"],
        "dec-depth": shape["decoder_layers"],
        "label-smoothing": 0.1,
        "clip-norm": 0,
        "learn-rate": 0.001,
        "mini-batch-words": batch,
        "maxi-batch": 100,  # batches, which are sorted by length so that they need little padding
        "max-length": 256,
        "after": f"{steps}u",
        "disp-freq": report_steps,
        "cpu-threads": THREADS,
        "workspace": 256,
        "seed": 1,
    }
    files = "--train-sets", *(pieces / name for name in eole.SIDES), "--vocabs", vocabulary, vocabulary
    words = [word for name, value in options.items() for word in (f"--{name}", value)]
    command = [*COMMAND, "train", *files, *words, "--tied-embeddings-all", "--sync-sgd", "--shuffle-in-ram"]
    # Each of its threads has a copy of the model, so its BLAS must not start more.
    training = run(command, log, environment=KEEP_FREED_MEMORY | {"OMP_NUM_THREADS": "1"})
    reports = REPORT.findall(log.read_text(encoding="utf-8"))[1:]
    labels, seconds = [int(count.replace(",", "")) for count, _ in reports], [float(time) for _, time in reports]
    return {
        "tokens_per_second": sum(labels) / sum(seconds),
        "batch": fmean(labels) / report_steps,
        "peak_mb": training.peak_mb,
    }
