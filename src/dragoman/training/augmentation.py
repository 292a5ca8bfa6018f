"""Data augmentation: how a step varies its pairs, so that a small corpus teaches more.

Reversed and joined pairs and SpecAugment act on arrays, as a batch is built, and so does substitution.py. Word dropout
and scheduled sampling act on tensors, within the step.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from dragoman.audio.features import DECIBELS
from dragoman.audio.frames import BANDS, FRAMES_A_SECOND, FRAMES_A_TOKEN
from dragoman.config.search import Sampling
from dragoman.engines.search.sampling import draw
from dragoman.nn.packed import Layout, Packed
from dragoman.nn.seq2seq import Seq2Seq
from dragoman.text.tokenizer import BOS, EOS, UNK
from dragoman.training.dataset import Indices, Sequences
from dragoman.training.model import evaluating

Sides = tuple[Sequences, Sequences]
"""The sources of a batch, and their targets."""

# Pairs


def mark_reversed(ids: Indices) -> Indices:
    """Bidirectional training (Ding et al. 2021): a source that ends with BOS in place of EOS asks for the other
    direction. No text can ask for that."""
    return np.where(ids == EOS, BOS, ids)


def join_pairs(source: Sequences, target: Sequences, share: float, longest: int, random: np.random.Generator) -> Sides:
    """Concatenation (Nguyen et al. 2021): join this share of the pairs two by two, so that a model meets longer ones
    than there are. Every text starts with a space, so joining only takes out the EOS between."""
    firsts = np.arange(0, len(source) - 1, 2)
    source_lengths, target_lengths = (side.offsets[firsts + 2] - side.offsets[firsts] for side in (source, target))
    fits = np.maximum(source_lengths, target_lengths) <= longest
    seconds = firsts[fits & (random.random(len(firsts)) < share)] + 1

    def joined(side: Sequences) -> Sequences:
        lengths = side.lengths
        lengths[seconds - 1] += lengths[seconds] - 1
        return Sequences.of(np.delete(side.values, side.offsets[seconds] - 1), np.delete(lengths, seconds))

    return joined(source), joined(target)


# Speech

_TEMPO = 0.15  # the most by which a recording is made longer or shorter, as a share
_QUIETER = 15  # decibels at most
_PAUSE = 0.4  # seconds at most, after half of the recordings
_JOINED_SECONDS = 8  # at most
_MASKS = 2  # of bands, and as many of time


@dataclass(frozen=True)
class SpeechAugmentation:
    """Recordings are joined, retimed, made quieter, and partly hidden by SpecAugment (Park et al. 2019)."""

    masked: float  # the widest mask, as a share of the bands or of a recording. 0 leaves tempo and volume alone too
    joined: int  # the most recordings in one example
    longest: int  # tokens a side

    def __call__(self, source: Sequences, target: Sequences, random: np.random.Generator) -> Sides:
        tempo, quieter = (_TEMPO, _QUIETER) if self.masked else (0, 0)
        pause = _PAUSE if self.masked or self.joined > 1 else 0

        # The frames of each recording: as it is, at its new tempo, and with the pause after it.
        count, original = len(source), source.lengths * FRAMES_A_TOKEN
        retimed = (original * (1 + random.uniform(-tempo, tempo, count))).astype(np.int64).clip(1)
        pauses = random.uniform(-pause, pause, count).clip(0) * FRAMES_A_SECOND
        lengths = (retimed + pauses.astype(np.int64)).clip(max=self.longest * FRAMES_A_TOKEN)
        retimed = np.minimum(retimed, lengths)
        firsts = self._runs(lengths, target.lengths, random)
        lasts = np.append(firsts[1:], count) - 1
        lengths[lasts] += -np.add.reduceat(lengths, firsts) % FRAMES_A_TOKEN

        layout = Layout(lengths)
        owners, places = layout.owners.numpy(), layout.positions.numpy()
        origins = np.minimum(places * original[owners] // retimed[owners], original[owners] - 1)
        x = source.values.reshape(-1, BANDS)[source.offsets[owners] * FRAMES_A_TOKEN + origins]
        x -= random.uniform(0, quieter / DECIBELS, count).astype(np.float32)[owners, None]
        x = x.clip(0) * self._spec_augment(retimed, owners, places, random)

        # Every target starts with a space, so joining them only takes out the EOS between.
        labels = np.delete(target.values, np.delete(target.offsets[1:], lasts) - 1)
        return (
            Sequences.of(x.reshape(-1, FRAMES_A_TOKEN * BANDS), np.add.reduceat(lengths, firsts) // FRAMES_A_TOKEN),
            Sequences.of(labels, np.add.reduceat(target.lengths - 1, firsts) + 1),
        )

    def _runs(self, frames: Indices, tokens: Indices, random: np.random.Generator) -> Indices:
        """The first recording of each run that becomes one example."""
        most = min(_JOINED_SECONDS * FRAMES_A_SECOND, self.longest * FRAMES_A_TOKEN)
        firsts, wanted, sizes = [], 0, (0, 0)
        for index, (heard, written) in enumerate(zip(frames.tolist(), tokens.tolist(), strict=True)):
            sizes = sizes[0] + heard, sizes[1] + written
            if not wanted or sizes[0] > most or sizes[1] > self.longest:
                firsts.append(index)
                wanted, sizes = int(random.integers(1, self.joined + 1)), (heard, written)
            wanted -= 1
        return np.array(firsts)

    def _spec_augment(
        self, lengths: Indices, owners: Indices, places: Indices, random: np.random.Generator
    ) -> NDArray[np.bool_]:
        """[frames, bands]: what stays audible. A pause does not, and what is hidden sounds like one."""
        times = places < lengths[owners]
        bands = np.ones((len(lengths), BANDS), bool)
        for _ in range(_MASKS):
            start, end = self._span(lengths, random)
            times &= (places < start[owners]) | (places >= end[owners])
            start, end = self._span(np.full(len(lengths), BANDS), random)
            bands &= (np.arange(BANDS) < start[:, None]) | (np.arange(BANDS) >= end[:, None])
        return times[:, None] & bands[owners]

    def _span(self, sizes: Indices, random: np.random.Generator) -> tuple[Indices, Indices]:
        widths = (sizes * random.uniform(0, self.masked, len(sizes))).round().astype(np.int64)
        starts = random.integers(0, sizes - widths + 1)
        return starts, starts + widths


# Tokens


def word_dropout(sentences: Packed, rate: float) -> Packed:
    """Hide each token of text behind UNK with this probability, so that no single word can be relied on."""
    if not rate or sentences.values.is_floating_point():
        return sentences
    ids = sentences.values
    hidden = (torch.rand(len(ids), device=ids.device) < rate) & (ids > EOS)
    return Packed(ids.masked_fill(hidden, UNK), sentences.layout)


def scheduled_sampling(model: Seq2Seq, source: Packed, inputs: Packed, chance: float) -> Packed:
    """The inputs, in which each token after the first is, with this chance, the model's own draw (Bengio et al. 2015).

    Each draw follows from the mixed tokens before it, so this goes token by token. No gradient passes through a
    draw, so the step that learns from the result is an ordinary parallel one.
    """
    if not chance:
        return inputs
    mixed, layout, device = inputs.values.clone(), inputs.layout, inputs.values.device
    with evaluating(model):
        state, live = model.start(source), np.arange(len(layout))
        for position in range(1, layout.longest):
            going_on = np.flatnonzero(layout.lengths[live] > position)
            if len(going_on) < len(live):
                state.select(torch.from_numpy(going_on).to(device))
                live = live[going_on]
            places = torch.from_numpy(layout.offsets[live] + position).to(device)
            logits = state.step(mixed[places - 1])
            logits[:, EOS] = -math.inf  # which a decoder is never fed
            own = torch.rand(len(live), device=device) < chance
            mixed[places[own]] = draw(logits[own], torch.rand(int(own.sum()), device=device), Sampling())
    return Packed(mixed, layout)
