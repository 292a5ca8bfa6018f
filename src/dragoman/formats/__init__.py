"""File formats: one module or folder for each, and the table of them all.

To add a format, write its module beside the others and give it a row in `FORMATS`. The command line, the server,
`read_corpus` and `read_glossary` all go by that table. What several formats share is in `common/`, and
docs/documents.md walks through an example.
"""

import importlib
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any, NamedTuple

from dragoman.errors import DragomanError
from dragoman.formats.common.document import Document, ended_alike
from dragoman.formats.common.document import File as File
from dragoman.formats.common.document import ForeignFileError as ForeignFileError
from dragoman.text.passage import Passage, TranslatePassages


class Format(NamedTuple):
    """A format's extensions, and the readers of what it gives.

    Each reader is named as "module.name" within this package. It is imported, with its libraries, only when a file
    needs it.
    """

    extensions: tuple[str, ...]
    roots: tuple[str, ...] = ()
    """What its outermost element may be called, if it is XML. By that, a corpus in an .xml file is known."""
    binary: bool = False
    """Whether it is an archive, and no text for a terminal."""

    document: str = ""
    """Passages to translate: a class that makes a `Document` of a `File`."""
    approved: str = ""
    """Of a document that also holds translations, those that a person approved: a function of a `File`."""

    units: str = ""
    """Pairs that name their languages: a function from a stream, its name and an encoding to `Unit`s."""
    table: str = ""
    """Pairs in columns: what makes a `Table` of a file's lines, its name and a `HeaderTest`."""
    sheets: str = ""
    """Pairs or terms in several tables: a function from a file's bytes, its name and a `HeaderTest` to `Sheets`."""
    concepts: str = ""
    """Terms for a glossary: a function from a file's bytes, its name and an encoding to `Concept`s."""


FORMATS = {
    "text": Format((".txt",), document="text.TextDocument"),
    "markdown": Format((".md", ".markdown"), document="markdown.MarkdownDocument"),
    "html": Format((".html", ".htm", ".xhtml"), document="html.HtmlDocument"),
    "srt": Format((".srt",), document="subtitles.SubRipDocument"),
    "vtt": Format((".vtt",), document="subtitles.WebVttDocument"),
    "po": Format((".po", ".pot"), document="po.PoDocument", approved="po.read_approved", units="po.read_units"),
    "xliff": Format(
        (".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff"),
        roots=("xliff",),
        document="xliff.XliffDocument",
        approved="xliff.read_approved",
        units="xliff.read_units",
    ),
    "docx": Format((".docx",), binary=True, document="docx.WordDocument"),
    "pptx": Format((".pptx",), binary=True, document="pptx.PowerPointDocument"),
    "json": Format((".json",), document="json.JsonDocument"),
    "arb": Format((".arb",), document="json.ArbDocument"),
    "android": Format((".xml",), document="android.AndroidDocument"),
    "properties": Format((".properties",), document="properties.PropertiesDocument"),
    "tmx": Format((".tmx",), roots=("tmx",), units="tmx.read_units"),
    "csv": Format((".csv", ".tsv"), table="csv.read_table"),
    "jsonl": Format((".jsonl", ".ndjson"), table="jsonl.Records"),
    "xlsx": Format((".xlsx", ".xlsm"), binary=True, sheets="xlsx.read_sheets"),
    "tbx": Format((".tbx",), roots=("martif", "tbx"), concepts="tbx.read_concepts"),
}

_DOCUMENTS = [name for name, format in FORMATS.items() if format.document]
EXTENSIONS = {extension: name for name in _DOCUMENTS for extension in FORMATS[name].extensions}
"""The name of the format, for each extension that can be translated."""

MAX_BYTES = 100_000_000
"""Of a document."""

# Binary formats that are not translated. Unlike an unknown one, none can be taken for text.
_BINARY = (
    *(".doc", ".docm", ".dotx", ".epub", ".idml", ".odp", ".ods", ".odt", ".pages", ".pdf", ".potx", ".pps"),
    *(".ppsx", ".ppt", ".pptm", ".rtf", ".xls", ".xlsx"),
)


def load(reader: str) -> Any:
    """The class or the function that a `Format` names."""
    module, name = reader.split(".")
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)


def parse_format(asked: str) -> str:
    """The format that a user asked for, by its name or its extension."""
    word = str(asked).strip().lower().removeprefix(".")
    word = "vtt" if word == "webvtt" else EXTENSIONS.get(f".{word}", word)
    if word not in _DOCUMENTS:
        raise DragomanError(f"--format takes one of {', '.join(_DOCUMENTS)}, not {asked!r}.")
    return word


def format_of(name: str) -> str | None:
    """By a file's name. None stands for lines that only the command line reads: no extension, or gzipped text."""
    path = PurePath(name.lower())
    gzipped = path.suffix == ".gz"
    suffix = PurePath(path.stem).suffix if gzipped else path.suffix
    if not suffix or (gzipped and suffix == ".txt"):
        return None
    if suffix not in EXTENSIONS:
        # As lines of text, its keys and its syntax would be translated too, and no program could open the result.
        raise DragomanError(
            f"Dragoman does not translate {suffix} files.",
            f"Save {name} as DOCX, PPTX, HTML or text."
            if suffix in _BINARY
            else f"Convert {name} to one of {' '.join(EXTENSIONS)}, "
            "or add --format text if every line of it is plain text.",
        )
    if gzipped:
        raise DragomanError(f"{name} is a gzipped document, and only plain text is read that way.", "Unpack it first.")
    return EXTENSIONS[suffix]


def check_output_name(name: str, format: str) -> None:
    """A translation is never converted, so its name must not promise another format."""
    suffix = PurePath(name).suffix.lower()
    promised = EXTENSIONS.get(suffix, "binary" if suffix in _BINARY else "text")
    if format != "text" and promised not in (format, "text"):
        raise DragomanError(f"The translation keeps the format {format}, so {name} is the wrong name for it.")


def open_document(file: File, format: str) -> Document:
    if len(file.data) > MAX_BYTES:
        raise DragomanError(f"{file.name} is larger than {MAX_BYTES // 10**6} MB.", "Translate it in parts.")
    return load(FORMATS[format].document)(file)


def translate_document(file: File, format: str, translate: TranslatePassages) -> bytes:
    return translate_documents([file], format, translate)[0]


def translate_documents(files: Iterable[File], format: str, translate: TranslatePassages) -> list[bytes]:
    """With one call for all their passages."""
    documents = [open_document(file, format) for file in files]
    passages = [passage for document in documents for passage in document.passages]
    translations = iter([finished(old, new, format) for old, new in zip(passages, translate(passages), strict=True)])
    return [document.render([next(translations) for _ in document.passages]) for document in documents]


def finished(source: Passage, translation: Passage, format: str) -> Passage:
    """The translation as a document's `render` takes it."""
    return translation if format == "text" else ended_alike(source, translation)


def approved_translations(file: File, format: str) -> list[tuple[str, ...]]:
    """Each as its source, and then all that tells it from another translation."""
    return load(FORMATS[format].approved)(file)
