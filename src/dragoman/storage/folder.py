"""The model folder: JSON, safetensors and SentencePiece files, none of which can run code.

Whatever reads a folder also reads a model file, which has the same files within it.
"""

import dataclasses
import hashlib
import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO, Literal, get_args

from dragoman.config.generation import GenerationConfig
from dragoman.config.settings import MAX_TOKENS, Architecture, ModelSettings, Task
from dragoman.config.validation import Constraint, check, positive
from dragoman.errors import DragomanError
from dragoman.sources import Direction, SourceKind, source_kind
from dragoman.storage.arrays import write_arrays
from dragoman.storage.atomic import replacing, write_atomically
from dragoman.storage.migrations import FORMAT_VERSION, migrate_config
from dragoman.storage.model_file import SUFFIX, damaged_file, is_model_file, read_entries
from dragoman.text.bpe import BpeTokenizer
from dragoman.text.imported import ImportedTokenizer, read_imported
from dragoman.text.lexicon import Lexicon
from dragoman.text.lines import SURROGATE
from dragoman.text.tokenizer import EOS, Tokenizer

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from dragoman.text.multilingual import Multilingual

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
TOKENIZER = "tokenizer.model"
IMPORTED_TOKENIZER = "imported-tokenizer.json"
LEXICON = "lexicon.json"
METRICS = "metrics.jsonl"
FILES = (WEIGHTS, CONFIG, TOKENIZER, IMPORTED_TOKENIZER, LEXICON, METRICS)

OUTPUT_MASK = "generator.allowed"
"""The output mask: the array that marks the tokens which a model may write."""

FINGERPRINT = "fingerprint"
"""The array, in a model that edited code has trained, by which that code is known again."""

PathLike = str | os.PathLike[str]
Weights = dict[str, "NDArray[Any]"]

_MAX_CONFIG = 10_000_000  # bytes
_PICKLES = {".bin", ".ckpt", ".pickle", ".pkl", ".pt", ".pth"}
_NAME_A_MODEL = "Name a folder that `dragoman train` wrote, or a .dragoman file."

_CONFIG_TYPES = {
    "tokenizer": Literal["tokenizer.model", "imported-tokenizer.json"],
    "lexicon_sha256": Annotated[str, Constraint("a checksum or null", lambda digits: len(digits) == 64)] | None,
    "model": dict[str, Any],
    "langs": Annotated[list[str], Constraint("two language codes or null", lambda langs: len(langs) == 2)] | None,
    "length_ratio": Annotated[float, positive(up_to=MAX_TOKENS)],
    "training": dict[str, Any],
    "task": Task,
    "prefix": str,
    "search": dict[str, Any],
    "custom": bool,
    "multilingual": dict[str, Any] | None,
}


@dataclass(frozen=True)
class ModelConfig:
    """What config.json says about a model."""

    model: ModelSettings
    langs: tuple[str, str] | None = None
    length_ratio: float = 2.0  # target tokens per source token that nearly all training pairs stay under
    training: dict[str, Any] = field(default_factory=dict)  # mostly a record for people
    task: Task = "translation"
    prefix: str = ""  # goes before each source of an imported model
    search: GenerationConfig = field(default_factory=GenerationConfig)
    lexicon: Lexicon | None = field(default=None, repr=False)  # in a file of its own. Only our training makes one
    custom: bool = False  # built by a function of the user's, which must be given again to open it
    multilingual: "Multilingual | None" = field(default=None, repr=False)  # then `langs` is one direction of many

    @property
    def source_kind(self) -> SourceKind:
        """How its sources are encoded, in the direction of `langs`."""
        return source_kind(self.model, self.task, direction_of(self.multilingual, self.langs))


def direction_of(multilingual: "Multilingual | None", langs: tuple[str, str] | None) -> Direction | None:
    if not (multilingual and langs):
        return None
    source, target = ((multilingual.find(label).token,) for label in langs)
    opening = () if multilingual.only_target else target
    return Direction((), source, opening) if multilingual.source_token == "last" else Direction(source, (), opening)


