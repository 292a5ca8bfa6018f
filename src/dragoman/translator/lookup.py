"""Translation memory look-up, the stage before masking: what a person has approved never goes to the model.

A text is looked up as a whole, then line by line, and then sentence by sentence.
What is left gets its near matches.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple, TypeVar

from dragoman.formats.common.units import form_name
from dragoman.memory import Entry, Match, Memory
from dragoman.memory.keys import normalised
from dragoman.text.alphabet import SENTENCE_ENDS
from dragoman.text.masking import restored, source_of
from dragoman.text.passage import ApprovedUnit, InlineTag, MemoryMatch, Message, NextLine, Passage, map_texts, plain
from dragoman.text.sentences import sentence_ranges
from dragoman.text.words import has_letters, split_words
from dragoman.translator.adapting import Adaptation, adapt
from dragoman.translator.marked_text import MarkedText
from dragoman.translator.outlines import joined_lines, split_lines, whole_lines, with_lines
from dragoman.translator.queries import Query, sentence_queries, text_queries
from dragoman.translator.results import Segment, Translation, distinct
from dragoman.translator.retagging import around_phrases, phrases_of, with_phrases
from dragoman.translator.state import Approved, Candidate, Model, NBest, Options, SourceSegment, Unit
from dragoman.translator.warnings import QAWarning

NEAR_MATCHES, MIN_SIMILARITY = 3, 0.4
MAX_MOVED = 40  # tags in a sentence, since each pair is tried by itself

_MAY_HAVE_SENTENCES = re.compile(rf"[{SENTENCE_ENDS}\n\t]\W*+\w")

T = TypeVar("T")


class _Sought(NamedTuple):
    """A text or a sentence, in each form in which a memory may hold it."""

    unit: Unit
    queries: list[Query]
    prefix: str
    segment: SourceSegment | None = None  # unless it is the whole text


class _File:
    """The approved units of a bilingual file. They come before the memory's, as they are this job's own."""

    def __init__(self, units: Sequence[ApprovedUnit], memory: Memory | None, langs: tuple[str, str] | None) -> None:
        self.units = units  # which keeps their id from being used again
        entries = [Entry(unit.source, unit.target, None, unit.origin) for unit in units]
        self.by_source: dict[str, list[tuple[ApprovedUnit, Entry]]] = defaultdict(list)
        for unit, entry in zip(reversed(units), reversed(entries), strict=True):
            self.by_source[normalised(plain(unit.source))].append((unit, entry))
        self.memory = memory.extended(entries) if memory else Memory.of(entries, langs)


class Lookup:
    """It keeps nothing of the memory's from one window of texts to the next, so a correction counts at once."""

    def __init__(self, model: Model, options: Options) -> None:
        self._model, self._options = model, options
        self._files: dict[int, _File] = {}

    def texts(self, units: Sequence[Unit]) -> None:
        """Set `approved` on each unit that the memory holds as a whole."""
        sought = [_Sought(unit, self._queries(unit), unit.prefix) for unit in units if self._has_memory(unit)]
        self._paragraphs([each for each in sought if each.queries[0].text])
        if self._options.memory is not None and any(isinstance(unit.source, NextLine) for unit in units):
            self._runs(units)

    def sentences(self, units: Sequence[Unit]) -> None:
        """Set `approved` on each segment that the memory holds, and `matches` on those that the model will read."""
        if not self._options.verbatim:  # where each line is a segment already
            self._lines([unit for unit in units if unit.outlines and not (unit.prefix or _is_plural_form(unit))])
        self._segments((unit, segment) for unit in units for segment in unit.segments if not segment.approved)

    def holds(self, unit: Unit, segment: SourceSegment) -> bool:
        """Whether a sentence that is too long for the model can do without it."""
        self._segments([(unit, segment)])
        return segment.approved is not None

    def retag(self, units: Iterable[Unit], n_best: NBest) -> None:
        """The memory knows better than the model's attention which words are a label's."""
        found = [
            (unit, MarkedText(segment.sentence.original), n_best[segment][0])
            for unit in filter(self._has_memory, units)
            for segment in unit.segments
            if segment.sentence and segment.has_formatting and not (segment.approved or segment.typed)
        ]
        found = [each for each in found if len(each[1].marks) <= MAX_MOVED]
        wordings = self._wordings((unit, source) for unit, source, _ in found)
        for _, source, best in found:
            best.parts = best.parts and around_phrases(source, best.parts, wordings)

    def put_first(self, units: Iterable[Unit], n_best: NBest) -> None:
        """Each approved sentence becomes its segment's best candidate."""
        for segment in (segment for unit in units for segment in unit.segments):
            if segment.approved:
                candidate = Candidate(segment)
                candidate.approved, candidate.parts = segment.approved, segment.approved.parts
                others = n_best.get(segment, []) if segment.ids else []
                n_best[segment] = [candidate, *others][: self._options.search.n_best]

    def result(self, unit: Unit, assembled: Translation | None) -> Translation:
        """With its match. `assembled` is from its sentences, unless the memory alone has answered."""
        if approved := unit.approved:
            unit.target, unit.ends_as_approved = approved.parts, True
            hypotheses = distinct((approved.hypothesis(), *(assembled.hypotheses if assembled else ())))
            segments = (describe_approved([unit.text], approved),) if unit.detailed else ()
            return Translation(unit.text, hypotheses[: self._options.search.n_best], False, segments, approved.match)
        assert assembled
        best = assembled.hypotheses[0]
        if best.match is None:
            return assembled
        matches = [match for each in unit.segments if (match := each.approved.match if each.approved else each.match)]
        unit.ends_as_approved = unit.segments[-1].approved is not None
        return replace(assembled, match=_joined_match(matches, best.match, best.from_memory))

    def _paragraphs(self, sought: Sequence[_Sought]) -> None:
        self._approve(self._uncorrected(sought))

    def _uncorrected(self, sought: Sequence[_Sought]) -> list[tuple[_Sought, Adaptation]]:
        found = self._exact(sought)
        corrected = set() if self._options.verbatim else self._corrected(found)
        return [(each, adaptation) for each, adaptation in found if adaptation not in corrected]

    def _runs(self, units: Sequence[Unit]) -> None:
        """Passages that are the lines of one paragraph get the lines of its translation, unless one has a newer."""
        starts = [at for at, unit in enumerate(units) if not (at and isinstance(unit.source, NextLine))]
        runs = {units[start]: units[start:end] for start, end in pairwise([*starts, len(units)]) if end - start > 1}
        lines = {first: [unit.source for unit in run] for first, run in runs.items()}
        sought = [_Sought(first, [Query(joined_lines(own))], "") for first, own in lines.items()]
        for each, adaptation in self._uncorrected(sought):
            if adaptation.needs_projection:
                continue
            approved = adaptation.result()
            for unit, parts in zip(runs[each.unit], split_lines(approved.parts, lines[each.unit]), strict=False):
                if not unit.approved or _time_of(unit.approved.match) <= _time_of(approved.match):
                    unit.approved = approved._replace(parts=parts)

    def _lines(self, units: Sequence[Unit]) -> None:
        """Each line of a text may be a paragraph of the memory's. Then one segment takes the place of its sentences."""
        places = [
            (unit, outline, list(whole_lines(outline)))
            for unit in filter(self._has_memory, units)
            for outline in unit.outlines
        ]
        self._paragraphs(
            [
                _Sought(unit, sentence_queries(line), "", line)
                for unit, _, lines in places
                for _, line in lines
                if not line.language_tag
            ]
        )
        for unit, own in groupby(places, lambda place: place[0]):
            unit.outlines = [
                with_lines(outline, [each for each in lines if each[1].approved]) for _, outline, lines in own
            ]
            unit.segments = [item for outline in unit.outlines for item in outline if isinstance(item, SourceSegment)]

    def _segments(self, pairs: Iterable[tuple[Unit, SourceSegment]]) -> None:
        sought: dict[SourceSegment, _Sought] = {}
        for unit, segment in pairs:
            if self._has_memory(unit) and not segment.language_tag:  # which may ask for any language
                queries = sentence_queries(segment)
                if has_letters(queries[0].text):
                    sought[segment] = _Sought(unit, queries, segment.typed, segment)
        # A text without an outline has been looked up as a whole.
        self._approve(self._exact([e for e in sought.values() if e.unit.outlines and not _is_plural_form(e.unit)]))
        if self._options.verbatim:  # nothing would check what a near match brings in
            return
        wants_all = self._options.wants_alternatives
        self._near([each for segment, each in sought.items() if wants_all or not segment.approved])
        links = (
            (each, self._best(each, [(each.queries[0], entries)]))
            for segment, each in sought.items()
            if not (segment.approved or isinstance(each.unit.source, str | Message))
            and (entries := [part for match in segment.matches for part in _links(match.entry, each.queries[0].text)])
        )
        self._approve([(each, adaptation) for each, adaptation in links if adaptation])

    def _approve(self, found: Sequence[tuple[_Sought, Adaptation]]) -> None:
        if pending := [pair for pair in found if pair[1].needs_projection]:
            self._project(pending)
        for sought, adaptation in found:
            approved = adaptation.result()
            if not sought.segment:
                sought.unit.approved = approved._replace(parts=restored(approved.parts))
            elif "java" in sought.segment.formats:  # its apostrophes are doubled again with the rest of the message
                parts = map_texts(approved.parts, lambda text: text.replace("''", "'"))
                sought.segment.approved = approved._replace(parts=parts)
            else:
                sought.segment.approved = approved

    def _project(self, found: Sequence[tuple[_Sought, Adaptation]]) -> None:
        from dragoman.translator.reprojection import Task, project_tags

        wordings = self._wordings((each.unit, adaptation.query.source) for each, adaptation in found)
        tasks = []
        for _, each in found:
            source, target = each.query.source, each.target.text
            tasks.append(Task(source, target, with_phrases(source, target, each.marks, wordings)))
        for (_, each), marks in zip(found, project_tags(tasks, self._model), strict=True):
            each.marks = marks

    def _wordings(self, sources: Iterable[tuple[Unit, MarkedText]]) -> dict[str, list[str]]:
        """What a pair of tags holds is often a label or a title, whose own translation the memory has too."""
        asked = [(unit, text) for unit, source in sources for text in phrases_of(source).values()]
        return {
            text: [plain(entry.target) for entry in entries if normalised(plain(entry.source)) == text]
            for (_, text), entries in zip(asked, self._entries(asked), strict=True)
        }

    def _near(self, sought: Sequence[_Sought]) -> None:
        asked = [(each.unit, each.queries[0].text) for each in sought]
        found = self._ask(asked, lambda memory, texts: memory.similar(texts, NEAR_MATCHES, MIN_SIMILARITY))
        for each, matches in zip(sought, found, strict=True):
            assert each.segment
            each.segment.matches, each.segment.match = matches, _near_match(matches[0]) if matches else None

    def _has_memory(self, unit: Unit) -> bool:
        return self._options.memory is not None or self._file(unit) is not None

    def _memory(self, unit: Unit) -> Memory:
        memory = file.memory if (file := self._file(unit)) else self._options.memory
        assert memory is not None
        return memory

    def _file(self, unit: Unit) -> _File | None:
        if not (isinstance(unit.source, Message) and (approved := unit.source.approved)):
            return None
        if id(approved) not in self._files:
            self._files[id(approved)] = _File(approved, self._options.memory, self._model.config.langs)
        return self._files[id(approved)]

    def _queries(self, unit: Unit) -> list[Query]:
        passage = [unit.source] if isinstance(unit.source, str) else unit.source
        return text_queries(passage, self._model.alphabet, self._options.verbatim)

    def _ask(self, asked: Sequence[tuple[Unit, str]], find: Callable[[Memory, list[str]], list[T]]) -> list[T]:
        """With one request to each memory."""
        texts: dict[Memory, dict[str, None]] = defaultdict(dict)
        for unit, text in asked:
            texts[self._memory(unit)][text] = None
        found = {memory: dict(zip(own, find(memory, list(own)), strict=True)) for memory, own in texts.items()}
        return [found[self._memory(unit)][text] for unit, text in asked]

    def _entries(self, asked: Sequence[tuple[Unit, str]]) -> list[list[Entry]]:
        return self._ask(asked, lambda memory, texts: memory.exact(texts))

    def _exact(self, sought: Sequence[_Sought]) -> list[tuple[_Sought, Adaptation]]:
        entries = iter(self._entries([(each.unit, query.text) for each in sought for query in each.queries]))
        found = []
        for each in sought:
            forms = [(query, next(entries)) for query in each.queries]
            if adaptation := self._best(each, [form for form in forms if form[1]]):
                found.append((each, adaptation))
        return found

    def _best(self, sought: _Sought, forms: Sequence[tuple[Query, list[Entry]]]) -> Adaptation | None:
        """An identical source comes before one with other values, and then the newest."""
        usable = []
        for query, entries in forms:
            entries, is_ambiguous = self._in_context(sought.unit, query, entries)
            if adaptation := self._first(query, entries):
                adaptation.warnings += [QAWarning("match_context")] if is_ambiguous else []
                usable.append(adaptation)
        best = max(usable, key=lambda each: (each.is_identical, _time_of(each.entry)), default=None)
        if best and sought.prefix and not _may_begin(best, sought.prefix):
            return None
        return best

    def _in_context(self, unit: Unit, query: Query, entries: list[Entry]) -> tuple[list[Entry], bool]:
        """The entries that may serve a program's string, and whether its context leaves doubt about the first."""
        if not isinstance(message := unit.source, Message):
            return entries, False
        file = self._file(unit)
        own = file.by_source.get(query.text, []) if file else []
        own = [(approved, entry) for approved, entry in own if message.form in (None, approved.form)]
        if same := [entry for each, entry in own if (each.context, each.form) == (message.context, message.form)]:
            return same, not all(_is_worded_alike(entry, same[0]) for entry in same)
        if own:
            return [entry for _, entry in own], True
        if _is_plural_form(unit):  # the forms of a plural share their source, so only a catalogue's will do
            form = form_name(message.form, message.sample)
            if not (entries := [entry for entry in entries if entry.context.form == form]):
                return [], False
        identical = [entry for entry in entries if normalised(plain(entry.source)) == query.text]
        same = [entry for entry in identical if entry.context.name == message.context]
        # Wordings of one date are no corrections of each other. They may be for other contexts or other line breaks.
        newest, text = (entries := same or entries)[0], query.source.text
        peers = [entry for entry in entries if entry.date and entry.date == newest.date]
        peers.sort(key=lambda entry: (plain(entry.source) != text, plain(entry.source).strip() != text.strip()))
        first = peers[0] if peers else newest
        rivals = peers if first.context.name == message.context else entries
        if same:  # a later wording without a context may be a correction of it
            rivals += [each for each in identical if not each.context.name and _time_of(each) > _time_of(first)][:1]
        rivals = [e for e in rivals if plain(e.source) == plain(first.source) and (first.is_part or not e.is_part)]
        return [first, *entries], any(not _is_worded_alike(entry, first) for entry in rivals)

    def _first(self, query: Query, entries: Sequence[Entry]) -> Adaptation | None:
        """Of each source only the newest wording counts, though an older entry with that wording may have its tags."""
        versions: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            versions[normalised(plain(entry.source))].append(entry)
        for source, (newest, *older) in versions.items():
            if source != query.text and (self._options.verbatim or not has_letters(source)):
                break
            best = adapt(query, newest, self._model)
            for entry in older:
                if best and (best.needs_projection or best.warnings) and _may_stand_in(entry, best):
                    other = adapt(query, entry, self._model)
                    best = other if other and not (other.needs_projection or other.warnings) else best
            if best or source == query.text:
                return best
        return None

    def _corrected(self, found: Sequence[tuple[_Sought, Adaptation]]) -> set[Adaptation]:
        """The paragraphs of which a sentence has been given another translation since."""
        asked: list[tuple[Unit, Adaptation, str, str]] = []  # each sentence, with its paragraph's translation
        for each, adaptation in found:
            text, file = adaptation.query.text, self._file(each.unit)
            if not _MAY_HAVE_SENTENCES.search(text) or (file and text in file.by_source):
                continue
            versions = [(adaptation.query.source.text, adaptation.target.text)]
            if not adaptation.is_identical:  # the correction may have the old numbers
                versions.append((adaptation.stored.text, plain(adaptation.entry.target)))
            for source, target in versions:
                if len(ranges := sentence_ranges(source, self._model.alphabet.language)) > 1:
                    asked += ((each.unit, adaptation, normalised(source[a:b]), target) for a, b in ranges)
        corrected = set()
        entries = self._entries([(unit, sentence) for unit, _, sentence, _ in asked])
        for (_, adaptation, sentence, target), own in zip(asked, entries, strict=True):
            newest = next((e for e in own if not e.is_part and normalised(plain(e.source)) == sentence), None)
            is_newer = newest and _time_of(newest) > _time_of(adaptation.entry)
            if newest and is_newer and not _has_sentences(target, plain(newest.target), self._model.languages[1]):
                corrected.add(adaptation)
        return corrected


