"""Which ghosts a stencil's offsets need, and which points can do without them."""

import itertools
from collections.abc import Iterable

from hpcsim.kernels.form import Offset
from hpcsim.kernels.schedule import Box

ROW_ALIGNMENT = 16
"""Ghosts and boundary strips along the last axis are this wide, which keeps rows aligned."""


def ghost_depths(offsets: Iterable[Offset], split: tuple[bool, ...]) -> dict[Offset, Offset]:
    """For each face, edge and corner that is read, how deep along each axis."""
    depths: dict[Offset, Offset] = {}
    for offset in offsets:
        # A diagonal offset crosses a corner at the corner, but edges and faces everywhere else.
        crossings = [(0, shift) if cut and shift else (0,) for shift, cut in zip(offset, split)]
        for crossing in itertools.product(*crossings):
            i, j, k = ((shift > 0) - (shift < 0) for shift in crossing)
            if i or j or k:
                a, b, c = map(max, depths.get((i, j, k), (0, 0, 0)), map(abs, crossing))
                depths[i, j, k] = a, b, c
    return dict(sorted(depths.items()))


def ghost_ranges(direction: Offset, depth: Offset, size: Offset, sent: bool) -> list[range]:
    """The ghosts on that side of a block or, if `sent`, the points that fill a neighbour's."""
    ranges = []
    for side, deep, points in zip(direction, depth, size):
        start = {-1: -deep, 0: 0, 1: points}[side] - (side * points if sent else 0)
        ranges.append(range(start, start + (deep if side else points)))
    return ranges


def peel(box: Box, margins: list[tuple[int, int]]) -> list[Box]:
    """`box` less a low and a high margin along each axis, then the slabs that were taken off."""
    start, stop = list(box.start), list(box.stop)
    slabs: list[Box] = []

    def part(axis: int, first: int, last: int) -> Box:
        a, b, c = (first if each == axis else start[each] for each in range(3))
        d, e, f = (last if each == axis else stop[each] for each in range(3))
        return Box((a, b, c), (d, e, f))

    for axis, (low, high) in enumerate(margins):
        unit = ROW_ALIGNMENT if axis == 2 else 1
        first = min(-(-low // unit) * unit, stop[axis])
        last = max((stop[axis] - high) // unit * unit, first) if high else stop[axis]
        slabs += part(axis, start[axis], first), part(axis, last, stop[axis])
        start[axis], stop[axis] = first, last
    return [part(0, start[0], stop[0]), *(slab for slab in slabs if all(slab.shape))]
