"""From a model folder or file to an engine that is ready to run."""

import math
import random
import struct
from bisect import bisect_left
from collections.abc import Callable, Container, Sequence
from typing import TYPE_CHECKING, Any

from dragoman import edits
from dragoman.audio.frames import Frames
from dragoman.config.settings import ModelSettings
from dragoman.config.validation import one_of
from dragoman.engines.engine import Engine
from dragoman.engines.native_engine import NativeEngine, unsupported_reason
from dragoman.errors import DragomanError
from dragoman.kernels.threads import thread_count
from dragoman.storage.folder import OUTPUT_MASK, PathLike, read_config
from dragoman.storage.weights import has_fingerprint, read_weights

if TYPE_CHECKING:
    from dragoman.engines.torch_engine import TorchEngine
    from dragoman.nn.models import Build

_EDITED = "dragoman.nn has been edited, and the C++ cannot run the edit"
_PROBES = ((140, 40), (40, 3), (9, 9), (5, 2), (3, 1), (1, 1))  # lengths of the pairs on which engines must agree


class _SortedTokens:
    """A set of them would take a hundred bytes a token."""

    def __init__(self, tokens: Sequence[int]) -> None:
        self._tokens = tokens

    def __contains__(self, token: Any) -> bool:
        place = bisect_left(self._tokens, token)
        return place < len(self._tokens) and bool(self._tokens[place] == token)


def load_engine(
    folder: PathLike,
    settings: ModelSettings,
    threads: int | None,
    device: str,
    engine: str,
    precision: str | None,
    warn: Callable[[str], None] = lambda message: None,
    build: "Build | None" = None,
) -> tuple[Engine, Container[int]]:
    """The engine, and the tokens that the model may write. A choice that cannot be met is refused, never replaced."""
    engine = one_of("--engine", engine, "auto", "native", "torch")
    precision = None if precision is None else one_of("--precision", precision, "int8", "float32")
    check_build(folder, build)
    loaded = None
    if engine != "torch":
        if build is not None:
            reason: str | None = "it cannot run a custom model"
        elif str(device).strip().lower() != "cpu":
            reason = f"it runs on the CPU, not on {device}"
        elif not (reason := unsupported_reason(settings)) and _may_be_edited(folder):
            loaded = load_torch_engine(folder, settings, threads, device)
            reason = None if _native_agrees(folder, settings, loaded) else _EDITED
        if not reason:
            native = NativeEngine(folder, settings, precision == "float32", thread_count(threads))
            return native, _SortedTokens(native.output_tokens)
        if engine == "native" or precision == "int8":
            asked = "--engine native" if engine == "native" else "--precision int8"
            raise DragomanError(f"The native engine cannot serve: {reason}.", f"Leave out {asked}.")
        if reason == _EDITED:
            warn("The model's code has been edited, so the plain path is in use: the torch engine, which is slower.")
    if precision == "int8":
        raise DragomanError("The torch engine computes in float32.", "Leave out --precision int8, or --engine torch.")
    loaded = loaded or load_torch_engine(folder, settings, threads, device, build)
    return loaded, _SortedTokens(loaded.model.get_buffer(OUTPUT_MASK).nonzero()[:, 0].tolist())


def load_torch_engine(
    folder: PathLike, settings: ModelSettings, threads: int | None, device: str, build: "Build | None" = None
) -> "TorchEngine":
    check_build(folder, build)
    weights = read_weights(folder)  # PyTorch is slow to import, so the checks come first
    from dragoman.engines.torch_engine import TorchEngine
    from dragoman.engines.torch_weights import restore_model
    from dragoman.kernels.devices import find_device, use_threads
    from dragoman.storage.shortlist import read_shortlist

    shortlist = read_shortlist(folder, weights, settings.vocab_size)
    where = find_device(device)
    use_threads(threads)
    return TorchEngine(restore_model(folder, settings, weights, build).to(where).eval(), shortlist)


def check_build(folder: PathLike, build: "Build | None") -> None:
    if build is None and read_config(folder).custom:
        raise DragomanError(
            f"The model in {folder} is a custom one: a function of its maker's built it, and no code is ever stored.",
            "Open it from Python, as dragoman.load(DIR, model=build). `evaluate` and `inspect` take what that returns.",
        )


def is_edited(folder: PathLike, settings: ModelSettings, loaded: "TorchEngine") -> bool:
    """Whether the model computes something else than the released code would, as far as the native engine can tell."""
    return not unsupported_reason(settings) and _may_be_edited(folder) and not _native_agrees(folder, settings, loaded)


def _may_be_edited(folder: PathLike) -> bool:
    return bool(edits.edited_names()) or has_fingerprint(folder)


def _native_agrees(folder: PathLike, settings: ModelSettings, loaded: "TorchEngine") -> bool:
    if edits.changes_forward_pass():  # perhaps only on inputs that no comparison would try
        return False
    try:
        native = NativeEngine(folder, settings, fp32=True, threads=1)
    except DragomanError:  # the file is sound, since it has been read, so it holds other arrays than ours
        return False
    draw = random.Random(0)

    def tokens(length: int) -> tuple[int, ...]:
        return tuple(draw.choices(native.output_tokens or [0], k=min(length, settings.max_positions)))

    def frames(length: int) -> Frames:
        width = settings.frames_a_position * settings.mel_bands
        count = width * (settings.longest_source if settings.pad_source else min(length, settings.longest_source))
        return Frames(struct.pack(f"{count}e", *(draw.random() for _ in range(count))), width)

    probes = _PROBES[:1] if settings.pad_source else _PROBES  # each is then a whole window
    sources = [frames(length) if settings.sample_rate else tokens(length) for length, _ in probes]
    targets = [tokens(length) for _, length in probes]
    scores = zip(native.score(sources, targets), loaded.score(sources, targets), strict=True)
    return all(math.isclose(ours, theirs, rel_tol=1e-4, abs_tol=1e-4) for ours, theirs in scores)
