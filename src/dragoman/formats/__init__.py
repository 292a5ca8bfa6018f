"""Corpus files in, sentence pairs out. Each format has a module of its own."""

import re
from collections.abc import Sequence
from pathlib import Path

from dragoman.errors import DragomanError
from dragoman.formats.aligned import read_aligned
from dragoman.formats.corpus import Corpus, Request
from dragoman.formats.delimited import read_delimited
from dragoman.formats.direction import check_scripts
from dragoman.formats.jsonl import read_jsonl
from dragoman.formats.spoken import is_spoken, with_recordings
from dragoman.speech.recordings import names_recording
from dragoman.text.lines import read_lines

__all__ = ["Corpus", "parse_langs", "read_corpus"]

MAX_LINES = 20_000_000
MAX_CHARACTERS = 1_000_000_000

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_UNREAD = (".tmx", ".xlf", ".xliff", ".po", ".srt", ".vtt", ".xml", ".html", ".docx", ".pdf", ".parquet", ".zip")
_JSON = re.compile(r'\s*(\{\s*".*"\s*:|\[\s*".*"\s*,\s*".*"\s*\]\s*$)')


def read_corpus(
    path: str | Path,
    target: str | Path | None = None,
    *,
    columns: str | Sequence[int | str] | None = None,
    encoding: str | None = None,
    langs: Sequence[str] | None = None,
    keep_empty: bool = False,
) -> Corpus:
    """Read two aligned text files, or one file of pairs: TSV, CSV or JSON Lines. Any may be gzipped.

    `columns` picks the source and the target by position from 1 or by name, as "2,1" or ("en", "de").
    With `keep_empty`, every row gives a pair: an empty side is kept, and a broken row is refused.
    Sources that name audio files become Recordings.
    """
    request = Request(_parse_columns(columns), parse_langs(langs), keep_empty)
    corpus = _read(Path(path), Path(target) if target else None, encoding, request)
    if is_spoken(corpus, Path(path).parent):
        return with_recordings(corpus, Path(path), keep_empty)
    check_scripts(corpus)
    return corpus


def _read(path: Path, target: Path | None, encoding: str | None, request: Request) -> Corpus:
    if names_recording(path.name):
        raise DragomanError(f"{path} is one recording, but a corpus is a list: a path, a tab and its text on each row.")
    if target is not None:
        if request.columns:
            raise DragomanError(
                "--columns picks from one file of pairs. With two files, name the source first instead."
            )
        return read_aligned(_load(path, encoding), _load(target, encoding), path, target, request)
    extension = Path(path.name.lower().removesuffix(".gz")).suffix
    if extension in _WORKBOOKS:
        raise DragomanError(f'{path} is a workbook, which Dragoman does not read. Save its sheet as "CSV UTF-8".')
    if extension in _UNREAD:
        raise DragomanError(f"Dragoman does not read {extension} files such as {path}. Use TSV, CSV or JSON Lines.")
    lines = _load(path, encoding)
    first = next((line for line in lines if line.strip()), None)
    if first is None:
        raise DragomanError(f"There are no pairs in {path}: it is empty. Check the path.")
    if extension in (".jsonl", ".ndjson", ".json") or (
        extension not in (".tsv", ".csv") and "\t" not in first and _JSON.match(first[:1000])
    ):
        return read_jsonl(lines, str(path), request)
    return read_delimited(lines, str(path), extension, request)


def _load(path: Path, encoding: str | None) -> list[str]:
    lines, characters = [], 0
    for line in read_lines(path, encoding):
        lines.append(line)
        characters += len(line)
        if characters > MAX_CHARACTERS or len(lines) > MAX_LINES:
            raise DragomanError(
                f"{path} has more than {MAX_LINES:,} lines or {MAX_CHARACTERS:,} characters, "
                "and a corpus is held in memory. Use a part of it."
            )
    if len(lines) == 1 and lines[0].count("\r") > 1:
        raise DragomanError(
            f"The lines of {path} end in a carriage return alone, as on old Macs. "
            "Save it with Unix (LF) or Windows (CRLF) line endings."
        )
    return lines


def _parse_columns(columns: str | Sequence[int | str] | None) -> tuple[int | str, int | str] | None:
    if columns is None:
        return None
    words = [str(word).strip() for word in (columns.split(",") if isinstance(columns, str) else columns)]
    parsed = [int(word) if re.fullmatch("-?[0-9]{1,9}", word) else word for word in words]
    if len(parsed) != 2 or not all(words) or any(isinstance(word, int) and word < 1 for word in parsed):
        raise DragomanError(
            "--columns takes the source's column and the target's, by position from 1 or by name, "
            f"such as 2,1 or english,german. It cannot use {columns!r}."
        )
    return parsed[0], parsed[1]


def parse_langs(langs: Sequence[str] | None) -> tuple[str, str] | None:
    if langs is None:
        return None
    if isinstance(langs, str) or len(langs) != 2 or not all(isinstance(x, str) and x.strip() for x in langs):
        raise DragomanError(f"--langs takes the source's language and the target's, such as en de, not {langs!r}.")
    return langs[0].strip(), langs[1].strip()
