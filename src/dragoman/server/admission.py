"""The bound on the requests in hand, and on the bodies that they bring."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from starlette.requests import Request
from starlette.types import Message

from dragoman.server.limits import MB, Limits, RefusalError


class Queue:
    """A request has its place from its headers to its answer or, if its client hangs up, until its work has stopped."""

    def __init__(self, limits: Limits, abandoned: Callable[[], int]) -> None:
        self._limits, self._abandoned = limits, abandoned
        self.requests = self.bytes = 0

    def in_hand(self) -> int:
        return self.requests + self._abandoned()

    @contextmanager
    def place(self, request: Request, most_bytes: int) -> Iterator[Request]:
        """The same request, whose body is counted as it arrives: a chunked one states no length."""
        stated = request.headers.get("content-length", "")
        if stated.isdecimal() and int(stated) > most_bytes:
            raise _too_large(most_bytes)
        if (in_hand := self.in_hand()) >= self._limits.queue:
            raise RefusalError(503, f"The server has {in_hand:,} requests in hand, its limit. Try again soon.", 1)
        deadline = asyncio.get_running_loop().time() + self._limits.body_seconds
        received = 0

        async def receive() -> Message:
            nonlocal received
            try:
                async with asyncio.timeout_at(deadline):
                    message = await request.receive()
            except TimeoutError:
                late = f"The body did not arrive within {self._limits.body_seconds:g} seconds. Send it again."
                raise RefusalError(408, late) from None
            size = len(message.get("body", b""))
            received, self.bytes = received + size, self.bytes + size
            if received > most_bytes:
                raise _too_large(most_bytes)
            if self.bytes > max(self._limits.queue_bytes, most_bytes) and size:
                raise RefusalError(503, "The server has as much text in hand as it can hold. Try again soon.", 10)
            return message

        self.requests += 1
        try:
            yield Request(request.scope, receive)
        finally:
            self.requests -= 1
            self.bytes -= received


def _too_large(most_bytes: int) -> RefusalError:
    return RefusalError(413, f"The request is larger than the limit of {most_bytes / MB:g} MB. Send it in parts.")
