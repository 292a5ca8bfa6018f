"""Atomic writes: a file appears whole or not at all, and nothing is left behind by a crash."""

import os
import re
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from dragoman.errors import DragomanError

_SCRATCH = re.compile(r"\..*\.dragoman-[0-9a-f]{8}\.tmp", re.DOTALL)
_LARGE = 200  # files

_large_folders: set[Path] = set()


@contextmanager
def scratch_folder(beside: Path) -> Iterator[Path]:
    """A hidden folder in which to prepare the file or folder `beside`. It goes when the block ends.

    It is locked meanwhile. So one that is not locked was left by a killed process, and is cleared away here.
    """
    _clear_scratch(beside.parent)
    while True:
        folder = beside.with_name(f".{beside.name[:40]}.dragoman-{os.urandom(4).hex()}.tmp")
        try:
            folder.mkdir()
            with _locked(folder, wait=True):
                if folder.exists():  # or else another process cleared it before it was locked
                    yield folder
                    return
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _clear_scratch(parent: Path) -> None:
    """A large folder is listed only once, or to fill it would take quadratic time."""
    if parent in _large_folders:
        return
    with suppress(OSError):
        names = os.listdir(parent)  # noqa: PTH208
        if len(names) > _LARGE:
            _large_folders.add(parent)
        for name in filter(_SCRATCH.fullmatch, names):
            with _locked(parent / name, wait=False) as abandoned:
                if abandoned:
                    shutil.rmtree(parent / name, ignore_errors=True)


@contextmanager
def _locked(folder: Path, wait: bool) -> Iterator[bool]:
    """Whether the lock was had. The system lifts it when a process dies. (filelock is slow to import.)"""
    with ExitStack() as stack:
        held = False
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
                held = True
        yield held


def is_write_protected(path: str | os.PathLike[str]) -> bool:
    """A rename would replace such a file all the same, and so would root."""
    try:
        mode = Path(path).stat().st_mode
    except OSError:
        return False
    return stat.S_ISREG(mode) and not (mode & 0o222 and os.access(path, os.W_OK))


def check_not_protected(path: str | os.PathLike[str]) -> None:
    if is_write_protected(path):
        raise DragomanError(f"{path} is write-protected, so it is left alone.", "Make it writable, or write elsewhere.")


@contextmanager
def replacing(path: str | os.PathLike[str], force: bool = False) -> Iterator[Path]:
    """Where to write the file that takes the place of `path` once the block has ended well, and not before."""
    if os.fspath(path).endswith(("/", os.sep)) or os.path.isdir(path):  # noqa: PTH112
        raise DragomanError(f"Cannot write {path}, which names a folder.", "Name a file.")
    if not force:
        check_not_protected(path)
    real = Path(os.path.realpath(path))  # a link goes on pointing at the file
    try:
        with scratch_folder(real) as scratch:
            written = scratch / "written"
            if real.exists():
                scratch.chmod(0o700)  # the old file may be private
            yield written
            with written.open("r+b") as file:
                os.fsync(file.fileno())
            if real.exists():
                shutil.copymode(real, written)
            written.replace(real)
    except OSError as error:
        raise unwritable(path, error.strerror) from None


@contextmanager
def open_atomically(path: str | os.PathLike[str], force: bool = False) -> Iterator[BinaryIO]:
    """A file that appears only when it is whole. It takes `force` to replace a write-protected one."""
    with replacing(path, force) as written, written.open("xb") as file:
        yield file


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """After a crash or a full disk, `path` holds either all of `data` or what it held before."""
    with open_atomically(path) as file:
        file.write(data)


def unwritable(path: str | os.PathLike[str], reason: str | None) -> DragomanError:
    return DragomanError(f"Cannot write {path}: {reason}.", "Check the path, its permissions and the free space.")
