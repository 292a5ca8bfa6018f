"""Warnings: what a person should check in a translation, and telling them without a flood."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from dragoman.text.lines import harmless
from dragoman.translator.results import Hypothesis, Transcript, Translation

_MAX_LINES, _MAX_PASSAGES = 10, 100  # that are told in full. --json has the others, but only for lines
_MAX_WORDS = 5
_SPLIT = "A sentence is too long for the model, so it was translated in pieces."
_NOTES = {
    "number_changed": "A number is not as in the source",
    "number_separator": "A number has the source's separator, with which it reads as another in this language",
    "placeholder_order": "Placeholders were put back in the order that the program needs, so check their places",
    "identifier_changed": "An identifier or an abbreviation is not as in the source",
    "brackets_changed": "The brackets are not as in the source",
    "letter_missing": "The model could not write a letter, so check the spelling",
    "word_omitted": "A word of the source seems to be left out",
    "word_invented": "A word is not in the source, and is rare or missing in the model's training text",
    "match_followed": "The translation follows a near match throughout, though only the match's source has",
    "loop_stopped": "The model repeated itself, and the repeats were cut",
    "untranslated": "A sentence stands as it was, since the model gave no translation that can be used",
    "term_uninflected": "A term stands as the glossary lists it, though the source inflects it, so check its form",
    "match_number": "A number was changed in an approved translation, so check its form and the words around it",
    "match_placeholders": "The approved translation has other placeholders than this source, so check them",
    "match_sentence": "This was cut from an approved paragraph by its place there, so check that it is the right one",
    "match_context": "The approved translation may be meant for another context",
    "no_speech": "No speech was found in the recording",
    "speech_unclear": "The model is unsure of what is said",
    "language_unsure": "The model is unsure of the language, which --langs can tell it. It chose",
    "length_cap": "The translation reached the length cap, so it may be cut short or repeat itself",
}


class QAWarning(NamedTuple):
    kind: str
    words: Sequence[str] = ()  # that it is about

    @property
    def note(self) -> str:
        words = ", ".join(harmless(word, 40) for word in list(dict.fromkeys(self.words))[:_MAX_WORDS])
        return f"{_NOTES[self.kind]}: {words}." if words else f"{_NOTES[self.kind]}."


def notes_on(result: Translation, hypothesis: Hypothesis | None = None) -> tuple[str, ...]:
    """All that a person should know of one of its hypotheses: by default the best."""
    notes = (hypothesis or result.hypotheses[0]).notes
    return (*notes, _SPLIT) if result.split else notes


def place_of(text: str, number: int | None) -> str:
    """A document's passages have no numbers, so a message quotes them."""
    return f"Line {number}" if number else f'"{harmless(text.strip(), 40)}"'


def reported(
    results: Iterable[Translation], warn: Callable[[str], None], limit: int, numbered: bool = True
) -> Iterator[Translation]:
    """The same results. `warn` is told of their warnings as they pass: the first few in full, and then a count."""
    room, unreported, kinds = _MAX_LINES if numbered else _MAX_PASSAGES, 0, Counter[str]()
    for number, result in enumerate(results, 1):
        best = result.hypotheses[0]
        if (result.split or best.notes) and room > 0:
            room -= len(best.notes) or 1
            where = place_of(result.source, number if numbered else None)
            if isinstance(result, Transcript):
                where = harmless(result.source.strip(), 300)
            if result.split:
                warn(f"{where} is longer than {limit} tokens, so it was translated in pieces.")
            for note in best.notes:
                warn(f"{where}: {note}")
        elif result.split or best.notes:
            unreported += 1
            kinds.update(["split", *best.warnings] if result.split else best.warnings)
        yield result
    if unreported:
        counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
        what = f"{unreported:,} more {'line' if numbered else 'passage'}{' has' if unreported == 1 else 's have'}"
        warn(f"{what} warnings ({counts}).{' --json shows them all.' if numbered else ''}")
