"""The table of formats, and what all documents share."""

import pytest

from dragoman.errors import DragomanError
from dragoman.formats import FORMATS, File, format_of, load, parse_format, translate_document, translate_documents
from tests.support.passages import rewriting


@pytest.mark.parametrize(
    ("source", "written", "wanted"),
    [
        ("Colour", "Farbe.", "Farbe"),
        ("Colour.", "Farbe.", "Farbe."),
        ("Colour:", "Farbe.", "Farbe:"),
        ("Colour:", "颜色。", "颜色："),
        ("Loading...", "Lädt.", "Lädt..."),
        ("Loading", "Lädt...", "Lädt..."),
        ("If it rains,", "Wenn es regnet.", "Wenn es regnet,"),
        ("Pens etc.,", "Stifte usw.", "Stifte usw."),
        ("Wait for {name}", "Warte auf {name}.", "Warte auf {name}"),
        ("Price (net)", "Preis (netto).", "Preis (netto)"),
        ("Price in €", "Preis in €.", "Preis in €"),
        ("हिंदी", "Hindi.", "Hindi"),
        ("Say “no.”", "Sag „nein“.", "Sag „nein“."),
    ],
)
def test_a_passage_gains_no_full_stop(source, written, wanted):
    output = translate_document(File(f"<p>{source}</p>".encode(), "a"), "html", rewriting(lambda _: written))
    assert output.decode() == f"<p>{wanted}</p>"


def test_several_documents_each_get_their_own_translations():
    files = [File(data, "a") for data in (b"<p>a<p>b", b"<br>", b"c")]
    assert translate_documents(files, "html", rewriting(str.upper)) == [b"<p>A<p>B", b"<br>", b"C"]


@pytest.mark.parametrize(
    "name",
    [
        *("memory.TMX", "en.yml", "film.ass", "app.resx", "php.ini", "main.ftl", "rows.csv"),
        *("index.rst", "Localizable.strings", "app.ts", "paper.tex", "test.en", "rows.csv.gz"),
    ],
)
def test_a_file_of_unknown_kind_is_refused_unless_its_format_is_named(name):
    with pytest.raises(DragomanError, match=f"Convert {name} to .*, or add --format text"):
        format_of(name)
    assert parse_format(".TXT") == "text"


@pytest.mark.parametrize(
    ("name", "format"),
    [
        *((name, None) for name in ("", "notes", "v1.2/notes", "/dev/fd/63", "notes.gz", "notes.TXT.gz")),
        *(("notes.de.TXT", "text"), ("page.xhtml", "html"), ("job.mxliff", "xliff")),
    ],
)
def test_a_name_shows_its_format(name, format):
    assert format_of(name) == format


def test_a_gzipped_document_is_not_taken_for_text():
    with pytest.raises(DragomanError, match="Unpack it first"):
        format_of("page.html.gz")


def test_each_row_of_the_table_names_readers_that_exist_and_extensions_of_its_own():
    for extensions, _, _, *readers in FORMATS.values():
        assert any(readers)
        assert all(callable(load(reader)) for reader in readers if reader)
        assert sum(not set(extensions).isdisjoint(other.extensions) for other in FORMATS.values()) == 1
