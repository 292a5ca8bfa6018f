"""A corpus on disk is the corpus in memory."""

import csv
import gzip
import json
import os
import sys

import pytest
import xxhash
from hypothesis import given
from hypothesis import strategies as st

from dragoman import DragomanError
from dragoman.corpus import Corpus, read_corpus, spool
from dragoman.corpus.files import read_plain_text
from dragoman.corpus.spool import DiskTexts, blocks, equal_rows, hashes, select, sizes
from dragoman.text.lines import read_lines
from tests.support.runs import corpus, on_disk, small_memory, write_pairs  # noqa: F401

# ruff: noqa: F811

LINES = st.lists(st.text("ab ß早\t\n▁\U0001f989", max_size=9), min_size=1, max_size=30)
ROWS = [(f'the "{number}" owl', f"die Eule, {number % 7}") for number in range(300)]


def pairs(corpus):
    return list(zip(corpus.sources, corpus.targets, strict=True))


@given(LINES, st.data())
def test_texts_on_disk_read_like_a_list(lines, data):
    lines *= 5
    kept = on_disk(zip(lines, lines, strict=True)).sources
    assert isinstance(kept, DiskTexts)
    assert (len(kept), list(kept), kept[0], kept[-1]) == (len(lines), lines, lines[0], lines[-1])
    with pytest.raises(IndexError):
        kept[len(lines)]
    for _ in range(2):  # and so does a selection from a selection
        part = data.draw(st.slices(len(lines)))
        assert kept[part] == lines[part]
        chosen = data.draw(st.lists(st.integers(0, len(lines) - 1), min_size=1, max_size=4)) * 15
        kept, lines = select((kept, lines), chosen)
        assert list(kept) == lines


@given(LINES, st.data())
def test_blocks_hashes_and_sizes_are_those_of_each_text(lines, data):
    chosen = data.draw(st.lists(st.integers(0, len(lines) - 1), min_size=1, max_size=4)) * 15
    whole = on_disk(zip(lines, reversed(lines), strict=True))
    for each in (whole, whole.part(chosen), Corpus(lines, lines[::-1])):
        texts, utf8 = each.sources, [f"{text}\n".encode() for text in each.sources]
        assert [text for block in blocks(texts) for text in block.lines()] == utf8
        assert sum(block.characters for block in blocks(texts)) == sum(map(len, texts))
        assert sizes(texts).tolist() == [len(text.encode()) for text in texts]
        assert hashes(texts).tolist() == list(map(xxhash.xxh3_64_intdigest, utf8))
        copies = [(row, source) for row, (source, target) in enumerate(pairs(each)) if source == target]
        assert list(equal_rows(texts, each.targets)) == copies


def test_a_line_of_any_kind_of_space_is_an_empty_side(tmp_path, monkeypatch):
    monkeypatch.setattr("dragoman.text.lines._BLOCK", 30)
    spaces = [space for space in filter(str.isspace, map(chr, range(sys.maxunicode))) if space != "\n"]
    lines = [line for space in ["", *spaces] for line in (f"{space}a", space * 2, "\u3001", "«")]
    for path, side in ((tmp_path / "a.src", lines), (tmp_path / "a.tgt", ["b"] * len(lines))):
        path.write_bytes("".join(f"{line}\n" for line in side).encode())
    corpus = read_corpus(tmp_path / "a.src", tmp_path / "a.tgt")
    assert corpus.on_disk
    assert list(corpus.dropped["with an empty side"]) == list(range(2, len(lines), 4))
    assert list(corpus.lines) == [number for number in range(1, len(lines) + 1) if number % 4 != 2]


def write_csv(path, rows, **dialect):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)


def test_every_format_gives_the_same_corpus_on_disk_as_in_memory(tmp_path, monkeypatch):
    rows = [*ROWS[:99], ("alone", ""), *ROWS[99:]]
    (many := tmp_path / "many").mkdir()
    (tmp_path / "a.en").write_text("".join(f"{source}\n" for source, _ in rows) + "\n\n")
    (tmp_path / "a.de").write_text("".join(f"{target}\n" for _, target in rows))
    (many / "plain.tsv").write_text("en\tde\r\r\n" + "".join(f"{s}\t{t}\r\r\n" for s, t in rows))
    (many / "lines.jsonl").write_text("".join(json.dumps({"de": t, "en": s}) + "\n" for s, t in rows))
    write_csv(many / "quoted.tsv", [("en", "de"), *rows], delimiter="\t")
    write_csv(many / "declared.csv", [["sep=|"], ("en", "de"), *rows], delimiter="|")
    unit = '<tu><tuv xml:lang="en"><seg>{}</seg></tuv><tuv xml:lang="de"><seg>{}</seg></tuv></tu>\n'
    (many / "memory.tmx").write_text(f"<tmx><body>{''.join(unit.format(*row) for row in rows)}</body></tmx>")
    monkeypatch.setattr("dragoman.formats.csv._BLOCK", 100)
    monkeypatch.setattr("dragoman.text.lines._BLOCK", 100)
    for paths in [(tmp_path / "a.en", tmp_path / "a.de"), *zip(many.iterdir()), (many,)]:
        large = read_corpus(*paths, langs=("en", "de"))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(spool, "IN_MEMORY", 10**9)
            small = read_corpus(*paths, langs=("en", "de"))
        assert (large.on_disk, small.on_disk) == (True, False)
        assert pairs(large) == pairs(small) == ROWS * (5 if paths == (many,) else 1)
        assert (large.summary(), list(large.lines)) == (small.summary(), list(small.lines))


def test_a_large_file_is_read_in_place_but_for_the_lines_that_need_mending(tmp_path, monkeypatch):
    monkeypatch.setattr("dragoman.text.lines._BLOCK", 100)
    endings = {90: "\r\n", 91: "e\u0301\n", 200: "\n\ufeff", 299: ""}
    text = "".join(source + endings.get(row, "\n") for row, (source, _) in enumerate(ROWS)).encode()
    (path := tmp_path / "a.txt").write_bytes(text)
    (packed := tmp_path / "a.txt.gz").write_bytes(gzip.compress(text, 0))
    kept, unpacked, wanted = read_plain_text(path, None), read_plain_text(packed, None), list(read_lines(path))
    assert (list(kept), kept[::-7], list(unpacked)) == (wanted, wanted[::-7], wanted)
    assert os.fstat(kept._file._file.fileno()).st_size < len(text) / 5
    path.write_bytes(text.upper() + b"\n")
    with pytest.raises(DragomanError, match=r"a\.txt was changed while it was in use"):
        list(kept)


def test_only_a_large_corpus_needs_the_folder(corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("DRAGOMAN_CACHE", str(corpus))
    assert len(read_corpus(write_pairs(tmp_path / "few.tsv", 10))) == 10
    with pytest.raises(DragomanError, match="set DRAGOMAN_CACHE to a folder"):
        read_corpus(corpus)
