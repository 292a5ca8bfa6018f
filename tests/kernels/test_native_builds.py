"""The C++ passes its tests under the sanitizers, compiles for ARM, and gives a library that a C program can use."""

import os
import platform
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import nanobind
import numpy as np
import pytest

from dragoman.audio.frames import Frames
from dragoman.config.search import SearchOptions
from dragoman.engines.engine import Source
from dragoman.engines.native_engine import NativeEngine
from dragoman.kernels import builds
from dragoman.storage.folder import read_config
from dragoman.text.tokenizer import EOS

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
ARM_COMPILER = shutil.which("aarch64-linux-gnu-g++")
EMULATOR = platform.machine() == "x86_64" and shutil.which("qemu-x86_64")
KERNELS = [path for path in builds.paths() if path != builds.PYTORCH]
WITH_PYTHON = {"DRAGOMAN_PYTHON": "ON", "Python_EXECUTABLE": sys.executable, "nanobind_DIR": nanobind.cmake_dir()}
needs_gcc = pytest.mark.skipif(not KERNELS or not shutil.which("g++"), reason="needs GCC on Linux")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def cmake(build, targets, **options):
    """Without optimization and with little debugging information, since both take long."""
    options = {"CMAKE_CXX_COMPILER": "g++", "CMAKE_BUILD_TYPE": "Debug", "CMAKE_CXX_FLAGS_DEBUG": "-g1"} | options
    run("cmake", "-G", "Ninja", "-S", ROOT, "-B", build, *(f"-D{name}={value}" for name, value in options.items()))
    run("cmake", "--build", build, "--target", *targets)


@needs_gcc
def test_the_kernels_and_the_engine_pass_their_tests_under_the_sanitizers(tmp_path):
    package = tmp_path / "dragoman"
    shutil.copytree(ROOT / "src/dragoman", package, ignore=shutil.ignore_patterns("*.so"))
    modules = [f"_{name.replace('-', '_')}" for name in ("engine", *KERNELS)]
    options = {"DRAGOMAN_SANITIZE": "ON", "CMAKE_LIBRARY_OUTPUT_DIRECTORY": package / "kernels"}
    cmake(tmp_path / "build", modules, **WITH_PYTHON, **options)

    variables = os.environ | {
        "LD_PRELOAD": " ".join(run("g++", f"-print-file-name={name}") for name in ("libasan.so", "libstdc++.so")),
        "ASAN_OPTIONS": "detect_leaks=0",
        "PYTHONPATH": f"{tmp_path}:{sysconfig.get_path('purelib')}",
    }
    python = (sys.executable, "-S")  # without the hook of an editable install, which would find the usual build
    where = run(*python, "-c", "from dragoman.kernels import builds; print(builds.kernels().__file__)", env=variables)
    assert Path(where).is_relative_to(package)
    tests = [f"tests/kernels/test_{name}.py" for name in ("ops", "stack")]
    tests += [f"tests/engines/test_{name}.py" for name in ("engines", "native_engine", "long_sources", "c_api")]
    run(*python, "-m", "pytest", "-q", "-s", "-k", "not pytorch and not torch-", *tests, env=variables, cwd=ROOT)


@pytest.mark.skipif(not ARM_COMPILER, reason="needs a cross-compiler for ARM")
def test_the_portable_kernels_and_the_engine_compile_for_arm(tmp_path):
    cmake(tmp_path, ["_engine", "_portable"], CMAKE_CXX_COMPILER=ARM_COMPILER, **WITH_PYTHON)
    machines = {int.from_bytes(file.read_bytes()[18:20], "little") for file in tmp_path.glob("*.so")}
    assert machines == {183}  # ELF's number for ARM64


@pytest.fixture(scope="module")
def standalone(tmp_path_factory):
    """A folder in which CMake alone has built and installed the library."""
    prefix = tmp_path_factory.mktemp("standalone")
    absent = {f"CMAKE_DISABLE_FIND_PACKAGE_{package}": "ON" for package in ("Python", "OpenMP", "nanobind")}
    cmake(prefix / "build", ["all", "install"], CMAKE_INSTALL_PREFIX=prefix, CMAKE_INSTALL_LIBDIR="lib", **absent)
    return prefix


def assert_example_agrees_with_python(*command):
    folder, source = ROOT / "tests/data/run-v2-t5", (19, 20, 8, EOS)
    lines = run(*command, folder, *map(str, source)).splitlines()
    config = read_config(folder)
    engine, method = NativeEngine(folder, config.model, False, 1), SearchOptions().method(True, config.search)
    [[best]] = engine.search([Source(source, min(2 * len(source) + 10, config.search.max_tokens))], method)
    assert [int(line.split()[0]) for line in lines] == [*best.ids, EOS]
    # Without optimization the compiler fuses no multiplication with an addition, and so rounds a little differently.
    assert sum(float(line.split()[1]) for line in lines) == pytest.approx(best.log_probability, abs=0.1)


@needs_gcc
def test_the_library_exports_its_c_api_alone(standalone):
    assert (standalone / "include/dragoman.h").exists()
    symbols = run("nm", "--dynamic", "--defined-only", standalone / "lib/libdragoman.so").splitlines()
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
    lines = run(standalone / "build/dragoman-example", folder, tmp_path / "frames").splitlines()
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
