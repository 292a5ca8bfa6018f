"""One request's search: token ids in, distinct texts out."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from dragoman.engines.engine import Engine
from dragoman.engines.native_engine import NativeEngine
from dragoman.folder import ModelConfig
from dragoman.search.options import SearchOptions
from dragoman.search.request import Beam, Input, Method, Output, Source
from dragoman.text.vocabulary import UNK, Vocabulary
from dragoman.translator.results import Hypothesis
from dragoman.translator.seeds import Seeds
from dragoman.translator.warnings import Problem, flagged
from dragoman.translator.windows import LINES

_PART = 1200  # source tokens for each of the engine's threads
_WIDEST_QUICK = 256


class Found(NamedTuple):
    """What the model wrote. Without ids, it was not asked or found nothing."""

    text: str
    ids: Sequence[int] = ()
    log_probability: float = 0.0
    capped: bool = False

    @property
    def score(self) -> float:
        return self.log_probability / (len(self.ids) + 1)

    def hypothesis(self, problems: Sequence[Problem] = ()) -> Hypothesis:
        text, ids, log_probability, capped = self
        if UNK in ids:  # which decodes to nothing
            problems = [*problems, Problem("letter_missing")]
        if capped:
            problems = [*problems, Problem("length_cap")]
        return flagged(Hypothesis(text, log_probability, len(ids) + bool(ids), capped), problems)


class Searcher:
    def __init__(
        self, engine: Engine, tokenizer: Vocabulary, config: ModelConfig, options: SearchOptions, scored: bool
    ) -> None:
        self._engine, self._tokenizer, self.n_best = engine, tokenizer, options.n_best
        self._method, self._seeds = options.method(scored, config.search), options.sample and Seeds(options.seed)
        self._ratio = max(config.length_ratio, 1.5)
        self._most = min(config.search.max_tokens, config.model.max_positions - 1)
        # Ctrl-C must wait for the part in hand, which would take a large model too long.
        is_quick = config.model.d_model <= _WIDEST_QUICK
        self._part = _PART * engine.threads if is_quick and isinstance(engine, NativeEngine) else 0

    def __call__(self, inputs: Iterable[Input]) -> Iterator[list[Found]]:
        """For each input, at least one: the best first, or one sample."""
        every = self._search(inputs, self._method, ahead=False)
        return (list(itertools.islice(found, self.n_best)) for found in every)

    def candidates(self, inputs: Iterable[Input]) -> Iterator[Iterator[Found]]:
        """The same, but all that a beam finished. They are decoded as they are asked for."""
        method = replace(self._method, only_best=False) if isinstance(self._method, Beam) else self._method
        return self._search(inputs, method, ahead=True)

    def _search(self, inputs: Iterable[Input], method: Method, ahead: bool) -> Iterator[Iterator[Found]]:
        ratio, most, seeds = self._ratio, self._most, self._seeds
        sources = (Source(i, min(math.ceil(ratio * len(i)) + 10, most), seeds.next(i) if seeds else 0) for i in inputs)
        while request := list(itertools.islice(sources, LINES)):
            distinct, known = list(dict.fromkeys(request)), dict[Source, list[Output]]()
            found = self._ahead(distinct, method) if ahead else iter(self._engine.search(distinct, method))
            for source in request:
                if (outputs := known.get(source)) is None:
                    known[source] = outputs = next(found)
                yield self._distinct(outputs, source.cap)

    def _ahead(self, sources: list[Source], method: Method) -> Iterator[list[Output]]:
        """Checking takes a fifth as long as a small model's search, so the engine does the next part meanwhile."""
        parts = sum(len(source.ids) for source in sources) // self._part if self._part else 0
        if parts < 2:
            yield from self._engine.search(sources, method)
            return
        from concurrent.futures import ThreadPoolExecutor

        pool, size = ThreadPoolExecutor(1, "dragoman-search"), math.ceil(len(sources) / parts)
        try:
            starts = range(0, len(sources), size)
            for future in [pool.submit(self._engine.search, sources[i : i + size], method) for i in starts]:
                yield from future.result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _distinct(self, outputs: Sequence[Output], cap: int) -> Iterator[Found]:
        """Two segmentations of one word are one hypothesis."""
        seen = set[str]()
        for ids, log_probability in outputs:
            text = self._tokenizer.decode([ids])[0].replace("\r", " ").replace("\n", " ")
            if text not in seen:
                seen.add(text)
                yield Found(text, ids, log_probability, len(ids) >= cap)
        if not outputs:  # only if the model's numbers are all NaN, as they can be in training
            yield Found("", (), -math.inf)
