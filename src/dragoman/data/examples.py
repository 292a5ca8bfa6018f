"""From sentence pairs to what training sees: a held-out set, and flat arrays of token ids."""

import random
from collections import Counter
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from dragoman.formats.corpus import Corpus
from dragoman.text.tokenizer import EOS, LONGEST_PIECE, Tokenizer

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
    """Token sequences end to end: sequence i is `ids[offsets[i] : offsets[i + 1]]`."""

    ids: NDArray[np.int32]
    offsets: NDArray[np.int64]

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> NDArray[np.int32]:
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


def encode_corpus(corpus: Corpus, tokenizer: Tokenizer, max_length: int) -> Examples:
    """Encode the pairs whose sides both have at most `max_length` tokens, counting the EOS that ends each."""
    # A text with more characters than this cannot fit, so it is never tokenised.
    longest = max_length * LONGEST_PIECE
    kept: list[int] = []
    ids: tuple[list[NDArray[np.int32]], ...] = ([], [])
    lengths: tuple[list[int], ...] = ([], [])
    sides = corpus.sources, corpus.targets
    for start in range(0, len(corpus), _CHUNK):
        chunk = range(start, min(start + _CHUNK, len(corpus)))
        indices = [i for i in chunk if len(sides[0][i]) <= longest and len(sides[1][i]) <= longest]
        encoded = [tokenizer.encode([texts[i] for i in indices]) for texts in sides]
        fit = [n for n, (s, t) in enumerate(zip(*encoded, strict=True)) if len(s) < max_length > len(t)]
        kept += [indices[n] for n in fit]
        for side, sequences in enumerate(encoded):
            ids[side].append(np.fromiter(chain.from_iterable([*sequences[n], EOS] for n in fit), np.int32))
            lengths[side].extend(len(sequences[n]) + 1 for n in fit)
    sources, targets = (
        Sequences(np.concatenate([np.empty(0, np.int32), *parts]), np.cumsum([0, *sizes], dtype=np.int64))
        for parts, sizes in zip(ids, lengths, strict=True)
    )
    return Examples(sources, targets, np.array(kept, np.int64), len(corpus) - len(kept))
