"""Masking: a sentence as the model is to read it, with placeholders for its spans and in a case that it knows."""

import itertools
from collections.abc import Container, Iterable

from dragoman.text.alphabet import Alphabet, is_title_case
from dragoman.text.bpe import PLACEHOLDER_PIECES
from dragoman.text.masking import Span, role_of, source_of, term_of
from dragoman.text.passage import InlineTag
from dragoman.text.sentences import SLOT, Anchor, Sentence
from dragoman.text.words import has_letters, is_unspaced
from dragoman.translator.state import Model, SourceSegment


def mask(segment: SourceSegment, model: Model, shown: frozenset[InlineTag] | None = None) -> None:
    """The `shown` slots stay as they are. By default they are all that a model may well copy by itself."""
    sentence, alphabet = segment.sentence, model.alphabet
    assert sentence
    segment.masked_words = words = [word.text for word in sentence.words]
    own = "".join(words)
    # A term alone is its own translation, unless it has to be inflected.
    if not (has_letters(own) or any(term.is_inflected for term in filter(None, map(term_of, sentence.slots.values())))):
        return
    segment.shown = frozenset(filter(_is_legible, sentence.slots.values())) if shown is None else shown
    read = {index: tag for index, tag in sentence.slots.items() if tag in segment.shown}
    words = [source_of(read[index]) if index in read else word for index, word in enumerate(words)]
    segment.is_all_caps = False
    if own.isupper() and 2 * sum(map(str.isupper, own)) > max(2, sum(map(str.isalpha, own))):
        for index, word in enumerate(words):
            if word.isupper() and (index not in read or role_of(read[index]) == "term"):
                words[index] = " ".join(alphabet.without_capitals(each, first=not index) for each in word.split())
                segment.is_all_caps = segment.is_all_caps or words[index] != word
    elif not model.is_pretrained and is_title_case("".join(word.space + word.text for word in sentence.words)):
        cased = alphabet.truecased(["" if index in sentence.slots else word for index, word in enumerate(words)])
        words = [new or old for new, old in zip(cased, words, strict=True)]
    everything = "".join(words).upper()
    placeholders = itertools.cycle([name for name in model.placeholders if name not in everything] or [""])
    segment.masked_words = words = [next(placeholders) if word == SLOT else alphabet.readable(word) for word in words]
    segment.text = _joined(sentence, words, sentence.slots.keys() - read.keys(), alphabet)


def with_targets(segment: SourceSegment, terms: Iterable[Anchor], model: Model) -> str:
    """The text of a masked segment, with the targets of these terms in their place."""
    sentence, words = segment.sentence, list(segment.masked_words)
    assert sentence
    for anchor in terms:
        words[anchor.index] = model.alphabet.readable(anchor.tag.text)
    masked = {index for index, tag in sentence.slots.items() if tag not in segment.shown}
    return _joined(sentence, words, masked, model.alphabet)


def _is_legible(tag: InlineTag) -> bool:
    return tag.legible if isinstance(tag, Span) else role_of(tag) != ""


def _joined(sentence: Sentence, words: list[str], masked: Container[int], alphabet: Alphabet) -> str:
    """With the source's spaces, and with room around each placeholder. A word that is left out passes its space on."""
    parts, space = [""], ""
    for index, (original, word) in enumerate(zip(sentence.words, words, strict=True)):
        if word and not word[0].isalnum():
            space = ""
        space = space or (alphabet.readable(original.space) if len(original.space) < 2 else " ")
        if not word:
            continue
        if (index in masked or index - 1 in masked) and _needs_room(parts[-1][-1:]) and _needs_room(word[0]):
            space = " "
        parts += (space if parts[-1] else ""), word
        space = ""
    return "".join(parts)


def _needs_room(character: str) -> bool:
    return character in PLACEHOLDER_PIECES or (character.isalnum() and not is_unspaced(character))
