"""Logits processors: they keep a search to a model's generation config, and to each source's forced prefix."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from dragoman.config.generation import LATEST_START, GenerationConfig
from dragoman.engines.engine import Source
from dragoman.text.tokenizer import EOS


def suppress_tokens(scores: Tensor, history: Tensor, generation: GenerationConfig) -> None:
    """Set to -∞ the scores, [rows, vocab_size], of the tokens that may not follow each row of `history`.

    `history` is [rows, 1 + length]: BOS, and what has been written.
    """
    length, n = history.shape[1] - 1, generation.no_repeat
    if length < len(generation.opening):
        scores.masked_fill_(
            torch.arange(scores.shape[1], device=scores.device) != generation.opening[length], -math.inf
        )
        return
    if length < generation.min_tokens:
        scores[:, EOS] = -math.inf
    if generation.banned:
        scores[:, generation.banned] = -math.inf
    if 0 < n <= length:
        runs = history[:, 1:].unfold(1, n, 1)  # [rows, runs, n]
        rows, starts = (runs[:, :, :-1] == history[:, None, length + 2 - n :]).all(-1).nonzero(as_tuple=True)
        scores[rows, runs[rows, starts, -1]] = -math.inf


def shape_transcripts(
    scores: Tensor, history: Tensor, sources: Sequence[Source], live: Sequence[int], generation: GenerationConfig
) -> None:
    """Whisper's rules, on what each row has written after its forced tokens. They follow `suppress_tokens`."""
    if not generation.banned_first and generation.first_timestamp is None:
        return
    beams = len(history) // len(live)
    for row, tokens in enumerate(history.tolist()):
        start = 1 + len(generation.opening) + len(sources[live[row // beams]].prefix)
        if len(tokens) == start:
            scores[row, list(generation.banned_first)] = -math.inf
        if len(tokens) >= start and generation.first_timestamp is not None:
            _pair_timestamps(scores[row], tokens[start:], generation.first_timestamp)


def _pair_timestamps(scores: Tensor, written: list[int], first: int) -> None:
    """A segment is a time, some text and a later time. The next one may begin at that same time."""
    others, times = scores[:first], scores[first:]
    if not written:
        others[:] = times[LATEST_START + 1 :] = -math.inf
        return
    has_closed = len(written) > 1 and written[-2] < first <= written[-1]
    latest = max(written) - first
    times[: latest if has_closed else latest + 1] = -math.inf
    if has_closed:
        others[:EOS] = others[EOS + 1 :] = -math.inf
    elif written[-1] >= first:
        times[:] = -math.inf
    # A time is never sure to the frame, so all of them together compete with the best other token.
    if times.logsumexp(0) > others.max():
        others[:] = -math.inf


def penalize_repetition(scores: Tensor, history: Tensor, generation: GenerationConfig) -> None:
    """Apply the repetition penalty, once, to each token that a row of `history` has written.

    As in transformers, the scores are a beam's log-probabilities, and any other search's logits.
    """
    if generation.repetition_penalty == 1:
        return
    given = history.new_tensor(generation.penalized).expand(len(history), -1)
    seen = torch.cat([given, history[:, 1:]], dim=1)
    values = scores.gather(1, seen)
    penalty = generation.repetition_penalty
    scores.scatter_(1, seen, torch.where(values < 0, values * penalty, values / penalty))


def forced_tokens(
    sources: Sequence[Source], live: Sequence[int], length: int, generation: GenerationConfig
) -> dict[int, list[int]]:
    """By its place among the `live`, what a source is held to now: its prefix's next token, or else its choices."""
    forced, written = {}, length - len(generation.opening)
    for place, source in enumerate(sources[index] for index in live):
        if 0 <= written < len(source.prefix):
            forced[place] = [source.prefix[written]]
        elif written == len(source.prefix) and source.choices:
            forced[place] = list({*source.choices} - {EOS, *generation.banned})
    return forced


def take_as_given(log_probs: Tensor, forced: dict[int, list[int]], generation: GenerationConfig) -> None:
    """A token that is both forced and banned, as a language's is, is a condition and no output: so it is certain.

    `log_probs` is [live, beams, vocab_size]. Whisper's are left as they are, since its Detection reports them.
    """
    for place, tokens in forced.items():
        if tokens and tokens[0] in generation.banned and generation.no_speech is None:
            log_probs[place, :, tokens[0]] = 0


@contextmanager
def forcing(scores: Tensor, forced: dict[int, list[int]]) -> Iterator[None]:
    """Leaves only the forced tokens, with the scores that they had on entry: the other processors do not meet them.

    `scores` is [live, beams, vocab_size].
    """
    kept = {place: scores[place, :, tokens] for place, tokens in forced.items()}
    yield
    for place, tokens in forced.items():
        scores[place] = -math.inf
        scores[place, :, tokens] = kept[place]


def beam_scores(log_probs: Tensor, history: Tensor, generation: GenerationConfig) -> Tensor:
    """What each next token adds to a beam's score, whether or not `suppress_tokens` allows it."""
    if not generation.rescores or history.shape[1] <= len(generation.opening):
        return log_probs
    scores = log_probs.clone()
    penalize_repetition(scores, history, generation)
    if generation.renormalize:
        allowed = scores.clone()
        suppress_tokens(allowed, history, generation)
        scores -= allowed.logsumexp(-1, keepdim=True).nan_to_num(neginf=0)
    return scores
