"""Fine-tuning a multilingual model: the run's direction, and a token for each language that the model lacks."""

import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from dragoman.errors import DragomanError
from dragoman.sources import Ids, Input
from dragoman.storage.folder import ModelConfig, direction_of
from dragoman.text.imported import ImportedTokenizer
from dragoman.text.languages import TAG, likely_script, same_language
from dragoman.text.lines import harmless
from dragoman.text.multilingual import Language, Multilingual
from dragoman.text.tokenizer import BOS, EOS, Tokenizer
from dragoman.translator.directions import Langs, check_direction, directed


class Directed(NamedTuple):
    config: ModelConfig
    tokenizer: Tokenizer
    added: list[Language]
    starts: dict[int, list[int]]  # for each token whose row is to be set, the old ones whose mean it starts from


def for_corpus(config: ModelConfig, tokenizer: Tokenizer, langs: Langs | None) -> Directed:
    """The model in the corpus's direction, or in its own if the corpus names none."""
    if not (old := config.multilingual):
        if tokenizer.tags:
            with suppress(DragomanError):  # without a tag for them, it is to learn other languages
                config, tokenizer = directed(config, tokenizer, langs)
        return Directed(config, tokenizer, [], {})
    if langs is None:
        check_direction(config)
        return Directed(config, tokenizer, [], {})
    assert isinstance(tokenizer, ImportedTokenizer)
    grown, starts = old, {}
    for label in langs:
        if not grown.match(label):
            tag = _new_tag(label, grown)
            tokenizer, token = tokenizer.with_control(piece := grown.piece_for(tag))
            grown, starts[token] = grown.with_language(Language(tag, piece, token)), _relatives(tag, old)
    if old.only_target not in (None, (target := grown.find(langs[1])).tag):
        grown, starts[BOS] = replace(grown, only_target=target.tag), starts.get(target.token, [target.token])
    added = list(grown.languages[len(old.languages) :])
    search = replace(config.search, banned=(*config.search.banned, *(language.token for language in added)))
    config = replace(config, multilingual=grown, search=search)
    return Directed(*directed(config, tokenizer, langs, to_learn=True), added, starts)


def in_directions(
    probes: Sequence[Input], multilingual: Multilingual | None, langs: Langs | None, limit: int
) -> list[tuple[Input, Ids]]:
    """Each probe of forgetting, with its target's opening. Every second one is in another direction than the run's."""
    draw, found = random.Random(0), list[tuple[Input, Ids]]()
    for number, probe in enumerate(probes):
        pair = (
            (draw.choice(multilingual.tags), draw.choice(multilingual.targets))
            if multilingual and number % 2
            else langs
        )
        if (direction := direction_of(multilingual, pair)) and isinstance(probe, tuple):
            found.append(((*direction.before, *probe[:-1][: limit - 2], EOS, *direction.after), direction.opening))
        else:
            found.append((probe, ()))
    return found


def _new_tag(label: str, multilingual: Multilingual) -> str:
    if not TAG.fullmatch(tag := multilingual.label(label)):
        try:
            multilingual.find(label)
        except DragomanError as error:
            advice = f"To add {harmless(label, 40)!r}, give its code of two or three letters to --langs. {error.advice}"
            raise DragomanError(error.cause, advice) from None
    return tag


def _relatives(tag: str, multilingual: Multilingual) -> list[int]:
    """The language in its other scripts, or else all that share its script, or else all."""
    languages, script = multilingual.languages, likely_script(tag)
    varieties = [each for each in languages if same_language(each.tag, tag)]
    neighbours = [each for each in languages if likely_script(each.tag) == script]
    return [each.token for each in varieties or neighbours or languages]
