"""Decide, before anything is allocated, whether a case fits the ranks and their memory."""

import math
from dataclasses import dataclass

from hpcsim.errors import InputError
from hpcsim.grid.halo import ROW_ALIGNMENT
from hpcsim.grid.partition import partition
from hpcsim.jobs.case import Case, blaming
from hpcsim.jobs.job import Estimate
from hpcsim.parallel.context import Context

# For compiled code, message buffers and the slabs of the output.
_WORKING_BYTES = 200 << 20

# Days at the fastest rate that any step reaches. More is a mistake in a unit.
MOST_STEPS = 10**10


@dataclass(frozen=True)
class Size:
    estimate: Estimate
    parts: tuple[int, ...]
    rank_bytes: int


def format_bytes(count: float) -> str:
    power = min(6, int(math.log10(max(count, 1)) // 3))
    return f"{count / 1000**power:.3g} {['B', 'kB', 'MB', 'GB', 'TB', 'PB', 'EB'][power]}"


def size_up(case: Case, context: Context) -> Size:
    """Collective."""
    with blaming(case.origin):
        estimate = context.once(case.job.estimate, case.settings)
        shape, halo = estimate.shape, estimate.thinnest_block
        if estimate.steps > MOST_STEPS:
            raise InputError(
                f"it takes {estimate.steps:.3g} steps, and the limit is {MOST_STEPS:.0e}"
            )
        parts = partition(shape, context.size, (halo,) * len(shape))
        margins = [halo] * (len(shape) - 1) + [ROW_ALIGNMENT]
        points = math.prod(-(-n // p) + 2 * m * (p > 1) for n, p, m in zip(shape, parts, margins))
        reals = {
            f"{math.prod(shape):,} points": points * estimate.reals_per_point,
            **estimate.other_reals,
        }
        size = Size(estimate, parts, sum(reals.values()) * context.dtype.itemsize)
        device = context.device
        shares = context.allgather((context.host, device.identity, device.free_bytes()))
        for host, identity, free in set(shares):
            need = (size.rank_bytes + _WORKING_BYTES) * sum(
                each[:2] == (host, identity) for each in shares
            )
            if need > free:
                memory, more = (
                    ("GPU memory", "GPUs") if device.target.kind == "gpu" else ("memory", "hosts")
                )
                raise InputError(
                    f"it needs {format_bytes(need)} of {memory} on {host}, mostly for "
                    f"{max(reals, key=reals.__getitem__)}, and {format_bytes(free)} is free: make "
                    f"it smaller, or spread it over more {more}"
                )
    return size
