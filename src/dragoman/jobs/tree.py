"""The tree of a job: which files among its inputs are documents, and where each translation goes."""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from dragoman.audio.recordings import names_recording
from dragoman.errors import DragomanError
from dragoman.formats import parse_format
from dragoman.jobs.report import is_report
from dragoman.sources import source_kind
from dragoman.storage.folder import CONFIG, WEIGHTS, ModelConfig
from dragoman.text.lines import extension_of
from dragoman.translator.documents import format_by_name, input_format, output_name
from dragoman.translator.manifest import Manifests, absolute
from dragoman.translator.outputs import BY_LANGUAGE, mode_of, same_file

MAX_FILES = 200_000

NOT_DOCUMENTS = "not in a format that is translated"
SETTINGS = "taken for settings or data"
_OTHER_FORMAT = "not in the --format"
OTHER_LANGUAGE = "in another language"
_EARLIER = "written by an earlier run"
_LINKS = "a link to a folder"

# Hidden files, Office's lock files, and what archives and package managers leave behind.
_HIDDEN = re.compile(r"\..*|~\$.*|__MACOSX|__pycache__|node_modules", re.DOTALL)
_FOR_PROGRAMS = re.compile(r"(CMakeLists|robots|(.*-)?requirements([-_.].*)?)\.txt")


class Task(NamedTuple):
    source: Path
    output: Path
    format: str  # text, for a recording too
    is_named: bool  # on the command line, and not found in a folder
    is_format_named: bool
    size: int


@dataclass
class Tree:
    tasks: list[Task] = field(default_factory=list)
    inputs: list[Path] = field(default_factory=list)  # every file, whatever becomes of it
    left_out: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))  # by the reason
    failed: dict[Path, DragomanError] = field(default_factory=dict)


