"""A record of a search, kept by standing between it and the model. The search itself is the usual one."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import torch
from torch import Tensor

from dragoman.config.generation import GenerationConfig
from dragoman.config.search import Beam, Greedy, Method
from dragoman.engines.engine import Output, Source
from dragoman.engines.search.beam_search import beam_search
from dragoman.engines.search.logits_processors import beam_scores, suppress_tokens
from dragoman.engines.search.sampling import greedy_search
from dragoman.engines.search.shortlisting import Shortlisted
from dragoman.engines.torch_engine import TorchEngine, pack
from dragoman.learn.inspector.tokens import label
from dragoman.nn.seq2seq import DecoderState
from dragoman.text.tokenizer import BOS, EOS, Tokenizer

Prefix = tuple[int, ...]
Fate = Literal["kept", "finished", "pruned", "forbidden"]

_PRUNED_SHOWN = 2  # at each step, of the thousands that are pruned, and again of the forbidden


class Recorder:
    """A DecoderState for one source. It notes the total of each prefix that is, or nearly is, kept.

    A total is a log-probability, with whatever penalty the generation config adds.
    """

    def __init__(self, state: DecoderState, width: int, generation: GenerationConfig) -> None:
        self.kept: dict[Prefix, float] = {}
        self.endings: dict[Prefix, float] = {}  # were each of those to end next
        self.candidates: list[dict[Prefix, float]] = []  # the likeliest at each step, in order
        self.forbidden: list[dict[Prefix, float]] = []  # at each step, those that only a rule kept out of the beam
        self._state, self._width, self._generation = state, width, generation
        self._rows: list[Prefix] = [()]
        self._totals: Tensor | None = None  # of each row followed by each token that may go on from it

    def step(self, tokens: Tensor) -> Tensor:
        totals = torch.zeros(1, 1)
        if self._totals is not None:
            totals = self._totals.gather(1, tokens[:, None])
            self._rows = [(*row, token) for row, token in zip(self._rows, tokens.tolist(), strict=True)]
            self.kept.update(_finite(self._rows, totals.flatten()))
        logits = self._state.step(tokens)
        scores = logits.log_softmax(-1)
        if self._width > 1:
            scores = beam_scores(scores, _history(self._rows), self._generation)
        totals = totals + scores
        self.endings.update(_finite(self._rows, totals[:, EOS]))
        banned = forbidden(self._rows, totals.shape[1], self._generation)
        self._totals = totals.masked_fill(banned, -math.inf).index_fill(1, torch.tensor(EOS), -math.inf)
        self.candidates.append(self._likeliest(self._totals, self._width + _PRUNED_SHOWN))
        to_beat = min(list(self.candidates[-1].values())[: self._width], default=-math.inf)
        blocked = self._likeliest(totals.masked_fill(~banned | (totals <= to_beat), -math.inf), _PRUNED_SHOWN)
        blocked.pop((EOS,), None)  # no model may write nothing, so that is not a rule of this one
        self.forbidden.append(blocked)
        return logits

    def select(self, rows: Tensor) -> None:
        assert self._totals is not None
        self._rows, self._totals = [self._rows[row] for row in rows.tolist()], self._totals[rows]
        self._state.select(rows)

    def _likeliest(self, totals: Tensor, count: int) -> dict[Prefix, float]:
        best, places = totals.flatten().topk(min(count, totals.numel()))
        pairs = (divmod(place, totals.shape[1]) for place in places.tolist())
        return _finite([(*self._rows[row], token) for row, token in pairs], best)


class RecordingEngine(TorchEngine):
    """Serves one source, and keeps what it was asked, what it saw and what it answered."""

    source: Source
    generation: GenerationConfig  # whose opening has the source's forced prefix too
    recorder: Recorder
    outputs: list[Output]

    @torch.no_grad()
    def search(self, sources: Sequence[Source], method: Method) -> list[list[Output]]:
        [self.source], cpu = sources, torch.device("cpu")
        self.generation = replace(method.generation, opening=method.generation.opening + self.source.prefix)
        sources, method = [self.source._replace(prefix=())], replace(method, generation=self.generation)
        state = self.fast.start(pack([self.source.ids]))
        if self.shortlist:
            state = Shortlisted(state, self.shortlist, sources, method.generation)
        if isinstance(method, Beam):
            self.recorder = Recorder(state, method.width, method.generation)
            [self.outputs] = beam_search(self.recorder, sources, replace(method, only_best=False), cpu)
        else:
            self.recorder = Recorder(state, 1, method.generation)
            self.outputs = greedy_search(self.recorder, sources, Greedy(generation=method.generation), cpu)
        return [self.outputs]


def forbidden(prefixes: Sequence[Prefix], vocab_size: int, generation: GenerationConfig) -> Tensor:
    """Whether the config forbids each token after each of these equally long prefixes: [prefixes, vocab_size]."""
    scores = torch.zeros(len(prefixes), vocab_size)
    suppress_tokens(scores, _history(prefixes), generation)
    return scores.isneginf()


def ranked_total(output: Output, recorder: Recorder, generation: GenerationConfig) -> float:
    """The total that the beam ranks by. It leaves out a forced opening, and the end at a stated length."""
    total = (recorder.kept if len(output.ids) == generation.stated_end else recorder.endings)[output.ids]
    return total - recorder.kept.get(generation.opening, 0.0)


def describe_steps(recorder: Recorder, outputs: Sequence[Output], tokenizer: Tokenizer) -> list[list[dict[str, Any]]]:
    """The nodes of each step, the likeliest first. A node's parent is a place in the step before."""
    steps: list[dict[Prefix, tuple[float, Fate]]] = [{} for _ in recorder.candidates]
    for prefix, total in recorder.kept.items():
        steps[len(prefix) - 1][prefix] = total, "kept"
    for output in outputs:
        steps[len(output.ids)][*output.ids, EOS] = recorder.endings[output.ids], "finished"
    for step, candidates, banned in zip(steps, recorder.candidates, recorder.forbidden, strict=True):
        for prefix in [prefix for prefix in candidates if prefix not in step][:_PRUNED_SHOWN]:
            step[prefix] = candidates[prefix], "pruned"
        for prefix, total in banned.items():
            step.setdefault(prefix, (total, "forbidden"))

    winner = (*outputs[0].ids, EOS)
    places: dict[Prefix, int] = {(): 0}
    described = []
    for step in steps:
        ranked = sorted(step.items(), key=lambda item: -item[1][0])
        described.append(
            [
                {
                    "token": label(prefix[-1:], tokenizer)[0],
                    "parent": places[prefix[:-1]],
                    "total": round(total, 4),
                    "fate": fate,
                    "wins": prefix == winner[: len(prefix)],
                }
                for prefix, (total, fate) in ranked
            ]
        )
        places = {prefix: place for place, (prefix, _) in enumerate(ranked)}
    return described


def _history(prefixes: Sequence[Prefix]) -> Tensor:
    return torch.tensor([(BOS, *prefix) for prefix in prefixes])


def _finite(prefixes: Sequence[Prefix], totals: Tensor) -> dict[Prefix, float]:
    """A beam that is wider than the choice of tokens has empty places, whose total is -∞."""
    return {prefix: total for prefix, total in zip(prefixes, totals.tolist(), strict=True) if math.isfinite(total)}
