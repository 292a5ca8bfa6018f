"""All that the translator knows about running a model."""

from collections.abc import Sequence
from typing import Protocol

from dragoman.search.request import Input, Method, Output, Source


class Engine(Protocol):
    """Takes a whole request and batches it as it likes. No answer depends on the rest of the request."""

    def search(self, sources: Sequence[Source], method: Method) -> list[list[Output]]:
        """The outputs of each source, the best first: one, or for a beam all that finished."""

    def score(self, sources: Sequence[Input], targets: Sequence[Sequence[int]]) -> list[float]:
        """log P(target | source) for each pair. A target ends with EOS. No side is longer than the model reads."""
