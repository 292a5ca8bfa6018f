"""The web page, and the inspector's."""

import asyncio
from importlib.resources import files
from pathlib import PurePath

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

import dragoman
from dragoman.errors import DragomanError
from dragoman.server.detection import sample_of
from dragoman.server.fields import Fields
from dragoman.server.leaving import unless_gone
from dragoman.server.limits import RefusalError
from dragoman.server.service import Service
from dragoman.server.text_routes import languages_of, source_of

MOST_INSPECTIONS = 4  # one is made at a time, and the others wait
LONGEST_INSPECTED = 1000  # characters

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",  # with no-referrer, the inspector's form would be sent with Origin: null
    "Cache-Control": "no-cache",
}
# The inspector's page states the rest of its policy itself.
_INSPECTOR_HEADERS = {"Content-Security-Policy": "frame-ancestors 'none'", "Cache-Control": "no-store"}


async def page(service: Service, request: Request) -> Response:
    name = request.path_params.get("name", "index.html")
    for file in (files("dragoman.server") / "web").iterdir():
        if file.name == name and (kind := _TYPES.get(PurePath(name).suffix)):
            return Response(file.read_bytes(), headers=_PAGE_HEADERS, media_type=kind)
    raise RefusalError(404, "Not Found. Check the address.")


async def inspect(service: Service, request: Request, fields: Fields) -> Response:
    text, (source, target) = fields.text("q"), languages_of(service, fields)
    if len(text) > (most := min(LONGEST_INSPECTED, service.limits.characters)):
        raise DragomanError(f"The inspector shows one sentence of up to {most:,} characters. Give a shorter one.")
    source = source or (await source_of(service, request, sample_of([text]), target)).language
    route = service.models.route(source, target)
    if len(route) != 1:
        raise DragomanError(f"The inspector shows one model, and {source} to {target} takes {len(route) or 'none'}.")
    if service.inspections >= MOST_INSPECTIONS:
        raise RefusalError(503, "The inspector is busy. Try again soon.", 5)
    service.inspections += 1
    try:
        # The first use of dragoman.inspect imports PyTorch, which must not hold up the event loop.
        loop, folder = asyncio.get_running_loop(), route[0].folder
        html = await unless_gone(
            request, loop.run_in_executor(service.inspector, lambda: dragoman.inspect(folder, text).html)
        )
    finally:
        service.inspections -= 1
    return HTMLResponse(html, headers=_INSPECTOR_HEADERS)
