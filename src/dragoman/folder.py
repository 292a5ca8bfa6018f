"""A model on disk: a folder of JSON, safetensors and SentencePiece files, none of which can run code."""

import dataclasses
import hashlib
import json
import os
import re
import secrets
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import xxhash

from dragoman.errors import DragomanError
from dragoman.rules import Rules
from dragoman.settings import MAX_TOKENS, ONLY_FOR, ModelSettings, Task
from dragoman.text.imported import ImportedVocabulary, read_imported, tagged_language
from dragoman.text.lexicon import Lexicon
from dragoman.text.lines import SURROGATE
from dragoman.text.tokenizer import Tokenizer
from dragoman.text.vocabulary import EOS, Vocabulary

if TYPE_CHECKING:
    from numpy.typing import NDArray

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
TOKENIZER = "tokenizer.model"
IMPORTED_TOKENIZER = "imported-tokenizer.json"
LEXICON = "lexicon.json"
METRICS = "metrics.jsonl"
FILES = (WEIGHTS, CONFIG, TOKENIZER, IMPORTED_TOKENIZER, LEXICON, METRICS)

WRITABLE = "generator.allowed"
"""The array that marks the tokens which a model may write."""

FINGERPRINT = "fingerprint"
"""The array, in a model that edited code has trained, by which that code is known again."""

FORMAT_VERSION = 3

# What format 1 took for granted.
_SETTINGS_OF_FORMAT_1 = {
    **{"d_k": None, "activation": "relu", "gated": False, "biases": True, "norm_type": "layer", "norm_epsilon": 1e-5},
    **{"positions": "sinusoidal", "relative_buckets": 32, "relative_distance": 128, "embedding_norm": False},
    **{"scale_embeddings": True, "tie_generator": True, "max_positions": 1024, "sample_rate": None},
}
_KEYS_OF_FORMAT_1 = {"tokenizer": TOKENIZER, "task": "translation", "prefix": "", "search": {}}

PathLike = str | os.PathLike[str]
Weights = dict[str, "NDArray[Any]"]

_LARGEST_CONFIG = 10_000_000  # bytes
LARGEST_HEADER = 100_000_000  # of a safetensors file, as in the library
_CHECKSUM = re.compile(rb'"xxh3_64":"(.{16})"')
_BLANK_CHECKSUM = "0" * 16
_SCRATCH = re.compile(r"\..*\.dragoman-[0-9a-f]{8}\.tmp", re.DOTALL)
_PICKLES = {".bin", ".ckpt", ".pickle", ".pkl", ".pt", ".pth"}


@dataclass(frozen=True)
class ModelConfig:
    """What config.json says about a model."""

    model: ModelSettings
    langs: tuple[str, str] | None = None
    length_ratio: float = 2.0  # target tokens per source token that nearly all training pairs stay under
    training: dict[str, Any] = field(default_factory=dict)  # a record for people; translating ignores it
    task: Task = "translation"
    prefix: str = ""  # goes before each source of an imported model
    search: Rules = field(default_factory=Rules)
    lexicon: Lexicon | None = field(default=None, repr=False)  # in a file of its own. Only our training makes one


@contextmanager
def scratch_folder(beside: Path) -> Iterator[Path]:
    """A hidden folder in which to prepare the file or folder `beside`. It goes when the block ends.

    It is locked meanwhile. So one that is not locked was left by a killed process, and is cleared away here.
    """
    _clear_scratch(beside.parent)
    while True:
        folder = beside.with_name(f".{beside.name[:40]}.dragoman-{secrets.token_hex(4)}.tmp")
        try:
            folder.mkdir()
            with _locked(folder, wait=True):
                if folder.exists():  # or else another process cleared it before it was locked
                    yield folder
                    return
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _clear_scratch(parent: Path) -> None:
    with suppress(OSError):
        for name in filter(_SCRATCH.fullmatch, os.listdir(parent)):  # noqa: PTH208
            with _locked(parent / name, wait=False) as abandoned:
                if abandoned:
                    shutil.rmtree(parent / name, ignore_errors=True)


@contextmanager
def _locked(folder: Path, wait: bool) -> Iterator[bool]:
    """Whether the lock was had. The system lifts it when a process dies. (filelock is slow to import.)"""
    with ExitStack() as stack:
        held = False
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
                held = True
        yield held


def is_write_protected(path: PathLike) -> bool:
    """A rename would replace such a file all the same, and so would root."""
    try:
        mode = Path(path).stat().st_mode
    except OSError:
        return False
    return stat.S_ISREG(mode) and not (mode & 0o222 and os.access(path, os.W_OK))


