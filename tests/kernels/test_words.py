"""The word cache gives each text the ids of its words, and asks for each word's once."""

import random

import numpy as np
import pytest

from dragoman.corpus.spool import Block
from dragoman.kernels import builds, words
from dragoman.kernels.words import WordEncoder

NATIVE = [path for path in builds.paths() if path != builds.PYTORCH]


def spelt(word):
    return list(word.encode())[1:]


def random_texts(seed):
    draw = random.Random(seed)
    known = ["".join(draw.choices("a!\0\né早", k=draw.randrange(20))) for _ in range(1500)]
    return [" ".join(draw.choices(known, k=draw.randrange(9))) for _ in range(700)]


@pytest.mark.parametrize("path", builds.paths())
@pytest.mark.parametrize("room", [0, 10**8])
def test_each_text_has_the_ids_of_its_words(path, room, monkeypatch):
    monkeypatch.setattr(words, "_CACHE_BYTES", room)
    asked = []
    with builds.using(path):
        encode = WordEncoder(lambda new: asked.extend(new) or list(map(spelt, new)), [7, 8])
    for texts in map(random_texts, (0, 1, 0)):
        rows = [[token for word in text.split(" ") for token in spelt(word)] + [7, 8] for text in texts]
        ids, lengths = encode(Block.of(texts))
        assert (ids.tolist(), lengths.tolist()) == ([token for row in rows for token in row], list(map(len, rows)))
    assert (len(set(asked)) == len(asked)) == (room > 0 and path in NATIVE)


@pytest.mark.parametrize("path", NATIVE)
def test_wrong_offsets_and_ids_are_refused_and_spoil_nothing(path):
    with builds.using(path):
        cache = builds.kernels().WordCache()
    for offsets in ([], [1, 4], [0, 5], [0, 0, 4], [0, 9, 4]):
        with pytest.raises(ValueError, match="offsets must rise"):
            cache.encode(b"a b\n", np.array(offsets, np.int64), list, [])
    with pytest.raises(ValueError, match="each word needs its ids"):
        cache.encode(b"a b\n", np.array([0, 4]), lambda new: [[1]], [])
    ids, _ = cache.encode(b"c a\n", np.array([0, 4]), lambda new: list(map(list, new)), [])
    assert np.frombuffer(ids, np.int32).tolist() == list(b"ca")
