"""The Firefox Translations collection: finding a model in Mozilla's list, and downloading it into the cache."""

import gzip
import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import requests
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

from dragoman.corpus.spool import cache_folder
from dragoman.errors import DragomanError
from dragoman.interop.marian.package import MAX_MODEL, MAX_PART, UNREADABLE, listed
from dragoman.storage.atomic import open_atomically, unwritable, write_atomically
from dragoman.text.languages import language_of, language_tag, likely_script
from dragoman.text.lines import harmless

LIST = "https://storage.googleapis.com/moz-fx-translations-data--303e-prod-translations-data/db/models.json"
LIST_VARIABLE = "DRAGOMAN_FIREFOX_LIST"

_LICENCE = {"license": "mpl-2.0", "license_link": "https://github.com/mozilla/translations"}

_RELEASED = ("Release", "Release Desktop", "Release Android")  # the better first: a phone gets a smaller model
# The key of each file in the list, and its name in the cache. No name from the list becomes a path.
_FILES = {
    "model": "model.bin.gz",
    "vocab": "vocab.spm.gz",
    "srcVocab": "srcvocab.spm.gz",
    "trgVocab": "trgvocab.spm.gz",
    "lexicalShortlist": "lex.bin.gz",
}
_MAX_LIST = 20_000_000  # bytes
_TIMEOUT = 30  # seconds of silence
_BLOCK = 1 << 16


@dataclass(frozen=True)
class Release:
    """One model of the list."""

    langs: tuple[str, str]
    size: str  # tiny, base-memory or base
    status: str  # empty unless Firefox has it
    sha256: str  # of the unpacked weights. The list has none for the other files
    urls: dict[str, str]  # by the names in the cache

    @property
    def name(self) -> str:
        return "firefox:{} {}-{}".format(self.size, *self.langs)

    @property
    def provenance(self) -> dict[str, str]:
        return {"imported_from": self.name, "revision": self.sha256, **_LICENCE}

    def __str__(self) -> str:
        return f"firefox:{self.size} ({self.status or 'not released'})"


def fetch_firefox(name: str, langs: tuple[str, str] | None, shortlist: bool = False) -> tuple[Path, Release, list[str]]:
    """The folder in the cache that holds the model which `name`, such as firefox:tiny, asks for; and any notes."""
    if not langs:
        raise DragomanError("Firefox has a model for each pair of languages.", "Name yours, as in --langs en de.")
    address, cache = os.environ.get(LIST_VARIABLE) or LIST, cache_folder() / "firefox"
    releases, notes = _read_list(address, cache)
    of_pair = _of_pair(releases, langs)
    release = _choose(of_pair, name.partition(":")[2].strip().lower())
    if others := [str(other) for other in of_pair if other is not release]:
        notes.append(f"This is {release}. The pair also has {listed(others)}.")
    folder = _made(cache / release.sha256[:16])
    for file, url in release.urls.items():
        sha256 = release.sha256 if file == _FILES["model"] else None
        if (shortlist or file != _FILES["lexicalShortlist"]) and not _is_whole(folder / file, sha256):
            _download(url, folder / file, sha256)
    return folder, release, notes


def _read_list(address: str, cache: Path) -> tuple[list[Release], list[str]]:
    """Today's or, without a network, the last one that was read."""
    kept = _made(cache) / f"list-{hashlib.sha256(os.fsencode(address)).hexdigest()[:8]}.json"
    try:
        with _get(address) as response:
            data = b"".join(_blocks(response, _MAX_LIST))
        releases = _parse_list(data, address)
    except DragomanError as error:
        with suppress(OSError, DragomanError):
            return _parse_list(kept.read_bytes(), address), [f"{error.cause} The copy in the cache was used."]
        raise
    write_atomically(kept, data)
    return releases, []


def _parse_list(data: bytes, address: str) -> list[Release]:
    """An entry of another form is passed over, so that a new kind of model does not hide the rest."""
    try:
        record = json.loads(data)
        base, entries = record["baseUrl"], [entry for pair in record["models"].values() for entry in pair]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        base, entries = "", []
    if releases := [release for entry in entries if (release := _parse_entry(entry, base))]:
        return releases
    raise DragomanError(
        f"{harmless(address)} is not a list of Firefox's models.",
        "A proxy or a sign-in page may be answering in its place. If not, upgrade Dragoman.",
    )


