"""Files whose text is translated while their form stays. Each format has a module of its own."""

import importlib
from pathlib import PurePath

from dragoman.documents.document import Document, File
from dragoman.errors import DragomanError
from dragoman.text.passage import Passage, TranslatePassages, plain

__all__ = ["EXTENSIONS", "MAX_BYTES", "Document", "File", "format_of", "open_document", "translate_document"]

MAX_BYTES = 100_000_000

# The module and class of each format. Their libraries are imported only when one is needed.
_READERS = {
    "text": "text.Plain",
    "markdown": "markdown.Markdown",
    "html": "html.Html",
    "srt": "subtitles.SubRip",
    "vtt": "subtitles.WebVtt",
    "po": "po.Catalogue",
    "xliff": "xliff.Xliff",
    "docx": "docx.Word",
}
EXTENSIONS = {
    **{".txt": "text", ".md": "markdown", ".markdown": "markdown", ".html": "html", ".htm": "html", ".srt": "srt"},
    **{".vtt": "vtt", ".po": "po", ".pot": "po", ".xlf": "xliff", ".xliff": "xliff", ".docx": "docx"},
}
_UNREAD = (".doc", ".epub", ".odp", ".odt", ".pages", ".pdf", ".ppt", ".pptx", ".rtf", ".xls", ".xlsx")


def format_of(name: str, asked: str | None = None) -> str | None:
    """The format that the user asked for, by its name or an extension, or else the one that a file's name shows."""
    if asked is None and (suffix := PurePath(name).suffix.lower()) in _UNREAD:
        raise DragomanError(f"Dragoman does not translate {suffix} files. Save {name} as DOCX, HTML or text.")
    if asked is None:
        return EXTENSIONS.get(PurePath(name).suffix.lower())
    word = str(asked).strip().lower().removeprefix(".")
    if found := word if word in _READERS else EXTENSIONS.get(f".{word}", "vtt" if word == "webvtt" else None):
        return found
    raise DragomanError(f"--format takes one of {', '.join(_READERS)}, not {asked!r}.")


def open_document(file: File, format: str) -> Document:
    if len(file.data) > MAX_BYTES:
        raise DragomanError(f"{file.name} is larger than {MAX_BYTES // 10**6} MB. Translate it in parts.")
    module, name = _READERS[format].split(".")
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)(file)


def translate_document(file: File, format: str, translate: TranslatePassages) -> bytes:
    document = open_document(file, format)
    translations = translate(passages := document.passages)
    return document.render(translations if format == "text" else list(map(_ended_alike, passages, translations)))


def _ended_alike(source: Passage, translation: Passage) -> Passage:
    """A model that learnt from whole sentences gives a heading or a button a full stop."""
    before, after = plain(source).rstrip(), plain(translation).rstrip()
    if not (before[-1:].isalnum() and after.endswith((".", "。")) and not after.endswith("..")):
        return translation
    last = max(index for index, part in enumerate(translation) if plain([part]).strip())
    if not isinstance(text := translation[last], str):
        return translation
    end = len(text.rstrip())
    return [*translation[:last], text[: end - 1].rstrip(" ") + text[end:], *translation[last + 1 :]]
