"""The inference engine's interface, in token ids: all that the translator knows about running a model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from dragoman.config.search import Method
from dragoman.sources import Input

if TYPE_CHECKING:
    from numpy.typing import NDArray


HINT_ORDERS = 4


class Hint(NamedTuple):
    """Tokens that a search is drawn towards, such as a match's translation. They may begin with BOS and end with EOS.

    Token i gains `bonuses[i * HINT_ORDERS + n]` on its logit where a hypothesis ends with the n tokens that stand
    before it, until the hypothesis holds that n-gram as often as the hint does up to there. Of all its bonuses, a
    token gets the highest. Negative ones never lapse, and it gets the lowest of those as well.
    """

    ids: tuple[int, ...]
    bonuses: tuple[float, ...]


class Source(NamedTuple):
    ids: Input
    cap: int  # the most tokens to write before EOS, at least 1
    seed: int = 0  # of this source's own random numbers, so that its neighbours cannot change a sample
    prefix: tuple[int, ...] = ()  # forced, after the generation config's opening; of tokens that may be written
    # One of those that the config bans, such as a language token, is given: it adds nothing to the log-probability.
    choices: tuple[int, ...] = ()  # if there are any, the token after the prefix is one of them
    hints: tuple[Hint, ...] = ()
    languages: tuple[int, ...] = ()  # Whisper's: the likeliest is forced first, and the prefix follows it
    attention: bool = False  # the best output is to bring it, if the engine can keep it


class Detection(NamedTuple):
    """What Whisper makes of a window before it writes any text."""

    no_speech: float  # the probability, as the first token, of the generation config's `no_speech`
    language: float  # the chosen language's share of the probability of the source's `languages`; 1 if it has none
    forced: float  # the log-probability of that language and the prefix


class Output(NamedTuple):
    """At least one token, and at most the cap. One that reaches the cap is given its EOS by force.

    Where the native engine screens the output layer, the log-probability is a close estimate of what `score` gives.
    """

    ids: tuple[int, ...]  # without EOS
    log_probability: float  # of the ids and EOS, under the model and the hints: no temperature, nothing banned
    detection: Detection | None = None  # if the generation config has `no_speech`, which `languages` need too
    attention: bytes = b""  # what `trace` would give, as float32

    @property
    def score(self) -> float:
        """The log-probability per token, counting EOS as CTranslate2 does."""
        return self.log_probability / (len(self.ids) + 1)


class Trace(NamedTuple):
    """How a model writes a target, token by token, EOS included."""

    log_probabilities: list[float]
    attention: "NDArray[Any]"  # to the source, as a mean over the heads: [decoder layers, target, source]


class Engine(Protocol):
    """Takes a whole request and batches it as it likes. No answer depends on the rest of the request."""

    def search(self, sources: Sequence[Source], method: Method) -> list[list[Output]]:
        """The outputs of each source, the best first: one, or for a beam all that finished."""

    def score(self, sources: Sequence[Input], targets: Sequence[Sequence[int]]) -> list[float]:
        """log P(target | source) for each pair. A target ends with EOS. No side is longer than the model reads."""

    def trace(self, sources: Sequence[Input], targets: Sequence[Sequence[int]]) -> list[Trace]:
        """`score` in detail. For the output of a search without hints, these are the probabilities that it saw."""


class SearchQueue(Protocol):
    """`search` in two halves."""

    def submit(self, sources: Sequence[Source]) -> None:
        """The engine begins on them, while the caller goes on."""

    def collect(self) -> list[list[Output]]:
        """The answer to the oldest request. The caller's thread helps to finish it."""

    def close(self) -> None:
        """Drops what is unfinished."""


class QueueingEngine(Engine, Protocol):
    """One that has threads of its own."""

    def queue(self, method: Method) -> SearchQueue: ...
