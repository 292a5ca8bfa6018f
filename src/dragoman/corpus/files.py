"""Reading a corpus's files: one file of pairs by its format, two aligned files, a folder, or plain text."""

import dataclasses
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from dragoman.audio.recordings import names_recording
from dragoman.corpus.cleaning import cleaned
from dragoman.corpus.columns import header_test
from dragoman.corpus.corpus import Corpus
from dragoman.corpus.joining import CorpusJoiner
from dragoman.corpus.languages import fallback_options, languages_of_files, variety_notes
from dragoman.corpus.options import ReadOptions
from dragoman.corpus.pairing import OnPair, pair_lines, pair_sheets, pair_table, pair_units
from dragoman.corpus.progress import Meter
from dragoman.corpus.questions import holds_questions
from dragoman.corpus.spool import Spool, Texts
from dragoman.errors import DragomanError
from dragoman.formats import FORMATS, Format, load
from dragoman.formats.common.limits import check_corpus_size, check_line_ends, read_whole
from dragoman.formats.common.units import NoPairsError
from dragoman.formats.jsonl import is_record
from dragoman.text.lines import extension_of, harmless, opened, read_blocks
from dragoman.text.wording import counted, some

Reader = Callable[[Path, ReadOptions], Corpus]

MAX_FILES = 200_000

OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
_UNREAD = (".srt", ".vtt", ".html", ".docx", ".pdf", ".parquet", ".zip", ".mo", ".tbx", ".sdltm")
_HIDDEN = (".", "~$", "__MACOSX")  # Excel locks a workbook with ~$name.xlsx
_NAMES = "TSV, CSV, XLSX, JSON Lines, TMX, XLIFF or PO"

# The extensions that promise pairs. A .txt file may hold anything, and an .xml file is known by its content.
_PAIRED = {".xml": FORMATS["tmx"]} | {
    extension: format
    for format in FORMATS.values()
    for extension in format.extensions
    if format.units or format.table or format.sheets
}


def is_translation_memory(path: Path) -> bool:
    format = _PAIRED.get(extension_of(path.name))
    return bool(format and format.units)


def is_named_like_a_corpus(path: Path) -> bool:
    return path.suffix.lower() in (*_PAIRED, ".gz", ".txt", ".json")


def are_aligned(source: Path, target: Path) -> bool:
    """Whether, in a list of corpora, they are the two sides of one: train.en and train.de, or a.src and a.tgt."""
    extensions = {extension_of(source.name), extension_of(target.name)}
    if not extensions.isdisjoint([*_PAIRED, ".json"]) or os.path.isdir(source) or os.path.isdir(target):  # noqa: PTH112
        return False
    return extensions == {".src", ".tgt"} or languages_of_files(source, target) is not None


def read_file(path: Path, options: ReadOptions, on_pair: OnPair | None = None) -> Corpus:
    _refuse_recording(path)
    if holds_questions(path, options):
        raise NoPairsError(f"{path} holds questions, not translations.", "Give that file alone to train or evaluate.")
    name, extension = str(path), extension_of(path.name)
    format = _PAIRED.get(extension)
    if format and format.units:
        format = _xml_format(path, options.encoding) if format.roots else format
        with opened(path) as stream:
            units = load(format.units)(stream, name, options.encoding, detailed=options.approved)
            corpus = pair_units(units, name, options, on_pair)
    elif format and format.sheets:
        with opened(path) as stream:
            data = read_whole(stream, name)
        corpus = pair_sheets(load(format.sheets)(data, name, header_test(options)), name, options)
    elif not format and extension in OTHER_WORKBOOKS:
        raise DragomanError(
            f"Dragoman does not read {extension} workbooks such as {path}.", 'Save it as XLSX or "CSV UTF-8".'
        )
    elif not format and extension in _UNREAD:
        raise DragomanError(f"Dragoman does not learn from {extension} files such as {path}.", f"Use {_NAMES}.")
    else:
        lines = _read_lines(path, options.encoding)
        if (first := next(filter(str.strip, lines), None)) is None:
            raise _empty(path)
        format = format or FORMATS["jsonl" if extension == ".json" or is_record(first) else "csv"]
        corpus = pair_table(load(format.table)(lines, name, header_test(options)), name, options)
    return _cleaned(corpus, options)


def read_aligned_files(source: Path, target: Path, options: ReadOptions) -> Corpus:
    _refuse_recording(source)
    if options.columns:
        raise DragomanError("--columns picks from one file of pairs.", "With two files, name the source first instead.")
    # Beside train.en, train.po or train.xml may well be lines of text. So may two .xml files.
    extensions = {extension_of(source.name), extension_of(target.name)}
    if extensions != {".xml"} and all(each in _PAIRED and not _PAIRED[each].table for each in extensions):
        raise DragomanError(
            f"{source} and {target} would be read as a source and its translation, line by line.",
            "To learn from the pairs in both, put them in a folder and name that.",
        )
    sources, targets = _read_lines(source, options.encoding), _read_lines(target, options.encoding)
    return _cleaned(pair_lines(sources, targets, (source, target), options), options)


