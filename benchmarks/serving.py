"""The part for the server: beside CTranslate2 in int8 behind a plain FastAPI route, on loopback."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import inference, ours
from benchmarks.contestant import Contestant
from benchmarks.job import Job
from benchmarks.multi30k import reuse_or_train
from benchmarks.pieces import lines_of
from benchmarks.process import THREADS, CommandError, run
from benchmarks.report import Figure
from benchmarks.serving_load import Tally, load

CLIENTS = 32
BEAM = 5  # the model's own, which the server uses
SECONDS = 120
ROUNDS, ROUND_SECONDS = 6, 5
DOCUMENT_LINES = 3000

Pairs = list[tuple[str, str]]


class Server(NamedTuple):
    port: int
    pid: int

    def resident_mb(self) -> float:
        return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def against_fastapi(job: Job) -> Iterator[Figure]:
    model = job.out / "model"
    reuse_or_train(job, "multi30k/model", job.data, model, 5)
    sources = lines_of(job.data / "test2016.en")[: max(2 * CLIENTS, job.steps(1000))]
    document = "\n".join(lines_of(job.data / "train.en")[: job.steps(DOCUMENT_LINES)])
    with Contestant("ours", model, threads=THREADS) as library:
        *pairs, long = zip([*sources, document], library.run([sources, [document]], BEAM)["outputs"], strict=True)
    command = [*ours.DRAGOMAN, "serve", model, "--langs", "en", "de", "--port", 0, "--threads", THREADS]
    with _serving(command, job.out / "serve.log") as server:
        yield from _soak(job, server, pairs)
        yield from _beside_a_document(job, server, pairs, long)
        yield from _race(job, server, pairs, model)


def _soak(job: Job, server: Server, pairs: Pairs) -> Iterator[Figure]:
    title, seconds, memory = f"{CLIENTS} clients for {SECONDS * job.fraction:g} seconds", SECONDS * job.fraction, []
    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(load, server.port, pairs, CLIENTS, seconds)
        for _ in range(12):
            time.sleep(seconds / 12)
            memory.append(server.resident_mb())
    tally = loading.result()
    yield Figure(f"{title}: right answers", len(tally.latencies))
    yield Figure(f"{title}: failed requests", tally.failed)
    yield Figure(f"{title}: answers that differ from the library's", tally.wrong)
    for when, megabytes in (("after a twelfth", memory[0]), ("halfway", memory[5]), ("at the end", memory[-1])):
        yield Figure(f"{title}: resident MB {when}", megabytes)


def _beside_a_document(job: Job, server: Server, pairs: Pairs, long: tuple[str, str]) -> Iterator[Figure]:
    """One client sends the document again and again, while another sends sentences."""
    seconds = ROUND_SECONDS * job.fraction
    alone = load(server.port, [long], 1, 0)
    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(load, server.port, [long], 1, 2 * seconds)
        short = load(server.port, pairs, 1, 2 * seconds)
    title, documents = f"A text of {len(long[0]):,} characters", loading.result()
    yield Figure(f"{title}: milliseconds alone", alone.milliseconds(50))
    yield Figure(f"{title}: milliseconds beside one client with sentences", documents.milliseconds(50))
    for percentile in (50, 99):
        yield Figure(f"{title}: that client's p{percentile}, milliseconds", short.milliseconds(percentile))
    total = alone + documents + short
    yield Figure(f"{title}: failed or wrong answers to either", total.failed + total.wrong)


def _race(job: Job, server: Server, pairs: Pairs, model: Path) -> Iterator[Figure]:
    exported, sources, seconds = model.with_suffix(".ct2"), [text for text, _ in pairs], ROUND_SECONDS * job.fraction
    run([sys.executable, "-c", inference.EXPORT, model, exported, model.with_suffix(".hf")], job.out / "export.log")
    case = inference.Case(model, "", BEAM, [], [], "none", [], 0, ROUNDS)
    switches = inference.tuned(case, exported, [[text] for text in sources[:100]], BEAM, None)["environment"]
    with Contestant("ctranslate2", exported, switches, prefix="", inter=1, intra=1, batch=1) as library:
        theirs = list(zip(sources, library.run([[text] for text in sources], BEAM)["outputs"], strict=True))

    def peer(threads: dict[str, int]) -> Any:
        command = [sys.executable, "-m", "benchmarks.serving_peer", exported, BEAM, threads["inter"], threads["intra"]]
        return _serving(command, job.out / "peer.log", switches)

    def rate(threads: dict[str, int]) -> float:
        with peer(threads) as trial:
            load(trial.port, theirs, CLIENTS, seconds / 5)
            return load(trial.port, theirs, CLIENTS, seconds).rate

    best = max([*inference.THREADINGS, {"inter": 2 * THREADS, "intra": 1}], key=rate)
    with peer(best) as other:
        load(other.port, theirs, CLIENTS, seconds / 5)
        for clients, rounds in ((CLIENTS, ROUNDS), (1, 2)):
            title, us, them = f"{clients} at a time", Tally(), Tally()
            for _ in range(rounds):
                us += load(server.port, pairs, clients, seconds)
                them += load(other.port, theirs, clients, seconds)
            yield Figure(f"{title}: requests a second (peer: {best | switches})", us.rate, them.rate)
            yield Figure(f"{title}: times the peer's requests a second", us.rate / them.rate)
            for percentile in (50, 99):
                yield Figure(f"{title}: p{percentile}, milliseconds", *(t.milliseconds(percentile) for t in (us, them)))
            yield Figure(f"{title}: failed or wrong answers", us.failed + us.wrong, them.failed + them.wrong)
        yield Figure("Resident MB after the race", server.resident_mb(), other.resident_mb())


@contextmanager
def _serving(command: Sequence[object], log: Path, environment: dict[str, str] | None = None) -> Iterator[Server]:
    with log.open("wb") as file:
        process = subprocess.Popen(list(map(str, command)), stderr=file, env=os.environ | (environment or {}))
    try:
        while not (address := re.search(r"http://127\.0\.0\.1:(\d+)", log.read_text(encoding="utf-8"))):
            if process.poll() is not None:
                raise CommandError(f"The server ended with status {process.returncode}. See {log}.")
            time.sleep(0.05)
        yield Server(int(address[1]), process.pid)
    finally:
        process.terminate()
        process.wait()
