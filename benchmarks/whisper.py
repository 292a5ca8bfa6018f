"""Whisper on real speech: its speed beside faster-whisper, and five minutes of fine-tuning."""

import time
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import dragoman
from benchmarks import harness, speech_data
from benchmarks.harness import Cases, Figures, Job
from benchmarks.peers import faster_whisper
from benchmarks.peers.faster_whisper import Transcribe, Way
from benchmarks.process import THREADS, in_subprocess
from benchmarks.speech_data import Row

SIZES = ("tiny", "base")
BEAMS = (1, 5)
ENGLISH = ("en", "en")
BLOCK_WORDS = 20  # the most that the bootstrap draws together, since errors come in runs
RESAMPLES = 10_000


class Heard(NamedTuple):
    seconds: float  # from files to text, once the model is loaded
    blocks: list[tuple[int, int]]  # the errors and the words in each block of the references

    @property
    def wer(self) -> float:
        errors, words = zip(*self.blocks, strict=True)
        return 100 * sum(errors) / sum(words)


def beside_faster_whisper(job: Job) -> Cases:
    splits = in_subprocess(speech_data.prompts, job.data)
    prompts = splits["test"][: job.count(len(splits["test"]))]
    long = [in_subprocess(speech_data.joined, prompts, job.out / "long.wav")]
    for size in SIZES:
        folder, converted = job.out / size, job.out / f"{size}-ctranslate2"
        harness.import_model(folder, f"openai/whisper-{size}")
        in_subprocess(faster_whisper.convert, f"openai/whisper-{size}", converted)
        for name, rows, ways in (
            ("prompts", prompts, faster_whisper.FOR_SHORT),
            ("one long recording", long, faster_whisper.FOR_LONG),
        ):
            ours = in_subprocess(measure, folder, [None], rows, BEAMS)
            theirs = in_subprocess(measure, converted, ways, rows, BEAMS)
            for beam in BEAMS:
                peer = {way: theirs[way, beam] for way in ways}
                yield f"{size}, {name}, beam {beam}", _compare(ours[None, beam], peer)


def _compare(ours: Heard, peer: dict[Way, Heard]) -> Figures:
    """The peer is given its least time and its least word error, though they may come from two of its ways."""
    fastest, best = min(peer, key=lambda way: peer[way].seconds), min(peer.values(), key=lambda heard: heard.wer)
    return {
        "seconds": ours.seconds,
        "peer_seconds": peer[fastest].seconds,
        "speedup": peer[fastest].seconds / ours.seconds,
        "wer": ours.wer,
        "peer_wer": best.wer,
        "gap": paired_bootstrap(ours, best),
        "settings": str(fastest),
    }


def paired_bootstrap(first: Heard, second: Heard) -> str:
    """The first's word error less the second's, and half the width of its 95% confidence interval."""
    import numpy as np

    (errors, words), (other_errors, _) = np.transpose(first.blocks), np.transpose(second.blocks)
    drawn = np.random.default_rng(0).integers(len(words), size=(RESAMPLES, len(words)))
    low, high = np.percentile(100 * (errors - other_errors)[drawn].sum(1) / words[drawn].sum(1), [2.5, 97.5])
    return f"{first.wer - second.wer:+.1f} ± {(high - low) / 2:.1f}"


def measure(
    model: Path, ways: Sequence[Way | None], rows: Sequence[Row], beams: Sequence[int]
) -> dict[tuple[Way | None, int], Heard]:
    """For each way and beam. The way None is Dragoman's."""
    found = {}
    for way, beam in product(ways, beams):
        transcribe = _load(model) if way is None else faster_whisper.load(model, way)
        start = time.perf_counter()
        texts = transcribe([row.path for row in rows], beam)
        found[way, beam] = Heard(time.perf_counter() - start, error_blocks(texts, [row.text for row in rows]))
    return found


def _load(model: Path) -> Transcribe:
    translator = dragoman.load(model, threads=THREADS, langs=ENGLISH).quiet()
    return lambda paths, beam: translator.translate(paths, beam=beam)


def error_blocks(texts: Sequence[str], references: Sequence[str]) -> list[tuple[int, int]]:
    """An inserted word counts against the reference's word before it."""
    import jiwer

    from dragoman.evaluation.transcripts import normalize

    aligned, blocks = jiwer.process_words(normalize(references, "en"), normalize(texts, "en")), []
    for words, chunks in zip(aligned.references, aligned.alignments, strict=True):
        errors = [0] * len(words)
        for chunk in chunks:
            start, end = chunk.ref_start_idx, chunk.ref_end_idx
            if chunk.type == "insert":
                errors[max(start - 1, 0)] += chunk.hyp_end_idx - chunk.hyp_start_idx
            elif chunk.type != "equal":
                errors[start:end] = [count + 1 for count in errors[start:end]]
        parts = (errors[start : start + BLOCK_WORDS] for start in range(0, len(words), BLOCK_WORDS))
        blocks += [(sum(part), len(part)) for part in parts]
    return blocks


def fine_tuning(job: Job) -> Cases:
    splits, base, tuned = in_subprocess(speech_data.prompts, job.data), job.out / "untuned", job.out / "tuned"
    train, dev = (speech_data.write_list(job.out / f"{split}.tsv", splits[split]) for split in ("train", "dev"))
    tests = {
        "prompts": splits["test"],
        "long": [in_subprocess(speech_data.joined, splits["test"], job.out / "long.wav")],
        "librivox": speech_data.librivox(job.data),
    }
    harness.import_model(base, "openai/whisper-tiny")
    run = harness.train(tuned, train, "--dev", dev, "--from", base, "--minutes", job.minutes(5))
    heard = {}
    for name, model in (("Untuned", base), ("`--minutes 5`", tuned)):
        heard[model] = {key: in_subprocess(measure, model, [None], rows, [5])[None, 5] for key, rows in tests.items()}
        yield name, {f"{key}_wer": heard[model][key].wer for key in tests}
        yield name, {"invented": in_subprocess(_invented, model, job.data, job.out)}
    yield "`--minutes 5`", {"peak_mb": run.peak_mb}
    yield "The difference", {f"{key}_wer": paired_bootstrap(heard[tuned][key], heard[base][key]) for key in tests}


def _invented(model: Path, data: Path, out: Path) -> str:
    texts = _load(model)(speech_data.without_speech(data, out), 5)
    return f"{sum(map(bool, texts))} of {len(texts)}"
