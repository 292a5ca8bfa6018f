"""Training from nothing on real corpora: news from Europarl, beside Eole, and help pages from a translation memory."""

import itertools
import math
import random
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks import harness
from benchmarks.copying import copy_accuracy, known_words
from benchmarks.fine_tuning import memory_pairs
from benchmarks.harness import DRAGOMAN, FLOAT32, HELP, Cases, Figures, Job, read_lines, write_lines
from benchmarks.memory import LANGS, held_out_pairs
from benchmarks.peers import eole
from benchmarks.process import in_subprocess, run

Pairs = Sequence[tuple[str, str]]

EOLE_MINUTES = (5, 15)
EOLE_PAIRS = 600_000  # more than it gets through
EOLE_PIECES = 8000  # its softmax is the full one, so each piece costs time
EOLE_SETTING = eole.Setting(batch=1024, rate=0.003, rotary=True, gated=True)

ABLATIONS = {
    "The default": (),
    "The paper's layout": ("positions=sinusoidal",),
    "That layout with an SSRU decoder": ("decoder=ssru",),
    "No made-up names": ("copying=0",),
    "No shared spelling": ("shared_spelling=0",),
    "Pairs at random": ("rare_first=false",),
    "`beta2` 0.98": ("beta2=0.98",),
    "8,000 pieces": ("vocab_size=8000",),
}


def europarl(*budgets: int) -> Callable[[Job], Cases]:
    """The part for these minutes. Training holds out its own dev set, as it would for a user."""

    def measure(job: Job) -> Cases:
        known = in_subprocess(_europarl_words, job.data)
        for minutes in budgets:
            name, model = f"Dragoman, `--minutes {minutes}`", job.out / f"minutes-{minutes}"
            yield name, {"minutes": minutes} | _train(model, *_europarl(job.data), "--minutes", job.minutes(minutes))
            yield name, _scores(model, _news(job, 2013), _news(job, 2014), known)

    return measure


def europarl_eole(job: Job) -> Cases:
    known, test, pieces = in_subprocess(_europarl_words, job.data), _news(job, 2014), job.out / "pieces"
    sample = [job.out / "sample.en", job.out / "sample.fr"]
    in_subprocess(_write_sample, job.data, sample, max(5000, job.count(EOLE_PAIRS)))
    sources = write_lines(job.out / "test.en", (source for source, _ in test))
    in_subprocess(eole.write_pieces, sample, [sources], pieces, EOLE_PIECES)
    budgets = [60 * job.minutes(minutes) for minutes in EOLE_MINUTES]
    checkpoints = eole.checkpoints_at(budgets, job.eole, job.out, EOLE_SETTING, job.count(eole.CHECKPOINT_STEPS))
    for minutes, checkpoint in zip(EOLE_MINUTES, checkpoints, strict=True):
        outputs = eole.translate(job.eole, checkpoint.folder, pieces / sources.name, job.out / f"{minutes}.fr")
        figures = {"minutes": checkpoint.seconds / 60, "steps": checkpoint.step}
        yield f"Eole, after {minutes} minutes", figures | _test_scores(test, outputs, known)


def recipe(job: Job) -> Cases:
    """Each part of the recipe is left out in turn, for the same time."""
    sources, references = map(list, zip(*(dev := _news(job, 2013)), strict=True))
    for number, (name, settings) in enumerate(ABLATIONS.items()):
        model, options = job.out / f"model-{number}", [f"--set={setting}" for setting in settings]
        harness.train(model, *_europarl(job.data), "--minutes", job.minutes(1), *options)
        outputs = _translate(model, dev, "dev")
        scores = {"dev_bleu": harness.bleu(outputs, references), "dev_chrf": harness.chrf(outputs, references)}
        yield name, scores | {"names_copied": copy_accuracy(sources, outputs, references, set())["names_copied"]}


def help_pages(job: Job) -> Cases:
    """The segments that the memory does not have, translated without it."""
    name, model, pairs = "New segments", job.out / "model", in_subprocess(memory_pairs, job.data)
    yield name, _train(model, job.data / HELP / "train.tmx.gz", "--langs", *LANGS, "--minutes", job.minutes(5))
    stored = dict(pairs)
    dev, test = (
        [pair for pair in held_out_pairs(job.data / HELP, split) if pair[0] not in stored] for split in ("dev", "test")
    )
    known = known_words(itertools.chain.from_iterable(pairs))
    yield name, _scores(model, dev[: job.count(len(dev))], test[: job.count(len(test))], known)


def _train(model: Path, *arguments: object) -> Figures:
    first_step = math.inf

    def watch(seconds: float) -> bool:
        nonlocal first_step
        if first_step == math.inf and harness.has_stepped(model):
            first_step = seconds
        return False

    training = harness.train(model, *arguments, stop_when=watch)
    records, shape = harness.read_metrics(model), harness.read_config(model)["model"]
    tenth = max(2, len(records) // 10)
    early, late = map(harness.rate_over, (records[:tenth], records[-tenth:])) if len(records) > 1 else (None, None)
    return {
        "shape": "{encoder_layers} + {decoder_layers} layers of {d_model}, {vocab_size:,} pieces".format(**shape),
        "steps": records[-1]["step"],
        "first_step_seconds": first_step,
        "early_rate": early,
        "late_rate": late,
        "peak_mb": training.peak_mb,
    }


def _scores(model: Path, dev: Pairs, test: Pairs, known: set[str]) -> Figures:
    dev_bleu = harness.bleu(_translate(model, dev, "dev"), [reference for _, reference in dev])
    return {"dev_bleu": dev_bleu} | _test_scores(test, _translate(model, test, "test"), known)


def _translate(model: Path, pairs: Pairs, split: str) -> list[str]:
    sources = write_lines(model.with_suffix(f".{split}.txt"), (source for source, _ in pairs))
    log = model.with_suffix(f".{split}.log")
    run([*DRAGOMAN, "translate", model, sources, "--beam", 5, *FLOAT32], log)
    return read_lines(log.with_suffix(".out"))


def _test_scores(test: Pairs, outputs: list[str], known: set[str]) -> Figures:
    sources, references = map(list, zip(*test, strict=True))
    scores = {"test_bleu": harness.bleu(outputs, references), "test_chrf": harness.chrf(outputs, references)}
    return scores | copy_accuracy(sources, outputs, references, known)


def _europarl(data: Path) -> list[Path]:
    return [data / "europarl" / f"europarl.{language}" for language in ("en", "fr")]


def _news(job: Job, year: int) -> Pairs:
    sides = (read_lines(job.data / "newstest-en-fr" / f"newstest{year}.{language}") for language in ("en", "fr"))
    pairs = list(zip(*sides, strict=True))
    return pairs[: job.count(len(pairs))]


def _europarl_words(data: Path) -> set[str]:
    english, french = _europarl(data)
    with english.open(encoding="utf-8") as sources, french.open(encoding="utf-8") as targets:
        return known_words(itertools.chain(sources, targets))


def _write_sample(data: Path, files: Sequence[Path], count: int) -> None:
    """Shuffled, since Eole shuffles only within a bucket."""
    for side, file in zip(_europarl(data), files, strict=True):
        lines = read_lines(side)
        write_lines(file, random.Random(0).sample(lines, min(count, len(lines))))
