"""A run's corpora: reading the training and dev pairs, holding out a dev set, and drawing samples."""

import dataclasses
import hashlib
import os
import random
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from dragoman.corpus import Corpus, read_corpus
from dragoman.corpus.direction import check_dev, check_scripts
from dragoman.corpus.multi30k import fetch_multi30k, is_multi30k
from dragoman.corpus.progress import Meter
from dragoman.corpus.questions import choose_held_out, paragraph_keys
from dragoman.corpus.spool import hashes, sizes
from dragoman.errors import DragomanError
from dragoman.storage.folder import PathLike
from dragoman.text.languages import language_of
from dragoman.text.lines import SURROGATE
from dragoman.text.wording import counted

DEV_PAIRS = 500  # at most

_DEV_SHARE = 0.05
_END_MARKS = ".!?…。！？"
_METERED_EVERY = 4096  # pairs

Rows = NDArray[np.int64]

Reader = Callable[[tuple[str, str] | None, bool], tuple[Corpus, Corpus | None]]
"""Gives the corpus and the dev set. It is told the languages of a model to fine-tune, and whether to clean."""


class Corpora(NamedTuple):
    """As the user gave them."""

    pairs: Corpus
    dev: Corpus | None
    monolingual: list[str]  # sentences in the target language


def read_corpora(
    corpus: PathLike,
    target: PathLike | None,
    dev: PathLike | Sequence[PathLike] | None,
    langs: Sequence[str] | None,
    columns: str | Sequence[int | str] | None,
    encoding: str | None,
    known: tuple[str, str] | None = None,
    clean: bool = True,
) -> tuple[Corpus, Corpus | None]:
    """The training pairs, and the dev pairs if there are any. A model's `known` languages set the direction."""
    dev_files = as_paths(dev)
    if len(dev_files) > 2:
        raise DragomanError("--dev takes one file of pairs or, given twice, the sources and then the targets.")
    if target is None and is_multi30k(os.fspath(corpus)):
        if columns and not dev_files:
            raise DragomanError("Multi30k has no columns.", "For German to English, use --langs de en.")
        pairs, dev_pairs = fetch_multi30k(langs or (known if same_languages(known, ("de", "en")) else None))
    else:
        pair_columns = None if target and len(dev_files) == 1 else columns
        second = Path(target) if target else None
        read = partial(read_corpus, Path(corpus), second, columns=pair_columns, encoding=encoding, clean=clean)
        pairs = read(langs=langs)
        if known and not langs and same_languages(pairs.langs, known[::-1]):
            pairs = read(langs=known)
        elif known and pairs.langs and not (langs or target or columns or same_languages(pairs.langs, known)):
            with suppress(DragomanError):  # without those columns, the model is to learn other languages
                pairs = read(langs=known)
        elif known and not pairs.langs and not pairs.recordings:
            check_scripts(dataclasses.replace(pairs, langs=known))
        dev_pairs = None
    if dev_files:
        dev_columns = columns if len(dev_files) == 1 else None
        dev_pairs = read_corpus(*dev_files, columns=dev_columns, encoding=encoding, langs=pairs.langs, clean=clean)
        if bool(dev_pairs.recordings) != bool(pairs.recordings):
            raise DragomanError(f"Of {pairs.name} and {dev_pairs.name}, only one names recordings.", "Check --dev.")
        if bool(dev_pairs.questions) != bool(pairs.questions):
            raise DragomanError(f"Of {pairs.name} and {dev_pairs.name}, only one is in SQuAD's layout.", "Check --dev.")
        check_dev(dev_pairs, pairs)
        dev_pairs = _with_overlap_noted(dev_pairs, pairs)
    return pairs, dev_pairs


def corpus_name(corpus: PathLike, target: PathLike | None) -> str:
    """For the record of a model, which may be handed on: without the folders that lead to it."""
    names = (os.path.basename(os.path.abspath(path)) for path in (corpus, target) if path)  # noqa: PTH100, PTH119
    return SURROGATE.sub("\ufffd", " and ".join(names))


def same_languages(first: Sequence[str] | None, second: Sequence[str]) -> bool:
    return list(map(language_of, first or ())) == list(map(language_of, second))


def _with_overlap_noted(dev: Corpus, train: Corpus) -> Corpus:
    def items(corpus: Corpus) -> Iterable[object]:
        questions = corpus.questions
        return paragraph_keys(questions) if questions else zip(corpus.sources, corpus.targets, strict=True)

    own = set(items(dev))
    shared, noun = len(own.intersection(items(train))), "paragraph" if dev.questions else "pair"
    if 10 * shared <= (len(own) if dev.questions else len(dev)):
        return dev
    note = f"The training corpus has {counted(shared, noun)} of this dev set, so the dev scores will be too high."
    return dataclasses.replace(dev, notes=(*dev.notes, note))


def as_paths(files: PathLike | Sequence[PathLike] | None) -> tuple[Path, ...]:
    return tuple(map(Path, [files] if isinstance(files, str | os.PathLike) else files or []))


