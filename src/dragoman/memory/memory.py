"""A translation memory for one language pair, over any number of stores and corpora."""

import bisect
import dataclasses
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import accumulate
from pathlib import Path
from typing import Self, TypeVar

from dragoman.corpus.approved import ApprovedFile, corpora_among, read_approved
from dragoman.corpus.options import ReadOptions, parse_columns, parse_langs, parse_path
from dragoman.errors import DragomanError
from dragoman.memory.adding import add_entries
from dragoman.memory.database import is_store
from dragoman.memory.entries import Entry, Match, microseconds
from dragoman.memory.index import Source, build_blocks, source_of
from dragoman.memory.languages import UNNAMED, Langs, directions, lacking, only_pair
from dragoman.memory.matching import Matcher, Section
from dragoman.memory.store import Store
from dragoman.text.languages import normalize_tag
from dragoman.text.passage import plain

PathLike = str | os.PathLike[str]
T = TypeVar("T")

_BATCH = 64  # texts, between two batches of which other threads and processes get their turn


class Memory:
    """Any thread may use it. `notes` are what a person should know of how it was read."""

    def __init__(self, sections: Sequence[Section] = (), stores: Sequence[tuple[Store, Langs]] = ()) -> None:
        self._sections, self._stores, self._lock = list(sections), list(stores), threading.Lock()
        self.langs: Langs = UNNAMED
        self.paths: tuple[Path, ...] = ()
        self.notes: tuple[str, ...] = ()
        self.unnamed: tuple[Path, ...] = ()
        """Those of the paths that do not say which languages they are in."""

    @classmethod
    def of(cls, entries: Iterable[Entry], langs: Sequence[str] | None = None) -> "Memory":
        """One that is in no file. Of entries with one source and one date, the last wins."""
        memory = cls()
        memory.langs = _tags(langs) or UNNAMED
        return memory.extended(entries)

    def extended(self, entries: Iterable[Entry]) -> "Memory":
        """This memory, and entries that win over all of it and are stored nowhere."""
        held = list(entries)
        section = Section(self.langs, held.__getitem__, 1 + max((each.rank for each in self._sections), default=0))
        section.blocks += build_blocks(
            source_of(unit, microseconds(entry.date) if entry.date else 0, plain(entry.source), self.langs[0])
            for unit, entry in enumerate(held)
        )
        memory = Memory([*self._sections, section], self._stores)
        memory._lock, memory.langs, memory.paths, memory.unnamed = self._lock, self.langs, self.paths, self.unnamed
        return memory

    def stores_for(self, langs: Langs) -> "Memory":
        """Its stores, which stay shared and open, for another two languages."""
        memory = Memory([], [(store, langs) for store, _ in self._stores])
        memory._lock, memory.langs, memory.paths = self._lock, langs, self.paths
        return memory

    @property
    def is_writable(self) -> bool:
        return any(store.is_writable for store, _ in self._stores)

    def exact(self, texts: Sequence[str]) -> list[list[Entry]]:
        """For each text, the wordings of the identical source, and then the sources with other numbers or
        placeholders, each in its winning wording. In both, the newest comes first."""
        return self._look_up(texts, Matcher.exact)

    def similar(self, texts: Sequence[str], count: int, cutoff: float) -> list[list[Match]]:
        """For each text, the `count` most similar sources that reach the cutoff, each in its winning wording."""
        return self._look_up(texts, lambda matcher, some: matcher.similar(some, max(count, 0), cutoff))

    def add(self, entries: Iterable[Entry]) -> None:
        """To the first store that may be written. They are on its disk when this returns."""
        if not self._stores:
            raise DragomanError(
                "This memory is not a store, and so is never written to.", "Make one with `dragoman memory add`."
            )
        store, langs = next((each for each in self._stores if each[0].is_writable), self._stores[0])
        entries = list(entries)
        has_others = bool(self._sections) or len(self._stores) > 1
        add_entries(store, _resolved(store, langs), entries, has_others and any(map(self._is_overruled, entries)))

    def close(self) -> None:
        for store, _ in self._stores:
            store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _is_overruled(self, entry: Entry) -> bool:
        """It may win within its store, and yet lose to another of the files."""
        [found] = self.exact([plain(entry.source)])
        return bool(found) and plain(found[0].target) != plain(entry.target)

    def _look_up(self, texts: Sequence[str], find: Callable[[Matcher, Sequence[str]], list[T]]) -> list[T]:
        found: list[T] = []
        for start in range(0, len(texts), _BATCH):
            with self._lock, ExitStack() as stack:
                sections = list(self._sections)
                for store, langs in self._stores:
                    sections += stack.enter_context(store.reading(_resolved(store, langs)))
                found += find(Matcher(sections), texts[start : start + _BATCH])
        return found


