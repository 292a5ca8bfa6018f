"""Unigram's cut in Python against the tokenizers library, its reference."""

import json
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dragoman.text import unigram
from dragoman.text.unigram import UnigramPipeline, open_pipeline

tokenizers = pytest.importorskip("tokenizers")

# Few letters and few scores, so that pieces overlap and cuts tie.
pieces = st.tuples(st.text("ab▁é中", min_size=1, max_size=6), st.sampled_from([-1.0, -2.0, -3.0, -4.5, -30.0]))
texts = st.lists(st.sampled_from([*"aaabb  é中ﬁ?\0", "e\u0301", "</s>", "<unk>", "<x>", "new"]), max_size=25).map(
    "".join
)


def described(vocabulary, **model):
    pipeline = tokenizers.Tokenizer(tokenizers.models.Unigram([("</s>", 0.0), ("<unk>", 0.0), *vocabulary], 1, **model))
    pipeline.normalizer = tokenizers.normalizers.NFKC()
    pipeline.pre_tokenizer, pipeline.decoder = tokenizers.pre_tokenizers.Metaspace(), tokenizers.decoders.Metaspace()
    pipeline.add_special_tokens(["</s>", "<unk>", "<x>"])
    pipeline.add_tokens(["new"])
    return pipeline.to_str()


@settings(max_examples=100)
@given(st.lists(pieces, max_size=30), st.lists(texts, min_size=1, max_size=8), st.booleans())
def test_any_vocabulary_cuts_and_joins_as_in_the_library(vocabulary, lines, cut_special_tokens):
    text = described(vocabulary)
    ours, theirs = open_pipeline(text, cut_special_tokens), tokenizers.Tokenizer.from_str(text)
    theirs.encode_special_tokens = cut_special_tokens
    assert isinstance(ours, UnigramPipeline)
    for line in lines * 2:
        ids = theirs.encode(line, add_special_tokens=False).ids
        assert ours.encode(line, add_special_tokens=False).ids == ids
        assert ours.decode([*ids, 999]) == theirs.decode([*ids, 999])
    assert ours.get_vocab() == theirs.get_vocab()
    assert list(map(ours.id_to_token, range(40))) == list(map(theirs.id_to_token, range(40)))


def test_its_caches_are_bounded_and_it_can_be_pickled(monkeypatch):
    monkeypatch.setattr(unigram, "_CACHE_SIZE", 5)
    text = described([("▁", -1.0), ("1", -2.0), ("11", -2.5), ("▁2", -1.0)])
    ours, line = open_pipeline(text, False), " ".join(map(str, range(300)))
    wanted = tokenizers.Tokenizer.from_str(text).encode(line).ids
    assert ours.encode(line, False).ids == pickle.loads(pickle.dumps(ours)).encode(line, False).ids == wanted
    assert max(len(ours._cache), len(ours._longest)) <= 5


def test_what_it_cannot_do_is_left_to_the_library_and_a_damaged_model_is_refused():
    assert isinstance(open_pipeline(described([("a", -1.0)], byte_fallback=True), False), tokenizers.Tokenizer)
    description = json.loads(described([]))
    description["model"]["unk_id"] = 9
    with pytest.raises(ValueError, match="unknown token"):
        open_pipeline(json.dumps(description), False)
