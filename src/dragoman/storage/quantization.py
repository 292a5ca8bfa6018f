"""Int8 quantization of a model file's matrices. docs/model-folder.md has the layout.

It gives the very bytes that the native engine makes of a folder's float32 (csrc/engine/backend/linear.cpp and
model.cpp), in the order in which that engine reads them. So a file translates as its folder does, and is used in place.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dragoman.config.settings import ModelSettings
from dragoman.storage.arrays import Kind
from dragoman.storage.folder import OUTPUT_MASK, Weights

Floats = NDArray[np.float32]
Places = NDArray[np.int32]

_PANEL, _WORD = 16, 4  # rows, and weights of a row, that lie together
_ROW_STEP, _COLUMN_STEP = 64, 8  # to multiples of which a matrix is padded
_BLOCK = 1 << 17  # weights at a time
_CALIBRATION_ROWS = 1024
_OUTPUT_TABLES = ("generator.weight", "target_embedding.weight", "source_embedding.weight")  # the first that is stored


@dataclass(frozen=True)
class Layout:
    """Where each row and each column of a matrix lies, among `height` rows of `width`."""

    rows: Places
    columns: Places
    height: int
    width: int
    means: Floats | None = None  # with `spreads`, by which the output layer's columns are standardized
    spreads: Floats | None = None

    def kinds(self, name: str) -> dict[str, Kind]:
        return {
            name: Kind("int8", (self.height // _PANEL, self.width // _WORD, _PANEL, _WORD)),
            f"{name}:scales": Kind("float32", (self.height,)),
            **{part: Kind(str(array.dtype), array.shape) for part, array in self.arrays(name).items()},
        }

    def arrays(self, name: str) -> Weights:
        parts = {"rows": self.rows, "columns": self.columns, "means": self.means, "spreads": self.spreads}
        return {f"{name}:{part}": array for part, array in parts.items() if array is not None}


def plan_layouts(weights: Weights, settings: ModelSettings, release: Callable[[], None]) -> dict[str, Layout]:
    """Of the linear layers and embeddings. Tables of positions are added, not multiplied, and stay in float32."""
    output_table = next(name for name in _OUTPUT_TABLES if name in weights)
    layouts = {}
    for name, matrix in weights.items():
        if matrix.ndim != 2 or name.endswith((".table.weight", ".score.weight")):
            continue
        (rows, height), (columns, width) = ((np.arange(size, dtype=np.int32), size) for size in matrix.shape)
        means = spreads = None
        if name == output_table:
            allowed = weights[OUTPUT_MASK]
            rows[np.argsort(~allowed, kind="stable")] = rows.copy()
            means, spreads = _calibrate(matrix, np.flatnonzero(allowed), release)
        elif name.endswith(("_attention.query.weight", "_attention.key.weight", "_attention.value.weight")):
            rows, height = _interleave_heads(height, settings.heads)
        elif name.endswith("_attention.output.weight"):
            columns, width = _interleave_heads(width, settings.heads)
        layouts[name] = Layout(
            rows, columns, _round_up(height, _ROW_STEP), _round_up(width, _COLUMN_STEP), means, spreads
        )
    return layouts


def quantize(name: str, matrix: Floats, layout: Layout) -> Iterator[tuple[str, NDArray[Any]]]:
    """The arrays of `layout.kinds`, a few panels at a time."""
    yield from layout.arrays(name).items()
    originals = np.full(layout.height, -1)
    originals[layout.rows] = np.arange(len(matrix))
    step = _round_up(_BLOCK // layout.width + 1, _PANEL)
    for start in range(0, layout.height, step):
        rows = originals[start : start + step]
        values = matrix[rows.clip(0)]
        if layout.means is not None and layout.spreads is not None:
            values = (values - layout.means) / layout.spreads
        block = np.zeros((len(rows), layout.width), np.float32)
        block[:, slice(len(layout.columns)) if _is_in_order(layout.columns) else layout.columns] = values
        block[rows < 0] = 0
        scales = _max_partial_sums(block) / np.float32(126)
        rounded = np.rint(block * (1 / scales).astype(np.float64)[:, None]).astype(np.int8)
        yield name, rounded.view(np.int32).reshape(-1, _PANEL, layout.width // _WORD).swapaxes(1, 2).copy()
        yield f"{name}:scales", scales


def dequantize(name: str, arrays: Mapping[str, NDArray[Any]]) -> Floats:
    """A ValueError or a LookupError tells that the arrays do not fit each other."""
    panels, rows, columns = (arrays[name + part] for part in ("", ":rows", ":columns"))
    height, width = panels.shape[0] * _PANEL, panels.shape[1] * _WORD
    standardized = [arrays[name + part] for part in (":means", ":spreads") if f"{name}:means" in arrays]
    layout = Layout(rows, columns, _round_up(height, _ROW_STEP), _round_up(width, _COLUMN_STEP), *standardized)
    if (
        layout.kinds(name) != {part: Kind(str(array.dtype), array.shape) for part, array in arrays.items()}
        or any(each.dtype != np.int32 or each.ndim != 1 or (each < 0).any() for each in (rows, columns))
        or any(each.dtype != np.float32 or each.shape != columns.shape for each in standardized)
        or len(rows) > height
        or len(columns) > width
    ):
        raise ValueError(name)
    stored = panels.view(np.int32)[..., 0].swapaxes(1, 2).reshape(height, -1).view(np.int8)
    matrix = stored[rows].take(columns, axis=1) * arrays[f"{name}:scales"][rows, None]
    if standardized:
        matrix *= layout.spreads
        matrix += layout.means
    return matrix


def _max_partial_sums(block: Floats) -> Floats:
    """Without VNNI, x86 adds four products in 16 bits: of every eight, numbers 0, 1, 4 and 5, and so the others.

    So no sum of some of those weights may pass 128, of which rounding them may take 2.
    """
    a, b, c, d = (block.reshape(len(block), -1, 2, 2, 2)[:, :, i, :, j] for i in (0, 1) for j in (0, 1))
    doubled = (abs(a) + abs(b)) + (abs(c) + abs(d)) + abs((a + b) + (c + d))
    return np.maximum(doubled.max(axis=(1, 2)), np.float32(1e-30)) / 2


def _interleave_heads(width: int, heads: int) -> tuple[Places, int]:
    """Up to eight heads lie side by side, as in the lanes of the engine's vectors. Also returns the padded width."""
    size, per_group = width // heads, math.gcd(heads, 8)
    head, feature = np.divmod(np.arange(width, dtype=np.int32), size)
    group = _round_up(size * per_group, _ROW_STEP)
    return head // per_group * group + feature * per_group + head % per_group, heads // per_group * group


