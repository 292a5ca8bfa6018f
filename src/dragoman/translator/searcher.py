"""One request's search: token ids in, distinct texts out."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from dragoman.engines.engine import Engine
from dragoman.folder import ModelConfig
from dragoman.search.options import SearchOptions
from dragoman.search.request import Input, Output, Source
from dragoman.text.vocabulary import Vocabulary
from dragoman.translator.results import Hypothesis
from dragoman.translator.seeds import Seeds
from dragoman.translator.troubles import notes_for
from dragoman.translator.windows import LINES


class Found(NamedTuple):
    """What the model wrote. Without ids, it was not asked or found nothing."""

    text: str
    ids: Sequence[int] = ()
    log_probability: float = 0.0
    capped: bool = False

    def hypothesis(self) -> Hypothesis:
        text, ids, log_probability, capped = self
        if capped:
            return Hypothesis(text, log_probability, len(ids) + 1, True, ("length_cap",), notes_for(["length_cap"]))
        return Hypothesis(text, log_probability, len(ids) + bool(ids))


class Searcher:
    def __init__(
        self, engine: Engine, tokenizer: Vocabulary, config: ModelConfig, options: SearchOptions, scored: bool
    ) -> None:
        self._engine, self._tokenizer, self._n_best = engine, tokenizer, options.n_best
        self._method, self._seeds = options.method(scored, config.search), options.sample and Seeds(options.seed)
        self._ratio = max(config.length_ratio, 1.5)
        self._most = min(config.search.max_tokens, config.model.max_positions - 1)

    def __call__(self, inputs: Iterable[Input]) -> Iterator[list[Found]]:
        """For each input, at least one: the best first, or one sample."""
        ratio, most, seeds = self._ratio, self._most, self._seeds
        sources = (Source(i, min(math.ceil(ratio * len(i)) + 10, most), seeds.next(i) if seeds else 0) for i in inputs)
        while request := list(itertools.islice(sources, LINES)):
            numbers: dict[Source, int] = {}  # of the distinct sources
            places = [numbers.setdefault(source, len(numbers)) for source in request]
            found = self._engine.search(list(numbers), self._method)
            firsts = self._tokenizer.decode([outputs[0].ids if outputs else () for outputs in found])
            best = list(map(self._best, found, firsts, numbers))
            yield from map(best.__getitem__, places)

    def _best(self, outputs: Sequence[Output], first: str, source: Source) -> list[Found]:
        """The first few that differ as text. Two segmentations of one word are one hypothesis."""
        best: dict[str, Found] = {}
        for ids, log_probability in outputs:
            text = (self._tokenizer.decode([ids])[0] if best else first).replace("\r", " ").replace("\n", " ")
            best.setdefault(text, Found(text, ids, log_probability, len(ids) >= source.cap))
            if len(best) == self._n_best:
                break
        # A search finds nothing only if the model's numbers are all NaN, as they can be in training.
        return list(best.values()) or [Found("", (), -math.inf)]
