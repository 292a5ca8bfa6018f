"""/translate and /detect"""

import asyncio
from collections.abc import Sequence
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from dragoman.errors import DragomanError
from dragoman.server.batching import SHORT, size_of
from dragoman.server.detection import Guess, sample_of, sample_of_files
from dragoman.server.fields import Fields
from dragoman.server.glossaries import Terms, read_terms
from dragoman.server.languages import AUTO, spelling
from dragoman.server.leaving import unless_gone
from dragoman.server.models import Route, languages_along
from dragoman.server.service import Service
from dragoman.server.translating import Result, Task, as_json, html_file
from dragoman.translator.results import Segment


async def translate(service: Service, request: Request, fields: Fields) -> Response:
    texts, (source, target) = fields.texts(service.limits), languages_of(service, fields)
    format = fields.text("format", "text").strip().lower()
    if format not in ("text", "html"):
        raise DragomanError(f"format takes text or html, not {format[:40]!r}.")
    alternatives, details = fields.count("alternatives", service.limits.alternatives), fields.flag("details")
    guess, size = None, size_of(texts)
    if source is None:
        if format == "html":
            sampling = service.turns.submit(lambda: sample_of_files(map(html_file, texts), "html"), size)
            sample = await unless_gone(request, sampling)
        else:
            sample = sample_of(texts)
        guess = await source_of(service, request, sample, target)
        source = guess.language
    route = service.models.route(source, target)
    task = Task(route, await terms_of(fields, route), service.patterns, format == "html", alternatives, details)
    answer = service.batcher.submit(task, texts) if size <= SHORT else service.turns.submit(lambda: task(texts), size)
    results: Sequence[Result] = await unless_gone(request, answer)
    service.metrics.characters.labels(source, target).inc(sum(map(len, texts)))

    columns: dict[str, list[Any]] = {"translatedText": [result.text for result in results]}
    if guess:
        columns["detectedLanguage"] = [guess._asdict()] * len(texts)
    if alternatives:
        columns["alternatives"] = [[other.text for other in result.alternatives] for result in results]
    # An answer with nothing to warn of is LibreTranslate's to the letter.
    if any(result.notes for result in results):
        columns["warnings"] = [as_json(result.notes) for result in results]
    if any(other.notes for result in results for other in result.alternatives):
        columns["alternativeWarnings"] = [[as_json(other.notes) for other in result.alternatives] for result in results]
    if details:
        columns["segments"] = [list(map(_segment, result.segments)) for result in results]
    is_list = isinstance(fields.values["q"], list)
    return JSONResponse(columns if is_list else {name: column[0] for name, column in columns.items()})


async def detect(service: Service, request: Request, fields: Fields) -> Response:
    ranking = await _ranking(service, request, sample_of(fields.texts(service.limits)))
    return JSONResponse([guess._asdict() for guess in ranking or [service.detector.fallback()]])


def languages_of(service: Service, fields: Fields) -> tuple[str | None, str]:
    """The source, or None if it is to be detected, and the target."""
    source, target = fields.text("source"), fields.text("target")
    return None if spelling(source) == AUTO else service.models.code(source), service.models.code(target)


async def source_of(service: Service, request: Request, sample: str, target: str) -> Guess:
    return service.detector.source(await _ranking(service, request, sample), target)


async def terms_of(fields: Fields, route: Route) -> Terms | None:
    if fields.values.get("glossary") is None or not route:
        return None
    return await asyncio.to_thread(read_terms, fields, languages_along(route), len(route) > 1)


async def _ranking(service: Service, request: Request, sample: str) -> list[Guess]:
    [ranking] = await unless_gone(request, service.batcher.submit(service.detector.rankings, [sample]))
    return ranking


def _segment(segment: Segment) -> dict[str, Any]:
    return {
        "source": segment.source,
        "text": segment.text,
        "confidence": segment.confidence,
        "sourceWords": segment.source_words,
        "words": segment.words,
        "wordConfidences": segment.word_confidences,
        "alignment": segment.alignment,
        "warnings": segment.warnings,
        "notes": segment.notes,
    }
