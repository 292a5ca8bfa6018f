"""Lexicon induction: the known words and their counterparts, from a corpus, by which translations are checked."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress, islice, pairwise
from string import ascii_lowercase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dragoman.corpus import Corpus
from dragoman.corpus.spool import Texts, blocks, view
from dragoman.kernels.words import WordEncoder
from dragoman.storage.folder import ModelConfig
from dragoman.text.lexicon import (
    IDENTIFIER,
    STEM,
    Kind,
    Lexicon,
    has_counterpart,
    hash_of,
    kind_of,
    word_pattern,
    words_of,
)
from dragoman.training.corpora import random_rows, rows_within
from dragoman.training.dataset import Indices, Sequences

MOST_PAIRS = 200_000
"""More would take longer, and add only words that a model hardly ever writes."""

_MOST_BYTES = 50_000_000  # of those pairs
_COUNTED_PAIRS, _COUNTED_BYTES = 40_000, 7_000_000  # from which counterparts are learnt
_LONGEST = 60  # words. A longer text has nearly any common stem
_FEWEST_USES, _MOST_USES = 12, 1500  # of a source word
_NEARLY_ALWAYS = 0.93
_MOST_STEMS = 5
_LIFT = 4  # how much commoner a counterpart is beside its word than elsewhere, at least
_SURPRISE = 9  # among thousands of stems, some go with any word by chance
_MOST_NEW = 0.1  # of the words of a new text, in a language whose words can be listed
_RARE = 2  # uses
_MOST_RENAMINGS = 16  # from one pair

_NO_TEXTS = Sequences.from_inputs([])

_Pair = tuple[str, str]


def lexicon_of_run(corpus: Corpus, monolingual: list[str], pairs: int, seed: int, base: ModelConfig | None) -> Lexicon:
    """From the `pairs` that the run will see. A `base` without a lexicon knows words that none lists."""
    rows = random_rows(len(corpus), pairs, seed)
    rows = rows_within(corpus, rows[random_rows(len(rows), MOST_PAIRS, seed)], _MOST_BYTES, seed)
    known = base.lexicon if base else None
    seen = Corpus(view(corpus.sources, rows), view(corpus.targets, rows))
    return learn_lexicon(seen, monolingual[:MOST_PAIRS], known, pretrained=bool(base and not known))


def learn_lexicon(
    pairs: Corpus, monolingual: Sequence[str] = (), base: Lexicon | None = None, pretrained: bool = False
) -> Lexicon:
    """`base` is that of the model which is fine-tuned. A `pretrained` one knows words that no lexicon lists."""
    rows = np.arange(0, len(pairs), len(pairs) // _COUNTED_PAIRS + 1)
    sample = pairs.part(rows_within(pairs, rows, _COUNTED_BYTES, seed=0))
    source_words, target_words = _WordNumbers(words_of), _WordNumbers(words_of)
    sources, targets = source_words(sample.sources), target_words(sample.targets)
    identifiers = _WordNumbers(IDENTIFIER.findall)
    facts, copies = _identifiers(pairs, identifiers)
    facts += (hash_of("source", word) for word in source_words.add(pairs.sources))
    facts += (hash_of("target", word) for word in target_words.add(pairs.targets, list(monolingual)))
    copies |= _copies_names(sample, sources, source_words.numbers)
    uses, written = _uses(sources, list(source_words.numbers), targets.lengths), target_words.spell(targets)
    counterparts = _counterparts(uses, written, *_stems(targets, target_words.numbers))
    closed = _is_closed(targets)
    if base:
        # What these pairs show of an identifier outranks what the base's did.
        found = identifiers.numbers
        outdated = {hash_of(fact, word) for word in found for fact in ("copied", "translated")}
        facts += (fact for fact in base.hashes if fact not in outdated)
        if still_true := _still_true(base, uses, written):
            counterparts, copies = still_true | counterparts, set(base.copies)
        closed = base.closed and (closed or bool(still_true))
    return Lexicon.of(sorted(set(facts)), counterparts, copies, closed and not pretrained)


class _WordNumbers:
    """Turns texts into the numbers of their words, which are given out in order."""

    def __init__(self, words_in: Callable[[str], list[str]]) -> None:
        """`words_in` is given what lies between two spaces."""
        self.numbers = numbers = dict[str, int]()
        self._encode = WordEncoder(
            lambda parts: [[numbers.setdefault(word, len(numbers)) for word in words_in(part)] for part in parts]
        )

    def __call__(self, texts: Texts) -> Sequences:
        return Sequences.concatenate([_NO_TEXTS, *(Sequences.of(*self._encode(block)) for block in blocks(texts))])

    def add(self, *texts: Texts) -> Iterable[str]:
        """Returns all the words so far."""
        for block in chain.from_iterable(map(blocks, texts)):
            self._encode(block)
        return self.numbers

    def spell(self, texts: Sequences) -> list[list[str]]:
        words = np.array(list(self.numbers), object)[texts.values].tolist()
        return [words[start:end] for start, end in pairwise(texts.offsets.tolist())]


def _distinct(firsts: NDArray[Any], seconds: NDArray[Any], count: int) -> Sequences:
    """For each number below `count`, the distinct `seconds` that stand beside it among the `firsts`, in order."""
    keys = np.sort(firsts.astype(np.int64) << 32 | seconds)
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return Sequences.of(keys & 0xFFFFFFFF, np.bincount(keys >> 32, minlength=count))


def _owners(texts: Sequences) -> Indices:
    """The text of each value."""
    return np.arange(len(texts)).repeat(texts.lengths)


def _is_closed(targets: Sequences) -> bool:
    """The share of the words that stand only once is the chance that the next one is new (Good and Turing)."""
    return bool(np.count_nonzero(np.bincount(targets.values) == 1) < _MOST_NEW * len(targets.values))


def _identifiers(pairs: Corpus, in_sources: _WordNumbers) -> tuple[list[int], set[Kind]]:
    """The facts about each identifier, and the kinds that are copied unless the corpus shows that they are not."""
    uses, kept, renamings = Counter[str](), Counter[str](), set[_Pair]()
    sources, in_targets = in_sources(pairs.sources), _WordNumbers(IDENTIFIER.findall)
    some = pairs.part(rows := np.flatnonzero(sources.lengths))
    read = map(set, in_sources.spell(sources.gather(rows)))
    wrote = map(set, in_targets.spell(in_targets(some.targets)))
    for source, found, written in zip(some.sources, read, wrote, strict=True):
        if source.isupper() and " " in source:  # it shouts
            continue
        uses.update(found)
        stems = {word.rstrip(ascii_lowercase) for word in written}  # without a plural's or a case's ending
        kept.update(copied := {word for word in found if word in written or word.removesuffix("s") in stems})
        if changed := found - copied:
            new = written - found
            if len(changed) * len(new) <= _MOST_RENAMINGS:
                renamings.update((word, other) for word in changed for other in new or [""])
    translated = {word for word, count in uses.items() if 2 * kept[word] < count}
    facts = [hash_of("translated" if word in translated else "copied", word) for word in uses]
    facts += (hash_of("renamed", f"{word}\t{other}") for word, other in renamings if word in translated)
    votes = Counter[Kind]()
    for word, count in uses.items():
        if count <= _RARE:
            votes[kind_of(word)] += -1 if word in translated else 1
    kinds: tuple[Kind, ...] = ("acronym", "identifier")
    return facts, {kind for kind in kinds if votes[kind] >= -_FEWEST_USES}


def _copies_names(pairs: Corpus, sources: Sequences, numbers: Mapping[str, int]) -> set[Kind]:
    """Whether a rare word with a capital, within a sentence, mostly stands in the target too. Not so in German."""
    rare = set(compress(numbers, np.bincount(sources.values, minlength=len(numbers)) <= _RARE))

    def names_in(words: list[str]) -> list[str]:
        return [word for word in words if word.istitle() and word.lower() in rare]

    words_in = word_pattern().findall
    names = _WordNumbers(lambda part: [] if part.islower() else names_in(words_in(part)))
    some = pairs.part(np.flatnonzero(names(pairs.sources).lengths))
    copied = [
        name in target
        for source, target in zip(some.sources, some.targets, strict=True)
        for name in names_in(words_in(source)[1:])
    ]
    return {"name"} if 2 * sum(copied) > len(copied) else set()


def _uses(sources: Sequences, words: list[str], target_lengths: Indices) -> dict[str, Indices]:
    """The pairs that have each source word. One that is repeated is one use."""
    spans = enumerate(pairwise(sources.offsets.tolist()))
    pairs = np.array(
        list({sources.values[start:end].tobytes(): number for number, (start, end) in spans}.values()), int
    )
    pairs = pairs[target_lengths[pairs] <= _LONGEST]
    counted = sources.gather(pairs)
    uses = _distinct(counted.values, _owners(counted), 0)
    return dict(zip(words, np.split(pairs[uses.values], uses.offsets[1:-1]), strict=False))


def _stems(texts: Sequences, words: Iterable[str]) -> tuple[Sequences, list[str]]:
    """The numbers of each text's distinct stems, and the stem of each number."""
    numbers: dict[str, int] = {}
    of_word = [numbers.setdefault(word[:STEM], len(numbers)) for word in islice(words, texts.values.max(initial=0) + 1)]
    return _distinct(_owners(texts), np.array(of_word, int)[texts.values], len(texts)), list(numbers)


