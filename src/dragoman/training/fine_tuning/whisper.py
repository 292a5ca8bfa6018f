"""Fine-tuning Whisper: the corpus's language, the recipe, and the packing of recordings into windows.

Whisper always hears 30 seconds, and most recordings with a transcript last a few. Padded one by one, they would spend
nine tenths of a run on silence. Packed, they also keep the model in practice at long speech and its timestamps.
"""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray

from dragoman.audio.noises import random_noise
from dragoman.audio.whisper_features import POSITIONS_A_SECOND, RATE, SILENT_END, window_frames
from dragoman.config.generation import LATEST_START
from dragoman.config.settings import ModelSettings, TrainingSettings, override
from dragoman.corpus import Corpus
from dragoman.errors import DragomanError
from dragoman.evaluation.transcripts import most_spoken
from dragoman.storage.folder import read_tokenizer
from dragoman.text.languages import TAG
from dragoman.text.lines import harmless
from dragoman.text.tokenizer import EOS
from dragoman.text.whisper import DETECT, WhisperTokenizer
from dragoman.training import plan
from dragoman.training.budget import Budget
from dragoman.training.checkpoint import Checkpoint, Inheritance
from dragoman.training.corpora import random_part
from dragoman.training.dataset import Sequences
from dragoman.translator import load

if TYPE_CHECKING:
    from dragoman.training.fine_tuning.base_model import Base

KEPT_SHARE = 0.5
"""Of a small corpus's change. Such weights are about as good on its recordings, and keep far more of what they knew."""

_DETECTED = 24  # recordings, which show the corpus's language

_RATE, _RATE_WIDTH = 5e-5, 384  # Adam's for the narrowest model. It falls as the width grows
_FULL_RATE_EPOCHS = 3  # over more the rate falls, so that the model moves no further from its start
# The share of a window that recordings fill. An emptier one is more like a recording by itself, and teaches that
# better, so a window is fuller only where the time is short. What runs over costs a whole window.
_FILL, _FEWEST_EPOCHS = (0.38, 0.8), 2
_MOST_STEPS = 2000  # beyond which a step takes more windows
_MOST_EPOCHS, _FEWEST_STEPS = 12, 100
_DEV_SECONDS = 600

_TIMED_SHARE = 0.3  # of the windows
_NOISE_SHARE = 0.08  # windows without speech, for each one with
_PAUSE = (10, 50)  # positions between two recordings
_TEMPO = 0.1  # the most by which a recording is made longer or shorter, as a share
_DECIBELS = 40  # to one unit of a frame's values
_GAIN = 6 / _DECIBELS  # up or down
_RANGE = 80 / _DECIBELS  # of the frames in a window
_AUDIBLE = 30 / _DECIBELS  # below a recording's loudest, for its timestamps


def for_corpus(base: "Base", corpus: Corpus, say: Callable[[str], None]) -> "Base":
    """The model in the corpus's languages, which are detected if nothing names them.

    A language that Whisper lacks takes over the token of the one that it sounds most like.
    """
    folder, config, tokenizer = base.folder, base.config, base.tokenizer
    assert isinstance(tokenizer, WhisperTokenizer)
    spoken, written = corpus.langs or config.langs or (DETECT, DETECT)
    if spoken.lower() == DETECT:
        spoken = _detected(folder, corpus)
        say(f"The recordings seem to be in the language {spoken}. If they are not, give --langs.")
    elif tokenizer.languages and not tokenizer.language_for(spoken):
        if not TAG.fullmatch(spoken):
            raise DragomanError(
                f"This model does not know the language {harmless(spoken, 40)}.",
                "To add it, give its code of two or three letters to --langs.",
            )
        tokenizer = tokenizer.with_language(spoken, nearest := _detected(folder, corpus))
        say(f"The model lacks {spoken}, which takes the place of {nearest}, the language that it sounds most like.")
    code, translates = tokenizer.direction((spoken, written))
    assert code
    config = dataclasses.replace(config, langs=(code, "en" if translates else code))
    return dataclasses.replace(base, config=config, tokenizer=tokenizer)


def _detected(folder: Path, corpus: Corpus) -> str:
    sample = random_part(corpus, _DETECTED, seed=0).sources
    translator = load(folder, threads=torch.get_num_threads(), langs=(DETECT, DETECT)).quiet()
    if not (language := most_spoken(translator.stream(sample, beam=1))):
        raise DragomanError(f"No speech was found in a sample of the recordings in {corpus.name}.", "Check them.")
    return language


