"""DeepL's API: text with tag handling, languages and usage. Of version 3, the lists that clients ask for on the way."""

import re
from collections import Counter
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from dragoman.server.detection import sample_of
from dragoman.server.errors import RequestError
from dragoman.server.fields import Fields, checked_texts, parse_form
from dragoman.server.models import Models, is_settings_test
from dragoman.server.scheduler import size_of
from dragoman.server.service import Dialect, Handler, Service
from dragoman.server.tag_handling import TaggedTask, TagHandling
from dragoman.text.languages import english_name, language_of

PREFIXES = ("/v2/", "/v3/")

_NO_LIMIT = 10**12  # characters, as DeepL states it for an account without one
_SURE = 90  # a text's own detection counts from this confidence
# DeepL's names for these targets. Its Python client refuses to ask for plain EN or PT.
_TARGET_CODES = {"en": ("en-GB", "en-US"), "pt": ("pt-BR", "pt-PT"), "zh-Hans": ("zh", "zh-Hans")}
_WRAP = re.compile(r"(?<=\S)[ \t]*+\r?\n[ \t]*+(?=\S)")

_GLOSSARY = "Whoever runs this server can give it a glossary, which then always applies."
_MEMORY = "Whoever runs this server can give it a translation memory, which then always applies."
# To pass over one of these would return a translation that the client takes for something that it is not.
_REFUSED = {
    "glossary_id": _GLOSSARY,
    "glossary_ids": _GLOSSARY,
    "translation_memory_id": _MEMORY,
    "style_id": "Leave it out.",
    "custom_instructions": "Leave it out.",
}


def routes(service: Service) -> list[Route]:
    def route(path: str, handler: Handler, *methods: str, confidential: bool = False) -> Route:
        return Route(path, service.guarded(handler, service.limits.text_body, _DIALECT, confidential), methods=methods)

    counts = Counter[int | None]()
    no_glossaries = partial(fixed, answer={"glossaries": []})
    return [
        route("/v2/translate", partial(translate, counts=counts), "GET", "POST", confidential=True),
        route("/v2/usage", partial(usage, counts=counts), "GET", "POST", confidential=True),
        route("/v2/languages", languages, "GET", "POST"),
        route("/v3/languages", languages_v3, "GET"),
        route("/v2/glossary-language-pairs", partial(fixed, answer={"supported_languages": []}), "GET"),
        route("/v2/glossaries", no_glossaries, "GET"),
        route("/v3/glossaries", no_glossaries, "GET"),
        Route("/v2/document", document, methods=["POST"]),
    ]


def _key(request: Request, fields: Fields) -> str:
    """Older clients send it as a field, or in the address."""
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "deepl-auth-key":
        return key
    return fields.text("auth_key", "") or dict(parse_form(request.scope["query_string"])).get("auth_key", "")


_DIALECT = Dialect(
    key=_key, key_advice="Send it in the header Authorization: DeepL-Auth-Key KEY.", no_key_status=403, texts="text"
)


async def translate(service: Service, request: Request, fields: Fields, counts: Counter[int | None]) -> Response:
    texts = checked_texts(fields.every("text"), "text", service.limits)
    asked = fields.text("source_lang", "auto"), fields.text("target_lang")
    _check_options(fields)
    tags, unwraps = _tag_handling(fields), _unwraps(fields)
    shows_billed = fields.flag("show_billed_characters")

    if is_settings_test(service.models, texts, *asked):
        return JSONResponse({"translations": [{"detected_source_language": "EN", "text": texts[0]}]})
    source, target = service.models.pair(*asked)
    sources = [source] * len(texts) if source else await _detect(service, texts, tags, target)
    inputs = [_WRAP.sub(" ", text) for text in texts] if unwraps and not tags else texts

    translations: list[dict[str, Any]] = [{} for _ in texts]
    for language in dict.fromkeys(sources):
        rows = [row for row, each in enumerate(sources) if each == language]
        task, some = await service.task(language, target), [inputs[row] for row in rows]
        results = await service.scheduler.submit(TaggedTask(task, tags) if tags else task, some)
        service.count(language, target, some)
        for row, result in zip(rows, results, strict=True):
            translations[row] = {"detected_source_language": language_of(language).upper(), "text": result.text}
    counts[service.keys.find(_key(request, fields)) if service.keys else None] += sum(map(len, texts))

    for translation, text in zip(translations, texts, strict=True):
        if shows_billed:
            translation["billed_characters"] = len(text)
        if fields.values.get("model_type"):
            translation["model_type_used"] = "latency_optimized"
    return JSONResponse({"translations": translations})


