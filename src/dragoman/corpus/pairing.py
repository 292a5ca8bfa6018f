"""From what a format gives to a corpus: aligned lines, a table, a workbook's sheets, or translation units."""

import dataclasses
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from dragoman.corpus.columns import choose_columns, header_test
from dragoman.corpus.corpus import Corpus
from dragoman.corpus.direction import check_labels
from dragoman.corpus.joining import CorpusJoiner
from dragoman.corpus.languages import LanguageMatcher, languages_of_files, variety_notes
from dragoman.corpus.options import ReadOptions
from dragoman.corpus.progress import Meter
from dragoman.corpus.spool import Spool, Texts, blocks, select
from dragoman.errors import DragomanError
from dragoman.formats.common.controls import SUBSTITUTES, without_controls
from dragoman.formats.common.limits import check_corpus_size
from dragoman.formats.common.tables import Grid, NumberedPair, Sheets, Table, padded
from dragoman.formats.common.units import UNTRANSLATED, Details, NoPairsError, Unit, tidy
from dragoman.text.languages import normalize_tag
from dragoman.text.wording import counted, listed

OnPair = Callable[[Details, int, int], None]
"""Hears of each unit that gives a pair, and which of its texts are the source and the target."""

_EMPTY = "with an empty side"
_LAST_SPACE = "\u3000"  # in Unicode


def pair_lines(sources: Texts, targets: Texts, paths: tuple[Path, Path], options: ReadOptions) -> Corpus:
    """Each line of one file translates the same line of the other."""
    name, length = f"{paths[0]} and {paths[1]}", len(sources)
    if length != len(targets):
        length = _length_without_blank_end(sources)
        if length != _length_without_blank_end(targets):
            raise DragomanError(
                f"{paths[0]} has {counted(len(sources), 'line')} but {paths[1]} has {len(targets):,}.",
                "Each line of one must translate the same line of the other, and blank lines count.",
            )
    named = languages_of_files(*paths)
    check_labels(options.langs, named, name, "Give the source's file first")
    corpus = _pair_in_place(sources, targets, length, name, options.keep_empty)
    return _checked(dataclasses.replace(corpus, langs=options.langs or named))


def _pair_in_place(sources: Texts, targets: Texts, length: int, name: str, keep_empty: bool) -> Corpus:
    """What `_collect` would make of the first lines, without a second copy of them."""
    import numpy as np

    is_whole = np.ones(length, bool)
    for side in () if keep_empty else (sources, targets):
        is_whole[list(_blank_rows(side, length))] = False
    kept, empty = np.flatnonzero(is_whole), np.flatnonzero(~is_whole)
    lines, lost = (array("I", (rows + 1).astype(np.uintc).tobytes()) for rows in (kept, empty))
    sources, targets = select((sources, targets), kept)
    return Corpus(sources, targets, name, {_EMPTY: lost} if lost else {}, lines=lines)


def _blank_rows(texts: Texts, length: int) -> Iterator[int]:
    """Only a text whose first two bytes could be those of a space need be decoded."""
    import numpy as np

    may_be_blank = np.zeros((256, 256), bool)
    for space in filter(str.isspace, map(chr, range(ord(_LAST_SPACE) + 1))):
        may_be_blank[tuple(space.encode()[:2])] = True
    first = 0
    for block in blocks(texts, range(length)):
        values, starts = np.frombuffer(block.data, np.uint8), block.offsets[:-1]
        for row in np.flatnonzero(may_be_blank[values[starts], values.take(starts + 1, mode="clip")]).tolist():
            if block.data[block.offsets[row] : block.offsets[row + 1]].decode().isspace():
                yield first + row
        first += block.size


def pair_table(table: Table, name: str, options: ReadOptions) -> Corpus:
    choice = choose_columns(table.names, table.sample, name, options)
    corpus = _collect(table.pairs(choice.source, choice.target), name, options.keep_empty)
    notes = (*table.notes, *choice.notes)
    return _checked(dataclasses.replace(corpus, langs=choice.langs, notes=notes, named=choice.named))


