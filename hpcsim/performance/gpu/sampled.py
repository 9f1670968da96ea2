"""The work of branches, loops, gathers and atomics, counted on a sample of a launch's blocks."""

import copy
import math
from collections import defaultdict
from dataclasses import replace

import numpy as np

from hpcsim.devices.device import HostArray
from hpcsim.kernels.form import Memory
from hpcsim.kernels.schedule import Schedule
from hpcsim.performance.gpu.geometry import Geometry
from hpcsim.performance.gpu.instructions import FLOPS, ISSUED
from hpcsim.performance.gpu.outline import Outline
from hpcsim.performance.gpu.reuse import KINDS, distinct, uses_of
from hpcsim.performance.gpu.work import LINE, SECTOR, WARP, Work
from hpcsim.performance.profile import GpuProfile
from hpcsim.performance.trace import Visit, loop_lengths, memory_of, trace
from hpcsim.performance.workload import Workload

_SAMPLED_POINTS = 1 << 14

# Flat blocks are drawn in runs of so many threads, so that all sizes of block see the same points.
_RUN = 1024

# Of a warp's stores to a sector that it has just stored to, L1 merges about this share.
_MERGED = 0.77


def sampled_work(workload: Workload, outline: Outline, schedule: Schedule, gpu: GpuProfile) -> Work:
    """Of all but the streams. A thread's planes are taken as if other threads had them."""
    shape = replace(schedule, depth=1, resident=0)
    known = workload.memo
    key = shape, gpu.l1.size_bytes, gpu.multiprocessors
    if key not in known:
        known[key] = _Sample(workload, outline, shape, gpu).work
    return copy.deepcopy(known[key])


