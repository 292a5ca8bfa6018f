"""Where Dragoman keeps what it can fetch or work out again."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dragoman.errors import DragomanError


def cache_folder() -> Path:
    import pooch

    return Path(os.environ.get("DRAGOMAN_CACHE") or pooch.os_cache("dragoman")).expanduser()


@contextmanager
def corpus_folder() -> Iterator[Path]:
    """The user's own folder for large corpora. Unlike /tmp, it is not memory. A fault in using it is explained."""
    folder = cache_folder() / "corpora"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        yield folder
    except OSError as error:
        raise DragomanError(
            f"A corpus this large is kept on disk, but {folder} cannot take it: {error.strerror or error}. "
            "Make room there, or set DRAGOMAN_CACHE to a folder with room for three times the text."
        ) from None
