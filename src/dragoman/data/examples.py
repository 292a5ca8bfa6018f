"""From sentence pairs to what training sees: a held-out set, and flat arrays of token ids."""

import random
from collections import Counter
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dragoman.formats.corpus import Corpus
from dragoman.speech.frames import BANDS, FRAMES_A_TOKEN
from dragoman.text.vocabulary import EOS, Vocabulary

DEV_SHARE = 0.05
DEV_PAIRS = 500

_CHUNK = 4096
_END_MARKS = ".!?…。！？"


def hold_out(corpus: Corpus, seed: int) -> tuple[Corpus, Corpus]:
    """Split into training and dev pairs that share no source, whatever its case, spacing or last mark.

    The dev set has about 5% of the pairs, up to 500. It is empty only if all sources are one sentence.
    """
    keys = ["".join(source.casefold().split()).rstrip(_END_MARKS) or source for source in corpus.sources]
    held = _draw(Counter(keys), seed)
    train = [index for index, key in enumerate(keys) if key not in held]
    dev = [index for index, key in enumerate(keys) if key in held][:DEV_PAIRS]
    return corpus.part(train), corpus.part(dev, f"a held-out part of {corpus.name}")


def _draw(counts: Counter[str], seed: int) -> set[str]:
    """The sources to hold out, given how many pairs each has."""
    if len(counts) < 2:
        return set()
    room = min(DEV_PAIRS, max(1, round(DEV_SHARE * counts.total())))
    # A source that repeats a lot would be most of the dev set, and a great loss to training.
    most = max(room // 10, min(counts.values()))
    candidates = list(counts)
    random.Random(seed).shuffle(candidates)
    held = set()
    for key in candidates:
        if counts[key] <= min(room, most):
            held.add(key)
            room -= counts[key]
            if not room or len(held) >= len(counts) // 10:
                break
    return held or {min(candidates, key=counts.__getitem__)}


@dataclass(frozen=True)
class Sequences:
    """Token sequences end to end: sequence i is `ids[offsets[i] : offsets[i + 1]]`. Speech has rows for ids."""

    ids: NDArray[Any]
    offsets: NDArray[np.int64]

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> NDArray[Any]:
        index = range(len(self))[index]
        return self.ids[self.offsets[index] : self.offsets[index + 1]]


@dataclass(frozen=True)
class Examples:
    """The pairs that fit a model. Example i is pair `kept[i]` of the corpus."""

    sources: Sequences
    targets: Sequences
    kept: NDArray[np.int64]
    too_long: int

    def __len__(self) -> int:
        return len(self.kept)


def encode_corpus(corpus: Corpus, tokenizer: Vocabulary, max_length: int, sample_rate: int | None = None) -> Examples:
    """Encode the pairs whose sides both have at most `max_length` tokens, counting the EOS that ends a text."""
    # A text with more characters than this cannot fit, so it is never tokenised.
    longest = max_length * tokenizer.longest_piece
    kept: list[int] = []
    heard = np.empty((0, FRAMES_A_TOKEN * BANDS), np.float16)
    ids: tuple[list[NDArray[Any]], ...] = ([heard if sample_rate else np.empty(0, np.int32)], [np.empty(0, np.int32)])
    lengths: tuple[list[int], ...] = ([], [])
    for start in range(0, len(corpus), _CHUNK):
        chunk = range(start, min(start + _CHUNK, len(corpus)))
        indices = [i for i in chunk if len(corpus.targets[i]) <= longest]
        sources: list[Any]
        if sample_rate:
            sources = [corpus.recordings[i].frames(sample_rate).values for i in indices]
        else:
            indices = [i for i in indices if len(corpus.sources[i]) <= longest]
            sources = [[*text, EOS] for text in tokenizer.encode([corpus.sources[i] for i in indices])]
        targets = [[*text, EOS] for text in tokenizer.encode_targets([corpus.targets[i] for i in indices])]
        fit = [n for n, (s, t) in enumerate(zip(sources, targets, strict=True)) if len(s) <= max_length >= len(t)]
        kept += [indices[n] for n in fit]
        for side, sequences in enumerate((sources, targets)):
            chosen = [sequences[n] for n in fit]
            ids[side].extend(chosen if sample_rate and not side else [np.fromiter(chain(*chosen), np.int32)])
            lengths[side].extend(map(len, chosen))
    source_side, target_side = (
        Sequences(np.concatenate(parts), np.cumsum([0, *sizes], dtype=np.int64))
        for parts, sizes in zip(ids, lengths, strict=True)
    )
    return Examples(source_side, target_side, np.array(kept, np.int64), len(corpus) - len(kept))
