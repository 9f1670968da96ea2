"""The traffic of a stencil's fields, from the footprints of a warp, a block and a slab."""

import functools
import math
from collections import Counter, defaultdict

from hpcsim.kernels.form import Offset
from hpcsim.kernels.schedule import Frame
from hpcsim.performance.gpu.geometry import Geometry, spanned
from hpcsim.performance.gpu.instructions import ISSUED, instructions
from hpcsim.performance.gpu.outline import Outline, Stream, shifts
from hpcsim.performance.gpu.work import LINE, SECTOR, Use, Work

Row = tuple[int, int, int]
"""Of a block's footprint: its shift from the block's first row, and the shifts of its two ends."""


def add_streams(work: Work, outline: Outline, frame: Frame, geometry: Geometry) -> None:
    width, depth, points = geometry.schedule.width, geometry.schedule.depth, geometry.box.points
    accesses, every = 0, set[Offset]()
    for stream, count in outline.streams.items():
        every |= (loads := shifts(stream.offsets, width, depth))
        accesses += count * (len(loads) + depth * stream.stored)
        _add_warps(work, stream, count, frame, geometry)
        # Looking a component up by index brings the same sectors.
        own = stream.slot, stream.fetched
        fetched = stream.fetched is not None and (work.gathered is None or own in work.gathered)
        if not fetched:
            _add_blocks(work, stream, count, frame, geometry)
        size, planes = count * points * stream.itemsize, len({at[0] for at in loads})
        read, written = size * (bool(loads) and not fetched), size * stream.stored
        work.uses.append(Use(read, written, max(read, written), slot=stream.slot))
        work.slab_bytes += size / geometry.box.shape[0] * max(planes, depth)
        work.reread += size * max(0, planes / depth - 1)
    coordinates = sum(len({at[axis] for at in every} - {0}) for axis in range(3))
    mix = instructions(
        access=accesses,
        component=accesses * outline.components,
        stream=outline.streams.total() * outline.components,
        place=len(every),
        coordinate=coordinates,
        fixed=width * depth * sum(len(each.offsets) for each in outline.walled if each.fixed),
    )
    work.mix += geometry.warps * mix
    work.serial += mix[ISSUED]


def _grain(frame: Frame, geometry: Geometry, threads: int) -> int:
    """In items: runs of so many threads along a row start at multiples of it."""
    schedule, (planes, rows, length) = geometry.schedule, geometry.box.shape
    run = math.gcd(threads * schedule.width, frame.origin)
    if not schedule.flat:
        return math.gcd(run, *frame.strides)
    dense = planes == 1 or (schedule.depth == 1 and frame.strides[0] == rows * length)
    return run if dense else math.gcd(run, frame.strides[0], rows * length)


def _add_warps(work: Work, stream: Stream, count: int, frame: Frame, geometry: Geometry) -> None:
    width, depth, size = geometry.schedule.width, geometry.schedule.depth, stream.itemsize
    rows, threads = geometry.warp
    grain, run = size * _grain(frame, geometry, threads), threads * width * size
    runs = count * geometry.threads / threads
    starts = Counter(
        (size * (i * frame.strides[0] + j * frame.strides[1] + k) % LINE, 1 if k else width)
        for i, j, k in shifts(stream.offsets, width, depth)
    )
    starts[0, width] += depth * stream.stored
    # Rows that start alike within a line meet in the same banks.
    apart = min(rows, LINE // math.gcd(LINE, size * frame.strides[1]))
    for (start, items), times in starts.items():
        work.l1_lines += runs * times * spanned(start, run - (width - items) * size, grain)
        work.l1_cycles += runs * times * max(1 / apart, run / LINE)
        work.l1_bytes += runs * times * threads * items * size
    if stream.stored:
        runs = count * geometry.box.points / (threads * width)
        sectors, lines = spanned(0, run, grain, SECTOR), spanned(0, run, grain)
        work.store(runs * run, runs * sectors, runs * lines, unread=not stream.offsets)


def _add_blocks(work: Work, stream: Stream, count: int, frame: Frame, geometry: Geometry) -> None:
    schedule, size = geometry.schedule, stream.itemsize
    (rows, threads), length = geometry.tile, geometry.box.shape[2]
    items = threads * schedule.width
    grain, blocks = size * _grain(frame, geometry, threads), geometry.threads / (rows * threads)
    plane = geometry.box.shape[1] * length
    if schedule.flat and items >= plane and stream.offsets:  # A block takes whole planes.
        first = len({at[0] for at in shifts(stream.offsets, 1, schedule.depth)})
        reached = first + (items / plane - 1) * schedule.depth
        read = count * blocks * size * plane * min(reached, geometry.box.shape[0])
        work.l2_read += read
        work.l2_requests += read / LINE
        return
    whole_rows = items % length == 0
    for footprint, planes in _footprints(stream.offsets, schedule.depth, rows).items():
        runs = [
            (row * frame.strides[1], items)
            if whole_rows
            else (row * frame.strides[1] + low, items + high - low)
            for row, low, high in footprint
        ]
        for (start, extent), times in Counter(_merged(runs, LINE // size)).items():
            place = (
                size * start,
                size * extent,
                math.gcd(grain, size * frame.strides[0]) if planes[1] else grain,
            )
            made = times * count * blocks * planes[0]
            work.l2_read += made * SECTOR * spanned(*place, SECTOR)
            work.l2_requests += made * spanned(*place)


@functools.lru_cache(4096)
def _footprints(
    offsets: frozenset[Offset], depth: int, rows: int
) -> dict[tuple[Row, ...], tuple[int, bool]]:
    """What a block reads of a plane: of how many planes, and whether any is not its first."""
    ends: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for plane, j, k in {(plane + i, j, k) for i, j, k in offsets for plane in range(depth)}:
        for row in range(j, j + rows):
            ends[plane][row].append(k)
    planes = defaultdict(list)
    for plane, each in ends.items():
        planes[tuple((row, min(k), max(k)) for row, k in sorted(each.items()))].append(plane)
    return {footprint: (len(each), any(each)) for footprint, each in planes.items()}


def _merged(runs: list[tuple[int, int]], period: int) -> list[tuple[int, int]]:
    """Runs that overlap or touch become one. Each has a start, modulo `period`, and an extent."""
    found = [runs[0]]
    for start, extent in runs[1:]:
        first, covered = found[-1]
        if start <= first + covered:
            found[-1] = first, max(covered, start + extent - first)
        else:
            found.append((start, extent))
    return [(start % period, extent) for start, extent in found]
