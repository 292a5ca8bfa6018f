"""The served models: their language codes, and the cascade of models that leads from each language to each other."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Any

from dragoman.errors import DragomanError
from dragoman.server.errors import RequestError
from dragoman.sources import source_kind
from dragoman.storage.folder import ModelConfig, read_config
from dragoman.text.languages import english_name, known_tag, language_tag, likely_script, same_language
from dragoman.text.multilingual import nearest_languages
from dragoman.translator import Translator, load
from dragoman.translator.directions import example_direction, if_a_choice, in_direction

AUTO = "auto"

_WITH_PAIR = re.compile(r"([\w-]+):([\w-]+)=(.+)", re.DOTALL)
_CODE = re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", re.ASCII | re.IGNORECASE)
_ALIASES = {"zh": "zh-Hans", "zt": "zh-Hant", "pb": "pt-BR"}  # LibreTranslate's
_TRADITIONAL_CHINESE = {"Hant", "TW", "HK", "MO"}
_KEPT_DIRECTIONS, _KEPT_ROUTES = 256, 32


@dataclass(frozen=True, eq=False)
class ServedModel:
    source: str
    target: str
    translator: Translator
    folder: Path


Pair = tuple[str, str]

Cascade = tuple[ServedModel, ...]
"""The models that a text goes through: none if it stays in its language, several for pivot translation."""


class MultilingualModel:
    """One loaded copy. Each of its directions, of which NLLB has 40,602, becomes a ServedModel when it is asked for."""

    def __init__(self, translator: Translator, folder: Path) -> None:
        self.translator, self.folder = translator, folder
        assert translator.config.multilingual
        self._languages = translator.config.multilingual
        self._codes = {tag: tag if "-" in tag else canonical_code(tag) for tag in self._languages.tags}
        self._tags = {code: tag for tag, code in self._codes.items()}
        self.sources, self.targets = self._tags.keys(), [self._codes[tag] for tag in self._languages.targets]
        # Requests share a batch only if they have the very same one.
        self.direction = lru_cache(_KEPT_DIRECTIONS)(self._direction)

    @property
    def usual_pair(self) -> Pair:
        config = self.translator.config
        source, target = config.langs or example_direction(config) or ("", "")
        return self._codes[self._languages.find(source).tag], self._codes[self._languages.find(target).tag]

    def code_of(self, label: str) -> str | None:
        language = self._languages.match(label)
        return self._codes[language.tag] if language else None

    def _direction(self, source: str, target: str) -> ServedModel:
        translator = self.translator.in_direction((self._tags[source], self._tags[target]))
        return ServedModel(source, target, translator, self.folder)


Routes = dict[str, tuple[str, ServedModel | MultilingualModel] | None]
"""For each language that one source leads to: the language before it, and the model between. None for the source."""


class Models:
    """`all` are those of one direction. For its own pair, each of them comes before any `multilingual` one."""

    def __init__(self, models: Sequence[ServedModel | MultilingualModel]) -> None:
        self.given = tuple(models)
        self.all = tuple(model for model in models if isinstance(model, ServedModel))
        self.multilingual = tuple(model for model in models if isinstance(model, MultilingualModel))
        self.sources = sorted({model.source for model in self.all}.union(*(each.sources for each in self.multilingual)))
        self.targets = sorted({model.target for model in self.all}.union(*(each.targets for each in self.multilingual)))
        self.codes = sorted({*self.sources, *self.targets})
        self._by_folded_code = {_fold(code): code for code in self.codes}
        self._known_codes = [code for code in self.codes if known_tag(code) == code]
        self.routes = lru_cache(_KEPT_ROUTES)(self._routes_from)

    def code(self, asked: str) -> str:
        return self._by_folded_code.get(_fold(asked)) or self._nearest_codes(asked)[0]

    def pair(self, source: str, target: str) -> tuple[str | None, str]:
        """The codes that a request means. The source is None if it is to be detected."""
        if _fold(source) != AUTO:
            return self.named_pair(source, target)
        codes = self._nearest_codes(target)
        return None, next((code for code in codes if code in self.targets), codes[0])

    def named_pair(self, source: str, target: str) -> Pair:
        """The nearest varieties that a model connects: beside en to pt-BR and pt to en, en to pt means the first."""
        nearest = self.code(source), self.code(target)
        if nearest[1] in self.routes(nearest[0]):
            return nearest
        pairs = product(self._nearest_codes(source), self._nearest_codes(target))
        return next((pair for pair in pairs if self.translates(*pair)), nearest)

    def pairs(self) -> Iterator[Pair]:
        """All that are translated, by one model or by several."""
        return ((source, target) for source in self.sources for target, way in self.routes(source).items() if way)

    def translates(self, source: str, target: str) -> bool:
        return self.routes(source).get(target) is not None

    def cascade(self, source: str, target: str) -> Cascade:
        if target not in (routes := self.routes(source)):
            raise RequestError(f"No model here leads from {source} to {target}.", "/languages lists the pairs.")
        cascade: Cascade = ()
        while way := routes[target]:
            before, model = way
            cascade, target = (
                (model if isinstance(model, ServedModel) else model.direction(before, target), *cascade),
                before,
            )
        return cascade

    def _nearest_codes(self, asked: str) -> list[str]:
        """Those of the same language, the nearest first. Another region will do, but never another script."""
        folded = _fold(asked)
        codes = [self._by_folded_code[folded]] if folded in self._by_folded_code else []
        if "_" in asked:  # a multilingual model's own name for a language, such as prs_Arab
            codes += filter(None, (model.code_of(asked) for model in self.multilingual))
        if tag := known_tag(folded):
            related = [code for code in self._known_codes if _may_stand_for(code, tag)]
            codes += sorted(related, key=lambda code: (code != tag, code != canonical_code(tag), len(code)))
        elif unknown := self._by_folded_code.get(folded.partition("-")[0]):  # the locale data lacks hch, as in hch-MX
            codes.append(unknown)
        if not (codes := codes or list(filter(None, (model.code_of(asked) for model in self.multilingual)))):
            advice = f"Use one of {', '.join(self.codes)}."
            if self.multilingual:
                advice = f"{nearest_languages(asked, self.codes)}/languages lists all {len(self.codes)}."
            raise RequestError(f"The language {asked[:40]!r} is not served here.", advice)
        return codes

    def _routes_from(self, source: str) -> Routes:
        """The shortest, breadth first. Among equals, one through English, whose models have mostly seen more text."""
        routes: Routes = {source: None}
        reached, unused = [source], list(self.multilingual)
        for language in reached:
            steps: list[tuple[str, ServedModel | MultilingualModel]]
            steps = [(model.target, model) for model in self.all if model.source == language]
            for model in [model for model in unused if language in model.sources]:
                steps += ((target, model) for target in model.targets)
                unused.remove(model)  # from a later language it would lead nowhere new
            for target, step in sorted(steps, key=lambda step: step[0] != "en"):
                if target not in routes:
                    routes[target] = language, step
                    reached.append(target)
        return routes


def is_settings_test(models: Models, texts: list[str], source: str, target: str) -> bool:
    """Whether this is Weblate's check of a server that lacks en to de. Without an answer, it would not be saved."""
    if texts != ["test"] or (source, target) != ("en", "de"):
        return False
    try:
        models.cascade(*models.named_pair(source, target))
    except RequestError:
        return True
    return False


