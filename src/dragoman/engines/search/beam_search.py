"""Beam search: keep the likeliest partial hypotheses, and rank the finished ones by length-normalised score."""

import itertools
import math
from collections.abc import Sequence

import torch

from dragoman.config.search import Beam
from dragoman.engines.engine import Output, Source
from dragoman.engines.search.hints import Hints
from dragoman.engines.search.logits_processors import (
    beam_scores,
    forced_tokens,
    forcing,
    shape_transcripts,
    suppress_tokens,
    take_as_given,
)
from dragoman.nn.seq2seq import DecoderState
from dragoman.text.tokenizer import BOS, EOS


def beam_search(
    state: DecoderState, sources: Sequence[Source], method: Beam, device: torch.device
) -> list[list[Output]]:
    """Every output that finished, for each source, the best first.

    A source stops at its cap, or when no partial hypothesis, even if it ended next with certainty, would be among
    its `width` best outputs. Merely counting outputs would let poor short ones stop a good long one,
    though a pretrained model's generation config may ask for just that.
    """
    generation = method.generation
    finished: list[list[tuple[float, Output]]] = [[] for _ in sources]  # each with its rank
    # What is forced was no choice, and has no say in the ranking: the prefix, and the end at a stated length.
    prefix_scores = [0.0] * len(sources)
    to_beat = [-math.inf] * len(sources)
    live = list(range(len(sources)))
    totals = torch.zeros(len(sources), 1, device=device)  # [live, beams]; -inf marks an empty place
    # The totals are scores, which the config may alter. What an output reports is the model's own log-probability.
    unaltered = torch.zeros(len(sources), 1, device=device)  # [live * beams, 1]
    history = torch.full((len(sources), 1), BOS, device=device)  # [live * beams, 1 + length]
    hints = Hints(sources)
    for length in itertools.count():
        beams, forced = totals.shape[1], forced_tokens(sources, live, length, generation)
        log_probs = hints.apply(state.step(history[:, -1].contiguous()), history, live).log_softmax(-1)
        take_as_given(log_probs.view(len(live), beams, -1), forced, generation)
        if generation.rescores:
            scores, held = beam_scores(log_probs, history, generation), list(forced)
            scores.view(len(live), beams, -1)[held] = log_probs.view(len(live), beams, -1)[held]
            candidates = scores + totals.view(-1, 1)
            log_probs += unaltered
        else:
            candidates = log_probs.add_(totals.view(-1, 1))  # in place, since this is most of the search's memory
        reported = log_probs[:, EOS].tolist()
        vocab_size = candidates.shape[1]
        endings = candidates[:, EOS].clone().view(-1, beams)
        with forcing(candidates.view(len(live), beams, -1), forced):
            suppress_tokens(candidates, history, generation)
            shape_transcripts(candidates, history, sources, live, generation)
        may_end = (candidates[:, EOS] > -math.inf).view(-1, beams)
        candidates[:, EOS] = -math.inf
        best, places = candidates.view(len(live), -1).topk(min(method.width, beams * vocab_size))
        best_scores = best[:, 0].tolist()
        for source, total in zip(live, best_scores, strict=True):
            if length < len(generation.opening) + len(sources[source].prefix):
                prefix_scores[source] = total

        # An ending counts if it would have earned a place in the beam. Where the count stops the search, it must
        # beat the other endings to that place too, as in transformers.
        if generation.stop_early:
            contenders = torch.cat([best, endings.masked_fill(~may_end, -math.inf)], dim=1)
            may_end &= (contenders[:, None] > endings[:, :, None]).sum(-1) < method.width
        capped = [sources[source].cap == length for source in live]
        cut = torch.tensor(capped, device=device)[:, None] & (totals > -math.inf)
        ends = ((endings > best[:, -1:]) & may_end | cut).flatten().nonzero()[:, 0]
        ended = zip(ends.tolist(), history[ends, 1:].tolist(), endings.flatten()[ends].tolist(), strict=True)
        for row, ids, total in ended:
            source = live[row // beams]
            outputs = finished[source]
            chosen = totals.flatten()[row].item() if length == generation.stated_end else total
            chosen -= prefix_scores[source]
            outputs.append((chosen / (length + 1) ** generation.length_penalty, Output(tuple(ids), reported[row])))
            outputs.sort(key=lambda output: -output[0])
            if len(outputs) >= method.width:
                to_beat[source] = math.inf if generation.stop_early else outputs[method.width - 1][0]

        tokens = (length + 2) ** generation.length_penalty
        going_on = [
            i for i, s in enumerate(live) if (best_scores[i] - prefix_scores[s]) / tokens > to_beat[s] and not capped[i]
        ]
        if not going_on:
            break
        kept = torch.tensor(going_on, device=device)
        live, totals, places = [live[i] for i in going_on], best[kept], places[kept]
        rows = (kept[:, None] * beams + places // vocab_size).flatten()
        state.select(rows)
        written = (places % vocab_size).view(-1, 1)
        unaltered = log_probs[rows[:, None], written]
        history = torch.cat([history[rows], written], dim=1)
    return [[output for _, output in outputs[: 1 if method.only_best else None]] for outputs in finished]
