"""Quality estimation for a reviewer: which segments most need a look, and how much the memory gave."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

from dragoman.formats.common.document import Document, ended_alike
from dragoman.text.lines import harmless
from dragoman.text.passage import AnnotatedPassage, MemoryMatch, Passage, plain
from dragoman.text.wording import counted
from dragoman.translator.results import Segment, Translation
from dragoman.translator.warnings import notes_on, place_of

MAX_SEGMENTS = 100_000
"""In a report. Those that least need review are left out."""

_MAX_TOLD = 100  # warnings of a whole job, on standard error
_DOUBTFUL = 0.4  # the confidence of a word, as on the server's page
_MIN_PERCENT = 50  # of a match. A poorer one may guide the model, but is no help to a person

_log = logging.getLogger("dragoman")


class Row(NamedTuple):
    """A segment of a report."""

    file: str
    output: str | None  # the file to correct
    place: str
    source: str
    text: str
    confidence: float
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    match: MemoryMatch | None
    doubts: tuple[tuple[int, int], ...]  # where the text has a word that the model was unsure of
    need: float


def need_of(confidence: float, has_warnings: bool, match: MemoryMatch | None) -> float:
    """The need of review, from 0 to 1. Any warning puts it in the upper half: a wrong number hardly lowers a score."""
    # Approved text is in doubt only where a number or a placeholder was put in.
    doubt = (100 - match.percent) / 1000 if match and match.exact else 1 - confidence
    return (1 + doubt) / 2 if has_warnings else doubt / 2


class Review:
    """Of all that a command translates. It has `rows` if it `is_detailed`. It `warns` for a quiet translator."""

    def __init__(self, is_detailed: bool, warns: bool = False) -> None:
        self.is_detailed, self.warns = is_detailed, warns
        self.counts = Counter[str]()  # of files, segments and passages, and of the "exact" and "partial" passages
        self.notes: list[tuple[str, str]] = []  # on whole files
        self.told = self.untold = 0  # warnings
        self._rows: list[Row] = []

    @contextmanager
    def of_file(self, name: str, output: Path) -> Iterator["FileReview"]:
        """It counts only if the block ends well."""
        review = FileReview(name, output, self)
        yield review
        self.add(review)

    def add(self, review: "FileReview") -> None:
        self.counts.update(review.counts, files=1)
        self._rows += review.rows
        _trim(self._rows)

    def note(self, file: str, message: str) -> None:
        """What a format says of a file, which it names. It is always told, for it may be that the model is wrong."""
        self.notes.append((file, message))
        _log.warning(harmless(message, 1000))

    def tell(self, message: str) -> None:
        if self.told < _MAX_TOLD:
            self.told += 1
            _log.warning(harmless(message, 1000))
        else:
            self.untold += 1

    def rows(self) -> list[Row]:
        """The most in need first, and otherwise as they came."""
        return sorted(self._rows, key=lambda row: -row.need)[:MAX_SEGMENTS]

    def describe_memory(self) -> str:
        total, exact = self.counts["passages"], self.counts["exact"]
        share = f" ({math.floor(100 * exact / total)}%)" if total else ""
        return (
            f"The memory gave {exact:,} of {counted(total, 'passage')}{share}, "
            f"and had a match of {_MIN_PERCENT}% or more for {self.counts['partial']:,} of the rest."
        )


class FileReview:
    def __init__(self, name: str, output: Path | None, whole: Review) -> None:
        self._name, self._output, self._whole = name, str(output) if output else None, whole
        self.counts, self.rows = Counter[str](), list[Row]()

    def note(self, message: str) -> None:
        self._whole.note(self._name, message)

    def passing(self, results: Iterable[Translation]) -> Iterator[Translation]:
        """The same results, of the file's lines."""
        for number, result in enumerate(results, 1):
            self._add(f"line {number}", result, result.text)
            yield result

    def add_document(self, document: Document, translations: Sequence[Passage]) -> None:
        places = getattr(document, "places", None) or (f"paragraph {number}" for number in count(1))
        for place, translation in zip(places, translations, strict=False):
            assert isinstance(translation, AnnotatedPassage)
            self._add(place, translation.translation, plain(translation))

    def _add(self, place: str, result: Translation, text: str) -> None:
        """`text` is the translation as the file has it."""
        if not any(map(str.isalnum, result.source)):
            return
        notes = notes_on(result)
        self.counts["passages"] += 1
        if match := _useful(result.match):
            self.counts["exact" if match.exact else "partial"] += 1
        if notes and self._whole.warns:
            where = "" if result.source == self._name else f", {place}, {place_of(result.source, None)}"  # a recording
            self._whole.tell(f"{self._name}{where}: {' '.join(notes)}")
        if self._whole.is_detailed:
            rows = list(_rows(self._name, self._output, place, result, text))
            self.counts["segments"] += len(rows)
            self.rows += rows
            _trim(self.rows)


def _rows(file: str, output: str | None, place: str, result: Translation, text: str) -> Iterator[Row]:
    """The first sentence bears the warnings that belong to the passage as a whole."""
    segments, best = result.segments, result.hypotheses[0]
    if not segments and notes_on(result):  # the model was never asked, as for a broken ICU message
        segments = (Segment(result.source, text, 0.0, (), (), (), (), (), ()),)
    kinds = [*best.warnings, *(["split"] if result.split else [])]
    spare_kinds = [kind for kind in kinds if not any(kind in each.warnings for each in segments)]
    spare_notes = [note for note in notes_on(result) if not any(note in each.notes for each in segments)]
    for segment in segments:
        source, written = (
            (result.source.strip(), text.strip()) if len(segments) == 1 else (segment.source, segment.text)
        )
        if segment is segments[-1] and len(segments) > 1 and text != result.text:
            written = plain(ended_alike([source], [written]))
        warnings, notes = (*segment.warnings, *spare_kinds), (*segment.notes, *spare_notes)
        spare_kinds, spare_notes = [], []
        doubts = tuple(_doubts(segment, written))
        match = _useful(segment.match)
        need = need_of(segment.confidence, bool(warnings), match)
        yield Row(file, output, place, source, written, segment.confidence, warnings, notes, match, doubts, need)


def _useful(match: MemoryMatch | None) -> MemoryMatch | None:
    return match if match and (match.exact or match.percent >= _MIN_PERCENT) else None


def _doubts(segment: Segment, text: str) -> Iterator[tuple[int, int]]:
    end = 0
    for word, confidence in zip(segment.words, segment.word_confidences, strict=True):
        if (start := text.find(word, end)) < 0:  # such as one that has gained an accelerator's mark
            continue
        end = start + len(word)
        if confidence < _DOUBTFUL and word[:1].isalnum():
            yield start, end


def _trim(rows: list[Row]) -> None:
    """Seldom, so that it costs a constant for each row."""
    if len(rows) > 2 * MAX_SEGMENTS:
        rows.sort(key=lambda row: -row.need)
        del rows[MAX_SEGMENTS:]
