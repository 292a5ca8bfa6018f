"""A model, its tokenizer and an engine, behind methods that take text."""

import itertools
import logging
import math
import os
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Unpack, overload

from dragoman.engines.engine import Engine
from dragoman.engines.loading import load_engine
from dragoman.errors import DragomanError
from dragoman.folder import ModelConfig, PathLike, read_config, read_tokenizer
from dragoman.search.options import SearchKeywords, SearchOptions
from dragoman.search.request import Method, Output, Source
from dragoman.text.vocabulary import Vocabulary
from dragoman.translator.pieces import Cut, cut_all, encode, join, read_source
from dragoman.translator.results import Hypothesis, PairScore, Translation
from dragoman.translator.seeds import Seeds
from dragoman.translator.windows import LINES, live_windows, windows

Texts = PathLike | Iterable[PathLike]

_BLANK = Hypothesis("", 0.0, 0)
_MOST_WARNINGS = 10


class Translator:
    """Translates and scores text. `warn` is told of each text that was split or reached the length cap.

    The search keywords are `beam` (by default the model's own, 5 for ours; 1 is greedy) or `sample=True` with
    `temperature`, `top_k`, `top_p` and `seed`. A translator takes a text of several lines line by line.
    For a speech model, each text is the path of a recording.
    """

    def __init__(
        self,
        engine: Engine,
        tokenizer: Vocabulary,
        config: ModelConfig,
        warn: Callable[[str], None] = lambda message: None,
        writable: Container[int] | None = None,
    ) -> None:
        self.engine, self.tokenizer, self.config, self._warn = engine, tokenizer, config, warn
        self._writable = range(len(tokenizer)) if writable is None else writable
        self._limit = config.model.max_positions

    @overload
    def translate(self, texts: PathLike, **search: Unpack[SearchKeywords]) -> str: ...  # type: ignore[overload-overlap]
    @overload
    def translate(self, texts: Iterable[PathLike], **search: Unpack[SearchKeywords]) -> list[str]: ...
    def translate(self, texts: Texts, **search: Unpack[SearchKeywords]) -> str | list[str]:
        """The translation of each text, or of a single string."""
        results = self._stream(windows(self._sources(texts)), SearchOptions(n_best=1, **search), scored=False)
        translations = [result.text for result in results]
        return translations[0] if isinstance(texts, str | os.PathLike) else translations

    def hypotheses(self, texts: Texts, *, n_best: int = 1, **search: Unpack[SearchKeywords]) -> list[Translation]:
        """Up to `n_best` distinct translations of each text, or that many samples, with their scores."""
        return list(self.stream(texts, n_best=n_best, **search))

    def stream(
        self, texts: Texts, *, n_best: int = 1, live: bool = False, **search: Unpack[SearchKeywords]
    ) -> Iterator[Translation]:
        """Like `hypotheses`, but lazy: in order and in bounded memory, however many texts there are.

        With `live`, a thread reads `texts`, and whatever has arrived is answered without waiting for more.
        """
        batches = (live_windows if live else windows)(self._sources(texts))
        return self._stream(batches, SearchOptions(n_best=n_best, **search), scored=True)

    def score(self, sources: Texts, targets: Iterable[str]) -> list[PairScore]:
        """How likely the model finds each target, given its source."""
        texts, targets = list(self._sources(sources)), list(_strings(targets))
        if len(texts) != len(targets):
            raise DragomanError(f"There are {len(texts)} sources but {len(targets)} targets. Pair them up.")
        slices = (slice(start, start + LINES) for start in range(0, len(texts), LINES))
        return [score for s in slices for score in self._score(texts[s], targets[s])]

    def _sources(self, texts: Texts) -> Iterator[str]:
        return _strings(texts, paths=bool(self.config.model.sample_rate))

    def _score(self, sources: list[str], targets: list[str]) -> Iterator[PairScore]:
        inputs = (read_source(source, self.tokenizer, self.config) for source in sources)
        pairs = list(zip(inputs, map(self._as_written, targets), strict=True))
        fit = [(source, target) for source, target in pairs if source and target]
        values = iter(self.engine.score([source for source, _ in fit], [target for _, target in fit]))
        for source, target in pairs:
            if not (source and target):
                yield PairScore(math.nan, 0, f"a side is longer than {self._limit} tokens")
            elif (value := next(values)) == -math.inf:
                yield PairScore(value, len(target), "the target has a character that the model may not write")
            else:
                yield PairScore(value, len(target))

    def _as_written(self, target: str) -> tuple[int, ...]:
        """A piece that no training target had is spelt from smaller ones, as the model would have to."""
        ids = self.tokenizer.respell(encode(target, self.tokenizer, self._limit, target=True) or (), self._writable)
        return tuple(ids) if len(ids) <= self._limit else ()

    def _stream(self, batches: Iterable[list[str]], options: SearchOptions, scored: bool) -> Iterator[Translation]:
        method, seeds = options.method(scored, self.config.search), Seeds(options.seed) if options.sample else None
        done = warnings = 0
        for texts in batches:
            cuts, refusal = cut_all(texts, done + 1, self.tokenizer, self.config)
            for result in self._translate(cuts, method, options.n_best, seeds):
                done += 1
                for trouble in _troubles(result, self._limit) if result.split or result.hypotheses[0].capped else ():
                    warnings += 1
                    if warnings <= _MOST_WARNINGS:
                        self._warn(f"Line {done} {trouble}.")
                yield result
            if refusal:  # the texts before it are still translated
                raise refusal
        if warnings > _MOST_WARNINGS:
            self._warn(f"{warnings - _MOST_WARNINGS} more warnings like these were left out.")

    def _translate(self, cuts: list[Cut], method: Method, n_best: int, seeds: Seeds | None) -> Iterator[Translation]:
        draws = n_best if seeds else 1
        sources = (
            Source(ids, self._cap(len(ids)), seeds.next(ids) if seeds else 0)
            for _, pieces, _ in cuts
            for ids, _ in pieces * draws
            if ids
        )
        found = self._search(sources, method, n_best)
        for text, pieces, split in cuts:
            hypotheses = []
            for _ in range(draws):
                if len(pieces) == 1 and pieces[0].ids:
                    hypotheses += next(found)
                else:
                    hypotheses.append(join(pieces, [next(found)[0] if p.ids else _BLANK for p in pieces]))
            yield Translation(text, tuple(hypotheses), split)

    def _search(self, sources: Iterator[Source], method: Method, n_best: int) -> Iterator[list[Hypothesis]]:
        while request := list(itertools.islice(sources, LINES)):
            numbers: dict[Source, int] = {}  # of the distinct sources
            places = [numbers.setdefault(source, len(numbers)) for source in request]
            found = self.engine.search(list(numbers), method)
            firsts = self.tokenizer.decode([outputs[0].ids if outputs else () for outputs in found])
            best = [self._best(*row, n_best) for row in zip(found, firsts, numbers, strict=True)]
            yield from map(best.__getitem__, places)

    def _best(self, outputs: Sequence[Output], first: str, source: Source, n_best: int) -> list[Hypothesis]:
        """The first few that differ as text. Two segmentations of one word are one hypothesis."""
        best: dict[str, Hypothesis] = {}
        for ids, log_probability in outputs:
            text = (self.tokenizer.decode([ids])[0] if best else first).replace("\r", " ").replace("\n", " ")
            best.setdefault(text, Hypothesis(text, log_probability, len(ids) + 1, len(ids) >= source.cap))
            if len(best) == n_best:
                break
        # A search finds nothing only if the model's numbers are all NaN, as they can be in training.
        return list(best.values()) or [Hypothesis("", -math.inf, 0)]

    def _cap(self, source_tokens: int) -> int:
        by_ratio = math.ceil(max(self.config.length_ratio, 1.5) * source_tokens) + 10
        return min(by_ratio, self.config.search.max_tokens, self._limit - 1)


