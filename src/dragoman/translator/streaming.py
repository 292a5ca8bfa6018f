"""Feeding the pipeline in windows: large enough to batch well, and small enough to bound memory."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain, count, repeat, takewhile

from dragoman.errors import DragomanError
from dragoman.text.passage import AnnotatedPassage, NextLine, Passage, plain
from dragoman.translator.pipeline import Pipeline
from dragoman.translator.results import Translation
from dragoman.translator.state import Unit
from dragoman.translator.warnings import notes_on, reported

LINES = 2000
CHARACTERS = 500_000
_MAX_NEXT_LINES = 100

_Line = tuple[str, int | None, str]  # a text, its number if it has one, and the typed start of its translation


def translate_texts(
    pipeline: Pipeline, batches: Iterable[list[str]], numbered: bool = True, prefixes: Iterable[str] = ()
) -> Iterator[Translation]:
    if pipeline.model.config.model.front_end == "whisper":
        from dragoman.translator.transcribing import Transcriber

        if any(prefixes):
            raise DragomanError("A transcript cannot be given a prefix.", "Leave it out.")
        yield from chain.from_iterable(map(Transcriber(pipeline.model, pipeline.options).run, batches))
        return
    numbers, typed = count(1) if numbered else repeat(None), chain(prefixes, repeat(""))
    for texts in batches:
        yield from _until_refused(pipeline, list(zip(texts, numbers, typed, strict=False)))


def translate_passages(
    pipeline: Pipeline, passages: Sequence[Passage], lines: bool, warn: Callable[[str], None]
) -> list[Passage]:
    """The `lines` of a text file have no markup, and are translated as any texts are."""
    batches, limit = windows(map(plain, passages)), pipeline.model.limit
    if lines:
        results = reported(translate_texts(pipeline, batches, numbered=False), warn, limit, numbered=False)
        return [_annotated([result.text], result) for result in results]
    if pipeline.options.verbatim:
        raise DragomanError("A document's markup must be protected, which --verbatim and --task other rule out.")
    targets: list[Passage] = []

    def translations() -> Iterator[Translation]:
        for end in accumulate(map(len, batches)):
            # The lines of a paragraph stay together, since a memory may hold it as a whole.
            rest = takewhile(lambda each: isinstance(each, NextLine), passages[end : end + _MAX_NEXT_LINES])
            window = passages[len(targets) : end + len(list(rest))]
            units = [Unit(passage, pipeline.options.details) for passage in window]
            for unit, result in zip(units, pipeline.run(units), strict=True):
                targets.append(target := _annotated(unit.target, result))
                target.ends_as_approved = unit.ends_as_approved
                yield result

    for _ in reported(translations(), warn, limit, numbered=False):
        pass
    return targets


def _annotated(target: Passage, result: Translation) -> AnnotatedPassage:
    return AnnotatedPassage(target, notes_on(result), result.match, result)


def _until_refused(pipeline: Pipeline, lines: list[_Line]) -> Iterator[Translation]:
    """Verbatim, the lines before a bad recording or a text that is too long are still answered. Halving finds it."""
    try:
        yield from _translate_window(pipeline, lines)
    except DragomanError:
        if len(lines) < 2 or not pipeline.options.verbatim:
            raise
        yield from _until_refused(pipeline, lines[: len(lines) // 2])
        yield from _until_refused(pipeline, lines[len(lines) // 2 :])


def _translate_window(pipeline: Pipeline, lines: list[_Line]) -> list[Translation]:
    options = pipeline.options
    if options.search.sample:  # a unit for each draw, of which the first has the details
        draws = options.search.n_best
        found = pipeline.run(
            [Unit(text, options.details and n == 0, line, prefix) for text, line, prefix in lines for n in range(draws)]
        )
        groups = (found[start : start + draws] for start in range(0, len(found), draws))
        return [replace(group[0], hypotheses=tuple(draw.hypotheses[0] for draw in group)) for group in groups]
    if options.verbatim:
        return pipeline.run([Unit(text, options.details, line, prefix) for text, line, prefix in lines])
    # A text that is repeated is checked once.
    units = {(text, prefix): Unit(text, options.details, None, prefix) for text, _, prefix in lines}
    known = dict(zip(units, pipeline.run(list(units.values())), strict=True))
    return [known[text, prefix] for text, _, prefix in lines]


def windows(lines: Iterable[str]) -> Iterator[list[str]]:
    """If reading fails, the lines before the fault still come out."""
    window: list[str] = []
    characters = 0
    try:
        for line in lines:
            window.append(line)
            characters += len(line)
            if _is_full(window, characters):
                yield window
                window, characters = [], 0
    except Exception:
        yield window
        raise
    if window:
        yield window


def live_windows(lines: Iterable[str]) -> Iterator[list[str]]:
    """Whatever has arrived, without waiting for more. A thread reads up to one window ahead."""
    changed, waiting = threading.Condition(), list[str]()
    ending: BaseException | None = None
    characters = 0

    def read() -> None:
        nonlocal ending, characters
        try:
            for line in lines:
                with changed:
                    waiting.append(line)
                    characters += len(line)
                    changed.notify()
                    while _is_full(waiting, characters) and not ending:
                        changed.wait()
                    if ending:
                        return
            raise StopIteration
        except BaseException as error:
            with changed:
                ending = error
                changed.notify()

    threading.Thread(target=read, daemon=True).start()
    try:
        while True:
            with changed:
                changed.wait_for(lambda: waiting or ending)
                window, waiting[:], characters = waiting.copy(), [], 0
                changed.notify()
            if window:
                yield window
            elif ending and not isinstance(ending, StopIteration):
                raise ending
            else:
                return
    finally:
        with changed:
            ending = StopIteration()
            changed.notify()


def _is_full(window: list[str], characters: int) -> bool:
    return len(window) >= LINES or characters >= CHARACTERS
