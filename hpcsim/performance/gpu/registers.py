"""The registers that the compiler gives a thread, and the blocks that then fit a multiprocessor."""

import math
from typing import NamedTuple

from hpcsim.kernels.schedule import Schedule
from hpcsim.performance.gpu.outline import Outline, shifts
from hpcsim.performance.gpu.work import SCHEDULERS, WARP
from hpcsim.performance.profile import GpuProfile

MOST_REGISTERS = 255

# Registers are given out to a warp in eights, from the files of four schedulers. The driver keeps
# this much shared memory for each block.
_GRAIN, _RESERVED_BYTES = 8, 1024

# Fitted to NVRTC's counts, which they miss by 11% on average: those for indices and addresses; the
# share of the typed form's live values that is left once the compiler has reordered them, for one
# point and for several; the share of the loads that it keeps in flight, for one plane and for
# several; and those for each word that waits for a wide store.
_BASE, _LIVE_ALONE, _LIVE_TOGETHER, _PLANE, _PLANES, _WAITING = 16, 0.55, 0.92, 0.36, 0.88, 1.2

# It cannot reorder across branches. So many of them undo half of what reordering saves.
_SOME_FENCES = 12

# Pressed, the compiler does with this share of them. The first few that it spills are seldom used,
# and from about this many on, each is stored several times.
_PRESSED, _SELDOM, _RESPILLED = 0.9, 40, 4

# To keep its occupancy, it reorders a shallow thread that needs less than this many times the room.
_SQUEEZED = 1.35


class Registers(NamedTuple):
    used: int
    spilled: float
    """The words that a thread stores for want of more."""
    batches: float
    """In which its loads are made, for want of room for all at once."""
    fetch_batches: float
    """The same for the fetches of a loop."""


def registers(outline: Outline, schedule: Schedule, gpu: GpuProfile) -> Registers:
    """For a schedule that is not shared."""
    width, depth = schedule.width, schedule.depth
    loaded = stored = 0.0
    for stream, count in outline.streams.items():
        for _, _, along in shifts(stream.offsets, width, depth):
            loaded += count * max(1, stream.itemsize * (1 if along else width) / 4)
        stored += count * stream.stored * stream.itemsize / 4
    live = outline.live_words * (_LIVE_TOGETHER if width * depth > 1 else _LIVE_ALONE)
    # Fields may overlap for all the compiler knows, so all planes are loaded before one is stored.
    in_flight = _PLANES if depth > 1 else _PLANE
    fenced = outline.fences / (outline.fences + _SOME_FENCES)
    live += fenced * (outline.live_words - live)
    in_flight += fenced * (_PLANES - in_flight)
    needed = _BASE + live + loaded * in_flight
    needed += _WAITING * (width - 1) * stored
    most, fetched = allowed(schedule, gpu), 2 * outline.fetches
    # Left to itself, it takes only those that cost no occupancy.
    threads = min(gpu.threads_per_multiprocessor, gpu.blocks_per_multiprocessor * schedule.threads)
    room = most if schedule.resident else gpu.registers_per_multiprocessor // threads
    least = min(needed, room) if depth <= 2 and needed < _SQUEEZED * room else needed
    used = min(most, max(least, min(_BASE + loaded + fetched, room)))
    batches = max(1, loaded / max(1, used - _BASE)) if depth == 1 else 1
    fetch_batches = max(1, (_BASE + fetched) / min(most, max(room, needed - _BASE)))
    return Registers(math.ceil(used), spilled(needed, most), batches, fetch_batches)


def spilled(needed: float, most: int) -> float:
    short = max(0, _PRESSED * needed - most)
    return _RESPILLED * short**2 / (short + _SELDOM)


def allowed(schedule: Schedule, gpu: GpuProfile) -> int:
    """By the kernel's launch bounds."""
    warps = math.ceil(schedule.threads / WARP) * max(1, schedule.resident)
    each = gpu.registers_per_multiprocessor // SCHEDULERS // math.ceil(warps / SCHEDULERS) // WARP
    return max(2 * _GRAIN, min(MOST_REGISTERS, each // _GRAIN * _GRAIN))


def resident_blocks(threads: int, registers: int, shared_bytes: int, gpu: GpuProfile) -> int:
    warps = math.ceil(threads / WARP)
    of_warp = math.ceil(registers / _GRAIN) * _GRAIN * WARP
    return min(
        gpu.blocks_per_multiprocessor,
        gpu.threads_per_multiprocessor // WARP // warps,
        gpu.registers_per_multiprocessor // SCHEDULERS // of_warp * SCHEDULERS // warps,
        gpu.shared_bytes_per_multiprocessor // (shared_bytes + _RESERVED_BYTES),
    )