def load(
    folder: PathLike,
    *,
    threads: int | None = None,
    device: str = "cpu",
    engine: str = "auto",
    precision: str | None = None,
) -> Translator:
    """Open a model folder. Warnings go to the logger called "dragoman".

    The `engine` is "native", "torch", or "auto" for the native one wherever it can serve. Its `precision` is
    "int8" unless "float32" is asked for.
    """
    config, tokenizer = read_config(folder), read_tokenizer(folder)
    loaded, writable = load_engine(folder, config.model, threads, device, engine, precision)
    return Translator(loaded, tokenizer, config, logging.getLogger("dragoman").warning, writable)


def _strings(texts: Texts, paths: bool = False) -> Iterator[str]:
    for number, text in enumerate([texts] if isinstance(texts, str | bytes | os.PathLike) else texts, 1):
        if paths and isinstance(text, os.PathLike):
            text = os.fspath(text)
        if not isinstance(text, str):
            raise DragomanError(f"Text {number} is {type(text).__name__}, not str: {text!r:.40}.")
        yield text


def _troubles(result: Translation, limit: int) -> Iterator[str]:
    if result.split:
        yield f"is longer than {limit} tokens, so it was translated in pieces"
    if result.hypotheses[0].capped:
        yield "reached the length cap, so its translation may be cut short or repeat itself"
