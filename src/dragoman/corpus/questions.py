"""Reading comprehension corpora: each source is a `Question`, and its target the first gold answer."""

import os
import random
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from dragoman.corpus.corpus import Corpus
from dragoman.corpus.options import ReadOptions
from dragoman.errors import DragomanError
from dragoman.formats import squad
from dragoman.formats.common.limits import read_whole
from dragoman.text.lines import extension_of, opened
from dragoman.text.questions import UNANSWERABLE, Question
from dragoman.text.wording import counted

MAX_CHARACTERS = 1_000_000_000
"""Of the sources, in which a paragraph stands once for each of its questions."""


def holds_questions(path: Path, options: ReadOptions) -> bool:
    """With --columns, the records are a table like any other. A pipe cannot be read twice, and so is one too."""
    if options.columns or extension_of(path.name) not in squad.EXTENSIONS or not os.path.isfile(path):  # noqa: PTH113
        return False
    with opened(path) as stream:
        return squad.is_squad(stream.read(squad.START), options.encoding)


def read_questions(path: Path, options: ReadOptions) -> Corpus:
    name, characters = str(path), 0
    with opened(path) as stream:
        data = read_whole(stream, name)
    questions = []
    for number, question in enumerate(squad.read_questions(data, name, options.encoding), 1):
        if not (question.paragraph and question.question):
            field = "question" if question.paragraph else "context"
            raise DragomanError(f"{name}, at question {number:,}: the field {field!r} is blank.", "Mend it.")
        if (characters := characters + len(question)) > MAX_CHARACTERS:
            raise DragomanError(
                f"With a paragraph for each question, {name} has over {MAX_CHARACTERS:,} characters.",
                "Use a part of it.",
            )
        questions.append(question)
    if not questions:
        raise DragomanError(f"There are no questions in {name}.", "Check the path and the content.")
    paragraphs = counted(len({question.paragraph for question in questions}), "paragraph")
    unanswerable = sum(not question.answers for question in questions)
    note = f"They are questions about {paragraphs}{f', and {unanswerable:,} unanswerable' if unanswerable else ''}."
    targets = [question.answers[0] if question.answers else UNANSWERABLE for question in questions]
    return Corpus([*questions], targets, name, langs=options.langs, notes=(note,), lines=range(1, len(targets) + 1))


def paragraph_keys(questions: Sequence[Question]) -> list[str]:
    """What each question's paragraph is, whatever its case and spacing."""
    paragraphs = [question.paragraph for question in questions]
    keys = {paragraph: "".join(paragraph.casefold().split()) for paragraph in set(paragraphs)}
    return [keys[paragraph] for paragraph in paragraphs]


def choose_held_out(questions: Sequence[Question], wanted: int, seed: int) -> list[int]:
    """The questions of whole articles or, if those are too large, of whole paragraphs: `wanted` or a few more.

    A paragraph's questions share its facts and often their answers, so one in training would give away another.
    """
    paragraphs = paragraph_keys(questions)
    most = min(max(3 * wanted // 2, len(questions) // 5), len(questions) - 1)
    articles = [question.article or paragraph for question, paragraph in zip(questions, paragraphs, strict=True)]
    drawn = {paragraphs[index] for index in _draw_groups(articles, wanted, most, seed)}
    held = [index for index, paragraph in enumerate(paragraphs) if paragraph in drawn]  # under any title
    return held if wanted <= len(held) <= most else sorted(_draw_groups(paragraphs, wanted, most, seed))


def _draw_groups(keys: Sequence[str], wanted: int, most: int, seed: int) -> list[int]:
    groups = defaultdict(list)
    for index, key in enumerate(keys):
        groups[key].append(index)
    drawn: list[int] = []
    for group in random.Random(seed).sample(list(groups.values()), len(groups)):
        if len(drawn) < wanted and len(drawn) + len(group) <= most:
            drawn += group
    return drawn
