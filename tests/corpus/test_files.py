import csv
import gzip
import os
import subprocess
import sys
import unicodedata
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dragoman.corpus import read_corpus
from dragoman.errors import DragomanError
from tests.support.corpora import (
    ANIMALS,
    PAIRS,
    QUICK,
    REVERSED,
    REVERSED_UNITS,
    UNITS,
    encoded,
    jsonl,
    pairs,
    po,
    sheet,
    sides,
    tmx,
    tsv,
    xliff1,
    xliff2,
    xlsx,
)

WRITERS = {
    "a.tmx": lambda rows: tmx({"en-US": escape(a), "DE": escape(b)} for a, b in rows),
    "a.xlf": lambda rows: xliff1("".join(f"<trans-unit>{sides(*map(escape, row))}</trans-unit>" for row in rows)),
    "a.XLIFF": lambda rows: xliff2("".join(f"<unit><segment>{sides(*map(escape, r))}</segment></unit>" for r in rows)),
    "a.po": lambda rows: po(rows, "Language: de\\nX-Source-Language: en_US"),
    "a.xlsx": lambda rows: xlsx(one=[("en-US", "DE"), *rows]),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_pairs_in_either_direction(save, name):
    path = save(name, WRITERS[name](UNITS))
    own = read_corpus(path)
    assert (pairs(own), own.langs) == (UNITS, ("en-US", "de"))
    for langs in ("en", "de"), ("EN_us", "de-AT"), ("English", "deu"), ("en-GB", "de"):
        corpus = read_corpus(path, langs=langs, keep_empty=True)
        assert (pairs(corpus), corpus.langs) == (UNITS, langs)
    assert pairs(read_corpus(path, langs=("de", "en"))) == REVERSED_UNITS
    assert pairs(read_corpus(save(f"{name}.gz", gzip.compress(path.read_bytes())))) == UNITS
    with pytest.raises(DragomanError, match=r"fr\b.*en-US.*--langs"):
        read_corpus(path, langs=("en", "fr"))


WORDS = st.text(st.characters(categories=["L", "N", "P", "S"], exclude_characters="=#_"), min_size=1, max_size=8)


TEXTS = st.lists(WORDS, min_size=1, max_size=4).map(" ".join)


@pytest.mark.parametrize("name", WRITERS)
@QUICK
@given(rows=st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=4))
def test_any_text_comes_back_in_nfc(save, name, rows):
    decomposed = [tuple(unicodedata.normalize("NFD", f"{text} é") for text in row) for row in rows]
    expected = [tuple(unicodedata.normalize("NFC", text) for text in row) for row in decomposed]
    assert pairs(read_corpus(save(name, WRITERS[name](decomposed)), keep_empty=True)) == expected  # copies too


@pytest.mark.parametrize("name", WRITERS)
@QUICK
@given(data=st.data())
def test_a_damaged_file_gives_pairs_or_a_message_that_names_it(save, name, data):
    content = encoded(WRITERS[name](UNITS))
    start = data.draw(st.integers(0, 10_000)) % len(content)
    path = save(name, content[:start] + data.draw(st.binary(max_size=3)) + content[start + 1 :])
    try:
        outcome = read_corpus(path).summary()
    except DragomanError as error:
        outcome = str(error)
    assert name in outcome


def test_the_content_of_an_xml_file_says_what_it_is(save):
    assert pairs(read_corpus(save("a.xml", WRITERS["a.tmx"](UNITS).encode("utf-16")))) == UNITS
    with pytest.raises(DragomanError, match="neither TMX nor XLIFF: it begins with <resources>"):
        read_corpus(save("a.xml", "<resources/>"))
    with pytest.raises(DragomanError, match="not a whole gzip file"):
        read_corpus(save("a.tmx.gz", gzip.compress(WRITERS["a.tmx"](UNITS).encode())[:-12]))


