"""The work of a shared schedule, whose blocks march a tile through the planes for several steps."""

import math
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from hpcsim.kernels.form import Program
from hpcsim.kernels.pipeline import Pipeline, unrolled_turns
from hpcsim.kernels.schedule import Schedule
from hpcsim.performance.gpu.geometry import spanned
from hpcsim.performance.gpu.instructions import ISSUED, Mix, instructions, mix_of
from hpcsim.performance.gpu.optimised import steady
from hpcsim.performance.gpu.outline import Outline, covered, outline_of
from hpcsim.performance.gpu.work import LINE, SECTOR, WARP, Use, Work
from hpcsim.performance.workload import Workload

# Registers, fitted to the fewest with which NVRTC spills none, which they miss by 7% on average:
# for indices, and then for each word that is held from turn to turn, is live within a point or is
# loaded in a turn; for each test of a wall across the planes and within them; and for each point
# of each step, where functions branch.
_BASE, _HELD, _LIVE, _LOADED, _ACROSS, _WITHIN, _FENCED = 11.5, 1.39, 1.09, 0.46, 0.79, 1.66, 0.38

SPARE_REGISTERS = 10
"""That the compiler also takes where it may, to have more instructions in flight."""


@dataclass(frozen=True)
class March:
    """What a `Pipeline` does whatever its block and depth."""

    margins: tuple[int, int]
    reach: int
    """Across the planes."""
    lead_in: int
    unrolled: int
    """Turns are made in groups of so many."""
    copied: int
    """The registers that a turn moves, since too few turns are unrolled for them to age by name."""
    words: list[tuple[int, int]]
    registers: int
    loaded: list[tuple[int, int]]
    """The field's slot and the size of an item, for each component that it loads."""
    stored: list[tuple[int, int]]
    steady: Mix | None
    """If all steps work on one plane: the part of a point's work that they have in common."""

    def core(self, schedule: Schedule) -> tuple[int, int]:
        across, down = schedule.block
        rows, columns = self.margins
        return down * schedule.rows - 2 * rows, across * schedule.width - 2 * columns

    def shared_bytes(self, threads: int) -> int:
        """But for its padding."""
        return 2 * threads * sum(size for size, _ in self.words)


_marches: WeakKeyDictionary[Program, dict[object, March]] = WeakKeyDictionary()


def march_of(workload: Workload, width: int, rows: int, steps: int) -> March:
    program, key = workload.program, (width, rows, steps, workload.moves)
    known = _marches.setdefault(program, {})
    if key not in known:
        schedule = Schedule(width, shared=True, rows=rows, steps=steps)
        line = Pipeline(program, schedule, workload.moves)
        sizes = {version: np.dtype(each.dtype).itemsize for version, each in line.windows.items()}
        outline, unrolled = outline_of(program), unrolled_turns(program, line)
        loaded = [(v.item.field.memory.slot, size) for v, size in sizes.items() if not v.step]
        across = sum(each.far for each in outline.walled if not each.axis) / max(1, len(loaded))
        within = {each[:2] for each in outline.walled if each.axis}
        needed = _BASE + _HELD * line.registers
        needed += _LIVE * outline.live_words * (1 + outline.side_branches)
        needed += _LOADED * width * rows * sum(max(4, size) for _, size in loaded) / 4
        needed += _ACROSS * steps * across + _FENCED * width * rows * steps * bool(outline.fences)
        needed += _WITHIN * sum(far * (rows if axis == 1 else 1) for axis, far in within)
        common = steady(program.body, {item.field for item in line.flow.evolving})
        same = sum((mix_of(node, program) for node in common), instructions())
        known[key] = March(
            line.margins,
            line.reach[0],
            line.lead_in,
            unrolled,
            line.registers * (unrolled < line.planes),
            line.words,
            round(needed),
            loaded,
            [(item.field.memory.slot, sizes[v]) for item, v in line.flow.results.items()],
            same if steps > 1 and line.lags[1] == line.lags[-1] else None,
        )
    return known[key]


