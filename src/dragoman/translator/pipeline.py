"""The translation pipeline: segment, look up, mask, encode, search, check, align, restore.

A stage with nothing to do returns at once. So a plain sentence with a plain translation is only encoded, searched
and checked, and never imports NumPy or the masking patterns, which take longer to load than a model does. That is
why the later stages are imported where they are first needed. `--verbatim` leaves out masking and checking.
A text that the memory holds as a whole is not even segmented.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING

from dragoman.text.passage import Message
from dragoman.translator.checking import choose
from dragoman.translator.results import Hypothesis, Segment, Translation, distinct, total
from dragoman.translator.search import Beams, Search
from dragoman.translator.segmenting import segment_unit
from dragoman.translator.state import Candidate, Model, NBest, Options, SourceSegment, Unit

if TYPE_CHECKING:
    from dragoman.translator.lookup import Lookup

_PART = 150  # units, at least
_KEPT_ATTENTION = 1500  # pairs of a source token and a target token, for each unit. It bounds the memory that they take


class Pipeline:
    """For one call of a translator. It may be run on one window of texts after another."""

    def __init__(self, model: Model, options: Options) -> None:
        self.model, self.options, self._search = model, options, Search(model, options)

    def run(self, units: Sequence[Unit]) -> list[Translation]:
        has_memory = self.options.memory is not None or any(map(_brings_approved_units, units))
        lookup = self._lookup if has_memory else None
        if lookup:
            lookup.texts(units)
        if len(units) < 2 * _PART or lookup or not self._search.can_queue:
            return self._start(units, lookup, self._search)()
        # In parts, so that Python's work on one overlaps the engine's on another.
        count = len(units) // _PART
        parts = (units[n * len(units) // count : (n + 1) * len(units) // count] for n in range(count))
        with self._search.queued() as search:
            started = [self._start(part, None, search) for part in parts]
            return [result for finish in started for result in finish()]

    def _start(
        self, units: Sequence[Unit], lookup: "Lookup | None", search: Callable[[Sequence[SourceSegment]], Beams]
    ) -> Callable[[], list[Translation]]:
        """The stages up to the search. The function that it returns runs the others."""
        pending = [unit for unit in units if self._is_for_model(unit)]
        segments = self._look_up(self._segment(pending), lookup)
        self._mask(segments)
        self._encode(segments)
        if any(segment.is_too_long for segment in segments):
            segments = self._split_too_long(pending, lookup)
        _ask_for_attention(segments, room=_KEPT_ATTENTION * max(len(units), _PART))
        beams = search(segments)

        def finish() -> list[Translation]:
            n_best = self._check(segments, beams)
            self._align(n_best)
            self._restore(n_best)
            if lookup:
                lookup.retag(pending, n_best)
                lookup.put_first(pending, n_best)
            return [self._result(unit, n_best, lookup) for unit in units]

        return finish

    @cached_property
    def _lookup(self) -> "Lookup":
        from dragoman.translator.lookup import Lookup

        return Lookup(self.model, self.options)

    def _is_for_model(self, item: Unit | SourceSegment) -> bool:
        return not item.approved or self.options.wants_alternatives

    def _segment(self, units: Sequence[Unit]) -> Sequence[Unit]:
        """Cut each text into sentences, and find its tags, terms and whatever else must be copied."""
        for unit in units:
            segment_unit(unit, self.model, self.options)
        return units

    def _look_up(self, units: Sequence[Unit], lookup: "Lookup | None") -> list[SourceSegment]:
        """The segments that the memory leaves to the model, each with its near matches."""
        for unit in units:
            if unit.prefix:
                from dragoman.translator.prefixes import share_out

                share_out(unit, self.model)
        if not lookup:
            return [segment for unit in units for segment in unit.segments]
        lookup.sentences(units)
        return [segment for unit in units for segment in unit.segments if self._is_for_model(segment)]

    def _mask(self, segments: Iterable[SourceSegment]) -> None:
        """Put placeholders for what the model must not touch, and the rest in letters that it knows."""
        if pending := [segment for segment in segments if segment.sentence]:
            from dragoman.translator.masking import mask

            for segment in pending:
                mask(segment, self.model)

    def _encode(self, segments: Iterable[SourceSegment]) -> None:
        """Tokenise the texts, all in one batch, or compute the recordings' features."""
        model, pending = self.model, [segment for segment in segments if segment.text]
        sources = [each.language_tag + each.text if each.language_tag else each.text for each in pending]
        for segment, ids in zip(pending, model.source_kind.encode(sources, model.tokenizer, model.limit), strict=True):
            segment.ids = ids or ()
            if segment.typed:
                from dragoman.translator.prefixes import as_the_model_writes

                segment.prefix = as_the_model_writes(segment.typed, segment, model)

    def _split_too_long(self, units: Sequence[Unit], lookup: "Lookup | None") -> list[SourceSegment]:
        """Only encoding shows what is too long. Such a text is segmented again, with each piece put to that test."""

        def fits(unit: Unit, segment: SourceSegment) -> bool:
            self._mask([segment])
            self._encode([segment])
            return not segment.is_too_long or bool(lookup and lookup.holds(unit, segment))

        long = [unit for unit in units if any(segment.is_too_long for segment in unit.segments)]
        for unit in long:
            segment_unit(unit, self.model, self.options, partial(fits, unit))
        self._encode(segment for segment in self._look_up(long, lookup) if segment.typed)
        return [segment for unit in units for segment in unit.segments if self._is_for_model(segment)]

    def _check(self, segments: Sequence[SourceSegment], beams: Iterable[Iterable[Candidate]]) -> NBest:
        """Compare each hypothesis with its source, prefer one without faults, and try again where that can help."""
        pairs, count = zip(segments, beams, strict=True), self.options.search.n_best
        if self.options.verbatim:
            return {segment: list(islice(beam, count)) for segment, beam in pairs}
        n_best = {segment: choose(beam, self.model, count) for segment, beam in pairs}
        if self.options.glossary or any(each.lost for kept in n_best.values() for each in kept):
            from dragoman.translator.retrying import retry

            n_best |= retry(n_best, self.model, self.options, self._search_again)
        return n_best

    def _search_again(self, segments: Sequence[SourceSegment]) -> Iterable[Iterable[Candidate]]:
        self._encode(segments)
        return self._search(segments)

    def _align(self, n_best: NBest) -> None:
        """Align the words by the model's attention, to project inline tags and lost slots, or to show the user."""
        pending = [
            candidate
            for segment, kept in n_best.items()
            if segment.sentence or segment.detailed
            for candidate in kept
            if _needs_alignment(candidate, segment.detailed and candidate is kept[0])
        ]
        if pending:
            from dragoman.translator.aligning import align

            align(pending, self.model)

    def _restore(self, n_best: NBest) -> None:
        """Put the masked spans back, and write each sentence out with its spaces and capitals."""
        if not self.options.verbatim and (pending := [kept for segment, kept in n_best.items() if segment.sentence]):
            from dragoman.translator.restoring import restore

            for kept in pending:
                for candidate in kept:
                    restore(candidate, self.model)

    def _result(self, unit: Unit, n_best: NBest, lookup: "Lookup | None") -> Translation:
        if unit.prefix:
            from dragoman.translator.prefixes import end_typed_sentences

            end_typed_sentences(unit, n_best)
        translation = self._assemble(unit, n_best) if self._is_for_model(unit) else None
        if lookup:
            translation = lookup.result(unit, translation)
        assert translation
        if unit.prefix and not unit.approved:
            from dragoman.translator.prefixes import with_prefix

            return with_prefix(translation, unit, self.model)
        return translation

    def _assemble(self, unit: Unit, n_best: NBest) -> Translation:
        """Join a text's sentences."""
        if unit.envelope:
            from dragoman.translator.restoring import join_sentences

            hypotheses = join_sentences(unit, unit.envelope, n_best)
        elif unit.outlines:
            hypotheses = (_join_lines(unit, n_best),)
        else:
            hypotheses = distinct(tuple(map(Candidate.hypothesis, n_best[unit.segments[0]])))
        if not (unit.detailed and unit.segments):
            return Translation(unit.text, hypotheses, unit.is_split)
        segments = tuple(_described(n_best[segment][0]) for segment in unit.segments)
        return Translation(unit.text, hypotheses, unit.is_split, segments)


