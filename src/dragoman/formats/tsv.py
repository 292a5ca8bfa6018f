"""Tab-separated rows. A quote is an ordinary character, unless a spreadsheet has quoted the whole file."""

import re
from collections.abc import Iterator

from dragoman.formats.csv import csv_rows
from dragoman.formats.table import Row, filled, fits, usual_width

_QUOTED_CELL = re.compile(r'"(?<![^\t\n]")((?:[^"]++|"")*+)"(?![^\t\n])')


def tsv_rows(lines: list[str], name: str) -> Iterator[Row]:
    return csv_rows(lines, name, "\t") if _is_quoted(lines, name) else _plain_rows(lines)


def _plain_rows(lines: list[str]) -> Iterator[Row]:
    return ((number, line.split("\t")) for number, line in enumerate(lines, 1))


def _is_quoted(lines: list[str], name: str) -> bool:
    """Whether every quote belongs to a well-formed quoted cell, and there is a sign that it is not text."""
    if not any('"' in line for line in lines):
        return False
    text = "\n".join(lines)
    rest = _QUOTED_CELL.sub("", text)
    if '"' in rest:
        return False
    cells = _QUOTED_CELL.findall(text)
    if any("\t" in cell or "\n" in cell for cell in cells):
        # Two stray quotes can enclose whole rows, so the quoted reading has to be the more regular one.
        return _ragged(csv_rows(lines, name, "\t")) < _ragged(_plain_rows(lines))
    return any('""' in cell for cell in cells) or not any(map(str.isalpha, rest))


def _ragged(rows: Iterator[Row]) -> int:
    table = list(filled(rows))
    width = usual_width(table)
    return sum(not fits(cells, width) for _, cells in table)
