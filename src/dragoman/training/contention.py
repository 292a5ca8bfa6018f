"""Contention for the cores: training runs on as many threads as other programs leave cores free.

The threads of a step wait for each other hundreds of times. If one shares its core, all wait out the other program's
turns, and two threads are far slower than one.
"""

import math
import time
from typing import NamedTuple

import psutil

_WINDOW = 0.3  # seconds. The system counts in hundredths
_TOLERATED = 0.3  # of a core, which others may take without costing a thread


class _Usage(NamedTuple):
    """Seconds so far."""

    wall: float
    own: float
    everyones: float  # on the cores that this process may use
    cores: int


class Contention:
    def __init__(self) -> None:
        self._earlier = _usage()
        self._free = self._earlier.cores

    def free_cores(self, wait: bool = False) -> int:
        """In the latest whole window of time, and at least 1. With `wait`, that window ends now."""
        if (left := self._earlier.wall + _WINDOW - time.monotonic()) > 0:
            if not wait:
                return self._free
            time.sleep(left)
        earlier, now = self._earlier, _usage()
        taken = (now.everyones - earlier.everyones - (now.own - earlier.own)) / (now.wall - earlier.wall)
        self._earlier, self._free = now, max(1, math.floor(now.cores - max(taken, 0) + _TOLERATED))
        return self._free


def _usage() -> _Usage:
    """A program of low priority gives way, and so counts only if this is one too."""
    cores, process = psutil.cpu_times(percpu=True), psutil.Process()
    if hasattr(process, "cpu_affinity"):  # macOS has none
        cores = [cores[number] for number in process.cpu_affinity() if number < len(cores)] or cores
    busy = sum(core.user + core.system for core in cores)
    if psutil.LINUX and process.nice() > 0:
        busy += sum(core.nice for core in cores)
    return _Usage(time.monotonic(), time.process_time(), busy, len(cores))
