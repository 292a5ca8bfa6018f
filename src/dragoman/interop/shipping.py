"""`export --to dragoman`: a model as one int8 file, checked against its folder. PyTorch is needed only to run them."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from dragoman.audio.frames import Frames
from dragoman.config.search import Greedy
from dragoman.config.settings import ModelSettings
from dragoman.engines.engine import Source
from dragoman.engines.loading import load_engine
from dragoman.engines.native_engine import NativeEngine
from dragoman.errors import DragomanError
from dragoman.sources import Input
from dragoman.storage.arrays import Kind
from dragoman.storage.folder import ModelConfig, Weights, model_files
from dragoman.storage.mapped import MappedWeights
from dragoman.storage.model_file import SUFFIX, is_model_file, write_model_file
from dragoman.storage.provenance import public_record
from dragoman.storage.quantization import plan_layouts, quantize
from dragoman.storage.weights import has_fingerprint
from dragoman.text.imported import MarianTokenizer
from dragoman.text.tokenizer import EOS, Tokenizer

_MADE_UP_INPUTS, _MADE_UP_CAP, _REAL_CAP = 24, 12, 256  # the caps are of tokens written
_MAX_DRIFT = 0.25  # of a token's log-probability, on average. Rounding to int8 gives a few hundredths


def check_shippable(model: Path, out: Path) -> None:
    if out.suffix.lower() != SUFFIX:
        raise DragomanError(f"A model file's name ends in {SUFFIX}.", f"Give --out {out}{SUFFIX}.")
    if is_model_file(model):
        raise DragomanError(
            f"{model} is a model file already, and its weights would be rounded twice.",
            "Copy it, or export the folder that it came from.",
        )
    if has_fingerprint(model):
        raise DragomanError(
            f"The model in {model} was trained with edits to dragoman.nn, which it knows again by its exact weights.",
            "Hand on the folder, with the edits.",
        )


def real_inputs(config: ModelConfig, tokenizer: Tokenizer, lines: Sequence[str], file: Path) -> list[Input]:
    """Those of the lines that are neither blank nor too long. For speech, they name recordings."""
    if config.multilingual and not config.langs:
        raise DragomanError("This model has many languages, and --check needs a direction.", "Add --langs SRC TGT.")
    kind = config.source_kind
    sources = [source for source in kind.from_lines(lines, file.parent, str(file)) if source.strip()]
    return list(filter(None, kind.encode(sources, tokenizer, config.model.longest_source)))


def write_checked(
    folder: Path,
    config: ModelConfig,
    tokenizer: Tokenizer,
    path: Path,
    inputs: Sequence[Input] | None,
    threads: int | None,
) -> tuple[str, int, int]:
    """Returns the engine that `translate` would use, its number of greedy outputs, and how many stay the same.

    The native engine rounds a folder's weights as the file has them. The torch engine does not, so there some differ.
    """
    cap = min(_MADE_UP_CAP if inputs is None else _REAL_CAP, config.model.max_positions - 1)
    inputs, opening = inputs or _made_up_inputs(config.model), config.source_kind.opening
    sources, method = [Source(each, cap, prefix=opening) for each in inputs], Greedy(generation=config.search)

    engine, _ = load_engine(folder, config.model, threads, "cpu", "auto", None)
    wanted = [(*outputs[0].ids, EOS) for outputs in engine.search(sources, method)]
    before = engine.score(inputs, wanted)
    del engine  # so that one model is in memory at a time
    _write(folder, config, tokenizer, path)
    engine, _ = load_engine(path, config.model, threads, "cpu", "auto", None)
    found = [(*outputs[0].ids, EOS) for outputs in engine.search(sources, method)]
    scores = zip(before, engine.score(inputs, wanted), wanted, strict=True)

    drift = fmean(0 if old == new else abs(old - new) / len(ids) for old, new, ids in scores)
    if not drift <= _MAX_DRIFT:
        raise DragomanError(
            f"In int8 the model's log-probabilities move by {drift:.2g} a token, so nothing was saved.",
            "Hand on its folder, which is in float32.",
        )
    name = "Dragoman's native engine" if isinstance(engine, NativeEngine) else "Dragoman's torch engine"
    return name, len(wanted), sum(ours == theirs for ours, theirs in zip(found, wanted, strict=True))


def _write(folder: Path, config: ModelConfig, tokenizer: Tokenizer, path: Path) -> None:
    """Only a few rows of the weights are ever in memory."""
    weights = MappedWeights(folder)
    if isinstance(tokenizer, MarianTokenizer):
        tokenizer = tokenizer.without_origins()
    files = model_files(replace(config, training=public_record(config.training)), tokenizer)
    arrays: Weights = weights.arrays | {name: np.frombuffer(data, np.uint8) for name, data in files.items()}
    layouts = plan_layouts(weights.arrays, config.model, weights.release)
    kinds: dict[str, Kind] = {}
    for name, array in arrays.items():
        kinds |= layouts[name].kinds(name) if name in layouts else {name: Kind(str(array.dtype), array.shape)}

    def parts() -> Iterator[tuple[str, Any]]:
        for name, array in arrays.items():
            yield from quantize(name, array, layouts[name]) if name in layouts else [(name, array)]

    def released(part: tuple[str, Any]) -> tuple[str, Any]:
        weights.release()
        return part

    write_model_file(path, kinds, map(released, parts()))


def _made_up_inputs(settings: ModelSettings) -> list[Input]:
    """Random tokens or, for a model that hears speech, noise."""
    draw = random.Random(0)
    lengths = [draw.randint(1, min(12, settings.longest_source - 1)) for _ in range(_MADE_UP_INPUTS)]
    if not settings.sample_rate:
        return [(*draw.choices(range(EOS + 1, settings.vocab_size), k=length), EOS) for length in lengths]
    noise, width = np.random.default_rng(0), settings.frames_a_position * settings.mel_bands
    return [Frames(noise.uniform(-1, 1, (length, width)).astype(np.float16).tobytes(), width) for length in lengths]