class Planner:
    """The output has the tree below the deepest folder that holds all the inputs. So two of one name stay apart."""

    def __init__(self, output: Path, config: ModelConfig, format: str | None, verbatim: bool, as_json: bool) -> None:
        self._output, self._config, self._verbatim, self._as_json = output, config, verbatim, as_json
        self._format = format and parse_format(format)
        self._is_speech = not source_kind(config.model).is_text
        self._manifests, self._tree = Manifests(), Tree()

    def plan(self, inputs: Sequence[Path]) -> Tree:
        tree = self._tree
        # A pattern such as * or **/*.md takes in the outputs of the run before.
        own = dict.fromkeys(filter(self._is_own_output, inputs))
        if own and (others := [path for path in inputs if path not in own]):
            inputs, tree.left_out[_EARLIER] = others, list(own)
        folders = (absolute(path if os.path.isdir(path) else path.parent) for path in inputs)  # noqa: PTH112
        root = Path(os.path.commonpath(list(folders)))
        found: dict[Path, tuple[Path, bool]] = {}
        for path in inputs:
            if os.path.isdir(path):  # noqa: PTH112
                for file in self._walk(path):
                    found.setdefault(absolute(file), (file, False))
            else:
                found[absolute(path)] = path, True
                tree.inputs.append(path)
        owners: dict[Path, Path] = {}
        for place, (path, is_named) in found.items():  # app.po comes before app.pot, and so has the name
            if not (task := self._task(path, root, place.relative_to(root), is_named)):
                continue
            if (owner := owners.setdefault(task.output, path)) != path:
                tree.failed[path] = DragomanError(
                    f"{task.output} is already the output of {owner}.", "Translate this file by itself."
                )
            else:
                tree.tasks.append(task)
        translated = set(tree.left_out.get(OTHER_LANGUAGE, ()))  # such as de.json, which --force may replace
        tree.inputs = [path for path in tree.inputs if path not in translated]
        return tree

    def _is_own_output(self, path: Path) -> bool:
        return same_file(path, self._output) or absolute(self._output) in self._manifests.folders_listing(path)

    def _walk(self, top: Path) -> Iterator[Path]:
        """Its files in the order of their names. A link to a folder is not followed: it may lead anywhere, or round."""
        tree, pending = self._tree, [top]
        while pending:
            folder, below = pending.pop(), []
            try:
                paths = [path for path in sorted(folder.iterdir()) if not _HIDDEN.fullmatch(path.name)]
            except OSError as error:
                tree.failed[folder] = DragomanError(f"Cannot read {folder}: {error.strerror}.")
                continue
            for path in paths:
                if not stat.S_ISDIR(mode_of(path)):
                    if self._was_written(path, top):
                        tree.left_out[_EARLIER].append(path)
                    else:
                        tree.inputs.append(path)
                        yield path
                elif path.is_symlink():
                    tree.left_out[_LINKS].append(path)
                elif not (same_file(path, self._output) or all(mode_of(path / name) for name in (CONFIG, WEIGHTS))):
                    below.append(path)
            if len(tree.inputs) > MAX_FILES:
                raise DragomanError(f"{top} holds more than {MAX_FILES:,} files.", "Name a smaller folder.")
            pending += reversed(below)

    def _was_written(self, path: Path, top: Path) -> bool:
        """As a report, or as the output of a job, such as one for another language.

        To name another job's output folder is to ask for its files.
        """
        folders, top = self._manifests.folders_listing(path), absolute(top)
        return any(top in folder.parents or folder == absolute(self._output) for folder in folders) or is_report(path)

    def _task(self, path: Path, root: Path, relative: Path, is_named: bool) -> Task | None:
        if not is_named and (reason := self._why_left_out(path, root, relative)):
            self._tree.left_out[reason].append(path)
            return None
        try:
            format = self._format_of(path)
        except DragomanError as error:
            self._tree.failed[path] = error
            return None
        if self._is_speech or self._as_json:
            subtitles = self._format if self._format in ("srt", "vtt") else None
            name = relative.with_suffix(".jsonl" if self._as_json else f".{subtitles or 'txt'}")
        else:
            name = output_name(relative, self._config.langs)
        size = 0
        with suppress(OSError):
            size = path.stat().st_size
        return Task(path, self._output / name, format, is_named, is_named and bool(self._format), size)

    def _format_of(self, path: Path) -> str:
        if not os.path.lexists(path):
            raise DragomanError(f"There is no file {path}.")
        if mode_of(path) and not stat.S_ISREG(mode_of(path)):
            raise DragomanError(f"{path} is a pipe or a device.", "Translate it by itself.")
        if names_recording(path.name) != self._is_speech:
            raise DragomanError(f"This model reads {'recordings' if self._is_speech else 'text'}, which this is not.")
        format = "text" if self._is_speech else input_format(path, self._format, self._config, self._verbatim)
        if self._as_json and format != "text":
            raise DragomanError(f"--json and --n-best are for lines of text, not {format}.", "Use --report.")
        return format

    def _why_left_out(self, path: Path, root: Path, relative: Path) -> str | None:
        """A broken link is not left out, so that it fails by its name."""
        if mode_of(path) and not stat.S_ISREG(mode_of(path)):
            return NOT_DOCUMENTS
        if self._is_speech:
            return None if names_recording(path.name) else NOT_DOCUMENTS
        if not extension_of(path.name):
            return NOT_DOCUMENTS
        if _FOR_PROGRAMS.fullmatch(path.name):
            return SETTINGS
        try:
            format = format_by_name(path.name, self._config.langs)
        except DragomanError:
            return NOT_DOCUMENTS
        if self._format and format != self._format:
            return _OTHER_FORMAT
        if format in BY_LANGUAGE and self._config.langs:
            from dragoman.formats.common.locales import language_in, names_language

            # In the folder en, sign-in.json and hr.json are not Indonesian and Croatian.
            if language_in(relative) and not names_language(root.name / relative, self._config.langs[0]):
                return OTHER_LANGUAGE
        return None
