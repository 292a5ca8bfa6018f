"""Batching: the order of the examples, pairs that are reversed and joined, and micro-batches."""

import dataclasses
import itertools
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dragoman.config.settings import ModelSettings, TrainingSettings
from dragoman.corpus import Corpus
from dragoman.nn.packed import Packed
from dragoman.text.bpe import BpeTokenizer
from dragoman.text.tokenizer import BOS, EOS
from dragoman.training import read_ahead
from dragoman.training.batches import BatchBuilder, make_batch, micro_batches
from dragoman.training.dataset import Examples, Sequences, encode_corpus
from tests.support.fakes import unpack
from tests.support.runs import LENGTHS, WORDS, random_batch

lengths = st.lists(st.tuples(st.integers(1, 200), st.integers(1, 200)), min_size=1, max_size=60)


SOURCES = [" ".join(words) for count in (1, 2) for words in itertools.permutations(WORDS, count)]
PAIRS = Corpus(SOURCES, [" ".join(map(WORDS.get, source.split())) for source in SOURCES])
TOKENIZER = BpeTokenizer.learn(PAIRS.sources + PAIRS.targets, 300)
EXAMPLES = encode_corpus(PAIRS, TOKENIZER, 100)


def builder(examples, longest=1024, **settings):
    model = ModelSettings(vocab_size=len(TOKENIZER), max_positions=longest)
    return BatchBuilder(examples, model, TrainingSettings(**settings), 1, TOKENIZER)


def examples_of(pairs):
    sides = [
        Sequences(np.arange(10, 10 + sum(side), dtype=np.int32), np.cumsum([0, *side]))
        for side in zip(*pairs, strict=True)
    ]
    return Examples(*sides, np.arange(len(pairs)), 0)


@given(lengths, st.integers(1, 3000))
def test_an_epoch_holds_each_example_once_in_batches_of_bounded_size(pairs, tokens):
    examples = examples_of(pairs)
    batches = builder(examples, batch_tokens=tokens)
    epoch = [batches.indices(step + 1) for step in range(batches.per_epoch)]
    assert sorted(np.concatenate(epoch)) == list(range(len(pairs)))
    assert all(0 < sum(sum(pairs[i]) for i in batch) / 2 <= 1.5 * tokens + 200 for batch in epoch)


@given(lengths, st.integers(0, 50))
def test_starting_later_gives_the_same_batches(pairs, start):
    examples = examples_of(pairs)
    unbroken, resumed = (builder(examples, batch_tokens=500) for _ in range(2))
    wanted = [unbroken.indices(step + 1) for step in range(start + 20)][start:]
    assert all(map(np.array_equal, wanted, (resumed.indices(step + 1) for step in range(start, start + 20))))


def mapped(examples):
    """The same, as if in a file. The mock counts how often its pages are read and given back."""
    pages = mock.Mock()
    sides = (dataclasses.replace(side, pages=pages) for side in (examples.sources, examples.targets))
    return Examples(*sides, examples.kept, 0), pages


@given(lengths, st.integers(1, 600), st.integers(1, 2000), st.integers(1, 50))
def test_reading_ahead_changes_no_batch(pairs, tokens, ahead, start):
    examples = examples_of(pairs)
    plain, reading = (builder(each, batch_tokens=tokens) for each in (examples, mapped(examples)[0]))
    with mock.patch("dragoman.training.batches.TOKENS_AHEAD", ahead), mock.patch.object(read_ahead, "_AT_ONCE", 7):
        for step in [*range(start, start + 8), 1]:
            found, wanted = reading.batch(step, 0.5), plain.batch(step, 0.5)
            assert (unpack(found.source), unpack(found.inputs)) == (unpack(wanted.source), unpack(wanted.inputs))


def test_most_steps_touch_no_page_of_a_mapped_file():
    examples, pages = mapped(examples_of([(10, 10)] * 500))
    batches = builder(examples, batch_tokens=100)
    batches.batch(1, 0.5)
    assert pages.madvise.called
    pages.reset_mock()
    for step in range(2, batches.per_epoch + 1):
        batches.batch(step, 0.5)
    assert not pages.madvise.called


def test_the_decoder_reads_each_target_one_token_late():
    batch = make_batch(examples_of([(2, 3), (1, 1), (3, 2)]), np.array([2, 0]))
    assert batch.source.values.tolist() == [13, 14, 15, 10, 11]
    assert batch.labels.tolist() == [14, 15, 10, 11, 12]
    assert batch.inputs.values.tolist() == [BOS, 14, BOS, 10, 11]
    assert batch.inputs.layout.lengths.tolist() == [2, 3]


def batch_of(indices, number=1, spent=0.0, **settings):
    batches = builder(EXAMPLES, **settings)
    batches.indices = lambda step: np.array(indices)
    return batches.batch(number, spent)


def texts(batch):
    sides = batch.source, Packed(batch.labels, batch.inputs.layout)
    return [TOKENIZER.decode([ids[:-1] for ids in unpack(side)]) for side in sides]


@pytest.mark.parametrize(("number", "spent", "turned"), [(2, 0.49, True), (3, 0.49, False), (2, 0.5, False)])
def test_every_other_step_is_turned_round_until_its_share_is_spent(number, spent, turned):
    batch = batch_of([0, 20], number, spent, both_ways=0.5)
    sides = [[side[0], side[20]] for side in (PAIRS.sources, PAIRS.targets)]
    assert texts(batch) == (sides[::-1] if turned else sides)
    assert [ids[-1] for ids in unpack(batch.source)] == [BOS if turned else EOS] * 2
    assert batch.output_mask[batch.labels].all() if turned else batch.output_mask is None


@given(st.lists(st.integers(0, len(PAIRS) - 1), min_size=1, max_size=30), st.floats(0, 1), st.integers(1, 99))
def test_joined_pairs_keep_their_words_in_order_and_still_translate_each_other(indices, share, number):
    batch = batch_of(indices, number, join_pairs=share)
    sources, targets = texts(batch)
    assert " ".join(sources) == " ".join(SOURCES[index] for index in indices)
    assert targets == [" ".join(map(WORDS.get, source.split())) for source in sources]
    assert [ids[1:] for ids in unpack(batch.inputs)] == [
        ids[:-1] for ids in unpack(Packed(batch.labels, batch.inputs.layout))
    ]


def test_about_the_stated_share_is_joined():
    assert len(batch_of([0] * 2000, join_pairs=0.3).source.layout) == pytest.approx(2000 - 300, abs=40)


def test_pairs_are_not_joined_past_the_models_positions():
    long = encode_corpus(Corpus(["red " * 9] * 2, ["rot"] * 2), TOKENIZER, 100)
    for longest, sentences in ((16, 2), (64, 1)):
        assert len(builder(long, longest, join_pairs=1).batch(1, 0).source.layout) == sentences


def pairs(batch):
    sides = batch.source, batch.inputs, Packed(batch.labels, batch.inputs.layout)
    return list(zip(*map(unpack, sides), strict=True))


@given(LENGTHS, st.integers(1, 12))
def test_the_parts_hold_every_pair_once_and_none_is_empty_or_much_too_large(lengths, count):
    batch = random_batch(lengths)
    parts = micro_batches(batch, count)
    assert len(parts) <= count
    assert [pair for part in parts for pair in pairs(part)] == pairs(batch)
    most = np.sum(lengths) / count + max(map(sum, lengths))
    assert all(0 < len(part.source.values) + len(part.labels) <= most for part in parts)
