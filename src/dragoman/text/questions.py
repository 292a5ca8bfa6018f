"""Reading comprehension: a question about a paragraph, as the one text that a model reads."""

from collections.abc import Sequence

UNANSWERABLE = "unanswerable"
"""What a model writes where the paragraph has no answer. It is Flan's word."""


class Question(str):
    """The paragraph, a space and the question, so that it can stand wherever a source text does.

    Flan-T5 needs no instruction for this, and answers far better with the question last than with it first.
    `answers` are the gold ones, of which an unanswerable question has none. `article` is blank if it is not known.
    """

    paragraph: str
    question: str
    answers: tuple[str, ...]
    article: str

    def __new__(cls, paragraph: str, question: str = "", answers: Sequence[str] = (), article: str = "") -> "Question":
        self = super().__new__(cls, f"{paragraph} {question}".strip())
        self.paragraph, self.question, self.answers, self.article = paragraph, question, tuple(answers), article
        return self


def is_abstention(output: str) -> bool:
    return output.strip(' ."').lower() in ("", UNANSWERABLE)
