"""Word alignment by the model's cross-attention, and each word's confidence.

NumPy takes longer to start than to finish a sentence, so sentences go in padded batches. A sentence's padding follows
from its own lengths, and so its numbers are the same in any company.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import chain

import numpy as np

from dragoman.engines.engine import Trace
from dragoman.text.tokenizer import Tokenizer
from dragoman.text.words import key_of
from dragoman.translator.projection import Matrix
from dragoman.translator.state import Candidate

_SAME_WORD, _BOTH_NUMBERS = 1.0, 0.3
_OTHER_KIND = 0.1  # a word and a mark
_DIAGONAL = 0.02  # which breaks ties, and is all there is for a model without attention
_PADDING = 8
_BATCH_CELLS = 30_000  # so that the arrays stay in the cache
_MARK, _WORD, _NUMBER = range(3)


def align_words(traces: Mapping[Candidate, Trace], tokenizer: Tokenizer) -> dict[Candidate, Matrix]:
    """The weights, [words, source words], with rows that add up to 1. It sets each word's origin and confidence."""
    by_shape, weights = defaultdict(list), dict[Candidate, Matrix]()
    for candidate in traces:
        by_shape[_rows(candidate), _columns(candidate)].append(candidate)
    for (rows, columns), candidates in by_shape.items():
        size = max(1, _BATCH_CELLS // (rows * columns))
        for start in range(0, len(candidates), size):
            batch = candidates[start : start + size]
            tokens = tokens_of_words(batch, tokenizer)
            _set_confidences(batch, traces, tokens)
            found = _with_spelling(_by_attention(batch, traces, tokens, tokenizer), batch)
            weights.update(zip(batch, map(_with_origins, batch, found, found.argmax(axis=2).tolist()), strict=True))
    return weights


def tokens_of_words(batch: Sequence[Candidate], tokenizer: Tokenizer) -> Matrix:
    """[sentence, word, token]: how much of a token lies in a word, now that unmasking has merged and dropped some."""
    size = _rows(batch[0])
    owners = np.zeros((len(batch), size, size))
    owners.flat[
        [
            place * size + row
            for number, candidate in enumerate(batch)
            for place, word in enumerate(candidate.words, number * size)
            for row in word.rows
        ]
    ] = 1
    shares = _shares([each.ids for each in batch], [each.written for each in batch], size, tokenizer)
    return owners @ shares.transpose(0, 2, 1)


def _rows(candidate: Candidate) -> int:
    return max(len(candidate.ids), len(candidate.words), len(candidate.written)) // _PADDING * _PADDING + _PADDING


def _columns(candidate: Candidate) -> int:
    return max(len(_source_tokens(candidate)), len(candidate.segment.masked_words)) // _PADDING * _PADDING + _PADDING


def _source_tokens(candidate: Candidate) -> Sequence[int]:
    """Without EOS. A recording has none."""
    ids = candidate.segment.ids
    return ids[:-1] if isinstance(ids, tuple) else ()


def _set_confidences(batch: Sequence[Candidate], traces: Mapping[Candidate, Trace], tokens: Matrix) -> None:
    values = [traces[each].log_probabilities[:-1] for each in batch]
    if not any(values):
        return
    log_probabilities = _padded(values, np.fromiter(chain.from_iterable(values), float), tokens.shape[2])
    probabilities = np.exp(np.nan_to_num(log_probabilities, nan=-np.inf))
    lowest = np.where(tokens > 0, probabilities[:, None], 1).min(axis=2, initial=1)
    for candidate, confidences in zip(batch, lowest.tolist(), strict=True):
        for word, confidence in zip(candidate.words, confidences, strict=False):
            word.confidence = confidence


def _by_attention(
    batch: Sequence[Candidate], traces: Mapping[Candidate, Trace], tokens: Matrix, tokenizer: Tokenizer
) -> Matrix:
    """A source token that draws attention from everywhere says little, so each gets the same total. Squaring then lets
    one strong link outweigh many faint ones."""
    sources, size = list(map(_source_tokens, batch)), _columns(batch[0])
    mean = np.zeros((len(batch), tokens.shape[2], size))
    for own, candidate, source in zip(mean, batch, sources, strict=True):
        if source and len(layers := traces[candidate].attention):
            whole = (_layer_weights(len(layers)) @ layers.reshape(len(layers), -1)).reshape(layers.shape[1:])
            own[: len(whole) - 1, : len(source)] = whole[:-1, :-1]
    mean[np.isnan(mean)] = 0  # of a model that has diverged
    read = _shares(sources, [each.segment.masked_words for each in batch], size, tokenizer)
    return _normalised(tokens @ _normalised(mean, axis=1) ** 2 @ read)


@cache
def _layer_weights(count: int) -> Matrix:
    """The later layers know best what they are about to write."""
    squares = np.arange(1, count + 1) ** 2
    return squares / squares.sum()


def _with_spelling(weights: Matrix, batch: Sequence[Candidate]) -> Matrix:
    """Words that are spelt alike belong together, and so do two numbers; a word and a mark do not."""
    _, rows, columns = weights.shape
    target, source = [[word.text for word in each.words] for each in batch], [e.segment.masked_words for e in batch]
    (_, keys, kinds), (_, source_keys, source_kinds) = _spellings(target, rows), _spellings(source, columns)
    places, source_places = _places(target, rows), _places(source, columns)[:, None]
    keys, kinds, source_keys, source_kinds = (
        keys[..., None],
        kinds[..., None],
        source_keys[:, None],
        source_kinds[:, None],
    )

    near = np.exp(-4 * np.abs(places[..., None] - source_places)) * (source_places < 1)
    weights = weights + _DIAGONAL * _normalised(near) + _SAME_WORD * (keys == source_keys) * near
    weights += _BOTH_NUMBERS * ((kinds == _NUMBER) & (source_kinds == _NUMBER))
    weights *= np.where((kinds == _MARK) == (source_kinds == _MARK), 1, _OTHER_KIND) * (source_keys != 0)
    return _normalised(weights)


def _with_origins(candidate: Candidate, padded: Matrix, origins: Iterable[int]) -> Matrix:
    weights = padded[: len(candidate.words), : len(candidate.segment.masked_words)]
    for index, (word, origin) in enumerate(zip(candidate.words, origins, strict=False)):
        word.origin = origin
        if word.anchor:
            weights[index] = np.arange(weights.shape[1]) == word.anchor.index
    return weights


def _shares(tokens: Sequence[Sequence[int]], words: Sequence[Sequence[str]], size: int, tokenizer: Tokenizer) -> Matrix:
    """[sentence, token, word]: how much of a token lies in a word. They meet at the end, since a prefix comes first."""
    distinct = list(set(chain.from_iterable(tokens)))
    size_of = dict(zip(distinct, tokenizer.sizes(distinct), strict=True))
    sizes = _padded(tokens, np.fromiter(map(size_of.__getitem__, chain.from_iterable(tokens)), int), size)
    word_sizes = _spellings(words, size)[0]
    ends, word_ends = sizes.cumsum(axis=1), word_sizes.cumsum(axis=1)
    starts = (ends - sizes + word_ends[:, -1:] - ends[:, -1:])[..., None]
    lengths = np.maximum(sizes, 1)[..., None]  # a space goes with what follows it
    overlaps = np.minimum(starts + lengths, word_ends[:, None]) - np.maximum(starts, (word_ends - word_sizes)[:, None])
    return np.maximum(overlaps, 0) / lengths


def _spellings(sentences: Sequence[Sequence[str]], size: int) -> list[Matrix]:
    """The three numbers of `_spelling`, each as [sentence, word]."""
    numbers = np.fromiter(chain.from_iterable(map(_spelling, chain.from_iterable(sentences))), np.int64)
    return list(_padded(sentences, numbers.reshape(-1, 3), size).transpose(2, 0, 1))


@lru_cache(20_000)
def _spelling(word: str) -> tuple[int, int, int]:
    """Its bytes, a hash of its key, and its kind. Where there is no word, all are 0."""
    key = key_of(word) if word else ""
    kind = _NUMBER if key[:1].isdecimal() else _WORD if key[:1].isalnum() else _MARK
    return len("".join(word.split()).encode()), hash(key) if key else 0, kind


def _places(sentences: Sequence[Sequence[str]], size: int) -> Matrix:
    """Of each word within its sentence, from 0 to 1. The padding lies beyond."""
    counts = np.fromiter(map(len, sentences), int)
    return (np.arange(size) + 0.5) / np.maximum(counts, 1)[:, None]


def _padded(sequences: Sequence[Sequence[object]], values: Matrix, size: int) -> Matrix:
    """From the values of the sequences' items, end to end, to a row for each that ends in zeros."""
    rows = np.zeros((len(sequences), size, *values.shape[1:]), values.dtype)
    rows[np.arange(size) < np.fromiter(map(len, sequences), int)[:, None]] = values
    return rows


def _normalised(weights: Matrix, axis: int = 2) -> Matrix:
    return weights / (weights.sum(axis=axis, keepdims=True) + 1e-9)
