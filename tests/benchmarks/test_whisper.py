"""The word errors of the speech benchmark, block by block, and their paired bootstrap."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.whisper import BLOCK_WORDS, Heard, error_blocks, paired_bootstrap
from dragoman.evaluation.metrics import word_error_rate

WORDS = st.sampled_from(["red", "green", "blue"])


@given(st.lists(st.tuples(st.lists(WORDS, max_size=50), st.lists(WORDS, min_size=1, max_size=50)), min_size=1))
def test_the_blocks_add_up_to_the_word_error(pairs):
    texts, references = (list(map(" ".join, side)) for side in zip(*pairs, strict=True))
    heard = Heard(0, error_blocks(texts, references))
    assert heard.wer == pytest.approx(word_error_rate(texts, references))
    assert max(words for _, words in heard.blocks) <= BLOCK_WORDS


def test_errors_that_both_make_do_not_widen_the_interval():
    first, shifted = Heard(0, [(2, 10), (0, 10)] * 50), Heard(0, [(0, 10), (2, 10)] * 50)
    assert paired_bootstrap(first, first) == "+0.0 ± 0.0"
    assert paired_bootstrap(first, shifted) == "+0.0 ± 4.0"  # 1.96 times 20 over the root of 100 blocks