def _counterparts(
    uses_of: Mapping[str, Indices], targets: list[list[str]], rows: Sequences, stems: list[str]
) -> dict[str, list[str]]:
    texts, rates = [" ".join(words) for words in targets], np.bincount(rows.values) / max(len(rows), 1)
    found = {}
    for word, uses in uses_of.items():
        if len(uses) >= _FEWEST_USES:
            chosen = [stems[stem] for stem in _cover(rows.gather(uses[:: len(uses) // _MOST_USES + 1]), rates)]
            # Each stem was chosen to fit these very pairs, so one of its pairs does not count.
            spare = len(uses) - len(chosen) - math.ceil(_NEARLY_ALWAYS * len(uses))
            missed = (True for use in uses.tolist() if not has_counterpart(chosen, texts[use], targets[use]))
            if chosen and spare >= 0 and not any(islice(missed, spare, None)):
                found[word] = chosen
    return found


def _cover(rows: Sequences, rates: NDArray[Any]) -> Iterator[int]:
    """A few stems, of which one is in as many of these targets as can be: the commonest first."""
    values, owners, left = rows.values, _owners(rows), np.ones(len(rows), bool)
    counts = totals = np.bincount(values)
    stems, size = np.flatnonzero(totals >= 2), len(rows)
    for turn in range(_MOST_STEMS):
        stems = stems[counts[stems] >= 2]
        count, expected = counts[stems], rates[stems] * size
        surprise = count * np.log(count / expected) - (count - expected)  # Poisson's -log p
        fits = (count >= _LIFT * expected) & (surprise >= _SURPRISE)
        if turn:
            # It must replace the earlier ones. "kann" goes with "cannot" as well, but beside "nicht" and not for it.
            fits &= count * (len(rows) - size) >= 3 * (totals[stems] - count) * size
        if not fits.any():
            return
        best = int(stems[np.where(fits, count - rates[stems], -1).argmax()])
        yield best
        left[owners[values == best]] = False
        if (size := size - counts[best]) < 2:
            return
        stays = left[owners]
        values, owners = values[stays], owners[stays]
        counts = np.bincount(values, minlength=len(totals))


def _still_true(base: Lexicon, uses: Mapping[str, Indices], targets: list[list[str]]) -> dict[str, list[str]]:
    """The base's counterparts that the new pairs do not contradict. None, if they are in another language."""
    kept, tried, met = {}, 0, 0
    for word, stems in base.counterparts.items():
        some = uses[word][:_MOST_USES].tolist() if word in uses else []
        covered = sum(has_counterpart(stems, " ".join(targets[use]), targets[use]) for use in some)
        tried, met = tried + len(some), met + covered
        if covered >= _NEARLY_ALWAYS * len(some):
            kept[word] = stems
    return kept if 2 * met >= tried else {}