def hold_out(corpus: Corpus, seed: int, fewest: int = 0) -> tuple[Rows, Rows]:
    """The rows to withhold, and those of them to score: random sources, in any case, spacing and last mark.

    The dev set has about 5% of the pairs, up to 500. It is empty only if all sources are one sentence.
    If it is to have the `fewest` sources at least, it has one pair for each.
    Questions are held out by the article or the paragraph. A translator's dev set comes from holdout.py, unless its
    checkpoint records no selection: such a run began with this draw, which therefore must not change.
    """
    if corpus.questions:
        return _hold_out_questions(corpus, seed, fewest)
    keys = np.fromiter(_keys(corpus), "S8", len(corpus)).view(np.int64)
    distinct, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    order = firsts.argsort()
    drawn = order[_draw(counts[order], seed, fewest)]
    held = np.flatnonzero(among(keys.view(np.uint64), distinct[drawn].view(np.uint64)))
    return held, np.sort(firsts[drawn]) if fewest else held[:DEV_PAIRS]


def _hold_out_questions(corpus: Corpus, seed: int, fewest: int) -> tuple[Rows, Rows]:
    held = choose_held_out(corpus.questions, max(fewest, dev_size(len(corpus))), seed)
    if len(held) < fewest:
        raise DragomanError(
            f"{corpus.name} has too few paragraphs to hold out {fewest} questions with theirs.",
            f"Add paragraphs, or give --dev {fewest} questions about other ones.",
        )
    rows = np.array(held, np.int64)
    return rows, rows


def dev_size(pairs: int) -> int:
    return min(DEV_PAIRS, max(1, round(_DEV_SHARE * pairs)))


def count_sources(corpus: Corpus, enough: int) -> int:
    """How many different sources there are, as `hold_out` tells them apart, up to `enough`."""
    found = set()
    for key in _keys(corpus):
        found.add(key)
        if len(found) == enough:
            break
    return len(found)


def _keys(corpus: Corpus) -> Iterator[bytes]:
    """Eight bytes stand for each source. If two ever met by chance, they would only go to the same side."""
    meter = Meter("Choosing a dev set", "pairs", len(corpus))
    for index, source in enumerate(corpus.sources):
        if not index % _METERED_EVERY:
            meter.reached(index)
        key = "".join(source.casefold().split()).rstrip(_END_MARKS) or source
        yield hashlib.blake2b(key.encode("utf-8", "surrogatepass"), digest_size=8).digest()


def _draw(counts: NDArray[np.int64], seed: int, fewest: int) -> list[int]:
    """The sources to hold out, given how many pairs each has."""
    if len(counts) < 2:
        return []
    room = dev_size(int(counts.sum()))
    # A source that repeats a lot would be most of the dev set, and a great loss to training.
    most = max(room // 10, counts.min())
    candidates = array("i", range(len(counts)))
    random.Random(seed).shuffle(candidates)
    held = []
    for source in candidates:
        if counts[source] <= min(room, most):
            held.append(source)
            room -= counts[source]
            if not room or len(held) >= len(counts) // 10:
                break
    taken = set(held)
    held += islice((source for source in candidates if source not in taken), max(0, fewest - len(held)))
    return held or [candidates[counts[candidates].argmin()]]


def among(keys: NDArray[np.uint64], wanted: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """`np.isin` for hashes. Their last bits rule most of them out, which saves sorting those."""
    bits = np.uint64(2**20 - 1)
    table = np.zeros(2**20, bool)
    table[(wanted & bits).view(np.int64)] = True
    found = table[(keys & bits).view(np.int64)]
    found[found] = np.isin(keys[found], wanted)
    return found


def corpus_hash(*corpora: Corpus) -> str:
    """From the hashes of the texts, which a large corpus has already."""
    digest = xxhash.xxh3_128()
    for texts in (side for corpus in corpora for side in (corpus.sources, corpus.targets)):
        digest.update(np.append(np.uint64(len(texts)), hashes(texts)).astype("<u8").data)
    return digest.hexdigest()


def has_hash(wanted: str, *corpora: Corpus) -> bool:
    """A run that an earlier release began has a SHA-256, which is twice as long."""
    if len(wanted) == 32:
        return corpus_hash(*corpora) == wanted
    digest = hashlib.sha256()
    for texts in (side for corpus in corpora for side in (corpus.sources, corpus.targets)):
        for start in range(0, len(texts), 10_000):
            digest.update("\n".join(texts[start : start + 10_000]).encode(errors="replace") + b"\0")
    return digest.hexdigest() == wanted


def random_part(corpus: Corpus, pairs: int, seed: int) -> Corpus:
    return corpus if pairs >= len(corpus) else corpus.part(random_rows(len(corpus), pairs, seed))


def random_rows(total: int, count: int, seed: int) -> Rows:
    if count >= total:
        return np.arange(total)
    return np.sort(np.random.default_rng(seed).choice(total, count, replace=False))


def rows_within(corpus: Corpus, rows: Rows, size: int, seed: int) -> Rows:
    """These rows or, if their pairs have more than `size` bytes, a random part that has about so many."""
    total = sum(int(sizes(side)[rows].sum()) for side in (corpus.sources, corpus.targets))
    return rows[random_rows(len(rows), size * len(rows) // max(total, 1) + 1, seed)]


def in_memory(corpus: Corpus) -> Corpus:
    """The corpus or, if it is on disk, a random part that is not."""
    return random_part(corpus, corpus.pairs_in_memory, seed=0)
