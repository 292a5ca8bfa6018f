"""The direction that the user's files state, for a multilingual model that was given no --langs."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from dragoman.corpus import Corpus
from dragoman.errors import DragomanError
from dragoman.formats import open_document, parse_format
from dragoman.storage.folder import ModelConfig
from dragoman.text.languages import normalize_tag, same_language
from dragoman.text.wording import some
from dragoman.translator.directions import Langs, check_direction, in_direction
from dragoman.translator.documents import format_by_name, read_file

if TYPE_CHECKING:
    from dragoman.memory import Memory

_STATING = ("xliff", "po")  # the formats that name the language which they are to be filled with


def of_documents(paths: Iterable[Path], format: str | None, encoding: str | None, config: ModelConfig) -> Langs | None:
    """What these files, and those in these folders, agree on. The model's own direction fills in a missing source.

    That direction stands if they disagree or if some say nothing. Without one, the user must then choose.
    """
    stated: dict[str, dict[str, None]] = {"source": {}, "target": {}}

    def note(side: str, label: str) -> None:
        if tag := normalize_tag(label):
            stated[side][tag] = None

    for path in chain.from_iterable([given, *sorted(given.rglob("*"))] for given in paths):
        with suppress(DragomanError, OSError):  # translating the file will say what is wrong with it
            kind = format_by_name(path.name, config.langs) if format is None else parse_format(format)
            if kind in _STATING and path.is_file():  # a pipe can be read only once
                open_document(replace(read_file(path, encoding, None, warn=lambda _: None), states=note), kind)
            elif config.langs and not path.is_dir():
                return None
    sources = list(stated["source"]) or list(config.langs or ())[:1]
    # Some templates name their source's language as the target's.
    targets = [tag for tag in stated["target"] if not (sources and same_language(tag, sources[0]))]
    if len(targets) == 1 and sources and all(same_language(tag, sources[0]) for tag in sources):
        return sources[0], targets[0]
    if targets and not config.langs:
        facts = f"from {some(sources)} into {some(targets)}" if sources else f"into {some(targets)}, but not from what"
        raise DragomanError(
            f"The input says that it is to be translated {facts}.",
            f"Choose the direction, as in --langs {sources[0] if sources else 'en'} {targets[0]}.",
        )
    return None


def read_for(
    configs: Sequence[ModelConfig], langs: Sequence[str] | None, read: Callable[..., Corpus], is_one_file: bool
) -> tuple[Corpus, Sequence[str] | None]:
    """A corpus to test these models on, from `read(langs=...)`, and the languages to give them.

    For a multilingual model they are those given, or else the corpus's, or else the model's own.
    """
    if not (many := [config for config in configs if config.multilingual]):
        return read(langs=langs or configs[0].langs), langs
    own, corpus = next((config.langs for config in configs if config.langs), None), None
    if not langs:
        with suppress(DragomanError) if own else nullcontext():  # such as a memory in many languages
            corpus = read(langs=None)
        stated = corpus.langs if corpus else None
        # The order of a table's columns says less than the model's direction does.
        is_reverse = stated and own and is_one_file and all(map(same_language, stated, own[::-1]))
        langs, corpus = (stated, corpus) if stated and not is_reverse else (own, None)
    directed = [in_direction(config, langs, list) for config in many]
    check_direction(directed[0])
    return read(langs=directed[0].langs) if corpus is None else corpus, langs


def of_memory(memory: "Memory | None") -> Langs | None:
    """Of one that was opened without languages, if it names its own."""
    return memory.langs if memory and all(memory.langs) else None
