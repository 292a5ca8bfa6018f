"""From a document on disk to its translation on disk."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from dragoman.documents import MAX_BYTES, File, check_output_name, format_of, translate_document
from dragoman.errors import DragomanError
from dragoman.folder import PathLike, open_atomically
from dragoman.text.passage import Passage


def read_file(source: Path | int, encoding: str | None, langs: tuple[str, str] | None) -> File:
    """From a path, or from a descriptor for standard input. No more is read than it takes to refuse it."""
    name = str(source) if isinstance(source, Path) else "standard input"
    try:
        with open(source, "rb", closefd=isinstance(source, Path)) as file:
            return File(file.read(MAX_BYTES + 1), name, encoding, langs)
    except OSError as error:
        raise DragomanError(f"Cannot read {name}: {error.strerror}. Check the path.") from None


def same_file(first: PathLike | int, second: PathLike | int) -> bool:
    """Of two paths or descriptors. One that cannot be reached is no file."""
    with suppress(OSError):
        return os.path.samefile(first, second)  # noqa: PTH121
    return False


def translate_file(
    source: PathLike,
    output: PathLike,
    format: str | None,
    encoding: str | None,
    langs: tuple[str, str] | None,
    translate: Callable[[Sequence[Passage], bool], Sequence[Passage]],
) -> None:
    if same_file(source, output):
        raise DragomanError(f"{output} is the input too, which would be lost. Write to another file.")
    file = read_file(Path(source), encoding, langs)
    kind = format_of(file.name, format) or "text"
    check_output_name(os.fspath(output), kind)
    with open_atomically(output) as written:  # first, so that a wrong path shows before the work
        written.write(translate_document(file, kind, lambda passages: translate(passages, kind == "text")))
