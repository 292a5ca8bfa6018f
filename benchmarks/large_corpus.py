"""A generated corpus of WMT's size: the wait for training, the peak memory, and the rate of the paper's recipe.

`python -m benchmarks.large_corpus FOLDER PAIRS` only writes the corpus, as train.src and train.tgt.
"""

import math
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import ours
from benchmarks.job import Job
from benchmarks.process import run
from benchmarks.report import Figure

SIZES = (500_000, 5_000_000)
STEPS = 5000  # a budget in steps has every pair tokenised
SECONDS_OF_TRAINING = 30
RECIPE, RECIPE_PAIRS, RECIPE_STEPS = Path(__file__).parents[1] / "recipes" / "wmt14-base.toml", 100_000, 3
WORDS = 2_000_000  # different ones a side, by Zipf's law
MEAN_LENGTH = 25  # words
LETTERS = (("tnsrhldcmfpgwbvk", "eaoiuy"), ("nrstdhlgcmbfwkzß", "eiauoäüö"))
"""Each side's consonants and vowels, the commonest first."""


def generate(folder: Path, pairs: int) -> None:
    """Word n of one language translates word n of the other. Some sentences have commas, numbers and quotes."""
    import numpy as np  # in a process of its own, since a child's peak memory starts from its parent's

    random = np.random.default_rng(0)

    def zipf(size: int, shift: float) -> Callable[[int], np.ndarray]:
        """Draws of rank r with a chance that falls as (r + shift) ** -1.15."""
        low, high = shift**-0.15, (size + shift) ** -0.15
        return lambda count: (random.uniform(high, low, count) ** (-1 / 0.15) - shift).astype(int).clip(0, size - 1)

    def lexicon(consonants: str, vowels: str) -> np.ndarray:
        """The rarer a word, the longer."""
        syllables = [c + v + end for end in ("", *consonants) for v in vowels for c in consonants]
        sizes = (np.log(np.arange(WORDS) + 10) / 3.3 + random.random(WORDS)).astype(int).clip(1)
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
            lengths = 1 + random.gamma(3, (MEAN_LENGTH - 0.5) / 3, min(20_000, pairs - start)).astype(int)
            ranks, ends = draw(lengths.sum()), lengths.cumsum().tolist()
            for file, words in zip((source, target), lexicons, strict=True):
                text = words[ranks].tolist()
                lines = (" ".join(text[a:b]) for a, b in zip([0, *ends], ends, strict=False))
                file.write("".join(f"{line[0].upper()}{line[1:]}.\n" for line in lines).encode())


def large_corpus(job: Job) -> Iterator[Figure]:
    waits = []
    for pairs in (max(1000, round(size * job.fraction)) for size in SIZES):
        folder, model = job.out / "generated", job.out / f"model-{pairs}"
        try:
            run([sys.executable, "-m", "benchmarks.large_corpus", folder, pairs], job.out / "generate.log")
            for name, resumed in (("afresh", False), ("resumed", True)):
                seconds, peak_mb = _start(job, folder, model, resumed)
                waits.append(seconds)
                yield Figure(f"Generated, {pairs:,} pairs, {name}: seconds until training begins", seconds)
                yield Figure(f"Generated, {pairs:,} pairs, {name}: peak memory, MB", peak_mb)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    yield Figure("Generated, ten times the pairs: times that wait", waits[2] / waits[0])


def wmt14_rate(job: Job) -> Iterator[Figure]:
    """A few steps of the paper's recipe, on generated text."""
    folder, model = job.out / "generated", job.out / "model"
    run([sys.executable, "-m", "benchmarks.large_corpus", folder, RECIPE_PAIRS], job.out / "generate.log")
    options = "--config", RECIPE, "--steps", RECIPE_STEPS, "--set", "validations=1"
    training = ours.train(model, folder / "train.src", folder / "train.tgt", *options)
    rate = ours.speed(model)
    yield Figure("The WMT14 recipe: target tokens a second", rate)
    yield Figure("The WMT14 recipe: days for 100,000 steps of 25,000", 2.5e9 / rate / 86_400)
    yield Figure("The WMT14 recipe: peak memory, MB", training.peak_mb)


def _start(job: Job, folder: Path, model: Path, resumed: bool) -> tuple[float, float]:
    """Seconds until a run says that it is training, and its peak memory when stopped a while later."""
    log, first_step = model.with_suffix(".resumed.log" if resumed else ".log"), math.inf

    def long_enough(seconds: float) -> bool:
        nonlocal first_step
        if first_step == math.inf and b"\nTraining for " in log.read_bytes():
            first_step = seconds
        return seconds > first_step + SECONDS_OF_TRAINING * job.fraction

    command = [*ours.DRAGOMAN, "train", folder / "train.src", folder / "train.tgt", "--out", model, "--steps", STEPS]
    cache = {"DRAGOMAN_CACHE": str(folder / "cache")}
    finished = run([*command, *["--resume"] * resumed], log, environment=cache, stop_when=long_enough)
    return first_step, finished.peak_mb


if __name__ == "__main__":
    generate(Path(sys.argv[1]), int(sys.argv[2]))
