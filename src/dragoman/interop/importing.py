"""`dragoman.import_model`: a pretrained model as one of ours, checked against the original."""

import datetime
import gc
import os
import re
import reprlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from babel import localedata
from babel.dates import format_date

from dragoman.config.generation import GenerationConfig
from dragoman.config.settings import MAX_TOKENS, ModelSettings, Task, check_task
from dragoman.config.validation import checked
from dragoman.corpus import parse_langs
from dragoman.errors import DragomanError
from dragoman.interop.generation import import_generation
from dragoman.interop.marian.package import is_marian
from dragoman.storage.folder import FILES, ModelConfig, PathLike, Weights, save_model
from dragoman.storage.provenance import today
from dragoman.text.imported import LANGUAGE_TAG, tag_for_language, tagged_language
from dragoman.text.languages import language_of
from dragoman.text.lines import harmless
from dragoman.text.tokenizer import Tokenizer, check_characters
from dragoman.text.whisper import WhisperTokenizer
from dragoman.translator import load
from dragoman.translator.directions import example_direction

if TYPE_CHECKING:
    from dragoman.interop.hub import Pretrained

_FIREFOX = re.compile(r"firefox(:.*)?", re.IGNORECASE)  # the collection, and perhaps a size
_TRANSLATION_RATIO = 3.0  # the length_ratio of an imported translator
_MIN_TOKENS_BOUND = 10  # a model that must write more tokens than this, whatever it reads, is not capped by a ratio
_OTHER_TOKENS = 256  # the cap for another task, if the model states none

_SAMPLE_SENTENCES = {
    "en": "The train arrives tomorrow morning.",
    "ar": "يصل القطار صباح الغد.",
    "de": "Der Zug kommt morgen früh an.",
    "es": "El tren llega mañana por la mañana.",
    "fi": "Juna saapuu huomenna aamulla.",
    "fr": "Le train arrive demain matin.",
    "it": "Il treno arriva domani mattina.",
    "ja": "電車は明日の朝に到着します。",
    "ko": "기차는 내일 아침에 도착합니다.",
    "nl": "De trein komt morgenochtend aan.",
    "pl": "Pociąg przyjeżdża jutro rano.",
    "pt": "O trem chega amanhã de manhã.",
    "ru": "Поезд прибывает завтра утром.",
    "sv": "Tåget kommer i morgon bitti.",
    "tr": "Tren yarın sabah geliyor.",
    "uk": "Потяг прибуває завтра вранці.",
    "zh": "火车明天早上到达。",
}


class Trial(NamedTuple):
    """A smoke test. Equal logits cannot show that a model makes sense, and a reader of one translation can."""

    source: str
    text: str
    notes: tuple[str, ...]  # the translator's warnings, or why there is no text


@dataclass(frozen=True)
class ImportResult:
    """`difference` is the largest error of the logits on a trial sentence, relative to the largest logit.
    It is None for Marian's own files, whose original is not at hand to run.

    `trial` is a translation by the saved model: its `source`, its `text`, and the `notes` of any warnings.
    For a speech model it is empty.
    """

    folder: Path
    difference: float | None
    notes: tuple[str, ...]
    trial: Trial


@checked
def import_model(
    name: PathLike,
    *,
    out: PathLike,
    prefix: str | None = None,
    langs: Sequence[str] | None = None,
    task: str | None = None,
    shortlist: bool = False,
) -> ImportResult:
    """Convert a Marian, T5, Flan-T5, BART, mBART, M2M100, NLLB or Whisper model, from the hub or a folder, into `out`.

    `name` may also be Marian's own files, or "firefox". The arguments are the options of `dragoman import`.
    """
    languages, chosen_task = parse_langs(langs), check_task(task)
    check_characters([prefix or ""])
    _check_out(Path(out))
    name, difference = os.fspath(name), None
    if is_marian(Path(name)) or _FIREFOX.fullmatch(name):
        notes, offered = _import_marian(name, Path(out), prefix, languages, chosen_task, shortlist)
    elif shortlist:
        raise DragomanError("Only Marian's own files and Firefox's models have a shortlist.", "Leave out --shortlist.")
    else:
        difference, notes, offered = _import_pretrained(name, Path(out), prefix, languages, chosen_task)
    gc.collect()  # the original's weights go before the trial reads ours
    return ImportResult(Path(out), difference, tuple(notes), _translate_sample(out, offered))