def save_model(folder: PathLike, config: ModelConfig, tokenizer: Tokenizer, weights: Weights | Path) -> None:
    """Write a model. The config goes last, so a folder that has one is whole. A file of `weights` is moved there."""
    folder = Path(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DragomanError(f"Cannot make the folder {folder}: {error.strerror}.", "Check the path.") from None
    files = model_files(config, tokenizer)
    last = files.pop(CONFIG)
    for name, data in files.items():
        write_atomically(folder / name, data)
    if isinstance(weights, Path):
        with replacing(folder / WEIGHTS) as written:
            weights.replace(written)
    else:
        write_arrays(folder / WEIGHTS, weights)
    write_atomically(folder / CONFIG, last)


def model_files(config: ModelConfig, tokenizer: Tokenizer) -> dict[str, bytes]:
    """All but the weights."""
    record: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "architecture": config.model.architecture,
        "tokenizer": tokenizer_file(tokenizer),
        "tokenizer_sha256": hashlib.sha256(tokenizer.proto).hexdigest(),
        "lexicon_sha256": hashlib.sha256(config.lexicon.data).hexdigest() if config.lexicon else None,
        **dataclasses.asdict(config),
    }
    del record["model"]["architecture"], record["lexicon"]
    if not config.custom:
        del record["custom"]
    if not config.multilingual:
        del record["multilingual"]
    record = json.loads(json.dumps(record), parse_constant=lambda _: None)  # JSON has no NaN or infinity
    files = {CONFIG: json.dumps(record, indent=2).encode() + b"\n", tokenizer_file(tokenizer): tokenizer.proto}
    return files | {LEXICON: config.lexicon.data} if config.lexicon else files


def weights_path(folder: PathLike) -> Path:
    return Path(folder) if is_model_file(folder) else Path(folder, WEIGHTS)


def tokenizer_file(tokenizer: Tokenizer) -> str:
    return IMPORTED_TOKENIZER if isinstance(tokenizer, ImportedTokenizer) else TOKENIZER


def parse_tokenizer(file: str, proto: bytes, prefix: str) -> Tokenizer:
    return read_imported(proto, prefix) if file == IMPORTED_TOKENIZER else BpeTokenizer(proto)


def read_config(folder: PathLike) -> ModelConfig:
    record, config = _read_config(Path(folder))
    if (checksum := record.get("lexicon_sha256")) is None:
        return config
    return dataclasses.replace(config, lexicon=Lexicon(_read_verified(Path(folder), LEXICON, checksum, "lexicon")))


def read_format_version(folder: PathLike) -> int:
    """As the folder was written, before any migration."""
    return _read_record(Path(folder))["format_version"]


def read_tokenizer(folder: PathLike) -> Tokenizer:
    record, config = _read_config(Path(folder))
    file, size = record["tokenizer"], config.model.vocab_size
    proto = _read_verified(Path(folder), file, record.get("tokenizer_sha256"), "tokenizer")
    tokenizer = parse_tokenizer(file, proto, config.prefix)
    if len(tokenizer) != size:
        raise damaged(folder, f"{file} has {len(tokenizer)} pieces, but vocab_size in {CONFIG} is {size}")
    if tokenizer.needs_direction != bool(config.multilingual):
        raise damaged(folder, f"{file} and {CONFIG} disagree on whether it is multilingual")
    return tokenizer


def damaged(folder: PathLike, fault: str) -> DragomanError:
    if is_model_file(folder):
        return damaged_file(folder, fault.replace(WEIGHTS, "the file"))
    return DragomanError(f"The model in {folder} is damaged: {fault}.", "Copy the folder again, or train anew.")


@contextmanager
def open_file(folder: Path, name: str) -> Iterator[BinaryIO]:
    """One of a model's files. If it is not there, the message says what the folder is instead."""
    is_one_file = is_model_file(folder)
    path = folder if is_one_file else folder / name
    try:
        if not path.is_file():
            raise _missing(folder, name)
        with path.open("rb") as file:
            if not is_one_file or name == WEIGHTS:
                yield file
            elif entry := read_entries(path, file).get(name):
                yield io.BytesIO(entry.read(file))
            else:
                raise damaged(folder, f"{name} is missing")
    except OSError as error:
        raise DragomanError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None


def _read_config(folder: Path) -> tuple[dict[str, Any], ModelConfig]:
    """config.json in today's format, and what it says apart from the lexicon."""
    record = {"training": {}, "custom": False} | migrate_config(_read_record(folder))
    try:
        return record, _validate(record)
    except DragomanError as error:
        raise damaged(folder, error.cause.rstrip(".")) from None


def _read_record(folder: Path) -> dict[str, Any]:
    """config.json, once it is known to be in a format that this release reads."""
    try:
        with open_file(folder, CONFIG) as file:
            record = json.loads(file.read(_MAX_CONFIG))
    except (ValueError, RecursionError) as error:
        raise damaged(folder, f"{CONFIG} is not JSON ({error})") from None
    if not isinstance(record, dict) or "format_version" not in record:
        foreign = isinstance(record, dict) and "model_type" in record
        raise DragomanError(
            f"{folder} is not a Dragoman model: its {CONFIG} has no format_version.",
            "Convert it with `dragoman import`." if foreign else _NAME_A_MODEL,
        )
    version, architecture = record["format_version"], record.get("architecture")
    if type(version) is not int or version < 1:
        raise damaged(folder, f"{CONFIG} has the unknown format_version {version!r:.40}")
    if version > FORMAT_VERSION:
        raise DragomanError(
            f"The model in {folder} has format_version {version}, and this release reads up to {FORMAT_VERSION}.",
            "Upgrade Dragoman to a newer release.",
        )
    if architecture not in get_args(Architecture):
        raise DragomanError(
            f"The model in {folder} has the architecture {architecture!r:.40}, which this release does not know.",
            "Upgrade Dragoman, or copy the folder again.",
        )
    return record


