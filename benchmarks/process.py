"""Run a command on two threads, and measure it from outside."""

import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

THREADS = 2


class CommandError(Exception):
    """A measured command did not finish its work."""


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_mb: float
    stdout: str


def run(
    command: Sequence[object],
    log: Path,
    *,
    environment: Mapping[str, str] | None = None,
    stop_when: Callable[[float], bool] = lambda seconds: False,
) -> Finished:
    """Run to the end, or send SIGTERM once `stop_when(seconds)` holds. Standard error goes to `log`."""
    words = [str(word) for word in command]
    print(shlex.join(words), file=sys.stderr)
    variables = {**os.environ, "OMP_NUM_THREADS": str(THREADS), **(environment or {})}
    output = log.with_suffix(".out")
    with output.open("wb") as stdout, log.open("wb") as stderr:
        start = time.monotonic()
        child = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, env=variables)
    stopped = False
    # Unlike Popen.wait, wait4 tells this one child's peak memory.
    while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
        if not stopped and stop_when(time.monotonic() - start):
            os.kill(child.pid, signal.SIGTERM)
            stopped = True
        time.sleep(0.02)
    seconds = time.monotonic() - start
    _, status, usage = ended
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode and not stopped:
        raise CommandError(f"The command ended with status {child.returncode}. See {log}.")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Finished(seconds, peak_bytes / 1e6, output.read_text(encoding="utf-8"))
