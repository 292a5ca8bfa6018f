"""The direction of translation: which two languages a model is used for, as --langs or a file says."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from dragoman.errors import DragomanError
from dragoman.storage.folder import ModelConfig
from dragoman.text.imported import LANGUAGE_TAG, ImportedTokenizer, tag_for_language
from dragoman.text.tokenizer import Tokenizer

Langs = tuple[str, str]


def in_direction(
    config: ModelConfig, langs: Sequence[str] | None, tags: Callable[[], Sequence[str]], to_learn: bool = False
) -> ModelConfig:
    """The config of the same model, for these languages. `tags` gives its tokenizer's, which may be slow to read.

    A model of one direction takes only its own languages, in any variety, or any if it names none. A multilingual one
    goes from a language into the same only if it was fine-tuned for that, or is about `to_learn` it.
    """
    if langs is None:
        return config
    from dragoman.corpus.options import parse_langs
    from dragoman.text.languages import known_tag, same_language  # whose locale data is slow to load

    source, target = pair = parse_langs(langs) or ("", "")
    if multilingual := config.multilingual:
        if multilingual.find(target).tag not in multilingual.targets:
            raise DragomanError(
                f"This model writes only {multilingual.only_target}: its decoder starts from that language's token.",
                f"For {target}, import it again with --langs {source} {target}.",
            )
        is_own = list(map(multilingual.find, config.langs or ())) == list(map(multilingual.find, pair))
        if not (is_own or to_learn) and (same := multilingual.find(source)) == multilingual.find(target):
            raise DragomanError(
                f"To this model the source's language and the target's are both {same.tag}.",
                "Give two different languages to --langs.",
            )
        lexicon = config.lexicon if is_own else None  # which fine-tuning made of one direction's words
        return replace(config, langs=(multilingual.label(source), multilingual.label(target)), lexicon=lexicon)
    if not config.source_kind.is_text:  # whose languages are for its own kind to check
        return replace(config, langs=pair)
    own = list(config.langs or ())
    if tag := tag_for_language(target, tags()):
        old = LANGUAGE_TAG.match(config.prefix)
        config, own = replace(config, prefix=f"{tag} {config.prefix[old.end() if old else 0 :]}"), own[:1]
    for ours, asked in zip(own, pair, strict=False):
        # A label such as mul or ROMANCE stands for a group, which may well have the language.
        if known_tag(ours) not in (None, "mul") and not same_language(ours, asked):
            raise DragomanError(
                "This model translates {} to {}, not {} to {}.".format(*config.langs or (), *pair),
                "Leave out --langs, or name another model.",
            )
    return replace(config, langs=pair)


def directed(
    config: ModelConfig, tokenizer: Tokenizer, langs: Sequence[str] | None, to_learn: bool = False
) -> tuple[ModelConfig, Tokenizer]:
    """With the tokenizer too, since a Marian model's tag is a part of its prefix."""
    chosen = in_direction(config, langs, lambda: tokenizer.tags, to_learn)
    if chosen.prefix != config.prefix and isinstance(tokenizer, ImportedTokenizer):
        return chosen, tokenizer.with_prefix(chosen.prefix)
    return chosen, tokenizer


def if_a_choice(config: ModelConfig, tokenizer: Tokenizer, langs: Sequence[str] | None) -> Sequence[str] | None:
    """The languages, if the model can choose by them. To a text model of one direction they are only names."""
    has_tag = langs and tokenizer.tags and tag_for_language(langs[1], tokenizer.tags)
    return langs if config.multilingual or has_tag or not config.source_kind.is_text else None


def example_direction(config: ModelConfig) -> Langs | None:
    """One to try or show a multilingual model in, if it has none of its own: from English to German, where it can."""
    if config.langs or not (multilingual := config.multilingual):
        return None
    target = min(multilingual.targets, key=lambda tag: (tag != "de", tag == "en"))
    return min(multilingual.tags, key=lambda tag: (tag == target, tag != "en")), target


def check_direction(config: ModelConfig) -> None:
    if config.multilingual and not config.langs:
        raise DragomanError(
            f"This model has {len(config.multilingual.languages)} languages, and nothing says which two to use.",
            "Add --langs SRC TGT, such as --langs en de (in Python, langs=). `dragoman info` lists them.",
        )
