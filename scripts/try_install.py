"""Fails unless the Dragoman that this Python imports has all its kernels, shares PyTorch's threads, and works."""

import importlib.util
import platform
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import torch

from dragoman.kernels import builds

ROOT = Path(__file__).parents[1]
WORDS = {"red": "rot", "green": "grün", "blue": "blau", "black": "schwarz", "white": "weiß", "yellow": "gelb"}


def check_builds() -> None:
    """CMake leaves out what the compiler cannot build. That suits a user's own machine, but not a wheel for all."""
    names = ["_engine", *(f"_{header.stem}" for header in (ROOT / "csrc/common/isa").glob("*.h"))]
    foreign = "neon" if platform.machine().lower() in ("x86_64", "amd64") else "avx"
    wanted = [name for name in names if foreign not in name]
    if missing := [name for name in wanted if not importlib.util.find_spec(f"dragoman.kernels.{name}")]:
        sys.exit(f"FAILED: these modules were not built: {', '.join(missing)}.")


def check_pages() -> None:
    """They are not Python, so a build could leave them out."""
    source, installed = ROOT / "src" / "dragoman", Path(builds.__file__).parents[1]
    files = [file.relative_to(source) for file in source.glob("**/web/*")]
    if missing := [str(file) for file in files if not (installed / file).exists()]:
        sys.exit(f"FAILED: these files were not packed: {', '.join(missing)}.")


def check_threads() -> None:
    torch.set_num_threads(3)
    if builds.kernels().threads() != 3:
        sys.exit(f"FAILED: the kernels do not run on the threads of PyTorch {torch.__version__}.")


def check_commands(folder: Path) -> None:
    def dragoman(*words: str, text: str = "") -> str:
        command = [Path(sysconfig.get_path("scripts"), "dragoman"), *words]
        return subprocess.run(
            command, cwd=folder, input=text, stdout=subprocess.PIPE, encoding="utf-8", check=True
        ).stdout

    pairs = "".join(f"{a} {b}\t{WORDS[a]} {WORDS[b]}\n" for a in WORDS for b in WORDS)
    (folder / "pairs.tsv").write_text(pairs, encoding="utf-8")
    dragoman("train", "pairs.tsv", "--dev", "pairs.tsv", "--out", "model", "--steps", "150", "--set", "d_model=96")
    for engine in ("native", "torch"):
        if (found := dragoman("translate", "model", "--engine", engine, text="green white\n")) != "grün weiß\n":
            sys.exit(f"FAILED: the {engine} engine wrote {found!r} for 'green white'.")


if __name__ == "__main__":
    check_builds()
    check_pages()
    check_threads()
    with tempfile.TemporaryDirectory() as folder:
        check_commands(Path(folder))
    print(f"{Path(builds.__file__).parents[1]} trains and translates on {builds.describe()}.")
