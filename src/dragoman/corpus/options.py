"""What the user says about a corpus: the options of `read_corpus`, checked."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dragoman.errors import DragomanError

Columns = tuple[int | str, int | str]


@dataclass(frozen=True)
class ReadOptions:
    columns: Columns | None = None
    langs: tuple[str, str] | None = None
    keep_empty: bool = False
    encoding: str | None = None
    clean: bool = True  # or else copies and message keys are only counted
    assumed_source: str | None = None  # the language of sources that a file does not name, as a PO file's msgids
    approved: bool = False  # for a translation memory: nothing is cleaned out, and units keep their details
    only: tuple[str, str] | None = None  # the very tags of the units to read, of an export with several pairs


def parse_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise DragomanError(f"A file is named by its path, not by {path!r:.60}.", "Pass a string or a Path.")
    return Path(path)


def parse_columns(columns: str | Sequence[int | str] | None) -> Columns | None:
    if columns is None:
        return None
    given = columns.split(",") if isinstance(columns, str) else columns if isinstance(columns, Sequence) else ()
    words = [str(word).strip() for word in given]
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
    is_pair = isinstance(langs, Sequence) and not isinstance(langs, str) and len(langs) == 2
    if not is_pair or not all(isinstance(lang, str) and lang.strip() for lang in langs):
        raise DragomanError(f"--langs takes the source's language and the target's, such as en de, not {langs!r}.")
    return langs[0].strip(), langs[1].strip()
