"""The one place where XML is parsed. Nothing is fetched, and libxml2's own limits on size stay on."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any, TypeAlias

from lxml import etree

from dragoman.errors import DragomanError
from dragoman.text.lines import harmless

Element: TypeAlias = etree._Element

MAX_DEPTH = 256
MAX_TEXT = 10_000_000
"""libxml2's limits: how deep elements nest, and the bytes of one run of text."""

LANG = "{http://www.w3.org/XML/1998/namespace}lang"

# An entity that the file itself spells out is expanded, until the text outgrows the file several times over.
_SAFE: dict[str, Any] = {"resolve_entities": "internal", "load_dtd": False, "no_network": True, "huge_tree": False}
_STALE_DECLARATION = re.compile(rb"<\?xml[^>]{1,80}encoding *= *.utf-?16", re.IGNORECASE)
_BLOCK = 1 << 16


def parse_xml(data: bytes, name: str) -> etree._ElementTree:
    """The whole tree, with its comments, CDATA sections and DOCTYPE, so that it can be written back."""
    with _explained(name):
        parser = etree.XMLParser(strip_cdata=False, encoding=_true_encoding(data), **_SAFE)
        return etree.fromstring(data, parser).getroottree()


def stream_xml(stream: IO[bytes], name: str, tags: Sequence[str]) -> Iterator[Element]:
    """Each element with one of these names, in any namespace, as it ends.

    Its ancestors and their attributes are there too. It and all before it are freed when the next is asked for.
    """
    for element in _events(stream, name, "end", [f"{{*}}{tag}" for tag in tags]):
        yield element
        element.clear()
        while (parent := element.getparent()) is not None:
            while element.getprevious() is not None:
                del parent[0]
            element = parent


def root_name(stream: IO[bytes], name: str) -> str:
    """What the outermost element is called. Only the start of the file is read."""
    return local_name(next(_events(stream, name, "start", None)))


def local_name(element: Element) -> str:
    """Without its namespace. A comment has no name."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def qualified(neighbour: Element, name: str) -> str:
    """A name in the element's own namespace, which differs from one version of a format to the next."""
    return str(neighbour.tag).removesuffix(local_name(neighbour)) + name


def child_of(parent: Element, name: str) -> Element | None:
    """The first of that name, and never an extension's namesake."""
    return next(parent.iterchildren(qualified(parent, name)), None)


def inherited(element: Element, attribute: str) -> str | None:
    """The value on the element, or else on the nearest ancestor that has one."""
    holder: Element | None = element
    while holder is not None and not holder.get(attribute):
        holder = holder.getparent()
    return None if holder is None else holder.get(attribute)


def _events(stream: IO[bytes], name: str, event: str, tags: list[str] | None) -> Iterator[Element]:
    block = stream.read(_BLOCK)
    encoding = _true_encoding(block)
    parser = etree.XMLPullParser([event], tag=tags, encoding=encoding, remove_comments=True, remove_pis=True, **_SAFE)
    with _explained(name):
        while block:
            parser.feed(block)
            # lxml passes over an unknown entity here, and would take the next block for a new document.
            if errors := parser.feed_error_log.filter_from_errors():
                raise etree.XMLSyntaxError(errors[0].message, errors[0].type, errors[0].line, errors[0].column)
            yield from (element for _, element in parser.read_events())
            block = stream.read(_BLOCK)
        parser.close()
        yield from (element for _, element in parser.read_events())


def _true_encoding(start: bytes) -> str | None:
    """A declaration of UTF-16 that can be read as ASCII is false: an editor has converted the file."""
    return "utf-8" if _STALE_DECLARATION.match(start) else None


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except etree.XMLSyntaxError as error:
        raise DragomanError(f"{name}, line {max(error.lineno or 1, 1)}, {_fault(error)}") from None


def _fault(error: etree.XMLSyntaxError) -> str:
    said = harmless(re.sub(r",? *line \d+, column \d+.*", "", error.msg or "", flags=re.DOTALL)).strip(" .")
    codes = etree.ErrorTypes
    if "depth" in said and "ntity" not in said:
        return f"nests its elements more than {MAX_DEPTH} deep. Export it again with less nesting."
    if error.code == codes.ERR_ENTITY_LOOP or "Maximum entity" in said:
        return "has entities that expand to far more than the file holds. Write their text out in full."
    if "XML_PARSE_HUGE" in said:
        return f"has a run of text over {MAX_TEXT // 10**6} MB. Export it again without embedded files."
    if error.code in (codes.ERR_UNDECLARED_ENTITY, codes.WAR_UNDECLARED_ENTITY):
        return (
            f"uses an entity whose text is not in the file ({said}), and none is ever fetched. "
            "Write the character itself, and & as &amp;."
        )
    if "encoding" in said.lower():
        return (
            f"is not in the encoding that it declares ({said}). Save it as UTF-8, "
            'or name its encoding in its first line, as in <?xml version="1.0" encoding="windows-1252"?>.'
        )
    return f"is not well-formed XML ({said}). Mend it, or export the file again."
