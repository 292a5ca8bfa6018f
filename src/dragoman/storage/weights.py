"""A model's weights file, checked and read as arrays. The native engine needs only the checksum verified."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dragoman.errors import DragomanError
from dragoman.storage.arrays import TYPES, Kind, is_intact, read_header
from dragoman.storage.folder import (
    CONFIG,
    FINGERPRINT,
    WEIGHTS,
    ModelConfig,
    PathLike,
    Weights,
    damaged,
    open_file,
    read_config,
)
from dragoman.storage.model_file import is_model_file, read_entries, verify_checksum

if TYPE_CHECKING:
    from numpy.typing import NDArray


def read_weights(folder: PathLike) -> Weights:
    """The arrays, all finite. Those of a model file are dequantized."""
    if is_model_file(folder):
        return _read_model_file(Path(folder))
    config = read_config(folder)
    with verifying_checksum(folder):
        with _opened(folder) as (file, kinds):
            _check_header(folder, config, kinds)
            weights = {name: file.get_tensor(name) for name in kinds}
        for name, array in weights.items():
            check_finite(folder, name, array)
    return weights


def check_finite(folder: PathLike, name: str, values: "NDArray[Any]") -> None:
    import numpy as np  # which the native engine does without, and so starts sooner

    if not np.isfinite(values).all():
        raise damaged(folder, f"{name!r} in {WEIGHTS} holds NaN or infinity")


def read_checked_kinds(folder: PathLike) -> dict[str, Kind]:
    """`read_kinds`, with the checks that `read_weights` makes of the header."""
    _check_header(folder, read_config(folder), kinds := read_kinds(folder))
    return kinds


def read_kinds(folder: PathLike) -> dict[str, Kind]:
    """The type and shape of each array, from the header alone. Of a model file, as they are once dequantized."""
    if is_model_file(folder):
        with open_file(Path(folder), WEIGHTS) as file:
            stored = {name: entry.kind for name, entry in read_entries(Path(folder), file).items()}
        kinds = {name: kind for name, kind in sorted(stored.items()) if ":" not in name and kind.dtype != "uint8"}
        for name in kinds:
            if (rows := stored.get(f"{name}:rows")) and (columns := stored.get(f"{name}:columns")):
                kinds[name] = Kind("float32", rows.shape + columns.shape)
        return kinds
    with open_file(Path(folder), WEIGHTS), _opened(folder) as (_, kinds):
        return kinds


def check_arrays(folder: PathLike, wanted: Mapping[str, Kind], found: Mapping[str, Kind]) -> None:
    for name in [*wanted, *found]:
        if wanted.get(name) != found.get(name):
            raise damaged(
                folder,
                f"{name!r} in {WEIGHTS} is {found.get(name, 'missing')}, "
                f"where {CONFIG} calls for {wanted.get(name, 'no such array')}",
            )


@contextmanager
def verifying_checksum(folder: PathLike) -> Iterator[None]:
    """Verifies the weights file in a thread while the block reads it. A fault that the block finds goes first.

    The native engine verifies a model file itself.
    """
    if is_model_file(folder):
        yield
        return
    intact = threading.Event()

    def verify() -> None:
        with suppress(OSError, ValueError):  # a fault of the disk, or Ctrl-C has closed the file
            if is_intact(file):
                intact.set()

    with open_file(Path(folder), WEIGHTS) as file:
        thread = threading.Thread(target=verify)
        thread.start()
        try:
            yield
        finally:
            thread.join()
    if not intact.is_set():
        raise damaged(folder, f"{WEIGHTS} does not match its checksum")


def has_fingerprint(folder: PathLike) -> bool:
    """Whether edited code trained the model, without importing NumPy. A fault is left for loading to explain."""
    with suppress(DragomanError), open_file(Path(folder), WEIGHTS) as file:
        return f'"{FINGERPRINT}"'.encode() in read_header(file)
    return False


def _read_model_file(path: Path) -> Weights:
    import numpy as np

    from dragoman.storage.quantization import dequantize

    weights, kinds = {}, read_checked_kinds(path)
    with open_file(path, WEIGHTS) as file, np.errstate(all="ignore"):
        entries = read_entries(path, file)
        verify_checksum(path, file)
        parts = defaultdict[str, list[str]](list)
        for part in entries:
            parts[part.partition(":")[0]].append(part)
        for name in kinds:
            try:
                arrays = {
                    part: np.frombuffer(entry.read(file), entry.kind.dtype).reshape(entry.kind.shape)
                    for part, entry in ((part, entries[part]) for part in parts[name])
                }
                weights[name] = dequantize(name, arrays) if len(arrays) > 1 else arrays[name].copy()
            except (ValueError, LookupError):
                raise damaged(path, f"the arrays of {name!r} do not fit each other") from None
            check_finite(path, name, weights[name])
    return weights


@contextmanager
def _opened(folder: PathLike) -> Iterator[tuple[Any, dict[str, Kind]]]:
    import safetensors

    try:
        with safetensors.safe_open(Path(folder, WEIGHTS), "numpy") as file:
            yield file, {name: _kind(file.get_slice(name)) for name in sorted(file.keys())}
    except (safetensors.SafetensorError, ValueError):  # the second for a shape that NumPy cannot hold
        raise damaged(folder, f"{WEIGHTS} is cut short or is not a safetensors file") from None


def _check_header(folder: PathLike, config: ModelConfig, kinds: Mapping[str, Kind]) -> None:
    """The right types, and enough numbers that building the model costs no more than reading them."""
    allowed = {"float32", "bool", "int64"} if config.custom else {"float32", "bool"}  # a user's buffer may be a count
    for name, kind in sorted(kinds.items()):
        if kind.dtype not in allowed and not name.startswith("shortlist."):  # whose own reader checks it
            raise damaged(folder, f"{name!r} in {WEIGHTS} holds {kind.dtype} numbers, not float32")
    model = config.model
    layers = model.encoder_layers + model.decoder_layers
    d_ff = model.d_ff if model.architecture == "transformer" else 0
    fewest = model.d_model * (model.vocab_size + layers * (4 * model.attention_width + 2 * d_ff))
    if not config.custom and sum(prod(kind.shape) for kind in kinds.values()) < fewest:
        raise damaged(folder, f"{CONFIG} describes a larger model than {WEIGHTS} holds")


def _kind(entry: Any) -> Kind:
    return Kind(TYPES.get(entry.get_dtype(), entry.get_dtype()), tuple(entry.get_shape()))
