"""Augmentation: speech, word dropout and scheduled sampling."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dragoman.audio.frames import BANDS
from dragoman.nn.packed import Packed
from dragoman.text.tokenizer import BOS, EOS, UNK
from dragoman.training.augmentation import SpeechAugmentation, scheduled_sampling, word_dropout
from dragoman.training.batches import teacher_forced
from dragoman.training.dataset import Sequences
from tests.support.fakes import RuleModel, logits, unpack

GOLD = 3


@given(
    st.lists(st.tuples(st.integers(1, 40), st.integers(1, 39)), min_size=1, max_size=12),
    st.sampled_from([0, 0.2]),
    st.integers(1, 5),
    st.integers(0, 99),
)
def test_joined_recordings_keep_their_own_words_in_order_and_within_the_limit(lengths, masked, joined, seed):
    # Recording n has the loudness n + 1 throughout, and its words are all the token n + 3.
    heard, written = (np.array(side) for side in zip(*lengths, strict=True))
    frames = torch.from_numpy(np.arange(1, len(heard) + 1, dtype=np.float32).repeat(heard))[:, None].repeat(
        1, 4 * BANDS
    )
    labels = np.array([token for n, count in enumerate(written) for token in [n + 3] * count + [EOS]])
    sides = Sequences.of(frames.numpy().copy(), heard), Sequences.of(labels, written + 1)
    batch = teacher_forced(*SpeechAugmentation(masked, joined, 40)(*sides, np.random.default_rng(seed)))
    targets = unpack(Packed(batch.labels, batch.inputs.layout))
    assert [token for target in targets for token in target[:-1]] == labels[labels != EOS].tolist()
    assert unpack(batch.inputs) == [(BOS, *target[:-1]) for target in targets]
    for speech, target in zip(batch.source.values.split(batch.source.layout.lengths.tolist()), targets, strict=True):
        owners = [token - 2 for token in dict.fromkeys(target[:-1])]
        assert speech[speech > 0].ceil().unique_consecutive().tolist() == owners
        assert (target[-1], len(owners) <= joined, len(speech) <= 40 >= len(target)) == (EOS, True, True)
    if not masked and joined == 1:
        assert torch.equal(batch.source.values, frames)


def test_word_dropout_hides_its_share_of_the_text_and_never_the_ends_of_a_sentence():
    torch.manual_seed(0)
    sentences = Packed.of([[BOS, *range(10, 20), EOS]] * 1000)
    before = sentences.values.clone()
    after = word_dropout(sentences, 0.2).values
    changed = after != before
    assert torch.equal(sentences.values, before)
    assert set(after[changed].tolist()) == {UNK}
    assert set(before[changed].tolist()) == set(range(10, 20))
    assert 1850 < changed.sum() < 2150


def counting(source, written):
    """Would rather stop, and else adds its source's first token to its own last."""
    return logits(200, {EOS: 0.9, (written[-1] if written else GOLD) + source[0]: 0.1})


@given(st.lists(st.integers(1, 12), min_size=1, max_size=6), st.sampled_from([0.3, 1.0]))
def test_a_token_is_the_teachers_or_follows_from_the_mixed_ones_before_it(lengths, chance):
    sources = Packed.of([[number + 1, EOS] for number in range(len(lengths))])
    inputs, model = Packed.of([[BOS] + [GOLD] * (length - 1) for length in lengths]), RuleModel(counting)
    mixed = unpack(scheduled_sampling(model, sources, inputs, chance))
    assert [(fed[0], len(fed)) for fed in mixed] == [(BOS, length) for length in lengths]
    for stride, fed in enumerate(mixed, 1):
        for before, token in zip((GOLD, *fed[1:]), fed[1:], strict=False):
            assert token == before + stride or (token == GOLD and chance < 1)
    assert model.training
    assert not any(training for _, training in model.steps)
    assert set(inputs.values.tolist()) <= {BOS, GOLD}


@pytest.mark.parametrize("chance", [0, 0.25])
def test_the_share_of_own_tokens_is_the_chance(chance):
    torch.manual_seed(0)
    inputs = Packed.of([[BOS] + [GOLD] * 20] * 100)
    mixed = scheduled_sampling(RuleModel(counting), Packed.of([[1, EOS]] * 100), inputs, chance)
    assert (mixed.values != inputs.values).sum().item() / 2000 == pytest.approx(chance, abs=0.03)
