"""A multilingual model's languages: the token of each, and which of them a user's label means."""

import dataclasses
import difflib
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from dragoman.config.validation import check, check_fields
from dragoman.errors import DragomanError
from dragoman.text.languages import (
    TAG,
    english_name,
    known_tag,
    language_of,
    language_tag,
    likely_script,
    normalize_tag,
    same_language,
)
from dragoman.text.lines import harmless

LANGUAGE_PIECE = re.compile(r"[a-z]{2,3}_[A-Z][a-z]{3}|[a-z]{2,3}_[A-Z]{2}|__[a-z]{2,3}(_[A-Z][a-z]{3})?__")
"""How NLLB, mBART and M2M100 name a language's token: deu_Latn, de_DE and __de__."""

# Where the locale data would take a model's code for another language, or not know it for the one that users ask for.
_TAGS = {"fuv": "ff", "ns": "nso", "pbt": "ps", "prs": "fa-AF", "quy": "qu", "tw": "tw", "twi": "tw"}
_SCRIPTS = {"Hang": "Kore"}
_MISNAMED = {"sat_Beng": "sat"}  # NLLB's Santali is in Ol Chiki
_SUGGESTIONS = 4


@dataclass(frozen=True)
class Language:
    tag: str  # such as de or zh-Hant
    piece: str  # the model's own name for it, such as deu_Latn
    token: int

    def __post_init__(self) -> None:
        check_fields(self, lambda name: f"A language's {name}")


@dataclass(frozen=True)
class Multilingual:
    """The table `multilingual` of config.json.

    A source has its language's token, and a target begins with its own. The decoder of mBART's older layout starts
    from that token instead. Ours always starts from BOS, so there BOS has the embedding of the `only_target`.
    """

    languages: tuple[Language, ...]
    source_token: Literal["first", "last"] = "first"  # the last comes after EOS
    only_target: str | None = None

    def __post_init__(self) -> None:
        check_fields(self, lambda name: f"The multilingual model's {name}")
        if not self.languages or len(self._by_tag) < len(self.languages) or not all(map(TAG.fullmatch, self._by_tag)):
            raise DragomanError("The multilingual model's languages must each have a tag of their own, such as de.")
        if self.only_target not in (None, *self._by_tag):
            raise DragomanError("The multilingual model's only_target must be one of its languages.")

    @classmethod
    def of_pieces(cls, tokens: Mapping[str, int], **layout: Any) -> "Multilingual":
        tags = _tags_of(tokens)
        return cls(tuple(Language(tags[piece], piece, tokens[piece]) for piece in tags), **layout)

    @classmethod
    def of_record(cls, record: dict[str, Any]) -> "Multilingual":
        """From what `dataclasses.asdict` made of one."""
        entries = check("The list of languages", record.get("languages"), list[dict[str, Any]])
        try:
            layout = {key: value for key, value in record.items() if key != "languages"}
            return cls(tuple(Language(**entry) for entry in entries), **layout)
        except TypeError:
            raise DragomanError("The table multilingual has an unknown key, or lacks one.") from None

    @property
    def tags(self) -> list[str]:
        return list(self._by_tag)

    @property
    def targets(self) -> list[str]:
        return [self.only_target] if self.only_target else self.tags

    def match(self, label: str) -> Language | None:
        """By the model's own name for it, or any other."""
        if known := self._by_tag.get(label) or self._by_piece.get(_fold(label)):
            return known
        return self._by_tag.get(match_language(_own_tag(label), self._by_tag) or "")

    def find(self, label: str) -> Language:
        return self.match(label) or self._by_tag[find_language(label, self._by_tag)]

    def label(self, given: str) -> str:
        """What the pipeline should go by: de for deu_Latn, and zh-Hans for zh. A region stays, for formats."""
        language, tag = self.match(given), known_tag(_own_tag(given))
        if language is None:
            return _own_tag(given)
        is_plain = tag and _fold(given) not in self._by_piece and same_language(tag, language.tag)
        return tag if tag and is_plain and ("-" in tag or "-" not in language.tag) else language.tag

    def piece_for(self, tag: str) -> str:
        """A name for a new language's token, in the style of the others."""
        example, language = self.languages[0].piece, tag.partition("-")[0]
        script = likely_script(tag) or "Latn"
        if example.startswith("__"):
            names = [f"__{language}__", f"__{language}_{script}__"]
        else:
            names = [f"{language}_XX"] if example[-2:].isupper() else []
            names.append(f"{language}_{script}")
        taken = {each.piece for each in self.languages}
        return next((name for name in names if name not in taken), f"{names[-1]}_{len(taken)}")

    def with_language(self, language: Language) -> "Multilingual":
        return dataclasses.replace(self, languages=(*self.languages, language))

    @cached_property
    def _by_tag(self) -> dict[str, Language]:
        return {language.tag: language for language in self.languages}

    @cached_property
    def _by_piece(self) -> dict[str, Language]:
        """Of those whose names are not simply tags."""
        return {_fold(each.piece): each for each in self.languages if _fold(each.piece) != each.tag.lower()}