def load_models(arguments: Sequence[str], langs: tuple[str, str] | None, **options: Any) -> Models:
    """Each argument is a folder, or SRC:TGT=FOLDER. All are checked before any is loaded."""
    if langs and len(arguments) > 1:
        raise DragomanError("--langs names the languages of one model.", "With several, write each as SRC:TGT=FOLDER.")
    served: dict[Pair | Path, tuple[Path, Pair | None]] = {}  # by its pair or, with all its directions, by its folder
    for argument in arguments:
        named, folder = split_pair(argument)
        config, given = read_config(folder), named or langs
        if config.multilingual and not given:
            served[folder.resolve()] = folder, None
            continue
        if config.multilingual:
            given = in_direction(config, given, list).langs
        pair = _served_pair(folder, config, given)
        if pair in served:
            raise DragomanError(
                f"{served[pair][0]} and {folder} both translate {pair[0]} to {pair[1]}.",
                "Leave one out, or give it other codes, as in en:fr-CA=FOLDER.",
            )
        served[pair] = folder, given
    load_once = cache(partial(load, **options))
    models: list[ServedModel | MultilingualModel] = []
    for key, (folder, given) in served.items():
        translator = load_once(folder.resolve()) if read_config(folder).multilingual else load(folder, **options)
        if isinstance(key, Path):
            models.append(MultilingualModel(translator, folder))
        else:
            chosen = if_a_choice(translator.config, translator.tokenizer, given)
            models.append(ServedModel(*key, translator.in_direction(chosen), folder))
    return Models(models)


