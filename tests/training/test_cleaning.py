"""Cleaning a translator's corpus: each rule finds what was spoilt, and leaves the rest."""

import math
import random
from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dragoman.kernels import builds
from dragoman.training.cleaning import FOREIGN, LOPSIDED, MISALIGNED, Cleaner, duplicates
from dragoman.training.cleaning.alignment import Lexicon
from dragoman.training.cleaning.language import _confirmed
from dragoman.training.dataset import Sequences
from tests.support.corpora import QUICK
from tests.support.languages import SOURCE_WORDS, TARGET_WORDS, by_words, corpus_of, made_up_pairs, with_targets_moved

PAIRS = made_up_pairs(2000)


def noise_in(pairs):
    corpus = corpus_of(pairs)
    examples, size = by_words(corpus)
    found = Cleaner(corpus, examples, size).noise(corpus, examples)
    return {reason: set(rows.tolist()) for reason, rows in found.items() if len(rows)}


def misaligned_in(pairs):
    return noise_in(pairs).get(MISALIGNED, set())


@QUICK
@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("xy")), min_size=1, max_size=40))
def test_of_equal_pairs_the_first_few_stay(pairs):
    counts, seen, dropped = Counter(pairs), Counter(), []
    for row, pair in enumerate(pairs):
        seen[pair] += 1
        has_rival = any(source == pair[0] and target != pair[1] for source, target in counts)
        if seen[pair] > (math.ceil if has_rival else math.floor)(math.sqrt(counts[pair])):
            dropped.append(row)
    assert duplicates(corpus_of(pairs)).tolist() == dropped


def test_a_corpus_that_was_given_twice_is_kept_once():
    assert duplicates(corpus_of(PAIRS[:50] * 2)).tolist() == list(range(50, 100))


def test_a_clean_corpus_loses_nothing():
    assert noise_in(PAIRS) == {}


@pytest.mark.parametrize(
    "rows",
    [random.Random(0).sample(range(2000), 400), list(range(700, 730)), list(range(600, 2000))],
    ids=["a fifth at random", "a shifted run", "all after a missing line"],
)
def test_misaligned_pairs_are_found(rows):
    found = misaligned_in(with_targets_moved(PAIRS, rows))
    assert len(found & set(rows)) > 0.8 * len(rows)
    assert len(found - set(rows)) <= 0.03 * len(found)


def test_a_few_free_translations_in_a_clean_corpus_stay():
    assert misaligned_in(with_targets_moved(PAIRS, [10, 500, 900, 1500])) == set()


def test_synonyms_that_a_sorted_corpus_puts_side_by_side_are_no_shifted_run():
    source, target = made_up_pairs(1, seed=1, lengths=(14, 14))[0]
    rare = [" ".join(f"{letter}{n}" for letter in "uvwxyz") for n in range(6)]
    synonyms = [pair for words in rare for pair in ((source, words), (words.upper(), target))]
    assert misaligned_in([*PAIRS[:1000], *synonyms, *PAIRS[1000:]]) == set()


def test_a_dictionary_and_a_corpus_that_teaches_no_words_lose_nothing():
    assert misaligned_in(list(zip(SOURCE_WORDS, TARGET_WORDS, strict=True))) == set()
    whole_sentence_words = [(source, target.replace(" ", "")) for source, target in PAIRS]
    assert misaligned_in(whole_sentence_words) == set()


def test_a_dictionary_among_noisy_sentences_stays_though_no_sentence_bears_it_out():
    noisy = with_targets_moved(PAIRS, list(range(0, 2000, 5)))
    other_senses = list(zip(SOURCE_WORDS, reversed(TARGET_WORDS), strict=True))
    assert max(misaligned_in([*noisy, *other_senses])) < len(noisy)


def test_a_side_that_is_far_too_long_is_dropped_unless_all_vary_so():
    long = PAIRS[0][0], " ".join([PAIRS[0][1]] * 8)
    assert noise_in([*PAIRS[:100], long, long[::-1]]) == {LOPSIDED: {100, 101}}
    summaries = [(source, " ".join([target] * (1 + n % 9))) for n, (source, target) in enumerate(PAIRS[:100])]
    assert noise_in(summaries) == {}


