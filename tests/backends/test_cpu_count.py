import os

import pytest

from nunn.backends import cpu_count


@pytest.mark.parametrize(
    ("files", "openmp", "threads", "expected"),
    [
        ({}, "", 0, 8),
        ({}, "3,1", 0, 3),
        ({}, "3", 5, 5),
        ({}, "many", 50, 8),
        ({"cpu.max": "max 100000\n"}, "", 0, 8),
        ({"jobs/cpu.max": "150000 100000\n"}, "", 4, 2),
        ({"cpu/cpu.cfs_quota_us": "100000\n", "cpu/cpu.cfs_period_us": "100000\n"}, "", 0, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, "", 0, 8),
    ],
)
def test_available_cpus_respect_every_limit(
    files, openmp, threads, expected, tmp_path, monkeypatch
):
    for name, text in {"own": "0::/jobs/ours\n", **files}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cpu_count, "CGROUPS", tmp_path)
    monkeypatch.setattr(cpu_count, "OWN_CGROUP", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    assert cpu_count.count_available_cpus(threads) == expected