def make_plan(
    base: "Base", corpus: Corpus, budget: Budget, operations: float | None, overrides: Mapping[str, Any]
) -> plan.Plan:
    model, sample = base.config.model, corpus.recordings[:: corpus.stride]
    mean = float(np.mean([recording.measures[0] for recording in sample])) * POSITIONS_A_SECOND + SILENT_END
    full, fill = mean * len(corpus) / model.longest_source, _FILL[0]  # how many windows the corpus would fill
    if operations:
        windows = max(operations / _operations_a_window(model), 1)
        fill = float(np.clip(_FEWEST_EPOCHS * full / windows, *_FILL))
    room, an_epoch = fill * model.longest_source, min(full / fill, len(corpus))
    if operations:
        windows = min(windows, max(_MOST_EPOCHS * an_epoch, _FEWEST_STEPS))
    else:
        windows = budget.amount * (an_epoch if budget.unit == "epochs" else 1)
    a_step = 1 if budget.unit == "steps" else math.ceil(windows / _MOST_STEPS)
    steps = math.ceil(windows / a_step)
    recipe = {
        "optimizer": "adam",
        "learning_rate": _RATE
        * min(_RATE_WIDTH / model.d_model, 1)
        * min(math.sqrt(_FULL_RATE_EPOCHS * an_epoch / windows), 1),
        "batch_tokens": math.ceil(a_step * room / 2),  # the mean of the two sides
        "accumulation": a_step,
        "warmup_steps": plan.clamp(steps / 20, 5, 200),
        "validations": plan.clamp(round(math.sqrt(windows / 60)), 2, 30),
        "freeze_embeddings": True,
        "precision": "int8",
        **{"weight_decay": 0.0, "label_smoothing": 0.0, "average_share": 0.0, "decay_share": 1.0},
        **{"softmax_rivals": 1000, "softmax_samples": 400, "spec_augment": 0.1, "join_recordings": 100},
    }
    training = override(TrainingSettings(), recipe | dict(overrides))
    pairs = plan.pairs_seen(corpus, windows / an_epoch) if operations else len(corpus)
    dev_tokens = _DEV_SECONDS * POSITIONS_A_SECOND // 2
    return plan.Plan(override(model, overrides), training, pairs, dev_tokens, steps, _MOST_EPOCHS, _FEWEST_STEPS)


def _operations_a_window(model: ModelSettings) -> float:
    """Nearly all are the encoder's, and those of the decoder's keys and values for it."""
    length, width = model.longest_source, model.d_model
    layer = 4 * width + 2 * model.d_ff + 2 * length
    return 6 * length * width * (model.encoder_layers * layer + model.decoder_layers * 2 * width)


def inheritance(usual: Inheritance, base: "Base") -> Inheritance:
    """The search stays Whisper's, but for bans on what the transcripts have. A new language needs all its change."""
    assert isinstance(base.tokenizer, WhisperTokenizer)
    search = dataclasses.replace(base.config.search, banned=usual.search.banned)
    is_known = base.tokenizer.proto == read_tokenizer(base.folder).proto
    return dataclasses.replace(usual, search=search, anchored=usual.anchored and is_known)


def packing(checkpoint: Checkpoint, varies: bool) -> "WindowPacking | None":
    """None for any other model."""
    tokenizer, recipe = checkpoint.tokenizer, checkpoint.plan.training
    if not isinstance(tokenizer, WhisperTokenizer):
        return None
    masked = recipe.spec_augment if varies else 0
    return WindowPacking(checkpoint.plan.model, tokenizer, checkpoint.langs, masked, recipe.join_recordings)


