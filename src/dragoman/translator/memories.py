"""What `memory=` takes. Files that are named on every call are read once, and again only when they change."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from dragoman.errors import DragomanError
from dragoman.memory import Memory, is_store, open_memory
from dragoman.storage.folder import PathLike
from dragoman.text.encodings import EncodingError
from dragoman.translator.state import Model

_KEPT = 4  # the memories that were used last stay open

# Here and not on a translator, which must stay fit to be pickled.
_opened: dict[object, tuple[object, Memory]] = {}
_lock = threading.Lock()


def memory_for(given: object, model: Model, warn: Callable[[str], None], encoding: str | None = None) -> Memory | None:
    if not model.source_kind.is_text:
        raise DragomanError("A speech model reads recordings, and a memory holds text.", "Leave the memory out.")
    if isinstance(given, Memory):
        return given
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
    paths = [os.fsdecode(item) for item in items if isinstance(item, str | os.PathLike)]
    if len(paths) < len(items):
        raise DragomanError(f"A memory is a file, a list of files or a Memory, not {given!r:.40}.")
    return _cached(paths, model.config.langs, warn, encoding) if paths else None


def open_beside_input(paths: Sequence[PathLike], langs: tuple[str, str] | None, encoding: str | None) -> Memory:
    """--encoding is for the input, and would garble a memory in UTF-8. So it serves only where nothing else does."""
    try:
        return open_memory(paths, langs)
    except EncodingError:
        return open_memory(paths, langs, encoding=encoding)


def _cached(
    paths: list[str], langs: tuple[str, str] | None, warn: Callable[[str], None], encoding: str | None
) -> Memory:
    key = tuple(map(os.path.abspath, paths)), langs, encoding, os.getpid()  # a connection must not cross a fork
    with _lock:
        versions = list(map(_version, paths))  # before reading, so that a change meanwhile shows next time
        known, memory = _opened.pop(key, (None, None))
        if memory is None or known != versions:
            memory = None  # the old one goes before the new one takes as much room
            memory = open_beside_input(paths, langs, encoding)
            for note in memory.notes:
                warn(note)
        _opened[key] = versions, memory
        if len(_opened) > _KEPT:
            del _opened[next(iter(_opened))]
        return memory


def _version(path: str) -> object:
    """What changes when the file does. A store follows its own changes, so only another file in its place counts."""
    try:
        status = Path(path).stat()
    except OSError:
        return None  # which opening it will explain
    identity = status.st_dev, status.st_ino
    return identity if is_store(Path(path)) else (identity, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
