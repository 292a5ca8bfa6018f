"""From a folder, a zip or a file of Marian's to all that a model folder holds."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dragoman.config.generation import GenerationConfig
from dragoman.config.settings import ModelSettings
from dragoman.errors import DragomanError
from dragoman.interop.marian import network, vocabulary
from dragoman.interop.marian.formats import read_lexicon, read_model, read_options
from dragoman.interop.marian.package import MAX_MODEL, MAX_NOTE, MAX_PART, Package, listed, open_package
from dragoman.storage.folder import Weights
from dragoman.text.imported import MarianTokenizer
from dragoman.text.languages import language_tag

_PAIR = re.compile(r"model\.([a-z_]+)\.(?=intgemm)")  # as in model.ende.intgemm.alphas.bin
_README_LANGUAGES = (
    re.compile(r"source language\(s\): (.{1,9999})\n\* target language\(s\): (.+)"),
    re.compile(r"-MT-models/([\w+]{1,9999})-([\w+]{1,9999})/"),
)
_LICENCES = {"Attribution 4.0 International": "cc-by-4.0", "Mozilla Public License Version 2.0": "mpl-2.0"}
_LEFT_BEHIND = ("word-penalty", "allow-unk", "output-sampling", "output-approx-knn")


@dataclass(frozen=True)
class MarianModel:
    settings: ModelSettings
    weights: Weights  # and the arrays of any shortlist
    tokenizer: MarianTokenizer
    search: GenerationConfig
    unsupported: list[str]  # the options of decoding that were left behind
    langs: tuple[str | None, str | None]  # where its files state just one
    provenance: dict[str, Any]


def load_marian(path: Path, with_shortlist: bool = False) -> MarianModel:
    with open_package(path) as package:
        file = package.weights()
        name, pair = package.label(file), "".join(_PAIR.findall(file))
        decoding = _decoding_options(package, file)
        options, arrays = read_model(name, package.read(file, MAX_MODEL))
        sizes = network.table_sizes(name, options, arrays)
        names = vocabulary.find_vocabularies(package, decoding.get("vocabs"), pair)
        sides = [vocabulary.read_side(package, names[side], side, sizes[side]) for side in (0, 1)]
        tokenizer, tokens = vocabulary.import_tokenizer(*sides)
        settings = network.import_settings(name, options, len(tokenizer), is_joint=sides[0].rows == sides[1].rows)
        weights = network.import_weights(name, options, arrays, settings, tokens)
        if with_shortlist:
            lex = _find_shortlist(package, pair)
            lexicon = read_lexicon(package.label(lex), package.read(lex, MAX_PART), sizes)
            weights |= vocabulary.import_shortlist(lexicon, tokenizer, sides, sizes).arrays()
        search = _import_search(package, decoding, settings, tokenizer)
        unsupported = [option for option in _LEFT_BEHIND if decoding.get(option)]
        return MarianModel(
            settings, weights, tokenizer, search, unsupported, _languages(package, pair), _licence(package)
        )


def _decoding_options(package: Package, weights: str) -> dict[str, Any]:
    name = next(filter(package.__contains__, (f"{weights}.decoder.yml", "decoder.yml")), None)
    return read_options(package.label(name), package.text(name)) if name else {}


def _find_shortlist(package: Package, pair: str) -> str:
    """One that names a pair of languages, such as lex.50.50.ende.s2t.bin, must name this model's."""
    found = package.find(r"lex.*\.bin")
    others = package.find(rf"lex.*\.(?!{pair}\.)[a-z_]+\.s2t\.bin") if pair else []
    if len(found := [name for name in found if name not in others]) > 1:
        raise DragomanError(f"{package.name} has several shortlists: {listed(found)}.", "Leave it just one.")
    if not found:
        raise DragomanError(f"{package.name} has no shortlist, such as lex.s2t.bin.", "Leave out --shortlist.")
    return found[0]


def _import_search(
    package: Package, decoding: dict[str, Any], settings: ModelSettings, tokenizer: MarianTokenizer
) -> GenerationConfig:
    """A student has learnt from its teacher's beam, and Firefox runs it greedily."""
    try:
        return GenerationConfig(
            beam=decoding.get("beam-size", 1 if settings.decoder == "ssru" else GenerationConfig.beam),
            length_penalty=decoding.get("normalize", 1.0),
            max_tokens=settings.max_positions - 1,
            banned=vocabulary.never_written(tokenizer),
        )
    except DragomanError as error:
        raise DragomanError(f"The decoder.yml of {package.name} is wrong. {error.cause}") from None


def _languages(package: Package, pair: str) -> tuple[str | None, str | None]:
    """Firefox's are in the name of the weights, and OPUS-MT's in the README."""
    splits = ((language_tag(pair[:cut]), language_tag(pair[cut:])) for cut in range(2, len(pair) - 1))
    if len(known := [split for split in splits if all(split)]) == 1:
        return known[0]
    readme = _note(package, "readme.md")
    if found := next(filter(None, (pattern.search(readme) for pattern in _README_LANGUAGES)), None):
        return language_tag(found[1].strip()), language_tag(found[2].strip())
    return None, None


def _licence(package: Package) -> dict[str, Any]:
    title = _note(package, "license").lstrip().partition("\n")[0].strip()
    return {"license": _LICENCES[title]} if title in _LICENCES else {}


def _note(package: Package, name: str) -> str:
    """One that is absent or unreadable says nothing, and stops no import."""
    try:
        return "\n".join(package.text(name, MAX_NOTE).splitlines()) if name in package else ""
    except DragomanError:
        return ""