def _draw(workload: Workload, geometry: Geometry) -> tuple[HostArray, HostArray, int]:
    """Runs of blocks: the first of each, how many runs it stands for, and the blocks of a run.

    They are spread evenly over the work, so those with long loops are the likelier to be drawn.
    """
    schedule = geometry.schedule
    size = max(1, _RUN // schedule.threads) if schedule.flat else 1
    runs, points = math.ceil(geometry.blocks / size), size * schedule.threads * schedule.width
    count = max(8, _SAMPLED_POINTS // points)
    if runs <= count:
        return np.arange(runs) * size, np.ones(runs), size
    # Steps of the golden ratio keep the draws from falling in step with the rows.
    marks = (np.arange(count) + (0.5 + np.arange(count) * (5**0.5 - 1) / 2) % 1) / count
    known = workload.memo
    if "lengths" not in known:
        known["lengths"] = loop_lengths(workload) if workload.box.shape[:2] == (1, 1) else None
    if (lengths := known["lengths"]) is None or not schedule.flat:
        return (marks * runs).astype(int) * size, np.full(count, runs / count), size
    edges = np.arange(0, lengths.size, points)
    loads = np.add.reduceat(lengths, edges) + points
    order = np.argsort(loads, kind="stable")
    drawn = order[np.searchsorted(loads[order].cumsum(), marks * loads.sum())]
    weights = loads.sum() / count / loads[drawn]
    return np.append(drawn, lengths.argmax() // points) * size, np.append(weights, 0), size


def _traced(workload: Workload, points: HostArray) -> list[Visit]:
    """The last trace is kept, since blocks of other sizes take the same points in another order."""
    order = np.lexsort(points[::-1])
    last, visits = workload.memo.get("traced", (None, []))
    if not np.array_equal(last, points[:, order]):
        visits = trace(workload, points[:, order])
        workload.memo["traced"] = points[:, order], visits
    return [replace(each, lanes=order[each.lanes]) for each in visits]


class _Sample:
    """An instruction is one warp's pass through an access, for one of its threads' points."""

    def __init__(
        self, workload: Workload, outline: Outline, schedule: Schedule, gpu: GpuProfile
    ) -> None:
        self.workload, self.gpu, geometry = workload, gpu, Geometry(schedule, workload.box)
        self.work = work = Work(geometry.blocks)
        firsts, weights, size = _draw(workload, geometry)
        # Neighbours in this order lie far apart, as do the blocks that one multiprocessor gets.
        points, inside = geometry.points((np.arange(size)[:, None] + firsts).ravel())
        self._weights = np.tile(weights, size)
        self._weights *= workload.box.points / (self._weights @ inside.sum(axis=(1, 2)))
        self._runs, self._width = firsts.size, schedule.width
        block, thread, lane = np.nonzero(inside)
        warps = schedule.threads // WARP
        self._passes_in_block = warps * schedule.width
        passes = (block * warps + thread // WARP) * schedule.width + lane
        self._count = len(inside) * self._passes_in_block
        scales = np.repeat(self._weights, self._passes_in_block)
        waits, serial = np.zeros((2, self._count))
        accesses: dict[tuple[Memory, str], list[tuple[HostArray, ...]]] = defaultdict(list)
        for visit in _traced(workload, points[:, inside]):
            straight, own = outline.blocks[id(visit.block)], passes[visit.lanes]
            repeats = np.zeros(self._count)
            np.maximum.at(repeats, own, visit.weights)
            work.mix += straight.mix * (repeats @ scales)
            work.flops += straight.mix[FLOPS] * (visit.weights @ scales[own])
            waits += repeats * straight.waits
            serial += repeats * straight.mix[ISSUED]
            for node, items in visit.items.items():
                made = items >= 0
                found = own[made], items[made], (visit.weights * scales[own])[made]
                accesses[memory_of(node), KINDS[node.op]].append(found)
        slowest = [
            each.reshape(-1, warps, schedule.width).sum(axis=2).max(axis=1)
            for each in (waits, serial)
        ]
        work.waits, work.serial = (float(np.average(e, weights=self._weights)) for e in slowest)
        work.longest = float(slowest[0].max()), float(slowest[1].max())
        loads = serial.reshape(len(inside), -1).sum(axis=1)
        shares = loads / max(1, np.average(loads, weights=self._weights))
        work.spread = math.sqrt(np.average((shares - 1) ** 2, weights=self._weights))
        self._count_accesses(accesses, schedule)

    def _count_accesses(
        self, accesses: dict[tuple[Memory, str], list[tuple[HostArray, ...]]], schedule: Schedule
    ) -> None:
        work, reads = self.work, []
        work.gathered = gathered = set()
        fetches: dict[int, float] = {}
        totals: dict[Memory, dict[str, float]] = defaultdict(dict)
        for (memory, kind), found in accesses.items():
            itemsize = np.dtype(memory.dtype).itemsize
            passes, items, weights = map(np.concatenate, zip(*found))
            if not items.size:
                continue
            visits = np.repeat(np.arange(len(found)), [each[0].size for each in found])
            instructions = visits * self._count + passes
            scales = np.zeros(len(found) * self._count)
            np.maximum.at(scales, instructions, weights)
            sectors = distinct(instructions << 32 | items * itemsize // SECTOR % 2**32)
            lines = distinct(sectors // (LINE // SECTOR)) * (LINE // SECTOR)
            in_sectors, in_lines = (float(scales[each >> 32].sum()) for each in (sectors, lines))
            totals[memory][kind] = weights.sum()
            work.l1_bytes += weights.sum() * itemsize
            work.l1_lines += in_lines
            work.l1_cycles += np.dot(
                scales, _bank_cycles(instructions, items, itemsize, scales.size)
            )
            if kind == "read":
                fetches[memory.slot] = scales.sum()
                if any(each.slot == memory.slot for each in self.workload.program.fields):
                    components = distinct(items // self.workload.frame.storage).tolist()
                    gathered |= {(memory.slot, each) for each in components}
                owners = (sectors >> 32) % self._count
                reads.append((owners, memory.slot << 32 | sectors % 2**32, scales[sectors >> 32]))
                continue
            if kind == "write":
                once = distinct((sectors >> 32) % self._count << 32 | sectors % 2**32)
                in_sectors *= 1 - _MERGED * (1 - once.size / sectors.size)
                work.store(weights.sum() * itemsize, in_sectors, in_lines)
            else:
                again = np.dot(scales, _repeats(instructions, items, itemsize, scales.size))
                work.atomic_sectors += in_sectors
                work.atomic_lines += in_lines
                work.atomic_repeats += again
                work.contended = max(work.contended, _busiest(items, weights))
        if reads:
            self._count_misses(fetches, *map(np.concatenate, zip(*reads)))
        wave = self.gpu.multiprocessors * self.gpu.threads_per_multiprocessor * schedule.width
        work.uses = uses_of(self.workload, schedule, totals, wave)
        updated = [use for use, kinds in zip(work.uses, totals.values()) if "atomic" in kinds]
        work.crowded_lines = max(1, sum(use.at_once for use in updated) / LINE)

    def _count_misses(
        self, fetches: dict[int, float], passes: HostArray, sectors: HostArray, weights: HostArray
    ) -> None:
        """A block finds in L1 what it has read itself, and what the blocks just before it have.

        `fetches` counts the instructions that read each slot's array.
        """
        blocks, width = passes // self._passes_in_block, self._width
        held = distinct(blocks << 48 | sectors // (LINE // SECTOR)).size * LINE / self._weights.size
        self.work.loop_bytes = held
        turns = self.work.blocks / self.gpu.multiprocessors
        together = int(max(1, min(self.gpu.l1.size_bytes / held, turns, self._runs)))
        groups = blocks // self._runs * self._runs + blocks % self._runs // together
        keys, first = np.unique(groups << 48 | sectors, return_index=True)
        self.work.l2_read += SECTOR * weights[first].sum()
        if width > 1:
            apart = (groups * width + passes % width) << 48 | sectors
            again = weights[np.unique(apart, return_index=True)[1]].sum() - weights[first].sum()
            self.work.l2_again = SECTOR * again
        lines = keys // (LINE // SECTOR)
        starts = np.append(True, lines[1:] != lines[:-1])
        requests = np.bincount(keys[starts] >> 32 & 0xFFFF, weights[first][starts])
        self.work.l2_requests += requests.sum()
        self.work.far = sum(min(n, requests[s]) for s, n in fetches.items()) / sum(fetches.values())


def _bank_cycles(instructions: HostArray, items: HostArray, itemsize: int, count: int) -> HostArray:
    """For each instruction, the most words that it needs from one of L1's 32 banks."""
    size = max(4, itemsize)
    words, banks = distinct(instructions << 36 | items * itemsize // size % 2**36), LINE // size
    places, used = np.unique((words >> 36) * banks + words % banks, return_counts=True)
    most = np.zeros(count, int)
    np.maximum.at(most, places // banks, used)
    return most


def _repeats(instructions: HostArray, items: HostArray, itemsize: int, count: int) -> HostArray:
    """For each instruction, how often it returns to a sector, since lanes share a word there."""
    words, lanes = np.unique(instructions << 36 | items % 2**36, return_counts=True)
    sectors = words // max(1, SECTOR // itemsize)
    starts = np.flatnonzero(np.append(True, sectors[1:] != sectors[:-1]))
    return np.bincount(words[starts] >> 36, np.maximum.reduceat(lanes, starts) - 1, count)


def _busiest(items: HostArray, weights: HostArray) -> float:
    """A few hits on one word are chance, and say nothing of the whole launch."""
    _, places, hits = np.unique(items, return_inverse=True, return_counts=True)
    return float(np.bincount(places, weights).max()) if hits.max() > WARP else 0.0
