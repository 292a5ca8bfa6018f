"""The C++ passes its tests under the sanitizers, and gives a library that a C program can use."""

import platform
import shutil

import numpy as np
import pytest

from dragoman.audio.frames import Frames
from dragoman.config.search import SearchOptions
from dragoman.engines.engine import Source
from dragoman.engines.native_engine import NativeEngine
from dragoman.kernels import builds
from dragoman.storage.folder import read_config
from dragoman.text.tokenizer import EOS
from tests.support.engines import KERNELS
from tests.support.native_builds import ROOT, assert_build_passes, cmake, run

pytestmark = pytest.mark.slow

EMULATOR = platform.machine() == "x86_64" and shutil.which("qemu-x86_64")
needs_gcc = pytest.mark.skipif(not KERNELS or not shutil.which("g++"), reason="needs GCC on Linux")


@needs_gcc
def test_the_kernels_and_the_engine_pass_their_tests_under_the_sanitizers(tmp_path):
    libraries = (run("g++", f"-print-file-name={name}").stdout.strip() for name in ("libasan.so", "libstdc++.so"))
    variables = {"LD_PRELOAD": " ".join(libraries), "ASAN_OPTIONS": "detect_leaks=0"}
    tests = [f"kernels/test_{name}.py" for name in ("ops", "stack")]
    tests += [f"engines/test_{name}.py" for name in ("engines", "native_engine", "long_sources", "screening", "c_api")]
    # Each build takes minutes, and these have the width of another.
    alike = {"avx-vnni", "emulated-bf16"} if "avx512-bf16" in KERNELS else {"avx-vnni"}
    assert_build_passes(
        tmp_path, tests, variables, [name for name in KERNELS if name not in alike], DRAGOMAN_SANITIZE="ON"
    )


@pytest.fixture(scope="module")
def standalone(tmp_path_factory):
    """A folder in which CMake alone has built and installed the library."""
    prefix = tmp_path_factory.mktemp("standalone")
    absent = {f"CMAKE_DISABLE_FIND_PACKAGE_{package}": "ON" for package in ("Python", "nanobind")}
    cmake(prefix / "build", ["all", "install"], CMAKE_INSTALL_PREFIX=prefix, CMAKE_INSTALL_LIBDIR="lib", **absent)
    return prefix


def assert_example_agrees_with_python(*command):
    folder, source = ROOT / "tests/data/run-v2-t5", (19, 20, 8, EOS)
    lines = run(*command, folder, *source).stdout.splitlines()
    config = read_config(folder)
    engine, method = NativeEngine(folder, config.model, False, 1), SearchOptions().method(True, config.search)
    [[best]] = engine.search([Source(source, min(2 * len(source) + 10, config.search.max_tokens))], method)
    assert [int(line.split()[0]) for line in lines] == [*best.ids, EOS]
    # Without optimization the compiler fuses no multiplication with an addition, and so rounds a little differently.
    assert sum(float(line.split()[1]) for line in lines) == pytest.approx(best.log_probability, abs=0.1)


@needs_gcc
def test_the_library_exports_its_c_api_alone(standalone):
    assert (standalone / "include/dragoman.h").exists()
    symbols = run("nm", "--dynamic", "--defined-only", standalone / "lib/libdragoman.so").stdout.splitlines()
    assert {line.split()[-1].partition("_")[0] for line in symbols} == {"dragoman"}


@needs_gcc
def test_the_c_example_agrees_with_python(standalone):
    with builds.using(KERNELS[0]):
        assert_example_agrees_with_python(standalone / "build/dragoman-example")


@needs_gcc
def test_the_c_example_hears_speech(standalone, tmp_path):
    folder = ROOT / "tests/data/model-v2-speech"
    config, values = read_config(folder), np.random.default_rng(0).random((20, 160)).astype(np.float16)
    values.astype(np.float32).tofile(tmp_path / "frames")
    lines = run(standalone / "build/dragoman-example", folder, tmp_path / "frames").stdout.splitlines()
    engine, method = NativeEngine(folder, config.model, False, 1), SearchOptions().method(True, config.search)
    [[best]] = engine.search([Source(Frames(values.tobytes()), 50)], method)
    assert [int(line.split()[0]) for line in lines] == [*best.ids, EOS]


@needs_gcc
@pytest.mark.skipif(not EMULATOR, reason="needs qemu on x86-64")
@pytest.mark.parametrize(("processor", "isa"), [("Nehalem", "portable"), ("Haswell", "avx2")])
def test_an_older_processor_meets_no_instruction_of_a_newer_backend(standalone, processor, isa):
    """The backends share the standard library's templates, of which the linker keeps one copy."""
    with builds.using(isa if isa in KERNELS else KERNELS[0]):
        assert_example_agrees_with_python(EMULATOR, "-cpu", processor, standalone / "build/dragoman-example")
