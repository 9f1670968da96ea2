"""How much of each indexed array a launch needs from DRAM, found on a run of successive blocks."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from hpcsim.devices.device import HostArray
from hpcsim.kernels.form import Memory
from hpcsim.kernels.schedule import Schedule
from hpcsim.performance.gpu.geometry import Geometry
from hpcsim.performance.gpu.work import Use
from hpcsim.performance.trace import memory_of, trace
from hpcsim.performance.workload import Workload

KINDS = {"fetch": "read", "load": "read", "put": "write", "store": "write", "atomic": "atomic"}

_WINDOW_POINTS, _DRAWN_POINTS = 1 << 16, 1 << 15

# DRAM is read in pairs of sectors. Where over half of a page is read, it is being streamed.
_BURST, _PAGE = 64, 4096

# A short run may see a strided sweep begin its bursts, and not use them up, so many times over.
_CHANCE = 2.5


class _Fresh(NamedTuple):
    """For a mean access, the bytes that the blocks just before its own had not touched."""

    all: float
    scattered: float
    seen: float = 0
    """The bytes that the whole run touched."""


def distinct(keys: HostArray) -> HostArray:
    """As `np.unique`, which is slower."""
    keys = np.sort(keys)
    return keys[np.append(True, keys[1:] != keys[:-1])] if keys.size else keys


def uses_of(
    workload: Workload, schedule: Schedule, accesses: dict[Memory, dict[str, float]], wave: int
) -> list[Use]:
    """`accesses` counts the launch's own, by kind, and `wave` the points that run at once.

    What is streamed again is taken to hit.
    """
    order = Schedule()
    if schedule.by_bands and not schedule.flat:
        order = Schedule(block=schedule.block, flat=False, by_bands=True)
    if ("fresh", order) not in workload.memo:
        workload.memo["fresh", order] = _fresh_bytes(workload, order)
    uses = []
    for memory, counts in accesses.items():
        itemsize, array = np.dtype(memory.dtype).itemsize, workload.slots[memory.slot]
        size, moved, apart = math.inf if array is None else array.size * itemsize, {}, 0.0
        at_once, points = 0.0, workload.box.points
        for kind, count in counts.items():
            fresh = workload.memo["fresh", order].get((memory, kind), _Fresh(itemsize, 0))
            moved[kind] = min(size, max(fresh.seen, count * fresh.all))
            further = max(0, min(1, wave / points) - _WINDOW_POINTS / points)
            at_once = max(at_once, fresh.seen + further * count * fresh.all)
            apart = max(apart, count * fresh.scattered)
        reached = max(moved.values())
        if apart > reached / _CHANCE:  # A short run cannot see how often these come back.
            if "reached" not in workload.memo:
                workload.memo["reached"] = _reached_bytes(workload)
            reached = min(reached, workload.memo["reached"].get(memory, math.inf))
        read, written = (
            min(reached, max(moved.get(kind, 0), moved.get("atomic", 0)))
            for kind in ("read", "write")
        )
        scattered = apart - reached if apart > _CHANCE * reached else 0
        uses.append(Use(read, written, reached, scattered, memory.slot, min(reached, at_once)))
    return uses


def _reached_bytes(workload: Workload) -> dict[Memory, float]:
    """Of each array in the whole launch, from how often points drawn at random meet in a burst.

    By Chao's estimate of the number of species (1984), the unseen are f1² / 2 f2, where f1 are
    seen once and f2 twice. An array is left out if the trace skips rounds of a loop over it.
    """
    box, found, skipped = workload.box, defaultdict(list), set()
    drawn = distinct(np.random.default_rng(0).integers(0, box.points, _DRAWN_POINTS))
    points = np.array(np.unravel_index(drawn, box.shape)) + np.array(box.start)[:, None]
    for visit in trace(workload, points):
        for node, items in visit.items.items():
            made, memory = items >= 0, memory_of(node)
            bursts = items[made] * np.dtype(memory.dtype).itemsize // _BURST
            found[memory].append(bursts * _DRAWN_POINTS + visit.lanes[made])
            skipped |= {memory} if visit.weights.max() > 1 else set()
    reached = {}
    for memory in found.keys() - skipped:
        met = distinct(np.concatenate(found[memory])) // _DRAWN_POINTS
        _, seen = np.unique(met, return_counts=True)
        unseen = np.sum(seen == 1) ** 2 / (2 * (1 + np.sum(seen == 2)))
        reached[memory] = float(_BURST * (seen.size + unseen))
    return reached


def _fresh_bytes(workload: Workload, schedule: Schedule) -> dict[tuple[Memory, str], _Fresh]:
    """Counted in the second half of a run from the launch's middle, or in all of a short one."""
    geometry = Geometry(schedule, workload.box)
    count = min(geometry.blocks, _WINDOW_POINTS // schedule.threads)
    points, inside = geometry.points((geometry.blocks - count) // 2 + np.arange(count))
    half, found = inside.sum() // 2 * (count < geometry.blocks), defaultdict(list)
    for visit in trace(workload, points[:, inside]):
        for node, items in visit.items.items():
            made, memory = items >= 0, memory_of(node)
            bursts = items[made] * np.dtype(memory.dtype).itemsize // _BURST
            found[memory, KINDS[node.op]].append(2 * bursts + (visit.lanes[made] >= half))
    shares = {}
    for key, parts in found.items():
        marks = np.concatenate(parts)
        if accesses := int((marks % 2).sum()):
            bursts, late = np.divmod(distinct(marks), 2)
            first = np.append(True, bursts[1:] != bursts[:-1])
            pages = bursts[first] * _BURST // _PAGE
            _, page, filled = np.unique(pages, return_inverse=True, return_counts=True)
            fresh, thin = late[first] == 1, filled[page] * _BURST < _PAGE / 2
            every, apart = (_BURST * each.sum() / accesses for each in (fresh, fresh & thin))
            shares[key] = _Fresh(every, apart, _BURST * first.sum())
    return shares
