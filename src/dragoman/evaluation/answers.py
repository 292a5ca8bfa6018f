"""SQuAD's exact match and F1 (Rajpurkar et al. 2016, 2018), as its version 2.0 defines them."""

import math
import re
import string
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sacrebleu.metrics.base import Signature

from dragoman.evaluation.significance import Statistics
from dragoman.text.questions import Question, is_abstention

_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:an?|the)\b")
_UNIT = 10**9  # statistics are whole numbers
_FEWEST_PARAGRAPHS = 10


class AnswerScore(NamedTuple):
    """From 0 to 100."""

    exact_match: float
    f1: float


@dataclass(frozen=True)
class QuestionScores:
    """Of some of the questions. The scores are NaN if there are none."""

    questions: int
    exact_match: float
    f1: float


class _Signature(Signature):
    def __init__(self, resampled: str) -> None:
        self.info = {"resampled": resampled, "version": "squad-2.0"}


def answer_words(text: str) -> list[str]:
    """In lower case, without ASCII punctuation and English articles."""
    return _ARTICLE.sub(" ", text.lower().translate(_WITHOUT_PUNCTUATION)).split()


def score_answer(output: str, answers: Sequence[str]) -> AnswerScore:
    """Each score is the best over the gold answers. If there is none, only giving none is right."""
    golds = [words for words in map(answer_words, answers) if words] or [[]]
    words = answer_words(output)
    if is_abstention(output) and words not in golds:
        words = []
    return AnswerScore(100.0 * (words in golds), 100 * max(_f1(words, gold) for gold in golds))


def score_answers(outputs: Sequence[str], questions: Sequence[Question]) -> list[AnswerScore]:
    return [score_answer(output, question.answers) for output, question in zip(outputs, questions, strict=True)]


def mean_scores(scores: Sequence[AnswerScore]) -> QuestionScores:
    exact_match, f1 = np.mean(scores, axis=0).tolist() if scores else (math.nan, math.nan)
    return QuestionScores(len(scores), exact_match, f1)


def f1_statistics(scores: Sequence[AnswerScore], questions: Sequence[Question]) -> Statistics:
    """A row for each paragraph: its questions are no independent trials, so they are resampled together.

    A few paragraphs would show too little spread, and one none. Then each question has a row.
    """
    by_paragraph = len({question.paragraph for question in questions}) >= _FEWEST_PARAGRAPHS
    rows: dict[str | int, list[int]] = {}
    for number, (score, question) in enumerate(zip(scores, questions, strict=True)):
        row = rows.setdefault(question.paragraph if by_paragraph else number, [0, 0])
        row[0] += round(score.f1 * _UNIT)
        row[1] += _UNIT
    signature = _Signature("paragraphs" if by_paragraph else "questions")
    return Statistics(np.array(list(rows.values())), lambda totals: totals[0] / totals[1], signature)


def _f1(words: list[str], gold: list[str]) -> float:
    """2 P R / (P + R), over the words that they share."""
    shared = (Counter(words) & Counter(gold)).total()
    return 2 * shared / (len(words) + len(gold)) if words or gold else 1.0
