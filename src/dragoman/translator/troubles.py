"""Telling the user which translations need a look, without flooding them."""

from collections.abc import Callable, Iterable, Iterator

from dragoman.text.lines import harmless
from dragoman.translator.results import Translation

_MOST = 10
_TROUBLES = {
    "number_changed": "has a number that its translation lacks",
    "loop_stopped": "made the model repeat itself, and the repeats were cut",
    "untranslated": "has a sentence for which the model wrote nothing, and which stands as it was",
    "length_cap": "reached the length cap, so its translation may be cut short or repeat itself",
}


def notes_for(warnings: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"The source {_TROUBLES[warning]}." for warning in warnings)


def place_of(text: str, number: int | None) -> str:
    """A document's passages have no numbers, so a message quotes them."""
    return f"Line {number}" if number else f'"{harmless(text.strip(), 40)}"'


def warned(
    results: Iterable[Translation], warn: Callable[[str], None], limit: int, numbered: bool = True
) -> Iterator[Translation]:
    count = 0
    for number, result in enumerate(results, 1):
        if result.split or result.hypotheses[0].warnings:
            troubles = [f"is longer than {limit} tokens, so it was translated in pieces"] * result.split
            where = place_of(result.source, number if numbered else None)
            for trouble in (*troubles, *map(_TROUBLES.__getitem__, result.hypotheses[0].warnings)):
                if (count := count + 1) <= _MOST:
                    warn(f"{where} {trouble}.")
        yield result
    if count > _MOST:
        warn(f"{count - _MOST} more warnings like these were left out.")
