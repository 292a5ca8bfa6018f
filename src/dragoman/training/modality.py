"""Source modalities in training: how a run on speech is checked, planned and judged otherwise than one on text.

sources.py encodes each kind, and augmentation.py varies it.
"""

import re
from collections.abc import Mapping
from statistics import fmean
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from dragoman.audio.frames import TOKENS_A_SECOND, Frames
from dragoman.config.settings import FOR_SPEECH, FOR_TEXT, MIN_PARALLEL_SHARE, ModelSettings, Task
from dragoman.corpus import Corpus
from dragoman.errors import DragomanError
from dragoman.sources import Input
from dragoman.text.tokenizer import EOS, Tokenizer

if TYPE_CHECKING:
    from dragoman.training.train import Job

_BYTES_PER_TOKEN = 4  # in UTF-8, near enough for Latin letters and for Chinese
_OTHER_ALPHABETS = re.compile("[\u0370-\u10ff]")  # Greek to Georgian, whose letters count as Latin ones do
_LONGEST_WORD = 20  # characters, on average
_PROBES, _PROBE_PIECES = 64, 10
_ZIPF_OFFSET = 30  # so that the commonest few pieces do not fill the probes


def modality_of(corpus: Corpus) -> "TextModality":
    if corpus.questions:
        return QuestionModality(corpus)
    return SpeechModality(corpus) if corpus.recordings else TextModality(corpus)


class TextModality:
    """A corpus whose sources are text."""

    task: Task | None = None  # if there is only one
    recipe: Mapping[str, Any] = MappingProxyType({})  # the training settings that it needs
    selects_by_loss = False  # the best model, in place of chrF
    output_follows_source = False  # in length, whatever the task
    in_place_of_fine_tuning = "Give them to translate as --glossary or --memory, which need no training. "

    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus

    def check(self, job: "Job") -> None:
        """Refuse what means nothing for these sources."""
        if idle := [name for name in FOR_SPEECH if job.overrides.get(name)]:
            raise DragomanError(
                f"The setting {idle[0]} is only for speech, and {self.corpus.name} names no recordings."
            )

    def model_settings(self) -> dict[str, Any]:
        """What a new model needs, to read these sources."""
        return {}

    def source_texts(self, stride: int = 1) -> list[str]:
        return self.corpus.sources[::stride]

    def texts(self, stride: int = 1) -> list[str]:
        """What a vocabulary must spell."""
        return self.source_texts(stride) + self.corpus.targets[::stride]

    def tokens(self) -> float:
        """An estimate of the tokens a side, since there is no vocabulary yet."""
        return fmean(self._sample_lengths()) * len(self.corpus)

    def worth(self, monolingual: int) -> float:
        """How many times its size the corpus is worth, with so many sentences to translate back."""
        return min(1 + monolingual / len(self.corpus), 1 / MIN_PARALLEL_SHARE)

    def word_list_letters(self) -> float:
        """The characters of all the sources if they are single words, as in a dictionary, and otherwise 0."""
        sample = self.source_texts(self.corpus.stride)
        length, spaced = fmean(map(len, sample)), fmean(" " in source for source in sample)
        return 0 if spaced > 0.1 or length > _LONGEST_WORD else (length + 1) * len(self.corpus)

    def probes(self, tokenizer: Tokenizer, model: ModelSettings) -> list[Input]:
        """Sources to measure forgetting on: random pieces by Zipf's law, as vocabularies list the commonest first."""
        random, names = np.random.default_rng(0), tokenizer.pieces(range(len(tokenizer)))
        pieces = [token for token, name in enumerate(names) if name.lstrip("▁").isalpha()] or list(range(len(names)))
        chances = 1 / (np.arange(len(pieces)) + _ZIPF_OFFSET)
        lengths = random.integers(3, _PROBE_PIECES, _PROBES)
        drawn = [random.choice(pieces, length, p=chances / chances.sum()).tolist() for length in lengths]
        return [(*ids[: model.max_positions - 1], EOS) for ids in tokenizer.encode(tokenizer.decode(drawn))]

    def _sample_lengths(self) -> list[float]:
        texts = (text[:2000] for text in self.texts(self.corpus.stride))  # a longer line will be skipped
        return [len(_OTHER_ALPHABETS.sub("a", text).encode(errors="replace")) / _BYTES_PER_TOKEN + 1 for text in texts]


class QuestionModality(TextModality):
    """A corpus whose sources are paragraphs with a question each."""

    task = "other"
    in_place_of_fine_tuning = ""

    def check(self, job: "Job") -> None:
        super().check(job)
        if job.task == "translation":
            raise DragomanError(
                "A question is never split from its paragraph, so this is --task other.", "Leave --task out."
            )
        if job.monolingual:
            raise DragomanError("A model cannot turn an answer back into its paragraph.", "Leave out --monolingual.")


class SpeechModality(TextModality):
    """A corpus whose sources name recordings. Its targets are text all the same."""

    task = "other"
    recipe = MappingProxyType({"spec_augment": 0.15, "join_recordings": 8})
    selects_by_loss = True  # a dev set is small, so a few words' luck would decide
    output_follows_source = True
    in_place_of_fine_tuning = ""

    def check(self, job: "Job") -> None:
        if job.task == "translation":
            raise DragomanError(
                "A recording is never split into sentences, so speech is --task other.", "Leave --task out."
            )
        if job.monolingual:
            raise DragomanError("A model cannot turn text back into speech.", "Leave out --monolingual.")
        if idle := [name for name in FOR_TEXT if job.overrides.get(name)]:
            raise DragomanError(f"The setting {idle[0]} is only for text, and {self.corpus.name} names recordings.")

    def model_settings(self) -> dict[str, Any]:
        """The rate that nine in ten recordings have at least, so that the model relies on no band that they lack."""
        rates = sorted(recording.measures[1] for recording in self.corpus.recordings)
        return {"sample_rate": 16_000 if rates[len(rates) // 10] >= 16_000 else 8000}

    def source_texts(self, stride: int = 1) -> list[str]:
        return []

    def worth(self, monolingual: int) -> float:
        """No two passes hear augmented speech alike."""
        return 10

    def word_list_letters(self) -> float:
        return 0

    def probes(self, tokenizer: Tokenizer, model: ModelSettings) -> list[Input]:
        """The recordings, played backwards."""
        assert model.sample_rate
        heard = (recording.frames(model.sample_rate) for recording in self.corpus.recordings[:_PROBES])
        return [Frames(frames.values[::-1].tobytes()) for frames in heard]

    def _sample_lengths(self) -> list[float]:
        sample = self.corpus.recordings[:: self.corpus.stride]
        return super()._sample_lengths() + [recording.measures[0] * TOKENS_A_SECOND for recording in sample]