def check_not_protected(path: PathLike) -> None:
    if is_write_protected(path):
        raise DragomanError(f"{path} is write-protected, so it is left alone. Make it writable, or write elsewhere.")


@contextmanager
def _replacing(path: PathLike, force: bool = False) -> Iterator[Path]:
    """Where to write the file that takes the place of `path` once the block has ended well, and not before."""
    if os.fspath(path).endswith(("/", os.sep)) or os.path.isdir(path):  # noqa: PTH112
        raise DragomanError(f"Cannot write {path}, which names a folder. Name a file.")
    if not force:
        check_not_protected(path)
    real = Path(os.path.realpath(path))  # a link goes on pointing at the file
    try:
        with scratch_folder(real) as scratch:
            written, ordinary = scratch / "written", scratch / "ordinary"
            ordinary.touch()  # safetensors makes its file for the owner alone
            if real.exists():
                scratch.chmod(0o700)  # the old file may be private
            yield written
            with written.open("r+b") as file:
                os.fsync(file.fileno())
            shutil.copymode(real if real.exists() else ordinary, written)
            written.replace(real)
    except OSError as error:
        raise _unwritable(path, error.strerror) from None


@contextmanager
def open_atomically(path: PathLike, force: bool = False) -> Iterator[BinaryIO]:
    """A file that appears only when it is whole. It takes `force` to replace a write-protected one."""
    with _replacing(path, force) as written, written.open("xb") as file:
        yield file


def write_atomically(path: PathLike, data: bytes) -> None:
    """After a crash or a full disk, `path` holds either all of `data` or what it held before."""
    with open_atomically(path) as file:
        file.write(data)


def write_arrays(path: Path, arrays: Weights, metadata: dict[str, str] | None = None) -> None:
    """As atomic as `write_atomically`, and with no copy of the arrays in memory.

    The checksum is in the file's own header, so that no reader and no crash can come between the two.
    """
    import numpy as np  # which translating does without, and so starts sooner
    import safetensors.numpy

    # safetensors writes an array's memory as it lies, whatever its strides.
    dense = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    with _replacing(path) as written:
        try:
            safetensors.numpy.save_file(dense, written, {**(metadata or {}), "xxh3_64": _BLANK_CHECKSUM})
        except safetensors.SafetensorError as error:
            raise _unwritable(path, str(error)) from None
        with written.open("r+b") as file:
            blank = _stated_checksum(file)
            assert blank
            checksum = _checksum(file, blank)
            file.seek(blank.start(1))
            file.write(checksum)


def is_intact(file: BinaryIO) -> bool:
    """Whether a safetensors file matches its checksum. One from an older release or another program has none."""
    stated = _stated_checksum(file)
    return stated is None or stated[1] == _checksum(file, stated)


def _stated_checksum(file: BinaryIO) -> re.Match[bytes] | None:
    file.seek(0)
    length = file.read(8)
    return _CHECKSUM.search(length + file.read(min(int.from_bytes(length, "little"), LARGEST_HEADER)))


def _checksum(file: BinaryIO, stated: re.Match[bytes]) -> bytes:
    """Of the whole file, with zeros for the checksum's own digits."""
    digest = xxhash.xxh3_64(stated.string[: stated.start(1)] + _BLANK_CHECKSUM.encode())
    file.seek(stated.end(1))
    while block := file.read(1 << 17):  # small enough to stay in the cache
        digest.update(block)
    return digest.hexdigest().encode()


def _unwritable(path: PathLike, reason: str | None) -> DragomanError:
    return DragomanError(f"Cannot write {path}: {reason}. Check the path, its permissions and the free space.")


def save_model(folder: PathLike, config: ModelConfig, tokenizer: Vocabulary, weights: Weights) -> None:
    """Write a model. The config goes last, so a folder that has one is whole."""
    folder = Path(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DragomanError(f"Cannot make the folder {folder}: {error.strerror}. Check the path.") from None
    record: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "architecture": config.model.architecture,
        "tokenizer": tokenizer_file(tokenizer),
        "tokenizer_sha256": hashlib.sha256(tokenizer.proto).hexdigest(),
        "lexicon_sha256": hashlib.sha256(config.lexicon.data).hexdigest() if config.lexicon else None,
        **dataclasses.asdict(config),
    }
    del record["model"]["architecture"], record["lexicon"]
    record = json.loads(json.dumps(record), parse_constant=lambda _: None)  # JSON has no NaN or infinity
    write_atomically(folder / tokenizer_file(tokenizer), tokenizer.proto)
    if config.lexicon:
        write_atomically(folder / LEXICON, config.lexicon.data)
    write_arrays(folder / WEIGHTS, weights)
    write_atomically(folder / CONFIG, json.dumps(record, indent=2).encode() + b"\n")


