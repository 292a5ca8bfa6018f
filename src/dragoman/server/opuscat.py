"""OPUS-CAT's REST API, for its plug-ins in Trados Studio, memoQ and OmegaT.

A plug-in that restores tags builds its translation from the answer's subwords, and puts each tag before the target
subword that is aligned to the source subword after the tag. Nothing requires those to be the model's own subwords.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from dragoman.formats.common.document import ended_alike
from dragoman.server.errors import RequestError
from dragoman.server.fields import Fields, checked_texts, parse_form, read_fields
from dragoman.server.models import Pair, name_of
from dragoman.server.service import Dialect, Handler, Service
from dragoman.server.translation import Result, TranslationTask
from dragoman.text.languages import language_of
from dragoman.text.passage import InlineTag, Part, Passage, tags_in, texts_in
from dragoman.text.words import split_words, starts_of

_MARKER = re.compile(" (PLACEHOLDER|TAGPAIRSTART|TAGPAIREND) ")  # what Trados sends for a tag, with these spaces
_SPACE = "▁"
_MAX_GAP = 1000  # characters, such as markup, between one word and the next
_SENTENCEPIECE = 1  # of the plug-ins' SegmentationMethod


class _Answer(JSONResponse):
    media_type = "application/json; charset=utf-8"  # OmegaT goes by the charset that is stated


class _Aligned(NamedTuple):
    text: str
    source: list[str]
    target: list[str]
    links: list[tuple[int, int]]


class _AnyCaseRoute(Route):
    """ASP.NET ignores the case of a path, and the plug-ins differ in it."""

    def __init__(self, path: str, endpoint: Any, methods: Sequence[str]) -> None:
        super().__init__(path, endpoint, methods=list(methods))
        self.path_regex = re.compile(self.path_regex.pattern, re.IGNORECASE)


def routes(service: Service) -> list[Route]:
    def route(action: str, handler: Handler, *methods: str) -> Route:
        endpoint = service.guarded(handler, service.limits.text_body, _DIALECT)
        return _AnyCaseRoute(f"/MtRestService/{action}", endpoint, methods)

    return [
        route("TranslateJson", translate_json, "GET"),
        route("TranslatePost", translate_json, "POST"),
        route("Translate", translate_text, "GET"),
        route("ListSupportedLanguagePairs", language_pairs, "GET"),
        route("GetLanguagePairModelTags", model_tags, "GET"),
        route("CheckModelStatus", model_status, "GET"),
        route("PreOrderBatch", pre_order, "POST"),
        route("Customize", customize, "POST"),
    ]


async def _read(request: Request) -> Fields:
    """The fields are in the address or a form, in any case. A body in JSON is a batch, which nothing here needs."""
    if request.method == "POST" and "form" in request.headers.get("content-type", ""):
        pairs = (await read_fields(request)).pairs
    else:
        pairs = parse_form(request.scope["query_string"])
    names = {name.lower(): name for name in ("tokenCode", "input", "srcLangCode", "trgLangCode")}
    return Fields({names.get(name.lower(), name): value for name, value in reversed(pairs)}, is_json=False)


def _key(request: Request, fields: Fields) -> str:
    """The plug-ins always send 0, which their users cannot change."""
    token = fields.text("tokenCode", "")
    return "" if token == "0" else token


_DIALECT = Dialect(
    read=_read,
    key=_key,
    key_advice="Send it in the field tokenCode. OPUS-CAT's plug-ins cannot, and need a server without keys.",
    no_key_status=403,
)


async def translate_json(service: Service, request: Request, fields: Fields) -> Response:
    text, source, target, links = await _translate(service, fields, aligned=True)
    return _Answer(
        {
            "translation": text,
            "Translation": text,
            "SegmentedSourceSentence": [piece.replace(" ", _SPACE) for piece in source],
            "SegmentedTranslation": [piece.replace(" ", _SPACE) for piece in target],
            "SegmentedAlignmentSourceToTarget": _grouped(links),
            "SegmentedAlignmentTargetToSource": _grouped((j, i) for i, j in links),
            "AlignmentString": " ".join(f"{i}-{j}" for i, j in links),  # if null, Trados leaves a tagged segment empty
            "RawTranslation": " ".join(piece.replace(" ", _SPACE) for piece in target),
            "Segmentation": _SENTENCEPIECE,
            "AutoEditedTranslation": False,
        }
    )


async def translate_text(service: Service, request: Request, fields: Fields) -> Response:
    return PlainTextResponse((await _translate(service, fields, aligned=False)).text)


async def language_pairs(service: Service, request: Request, fields: Fields) -> Response:
    """Without varieties: Trados parts a pair at its hyphens, and compares it with two-letter codes."""
    plain = {code: language_of(code) for code in service.models.codes}
    return _Answer(sorted({f"{plain[source]}-{plain[target]}" for source, target in service.models.pairs()}))


async def model_tags(service: Service, request: Request, fields: Fields) -> Response:
    """A tag picks one of a pair's fine-tuned models, and here a pair has one."""
    return _Answer([])


