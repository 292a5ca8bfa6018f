"""Target tokens a second for models of several shapes on Europarl, beside what the plan expects. Prints JSON lines.

The constants of training/cost.py are fitted to these. The shapes take their steps in turn, so that all of them meet
the same load on the machine.
"""

import functools
import itertools
import json
import sys
import time
from pathlib import Path
from statistics import median

import torch

from benchmarks.process import THREADS
from dragoman.config.settings import ModelSettings, TrainingSettings
from dragoman.corpus import Corpus
from dragoman.kernels.devices import keep_freed_memory, use_threads
from dragoman.text.bpe import BpeTokenizer
from dragoman.training.batches import BatchBuilder
from dragoman.training.cost import time_per_token
from dragoman.training.dataset import Examples, encode_corpus
from dragoman.training.model import initialise_output, new_model
from dragoman.training.speed import operations_per_second
from dragoman.training.trainer import Trainer

STRIDE, ROUNDS = 80, 6  # of the corpus's lines; of steps, of which the first is not counted
NAMES = "d_model", "d_ff", "encoder_layers", "decoder_layers", "vocab_size"
SHAPES = (
    # as in NAMES, and the batch
    ((64, 128, 2, 1, 4000), 500),
    ((96, 192, 2, 2, 4000), 1000),
    ((128, 256, 3, 2, 4000), 4000),
    ((128, 256, 3, 2, 16_000), 4000),
    ((128, 256, 3, 2, 16_000), 1500),
    ((128, 512, 6, 1, 16_000), 4000),
    ((192, 384, 4, 2, 16_000), 4000),
    ((192, 768, 6, 2, 16_000), 4000),
    ((256, 512, 4, 2, 16_000), 4000),
    ((256, 512, 4, 2, 16_000), 1500),
    ((384, 768, 6, 2, 16_000), 4000),
)


@functools.cache
def examples_in(folder: Path, pieces: int) -> Examples:
    sides = []
    for name in ("train.en", "train.fr"):
        with (folder / name).open(encoding="utf-8", newline="\n") as file:
            sides.append([line.strip() for line in itertools.islice(file, 0, None, STRIDE)])
    tokenizer = BpeTokenizer.learn(sides[0] + sides[1], pieces)
    return encode_corpus(Corpus(*sides), tokenizer, TrainingSettings().max_length)


class Run:
    def __init__(self, folder: Path, shape: dict[str, int], batch: int) -> None:
        settings = ModelSettings(**shape, heads=max(4, shape["d_model"] // 32), dropout=0)
        recipe, model = TrainingSettings(batch_tokens=batch), new_model(settings, 1)
        self.batches = BatchBuilder(examples_in(folder, settings.vocab_size), settings, recipe, 1)
        initialise_output(model, self.batches.label_counts())
        self.trainer, self.cost = Trainer(model, recipe, 1), time_per_token(settings, batch=batch)
        self.name, self.rates = shape | {"batch_tokens": batch}, []

    def step(self, number: int) -> None:
        start = time.perf_counter()
        batch = self.batches.batch(number, 0.5)
        self.trainer.step(number, batch, 0.5)
        self.rates.append(len(batch.labels) / (time.perf_counter() - start))


def main(data: str) -> None:
    use_threads(THREADS)
    keep_freed_memory()
    runs = [Run(Path(data) / "europarl", dict(zip(NAMES, shape, strict=True)), batch) for shape, batch in SHAPES]
    trials = []
    for number in range(1, ROUNDS + 1):
        trials.append(operations_per_second(torch.device("cpu"), THREADS))
        for run in runs:
            run.step(number)
    print(json.dumps({"trials": [float(f"{trial:.3g}") for trial in trials]}))
    for run in runs:
        rates = {"measured": median(run.rates[1:]), "expected": median(trials) / run.cost}
        print(json.dumps(run.name | {name: round(rate) for name, rate in rates.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
