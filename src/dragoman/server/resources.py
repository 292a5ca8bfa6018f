"""The server's translation memories and glossaries: which of the files serve which pair of languages.

A file serves every pair that it holds, pivots too, and a store serves them all. SRC:TGT=FILE is for one pair alone.
"""

import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from dragoman.corpus.glossary import read_glossary
from dragoman.errors import DragomanError
from dragoman.formats.common.units import NoPairsError
from dragoman.server.errors import RequestError
from dragoman.server.models import Cascade, Models, Pair, languages_of, split_pair
from dragoman.server.translation import NO_MEMORIES, Glossaries, Memories, check_translates, glossaries_for
from dragoman.text.glossary import Glossary
from dragoman.text.languages import same_language
from dragoman.text.wording import some

if TYPE_CHECKING:
    from dragoman.memory import Memory

_NO_LANGUAGES = ("qaa", "qab")  # ISO 639 keeps these for private use. Only a file that names none seems to hold them
_KEPT_MEMORIES = 256
_LISTED = 30

_log = logging.getLogger("dragoman.server")


@dataclass(frozen=True)
class Resources:
    memories: "dict[Pair, Memory]" = field(default_factory=dict)
    terms: dict[Pair, list[tuple[str, str]]] = field(default_factory=dict)
    stores: "Memory | None" = None  # for every other pair of a multilingual model, which has too many to open each

    @property
    def opened(self) -> "list[Memory]":
        return [*self.memories.values(), *([self.stores] if self.stores else [])]

    @property
    def has_store(self) -> bool:
        return any(memory.is_writable for memory in self.opened)

    @property
    def notes(self) -> list[str]:
        """What whoever starts the server should know."""
        notes = [note for memory in self.opened for note in memory.notes]
        if self.opened and not self.has_store:
            notes.append("The memory is only read. To keep corrections, add a store, as in --memory corrections.db")
        return list(dict.fromkeys(notes))

    def memory(self, pair: Pair) -> "Memory | None":
        if pair in self.memories or not self.stores or pair[0] == pair[1]:
            return self.memories.get(pair)
        return self._stores_for(pair)

    @cached_property
    def _stores_for(self) -> "Callable[[Pair], Memory]":
        """Requests share a batch only if they have the very same memory."""
        assert self.stores
        return lru_cache(_KEPT_MEMORIES)(self.stores.stores_for)

    def memories_of(self, cascade: Cascade) -> Memories:
        if not cascade:
            return NO_MEMORIES
        whole = self.memory((cascade[0].source, cascade[-1].target)) if len(cascade) > 1 else None
        return Memories(tuple(self.memory((model.source, model.target)) for model in cascade), whole)

    def glossaries_of(self, models: Models) -> dict[Pair, Glossaries]:
        """Of the pairs that have terms. On a pivot, each model has its own pair's, below those of the whole."""
        cascades = {pair: models.cascade(*pair) for pair in self.terms}
        glossaries: dict[Pair, Glossaries] = {
            pair: (Glossary(terms),) for pair, terms in self.terms.items() if len(cascades[pair]) == 1
        }
        for pair, cascade in cascades.items():
            if len(cascade) > 1:
                glossaries[pair] = glossaries_for(cascade, self.terms[pair], own_glossaries(cascade, glossaries))
        return glossaries

    def remember(self, pair: Pair, source: str, target: str, origin: str) -> None:
        """This waits for the disk. A full or locked one is no fault of the client's, nor is its path theirs to know."""
        from dragoman.server.suggestions import entries_of

        memory = self.memory(pair)
        assert memory
        try:
            memory.add(entries_of(source, target, origin))
        except DragomanError as error:
            _log.error("A correction was not kept. %s", error)
            raise RequestError("The correction could not be kept.", "The server's log says why.", 503) from None

    def close(self) -> None:
        for memory in self.opened:
            memory.close()


def own_glossaries(cascade: Cascade, glossaries: dict[Pair, Glossaries]) -> Glossaries:
    """That of each model's own pair."""
    return tuple(glossaries.get((model.source, model.target), [None])[0] for model in cascade)


def load_resources(models: Models, memories: Sequence[str] = (), glossaries: Sequence[str] = ()) -> Resources:
    """The glossaries first, so that a fault in one leaves no new store behind."""
    try:
        terms = _read_terms(models, glossaries) if glossaries else {}
        by_pair, stores = _open_memories(models, memories) if memories else ({}, None)
        return Resources(by_pair, terms, stores)
    except DragomanError as error:
        if not any(option in error.advice for option in ("--encoding", "--columns")):  # which `serve` lacks
            raise
        raise DragomanError(
            error.cause,
            "Save it in UTF-8, with any columns headed by their languages. For a memory, `dragoman memory add` also "
            "reads other encodings and columns, into a store.",
        ) from None


