"""Markdown: CommonMark with GitHub's tables, strikethrough, task lists, alerts, footnotes and math."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Literal

from markdown_it.token import Token
from markdown_it.utils import EnvType

from dragoman.documents.document import File
from dragoman.documents.html_reader import MARKUP, HtmlReader
from dragoman.documents.markdown_parser import parse_blocks, parse_inline, starts_html
from dragoman.documents.markdown_writer import ADDRESS, EMPHASIS, Block, write_block
from dragoman.documents.pieces import Piece, stretches
from dragoman.documents.splicing import Slot, Spliced, check_size

MAX_CHARACTERS = 10_000_000

_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n|\Z)")
_TOML = re.compile(r"\+\+\+[ \t]*[\r\n].*?[\r\n]\+\+\+(?=[ \t]*(?:[\r\n]|\Z))", re.DOTALL)
# Text to the parser, but an escape would spoil it for the programs that read the file next.
_VERBATIM = re.compile(
    r"""(?P<address>(?<![a-zA-Z0-9])(?:https?://|www\.)[\w\-.~:/?\#@!$&'+,;=%()]*[\w/=\#]\)?)
    | \{\{[^{}*`\n]*+\}\} | \[\[[^\[\]*`\n]*+\]\] | \[TOC\]  # a template's variable, a wiki link, the contents
    | (?P<directive>\{[%\#:.][^{}*`\n]*+\} | ^[ ]*+(?::::|!!![ ])[^\n]*+)  # a template's tag, an id, a container""",
    re.VERBOSE | re.MULTILINE,
)
_KINDS: dict[str, Literal["text", "word", "point", "break"]] = {
    "text_special": "text",
    "footnote_ref": "point",
    "hardbreak": "break",
}


class Markdown(Spliced):
    def __init__(self, file: File) -> None:
        super().__init__(file)
        check_size(file, len(self.text), MAX_CHARACTERS, "characters")
        self._lines = _LINE.findall(self.text.replace("\0", "\ufffd"))  # as the parser sees them
        self._starts = [0, *accumulate(map(len, self._lines))]
        front = match[0] if (match := _TOML.match(self.text)) else ""
        self._env: EnvType = {}
        self._labels: dict[int, str] = {}
        tokens = parse_blocks(re.sub(r"[^\r\n]", " ", front) + self.text[len(front) :], self._env, file.name)
        blocks = list(self._blocks(tokens))
        # The file without the markers of quotes and lists, so that a block is one stretch, in its own place.
        self._bare = "".join(self._lines).replace("\r\n", "\n ").replace("\r", "\n")
        reader = HtmlReader(self._bare)
        for is_html, start, end in blocks:
            (self._read_html if is_html else self._read_inline)(reader, start, end)
        self.slots = sorted(self.slots + reader.slots, key=lambda slot: slot.start)

    def _blocks(self, tokens: Sequence[Token]) -> Iterator[tuple[bool, int, int]]:
        """Whether each block is HTML, and where its content starts and ends. The parser tells only its lines."""
        column = None  # how far we have come in a table's row
        for token in tokens:
            if token.type in ("tr_open", "tr_close"):
                column = self._env["columns"].get(token.map[0], 0) if token.map else None
            if token.type not in ("inline", "html_block") or not token.map or not token.content.strip():
                continue
            if column is None:
                yield token.type == "html_block", *self._unmark(token.content, *token.map)
            else:
                cell, start = token.content.replace("|", "\\|"), self._starts[token.map[0]]
                column = self._lines[token.map[0]].index(cell, column) + len(cell)
                yield False, start + column - len(cell), start + column

    def _unmark(self, content: str, first: int, last: int) -> tuple[int, int]:
        """Blank what stands before each line of a block's content, and give the content's place."""
        wanted = [line.strip(" \t") for line in content.removesuffix("\n").split("\n")]
        places = []
        for number in reversed(range(first, last)):  # the first line may hold nothing but a task's box
            line = self._lines[number]
            if wanted and (found := line.rstrip("\r\n").rfind(wanted[-1])) >= 0:
                self._lines[number] = " " * found + line[found:]
                places += [self._starts[number] + found + len(wanted.pop()), self._starts[number] + found]
        return places[-1], places[0]

    def _read_html(self, reader: HtmlReader, start: int, end: int) -> None:
        # Some tags start a block of HTML only while they have its first line to themselves.
        tag = MARKUP.match(self._bare, start, end)
        if tag and self._bare[tag.end() : end].lstrip(" \t").startswith("\n") and not starts_html(tag[0]):
            reader.read(start, tag.end())
            reader.finish()
            start = tag.end()
        reader.read(start, end)
        reader.finish()

    def _read_inline(self, reader: HtmlReader, start: int, end: int) -> None:
        depth = reader.depth
        self._read_tokens(reader, start, end)
        self._add_slot(start, end, reader.take())
        reader.close(depth)  # a tag that a sentence leaves open does not reach the next block

    def _read_tokens(self, reader: HtmlReader, start: int, end: int) -> None:
        text_start = start  # of the last link
        for token, left, right in parse_inline(self._bare, start, end, self._env):
            self._read_text(reader, start, left)
            start = right
            if token.type == "html_inline":
                reader.read(left, right)
            elif token.type == "link_open":
                text_start = right
                reader.add(Piece("open", left, right, name="link"))
            elif token.type == "link_close":
                self._note_label(text_start, left, right)
                reader.add(Piece("close", left, right, name="link"))
            elif token.nesting:
                reader.add(Piece("open" if token.nesting > 0 else "close", left, right, name=EMPHASIS + token.tag))
            elif token.type == "image":
                reader.add(Piece("word", left, right))
                if reader.translating:
                    self._read_description(left + 2, left + 2 + len(token.content), right)
            else:
                reader.add(Piece(_KINDS.get(token.type, "word"), left, right, token.content))
        self._read_text(reader, start, end)

    def _read_description(self, start: int, bracket: int, end: int) -> None:
        """An image's description is a passage of its own."""
        reader = HtmlReader(self._bare)
        self._read_tokens(reader, start, bracket)
        self._note_label(start, bracket, end)
        self._add_slot(start, end, [*reader.take(), Piece("break", bracket, end)])

    def _read_text(self, reader: HtmlReader, start: int, end: int) -> None:
        for match in _VERBATIM.finditer(self._bare, start, end):
            if start < match.start():
                reader.add(Piece("text", start, match.start(), self._bare[start : match.start()]))
            text = match[0].removesuffix(")") if match[0].count(")") > match[0].count("(") else match[0]
            start = match.start() + len(text)
            kind: Literal["break", "word"] = "break" if match["directive"] else "word"
            reader.add(Piece(kind, match.start(), start, text, ADDRESS if match["address"] else ""))
        if start < end:
            reader.add(Piece("text", start, end, self._bare[start:end]))

    def _note_label(self, start: int, bracket: int, end: int) -> None:
        if self._bare[bracket:end] in ("]", "][]"):
            self._labels[bracket] = " ".join(self._bare[start:bracket].split())

    def _add_slot(self, start: int, end: int, pieces: list[Piece]) -> None:
        if found := list(stretches(self._bare, pieces)):
            block = Block(start, end, pieces, found, self._labels, self._env)
            self.slots.append(Slot(start, end, [stretch.passage for stretch in found], partial(write_block, block)))
