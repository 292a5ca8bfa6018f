"""How many threads to run."""

import numbers
import os

from dragoman.errors import DragomanError
from dragoman.kernels.control_groups import core_limits

MAX_THREADS = 1024


def thread_count(asked: int | None) -> int:
    """By default one for each core that the process may use, within its container's quota and OMP_NUM_THREADS."""
    if asked is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        stated = os.environ.get("OMP_NUM_THREADS", "").strip()
        return max(1, min(cores, MAX_THREADS, *core_limits(), int(stated) if stated.isdecimal() else cores))
    if not (isinstance(asked, numbers.Integral) and 1 <= asked <= MAX_THREADS):
        raise DragomanError(f"The number of threads must be a whole number from 1 to {MAX_THREADS:,}, not {asked!r}.")
    return int(asked)
