"""How the points of a box are shared among threads. A schedule never changes a stored bit."""

import math
import struct
from dataclasses import dataclass, replace

import numpy as np

from hpcsim.devices.device import Target
from hpcsim.errors import InputError
from hpcsim.kernels.form import Program, walk

Triple = tuple[int, int, int]

# A kernel with fewer operations than this waits for memory, and gains from wide, deep threads.
_LIGHT_KERNEL = 160

# Fewer operations than this take less time than waking a team of threads. A loop counts as many.
_SHARED_WORK, _LOOP_OPERATIONS = 200_000, 1000

_CACHED_PLANE = 1 << 15


@dataclass(frozen=True)
class Frame:
    """A rank's block. Its own points start at (0, 0, 0), and the grid spans low <= p < high."""

    low: Triple
    high: Triple
    strides: tuple[int, int]
    origin: int
    """Where in storage point (0, 0, 0) lies."""
    storage: int

    @staticmethod
    def line(count: int) -> "Frame":
        return Frame((0, 0, 0), (1, 1, count), (0, 0), 0, count)


@dataclass(frozen=True)
class Box:
    start: Triple
    stop: Triple

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(max(0, stop - start) for start, stop in zip(self.start, self.stop))


@dataclass(frozen=True)
class Schedule:
    width: int = 1
    """Points along the last axis that a thread takes at once: SIMD lanes, or one wide load."""
    depth: int = 1
    """GPU: planes that a thread marches through, sharing their loads."""
    block: tuple[int, int] = (128, 1)
    """GPU: threads of a block along the last and the middle axis."""
    flat: bool = True
    """GPU: a block takes consecutive points across the ends of rows, in place of a tile."""
    wide: bool = False
    """GPU: positions need 64 bits."""
    prefetch: int = 0
    """CPU: vectors ahead to ask for. Behind a long body, the processor does not look that far."""

    def __post_init__(self) -> None:
        sound = self.width in (1, 2, 4, 8, 16, 32, 64) and 1 <= self.depth <= 64
        if not (sound and min(self.block) > 0 and self.threads in range(32, 1025, 32)):
            raise InputError(
                f"{self} cannot run: the width is a power of two, it and the depth are at most "
                "64, and a block holds whole warps of 32 threads, up to 1,024"
            )

    @property
    def threads(self) -> int:
        return math.prod(self.block)


def choose_schedule(
    program: Program, target: Target, frame: Frame, box: Box, wish: Schedule | None
) -> Schedule:
    """`wish`, as far as the box allows it; without one, what suits the kernel."""
    usual = _default_schedule(program, target, frame, box)
    if wish is None or target.kind == "cpu":
        return wish or usual
    return replace(wish, width=_aligned_width(wish.width, frame, box), wide=wish.wide or usual.wide)


def _aligned_width(width: int, frame: Frame, box: Box) -> int:
    """A GPU thread's points must fill an aligned word."""
    return math.gcd(width, frame.origin, *frame.strides, box.start[2], box.shape[2])


def _default_schedule(program: Program, target: Target, frame: Frame, box: Box) -> Schedule:
    nodes = list(walk(program.body))
    heavy = len(nodes) > _LIGHT_KERNEL
    if target.kind == "cpu":
        lanes = target.vector_bytes // np.dtype(program.real).itemsize
        return Schedule(width=lanes, prefetch=2 * heavy)
    wide = max(frame.storage, *(high - low for low, high in zip(frame.low, frame.high))) >= 2**30
    fields = {node.detail.field.memory for node in nodes if node.op in ("load", "store")}
    planes, rows, length = box.shape
    # A small box needs every thread that it can get.
    large = planes * rows * length >= 2**21
    if not fields or (heavy and not large):
        return Schedule(wide=wide)
    # A heavy kernel has the registers for two points at most.
    width = min(4, 16 // max(np.dtype(memory.dtype).itemsize for memory in fields)) // (1 + heavy)
    width = _aligned_width(width, frame, box)
    if heavy:
        return Schedule(width, wide=wide)
    depth = 4 if large and planes >= 4 else 1
    tiled = rows >= 32 and length % (32 * width) == 0
    return Schedule(width, depth, (32, 8) if tiled else (256, 1), not tiled, wide)


GEOMETRY = (
    *(f"{name}{axis}" for name in ("start", "stop", "low", "high") for axis in range(3)),
    *("stride0", "stride1", "origin", "units", "tile1", "tile2", "count1", "count2", "march"),
    *("magic1", "shift1", "magic2", "shift2", "first_unit", "backwards"),
)
"""The words that precede a kernel's arguments."""


@dataclass(frozen=True)
class Tiling:
    """A box cut into units of work: GPU blocks, or pieces that CPU threads share out."""

    units: int
    threads: int
    """GPU: those of a block. CPU: 1 if the work is too little to share, else 0 for all."""
    words: bytes
    """All of `GEOMETRY` but its last two."""


def tile(program: Program, schedule: Schedule, target: Target, frame: Frame, box: Box) -> Tiling:
    planes, rows, length = box.shape
    points = planes * rows * length
    if target.kind == "cpu":
        # The thread count plays no part, so sums do not depend on it.
        size = min(max(points // 1024, 512), 16384) // 64 * 64
        tiles = (1, max(1, size // max(1, length)), size)
    elif schedule.flat:
        tiles = (schedule.depth, 1, schedule.width)
    else:
        tiles = (schedule.depth, schedule.block[1], schedule.block[0] * schedule.width)
    counts = [max(1, -(-extent // each)) for extent, each in zip(box.shape, tiles)]
    units = math.prod(counts)
    if target.kind == "gpu" and schedule.flat:
        units = -(-units // schedule.threads)
    # CPU threads sweep in the order of memory while a few planes fit their caches. With larger
    # planes they march each tile along the first axis.
    march = counts[0] if rows * length > _CACHED_PLANE else 1
    words = (
        *(*box.start, *box.stop, *frame.low, *frame.high, *frame.strides, frame.origin),
        *(units, *tiles[1:], *counts[1:], march, *_divisor(counts[1]), *_divisor(counts[2])),
    )
    threads = schedule.threads
    if target.kind == "cpu":
        costs = (_LOOP_OPERATIONS if node.op == "loop" else 1 for node in walk(program.body))
        threads = int(units == 1 or points * sum(costs) < _SHARED_WORK)
    return Tiling(units, threads, struct.pack(f"{len(words)}q", *words))


def _divisor(divisor: int) -> tuple[int, int]:
    """(m, s) such that n // divisor = n m >> s for n < 2**31 (Granlund and Montgomery 1994)."""
    shift = 31 + (divisor - 1).bit_length()
    return -(-(1 << shift) // divisor), shift
