"""The defaults follow from the corpus and the budget, and give way to the user's settings."""

import dataclasses
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dragoman.config.presets import preset_settings
from dragoman.config.schedule import paper_peak, rate_at
from dragoman.config.settings import TrainingSettings
from dragoman.corpus import Corpus
from dragoman.text.bpe import min_vocab_size
from dragoman.training.budget import Budget
from dragoman.training.cost import operations_per_token
from dragoman.training.plan import default_budget, make_plan

MINUTES = Budget(5, "minutes")
pair_counts = st.sampled_from([1, 12, 2000, 30_000, 300_000])
operations = st.floats(9, 18).map(lambda exponent: 10**exponent)


def corpus_of(pairs):
    return Corpus(["a dog runs across the green field"] * pairs, ["ein Hund rennt über die Wiese"] * pairs)


@given(pair_counts, operations, st.floats(1, 100))
def test_more_time_never_gives_a_smaller_model_or_the_same_one_fewer_pairs(pairs, less, factor):
    short, long = (make_plan(corpus_of(pairs), MINUTES, amount, {}) for amount in (less, less * factor))
    assert short.model.d_model <= long.model.d_model
    assert long.pairs <= pairs
    assert short.pairs <= long.pairs or short.model != long.model


def test_a_small_corpus_gets_a_smaller_model_and_more_dropout_in_the_same_time():
    small, large = (make_plan(corpus_of(pairs), MINUTES, 1e15, {}) for pairs in (2000, 1_000_000))
    assert operations_per_token(small.model) < operations_per_token(large.model)
    assert small.model.vocab_size < large.model.vocab_size
    assert small.model.dropout > large.model.dropout
    assert small.training.word_dropout > large.training.word_dropout


def test_only_a_translator_that_meets_its_pairs_often_learns_them_both_ways_and_joined():
    def recipe(epochs, pairs=30_000, task="translation", **settings):
        training = make_plan(corpus_of(pairs), Budget(epochs, "epochs"), None, settings, task).training
        return training.both_ways, training.join_pairs, training.label_smoothing, training.weight_decay

    few, some, many = recipe(2), recipe(28), recipe(500)
    assert few[:2] == (0, 0)
    assert few == recipe(100, pairs=300) == recipe(100, task="other")
    assert all(least < middle < most for least, middle, most in zip(few, some, many, strict=True))
    assert recipe(100, **preset_settings("base"))[:2] == (0, 0)


def test_a_run_too_short_to_learn_the_common_words_takes_pairs_at_random():
    def rare_first(steps, **settings):
        plan = make_plan(corpus_of(1_000_000), Budget(steps, "steps"), None, {"batch_tokens": 1000, **settings})
        return plan.training.rare_first

    assert not rare_first(300)
    assert rare_first(300, rare_first=True)
    assert rare_first(1500)


def test_only_a_run_that_cannot_see_its_pairs_twice_takes_the_rare_ones_first_and_reads_more_to_choose_from():
    corpus = corpus_of(1_000_000)
    short, unchosen = (make_plan(corpus, MINUTES, 3e13, settings) for settings in ({}, {"rare_first": False}))
    assert short.training.rare_first
    assert len(corpus) > short.pairs > 2 * unchosen.pairs
    assert not make_plan(corpus, MINUTES, 1e16, {}).training.rare_first
    assert not make_plan(corpus, Budget(1, "epochs"), None, {}).training.rare_first
    paper = make_plan(corpus, MINUTES, 3e13, preset_settings("base")).training
    assert (paper.rare_first, paper.shared_spelling, paper.beta2) == (False, 0, 0.98)


def test_a_longer_run_has_lower_rates_down_to_a_half():
    plans = (make_plan(corpus_of(30_000), Budget(steps, "steps"), None, {}) for steps in (100, 2700, 50_000))
    assert [plan.training.muon_rate for plan in plans] == pytest.approx([0.02, 0.0133, 0.01], abs=2e-4)


def test_untranslated_text_pushes_no_real_pair_out():
    corpus = corpus_of(300_000)
    for operations in (1e13, 3e13):
        alone, mixed = (make_plan(corpus, MINUTES, operations, {"d_model": 128}, monolingual=n) for n in (0, 600_000))
        assert mixed.pairs == pytest.approx(alone.pairs, rel=0.01)


def test_passes_in_the_other_direction_do_not_bring_the_early_end_nearer():
    plans = [make_plan(corpus_of(30_000), MINUTES, 1e18, settings) for settings in ({"both_ways": 0}, {})]
    forwards = [plan.most_epochs * (1 - plan.training.both_ways / 2) for plan in plans]
    assert plans[1].training.both_ways > 0
    assert forwards[1] == pytest.approx(forwards[0], abs=1)


