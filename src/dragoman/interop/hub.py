"""Loading a Hugging Face model, by its name on the hub or from a folder, without running any code that it brings."""

import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dragoman.errors import DragomanError, import_extra
from dragoman.interop.families import IMPORTABLE, whisper
from dragoman.interop.families.family import Family
from dragoman.interop.languages import Layout, find_layout
from dragoman.interop.tokenizers import TokenMap, import_m2m100, import_marian, import_pipeline
from dragoman.text.imported import ImportedTokenizer
from dragoman.text.lines import SURROGATE, harmless

_SMALL_FILES = [
    "*config.json",
    "*vocab.json",
    "tokenizer.json",
    "*tokens*.json",
    "merges.txt",
    "*.spm",
    "s*piece*.model",
]
_TOKENIZER_CLASSES = ("MBart50Tokenizer", "MBart50TokenizerFast", "NllbTokenizer", "NllbTokenizerFast")
_CARD = "README.md"
_FEATURES = "preprocessor_config.json"
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_MAX_CONFIG = 10_000_000  # bytes
_MAX_NAMES = 50  # of one list in a model card


@dataclass(frozen=True)
class Pretrained:
    name: str
    family: Family
    record: dict[str, Any]  # config.json as it is
    generation: dict[str, Any]  # generation_config.json, or for an older model the same settings from config.json
    model: Any  # transformers' own
    tokenizer: ImportedTokenizer
    tokens: TokenMap
    langs: tuple[object, object]  # as its tokenizer states them
    had_stale_copy: bool  # of a table that config.json declares to be tied
    provenance: dict[str, Any]  # its revision on the hub, and what its model card says of its licence and origin
    layout: Layout | None = None  # of its language tokens


def load_pretrained(name: str) -> Pretrained:
    folder, revision = Path(name), {}
    if not folder.exists():
        folder = _download(name)
        revision = {"revision": folder.name}  # the hub's cache names a snapshot after its commit
    elif not folder.is_dir():
        raise DragomanError(
            f"{name} is a file.", "Name the folder that holds config.json, the weights and the tokenizer."
        )
    record = _read_json(folder / "config.json")
    family = _family(record, name)
    with quiet_transformers() as transformers:
        generation = _generation_settings(folder, record, transformers)
        model_class = getattr(transformers, family.model_class)
        # A key such as auto_map or _attn_implementation can name code to fetch, so only sizes and tokens pass.
        known = {*model_class.config_class().to_dict(), "decoder_start_token_id", "tie_word_embeddings"}
        safe = {key: value for key, value in record.items() if key in known and not key.startswith("_")}
        # Only this tells mBART-50's tokenizer from the older mBART's, which puts its language tokens elsewhere.
        if record.get("tokenizer_class") in _TOKENIZER_CLASSES:
            safe["tokenizer_class"] = record["tokenizer_class"]
        with _reading(name, "model"):
            config = model_class.config_class(**safe)
            model, report = model_class.from_pretrained(
                folder,
                config=config,
                generation_config=transformers.GenerationConfig(),
                dtype="float32",
                attn_implementation="eager",
                weights_only=True,
                trust_remote_code=False,
                local_files_only=True,
                output_loading_info=True,
            )
        with _reading(name, "tokenizer"):
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                folder, config=config, trust_remote_code=False, local_files_only=True
            )
    if missing := report["missing_keys"]:
        raise DragomanError(f"The weights of {name} lack {min(missing)}, so it is not a whole encoder-decoder.")
    files = list(type(tokenizer).vocab_files_names.values())  # without which transformers makes up an empty one
    if files and not any((folder / file).exists() for file in [*files, "tokenizer.json"]):
        raise DragomanError(f"{name} has no tokenizer.", "Save it there too, with tokenizer.save_pretrained(...).")
    had_stale_copy = family.ties_embeddings(model.config) and _tie_embeddings(model)
    layout = find_layout(name, family.model_type, tokenizer, generation, model.config)
    imported: ImportedTokenizer
    if isinstance(family, whisper.Whisper):
        whisper.check_features(name, _read_json(folder / _FEATURES) if (folder / _FEATURES).exists() else {})
        imported, tokens = whisper.import_tokenizer(name, tokenizer, config.vocab_size, generation)
        langs = whisper.declared_languages(generation, imported) or (None, None)
    else:
        imported, tokens = _import_tokenizer(name, tokenizer, model, generation, layout)
        langs = getattr(tokenizer, "source_lang", None), getattr(tokenizer, "target_lang", None)
    provenance = revision | _read_card(folder / _CARD)
    return Pretrained(
        name, family, record, generation, model.eval(), imported, tokens, langs, had_stale_copy, provenance, layout
    )


def _read_card(path: Path) -> dict[str, Any]:
    """From the model card's YAML header. A card that is absent or unreadable says nothing, and stops no import."""
    try:
        fits = path.is_file() and path.stat().st_size <= _MAX_CONFIG
        card = (import_extra("huggingface_hub", "interop").metadata_load(path) if fits else None) or {}
    except (OSError, ValueError, RecursionError, import_extra("yaml", "interop").YAMLError):
        return {}

    def names(key: str) -> list[str]:
        values = value if isinstance(value := card.get(key), list) else [value]
        return [harmless(SURROGATE.sub("", each)) for each in values[:_MAX_NAMES] if isinstance(each, str) and each]

    # The hub has a list of licences. Any other is called "other", and has its name beside that.
    licences = names("license_name") or names("license")
    facts = {"license": ", ".join(licences), "license_link": ", ".join(names("license_link"))}
    lists = {key: names(key) for key in ("base_model", "datasets")}
    return {key: value for key, value in (facts | lists).items() if value}


