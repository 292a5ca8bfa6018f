"""Writers of Marian's files, for models that stand in for the published ones."""

import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import yaml

FIREFOX_OPTIONS = {
    "version": "v1.9.56",
    "type": "transformer",
    "dec-cell": "ssru",
    "transformer-decoder-autoreg": "rnn",
    "transformer-ffn-activation": "relu",
    "transformer-ffn-depth": 2,
    "transformer-preprocess": "",
    "transformer-postprocess": "dan",
    "transformer-postprocess-emb": "d",
    "tied-embeddings-all": True,
}
_TYPES = {"int8": 0x101, "float16": 0x402, "float32": 0x404}
_BERGAMOT_INT8 = 0x4101


def with_options(arrays: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    return {**arrays, "special:model.yml": np.frombuffer(yaml.safe_dump(dict(options)).encode() + b"\0", np.int8)}


def write_bin(path: Path, arrays: Mapping[str, Any], int8: bool = False) -> Path:
    """With `int8`, as Bergamot's converter does: each matrix but the embeddings is transposed, under its old shape."""
    items = []
    for name, array in arrays.items():
        kind, blob = _TYPES[array.dtype.name], array.tobytes()
        if int8 and "_QuantMultA" not in name and (name.endswith("Wemb") or "_W" in name[-3:]):
            multiplier = np.float32(127 / np.abs(array).max())
            values = np.round((array if name.endswith("Wemb") else array.T) * multiplier).astype(np.int8)
            kind, blob = _BERGAMOT_INT8, values.tobytes() + multiplier.tobytes()
        items.append((name.encode() + b"\0", kind, array.shape, blob + bytes(-len(blob) % 256)))
    head = struct.pack("<2Q", 1, len(items))
    head += b"".join(struct.pack("<4Q", len(name), kind, len(shape), len(blob)) for name, kind, shape, blob in items)
    head += b"".join(name for name, *_ in items) + b"".join(np.int32(shape).tobytes() for _, _, shape, _ in items)
    padding = 256 - (len(head) + 8) % 256
    path.write_bytes(head + struct.pack("<Q", padding) + bytes(padding) + b"".join(blob for *_, blob in items))
    return path
