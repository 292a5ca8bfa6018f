"""Plain text, line for line."""

import io
import re
from collections.abc import Sequence

from dragoman.documents.document import File
from dragoman.documents.splicing import Copy, Slot, Spliced
from dragoman.text.lines import one_line, read_lines
from dragoman.text.passage import Passage, plain

_LINE = re.compile("\ufeff?(.*?)(?:\r?\n|\\Z)")


class Plain(Spliced):
    def __init__(self, file: File) -> None:
        lines = list(read_lines(io.BytesIO(file.data), file.encoding, name=file.name))
        super().__init__(file)
        for line, place in zip(lines, _LINE.finditer(self.text), strict=False):
            if line.strip():
                self.slots.append(Slot(*place.span(1), [[line]], _write))


def _write(translations: Sequence[Passage], copy: Copy) -> str:
    return one_line(plain(translations[0]))
