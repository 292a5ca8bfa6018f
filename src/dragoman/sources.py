"""Source modalities: the one way from a source, text or audio, to what the encoder reads.

Training and translating both ask `source_kind` for the model's kind, so neither needs to know which it is.
"""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from dragoman.audio.frames import BANDS, FRAMES_A_SECOND, FRAMES_A_TOKEN, TOKENS_A_SECOND, Frames
from dragoman.audio.recordings import Recording, are_recordings
from dragoman.config.settings import ModelSettings, Task
from dragoman.errors import DragomanError
from dragoman.text.bpe import BpeTokenizer
from dragoman.text.lines import one_line
from dragoman.text.tokenizer import EOS, Tokenizer

if TYPE_CHECKING:
    from numpy.typing import NDArray

Ids = tuple[int, ...]
Input = Ids | Frames
"""What an encoder reads: token ids with an EOS, or log-mel frames. Its `len` counts the encoder's positions."""


class Direction(NamedTuple):
    """The language tokens of a sentence, by which a multilingual model knows what it reads and what to write."""

    before: Ids = ()  # the source
    after: Ids = ()  # the source's EOS
    opening: Ids = ()  # of the target, where a search forces it


class SourceKind(ABC):
    """A source is always a string: a text, or the name of a recording."""

    is_text: ClassVar[bool]  # so that a source can be split, masked, and compared with its translation
    noun: ClassVar[str]  # what a user types for one source
    opening: Ids = ()  # with which each target begins

    @abstractmethod
    def encode(self, sources: Sequence[str], tokenizer: Tokenizer, limit: int) -> Sequence[Input | None]:
        """Each source as the encoder reads it, or None if it takes more than `limit` positions."""

    @abstractmethod
    def fits(self, source: str, tokenizer: Tokenizer, limit: int) -> bool:
        """Whether `encode` would take it, at less cost where that is possible."""

    @abstractmethod
    def concatenate(self, inputs: Sequence[Any]) -> "NDArray[Any]":
        """What `encode` gave, end to end, with one row for each position."""

    @abstractmethod
    def from_python(self, value: object) -> str | None:
        """The source that a caller means by this value, or None if it is of the wrong type."""

    @abstractmethod
    def from_lines(self, lines: Iterable[str], folder: Path, name: str) -> Iterable[str]:
        """The sources that the lines of the file `name` give. Paths start from `folder`."""

    @abstractmethod
    def check_corpus(self, sources: Sequence[str], name: str) -> None:
        """Refuse a corpus whose sources are of the other kind."""


class Text(SourceKind):
    is_text = True
    noun = "a sentence"

    def __init__(self, whole: bool = False, direction: Direction | None = None) -> None:
        self.whole = whole  # a source may have several lines, as for summarising, and is never split
        self.direction, self.opening = direction, direction.opening if direction else ()

    def encode(self, sources: Sequence[str], tokenizer: Tokenizer, limit: int) -> list[Ids | None]:
        if self.whole and isinstance(tokenizer, BpeTokenizer):  # as in its corpus: it has never read a line break
            sources = list(map(one_line, sources))
        assert self.direction or not (sources and tokenizer.needs_direction)
        before, after, _ = self.direction or Direction()
        return _tokenize(sources, tokenizer.encode, tokenizer, limit, before, after)

    def fits(self, source: str, tokenizer: Tokenizer, limit: int) -> bool:
        return self.encode([source], tokenizer, limit) != [None]

    def concatenate(self, inputs: Sequence[Ids]) -> "NDArray[Any]":
        import numpy as np

        return np.fromiter(chain.from_iterable(inputs), np.int32)

    def from_python(self, value: object) -> str | None:
        return value if isinstance(value, str) else None

    def from_lines(self, lines: Iterable[str], folder: Path, name: str) -> Iterable[str]:
        return lines

    def check_corpus(self, sources: Sequence[str], name: str) -> None:
        if are_recordings(sources):
            raise DragomanError(f"The sources in {name} are recordings, but this model reads text.")


