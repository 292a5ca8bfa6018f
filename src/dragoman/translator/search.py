"""The search stage: from segments to the engine's request, and from its token ids to candidates."""

import hashlib
import math
import random
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, cast

from dragoman.config.search import Beam
from dragoman.engines.engine import Hint, Output, QueueingEngine, Source
from dragoman.sources import Input
from dragoman.translator.state import Candidate, Model, Options, SourceSegment

if TYPE_CHECKING:
    from dragoman.translator.completing import Typed

Beams = Iterator[Iterator[Candidate]]
"""For each segment at least one candidate: the best first, or one sample. They are decoded as they are asked for."""

_MAX_SOURCES = 2000  # in one request, which bounds the memory that the outputs take
_MAX_QUEUED = 5 * _MAX_SOURCES
_MIN_RATIO, _SPARE_TOKENS = 1.5, 10  # of the length cap
_LENGTH_REWARD = 0.15  # of a guided search, for each factor e in length
_CACHE_SIZE = 100_000  # distinct sentences, whose draws are counted


class Search:
    def __init__(self, model: Model, options: Options) -> None:
        config, generation = model.config, model.config.search
        if model.source_kind.opening and generation.min_tokens <= len(model.opening):  # which is no translation yet
            generation = replace(generation, min_tokens=len(model.opening) + 1)
        self._model, self._method = model, options.search.method(options.scored, generation)
        if isinstance(self._method, Beam) and not options.verbatim:  # the checks may want another hypothesis
            self._method = replace(self._method, only_best=False)
        self._seeds = _Seeds(options.search.seed) if options.search.sample else None
        self._ratio = max(config.length_ratio, _MIN_RATIO)
        self._max_length = min(config.search.max_tokens, model.limit - 1)

    def __call__(self, segments: Sequence[SourceSegment]) -> Beams:
        for start in range(0, len(segments), _MAX_SOURCES):
            batch = segments[start : start + _MAX_SOURCES]
            if any(segment.matches for segment in batch):
                yield from self._guided(batch)
            else:
                yield from self._search(batch, {})

    @property
    def can_queue(self) -> bool:
        """Not samples, since the order of the searches decides which draw of a sentence is which."""
        return hasattr(self._model.engine, "queue") and not self._seeds

    @contextmanager
    def queued(self) -> Iterator[Callable[[Sequence[SourceSegment]], Beams]]:
        """The same search without matches, on which the engine begins at once. The beams must be read in turn."""
        queue = cast(QueueingEngine, self._model.engine).queue(self._method)
        outputs: dict[Source, list[Output]] = {}

        def start(segments: Sequence[SourceSegment]) -> Beams:
            if len(outputs) + len(segments) > _MAX_QUEUED:
                return self(segments)
            requests = [self._sources(segment, ()) for segment in segments]
            asked = [source for source in dict.fromkeys(chain.from_iterable(requests)) if source not in outputs]
            outputs.update((source, []) for source in asked)
            queue.submit(asked)
            return finish(segments, requests, asked)

        def finish(segments: Sequence[SourceSegment], requests: list[list[Source]], asked: list[Source]) -> Beams:
            outputs.update(zip(asked, queue.collect(), strict=True))
            yield from self._beams(segments, requests, outputs, {})

        with closing(queue):
            yield start

    def _guided(self, segments: Sequence[SourceSegment]) -> Iterable[Iterator[Candidate]]:
        """A foreign word, or a change of polarity, stands only if the model comes to it without the matches too."""
        from dragoman.translator.guiding import guides_for

        guides = guides_for([segment for segment in segments if segment.matches and segment.ids], self._model)
        hints = {segment: guide.hints for segment, guide in guides.items()}
        beams = dict(zip(segments, self._search(segments, hints), strict=True))
        best = {segment: next(beams[segment]) for segment in guides}
        suspect = [segment for segment, guide in guides.items() if guide.faults_of(best[segment])]
        for segment, unguided in zip(suspect, self._search(suspect, {}), strict=True):
            own = list(unguided)
            if guides[segment].has_misled(best[segment], own):  # then the rest of its beam is no better
                best[segment], beams[segment] = own[0], iter(own[1:])
        for segment, first in best.items():
            beams[segment] = chain([first], guides[segment].no_worse(beams[segment], than=first))
        return beams.values()

    def _search(self, segments: Sequence[SourceSegment], guides: Mapping[SourceSegment, Sequence[Hint]]) -> Beams:
        requests = [self._sources(segment, guides.get(segment, ())) for segment in segments]
        asked = list(dict.fromkeys(chain.from_iterable(requests)))
        outputs = dict(zip(asked, self._model.engine.search(asked, self._method), strict=True)) if asked else {}
        return self._beams(segments, requests, outputs, guides)

    def _beams(
        self,
        segments: Sequence[SourceSegment],
        requests: Sequence[Sequence[Source]],
        outputs: Mapping[Source, list[Output]],
        guided: Container[SourceSegment],
    ) -> Beams:
        for segment, sources in zip(segments, requests, strict=True):
            if not sources:
                yield iter([Candidate(segment)])
                continue
            found = outputs[sources[0]]
            if len(sources) > 1 or segment in guided:
                found = self._reranked(map(outputs.__getitem__, sources), segment in guided)
            yield self._candidates(segment, found, sources[0].cap)

    def _sources(self, segment: SourceSegment, guides: Sequence[Hint]) -> list[Source]:
        """One, unless there is nothing to read, or a typed prefix can be cut into tokens in several ways."""
        if not (ids := segment.ids):
            return []
        cap = min(math.ceil(self._ratio * len(ids)) + _SPARE_TOKENS, self._max_length)
        seed, opening = self._seeds.next(ids) if self._seeds else 0, self._model.source_kind.opening
        source = Source(ids, cap, seed, opening, (), (*segment.hints, *guides), (), segment.keeps_attention)
        if not (typed := self._typed(segment)):
            return [source]
        beginnings = typed.beginnings()
        cap = min(cap + len(beginnings[0].prefix), self._max_length)
        return [source._replace(cap=cap, prefix=opening + prefix, choices=choices) for prefix, choices in beginnings]

    def _typed(self, segment: SourceSegment) -> "Typed | None":
        if not segment.prefix:
            return None
        from dragoman.translator.completing import Typed

        return Typed(segment.prefix, self._model)

    def _reranked(self, beams: Iterable[Sequence[Output]], is_guided: bool) -> list[Output]:
        """A match's words cost next to nothing, so the plain score would favour leaving out the words that are new."""
        reward = _LENGTH_REWARD if is_guided else 0.0
        outputs = list(chain.from_iterable(beams))
        outputs.sort(key=lambda output: output.score + reward * math.log(len(output.ids) + 1), reverse=True)
        return outputs if isinstance(self._method, Beam) else outputs[:1]

    def _candidates(self, segment: SourceSegment, outputs: Sequence[Output], cap: int) -> Iterator[Candidate]:
        """Two ways to cut one text into subwords are one hypothesis."""
        seen, typed = set(), self._typed(segment)
        for ids, log_probability, _, attention in outputs:
            text = self._model.tokenizer.decode([ids])[0].replace("\r", " ").replace("\n", " ")
            if typed:
                text = typed.completed(text)
            if text not in seen:
                seen.add(text)
                candidate = Candidate(segment, text, ids, log_probability, len(ids) >= cap)
                if attention:
                    candidate.attention = attention
                yield candidate
        if not outputs:  # only if the model's numbers are all NaN, as they can be in training
            yield Candidate(segment, log_probability=-math.inf)


class _Seeds:
    """The nth draw for a sentence has the same seed whatever else is translated; repeats are fresh draws."""

    def __init__(self, seed: int | None) -> None:
        self._seed = random.SystemRandom().getrandbits(64) if seed is None else int(seed)
        self._draws: Counter[int] = Counter()

    def next(self, ids: Input) -> int:
        key = _digest(self._seed, ids)
        if key not in self._draws and len(self._draws) >= _CACHE_SIZE:
            self._draws.clear()
        self._draws[key] += 1
        return _digest(key, self._draws[key])


def _digest(*values: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(values).encode(), digest_size=8).digest())
