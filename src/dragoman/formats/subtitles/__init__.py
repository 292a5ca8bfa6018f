"""Subtitles: SubRip and WebVTT.

Their libraries write a new file from what they understood. pysubs2 and webvtt-py both number SubRip's cues afresh and
drop their positions. Of WebVTT, pysubs2 drops the header, notes, styles, identifiers and cue settings, and webvtt-py
spells the times anew and moves the regions. So the lines of text are found here, and replaced where they stand.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial
from itertools import pairwise

from dragoman.errors import DragomanError
from dragoman.formats.common.document import File
from dragoman.formats.common.languages import model_language
from dragoman.formats.common.limits import check_markup_size
from dragoman.formats.common.spans import PlacedPassage, Span, find_passages, unwrap
from dragoman.formats.common.splicing import Copy, Slot, SplicedDocument
from dragoman.formats.html.reader import escape, unescape
from dragoman.formats.subtitles.sentences import GAP, SENTENCE_END, Cue, Sentences, split_at
from dragoman.text.languages import language_of
from dragoman.text.passage import Passage, map_texts, texts_in

MAX_CHARACTERS = 10_000_000
MAX_CUE_LINES = 1000

# A file that was converted twice ends its lines with CR CR LF.
_LINE = re.compile(r"([^\r\n]*+)(?:\r{0,2}\n|\r|\Z)")
_ENDING = re.compile(r"\r{0,2}\n|\r")
_TIMES = re.compile(r"[\s\ufeff]*+-?\d++ ?:[\d:.,\s]++[-–—]++ ?>")
_TIME = re.compile(r"(?:(\d{1,9}) ?: ?)?(\d{1,2}) ?: ?(\d{1,2})(?:[.,:] ?(\d{1,3}))?")

# The dash before a speaker's words, at the start of a line or after the other speaker's.
_DASH = r"(?:[-‐–—](?![-\d])|>>|&gt;&gt;)"
_NEW_VOICE = re.compile(rf"{_DASH}|[♪♫\[]|[A-Z][A-Z .]{{1,20}}:")
_FIRST_DASH = re.compile(rf"\s*+{_DASH}")
_NEXT_DASH = rf"(?<=[.!?…])\s++{_DASH}"

_LOOKS_LIKE_MARKUP = re.compile(r"<(?=/|[a-zA-Z]| +[a-zA-Z] *>|\Z)|[-–—](?= ?>)|\{(?=\\|[a-zA-Z]:|\Z)|\\(?=[Nnh]|\Z)")

_Line = re.Match[str]


class _Subtitles(ABC):
    markup: re.Pattern[str]

    def __init__(self, file: File) -> None:
        self._spliced = SplicedDocument(file)
        self.text = self._spliced.text
        check_markup_size(file.name, len(self.text), MAX_CHARACTERS, "characters")
        lines = list(_LINE.finditer(self.text))
        times = [number for number, line in enumerate(lines) if _TIMES.match(line[1])]
        if not times and self.text.strip() and not self.text.lstrip().startswith("WEBVTT"):
            raise DragomanError(
                f"{file.name} has no line of times, such as 00:00:01,000 --> 00:00:04,000, so it holds no subtitles.",
                "Check the file, or name its format with --format.",
            )
        cues = []
        for number, following in pairwise([*times, len(lines)]):
            cue = self._shown_lines(lines[number + 1 : following], last=following == len(lines))
            if sum(bool(line[1]) for line in cue) > MAX_CUE_LINES:
                raise DragomanError(
                    f"{file.name}, line {number + 1}, starts a cue of more than {MAX_CUE_LINES:,} lines.",
                    "Check the times of the cues after it.",
                )
            spans = list(self._spans(cue))
            found = list(find_passages(self.text, spans, numbers=True))  # a number may be the end of a sentence
            cues.append(self._describe(lines[number][1], cue, spans, found))
            for placed in found:
                endings = _ENDING.findall(self.text, placed.start, placed.end)
                write = partial(self._write, endings)
                self._spliced.slots.append(Slot(placed.start, placed.end, [placed.passage], write))
        self._sentences = Sentences(cues, language_of(model_language(file, "source") or "en"))
        self.passages = self._sentences.passages

    @property
    def places(self) -> Sequence[str]:
        """Each by the time of its first cue, which finds it in a player too."""
        return [f"cue at {timedelta(seconds=int(start))}" for start in self._sentences.starts]

    def render(self, translations: Sequence[Passage]) -> bytes:
        return self._spliced.render(self._sentences.distribute(translations))

    def _describe(self, times: str, lines: list[_Line], spans: list[Span], found: list[PlacedPassage]) -> Cue:
        first, last = (found[0].start, found[-1].end) if found else (0, 0)
        before = [span for span in spans if span.end <= first]
        after = [span for span in spans if span.start >= last]
        start, _, end = times.partition(">")
        tags = [self.text[span.start : span.end] for span in before if span.kind == "open"]
        return Cue(
            start=_seconds(start),
            end=_seconds(end),
            passages=[placed.passage for placed in found],
            has_dash=any(span.kind == "break" and span.text == "-" for span in before),
            is_closed=(any(map(_is_note, before)), any(map(_is_note, after))),
            voices=[self.text[p.start : p.end] for p in spans if p.kind == "open" and p.name == "v"],
            style="".join(tag for tag in tags if not tag.startswith("<v")),
            lines=[text for line in lines if (text := self.markup.sub("", line[1]).strip())] or [""],
        )

    @abstractmethod
    def _shown_lines(self, lines: list[_Line], *, last: bool) -> list[_Line]:
        """Of the lines between one cue's times and the next's, those that are shown."""

    @abstractmethod
    def _unescape(self, text: str) -> str:
        """Text of the file, as a viewer sees it."""

    @abstractmethod
    def _escape(self, text: str) -> str:
        """The reverse: text, so written that a player takes none of it for markup."""

    def _spans(self, cue: list[_Line]) -> Iterator[Span]:
        before, styled = "", False
        for line in cue:
            spans = list(self._line_spans(*line.span(1)))
            text = "".join(span.text for span in spans).strip()
            if before and text and _runs_on(before, text, styled or spans[0].kind == "open", spans[0].name):
                yield Span("text", line.start() - 1, line.start(), "\n")
            else:
                yield Span("break", line.start(), line.start())
            yield from spans
            before, styled = text, bool(text) and spans[-1].kind == "close"

    def _line_spans(self, start: int, end: int) -> Iterator[Span]:
        begun = False
        for match in [*self.markup.finditer(self.text, start, end), None]:
            stop = match.start() if match else end
            if not begun and (dash := _FIRST_DASH.match(self.text, start, stop)):
                yield Span("break", *dash.span(), "-")
                start = dash.end()
            if start < stop:
                yield Span("text", start, stop, self._unescape(self.text[start:stop]))
                begun = begun or not self.text[start:stop].isspace()
            if match:
                yield _markup(match)
                start = match.end()

    def _write(self, endings: Sequence[str], translations: Sequence[Passage], copy: Copy) -> str:
        """The translation in as many lines as its source had."""
        parts = map_texts(translations[0], unwrap)
        cuts = line_breaks("".join(texts_in(parts)), len(endings) + 1)
        written, offset = [], 0
        for part in parts:
            if isinstance(part, str):
                first, *others = split_at(part, offset, cuts)
                written += [self._escape(first), *(endings[0] + self._escape(line.lstrip(" ")) for line in others)]
                offset += len(part)
            else:
                written.append(copy(part.value.start, part.value.end))
        return "".join(written)


class SubRipDocument(_Subtitles):
    markup = re.compile(
        r"<(?P<closes>/?)(?P<name>[a-zA-Z]\w*+)[^<>]*+>|\{(?:\\|[a-zA-Z]:)[^{}]*+\}"
        rf"|(?P<ends>\\N|[♪♫]|{_NEXT_DASH})"
    )

    def _shown_lines(self, lines: list[_Line], *, last: bool) -> list[_Line]:
        """Players show text after an empty line too, up to the next cue's number."""
        numbered = not last and lines and lines[-1][1].strip("\ufeff \t").isdigit()
        return lines[:-1] if numbered else lines

    def _unescape(self, text: str) -> str:
        return text.replace("\\h", "\xa0")

    def _escape(self, text: str) -> str:
        return escape_subrip(text)


