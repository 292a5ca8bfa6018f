"""Long texts and files take turns at the engine, a few sentences at a time.

The cut is made below the translator, among token ids, where no sentence depends on its neighbours. So any text can be
cut, however its lines run, and its translation is the same.
"""

import asyncio
import copy
import dataclasses
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, TypeVar

from dragoman.engines.engine import Engine, Trace
from dragoman.search.request import Input, Method, Output, Source
from dragoman.server.models import Route

T = TypeVar("T")

TEXTS_AT_ONCE = 16
FILES_AT_ONCE = 4  # fewer, since an open file takes many times its size
_TOKENS_A_THREAD = 600  # in one turn


class Turns:
    """One thread makes every turn's call, in the order asked. The engine spreads it over the threads that short
    requests leave idle, and those never wait for it."""

    def __init__(self, threads: int) -> None:
        self._tokens = _TOKENS_A_THREAD * threads
        self._engine = ThreadPoolExecutor(1, "dragoman-turn")
        self._texts = ThreadPoolExecutor(TEXTS_AT_ONCE, "dragoman-text")
        self._files = ThreadPoolExecutor(FILES_AT_ONCE, "dragoman-file")

    def submit(self, work: Callable[[Route], T], route: Route, *, file: bool = False) -> asyncio.Future[T]:
        """`work` gets the route with engines that take turns. Cancelling the answer ends it before its next turn."""
        ended, polite = threading.Event(), []
        for model in route:
            translator = copy.copy(model.translator)
            translator.engine = _TakingTurns(translator.engine, self._engine, self._tokens, ended)
            polite.append(dataclasses.replace(model, translator=translator))
        # A pool holds on to a cancelled call until its turn comes, and the work may hold a whole file.
        held, pool = [work], self._files if file else self._texts
        answer = asyncio.get_running_loop().run_in_executor(pool, lambda: held.pop()(tuple(polite)))
        answer.add_done_callback(lambda _: held.clear())
        answer.add_done_callback(lambda _: ended.set())
        return answer

    def close(self) -> None:
        for pool in (self._texts, self._files, self._engine):
            pool.shutdown(wait=False, cancel_futures=True)


@dataclasses.dataclass(frozen=True)
class _TakingTurns:
    engine: Engine
    thread: ThreadPoolExecutor
    tokens: int
    ended: threading.Event

    def search(self, sources: Sequence[Source], method: Method) -> list[list[Output]]:
        return self._in_turns(lambda some: self.engine.search(some, method), [len(s.ids) for s in sources], sources)

    def score(self, sources: Sequence[Input], targets: Sequence[Sequence[int]]) -> list[float]:
        return self._in_turns(self.engine.score, list(map(len, sources)), sources, targets)

    def trace(self, sources: Sequence[Input], targets: Sequence[Sequence[int]]) -> list[Trace]:
        return self._in_turns(self.engine.trace, list(map(len, sources)), sources, targets)

    def _in_turns(self, call: Callable[..., list[T]], lengths: list[int], *columns: Sequence[Any]) -> list[T]:
        """Sentences of like length share a turn, so that they end together."""
        left, results = sorted(range(len(lengths)), key=lengths.__getitem__), dict[int, T]()
        while left:
            if self.ended.is_set():
                raise CancelledError
            rows, tokens = [], 0
            while left and tokens < self.tokens:
                rows.append(left.pop())
                tokens += lengths[rows[-1]]
            turn = self.thread.submit(call, *([column[row] for row in rows] for column in columns))
            results.update(zip(rows, turn.result(), strict=True))
        return [results[row] for row in range(len(lengths))]
