import json
import random
import re
from itertools import pairwise

import pytest

import dragoman
from dragoman.cli.evaluate import _report
from dragoman.evaluation.answers import f1_statistics, score_answer, score_answers
from dragoman.evaluation.significance import bootstrap
from dragoman.text.questions import Question
from tests.support import scripted


@pytest.mark.parametrize(
    ("output", "answers", "exact_match", "f1"),
    [
        ("The  Ferry!", ["a ferry"], 100, 100),
        ("red kite", ["boat", "the red old kite", "kite"], 0, 80),
        ("kite", ["boat", "kite"], 100, 100),
        ("no no no", ["no yes"], 0, 40),  # a word counts as often as both have it
        ("kite red", ["red kite"], 0, 100),
        ("north-west", ["north west"], 0, 0),  # punctuation goes without leaving a space
        ("1914–18", ["191418"], 0, 0),  # and only if it is ASCII
        ("theatre", ["atre"], 0, 0),
        ("Unanswerable.", [], 100, 100),
        ("", [], 100, 100),
        ("kite", [], 0, 0),
        ("", ["the", "kite"], 0, 0),  # a gold answer without words counts only if there is no other
        ("unanswerable", ["an unanswerable riddle"], 0, 0),
        ("unanswerable", ["unanswerable"], 100, 100),
    ],
)
def test_an_answer_is_scored_as_squad_defines(output, answers, exact_match, f1):
    assert score_answer(output, answers) == pytest.approx((exact_match, f1))


def test_another_gold_answer_never_lowers_a_score_and_f1_is_symmetric():
    draw = random.Random(0)
    for _ in range(300):
        first, second, third = (
            " ".join(draw.choices(["red", "Red,", "kite", "7"], k=draw.randint(1, 4))) for _ in "123"
        )
        one, both = score_answer(first, [second]), score_answer(first, [third, second])
        assert one.exact_match <= one.f1 <= both.f1 <= 100
        assert one == score_answer(second, [first])


def test_the_questions_of_a_paragraph_are_resampled_together():
    outputs = ["kite"] * 50 + ["boat"] * 50

    def measure(size):
        questions = [Question(f"Paragraph {n // size}.", "What?", ["kite"]) for n in range(100)]
        return bootstrap(f1_statistics(score_answers(outputs, questions), questions))

    assert measure(1).score == measure(10).score == 50
    assert measure(10).margin > 2.5 * measure(1).margin
    assert measure(100).margin == measure(1).margin > 5  # one paragraph is no certainty


def reader(**config):
    def rule(text):
        found = re.search(rf"The {text.split()[-1][:-1]} is (\w+)", text)
        return found[1] if found else "unanswerable"

    return scripted.model(rule, **{"task": "other", "langs": None} | config)


@pytest.fixture
def questions(tmp_path):
    asked = [("door", ["green"]), ("dog", ["brown", "very red"]), ("bridge", []), ("fox", ["quick"])]
    context = "The door is green. The dog is red."
    records = ({"context": context, "question": f"And the {a}?", "answers": {"text": b}} for a, b in asked)
    (tmp_path / "test.jsonl").write_text("\n".join(map(json.dumps, records)))
    return tmp_path / "test.jsonl"


def test_evaluate_gives_squads_scores_in_all_and_by_kind(questions):
    result = dragoman.evaluate(reader(), questions, against=scripted.model(lambda text: "door", task="other"))
    assert (result.pairs, result.beam, result.exact_match) == (4, 1, 50)
    assert result.f1.score == pytest.approx(100 * (1 + 2 / 3 + 1) / 4)
    assert list(vars(result.answerable).values()) == pytest.approx([3, 100 / 3, 100 * (1 + 2 / 3) / 3])
    assert list(vars(result.unanswerable).values()) == [1, 100, 100]
    assert (result.against.f1.score, result.against.differing) == (0, 4)
    assert result.against.f1_p == pytest.approx(2 / 2**3, abs=0.02)  # three questions differ, all one way


def test_the_command_shows_those_scores_alone(questions):
    lines = [line.split() for line in _report(dragoman.evaluate(reader(), questions))]
    assert [lines[0][:2], lines[1]] == [["F1", "66.67"], ["Exact", "match", "50.00%"]]
    assert lines[3:] == [["Answerable", "3", "55.56", "33.33%"], ["Unanswerable", "1", "100.00", "100.00%"]]


def test_a_translator_and_its_resources_are_refused(questions):
    with pytest.raises(dragoman.DragomanError, match="--task other"):
        dragoman.evaluate(reader(task="translation"), questions)
    with pytest.raises(dragoman.DragomanError, match="holds questions"):
        dragoman.evaluate(reader(), questions, glossary={"dog": "Hund"})


def test_an_answer_is_found_anywhere_in_a_paragraph_that_is_too_long(tmp_path):
    draw, model = random.Random(0), reader()
    sentences = [f"The dog{number} is red{number}{' and green' * draw.randint(0, 9)}." for number in range(200)]
    asked = [{"question": f"And dog{n}?", "answers": [f"red{n}"] * (n < 200)} for n in (0, 77, 199, 200)]
    (tmp_path / "long.json").write_text(json.dumps({"context": " ".join(sentences), "qas": asked}))
    result = dragoman.evaluate(model, tmp_path / "long.json")
    assert result.exact_match == 100
    assert "Longer than 1024 tokens, and so read in windows: pairs 1, 2, 3, 4." in result.notes
    windows = [text for text in model.engine.read if text.endswith(". And dog77?")]
    assert 4 * len(windows) == len(model.engine.read)
    assert all(any(f"{a} {b}" in window for window in windows) for a, b in pairwise(sentences))
    assert sum(map(len, windows)) < 1.5 * len(" ".join(sentences))


def test_one_question_is_asked_from_python():
    assert reader().answer("And the dog?", "A green door. " * 500 + "The dog\nis red.") == "red"


@pytest.mark.parametrize(
    ("question", "paragraph", "message"),
    [
        ("Why? " * 2000, "A dog.", "leaves no room"),
        ("Why?", "A dog. " * 150_000, "over 1,000,000"),
        (" ", "A", "blank"),
    ],
    ids=["question", "paragraph", "blank"],
)
def test_what_cannot_be_asked_is_refused(question, paragraph, message):
    with pytest.raises(dragoman.DragomanError, match=message):
        reader().answer(question, paragraph)
