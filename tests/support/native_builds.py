"""Building the C++ with CMake, apart from the build that is installed."""

import os
import shutil
import subprocess
import sys
import sysconfig
from contextlib import contextmanager
from pathlib import Path

import nanobind

from tests.support.engines import KERNELS

ROOT = Path(__file__).parents[2]
WITH_PYTHON = {"DRAGOMAN_PYTHON": "ON", "Python_EXECUTABLE": sys.executable, "nanobind_DIR": nanobind.cmake_dir()}
MINGW = "x86_64-w64-mingw32-gcc-posix", "x86_64-w64-mingw32-g++-posix"


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def cmake(build, targets, **options):
    """Without optimization and with little debugging information, since both take long."""
    options = {"CMAKE_CXX_COMPILER": "g++", "CMAKE_BUILD_TYPE": "Debug", "CMAKE_CXX_FLAGS_DEBUG": "-g1"} | options
    run("cmake", "-G", "Ninja", "-S", ROOT, "-B", build, *(f"-D{name}={value}" for name, value in options.items()))
    run("cmake", "--build", build, "--target", *targets)


@contextmanager
def wine_prefix(folder, **variables):
    """The environment for `wine`, with a Windows of its own that is shut down afterwards."""
    variables = os.environ | {"WINEPREFIX": str(folder), "WINEDEBUG": "-all"} | variables
    try:
        yield variables
    finally:
        subprocess.run(["wineserver", "--kill"], env=variables)


def assert_build_passes(folder, tests, variables=(), kernels=KERNELS, **options):
    """Runs these test files on a copy of the package, whose modules are built with these options."""
    package = folder / "dragoman"
    shutil.copytree(ROOT / "src/dragoman", package, ignore=shutil.ignore_patterns("*.so"))
    modules = [f"_{name.replace('-', '_')}" for name in ("engine", *kernels)]
    cmake(folder / "build", modules, CMAKE_LIBRARY_OUTPUT_DIRECTORY=package / "kernels", **WITH_PYTHON, **options)

    variables = os.environ | dict(variables) | {"PYTHONPATH": f"{folder}:{sysconfig.get_path('purelib')}"}
    python = (sys.executable, "-S")  # without the hook of an editable install, which would find the usual build
    where = run(*python, "-c", "from dragoman.kernels import builds; print(builds.kernels().__file__)", env=variables)
    assert Path(where.stdout.strip()).is_relative_to(package)
    files = (f"tests/{name}" for name in tests)
    run(*python, "-m", "pytest", "-q", "-s", "-k", "not pytorch and not torch-", *files, env=variables, cwd=ROOT)
