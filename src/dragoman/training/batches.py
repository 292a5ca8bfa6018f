"""Batching: shuffled batches of about equal token count. Nothing is padded, so lengths need no sorting."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dragoman.config.settings import MIN_PARALLEL_SHARE, ModelSettings, TrainingSettings
from dragoman.nn.packed import Layout, Packed, to_device
from dragoman.sources import source_kind
from dragoman.text.bpe import BpeTokenizer
from dragoman.text.tokenizer import BOS, Tokenizer
from dragoman.training.augmentation import SpeechAugmentation, join_pairs, mark_reversed
from dragoman.training.curriculum import Curriculum
from dragoman.training.dataset import Examples, Indices, Sequences
from dragoman.training.rarity import rarest_first
from dragoman.training.read_ahead import TOKENS_AHEAD, ReadAhead
from dragoman.training.substitution import Substitution, substitutions

Augmentation = Callable[[Sequences, Sequences, np.random.Generator], tuple[Sequences, Sequences]]
"""From a step's sources and targets to those that the model learns from."""

CPU = torch.device("cpu")

_REAL_END = 0.1  # of the budget, in which no pair is synthetic
_REPLAYED = 0.15  # pairs of other directions, for each of the corpus's
_NO_SENTENCES = Sequences.from_inputs([])


@dataclass(frozen=True)
class Batch:
    """For teacher forcing: `labels` are the targets, and `inputs` are the same one token late, after BOS."""

    source: Packed
    inputs: Packed
    labels: Tensor
    output_mask: Tensor | None = None  # the tokens that may be written, if not those that the model keeps

    def to(self, device: torch.device) -> "Batch":
        if self.labels.device == device:
            return self
        return Batch(self.source.to(device), self.inputs.to(device), to_device(self.labels, device), self.output_mask)


def teacher_forced(source: Sequences, target: Sequences, output_mask: Tensor | None = None) -> Batch:
    inputs = np.roll(target.values, 1)
    inputs[target.offsets[:-1]] = BOS
    return Batch(
        Packed(torch.from_numpy(source.values), Layout(source.lengths)),
        Packed(torch.from_numpy(inputs), Layout(target.lengths)),
        torch.from_numpy(target.values),
        output_mask,
    )


def make_batch(examples: Examples, indices: Indices, device: torch.device = CPU) -> Batch:
    """These examples as they are, with no augmentation."""
    return teacher_forced(*examples.gather(indices)).to(device)


def micro_batches(batch: Batch, count: int) -> list[Batch]:
    """At most `count` runs of whole pairs, none of them empty, with nearly equal numbers of tokens."""
    if count == 1:
        return [batch]

    def part(side: Packed, first: int, end: int) -> Packed:
        offsets = side.layout.offsets
        return Packed(side.values[offsets[first] : offsets[end]], Layout(side.layout.lengths[first:end]))

    ends = batch.source.layout.offsets + batch.inputs.layout.offsets
    bounds = np.unique(ends.searchsorted(ends[-1] * np.arange(count + 1) / count))
    sides = batch.source, batch.inputs, Packed(batch.labels, batch.inputs.layout)
    parts = ([part(side, first, end) for side in sides] for first, end in itertools.pairwise(bounds))
    return [Batch(source, inputs, labels.values, batch.output_mask) for source, inputs, labels in parts]


def batches_per_epoch(examples: Examples, batch_tokens: int) -> int:
    """A batch holds about `batch_tokens` a side: half of its source and target tokens together."""
    tokens = int(examples.sizes.sum()) / 2
    return min(len(examples), max(1, round(tokens / batch_tokens)))


def split_evenly(examples: Examples, order: Indices, count: int) -> list[Indices]:
    """Cut the examples, in this order, into `count` runs of nearly equal size, none of them empty."""
    ends = np.cumsum(examples.sizes[order])
    nth = np.arange(1, count)
    cuts = np.searchsorted(ends, ends[-1] * nth / count, side="right")
    return np.split(order, np.maximum.accumulate(np.clip(cuts - nth, 0, len(order) - count)) + nth)


class SyntheticPairs(NamedTuple):
    """Back-translations: source i was made for the monolingual sentence numbered `sentences[i]`."""

    sources: Sequences
    sentences: Indices


