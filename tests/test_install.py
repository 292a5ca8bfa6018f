"""Installed outside the checkout, by each route that users take, Dragoman works."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import httpx
import pytest

from dragoman.kernels import builds

pytestmark = pytest.mark.slow

NOT_IN_LIGHT = ("torch", "matplotlib", "psutil", "rouge-score")
ROOT = Path(__file__).parents[1]
MODEL = ROOT / "tests/data/run-v4-anchored"
HAS_COMPILER = builds.paths() != (builds.PYTORCH,)  # scripts/setup fails if GCC is there and built nothing


def run(*command, cwd, **variables):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("DRAGOMAN_", "PYTHONPATH", "GIT_"))}
    done = subprocess.run(
        command, cwd=cwd, env=inherited | variables, capture_output=True, encoding="utf-8", timeout=900
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A repository of the working tree as it stands, without anything that git ignores."""
    copy = tmp_path / "source"
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    run("git", "init", cwd=copy)
    run("git", "add", "--all", cwd=copy)
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
    run("git", *author, "commit", "--no-gpg-sign", "--message", "Snapshot", cwd=copy)
    return copy


@pytest.fixture
def home(tmp_path):
    """A folder with a new environment that borrows this one's libraries, since PyTorch is large."""
    home = tmp_path / "home"
    run(sys.executable, "-m", "venv", home / "venv", cwd=tmp_path)
    (site,) = home.glob("venv/lib/*/site-packages")
    # A folder named in a .pth file has its own .pth files ignored, so the editable checkout stays out.
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"), encoding="utf-8")
    return home


def install(home, package, **variables):
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--ignore-installed")
    run(home / "venv/bin/pip", "install", *offline, package, cwd=home, **variables)
    where = run(home / "venv/bin/python", "-c", "import dragoman; print(dragoman.__file__)", cwd=home)
    package_folder = Path(where.strip()).parent
    assert package_folder.is_relative_to(home)
    assert (package_folder / "py.typed").exists()


def only(isas):
    return f"-DDRAGOMAN_ISAS={isas}"


def assert_translates_as_the_checkout(dragoman, folder):
    (folder / "text.md").write_text("# red cat\n", encoding="utf-8")
    words = "translate", MODEL, "text.md", "-o", "-"
    wanted = run(sys.executable, "-m", "dragoman", *words, cwd=folder)
    assert run(dragoman, *words, cwd=folder) == wanted
    return wanted


def assert_demo_runs(home, *, kernels):
    dragoman = home / "venv/bin/dragoman"
    assert ("PyTorch alone" in run(dragoman, "--version", cwd=home)) != kernels
    assert "good morning" in run(dragoman, "demo", "--out", "model", cwd=home).lower()
    assert (home / "model/model.safetensors").exists()
    # The page's scripts and styles are files of the package, which a build could leave out.
    assert "light-dark(" in run(dragoman, "inspect", "model", "早上好", "-o", "-", cwd=home)


def test_a_wheel_built_from_the_source_archive_runs_the_demo(source, home):
    """For one instruction set, since scripts/setup has built them all."""
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", home, cwd=source, CMAKE_ARGS=only("avx2|neon_dot"))
    shutil.rmtree(source)
    (wheel,) = home.glob("*.whl")
    install(home, wheel)
    assert_demo_runs(home, kernels=HAS_COMPILER)


def test_an_install_from_a_git_url_translates(source, home):
    install(home, f"git+{source.as_uri()}", CMAKE_ARGS=only("portable"), SKBUILD_CMAKE_BUILD_TYPE="None")
    shutil.rmtree(source)
    assert ("PyTorch alone" in run(home / "venv/bin/dragoman", "--version", cwd=home)) != HAS_COMPILER
    assert_translates_as_the_checkout(home / "venv/bin/dragoman", home)


def test_without_a_compiler_it_runs_the_demo_on_pytorch_alone_and_says_so(source, home):
    install(home, source, CXX=str(home / "no-such-compiler"))
    shutil.rmtree(source)
    assert_demo_runs(home, kernels=False)


def test_the_light_package_is_the_main_one_less_trainings_libraries():
    main, light = (tomllib.loads((ROOT / at / "pyproject.toml").read_text(encoding="utf-8")) for at in (".", "light"))
    assert light["build-system"] == main["build-system"]
    main, light = main["project"], light["project"]
    assert light["dependencies"] == [each for each in main["dependencies"] if not each.startswith(NOT_IN_LIGHT)]
    assert light["optional-dependencies"]["speech"] == main["optional-dependencies"]["speech"]
    assert all(light[key] == main[key] for key in ("version", "requires-python", "scripts"))


@pytest.mark.skipif(not HAS_COMPILER, reason="needs a compiler")
def test_the_light_install_is_small_and_translates_and_serves(source, tmp_path):
    """With its own libraries, from the package index. The C++, a small part of the size, is built the quick way."""
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    quickly = "-Ccmake.build-type=None", "-Ccmake.define.DRAGOMAN_ISAS=avx2|neon_dot"
    run(tmp_path / "venv/bin/pip", "install", *quickly, source / "light", cwd=tmp_path)
    shutil.rmtree(source)
    assert sum(file.lstat().st_size for file in (tmp_path / "venv").rglob("*")) < 300e6
    dragoman = tmp_path / "venv/bin/dragoman"
    wanted = assert_translates_as_the_checkout(dragoman, tmp_path)

    command = [dragoman, "serve", f"en:de={MODEL}", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
            fields = {"q": "red cat", "source": "en", "target": "de"}
            answer = httpx.post(f"{address}/translate", data=fields, trust_env=False, timeout=60).json()
            inspection = httpx.post(f"{address}/inspect", data=fields, trust_env=False, timeout=60)
        finally:
            server.kill()
    assert f"# {answer['translatedText']}\n" == wanted
    assert (inspection.status_code, "needs PyTorch" in inspection.text) == (501, True)

    refusal = subprocess.run([dragoman, "demo"], cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert (refusal.returncode, refusal.stderr.partition(",")[0]) == (1, "Error: This needs PyTorch")
