import codecs
import gzip
import io
import os
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dragoman.errors import DragomanError
from dragoman.text import lines
from dragoman.text.lines import read_blocks, read_lines


def read(data, encoding=None):
    return list(read_lines(io.BytesIO(data), encoding))


@pytest.mark.parametrize("inside", ["\r", "\u2028", "\u2029", "\x85", "\f", "\v", "\x1c"])
def test_only_lf_and_crlf_end_a_line(inside):
    assert read(f"red{inside}kite\r\nblue boat\n".encode()) == [f"red{inside}kite", "blue boat"]


@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\n\ufeff"), min_size=1), min_size=1),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    st.sampled_from(["\n", "\r\n"]),
    st.booleans(),
)
def test_lines_come_back_in_nfc_however_they_were_saved(texts, encoding, ending, final):
    data = (ending.join(texts) + ending * final).encode(encoding)
    assert read(data) == [unicodedata.normalize("NFC", text) for text in texts]


def test_a_big_endian_mark_is_understood():
    assert read(codecs.BOM_UTF16_BE + "早\n".encode("utf-16-be")) == ["早"]


def test_blank_lines_are_lines():
    assert read(b"hi\n\n  \nbye\n") == ["hi", "", "  ", "bye"]
    assert read(b"") == []


@pytest.mark.parametrize(("text", "encoding"), [("Tür", "cp1252"), ("早上好", "gb18030"), ("Tür", "UTF8")])
def test_a_named_encoding_is_used(text, encoding):
    assert read(text.encode(encoding), encoding) == [text]


def test_bytes_that_are_not_utf8_are_refused_with_their_line(tmp_path):
    path = tmp_path / "old.txt"
    path.write_bytes(b"plain\n" * 5000 + "Tür\n".encode("cp1252"))
    with pytest.raises(DragomanError, match=r"old\.txt, line 5001, .*--encoding"):
        list(read_lines(path))


@pytest.mark.parametrize("encoding", ["klingon", "hex", "utf\0"])
def test_an_unknown_encoding_is_refused(encoding):
    with pytest.raises(DragomanError, match="no text encoding"):
        read(b"a", encoding)


def test_a_binary_file_is_refused():
    with pytest.raises(DragomanError, match="not a text file"):
        read(b"PK\x03\x04\x14\x00\x06\x00")


@pytest.mark.parametrize("data", [gzip.compress(b"line\n" * 99)[:-9], b"plain text\n"])
def test_a_broken_gzip_file_is_refused(tmp_path, data):
    (tmp_path / "a.GZ").write_bytes(data)
    with pytest.raises(DragomanError, match="not a whole gzip file"):
        list(read_lines(tmp_path / "a.GZ"))


@pytest.mark.parametrize("name", ["missing.txt", "."])
def test_an_unreadable_path_is_named(tmp_path, name):
    with pytest.raises(DragomanError, match=f"Cannot read .*{tmp_path.name}"):
        list(read_lines(tmp_path / name))


def test_an_endless_line_is_refused_and_never_split(monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE", 10)
    assert read(b"0123456789\r\n") == ["0123456789"]
    with pytest.raises(DragomanError, match="line 2, is longer than 10"):
        read(b"a\n" + b"b" * 11 + b"\n")


def test_a_line_arrives_before_its_pipe_closes():
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb") as source, os.fdopen(writer, "wb", buffering=0) as sink:
        sink.write(b"a\n")
        assert next(read_lines(source)) == "a"


def test_a_stream_is_left_open():
    stream = io.BytesIO(b"a\n")
    assert list(read_lines(stream)) == ["a"]
    assert not stream.closed


def outcome(read):
    try:
        return read()
    except DragomanError as error:
        return str(error)


TEXTS = [
    "e",
    "é",
    "\u0301",
    "\u0323",
    "\u1100",
    "\u1161",
    "\u212b",
    "早",
    "\U0001f989",
    "\ufeff",
    "\0",
    " ",
    "\r",
    "\r\n",
]
PARTS = [*(text.encode() for text in TEXTS), *[b"\n", b"ab\n"] * 5]


@given(
    st.lists(st.sampled_from(PARTS), max_size=40),
    st.sampled_from([b"", b"", b"", b"\xc3", b"\xa9", b"\xc3a\xa9", b"\xed\xa0\x80", b"\xff\xfe", b"a" * 200]),
    st.sampled_from([None, None, "utf-8-sig", "latin-1"]),
    st.data(),
)
def test_blocks_hold_the_lines_and_meet_the_same_faults(tmp_path_factory, parts, fault, encoding, data):
    parts.insert(data.draw(st.integers(0, len(parts))), fault)
    (path := tmp_path_factory.getbasetemp() / "blocks.txt").write_bytes(b"".join(parts))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "_BLOCK", data.draw(st.integers(1, 9)))
        patch.setattr(lines, "MAX_LINE", 45)
        expected = outcome(lambda: "".join(f"{line}\n" for line in read_lines(path, encoding)).encode())
        assert outcome(lambda: b"".join(block for block, _ in read_blocks(path, encoding))) == expected