def read_folder(folder: Path, options: ReadOptions, read: Reader = read_file) -> Corpus:
    """Its files of pairs, at any depth, in the order of their names."""
    files, hidden, others = [], [], []
    for count, path in enumerate(_walk(folder), 1):
        if count > MAX_FILES:
            raise DragomanError(
                f"{folder} holds more than {MAX_FILES:,} files.", "Name the folder of the corpus alone."
            )
        label = path.relative_to(folder).as_posix()
        if path.name.startswith(_HIDDEN):
            hidden.append(label)
        elif extension_of(path.name) in _PAIRED and not path.is_fifo():
            files.append(label)
        else:
            others.append(label)
    skipped = {"hidden or lock file": hidden, "other file": others}
    notes = [f"Skipped {counted(len(names), kind)}: {some(names)}." for kind, names in skipped.items() if names]
    if not files:
        raise NoPairsError(
            " ".join([f"{folder} has no {_NAMES} file.", *notes]),
            "For two aligned text files, name both in place of the folder.",
        )
    joiner = CorpusJoiner(str(folder), "file", options.langs)
    for label in files:
        with joiner.reading(label):
            joiner.add(label, read(folder / label, options))
    return joiner.finish(notes)


def read_plain_text(path: Path, encoding: str | None) -> Texts:
    _refuse_recording(path)
    if (extension := extension_of(path.name)) in (*_PAIRED, *OTHER_WORKBOOKS, *_UNREAD) and extension != ".tsv":
        raise DragomanError(
            f"{path} is not plain text.", "Save it as that, with a sentence or a paragraph on each line."
        )
    return _read_lines(path, encoding)


def read_pairs(path: Path, options: ReadOptions, read: Reader = read_file) -> Corpus:
    """A file or a folder, in the very languages that were asked for or, if that gives nothing, in the nearest."""
    # Unlike Path.is_dir, this leaves a path that cannot be used to the reader, which says why.
    read = partial(read_folder, read=read) if os.path.isdir(path) else read  # noqa: PTH112
    if options.columns and not options.langs and is_translation_memory(path):
        raise DragomanError(
            f"{path} has no columns.", "Choose its languages and direction with --langs, such as de en."
        )
    try:
        return read(path, options)
    except NoPairsError as error:
        fallback = fallback_options(options, error)
        if fallback is None:
            raise
        refusal = error
    try:
        corpus = read(path, fallback)
    except NoPairsError:
        raise refusal from None
    notes = variety_notes(options.langs or (), [[lang] for lang in fallback.langs or ()])
    return dataclasses.replace(corpus, langs=options.langs, notes=(*notes, *corpus.notes))


def _cleaned(corpus: Corpus, options: ReadOptions) -> Corpus:
    return corpus if options.approved else cleaned(corpus, keep_all=options.keep_empty or not options.clean)


def _xml_format(path: Path, encoding: str | None) -> Format:
    """By what the file holds, whatever its name says."""
    from dragoman.formats.common.xml import root_name  # lxml is imported only for a file that needs it

    with opened(path) as stream:
        if not stream.read(1):
            raise _empty(path)
    with opened(path) as stream:
        root = root_name(stream, str(path), encoding)
    for format in FORMATS.values():
        if format.units and root in format.roots:
            return format
    raise NoPairsError(
        f"{path} is XML, but neither TMX nor XLIFF: it begins with <{harmless(root, 40)}>.", f"Use {_NAMES}."
    )


def _read_lines(path: Path, encoding: str | None) -> Texts:
    spool, characters, name = Spool(Meter(f"Reading {path}", "lines"), path), 0, str(path)
    for block, place in read_blocks(path, encoding):
        characters += spool.add_lines(block, place)
        check_corpus_size(len(spool), characters, name)
    lines = spool.finish()
    check_line_ends(lines, name)
    return lines


def _walk(folder: Path) -> Iterator[Path]:
    """Each file, and each hidden folder, which is not entered. A link is followed, but to each folder only once."""
    entered = set()
    for parent, folders, files in os.walk(folder, onerror=_refuse_folder, followlinks=True):
        if (real := Path(parent).resolve()) in entered:
            folders.clear()
            continue
        entered.add(real)
        hidden = [name for name in folders if name.startswith(_HIDDEN)]
        folders[:] = sorted(set(folders) - set(hidden))
        yield from (Path(parent, name) for name in sorted(files + hidden))


def _refuse_folder(error: OSError) -> None:
    raise DragomanError(f"Cannot read the folder {error.filename}: {error.strerror}.", "Mend it or move it away.")


def _refuse_recording(path: Path) -> None:
    if names_recording(path.name):
        raise DragomanError(f"{path} is one recording, but a corpus is a list: a path, a tab and its text on each row.")


def _empty(path: Path) -> NoPairsError:
    return NoPairsError(f"There are no pairs in {path}: it is empty.", "Check the path.")
