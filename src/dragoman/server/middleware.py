"""What every request passes through: the check of its origin, shared headers, errors as JSON, and counting."""

import asyncio
import json
import logging
import time
import traceback
from collections.abc import Iterable

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dragoman.errors import DragomanError, MisreadError
from dragoman.server.access import Access
from dragoman.server.limits import RefusalError
from dragoman.server.metrics import Metrics

_GONE = 499  # as nginx counts a client that hung up

_log = logging.getLogger("dragoman.server")


class Middleware:
    def __init__(self, app: ASGIApp, access: Access, metrics: Metrics, routes: Iterable[Route]) -> None:
        self._app, self._access, self._metrics = app, access, metrics
        self._paths: dict[object, str] = {route.endpoint: route.path for route in routes}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status = time.perf_counter(), 0
        shared = {"x-content-type-options": "nosniff"}

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *Headers(shared).raw]
            await send(message)

        try:
            shared |= self._access.admit(Headers(scope=scope))
            await (Response() if scope["method"] == "OPTIONS" else self._app)(scope, receive, send_with_headers)
        except (Exception, asyncio.CancelledError) as error:
            response = _response_to(error)
            traceback.clear_frames(error.__traceback__)  # they form a cycle, which would keep a refused file
            if not status:
                await response(scope, receive, send_with_headers)
        route = self._paths.get(scope.get("endpoint"), "other")
        self._metrics.requests.labels(route, status).inc()
        self._metrics.seconds.labels(route).observe(time.perf_counter() - start)


def error_response(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps({"error": message}), status, headers, "application/json")


async def unrouted(request: Request, error: Exception) -> Response:
    """The router's own 404 and 405."""
    assert isinstance(error, HTTPException)
    headers = dict(error.headers or {})
    advice = f"This address takes {headers['Allow']}." if "Allow" in headers else "Check the address."
    return error_response(error.status_code, f"{error.detail}. {advice}", headers)


def _for_a_client(error: DragomanError) -> str:
    """A client has a field for the encoding, and none of the command line's other options."""
    if isinstance(error, MisreadError) and "--encoding" not in error.args[1]:
        return error.without_option
    return str(error).replace("--encoding", "the field encoding")


def _response_to(error: BaseException) -> Response:
    if isinstance(error, RefusalError):
        headers = {"Retry-After": str(error.retry_after)} if error.retry_after else None
        return error_response(error.status, str(error), headers)
    if isinstance(error, DragomanError):
        return error_response(400, _for_a_client(error))
    if isinstance(error, ClientDisconnect):
        return error_response(_GONE, "The client hung up.")
    if isinstance(error, asyncio.CancelledError):
        return error_response(503, "The server stopped before this was done. Send it again.")
    # An exception's message may quote a user's text, so only its kind and its place are logged.
    _log.error("%s in a request, at\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return error_response(500, "The server failed. Its log says where.")
