"""A parallel corpus: sentence pairs, with an account of how they were read."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import cast

from dragoman.audio.recordings import Recording, are_recordings
from dragoman.corpus.spool import DiskTexts, Texts, select
from dragoman.errors import DragomanError
from dragoman.text.lines import harmless
from dragoman.text.questions import Question
from dragoman.text.wording import counted, listed, some


@dataclass(frozen=True)
class Corpus:
    """Aligned sources and targets. `dropped` maps each reason to the numbers of the lines that it cost."""

    sources: Texts = field(repr=False)
    targets: Texts = field(repr=False)
    name: str = "the corpus"
    dropped: Mapping[str, Sequence[int]] = field(default_factory=dict, repr=False)
    langs: tuple[str, str] | None = None
    notes: tuple[str, ...] = ()
    lines: Sequence[int] = field(default=(), repr=False, compare=False)  # of each pair, in the file
    named: tuple[str, str] = field(default=("", ""), repr=False, compare=False)  # what the file calls each language
    noun: str = field(default="row", repr=False, compare=False)  # for one of the dropped
    places: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)  # of those, in several files
    turned: Mapping[str, bool] = field(default_factory=dict, repr=False, compare=False)  # for each of those files
    starts: Sequence[int] = field(default=(), repr=False, compare=False)  # the first row of each of them

    def __post_init__(self) -> None:
        if len(self.sources) != len(self.targets):
            raise DragomanError(
                f"{self.name} has {len(self.sources):,} sources but {len(self.targets):,} targets.",
                "Give each source one target.",
            )

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def stride(self) -> int:
        """Pairs so far apart are enough for an estimate."""
        return len(self) // 20_000 + 1

    @property
    def recordings(self) -> list[Recording]:
        """The sources of a speech corpus, and otherwise none."""
        return cast(list[Recording], self.sources) if are_recordings(self.sources) else []

    @property
    def questions(self) -> list[Question]:
        """The sources of a reading comprehension corpus, and otherwise none."""
        return cast(list[Question], self.sources) if self.sources and isinstance(self.sources[0], Question) else []

    @property
    def pairs_in_memory(self) -> int:
        """All the pairs or, of a corpus that is on disk, the most that a part can have and not be."""
        return min(side.fits if isinstance(side, DiskTexts) else len(side) for side in (self.sources, self.targets))

    @property
    def on_disk(self) -> bool:
        return isinstance(self.sources, DiskTexts) or isinstance(self.targets, DiskTexts)

    def part(self, indices: Iterable[int], name: str | None = None) -> "Corpus":
        """These pairs, without the account of the whole."""
        sources, targets = select((self.sources, self.targets), indices)
        return Corpus(sources, targets, name or self.name, langs=self.langs)

    def where(self, rows: Sequence[int]) -> str:
        """These pairs' lines, as in "lines 3, 8 and 40 more", and their files if there are several. The rows rise."""
        if not self.starts:
            return listed([self.lines[row] if self.lines else row + 1 for row in rows])
        labels, files = list(self.turned), groupby(rows, partial(bisect_right, self.starts))
        return some([f"{labels[n - 1]} ({listed([self.lines[row] for row in own], 3)})" for n, own in files], 3)

    def summary(self) -> str:
        """What was read, and what was dropped and why, as lines of plain text."""
        direction = f" ({self.langs[0]} to {self.langs[1]})" if self.langs else ""
        lines = [f"Read {counted(len(self), 'pair')} from {self.name}{direction}.", *self.notes]
        if self.sources:  # the quickest way to see a wrong column, direction or encoding
            lines.append(f"The first pair: {harmless(self.sources[0], 50)}  →  {harmless(self.targets[0], 50)}")
        for reason, numbers in self.dropped.items():
            place = self.places.get(reason) or listed(numbers)
            lines.append(f"Dropped {counted(len(numbers), self.noun)} {reason}: {place}.")
        return "\n".join(lines)
