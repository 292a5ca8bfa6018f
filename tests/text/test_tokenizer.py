import itertools
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dragoman.errors import DragomanError
from dragoman.text import bpe as module
from dragoman.text.bpe import LONGEST_PIECE, BpeTokenizer, min_vocab_size
from dragoman.text.tokenizer import BOS, EOS, UNK

TEXTS = ["the green door is open", "die grüne Tür ist offen", "你好，世界！好吗？", "می\u200cخواهم"] * 5
AWKWARD = [" ", "\t", "\n", "\r", "\0", "▁", "▅", "⁇", "\ufffd", "\ufeff", "\u3000", "\xa0", "\u0301", "the"]
AWKWARD += ["<s>", "</s>", "<unk>", "<0x41>", "🏳️‍🌈", "]", "\\", "^", "-"]
texts = st.lists(st.sampled_from(AWKWARD) | st.text(st.characters(codec="utf-8"), max_size=4)).map("".join)


@pytest.fixture(scope="module")
def bpe():
    return BpeTokenizer.learn(TEXTS, 400)


def nfc(texts):
    return [unicodedata.normalize("NFC", text) for text in texts]


@settings(max_examples=300)
@given(st.lists(texts, max_size=3))
def test_any_text_survives_and_needs_no_special_token(bpe, given_texts):
    sequences = bpe.encode(given_texts)
    assert bpe.decode(sequences) == nfc(given_texts)
    assert all(EOS < token < len(bpe) for ids in sequences for token in ids)


@settings(max_examples=100)
@given(st.lists(texts | st.sampled_from(TEXTS) | st.text("a 门\t"), min_size=1, max_size=4))
def test_many_texts_are_cut_as_each_is_alone(bpe, given_texts):
    assert bpe.encode(given_texts * 64) == [bpe.encode([text])[0] for text in given_texts] * 64


@settings(max_examples=100)
@given(st.lists(texts, max_size=6), st.integers(260, 400))
def test_any_corpus_gives_a_lossless_vocabulary_within_the_size(corpus, size):
    learnt = BpeTokenizer.learn(corpus * 2, size)
    assert len(learnt) <= size
    assert learnt.decode(learnt.encode(corpus + AWKWARD)) == nfc(corpus + AWKWARD)


def test_full_width_marks_and_joiners_get_pieces(bpe):
    pieces = bpe.pieces([token for ids in bpe.encode(TEXTS) for token in ids])
    assert not [piece for piece in pieces if piece.startswith("<0x")]
    assert set("，！？\u200c") <= set("".join(pieces))


def test_common_words_become_one_piece(bpe):
    assert bpe.pieces(bpe.encode(["green door"])[0]) == ["▁green", "▁door"]


def test_a_large_size_is_only_an_upper_bound():
    assert min_vocab_size(TEXTS) < len(BpeTokenizer.learn(TEXTS, 32_000)) < 1000


def test_the_smallest_vocabulary_has_each_character_and_no_merge():
    learnt = BpeTokenizer.learn(TEXTS, min_vocab_size(TEXTS))
    assert [len(ids) for ids in learnt.encode(TEXTS)] == [len(text) + 1 for text in TEXTS]


def test_no_piece_is_longer_than_promised():
    learnt = BpeTokenizer.learn(["a" * 100] * 9, 400)
    assert max(map(len, learnt.pieces(range(len(learnt))))) == LONGEST_PIECE


def test_a_corpus_of_very_long_lines_is_learnt():
    learnt = BpeTokenizer.learn(["stone " * 6000], 300)
    assert learnt.pieces(learnt.encode(["stone"])[0]) == ["▁stone"]


def test_learning_from_a_sample_is_repeatable(monkeypatch):
    monkeypatch.setattr(module, "SAMPLE_CHARACTERS", 500)
    corpus = [f"word{number} {number * 7}" for number in range(400)]
    assert BpeTokenizer.learn(corpus, 320).proto == BpeTokenizer.learn(corpus, 320).proto


def test_special_tokens_write_nothing(bpe):
    [ids] = bpe.encode(["the door"])
    assert bpe.decode([[BOS, UNK, *ids, EOS], [EOS]]) == ["the door", ""]


def test_a_saved_tokenizer_encodes_alike(bpe):
    assert BpeTokenizer(bpe.proto).encode(TEXTS) == bpe.encode(TEXTS)


def test_a_cut_tokenizer_is_refused(bpe):
    whole = len(bpe.proto)
    for length in [0, whole // 2, *range(whole - 120, whole)]:
        with pytest.raises(DragomanError, match="damaged"):
            BpeTokenizer(bpe.proto[:length])


def test_a_size_too_small_for_the_bytes_is_refused():
    with pytest.raises(DragomanError, match="260 or more"):
        BpeTokenizer.learn(TEXTS, 259)


def test_half_a_character_is_refused(bpe):
    with pytest.raises(DragomanError, match="no character"):
        bpe.encode(["fine", "bad \udc80"])


@pytest.mark.parametrize("size", [2000, 9000])
def test_repetitive_text_without_spaces_does_not_become_a_piece_a_sentence(size):
    words = [first + second for first in "甲乙丙丁戊" for second in "子丑寅卯"]
    sentences = ["".join(three) for three in itertools.permutations(words, 3)][::2]
    learnt = BpeTokenizer.learn(sentences * 9, size)
    pieces = {piece.lstrip("▁") for piece in learnt.pieces(range(len(learnt)))}
    assert set(words) <= pieces
    assert pieces.isdisjoint(sentences)


@given(texts, st.sets(st.integers(0, 399)))
def test_respelling_keeps_the_text_and_brings_in_only_allowed_tokens(bpe, text, allowed):
    [ids] = bpe.encode([TEXTS[1] + text])
    respelt = bpe.respell(ids, allowed)
    assert bpe.decode([respelt]) == bpe.decode([ids])
    assert set(respelt) <= allowed | set(ids)


def test_a_piece_that_is_not_allowed_is_spelt_from_two_that_are(bpe):
    [[green]] = bpe.encode(["green"])
    parts = bpe.pieces(bpe.respell([green, EOS], set(range(len(bpe))) - {green}))
    assert (len(parts), "".join(parts)) == (3, "▁green</s>")


@given(st.text(st.characters(codec="utf-8"), max_size=12))
def test_new_letters_get_pieces_and_the_old_ones_keep_their_ids(bpe, text):
    wider, new = bpe.adapted(["ŋ"], [text])
    assert wider.encode(["ŋ"])[0][-1] in new
    assert wider.pieces(range(len(bpe))) == bpe.pieces(range(len(bpe)))
    assert wider.decode(wider.encode([text])) == bpe.decode(bpe.encode([text]))


@settings(max_examples=200)
@given(st.data())
def test_joining_the_pieces_is_what_the_library_decodes(bpe, data):
    space = bpe.encode([" "])[0][0]
    ids = data.draw(st.lists(st.integers(module.BASE_VOCAB_SIZE - 1, len(bpe) - 1) | st.just(space), max_size=5))
    assert bpe.decode([ids]) == [bpe._model.decode(ids)]