def marching_work(workload: Workload, schedule: Schedule, point: Work) -> Work:
    """Of one pass. `point` is the work of one warp's pass through the kernel's body."""
    width, rows, steps = schedule.width, schedule.rows, schedule.steps
    march, outline = march_of(workload, width, rows, steps), outline_of(workload.program)
    (planes, *plane), core = workload.box.shape, march.core(schedule)
    tiles = math.prod(math.ceil(extent / max(1, each)) for extent, each in zip(plane, core))
    slabs = math.ceil(planes / schedule.depth)
    longest, last = (
        march.unrolled * math.ceil((each + march.lead_in) / march.unrolled)
        for each in (min(planes, schedule.depth), planes - (slabs - 1) * schedule.depth)
    )
    turns = tiles * ((slabs - 1) * longest + last)
    warps, points = math.ceil(schedule.threads / WARP), workload.box.points
    work = Work(tiles * slabs, march.registers, march.shared_bytes(schedule.threads))

    turn, start = _turn(march, outline, schedule, point.mix), instructions(march=1)
    work.mix = (turn * turns + start * work.blocks) * warps
    work.flops = point.flops * points * steps
    work.marches, work.waits = steps, turns / work.blocks
    work.serial, work.code = start[ISSUED] + longest * turn[ISSUED], turn[ISSUED] * march.unrolled

    passed = [(max(4, size), 1 + readers) for size, readers in march.words]
    work.l1_bytes = turns * schedule.threads * sum(size * times for size, times in passed)
    work.shared_accesses = turns * warps * sum(times for _, times in passed)
    grain = math.gcd(core[1], workload.frame.origin, *workload.frame.strides)
    tile_rows, tile_columns = schedule.block[1] * rows, schedule.block[0] * width
    for slot, size in march.loaded:
        run = -march.margins[1] * size, min(tile_columns, plane[1] + 2 * width) * size, grain * size
        work.l1_bytes += turns * tile_rows * tile_columns * size
        work.l2_read += turns * min(tile_rows, plane[0]) * SECTOR * spanned(*run, SECTOR)
        work.l2_requests += turns * tile_rows * spanned(*run)
        work.uses.append(Use(points * size, 0, points * size, slot=slot))
        work.reread += points / planes * size * (slabs > 1) * slabs * march.lead_in
    for slot, size in march.stored:
        run, runs = (
            (0, min(core[1], plane[1]) * size, grain * size),
            points / min(core[1], plane[1]),
        )
        work.l1_bytes += points * size
        work.store(points * size, runs * spanned(*run, SECTOR), runs * spanned(*run), True)
        work.uses.append(Use(0, points * size, points * size, slot=~slot if steps > 1 else slot))
    # Fused steps store to other memory, which then takes the field's place.
    twins = tuple(pair for slot, _ in march.stored for pair in ((slot, ~slot), (~slot, slot)))
    work.moves = twins if steps > 1 else ()
    work.l1_cycles = work.l1_bytes / LINE
    work.slab_bytes = sum(use.distinct for use in work.uses) / slabs
    return work


def _turn(march: March, outline: Outline, schedule: Schedule, point: Mix) -> Mix:
    """A thread's instructions."""
    width, rows, steps = schedule.width, schedule.rows, schedule.steps
    words = max((size for _, size in march.stored), default=4) / 4
    # A patch is aligned with the rows' ends, so only its outer points can meet those walls.
    reach = {True: 0.0, False: 0.0}
    for axis, far, fixed, offsets in outline.walled:
        reach[fixed] += far * covered(offsets, (1, rows, 1 if axis == 2 else width))
    # Near a wall, each point has its own view of its neighbours.
    shared = outline.uniform * (width * rows - 1)
    if not outline.walled and march.steady is None:
        shared = outline.saved((march.unrolled, rows, width)) / march.unrolled
    tests = sum(rows if axis == 1 else 1 for axis, _ in {each[:2] for each in outline.walled})
    body, near_walls = steps * (point * width * rows - shared), steps
    if march.steady is not None:
        body, near_walls = body - (steps - 1) * width * rows * march.steady, 1
    return body + instructions(
        turn=1,
        wrapped=outline.wraps,
        plane_access=rows * (len(march.loaded) + len(march.stored)),
        passed=sum(1 + readers for _, readers in march.words),
        copied=march.copied,
        put_off=steps * width * rows * outline.side_branches,
        mirrored=near_walls * words * reach[False],
        replaced=steps * words * reach[True],
        wall=near_walls * tests,
    )
