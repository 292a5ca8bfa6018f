"""Parallel corpora: files in, sentence pairs out.

`formats` parses each kind of file. Here is all that does not depend on the format: which columns and languages make
a pair, in which direction, what is cleaned out, and how a large corpus is kept.
"""

from collections.abc import Sequence
from pathlib import Path

from dragoman.corpus.corpus import Corpus
from dragoman.corpus.direction import check_scripts
from dragoman.corpus.files import is_translation_memory, read_aligned_files, read_pairs
from dragoman.corpus.options import ReadOptions, parse_columns, parse_langs, parse_path
from dragoman.corpus.questions import holds_questions, read_questions
from dragoman.corpus.speech import names_recordings, with_recordings

__all__ = ["Corpus", "parse_langs", "read_corpus"]


def read_corpus(
    path: str | Path,
    target: str | Path | None = None,
    *,
    columns: str | Sequence[int | str] | None = None,
    encoding: str | None = None,
    langs: Sequence[str] | None = None,
    keep_empty: bool = False,
    clean: bool = True,
) -> Corpus:
    """Read two aligned text files, one file of pairs, or a folder of files of pairs. Any file may be gzipped.

    A file of pairs is a table (TSV, CSV, XLSX, JSON Lines) or a translation memory (TMX, XLIFF, PO).
    `columns` picks a table's source and target by position from 1 or by name, as "2,1" or ("en", "de").
    With `keep_empty`, every row of a table gives a pair: an empty side is kept, and a broken row is refused.
    With that, or without `clean`, untranslated copies and message keys are kept too.
    Sources that name audio files become Recordings, and those of a file in SQuAD's layout are Questions.
    """
    path = parse_path(path)
    options = ReadOptions(parse_columns(columns), parse_langs(langs), keep_empty, encoding, clean)
    if not target and holds_questions(path, options):
        return read_questions(path, options)
    corpus = read_aligned_files(path, parse_path(target), options) if target else read_pairs(path, options)
    # This function is the one place that decides what kind a corpus's sources are.
    if (target or not is_translation_memory(path)) and names_recordings(corpus, path.parent):
        return with_recordings(corpus, path, strict=keep_empty)
    check_scripts(corpus)
    return corpus
