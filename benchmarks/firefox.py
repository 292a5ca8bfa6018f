"""A model of Firefox's tiny shape, in int8 with a shortlist: the engine's speed beside Marian and fxtranslate."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import harness
from benchmarks.harness import Cases, Job, read_lines, split_files
from benchmarks.marian import student
from benchmarks.process import THREADS
from benchmarks.worker import Worker

ROUNDS = 5
PEERS = {"marian": "Marian", "fxtranslate": "fxtranslate"}
IN_BULK = {
    "marian": [{"threads": THREADS, "batch": batch} for batch in (8, 16, 32, 64)],
    "fxtranslate": [{"processes": THREADS}],
}
FOR_ONE = {"marian": [{"threads": 1, "batch": 1}], "fxtranslate": [{"processes": 1}]}


def beside_firefox(job: Job) -> Cases:
    files, captions = student(job), job.data / "multi30k" / "raw"
    models = {"Dragoman": job.out / "listed", "Dragoman, without the shortlist": job.out / "whole"}
    for model, options in zip(models.values(), (["--shortlist"], []), strict=True):
        harness.import_model(model, str(files / "bergamot.bin"), "--langs", "en", "de", *options)
    sources, references = (read_lines(side)[: job.count(1000)] for side in split_files(captions, "test2016"))
    tuning, singles = read_lines(captions / "val.en")[: job.count(500)], [[line] for line in sources[:100]]

    in_bulk = _in_turns(models, files, {peer: _fastest(peer, files, tuning) for peer in PEERS}, [sources])
    for_one = _in_turns(models, files, {peer: FOR_ONE[peer][0] for peer in PEERS}, singles)
    for name in in_bulk:
        (seconds, outputs), latency = in_bulk[name], for_one[name][0]
        figures = {"sentences_per_second": len(sources) / seconds, "ms": 1000 * latency}
        if name in PEERS:
            figures |= {
                "speedup": seconds / in_bulk["Dragoman"][0],
                "latency_speedup": latency / for_one["Dragoman"][0],
            }
        yield PEERS.get(name, name), figures | {"bleu": harness.bleu(outputs, references)}


def _fastest(peer: str, files: Path, lines: list[str]) -> dict[str, Any]:
    def seconds(settings: dict[str, Any]) -> float:
        with Worker(peer, files, **settings) as worker:
            return min(worker.run([lines], 1)["seconds"][0] for _ in range(2))

    first, *others = choices = IN_BULK[peer]
    return min(choices, key=seconds) if others else first


def _in_turns(
    models: dict[str, Path], files: Path, settings: dict[str, dict[str, Any]], requests: Sequence[list[str]]
) -> dict[str, tuple[float, list[str]]]:
    """Each engine's median seconds for a request, and its outputs."""
    with ExitStack() as stack:
        workers = {name: stack.enter_context(Worker("dragoman", own, verbatim=True)) for name, own in models.items()}
        workers |= {peer: stack.enter_context(Worker(peer, files, **own)) for peer, own in settings.items()}
        turns = [{name: worker.run(list(requests), 1) for name, worker in workers.items()} for _ in range(ROUNDS)]
    return {
        name: (median(seconds for turn in turns for seconds in turn[name]["seconds"]), turns[0][name]["outputs"])
        for name in workers
    }
