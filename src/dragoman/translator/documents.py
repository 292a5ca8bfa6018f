"""Translating a file: from a document on disk to its translation on disk."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from dragoman.errors import DragomanError
from dragoman.formats import (
    EXTENSIONS,
    MAX_BYTES,
    File,
    check_output_name,
    finished,
    format_of,
    parse_format,
    translate_document,
)
from dragoman.formats.common.document import Document
from dragoman.storage.folder import ModelConfig, PathLike
from dragoman.text.lines import extension_of, opened
from dragoman.text.passage import Passage
from dragoman.translator.outputs import (
    BY_LANGUAGE,
    FilesRead,
    check_approved_kept,
    check_replaceable,
    open_output,
    output_path,
    tracked,
)
from dragoman.translator.pipeline import Pipeline
from dragoman.translator.streaming import translate_passages


def translate_file(
    pipeline: Pipeline,
    source: Path,
    output: PathLike,
    format: str | None,
    encoding: str | None,
    force: bool,
    glossary: PathLike | None,
    warn: Callable[[str], None],
) -> None:
    config, memory = pipeline.model.config, pipeline.options.memory
    kind = input_format(source, format, config, pipeline.options.verbatim)
    file = read_file(source, encoding, config.langs, format is not None)
    with output_path(output, output_name(Path(source.name), config.langs).name) as path:
        FilesRead([source], glossary, memory.paths if memory else (), pipeline.model.folder).check(path)
        check_output_name(str(path), kind)
        if not force:
            check_replaceable(path, kind, file)
        # It is opened first, so that a wrong path shows before the work.
        with tracked(source, output, path, kind, force), open_output(path, force) as written:
            data = translate_document(
                file, kind, partial(translate_passages, pipeline, lines=kind == "text", warn=warn)
            )
            if not force:
                check_approved_kept(path, kind, data, encoding)
            written.write(data)


def input_format(source: Path | None, asked: str | None, config: ModelConfig, verbatim: bool) -> str:
    kind = format_by_name(source.name if source else "", config.langs) if asked is None else parse_format(asked)
    if kind != "text" and (verbatim or config.task != "translation"):
        why = "--verbatim" if config.task == "translation" else "A model for --task other"
        questions = (
            " A file of questions is for dragoman evaluate." if kind == "json" and config.task == "other" else ""
        )
        raise DragomanError(
            f"{why} protects no markup, so it cannot keep the format {kind}.",
            f"Add --format text to give the model each line as it is.{questions}",
        )
    return kind or "text"


def format_by_name(name: str, langs: tuple[str, str] | None) -> str:
    """A name such as test.en, which ends in the model's source language, is a corpus's: lines of text."""
    suffix = extension_of(name)
    if langs and suffix == f".{langs[0].lower()}" and suffix not in EXTENSIONS:
        return "text"
    return format_of(name) or "text"


def output_name(source: Path, langs: tuple[str, str] | None) -> Path:
    """Its own, unless programs would then not find it: a filled template is a .po, and en.json becomes de.json."""
    if source.suffix.lower() == ".pot":
        return source.with_suffix(".po")
    if langs and EXTENSIONS.get(source.suffix.lower()) in BY_LANGUAGE:
        from dragoman.formats.common.locales import localised  # Babel is slow to import

        return Path(localised(source, langs))
    return source


def finished_in(document: Document, kind: str, translations: Iterable[Passage]) -> list[Passage]:
    """Ready for its `render`."""
    return [finished(*pair, kind) for pair in zip(document.passages, translations, strict=True)]


def read_file(
    source: Path | int,
    encoding: str | None,
    langs: tuple[str, str] | None,
    is_format_named: bool = False,
    warn: Callable[[str], None] | None = None,
) -> File:
    """From a path, or from a descriptor for standard input. No more is read than it takes to refuse it."""
    name = str(source) if isinstance(source, Path) else "standard input"
    try:
        with opened(source) if isinstance(source, Path) else open(source, "rb", closefd=False) as file:
            return File(file.read(MAX_BYTES + 1), name, encoding, langs, warn or File.warn, is_format_named)
    except OSError as error:
        raise DragomanError(f"Cannot read {name}: {error.strerror}.", "Check the path.") from None
