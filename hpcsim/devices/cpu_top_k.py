"""The largest items of each row, by NumPy's partition."""

import numpy as np

from hpcsim.devices.device import HostArray

# So many items are partitioned at a time: they stay in the cache for the pass that follows.
_BLOCK_ITEMS = 1 << 18


def top_k(values: HostArray, largest: HostArray, columns: HostArray) -> None:
    step = max(1, _BLOCK_ITEMS // values.shape[1])
    for start in range(0, len(values), step):
        rows = slice(start, start + step)
        columns[rows] = _best_columns(values[rows], columns.shape[1])
        largest[rows] = np.take_along_axis(values[rows], columns[rows], 1)


def _best_columns(values: HostArray, k: int) -> HostArray:
    """Partitioning the values is faster than their indices, and leaves the ties to be chosen."""
    width = values.shape[1]
    least = np.partition(values, width - k, axis=1)[:, width - k, None]
    chosen = ~(values < least)  # With NaN, which a partition also puts last.
    found = np.flatnonzero(chosen)
    if len(found) > k * len(values):
        ranks, least = _rank(values), _rank(least)
        chosen, tied = ranks > least, ranks == least
        room = k - np.count_nonzero(chosen, axis=1)
        found = np.flatnonzero(chosen | (tied & (tied.cumsum(1, np.int32) <= room[:, None])))
    found = found.reshape(-1, k) % width
    ranks = _rank(np.take_along_axis(values, found, 1)).astype(np.int64)
    return np.sort(found - (ranks << 32), axis=1) & 0xFFFFFFFF


def _rank(values: HostArray) -> HostArray:
    """Integers in the order of the values, in which the zeros are equal and NaN is the largest."""
    size = values.view(np.int32) & 0x7FFFFFFF
    return np.where(np.isnan(values), 0x7FFFFFFF, np.where(values < 0, -size, size))
