"""Output files: where a translation is written, and what it must not replace."""

import gzip
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO

from dragoman.errors import DragomanError
from dragoman.formats import EXTENSIONS, FORMATS, MAX_BYTES, File, approved_translations
from dragoman.storage.atomic import is_write_protected, open_atomically
from dragoman.storage.folder import CONFIG, FILES, WEIGHTS, PathLike
from dragoman.storage.model_file import is_model_file
from dragoman.text.lines import extension_of, harmless, opened
from dragoman.translator.manifest import Manifests, Version, checksum_of

BY_LANGUAGE = ("json", "arb", "android", "properties")
"""The formats of which a program has a file for each language, and finds it by its name."""

_ADVICE = "Write to another file, or add --force to replace it."
_ELSEWHERE = "Write to another file."
_BILINGUAL = ("po", "xliff")
_NEVER_OURS = (".mo", ".qm", ".sdltm", ".tbx", ".tmx", ".xlsx")  # memories, glossaries and compiled catalogues
_MEMORY = re.compile(rb"<(?:tmx|martif|tbx)[\s>]|\ASQLite format 3")
_PAIRS = {".xml"}.union(*(each.extensions for each in FORMATS.values() if each.units or each.table or each.sheets))
_BLANK = b"\xef\xbb\xbf\xfe\xff\0 \t\r\n"  # byte order marks and white space, in any UTF


@contextmanager
def output_path(output: PathLike, name: str) -> Iterator[Path]:
    """The file that `output` names or, if that is a folder or ends in a slash, the file `name` in it."""
    if not os.fspath(output):
        raise DragomanError("The output's name is empty.", "Name a file or a folder.")
    if not names_folder(output):
        yield Path(output)
        return
    with output_folder(output):
        yield Path(output, name)


def names_folder(output: PathLike) -> bool:
    return os.fspath(output).endswith(("/", os.sep)) or os.path.isdir(output)  # noqa: PTH112


@contextmanager
def output_folder(output: PathLike) -> Iterator[None]:
    """It is made if need be, and goes again if nothing is written."""
    path = Path(output)
    made = list(takewhile(lambda folder: not os.path.lexists(folder), (path, *path.parents)))
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DragomanError(f"Cannot make the folder {output}: {error.strerror}.", "Check the path.") from None
    try:
        yield
    finally:
        with suppress(OSError):
            for folder in made:
                folder.rmdir()


@contextmanager
def open_output(path: Path, force: bool) -> Iterator[BinaryIO]:
    """A file appears only when it is whole, and is gzipped if its name says so."""
    with ExitStack() as stack:
        # A device or a named pipe must be written to, never replaced.
        special = os.path.exists(path) and not (path.is_file() or path.is_dir())  # noqa: PTH110
        file: Any = stack.enter_context(path.open("wb") if special else open_atomically(path, force))
        if path.suffix.lower() == ".gz":
            file = stack.enter_context(gzip.GzipFile("", "wb", fileobj=file, mtime=0))
        yield file


class FilesRead:
    """What a translation reads, which not even --force may replace. Each file is a path or a descriptor."""

    def __init__(
        self,
        sources: Iterable[Path | int],
        glossary: PathLike | None,
        memories: Iterable[PathLike],
        model: Path | None,
    ) -> None:
        self._sources = set(map(_identity, sources)) - {None}
        self._glossary, self._memories, self._model = glossary, list(memories), model

    def has_source(self, file: Path | int) -> bool:
        return stat.S_ISREG(mode_of(file)) and _identity(file) in self._sources

    def check(self, output: Path | int) -> None:
        if self.has_source(output):
            raise DragomanError(f"{_name(output)} is the input too, which would be lost.", _ELSEWHERE)
        check_not_of_a_model(output, self._model)
        if self._glossary and same_file(output, self._glossary):
            raise DragomanError(f"{self._glossary} is the output too, and would be lost.", _ELSEWHERE)
        if any(_is_of_memory(output, memory) for memory in self._memories):
            raise DragomanError(f"{_name(output)} is a part of the memory, which would be lost.", _ELSEWHERE)


def _is_of_memory(output: Path | int, memory: PathLike) -> bool:
    """The file itself, one that SQLite keeps beside a store, or a file of pairs in a memory that is a folder."""
    if same_file(output, memory):
        return True
    if not isinstance(output, Path):
        return False
    real, home = Path(os.path.realpath(output)), Path(os.path.realpath(memory))
    if str(real) in (f"{home}-wal", f"{home}-shm", f"{home}-journal"):
        return True
    return real.is_relative_to(home) and extension_of(real.name) in _PAIRS and os.path.isfile(real)  # noqa: PTH113


def check_not_of_a_model(output: Path | int, model: Path | None, advice: str = _ELSEWHERE) -> None:
    """Refuse a file of the `model` in use, however it is reached; and any other model's."""
    if (model is not None and same_file(output, model) and model.is_file()) or (
        isinstance(output, Path) and is_model_file(output)
    ):
        raise DragomanError(f"{_name(output)} is a model, which would be lost.", advice)
    is_part = model is not None and any(same_file(output, model / name) for name in FILES)
    if isinstance(output, Path) and not is_part:
        real = Path(os.path.realpath(output))
        # Some file systems take Config.json for config.json.
        is_named = real.name.casefold() in FILES or real.suffix.lower() == ".safetensors"
        is_model = all(stat.S_ISREG(mode_of(real.parent / name)) for name in (CONFIG, WEIGHTS, real.name))
        is_part = is_named and (is_model or (model is not None and same_file(real.parent, model)))
    if is_part:
        raise DragomanError(f"{_name(output)} is a part of the model, which would be lost.", advice)


