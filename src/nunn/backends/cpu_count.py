"""The number of CPUs that this process may use."""

import math
import os
from contextlib import suppress
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUP = Path("/proc/self/cgroup")


def count_available_cpus(threads: int = 0) -> int:
    """At most `threads`, or else `OMP_NUM_THREADS`, within the CPU affinity and cgroup quota."""
    affinity = getattr(os, "sched_getaffinity", None)
    limits = [len(affinity(0)) if affinity else os.cpu_count() or 1, *_read_cgroup_quotas()]
    openmp = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if requested := threads or (int(openmp) if openmp.isdecimal() else 0):
        limits.append(requested)
    return min(limits)


def _read_cgroup_quotas() -> list[int]:
    directories = [CGROUPS, CGROUPS / "cpu"]
    with suppress(OSError):
        own = Path(OWN_CGROUP.read_text().rpartition("::/")[2].strip())
        directories += [CGROUPS / directory for directory in (own, *own.parents)]
    quotas = []
    for directory in dict.fromkeys(directories):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            # No file, "max" and -1 all mean that there is no quota.
            with suppress(OSError, ValueError):
                text = " ".join((directory / name).read_text() for name in names)
                quota, period = map(int, text.split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return quotas
