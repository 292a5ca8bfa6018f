"""Running a job: its files go to one translator in batches, and a fault in one file leaves the others alone."""

import errno
import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from dragoman.audio.recordings import Recording
from dragoman.errors import DragomanError
from dragoman.formats import FORMATS, File, ForeignFileError, approved_translations, open_document
from dragoman.formats.common.document import Document
from dragoman.formats.common.languages import OtherLanguageError
from dragoman.jobs.review import Review
from dragoman.jobs.tree import OTHER_LANGUAGE, SETTINGS, Task, Tree
from dragoman.sources import source_kind
from dragoman.text.lines import harmless, read_lines
from dragoman.translator import Translator
from dragoman.translator.documents import finished_in, read_file
from dragoman.translator.manifest import Manifests, Version, checksum_of
from dragoman.translator.outputs import (
    FilesRead,
    check_approved_kept,
    check_not_emptied,
    check_replaceable,
    has_content,
    open_output,
    output_folder,
)
from dragoman.translator.results import Translation

# A batch is large enough to keep the engine full, and small enough that progress shows and Ctrl-C loses little.
BATCH_TEXTS = 500
_BATCH_BYTES = 20_000_000
_FULL_DISK = (errno.ENOSPC, errno.EDQUOT)


class KeptError(DragomanError):
    """The output that is there may be a person's work."""


class FullDiskError(DragomanError):
    """No later file could be written either."""


@dataclass
class _Opened:
    task: Task
    texts: Iterable[Any]  # a document's passages, or lines. Those of a long file are read as they are needed
    count: int
    file: File | None = None
    document: Document | None = None
    is_kept: bool = False  # a person has corrected its output, so it is translated only for the report