def _read_terms(models: Models, arguments: Sequence[str]) -> dict[Pair, list[tuple[str, str]]]:
    """Of two files that have one term, the first counts."""
    terms: dict[Pair, list[tuple[str, str]]] = {}
    served = _few_pairs(models)
    usable = served and [pair for pair in served if _translates(models.cascade(*pair))]
    for path, pairs in _assign(models, usable or served, arguments, "--glossary", read_glossary):
        assert pairs  # only a store serves all
        read = {}
        for pair in pairs:
            check_translates(models.cascade(*pair), "use --glossary", "Leave that out.")
            try:
                read[pair] = read_glossary(path, languages_of(models.cascade(*pair)))
            except NoPairsError:
                if len(pairs) == 1:
                    raise
        if not read:
            raise _unused(path, models)
        for pair, own in read.items():
            terms.setdefault(pair, []).extend(own)
    return terms


def _open_memories(models: Models, arguments: Sequence[str]) -> "tuple[dict[Pair, Memory], Memory | None]":
    from dragoman.memory import is_store, open_memory

    def read(path: Path, langs: Pair) -> None:
        open_memory(path, langs).close()

    def serves_all(path: Path) -> bool:
        if not (is_store(path) and path.exists()):
            return is_store(path)
        with open_memory(path, _NO_LANGUAGES, create=True) as store:
            return not store.unnamed

    def holds(path: Path, langs: Pair) -> bool:
        with suppress(NoPairsError), open_memory(path, langs, create=True):
            return True
        return False

    assigned, memories = _assign(models, _few_pairs(models), arguments, "--memory", read, serves_all), {}
    for pair in dict.fromkeys(pair for _, pairs in assigned for pair in pairs or ()):
        files = [(path, pairs) for path, pairs in assigned if pairs is None or pair in pairs]
        langs = languages_of(models.cascade(*pair))
        try:
            if files:
                memories[pair] = open_memory([path for path, _ in files], langs, create=True)
        except NoPairsError:  # a file may have both languages, but never in one unit
            if paths := [path for path, pairs in files if pairs == [pair] or holds(path, langs)]:
                memories[pair] = open_memory(paths, langs, create=True)
    used = {path.resolve() for memory in memories.values() for path in memory.paths}
    if unused := [path for path, pairs in assigned if pairs is not None and path.resolve() not in used]:
        raise _unused(unused[0], models)
    stores = [path for path, pairs in assigned if pairs is None]
    return memories, open_memory(stores, _NO_LANGUAGES, create=True) if stores else None


def _few_pairs(models: Models) -> list[Pair] | None:
    """All that are served, or None if a multilingual model makes them too many to list."""
    return None if models.multilingual else list(models.pairs())


def _assign(
    models: Models,
    served: list[Pair] | None,
    arguments: Sequence[str],
    option: str,
    read: Callable[[Path, Pair], object],
    serves_all: Callable[[Path], bool] = lambda path: False,
) -> list[tuple[Path, list[Pair] | None]]:
    """Each file, with the pairs that it may hold. None stands for all, as in `served`."""
    assigned: list[tuple[Path, list[Pair] | None]] = []
    pairs: list[Pair] | None
    for argument in arguments:
        named, path = split_pair(argument)
        if named:
            pairs = [_named_pair(models, named, f"{option} {argument}")]
        elif (served and len(served) == 1) or serves_all(path):
            pairs = served
        elif not (pairs := _among(models, served, _languages_in(path, read, option))):
            raise _unused(path, models)
        assigned.append((path, pairs))
    return assigned


def _named_pair(models: Models, named: Pair, where: str) -> Pair:
    with suppress(RequestError):
        if models.translates(*(pair := models.named_pair(*named))):
            return pair
    raise DragomanError(f"{where} names a pair that is not served.", f"These are: {_listed(models)}.")


def _languages_in(path: Path, read: Callable[[Path, Pair], object], option: str) -> Iterable[str]:
    try:
        read(path, _NO_LANGUAGES)
    except NoPairsError as error:
        if not error.langs:
            raise
        return error.langs
    raise DragomanError(
        f"{path} does not name its languages, and several pairs are served.",
        f"Say which one it is for, as in {option} SRC:TGT={path}",
    )


def _among(models: Models, served: list[Pair] | None, languages: Iterable[str]) -> list[Pair]:
    codes = [code for code in models.codes if any(same_language(code, tag) for tag in languages)]
    pairs = [(source, target) for source, target in product(codes, codes) if models.translates(source, target)]
    return [pair for pair in pairs if served is None or pair in served]


def _translates(cascade: Cascade) -> bool:
    return all(model.translator.config.task == "translation" for model in cascade)


def _unused(path: Path, models: Models) -> DragomanError:
    return DragomanError(f"{path} has nothing for a pair that is served: {_listed(models)}.", "Check its languages.")


def _listed(models: Models) -> str:
    return some([":".join(pair) for pair in models.pairs()], _LISTED)
