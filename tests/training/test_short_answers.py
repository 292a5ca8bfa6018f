"""A task with long inputs and short answers gets its own model and a curriculum, and no other task does."""

import random

import numpy as np
import pytest
import torch

import dragoman
from dragoman.config.presets import PRESETS
from dragoman.config.settings import ModelSettings, TrainingSettings
from dragoman.corpus import Corpus
from dragoman.interop.families.t5 import T5
from dragoman.nn.variants import RelativePositions
from dragoman.training.batches import BatchBuilder
from dragoman.training.budget import Budget
from dragoman.training.dataset import Examples, Sequences
from dragoman.training.plan import make_plan

STORY = "Ada sailed to the island. Bo walked to the mill. Where is Ada?"


def plan_for(source=STORY, target="island", task="other", pairs=5000, **settings):
    return make_plan(Corpus([source] * pairs, [target] * pairs), Budget(50, "epochs"), None, settings, task)


def test_short_answers_get_a_deep_encoder_with_relative_positions_that_hugging_face_can_hold():
    plan = plan_for()
    assert plan.model.positions == "relative"
    assert plan.model.encoder_layers > plan.model.decoder_layers == 1
    assert plan.training.curriculum
    assert plan.model.d_model < plan_for(pairs=200_000).model.d_model
    T5().check_exportable(plan.model)


@pytest.mark.parametrize(
    "case",
    [
        {"source": "ferry", "target": "f ɛ ɹ i"},
        {"source": "ferry", "target": "N"},
        {"source": STORY * 10, "target": STORY},
        {"positions": "sinusoidal"},
        {"position_offset": 2},
        *PRESETS.values(),
    ],
)
def test_other_tasks_and_other_models_are_planned_as_ever(case):
    plan = plan_for(**case)
    assert (plan.model.positions, plan.training.curriculum) == ("sinusoidal", 0)


def test_a_translator_with_short_targets_gets_no_curriculum():
    assert plan_for(task="translation").training.curriculum == 0 < plan_for().training.curriculum


def test_only_a_closed_vocabulary_goes_without_dropout():
    varied = Corpus([f"{STORY} name{number}" for number in range(5000)], ["island"] * 5000)
    assert make_plan(varied, Budget(50, "epochs"), None, {}, "other").model.dropout > plan_for().model.dropout == 0


def test_the_users_settings_win():
    plan = plan_for(heads=3, dropout=0.3, curriculum=0, positions="relative")
    assert (plan.model.heads, plan.model.dropout, plan.training.curriculum, plan.model.norm) == (3, 0.3, 0, "pre")


@pytest.mark.parametrize("seed", range(5))
def test_the_curriculum_lengthens_its_examples_in_batches_of_one_size_and_then_ends(seed):
    lengths = np.random.default_rng(seed).integers(5, 100, 2000).tolist()
    sides = [[5] * length for length in lengths], [[6, 2]] * len(lengths)
    examples = Examples(*map(Sequences.from_inputs, sides), np.arange(len(lengths)), 0)
    taught, plain = (
        BatchBuilder(examples, ModelSettings(), TrainingSettings(batch_tokens=2000, curriculum=share), seed)
        for share in (0.5, 0)
    )
    drawn = [taught.batch(7, spent).source.layout.lengths for spent in (0, 0.25, 0.49, 0.5)]
    assert max(drawn[0]) <= sorted(lengths)[400] < max(drawn[1]) <= sorted(lengths)[1200] < max(drawn[2])
    assert [(sum(each) + 2 * len(each)) / 2 for each in drawn] == pytest.approx([2000] * 4, rel=0.2)
    assert list(drawn[1]) == list(taught.batch(7, 0.25).source.layout.lengths)
    assert list(drawn[3]) == list(plain.batch(7, 0.5).source.layout.lengths)


def test_relative_positions_begin_by_looking_back_and_ahead_near_and_far():
    offsets = torch.arange(-100, 101.0)
    weights = RelativePositions(4, 32, 128, bidirectional=True)(201, 201)[:, 100].softmax(-1)
    near_back, near_ahead, far_back, far_ahead = (weights @ offsets).tolist()
    assert far_back < -10 < near_back < -1 < 1 < near_ahead < 10 < far_ahead


@pytest.mark.slow
def test_the_default_model_learns_where_someone_last_went(tmp_path):
    draw, people, places = random.Random(0), ["Ada", "Bo", "Cyd"], ["mill", "island", "tower", "forest"]

    def story():
        moves = [(draw.choice(people), draw.choice(places)) for _ in range(draw.randint(2, 4))]
        asked = draw.choice(moves)[0]
        return "".join(f"{who} went to the {where}. " for who, where in moves) + f"Where is {asked}?", dict(moves)[
            asked
        ]

    corpus = tmp_path / "stories.tsv"
    corpus.write_text("".join("\t".join(story()) + "\n" for _ in range(3000)))
    options = {"task": "other", "steps": 700, "settings": {"batch_tokens": 600}, "threads": 1, "quiet": True}
    model = dragoman.load(dragoman.train(corpus, out=tmp_path / "model", **options).folder)
    questions, answers = zip(*(story() for _ in range(200)), strict=True)
    assert np.mean(np.array(model.translate(list(questions))) == answers) > 0.95
