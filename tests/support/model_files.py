"""Model files that are changed on purpose, with a checksum to match."""

import safetensors.numpy
import xxhash

from dragoman.storage.arrays import Kind
from dragoman.storage.model_file import write_model_file


def resealed(data):
    return data[:34] + xxhash.xxh64_hexdigest(data[50:]).encode() + data[50:]


def rewritten(path, folder, changes):
    """A copy with other arrays. None takes one away."""
    arrays = {name: array for name, array in (safetensors.numpy.load_file(path) | changes).items() if array is not None}
    kinds = {name: Kind(str(array.dtype), array.shape) for name, array in arrays.items()}
    write_model_file(copy := folder / "changed.dragoman", kinds, arrays.items())
    return copy