def pair_sheets(sheets: Sheets, name: str, options: ReadOptions) -> Corpus:
    def pair(title: str, place: str) -> Corpus:
        return pair_table(Grid(padded(sheets.tables[title]), place, header_test(options)), place, options)

    if len(sheets.tables) == 1 and not sheets.notes:
        return pair(next(iter(sheets.tables)), name)
    joiner = CorpusJoiner(name, "sheet", options.langs)
    for title in sheets.tables:
        with joiner.reading(title):
            joiner.add(title, pair(title, f"{name}, sheet {title!r}"))
    return joiner.finish(sheets.notes)


def pair_units(units: Iterable[Unit], name: str, options: ReadOptions, on_pair: OnPair | None = None) -> Corpus:
    """The units pass by as a stream. Only the chosen texts are kept, and four bytes for each unit."""
    matcher = LanguageMatcher(name, options.langs)
    with_controls = array("I")  # the lines of the units that had any
    assumed = ""  # the sources' language, if the file does not state it

    def pairs() -> Iterator[NumberedPair]:
        nonlocal assumed
        count = characters = 0
        for line, langs, texts, skipped, is_assumed, details in units:
            if options.only and langs != options.only:
                continue
            if is_assumed:
                assumed = normalize_tag(options.assumed_source or langs[0])
                langs = (assumed, *langs[1:])
            if (sides := matcher.find(langs)) is None:
                yield line, "not in both languages" if len(langs) > 1 else UNTRANSLATED
                continue
            source, target = texts[sides[0]], texts[sides[1]]
            if not skipped and (SUBSTITUTES.search(source) or SUBSTITUTES.search(target)):
                source, target = tidy(without_controls(source)), tidy(without_controls(target))
                with_controls.append(line)
            if source and target and not skipped:
                count, characters = count + 1, characters + len(source) + len(target)
                check_corpus_size(count, characters, name)
                if on_pair and details:
                    on_pair(details, *sides)
                yield line, (source, target)
            else:
                yield line, skipped or (UNTRANSLATED if texts[0] else "without source text")

    corpus = _collect(pairs(), name, doing="Reading")
    if missing := matcher.missing():
        raise NoPairsError(missing, "Choose two of them with --langs.", matcher.seen, bool(assumed))
    langs = options.langs or (matcher.named if all(matcher.named) else None)
    notes = variety_notes(langs or (), matcher.used)
    if with_controls:
        notes.append(f"Took control characters out of {counted(len(with_controls), 'unit')}: {listed(with_controls)}.")
    if assumed and corpus:
        notes.append(f"Took the msgids to be in {assumed}, as the header has no X-Source-Language.")
    corpus = dataclasses.replace(corpus, langs=langs, notes=tuple(notes), named=matcher.named, noun="unit")
    return _checked(corpus, matcher.seen, bool(assumed))


def _collect(pairs: Iterable[NumberedPair], name: str, keep_empty: bool = False, doing: str = "Pairing") -> Corpus:
    """Keep the whole pairs and account for the rest. Every file of pairs ends here."""
    sources, targets, lines = Spool(Meter(f"{doing} {name}", "pairs")), Spool(), array("I")
    dropped: dict[str, array[int]] = defaultdict(lambda: array("I"))
    for number, pair in pairs:
        if isinstance(pair, str):
            # Whoever keeps empty sides counts on one result for each row, so none may go missing.
            if keep_empty:
                raise DragomanError(f"{name}, line {number}, is a row {pair}.", "Mend it or take it out.")
            dropped[pair].append(number)
        elif keep_empty or (pair[0].strip() and pair[1].strip()):
            sources.append(pair[0])
            targets.append(pair[1])
            lines.append(number)
        else:
            dropped[_EMPTY].append(number)
    return Corpus(sources.finish(), targets.finish(), name, dict(dropped), lines=lines)


def _checked(corpus: Corpus, langs: Iterable[str] = (), assumed: bool = False) -> Corpus:
    """One without pairs is refused, with the account of what was dropped."""
    if not corpus:
        cause = " ".join([f"There are no pairs in {corpus.name}.", *corpus.summary().splitlines()[1:]])
        raise NoPairsError(cause, "Check the path and the content.", langs, assumed)
    return corpus


def _length_without_blank_end(lines: Sequence[str]) -> int:
    return next((length for length in range(len(lines), 0, -1) if lines[length - 1].strip()), 0)