async def model_status(service: Service, request: Request, fields: Fields) -> Response:
    """Trados shows this for each pair of a project, and its dialog cannot take a refusal."""
    try:
        source, target = _pair(service, fields)
        cascade = service.models.cascade(source, target)
    except RequestError as error:
        return _Answer(error.cause)
    way = "".join(f", by way of {name_of(model.target)}" for model in cascade[:-1])
    memory = ", with a translation memory" if service.memory(source, target) else ""
    return _Answer(f"Dragoman translates from {name_of(source)} to {name_of(target)}{way}{memory}.")


async def pre_order(service: Service, request: Request, fields: Fields) -> Response:
    """Nothing is translated ahead, since a correction must count from the very next segment."""
    return Response()


async def customize(service: Service, request: Request, fields: Fields) -> Response:
    advice = "Add the reviewed files to its memory with `dragoman memory add`, or fine-tune with `dragoman train`."
    raise RequestError("This server does not fine-tune.", advice, 501)


def _pair(service: Service, fields: Fields) -> Pair:
    return service.models.named_pair(fields.text("srcLangCode"), fields.text("trgLangCode"))


async def _translate(service: Service, fields: Fields, aligned: bool) -> _Aligned:
    [text] = checked_texts([fields.text("input", "")], "input", service.limits)
    source, target = _pair(service, fields)
    has_tags = bool(_MARKER.search(text))
    task = await service.task(source, target, details=aligned and not has_tags)
    [result] = await service.scheduler.submit(_Task(task, has_tags), [text])
    service.count(source, target, [text])
    return result


@dataclass(frozen=True)
class _Task:
    task: TranslationTask
    has_tags: bool

    def __call__(self, texts: list[str]) -> Sequence[_Aligned]:
        if not self.has_tags:
            return list(map(_by_words, texts, self.task(texts)))
        sources = list(map(_passage, texts))
        return list(map(_by_tags, sources, map(ended_alike, sources, self.task.translate_passages(sources))))


def _passage(text: str) -> Passage:
    """A tag whose partner lies in another segment is a point."""
    parts: list[Part] = []
    opens: list[int] = []
    for number, piece in enumerate(_MARKER.split(text)):
        if number % 2 == 0:
            parts += filter(None, [piece])
        elif piece == "TAGPAIREND" and opens:
            parts[opens.pop()] = InlineTag("open")
            parts.append(InlineTag("close"))
        else:
            opens += [len(parts)] if piece == "TAGPAIRSTART" else []
            parts.append(InlineTag("word" if piece == "PLACEHOLDER" else "point"))
    return parts


def _by_tags(source: Passage, target: Passage) -> _Aligned:
    """For Trados. Each run of text is one subword, and the links say where the translator has put the tags.

    To return the markers would not do: the plug-in gives them out in their old order, or shows them as text.
    """
    pieces: list[str] = []
    places: dict[InlineTag, int] = {}
    for before, part in pairwise(["", *target]):
        if isinstance(part, str):
            pieces.append(part)
            continue
        if isinstance(before, InlineTag):
            pieces.append("")  # or tags that meet would stand in the source's order
        places[part] = len(pieces)
    links, runs = [], 0
    for is_text, group in groupby(source, lambda part: isinstance(part, str)):
        if is_text:
            runs += 1
        else:  # tags with no text between them share a link
            tags = tags_in(list(group))
            choose = min if any(tag.kind == "open" for tag in tags) else max
            links.append((runs, choose(places[tag] for tag in tags)))
    return _Aligned(_without_tags(target), texts_in(source), pieces, links)


def _without_tags(passage: Passage) -> str:
    """A placeholder leaves one space, and none before a mark."""
    text = "".join(part if isinstance(part, str) else "\0" if part.kind == "word" else "" for part in passage)
    return re.sub(r" ?\0[ \0]*+([.,;:!?]?)", lambda gap: gap[1] or " ", text).strip(" ")


def _by_words(text: str, result: Result) -> _Aligned:
    """For memoQ, which sends no tags and places them itself. A pivot has no alignment, and gets a diagonal."""
    links: set[tuple[int, int]] = set()
    source, target = _Words(text), _Words(result.text)
    for segment in result.segments:
        rows, columns = source.locate(segment.source_words), target.locate(segment.words)
        links.update((rows[i], columns[j]) for i, j in segment.alignment if rows[i] >= 0 and columns[j] >= 0)
    if not links:
        links = {(i, i * len(target.pieces) // len(source.pieces)) for i in range(len(source.pieces))}
    return _Aligned(result.text, source.pieces, target.pieces, sorted(links))


class _Words:
    """A text in pieces that add up to it, each a word with the space before it."""

    def __init__(self, text: str) -> None:
        words = split_words(text)
        self.pieces = ["".join(word) for word in words] or [""]
        self.pieces[-1] += text[len(text.rstrip()) :]
        self._text, self._done = text, 0
        self._numbers = {start: number for number, start in enumerate(starts_of(words))}

    def locate(self, words: Iterable[str]) -> list[int]:
        """The piece with which each of the text's next words begins, or -1."""
        numbers = []
        for word in words:
            start = self._text.find(word, self._done, self._done + len(word) + _MAX_GAP)
            self._done = self._done if start < 0 else start + len(word)
            numbers.append(self._numbers.get(start, -1))
        return numbers


def _grouped(links: Iterable[tuple[int, int]]) -> dict[int, list[int]]:
    grouped = defaultdict(list)
    for key, value in sorted(links):
        grouped[key].append(value)
    return grouped
