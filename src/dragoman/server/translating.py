"""Texts, HTML and files on their way along a route. All of this runs beside the event loop."""

import codecs
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from dragoman.documents import File, open_document, translate_document, translate_documents
from dragoman.errors import DragomanError
from dragoman.server.glossaries import Terms
from dragoman.server.models import Route, languages_along
from dragoman.text.glossary import Glossary
from dragoman.text.passage import Passage
from dragoman.translator import Translator
from dragoman.translator.results import Segment, Translation


class Result(NamedTuple):
    text: str
    alternatives: Sequence[str] = ()
    segments: Sequence[Segment] = ()


@dataclass(frozen=True)
class Task:
    """All that a request asks for, but its texts."""

    route: Route
    terms: Terms | None = None
    html: bool = False
    alternatives: int = 0
    details: bool = False

    def __post_init__(self) -> None:
        if self.terms:
            _check_translates(self.route, "use a glossary. Leave it out")

    def __call__(self, texts: list[str]) -> Sequence[Result]:
        if not self.route:
            return list(map(Result, texts))
        return list(map(Result, self._html(texts))) if self.html else self._texts(texts)

    def file(self, file: File, format: str) -> bytes:
        if not self.route:
            open_document(file, format)  # to refuse what any other pair would
            return file.data
        return translate_document(file, format, partial(self._passages, lines=format == "text"))

    def _steps(self) -> Iterator[tuple[Translator, Glossary | None]]:
        for number, model in enumerate(self.route):
            yield model.translator, (self.terms.later if number else self.terms.first) if self.terms else None

    def _texts(self, texts: list[str]) -> list[Result]:
        *pivots, (last, glossary) = self._steps()
        for translator, terms in pivots:
            texts = translator.translate(texts, glossary=terms)
        n_best, details = self.alternatives + 1, self.details and not pivots
        if n_best == 1 and not details:
            return list(map(Result, last.translate(texts, glossary=glossary)))
        # More hypotheses than the model's own beam holds need a wider one, which must not change the main text.
        wide = n_best > last.config.search.beam
        mains = last.hypotheses(texts, n_best=1 if wide else n_best, details=details, glossary=glossary)
        others = last.hypotheses(texts, n_best=n_best, glossary=glossary) if wide else mains
        return [
            Result(main.text, _besides(main.text, other)[: self.alternatives], main.segments)
            for main, other in zip(mains, others, strict=True)
        ]

    def _html(self, texts: list[str]) -> list[str]:
        files = (html_file(text, languages_along(self.route)) for text in texts)
        return [data.decode("utf-8-sig") for data in translate_documents(files, "html", self._passages)]

    def _passages(self, passages: Sequence[Passage], lines: bool = False) -> Sequence[Passage]:
        if not lines:
            _check_translates(self.route, "keep a document's markup. Send plain text")
        for translator, glossary in self._steps():
            passages = translator.translate_passages(passages, lines, glossary=glossary)
        return passages


def _check_translates(route: Route, advice: str) -> None:
    for model in route:
        if model.translator.config.task != "translation":
            raise DragomanError(
                f"The model from {model.source} to {model.target} does another task than translation, "
                f"so it cannot {advice}."
            )


def _besides(text: str, translation: Translation) -> list[str]:
    return list(dict.fromkeys(h.text for h in translation.hypotheses if h.text.strip() and h.text != text))


def html_file(text: str, langs: tuple[str, str] | None = None) -> File:
    """The text is decoded already. A byte order mark outranks any charset that it still declares."""
    return File(codecs.BOM_UTF8 + text.removeprefix("\ufeff").encode(), "q", langs=langs)
