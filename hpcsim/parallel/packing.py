"""Copy listed items between a field and a message: by runs where they are consecutive."""

import functools
from types import FunctionType
from typing import Any

import numpy as np

from hpcsim.devices.device import Device, HostArray
from hpcsim.kernels.intrinsics import index
from hpcsim.kernels.plan import Plan
from hpcsim.kernels.signature import ArrayType, ScalarType, Signature
from hpcsim.kernels.translation import Translation

# A point of `_copy_runs` takes this many items, so that several loads are in flight.
_DEPTH = 4
_SHORTEST_RUN, _MOST_LANES = 8, 128


def _copy_items(target: Any, source: Any, table: Any, lanes: int) -> None:
    _, _, item = index()
    target[table[0, item]] = source[table[1, item]]


def _copy_runs(target: Any, source: Any, table: Any, lanes: int) -> None:
    _, run, lane = index()
    to, start, count = table[0, run], table[1, run], table[2, run]
    places = [lane + k * lanes for k in range(_DEPTH)]
    values = [source[start + place] if place < count else False for place in places]
    for place, value in zip(places, values):
        if place < count:
            target[to + place] = value


@functools.lru_cache(maxsize=64)
def _translation(kernel: FunctionType, dtype: str, device: Device) -> Translation:
    items = ArrayType(dtype, 1)
    arguments = (items, items, ArrayType("int64", 2), ScalarType("int"))
    signature = Signature(3, arguments, dtype if dtype == "float32" else "float64", trusted=True)
    return Translation(kernel, signature, False, device)


def _run_starts(to: HostArray, start: HostArray) -> HostArray:
    return np.flatnonzero(np.r_[True, (np.diff(to) != 1) | (np.diff(start) != 1)])


class Copy:
    """`target[to] = source[start]`, for arrays that are named by their addresses."""

    def __init__(self, device: Device, dtype: str, to: HostArray, start: HostArray) -> None:
        self._device, self._dtype = device, dtype
        self._launches: list[tuple[Any, ...]] = []
        lengths = np.diff(_run_starts(to, start), append=to.size)
        long = np.repeat(lengths >= _SHORTEST_RUN, lengths)
        # A second launch costs more than a few short runs do.
        if np.count_nonzero(lengths < _SHORTEST_RUN) <= np.count_nonzero(lengths >= _SHORTEST_RUN):
            long[:] = True
        if long.any():
            self._add_runs(to[long], start[long])
        if not long.all():
            self._add(_copy_items, np.stack([to[~long], start[~long]]), 1, np.sum(~long))

    def _add_runs(self, to: HostArray, start: HostArray) -> None:
        firsts = _run_starts(to, start)
        lengths = np.diff(firsts, append=to.size)
        lanes = min(16 * -(-int(np.median(lengths)) // (16 * _DEPTH)), _MOST_LANES)
        within = np.arange(to.size) - np.repeat(firsts, lengths)
        firsts = np.flatnonzero(within % (_DEPTH * lanes) == 0)
        table = np.stack([to[firsts], start[firsts], np.diff(firsts, append=to.size)])
        self._add(_copy_runs, table, firsts.size, lanes)

    def _add(self, kernel: Any, table: HostArray, rows: int, lanes: Any) -> None:
        translation, held = (
            _translation(kernel, self._dtype, self._device),
            self._device.xp.asarray(table),
        )
        (piece,) = Plan.of_rows(translation, rows, int(lanes)).next_sweep().rest
        words = self._device.address(held), *table.shape, lanes
        self._launches.append((piece, translation.pack, words, held))

    def launch(self, target: int, source: int) -> None:
        for piece, pack, words, _ in self._launches:
            piece.launch(pack((target, 0, source, 0, *words)))  # No length is read.