def tokenizer_file(tokenizer: Vocabulary) -> str:
    return IMPORTED_TOKENIZER if isinstance(tokenizer, ImportedVocabulary) else TOKENIZER


def parse_tokenizer(file: str, proto: bytes, prefix: str) -> Vocabulary:
    return read_imported(proto, prefix) if file == IMPORTED_TOKENIZER else Tokenizer(proto)


def read_config(folder: PathLike) -> ModelConfig:
    record = _read_record(Path(folder))
    model, langs, ratio = record.get("model"), record.get("langs"), record.get("length_ratio")
    training = record.get("training", {})
    # No default stands in for a setting: defaults may change, and the weights would not. So a new setting needs a
    # new FORMAT_VERSION, and the value that it had in the older ones.
    names = {setting.name for setting in dataclasses.fields(ModelSettings)} - {"architecture"}
    if not isinstance(model, dict):
        raise damaged(folder, f"{CONFIG} has no table of settings under 'model'")
    if missing := names - model.keys():
        raise damaged(folder, f"{CONFIG} lacks the setting {min(missing)}")
    if unknown := model.keys() - names:
        raise damaged(folder, f"{CONFIG} has the unknown setting {min(unknown)!r}")
    if langs is not None and not (isinstance(langs, list) and list(map(type, langs)) == [str, str]):
        raise damaged(folder, f"langs in {CONFIG} must be two language codes or null")
    if isinstance(ratio, bool) or not isinstance(ratio, int | float) or not 0 < ratio <= MAX_TOKENS:
        raise damaged(folder, f"length_ratio in {CONFIG} must be a number above 0 and up to {MAX_TOKENS}")
    if not isinstance(training, dict):
        raise damaged(folder, f"training in {CONFIG} must be a table")
    task, prefix, search = record.get("task"), record.get("prefix"), record.get("search")
    if task not in ("translation", "other"):
        raise damaged(folder, f"task in {CONFIG} must be translation or other")
    if record.get("tokenizer") not in (TOKENIZER, IMPORTED_TOKENIZER):
        raise damaged(folder, f"tokenizer in {CONFIG} must be {TOKENIZER} or {IMPORTED_TOKENIZER}")
    if not isinstance(prefix, str) or SURROGATE.search(prefix) or (prefix and record["tokenizer"] == TOKENIZER):
        raise damaged(folder, f"prefix in {CONFIG} must be text, and empty unless the model was imported")
    if not isinstance(search, dict) or not search.keys() <= vars(Rules()).keys():
        raise damaged(folder, f"search in {CONFIG} must be a table of {', '.join(vars(Rules()))}")
    try:
        settings, rules = ModelSettings(architecture=record["architecture"], **model), Rules(**search)
    except DragomanError as error:
        raise damaged(folder, f"{CONFIG} is wrong. {str(error).rstrip('.')}") from None
    if not all(token != EOS and token < settings.vocab_size for token in rules.opening + rules.banned):
        raise damaged(folder, f"search in {CONFIG} names a token that the model lacks, or EOS")
    if not all(token < settings.vocab_size for token in rules.penalized):
        raise damaged(folder, f"search in {CONFIG} names a token that the model lacks")
    languages, lexicon = (langs[0], langs[1]) if langs else None, _read_lexicon(Path(folder), record)
    return ModelConfig(settings, languages, float(ratio), training, task, prefix, rules, lexicon)


def _read_lexicon(folder: Path, record: dict[str, Any]) -> Lexicon | None:
    if (checksum := record.get("lexicon_sha256")) is None:
        return None
    if not (isinstance(checksum, str) and len(checksum) == 64):
        raise damaged(folder, f"lexicon_sha256 in {CONFIG} must be a checksum or null")
    if hashlib.sha256(data := read_part(folder, LEXICON)).hexdigest() != checksum:
        raise damaged(folder, f"{LEXICON} is not the lexicon that this model was trained with")
    return Lexicon(data)


