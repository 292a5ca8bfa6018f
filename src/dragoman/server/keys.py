"""API keys: where they come from, and whether a request has one."""

import hashlib
import hmac
import os
from collections.abc import Iterable
from pathlib import Path

from dragoman.errors import DragomanError
from dragoman.text.lines import read_lines

VARIABLE = "DRAGOMAN_API_KEYS"


class Keys:
    def __init__(self, keys: Iterable[str]) -> None:
        self._digests = [_digest(key) for key in keys]

    def __len__(self) -> int:
        return len(self._digests)

    def find(self, key: str) -> int | None:
        """The key's number. The time that this takes tells nothing of any key, not even its length."""
        digest = _digest(key)
        matches = [hmac.compare_digest(digest, known) for known in self._digests]
        return matches.index(True) if True in matches else None


def read_keys(file: Path | None) -> list[str]:
    """From the file, one a line, and from the environment. An empty source must not leave the server open."""
    keys = []
    if file is not None:
        keys = [key for line in read_lines(file) if (key := line.strip()) and not key.startswith("#")]
        if not keys:
            raise DragomanError(f"{file} holds no key. Write one a line, or leave out --api-keys.")
    if VARIABLE in os.environ:
        if not (more := os.environ[VARIABLE].replace(",", " ").split()):
            raise DragomanError(f"{VARIABLE} is set but holds no key. Give keys with commas between them, or unset it.")
        keys += more
    return keys


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.strip().encode(errors="backslashreplace")).digest()