def open_memory(
    paths: PathLike | Iterable[PathLike],
    langs: Sequence[str] | None = None,
    *,
    create: bool = False,
    encoding: str | None = None,
    columns: str | Sequence[int | str] | None = None,
) -> Memory:
    """Open stores, and read any corpora that `train` does.

    With `create`, a missing path that ends in .db or .sqlite becomes a store, and a store need not have these
    languages yet. Without `langs`, the files must all be in the same two.
    """
    listed = map(parse_path, [paths] if isinstance(paths, str) or not isinstance(paths, Iterable) else paths)
    given = list({os.path.realpath(path): path for path in listed}.values())
    options = ReadOptions(parse_columns(columns), parse_langs(langs), encoding=encoding)
    stored = list(filter(is_store, given))
    files, notes, unnamed = list[ApprovedFile](), list[str](), list[Path]()
    for path, target in corpora_among([path for path in given if path not in stored]):
        approved = read_approved(path, target, options)
        files += approved.files
        # What stood for a language, and which of a folder's files were passed over. The rest is for `memory add`.
        notes += [f"{path}: {note}" for note in approved.corpus.notes if note.startswith(("Took ", "Skipped "))]
        unnamed += [] if target or all(approved.corpus.named) else [path]
        options = dataclasses.replace(options, langs=options.langs or approved.corpus.langs)
    wanted, stores = _tags(options.langs) or UNNAMED, []
    for path in stored:  # last, so that none is made for a command that fails
        stores.append(store := Store(path, create))
        pairs = store.pairs()
        wanted = only_pair(pairs, path) if wanted == UNNAMED else wanted
        if pairs and not create and not directions(pairs, wanted):
            raise lacking(wanted, pairs, path)
        unnamed += [path] if UNNAMED in pairs.values() else []
    memory = Memory([_section(files, wanted)] if files else [], [(store, wanted) for store in stores])
    memory.langs, memory.paths, memory.notes, memory.unnamed = wanted, tuple(given), tuple(notes), tuple(unnamed)
    return memory


def _tags(langs: Sequence[str] | None) -> Langs | None:
    pair = parse_langs(langs)
    return pair and (normalize_tag(pair[0]), normalize_tag(pair[1]))


def _resolved(store: Store, langs: Langs) -> Langs:
    """For a model without languages, those that the store was first given, be that after it was opened."""
    return next(iter(store.pairs().values()), UNNAMED) if langs == UNNAMED else langs


def _section(files: Sequence[ApprovedFile], langs: Langs) -> Section:
    starts, now = list(accumulate(map(len, files), initial=0)), microseconds(datetime.now(UTC))

    def fetch(unit: int) -> Entry:
        number = bisect.bisect_right(starts, unit) - 1
        source, target, stamp, origin, context = files[number][unit - starts[number]]
        return Entry(source, target, stamp.date, origin, context=context)

    def sources() -> Iterator[Source]:
        newest = 0  # a unit without a date of its own wins over the files before it, but not over a later correction
        for start, file in zip(starts, files, strict=False):
            saved, floor = file.path.stat().st_mtime_ns // 1000, newest
            for unit, (text, (stated, _, is_files, _)) in enumerate(file.stamped_sources(), start):
                date = microseconds(stated) if stated else 0
                date = saved if date > now else date  # a wrong clock's, which would defeat every correction
                newest = max(newest, date)
                yield source_of(unit, date if stated and not is_files else max(date, floor), text, langs[0])

    section = Section(langs, fetch)
    section.blocks += build_blocks(sources())
    return section
