"""What `dragoman translate` does, once its words are parsed.

What serves a memory, a report or several files is imported where it is needed, so that one line starts as soon as ever.
"""

import io
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import dragoman
from dragoman.audio.recordings import Recording, names_recording
from dragoman.cli.output import busy, json_line, with_progress, write_bytes, write_lines, write_notes
from dragoman.config.search import SearchOptions
from dragoman.errors import DragomanError
from dragoman.formats import EXTENSIONS, FORMATS, check_output_name, open_document, parse_format
from dragoman.sources import SourceKind, source_kind
from dragoman.storage.folder import ModelConfig, read_config, read_tokenizer
from dragoman.text.lines import extension_of, harmless, read_lines
from dragoman.text.patterns import compile_patterns
from dragoman.translator.directions import check_direction, in_direction
from dragoman.translator.documents import finished_in, input_format, output_name, read_file
from dragoman.translator.outputs import (
    FilesRead,
    check_approved_kept,
    check_not_emptied,
    check_replaceable,
    mode_of,
    names_folder,
    output_folder,
    output_path,
    same_file,
    tracked,
)
from dragoman.translator.results import Transcript
from dragoman.translator.translator import open_glossary

if TYPE_CHECKING:
    from dragoman.jobs.review import FileReview
    from dragoman.translator import Translation, Translator

_STDIN, _STDOUT = 0, 1


def run(
    model: Path,
    inputs: list[Path] | None = None,
    *,
    output: str | None = None,
    langs: tuple[str, str] | None = None,
    report: Path | None = None,
    force: bool = False,
    json: bool = False,
    encoding: str | None = None,
    threads: int | None = None,
    device: str = "cpu",
    engine: str = "auto",
    precision: str | None = None,
    format: str | None = None,
    memory: list[Path] | None = None,
    glossary: Path | None = None,
    protect: list[str] | None = None,
    verbatim: bool = False,
    **search: Any,
) -> None:
    options, config = SearchOptions(**search), read_config(model)
    if config.multilingual and not langs:
        langs = _stated_languages(config, inputs or [], format, encoding, memory or [])
    config = in_direction(config, langs, lambda: read_tokenizer(model).tags)
    check_direction(config)
    keywords: dict[str, Any] = vars(options) | {
        "verbatim": verbatim,
        "glossary": open_glossary(glossary, config.langs, encoding),
        "protect": compile_patterns(protect),
    }
    command = _Command(
        model=model,
        config=config,
        loading={"threads": threads, "device": device, "engine": engine, "precision": precision, "langs": langs},
        keywords=keywords,
        memories=memory or [],
        glossary=glossary,
        report=report,
        encoding=encoding,
        format=format,
        force=force,
        as_json=json or options.n_best > 1,
        subtitles=_subtitle_format(config, format, output, json),
    )
    try:
        if _is_a_job(inputs or [], output, command.modality):
            command.translate_several(inputs or [], output)
        else:
            command.translate_one(inputs or [], None if output is not None and _is_stdout(output) else output)
    finally:
        if "memory" in keywords:
            keywords["memory"].close()


