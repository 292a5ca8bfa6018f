"""Pairs are scarce, so a step sees its own joined to each other, or turned round."""

import numpy as np
import torch

from dragoman.data.batches import Batch, Indices, Side, teacher_forced
from dragoman.ops.packed import Layout, Packed
from dragoman.text.tokenizer import BOS, EOS


def sides_of(batch: Batch) -> tuple[Side, Side]:
    return (batch.source.values.numpy(), batch.source.layout), (batch.labels.numpy(), batch.inputs.layout)


def batch_of(source: Side, target: Side) -> Batch:
    return teacher_forced(Packed(torch.from_numpy(source[0]), source[1]), *target)


def together(first: Side, second: Side) -> Side:
    return np.concatenate([first[0], second[0]]), Layout(np.concatenate([first[1].lengths, second[1].lengths]))


def marked_backwards(side: Side) -> Side:
    """A source that ends with BOS in place of EOS asks for the other direction. No text can ask for that."""
    ids, layout = side
    return np.where(ids == EOS, BOS, ids), layout


def join_pairs(
    source: Side, target: Side, share: float, longest: int, random: np.random.Generator
) -> tuple[Side, Side]:
    """Join this share of the pairs, two by two (Nguyen et al. 2021), so that a model meets longer ones than there are.

    Every text starts with a space, so joining only takes out the EOS between.
    """
    firsts = np.arange(0, len(source[1]) - 1, 2)
    fits = np.maximum(*(side.lengths[firsts] + side.lengths[firsts + 1] for _, side in (source, target))) <= longest
    seconds = firsts[fits & (random.random(len(firsts)) < share)] + 1

    def joined(ids: Indices, layout: Layout) -> Side:
        lengths = layout.lengths.copy()
        lengths[seconds - 1] += lengths[seconds] - 1
        return np.delete(ids, layout.offsets[seconds] - 1), Layout(np.delete(lengths, seconds))

    return joined(*source), joined(*target)