class WebVttDocument(_Subtitles):
    markup = re.compile(
        r"<(?P<closes>/?)(?P<name>[a-zA-Z]++)[^<>]*+>|<\d[\d:.]*+>|\{\\[^{}]*+\}" rf"|(?P<ends>[♪♫]|{_NEXT_DASH})"
    )

    def _shown_lines(self, lines: list[_Line], *, last: bool) -> list[_Line]:
        """An empty line ends a cue. One of spaces does so only before an identifier or a block of another kind."""
        for number, (line, following) in enumerate(pairwise(lines)):
            other = following[1].startswith(("NOTE", "STYLE", "REGION")) or (not last and following is lines[-1])
            if not line[1] or (line[1].isspace() and other and following[1]):
                return lines[:number]
        return lines

    def _unescape(self, text: str) -> str:
        return unescape(text)

    def _escape(self, text: str) -> str:
        return escape_webvtt(text)


def escape_subrip(text: str) -> str:
    """SubRip has no escapes, and many players show &lt; as it is. An invisible word joiner keeps text as text."""
    return _LOOKS_LIKE_MARKUP.sub("\\g<0>\u2060", text)


def escape_webvtt(text: str) -> str:
    return escape(text).replace("{\\", "{\u2060\\")


def _seconds(time: str) -> float:
    if not (match := _TIME.search(time)):
        return 0.0
    hours, minutes, seconds, fraction = match.groups("0")
    return 3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}")


def _is_note(span: Span) -> bool:
    return span.text in ("♪", "♫")


def _markup(match: re.Match[str]) -> Span:
    if match["ends"]:
        return Span("break", *match.span(), match[0])
    name = (match["name"] or "").lower()
    if name == "br":
        return Span("break", *match.span())
    # A time or a {\i1} counts from where it stands, like a tag that is never closed.
    return Span("close" if match["closes"] else "open", *match.span(), name=name)


def _runs_on(before: str, line: str, styled: bool, tag: str) -> bool:
    """Whether a line goes on with the sentence of the line before."""
    if tag == "v" or _NEW_VOICE.match(line):
        return False
    title = styled and line[0].isupper() and line[-1].isalnum()  # as on a sign, or in the credits
    return line[0].islower() or not (title or SENTENCE_END.search(before[-8:]))


def line_breaks(text: str, lines: int) -> list[int]:
    """Where to break text into lines of about one length, if possible after punctuation."""
    gaps = [gap.start() for gap in GAP.finditer(text)] if lines > 1 else []
    width = len(text) / lines
    near: dict[int, list[int]] = {}
    for gap in gaps:
        near.setdefault(min(max(round(gap / width), 1), lines - 1), []).append(gap)

    def cost(line: int, gap: int) -> float:
        distance = abs(gap / width - line)
        return distance - 0.25 if text[gap - 1] in ",.;:!?、。，！？" else distance

    return [min(choices, key=partial(cost, line)) for line, choices in near.items()]
