"""The lexicon is the same wherever its pairs lie, and with or without the word cache. test_checking.py uses one."""

import random

from dragoman.corpus import Corpus
from dragoman.kernels import builds
from dragoman.text.lexicon import words_of
from dragoman.training import lexicon
from dragoman.training.lexicon import lexicon_of_run
from tests.support.runs import on_disk, small_memory  # noqa: F401

WORDS = {f"{letter}ow's": f"{letter}ühe-{letter}," for letter in "abcdefghijklmnopqrstuvwxyz"} | {
    "(B5)": "B5",
    "UN": "UNO",
}


def rows():
    draw = random.Random(0)
    chosen = (draw.sample(list(WORDS), 2) for _ in range(400))
    return [(f"the  {a} {b} n{'o' * n}", f"{WORDS[a]} {WORDS[b]} die") for n, (a, b) in enumerate(chosen)]


def learnt(corpus):
    return lexicon_of_run(corpus, ["nur hier"], len(corpus), seed=1, base=None)


def test_it_is_the_same_from_disk_and_on_pytorch_alone():
    found = learnt(on_disk(rows()))
    with builds.pytorch_alone():
        assert learnt(Corpus(*map(list, zip(*rows(), strict=True)))) == found
    assert all(found.has("source", word) for source, _ in rows() for word in words_of(source))
    assert found.unlisted(["bühe", "hier", "bow"]) == ["bow"]
    assert found.counterparts["bow"] == ["bühe"]
    assert all(map(found.has, ("copied", "translated", "renamed"), ("B5", "UN", "UN\tUNO")))


def test_long_pairs_are_fewer(monkeypatch):
    monkeypatch.setattr(lexicon, "_MOST_BYTES", sum(len("".join(row).encode()) for row in rows()) // 4)
    found = learnt(on_disk(rows()))
    assert sum(found.has("source", f"n{'o' * n}") for n in range(400)) == 100