class Audio(SourceKind):
    is_text = False
    noun = "a path"

    def __init__(self, sample_rate: int, width: int = FRAMES_A_TOKEN * BANDS) -> None:
        self.sample_rate, self._width = sample_rate, width

    def encode(self, sources: Sequence[str], tokenizer: Tokenizer, limit: int) -> list[Frames | None]:
        heard = (Recording.of(source).frames(self.sample_rate) for source in sources)
        return [frames if len(frames) <= limit else None for frames in heard]

    def fits(self, source: str, tokenizer: Tokenizer, limit: int) -> bool:
        return not source.strip() or math.ceil(Recording.of(source).measures[0] * TOKENS_A_SECOND) <= limit

    def concatenate(self, inputs: Sequence[Frames]) -> "NDArray[Any]":
        import numpy as np

        nothing = np.empty((0, self._width), np.float16)
        return np.concatenate([nothing, *(frames.values for frames in inputs)])

    def from_python(self, value: object) -> str | None:
        return os.fsdecode(value) if isinstance(value, str | os.PathLike) else None

    def from_lines(self, lines: Iterable[str], folder: Path, name: str) -> Iterable[str]:
        return (Recording(line, folder, f"{name}, line {number}") for number, line in enumerate(lines, 1))

    def check_corpus(self, sources: Sequence[str], name: str) -> None:
        if not are_recordings(sources):
            raise DragomanError(
                f"This model hears speech, but the sources in {name} do not name WAV or FLAC files.",
                "Check the corpus and --columns.",
            )


class WhisperAudio(Audio):
    """A recording as one window, whatever the `limit`. Transcription cuts a longer one into several."""

    def __init__(self, settings: ModelSettings) -> None:
        assert settings.sample_rate
        super().__init__(settings.sample_rate, settings.frames_a_position * settings.mel_bands)
        self._settings = settings
        self._seconds = settings.longest_source * settings.frames_a_position / FRAMES_A_SECOND

    def encode(self, sources: Sequence[str], tokenizer: Tokenizer, limit: int) -> list[Frames | None]:
        from dragoman.audio.whisper_features import window_frames

        def heard(source: str) -> Frames | None:
            samples = Recording.of(source).samples(self.sample_rate)  # of which an MP3 can have more than it says
            return window_frames(samples, self._settings) if len(samples) <= self._seconds * self.sample_rate else None

        return [heard(source) if self.fits(source, tokenizer, limit) else None for source in sources]

    def fits(self, source: str, tokenizer: Tokenizer, limit: int) -> bool:
        return not source.strip() or Recording.of(source).measures[0] <= self._seconds


def source_kind(settings: ModelSettings, task: Task = "translation", direction: Direction | None = None) -> SourceKind:
    if settings.front_end == "whisper":
        return WhisperAudio(settings)
    return Audio(settings.sample_rate) if settings.sample_rate else Text(task == "other", direction)


def encode_targets(targets: Sequence[str], tokenizer: Tokenizer, limit: int, opening: Ids = ()) -> list[Ids | None]:
    """The ids and EOS of each target, or None if they are more than `limit`. A target is always text."""
    return _tokenize(targets, tokenizer.encode_targets, tokenizer, limit, opening)


def _tokenize(
    texts: Sequence[str],
    encode: Callable[[Sequence[str]], list[list[int]]],
    tokenizer: Tokenizer,
    limit: int,
    before: Ids = (),
    after: Ids = (),
) -> list[Ids | None]:
    # Tokenising takes far more memory than the text, so the hopeless are turned away by their length alone.
    # The first test spares a short text the search for the longest piece.
    hopeful = [n for n, text in enumerate(texts) if len(text) <= limit or len(text) <= limit * tokenizer.longest_piece]
    encoded: list[Ids | None] = [None] * len(texts)
    for n, ids in zip(hopeful, encode([texts[n] for n in hopeful]), strict=True):
        if len(before) + len(ids) + len(after) < limit:
            encoded[n] = (*before, *ids, EOS, *after)
    return encoded