def match_language(label: str, tags: Collection[str]) -> str | None:
    """Which of the tags a label means: pt for pt-BR, nb for no, zh-Hant for zh-TW, but never one of another script."""
    wanted = known_tag(label.strip()) or normalize_tag(label)
    related = [tag for tag in tags if same_language(tag, wanted)]
    script, subtags = _script(wanted), set(wanted.lower().split("-"))
    in_script = [tag for tag in related if _script(tag) in (script, "")]
    if "-" not in wanted:  # which says nothing of its script
        in_script = in_script or related
    # The one with the most of what was asked for, and the least besides.
    return min(in_script, key=lambda tag: len(subtags ^ set(tag.lower().split("-"))), default=None)


def find_language(label: str, tags: Collection[str]) -> str:
    if found := match_language(label, tags):
        return found
    advice = f"{nearest_languages(label, tags)}`dragoman info` lists all {len(tags)}."
    raise DragomanError(f"This model has no language {harmless(label, 40)!r}.", advice)


def nearest_languages(label: str, tags: Collection[str]) -> str:
    """A sentence and a space, for a message; or nothing if none is near."""
    names = [tag if english_name(tag) == tag else f"{tag} ({english_name(tag)})" for tag in _near(label, tags)]
    return f"The nearest {'is' if len(names) == 1 else 'are'} {', '.join(names)}. " if names else ""


def _near(label: str, tags: Collection[str]) -> list[str]:
    """Those of the same language, and then those whose code or English name is most alike."""
    label = label.strip()[:60]
    names = {name.casefold(): tag for tag in tags for name in (english_name(language_of(tag)), tag)}
    asked = dict.fromkeys([english_name(language_of(label)).casefold(), language_of(label)])
    near = [tag for tag in tags if same_language(tag, label)]
    near += [tag for name, tag in names.items() if any(len(each) > 3 and each in name for each in asked)]
    near += [names[name] for each in asked for name in difflib.get_close_matches(each, names, _SUGGESTIONS, 0.5)]
    return list(dict.fromkeys(near))[:_SUGGESTIONS]


def _tags_of(pieces: Collection[str]) -> dict[str, str]:
    """A tag keeps its script only if that is not the language's usual one, or if the model has another too."""
    # mBART's regions, as in ar_AR, mean nothing.
    codes = {piece: re.sub("_[A-Z]{2}$", "", piece.strip("_")) for piece in pieces}
    varieties = Counter(code.partition("_")[0] for code in codes.values())
    tags: dict[str, str] = {}
    for piece, code in codes.items():
        language, _, script = code.partition("_")
        tag = f"{_own_tag(language)}-{script}" if script and varieties[language] > 1 else _own_tag(code)
        # Two codes may be aliases of one language, and then the later one keeps its own.
        if free := [each for each in (tag, piece.strip("_").replace("_", "-")) if each not in tags.values()]:
            tags[piece] = free[0]
    return tags


def _own_tag(label: str) -> str:
    """The tag for a label that may be written as a model's code is: de for deu_Latn, and en for en_XX."""
    label = _MISNAMED.get(label.strip(), label.strip())
    if not (parts := TAG.fullmatch(label.strip("_"))):
        return normalize_tag(label)
    code, script, region = parts[1].lower(), (parts[2] or "").title(), (parts[3] or "").upper()
    language = _TAGS.get(code) or (language_tag(code) or code).replace("_", "-")
    if "-" in language:
        return language
    if "_" in label and _SCRIPTS.get(script, script) == (likely_script(language) or script):
        script = ""
    return "-".join(filter(None, [language, script, region.replace("XX", "")]))


def _script(tag: str) -> str:
    script = likely_script(tag)
    return _SCRIPTS.get(script, script)


def _fold(label: str) -> str:
    return label.strip().strip("_").lower().replace("_", "-")
