"""How many cores this process may use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def usable_cores() -> int:
    """The cores that we may run on, or fewer if a container's CPU limit says so. A part of a core counts as one."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *map(math.ceil, _cpu_limits())])


def _cpu_limits() -> Iterator[float]:
    with suppress(OSError, ValueError):  # cgroup v1, where -1 means no limit.
        quota, period = (int((_CGROUPS / f"cpu/cpu.cfs_{name}_us").read_text()) for name in ("quota", "period"))
        if quota > 0:
            yield quota / period
    group = Path()
    with suppress(OSError):
        group = Path(_MEMBERSHIP.read_text().partition("0::/")[2].strip())
    for folder in (group, *group.parents):
        with suppress(OSError, ValueError):  # cgroup v2, where "max" means no limit.
            quota, period = map(int, (_CGROUPS / folder / "cpu.max").read_text().split())
            yield quota / period
