"""Pieces that are spelt alike share their updates."""

import math
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dragoman.config.settings import ModelSettings, TrainingSettings
from dragoman.nn.transformer import Transformer
from dragoman.training.optimizer import Optimizer
from dragoman.training.spelling import SHARED_EVERY, SharedSpelling, spelling_groups

PIECES = ["<s>", "<0x41>", "▁", "▁proposal", "▁Proposal", "▁proposed", "Museum", "▁的", "12"]


class Pieces(SimpleNamespace):
    def __len__(self):
        return len(self.names)

    def pieces(self, ids):
        return [self.names[token] for token in ids]


def shared(first, second):
    pieces, groups = spelling_groups(Pieces(names=PIECES))
    return len(set.intersection(*(set(groups[pieces == PIECES.index(name)].tolist()) for name in (first, second))))


def test_pieces_share_more_groups_the_more_alike_they_are():
    assert shared("▁proposal", "▁Proposal") > shared("▁proposal", "▁proposed") > shared("▁proposal", "Museum") == 0
    assert shared("<s>", "<0x41>") == shared("▁", "▁") == 0


def test_a_vocabulary_with_nothing_alike_has_no_groups():
    assert spelling_groups(Pieces(names=["<s>", "▁", "a"])).shape == (2, 0)


@given(st.sets(st.tuples(st.integers(0, 7), st.integers(0, 4)), min_size=1), st.integers(0, 100))
def test_the_direction_is_that_of_a_dense_matrix(members, seed):
    groups, random = torch.tensor(sorted(members)).T, torch.Generator().manual_seed(seed)
    mean, variance = torch.randn(8, 4, generator=random), torch.rand(8, 4, generator=random)
    belongs = torch.zeros(8, 5).index_put(tuple(groups), torch.tensor(1.0))
    steps = 0.7 * (belongs.T @ mean) / (belongs.T @ variance).mean(1, keepdim=True).sqrt()
    found = SharedSpelling(groups, 8, mean.device).direction(mean, variance, 0.7)
    torch.testing.assert_close(found, belongs @ steps.nan_to_num(0).clamp(-1, 1))


@pytest.mark.parametrize("optimizer", ["muon", "adam"])
def test_a_piece_that_is_never_met_follows_one_that_is_spelt_alike(optimizer):
    model = Transformer(ModelSettings(vocab_size=len(PIECES), d_model=8, d_ff=8, heads=2))
    settings = TrainingSettings(optimizer=optimizer, shared_spelling=0.5, weight_decay=0, learning_rate=0.01)
    learner, table = Optimizer(model, settings, spelling=spelling_groups(Pieces(names=PIECES))), model.generator.weight
    before = table.detach().clone()
    for _ in range(SHARED_EVERY):
        table.grad[PIECES.index("▁proposal")] = 0.1
        learner.step(1)
    moved = dict(zip(PIECES, (before - table).mean(1).tolist(), strict=True))
    for piece in ("▁Proposal", "▁proposed", "Museum"):
        wanted = 0.5 * 0.01 * SHARED_EVERY * shared("▁proposal", piece)
        assert math.isclose(moved[piece], wanted, abs_tol=1e-5)


def test_words_with_vowel_signs_share_their_beginnings_too():
    hindi, latin = (spelling_groups(Pieces(names=names)) for names in (["▁किताब", "▁किताबें"], ["▁ktaab", "▁ktaaben"]))
    assert hindi.tolist() == latin.tolist()
