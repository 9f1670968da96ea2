"""Cut boxes into units of work, and give the words from which a kernel finds its points."""

import math
import struct
from dataclasses import dataclass

from hpcsim.devices.device import Target
from hpcsim.kernels.form import Program
from hpcsim.kernels.schedule import BAND, Box, Frame, Schedule

LAUNCH_WORDS = (
    *("backwards", "first_slice", "last_slice", "first_unit"),
    *(f"{name}{axis}" for name in ("low", "high") for axis in range(3)),
    *("stride0", "stride1", "origin", "rows", "column", "end0", "end1"),
)
"""A launch's arguments begin with these. The words of its boxes follow, then the kernel's own."""

BOX_WORDS = (
    *(f"{name}{axis}" for name in ("start", "stop") for axis in range(3)),
    *("first", "units", "tile1", "tile2", "count1", "count2", "march"),
    *("magic1", "shift1", "magic2", "shift2"),
)

SLICES = 32
"""A CPU's launch can be made in this many parts."""

_CACHED_PLANE = 1 << 15


@dataclass(frozen=True)
class Tiling:
    """A box cut into units of work: GPU blocks, or pieces that CPU threads share out."""

    units: int
    words: bytes


def launch_words(frame: Frame, first_unit: int, backwards: bool, slices: range) -> bytes:
    return _pack(
        *(backwards, slices.start, slices.stop, first_unit, *frame.low, *frame.high),
        *(*frame.strides, frame.origin, frame.rows, frame.column, *frame.ends),
    )


def tile(
    program: Program,
    schedule: Schedule,
    target: Target,
    box: Box,
    first: int,
    core: tuple[int, int] | None = None,
) -> Tiling:
    """`first` counts the units of the launch's earlier boxes. `core` is that of a `Pipeline`."""
    _, rows, length = shape = box.shape
    if target.kind == "cpu":
        # The thread count plays no part, so sums do not depend on it.
        # A few hundred points that each loop for long must still give every thread some.
        least = min(max(box.points // 64, 64), 512) if program.operations["loop"] else 512
        size = min(max(box.points // 1024, least), 16384) // 64 * 64
        tiles = (1, max(1, size // max(1, length)), size)
        if schedule.by_bands and length > BAND:
            bands = -(-length // BAND)
            columns = -(-length // (bands * schedule.width)) * schedule.width
            tiles = (1, size // columns, columns)
    elif core:
        tiles = (schedule.depth, *core)
    elif schedule.flat:
        tiles = (schedule.depth, 1, schedule.width)
    else:
        tiles = (schedule.depth, schedule.block[1], schedule.block[0] * schedule.width)
    counts = [-(-extent // each) or 1 for extent, each in zip(shape, tiles)]
    units = math.prod(counts)
    if target.kind == "gpu" and schedule.flat and not core:
        units = -(-units // schedule.threads)
    # CPU threads sweep in the order of memory while a few planes fit their caches. With larger
    # planes they march each tile along the first axis.
    march = counts[0] if rows * length > _CACHED_PLANE else 1
    words = _pack(
        *(*box.start, *box.stop, first, units, *tiles[1:], *counts[1:], march),
        *(*_divisor(counts[1]), *_divisor(counts[2])),
    )
    return Tiling(units, words)


def _pack(*words: int) -> bytes:
    return struct.pack(f"{len(words)}q", *words)


def _divisor(divisor: int) -> tuple[int, int]:
    """(m, s) such that n // divisor = n m >> s for n < 2**31 (Granlund and Montgomery 1994)."""
    shift = 31 + (divisor - 1).bit_length()
    return -(-(1 << shift) // divisor), shift
