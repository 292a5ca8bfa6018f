"""Heartbeats: noticing a machine that has gone without closing its connections, as in a power cut.

gloo cannot tell that from a process which is busy for hours with a large corpus. So a thread of each process counts
up in the job's store, whatever its main thread is doing, and reads the counts of those that it depends on.
"""

import atexit
import os
import sys
import threading
from contextlib import suppress
from typing import Any

from torch import distributed

BEAT_SECONDS = 5.0
MISSED_BEATS = 24  # in a row. They are counted and not timed, so that a job that is paused as a whole lives on


class Heartbeat:
    """Rank 0 listens for all the others, and they for rank 0, whose end they notice at once."""

    def __init__(self, store: Any, rank: int, ranks: int) -> None:
        self._store, self._rank = store.clone(), rank  # a connection serves one call at a time
        self._counts = dict.fromkeys([0] if rank else range(1, ranks), 0)
        self._done = threading.Event()
        # They are two, since a call to a store on a machine that is gone never returns.
        self._threads = [threading.Thread(target=work, daemon=True) for work in (self._beat, self._listen)]
        for thread in self._threads:
            thread.start()
        atexit.register(self.stop)

    def stop(self) -> None:
        self._done.set()
        for thread in self._threads:
            thread.join(BEAT_SECONDS)

    def _beat(self) -> None:
        with suppress(distributed.DistError):  # the store has ended, so the counts stand still
            while not self._done.wait(BEAT_SECONDS):
                self._store.add(f"heartbeat/{self._rank}", 1)
                self._counts = {rank: self._store.add(f"heartbeat/{rank}", 0) for rank in self._counts}

    def _listen(self) -> None:
        heard, missed = self._counts, dict.fromkeys(self._counts, 0)
        while not self._done.wait(BEAT_SECONDS):
            counts = self._counts
            for rank, count in counts.items():
                missed[rank] = 0 if count > heard[rank] else missed[rank] + 1
                if missed[rank] >= MISSED_BEATS:
                    _give_up(rank)
            heard = counts


def _give_up(rank: int) -> None:
    """Nothing can interrupt a main thread that waits in gloo or NCCL. A run's files are whole at every moment."""
    with suppress(OSError):
        print(
            f"Nothing has come from rank {rank} for {MISSED_BEATS * BEAT_SECONDS:g} seconds, so this job ends. "
            "Check its machine and the network. To go on, run this again with --resume.",
            file=sys.stderr,
            flush=True,
        )
    os._exit(1)
