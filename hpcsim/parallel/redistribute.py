"""Move an array between the ranks that own its items and slabs that are contiguous in global order.

Slabs follow from the array's shape alone, so they are the same on any number of ranks. A rank
handles one at a time, which bounds the host memory that it needs.
"""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcsim.devices.device import Array, HostArray
from hpcsim.parallel.context import Context
from hpcsim.parallel.field import Field
from hpcsim.parallel.index_layout import group_by_key

SLAB_BYTES = 1 << 24

_STRIP = 16


@dataclass(frozen=True)
class Spread:
    """An array of which this rank holds `local`, which is `whole[place]`."""

    shape: tuple[int, ...]
    place: tuple[Any, ...]
    """Slices for the first axes, or one array of ids for the first. Later axes are held whole."""
    local: Array
    """On the host or the device."""
    absent: float | None = None
    """What is collected for the ids that no rank holds, if there are any."""

    @staticmethod
    def of(field: Field, local: Array) -> "Spread":
        return Spread(field.shape, field.layout.select(())[2], local)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.local.itemsize


@dataclass(frozen=True)
class Slab:
    number: int
    offset: int
    """In bytes, from the start of the whole."""
    start: tuple[int, ...]
    shape: tuple[int, ...]


class Slabs:
    """Whole planes where one fits `most_bytes`, else rows, else parts of a row."""

    def __init__(self, spread: Spread, context: Context, most_bytes: int | None = None) -> None:
        self._spread, self._context = spread, context
        shape, itemsize = spread.shape, spread.local.itemsize
        self._strides = [itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        self._steps = [max(1, (most_bytes or SLAB_BYTES) // max(1, s)) for s in self._strides]
        self._counts = [-(-n // step) for n, step in zip(shape, self._steps)]
        self.count = math.prod(self._counts)

    @functools.cached_property
    def _grouped(self) -> list[HostArray]:
        """For each step along the first axis, where its ids lie in the local part."""
        return group_by_key(self._spread.place[0] // self._steps[0], self._counts[0])

    def collect(self) -> Iterator[tuple[Slab, HostArray]]:
        """Collective, to its end. This rank's share of the slabs, each with a copy of its items."""
        context, local = self._context, self._spread.local
        for slabs in self._rounds():
            parts = self._trade(
                [
                    shared and (shared[1], _host_copy(local[shared[0]], context))
                    for shared in map(self._shared, slabs)
                ]
            )
            if slab := slabs[context.rank]:
                yield slab, _joined(slab, list(filter(None, parts)), self._spread)

    def scatter(self, read: Callable[[Slab], HostArray]) -> None:
        """Collective. Fill the local part from slabs, of which this rank reads its share."""
        context, local = self._context, self._spread.local
        for slabs in self._rounds():
            shares = list(map(self._shared, slabs))
            wanted = self._trade([shared and shared[1] for shared in shares])
            values: Any = (slab := slabs[context.rank]) and read(slab)
            parts = self._trade([index and values[index] for index in wanted])
            for shared, part in zip(shares, parts):
                if shared:
                    local[shared[0]] = (
                        part if isinstance(local, np.ndarray) else context.xp.asarray(part)
                    )

    def _trade(self, values: list[Any]) -> list[Any]:
        """What a rank has for itself, which is often the most, is not copied through MPI."""
        rank = self._context.rank
        traded = self._context.alltoall([*values[:rank], None, *values[rank + 1 :]])
        return [*traded[:rank], values[rank], *traded[rank + 1 :]]

    def _rounds(self) -> Iterator[list[Slab | None]]:
        """A slab for each rank. They lie far apart, so that no one rank owns all their items."""
        size = self._context.size
        shares = [range(r * self.count // size, (r + 1) * self.count // size) for r in range(size)]
        for turn in range(max(map(len, shares))):
            yield [self._slab(share[turn]) if turn < len(share) else None for share in shares]

    def _slab(self, number: int) -> Slab:
        places = np.unravel_index(number, self._counts)
        start = tuple(int(place) * step for place, step in zip(places, self._steps))
        shape = tuple(min(s, n - at) for s, n, at in zip(self._steps, self._spread.shape, start))
        return Slab(number, sum(at * s for at, s in zip(start, self._strides)), start, shape)

    def _shared(self, slab: Slab | None) -> tuple[tuple[Any, ...], tuple[Any, ...]] | None:
        """The index of this rank's items of a slab, in the local part and in the slab."""
        if slab is None:
            return None
        place, indices = self._spread.place, []
        pair: tuple[Any, Any]
        for axis, (start, length) in enumerate(zip(slab.start, slab.shape)):
            if axis == 0 and not isinstance(place[0], slice):
                at = self._grouped[start // self._steps[0]]
                low, high = 0, at.size
                pair = self._context.xp.asarray(at), place[0][at] - start
            else:
                held = place[axis] if axis < len(place) else slice(0, self._spread.shape[axis])
                low, high = max(held.start, start), min(held.stop, start + length)
                pair = slice(low - held.start, high - held.start), slice(low - start, high - start)
            if low >= high:
                return None
            indices.append(pair)
        in_local, in_slab = zip(*indices)
        return in_local, in_slab


def _host_copy(part: Array, context: Context) -> HostArray:
    """In C order. NumPy transposes several times faster in strips, which stay in the cache."""
    if not isinstance(part, np.ndarray):
        return context.to_host(part)
    axis = max((each for each, n in enumerate(part.shape) if n > 2 * _STRIP), default=0)
    across = math.prod(part.shape[:axis])
    if across < _STRIP or part.strides[axis] <= min(part.strides[:axis]):
        return np.array(part, order="C")
    copy = np.empty(part.shape, part.dtype)
    for start in range(0, part.shape[axis], _STRIP):
        strip = (*[slice(None)] * axis, slice(start, start + _STRIP))
        copy[strip] = part[strip]
    return copy


def _joined(slab: Slab, parts: list[tuple[Any, HostArray]], spread: Spread) -> HostArray:
    if len(parts) == 1 and isinstance(parts[0][0][0], slice):
        return np.ascontiguousarray(parts[0][1])
    values = np.empty(slab.shape, spread.local.dtype)
    if spread.absent is not None:
        values.fill(spread.absent)
    for index, part in parts:
        values[index] = part
    return values