class _Command(NamedTuple):
    model: Path
    config: ModelConfig
    loading: dict[str, Any]  # for `load`
    keywords: dict[str, Any]  # for the translator
    memories: list[Path]
    glossary: Path | None
    report: Path | None
    encoding: str | None
    format: str | None
    force: bool
    as_json: bool
    subtitles: str | None  # srt or vtt, if a transcript is to be written so

    @property
    def render(self) -> "Callable[[Translation], str] | None":
        """Makes the output for a line or a recording, if that is not just its text."""
        if self.subtitles:
            return partial(_as_subtitles, self.subtitles)
        return _as_json if self.as_json else None

    @property
    def modality(self) -> SourceKind:
        return source_kind(self.config.model)

    def load(self) -> "Translator":
        """The slow part, which comes after the checks. It puts the memory among the keywords."""
        if self.memories:
            from dragoman.translator.memories import open_beside_input

            with busy("Reading the memory") if sys.stderr.isatty() else nullcontext():
                memory = open_beside_input(self.memories, self.config.langs, self.encoding)
            self.keywords["memory"] = memory
            write_notes(memory.notes)
        return dragoman.load(self.model, **self.loading)

    def translate_several(self, inputs: list[Path], output: str | None) -> None:
        from dragoman.cli.job import check_tree, job_folder, run_job
        from dragoman.jobs.job import Job
        from dragoman.jobs.report import check_report, write_report
        from dragoman.jobs.review import Review
        from dragoman.jobs.tree import Planner

        folder = job_folder(output, inputs)
        tree = Planner(folder, self.config, self.format, self.keywords["verbatim"], self.as_json).plan(inputs)
        files_read = FilesRead(tree.inputs, self.glossary, self.memories, self.model)
        check_tree(tree, files_read)
        review = Review(is_detailed=bool(self.report), warns=True)

        def report(is_complete: bool) -> None:
            if self.report:
                write_report(self.report, review, self.model, self.config.langs, tree.failed, is_complete, self.force)

        with output_folder(folder):
            if self.report:
                check_report(self.report, files_read, [task.output for task in tree.tasks], self.force)
            translator = self.load()
            job = Job(tree, folder, files_read, review, self.keywords, self.encoding, self.force, self.render)
            run_job(job, translator, bool(self.memories), report)

    def translate_one(self, inputs: list[Path], output: str | None) -> None:
        """Standard input, a file, or recordings, which give a line each."""
        source, recordings = _sort_inputs(inputs, self.modality, self.model)
        kind = "text"
        if self.subtitles:
            if len(recordings) != 1:
                raise DragomanError(
                    "A file of subtitles is for one recording.",
                    f"Name one or, for several, a folder: --format {self.subtitles} -o subtitles/",
                )
        elif self.modality.is_text or self.format is not None:
            kind = input_format(source, self.format, self.config, self.keywords["verbatim"])
        name = "" if output is None else self._name_in_folder(source, self.subtitles or kind)
        with nullcontext() if output is None else output_path(output, name) as path:
            files_read = FilesRead(
                inputs if recordings else [source or _STDIN], self.glossary, self.memories, self.model
            )
            files_read.check(path or _STDOUT)
            with (
                self._reviewing(str(source or "standard input"), files_read, path) as review,
                tracked(source, output, path, kind, self.force) if output and path else nullcontext(),
            ):
                if kind == "text":
                    self._translate_lines(source, recordings, path, review)
                else:
                    self._translate_document(source, kind, path, review)

    def _name_in_folder(self, source: Path | None, kind: str) -> str:
        """What the output is called if -o names a folder."""
        if source and self.modality.is_text and not self.as_json:
            return output_name(Path(source.name), self.config.langs).name
        suffix = ".jsonl" if self.as_json else next(suffix for suffix, named in EXTENSIONS.items() if named == kind)
        return (source.stem if source else "translation") + suffix

    @contextmanager
    def _reviewing(self, name: str, files_read: FilesRead, path: Path | None) -> Iterator["FileReview | None"]:
        """Afterwards it tells what the memory gave, and writes the report."""
        if not (self.report or self.memories):
            yield None
            return
        from dragoman.jobs.report import check_report, write_report
        from dragoman.jobs.review import FileReview, Review

        if self.report:
            check_report(self.report, files_read, [path or _STDOUT], self.force)
        review = Review(is_detailed=bool(self.report))
        file, interrupt = FileReview(name, path, review), None
        try:
            yield file
        except KeyboardInterrupt as error:  # which is how typing ends, and what was written to a pipe stands
            if path or not file.counts:
                raise
            interrupt = error
        review.add(file)
        if self.memories:
            write_notes([review.describe_memory()])
        if self.report:
            write_report(self.report, review, self.model, self.config.langs, {}, not interrupt, self.force)
        if interrupt:
            raise interrupt

    def _translate_lines(
        self, source: Path | None, recordings: list[Recording], path: Path | None, review: "FileReview | None"
    ) -> None:
        if path and not self.force:
            check_replaceable(path, "text")
        live = stat.S_IFMT(mode_of(source or _STDIN)) in (stat.S_IFIFO, stat.S_IFCHR, stat.S_IFSOCK)
        # A file is read through first, so that a fault shows before the work. A pipe can be read only once.
        counted = read_lines(source if source and not live else io.BytesIO(), self.encoding)
        total = len(recordings) or sum(1 for _ in counted)
        translator, details = self.load(), self.as_json or bool(self.report)

        def lines() -> Iterator[str]:
            texts, blank = recordings or _sources(source, self.encoding, self.modality, live), True
            results = translator.stream(texts, live=live, details=details, **self.keywords)
            for result in review.passing(results) if review else results:
                blank = blank and not result.source.strip()
                yield self.render(result) if self.render else result.text
            if blank and path and not self.force:
                check_not_emptied(path, str(source or "standard input"))

        bar = total and sys.stderr.isatty() and (path or not sys.stdout.isatty())
        write_lines(with_progress(lines(), total, "Translating") if bar else lines(), path, self.force)

    def _translate_document(
        self, source: Path | None, kind: str, path: Path | None, review: "FileReview | None"
    ) -> None:
        _check_document(kind, self.as_json, path)
        warn = review.note if review else None
        file = read_file(source or _STDIN, self.encoding, self.config.langs, self.format is not None, warn)
        if path and not self.force:
            check_replaceable(path, kind, file)

        def data() -> Iterator[bytes]:
            document, translator = open_document(file, kind), self.load()
            keywords = {name: value for name, value in self.keywords.items() if name != "n_best"}
            with busy("Translating") if sys.stderr.isatty() else nullcontext():
                translations = translator.translate_passages(document.passages, details=bool(self.report), **keywords)
            translations = finished_in(document, kind, translations)
            if review:
                review.add_document(document, translations)
            rendered = document.render(translations)
            if path and not self.force:
                check_approved_kept(path, kind, rendered, self.encoding)
            yield rendered

        write_bytes(data(), path, self.force)


