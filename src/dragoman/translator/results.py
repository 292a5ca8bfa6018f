"""What a translator returns."""

from collections.abc import Sequence
from dataclasses import dataclass

from dragoman.config.validation import one_of
from dragoman.text.passage import MemoryMatch


@dataclass(frozen=True)
class Hypothesis:
    """One way to translate a text."""

    text: str
    log_probability: float  # natural logarithm
    tokens: int  # counting EOS; 0 for a blank line, which the model never sees
    capped: bool = False  # the length cap ended it, not the model
    warnings: tuple[str, ...] = ()  # the kinds, such as "number_changed"
    notes: tuple[str, ...] = ()  # the same for people: sentences that name the words in question
    match: int | None = None  # with the translation memory, per cent: 100 only for an identical source
    from_memory: bool = False  # all of it is what a person approved, but for changed numbers and placeholders

    @property
    def score(self) -> float:
        """The log-probability per token, by which hypotheses are ranked unless a model has a length penalty."""
        return self.log_probability / max(self.tokens, 1)


def total(text: str, parts: Sequence[Hypothesis]) -> Hypothesis:
    """The hypothesis for a text that was translated in these parts."""
    return Hypothesis(
        text,
        sum((part.log_probability for part in parts), 0.0),
        sum(part.tokens for part in parts),
        any(part.capped for part in parts),
        tuple(dict.fromkeys(warning for part in parts for warning in part.warnings)),
        tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        *_total_match(parts),
    )


def _total_match(parts: Sequence[Hypothesis]) -> tuple[int | None, bool]:
    """The mean by length, in which a sentence without a match counts as 0. One of only marks does not count."""
    if all(part.match is None for part in parts):
        return None, False
    counted = [part for part in parts if part.match is not None or any(map(str.isalnum, part.text))]
    weighted = sum((part.match or 0) * (len(part.text) or 1) for part in counted)
    return weighted // sum(len(part.text) or 1 for part in counted), all(part.from_memory for part in counted)


def distinct(hypotheses: tuple[Hypothesis, ...]) -> tuple[Hypothesis, ...]:
    """The first with each text. Repairing and cleaning can make two alike."""
    if len(hypotheses) == 1:
        return hypotheses
    first: dict[str, Hypothesis] = {}
    for hypothesis in hypotheses:
        first.setdefault(hypothesis.text, hypothesis)
    return tuple(first.values())


@dataclass(frozen=True)
class Segment:
    """One sentence, and what the model made of it. Its words stand in its text in their order."""

    source: str
    text: str
    confidence: float  # from 0 to 1
    source_words: tuple[str, ...]
    words: tuple[str, ...]
    word_confidences: tuple[float, ...]
    alignment: tuple[tuple[int, int], ...]  # the number of a source word and of a word, each from 0
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    match: MemoryMatch | None = None


@dataclass(frozen=True)
class Translation:
    """A text and its hypotheses: the best first or, when sampling, in the order drawn."""

    source: str
    hypotheses: tuple[Hypothesis, ...]
    split: bool = False  # too long for the model, and so translated in pieces
    segments: tuple[Segment, ...] = ()  # of the first hypothesis, if details were asked for
    match: MemoryMatch | None = None  # of the first hypothesis. Those of several sentences are joined

    @property
    def text(self) -> str:
        return self.hypotheses[0].text


@dataclass(frozen=True, kw_only=True)
class TimedSegment(Segment):
    """A stretch of a recording, from `start` to `end` in seconds. Its `source` is that start, as a clock shows it."""

    start: float
    end: float
    language: str  # that is spoken


@dataclass(frozen=True, kw_only=True)
class Transcript(Translation):
    """What Whisper makes of a recording. It always has its segments."""

    segments: tuple[TimedSegment, ...]
    language: str | None  # that is spoken most; None if it was to be detected and there is no speech

    def subtitles(self, format: str = "srt") -> str:
        """The text of an SRT or VTT file."""
        from dragoman.formats.subtitles.writing import KINDS, TimedText, write_subtitles

        timed = (TimedText(segment.start, segment.end, segment.text) for segment in self.segments)
        return write_subtitles(timed, one_of("format", format, *KINDS))


@dataclass(frozen=True)
class PairScore:
    """log P(target | source): -inf if the model cannot write the target, NaN if the pair is too long."""

    log_probability: float
    tokens: int  # of the target, counting EOS; 0 if the pair is too long
    problem: str | None = None  # why the log-probability is not a finite number

    @property
    def score(self) -> float:
        """The log-probability per token."""
        return self.log_probability / max(self.tokens, 1)