def _parse_entry(entry: Any, base: object) -> Release | None:
    match base, entry:
        case str(base), {
            "sourceLanguage": str(source),
            "targetLanguage": str(target),
            "architecture": str(size),
            "files": {"model": {"uncompressedHash": str(sha256), "path": str()}} as files,
        } if re.fullmatch("[0-9a-f]{64}", sha256):
            paths = {name: file.get("path") for key, name in _FILES.items() if isinstance(file := files.get(key), dict)}
            urls = {
                name: f"{base.rstrip('/')}/{quote(path, errors='replace')}"
                for name, path in paths.items()
                if isinstance(path, str)
            }
            status = entry["releaseStatus"] if isinstance(entry.get("releaseStatus"), str) else ""
            return Release((_tag(source), _tag(target)), harmless(size, 40), harmless(status, 40), sha256, urls)
    return None


def _tag(code: str) -> str:
    """The list writes zh_hant for zh-Hant."""
    return language_tag(code) or harmless(code, 20)


def _of_pair(releases: list[Release], langs: tuple[str, str]) -> list[Release]:
    """Those of the very varieties if there are any, or else those of the same languages in the same scripts."""

    def written(label: str) -> tuple[str, str]:
        return language_of(label), likely_script(_tag(label))

    def spaced(codes: list[str]) -> str:
        return harmless(" ".join(codes), 1000)

    source, target = map(written, langs)
    from_source = [release for release in releases if written(release.langs[0]) == source]
    into_target = [release for release in releases if written(release.langs[1]) == target]
    if found := [release for release in from_source if release in into_target]:
        return [release for release in found if release.langs == tuple(map(_tag, langs))] or found
    onward, back = sorted({each.langs[1] for each in from_source}), sorted({each.langs[0] for each in into_target})
    every = sorted({language for release in releases for language in release.langs})
    if not (onward and back):
        advice = f"Its languages are {spaced(every)}."
    else:
        advice = f"From {langs[0]} it has {spaced(onward)}. Into {langs[1]} it has {spaced(back)}."
    raise DragomanError(f"Firefox has no model from {langs[0]} to {langs[1]}.", advice)


def _choose(releases: list[Release], size: str) -> Release:
    """The one of that size, or else the one that Firefox itself uses."""
    fitting = [each for each in releases if (each.size == size if size else each.status in _RELEASED)]
    if not fitting:
        kind = f"model of the size {harmless(size, 40)}" if size else "released model"
        raise DragomanError(
            "Firefox has no {} from {} to {}.".format(kind, *releases[0].langs),
            f"Name one of these: {listed(list(map(str, releases)))}.",
        )
    return min(fitting, key=lambda each: _RELEASED.index(each.status) if each.status in _RELEASED else len(_RELEASED))


def _download(url: str, path: Path, sha256: str | None) -> None:
    """With a progress bar, if standard error is a terminal."""
    console = Console(stderr=True)
    columns = "Downloading {task.description}", BarColumn(), DownloadColumn(), TimeRemainingColumn()
    progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    with open_atomically(path) as file, _get(url) as response, progress:
        length = response.headers.get("Content-Length", "")
        task = progress.add_task(path.name, total=int(length) if re.fullmatch("[0-9]{1,15}", length) else None)
        for block in _blocks(response, MAX_MODEL if sha256 else MAX_PART):
            file.write(block)
            progress.advance(task, len(block))
        file.flush()
        if not _is_whole(Path(file.name), sha256):
            raise DragomanError(
                f"The download of {harmless(url, 300)} has the wrong checksum and was thrown away.",
                "Try again; a proxy or a sign-in page may be answering in its place.",
            )


def _is_whole(path: Path, sha256: str | None) -> bool:
    """Whether it matches gzip's own checksum, and the list's if that has one."""
    digest = hashlib.sha256()
    try:
        with gzip.open(path) as file:
            while file.tell() <= MAX_MODEL and (block := file.read(_BLOCK)):
                digest.update(block)
            return 0 < file.tell() <= MAX_MODEL and sha256 in (None, digest.hexdigest())
    except UNREADABLE:
        return False


@contextmanager
def _get(url: str) -> Iterator[requests.Response]:
    try:
        with requests.get(url, stream=True, timeout=_TIMEOUT) as response:
            response.raise_for_status()
            yield response
    except requests.RequestException as error:
        cause = (
            "the connection failed" if error.response is None else f"the server answered {error.response.status_code}"
        )
        raise DragomanError(
            f"Cannot download {harmless(url, 300)}: {cause}.",
            "Check the network, or fetch the model's files another way and name their folder.",
        ) from None


def _blocks(response: requests.Response, limit: int) -> Iterator[bytes]:
    size = 0
    for block in response.iter_content(_BLOCK):
        if (size := size + len(block)) > limit:
            raise DragomanError(f"{harmless(response.url, 300)} has over {limit:,} bytes, which is too many.")
        yield block


def _made(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise unwritable(folder, error.strerror) from None
    return folder
