"""Clients that each send their next request when the last is answered. They share the server's cores, so do little."""

import asyncio
import itertools
import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field


@dataclass
class Tally:
    seconds: float = 0
    latencies: list[float] = field(default_factory=list)  # of the right answers
    failed: int = 0  # no answer, or not a 200
    wrong: int = 0  # not the translation of the text that was sent

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds

    def milliseconds(self, percentile: int) -> float | None:
        ranked = sorted(self.latencies)
        return 1000 * ranked[len(ranked) * percentile // 100] if ranked else None


def load(port: int, pairs: Sequence[tuple[str, str]], clients: int, seconds: float) -> Tally:
    """`pairs` are texts and their right answers. They go out in turn, so no two clients have the same text at once."""
    requests, tally = itertools.cycle([(_request(text), answer) for text, answer in pairs]), Tally()

    async def run() -> None:
        start = time.perf_counter()
        await asyncio.gather(*(_client(port, requests, start + seconds, tally) for _ in range(clients)))
        tally.seconds = time.perf_counter() - start

    asyncio.run(run())
    return tally


def _request(text: str) -> bytes:
    body = json.dumps({"q": text, "source": "en", "target": "de"}).encode()
    head = b"POST /translate HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: %d"
    return head % len(body) + b"\r\n\r\n" + body


async def _client(port: int, requests: Iterator[tuple[bytes, str]], end: float, tally: Tally) -> None:
    loop = asyncio.get_running_loop()
    done = loop.create_future()
    await loop.create_connection(lambda: _Client(requests, end, tally, done), "127.0.0.1", port)
    await done


class _Client(asyncio.BufferedProtocol):
    def __init__(self, requests: Iterator[tuple[bytes, str]], end: float, tally: Tally, done: asyncio.Future) -> None:
        self._requests, self._end, self._tally, self._done = requests, end, tally, done
        self._buffer, self._received = bytearray(65536), bytearray()

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._ask()

    def get_buffer(self, size: int) -> bytearray:
        return self._buffer

    def buffer_updated(self, size: int) -> None:
        self._received += self._buffer[:size]
        head, _, body = self._received.partition(b"\r\n\r\n")
        if not body or len(body) < int(head.partition(b"content-length:")[2].partition(b"\r")[0]):
            return
        now = time.perf_counter()
        if not head.startswith(b"HTTP/1.1 200"):
            self._tally.failed += 1
        elif json.loads(body)["translatedText"] != self._expected:
            self._tally.wrong += 1
        else:
            self._tally.latencies.append(now - self._asked)
        self._expected = None
        self._ask() if now < self._end else self._transport.close()

    def connection_lost(self, error: Exception | None) -> None:
        self._tally.failed += self._expected is not None
        self._done.set_result(None)

    def _ask(self) -> None:
        request, self._expected = next(self._requests)
        self._received.clear()
        self._asked = time.perf_counter()
        self._transport.write(request)
