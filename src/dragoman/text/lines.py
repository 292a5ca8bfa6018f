"""The one place where a file or a pipe becomes lines of text."""

import codecs
import gzip
import io
import re
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import repeat
from pathlib import Path
from typing import Any, BinaryIO

from dragoman.errors import DragomanError
from dragoman.text.encodings import EncodingError, encoding_of, undecodable

MAX_LINE = 10_000_000
"""The longest line, in characters."""

_BLOCK = 1 << 19  # bytes

SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROLS = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029]")
# Up to the end of a sentence, else up to a space, else anywhere.
_PIECE = re.compile(r"\S.{0,199}?(?:(?<=[.!?])(?=\s)|(?<=[。！？]))|\S.{0,199}(?<=\S)(?!\S)|\S{1,200}")

# A decoder works a block ahead of the reader, so its exception cannot name the line. Have it leave a
# mark that no valid text contains instead.
codecs.register_error("dragoman.mark", lambda error: ("\udcff", error.end))


def read_lines(source: Path | BinaryIO, encoding: str | None = None, *, name: str | None = None) -> Iterator[str]:
    """Yield each line as soon as it has arrived, in NFC and without its ending. Only LF and CRLF end a line.

    A path that ends in .gz is decompressed. A stream is left open; `name` is what messages call it.
    """
    name = name or (str(source) if isinstance(source, Path) else "standard input")
    with opened(source, name) as stream:
        yield from _decoded_lines(stream, encoding, name)


def read_blocks(path: Path, encoding: str | None = None) -> Iterator[tuple[bytes, int | None]]:
    """The lines of `read_lines` in UTF-8, thousands at a time, each with a line feed. Most need no decoding.

    Beside each block is its place in the file, if the file has those very bytes.
    """
    name, first, place = str(path), 1, 0
    with opened(path) as stream:
        if encoding_of(stream.peek(4)[:4], encoding) != "utf-8":  # type: ignore[attr-defined]
            yield from zip(_joined(_decoded_lines(stream, encoding, name)), repeat(None))
            return
        is_plain = not isinstance(stream, gzip.GzipFile)
        while data := stream.read(_BLOCK):
            data += stream.readline(4 * (MAX_LINE + 2))
            bare = data.replace(b"\r\n", b"\n") if b"\r" in data else data
            # The first block has the checks of a first line, and spares a small file the import of NumPy.
            count = _clean_lines(bare) if first > 1 else 0
            for block in [bare] if count else _joined(_decoded_lines(io.BytesIO(data), "utf-8", name, first)):
                first += count or block.count(b"\n")
                yield block, place if is_plain and block is data else None
            place += len(data)


def _clean_lines(data: bytes) -> int:
    """How many there are, if they are whole lines of UTF-8 that `_decoded_lines` would leave as they are; else 0."""
    import numpy as np

    if len(data) > MAX_LINE or not data.endswith(b"\n"):
        return 0
    # No ASCII character combines with the one before it, so each run of others needs only the one that it follows.
    values = np.frombuffer(data, np.uint8)
    telling = values >= 0x80
    telling[:-1] |= telling[1:]
    try:
        text = values[telling].tobytes().decode()
    except UnicodeDecodeError:
        return 0
    is_clean = "\ufeff" not in text and unicodedata.is_normalized("NFC", text)
    return int(np.count_nonzero(values == ord("\n"))) if is_clean else 0


def _joined(lines: Iterator[str]) -> Iterator[bytes]:
    block = bytearray()
    for line in lines:
        block += f"{line}\n".encode()
        if len(block) >= _BLOCK:
            yield bytes(block)
            block.clear()
    yield bytes(block)