def split_pair(argument: str) -> tuple[Pair | None, Path]:
    """Of SRC:TGT=PATH, or of a path alone."""
    named = None if Path(argument).exists() else _WITH_PAIR.fullmatch(argument)
    return ((named[1], named[2]), Path(named[3]).expanduser()) if named else (None, Path(argument))


def _served_pair(folder: Path, config: ModelConfig, given: tuple[str, str] | None) -> tuple[str, str]:
    if not source_kind(config.model).is_text:
        cause = f"The model in {folder} hears speech, and the server takes text."
        raise DragomanError(cause, "Use `dragoman translate`.")
    if given:
        source, target = map(_exact_code, given)
    elif config.langs:
        source, target = map(canonical_code, config.langs)
    else:
        raise DragomanError(
            f"The model in {folder} does not name its languages.",
            f"Add --langs SRC TGT or, beside other models, write it as SRC:TGT={folder}",
        )
    if source == target:
        raise DragomanError(
            f"The model in {folder} would translate {source} to {target}, and such a request gets its own text back.",
            f"Give its sides two codes, as in {source}:{source}-out={folder}",
        )
    return source, target


def languages_of(cascade: Cascade) -> tuple[str, str]:
    """For documents and glossaries, which tell varieties apart: a model that is served as pt may write pt-PT."""
    return _varieties(cascade[0])[0], _varieties(cascade[-1])[1]


def _varieties(model: ServedModel) -> list[str]:
    served = [model.source, model.target]
    own = model.translator.config.langs or served
    return [
        tag if language_tag(tag) and canonical_code(tag) == code else code
        for tag, code in zip(own, served, strict=True)
    ]


def canonical_code(label: str) -> str:
    """The code that clients ask for: a model of en-US is served as en. Chinese and Portuguese have two each."""
    code = _exact_code(label)
    if code == "pt-BR" or not language_tag(code):
        return code
    language, *subtags = code.split("-")
    if language == "zh":
        return "zh-Hant" if _TRADITIONAL_CHINESE.intersection(subtags) and "Hans" not in subtags else "zh-Hans"
    scripts = [subtag for subtag in subtags if len(subtag) == 4]
    return "-".join([language, *scripts])


def name_of(code: str) -> str:
    """As LibreTranslate has it, to which Simplified Chinese is just Chinese."""
    return english_name("zh" if code == "zh-Hans" else code)


def _may_stand_for(code: str, tag: str) -> bool:
    """A bare code such as sr says nothing of its script."""
    is_bare = "-" not in code or "-" not in tag
    return same_language(code, tag) and (is_bare or likely_script(code) == likely_script(tag))


def _exact_code(label: str) -> str:
    """The code for a label that was given to `serve`. It keeps its region."""
    code = language_tag(label) or label.lower().replace("_", "-")
    if not _CODE.fullmatch(code) or code == AUTO:
        raise DragomanError(f"{label!r} cannot be a language's code.", "Use letters, digits and hyphens, as in pt-BR.")
    return _ALIASES.get(code, code)


def _fold(code: str) -> str:
    """What all the ways to write one code in a request share."""
    code = code.strip().lower().replace("_", "-")
    return _ALIASES.get(code, code).lower()
