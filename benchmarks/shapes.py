"""Tokens a second, a side, for models of several shapes on Europarl, beside what the plan expects. Prints JSON lines.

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
from dragoman.config.settings import TrainingSettings
from dragoman.corpus import Corpus
from dragoman.kernels.devices import keep_freed_memory, use_threads
from dragoman.text.bpe import BpeTokenizer
from dragoman.training.batches import BatchBuilder
from dragoman.training.budget import Budget
from dragoman.training.cost import time_per_token
from dragoman.training.dataset import Examples, encode_corpus
from dragoman.training.model import new_model
from dragoman.training.plan import make_plan
from dragoman.training.prepare import new_trainer
from dragoman.training.speed import operations_per_second
from dragoman.training.spelling import SHARED_EVERY

STRIDE, ROUNDS = 40, 3  # of the corpus's lines; of turns, of which the first is not counted
NAMES = "d_model", "encoder_layers", "decoder_layers", "vocab_size", "batch_tokens"
SHAPES = (
    (64, 2, 1, 4000, 500),
    (96, 2, 2, 4000, 1000),
    (128, 3, 2, 4000, 4000),
    (128, 3, 2, 32_000, 4000),
    (128, 3, 2, 32_000, 1500),
    (192, 4, 2, 4000, 2000),
    (192, 4, 2, 32_000, 5000),
    (256, 4, 2, 32_000, 8000),
    (256, 4, 2, 32_000, 1500),
    (384, 6, 3, 32_000, 4000),
)


@functools.cache
def sample_of(folder: Path) -> Corpus:
    sides = []
    for name in ("europarl.en", "europarl.fr"):
        with (folder / name).open(encoding="utf-8", newline="\n") as file:
            sides.append([line.strip() for line in itertools.islice(file, 0, None, STRIDE)])
    return Corpus(*sides)


@functools.cache
def encoded(folder: Path, pieces: int) -> tuple[BpeTokenizer, Examples]:
    corpus = sample_of(folder)
    tokenizer = BpeTokenizer.learn(corpus.sources + corpus.targets, pieces)
    return tokenizer, encode_corpus(corpus, tokenizer, TrainingSettings().max_length)


class Run:
    """With the default layout and recipe."""

    def __init__(self, folder: Path, shape: dict[str, int]) -> None:
        plan = make_plan(sample_of(folder), Budget(1, "epochs"), None, shape)
        tokenizer, examples = encoded(folder, plan.model.vocab_size)
        self.batches = BatchBuilder(examples, plan.model, plan.training, 1, tokenizer)
        self.trainer = new_trainer(new_model(plan.model, 1), self.batches, tokenizer, 1)
        self.cost = time_per_token(plan.model, vars(plan.training), plan.training.batch_tokens)
        self.name, self.rates = shape, []

    def take_turn(self, turn: int) -> None:
        start, tokens = time.perf_counter(), 0
        for number in range(turn * SHARED_EVERY + 1, (turn + 1) * SHARED_EVERY + 1):
            batch = self.batches.batch(number, 0.5)
            self.trainer.step(number, batch, 0.5)
            tokens += len(batch.source.values) + len(batch.labels)
        self.rates.append(tokens / 2 / (time.perf_counter() - start))


def main(data: str) -> None:
    use_threads(THREADS)
    keep_freed_memory()
    runs = [Run(Path(data) / "europarl", dict(zip(NAMES, shape, strict=True))) for shape in SHAPES]
    trials = []
    for turn in range(ROUNDS):
        trials.append(operations_per_second(torch.device("cpu"), THREADS))
        for run in runs:
            run.take_turn(turn)
    print(json.dumps({"trials": [float(f"{trial:.3g}") for trial in trials]}))
    for run in runs:
        rates = {"measured": median(run.rates[1:]), "expected": median(trials) / run.cost}
        print(json.dumps(run.name | {name: round(rate) for name, rate in rates.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
