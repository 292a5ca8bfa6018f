"""Noticing that a client has stopped waiting."""

import asyncio
from typing import TypeVar

from starlette.requests import ClientDisconnect, Request

T = TypeVar("T")

_PATIENCE = 0.1  # seconds. Most answers come sooner, and are spared a task that watches


async def unless_gone(request: Request, answer: asyncio.Future[T]) -> T:
    """Wait for the answer, but cancel it if the client hangs up."""
    loop, gone = asyncio.get_running_loop(), False

    async def watch() -> None:
        nonlocal gone
        while (await request.receive())["type"] != "http.disconnect":
            pass
        gone = answer.cancel()

    watchers: list[asyncio.Task[None]] = []
    timer = loop.call_later(_PATIENCE, lambda: watchers.append(loop.create_task(watch())))
    try:
        return await answer
    except asyncio.CancelledError:
        if gone:
            raise ClientDisconnect from None
        raise
    finally:
        timer.cancel()
        for watcher in watchers:
            watcher.cancel()
