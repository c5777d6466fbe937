"""How many CPUs this process may use, and each evaluator's share of them."""

import os
from collections.abc import Iterator
from contextlib import suppress
from math import ceil
from pathlib import Path, PurePosixPath

_THREAD_VARIABLES = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "NUMEXPR_NUM_THREADS", "NUMBA_NUM_THREADS"),
)


def usable_cpus(root: Path = Path("/")) -> int:
    """The CPUs that affinity and a container's quota leave to this process."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cpus, *_quotas(root)])


def thread_limits(processes: int) -> dict[str, str]:
    """The environment variables that keep the numeric libraries of so many processes from crowding the CPUs."""
    if "OMP_NUM_THREADS" in os.environ:  # the libraries fall back on it, so the user has spoken for them all
        return {}
    share = str(max(usable_cpus() // processes, 1))
    return {name: share for name in _THREAD_VARIABLES if name not in os.environ}


def _quotas(root: Path) -> Iterator[int]:
    """The quota of this process's control group, and of each above it, in either version of cgroups."""
    try:
        memberships = (root / "proc/self/cgroup").read_text(errors="replace").splitlines()
    except OSError:
        return
    for membership in memberships:
        controllers, _, path = membership.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        group = PurePosixPath(path.lstrip("/"))
        for each in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / ("cpu" if controllers else "") / each
            with suppress(OSError, ValueError):  # no quota is "max" in the second version, and -1 in the first
                quota, period = map(int, " ".join((folder / file).read_text() for file in files).split())
                if quota > 0:
                    yield ceil(quota / period)
