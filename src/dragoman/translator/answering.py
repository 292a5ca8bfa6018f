"""Question answering, with a sliding window over a paragraph that is longer than the model reads."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, islice
from typing import TYPE_CHECKING

from dragoman.errors import DragomanError
from dragoman.storage.folder import ModelConfig
from dragoman.text.lines import harmless, pieces_of
from dragoman.text.questions import Question, is_abstention
from dragoman.translator.results import Translation
from dragoman.translator.state import Model

if TYPE_CHECKING:
    from dragoman.translator.translator import Translator

BEAM = 1
"""Flan-T5 answers better by greedy search than with a beam."""

MAX_PARAGRAPH = 1_000_000  # characters

_OVERLAP = 0.25  # of a window, so that an answer at its edge stands well inside the next


def check_reader(config: ModelConfig) -> None:
    if config.model.sample_rate:
        raise DragomanError("This model hears speech, and cannot answer questions about a text.")
    if config.task == "translation":
        raise DragomanError(
            "This model is a translator, and would take a paragraph and its question sentence by sentence.",
            "To answer questions, import or train a model with --task other.",
        )


def answer_questions(translator: "Translator", questions: Sequence[Question], beam: int) -> Iterator[Translation]:
    """Every window has the whole question. The likeliest answer wins; a window with none does not count."""
    check_reader(translator.config)
    windows = [list(_windows(question, translator._model)) for question in questions]
    results = translator.quiet().stream(chain.from_iterable(windows), beam=beam)
    for question, own in zip(questions, windows, strict=True):
        found = (result.hypotheses[0] for result in islice(results, len(own)))
        best = max(found, key=lambda each: (not is_abstention(each.text), each.log_probability))
        yield Translation(question, (best,), split=len(own) > 1)


def _windows(question: Question, model: Model) -> Iterator[Question]:
    """Runs of sentences, which overlap."""
    paragraph, tokenizer = question.paragraph, model.tokenizer

    def fits(text: str) -> bool:
        return model.source_kind.fits(text, tokenizer, model.limit)

    if fits(question):
        yield question
        return
    quoted = f'"{harmless(question.question, 60)}"'
    if len(paragraph) > MAX_PARAGRAPH:
        raise DragomanError(f"The paragraph of {quoted} has over {MAX_PARAGRAPH:,} characters.", "Divide it.")
    no_room = DragomanError(
        f"The question {quoted} leaves no room for its paragraph in the {model.limit:,} tokens that this model reads.",
        "Shorten it.",
    )
    if len(paragraph) < 2 or not fits(question.question):
        raise no_room
    spans = pieces_of(paragraph, 0, len(paragraph))
    sizes = [len(ids) for ids in tokenizer.encode_targets([paragraph[start:end] for start, end in spans])]
    room = model.limit - 1 - len(tokenizer.encode([question.question])[0])
    first = last = 0
    while last < len(spans):
        last = first + max(1, _count_within(sizes[first : first + room], room))
        # Sentences may take a few more tokens together than apart.
        while not fits(window := Question(paragraph[spans[first][0] : spans[last - 1][1]], question.question)):
            if (last := last - 1) == first:
                raise no_room
        yield window
        first = last - _count_within(sizes[last - 1 : first : -1], _OVERLAP * room)


def _count_within(sizes: Sequence[int], room: float) -> int:
    return sum(total <= room for total in accumulate(sizes))