def _import_marian(
    name: str, out: Path, prefix: str | None, languages: tuple[str, str] | None, task: Task | None, shortlist: bool
) -> tuple[list[str], str]:
    """From Marian's own files, at hand or in Firefox's collection. Returns the notes, and a prefix as below."""
    from dragoman.interop.marian.firefox import fetch_firefox
    from dragoman.interop.marian.loading import load_marian

    path, found = Path(name), list[str]()
    origin = {"imported_from": path.resolve().name}
    if not is_marian(path):
        path, release, found = fetch_firefox(name, languages, shortlist)
        languages, origin = release.langs, release.provenance
    model = load_marian(path, shortlist)
    tokenizer = model.tokenizer
    tokenizer.prefix = _checked_prefix(name, tokenizer, prefix, languages)
    _check_prefix_length(name, tokenizer, model.settings)
    source, target = model.langs[0], tagged_language(tokenizer.prefix) or model.langs[1]
    config = ModelConfig(
        model=model.settings,
        langs=languages or ((source, target) if source and target else None),
        length_ratio=float(MAX_TOKENS) if task == "other" else _TRANSLATION_RATIO,
        training=origin | model.provenance | {"date": today()},
        task=task or "translation",
        prefix=tokenizer.prefix,
        search=model.search,
    )
    _save(out, config, tokenizer, model.weights)

    parameters = sum(array.size for array in model.weights.values() if array.dtype.kind == "f")
    notes = _summary(config, "marian with an SSRU" if model.settings.decoder == "ssru" else "marian", parameters)
    if shortlist:
        notes.append("It has a lexical shortlist, by which each sentence is written from its likely pieces alone.")
    if licence := config.training.get("license"):
        notes.append(f"Licence: {licence}.")
    offered = [] if config.prefix else [f"{tag} " for tag in tokenizer.tags]
    return notes + found + _warnings(offered, model.unsupported), "".join(offered[:1])


def _import_pretrained(
    name: str, out: Path, prefix: str | None, languages: tuple[str, str] | None, task: Task | None
) -> tuple[float, list[str], str]:
    """The difference of the logits, the notes, and a prefix if the model's users have to type one."""
    # PyTorch and transformers are slow to import, so the quick checks come first.
    from dragoman.interop.hub import load_pretrained
    from dragoman.interop.languages import NLLB_LICENCE, import_languages
    from dragoman.interop.parity import check_logits, run_original

    pretrained = load_pretrained(name)
    tokenizer = pretrained.tokenizer
    if isinstance(tokenizer, WhisperTokenizer):
        if prefix:
            raise DragomanError(f"{name} hears speech, and so it takes no --prefix.", "Leave it out.")
        tokenizer.direction(languages)
    tokenizer.prefix = _choose_prefix(pretrained, prefix, languages)
    multilingual, layout = None, pretrained.layout
    if layout:
        multilingual, languages = import_languages(name, layout, tokenizer, pretrained.tokens, languages)
    settings = _convert_settings(pretrained)
    _check_prefix_length(name, tokenizer, settings)
    probe = run_original(pretrained, settings)
    state = {key: tensor.numpy() for key, tensor in pretrained.model.state_dict().items()}
    settings, weights = pretrained.family.import_weights(state, settings, pretrained.tokens)
    difference = check_logits(pretrained, probe, settings, weights)
    config, unsupported = _make_config(pretrained, settings, languages, task)
    if multilingual:
        config = replace(config, langs=languages, multilingual=multilingual)
    _save(out, config, tokenizer, weights)

    parameters = sum(array.size for array in weights.values()) - len(tokenizer)  # less the output mask
    notes = _summary(config, pretrained.family.model_type, parameters)
    if layout and layout.is_nllb:
        notes.append(NLLB_LICENCE)
    if pretrained.had_stale_copy:
        notes.append(
            "Its config.json ties lm_head to the embeddings, but its weights hold a copy that differs, which was left "
            "out as stale. If that copy was trained on purpose, set tie_word_embeddings to false and import again."
        )
    prefixes = [*filter(None, _task_prefixes(pretrained).values()), *(f"{tag} " for tag in tokenizer.tags)]
    offered = [] if config.prefix else prefixes
    return difference, notes + _warnings(offered, unsupported), "".join(offered[:1])