def _brings_approved_units(unit: Unit) -> bool:
    return isinstance(unit.source, Message) and bool(unit.source.approved)


def _described(candidate: Candidate) -> Segment:
    segment = candidate.segment
    if candidate.approved:
        from dragoman.translator.lookup import describe_approved

        return describe_approved(segment.sentence.original if segment.sentence else [segment.text], candidate.approved)
    from dragoman.translator.aligning import describe

    return replace(describe(candidate), match=segment.match) if segment.match else describe(candidate)


def _ask_for_attention(segments: Iterable[SourceSegment], room: int) -> None:
    """For the tags. Details take a second pass anyway, for the probability of each token."""
    for segment in segments:
        if segment.sentence and segment.has_formatting and not segment.detailed and len(segment.ids) ** 2 <= room:
            room -= len(segment.ids) ** 2
            segment.keeps_attention = True


def _needs_alignment(candidate: Candidate, detailed: bool) -> bool:
    return not candidate.is_copy and (detailed or bool(candidate.lost) or candidate.segment.has_formatting)


def _join_lines(unit: Unit, n_best: NBest) -> Hypothesis:
    """Verbatim, a text of several lines or pieces has one hypothesis, with the best of each."""
    [outline], best = unit.outlines, {segment: n_best[segment][0].hypothesis() for segment in unit.segments}
    text = "".join(best[item].text if isinstance(item, SourceSegment) else str(item) for item in outline)
    return total(text, list(best.values()))
