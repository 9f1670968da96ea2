"""Decide, before anything is allocated, whether a case fits the ranks and their memory."""

import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from hpcsim.devices import limits
from hpcsim.errors import Error, InputError
from hpcsim.grid.partition import partition
from hpcsim.jobs.case import Case, blaming
from hpcsim.jobs.job import Estimate
from hpcsim.parallel.context import PRECISIONS, Context

# For compiled code, message buffers and the slabs of the output.
_WORKING_BYTES = 200 << 20

# Days at the fastest rate that any step reaches. More is a mistake in a unit.
MOST_STEPS = 10**10


@dataclass(frozen=True)
class Size:
    estimate: Estimate
    rank_bytes: int
    largest: str
    """What takes most of them."""

    @property
    def needed_bytes(self) -> int:
        return self.rank_bytes + _WORKING_BYTES


def format_bytes(count: float) -> str:
    count = float(f"{count:.3g}")
    power = min(6, int(math.log10(max(count, 1)) // 3))
    return f"{count / 1000**power:.3g} {['B', 'kB', 'MB', 'GB', 'TB', 'PB', 'EB'][power]}"


def size_up(case: Case, context: Context) -> Size:
    """Collective."""
    size = context.once(measure, case, context.size, context.precision)
    with blaming(case.origin):
        _check_memory(size.needed_bytes, size.largest, context)
    return size


def check_precision(case: Case, precision: str) -> None:
    if precision not in case.job.precisions:
        raise InputError(
            f"{case.job_name} computes in {' or '.join(case.job.precisions)} precision only, "
            f"not in {precision}: change --precision"
        )


def measure(case: Case, ranks: int, precision: str) -> Size:
    """The size on the fullest of so many ranks, wherever they will run."""
    check_precision(case, precision)
    with blaming(case.origin):
        estimate, largest, reals = _measure(case, ranks)
    return Size(estimate, reals * np.dtype(PRECISIONS[precision]).itemsize, largest)


def _measure(case: Case, ranks: int) -> tuple[Estimate, str, int]:
    """The estimate, what takes the most memory, and the reals on the fullest rank."""
    try:
        estimate = case.job.estimate(case.settings)
        steps, _ = float(estimate.steps), float(math.prod(estimate.shape))
    except (OverflowError, ZeroDivisionError) as error:
        raise InputError(f"its size cannot be computed ({error}): are the units right?") from None
    if steps > MOST_STEPS:
        raise InputError(
            f"it takes {steps:.3g} steps, and the limit is {MOST_STEPS:.0e}: are the units right?"
        )
    if steps < 0 or not steps.is_integer():
        raise Error(f"the job's estimate must give a whole number of steps, not {estimate.steps}")
    # As Python's integers, since a product of NumPy's can overflow.
    shape, halo = tuple(map(int, estimate.shape)), estimate.thinnest_block
    estimate = replace(estimate, shape=shape, steps=int(steps))
    reals = {name: int(count) for name, count in estimate.other_reals.items()}
    if shape:
        parts = partition(shape, ranks, (halo,) * len(shape))
        points = math.prod(-(-n // p) + 2 * halo * (p > 1) for n, p in zip(shape, parts))
        reals = {f"{estimate.points:,} points": points * estimate.reals_per_point, **reals}
    return estimate, max(reals, key=reals.__getitem__, default="its code"), sum(reals.values())


def _check_memory(rank_bytes: int, largest: str, context: Context) -> None:
    device = context.device
    on_gpu = device.target.kind == "gpu"
    room = math.inf if on_gpu else limits.free_address_space()
    ranks = context.allgather((context.host, device.identity, device.free_bytes(), room))
    sharers = Counter(each[:2] for each in ranks)
    for host, identity, free, room in ranks:
        if (need := rank_bytes * sharers[host, identity]) > free:
            memory, more = ("GPU memory", "GPUs") if on_gpu else ("memory", "hosts")
            raise InputError(
                f"it needs {format_bytes(need)} of {memory} on {host}, mostly for {largest}, and "
                f"{format_bytes(free)} is free: make it smaller, or spread it over more {more}"
            )
        if rank_bytes > room:
            raise InputError(
                f"it needs {format_bytes(rank_bytes)} of memory a rank, mostly for {largest}, and "
                f"ulimit -v leaves {format_bytes(room)}: make it smaller, or raise that limit"
            )
