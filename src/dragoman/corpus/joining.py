"""Joining corpora: one from the files of a folder, or from the sheets of a workbook."""

import dataclasses
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, chain

from dragoman.corpus.corpus import Corpus
from dragoman.corpus.languages import common_tag, in_other_languages, variety_notes
from dragoman.corpus.progress import Meter
from dragoman.corpus.spool import Spool, select
from dragoman.errors import DragomanError
from dragoman.formats.common.limits import check_corpus_size
from dragoman.formats.common.units import NoPairsError
from dragoman.text.languages import language_of
from dragoman.text.lines import harmless
from dragoman.text.wording import counted, listed, some

_MAX_NOTES = 10


class CorpusJoiner:
    """Keeps the parts that are in the same two languages, each in the same direction, and accounts for the rest."""

    def __init__(self, name: str, noun: str, langs: tuple[str, str] | None) -> None:
        self._name, self._noun, self._langs = name, noun, langs
        self._kept: dict[str, Corpus] = {}  # without their texts
        self._sources, self._targets = Spool(Meter(f"Joining {name}", "pairs")), Spool()
        self._rows: dict[str, range] = {}  # of each part, among those
        self._reversed: set[str] = set()
        self._refusals: dict[str, NoPairsError] = {}
        self._used: tuple[set[str], set[str]] = (set(), set())
        self._pairs = self._characters = 0

    @contextmanager
    def reading(self, label: str) -> Iterator[None]:
        try:
            yield
        except NoPairsError as error:
            self._refusals[label] = error.with_traceback(None)  # which would keep the part's text alive
            error.__context__ = None

    def add(self, label: str, part: Corpus) -> None:
        if self._langs is None:
            part = self._turned(label, part)
        elif in_other_languages(part.named, self._langs):
            found = " and ".join(filter(None, part.named))
            raise NoPairsError(f"{part.name} is in {found}.", "Check --langs.", filter(None, part.named))
        for used, tag in zip(self._used, part.named, strict=True):
            used.update(filter(None, [tag]))
        self._kept[label] = dataclasses.replace(part, sources=[], targets=[])
        self._rows[label] = range(self._pairs, self._pairs + len(part))
        self._sources.extend(part.sources)
        self._targets.extend(part.targets)
        self._pairs += len(part)
        self._characters += sum(map(len, part.sources)) + sum(map(len, part.targets))
        check_corpus_size(self._pairs, self._characters, self._name)

    def finish(self, notes: Sequence[str]) -> Corpus:
        self._drop_doubtful()
        if not self._kept:
            raise self._nothing(notes)
        parts = self._kept.values()
        named = common_tag(self._used[0]), common_tag(self._used[1])
        langs = self._langs or (named if all(named) else None)
        dropped: dict[str, array[int]] = defaultdict(lambda: array("I"))
        places = defaultdict(list)
        for label, part in self._kept.items():
            for reason, numbers in part.dropped.items():
                dropped[reason].extend(numbers)
                places[reason].append(f"{label} ({listed(numbers, 3)})")
        sources, targets = self._sources.finish(), self._targets.finish()
        if len(self._kept) < len(self._rows):
            sources, targets = select((sources, targets), chain.from_iterable(map(self._rows.__getitem__, self._kept)))
        return Corpus(
            sources,
            targets,
            self._name,
            dict(dropped),
            langs,
            (*self._account(), *variety_notes(langs or (), self._used), *notes, *self._notes_of_parts()),
            array("I", (line for part in parts for line in part.lines)),
            named,
            "row" if all(part.noun == "row" for part in parts) else "unit",
            {reason: some(where, 3) for reason, where in places.items()},
            {label: label in self._reversed for label in self._kept},
            list(accumulate((len(self._rows[label]) for label in self._kept), initial=0))[:-1],
        )

    def _turned(self, label: str, part: Corpus) -> Corpus:
        """In the direction of the parts before it, whose languages it must share."""
        known = [common_tag(tags) for tags in self._used]
        forward, backward = _agreement(known, part.named), _agreement(known, part.named[::-1])
        if forward >= max(backward, 0):
            return part
        if backward > 0:
            self._reversed.add(label)
            return dataclasses.replace(part, sources=part.targets, targets=part.sources, named=part.named[::-1])
        other = next(name for name, kept in self._kept.items() if any(kept.named))
        raise DragomanError(
            f"The {self._noun}s of {self._name} are not all in the same two languages: {harmless(other)} is in "
            f"{' and '.join(filter(None, known))}, and {harmless(label)} in {' and '.join(filter(None, part.named))}.",
            "Choose the source's and the target's with --langs.",
        )

    def _drop_doubtful(self) -> None:
        """Among catalogues in many languages, one that does not name its own could be in any."""
        wanted = set(map(language_of, self._langs or ()))
        if wanted and any(language_of(tag) not in wanted for error in self._refusals.values() for tag in error.langs):
            for label, part in list(self._kept.items()):
                if part.noun == "unit" and not all(part.named):
                    del self._kept[label]
                    self._refusals[label] = NoPairsError(f"{part.name} does not name both its languages.")

    def _account(self) -> Iterator[str]:
        yield f"Joined {counted(len(self._kept), self._noun)}: {some(list(self._kept))}."
        unnamed = [label for label, part in self._kept.items() if not any(part.named)]
        if unnamed and (self._langs or any(self._used)):
            yield f"No languages are named in {some(unnamed)}, so the first side is taken for the source."
        if self._refusals:
            without = f"without pairs from {' to '.join(self._langs)}" if self._langs else "without pairs"
            yield f"Skipped {counted(len(self._refusals), self._noun)} {without}: {some(list(self._refusals))}."

    def _notes_of_parts(self) -> list[str]:
        labels = defaultdict(list)
        for label, part in self._kept.items():
            for note in part.notes:
                labels[note].append(label)
        notes = [f"{some(where, 2)}: {note}" for note, where in labels.items()]
        more = [f"And {counted(len(notes) - _MAX_NOTES, 'more note')} like these."] if len(notes) > _MAX_NOTES else []
        return notes[:_MAX_NOTES] + more

    def _nothing(self, notes: Sequence[str]) -> NoPairsError:
        errors = self._refusals.values()
        tags = sorted({tag for error in errors for tag in error.langs})
        between = f" from {' to '.join(self._langs)}" if self._langs else ""
        has = [f"Its {self._noun}s have {some(tags, 30)}."] if tags and self._langs else []
        first = next(iter(errors))
        cause = " ".join([f"There are no pairs{between} in {self._name}.", *has, *notes, first.cause])
        return NoPairsError(cause, first.advice, tags, any(error.assumed for error in errors))


def _agreement(first: Sequence[str], second: Sequence[str]) -> int:
    """How many sides are named alike, or -1 if any differs in language. The very same tag counts twice."""
    both = [(a, b) for a, b in zip(first, second, strict=True) if a and b]
    return sum(2 if a == b else 1 for a, b in both) if all(language_of(a) == language_of(b) for a, b in both) else -1
