"""The C++ on other platforms: built by Clang, run as ARM under qemu and as Windows under Wine, and linked for macOS."""

import importlib.util
import platform
import random
import re
import shutil
import sys

import pytest

from dragoman.config.generation import GenerationConfig
from dragoman.config.search import Greedy
from dragoman.engines.engine import Source
from dragoman.storage.folder import ModelConfig, save_model
from dragoman.text.tokenizer import EOS
from tests.support.engines import SCREENED, make, peaked
from tests.support.fakes import tokenizer
from tests.support.native_builds import MINGW, ROOT, WITH_PYTHON, assert_build_passes, cmake, run, wine_prefix

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs Linux on x86-64"),
]

WITH_CHECKS = {"CMAKE_PROJECT_INCLUDE": ROOT / "tests/kernels/other_platforms/checks.cmake"}
ARM_PROCESSORS = [("cortex-a53", "portable"), ("neoverse-n1", "neon-dot"), ("max", "neon-i8mm")]
SHAPE = {"d_model": 72, "d_ff": 100, "heads": 3, "encoder_layers": 1, "decoder_layers": 1}
# Zig has macOS's headers. It names processors in its own way, and its linker has no list of exports.
ZIG = """#!/bin/bash
words=("${{@/#-march=armv8.2-a*/-mcpu=apple_m1+i8mm}}")
exec {python} -m ziglang {name} -target aarch64-macos "${{words[@]/#-Wl,-exported_symbol*/-w}}"
"""


def need(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"needs {', '.join(missing)}")


def for_system(name, processor, c, cxx):
    names = "CMAKE_SYSTEM_NAME", "CMAKE_SYSTEM_PROCESSOR", "CMAKE_C_COMPILER", "CMAKE_CXX_COMPILER"
    return dict(zip(names, (name, processor, c, cxx), strict=True))


def saved(parent, search, **options):
    """A folder, and the same model in PyTorch."""
    folder, (reference, _) = parent / "model", make(parent, **options)
    config = ModelConfig(reference.model.settings, None, 1.5, {}, search=search)
    save_model(folder, config, tokenizer(), {name: t.numpy() for name, t in reference.model.tensors().items()})
    return folder, reference


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("model"), GenerationConfig(max_tokens=8), vocab_size=len(tokenizer()), **SHAPE)


def assert_engine_agrees(model, *example, **options):
    """On a short source, and on one that is long enough for blocked attention. Returns what the example says."""
    folder, reference = model
    for length in (13, 300):
        source = (*random.Random(length).choices(range(3, len(tokenizer())), k=length), EOS)
        done = run(*example, folder, *source, **options)
        ids, scores = zip(*map(str.split, done.stdout.splitlines()), strict=True)
        [wanted] = reference.score([source], [tuple(map(int, ids))])
        assert len(ids) > 1
        assert sum(map(float, scores)) == pytest.approx(wanted, abs=0.02 * len(ids))
    return done.stderr


def assert_gemm_agrees(*command, has_int8, **options):
    high, low = map(float, run(*command, **options).stdout.split())
    assert high < 1e-3
    assert 1e-3 < low < 0.05 if has_int8 else low < 1e-3


def test_clang_builds_what_passes_the_tests(tmp_path):
    need("clang++")
    assert_build_passes(tmp_path, ["kernels/test_ops.py", "engines/test_engines.py"], CMAKE_CXX_COMPILER="clang++")


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    need("aarch64-linux-gnu-g++", "qemu-aarch64")
    build = tmp_path_factory.mktemp("arm")
    system = for_system("Linux", "aarch64", "aarch64-linux-gnu-gcc", "aarch64-linux-gnu-g++")
    cmake(build, ["dragoman-example", "checks"], **system, **WITH_CHECKS)
    return build


def qemu(processor):
    return "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", processor


@pytest.mark.parametrize(("processor", "isa"), ARM_PROCESSORS)
def test_an_arm_processor_gets_its_own_backend_which_agrees_with_pytorch(arm, model, processor, isa):
    assert f"Running on {isa}." in assert_engine_agrees(model, *qemu(processor), arm / "dragoman-example")


@pytest.mark.parametrize(("processor", "isa"), ARM_PROCESSORS)
def test_screening_on_arm_finds_the_likeliest_tokens(arm, tmp_path, processor, isa):
    def one_rival(model):
        model.generator.allowed[3:] = True
        peaked(model, strengths=[2])

    search = GenerationConfig(beam=1, max_tokens=12)
    folder, reference = saved(tmp_path, search, change=one_rival, d_model=200, **SCREENED)
    done = run(*qemu(processor), arm / "dragoman-example", folder, 3, 4, EOS)
    [[wanted]] = reference.search([Source((3, 4, EOS), 12)], Greedy(generation=search))
    assert [int(line.split()[0]) for line in done.stdout.splitlines()] == [*wanted.ids, EOS]
    assert int(re.search(r"Computed (\d+)", done.stderr)[1]) < SCREENED["vocab_size"] / 10


@pytest.mark.parametrize(("processor", "isa"), ARM_PROCESSORS)
def test_trainings_products_on_arm_are_those_of_plain_loops(arm, processor, isa):
    assert_gemm_agrees(*qemu(processor), arm / f"check_{isa.replace('-', '_')}", has_int8=isa != "portable")


def test_the_python_modules_compile_for_arm(tmp_path):
    need("aarch64-linux-gnu-g++")
    cmake(tmp_path, ["_neon_i8mm"], CMAKE_CXX_COMPILER="aarch64-linux-gnu-g++", **WITH_PYTHON)
    [module] = tmp_path.glob("*.so")
    assert int.from_bytes(module.read_bytes()[18:20], "little") == 183  # ELF's number for ARM64


def test_the_windows_build_agrees_with_pytorch_under_wine(tmp_path, model):
    need("wine", *MINGW)
    cmake(tmp_path, ["dragoman-example", "check_portable"], **for_system("Windows", "AMD64", *MINGW), **WITH_CHECKS)
    with wine_prefix(tmp_path / "wine") as variables:
        assert_engine_agrees(model, "wine", tmp_path / "dragoman-example.exe", env=variables)
        assert_gemm_agrees("wine", tmp_path / "check_portable.exe", has_int8=False, env=variables)


@pytest.mark.skipif(not importlib.util.find_spec("ziglang"), reason="needs the package ziglang")
def test_the_library_links_for_macos(tmp_path):
    compilers = [tmp_path / name for name in ("cc", "c++")]
    for compiler in compilers:
        compiler.write_text(ZIG.format(python=sys.executable, name=compiler.name), encoding="utf-8")
        compiler.chmod(0o755)
    options = for_system("Darwin", "arm64", *compilers) | WITH_CHECKS | {"CMAKE_INSTALL_NAME_TOOL": "/bin/true"}
    cmake(tmp_path, ["dragoman-example", "check_neon_i8mm"], **options)
    assert (tmp_path / "libdragoman.dylib").read_bytes()[:8].hex() == "cffaedfe0c000001"  # Mach-O, for ARM64
