"""A monotonic clock that stands still while the process does: under SIGSTOP, in a frozen container, or asleep.

Not all of those send a signal. So a thread reads the clock often, and a long gap in which no work was done is a pause.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_TICK_SECONDS = 0.1
_SHORTEST_PAUSE = 1.0  # seconds. A busy machine may hold a thread up for less


class Stopwatch:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._watchers = 0
        self._paused = 0.0
        self._read_at, self._worked = time.monotonic(), time.process_time()

    def now(self) -> float:
        """In seconds, less the pauses that fell within `watching`."""
        with self._lock:
            moment, worked = time.monotonic(), time.process_time()
            # A long call that holds the GIL leaves a gap too, but it uses the processor.
            idle = (moment - self._read_at) - (worked - self._worked)
            if self._watchers and idle > _SHORTEST_PAUSE:
                self._paused += idle
            self._read_at, self._worked = moment, worked
            return moment - self._paused

    @contextmanager
    def watching(self) -> Iterator[None]:
        done = threading.Event()

        def tick() -> None:
            while not done.wait(_TICK_SECONDS):
                self.now()

        self._add_watchers(1)
        thread = threading.Thread(target=tick, name="stopwatch", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            self._add_watchers(-1)

    def _add_watchers(self, count: int) -> None:
        self.now()  # the time until here is judged as things stood
        with self._lock:
            self._watchers += count


_STOPWATCH = Stopwatch()
now, watching = _STOPWATCH.now, _STOPWATCH.watching
