"""What the pipeline's stages share, and what passes through them.

A `Unit` is one text. It has a `SourceSegment` for each sentence, and the search finds `Candidate`s for each of those.
Every stage fills in its own fields. They are plain classes, since each dataclass adds 1% to a command's start.
"""

from collections.abc import Container, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dragoman.config.search import SearchOptions
from dragoman.engines.engine import Engine, Hint
from dragoman.sources import Input
from dragoman.storage.folder import ModelConfig
from dragoman.text.alphabet import Alphabet
from dragoman.text.bpe import PLACEHOLDER_PIECES, BpeTokenizer
from dragoman.text.imported import PRETRAINED_PLACEHOLDERS
from dragoman.text.passage import InlineTag, MemoryMatch, Part, Passage, plain
from dragoman.text.patterns import Patterns
from dragoman.text.tokenizer import UNK, Tokenizer
from dragoman.translator.results import Hypothesis
from dragoman.translator.warnings import QAWarning

if TYPE_CHECKING:
    from dragoman.memory import Match, Memory
    from dragoman.text.glossary import Glossary
    from dragoman.text.sentences import Anchor, Sentence
    from dragoman.translator.messages import Envelope


class Model:
    """A loaded model in one direction, with what lasts from call to call. Its output mask allows `output_tokens`."""

    def __init__(
        self,
        engine: Engine,
        tokenizer: Tokenizer,
        config: ModelConfig,
        output_tokens: Container[int],
        folder: Path | None,
    ) -> None:
        self.engine, self.tokenizer, self.config, self.output_tokens = engine, tokenizer, config, output_tokens
        self.folder = folder
        self.source_kind, self.limit = config.source_kind, config.model.max_positions
        self.opening = (*config.search.opening, *self.source_kind.opening)  # with which every target begins
        self.is_pretrained = not isinstance(tokenizer, BpeTokenizer)
        source, target = map(_language_tag, config.langs or ("", ""))
        self.languages = source, target
        self.alphabet = Alphabet(tokenizer, source.partition("-")[0] or "en")

    @cached_property
    def placeholders(self) -> list[str]:
        """What masking may put in a span's place. One of our models writes them only if training taught it to."""
        names = PRETRAINED_PLACEHOLDERS if self.is_pretrained else PLACEHOLDER_PIECES
        spellings = zip(names, self.tokenizer.encode_targets(names), strict=True)
        return [name for name, ids in spellings if all(token != UNK and token in self.output_tokens for token in ids)]

    def spell(self, target: str) -> list[int]:
        """Its tokens, with those that the output mask forbids cut into allowed ones where that can be done."""
        return self.tokenizer.respell(self.tokenizer.encode_targets([target])[0], self.output_tokens)

    def as_written(self, ids: Sequence[int]) -> list[int]:
        """The tokens of a whole target as a search would give them: after the language's, if there is one."""
        return [*self.source_kind.opening, *ids]


class Options(NamedTuple):
    """What one call asks for."""

    search: SearchOptions
    scored: bool  # the caller will see log-probabilities
    details: bool  # and confidences and word alignments
    verbatim: bool
    glossary: "Glossary | None"
    patterns: Patterns
    memory: "Memory | None" = None

    @property
    def wants_alternatives(self) -> bool:
        """Whether the model's hypotheses are to follow an approved translation. Each sample is a unit of its own."""
        return self.search.n_best > 1 and not self.search.sample


class Approved(NamedTuple):
    """A translation from the memory, with the tags and the values of the text at hand."""

    parts: Passage
    match: MemoryMatch
    warnings: Sequence[QAWarning]

    def hypothesis(self) -> Hypothesis:
        return Hypothesis(plain(self.parts), 0.0, 0, False, *_kinds_and_notes(self.warnings), self.match.percent, True)


class SourceSegment:
    """What the model translates in one go: a sentence or, verbatim, a line or a recording."""

    # Segmenting, of a program's string
    formats: frozenset[str] = frozenset()
    may_reorder: bool = False  # its format specifiers, since they can be numbered
    # Looking up
    typed: str = ""  # the start of its translation, as a person wrote it
    is_typed_out: bool = False  # that is all of it
    approved: Approved | None = None
    matches: "Sequence[Match]" = ()  # the memory's near matches, the best first, which guide the search
    match: MemoryMatch | None = None  # the best, as a user sees it
    # Masking
    masked_words: Sequence[str] = ()  # what the model reads for each word of the sentence
    shown: frozenset[InlineTag] = frozenset()  # the slots that it reads as they are
    is_all_caps: bool = False
    # Encoding
    ids: Input = ()
    keeps_attention: bool = False  # the search is to, so that aligning needs no second pass
    hints: Sequence[Hint] = ()  # what the search is drawn towards, besides the matches
    prefix: str = ""  # what the model must write first, in its own letters and placeholders. It may end within a word

    def __init__(self, text: str, detailed: bool, language_tag: str = "", sentence: "Sentence | None" = None) -> None:
        self.text = text  # as the model reads it. A `sentence` has none until it is masked, nor ever without letters
        self.detailed = detailed  # its confidence and alignment are wanted
        self.language_tag = language_tag  # goes before the text, and names a multilingual model's target
        self.sentence = sentence  # its words and inline tags. A plain segment does without

    @property
    def is_too_long(self) -> bool:
        """Once it has been through encoding."""
        return not self.ids and self.text != ""

    @property
    def has_formatting(self) -> bool:
        """Whether any of its inline tags is not a word."""
        return self.sentence is not None and len(self.sentence.anchors) > len(self.sentence.slots)


