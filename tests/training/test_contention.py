import itertools
import random

import pytest
import torch

from dragoman.kernels import builds
from dragoman.storage.folder import WEIGHTS
from dragoman.training import contention, distributed, trainer
from tests.support.runs import corpus, no_pictures, out, train  # noqa: F401

needs_kernels = pytest.mark.skipif(builds.path() == builds.PYTORCH, reason="the C++ was not built")


@pytest.mark.parametrize(
    ("own", "everyones", "cores", "free"),
    [(2, 2, 2, 2), (1.8, 2, 2, 2), (1.33, 2, 2, 1), (1, 2, 2, 1), (0.5, 2, 2, 1), (1, 4, 8, 5), (2, 0, 2, 2)],
)
def test_a_core_is_free_unless_others_take_much_of_it(monkeypatch, own, everyones, cores, free):
    usages = iter([contention._Usage(-9, 0, 0, cores), contention._Usage(-8, own, everyones, cores)])
    monkeypatch.setattr(contention, "_usage", usages.__next__)
    assert contention.Contention().free_cores() == free


@pytest.fixture
def machine(monkeypatch):
    """Of three cores, so many are free at each look. Returns the list of the threads that the steps ran on."""
    before, used, step = torch.get_num_threads(), [], trainer.Trainer.step

    def set_up(*free):
        looks = itertools.cycle(free)
        monkeypatch.setattr(contention.Contention, "free_cores", lambda self, wait=False: next(looks))
        used.clear()
        return used

    monkeypatch.setattr(distributed, "use_threads", lambda count: torch.set_num_threads(count or 3) or count or 3)
    monkeypatch.setattr(trainer.Trainer, "step", lambda *given: used.append(torch.get_num_threads()) or step(*given))
    yield set_up
    torch.set_num_threads(before)


@needs_kernels
def test_a_run_of_steps_gives_way_and_yet_the_same_bits(machine, tmp_path):
    """Large enough for PyTorch to share out its own operations."""
    draw = random.Random(0)
    words = ["".join(draw.choices("abcdefghijklmnop", k=6)) for _ in range(3000)]
    sentences = [draw.choices(words, k=12) for _ in range(4000)]
    (pairs := tmp_path / "pairs.tsv").write_text("".join(f"{' '.join(s)}\t{' '.join(s[::-1])}\n" for s in sentences))
    settings = {"d_model": 96, "vocab_size": 3001, "batch_tokens": 1500, "clean": False, "average_share": 0.9}
    weights = []
    for name, free in (("idle", [3]), ("busy", [1, 2, 3, 2, 1])):
        used = machine(*free)
        train(pairs, tmp_path / name, settings, steps=25, threads=None)
        assert used[: len(free)] == free
        assert torch.get_num_threads() == 3
        weights.append((tmp_path / name / WEIGHTS).read_bytes())
    assert weights[0] == weights[1]


@pytest.mark.parametrize(("settings", "threads"), [({"architecture": "rnn"}, None), ({}, 3)])
def test_the_threads_stay_if_they_were_named_or_the_bits_depend_on_them(machine, corpus, out, settings, threads):  # noqa: F811
    used = machine(1)
    train(corpus, out, settings, steps=2, threads=threads)
    assert used == [3, 3]


def test_a_run_of_minutes_says_that_it_plans_for_fewer_threads(machine, corpus, out, capsys):  # noqa: F811
    used = machine(1)
    train(corpus, out, {"architecture": "rnn"}, minutes=0.01, threads=None)
    assert set(used) == {1}
    assert "planned for 1 of the 3 threads" in capsys.readouterr().err