def _stated_languages(
    config: ModelConfig, inputs: list[Path], format: str | None, encoding: str | None, memories: list[Path]
) -> tuple[str, str] | None:
    from dragoman.translator.stated_languages import of_documents, of_memory

    langs, whose = of_documents(inputs, format, encoding, config), "input"
    if not (langs or config.langs) and memories:
        from dragoman.translator.memories import open_beside_input

        with open_beside_input(memories, None, encoding) as memory:
            langs, whose = of_memory(memory), "memory"
    if langs and langs != config.langs:
        write_notes([harmless(f"Translating from {langs[0]} to {langs[1]}, as the {whose} says.")])
    return langs


def _subtitle_format(config: ModelConfig, format: str | None, output: str | None, as_json: bool) -> str | None:
    """For a speech model, --format is that of the output. Without it, the output's name decides."""
    if not config.model.sample_rate:
        return None
    by_name = None if output is None or names_folder(output) else EXTENSIONS.get(extension_of(output))
    kind = by_name if format is None else parse_format(format)
    if kind in ("srt", "vtt") and config.model.front_end != "whisper":
        raise DragomanError("This model gives no times, so it cannot write subtitles.", "Write text, or use Whisper.")
    if kind in ("srt", "vtt") and as_json:
        raise DragomanError(f"--json writes JSON Lines, not {kind}.", "Choose one. The JSON has the times too.")
    is_asked = format is not None or (kind and not as_json and config.model.front_end == "whisper")
    if is_asked and kind not in ("text", "srt", "vtt"):
        raise DragomanError(f"A transcript cannot be written as {kind}.", "Write text, srt or vtt, or give --json.")
    return kind if kind in ("srt", "vtt") else None


def _as_subtitles(kind: str, result: "Translation") -> str:
    assert isinstance(result, Transcript)
    return result.subtitles(kind).removesuffix("\n")


def _is_stdout(output: str) -> bool:
    return output == "-" or same_file(output, _STDOUT)


def _is_a_job(inputs: Sequence[Path], output: str | None, modality: SourceKind) -> bool:
    """Whether each input has an output of its own."""
    if any(stat.S_ISDIR(mode_of(path)) for path in inputs):
        return True
    if inputs and not any(mode_of(path) or path.suffix or str(path) == "-" for path in inputs):
        raise DragomanError(
            f"There is no file {inputs[0]}.", "To translate text, pipe it in: echo TEXT | dragoman translate ..."
        )
    return len(inputs) > 1 and (modality.is_text or names_folder(output or ""))


def _sort_inputs(inputs: list[Path], modality: SourceKind, model: Path) -> tuple[Path | None, list[Recording]]:
    """The file to read, which is None for standard input, and the inputs that are recordings."""
    recordings = [Recording(str(path)) for path in inputs if names_recording(str(path))]
    if recordings and modality.is_text:
        raise DragomanError(
            f"{recordings[0]} is a recording, but the model in {model} reads text.", "Name a speech model."
        )
    if len(inputs) > max(1, len(recordings)):
        raise DragomanError(f"A speech model takes one list, not {len(inputs)}.", "Name recordings alone, or one list.")
    source = inputs[0] if inputs and str(inputs[0]) != "-" else None
    if source and not modality.is_text and EXTENSIONS.get(extension_of(source.name), "text") != "text":
        raise DragomanError(f"{source} is a document, but the model in {model} hears speech.", "Name a text model.")
    if source is None and sys.stdin is None:
        raise DragomanError("Standard input is closed.", "Name a file to translate.")
    return source, recordings


def _sources(source: Path | None, encoding: str | None, modality: SourceKind, live: bool) -> Iterable[str]:
    """The input's lines or, for a speech model, the recordings that they name."""
    if source is None and os.isatty(_STDIN):
        print(f"Type {modality.noun} and press Enter. Ctrl-C ends.", file=sys.stderr)
    # Not sys.stdin: Python aborts if a thread is still waiting on that when the program ends.
    lines = read_lines(source or open(_STDIN, "rb", closefd=False), encoding)  # noqa: SIM115
    folder = source.parent if source and not live else Path()
    return modality.from_lines(lines, folder, str(source or "standard input"))


def _check_document(kind: str, as_json: bool, output: Path | None) -> None:
    if as_json:
        raise DragomanError(
            f"--json and --n-best are for lines of text, not {kind}.", "Use --report, or add --format text to get them."
        )
    if FORMATS[kind].binary and output is None and sys.stdout.isatty():
        raise DragomanError(f"A {kind.upper()} file cannot be shown on a terminal.", "Name a file with -o.")
    check_output_name(str(output or ""), kind)


def _as_json(result: "Translation") -> str:
    from dragoman.translator.records import translation_record

    return json_line(translation_record(result))