class BatchBuilder:
    """Makes each step's batch, on the host: its examples, with the recipe's augmentation and the synthetic pairs.

    A batch depends on the seed, the step, the share of the budget that is spent, `synthetic` and `replayed`, so
    resuming is exact.
    """

    def __init__(
        self,
        examples: Examples,
        model: ModelSettings,
        settings: TrainingSettings,
        seed: int,
        tokenizer: Tokenizer | None = None,
        monolingual: Sequences = _NO_SENTENCES,
        packing: Augmentation | None = None,
        steps: int = 0,
    ) -> None:
        """`steps` is how many the run is expected to take."""
        self.examples, self.monolingual, self.settings = examples, monolingual, settings
        self.synthetic: SyntheticPairs | None = None
        self.replayed: Examples | None = None  # in a multilingual model's other directions
        self.per_epoch = batches_per_epoch(examples, settings.batch_tokens)
        self._seed, self._vocab_size, self._longest = seed, model.vocab_size, model.max_positions
        self._epoch, self._steps = -1, steps
        self._order: list[Indices] = []  # of that epoch
        self._ahead: tuple[range, ReadAhead] | None = None  # some steps, and their examples
        self._curriculum = Curriculum(examples, settings.batch_tokens) if settings.curriculum else None
        self._substitutions: list[Substitution] = []
        self._augmentations: list[Augmentation] = []
        if packing:
            self._augmentations.append(packing)
        elif not source_kind(model).is_text:
            speech = SpeechAugmentation(settings.spec_augment, settings.join_recordings, self._longest)
            self._augmentations.append(speech)
        elif isinstance(tokenizer, BpeTokenizer):  # an imported model copies a name as it is
            self._substitutions = substitutions(examples, tokenizer, settings, self._longest)
            self._augmentations += self._substitutions

    def batch(self, step: int, spent: float) -> Batch:
        """For a step, counted from 1, when the share `spent` of the budget is gone."""
        random = np.random.default_rng([self._seed, step, 1])
        reader: Examples | ReadAhead
        if self._curriculum and spent < self.settings.curriculum:
            reader, indices = self.examples, self._curriculum.draw(spent / self.settings.curriculum, random)
        else:
            reader, indices = self._reader(step), self.indices(step)
        synthetic = int(len(indices) * self._synthetic_share(spent))
        source, target = reader.gather(indices[synthetic:])
        for augment in self._augmentations:
            source, target = augment(source, target, random)
        if self.synthetic and synthetic:
            drawn = random.integers(len(self.synthetic.sentences), size=synthetic)
            source = Sequences.concatenate([source, self.synthetic.sources.gather(drawn)])
            target = Sequences.concatenate([target, self.monolingual.gather(self.synthetic.sentences[drawn])])
        if self.replayed:
            sides = self.replayed.gather(random.integers(len(self.replayed), size=math.ceil(_REPLAYED * len(indices))))
            source, target = Sequences.concatenate([source, sides[0]]), Sequences.concatenate([target, sides[1]])
        if self.settings.join_pairs:
            source, target = join_pairs(source, target, self.settings.join_pairs, self._longest, random)
        if spent < self.settings.both_ways and step % 2 == 0:
            return teacher_forced(Sequences(mark_reversed(target.values), target.offsets), source, self.reversed_mask)
        return teacher_forced(source, target)

    def indices(self, step: int) -> Indices:
        """The examples of a step. An epoch has them all once, in an order of its own, unless it is the last."""
        epoch, place = divmod(step - 1, self.per_epoch)
        if epoch != self._epoch:
            random, share = np.random.default_rng([self._seed, epoch]), self._steps / self.per_epoch - epoch
            if self.settings.rare_first and 0 < share < 1:
                order = rarest_first(self.examples, self._source_counts + self._target_counts, share, random)
                order = np.resize(order, max(len(order), self.per_epoch))  # so that no batch is empty
            else:
                order = random.permutation(len(self.examples))
            self._epoch, self._order = epoch, split_evenly(self.examples, order, self.per_epoch)
        return self._order[place]

    def _reader(self, step: int) -> Examples | ReadAhead:
        """What to gather a step's examples from."""
        if self.examples.sources.pages is None:
            return self.examples
        if not self._ahead or step not in self._ahead[0]:
            left_in_epoch = self.per_epoch - (step - 1) % self.per_epoch
            steps = range(step, step + min(math.ceil(TOKENS_AHEAD / self.settings.batch_tokens), left_in_epoch))
            self._ahead = steps, ReadAhead(self.examples, np.concatenate([self.indices(each) for each in steps]))
        return self._ahead[1]

    def label_counts(self) -> NDArray[np.int64]:
        """About how often each token is to be written."""
        counts = self._with_substitutes(self._target_counts) + self.monolingual.token_counts(self._vocab_size)
        return counts + self.replayed.targets.token_counts(self._vocab_size) if self.replayed else counts

    def reversed_counts(self) -> NDArray[np.int64]:
        """The same in the other direction."""
        return self._with_substitutes(self._source_counts)

    @functools.cached_property
    def reversed_mask(self) -> Tensor:
        """The output mask of the other direction."""
        return torch.from_numpy(self.reversed_counts() > 0)

    def _synthetic_share(self, spent: float) -> float:
        if not self.synthetic or spent >= 1 - _REAL_END:
            return 0.0
        pairs = len(self.synthetic.sentences)
        return min(1 - MIN_PARALLEL_SHARE, pairs / (pairs + len(self.examples)))

    @functools.cached_property
    def _source_counts(self) -> NDArray[np.int64]:
        return self.examples.sources.token_counts(self._vocab_size)

    @functools.cached_property
    def _target_counts(self) -> NDArray[np.int64]:
        return self.examples.targets.token_counts(self._vocab_size)

    def _with_substitutes(self, counts: NDArray[np.int64]) -> NDArray[np.int64]:
        for substitution in self._substitutions:
            counts = counts + np.ceil(substitution.tokens_a_pair() * len(self.examples)).astype(np.int64)
        return counts
