"""Letting a step finish, and the run save itself, when the user asks it to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def deferred_stop(received: list[int]) -> Iterator[None]:
    """Collect Ctrl-C and SIGTERM in this list. When the block has ended, the first takes its usual effect."""
    wanted = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {
        kind: signal.signal(kind, lambda number, _: received.append(number))
        for kind in wanted
        if signal.getsignal(kind) is not None
    }
    try:
        yield
    finally:
        for kind, handler in previous.items():
            signal.signal(kind, handler)
    if received:
        signal.raise_signal(received[0])
