"""Cutting a stream of lines into windows: large enough to batch well, small enough to bound memory."""

import queue
import threading
from collections.abc import Iterable, Iterator

LINES = 2000
CHARACTERS = 500_000

_PAUSE = 0.02  # seconds of silence after which a live source is taken to be waiting for its answer


def windows(lines: Iterable[str | None]) -> Iterator[list[str]]:
    """A None closes the window early. If reading fails, the lines before the fault still come out."""
    window: list[str] = []
    characters = 0
    try:
        for line in lines:
            if line is not None:
                window.append(line)
                characters += len(line)
            if window and (line is None or len(window) >= LINES or characters >= CHARACTERS):
                yield window
                window, characters = [], 0
    except Exception:
        yield window
        raise
    if window:
        yield window


def with_pauses(lines: Iterable[str]) -> Iterator[str | None]:
    """The lines, and a None wherever the next is slow to come. A thread reads a few lines ahead."""
    arrived: queue.Queue[str | BaseException] = queue.Queue(maxsize=16)
    abandoned = threading.Event()

    def read() -> None:
        try:
            for line in lines:
                arrived.put(line)
                if abandoned.is_set():
                    return
            arrived.put(StopIteration())
        except BaseException as error:
            arrived.put(error)

    threading.Thread(target=read, daemon=True).start()
    try:
        while True:
            try:
                item = arrived.get(timeout=_PAUSE)
            except queue.Empty:
                yield None
                continue
            if isinstance(item, StopIteration):
                return
            if isinstance(item, BaseException):
                raise item
            yield item
    finally:
        abandoned.set()
        while not arrived.empty():  # makes room, so that the reader wakes and sees that it may stop
            arrived.get()
