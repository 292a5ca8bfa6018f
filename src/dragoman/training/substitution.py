"""Word substitution: a word and its translation both become something that a model can only copy.

A placeholder teaches it where a masked address or term belongs. A made-up name teaches it to carry over, piece by
piece, the names, numbers and identifiers that it has never met. Those of the corpus it would just learn by heart.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dragoman.config.settings import TrainingSettings
from dragoman.text.bpe import BASE_VOCAB_SIZE, PLACEHOLDER_PIECES, BpeTokenizer
from dragoman.text.tokenizer import SPACE_MARK
from dragoman.text.words import is_unspaced, marks_as_letters
from dragoman.training.augmentation import Sides
from dragoman.training.dataset import Examples, Indices, Sequences, spans

_COOCCURRENCES = 1_500_000  # of a source token and a target token that are counted, at most
_FEWEST_COOCCURRENCES = 3
_LEAST_DICE, _LEAST_SHARE = 0.1, 0.7
_COMMON = 0.02  # of sentences. A commoner word is less like a name or a term, and is replaced less often


def _texts(tokenizer: BpeTokenizer) -> list[str]:
    """Of each piece, with its mark of a space. Bytes and special tokens have none."""
    return [""] * (BASE_VOCAB_SIZE - 1) + tokenizer.pieces(range(BASE_VOCAB_SIZE - 1, len(tokenizer)))


def splice(side: Sequences, starts: Indices, lengths: Indices, new: Sequences) -> Sequences:
    """Put `new[i]` in the place of the `lengths[i]` tokens from `starts[i]`. The spans must not overlap."""
    order = starts.argsort()
    starts, lengths, new = starts[order], lengths[order], new.gather(order)
    places = starts - (lengths.cumsum() - lengths)  # among the tokens that stay
    kept = np.delete(side.values, spans(starts, lengths))
    added = np.bincount(side.offsets.searchsorted(starts, "right") - 1, new.lengths - lengths, len(side))
    return Sequences.of(np.insert(kept, places.repeat(new.lengths), new.values), side.lengths + added)


class WordLinks:
    """Word alignment, of those words of one token whose translation is beyond doubt. False if the corpus has none."""

    def __init__(self, examples: Examples, tokenizer: BpeTokenizer) -> None:
        self._size, texts = len(tokenizer), _texts(tokenizer)
        self.spaced = np.array([text.startswith(SPACE_MARK) for text in texts])
        self._joins = np.array([marks_as_letters(text[:1]).isalnum() or text.startswith("-") for text in texts])
        self._letters = np.array([marks_as_letters(text.lstrip(SPACE_MARK)).isalpha() for text in texts])
        self._unspaced = np.array([is_unspaced(text[-1:]) for text in texts])

        random = np.random.default_rng(0)
        sample = random.permutation(len(examples))[: _COOCCURRENCES + 1]
        cooccurrences = examples.sources.lengths[sample] * examples.targets.lengths[sample]
        sample = sample[: 1 + cooccurrences.cumsum().searchsorted(_COOCCURRENCES)]
        source, target = examples.gather(sample)
        self._origins, self._chances = self._align(source, target)
        linked, *_ = self._draw(source, target, np.ones(len(sample), bool), random)
        self._reach = len(np.unique(linked)) / len(sample)

    def __bool__(self) -> bool:
        return self._reach > 0

    def draw(
        self, source: Sequences, target: Sequences, share: float, among: NDArray[np.bool_], random: np.random.Generator
    ) -> tuple[Indices, Indices, Indices]:
        """Some words in about this share of the pairs: the pair, the word's place, and its translation's."""
        return self._draw(source, target, (random.random(len(source)) < share / (self._reach or 1)) & among, random)

    def _draw(
        self, source: Sequences, target: Sequences, among: NDArray[np.bool_], random: np.random.Generator
    ) -> tuple[Indices, Indices, Indices]:
        (source_keys, source_places), (keys, places) = self._words(source), self._words(target)
        pairs, origins = keys // self._size, self._origins[keys % self._size]
        chosen = among[pairs] & (origins >= 0) & (random.random(len(keys)) < self._chances[origins])
        found, here, there = np.intersect1d(source_keys, (pairs * self._size + origins)[chosen], return_indices=True)
        return found // self._size, source_places[here], places[chosen][there]

    def _words(self, side: Sequences) -> tuple[Indices, Indices]:
        """The tokens that are whole words and stand once in their sentence, as sentence × size + token; and where."""
        ids = side.values
        whole = self._letters[ids] & (self._unspaced[ids] | (self.spaced[ids] & ~self._joins[np.roll(ids, -1)]))
        sentences = np.arange(len(side)).repeat(side.lengths)
        places = _once(keys := sentences * self._size + ids)
        places = places[whole[places]]
        return keys[places], places

    def _align(self, source: Sequences, target: Sequences) -> tuple[Indices, NDArray[np.float64]]:
        """The source word that each target word translates, or -1, by Dice's coefficient; and each one's chance."""
        left_pairs, left = np.divmod(self._words(source)[0], self._size)
        right_pairs, right = np.divmod(self._words(target)[0], self._size)
        first, end = (left_pairs.searchsorted(right_pairs, edge) for edge in ("left", "right"))
        lefts = left[spans(first, end - first)]
        keys, together = np.unique(right.repeat(end - first) * self._size + lefts, return_counts=True)
        words, origins = np.divmod(keys, self._size)
        left_counts, right_counts = (np.bincount(side, minlength=self._size) for side in (left, right))
        dice = 2 * together / (left_counts[origins] + right_counts[words])
        order = np.argsort(-dice, kind="stable")
        best = order[np.unique(words[order], return_index=True)[1]]
        often = together >= np.maximum(_FEWEST_COOCCURRENCES, _LEAST_SHARE * right_counts[words])
        sure = often & (dice >= _LEAST_DICE)
        table = np.full(self._size, -1)
        table[words[best]] = np.where(sure[best], origins[best], -1)
        return table, np.sqrt(_COMMON * len(source) / left_counts.clip(1)).clip(max=0.7)


# Placeholders


class PlaceholderAugmentation:
    """In about the `share` of the pairs, a word and its translation are both replaced by one placeholder."""

    def __init__(self, links: WordLinks, tokenizer: BpeTokenizer, share: float, longest: int) -> None:
        self._links, self._share, self._longest = links, share, longest
        [self._tokens] = tokenizer.encode(["".join(PLACEHOLDER_PIECES)])
        self._space, *self._placeholders = self._tokens

    def __bool__(self) -> bool:
        return bool(self._links and self._share)

    def __call__(self, source: Sequences, target: Sequences, random: np.random.Generator) -> Sides:
        has_room = np.maximum(source.lengths, target.lengths) <= self._longest // 2  # a placeholder is two tokens
        pairs, here, there = self._links.draw(source, target, self._share, has_room, random)
        # Those of one pair differ, and come in no particular order.
        order = np.lexsort((random.random(len(pairs)), pairs))
        tokens = np.resize(random.permutation(self._placeholders), len(pairs))
        return self._replace(source, here[order], tokens), self._replace(target, there[order], tokens)

    def tokens_a_pair(self) -> NDArray[np.float64]:
        """About how often it adds each token to a target."""
        return np.bincount(self._tokens, minlength=len(self._links.spaced)) * self._share / len(self._tokens)

    def _replace(self, side: Sequences, places: Indices, tokens: Indices) -> Sequences:
        """A space stays, as a token of its own."""
        spaced = self._links.spaced[side.values[places]]
        new = Sequences.of(np.insert(tokens, np.flatnonzero(spaced), self._space), 1 + spaced)
        return splice(side, places, np.ones(len(places), np.int64), new)


# Made-up names

_SAMPLE_TOKENS = 400_000  # a side, in which the corpus's own names are sought
_FEWEST_NAMES = 30  # there. With fewer, this is no corpus in which words are copied
_LITTLE_COPIED, _MUCH_COPIED = 0.1, 0.35  # of the rare words
_MADE_UP, _MADE_UP_NUMBERS = 60_000, 6000
_WORDS_OF_A_NAME = (0.7, 0.24, 0.06)  # the chances of one, two and three
_LONGEST_NAME = 8  # tokens of a word
_BASE = 0x9E3779B97F4A7C15  # of the polynomial hash, modulo 2⁶⁴
_POWERS = np.array([pow(_BASE, exponent, 2**64) for exponent in range(64)], np.uint64)


class Words(NamedTuple):
    """The runs of letters and digits in some sequences."""

    starts: Indices
    lengths: Indices  # in tokens
    hashes: NDArray[np.uint64]  # of the characters, however they are cut, and whether or not a space comes before
    letters: Indices  # how many characters


class CopyAugmentation:
    """In the `share` of the pairs, the names and numbers that stand on both sides are replaced by made-up ones.

    So are some translated words, which shows names in more kinds of places: the more, the more of its rare words the
    corpus copies. A made-up name has the form of a real one, and pieces at random. False if the corpus copies none.
    """

    def __init__(
        self, examples: Examples, links: WordLinks, tokenizer: BpeTokenizer, share: float, longest: int
    ) -> None:
        self._links, self._share, self._longest = links, share, longest
        self._spaced, texts = links.spaced, [text.lstrip(SPACE_MARK) for text in _texts(tokenizer)]
        self._in_word = np.array([marks_as_letters(text).isalnum() and not is_unspaced(text[0]) for text in texts])
        self._capital = np.array([text[:1].isupper() for text in texts])
        self._digit = np.array([text[:1].isdigit() for text in texts])
        self._letters = np.array(list(map(len, texts)))
        points = np.array(texts, "U").view(np.uint32).reshape(len(texts), -1)[:, : len(_POWERS)]
        self._hashes = points @ _POWERS[: points.shape[1]]

        random = np.random.default_rng(0)
        sample = random.permutation(len(examples))[:_SAMPLE_TOKENS]
        source, target = examples.gather(sample[: 1 + examples.sizes[sample].cumsum().searchsorted(2 * _SAMPLE_TOKENS)])
        words, others = self._words(source), self._words(target)
        rare = _once(words.hashes)
        here, there = self._shared(source, target, words, others)
        copied, _, which = np.intersect1d(rare, here, return_indices=True)
        self._link_share = float(np.interp(len(copied) / max(len(rare), 1), (_LITTLE_COPIED, _MUCH_COPIED), (0, 1)))
        # A form begins with a space, which in Chinese a name has only on the other side.
        is_form = self._is_form(source, words, copied)
        opposite = there[which][~is_form]
        theirs = _tokens(target, others, opposite[self._is_form(target, others, opposite)])
        real = Sequences.concatenate([_tokens(source, words, copied[is_form]), theirs])
        self._names = Sequences.from_inputs([])
        if len(real) >= _FEWEST_NAMES:
            parts = _tokens(source, words, rare), _tokens(target, others, _once(others.hashes)), theirs
            stock = Sequences.concatenate(parts).values
            self._names = self._make_up(real, stock, texts, tokenizer, random)

    def __bool__(self) -> bool:
        return len(self._names) > 0

    def __call__(self, source: Sequences, target: Sequences, random: np.random.Generator) -> Sides:
        cut = random.binomial(len(source), self._share)  # a batch is in random order
        if not cut:
            return source, target
        parts = self._rename(source.gather(np.arange(cut)), target.gather(np.arange(cut)), random)
        if max(side.lengths.max() for side in parts) > self._longest:
            return source, target
        rest = np.arange(cut, len(source))
        return Sequences.concatenate([parts[0], source.gather(rest)]), Sequences.concatenate(
            [parts[1], target.gather(rest)]
        )

    def tokens_a_pair(self) -> NDArray[np.float64]:
        """About how often it adds each token to a target."""
        return self._names.token_counts(len(self._spaced)) * self._share / len(self._names)

    def _rename(self, source: Sequences, target: Sequences, random: np.random.Generator) -> Sides:
        words, others = self._words(source), self._words(target)
        here, there = self._shared(source, target, words, others)
        first = source.values[words.starts[here]]
        # Not "a" or "on", which two languages may share by chance.
        is_name = self._digit[first] | (self._capital[first] & (words.letters[here] > 1)) | (words.lengths[here] > 2)
        here, there = here[is_name], there[is_name]

        _, linked, links = self._links.draw(source, target, self._link_share, np.ones(len(source), bool), random)
        is_free = np.isin(linked, words.starts[words.lengths == 1]) & np.isin(links, others.starts[others.lengths == 1])
        is_free &= ~np.isin(linked, words.starts[here]) & ~np.isin(links, others.starts[there])
        ones = np.ones(is_free.sum(), np.int64)
        replaced = (
            (source, np.append(words.starts[here], linked[is_free]), np.append(words.lengths[here], ones)),
            (target, np.append(others.starts[there], links[is_free]), np.append(others.lengths[there], ones)),
        )
        is_number = self._digit[source.values[replaced[0][1]]]
        drawn = random.integers(np.where(is_number, _MADE_UP, 0), _MADE_UP + is_number * _MADE_UP_NUMBERS)
        new_source, new_target = (
            splice(side, starts, lengths, self._names.gather(2 * drawn + self._spaced[side.values[starts]]))
            for side, starts, lengths in replaced
        )
        return new_source, new_target

    def _is_form(self, side: Sequences, words: Words, which: Indices) -> NDArray[np.bool_]:
        return self._spaced[side.values[words.starts[which]]] & (words.lengths[which] <= _LONGEST_NAME)

    def _words(self, side: Sequences) -> Words:
        in_word = self._in_word[side.values]
        places = np.flatnonzero(in_word)
        ids = side.values[places]
        firsts = np.flatnonzero(self._spaced[ids] | ~in_word[places - 1])  # an EOS comes before each sequence
        lengths, letters = np.diff(firsts, append=len(ids)), self._letters[ids]
        before = letters.cumsum() - letters
        shifted = self._hashes[ids] * _POWERS[(before - before[firsts].repeat(lengths)) % len(_POWERS)]
        return Words(places[firsts], lengths, np.add.reduceat(shifted, firsts), np.add.reduceat(letters, firsts))

    @staticmethod
    def _shared(source: Sequences, target: Sequences, words: Words, others: Words) -> tuple[Indices, Indices]:
        """The words that stand once on each side of a pair, by their numbers among those of either side."""
        left, right = (
            some.hashes * _POWERS[1] + side.offsets.searchsorted(some.starts, "right").astype(np.uint64) * _POWERS[-1]
            for side, some in ((source, words), (target, others))
        )
        here, there = _once(left), _once(right)
        _, first, second = np.intersect1d(left[here], right[there], assume_unique=True, return_indices=True)
        return here[first], there[second]

    def _make_up(
        self, real: Sequences, stock: Indices, texts: list[str], tokenizer: BpeTokenizer, random: np.random.Generator
    ) -> Sequences:
        """Names, and then numbers. Each stands twice: without a space before it, and with one.

        Each token of a `real` one gives way to another of its kind from the `stock`, in the letters that real ones use.
        """
        alphabet = set("".join(texts[token].lower() for token in np.unique(real.values)))
        stock = stock[np.array([alphabet.issuperset(text.lower()) for text in texts])[stock]]
        shouts = np.array([len(text) > 1 and text.isupper() for text in texts])
        kinds = 8 * self._spaced + 4 * self._digit + 2 * self._capital + shouts
        stock = stock[kinds[stock].argsort(kind="stable")]
        bounds = kinds[stock].searchsorted(np.arange(17))

        is_number = self._digit[real.values[real.offsets[:-1]]]
        names, numbers = (np.flatnonzero(some if some.any() else ~some) for some in (~is_number, is_number))
        counts = 1 + random.choice(len(_WORDS_OF_A_NAME), _MADE_UP, p=_WORDS_OF_A_NAME)
        forms = real.gather(np.append(random.choice(names, counts.sum()), random.choice(numbers, _MADE_UP_NUMBERS)))
        tokens = stock[random.integers(bounds[kinds[forms.values]], bounds[kinds[forms.values] + 1])]
        counts = np.append(counts, np.ones(_MADE_UP_NUMBERS, np.int64))
        spaced = Sequences(tokens, forms.offsets[np.append(0, counts.cumsum())])

        firsts, which = np.unique(tokens[spaced.offsets[:-1]], return_inverse=True)
        mark = PLACEHOLDER_PIECES[0]  # which joins with nothing, and is two tokens with its space
        bare = Sequences.from_inputs([ids[2:] for ids in tokenizer.encode([mark + texts[token] for token in firsts])])
        unspaced = splice(spaced, spaced.offsets[:-1], np.ones(len(spaced), np.int64), bare.gather(which))
        return Sequences.concatenate([unspaced, spaced]).gather(np.arange(2 * len(spaced)).reshape(2, -1).T.ravel())


Substitution = CopyAugmentation | PlaceholderAugmentation


def substitutions(
    examples: Examples, tokenizer: BpeTokenizer, settings: TrainingSettings, longest: int
) -> list[Substitution]:
    """Those that the settings ask for and the corpus has words for."""
    if not settings.copying and not settings.stand_ins:
        return []
    links = WordLinks(examples, tokenizer)
    copying = settings.copying and CopyAugmentation(examples, links, tokenizer, settings.copying, longest)
    return [each for each in (copying, PlaceholderAugmentation(links, tokenizer, settings.stand_ins, longest)) if each]


def _once(keys: NDArray[np.integer]) -> Indices:
    """The places of the keys that occur once."""
    _, places, counts = np.unique(keys, return_index=True, return_counts=True)
    return places[counts == 1]


def _tokens(side: Sequences, words: Words, which: Indices) -> Sequences:
    return Sequences.of(side.values[spans(words.starts[which], words.lengths[which])], words.lengths[which])
