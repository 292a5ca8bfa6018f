"""Word substitution: placeholders, and the made-up names that teach copying."""

import random
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dragoman
from dragoman.corpus import Corpus
from dragoman.text.bpe import PLACEHOLDER_PIECES, BpeTokenizer
from dragoman.training.dataset import Sequences, encode_corpus
from dragoman.training.substitution import CopyAugmentation, PlaceholderAugmentation, WordLinks, splice
from tests.support import runs

WORDS = runs.WORDS | {"fox": "Fuchs", "hen": "Huhn", "sun": "Sonne", "sea": "Meer", "map": "Karte"}


def corpus(count, order=-1):
    draw = random.Random(0)
    sentences = [draw.sample(list(WORDS), draw.randint(2, 5)) for _ in range(count)]
    return Corpus(
        [" ".join(words) for words in sentences], [" ".join(map(WORDS.get, words[::order])) for words in sentences]
    )


def batch_of(pairs, share, longest=1024):
    tokenizer = BpeTokenizer.learn(pairs.sources + pairs.targets, 400)
    examples = encode_corpus(pairs, tokenizer, 100)
    augment = PlaceholderAugmentation(WordLinks(examples, tokenizer), tokenizer, share, longest)
    sides = augment(*examples.gather(np.arange(len(pairs))), np.random.default_rng(0))
    return augment, *(tokenizer.decode(list(side)) for side in sides)


def test_a_word_and_its_translation_get_the_same_placeholder():
    pairs = corpus(1000)
    _, sources, targets = batch_of(pairs, 0.3)
    for source, target, original in zip(sources, targets, pairs.sources, strict=True):
        assert [WORDS.get(word, word) for word in source.split(" ")] == target.split(" ")[::-1]
        assert all(
            new in (old, *PLACEHOLDER_PIECES) for new, old in zip(source.split(" "), original.split(), strict=True)
        )
    assert np.mean(np.array(sources) != pairs.sources) == pytest.approx(0.3, abs=0.05)


def test_no_sentence_grows_past_what_the_model_reads():
    _, sources, _ = batch_of(corpus(300), 1, longest=8)
    assert {len(source.split(" ")) for source in sources if set(source) & set(PLACEHOLDER_PIECES)} == {2, 3}


def test_a_corpus_without_recurring_words_gets_none():
    pairs = Corpus(["one", "1 2", "three"], ["eins", "3 4", "drei"])
    augment, sources, targets = batch_of(pairs, 1)
    assert (bool(augment), sources, targets) == (False, pairs.sources, pairs.targets)


def test_a_trained_model_carries_placeholders_terms_and_tags(tmp_path):
    pairs = corpus(3000, order=1)
    (tmp_path / "pairs.tsv").write_text("".join(map("{}\t{}\n".format, pairs.sources, pairs.targets)), "utf-8")
    settings = {"d_model": 48, "batch_tokens": 400, "validations": 1, "stand_ins": 0.4}
    dragoman.train(tmp_path / "pairs.tsv", out=tmp_path / "model", steps=500, settings=settings, threads=1, quiet=True)
    texts = ["old {name} cat dog", "red <b>fox</b> sun sea", "big hen ძაღლი", "OLD MAP", "owl red map"]
    wanted = ["alt {name} Katze Hund", "rot <b>Fuchs</b> Sonne Meer", "groß Huhn ძაღლი", "ALT KARTE", "Kauz rot Karte"]
    assert dragoman.load(tmp_path / "model").translate("old \x10 cat", verbatim=True) == "alt \x10 Katze"
    for engine in ("auto", "torch"):
        assert dragoman.load(tmp_path / "model", engine=engine).translate(texts, glossary={"owl": "Kauz"}) == wanted


@given(
    st.lists(st.lists(st.tuples(st.integers(1, 3), st.none() | st.integers(0, 3)), max_size=5), min_size=1),
    st.randoms(),
)
def test_splicing_agrees_with_lists(sentences, shuffler):
    # A sentence is runs of tokens, each of which stays, or gives way to so many new ones.
    old, wanted, spans, place = [], [], [], 0
    for parts in sentences:
        old.append([])
        wanted.append([])
        for length, new in [*parts, (1, None)]:
            run = list(range(place, place + length))
            old[-1] += run
            wanted[-1] += run if new is None else [1000 + place] * new
            spans += [] if new is None else [(place, length, [1000 + place] * new)]
            place += length
    shuffler.shuffle(spans)
    starts, lengths = (np.array([span[n] for span in spans], np.int64) for n in (0, 1))
    spliced = splice(Sequences.from_inputs(old), starts, lengths, Sequences.from_inputs([span[2] for span in spans]))
    assert [side.tolist() for side in spliced] == wanted


