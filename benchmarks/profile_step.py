"""Where the time of a training step goes, for the model that five minutes on Multi30k get. Prints JSON."""

import json
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from benchmarks.process import THREADS
from dragoman.config.settings import parse_overrides
from dragoman.corpus import read_corpus
from dragoman.kernels import builds
from dragoman.kernels.devices import keep_freed_memory, use_threads
from dragoman.text.bpe import BpeTokenizer
from dragoman.training.batches import BatchBuilder
from dragoman.training.budget import Budget
from dragoman.training.dataset import encode_corpus
from dragoman.training.model import new_model
from dragoman.training.plan import make_plan
from dragoman.training.prepare import new_trainer
from dragoman.training.speed import operations_per_second

WARMUP_STEPS, STEPS = 10, 150
# As in csrc/train/profiler.h.
ACTIVITIES = "multiplying", "packing operands", "attention", "residual, dropout and norm"
KERNELS = {
    "the rest of the layers": ("stack", "embedding", "linear", "attention", "add_norm"),
    "the rest of the loss": ("linear_cross_entropy",),
    "the rest of Muon and AdamW": ("muon", "adamw"),
}


def watch(kernel: Callable[..., Any], name: str, seconds: Counter[str]) -> Callable[..., Any]:
    """Charge a kernel's time to `name`, but for what the calling thread spends in the ACTIVITIES."""

    def watched(*arguments: Any) -> Any:
        before, start = builds.kernels().seconds_spent(), time.perf_counter()
        result = kernel(*arguments)
        elapsed, after = time.perf_counter() - start, builds.kernels().seconds_spent()
        parts = {activity: end - begin for activity, begin, end in zip(ACTIVITIES, before, after, strict=True)}
        seconds.update({**parts, name: elapsed - sum(parts.values())})
        return result

    return watched


def main(data: str, *assignments: str) -> None:
    cpu, folder = torch.device("cpu"), Path(data) / "multi30k/tok"
    use_threads(THREADS)
    keep_freed_memory()
    corpus = read_corpus(folder / "train.en", folder / "train.de")
    operations = 300 * operations_per_second(cpu, THREADS)
    plan = make_plan(corpus, Budget(5, "minutes"), operations, parse_overrides(assignments))
    tokenizer = BpeTokenizer.learn(corpus.sources + corpus.targets, plan.model.vocab_size)
    examples = encode_corpus(corpus, tokenizer, plan.training.max_length)
    batches = BatchBuilder(examples, plan.model, plan.training, 1, tokenizer)
    trainer = new_trainer(new_model(plan.model, 1), batches, tokenizer, 1)

    def train(steps: range) -> int:
        tokens = 0
        for number in steps:
            batch = batches.batch(number, 0.5)
            trainer.step(number, batch, 0.5)
            tokens += len(batch.labels)
        return tokens

    train(range(1, WARMUP_STEPS + 1))
    seconds: Counter[str] = Counter()
    for name, functions in KERNELS.items():
        for function in (f for f in dir(builds.kernels()) if f.removesuffix("_backward") in functions):
            setattr(builds.kernels(), function, watch(getattr(builds.kernels(), function), name, seconds))
    start = time.perf_counter()
    tokens = train(range(WARMUP_STEPS + 1, WARMUP_STEPS + STEPS + 1))
    total = time.perf_counter() - start
    shares = {name: spent / total for name, spent in seconds.most_common()}
    shares["Python and PyTorch"] = 1 - sum(shares.values())
    products = shares["multiplying"] + shares["packing operands"]
    print(json.dumps({"tokens_per_second": tokens / total, "products_share": products, "shares": shares}))


if __name__ == "__main__":
    main(*sys.argv[1:])