class WindowPacking:
    """Makes a step's examples: windows of its recordings, with pauses between, and Whisper's targets for them.

    A few more windows have only a noise. With `masked`, tempo and volume vary, and SpecAugment hides bands of up to
    that share.
    """

    def __init__(
        self, model: ModelSettings, tokenizer: WhisperTokenizer, langs: Sequence[str] | None, masked: float, joined: int
    ) -> None:
        spoken, self._translates = tokenizer.direction(langs)
        self._language = [tokenizer.languages[spoken]] if spoken in tokenizer.languages else []
        self._model, self._tokenizer, self._masked, self._joined = model, tokenizer, masked, joined
        self._most_tokens = model.max_positions - len(self._language) - len(tokenizer.task(False, False)) - 1

    def __call__(
        self, source: Sequences, target: Sequences, random: np.random.Generator
    ) -> tuple[Sequences, Sequences]:
        heard = [self._varied(source[index], random) for index in range(len(source))]
        texts = [target[index][:-1].tolist()[: self._most_tokens - 2] for index in range(len(target))]
        windows = [self._window(heard[run], texts[run], random) for run in self._runs(heard, texts)]
        windows += [self._noise(random) for _ in range(random.binomial(len(windows), _NOISE_SHARE))]
        frames, labels = zip(*windows, strict=True)
        return (
            Sequences.of(np.concatenate(frames), list(map(len, frames))),
            Sequences.of(np.concatenate(labels), list(map(len, labels))),
        )

    def alone(self, target: Sequence[int]) -> list[int]:
        """A recording's target, were it the only one in its window."""
        text = target[:-1][: self._most_tokens]
        return [*self._language, *self._tokenizer.task(self._translates, timed=False), *text, EOS]

    def _varied(self, frames: NDArray[Any], random: np.random.Generator) -> NDArray[Any]:
        """Without the silence that ends a source, unless the window had no room for all of that."""
        if SILENT_END < len(frames) < self._model.longest_source:
            frames = frames[:-SILENT_END]
        if not self._masked:
            return frames
        length = min(math.ceil(len(frames) * random.uniform(1 - _TEMPO, 1 + _TEMPO)), self._model.longest_source)
        bands = self._model.mel_bands
        x = frames.reshape(-1, bands)[np.arange(2 * length) * len(frames) // length] + random.uniform(-_GAIN, _GAIN)
        for width in random.integers(0, round(self._masked * bands) + 1, 2):
            start = random.integers(0, bands - width + 1)
            x[:, start : start + width] = x.mean()
        return x.reshape(length, -1)

    def _noise(self, random: np.random.Generator) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """Shown speech alone, the model would unlearn its token for a window that has none."""
        length = self._model.longest_source
        samples = random_noise(random, RATE, max(length - SILENT_END, 1) / POSITIONS_A_SECOND)
        frames = window_frames(samples, self._model).padded(length).values
        return frames.astype(np.float32), np.array([self._tokenizer.no_speech, EOS], np.int64)

    def _runs(self, heard: Sequence[NDArray[Any]], texts: Sequence[Sequence[int]]) -> Iterator[slice]:
        first = positions = tokens = 0
        for index, (frames, text) in enumerate(zip(heard, texts, strict=True)):
            positions, tokens = positions + len(frames) + _PAUSE[0], tokens + len(text) + 2
            is_full = positions > self._model.longest_source or tokens > self._most_tokens
            if index > first and (is_full or index - first == self._joined):
                yield slice(first, index)
                first, positions, tokens = index, len(frames) + _PAUSE[0], len(text) + 2
        yield slice(first, len(heard))

    def _window(
        self, heard: Sequence[NDArray[Any]], texts: Sequence[Sequence[int]], random: np.random.Generator
    ) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        length, is_timed = self._model.longest_source, bool(random.random() < _TIMED_SHARE)
        spare = (length - sum(map(len, heard))) // len(heard)
        pauses = random.integers(*_PAUSE, len(heard)).clip(max=spare)
        floor = max(frames.max() for frames in heard) - _RANGE
        window = np.full((length, heard[0].shape[1]), floor, np.float32)
        labels, start = [*self._language, *self._tokenizer.task(self._translates, is_timed)], 0
        for frames, text, pause in zip(heard, texts, pauses, strict=True):
            window[start : start + len(frames)] = np.maximum(frames, floor)
            if is_timed:
                loudness = frames.max(1)
                first, last = start + np.flatnonzero(loudness >= loudness.max() - _AUDIBLE)[[0, -1]]
                times = self._tokenizer.first_timestamp + np.array(
                    [first if start else min(first, LATEST_START), last + 1]
                )
                labels += [times[0], *text, times[1]]
            else:
                labels += text
            start += len(frames) + pause
        return window, np.array([*labels, EOS], np.int64)
