"""Two made-up languages with vocabularies of a real shape, in which pairs can be spoilt on purpose."""

import random
from itertools import product

import numpy as np

from dragoman.corpus import Corpus
from dragoman.training.dataset import Examples, Sequences

WORDS = 400
SOURCE_WORDS = ["".join(letters) for letters in product("bdgkt", "aeiou", "lmnr", "aeio")]
TARGET_WORDS = ["".join(letters) for letters in product("aeiu", "fhsvz", "aeiou", "cjpx")]


def made_up_pairs(count, seed=0, lengths=(6, 14)):
    """By Zipf's law, word for word in another order, with one word in ten translated freely."""
    draw, weights, pairs = random.Random(seed), [1 / (rank + 5) for rank in range(WORDS)], []
    for _ in range(count):
        words = draw.choices(range(WORDS), weights, k=draw.randint(*lengths))
        translated = [word if draw.random() < 0.9 else draw.randrange(WORDS) for word in reversed(words)]
        pairs.append((" ".join(SOURCE_WORDS[n] for n in words), " ".join(TARGET_WORDS[n] for n in translated)))
    return pairs


def corpus_of(pairs):
    return Corpus([source for source, _ in pairs], [target for _, target in pairs])


def by_words(corpus):
    """Its examples, with a token for each word and 0 for the end; and the size of that vocabulary."""
    ids = {"": 0}

    def side(texts):
        rows = [[ids.setdefault(word, len(ids)) for word in [*text.split(), ""]] for text in texts]
        return Sequences.of(np.concatenate(rows), list(map(len, rows)))

    return Examples(side(corpus.sources), side(corpus.targets), np.arange(len(corpus)), 0), len(ids)


def with_targets_moved(pairs, rows):
    """Each of these rows gets the target of the next of them."""
    moved = list(pairs)
    for row, other in zip(rows, [*rows[1:], rows[0]], strict=True):
        moved[row] = pairs[row][0], pairs[other][1]
    return moved