def test_options_for_other_formats_get_a_message(save):
    path = save("a.tmx", WRITERS["a.tmx"](UNITS))
    with pytest.raises(DragomanError, match=r"has no columns.*--langs"):
        read_corpus(path, columns="2,1")
    with pytest.raises(DragomanError, match="put them in a folder"):
        read_corpus(path, save("a.po", po(UNITS)))


def run(code, path):
    code = f"import sys\nfrom dragoman.corpus import read_corpus\n{code}"
    return subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True, check=True).stdout


def test_a_table_of_text_needs_no_library_of_another_format(save):
    code = "read_corpus(sys.argv[1]); print({'lxml', 'openpyxl'} & set(sys.modules))"
    assert run(code, save("a.tsv", "cat\tKatze\n")) == "set()\n"


FILES = {
    "plain.tsv": tsv(PAIRS),
    "plain.txt": tsv(PAIRS),
    "no extension": tsv(PAIRS),
    "tabs.csv": tsv(PAIRS),
    "credits.txt": tsv((*pair, "CC-BY #1 (Ann)") for pair in PAIRS),
    "excel.tsv": sheet(PAIRS, "\t"),
    "all quoted.tsv": sheet([("en", "de"), *PAIRS], "\t", csv.QUOTE_ALL),
    "trailing tabs.tsv": tsv([PAIRS[0], *((*pair, "") for pair in PAIRS[1:])]),
    "padded.tsv": tsv((f"{a} ", f" {b}") for a, b in PAIRS),
    "plain.csv": sheet(PAIRS),
    "SEMICOLONS.CSV": sheet(PAIRS, ";"),
    "all quoted.csv": sheet(PAIRS, ";", csv.QUOTE_ALL),
    "semicolons.txt": sheet(PAIRS, ";"),
    "bars.txt": "".join(f"{a} ||| {b}\n" for a, b in PAIRS),
    "declared.csv": "sep=;\n" + sheet(PAIRS, ";"),
    "header.csv": sheet([("Source", "Target"), *PAIRS]),
    "titled.csv": "My phrases, second edition, 2031\n" + sheet([("English", "German"), *PAIRS], ";"),
    "titled cells.csv": sheet([("Phrases", ""), ("Exported", "May"), ("", ""), ("en", "de"), *PAIRS]),
    "title alone.tsv": "My phrases\n" + tsv(PAIRS),
    "indexed.csv": sheet([("", "en", "de"), *((str(i), *pair) for i, pair in enumerate(PAIRS))]),
    "numbered.csv": sheet([("No", "English", "German"), *((f"{i}.", *pair) for i, pair in enumerate(PAIRS))]),
    "provenance first.csv": sheet([("source", "en", "de"), *(("news", *pair) for pair in PAIRS)]),
    "provenance last.csv": sheet([("text", "translation", "source"), *((*pair, "news") for pair in PAIRS)]),
    "cited.csv": sheet([("en", "de", "reference"), *((*pair, "page 3") for pair in PAIRS)]),
    "terms.csv": sheet([("Term", "Source", "Target"), *(("door", *pair) for pair in PAIRS)]),
    "wide.csv": sheet([("who", "en", "de", "when", "why"), *(("Ann", *pair, "May", "") for pair in PAIRS)]),
    "margin.csv": sheet(("", *pair, "") for pair in PAIRS),
    "joined.tsv": tsv([("en", "de"), *PAIRS[:2], ("en", "de"), *PAIRS[2:]]),
    "target first.csv": sheet([("target", "source"), *REVERSED]),
    "plain.jsonl": jsonl({"a": a, "b": b} for a, b in PAIRS),
    "objects.txt": jsonl({"id": f"n{len(a)}", "en": a, "de": b} for a, b in PAIRS),
    "keyed.jsonl": jsonl({"uuid": "f3-a9", "src_sent": a, "tgt_sent": b} for a, b in PAIRS),
    "nested.JSON": jsonl({"n": 7, "translation": {"en": a, "de": b}} for a, b in PAIRS),
    "arrays.ndjson": jsonl(PAIRS),
    "shuffled.jsonl": jsonl([{"de": PAIRS[0][1], "en": PAIRS[0][0]}, *({"en": a, "de": b} for a, b in PAIRS[1:])]),
}