def read_tokenizer(folder: PathLike) -> Vocabulary:
    config, record = read_config(folder), _read_record(Path(folder))
    file, size = record["tokenizer"], config.model.vocab_size
    proto = read_part(Path(folder), file)
    if hashlib.sha256(proto).hexdigest() != record.get("tokenizer_sha256"):
        raise damaged(folder, f"{file} is not the tokenizer that this model was trained with")
    tokenizer = parse_tokenizer(file, proto, config.prefix)
    if len(tokenizer) != size:
        raise damaged(folder, f"{file} has {len(tokenizer)} pieces, but vocab_size in {CONFIG} is {size}")
    return tokenizer


def damaged(folder: PathLike, fault: str) -> DragomanError:
    return DragomanError(f"The model in {folder} is damaged: {fault}. Copy the folder again, or train anew.")


def _read_record(folder: Path) -> dict[str, Any]:
    """config.json, once it is known to be in a format that this release reads."""
    try:
        record = json.loads(read_part(folder, CONFIG, _LARGEST_CONFIG))
    except (ValueError, RecursionError) as error:
        raise damaged(folder, f"{CONFIG} is not JSON ({error})") from None
    if not isinstance(record, dict) or "format_version" not in record:
        foreign = isinstance(record, dict) and "model_type" in record
        raise DragomanError(
            f"{folder} is not a Dragoman model: its {CONFIG} has no format_version. "
            + ("Convert it with `dragoman import`." if foreign else "Name a folder that `dragoman train` wrote.")
        )
    version, architecture = record["format_version"], record.get("architecture")
    if type(version) is not int or version < 1:
        raise damaged(folder, f"{CONFIG} has the unknown format_version {version!r:.40}")
    if version > FORMAT_VERSION:
        raise DragomanError(
            f"The model in {folder} has format_version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade Dragoman to a newer release."
        )
    if architecture not in list(ONLY_FOR):
        raise DragomanError(
            f"The model in {folder} has the architecture {architecture!r:.40}, which this release does not "
            "know. Upgrade Dragoman, or copy the folder again."
        )
    if version == 1 and isinstance(record.get("model"), dict):
        return _KEYS_OF_FORMAT_1 | record | {"model": _SETTINGS_OF_FORMAT_1 | record["model"]}
    return _upgraded_import(record) if version == 2 else record


def _upgraded_import(record: dict[str, Any]) -> dict[str, Any]:
    """What `import` records since format 3: a length ratio beside any max_length, and the language of a tag."""
    training, search, langs, prefix = (record.get(key) for key in ("training", "search", "langs", "prefix"))
    if not (isinstance(training, dict) and isinstance(search, dict) and isinstance(prefix, str)):
        return record
    is_uncapped = "imported_from" in training and record.get("length_ratio") == MAX_TOKENS
    if is_uncapped and record.get("task") == "translation" and search.get("min_tokens", 1) in range(11):
        record = record | {"length_ratio": 3.0}
    if (tagged := tagged_language(prefix)) and isinstance(langs, list) and list(map(type, langs)) == [str, str]:
        from dragoman.text.languages import language_of, language_tag

        stated = language_tag(langs[1])  # None for most groups, such as ROMANCE
        if stated in (None, "mul", language_of(tagged)):
            record = record | {"langs": [langs[0], tagged]}
    return record


def read_part(folder: Path, name: str, limit: int = -1) -> bytes:
    try:
        if not (folder / name).is_file():
            raise _missing(folder, name)
        with (folder / name).open("rb") as file:
            return file.read(limit)
    except OSError as error:
        raise DragomanError(f"Cannot read {folder / name}: {error.strerror}. Check the path.") from None


def _missing(folder: Path, name: str) -> DragomanError:
    advice = "Name a folder that `dragoman train` wrote."
    if not folder.exists():
        return DragomanError(f"There is no model folder {folder}. {advice} A hub's model needs `dragoman import`.")
    files = sorted(folder.iterdir()) if folder.is_dir() else [folder]
    pickles = [file for file in files if file.suffix.lower() in _PICKLES]
    if pickles and not (folder / WEIGHTS).exists():
        return DragomanError(
            f"{pickles[0]} looks like a pickled checkpoint. Dragoman never opens one, as it can run code, "
            f"and reads weights from {WEIGHTS} alone. {advice}"
        )
    if not folder.is_dir():
        return DragomanError(f"{folder} is a file, but a model is a folder, and comes before the text. {advice}")
    if name == CONFIG:
        return DragomanError(f"{folder} holds no model: it has no {CONFIG}. {advice}")
    return damaged(folder, f"{name} is missing")
