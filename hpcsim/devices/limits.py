"""The cores and memory that this process may use, within Slurm's or a container's limits."""

import math
import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil


def allowed_cores() -> frozenset[int]:
    if hasattr(os, "sched_getaffinity"):
        return frozenset(os.sched_getaffinity(0))
    return frozenset(range(os.cpu_count() or 1))


def core_quota() -> float:
    """How many cores' worth of time the control group grants."""
    quotas = [math.inf]
    for group in _control_groups("cpu"):
        with suppress(OSError, ValueError):
            quota, period = (group / "cpu.max").read_text().split()
            quotas.append(int(quota) / int(period))
    return min(quotas)


def free_memory() -> int:
    """Bytes that can be allocated before the host, the control group or `ulimit -v` objects."""
    free = [psutil.virtual_memory().available]
    used = psutil.Process().memory_info()
    for group in _control_groups("memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                free.append(int((group / name).read_text()) - used.rss)
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space != resource.RLIM_INFINITY:
        free.append(address_space - used.vms)
    return max(0, min(free))


def _control_groups(controller: str) -> Iterator[Path]:
    """This process's group and its ancestors, any of which may hold the limit."""
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(name.lstrip("/"))
                for folder in (group, *group.parents):
                    yield Path("/sys/fs/cgroup", controllers, folder)