def _calibrate(table: Floats, outputs: NDArray[Any], release: Callable[[], None]) -> tuple[Floats, Floats]:
    """Each feature's mean and spread over the tokens that may be written, but not far below that over all tokens."""

    def sample(tokens: NDArray[Any]) -> Floats:
        count, rows = min(len(tokens), _CALIBRATION_ROWS), []
        for some in np.array_split(tokens[np.arange(count) * len(tokens) // count], 32):
            rows.append(table[some])
            release()  # each row brings many pages of a mapped table with it
        return np.concatenate(rows)

    if len(outputs) < 2:
        return np.zeros(table.shape[1], np.float32), np.ones(table.shape[1], np.float32)
    written, every = sample(outputs), sample(np.arange(len(table)))
    means = written.mean(axis=0, dtype=np.float64).astype(np.float32)
    own, of_all = (np.square(rows - means, dtype=np.float64).mean(axis=0) for rows in (written, every))
    deviations = np.sqrt(np.maximum(own, of_all / 16))
    return means, np.maximum(deviations, 1e-3 * (deviations.sum() + 1e-20) / len(means)).astype(np.float32)


def _is_in_order(places: Places) -> bool:
    return bool((places == np.arange(len(places))).all())


def _round_up(size: int, step: int) -> int:
    return -(-size // step) * step
