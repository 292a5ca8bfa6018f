"""XML written back in the form in which it came."""

import json
import re

from lxml import etree

SPACE = "{http://www.w3.org/XML/1998/namespace}space"

UNWRITABLE = re.compile("([\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff])")
"""The characters that XML cannot hold, even as references."""


def writable(text: str) -> str:
    return UNWRITABLE.sub(lambda found: " " if found[0].isspace() else "", text)


def serialise(tree: etree._ElementTree, original: bytes) -> bytes:
    """In UTF-8, with the original's declaration and line endings."""
    before = original.decode(json.detect_encoding(original), "replace")
    declaration = re.match(r"<\?xml\s[^>]*\?>\s*", before)
    start = re.sub(r"""(encoding\s*=\s*["'])(?!(?i:utf-8))[^"']*""", r"\1UTF-8", declaration[0]) if declaration else ""
    text = start + etree.tostring(tree, encoding="unicode") + before[len(before.rstrip()) :]
    text = text.replace("\r\n", "\n")
    return (text.replace("\n", "\r\n") if "\r\n" in before else text).encode()
