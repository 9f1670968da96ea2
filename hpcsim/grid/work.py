"""How a grid's work is spread over its points, kept coarse enough for every rank to hold."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hpcsim.devices.device import HostArray
from hpcsim.errors import InputError

_MOST_CELLS = 1 << 20


class Work:
    """`given` is an array of the grid's shape, or a function of coordinates, for each point's cost.

    It is summed, or sampled, over cells of several points. The mean cost of a point becomes 1.
    """

    def __init__(
        self, given: Any, shape: tuple[int, ...], origin: Sequence[float], spacing: Sequence[float]
    ) -> None:
        cells = list(shape)
        while math.prod(cells) > _MOST_CELLS:
            cells[cells.index(max(cells))] //= 2
        self._edges = [np.arange(count + 1) * n // count for n, count in zip(shape, cells)]
        if callable(given):
            middles = ((edges[:-1] + edges[1:]) // 2 for edges in self._edges)
            lines = (o + h * at for o, h, at in zip(origin, spacing, middles))
            costs = checked_costs(given(*np.meshgrid(*lines, indexing="ij")), tuple(cells))
            sums = math.prod(np.ix_(*map(np.diff, self._edges)), start=costs)
        else:
            sums = checked_costs(given, shape)
            for axis, edges in enumerate(self._edges):
                sums = np.add.reduceat(sums, edges[:-1], axis, float)
        if not sums.any():
            raise InputError("a grid's work is zero everywhere")
        # The work between the first corner and each corner of the cells.
        self._totals = np.pad(sums * (math.prod(shape) / sums.sum()), (1, 0))
        for axis in range(len(shape)):
            self._totals = self._totals.cumsum(axis)

    def quantiles(self, axis: int, parts: int) -> HostArray:
        """Where planes across `axis` divide the work into equal parts."""
        along = self._totals[
            tuple(slice(None) if a == axis else -1 for a in range(len(self._edges)))
        ]
        return np.interp(along[-1] * np.arange(1, parts) / parts, along, self._edges[axis])

    def heaviest(self, cuts: Sequence[Sequence[int]]) -> float:
        """The work of the block that has the most."""
        totals = self._totals
        for edges, planes in zip(self._edges, cuts):
            at = np.interp(planes, edges, np.arange(edges.size))
            below = np.minimum(at.astype(int), edges.size - 2)
            low, high = (np.moveaxis(totals[each], 0, -1) for each in (below, below + 1))
            totals = np.diff(low + (at - below) * (high - low))
        return totals.max()


def checked_costs(costs: Any, shape: tuple[int, ...]) -> HostArray:
    array = np.asarray(costs)
    if array.shape != shape or array.dtype.kind not in "buif":
        raise InputError(f"a grid's work must be numbers of shape {shape}, not {costs!r:.40}")
    if not (array.min() >= 0 and np.isfinite(array.max())):
        raise InputError("a grid's work must be finite, and not negative")
    return array
