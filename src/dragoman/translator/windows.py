"""Cutting a stream of lines into windows: large enough to batch well, small enough to bound memory."""

import threading
from collections.abc import Iterable, Iterator

LINES = 2000
CHARACTERS = 500_000


def windows(lines: Iterable[str]) -> Iterator[list[str]]:
    """If reading fails, the lines before the fault still come out."""
    window: list[str] = []
    characters = 0
    try:
        for line in lines:
            window.append(line)
            characters += len(line)
            if _is_full(window, characters):
                yield window
                window, characters = [], 0
    except Exception:
        yield window
        raise
    if window:
        yield window


def live_windows(lines: Iterable[str]) -> Iterator[list[str]]:
    """Whatever has arrived, without waiting for more. A thread reads up to one window ahead."""
    changed, waiting = threading.Condition(), list[str]()
    ending: BaseException | None = None
    characters = 0

    def read() -> None:
        nonlocal ending, characters
        try:
            for line in lines:
                with changed:
                    waiting.append(line)
                    characters += len(line)
                    changed.notify()
                    while _is_full(waiting, characters) and not ending:
                        changed.wait()
                    if ending:
                        return
            raise StopIteration
        except BaseException as error:
            with changed:
                ending = error
                changed.notify()

    threading.Thread(target=read, daemon=True).start()
    try:
        while True:
            with changed:
                changed.wait_for(lambda: waiting or ending)
                window, waiting[:], characters = waiting.copy(), [], 0
                changed.notify()
            if window:
                yield window
            elif ending and not isinstance(ending, StopIteration):
                raise ending
            else:
                return
    finally:
        with changed:
            ending = StopIteration()
            changed.notify()


def _is_full(window: list[str], characters: int) -> bool:
    return len(window) >= LINES or characters >= CHARACTERS
