"""The schedules that are worth considering for a launch on a GPU."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hpcsim.kernels.pipeline import can_stream
from hpcsim.kernels.schedule import DEEPEST_MARCH, Schedule, aligned_width, is_wide
from hpcsim.performance.gpu.marching import SPARE_REGISTERS, March, march_of
from hpcsim.performance.gpu.outline import outline_of
from hpcsim.performance.gpu.registers import (
    MOST_REGISTERS,
    allowed,
    registers,
    resident_blocks,
    spilled,
)
from hpcsim.performance.profile import GpuProfile, Profile
from hpcsim.performance.workload import Workload

_THREADS = 64, 128, 256, 512, 1024
_DEPTHS = 1, 2, 4, 8
_STEPS = 1, 2, 3, 4, 6, 8
_WAVES = 1, 2, 3, 4


def gpu_space(workload: Workload, profile: Profile, most_steps: int = 1) -> list[Schedule]:
    gpu = profile.processor
    assert isinstance(gpu, GpuProfile)
    return list(dict.fromkeys([*_plain(workload, gpu), *_shared(workload, gpu, most_steps)]))


def widths_of(workload: Workload) -> list[int]:
    """No word is wider than 16 bytes."""
    sizes = [np.dtype(each.dtype).itemsize for each in workload.program.fields]
    widest = aligned_width(min(4, 16 // max(sizes, default=8)), workload.frame, [workload.box])
    return [width for width in (1, 2, 4) if width <= widest]


def _plain(workload: Workload, gpu: GpuProfile) -> Iterator[Schedule]:
    program, (planes, rows, length) = workload.program, workload.box.shape
    wide, outline = is_wide(workload.frame, workload.box), outline_of(program)
    depths = [depth for depth in _DEPTHS if depth <= max(1, planes)]
    for width, depth, threads in itertools.product(widths_of(workload), depths, _THREADS):
        flat = Schedule(width, depth, (threads, 1), True, wide)
        if width * depth > 1 and registers(outline, flat, gpu).spilled:
            continue
        yield flat
        for held in (1024, 1280) if depth == 1 else ():
            yield Schedule(width, depth, (threads, 1), True, wide, resident=held // threads)
        for columns in (16, 32, 64, 128, 256):
            block = columns, threads // columns
            if 1 < block[1] <= rows and columns * width < 2 * length:
                yield Schedule(width, depth, block, False, wide, by_bands=program.by_bands)


def _shared(workload: Workload, gpu: GpuProfile, most_steps: int) -> Iterator[Schedule]:
    counts = [each for each in _STEPS if each <= most_steps]
    threads = (128, 256, 512, 1024) if workload.box.shape[1] > 1 else (32, 64, 128, 256, 512)
    for width in widths_of(workload)[-2:]:
        for depths in marches(workload, gpu, width, counts, threads):
            yield from depths[:2]


def marches(
    workload: Workload, gpu: GpuProfile, width: int, counts: Sequence[int], threads: Sequence[int]
) -> Iterator[list[Schedule]]:
    """Shared schedules of so many steps and about so many threads. Each list differs by depth."""
    planes, rows, _ = workload.box.shape
    if not (can_stream(workload.program) and planes > 1 and workload.box.points):
        return
    for tall in (1, 2, 4) if rows > 1 else (1,):
        for steps in counts:
            march = march_of(workload, width, tall, steps)
            if spilled(march.registers, MOST_REGISTERS):
                break
            for block in _blocks(march, width, tall, workload, threads):
                shape = Schedule(width, 1, block, False, shared=True, rows=tall, steps=steps)
                if found := _depths(workload, march, shape, gpu):
                    yield found


def _blocks(
    march: March, width: int, tall: int, workload: Workload, sizes: Sequence[int]
) -> list[tuple[int, int]]:
    """Near some round sizes, the smallest that cover a plane with as few tiles."""

    def fitted(threads: int, each: int, margin: int, extent: int) -> int:
        core = threads * each - 2 * margin
        if core < max(1, min(extent, 2 * margin)):  # Most of its work would be another tile's too.
            return 0
        return math.ceil((math.ceil(extent / math.ceil(extent / core)) + 2 * margin) / each)

    _, rows, length = workload.box.shape
    found = set()
    for threads in sizes:
        for most in (20, 36, 68) if rows > 1 else (threads,):
            if across := fitted(most, width, march.margins[1], length):
                found.add((across, fitted(threads // across, tall, march.margins[0], rows)))
    return sorted(block for block in found if math.prod(block) >= 16)


def _depths(workload: Workload, march: March, shape: Schedule, gpu: GpuProfile) -> list[Schedule]:
    """With slabs that just fill the GPU once or a few times, those of the fewest turns first."""
    planes, *plane = workload.box.shape
    # Padding adds less than a word for each of four rows of threads at each end, in both turns.
    shared = march.shared_bytes(shape.threads) + 64 * (4 * shape.block[0] + 4 + len(march.words))
    most = allowed(shape, gpu)
    if spilled(march.registers, most) or shared > gpu.shared_bytes_per_block:
        return []
    resident = resident_blocks(
        shape.threads, min(most, march.registers + SPARE_REGISTERS), shared, gpu
    )
    tiles = math.prod(math.ceil(n / each) for n, each in zip(plane, march.core(shape)))
    wave, turns = max(1, resident) * gpu.multiprocessors, {}
    for waves in _WAVES:
        depth = max(math.ceil(planes / max(1, waves * wave // tiles)), min(planes, march.lead_in))
        depth = min(depth, DEEPEST_MARCH)
        turns[depth] = math.ceil(tiles * math.ceil(planes / depth) / wave) * (depth + march.lead_in)
    shape = replace(shape, resident=resident, wide=is_wide(workload.frame, workload.box))
    return [replace(shape, depth=depth) for depth in sorted(turns, key=turns.__getitem__)]