def _warnings(offered: list[str], unsupported: list[str]) -> list[str]:
    notes = []
    if offered:
        examples = harmless(str(offered)[1:-1], 300)
        notes.append(f"It has no --prefix. To pick a task or language, begin an input with one such as {examples}.")
    if unsupported:
        names = harmless(", ".join(unsupported), 500)
        notes.append(f"These generation settings were left behind, so outputs may differ: {names}.")
    return notes


def _check_out(out: Path) -> None:
    if os.path.lexists(out) and not out.is_dir():
        raise DragomanError(f"{out} is a file, but a model is a folder.", "Choose another --out.")
    if present := [name for name in FILES if os.path.lexists(out / name)]:
        raise DragomanError(f"{out} already holds {present[0]}.", "Choose another --out.")


def _choose_prefix(pretrained: "Pretrained", prefix: str | None, languages: tuple[str, str] | None) -> str:
    declared = list(_task_prefixes(pretrained).values())
    default, has_tags = declared[0] if len(declared) == 1 else "", pretrained.family.model_type == "marian"
    return _checked_prefix(pretrained.name, pretrained.tokenizer, prefix, languages, default, has_tags)


def _checked_prefix(
    name: str,
    tokenizer: Tokenizer,
    prefix: str | None,
    languages: tuple[str, str] | None,
    default: str = "",
    has_tags: bool = True,
) -> str:
    """The user's, or else the tag of the target language, or else the `default`: that of the model's only task."""
    if prefix is None and languages and (wanted := tag_for_language(languages[1], tokenizer.tags)):
        return f"{wanted} "
    if prefix is None:
        prefix = default
    if has_tags and (tag := LANGUAGE_TAG.match(prefix)) and tag[1] not in tokenizer.tags:
        offered = harmless(" ".join(tokenizer.tags), 300) or "none"
        raise DragomanError(f"{name} has no language tag {tag[1]}.", f"It has {offered}.")
    # A shell drops the last space so easily, and without it no task is recognised.
    return f"{prefix} " if prefix.endswith(":") else prefix


def _check_prefix_length(name: str, tokenizer: Tokenizer, settings: ModelSettings) -> None:
    if len(tokenizer.encode([""])[0]) > settings.max_positions // 2:
        raise DragomanError(f"The prefix takes over half of the {settings.max_positions:,} tokens that {name} reads.")


def _convert_settings(pretrained: "Pretrained") -> ModelSettings:
    try:
        return pretrained.family.import_settings(pretrained.model.config)
    except DragomanError as error:
        cause = f"Dragoman's Transformer cannot hold {pretrained.name}. {error.cause}"
        raise DragomanError(cause, error.advice) from None


def _make_config(
    pretrained: "Pretrained", settings: ModelSettings, languages: tuple[str, str] | None, task: Task | None
) -> tuple[ModelConfig, list[str]]:
    """With the names of the generation settings that were left behind."""
    name, tokenizer = pretrained.name, pretrained.tokenizer
    declared, overrides = _declared_task(pretrained, tokenizer.prefix)
    stated = pretrained.generation | overrides
    if pretrained.layout and pretrained.layout.target:  # each sentence is given its own
        stated.pop("forced_bos_token_id", None)
    if isinstance(tokenizer, WhisperTokenizer):
        from dragoman.interop.families.whisper import import_search

        (generation, unsupported), task = import_search(name, stated, tokenizer, pretrained.tokens), "other"
    else:
        generation, unsupported = import_generation(name, stated, pretrained.tokens, tokenizer.tag_ids)
    task = task or ("other" if declared in ("summarization", "other") else "translation")
    is_proportional = task == "translation" and generation.min_tokens <= _MIN_TOKENS_BOUND
    if not is_proportional and generation.max_tokens == GenerationConfig.max_tokens:
        generation = replace(generation, max_tokens=max(_OTHER_TOKENS, generation.min_tokens))
    origin = Path(name).resolve().name if Path(name).exists() else name
    config = ModelConfig(
        model=settings,
        langs=languages or _declared_languages(pretrained, declared),
        length_ratio=_TRANSLATION_RATIO if is_proportional else float(MAX_TOKENS),
        training={"imported_from": origin, **pretrained.provenance, "date": today()},
        task=task,
        prefix=tokenizer.prefix,
        search=generation,
    )
    return config, unsupported