def _import_tokenizer(
    name: str, tokenizer: Any, model: Any, generation: dict[str, Any], layout: Layout | None
) -> tuple[ImportedTokenizer, TokenMap]:
    stated = (record.get("decoder_start_token_id") for record in (generation, vars(model.config)))
    start = next((token for token in stated if token is not None), tokenizer.pad_token_id)
    if layout and layout.starts_from_target:  # until that language is chosen
        start = tokenizer.eos_token_id
    sizes = source_size, target_size = len(model.get_encoder().embed_tokens.weight), len(model.lm_head.weight)
    for role, token, size in [
        ("unknown", tokenizer.unk_token_id, source_size),
        ("start", start, target_size),
        ("end", tokenizer.eos_token_id, source_size),
    ]:
        if type(token) is not int or not 0 <= token < size:
            raise DragomanError(f"{name} has no {role} token within its vocabulary.", "Check its tokenizer.")
    if layout and hasattr(tokenizer, "encoder"):
        return import_m2m100(tokenizer, start, source_size, layout.tokens)
    if hasattr(tokenizer, "spm_source"):  # a model of any family may have Marian's
        return import_marian(tokenizer, start, sizes)
    return import_pipeline(name, tokenizer, start, sizes, layout.tokens.values() if layout else ())


def _generation_settings(folder: Path, record: dict[str, Any], transformers: Any) -> dict[str, Any]:
    if (path := folder / "generation_config.json").exists():
        return _read_json(path)
    known = vars(transformers.GenerationConfig())
    return {key: value for key, value in record.items() if key in known}


def _tie_embeddings(model: Any) -> bool:
    """Tie the tables that the config says are one, and return whether the file had a copy that differed.

    An old converter left a stale lm_head in some OPUS-MT checkpoints. transformers 4 never used it, and 5 does.
    """
    encoder, decoder = model.get_encoder().embed_tokens, model.get_decoder().embed_tokens
    tables, weight = [decoder, model.lm_head], decoder.weight
    if getattr(model.config, "share_encoder_decoder_embeddings", True):
        tables.append(encoder)
        if not encoder.weight.equal(decoder.weight):
            weight = model.base_model.shared.weight
    differed = not all(table.weight.equal(weight) for table in tables)
    for table in tables:
        table.weight = weight
    return differed


@contextmanager
def quiet_transformers() -> Iterator[Any]:
    """The transformers library, without its advice and its progress bars."""
    transformers = import_extra("transformers", "interop")
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity(logging.CRITICAL)
    logging.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield transformers
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _download(name: str) -> Path:
    """Into the hub's own cache. The settings come first, so that a model of another kind costs no long wait."""
    if not _HUB_NAME.fullmatch(name):
        raise DragomanError(f"There is no folder {name}, and it is not a hub's name such as google-t5/t5-small.")
    hub = import_extra("huggingface_hub", "interop")
    try:
        _family(_read_json(Path(hub.hf_hub_download(name, "config.json"))), name)
        for weights in ("model*.safetensors*", "pytorch_model*.bin*"):
            folder = Path(hub.snapshot_download(name, allow_patterns=[*_SMALL_FILES, weights], ignore_patterns="*/*"))
            if any(folder.glob(weights)):
                break
    except DragomanError:
        raise
    except Exception as error:  # the hub's own, and those of its HTTP library
        reason = _first_line(error.__cause__ or error)
        raise DragomanError(
            f"There is no folder {name}, and it cannot be had from the Hugging Face hub ({reason}).",
            "Check the name and the network, or download the model and name its folder.",
        ) from None
    with suppress(Exception):  # a model need not have a card, nor need a cache that is used offline
        hub.hf_hub_download(name, _CARD, revision=folder.name)
    return folder


def _family(record: dict[str, Any], name: str) -> Family:
    if "format_version" in record:
        raise DragomanError(f"{name} is a Dragoman model already.", "Use it as it is.")
    model_type, classes = record.get("model_type"), record.get("architectures")
    first = classes[0] if isinstance(classes, list) and classes else None
    # An old Marian model may name BART's class, so any family's will do.
    known = [each for family in IMPORTABLE.values() for each in (family.model_class, *family.older_classes)]
    if model_type not in list(IMPORTABLE) or first not in (None, *known):
        found = f"the architecture {model_type or 'unnamed'}{f' ({first})' if first else ''}"
        raise DragomanError(
            f"{name} has {harmless(found)}.",
            "Dragoman imports Marian, T5, Flan-T5, BART, mBART, M2M100, NLLB and Whisper models that write text.",
        )
    if "auto_map" in record:
        raise DragomanError(f"{name} needs code of its own (auto_map in config.json), which Dragoman never runs.")
    if "quantization_config" in record:
        raise DragomanError(f"{name} is quantised (quantization_config in config.json).", "Import the original model.")
    return IMPORTABLE[str(model_type)]


def _read_json(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            record = json.loads(file.read(_MAX_CONFIG))
    except OSError as error:
        raise DragomanError(f"Cannot read {path}: {error.strerror}.", "Name a Hugging Face model's folder.") from None
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise DragomanError(f"{path} is not a JSON object.", "Download the model again.")
    return record


@contextmanager
def _reading(name: str, part: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # transformers lets through whatever each file's reader raises
        reason = _first_line(error)
        if "weights only" in reason.lower():
            reason = "its pickle is damaged, or holds more than weights and so could run code"
        raise DragomanError(f"Cannot read the {part} of {name}: {reason}.", "Check its files.") from None


def _first_line(error: BaseException) -> str:
    line = next(iter(str(error).strip().splitlines()), type(error).__name__)
    return harmless(line).rstrip(".")
