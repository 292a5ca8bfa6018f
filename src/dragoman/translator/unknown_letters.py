"""Restoring a letter for which a pretrained model wrote <unk>.

T5's vocabulary has ä and ö but not Ä and Ö, so it writes "<unk>ffne". Each capital that the vocabulary lacks is tried
as its small letter, and the model itself says which of them makes a word. Fine-tuning adds such capitals, but a few
pairs do not teach which is which, so those are put to the same test.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from dragoman.text.languages import language_tag, letters_of
from dragoman.text.tokenizer import EOS, UNK, Tokenizer
from dragoman.translator.state import Candidate, Model

_MAX_GAPS = 8
_MIN_PIECES = 20  # that hold a letter. With fewer it is of no language that the model writes
# Each of these is a log-probability.
_LETTER_BONUS = 1.5  # after the missing one, with which it stands in some piece: "öffn" does, and "äffn" does not
_MARGIN = 2.5  # by which one letter must beat the others
_MAX_LOSS = 9.0  # by which the word may be likelier with no letter, which is how the model has always read it


def with_letters(candidate: Candidate, model: Model) -> Candidate:
    """With the letter for every gap, if each is plain. If not, its ids have UNK there."""
    tokenizer, language = model.tokenizer, model.languages[1]
    added = _added_capitals(tokenizer, language)
    guesses = [added.get(token, "") for token in candidate.ids if token == UNK or token in added]
    if not guesses:
        return candidate
    candidate = candidate.rewritten(candidate.text, [UNK if token in added else token for token in candidate.ids])
    first, *others = _around_gaps(candidate.ids, tokenizer)
    letters, pieces = _small_letters(tokenizer, language)
    if len(others) > _MAX_GAPS or not letters:
        return candidate
    text = small = first
    for number, (after, guess) in enumerate(zip(others, guesses, strict=True), 1):
        begins_word = after[:1].islower() and not text[-1:].isalpha()
        if not (begins_word or (after[:1].isalpha() and (text[-1:] + after[:2]).isupper())):
            if not guess:
                return candidate  # it stood for a sign, such as a quotation mark
            text, small = text + guess.upper() + after, small + guess + after
            continue
        # A word in capitals is a row of single letters to the model, which knows it better in small ones.
        head, tail = _lowered_around(small, after + "".join(others[number:]))
        texts = [head + letter + tail for letter in ["", *letters]]
        encoded = list(map(model.as_written, tokenizer.encode_targets(texts)))
        if max(map(len, encoded)) > 2 * len(candidate.ids) + 10:
            return candidate
        without, *scores = model.engine.score([candidate.segment.ids] * len(encoded), [(*ids, EOS) for ids in encoded])
        shared = (max(n for n in range(12) if not n or letter + tail[:n] in pieces) for letter in letters)
        weighed = [score + _LETTER_BONUS * min(count, len(tail)) for score, count in zip(scores, shared, strict=True)]
        best = weighed.index(max(weighed))
        runners_up = weighed[:best] + weighed[best + 1 :]
        is_plain = weighed[best] - max(runners_up, default=-math.inf) >= _MARGIN
        if not (letters[best] == guess or (is_plain and (guess or scores[best] >= without - _MAX_LOSS))):
            return candidate
        text, small = text + letters[best].upper() + after, small + letters[best] + after
    return candidate.rewritten(text, model.as_written(tokenizer.encode_targets([small])[0]))


@lru_cache(64)
def _added_capitals(tokenizer: Tokenizer, language: str) -> dict[int, str]:
    """The tokens of those that the vocabulary has by themselves alone, with their small letters."""
    letters, _ = _small_letters(tokenizer, language)
    encoded = tokenizer.encode_targets([letter.upper() for letter in letters])
    return {ids[-1]: letter for letter, ids in zip(letters, encoded, strict=True) if UNK not in ids}


def _around_gaps(ids: Sequence[int], tokenizer: Tokenizer) -> list[str]:
    """The text before, between and after the unknown tokens."""
    places = [place for place, token in enumerate(ids) if token == UNK]
    whole, *heads = tokenizer.decode([ids, *(ids[:place] for place in places)])
    ends = [0]
    for head, place in zip(heads, places, strict=True):
        end = len(head.rstrip())
        after_space = place and not tokenizer.pieces([ids[place - 1]])[0].strip("▁Ġ")
        ends.append(max(ends[-1], end + 1 if after_space and whole[end : end + 1] == " " else end))
    return [whole[start:end] for start, end in zip(ends, [*ends[1:], len(whole)], strict=True)]


def _lowered_around(before: str, after: str) -> tuple[str, str]:
    start = next((i for i in range(len(before), 0, -1) if not before[i - 1].isalpha()), 0)
    end = next((i for i, character in enumerate(after) if not character.isalpha()), len(after))
    return before[:start] + before[start:].lower(), after[:end].lower() + after[end:]


@lru_cache(64)
def _small_letters(tokenizer: Tokenizer, language: str) -> tuple[list[str], str]:
    """Those that the model was pretrained on, but not on their capitals; and all its pieces, in small letters."""
    cased, pieces, common = _spelling(tokenizer)
    # T5's prefix names its target, even if nobody else has.
    named = [
        tag
        for word in getattr(tokenizer, "prefix", "").split()
        if word.istitle() and (tag := language_tag(word.strip(":")))
    ]
    if own := letters_of(language or "".join(named[-1:])):
        common = [letter for letter in common if letter in own]
    letters = [letter for letter in common if len(letter.upper()) == 1 and letter.upper() != letter]
    smalls = zip(letters, tokenizer.encode_targets(letters), strict=True)
    return [letter for letter, ids in smalls if UNK not in ids and cased.count(letter.upper()) <= 1], pieces


@lru_cache(4)
def _spelling(tokenizer: Tokenizer) -> tuple[str, str, list[str]]:
    """All its pieces, as they are and in small letters, and their common letters. They serve every target language."""
    cased = "\n".join(tokenizer.pieces(range(len(tokenizer))))
    pieces = cased.lower()
    return cased, pieces, sorted(letter for letter, count in Counter(pieces).items() if count >= _MIN_PIECES)
