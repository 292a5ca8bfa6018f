"""TBX, of 2008 (<termEntry>) and of 2019 (<conceptEntry>): concepts, each with its terms in several languages."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator

from dragoman.errors import DragomanError
from dragoman.formats.corpus import NoPairsError
from dragoman.formats.inline import text_of
from dragoman.formats.varieties import Sides, distance, tag_of
from dragoman.formats.xml import LANG, Element, root_name, stream_xml
from dragoman.text.lines import harmless

_PREFERRED, _ADMITTED, _DEPRECATED = range(3)
_STATUS_NOTES = ("administrativestatus", "normativeauthorization", "usagestatus", "status")
_UNWANTED = re.compile("deprecated|superseded|obsolete|forbidden|not ?recommended")

Term = tuple[int, str]
"""A term's standing, and its text."""


def tbx_terms(data: bytes, name: str, langs: tuple[str, str] | None) -> Iterator[tuple[str, str]]:
    """Each source term of a concept, with its best target term."""
    if (root := root_name(io.BytesIO(data), name)) not in ("martif", "tbx"):
        raise DragomanError(f"{name} is XML, but not TBX: it begins with <{harmless(root, 40)}>. Export it as TBX.")
    sides, outdated = Sides(name, langs), []
    for entry in stream_xml(io.BytesIO(data), name, ["termEntry", "conceptEntry"]):
        terms = _languages(entry, langs)
        main = tag_of(entry.getroottree().getroot().get(LANG))
        tags = tuple(sorted(terms, key=lambda tag: (tag != main, distance(main, tag) is None)))
        if found := sides.find(tags):
            standing, target = min(terms[tags[found[1]]], key=lambda term: term[0])
            for rank, source in terms[tags[found[0]]] if standing != _DEPRECATED else ():
                if rank == _DEPRECATED:
                    outdated.append((source, target))
                else:
                    yield source, target
    if missing := sides.missing():
        raise NoPairsError(missing, sides.seen)
    yield from outdated  # last, so that a concept for which the same word is current wins


def _languages(entry: Element, langs: tuple[str, str] | None) -> dict[str, list[Term]]:
    terms = defaultdict(list)
    for section in entry.iterchildren("{*}langSet", "{*}langSec"):
        tag = tag_of(section.get(LANG) or section.get("lang"))
        # A text in English may say either colour or color.
        if langs and distance(langs[0], tag) is not None and distance(langs[1], tag) is None:
            tag = tag_of(langs[0])
        for group in section.iterchildren("{*}tig", "{*}ntig", "{*}termSec"):
            if text := text_of(next(group.iter("{*}term"), None)):
                terms[tag].append((_standing(group), text))
    return terms


def _standing(group: Element) -> int:
    """A note gives it: <termNote type="administrativeStatus"> or, in the other style of 2019, an element so named."""
    notes = (note for note in group.iter() if note.get("type", note.tag).rpartition("}")[2].lower() in _STATUS_NOTES)
    status = " ".join(note.text or "" for note in notes).lower()
    return _DEPRECATED if _UNWANTED.search(status) else _PREFERRED if "preferred" in status else _ADMITTED
