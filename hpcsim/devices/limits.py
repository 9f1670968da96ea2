"""The cores and memory that this process may use, within Slurm's or a container's limits."""

import math
import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from hpcsim.errors import InputError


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
        with suppress(OSError, ValueError):
            quota, period = ((group / f"cpu.cfs_{n}_us").read_text() for n in ("quota", "period"))
            quotas.append(int(quota) / int(period))
    return min(quota for quota in quotas if quota > 0)


def free_memory() -> int:
    """Bytes that can be allocated by all of a host's ranks, within the control group's limit."""
    used = psutil.Process().memory_info().rss
    return max(0, min([psutil.virtual_memory().available, *(n - used for n in _memory_limits())]))


def host_memory() -> int:
    """All the bytes of this host's memory, or else its limit under Slurm or in a container."""
    return min([psutil.virtual_memory().total, *_memory_limits()])


def check_host_memory(needed: float, opening: str, remedy: str = "") -> None:
    """Refuse more bytes than `host_memory`. `opening` leads up to their number: "a.mrc needs"."""
    if needed > (total := host_memory()):
        raise InputError(
            f"{opening} {_gigabytes(needed)} of memory, and this host has {_gigabytes(total)}"
            + (f": {remedy}" if remedy else "")
        )


def _gigabytes(count: float) -> str:
    return f"{count / 1e9:,.0f} GB" if 1e11 <= count < 1e18 else f"{count / 1e9:.3g} GB"


def _memory_limits() -> Iterator[int]:
    for group in _control_groups("memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                yield int((group / name).read_text())


def free_address_space() -> float:
    """Bytes that `ulimit -v` leaves. Unlike memory, each process has its own."""
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit == resource.RLIM_INFINITY:
        return math.inf
    return max(0, limit - psutil.Process().memory_info().vms)


def _control_groups(controller: str) -> Iterator[Path]:
    """This process's group and its ancestors, any of which may hold the limit."""
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(name.lstrip("/"))
                for folder in (group, *group.parents):
                    yield Path("/sys/fs/cgroup", controllers, folder)
