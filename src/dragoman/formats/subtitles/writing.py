"""New subtitles from a transcript: cues that can be read at a glance, by the usual limits of broadcasters."""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple
from unicodedata import east_asian_width

from dragoman.formats.subtitles import escape_subrip, escape_webvtt, line_breaks

KINDS = ("srt", "vtt")

_LINE = 42  # columns
_LONGEST, _SHORTEST = 7.0, 1.0  # seconds on the screen


class TimedText(NamedTuple):
    start: float
    end: float
    text: str


def write_subtitles(segments: Iterable[TimedText], kind: str) -> str:
    """The segments come in order. A brief cue stays on for longer, as far as the next one lets it."""
    escape, point = (escape_subrip, ",") if kind == "srt" else (escape_webvtt, ".")
    cues = [cue for segment in segments for cue in _cues(segment)]
    blocks, shown_until = [] if kind == "srt" else ["WEBVTT\n\n"], 0.0
    for number, cue in enumerate(cues, 1):
        following = cues[number].start if number < len(cues) else math.inf
        start = max(cue.start, shown_until)
        shown_until = max(min(max(cue.end, start + _SHORTEST), following), start + _SHORTEST / 5)
        lines = _parts(cue.text, min(2, math.ceil(_width(cue.text) / _LINE)))
        heading = [str(number)] if kind == "srt" else []
        times = f"{_time(start, point)} --> {_time(shown_until, point)}"
        blocks.append("\n".join([*heading, times, *map(escape, lines)]) + "\n\n")
    return "".join(blocks)


def _cues(segment: TimedText) -> Iterator[TimedText]:
    """The fewest that fit in two lines each. They share the segment's time by their lengths."""
    start, end, text = segment
    fewest = max(math.ceil(_width(text) / (2 * _LINE)), min(math.ceil((end - start) / _LONGEST), _width(text) // 20), 1)
    for count in range(fewest, 2 * fewest + 2):
        parts = _parts(text, count)
        if all(_width(part) <= _LINE or max(map(_width, _parts(part, 2))) <= _LINE for part in parts):
            break
    rate = (end - start) / sum(map(len, parts))
    for part in parts:
        yield TimedText(start, start := start + rate * len(part), part)


def _parts(text: str, count: int) -> list[str]:
    cuts = [0, *line_breaks(text, count), len(text)]
    return [part for start, end in pairwise(cuts) if (part := text[start:end].strip())]


def _width(text: str) -> int:
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in text)


def _time(seconds: float, point: str) -> str:
    whole, thousandths = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{point}{thousandths:03}"
