"""Greedy search and sampling: one path for each source, and one token a step."""

import itertools
import math
import random
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from dragoman.config.generation import GenerationConfig
from dragoman.config.search import Greedy, Sampling
from dragoman.engines.engine import Output, Source
from dragoman.engines.search.hints import Hints
from dragoman.engines.search.logits_processors import (
    forced_tokens,
    forcing,
    penalize_repetition,
    shape_transcripts,
    suppress_tokens,
    take_as_given,
)
from dragoman.nn.seq2seq import DecoderState
from dragoman.text.tokenizer import BOS, EOS

Chooser = Callable[[Tensor, list[int]], Tensor]
"""From logits, [rows, vocab_size], and the source of each row to the next tokens, [rows]."""


def greedy_search(state: DecoderState, sources: Sequence[Source], method: Greedy, device: torch.device) -> list[Output]:
    return _decoding_loop(state, sources, _likeliest, method.scored, method.generation, device)


def _likeliest(logits: Tensor, live: list[int]) -> Tensor:
    # NumPy's argmax is vectorised, and about nine times as fast as PyTorch's on a CPU.
    return torch.from_numpy(logits.numpy().argmax(-1)) if logits.is_cpu else logits.argmax(-1)


def sample(state: DecoderState, sources: Sequence[Source], method: Sampling, device: torch.device) -> list[Output]:
    generators = [random.Random(source.seed) for source in sources]

    def choose(logits: Tensor, live: list[int]) -> Tensor:
        return draw(logits, torch.tensor([generators[source].random() for source in live], device=device), method)

    return _decoding_loop(state, sources, choose, True, method.generation, device)


def draw(logits: Tensor, uniform: Tensor, method: Sampling) -> Tensor:
    """Turn each row's number from [0, 1] into a token: temperature first, then top-k, then top-p."""
    vocab_size, order = logits.shape[1], None
    if method.top_k or method.top_p < 1:
        logits, order = logits.topk(min(method.top_k or vocab_size, vocab_size))
    # With the largest logit at 0, a small temperature cannot overflow.
    cumulative = ((logits - logits.amax(-1, keepdim=True)) / method.temperature).exp_().cumsum(-1)
    # The nucleus ends with the token that brings its share of the mass up to top_p.
    last = _first_to_reach(cumulative, method.top_p * cumulative[:, -1:])
    point = uniform[:, None] * cumulative.gather(1, last)
    chosen = _first_to_reach(cumulative, point)
    return (chosen if order is None else order.gather(1, chosen))[:, 0]


def _first_to_reach(cumulative: Tensor, mass: Tensor) -> Tensor:
    # A mass of exactly 0 would be reached by a token that has none.
    mass = mass.clamp(min=torch.finfo(mass.dtype).tiny)
    return torch.searchsorted(cumulative, mass).clamp(max=cumulative.shape[1] - 1)


def _decoding_loop(
    state: DecoderState,
    sources: Sequence[Source],
    choose: Chooser,
    scored: bool,
    generation: GenerationConfig,
    device: torch.device,
) -> list[Output]:
    written: list[list[int]] = [[] for _ in sources]
    totals = [0.0 if scored else math.nan] * len(sources)
    live = list(range(len(sources)))
    caps = torch.tensor([source.cap for source in sources], device=device)
    history = torch.full((len(sources), 1), BOS, device=device)
    hints = Hints(sources)
    for length in itertools.count():
        logits = hints.apply(state.step(history[:, -1].contiguous()), history, live)
        forced = forced_tokens(sources, live, length, generation)
        log_probs = logits.log_softmax(-1) if scored else None
        if log_probs is not None:
            take_as_given(log_probs[:, None], forced, generation)
        with forcing(logits[:, None], forced):
            penalize_repetition(logits, history, generation)
            suppress_tokens(logits, history, generation)
            shape_transcripts(logits, history, sources, live, generation)
        tokens = choose(logits, live).masked_fill(caps == length, EOS)
        history = torch.cat([history, tokens[:, None]], dim=1)
        if log_probs is not None:
            for source, value in zip(live, log_probs.gather(1, tokens[:, None])[:, 0].tolist(), strict=True):
                totals[source] += value

        going_on = []
        for row, token in enumerate(tokens.tolist()):
            if token != EOS:
                written[live[row]].append(token)
                going_on.append(row)
        if not going_on:
            break
        if len(going_on) < len(live):
            rows = torch.tensor(going_on, device=device)
            state.select(rows)
            live, history, caps = [live[row] for row in going_on], history[rows], caps[rows]
    return [Output(tuple(ids), total) for ids, total in zip(written, totals, strict=True)]
