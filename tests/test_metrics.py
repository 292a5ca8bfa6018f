import random

import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.significance import PairedTest

from dragoman import DragomanError, metrics

WORDS = ["the", "a", "red", "blue", "kite", "boat", "stone", "sails", "flies", "sinks", ",", "."]


def corpus(size):
    draw = random.Random(0)
    return [" ".join(draw.choices(WORDS, k=draw.randint(4, 9))) for _ in range(size)]


def spoil(lines, share, seed):
    draw = random.Random(seed)
    return [" ".join("x" if draw.random() < share else word for word in line.split()) for line in lines]


@given(st.lists(st.tuples(st.text("ab .", max_size=20), st.text("ab .", max_size=20)), min_size=1, max_size=5))
def test_scores_are_sacrebleus(pairs):
    hypotheses, references = zip(*pairs, strict=True)
    assert metrics.bleu(hypotheses, references) == pytest.approx(sacrebleu.corpus_bleu(hypotheses, [references]).score)
    assert metrics.chrf(hypotheses, references) == pytest.approx(sacrebleu.corpus_chrf(hypotheses, [references]).score)


@pytest.mark.parametrize("kind", [sacrebleu.BLEU, sacrebleu.CHRF])
def test_intervals_and_signatures_are_sacrebleus(kind):
    references = corpus(701)
    hypotheses, theirs = spoil(references, 0.2, 1), kind()
    expected = theirs.corpus_score(hypotheses, [references], n_bootstrap=1000)
    measure = metrics.measure(kind(), hypotheses, references)
    assert (measure.score, measure.margin) == pytest.approx((expected.score, expected._ci), abs=1e-3)
    assert measure.signature == theirs.get_signature().format()


@pytest.mark.parametrize(
    ("reference", "lang", "expected"),
    [
        ("小猫在门边睡觉", None, "zh"),
        ("我用 Linux 写程序", None, "zh"),
        ("小猫在门边睡觉", "Chinese", "zh"),
        ("OK", "zh-Hans", "zh"),
        ("OK", "ZH_tw", "zh"),
        ("OK", "cmn", "zh"),
        ("nǐ hǎo", "zh-Latn", "13a"),
        ("猫は窓のそばで寝ている", None, "char"),
        ("東京大学", "ja", "char"),
        ("고양이가 자고 있다", None, "char"),
        ("แมวนอนอยู่ข้างหน้าต่าง", None, "char"),
        ("The sign on the door says 猫.", None, "13a"),
        ("Кошка спит у окна.", "ru", "13a"),
        ("", None, "13a"),
    ],
)
def test_the_tokeniser_suits_the_script(reference, lang, expected):
    assert metrics.choose_tokenizer([reference], lang) == expected


@pytest.mark.parametrize("lang", [None, "zh-Hans"])
def test_nearly_right_chinese_is_scored_by_character(lang):
    precisions = 6 / 7 * 4 / 6 * 2 / 5 * 0.5 / 4  # the last is smoothed
    assert metrics.bleu(["小猫在窗边睡觉"], ["小猫在门边睡觉"], lang) == pytest.approx(100 * precisions**0.25)


def test_chrf_sees_perfect_output_where_lines_are_too_short_for_bleu():
    assert (metrics.bleu(["go on"], ["go on"]), metrics.chrf(["go on"], ["go on"])) == (0, 100)


def test_tokenised_text_draws_no_complaint(caplog):
    lines = ["the red kite flies ."] * 150
    assert metrics.bleu(lines, lines) == 100
    assert not caplog.records


def test_exact_match_minds_case_but_not_outer_spaces():
    assert metrics.exact_match(["go ", "Go", "a  b", "on"], ["go", "go", "a b", "on"]) == 50


@pytest.mark.parametrize("changed", [0, 1])
@pytest.mark.parametrize("size", [1, 50])
def test_identical_or_nearly_identical_systems_do_not_differ(size, changed):
    references = corpus(size)
    other = ["x"] * changed + references[changed:]
    assert metrics.paired_test(sacrebleu.BLEU(), references, other, references) == 1


@pytest.mark.parametrize("share", [0.25, 0.6])
def test_the_paired_test_agrees_with_sacrebleus_where_there_are_no_ties(share):
    references = corpus(40)
    first, second = spoil(references, 0.2, 1), spoil(references, share, 2)
    _, scores = PairedTest([("a", first), ("b", second)], {"m": sacrebleu.BLEU()}, [references], "ar")()
    p = metrics.paired_test(sacrebleu.BLEU(), first, second, references)
    assert p == pytest.approx(scores["BLEU"][1].p_value, abs=0.025)
    assert (p < 0.001) == (share == 0.6)


@pytest.mark.parametrize("metric", [metrics.bleu, metrics.chrf, metrics.exact_match])
def test_misshapen_arguments_are_refused(metric):
    with pytest.raises(DragomanError, match="3 hypotheses and 4 references"):
        metric(["a"] * 3, ["a"] * 4)
    with pytest.raises(DragomanError, match="at least one"):
        metric([], [])
    with pytest.raises(DragomanError, match="in a list"):
        metric("kite", "kite")


def test_counting_every_order_puts_a_lone_full_stop_below_a_weak_translation():
    references, stops, weak = ["我今天不想去。"], ["。"], ["他们明天很忙碌。"]
    assert metrics.chrf(stops, references) > metrics.chrf(weak, references)
    assert metrics.chrf(stops, references, every_order=True) < metrics.chrf(weak, references, every_order=True)
