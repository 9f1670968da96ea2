"""Orders of a matrix's rows in which neighbours lie close together."""

from typing import Any

import numpy as np

from hpcsim.devices.device import HostArray
from hpcsim.kernels.schedule import Schedule
from hpcsim.steps.host import run_on_host
from hpcsim.steps.kernel import range_kernel

# Rows are sorted by length among so many. More would pad less, and scatter a warp's gathers more.
_WINDOW = 256


@range_kernel
def _search(_: int, starts: Any, columns: Any, seeds: Any, waiting: Any, queue: Any) -> None:
    head, tail = 0, 0
    for number in range(len(seeds)):
        if waiting[seeds[number]]:
            waiting[seeds[number]] = False
            queue[tail] = seeds[number]
            tail += 1
        while head < tail:
            row = queue[head]
            head += 1
            for entry in range(starts[row], starts[row + 1]):
                column = columns[entry]
                if waiting[column]:
                    waiting[column] = False
                    queue[tail] = column
                    tail += 1


_search.schedule = Schedule(width=1)


def breadth_first(
    starts: HostArray, columns: HostArray, rows: HostArray, size: int, first: int | None = None
) -> HostArray:
    """`rows`, front by front through their own graph, whose columns are below `size`.

    It starts at `first`, or else where a trial search ends, which is at a far end of the graph.
    SciPy's search takes neither 2**31 entries, nor part of a graph, nor one in several pieces.
    """
    if not rows.size:
        return rows
    if first is None:
        first = breadth_first(starts, columns, rows, size, rows[0])[-1]
    waiting, queue = np.zeros(size, bool), np.empty(rows.size, np.int64)
    waiting[rows] = True
    run_on_host(_search, 1, starts, columns, np.append(first, rows), waiting, queue)
    return queue


def longest_axis(points: HostArray) -> HostArray:
    """The coordinate in which the points spread the most."""
    return max(points.T, key=lambda along: float(along.std()))


def sorted_in_windows(rows: HostArray, lengths: HostArray) -> HostArray:
    """`rows`, with the longest first within each window, so that a slice's are nearly equal."""
    keys = np.ones(-(-rows.size // _WINDOW) * _WINDOW, np.int16)
    keys[: rows.size] = -np.minimum(lengths[rows], 2**15 - 1)
    within = np.argsort(keys.reshape(-1, _WINDOW), axis=1, kind="stable")
    within += np.arange(0, keys.size, _WINDOW)[:, None]
    return rows[within.ravel()[: rows.size]]
