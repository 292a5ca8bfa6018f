"""Corpus cleaning: targets that only copy their source, and sources that are a program's message keys."""

import dataclasses
import re
from array import array
from collections.abc import Sequence

from dragoman.audio.recordings import names_recording
from dragoman.corpus.corpus import Corpus
from dragoman.corpus.spool import equal_rows, select
from dragoman.formats.common.units import NoPairsError
from dragoman.text.languages import language_of
from dragoman.text.lines import harmless
from dragoman.text.wording import counted, listed
from dragoman.text.words import is_unspaced

COPIED = "whose target is an untranslated copy"
KEYED = "with a message key in place of text"

# As in menu.file.open, ERROR_NOT_FOUND, save-button-label or saveButton.
_KEY = re.compile(r"[A-Za-z][\w-]*(?:[._:/][\w-]+)+|[a-z\d]+(?:-[a-z\d]+){2,}|[a-z]+(?:[A-Z][a-z\d]+)+", re.ASCII)
_NAME = re.compile(r"[\w.:/-]+", re.ASCII)
_CODE = re.compile(r"[=(){}\[\]<>_/\\|$%#@&*+]")
_MAX_KEY_LENGTH = 200


def cleaned(corpus: Corpus, keep_all: bool) -> Corpus:
    """With such pairs counted in its summary, and left out where they cannot be meant. Not so with `keep_all`."""
    return _without_copies(_without_keys(corpus, keep_all), keep_all)


def _without_keys(corpus: Corpus, keep_all: bool) -> Corpus:
    for side, other in ((corpus.sources, corpus.targets), (corpus.targets, corpus.sources)):
        stride = len(corpus) // 1000 + 1
        sample = list(zip(side[::stride], other[::stride], strict=True))
        keys = [text for text, translation in sample if _is_key(text) and not _is_key(translation)]
        # Here and there, such a word is a file's or a function's name. In a table, the task may be to explain it.
        if 10 * len(keys) < len(sample):
            continue
        mostly = 2 * len(keys) > len(sample)
        found = [
            index
            for index, (text, translation) in enumerate(zip(side, other, strict=True))
            if (_NAME.fullmatch(text) if mostly else _is_key(text) and not _is_key(translation))
        ]
        example = harmless(keys[0], 60)
        if keep_all or corpus.noun != "unit" or not mostly:
            note = f"A message key, such as {example}, seems to stand in place of text in {_where(corpus, found)}."
            return dataclasses.replace(corpus, notes=(*corpus.notes, note))
        if len(found) == len(corpus):
            raise NoPairsError(
                f"There are no pairs in {corpus.name}: its {counted(len(found), 'unit')} have message keys, such as "
                f"{example}, in place of source text.",
                "Export it with the text of the source language.",
            )
        return _dropped(corpus, found, KEYED)
    return corpus


def _is_key(text: str) -> bool:
    return len(text) <= _MAX_KEY_LENGTH and bool(_KEY.fullmatch(text)) and not names_recording(text)


def _without_copies(corpus: Corpus, keep_all: bool) -> Corpus:
    """A name, a number or a line of code is rightly copied. So is anything within one language."""
    copies, sentences = array("I"), array("I")
    for index, source in equal_rows(corpus.sources, corpus.targets):
        if any(map(str.isalpha, source)):
            (sentences if _is_prose(source) else copies).append(index)
    two_languages = corpus.langs and len(set(map(language_of, corpus.langs))) == 2
    drop = sentences and two_languages and not keep_all and len(copies) + len(sentences) < len(corpus)
    if kept := copies if drop else sorted(copies + sentences):
        advice = " With --langs, whole sentences among them are left out." if sentences and not corpus.langs else ""
        note = f"The target is a copy of the source in {_where(corpus, kept)}. These are kept.{advice}"
        corpus = dataclasses.replace(corpus, notes=(*corpus.notes, note))
    return _dropped(corpus, sentences, COPIED) if drop else corpus


def _is_prose(text: str) -> bool:
    if _CODE.search(text):
        return False
    words = [word for word in text.split() if len(word) > 1 and word[0].isalpha()]
    common = [word for word in words if not word[0].isupper()]
    return (len(common) >= 3 and 2 * len(common) > len(words)) or sum(map(is_unspaced, text)) >= 10


def _where(corpus: Corpus, indices: Sequence[int]) -> str:
    lines = [corpus.lines[index] for index in indices]
    return f"{len(indices):,} of {counted(len(corpus), 'pair')}: {listed(lines)}"


def _dropped(corpus: Corpus, indices: Sequence[int], reason: str) -> Corpus:
    import numpy as np

    kept = np.delete(np.arange(len(corpus)), indices)
    sources, targets = select((corpus.sources, corpus.targets), kept)
    return dataclasses.replace(
        corpus,
        sources=sources,
        targets=targets,
        lines=array("I", np.asarray(corpus.lines, np.uintc)[kept].tobytes()),
        dropped={**corpus.dropped, reason: [corpus.lines[index] for index in indices]},
    )
