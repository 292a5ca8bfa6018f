"""A file of rows: find what separates its cells, whatever its name says."""

import re
from collections.abc import Iterator
from itertools import islice

from dragoman.errors import DragomanError
from dragoman.formats.corpus import Corpus, Request
from dragoman.formats.csv import csv_rows
from dragoman.formats.table import SAMPLE, Row, filled, find_header, fits, read_table, usual_width
from dragoman.formats.tsv import tsv_rows

_DECLARED = re.compile(r'"?sep=(\t|[^\w\s"])"?[\s,;]*', re.IGNORECASE)


def read_delimited(lines: list[str], name: str, extension: str, request: Request) -> Corpus:
    if declared := _DECLARED.fullmatch(lines[0]):
        lines[0] = ""  # Excel's way to name the separator
    separator = declared[1] if declared else _separator(lines, name, extension, request)
    return read_table(
        tsv_rows(lines, name) if separator == "\t" else csv_rows(lines, name, separator), name, request
    )


def _separator(lines: list[str], name: str, extension: str, request: Request) -> str:
    """The separator that reveals a header, or else the one that gives the most rows one width."""
    sample = list(islice(filter(str.strip, lines), SAMPLE))
    merits = {}
    for separator in "\t,;|":
        if not any(separator in line for line in sample):
            continue
        rows = list(filled(_trial(sample, name, separator)))
        width = usual_width(rows)
        share = sum(fits(cells, width) for _, cells in rows) / max(len(rows), 1)
        headed = find_header(rows, request) is not None
        # In prose a comma or a semicolon has a space after it.
        tight = sum(bool(re.search(f"[{separator}](?! )", line)) for line in sample) / len(sample)
        if separator == "\t":
            if share > 0.5 or (share and (headed or extension == ".tsv")):
                merits[separator] = (share > 0.5 or headed, headed, share, 1.0)
        elif share and (headed or (share >= 0.5 if extension == ".csv" else min(share, tight) >= 0.9)):
            merits[separator] = (False, headed, share, tight)
    if not merits:
        raise DragomanError(
            f"{name} does not hold pairs: most of its lines have no tab, comma or semicolon between two texts. "
            "If it has one sentence on each line, name the file of translations after it."
        )
    best = [separator for separator, merit in merits.items() if merit == max(merits.values())]
    if len(best) > 1:
        raise DragomanError(
            f"The cells of {name} could be separated by {best[0]!r} or by {best[1]!r}. "
            f"Say which in a new first line, such as sep={best[1]}"
        )
    return best[0]


def _trial(lines: list[str], name: str, separator: str) -> Iterator[Row]:
    """Split each line alone, so that a stray quote spoils one row and not the verdict."""
    for number, line in enumerate(lines, 1):
        if separator == "\t":
            yield number, [cell.strip('"') for cell in line.split("\t")]
        else:
            yield number, next(csv_rows([line], name, separator, strict=False))[1]
