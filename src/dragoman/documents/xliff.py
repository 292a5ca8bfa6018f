"""XLIFF 1 and 2. Targets that are missing or empty are filled, and marked for review."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dragoman.documents.bilingual import check_language, model_language
from dragoman.documents.document import File
from dragoman.documents.xliff_inline import Reader, copy_content, text_of, write
from dragoman.documents.xml_output import SPACE, serialise
from dragoman.errors import MisreadError
from dragoman.formats.xliff import NOT_BEGUN, is_to_translate, segments_of
from dragoman.formats.xml import LANG, Element, child_of, local_name, parse_xml, qualified
from dragoman.text.lines import harmless
from dragoman.text.passage import Passage

_UNTRANSLATED = {*NOT_BEGUN, "initial"}

# An ICU message mixes its keywords with its text, and a translated keyword breaks the program.
_CHOICE = re.compile(r"\{\s*\w+\s*,\s*(?:plural|select|selectordinal)\s*,")


@dataclass(frozen=True)
class _Gap:
    """A translation to be made. `holder` is a <trans-unit> or a <segment>."""

    holder: Element
    source: Element  # its <source>, or one sentence of its <seg-source>
    passage: Passage
    sentence: str | None = None  # the id of that sentence


class Xliff:
    def __init__(self, file: File) -> None:
        self._file, self._tree = file, parse_xml(file.data, file.name)
        root = self._tree.getroot()
        if local_name(root) != "xliff":
            raise MisreadError(
                f"{file.name} is not XLIFF: its outermost element is <{harmless(local_name(root), 40)}>. Check the file"
            )
        self._second = root.get("version", "").startswith("2") or "srcLang" in root.attrib
        self._fields = ("srcLang", "trgLang") if self._second else ("source-language", "target-language")
        for scope in [root] if self._second else root.iterchildren(qualified(root, "file")):
            check_language(file, "source", scope.get(self._fields[0], ""), self._fields[0])
            check_language(file, "target", scope.get(self._fields[1], ""), self._fields[1])
        name, gaps = ("unit", _gaps_in_unit) if self._second else ("trans-unit", _gaps_in_trans_unit)
        self._gaps = [gap for unit in root.iter(qualified(root, name)) for gap in gaps(unit) if _translatable(gap)]
        self.passages = [gap.passage for gap in self._gaps]

    def render(self, translations: Sequence[Passage]) -> bytes:
        holder = None
        for gap, translation in zip(self._gaps, translations, strict=True):
            if gap.holder is not holder:
                holder = gap.holder
                target = self._target(holder)
                sentences = segments_of(target)
            place = target if gap.sentence is None else sentences[gap.sentence]
            write(place, gap.source, gap.passage, translation, code_points=self._second)
        return serialise(self._tree, self._file.data) if self._gaps else self._file.data

    def _target(self, holder: Element) -> Element:
        """Marked for review, and with a place for each sentence if the source is cut into them."""
        source, segmented = next(holder.iterchildren(qualified(holder, "source"))), child_of(holder, "seg-source")
        language = self._language(holder)
        if (target := child_of(holder, "target")) is None:
            target = _add_after(source if segmented is None else segmented, "target")
            if SPACE in source.attrib:
                target.set(SPACE, source.attrib[SPACE])
            if LANG in source.attrib and language:
                target.set(LANG, language)
        if segmented is not None and segments_of(segmented) and not segments_of(target):
            copy_content(target, segmented)
        if self._second:
            # Its states run initial, translated, reviewed, final. A subState is a prefix of our own and a value.
            holder.attrib.update({"state": "translated", "subState": "dragoman:needs-review"})
        else:
            target.attrib.update({"state": "needs-review-translation", "state-qualifier": "mt-suggestion"})
            if holder.get("approved") == "yes":
                holder.set("approved", "no")
        return target

    def _language(self, holder: Element) -> str | None:
        """The target language, which is written down if the file lacks it. XLIFF 2 demands one: und is "unknown"."""
        root = self._tree.getroot()
        scope = root if self._second else next(holder.iterancestors(qualified(root, "file")), root)
        language = (
            scope.get(self._fields[1]) or model_language(self._file, "target") or ("und" if self._second else None)
        )
        if language:
            scope.set(self._fields[1], language)
        return language


def _gaps_in_unit(unit: Element) -> Iterator[_Gap]:
    reader = Reader(is_to_translate(unit))
    for holder in unit.iterchildren(qualified(unit, "segment"), qualified(unit, "ignorable")):
        if (source := child_of(holder, "source")) is not None:
            passage = reader.read(source)
            if local_name(holder) == "segment" and _lacking(child_of(holder, "target"), source, holder.get("state")):
                yield _Gap(holder, source, passage)


def _gaps_in_trans_unit(unit: Element) -> Iterator[_Gap]:
    source, segmented, target = (child_of(unit, name) for name in ("source", "seg-source", "target"))
    if source is None or not is_to_translate(unit):
        return
    state, sentences, done = (
        None if target is None else target.get("state"),
        segments_of(segmented),
        segments_of(target),
    )
    if not sentences and _lacking(target, source, state):
        yield _Gap(unit, source, Reader(translate=True).read(source))
    wholly = bool(sentences) and not done and _lacking(target, source, state)
    for mid, each in sentences.items():
        if wholly or (mid in done and _lacking(done[mid], each, state)):
            yield _Gap(unit, each, Reader(translate=True).read(each), mid)


def _lacking(target: Element | None, source: Element, state: str | None) -> bool:
    if target is None or (target.find("*") is None and not text_of(target).strip()):
        return True
    return (state or "").lower() in _UNTRANSLATED and text_of(target).split() in ([], text_of(source).split())


def _translatable(gap: _Gap) -> bool:
    """A source that is only codes is copied to its target, unless its unit is not for translation at all."""
    text = "".join(part for part in gap.passage if isinstance(part, str))
    return not _CHOICE.search(text) if text.strip() else len(gap.source) > 0 and is_to_translate(gap.holder)


def _add_after(element: Element, name: str) -> Element:
    """A new sibling, on a line of its own if the element is."""
    parent, previous = next(element.iterancestors()), element.getprevious()
    new = parent.makeelement(qualified(element, name))
    new.tail, element.tail = element.tail, parent.text if previous is None else previous.tail
    element.addnext(new)
    return new