SAVINGS = {
    "clean": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "blank rows": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "no final newline": lambda text: text.rstrip("\n").encode(),
    "decomposed": lambda text: unicodedata.normalize("NFD", text).encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_every_layout_gives_the_same_pairs_however_it_is_saved(save, name):
    for saving, encode in SAVINGS.items():
        assert pairs(read_corpus(save(name, encode(FILES[name])))) == PAIRS, saving
    assert pairs(read_corpus(str(save(name + ".Gz", gzip.compress(FILES[name].encode()))))) == PAIRS


cells = st.text("ab é早,;|\"'\\#\r\u2028", min_size=1, max_size=8).map(lambda text: text.strip(" ")).filter(str.strip)


@settings(max_examples=150)
@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_any_text_survives_a_spreadsheet_and_json(save, rows, separator):
    table = sheet([("source", "target"), *rows], separator, csv.QUOTE_ALL)
    assert pairs(read_corpus(save("any.csv", table))) == rows
    assert pairs(read_corpus(save("any.jsonl", jsonl({"x": a, "y": b} for a, b in rows)))) == rows


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([*'\t\n\n\r",;|{}[]: 1a', "en", "de", "sep=", '"a"', "id", "source", "null"])),
    st.sampled_from(["tsv", "csv", "txt", "jsonl"]),
    st.sampled_from([{}, {"columns": "3,1"}, {"columns": "de,en"}, {"langs": ("de", "en")}, {"keep_empty": True}]),
)
def test_any_file_gives_pairs_or_a_message_that_names_it(save, parts, extension, options):
    try:
        outcome = read_corpus(save(f"noise.{extension}", "".join(parts)), **options).summary()
    except DragomanError as error:
        outcome = str(error)
    assert f"noise.{extension}" in outcome


@pytest.mark.parametrize("name", ["plain.tsv", "header.csv", "plain.jsonl"])
def test_joined_files_leave_no_byte_order_mark_in_the_text(save, name):
    assert pairs(read_corpus(save(name, FILES[name].encode("utf-8-sig") * 2))) == PAIRS * 2