def describe_approved(source: Passage, approved: Approved) -> Segment:
    """No model was asked, so there is no alignment, and no word is in doubt."""
    hypothesis, text = approved.hypothesis(), "".join(map(source_of, source)).strip()
    source_words, words = (tuple(word.text for word in split_words(each)) for each in (text, hypothesis.text))
    return Segment(
        source=text,
        text=hypothesis.text.strip(),
        confidence=1.0,
        source_words=source_words,
        words=words,
        word_confidences=(1.0,) * len(words),
        alignment=(),
        warnings=hypothesis.warnings,
        notes=hypothesis.notes,
        match=approved.match,
    )


def _joined_match(matches: Sequence[MemoryMatch], percent: int, exact: bool) -> MemoryMatch:
    """Of a text, from those of its sentences."""
    return MemoryMatch(
        " ".join(match.source for match in matches),
        " ".join(match.target for match in matches),
        percent,
        exact,
        ", ".join(dict.fromkeys(match.origin for match in matches if match.origin)),
        max((match.date for match in matches if match.date), default=None),
    )


def _links(entry: Entry, text: str) -> Iterator[Entry]:
    """Of an entry that has no letters outside its pairs of tags, what each pair holds, if that is this text.

    Of a link before a full stop, or of a row of links, a page gives only the inside.
    """
    sources, targets = _insides(entry.source), _insides(entry.target)
    for tag, source in sources.items():
        if tag in targets and normalised(plain(source)) == text:
            yield replace(entry, source=source, target=targets[tag], is_part=True)