def name(draw):
    return "".join(draw.choice("bdgklmprst") + draw.choice("aeiou") for _ in range(draw.randint(2, 3))).capitalize()


def with_names(count, seed=0, names=None):
    """A name and a number stand among the words. The target has the name after an apostrophe, where it is cut anew."""
    draw, sources, targets = random.Random(seed), [], []
    for _ in range(count):
        words, who = draw.sample(list(WORDS), draw.randint(2, 4)), draw.choice(names) if names else name(draw)
        number = draw.randint(10, 9999)
        sources.append(f"{words[0]} {who} {' '.join(words[1:])} {number}")
        targets.append(f"{number} {WORDS[words[0]]} d'{who} {' '.join(map(WORDS.get, words[1:]))}")
    return Corpus(sources, targets)


def renamed(pairs, share, longest=1024, seed=0):
    tokenizer = BpeTokenizer.learn(pairs.sources + pairs.targets, 450)
    examples = encode_corpus(pairs, tokenizer, 100)
    augment = CopyAugmentation(examples, WordLinks(examples, tokenizer), tokenizer, share, longest)
    sides = augment(*examples.gather(np.arange(len(pairs))), np.random.default_rng(seed)) if augment else ()
    return augment, *sides, *(tokenizer.decode(list(side)) for side in sides)


def test_a_pair_with_made_up_names_is_still_a_translation():
    pairs = with_names(600)
    _, _, _, sources, targets = renamed(pairs, 0.5)
    for source, target in zip(sources, targets, strict=True):
        *words, number = source.split(" ")
        first, *others = re.split("(?: d'| )", target)
        assert re.fullmatch(r"\d+", number)
        assert (first, others) == (number, [WORDS.get(word, word) for word in words])
        assert target.count(" d'") == 1
    assert np.mean(np.array(sources) != pairs.sources) == pytest.approx(0.5, abs=0.07)
    assert any(
        len(set(source.split()) & set(WORDS)) < len(set(old.split()) & set(WORDS))
        for source, old in zip(sources, pairs.sources, strict=True)
    )


def test_made_up_names_are_new_and_may_be_written():
    pairs = with_names(600)
    augment, _, target, sources, _ = renamed(pairs, 1)
    known = {word for source in pairs.sources for word in source.split()}
    names = [source.split()[1] for source in sources]
    assert np.mean([word in known for word in names]) < 0.2
    tokenizer = BpeTokenizer.learn(pairs.sources + pairs.targets, 450)
    written = encode_corpus(pairs, tokenizer, 100).targets.token_counts(len(tokenizer)) + augment.tokens_a_pair()
    assert written[target.values].all()


def test_no_name_makes_a_sentence_longer_than_the_model_reads():
    pairs = with_names(600)
    _, *sides, _, _ = renamed(pairs, 0)
    longest = max(side.lengths.max() for side in sides)
    assert max(side.lengths.max() for side in renamed(pairs, 1)[1:3]) > longest
    assert max(side.lengths.max() for side in renamed(pairs, 1, longest)[1:3]) <= longest


def test_a_corpus_that_copies_nothing_gets_no_names():
    assert not renamed(corpus(500), 1)[0]


def test_names_without_spaces_around_them_are_made_up_too():
    draw = random.Random(0)
    names = [name(draw) for _ in range(600)]
    pairs = Corpus([f"点击{who}按钮" for who in names], [f"Click the {who} button" for who in names])
    _, _, _, sources, targets = renamed(pairs, 1)
    assert np.mean(np.array(sources) != pairs.sources) > 0.9
    assert [source[2:-2] for source in sources] == [target[10:-7] for target in targets]


def test_a_placeholder_takes_a_word_with_vowel_signs_whole():
    hindi = {"red": "लाल", "blue": "नीला", "cat": "बिल्ली", "dog": "कुत्ता", "owl": "उल्लू", "old": "पुराना"}
    draw = random.Random(0)
    sentences = [draw.sample(list(hindi), 3) for _ in range(400)]
    pairs = Corpus([" ".join(words) for words in sentences], [" ".join(map(hindi.get, words)) for words in sentences])
    tokenizer = BpeTokenizer.learn(pairs.sources + pairs.targets, 450)
    examples = encode_corpus(pairs, tokenizer, 100)
    augment = PlaceholderAugmentation(WordLinks(examples, tokenizer), tokenizer, 0.5, 100)
    assert augment
    written = " ".join(tokenizer.decode(list(augment(*examples.gather(np.arange(400)), np.random.default_rng(0))[1])))
    assert set(written.split(" ")) <= {*" ".join(pairs.targets).split(), *PLACEHOLDER_PIECES}
    assert set(written) & set(PLACEHOLDER_PIECES)