def _task_prefixes(pretrained: "Pretrained") -> dict[str, str]:
    """Each task that config.json lists, and its prefix."""
    tasks = pretrained.record.get("task_specific_params")
    listed = tasks.items() if isinstance(tasks, dict) else ()
    return {name: str(settings.get("prefix") or "") for name, settings in listed if isinstance(settings, dict)}


def _declared_task(pretrained: "Pretrained", prefix: str) -> tuple[str, dict[str, Any]]:
    """The name and the settings of the task that config.json lists for this prefix, if there is one."""
    prefixes = _task_prefixes(pretrained)
    for name, listed in prefixes.items():
        # BART's base models list summarisation tasks for which they were never trained, without a prefix.
        if listed.strip() == prefix.strip() and (prefix or len(prefixes) == 1):
            return name, pretrained.record["task_specific_params"][name]
    return "", {}


def _declared_languages(pretrained: "Pretrained", task: str) -> tuple[str, str] | None:
    """A multilingual model states a group of languages, such as mul or ROMANCE, and a tag picks one of them."""
    if named := re.fullmatch("translation_([A-Za-z0-9-]+)_to_([A-Za-z0-9-]+)", task):
        return named[1], named[2]
    source, target = pretrained.langs
    target = tagged_language(pretrained.tokenizer.prefix) or target
    return (source, target) if source and target and isinstance(source, str) and isinstance(target, str) else None


def _save(out: Path, config: ModelConfig, tokenizer: Tokenizer, weights: Weights) -> None:
    try:
        save_model(out, config, tokenizer, weights)
    except BaseException:
        for file in FILES:  # none was there before, and any would bar the next try
            with suppress(OSError):
                (out / file).unlink()
        raise


def _summary(config: ModelConfig, model_type: str, parameters: int) -> list[str]:
    model = config.model
    languages = " from {} to {}".format(*config.langs) if config.langs else ""
    if config.multilingual:
        count, only = len(config.multilingual.languages), config.multilingual.only_target
        reach = f"from {count} languages into {only}" if only else f"among {count} languages"
        languages = f" {reach}, {f'by default{languages}' if languages else 'of which --langs picks two'}"
    search = (
        f"{name} {reprlib.repr(list(value)) if isinstance(value, tuple) else value}"
        for name, value in vars(config.search).items()
        if name == "beam" or (value != getattr(GenerationConfig, name) and not model.sample_rate)
    )
    task = "speech to text" if model.sample_rate else config.task
    return [
        f"Model: {model_type}, {model.encoder_layers} + {model.decoder_layers} layers, d_model {model.d_model}, "
        f"{model.vocab_size:,} pieces, {parameters:,} parameters.",
        f"Task: {task}{languages}{f', with the prefix {config.prefix!r}' if config.prefix else ''}.",
        f"Search: {', '.join(search)}.",
    ]


def _translate_sample(folder: PathLike, prefix: str) -> Trial:
    """Translate as `dragoman translate` would. `prefix` is what the model's users have to type themselves."""
    translator = load(folder).quiet()
    if translator.config.model.sample_rate:
        return Trial("", "", ())
    translator = translator.in_direction(example_direction(translator.config))
    source = prefix + _sample_in(translator.config.langs[0] if translator.config.langs else "en")
    try:
        [translation] = translator.hypotheses([source])
    except DragomanError as error:
        return Trial(source, "", (str(error),))
    return Trial(source, translation.text, translation.hypotheses[0].notes)


def _sample_in(label: str) -> str:
    """For hundreds of other languages, the locale data can at least write out a date."""
    language = language_of(label)
    if language not in _SAMPLE_SENTENCES and language in localedata.locale_identifiers():
        return format_date(datetime.date(2024, 3, 4), "full", language)
    return _SAMPLE_SENTENCES.get(language, _SAMPLE_SENTENCES["en"])
