"""Mapped weights, and arrays that are written in blocks: both agree with the safetensors library."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from dragoman import DragomanError
from dragoman.storage.arrays import Blocks, is_intact, write_arrays
from dragoman.storage.folder import WEIGHTS
from dragoman.storage.mapped import MappedWeights
from dragoman.storage.weights import read_weights

TABLE = "source_embedding.weight"
ANY_ARRAY = arrays.arrays(
    st.sampled_from(["?", "i1", "u1", "u2", "i4", "i8", "f2", "f4"]), arrays.array_shapes(min_dims=0, min_side=0)
)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "data" / "run-v4-anchored", tmp_path / "model")


@settings(max_examples=40)
@given(st.dictionaries(st.text('aŋ "', min_size=1), ANY_ARRAY, max_size=4))
def test_the_library_reads_what_is_streamed(tmp_path_factory, given_arrays):
    path, table = tmp_path_factory.mktemp("arrays") / "file", np.arange(35, dtype=np.float32).reshape(5, 7).T
    in_blocks = Blocks(table.dtype, table.shape, lambda: np.array_split(table, 3))
    write_arrays(path, {**given_arrays, "table": in_blocks}, {"note": '"xxh3_64":"0123456789abcdef"'})
    found = safetensors.numpy.load_file(path)
    assert found.keys() == {*given_arrays, "table"}
    for name, array in {**given_arrays, "table": table}.items():
        np.testing.assert_array_equal(found[name], array, strict=True)
    with path.open("rb") as file:
        assert is_intact(file)


def test_mapped_weights_are_the_files_and_a_grown_table_keeps_what_is_written(folder):
    wanted, mapped = read_weights(folder), MappedWeights(folder)
    np.testing.assert_equal(mapped.arrays, wanted)
    mapped.grow(TABLE, len(wanted[TABLE]) + 2)[[0, -1]] = 7
    mapped.release()
    np.testing.assert_equal(mapped.arrays[TABLE][1:-2], wanted[TABLE][1:])
    assert mapped.arrays[TABLE][[0, -2, -1]].mean(1).tolist() == [7, 0, 7]
    np.testing.assert_equal(read_weights(folder), wanted)


def test_the_checksum_follows_the_values_and_a_damaged_file_is_refused(folder):
    weights, checksum = read_weights(folder), MappedWeights(folder).checksum
    safetensors.numpy.save_file(weights, folder / WEIGHTS, {"written": "by another program"})
    assert MappedWeights(folder).checksum == checksum
    weights[TABLE][-1, -1] = np.inf
    write_arrays(folder / WEIGHTS, weights)
    with pytest.raises(DragomanError, match="NaN or infinity"):
        MappedWeights(folder)
    (folder / WEIGHTS).write_bytes((folder / WEIGHTS).read_bytes()[:-5])
    with pytest.raises(DragomanError, match="cut short"):
        MappedWeights(folder)