def _decoded_lines(stream: BinaryIO, encoding: str | None, name: str, first: int = 1) -> Iterator[str]:
    """`first` is the number of the line at which the stream stands. Only at line 1 can a mark name the encoding."""
    try:
        with ExitStack() as stack:
            text = _open_text(stream, encoding, first == 1, stack)
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE + 2), ""), first):
                if line == "\ufeff":  # the mark of an empty file
                    return
                if line.endswith("\n"):
                    line = line[:-1].removesuffix("\r")
                line = line.lstrip("\ufeff")  # on any line: files that were joined keep their marks
                yield checked_line(line, number, name, text.encoding)
    except UnicodeError as error:
        raise EncodingError(f"{name} is not {encoding} text: {error}.", "Check --encoding.") from None


def checked_line(line: str, number: int, name: str, encoding: str) -> str:
    """The line in NFC, if it is text and not too long."""
    if number == 1 and "\0" in line:
        raise EncodingError(
            f"{name}, line 1, holds NUL bytes, so this is not a text file.",
            "Save it as UTF-8 text, or name its encoding with --encoding.",
        )
    if not line.isascii() and SURROGATE.search(line):
        raise undecodable(name, number, encoding)
    if len(line) > MAX_LINE:
        raise DragomanError(
            f"{name}, line {number}, is longer than {MAX_LINE:,} characters.", "Put one sentence on each line."
        )
    return unicodedata.normalize("NFC", line)


@contextmanager
def opened(source: Path | BinaryIO, name: str | None = None) -> Iterator[BinaryIO]:
    """The bytes of a file, decompressed if it ends in .gz, or of a stream. A fault in reading them is explained."""
    with explaining_faults(name or str(source)):
        if isinstance(source, Path):
            opener: Any = gzip.open if source.suffix.lower() == ".gz" else open
            with opener(source, "rb") as stream:
                yield stream
        else:
            yield source


@contextmanager
def explaining_faults(name: str) -> Iterator[None]:
    """Those in reading a file."""
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise DragomanError(
            f"{name} is not a whole gzip file.", "Fetch it again or, if it is not compressed, take .gz off its name."
        ) from None
    except OSError as error:
        raise DragomanError(f"Cannot read {name}: {error.strerror}.", "Check the path.") from None


def extension_of(name: str) -> str:
    """In lower case, and .csv for pairs.CSV.gz."""
    return Path(name.lower().removesuffix(".gz")).suffix


def one_line(text: str) -> str:
    """A model reads and writes lines, so a line break inside a cell or a string becomes a space."""
    return text.replace("\r\n", " ").replace("\n", " ") if "\n" in text else text


def pieces_of(text: str, start: int, end: int) -> list[tuple[int, int]]:
    """Cuts a stretch that is too long for a model into two pieces or more, without the spaces around them."""
    if end - start == 1:
        raise DragomanError("The model's prefix leaves no room in the tokens that it reads.", "Shorten it.")
    if len(pieces := [match.span() for match in _PIECE.finditer(text, start, end)]) > 1:
        return pieces
    middle = text.rfind(" ", start + 1, (start + end) // 2 + 1)
    middle = middle if middle > 0 else (start + end) // 2
    return [match.span() for a, b in ((start, middle), (middle, end)) for match in _PIECE.finditer(text, a, b)]


def harmless(text: str, longest: int = 200) -> str:
    """Text from a corpus or a model, short and without the characters that steer a terminal."""
    return _CONTROLS.sub(" ", text if len(text) <= longest else text[: longest - 1] + "…")


def _open_text(source: BinaryIO, encoding: str | None, at_start: bool, stack: ExitStack) -> io.TextIOWrapper:
    stream: Any = source
    if not hasattr(source, "peek"):
        stream = io.BufferedReader(stream)
        stack.callback(_release, stream)
    encoding = encoding_of(stream.peek(4)[:4], encoding) if at_start else encoding
    text = io.TextIOWrapper(stream, encoding, errors="dragoman.mark", newline="\n")
    stack.callback(_release, text)
    return text


def _release(wrapper: io.TextIOWrapper | io.BufferedReader) -> None:
    """Stop a wrapper from closing the caller's stream when it is collected."""
    if not wrapper.closed:
        wrapper.detach()
