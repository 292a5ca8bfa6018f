"""The languages that a document names, held against the model's, and the direction of its text."""

import re
from typing import Literal

from dragoman.formats.common.document import File, ForeignFileError
from dragoman.text.languages import known_tag, same_language
from dragoman.text.lines import harmless

Side = Literal["source", "target"]

RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010d00-\U00010d3f\U0001e900-\U0001e95f]")


class OtherLanguageError(ForeignFileError):
    """A folder may hold a catalogue for each language, of which only one is for this model."""


def model_language(file: File, side: Side) -> str | None:
    """Its tag, unless the model has no languages or calls them by names of its own."""
    if not file.langs:
        return None
    source, target = file.langs
    return known_tag(source if side == "source" else target)


def check_language(file: File, side: Side, label: str, field: str) -> None:
    """Warn before a file for one language is filled with another. `field` is where the file names it."""
    if file.states:
        file.states(side, label)
    ours, theirs = model_language(file, side), known_tag(label)
    if ours and theirs and not same_language(ours, theirs):
        # Some templates name their source's language as the target's.
        if file.in_folder and not same_language(theirs, model_language(file, "source") or ours):
            raise OtherLanguageError(f"{file.name} is for another language than {ours}.")
        file.warn(
            f"The {field} of {file.name} is {harmless(label.strip(), 40)}, but the model translates "
            f"{'from' if side == 'source' else 'into'} {ours}. Check that this is the right model."
        )


def runs_right_to_left(text: str) -> bool:
    letters = len(RIGHT_TO_LEFT.findall(text))
    return letters > 0 and 3 * letters > sum(map(str.isalpha, text))  # such text often has names in Latin letters
