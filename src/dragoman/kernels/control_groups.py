"""A container's limits, which Linux keeps in control groups. The libraries that read them take too long to import."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_GROUPS = Path("/sys/fs/cgroup")
_OWN_GROUPS = Path("/proc/self/cgroup")


def core_limits() -> list[int]:
    quotas = _numbers("cpu.max", older=["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])
    return [math.ceil(time / period) for time, period in quotas if time > 0]


def memory_limits() -> list[int]:
    """In bytes."""
    return [limit for (limit,) in _numbers("memory.max", older=["memory/memory.limit_in_bytes"])]


def _numbers(name: str, older: list[str]) -> Iterator[list[int]]:
    """In the file of that name, of the process's group and of each above it; and in the files of cgroup v1."""
    own: list[Path] = []
    with suppress(OSError):
        own = [Path(line[4:]) for line in _OWN_GROUPS.read_text().splitlines() if line.startswith("0::/")]
    groups = [Path(), *own, *(parent for group in own for parent in group.parents)]
    for files in [list(map(Path, older)), *([group / name] for group in groups)]:
        with suppress(OSError, ValueError):  # no such group, or "max"
            if numbers := [int(word) for file in files for word in (_GROUPS / file).read_text().split()]:
                yield numbers
