"""A store's SQLite file: its format, how it is recognised and opened, and what its faults mean to a user.

It has a rollback journal and not a write-ahead log, so that it is one file, which also opens in a read-only folder.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from dragoman.corpus.files import is_named_like_a_corpus
from dragoman.errors import DragomanError
from dragoman.storage.atomic import is_write_protected, unwritable
from dragoman.storage.migrations import STORE_VERSION

APPLICATION_ID = 0x4452474D  # DRGM
WAIT = 60.0
"""Seconds, for another process to finish with the file."""

_SUFFIXES = (".db", ".sqlite", ".sqlite3")
_SCHEMA = (
    # Language tags, which are both empty where nobody named them.
    "CREATE TABLE pairs (id INTEGER PRIMARY KEY, source TEXT NOT NULL, target TEXT NOT NULL)",
    # Rows are only ever added. The date is in microseconds since 1970, and entries.Wording explains the texts.
    "CREATE TABLE units (id INTEGER PRIMARY KEY, pair INTEGER NOT NULL, date INTEGER NOT NULL, origin TEXT NOT NULL, "
    "source TEXT NOT NULL, target TEXT NOT NULL, tags TEXT, context TEXT NOT NULL, form TEXT NOT NULL)",
    "CREATE INDEX units_of_pair ON units (pair)",
    # Hashes: of a file's path, and of each unit that it held when it was last added.
    "CREATE TABLE files (pair INTEGER NOT NULL, path BLOB NOT NULL, units BLOB NOT NULL, PRIMARY KEY (pair, path))",
    # The index, which can be made again from the units. Side 1 is for the reverse direction.
    "CREATE TABLE blocks (pair INTEGER NOT NULL, side INTEGER NOT NULL, version INTEGER NOT NULL, "
    "last INTEGER NOT NULL, is_full INTEGER NOT NULL, uses BLOB NOT NULL, postings BLOB NOT NULL)",
)


def is_store(path: str | os.PathLike[str]) -> bool:
    """Whether it is meant as a store, and not as a corpus. It may yet be missing, damaged or another program's."""
    if Path(path).suffix.lower() in _SUFFIXES:
        return not os.path.isdir(path)  # noqa: PTH112
    return os.path.isfile(path) and os.access(path, os.R_OK) and _application_id(Path(path)) is not None  # noqa: PTH113


def can_write(path: Path) -> bool:
    """The journal goes into the same folder."""
    return not is_write_protected(path) and os.access(path.resolve().parent, os.W_OK)


def prepare(path: Path, create: bool) -> None:
    """Make sure that there is a store of a known format, without touching any other file."""
    if not os.path.exists(path) or _is_empty(path):  # noqa: PTH110
        if not create:
            raise DragomanError(f"There is no store {path}.", "Check the path, or make it with `dragoman memory add`.")
        _create(path)
    found = _application_id(path) if path.is_file() else None
    if found is None:
        raise DragomanError(
            f"{path} is not a store, or its start is damaged.", "Name a store that `dragoman memory add` made."
        )
    if found != APPLICATION_ID:
        raise DragomanError(
            f"{path} is another program's database, and not a store.", "Export it as TMX from that program."
        )


def connect(path: Path) -> sqlite3.Connection:
    """Even a reader opens it for writing where it may, so as to roll back what a killed writer left unfinished."""
    address = f"{_uri(path)}?mode={'ro' if is_write_protected(path) else 'rw'}"
    with explained(path):
        connection = sqlite3.connect(address, WAIT, isolation_level=None, check_same_thread=False, uri=True)
        try:
            connection.execute("PRAGMA trusted_schema = OFF")
            connection.execute("PRAGMA synchronous = EXTRA")  # or a power cut could bring back the deleted journal
            connection.execute("PRAGMA fullfsync = ON")
            [version] = connection.execute("PRAGMA user_version").fetchone()
            if version > STORE_VERSION:
                raise DragomanError(
                    f"{path} is a store of format {version}, and this release reads only up to {STORE_VERSION}.",
                    "Upgrade Dragoman.",
                )
        except BaseException:
            connection.close()
            raise
    return connection


@contextmanager
def transaction(connection: sqlite3.Connection, path: Path, write: bool = False) -> Iterator[None]:
    with explained(path):
        connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        with connection:
            yield


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.ProgrammingError:
        raise
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)  # text that is not UTF-8 has none
        if code % 256 in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            raise damaged(path, str(error)) from None
        if code % 256 == sqlite3.SQLITE_BUSY:
            cause, advice = f"Another program has kept {path} locked for {WAIT:g} s.", "Close it, and try again."
        elif code == sqlite3.SQLITE_READONLY_ROLLBACK:
            cause, advice = f"A write to {path} was cut short.", "Open it once with leave to write, which mends it."
        elif code == sqlite3.SQLITE_READONLY_DBMOVED:
            cause, advice = f"{path} was moved or replaced while it was open.", "Start again."
        else:
            cause, advice = f"Cannot use {path}: {error}.", "Check the path, its permissions and the free space."
        raise DragomanError(cause, advice) from None


def damaged(path: Path, reason: str) -> DragomanError:
    shown = reason[:80].encode("ascii", "replace").decode().replace("\n", " ")
    return DragomanError(
        f"The store {path} is damaged ({shown}), and has been left as it is.",
        "Restore it from a backup, or add an export of it to a new store.",
    )


def _is_empty(path: Path) -> bool:
    return path.is_file() and path.stat().st_size == 0


def _uri(path: Path) -> str:
    """SQLite refuses a host, so that of a Windows share goes into the path."""
    uri = path.resolve().as_uri()
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)


def _application_id(path: Path) -> int | None:
    """None if it is no database. Python's own `open` would lift this process's locks on the file when it closed."""
    with explained(path), closing(sqlite3.connect(f"{_uri(path)}?mode=ro&immutable=1", uri=True)) as peek:
        try:
            peek.execute("PRAGMA writable_schema = ON")  # so that a write in progress is not taken for damage
            return peek.execute("PRAGMA application_id").fetchone()[0] if path.stat().st_size > 1 else None
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_NOTADB:
                raise
            return None


def _create(path: Path) -> None:
    if is_named_like_a_corpus(path):
        raise DragomanError(
            f"{path} is named like a corpus, and not like a store.", "Name the store first, as in memory.db."
        )
    try:
        with suppress(FileExistsError):
            path.resolve().touch(0o600, exist_ok=False)
    except OSError as error:
        raise unwritable(path, error.strerror) from None
    with closing(connect(path)) as connection, transaction(connection, path, write=True):
        if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():  # or another process was quicker
            for statement in _SCHEMA:
                connection.execute(statement)
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {STORE_VERSION}")
