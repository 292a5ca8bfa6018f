"""The web page: its files in web/, and the routes that it needs besides LibreTranslate's."""

import asyncio
from functools import partial
from importlib.resources import files
from pathlib import PurePath

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

import dragoman
from dragoman.errors import is_light_install
from dragoman.server import editor
from dragoman.server.detection import sample_of
from dragoman.server.errors import RequestError
from dragoman.server.fields import Fields
from dragoman.server.models import languages_of
from dragoman.server.service import Service
from dragoman.text.glossary import Glossary

_MAX_INSPECTIONS = 4  # one is made at a time, and the others wait
_MAX_INSPECTED = 1000  # characters

# Not the system's table, which on Windows may call a script plain text.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",  # with no-referrer, the inspector's form would be sent with Origin: null
    "Cache-Control": "no-cache",
}
# The inspector's page states the rest of its policy itself.
_INSPECTOR_HEADERS = {"Content-Security-Policy": "frame-ancestors 'none'", "Cache-Control": "no-store"}


def routes(service: Service) -> list[Route]:
    limited_inspect = partial(inspect, slots=asyncio.Semaphore(_MAX_INSPECTIONS))
    return [
        Route("/", static_file),
        Route("/static/{name}", static_file),
        Route("/glossary", service.guarded(glossary, service.limits.file_body), methods=["POST"]),
        Route("/inspect", service.guarded(limited_inspect, service.limits.text_body), methods=["POST"]),
        *editor.routes(service),
    ]


async def static_file(request: Request) -> Response:
    name = request.path_params.get("name", "index.html")
    for file in (files("dragoman.server") / "web").iterdir():
        if file.name == name and (media_type := _MEDIA_TYPES.get(PurePath(name).suffix)):
            return Response(file.read_bytes(), headers=_PAGE_HEADERS, media_type=media_type)
    raise HTTPException(404)


async def glossary(service: Service, request: Request, fields: Fields) -> Response:
    """The terms of a glossary file, just as a translation would take them from it."""
    if not (upload := fields.upload("glossary")):
        raise RequestError("The request has no file.", "Send one in the field glossary of a multipart form.")
    upload.check_not_blank(upload.name or "glossary")
    source, target = (service.models.code(fields.text(side)) for side in ("source", "target"))
    cascade = service.models.cascade(source, target)

    def read() -> list[tuple[str, str]]:
        terms = fields.terms(languages_of(cascade) if cascade else (source, target))
        Glossary(terms)  # to refuse now what a translation would refuse later
        return terms

    return JSONResponse({"terms": await service.scheduler.files.submit(read, len(upload.data))})


async def inspect(service: Service, request: Request, fields: Fields, slots: asyncio.Semaphore) -> Response:
    text = fields.text("q")
    source, target = service.models.pair(fields.text("source"), fields.text("target"))
    if len(text) > (limit := min(_MAX_INSPECTED, service.limits.characters)):
        raise RequestError(f"The inspector shows one sentence of up to {limit:,} characters.", "Give a shorter one.")
    source = source or (await service.detect_source(sample_of([text]), target)).language
    cascade = service.models.cascade(source, target)
    if len(cascade) != 1:
        raise RequestError(f"The inspector shows one model, and {source} to {target} takes {len(cascade) or 'none'}.")
    [model] = cascade
    config = model.translator.config
    langs = config.langs if config.multilingual or config.prefix else None  # either may be what the server chose
    if is_light_install():
        raise RequestError("The inspector needs PyTorch, which the light install leaves out.", "", 501)
    if slots.locked():
        raise RequestError("The inspector is busy.", "Try again soon.", 503, retry_after=5)
    async with slots:
        # The first mention of dragoman.inspect imports PyTorch, which must not hold up the event loop.
        html = await service.scheduler.inspections.submit(
            lambda: dragoman.inspect(model.folder, text, langs=langs).html
        )
    return HTMLResponse(html, headers=_INSPECTOR_HEADERS)
