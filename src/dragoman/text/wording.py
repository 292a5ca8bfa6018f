"""Counts and lists, as messages put them."""

from collections.abc import Sequence
from itertools import groupby

from dragoman.text.lines import harmless

_SHORTEST_RUN = 4  # of lines that are named by their ends


def counted(count: int, noun: str) -> str:
    """As in "1 pair" and "2,500 pairs"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(numbers: Sequence[int], most: int = 8) -> str:
    """Line numbers, as in "lines 3, 8 to 20 and 40 more"."""
    lines, named, start = [line for line, _ in groupby(numbers)], list[str](), 0  # a line may hold several units
    while start < len(lines) and len(named) < most:
        end = start + 1
        while end < len(lines) and lines[end] == lines[end - 1] + 1:
            end += 1
        is_a_run = end - start >= _SHORTEST_RUN
        named.append(f"{lines[start]} to {lines[end - 1]}" if is_a_run else str(lines[start]))
        start = end if is_a_run else start + 1
    more = f" and {len(lines) - start:,} more" if start < len(lines) else ""
    return f"line{'' if len(lines) == 1 else 's'} {', '.join(named)}{more}"


def some(names: Sequence[str], most: int = 5) -> str:
    """Names that came from a file, as in "a.po, b.po and 40 more"."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(harmless(name, 80) for name in names[:most]) + more
