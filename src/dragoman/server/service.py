"""What every protocol is built on: the models behind the scheduler, and the checks that a request must pass."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from dragoman.server.auth import ApiKeys, OriginPolicy
from dragoman.server.detection import Detection, Detector
from dragoman.server.downloads import Downloads
from dragoman.server.errors import RequestError
from dragoman.server.fields import Fields, Reader, read_fields, read_in_time
from dragoman.server.limits import PUBLIC_RATE, Limits, RateLimiter, RequestQueue, network_of
from dragoman.server.metrics import Metrics
from dragoman.server.models import Models, MultilingualModel, ServedModel, languages_of
from dragoman.server.resources import Resources, own_glossaries
from dragoman.server.scheduler import Scheduler
from dragoman.server.translation import TranslationTask, glossaries_for
from dragoman.text.patterns import Patterns

if TYPE_CHECKING:
    from dragoman.memory import Memory

Endpoint = Callable[[Request], Awaitable[Response]]
Handler = Callable[["Service", Request, Fields], Awaitable[Response]]

_WATCH_AFTER = 0.1  # seconds. Most answers come sooner, and are spared a task that watches for a disconnect
# The address holds the text. No cache may keep the answer, which a correction outdates, and no other page embed it.
_GET_HEADERS = {"Cache-Control": "no-store", "Cross-Origin-Resource-Policy": "same-origin"}


class Dialect(NamedTuple):
    """How a protocol's requests are read, and where their key and their texts are. LibreTranslate's by default."""

    read: Reader = read_fields
    key: Callable[[Request, Fields], str] = lambda request, fields: fields.text("api_key", "")
    key_advice: str = "Send it in the field api_key."
    no_key_status: int = 400
    texts: str = "q"


_LIBRETRANSLATE = Dialect()


class Service:
    def __init__(
        self,
        models: Models,
        limits: Limits,
        origins: OriginPolicy,
        keys: Iterable[str] = (),
        threads: int = 1,
        patterns: Patterns = (),
        resources: Resources | None = None,
    ) -> None:
        self.limits, self.origins, self.keys, self.patterns = limits, origins, ApiKeys(keys), patterns
        self.metrics = Metrics()
        self.scheduler = Scheduler(threads, self.metrics.batches.observe)
        self.models = Models([self._scheduled(model) for model in models.given])
        self.resources = resources or Resources()
        self._glossaries = self.resources.glossaries_of(self.models)
        self.detector = Detector(self.models)
        self.queue = RequestQueue(limits, self.scheduler.abandoned)
        self.downloads = Downloads(limits)
        per_minute = PUBLIC_RATE if limits.rate is None else limits.rate
        self._rate_limiter = RateLimiter(per_minute) if per_minute else None
        self.metrics.in_flight.set_function(self.queue.in_flight)
        self.metrics.stored_bytes.set_function(lambda: self.downloads.bytes)

    def guarded(
        self, handler: Handler, max_body: int, dialect: Dialect = _LIBRETRANSLATE, confidential: bool = True
    ) -> Endpoint:
        """An endpoint that costs work: it needs a place in the queue, any key, and a share of the rate.

        Unless it is `confidential`, a GET is answered wherever /languages is.
        """

        async def endpoint(request: Request) -> Response:
            if is_get := confidential and request.method != "POST":
                self.origins.check_get(request.headers)
            with self.queue.admit(request, max_body) as receive:
                fields = await read_in_time(dialect.read, Request(request.scope, receive), self.limits.body_seconds)
                self._authorize(request, fields, dialect)
                with _cancelled_on_disconnect(request):
                    response = await handler(self, request, fields)
            if is_get:
                response.headers.update(_GET_HEADERS)
            return response

        return endpoint

    async def task(
        self,
        source: str,
        target: str,
        fields: Fields | None = None,
        *,
        html: bool = False,
        alternatives: int = 0,
        details: bool = False,
        prefix: str = "",
    ) -> TranslationTask:
        """With the server's memory, glossary and patterns, and the terms of any glossary among the `fields`."""
        cascade = self.models.cascade(source, target)
        glossaries = base = self._glossaries.get((source, target)) or own_glossaries(cascade, self._glossaries)
        if cascade and fields and fields.values.get("glossary") is not None:
            glossaries = await self.scheduler.glossaries.submit(
                lambda: glossaries_for(cascade, fields.terms(languages_of(cascade)), base)
            )
        memories = self.resources.memories_of(cascade)
        return TranslationTask(cascade, glossaries, self.patterns, html, alternatives, details, prefix, memories)

    def memory(self, source: str, target: str) -> "Memory | None":
        return self.resources.memory((source, target))

    def can_remember(self, source: str, target: str) -> bool:
        memory = self.memory(source, target)
        return memory is not None and memory.is_writable

    def count(self, source: str, target: str, texts: Iterable[str]) -> None:
        self.metrics.characters.labels(source, target).inc(sum(map(len, texts)))

    async def detect(self, sample: str) -> list[Detection]:
        """The languages that the sample may be in, the likeliest first."""
        [ranking] = await self.scheduler.submit(self.detector.rankings, [sample])
        return ranking

    async def detect_source(self, sample: str, target: str) -> Detection:
        return self.detector.choose_source(await self.detect(sample), target)

    def _scheduled(self, model: ServedModel | MultilingualModel) -> ServedModel | MultilingualModel:
        """The same model on a time-sliced engine. It logs no warnings, which would quote a client's text."""
        engine = self.scheduler.time_sliced(model.translator.engine)
        translator = model.translator.with_engine(engine).quiet()
        if isinstance(model, MultilingualModel):
            return MultilingualModel(translator, model.folder)
        return replace(model, translator=translator)

    def _authorize(self, request: Request, fields: Fields, dialect: Dialect) -> None:
        """A wrong key is charged to its address, and a right one to itself."""
        key = dialect.key(request, fields) if self.keys else ""
        key_number = self.keys.find(key) if key else None
        if self._rate_limiter and (self.limits.rate or self.origins.is_outside(request.headers)):
            address = network_of(request.client.host) if request.client else ""
            texts = len(fields.every(dialect.texts))
            cost = texts if 0 < texts <= self.limits.batch else 1
            self._rate_limiter.charge(address if key_number is None else f"key {key_number}", cost)
        if self.keys and not key:
            raise RequestError("This server needs an API key.", dialect.key_advice, dialect.no_key_status)
        if self.keys and key_number is None:
            raise RequestError("The API key is not valid.", "Ask whoever runs this server for one.", 403)


@contextmanager
def _cancelled_on_disconnect(request: Request) -> Iterator[None]:
    """If the client hangs up, cancel what this task is waiting for, and raise ClientDisconnect."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    watcher: asyncio.Task[None] | None = None
    disconnected = False

    async def watch() -> None:
        nonlocal disconnected
        while (await request.receive())["type"] != "http.disconnect":
            pass
        disconnected = True
        task.cancel()

    def start_watching() -> None:
        nonlocal watcher
        watcher = loop.create_task(watch())

    timer = loop.call_later(_WATCH_AFTER, start_watching)
    try:
        yield
    except asyncio.CancelledError:
        if not disconnected:
            raise
        task.uncancel()
        raise ClientDisconnect from None
    finally:
        timer.cancel()
        if watcher:
            watcher.cancel()
