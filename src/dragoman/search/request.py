"""What a search is asked and what it answers, in token ids. Nothing here needs PyTorch."""

from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from dragoman.rules import Rules
from dragoman.speech.frames import Frames

Input = tuple[int, ...] | Frames
"""What an encoder reads: token ids that end with EOS, or a recording."""


class Source(NamedTuple):
    ids: Input
    cap: int  # the most tokens to write before EOS, at least 1
    seed: int = 0  # of this source's own random numbers, so that its neighbours cannot change a sample


class Output(NamedTuple):
    """At least one token, and at most the cap. One that reaches the cap is given its EOS by force."""

    ids: tuple[int, ...]  # without EOS
    log_probability: float  # of the ids and EOS, under the model as it is: no temperature, nothing banned

    @property
    def score(self) -> float:
        """The log-probability per token, counting EOS as CTranslate2 does."""
        return self.log_probability / (len(self.ids) + 1)


@dataclass(frozen=True)
class _Method:
    rules: Rules = field(default=Rules(), kw_only=True)


@dataclass(frozen=True)
class Greedy(_Method):
    kind: ClassVar = "greedy"
    scored: bool = True  # if not, the softmax is skipped and log-probabilities are NaN


@dataclass(frozen=True)
class Beam(_Method):
    kind: ClassVar = "beam"
    width: int
    only_best: bool = False  # of the outputs; the search is the same


@dataclass(frozen=True)
class Sampling(_Method):
    kind: ClassVar = "sampling"
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0


Method = Greedy | Beam | Sampling