@dataclass
class Job:
    """`run` adds to `done` and `kept`, and to the tree's `failed` and `left_out`. They hold true after Ctrl-C."""

    tree: Tree
    output: Path
    files_read: FilesRead
    review: Review
    keywords: dict[str, Any]  # the translator's
    encoding: str | None = None
    force: bool = False
    render: Callable[[Translation], str] | None = None  # a line's or a recording's output, if it is not just the text
    done: list[Task] = field(default_factory=list)
    kept: list[Task] = field(default_factory=list)  # whose outputs have been edited, while they have not changed
    _manifests: Manifests = field(default_factory=Manifests)

    def run(self, translator: Translator, advance: Callable[[float], None] = lambda size: None) -> None:
        """`advance` is told how many more bytes of the inputs have been dealt with."""
        self._translator, self._advance = translator.quiet(), advance  # the review warns, and names the file
        self._translator.hypotheses([], **self.keywords)  # a wrong option is no fault of each file's
        batch: list[_Opened] = []
        count = size = 0
        for task in self.tree.tasks:
            with self._attempt(task):
                opened = self._open(task)
                if opened.is_kept and not self.review.is_detailed:
                    self.kept.append(task)
                    advance(task.size)
                    continue
                batch.append(opened)
                count, size = count + (opened.count or 1), size + task.size
            if count >= BATCH_TEXTS or size >= _BATCH_BYTES:
                self._translate_batch(batch)
                batch, count, size = [], 0, 0
        self._translate_batch(batch)

    @contextmanager
    def _attempt(self, task: Task) -> Iterator[None]:
        try:
            yield
        except DragomanError as error:
            if isinstance(error, ForeignFileError) and not task.is_named:
                reason = OTHER_LANGUAGE if isinstance(error, OtherLanguageError) else SETTINGS
                self.tree.left_out[reason].append(task.source)
            elif isinstance(cause := error.__context__, OSError) and cause.errno in _FULL_DISK:
                raise FullDiskError(error.cause, "Make room, and run this again.") from None
            else:
                self.tree.failed[task.source] = error
            self._advance(task.size)
        except Exception as error:  # one odd file among hundreds must not cost the rest, whoever is at fault
            self.tree.failed[task.source] = DragomanError(
                f"Dragoman met a fault of its own ({harmless(repr(error))}).", "Translate it by itself to see where."
            )
            self._advance(task.size)

    def _open(self, task: Task) -> _Opened:
        config = self._translator.config
        if not source_kind(config.model).is_text:
            opened = _Opened(task, [Recording(str(task.source))], 1)
        elif task.format == "text":
            lines = read_lines(task.source, self.encoding)
            first = list(islice(lines, BATCH_TEXTS))
            rest = sum(1 for _ in lines)  # so that a fault shows before the work
            opened = _Opened(task, read_lines(task.source, self.encoding) if rest else first, len(first) + rest)
        else:
            warn = partial(self.review.note, str(task.source))
            file = read_file(task.source, self.encoding, config.langs, task.is_format_named, warn)
            document = open_document(replace(file, in_folder=not task.is_named), task.format)
            passages = document.passages
            opened = _Opened(task, passages, len(passages), file, document)
        self.files_read.check(task.output)  # only now, for it may have proved to be no document
        opened.is_kept = not self.force and self._is_corrected(task)
        if not opened.is_kept:
            self._check_replaceable(opened)
        return opened

    def _is_corrected(self, task: Task) -> bool:
        versions = self._manifests.versions(task.output)
        is_edited = versions and has_content(task.output) and not self._manifests.current(task.output)
        return bool(is_edited) and versions[-1].source_sha256 == checksum_of(task.source)

    def _check_replaceable(self, opened: _Opened) -> Version | None:
        """Only what Dragoman wrote, and nobody has changed, is replaced. Returns the record of that."""
        task = opened.task
        if self.force:
            return None
        current = self._manifests.current(task.output)
        if not current and has_content(task.output):
            if not (versions := self._manifests.versions(task.output)):
                raise KeptError(f"{task.output} exists, and Dragoman is not known to have written it.")
            is_stale = versions[-1].source_sha256 not in ("", checksum_of(task.source))
            also = ", and its source has changed too" if is_stale else ""
            raise KeptError(f"{task.output} has been edited since Dragoman wrote it{also}.")
        check_replaceable(task.output, task.format, opened.file, is_ours=True)
        return current

    def _translate_batch(self, batch: Sequence[_Opened]) -> None:
        """Small files share a call. If that fails, each is tried alone, which shows the one at fault."""
        for are_lines in (False, True):
            alike = [each for each in batch if (each.document is None) == are_lines]
            small = [each for each in alike if each.count < BATCH_TEXTS]
            shared: Iterator[Any] | None = None
            if len(small) > 1:
                with suppress(Exception):
                    shared = iter(list(self._translate(chain.from_iterable(each.texts for each in small), are_lines)))
            for each in alike:
                is_shared = shared is not None and each.count < BATCH_TEXTS
                results = (
                    list(islice(shared or (), each.count)) if is_shared else self._translate(each.texts, are_lines)
                )
                with self._attempt(each.task):
                    finish = self._review_only if each.is_kept else self._write
                    finish(each, self._metered(each, results))

    def _translate(self, texts: Iterable[Any], are_lines: bool) -> Iterator[Any]:
        """A Translation for each line, or a passage for each passage."""
        details = self.review.is_detailed or self.render is not None
        if are_lines:
            yield from self._translator.stream(texts, details=details, **self.keywords)
            return
        keywords, rest = {name: value for name, value in self.keywords.items() if name != "n_best"}, iter(texts)
        while passages := list(islice(rest, BATCH_TEXTS)):
            yield from self._translator.translate_passages(passages, details=details, **keywords)

    def _metered(self, opened: _Opened, results: Iterable[Any]) -> Iterator[Any]:
        for result in results:
            self._advance(opened.task.size / opened.count)
            yield result

    def _review_only(self, opened: _Opened, results: Iterable[Any]) -> None:
        """The new report must not lack the very files that a reviewer is halfway through."""
        with self.review.of_file(str(opened.task.source), opened.task.output) as review:
            if opened.document:
                review.add_document(opened.document, finished_in(opened.document, opened.task.format, results))
            else:
                deque(review.passing(results), maxlen=0)
        self.kept.append(opened.task)

    def _write(self, opened: _Opened, results: Iterable[Any]) -> None:
        task, digest, data = opened.task, hashlib.sha256(), b""
        source = hashlib.sha256(opened.file.data).hexdigest() if opened.file else checksum_of(task.source)
        with (
            self.review.of_file(str(task.source), task.output) as review,
            output_folder(task.output.parent),
            open_output(task.output, self.force) as file,
        ):
            if opened.document:
                translations = finished_in(opened.document, task.format, results)
                review.add_document(opened.document, translations)
                chunks: Iterable[bytes] = [data := opened.document.render(translations)]
            else:
                chunks = self._lines(task, review.passing(results))
            for chunk in chunks:
                digest.update(chunk)
                file.write(chunk)
            current = self._check_replaceable(opened)  # again, for someone may have saved it meanwhile
            if current and current.holds_work and current.source_sha256 != source:
                check_approved_kept(task.output, task.format, data, self.encoding)
            self._manifests.add(self.output, task.output, Version(digest.hexdigest(), source, _holds_work(opened)))
        self.done.append(task)

    def _lines(self, task: Task, results: Iterable[Translation]) -> Iterator[bytes]:
        is_blank = True
        for result in results:
            is_blank = is_blank and not result.source.strip()
            yield f"{self.render(result) if self.render else result.text}\n".encode(errors="backslashreplace")
        if is_blank and not self.force:
            check_not_emptied(task.output, os.fspath(task.source))


def _holds_work(opened: _Opened) -> bool:
    format = opened.task.format
    return bool(opened.file and FORMATS[format].approved and approved_translations(opened.file, format))
