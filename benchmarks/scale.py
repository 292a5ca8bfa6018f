"""Large corpora: the wait until training begins, the peak memory, and the throughput of the paper's WMT14 recipe."""

import math
import random
import shutil
from collections.abc import Callable
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import Cases, Job, read_lines, write_lines
from benchmarks.process import THREADS, in_subprocess, run

SIZES = (500_000, 5_000_000)
STEPS = 5000  # a budget in steps has every pair tokenised
SECONDS_OF_TRAINING = 30
RECIPE, RECIPE_PAIRS, RECIPE_STEPS = Path(__file__).parents[1] / "recipes" / "wmt14-base.toml", 100_000, 3
WORDS = 2_000_000  # different ones a side, by Zipf's law
MEAN_LENGTH = 25  # words
LETTERS = (("tnsrhldcmfpgwbvk", "eaoiuy"), ("nrstdhlgcmbfwkzß", "eiauoäüö"))
"""Each side's consonants and vowels, the commonest first."""


def tatoeba(job: Job) -> Cases:
    whole = job.data / "fra.txt"
    lines = read_lines(whole)
    sample = sorted(random.Random(1).sample(range(len(lines)), len(lines) // 10))
    tenth = write_lines(job.out / "tenth.txt", (lines[index] for index in sample))
    for corpus, pairs in ((tenth, len(sample)), (whole, len(lines))):
        model = job.out / f"model-{pairs}"
        seconds, peak_mb = _start(model, [corpus, "--minutes", 5], harness.has_stepped, 15 * job.fraction)
        yield f"Tatoeba, English to French, {pairs:,} pairs", {"seconds": seconds, "peak_mb": peak_mb}


def generated(job: Job) -> Cases:
    for size in SIZES:
        pairs = max(1000, job.count(size))
        folder, model, name = job.out / "generated", job.out / f"model-{size}", f"Generated, {pairs:,} pairs"
        options = [folder / "train.src", folder / "train.tgt", "--steps", STEPS]
        linger, cache = SECONDS_OF_TRAINING * job.fraction, {"DRAGOMAN_CACHE": str(folder / "cache")}
        try:
            in_subprocess(generate, folder, pairs)
            seconds, peak_mb = _start(model, options, _says_training, linger, cache)
            yield name, {"seconds": seconds, "peak_mb": peak_mb}
            seconds, _ = _start(model, [*options, "--resume"], _says_training, linger, cache)
            yield name, {"resumed_seconds": seconds}
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def wmt14_recipe(job: Job) -> Cases:
    """A few steps of the paper's recipe, on generated text."""
    folder, model = job.out / "generated", job.out / "model"
    in_subprocess(generate, folder, RECIPE_PAIRS)
    options = "--config", RECIPE, "--steps", RECIPE_STEPS, "--set", "validations=1"
    training = harness.train(model, folder / "train.src", folder / "train.tgt", *options)
    yield (
        "Transformer base",
        {"tokens_per_second": harness.tokens_per_second(model), "peak_gb": training.peak_mb / 1000},
    )


def _start(
    model: Path,
    options: list[object],
    has_begun: Callable[[Path], bool],
    linger: float,
    environment: dict[str, str] | None = None,
) -> tuple[float, float]:
    """The seconds until a run has begun, and its peak memory when it is stopped `linger` seconds later."""
    begun = math.inf

    def long_enough(seconds: float) -> bool:
        nonlocal begun
        if begun == math.inf and has_begun(model):
            begun = seconds
        return seconds > begun + linger

    command = [*harness.DRAGOMAN, "train", *options, "--out", model, "--threads", THREADS]
    finished = run(command, model.with_suffix(".log"), environment=environment, stop_when=long_enough)
    return begun, finished.peak_mb


def _says_training(model: Path) -> bool:
    return b"\nTraining for " in model.with_suffix(".log").read_bytes()


def generate(folder: Path, pairs: int) -> None:
    """Word n of one language translates word n of the other. Some sentences have commas, numbers and quotes."""
    import numpy as np

    rng = np.random.default_rng(0)

    def zipf(size: int, shift: float) -> Callable[[int], np.ndarray]:
        """Draws of rank r with a chance that falls as (r + shift) ** -1.15."""
        low, high = shift**-0.15, (size + shift) ** -0.15
        return lambda count: (rng.uniform(high, low, count) ** (-1 / 0.15) - shift).astype(int).clip(0, size - 1)

    def lexicon(consonants: str, vowels: str) -> np.ndarray:
        """The rarer a word, the longer."""
        syllables = [c + v + end for end in ("", *consonants) for v in vowels for c in consonants]
        sizes = (np.log(np.arange(WORDS) + 10) / 3.3 + rng.random(WORDS)).astype(int).clip(1)
        drawn = np.array(syllables, object)[zipf(len(syllables), 40)(sizes.sum())]
        words = np.add.reduceat(drawn, sizes.cumsum() - sizes)
        words[7::9] += ","
        words[40::97] = [str(number) for number in range(len(words[40::97]))]
        words[60::301] = '"' + words[60::301] + '"'
        return words

    lexicons, draw = [lexicon(*letters) for letters in LETTERS], zipf(WORDS, 3)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "train.src").open("wb") as source, (folder / "train.tgt").open("wb") as target:
        for start in range(0, pairs, 20_000):
            lengths = 1 + rng.gamma(3, (MEAN_LENGTH - 0.5) / 3, min(20_000, pairs - start)).astype(int)
            ranks, ends = draw(lengths.sum()), lengths.cumsum().tolist()
            for file, words in zip((source, target), lexicons, strict=True):
                text = words[ranks].tolist()
                lines = (" ".join(text[a:b]) for a, b in zip([0, *ends], ends, strict=False))
                file.write("".join(f"{line[0].upper()}{line[1:]}.\n" for line in lines).encode())
