"""The routes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.routing import Route

from dragoman.server import about_routes, file_routes, page_routes, text_routes
from dragoman.server.middleware import Middleware, unrouted
from dragoman.server.service import Service


def create_app(service: Service) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        service.close()

    # FastAPI's documentation pages load their scripts from elsewhere, and its traces would record query strings.
    app = FastAPI(
        openapi_url=None,
        lifespan=lifespan,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_exception_handler(HTTPException, unrouted)
    for path, handler, most_bytes in (
        ("/translate", text_routes.translate, service.limits.text_body),
        ("/detect", text_routes.detect, service.limits.text_body),
        ("/translate_file", file_routes.translate_file, service.limits.file_body),
        ("/glossary", file_routes.glossary, service.limits.file_body),
        ("/inspect", page_routes.inspect, service.limits.text_body),
    ):
        app.add_route(path, service.guarded(handler, most_bytes), ["POST"])
    for path, endpoint, methods in (
        ("/languages", about_routes.languages, ["GET", "POST"]),  # libretranslatepy 2.1.1 posts
        ("/frontend/settings", about_routes.settings, ["GET"]),
        ("/suggest", about_routes.suggest, ["POST"]),
        ("/health", about_routes.health, ["GET"]),
        ("/metrics", about_routes.metrics, ["GET"]),
        ("/download_file/{name}", file_routes.download_file, ["GET"]),
        ("/", page_routes.page, ["GET"]),
        ("/static/{name}", page_routes.page, ["GET"]),
    ):
        app.add_route(path, partial(endpoint, service), methods)
    routes = [route for route in app.routes if isinstance(route, Route)]
    app.add_middleware(Middleware, service.access, service.metrics, routes)
    return app
