"""LibreTranslate's API, with some fields of our own: glossaries, encodings, warnings and details."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from dragoman.errors import DragomanError
from dragoman.formats import EXTENSIONS, File, format_of
from dragoman.server.detection import Detection, sample_of, sample_of_files
from dragoman.server.downloads import Download
from dragoman.server.errors import RequestError
from dragoman.server.fields import Fields
from dragoman.server.limits import MAX_SUGGESTION, MB
from dragoman.server.models import AUTO, ServedModel, is_settings_test, name_of
from dragoman.server.scheduler import size_of
from dragoman.server.service import Service
from dragoman.server.translation import Note, Result, TranslationTask, html_file, silent
from dragoman.text.lines import harmless
from dragoman.translator.documents import output_name
from dragoman.translator.records import match_record
from dragoman.translator.results import Segment

_TYPING_PAUSE = 300  # milliseconds that a front end should wait before it asks
_MAX_WARNINGS = 1000
_MAX_QUOTED = 300  # characters of the passage that a warning is about
_MAX_STEM, _MAX_SUFFIX = 150, 20  # characters of a file's name
_NO_TEXT = re.compile(r"(?!\s)[\0-\x1f\x7f-\x9f\ufffe\uffff]")


def routes(service: Service) -> list[Route]:
    return [
        Route("/translate", service.guarded(translate, service.limits.text_body), methods=["POST"]),
        Route("/detect", service.guarded(detect, service.limits.text_body), methods=["POST"]),
        Route("/translate_file", service.guarded(translate_file, service.limits.file_body), methods=["POST"]),
        Route("/download_file/{name}", partial(download_file, service)),
        Route("/languages", partial(languages, service), methods=["GET", "POST"]),  # libretranslatepy 2.1.1 posts
        Route("/frontend/settings", partial(frontend_settings, service)),
        Route("/suggest", service.guarded(suggest, service.limits.text_body), methods=["POST"]),
    ]


async def translate(service: Service, request: Request, fields: Fields) -> Response:
    texts = fields.texts(service.limits)
    asked = fields.text("source"), fields.text("target")
    if is_settings_test(service.models, texts, *asked):
        return JSONResponse({"translatedText": fields.values["q"]})
    source, target = service.models.pair(*asked)
    format = fields.choice("format", ("text", "html"))
    alternatives, details = fields.count("alternatives", service.limits.alternatives), fields.flag("details")

    detected = None
    if source is None:
        if format == "html":
            files = map(html_file, texts)
            sample = await service.scheduler.texts.submit(partial(sample_of_files, files, "html"), size_of(texts))
        else:
            sample = sample_of(texts)
        detected = await service.detect_source(sample, target)
        source = detected.language

    task = await service.task(source, target, fields, html=format == "html", alternatives=alternatives, details=details)
    results = await service.scheduler.submit(task, texts)
    service.count(source, target, texts)

    answer = _answer(task, results, detected)
    if isinstance(fields.values["q"], list):
        return JSONResponse(answer)
    return JSONResponse({name: values[0] for name, values in answer.items()})


async def detect(service: Service, request: Request, fields: Fields) -> Response:
    ranking = await service.detect(sample_of(fields.texts(service.limits)))
    return JSONResponse([detection._asdict() for detection in ranking or [service.detector.fallback()]])


async def translate_file(service: Service, request: Request, fields: Fields) -> Response:
    upload = fields.upload("file")
    if not (upload and upload.name):
        advice = "Send one, with its name, in the field file of a multipart form."
        raise RequestError("The request has no file.", advice)
    name, size = _base_name(upload.name), len(upload.data)
    format = _format_of(name.name)
    if size > (limit := service.limits.file_bytes):
        raise RequestError(f"{name} is larger than the limit of {limit / MB:g} MB.", "Translate it in parts.", 413)
    source, target = service.models.pair(fields.text("source"), fields.text("target"))
    service.downloads.check_room(size)
    encoding = fields.encoding("encoding")
    upload.check_not_blank(name.name)

    if source is None:
        files = [silent(File(upload.data, name.name, encoding))]
        sample = await service.scheduler.files.submit(partial(sample_of_files, files, format), size)
        source = (await service.detect_source(sample, target)).language

    task = await service.task(source, target, fields)
    file = File(upload.data, name.name, encoding, task.languages)
    result = await service.scheduler.files.submit(partial(task.translate_file, file, format), size)

    token = service.downloads.keep(Download(_download_name(name, target, task.languages), result.data))
    answer: dict[str, Any] = {"translatedFileUrl": f"{request.base_url}download_file/{token}"}
    if result.notes:
        answer["warnings"] = warnings_json(result.notes)
    if not result.has_text:
        answer["hasText"] = False
    return JSONResponse(answer)


async def download_file(service: Service, request: Request) -> Response:
    """Never as a page: a user's HTML must not run with this server's origin."""
    download = service.downloads.get(request.path_params["name"])
    headers = {
        "Content-Disposition": download.disposition,
        "Content-Security-Policy": "default-src 'none'; sandbox",
        "Cache-Control": "no-store",
    }
    return Response(download.data, headers=headers, media_type="application/octet-stream")


async def languages(service: Service, request: Request) -> Response:
    models = service.models
    return JSONResponse([{**_language_json(code), "targets": sorted(models.routes(code))} for code in models.codes])


async def frontend_settings(service: Service, request: Request) -> Response:
    first = service.models.given[0]
    usual, target = (first.source, first.target) if isinstance(first, ServedModel) else first.usual_pair
    is_settled = service.models.sources == [usual] or (len(service.models.given) == 1 and first.translator.config.langs)
    source = _language_json(usual) if is_settled else {"code": AUTO, "name": "Auto Detect"}
    return JSONResponse(
        {
            "charLimit": service.limits.characters,
            "frontendTimeout": _TYPING_PAUSE,
            "apiKeys": bool(service.keys),
            "keyRequired": bool(service.keys),
            "suggestions": service.resources.has_store,
            **({"glossary": True} if service.resources.terms else {}),
            "filesTranslation": True,
            "supportedFilesFormat": list(EXTENSIONS),
            "language": {"source": source, "target": _language_json(target)},
        }
    )


async def suggest(service: Service, request: Request, fields: Fields) -> Response:
    """A correction, which is in the store and on the disk before this answers."""
    if not service.resources.has_store:
        raise RequestError("This server takes no suggestions.", "It has no memory store to keep them in.", 403)
    text, correction = (_suggested_text(fields, name) for name in ("q", "s"))
    if strays := set(_NO_TEXT.findall(correction)) - set(text):  # it would come back in every format, XML too
        raise RequestError(f"The translation holds the control character U+{ord(min(strays)):04X}.", "Remove it.")
    source, target = service.models.pair(fields.text("source"), fields.text("target"))
    source = source or (await service.detect_source(sample_of([text]), target)).language
    if not service.models.cascade(source, target):
        raise RequestError(f"The source and the target are both {target}.", "Name the language of q as the source.")
    if not service.can_remember(source, target):
        cause = f"This server takes no suggestions from {source} to {target}."
        raise RequestError(cause, "It has no memory store for that pair.", 403)
    origin = fields.choice("origin", ("suggestion", "editor"))
    keep = partial(service.resources.remember, (source, target), text, correction, origin)
    await service.scheduler.corrections.submit(keep)
    return JSONResponse({"success": True})


def _suggested_text(fields: Fields, name: str) -> str:
    text = fields.typed_text(name, "").strip()
    if not any(map(str.isprintable, text)):
        raise RequestError(f"{name} has no text.", "A suggestion is a source text q and its translation s.")
    if len(text) > MAX_SUGGESTION:
        cause = f"{name} has {len(text):,} characters, and a suggestion's limit is {MAX_SUGGESTION:,}."
        raise RequestError(cause, "Send each paragraph by itself.")
    return text


def _base_name(name: str) -> PurePosixPath:
    """Without the folders that some clients send, and without controls, which can disguise an extension."""
    last = name.replace("\\", "/").rpartition("/")[2]
    path = PurePosixPath("".join(filter(str.isprintable, last)).strip())
    return PurePosixPath(path.stem[:_MAX_STEM] + path.suffix[:_MAX_SUFFIX])


def _download_name(name: PurePosixPath, target: str, langs: tuple[str, str] | None) -> str:
    """Programs find a catalogue by its name, so app_en.arb becomes app_de.arb."""
    own = output_name(Path(name), langs)
    return own.name if own.stem != name.stem else f"{own.stem}_{target}{own.suffix}"


def _format_of(name: str) -> str:
    with suppress(DragomanError):
        if format := format_of(name):
            return format
    raise RequestError(f"{name} is not a kind of file that is translated here.", f"These are: {' '.join(EXTENSIONS)}")


def _answer(task: TranslationTask, results: Sequence[Result], detected: Detection | None) -> dict[str, list[Any]]:
    """A field has a value for each text. With no warning and no match, the answer is just LibreTranslate's."""
    answer: dict[str, list[Any]] = {"translatedText": [result.text for result in results]}
    if detected:
        answer["detectedLanguage"] = [detected._asdict()] * len(results)
    if task.alternatives:
        answer["alternatives"] = [[other.text for other in result.alternatives] for result in results]
    if any(result.notes for result in results):
        answer["warnings"] = [warnings_json(result.notes) for result in results]
    if any(other.notes for result in results for other in result.alternatives):
        answer["alternativeWarnings"] = [
            [warnings_json(other.notes) for other in result.alternatives] for result in results
        ]
    if any(result.match for result in results):
        answer["match"] = [
            result.match and {"percent": result.match.percent, "exact": result.match.exact} for result in results
        ]
    if task.details:
        answer["segments"] = [list(map(segment_json, result.segments)) for result in results]
    return answer


def warnings_json(notes: Sequence[Note]) -> list[dict[str, str | None]]:
    """Bounded, since a large file with the wrong model has a warning for every line."""
    shown = [Note(message, source and harmless(source, _MAX_QUOTED)) for message, source in notes[:_MAX_WARNINGS]]
    if len(notes) > _MAX_WARNINGS:
        shown.append(Note(f"{len(notes) - _MAX_WARNINGS:,} more warnings were left out."))
    return [note._asdict() for note in shown]


def segment_json(segment: Segment) -> dict[str, Any]:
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
        "match": match_record(segment.match),
    }


def _language_json(code: str) -> dict[str, str]:
    return {"code": code, "name": name_of(code)}
