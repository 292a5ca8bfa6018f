"""One inference engine in a process of its own, which translates on request and says how long it took.

Apart, the engines cannot share threads or settings; and since all stay loaded, they can take turns.
"""

import importlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.process import THREADS, CommandError


class Worker:
    def __init__(self, name: str, folder: Path, environment: Mapping[str, str] | None = None, **options: Any) -> None:
        """`name` is "dragoman" or a module of peers/, and `options` are the arguments of its `load`."""
        command = [sys.executable, "-m", "benchmarks.worker", name, str(folder), json.dumps(options)]
        with folder.with_suffix(f".{name}.log").open("ab") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self._process = subprocess.Popen(command, env=os.environ | dict(environment or {}), text=True, **pipes)

    def __enter__(self) -> "Worker":
        self.run([["A dog runs."]], 1)
        return self

    def __exit__(self, *failure: object) -> None:
        self._process.communicate()

    def run(self, requests: list[list[str]], beam: int) -> dict[str, Any]:
        """The `seconds` of each request, and all `outputs`. From Dragoman also its `counts`, and its `peak`."""
        print(json.dumps([requests, beam]), file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise CommandError(f"{self._process.args} ended. See the log beside its model.")
        time.sleep(0.1)  # for its threads to stop spinning
        return json.loads(answer)


def serve(name: str, folder: str, options: str) -> None:
    engine = None
    if name == "dragoman":
        translate, engine = _load_dragoman(Path(folder), **json.loads(options))
    else:
        translate = importlib.import_module(f"benchmarks.peers.{name}").load(Path(folder), **json.loads(options))
    for line in sys.stdin:
        requests, beam = json.loads(line)
        answer: dict[str, Any] = {"seconds": [], "outputs": []}
        before = engine and _counts(engine)
        for texts in requests:
            start = time.perf_counter()
            answer["outputs"] += translate(texts, beam)
            answer["seconds"].append(time.perf_counter() - start)
        if engine:
            answer["counts"] = [now - then for now, then in zip(_counts(engine), before, strict=True)]
            answer |= {"peak": _peak(), "output_tokens": len(engine.output_tokens)}
        print(json.dumps(answer), flush=True)


def _load_dragoman(folder: Path, verbatim: bool = False, precision: str = "int8") -> tuple[Callable, Any]:
    import dragoman

    model = dragoman.load(folder, threads=THREADS, engine="native", precision=precision)
    return lambda texts, beam: model.translate(texts, beam=beam, verbatim=verbatim), model.engine


def _counts(engine: Any) -> tuple[int, int, int]:
    """Source tokens, target tokens and logits."""
    return *engine.tokens_read(), engine.logits_computed()


def _peak() -> float:
    """The int8 multiply-adds a second of all the threads at once."""
    from dragoman.kernels import builds

    engine, isa = builds.engine(), builds.engine_isa()
    with ThreadPoolExecutor(THREADS) as pool:
        return sum(pool.map(lambda _: max(engine.peak_products(isa) for _ in range(5)), range(THREADS)))


if __name__ == "__main__":
    serve(*sys.argv[1:])
