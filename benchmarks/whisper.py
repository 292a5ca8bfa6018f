"""Whisper on real speech: its speed beside faster-whisper, and five minutes of fine-tuning."""

import time
from collections.abc import Sequence
from pathlib import Path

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
TRIAL_PROMPTS = 6  # of the dev set, on which the peer's fastest way with short recordings is found


def beside_faster_whisper(job: Job) -> Cases:
    splits = in_subprocess(speech_data.prompts, job.data)
    prompts = splits["test"][: job.count(len(splits["test"]))]
    long = [in_subprocess(speech_data.joined, prompts, job.out / "long.wav")]
    for size in SIZES:
        ours, theirs = job.out / size, job.out / f"{size}-ctranslate2"
        harness.import_model(ours, f"openai/whisper-{size}")
        in_subprocess(faster_whisper.convert, f"openai/whisper-{size}", theirs)
        trials = {way: _measured(theirs, way, splits["dev"][:TRIAL_PROMPTS], 1) for way in faster_whisper.FOR_SHORT}
        fastest = min(trials, key=lambda way: trials[way][0])
        for name, rows, ways in (
            ("prompts", prompts, [fastest]),
            ("one long recording", long, faster_whisper.FOR_LONG),
        ):
            for beam in BEAMS:
                yield f"{size}, {name}, beam {beam}", _compare(ours, theirs, ways, rows, beam)


def _compare(ours: Path, theirs: Path, ways: Sequence[Way], rows: Sequence[Row], beam: int) -> Figures:
    """The peer is given its least time and its least word error, though they may come from two of its ways."""
    seconds, wer = _measured(ours, None, rows, beam)
    peer = {way: _measured(theirs, way, rows, beam) for way in ways}
    fastest = min(peer, key=lambda way: peer[way][0])
    return {
        "seconds": seconds,
        "peer_seconds": peer[fastest][0],
        "speedup": peer[fastest][0] / seconds,
        "wer": wer,
        "peer_wer": min(errors for _, errors in peer.values()),
        "settings": str(fastest),
    }


def _measured(model: Path, way: Way | None, rows: Sequence[Row], beam: int) -> tuple[float, float]:
    return in_subprocess(measure, model, way, rows, beam)


def measure(model: Path, way: Way | None, rows: Sequence[Row], beam: int) -> tuple[float, float]:
    """The seconds from files to text once the model is loaded, and the word error. Without a `way` it is Dragoman's."""
    transcribe = _load(model) if way is None else faster_whisper.load(model, way)
    start = time.perf_counter()
    texts = transcribe([row.path for row in rows], beam)
    return time.perf_counter() - start, _word_error(texts, rows)


def _load(model: Path) -> Transcribe:
    translator = dragoman.load(model, threads=THREADS, langs=ENGLISH).quiet()
    return lambda paths, beam: translator.translate(paths, beam=beam)


def _word_error(texts: Sequence[str], rows: Sequence[Row]) -> float:
    from dragoman.evaluation.metrics import word_error_rate
    from dragoman.evaluation.transcripts import normalize

    return word_error_rate(normalize(texts, "en"), normalize([row.text for row in rows], "en"))


def fine_tuning(job: Job) -> Cases:
    splits, base, tuned = in_subprocess(speech_data.prompts, job.data), job.out / "untuned", job.out / "tuned"
    train, dev = (speech_data.write_list(job.out / f"{split}.tsv", splits[split]) for split in ("train", "dev"))
    tests = {
        "prompts_wer": splits["test"],
        "long_wer": [in_subprocess(speech_data.joined, splits["test"], job.out / "long.wav")],
        "librivox_wer": speech_data.librivox(job.data),
    }
    harness.import_model(base, "openai/whisper-tiny")
    run = harness.train(tuned, train, "--dev", dev, "--from", base, "--minutes", job.minutes(5))
    for name, model in (("Untuned", base), ("`--minutes 5`", tuned)):
        yield name, {key: _measured(model, None, rows, 5)[1] for key, rows in tests.items()}
        yield name, {"invented": in_subprocess(_invented, model, job.data, job.out)}
    yield "`--minutes 5`", {"peak_mb": run.peak_mb}


def _invented(model: Path, data: Path, out: Path) -> str:
    texts = _load(model)(speech_data.without_speech(data, out), 5)
    return f"{sum(map(bool, texts))} of {len(texts)}"