def same_file(first: PathLike | int, second: PathLike | int) -> bool:
    """Of two paths or descriptors. One that cannot be reached is no file."""
    with suppress(OSError):
        return os.path.samefile(first, second)  # noqa: PTH121
    return False


def mode_of(file: Path | int) -> int:
    """Its st_mode, or 0 if it cannot be reached."""
    with suppress(OSError):
        return os.stat(file).st_mode  # noqa: PTH116
    return 0


def check_replaceable(output: Path, kind: str, source: File | None = None, is_ours: bool = False) -> None:
    """Refuse to replace a file that is write-protected, or whose content a translation would not bring back.

    `kind` is the translation's format. The `source` is None for lines that are still to be read. `is_ours` says that
    the file is known to be as Dragoman wrote it. Once a document is translated, `check_approved_kept` is due too.
    """
    if is_write_protected(output):
        raise DragomanError(f"{output} is write-protected.", _ADVICE)
    if not has_content(output):
        return
    if source and not source.data.strip(_BLANK):
        check_not_emptied(output, source.name)
    if is_ours:
        return
    suffix = extension_of(output.name)
    held = EXTENSIONS.get(suffix)
    if suffix in _NEVER_OURS or (held and FORMATS[held].binary and kind != held):
        raise DragomanError(f"{output} exists, and the translation is not a {suffix} file.", _ADVICE)
    if _MEMORY.search(_beginning(output)) and not (source and _MEMORY.search(source.data[:4096])):
        raise DragomanError(f"{output} is a translation memory or a term base.", _ADVICE)
    if held in _BILINGUAL and held != kind:
        _check_approved(output, held, None, None)
    manifests = Manifests()
    if manifests.versions(output) and not manifests.current(output):
        raise DragomanError(f"{output} has been edited since Dragoman wrote it.", _ADVICE)


@contextmanager
def tracked(source: Path | None, output: PathLike, path: Path, kind: str, force: bool) -> Iterator[None]:
    """Around the writing of a single translation to `path`, which the user asked for as `output`.

    As in a job, only Dragoman's own file is replaced if the user did not name it. So too for a message catalogue,
    which people fill by hand, and which has no marks to tell their work by. Any other is listed only if it was.
    """
    manifests, is_guarded = Manifests(), names_folder(output) or kind in BY_LANGUAGE
    folders = manifests.folders_listing(path)
    if is_guarded and not (force or folders) and has_content(path):
        raise DragomanError(f"{path} exists, and Dragoman is not known to have written it.", _ADVICE)
    is_listed = is_guarded or bool(folders)
    read = checksum_of(source) if is_listed and source and stat.S_ISREG(mode_of(source)) else ""
    yield
    if is_listed and stat.S_ISREG(mode_of(path)):
        with suppress(DragomanError):  # the translation stands, and it takes --force to replace it
            manifests.add(folders[0] if folders else path.parent, path, Version(checksum_of(path), read))


def check_approved_kept(output: Path, kind: str, translation: bytes, encoding: str | None) -> None:
    """Refuse to replace a PO or XLIFF file that has an approved translation which the new one lacks.

    Only the finished `translation` can tell, since the memory's exact matches are approved too.
    """
    if kind in _BILINGUAL and has_content(output):
        _check_approved(output, kind, translation, encoding, named=EXTENSIONS.get(extension_of(output.name)) == kind)


def check_not_emptied(output: Path, source: str) -> None:
    """For a source that has no text, which is what a failed command leaves in a pipe."""
    if has_content(output):
        raise DragomanError(f"There is no text in {source}, so {output} would be emptied.", _ADVICE)


def _identity(file: Path | int) -> tuple[int, int] | None:
    with suppress(OSError):
        status = os.stat(file)  # noqa: PTH116
        return status.st_dev, status.st_ino
    return None


def _name(output: Path | int) -> str:
    return str(output) if isinstance(output, Path) else "Standard output"


def has_content(path: Path) -> bool:
    if not os.path.isfile(path) or not path.stat().st_size:  # noqa: PTH113
        return False
    try:
        with opened(path) as file:
            return any(block.strip(_BLANK) for block in iter(lambda: file.read(1 << 16), b""))
    except DragomanError:  # what cannot be read may be anything
        return True


def _beginning(path: Path) -> bytes:
    with suppress(DragomanError), opened(path) as file:
        return file.read(4096).replace(b"\0", b"")  # which makes ASCII of UTF-16's markup
    return b""


def _check_approved(
    output: Path, kind: str, translation: bytes | None, encoding: str | None, named: bool = True
) -> None:
    """What the model writes is marked for review, so an approved translation is a person's work.

    An output that is `named` as a file of this kind is refused if it cannot be read as one.
    """

    def approved_in(data: bytes) -> list[tuple[str, ...]]:
        try:  # what Dragoman has filled declares its encoding, whatever the source's was
            return approved_translations(File(data, str(output)), kind)
        except DragomanError:
            return approved_translations(File(data, str(output), encoding), kind)

    try:
        with opened(output) as stream:
            data = stream.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise DragomanError(f"{output} is too large.")
        approved = approved_in(data)
    except DragomanError:
        if not named:
            return
        raise DragomanError(
            f"{output} exists but cannot be read as {kind.upper()}, so it may hold approved translations.", _ADVICE
        ) from None
    kept = set(approved_in(translation)) if translation and approved else set()
    if lost := [entry for entry in approved if entry not in kept]:
        count = "an approved translation" if len(lost) == 1 else f"{len(lost):,} approved translations"
        raise DragomanError(
            f'{output} holds {count} that the input lacks, such as that of "{harmless(lost[0][0], 40)}".',
            f"To fill its gaps, translate {output} itself into another file. To replace it all the same, add --force.",
        )
