"""Export to Argos Translate: a zip of a CTranslate2 folder, a SentencePiece model and its languages."""

import json
import re
import shutil
import zipfile
from dataclasses import replace
from itertools import compress
from pathlib import Path

from sentencepiece import SentencePieceProcessor

from dragoman.config.generation import GenerationConfig
from dragoman.config.settings import MAX_TOKENS, ModelSettings
from dragoman.errors import DragomanError, import_extra
from dragoman.interop.model_card import model_card
from dragoman.interop.parity import Runtime
from dragoman.interop.portable import PortableModel, require_text_transformer
from dragoman.interop.targets import ctranslate2
from dragoman.interop.tokenizers import export_sentencepiece
from dragoman.storage.folder import OUTPUT_MASK, ModelConfig
from dragoman.text.imported import PipelineTokenizer
from dragoman.text.languages import english_name, language_of, language_tag
from dragoman.text.tokenizer import SPACE_MARK, Tokenizer

_OWN_CODES = {"zh-Hant": "zt", "zh-TW": "zt", "zh-HK": "zt", "pt-BR": "pb"}
_NAMES = {"zt": "Chinese (traditional)", "pb": "Portuguese (Brazil)"}


def check_supported(config: ModelConfig, tokenizer: Tokenizer) -> None:
    require_text_transformer("Argos", config.model)
    obstacles = {
        "many languages: a package is for one direction, and has no language tokens": bool(config.multilingual),
        f"task={config.task}: it splits every text into sentences": config.task != "translation",
        f"prefix={config.prefix!r:.60}: it puts nothing before a sentence": bool(
            ctranslate2.split_prefix(config, tokenizer)[1]
        ),
        "this tokenizer: it reads SentencePiece models, and this one is of another kind": (
            isinstance(tokenizer, PipelineTokenizer) and tokenizer.description["model"]["type"] != "Unigram"
        ),
        "search.opening of several tokens: it can force only one": len(config.search.opening) > 1,
    }
    for obstacle, present in obstacles.items():
        if present:
            raise DragomanError(
                f"Argos cannot hold a model with {obstacle}.", "Try --to ctranslate2 or --to huggingface."
            )
    _codes(config)
    import_extra("ctranslate2", "interop")


def supported_generation(generation: GenerationConfig, settings: ModelSettings) -> GenerationConfig:
    """A package holds bans and an opening, but no options of search. `write` tells of Argos's own beam and lengths."""
    return replace(
        generation, min_tokens=len(generation.opening) + 1, no_repeat=0, repetition_penalty=1.0, penalized=()
    )


def write(model: PortableModel, package: Path) -> list[str]:
    source, target = _codes(model.config)
    # Argos unpacks over any folder of the same name, so this must not be the name of one of its own packages.
    folder = package.with_name("packing") / f"dragoman-{source}_{target}"
    folder.mkdir(parents=True)
    ctranslate2.write_weights(model, folder / "model")
    (folder / ctranslate2.SENTENCEPIECE).write_bytes(export_sentencepiece(model))
    metadata = {"package_version": "1.0", "argos_version": "1.9.0", "type": "translate"}
    for side, code in (("from", source), ("to", target)):
        metadata |= {f"{side}_code": code, f"{side}_name": _NAMES.get(code) or english_name(code)}
    if model.generation.opening:
        metadata["target_prefix"] = model.forced_prefix[0]
    # Argos reads both files in the locale's encoding.
    (folder / "metadata.json").write_text(json.dumps(metadata, indent=2) + "\n")
    (folder / "README.md").write_bytes(model_card(model).encode("ascii", "xmlcharrefreplace"))
    with zipfile.ZipFile(package, "w") as archive:
        for file in sorted(folder.rglob("*")):
            archive.write(file, file.relative_to(folder.parent))
    shutil.rmtree(folder.parent)

    notes = [
        "Argos searches in its own way, with a beam of 4, a length penalty of 0.2 and at most 256 tokens, "
        "so some outputs will differ."
    ]
    written = compress(model.pieces, model.weights[OUTPUT_MASK])
    if any("_" in piece and not piece.startswith("<") for piece in written):
        notes.append("This model can write underscores, which Argos turns into spaces.")
    if model.settings.positions == "learned" and (limit := model.settings.max_positions) < MAX_TOKENS:
        notes.append(f"Argos will stop with an error on a sentence of over {limit:,} tokens (max_positions).")
    return notes


def load(model: PortableModel, package: Path) -> Runtime:
    """As Argos does, but with greedy search and no sentence splitter, which it would have to download."""
    with zipfile.ZipFile(package) as archive:
        archive.extractall(unpacked := package.with_name("unpacked"))
    [folder] = unpacked.iterdir()
    processor = SentencePieceProcessor(model_proto=(folder / ctranslate2.SENTENCEPIECE).read_bytes())
    forced = json.loads((folder / "metadata.json").read_text()).get("target_prefix", "")
    runtime = ctranslate2.run_translator(
        model,
        folder / "model",
        ctranslate2.decoding_options(model),
        lambda text: processor.encode(text, out_type=str),
        lambda pieces: _postprocess(processor.decode_pieces(pieces)).removeprefix(forced),
    )
    return runtime._replace(postprocess=_postprocess)


def _postprocess(text: str) -> str:
    return text.replace(SPACE_MARK, " ").replace("_", " ")


def _codes(config: ModelConfig) -> tuple[str, str]:
    advice = "Give their codes with --langs SRC TGT, such as --langs en de."
    if not config.langs:
        raise DragomanError("Argos needs a model's two languages, and this one has no langs.", advice)
    tags = ("-".join((language_tag(label) or label).split("-")[:2]) for label in config.langs)
    source, target = (_OWN_CODES.get(tag) or language_of(tag) for tag in tags)
    if source == target or not re.fullmatch("[a-z]{2,8} [a-z]{2,8}", f"{source} {target}"):
        raise DragomanError(f"Argos needs two different language codes, and langs is {config.langs!r:.80}.", advice)
    return source, target
