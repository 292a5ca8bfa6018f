"""Short requests that wait at the same time are translated together."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

SHORT = 1000
"""The largest size of a request that joins a batch."""

_BATCH = 6000
_EACH_LINE = 20  # a model's work on the shortest line, in characters

Task = Callable[[list[str]], Sequence[Any]]
"""Gives one result for each text. Requests share a batch if their tasks are equal."""


class _Waiting(NamedTuple):
    texts: list[str]
    answer: asyncio.Future[Sequence[Any]]


def size_of(texts: list[str]) -> int:
    return sum(len(text) + _EACH_LINE * (1 + text.count("\n")) for text in texts)


class Batcher:
    """No request waits for company: a batch is what came in while the workers were busy.

    All but `_run` happens on the event loop, so nothing needs a lock.
    """

    def __init__(self, workers: int, observe: Callable[[int], None] = lambda requests: None) -> None:
        self._pool = ThreadPoolExecutor(workers, "dragoman-batch")
        self._idle, self._observe = workers, observe
        self._waiting: dict[Task, deque[_Waiting]] = {}  # the tasks take turns, in this order

    def submit(self, task: Task, texts: list[str]) -> asyncio.Future[Sequence[Any]]:
        """Cancelling the answer drops the request, unless its batch has begun."""
        loop = asyncio.get_running_loop()
        if self._idle and not self._waiting:
            loop.call_soon(self._start)  # after the other requests that this round of the loop has read
        answer = loop.create_future()
        self._waiting.setdefault(task, deque()).append(_Waiting(texts, answer))
        return answer

    def close(self) -> None:
        self._waiting.clear()
        self._pool.shutdown(wait=False)

    def _start(self) -> None:
        while self._idle and self._waiting:
            task = next(iter(self._waiting))
            queue, batch, size = self._waiting.pop(task), [], 0
            while queue and size < _BATCH:
                if not (request := queue.popleft()).answer.cancelled():
                    batch.append(request)
                    size += size_of(request.texts)
            if queue:
                self._waiting[task] = queue
            if batch:
                self._idle -= 1
                self._observe(len(batch))
                work = batch[0].answer.get_loop().run_in_executor(self._pool, _run, task, [r.texts for r in batch])
                work.add_done_callback(partial(self._finish, batch))

    def _finish(self, batch: list[_Waiting], work: asyncio.Future[list[Sequence[Any] | Exception]]) -> None:
        self._idle += 1
        self._start()
        for (_, answer), outcome in zip(batch, work.result(), strict=True):
            if answer.cancelled():
                continue
            if isinstance(outcome, Exception):
                answer.set_exception(outcome)
            else:
                answer.set_result(outcome)


def _run(task: Task, requests: list[list[str]]) -> list[Sequence[Any] | Exception]:
    """A batch that fails is halved until the request at fault is alone."""
    try:
        results = iter(task([text for texts in requests for text in texts]))
        return [[next(results) for _ in texts] for texts in requests]
    except Exception as error:
        if len(requests) == 1:
            return [error]
    half = len(requests) // 2
    return _run(task, requests[:half]) + _run(task, requests[half:])
