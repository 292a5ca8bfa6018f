"""A part's result: its figures, and where and when they were measured. results/PART.json holds the current one."""

import json
import subprocess
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path

from benchmarks.harness import Figures

ROOT = Path(__file__).parents[1]
PUBLISHED = ROOT / "benchmarks" / "results"


@dataclass
class Result:
    cpu: str
    kernels: str
    date: str
    commit: str
    versions: dict[str, str]
    """Of PyTorch and the peers."""
    note: str | None = None
    """Shown under the table: how this result departs from the page's method."""
    cases: dict[str, Figures] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_published() -> dict[str, Result]:
    return {path.stem: Result(**json.loads(path.read_bytes())) for path in sorted(PUBLISHED.glob("*.json"))}


def describe_machine() -> tuple[str, str]:
    """The CPU's own name, and the build of the kernels that Dragoman takes on it."""
    import torch

    from dragoman.kernels import builds

    return torch.cpu.get_capabilities()["cpu_name"], builds.path()


def current_commit() -> str:
    """With "-dirty" if the product's source differs from it."""

    def git(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True, check=False).stdout.strip()

    commit = git("rev-parse", "--short", "HEAD") or "unknown"
    return f"{commit}-dirty" if git("status", "--porcelain", "src", "csrc") else commit


def package_version(name: str, executable: Path | None = None) -> str:
    """In this environment, or in the one that `executable` belongs to."""
    if executable is None:
        return metadata.version(name)
    folders = [str(folder) for folder in executable.resolve().parents[1].glob("lib/python*/site-packages")]
    return next((found.version for found in metadata.distributions(name=name, path=folders)), "unknown")
