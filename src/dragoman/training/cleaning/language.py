"""Language identification in a corpus: the texts that are in another language than the rest of their side.

Two witnesses must agree. The side's own unigram model, which is quick, finds the texts with a foreign vocabulary. It
passes over a dialect or a close relative that the identifier would name apart. The identifier, py3langid, clears
those that are only unusual.
"""

import math
from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np
import regex
from numpy.typing import NDArray

from dragoman.corpus import Corpus
from dragoman.corpus.spool import Texts, select
from dragoman.text.identification import language_identifier
from dragoman.training.dataset import Examples, Indices, Sequences

_SAMPLE = 400  # texts, that show which language a side is in
_COUNTED = 20_000  # texts, for a unigram model
_FEWEST_TEXTS = 20
_FEWEST_BYTES = 20  # of plain words, by which a language can be told
_MOST_CHARACTERS = 300
_MAJORITY = 2 / 3  # a side with less in one language is mixed on purpose, or in one that the identifier lacks
_LIKELY, _SURE = 0.5, 0.9
_ODDS = 150  # against the side's own language. Its texts hardly ever reach 3, and a close relative's about 1,000
_GROUP, _PROBES = 500, 20  # suspects

# No names, code or quotations, which may be in any language.
_CODE = regex.compile(r"[=_{}<>*\\|]")
_QUOTED = regex.compile(r"\"[^\"]{0,300}\"|[“„«][^“”»]{0,300}[“”»]")
_PLAIN_WORD = regex.compile(
    r"(?<![^\s(])[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{Lm}\p{M}'’，、-]*+(?=[.,;:!?)。！？।،؟]*+(?!\S))"
)


class LanguageFilter:
    def __init__(self, corpus: Corpus, examples: Examples, vocab_size: int) -> None:
        counted = np.random.default_rng(0).permutation(len(examples))[:_COUNTED]
        sample = corpus.part(examples.kept[counted[:_SAMPLE]])
        words = [list(map(_plain_words, texts)) for texts in (sample.sources, sample.targets)]
        self._sides: list[tuple[int, Callable[[str], bool], NDArray[np.float32]]] = []
        if all(len(set(side)) <= _FEWEST_TEXTS for side in words):  # then the identifier need not be loaded
            return
        guesses = [[language_identifier().classify(text)[0] if text else "" for text in side] for side in words]
        languages = list(map(_language_of_most, guesses))
        tokens = examples.gather(counted)
        for side in (0, 1):
            language, opposite = languages[side], languages[1 - side]
            if language or (opposite and 10 * guesses[side].count(opposite) < len(sample)):
                judge = partial(_is_foreign, language=language, opposite=opposite)
                seen = [
                    guess != language and judge(text) for text, guess in zip(words[side], guesses[side], strict=True)
                ]
                weights = _foreignness(tokens[side], tokens[1 - side], np.array(seen), vocab_size)
                self._sides.append((side, judge, weights))

    def foreign(self, corpus: Corpus, examples: Examples) -> NDArray[np.bool_]:
        found = np.zeros(len(examples), bool)
        if not self._sides or not len(examples):
            return found
        sums = [[chunk[side].sums(weights) for side, _, weights in self._sides] for chunk in examples.chunks()]
        for (side, judge, _), odds in zip(self._sides, np.concatenate(sums, 1), strict=True):
            texts = corpus.targets if side else corpus.sources
            suspects = np.flatnonzero(odds > 0)
            rows = _confirmed(examples.kept[suspects[np.argsort(-odds[suspects], kind="stable")]], texts, judge)
            found[examples.kept.searchsorted(rows)] = True
        return found


def _language_of_most(guesses: list[str]) -> str:
    named = Counter(filter(None, guesses))
    if named.total() < _FEWEST_TEXTS:
        return ""
    [(language, count)] = named.most_common(1)
    return language if count >= _MAJORITY * named.total() else ""


def _is_foreign(words: str, language: str, opposite: str) -> bool:
    """A side whose own `language` is unknown can be seen to be wrong only where it is in the `opposite` side's."""
    if not words:
        return False
    best, chance = language_identifier().classify(words)
    if not language:
        return bool(best == opposite and chance > _SURE)
    if best in (language, "zxx") or chance < _LIKELY:  # zxx is "no language"
        return False
    return bool(chance > _ODDS * dict(language_identifier().rank(words))[language])


def _foreignness(own: Sequences, other: Sequences, seen: NDArray[np.bool_], vocab_size: int) -> NDArray[np.float32]:
    """For each token, the log of how much commoner it is in foreign text. The first texts were `seen` to be so, or not.

    Foreign text has the tokens of those, or the other side's, or any at all.
    """

    def unigrams(side: Sequences) -> NDArray[np.float64]:
        counts = side.token_counts(vocab_size) + 100 / vocab_size
        return counts / counts.sum()

    elsewhere = (unigrams(own.gather(np.flatnonzero(seen))) + unigrams(other) + 1 / vocab_size) / 3
    rough = np.log(elsewhere / (0.9 * unigrams(own.gather(np.flatnonzero(~seen))) + 0.1 * elsewhere))
    native = unigrams(own.gather(np.flatnonzero(own.sums(rough) < 0)))
    return np.log(elsewhere / (0.99 * native + 0.01 * elsewhere)).astype(np.float32)


def _confirmed(suspects: Indices, texts: Texts, judge: Callable[[str], bool]) -> Indices:
    """The identifier is slow. So past the first group it is asked about a few of each, which may speak for the rest."""

    def verdicts(rows: Indices) -> list[bool]:
        return [judge(_plain_words(text)) for text in select([texts], rows)[0]]

    found = [suspects[:0]]
    for start in range(0, len(suspects), _GROUP):
        group = suspects[start : start + _GROUP]
        probes = verdicts(group[:: math.ceil(len(group) / _PROBES)]) if start else []
        if probes and not any(probes):
            break
        found.append(group if sum(probes) >= 0.9 * _PROBES else group[verdicts(group)])
    return np.concatenate(found)


def _plain_words(text: str) -> str:
    """Those in lower case, if they are enough to go by, and much of the text."""
    text = text[:_MOST_CHARACTERS]
    if len(_CODE.findall(text)) > 1:
        return ""
    words = " ".join(_PLAIN_WORD.findall(_QUOTED.sub(" ", text)))
    return words if len(words.encode()) >= _FEWEST_BYTES and 4 * len(words) > len(text) else ""
