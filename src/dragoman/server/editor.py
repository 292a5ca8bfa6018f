"""The routes of the page's editor: a text's sentences, their translations and matches, and completion of a prefix.

The page confirms a translation through /suggest.
"""

import re
from functools import partial
from itertools import pairwise
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from dragoman.memory import Memory
from dragoman.memory.keys import normalised
from dragoman.server.detection import sample_of
from dragoman.server.errors import RequestError
from dragoman.server.fields import Fields
from dragoman.server.libretranslate import segment_json, warnings_json
from dragoman.server.models import Cascade, languages_of
from dragoman.server.service import Service
from dragoman.server.translation import Result
from dragoman.text.alphabet import SENTENCE_ENDS
from dragoman.text.passage import plain
from dragoman.text.patterns import Patterns, matches
from dragoman.text.sentences import sentence_ranges
from dragoman.text.spans import span_pattern
from dragoman.translator.records import match_record

Range = tuple[int, int]

_ALTERNATIVES = 3
_BATCH = 12  # sentences that the page is told to ask for at once
_MAX_SENTENCES = 5000  # each is a text area in the browser
_MAX_PREFIX = 2000  # characters
_MAX_STORED = 10  # wordings of one sentence
_END = re.compile(f"[{SENTENCE_ENDS}]")
_END_IN_TAGS = re.compile(rf"([{SENTENCE_ENDS}])((?:</[\w:-]++>)++)")
_SPANS = span_pattern(frozenset())


def routes(service: Service) -> list[Route]:
    return [
        Route(f"/editor/{handler.__name__}", service.guarded(handler, service.limits.text_body), methods=["POST"])
        for handler in (sentences, translate, complete)
    ]


async def sentences(service: Service, request: Request, fields: Fields) -> Response:
    """The text is its `sentences` among its `gaps`, which have no letter or digit."""
    text = _one_text(service, fields)
    source, target = service.models.pair(fields.text("source"), fields.text("target"))
    source = source or (await service.detect_source(sample_of([text]), target)).language
    memory = service.memory(source, target)
    work = partial(_rows, text, service.models.cascade(source, target), memory, service.patterns)
    ranges = await service.scheduler.texts.submit(work, len(text))
    edges = [0, *(edge for each in ranges for edge in each), len(text)]
    pieces = [text[start:end] for start, end in pairwise(edges)]
    return JSONResponse(
        {
            "source": source,
            "sentences": pieces[1::2],
            "gaps": pieces[::2],
            "memory": "none" if memory is None else "store" if service.can_remember(source, target) else "readOnly",
            "batch": min(_BATCH, service.limits.batch),
        }
    )


async def translate(service: Service, request: Request, fields: Fields) -> Response:
    texts = fields.texts(service.limits)
    source, target = service.models.named_pair(fields.text("source"), fields.text("target"))
    task = await service.task(source, target, fields, alternatives=_ALTERNATIVES, details=True)
    results = await service.scheduler.submit(task, texts)
    stored = await service.scheduler.texts.submit(partial(_stored, texts, service.memory(source, target)))
    service.count(source, target, texts)
    return JSONResponse({"sentences": list(map(_sentence_json, results, stored))})


async def complete(service: Service, request: Request, fields: Fields) -> Response:
    """What follows the `prefix` in a translation that begins with it. It is empty if the model finds none."""
    text, prefix = _one_text(service, fields), fields.text("prefix")
    if len(prefix) > _MAX_PREFIX:
        raise RequestError(f"prefix has {len(prefix):,} characters, and the limit is {_MAX_PREFIX:,}.")
    source, target = service.models.named_pair(fields.text("source"), fields.text("target"))
    [result] = await service.scheduler.submit(await service.task(source, target, fields, prefix=prefix), [text])
    return JSONResponse({"completion": result.text[len(prefix) :] if result.text.startswith(prefix) else ""})


def _one_text(service: Service, fields: Fields) -> str:
    fields.text("q")  # which refuses a list
    return fields.texts(service.limits)[0]


def _rows(text: str, cascade: Cascade, memory: Memory | None, patterns: Patterns) -> list[Range]:
    """Sentences. A paragraph that the memory has stays whole, since its translation may not divide alike."""
    if cascade and cascade[0].translator.config.task != "translation":
        return [(len(text) - len(text.lstrip()), len(text.rstrip()))] if text.strip() else []
    language = languages_of(cascade)[0] if cascade else ""
    ranges = sentence_ranges(_masked(text, patterns), language)
    ranges = [(start, end) for start, end in ranges if any(map(str.isalnum, text[start:end]))]  # not a bullet or a rule
    if len(ranges) > _MAX_SENTENCES:
        cause = f"The text has {len(ranges):,} sentences, and the editor takes {_MAX_SENTENCES:,}."
        raise RequestError(cause, "Edit it in parts.")
    if memory is None:
        return ranges
    paragraphs = _paragraphs(text, ranges)
    wholes = [(own[0][0], own[-1][1]) for own in paragraphs]
    found = memory.exact([text[start:end] for start, end in wholes])
    rows = ([whole] if entries else own for own, whole, entries in zip(paragraphs, wholes, found, strict=True))
    return [row for own in rows for row in own]


def _masked(text: str, patterns: Patterns) -> str:
    """As long as the text. No sentence ends in an address, code, a protected span or a list marker, or before </b>."""
    spans = [
        (found.start(), found.end() if found["marker"] else found.start() + len(found[0].rstrip(".!?…)\"'")))
        for found in _SPANS.finditer(text)
    ]
    letters = list(text)
    for start, end in (*spans, *matches(patterns, text)):
        letters[start:end] = _END.sub("x", text[start:end])
    return _END_IN_TAGS.sub(lambda found: "x" * len(found[2]) + found[1], "".join(letters))


def _paragraphs(text: str, ranges: list[Range]) -> list[list[Range]]:
    paragraphs: list[list[Range]] = []
    for start, end in ranges:
        if not paragraphs or text[paragraphs[-1][-1][1] : start].strip(" \u00a0\u3000"):
            paragraphs.append([])
        paragraphs[-1].append((start, end))
    return paragraphs


def _stored(texts: list[str], memory: Memory | None) -> list[list[str]]:
    """The memory's wordings of each very text. The page calls a translation confirmed only if it is among them."""
    if memory is None:
        return [[] for _ in texts]
    return [
        [plain(entry.target) for entry in entries if normalised(plain(entry.source)) == normalised(text)][:_MAX_STORED]
        for text, entries in zip(texts, memory.exact(texts), strict=True)
    ]


def _sentence_json(result: Result, stored: list[str]) -> dict[str, Any]:
    return {
        **_choice_json(result),
        "match": match_record(result.match),
        "segments": list(map(segment_json, result.segments)),
        "alternatives": list(map(_choice_json, result.alternatives)),
        "stored": stored,
    }


def _choice_json(result: Result) -> dict[str, Any]:
    return {"text": result.text, "warnings": warnings_json(result.notes)}