@pytest.mark.parametrize("budget", [Budget(3, "steps"), Budget(1, "epochs")])
def test_a_budget_without_a_clock_uses_every_pair(budget):
    assert make_plan(corpus_of(300_000), budget, None, {}).pairs == 300_000


@given(
    st.fixed_dictionaries({"heads": st.integers(1, 16)})
    | st.fixed_dictionaries({"d_model": st.integers(1, 300).map(lambda half: 2 * half)}),
    st.fixed_dictionaries(
        {},
        optional={
            "dropout": st.floats(0, 0.9),
            "word_dropout": st.floats(0, 0.9),
            "vocab_size": st.integers(260, 50_000),
            "batch_tokens": st.integers(1, 50_000),
            "learning_rate": st.floats(0, 1),
            "warmup_steps": st.integers(0, 5000),
            "optimizer": st.sampled_from(["adam", "muon"]),
            "schedule": st.sampled_from(["linear", "paper"]),
        },
    ),
    st.integers(1, 100_000),
)
def test_the_users_settings_hold_and_the_rest_are_made_to_fit(shape, recipe, steps):
    plan = make_plan(corpus_of(2000), Budget(steps, "steps"), None, shape | recipe)
    assert (shape | recipe).items() <= (vars(plan.model) | vars(plan.training)).items()


def test_with_no_budget_a_larger_corpus_gets_longer_within_limits():
    sizes = 12, 100_000, 2_000_000, 5_000_000
    small, middle, large, huge = (default_budget(corpus_of(pairs)).amount for pairs in sizes)
    assert 0 < small < middle < large == huge


@given(st.integers(1, 100_000))
def test_the_papers_schedule_is_its_equation_3(step):
    settings = TrainingSettings(schedule="paper", warmup_steps=4000)
    expected = 512**-0.5 * min(step**-0.5, step * 4000**-1.5)
    assert paper_peak(512, 4000) * rate_at(settings, step, 0.5) == pytest.approx(expected)


def test_the_linear_schedule_rises_holds_and_ends_at_zero():
    settings = dataclasses.replace(TrainingSettings(), warmup_steps=10, decay_share=0.5)
    rates = [rate_at(settings, step, step / 100) for step in (5, 10, 50, 75, 100)]
    assert rates == pytest.approx([0.5, 1, 1, 0.5, 0])


def test_for_another_task_a_word_list_is_read_nearly_letter_by_letter():
    words = ["".join(letters) for letters in itertools.product("abcdefghij", repeat=4)]
    sizes = {}
    for name, sources in {"words": words, "phrases": [f"{word} {word}" for word in words]}.items():
        for task in ("translation", "other"):
            sizes[name, task] = make_plan(Corpus(sources, words), Budget(5, "epochs"), None, {}, task).model.vocab_size
    alphabet = min_vocab_size(words)
    assert sizes.pop(("words", "other")) <= alphabet + 10 < min(sizes.values())


@pytest.mark.parametrize("left_out", ["shared_spelling", "copying"])
def test_leaving_out_one_aid_for_rare_words_plans_the_same_run(left_out):
    corpus = Corpus(["a small red house by the river"] * 50_000, ["ein kleines rotes Haus am Fluss"] * 50_000)
    whole, without = (make_plan(corpus, Budget(2, "minutes"), 3e13, settings) for settings in ({}, {left_out: 0}))
    assert (without.model, without.steps) == (whole.model, whole.steps)
    assert getattr(whole.training, left_out) > getattr(without.training, left_out) == 0


def test_a_wide_model_at_a_high_rate_shares_less_of_its_spelling_unless_the_user_says_how_much():
    def shared(steps, **settings):
        return make_plan(corpus_of(30_000), Budget(steps, "steps"), None, settings).training.shared_spelling

    assert shared(300, learning_rate=0) == shared(300, d_model=128) == shared(50_000, d_model=256) == 0.5
    assert shared(300, d_model=256) == shared(300, d_model=128, learning_rate=0.016) == 0.125
    assert shared(300, d_model=256, shared_spelling=0.5) == 0.5


def test_another_alphabet_gets_the_plan_of_the_latin_one():
    latin = corpus_of(30_000)
    letters = {ord("a") + number: ord("а") + number for number in range(26)}
    cyrillic = Corpus([text.translate(letters) for text in latin.sources], latin.targets)
    assert make_plan(cyrillic, MINUTES, 1e14, {}).training == make_plan(latin, MINUTES, 1e14, {}).training
