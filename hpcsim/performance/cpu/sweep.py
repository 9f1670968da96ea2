"""How a CPU's loops go through a launch's box, and the streams of memory that they follow."""

import functools
import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from hpcsim.devices.device import Target
from hpcsim.kernels.form import Offset, walk
from hpcsim.kernels.plan import wakes_team
from hpcsim.kernels.schedule import Schedule, Triple
from hpcsim.kernels.skewing import Axis, shares, usual_tile
from hpcsim.kernels.tiling import BOX_WORDS, tile
from hpcsim.performance.cpu.paths import paths, remembered
from hpcsim.performance.workload import Workload


@dataclass(frozen=True)
class Stream:
    """One component of a field."""

    item_bytes: int
    offsets: frozenset[Offset]
    written: bool
    periodic: tuple[bool, ...]

    def reached(self, depth: int) -> set[Offset]:
        """From so many planes that are taken together, and share their loads."""
        return {(i + plane, j, k) for plane in range(depth) for i, j, k in self.offsets}

    def rows(self, depth: int) -> set[tuple[int, int]]:
        return {offset[:2] for offset in self.reached(depth)}

    def row_spans(self, depth: int) -> list[int]:
        """In each plane that they touch, from the first row to the last."""
        rows = defaultdict(list)
        for plane, row in self.rows(depth):
            rows[plane].append(row)
        return [max(each) - min(each) for each in rows.values()]

    @functools.cached_property
    def evolves(self) -> bool:
        """What a fused pass reads at offsets, it is taken to write in its next step."""
        return self.written or any(map(any, self.offsets))

    @functools.cached_property
    def spans(self) -> tuple[int, ...]:
        """From its least to its greatest offset, along each axis."""
        return tuple(max(shifts) - min(shifts) for shifts in zip(*self.offsets))


@remembered
def streams(workload: Workload) -> list[Stream]:
    offsets, written = defaultdict(set), set()
    for node in walk(workload.program.body):
        if node.op in ("load", "store"):
            key = node.detail.field, node.detail.component
            offsets[key].add(node.detail.offset)
            written |= {key} if node.op == "store" else set()
    return [
        Stream(
            np.dtype(field.memory.dtype).itemsize,
            frozenset(each),
            (field, component) in written,
            tuple(low == "periodic" for low, _ in field.walls),
        )
        for (field, component), each in offsets.items()
    ]


@remembered
def radii(workload: Workload) -> list[int]:
    offsets = [offset for each in streams(workload) for offset in each.offsets]
    return [max(map(abs, shifts)) for shifts in zip(*offsets)]


@dataclass(frozen=True)
class Sweep:
    """Counts are of one step."""

    tile: tuple[float, float, float]
    """The mean. Successive ones follow the first axis."""
    depth: int
    """Planes that are taken together."""
    units: float
    threads: int
    share: float
    """Of the work, that the busiest thread does."""
    wakings: float
    """Of the team."""
    rows: float
    """Pieces of rows."""
    vectors: float
    seams: float = 0.0
    """The share of the points that a fused pass comes back to, between its threads' parts."""
    rounds: float = 0.0
    """Of a fused pass's tasks."""
    by_walls: float = 0.0
    """The share of a fused pass's rows that have a wall in reach, and so go one by one."""


def sweep_of(workload: Workload, schedule: Schedule, threads: int) -> Sweep:
    if schedule.steps > 1:
        return _fused(workload, schedule, threads)
    box, width = workload.box, schedule.width
    planes, rows, length = box.shape
    tiling = tile(workload.program, schedule, Target("cpu"), box, 0)
    words = dict(zip(BOX_WORDS, np.frombuffer(tiling.words, np.int64).tolist()))
    marching = 1, min(rows, words["tile1"]), min(length, words["tile2"])
    threads = threads if wakes_team(workload.program, box.points, tiling.units) else 1
    share = math.ceil(tiling.units / threads) / tiling.units
    return Sweep(
        tile=marching if words["march"] > 1 else (1, rows, length),
        depth=1,
        units=tiling.units,
        threads=threads,
        share=max(share, paths(workload, width).heaviest_share(threads)),
        wakings=threads > 1,
        rows=planes * rows * words["count2"],
        vectors=planes * rows * -(-length // width),
    )


def axes_of(workload: Workload, width: int) -> list[Axis]:
    """As a fused pass sees them. Along the rows, tiles lean by whole vectors."""
    fields, box, reach = streams(workload), workload.box, radii(workload)
    leans = *reach[:2], -(-reach[2] // width) * width
    periodic = (any(each.periodic[axis] for each in fields) for axis in range(3))
    return list(map(Axis, box.start, box.stop, leans, periodic))


def fitting_tile(workload: Workload, schedule: Schedule, cache_bytes: int) -> Triple:
    point_bytes = sum(each.item_bytes for each in streams(workload))
    return usual_tile(axes_of(workload, schedule.width), schedule.steps, point_bytes, cache_bytes)


def _fused(workload: Workload, schedule: Schedule, threads: int) -> Sweep:
    box, steps, axes = workload.box, schedule.steps, axes_of(workload, schedule.width)
    wanted = schedule.tile if all(schedule.tile) else fitting_tile(workload, schedule, 1 << 20)
    parts = shares(axes, steps, threads)
    seams, pieces = [], []
    for axis, size, count in zip(axes, wanted, parts):
        cuts = (count - 1 + axis.periodic) * (count > 1 or size < axis.length)
        seams.append(cuts * 2 * (steps - 1) * axis.radius / axis.length)
        pieces.append(count * -(-axis.length // (count * size)) + cuts)
    planes, rows, length = box.shape
    threads = math.prod(parts)
    sizes = [each.length / count for each, count in zip(axes, pieces)]
    rounds = (1 + sum(map(bool, seams))) / steps
    inner = math.prod(max(0, 1 - 2 * each.radius / each.length) for each in axes[:2])
    return Sweep(
        tile=(sizes[0], sizes[1], sizes[2]),
        depth=schedule.depth,
        units=math.prod(pieces),
        threads=threads,
        share=1 / threads,
        wakings=(threads > 1) * rounds,
        rows=planes * rows * pieces[2],
        vectors=planes * rows * -(-length // schedule.width),
        seams=sum(seams),
        rounds=rounds,
        by_walls=1 - inner,
    )