async def usage(service: Service, request: Request, fields: Fields, counts: Counter[int | None]) -> Response:
    """A key's characters since the server began. Without keys, strangers are not told how the server is used."""
    if service.keys:
        count = counts[service.keys.find(_key(request, fields))]
    else:
        count = 0 if service.origins.is_outside(request.headers) else counts[None]
    return JSONResponse({"character_count": count, "character_limit": _NO_LIMIT})


async def languages(service: Service, request: Request, fields: Fields) -> Response:
    if fields.choice("type", ("source", "target")) == "source":
        return JSONResponse([_language_json(code) for code in _sources(service.models)])
    return JSONResponse([_language_json(code) | {"supports_formality": False} for code in _targets(service.models)])


async def languages_v3(service: Service, request: Request, fields: Fields) -> Response:
    """Weblate asks here what it can translate, and whether to send glossaries and to ask for rephrasing."""
    if fields.text("resource") != "translate_text":
        return JSONResponse([])
    sources = _sources(service.models)
    targets = {*_targets(service.models), *(_plainest(target) for target in service.models.targets)}
    return JSONResponse(
        [
            {
                "lang": code,
                "name": english_name(code),
                "usable_as_source": code in sources,
                "usable_as_target": code in targets,
                "status": "stable",
                "features": {"tag_handling": {"status": "stable"}},
            }
            for code in sorted({*sources, *targets})
        ]
    )


async def fixed(service: Service, request: Request, fields: Fields, answer: object) -> Response:
    return JSONResponse(answer)


async def document(request: Request) -> Response:
    raise RequestError("Documents are not translated by this API.", "Send them to /translate_file.", 404)


def _check_options(fields: Fields) -> None:
    """Hints such as context are passed over, as DeepL may. A demand that cannot be met is refused."""
    for name, advice in _REFUSED.items():
        if fields.values.get(name):
            raise RequestError(f"{name} is not supported here.", advice)
    formality = fields.choice("formality", ("default", "more", "less", "prefer_more", "prefer_less"))
    if formality in ("more", "less"):
        raise RequestError("formality is not supported for any target_lang here.", f"Ask for prefer_{formality}.")


def _unwraps(fields: Fields) -> bool:
    """With 0 the sentences are split all the same, since a model that is given several tends to drop some."""
    if isinstance(fields.values.get("split_sentences"), int):
        return False
    return fields.choice("split_sentences", ("1", "0", "nonewlines")) == "nonewlines"


def _tag_handling(fields: Fields) -> TagHandling | None:
    def names(field: str) -> frozenset[str]:
        values = fields.every(field)
        if not all(isinstance(value, str) for value in values):
            raise RequestError(f"{field} must be the names of tags.")
        return frozenset(name.strip() for value in values for name in value.split(","))

    if not (kind := fields.choice("tag_handling", ("", "xml", "html"))):
        return None
    return TagHandling(
        html=kind == "html",
        ignored=names("ignore_tags"),
        splitting=names("splitting_tags"),
        non_splitting=names("non_splitting_tags"),
        outline=fields.flag("outline_detection", default=True),
        unwraps=_unwraps(fields),
    )


async def _detect(service: Service, texts: list[str], tags: TagHandling | None, target: str) -> list[str]:
    """Each text has its own language. One that is too short to tell takes that of them all."""

    def sample() -> list[str]:
        samples = [tags.sample_of(text) if tags else sample_of([text]) for text in texts]
        return [sample_of(sorted(samples, key=len, reverse=True)), *samples]

    samples = await service.scheduler.texts.submit(sample, size_of(texts))
    overall, *rankings = await service.scheduler.submit(service.detector.rankings, samples)
    sure = (ranking if ranking and ranking[0].confidence >= _SURE else overall for ranking in rankings)
    return [service.detector.choose_source(ranking, target).language for ranking in sure]


def _sources(models: Models) -> list[str]:
    """DeepL's have no regions."""
    return sorted({_plainest(source) for source in models.sources})


def _plainest(code: str) -> str:
    """Plain zh means Simplified Chinese."""
    return code if code == "zh-Hant" else language_of(code)


def _targets(models: Models) -> list[str]:
    return sorted({code for target in models.targets for code in _TARGET_CODES.get(target, [target])})


def _language_json(code: str) -> dict[str, Any]:
    return {"language": code.upper(), "name": english_name(code)}