def test_a_dictionary_keeps_its_long_glosses():
    assert noise_in([*zip(SOURCE_WORDS, TARGET_WORDS, strict=True), ("word", " ".join(TARGET_WORDS[:40]))]) == {}


SUBJECTS = [("the old teacher", "la vieille dame"), ("my little brother", "mon petit frère"), ("nobody", "personne ne")]
VERBS = [("is looking for", "cherche"), ("wants to buy", "veut acheter"), ("has found", "a trouvé")]
OBJECTS = [("the keys", "les clés"), ("a new house", "une nouvelle maison"), ("some cheese", "du fromage")]
TIMES = [("this morning", "ce matin"), ("in the village", "dans le village"), ("with a friend", "avec un ami")]
FRENCH = [tuple(map(" ".join, zip(*parts, strict=True))) for parts in product(SUBJECTS, VERBS, OBJECTS, TIMES)]
GERMAN = "wir haben gestern sehr lange darüber gesprochen und nichts entschieden"


def test_a_side_in_a_third_language_or_in_the_others_is_dropped():
    spoilt = [(FRENCH[0][0], GERMAN), (GERMAN, FRENCH[1][1]), FRENCH[2][::-1], (FRENCH[3][0], FRENCH[3][0])]
    assert noise_in([*spoilt, *FRENCH]) == {FOREIGN: {0, 1, 2, 3}}


def test_names_code_and_quotations_may_be_in_any_language():
    copied = ["The Royal Society For The Protection Of Birds", "while (x_1 < limit) { print the next value }"]
    quoted = ('he said "we will never give up the fight"', 'il a dit "we will never give up the fight"')
    assert noise_in([*((text, text) for text in copied), quoted, *FRENCH]) == {}


def test_a_corpus_that_mixes_languages_on_purpose_loses_nothing():
    assert FOREIGN not in noise_in([*FRENCH, *((source, f"{GERMAN} {n}") for n, (source, _) in enumerate(FRENCH))])


def test_of_very_many_suspects_few_are_asked_about():
    texts, asked = [GERMAN] * 5000 + [FRENCH[0][1]] * 5000, []
    found = _confirmed(np.arange(10_000), texts, lambda words: asked.append(words) or words == GERMAN)
    assert found.tolist() == list(range(5000))
    assert len(asked) < 1000


def test_no_pair_is_dropped_for_two_reasons():
    pairs = with_targets_moved(PAIRS, list(range(0, 2000, 5)))
    found = noise_in([(pairs[0][0], " ".join([pairs[0][1]] * 9)), *pairs[1:]])
    assert found[LOPSIDED] == {0}
    assert 0 not in found[MISALIGNED]


@pytest.mark.skipif(builds.path() == builds.PYTORCH, reason="the kernels are not in use")
@pytest.mark.parametrize(("token", "link"), [(2, 0), (-1, 0), (0, 2)])
def test_the_kernel_refuses_an_id_outside_the_vocabulary(token, link):
    side, rows = Sequences.of(np.array([token]), [1]), np.array([0])
    with pytest.raises(ValueError, match="out of range"):
        Lexicon(np.full((2, 4), link, np.int32), np.zeros((21, 2, 2), np.float32)).evidence(side, rows, side, rows)


@pytest.mark.parametrize("path", builds.paths())
@QUICK
@given(seed=st.integers(0, 999), size=st.integers(1, 30), count=st.integers(0, 20))
def test_the_evidence_is_the_sum_over_distinct_tokens(path, seed, size, count):
    draw = np.random.default_rng(seed)
    side, other = (Sequences.of(draw.integers(size, size=n.sum()), n) for n in draw.integers(1, 12, (2, 9)))
    lexicon = Lexicon(draw.integers(size, size=(size, 4), dtype=np.int32), draw.random((21, size, 2), np.float32))
    rows, others = draw.integers(9, size=(2, count))

    def plainly(own, opposite):
        weights = lexicon.weights[round(2 * math.log2(len(opposite)))]
        return sum(weights[token, int(not set(opposite).isdisjoint(lexicon.links[token]))] for token in set(own))

    with builds.using(path):
        found = lexicon.evidence(side, rows, other, others)
    assert found == pytest.approx([plainly(side[a], other[b]) for a, b in zip(rows, others, strict=True)], rel=1e-5)
