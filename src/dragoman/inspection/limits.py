"""What one page can hold."""

import unicodedata
from numbers import Integral

from dragoman.errors import DragomanError
from dragoman.text.vocabulary import Vocabulary
from dragoman.translator.pieces import encode

MOST_TOKENS = 200  # of the sentence, not counting EOS
WIDEST_BEAM = 32
LARGEST_ATTENTION = 100_000_000  # bytes of the page


def check_sentence(text: object, tokenizer: Vocabulary) -> str:
    """The sentence as the model sees it."""
    if not isinstance(text, str):
        raise DragomanError(f"The text is {type(text).__name__}, not str: {text!r:.40}. Give one sentence.")
    if not text.strip():
        raise DragomanError("The text is blank. Give a sentence, or leave it out to see the model alone.")
    line = text.strip("\r\n")
    if "\n" in line:
        raise DragomanError("The text has several lines, and a page shows one sentence. Inspect them one at a time.")
    ids = encode(line, tokenizer)
    if ids is None or len(ids) - 1 > MOST_TOKENS:
        length = f"{len(ids) - 1:,} tokens" if ids else f"{len(line):,} characters"
        raise DragomanError(f"The text has {length}, and a page shows up to {MOST_TOKENS} tokens. Give a shorter one.")
    return unicodedata.normalize("NFC", line)


def check_beam(beam: object) -> None:
    if not (isinstance(beam, Integral) and 1 <= int(beam) <= WIDEST_BEAM):
        raise DragomanError(f"For a page, --beam must be a whole number from 1 to {WIDEST_BEAM}, not {beam!r}.")


def check_size(size: int) -> None:
    if size > LARGEST_ATTENTION:
        raise DragomanError(
            f"This model's attention over the sentence and its translation would take {size / 1e6:,.0f} MB, "
            f"and a page holds {LARGEST_ATTENTION / 1e6:,.0f} MB. Give a shorter sentence."
        )
