"""What the routes share: the models, the workers, and the checks at the door."""

from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from starlette.requests import Request
from starlette.responses import Response

from dragoman.errors import DragomanError
from dragoman.server.access import Access
from dragoman.server.admission import Queue
from dragoman.server.batching import Batcher
from dragoman.server.detection import Detector
from dragoman.server.downloads import Downloads
from dragoman.server.fields import Fields, read_fields
from dragoman.server.keys import Keys
from dragoman.server.limits import PUBLIC_RATE, Limits, RefusalError
from dragoman.server.metrics import Metrics
from dragoman.server.models import Models
from dragoman.server.rate import Rate, network_of
from dragoman.server.turns import Turns
from dragoman.text.patterns import Patterns

Endpoint = Callable[[Request], Awaitable[Response]]
Handler = Callable[["Service", Request, Fields], Awaitable[Response]]


class Service:
    def __init__(
        self,
        models: Models,
        limits: Limits,
        access: Access,
        keys: Iterable[str] = (),
        threads: int = 1,
        patterns: Patterns = (),
    ) -> None:
        self.limits, self.access, self.keys, self.patterns = limits, access, Keys(keys), patterns
        self.turns = Turns(threads)
        self.queue, self.downloads = Queue(limits, self.turns.abandoned), Downloads(limits)
        self.metrics = Metrics(self.queue.in_hand, lambda: self.downloads.bytes)
        self.batcher = Batcher(threads, self.metrics.batches.observe)
        self.models = Models(list(map(self.turns.share, models.all)))
        self.detector = Detector(self.models)
        self.inspector, self.inspections = ThreadPoolExecutor(1, "dragoman-inspect"), 0
        per_minute = PUBLIC_RATE if limits.rate is None else limits.rate
        self._rate = Rate(per_minute) if per_minute else None

    def guarded(self, handler: Handler, most_bytes: int) -> Endpoint:
        """An endpoint that costs work: it needs a place in the queue, any key, and a share of the rate."""

        async def endpoint(request: Request) -> Response:
            with self.queue.place(request, most_bytes) as counted:
                fields = await read_fields(counted)
                self._check_client(request, fields)
                return await handler(self, request, fields)

        return endpoint

    def close(self) -> None:
        self.batcher.close()
        self.turns.close()
        self.inspector.shutdown(wait=False, cancel_futures=True)

    def _check_client(self, request: Request, fields: Fields) -> None:
        """A wrong key is charged to its address, and a right one to itself."""
        key = fields.text("api_key", "") if self.keys else ""
        number = self.keys.find(key) if key else None
        if self._rate and (self.limits.rate or self.access.is_outside(request)):
            address = network_of(request.client.host) if request.client else ""
            texts = fields.values.get("q")
            cost = len(texts) if isinstance(texts, list) and 0 < len(texts) <= self.limits.batch else 1
            self._rate.charge(address if number is None else f"key {number}", cost)
        if self.keys and not key:
            raise DragomanError("This server needs an API key. Send it in the field api_key.")
        if self.keys and number is None:
            raise RefusalError(403, "The API key is not valid. Ask whoever runs this server for one.")
