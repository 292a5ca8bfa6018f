import os

import numpy as np
import pytest

from dragoman.kernels import control_groups, threads


def contain(folder, monkeypatch, files):
    for name, text in {**files, "own": "0::/pod/box"}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")
    monkeypatch.setattr(control_groups, "_GROUPS", folder)
    monkeypatch.setattr(control_groups, "_OWN_GROUPS", folder / "own")


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        ({}, []),
        ({"memory.max": "max"}, []),
        ({"pod/memory.max": "3000", "pod/box/memory.max": "2000"}, [2000, 3000]),
        ({"memory/memory.limit_in_bytes": "4000"}, [4000]),
    ],
)
def test_a_containers_memory_limits_are_found(tmp_path, monkeypatch, files, wanted):
    contain(tmp_path, monkeypatch, files)
    assert control_groups.memory_limits() == wanted


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "150000 100000"}, 2),
        ({"pod/cpu.max": "300000 100000", "pod/box/cpu.max": "max 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_the_default_threads_keep_to_a_containers_quota(tmp_path, monkeypatch, files, wanted):
    contain(tmp_path, monkeypatch, files)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert (threads.thread_count(None), threads.thread_count(np.int64(7))) == (wanted, 7)