@pytest.mark.parametrize("name", ["long.tsv", "long.csv"])
def test_a_very_long_cell_is_read(save, name):
    rows = [*ANIMALS, ("; " * 100_000 + ";", "x")]
    assert pairs(read_corpus(save(name, tsv(rows) if name == "long.tsv" else sheet(rows)))) == rows


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.tsv", "\n \n", {}, "it is empty"),
        ("a.csv", "en,de\n", {}, "no rows of text"),
        ("a.tsv", "a\t\nb\t\n", {}, "no pairs.*empty side: lines 1, 2"),
        ("a.en", "Well, yes.\nNo, thanks.\n", {}, "name the file of translations"),
        ("a.txt", "One.\nTwo\tthree.\nFour.\n", {}, "name the file of translations"),
        ("a.tsv", "a\tb\n" + "c d\n" * 5, {}, "Most rows.*lines 2 to 6"),
        ("a.csv", "a,b;c\nd,e;f\n", {}, "',' or by ';'.*sep=;"),
        ("a.csv", "a,b\rc,d\re,f\r", {}, "carriage return"),
        ("a.tsv", "1\tcat\tKatze\n2\towl\tEule\n", {}, "holds numbers.*--columns 2,3"),
        ("a.tsv", "1.25\tcat\tKatze\n1.04\towl\tEule\n", {}, "holds numbers.*--columns 2,3"),
        ("a.csv", "Lfd,Vorn,Hinten\n1,cat,Katze\n2,owl,Eule\n", {}, "holds numbers.*--columns 2,3"),
        ("a.tsv", "en\tde\na\tb\n", {"columns": "1,2", "langs": ("de", "en")}, "say the opposite"),
        ("a.tsv", "a\tb\nTür\tc\n".encode("cp1252"), {}, "line 2.*--encoding"),
        ("a.tsv", "a\tb\n", {"columns": "1,3"}, "no column 3. It has 2 columns"),
        ("a.tsv", "en\tde\na\tb\n", {"columns": "en,fr"}, r"no column 'fr'. It has column 1 \('en'\)"),
        ("a.tsv", "x\tx\ty\na\tb\tc\n", {"columns": "x,y"}, "more than one column 'x'"),
        ("a.tsv", "en\tde\na\tb\n", {"columns": "en,1"}, "twice"),
        ("a.tsv", "en\tde\na\tb\n", {"langs": ("en", "fr")}, "no column in fr, only in en, de"),
        ("a.tsv", "a\tb\n", {"columns": "0,1"}, "position from 1"),
        ("a.tsv", "a\tb\n", {"columns": "1"}, "position from 1"),
        ("a.tsv", "a\tb\n", {"langs": "en"}, "--langs takes"),
        ("a.jsonl", '{"a": "b", "c": "d"}\n{"a": "b",', {}, "line 2, is not JSON"),
        ("a.jsonl", '{"a": ' + "[" * 100_000, {}, "too deep"),
        ("a.jsonl", '"text"', {}, "line 1, is not one pair"),
        ("a.jsonl", '{"text": "a"}', {}, "fields, not 1"),
        ("a.jsonl", '{"a": ["b"], "c": "d"}', {}, "line 1: the field 'a' is not a string"),
        ("a.jsonl", '{"a": "\\ud83d", "c": "d"}', {}, "half a character"),
        ("a.json", '[\n {"a": "b", "c": "d"}\n]', {}, "one JSON document"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_input_is_refused_with_its_cause(save, name, content, options, message):
    with pytest.raises(DragomanError, match=message):
        read_corpus(save(name, content), **options)


@pytest.mark.parametrize("limit", ["MAX_LINES", "MAX_CHARACTERS"])
def test_a_corpus_too_large_for_memory_is_refused(save, monkeypatch, limit):
    monkeypatch.setattr(f"dragoman.formats.common.limits.{limit}", 3)
    with pytest.raises(DragomanError, match="Use a part of it"):
        read_corpus(save("a.tsv", tsv(PAIRS)))


def test_reading_does_not_depend_on_the_locale(save):
    code = "import sys, dragoman.corpus as f; print(ascii(f.read_corpus(sys.argv[1]).targets[-1]))"
    environment = os.environ | {"LANG": "C", "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    output = subprocess.check_output([sys.executable, "-c", code, save("句子.tsv", tsv(PAIRS))], env=environment)
    assert output.decode().strip() == ascii(PAIRS[-1][1])


@pytest.mark.parametrize("marked", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_byte_order_mark_wins_over_a_named_encoding(tmp_path, marked):
    (tmp_path / "a.csv").write_text(sheet([("en", "de"), *PAIRS], ";"), marked)
    assert pairs(read_corpus(tmp_path / "a.csv", encoding="cp1252")) == PAIRS


@pytest.mark.parametrize(("name", "advice"), [("a.XLS", "CSV UTF-8"), ("a.srt.gz", "does not learn from .srt")])
def test_a_format_that_is_not_read_is_named(tmp_path, name, advice):
    (tmp_path / name).write_bytes(b"PK\3\4\0")
    with pytest.raises(DragomanError, match=advice):
        read_corpus(tmp_path / name)


@pytest.mark.parametrize("wrong", [{"path": 7}, {"target": [1]}, {"columns": 2}, {"langs": 5}, {"langs": {"en", "de"}}])
def test_an_argument_of_the_wrong_type_is_refused(save, wrong):
    with pytest.raises(DragomanError, match=r"not by|cannot use|such as en de"):
        read_corpus(**{"path": save("a.tsv", tsv(PAIRS)), **wrong})