def _insides(passage: Passage) -> dict[InlineTag, Passage]:
    insides: dict[InlineTag, Passage] = {}
    opens: list[tuple[int, InlineTag]] = []
    for index, part in enumerate(passage):
        if isinstance(part, str):
            if not opens and has_letters(part):
                return {}
        elif part.kind == "open":
            opens.append((index, part))
        elif part.kind == "close" and opens:
            start, tag = opens.pop()
            insides[tag] = passage[start + 1 : index]
    return insides


def _has_sentences(text: str, sentences: str, language: str) -> bool:
    """As whole ones, since a correction may only have taken a word off an end."""
    text, sentences = normalised(text), normalised(sentences)
    ranges = sentence_ranges(text, language)
    ends = {end for _, end in ranges}
    return any(text.startswith(sentences, start) and start + len(sentences) in ends for start, _ in ranges)


def _is_plural_form(unit: Unit) -> bool:
    return isinstance(unit.source, Message) and (unit.source.form, unit.source.sample) != (None, None)


def _may_stand_in(entry: Entry, best: Adaptation) -> bool:
    """An entry with the same wording may, and so may any if the newest is of a sentence with other placeholders."""
    return best.has_other_placeholders or _is_worded_alike(entry, best.entry)


def _is_worded_alike(entry: Entry, other: Entry) -> bool:
    return entry is other or normalised(plain(entry.target)) == normalised(plain(other.target))


def _may_begin(adaptation: Adaptation, prefix: str) -> bool:
    """Markup that was typed is in the prefix, and its place in the translation may not be known yet."""
    return not adaptation.needs_projection and plain(restored(adaptation.result().parts)).startswith(prefix)


def _time_of(entry: Entry | MemoryMatch) -> float:
    return entry.date.timestamp() if entry.date else float("-inf")


def _near_match(match: Match) -> MemoryMatch:
    entry, percent = match.entry, min(round(100 * match.similarity), 99)
    return MemoryMatch(plain(entry.source), plain(entry.target), percent, False, entry.origin, entry.date)
