"""The whole package in Windows' own Python, under Wine, with the C++ as MinGW builds it."""

import platform
import shutil
import sys
import tomllib
from importlib.metadata import requires

import pytest
from packaging.requirements import Requirement

from tests.support.native_builds import MINGW, ROOT, WITH_PYTHON, cmake, run, wine_prefix

C, CXX = MINGW
MODEL = ROOT / "tests/data/run-v4-anchored"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs Linux on x86-64"),
    pytest.mark.skipif(not all(map(shutil.which, ("wine", "micromamba", CXX))), reason="needs Wine, micromamba, MinGW"),
]


def install_libraries(site, version):
    """pip reads markers as this system would, so those of the project and of PyTorch are read here.

    rouge-score has no wheel, and only `evaluate` needs it.
    """
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    windows = {"sys_platform": "win32", "platform_system": "Windows", "extra": ""}
    listed = map(Requirement, [*project["dependencies"], *requires("torch"), "colorama"])
    names = [each for each in listed if not each.marker or each.marker.evaluate(windows)]
    pip = sys.executable, "-m", "pip", "install", "--no-compile", "--only-binary", ":all:", "--target", site
    pip += "--platform", "win_amd64", "--python-version", version
    run(*pip, *(f"{each.name}{each.specifier}" for each in names if each.name not in ("torch", "rouge-score")))
    run(*pip, "--no-deps", "torch==2.13.0")


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    """A function that runs the command there."""
    home, version = tmp_path_factory.mktemp("windows"), ".".join(platform.python_version_tuple()[:2])
    python, build = home / "python", home / "build"
    run("micromamba", "create", "-y", "--platform", "win-64", "-p", python, "-c", "conda-forge", f"python={version}")
    run(C, "-shared", "-o", python / "bcryptprimitives.dll", ROOT / "tests/kernels/other_platforms/bcryptprimitives.c")
    install_libraries(site := python / "Lib/site-packages", version)

    library = python / f"libs/python{version.replace('.', '')}.lib"
    options = {"CMAKE_SYSTEM_NAME": "Windows", "CMAKE_CXX_COMPILER": CXX, "DRAGOMAN_ISAS": "portable"}
    options |= WITH_PYTHON | {"Python_INCLUDE_DIR": python / "include", "Python_LIBRARY": library}
    cmake(build, ["_engine", "_portable"], **options)
    kernels = shutil.copytree(ROOT / "src/dragoman", site / "dragoman") / "kernels"
    shutil.copy(build / "libdragoman.dll", kernels)
    for module in build.glob("_*.so"):  # which have this Python's suffix
        shutil.copy(module, kernels / f"{module.name.partition('.')[0]}.pyd")

    # Wine's own C library lacks functions that NumPy calls, and its kernel one by which OpenMP places threads.
    with wine_prefix(home / "wine", WINEDLLOVERRIDES="ucrtbase=n,b", KMP_AFFINITY="disabled") as env:
        run("wine", "winecfg", "-v", "win10", env=env)
        yield lambda *words, **options: run("wine", python / "python.exe", "-m", "dragoman", *words, env=env, **options)
    shutil.rmtree(home)


def linux(*words, **options):
    return run(sys.executable, "-m", "dragoman", *words, **options)


def test_lines_and_a_folder_of_documents_are_translated_as_on_linux(windows, tmp_path):
    assert "C++ kernels" in windows("--version", input="").stdout
    (job := tmp_path / "jöb").mkdir()
    (job / "lines.txt").write_bytes(b"red cat\r\nblue dog\r\n")
    (job / "page.html").write_text("<p>red <b>cat</b></p>\n", encoding="utf-8")
    found = []
    for system in (linux, windows):
        out, words = tmp_path / f"out-{len(found)}", ("translate", MODEL, "--precision", "float32")
        system(*words, job.name, "-o", out.name, cwd=tmp_path, input="")
        files = [(out / file.name).read_bytes() for file in job.iterdir()]
        found.append([system(*words, input="red cat\n").stdout, *files])
    assert found[0] == found[1]
    assert found[0][0].strip() not in ("", "red cat")


def test_training_on_the_kernels_takes_the_steps_that_it_does_on_linux(windows, tmp_path):
    pairs = (f"{n} red cats and {m} dogs\t{m} Hunde und {n} rote Katzen\n" for n in range(20) for m in range(20))
    (tmp_path / "pairs.tsv").write_text("".join(pairs), encoding="utf-8")
    losses = []
    for system in (linux, windows):
        done = system("train", "pairs.tsv", "--steps", 10, "--out", f"model-{len(losses)}", cwd=tmp_path, input="")
        said = done.stdout + done.stderr
        assert "on C++ kernels" in said
        assert "plain path" not in said
        losses.append(float(said.partition("step 10, loss ")[2].partition(",")[0]))
    assert losses[1] == pytest.approx(losses[0], abs=0.05)
