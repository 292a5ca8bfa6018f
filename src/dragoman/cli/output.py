"""Where results go: whole lines of UTF-8 to standard output or a file, and the rest to standard error."""

import errno
import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from dragoman.errors import DragomanError

# Valid inside a JSON string, but some readers take them for the end of a line.
_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "\x85\u2028\u2029"}


def json_line(record: dict[str, Any]) -> str:
    """JSON has no NaN or infinity, so they become null."""
    record = json.loads(json.dumps(record), parse_constant=lambda _: None)
    return json.dumps(record, ensure_ascii=False).translate(_ESCAPES)


def write_lines(lines: Iterable[str], path: Path | None = None, force: bool = False) -> None:
    write_bytes((f"{line}\n".encode(errors="backslashreplace") for line in lines), path, force)


def write_bytes(chunks: Iterable[bytes], path: Path | None = None, force: bool = False) -> None:
    """A file is opened before the first chunk is asked for, and appears only when the last is written."""
    from dragoman.translator.outputs import open_output

    try:
        with nullcontext(sys.stdout.buffer) if path is None else open_output(path, force) as file:
            for chunk in chunks:
                file.write(chunk)
                if path is None or path.suffix.lower() != ".gz":  # each flush would spoil the compression
                    file.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        if path is None and sys.platform == "win32" and error.errno == errno.EINVAL:  # its word for a closed pipe
            raise BrokenPipeError(errno.EPIPE, error.strerror) from None
        if path is None:  # or Python would try the same bytes again on its way out
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise DragomanError(
            f"Cannot write {path or 'standard output'}: {error.strerror}.", "Check the path and the free space."
        ) from None


def write_notes(notes: Iterable[str]) -> None:
    """What is said about the results must not mix with them."""
    for note in notes:
        print(note, file=sys.stderr, flush=True)


def with_progress(lines: Iterable[str], total: int, description: str) -> Iterable[str]:
    """Show a bar on standard error while the lines are made."""
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        yield from bar.track(lines, total=total, description=description)


@contextmanager
def busy(description: str) -> Iterator[None]:
    """Show a spinner meanwhile, if standard error is a terminal."""
    from rich.console import Console

    with Console(stderr=True).status(description):
        yield