class Unit:
    """A translation unit: a text, or a passage of a document."""

    # Looking up
    approved: Approved | None = None  # as a whole
    # Segmenting
    segments: Sequence[SourceSegment] = ()
    outlines: Sequence[Sequence[Part | SourceSegment]] = ()
    """The segments among what lies between them. There is no outline if one segment is the whole text, and an ICU
    message has one for each variant."""
    envelope: "Envelope | None" = None
    is_split: bool = False  # a sentence was too long for the model
    # Restoring
    target: Passage = ()  # the best translation of a passage
    ends_as_approved: bool = False

    def __init__(
        self, source: str | Passage, detailed: bool = False, line: int | None = None, prefix: str = ""
    ) -> None:
        self.source, self.detailed = source, detailed
        self.prefix = prefix  # the start of its translation, as a person typed it
        self.line = line  # its number, for messages

    @property
    def text(self) -> str:
        return self.source if isinstance(self.source, str) else plain(self.source)


class TargetWord:
    """A word of a translation."""

    # Aligning
    origin: int = 0  # the number of its likeliest source word
    confidence: float = 1.0  # the probability of its least likely token

    def __init__(self, space: str, text: str, rows: Sequence[int] = (), anchor: "Anchor | None" = None) -> None:
        self.space, self.text = space, text  # the space comes first
        self.rows = rows  # the numbers of the model's own words that it comes from
        self.anchor = anchor  # the slot that it fills


class Candidate:
    """One of the search's hypotheses for a segment. Without ids, the model was not asked or found nothing."""

    # Looking up
    approved: Approved | None = None  # it is the memory's, and passes no other stage
    # Searching
    attention: bytes = b""  # if the engine kept it
    # Checking
    warnings: Sequence[QAWarning] = ()
    faults: int = 0  # how much is wrong with it, to compare it with another
    has_repetition: bool = False
    # Unmasking, which a plain candidate does without
    written: Sequence[str] = ()  # the model's own words
    words: Sequence[TargetWord] = ()
    lost: "Sequence[Anchor]" = ()  # the slots that are not among the words
    repetition_cut: bool = False
    is_copy: bool = False  # the sentence can stand as it was, or must, for want of any translation
    # Aligning
    projected: "Sequence[TargetWord | Anchor]" = ()  # the words, with the inline tags and the lost slots among them
    # Restoring
    parts: Passage | None = None

    def __init__(
        self,
        segment: SourceSegment,
        text: str = "",
        ids: Sequence[int] = (),
        log_probability: float = 0.0,
        capped: bool = False,
    ) -> None:
        self.segment, self.ids, self.log_probability, self.capped = segment, ids, log_probability, capped
        self.text = text  # as the model wrote it

    @property
    def score(self) -> float:
        return self.log_probability / (len(self.ids) + 1)

    @property
    def sentence(self) -> "Sentence":
        """Of a segment that is not plain."""
        assert self.segment.sentence
        return self.segment.sentence

    def rewritten(self, text: str, ids: Sequence[int]) -> "Candidate":
        """With the same score, and yet to be checked."""
        return Candidate(self.segment, text, ids, self.log_probability, self.capped)

    def hypothesis(self) -> Hypothesis:
        if self.approved:
            return self.approved.hypothesis()
        text = self.text if self.parts is None else plain(self.parts)
        tokens, warnings = len(self.ids) + 1 if self.ids else 0, self.warnings
        if UNK in self.ids:  # which decodes to nothing
            warnings = [*warnings, QAWarning("letter_missing")]
        if self.capped:
            warnings = [*warnings, QAWarning("length_cap")]
        percent = self.segment.match.percent if self.segment.match else None
        if not warnings:
            return Hypothesis(text, self.log_probability, tokens, match=percent)
        return Hypothesis(text, self.log_probability, tokens, self.capped, *_kinds_and_notes(warnings), percent)


NBest = dict[SourceSegment, list[Candidate]]
"""The candidates that are kept for each segment, the best first."""


def _kinds_and_notes(warnings: Sequence[QAWarning]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    return tuple(dict.fromkeys([each.kind for each in warnings])), tuple(
        dict.fromkeys([each.note for each in warnings])
    )


def _language_tag(label: str) -> str:
    """Such as ru for rus or Russian. A code of two letters spares importing the tables."""
    if len(language := label.lower().replace("_", "-").partition("-")[0]) > 2:
        from dragoman.text.languages import language_tag

        return language_tag(label) or language
    return language + label[2:].replace("_", "-")