def _validate(record: dict[str, Any]) -> ModelConfig:
    for key, annotation in _CONFIG_TYPES.items():
        check(f"{key} in {CONFIG}", record.get(key), annotation)
    model, search, prefix = record["model"], record["search"], record["prefix"]
    # No default stands in for a setting: defaults may change, and the weights would not. So a new setting needs a
    # new FORMAT_VERSION, and in migrations.py the value that it had in the older ones.
    names = ModelSettings.__annotations__.keys() - {"architecture"}
    if missing := names - model.keys():
        raise DragomanError(f"{CONFIG} lacks the setting {min(missing)}.")
    if unknown := model.keys() - names:
        raise DragomanError(f"{CONFIG} has the unknown setting {min(unknown)!r}.")
    if search.keys() - GenerationConfig.__annotations__.keys():
        raise DragomanError(f"search in {CONFIG} must be a table of {', '.join(GenerationConfig.__annotations__)}.")
    if SURROGATE.search(prefix) or (prefix and record["tokenizer"] == TOKENIZER):
        raise DragomanError(f"prefix in {CONFIG} must be text, and empty unless the model was imported.")
    try:
        settings, generation = ModelSettings(architecture=record["architecture"], **model), GenerationConfig(**search)
    except DragomanError as error:
        raise DragomanError(f"{CONFIG} is wrong. {error.cause}") from None
    forced_or_banned = generation.opening + generation.banned
    if EOS in forced_or_banned or max(forced_or_banned + generation.penalized, default=0) >= settings.vocab_size:
        raise DragomanError(f"search in {CONFIG} names a token that the model lacks, or forces or bans EOS.")
    return ModelConfig(
        model=settings,
        langs=tuple(record["langs"]) if record.get("langs") else None,
        length_ratio=float(record["length_ratio"]),
        training=record["training"],
        task=record["task"],
        prefix=prefix,
        search=generation,
        custom=record["custom"],
        multilingual=None if record.get("multilingual") is None else _validate_multilingual(record, settings),
    )


def _validate_multilingual(record: dict[str, Any], settings: ModelSettings) -> "Multilingual":
    from dragoman.text.multilingual import Multilingual  # whose locale data is slow to load

    multilingual = Multilingual.of_record(record["multilingual"])
    if not all(EOS < language.token < settings.vocab_size for language in multilingual.languages):
        raise DragomanError(f"multilingual in {CONFIG} names a token that the model lacks.")
    if record.get("langs"):
        source, target = map(multilingual.match, record["langs"])
        if not (source and target and target.tag in multilingual.targets):
            raise DragomanError(f"langs in {CONFIG} names a direction that the model lacks.")
    return multilingual


def _read_verified(folder: Path, name: str, checksum: object, kind: str) -> bytes:
    with open_file(folder, name) as file:
        data = file.read()
    if hashlib.sha256(data).hexdigest() != checksum:
        raise damaged(folder, f"{name} is not the {kind} that this model was trained with")
    return data


def _missing(folder: Path, name: str) -> DragomanError:
    if not folder.exists():
        advice = f"{_NAME_A_MODEL} A hub's model needs `dragoman import`."
        return DragomanError(f"There is no model {'file' if folder.suffix == SUFFIX else 'folder'} {folder}.", advice)
    files = sorted(folder.iterdir()) if folder.is_dir() else [folder]
    pickles = [file for file in files if file.suffix.lower() in _PICKLES]
    if pickles and not (folder / WEIGHTS).exists():
        return DragomanError(
            f"{pickles[0]} looks like a pickled checkpoint. Dragoman never opens one, as it can run code, "
            f"and reads weights from {WEIGHTS} alone.",
            _NAME_A_MODEL,
        )
    if not folder.is_dir():
        return DragomanError(f"{folder} is a file, but no model. The model comes before the text.", _NAME_A_MODEL)
    if name == CONFIG:
        return DragomanError(f"{folder} holds no model: it has no {CONFIG}.", _NAME_A_MODEL)
    return damaged(folder, f"{name} is missing")
