"""Edges in compressed rows: their transposition, and their place in a device's memory."""

from typing import Any, NamedTuple

import numpy as np

from hpcsim.devices.device import Array, Device, HostArray
from hpcsim.kernels.team.operations import barrier, item
from hpcsim.sparse.network.spread import each
from hpcsim.steps.host import host_context
from hpcsim.steps.team import Team, launch_team


class Rows(NamedTuple):
    """Row r has the entries from `starts[r]` to `starts[r + 1]`.

    On a device, those before `split` may lie in the host's memory, in the two `far` arrays.
    """

    starts: Array
    ends: Array
    """The vertex at the other end of each edge."""
    weights: Array = None
    split: int | None = None
    far_ends: HostArray | None = None
    far_weights: HostArray | None = None

    @property
    def entries(self) -> int:
        return len(self.ends) + (self.split or 0)

    @property
    def entry_bytes(self) -> int:
        return 4 + (0 if self.weights is None else self.weights.itemsize)


def end_of(rows: Rows, entry: int, valid: bool = True) -> int:
    """In a kernel, as is `weight_of`. Zero where it is not valid."""
    return _entry(rows.ends, rows.far_ends, rows.split, entry, valid)


def weight_of(rows: Rows, entry: int, valid: bool) -> Any:
    if rows.weights is None:
        return 1
    return _entry(rows.weights, rows.far_weights, rows.split, entry, valid)


def _entry(near: Any, far: Any, split: Any, entry: int, valid: bool) -> Any:
    if far is None:
        return item(near, entry, valid)
    there = item(far, entry, valid & (entry < split))
    here = item(near, entry - split, valid & (entry >= split))
    return there if entry < split else here


def placed(rows: Rows, device: Device, share: float = 1) -> Rows:
    """With this share of the entries in the device's memory.

    The first ones stay on the host. Their rows are the longest, and cross the bus in whole lines.
    """
    small = rows.entries < 2**31
    starts = device.xp.asarray(rows.starts.astype(np.int32 if small else np.int64))
    split = min(rows.entries, -(-int(rows.entries * (1 - share)) // 32) * 32)

    def near(array: Any) -> Array:
        if array is None or device.xp is np:
            return array if array is None else array[split:]
        copy = device.xp.empty(len(array) - split, array.dtype)
        if len(copy):
            copy.set(array[split:])  # `asarray` would pin as much again on the host.
        return copy

    def far(array: Any) -> HostArray | None:
        if array is None:
            return None
        copy = device.reachable(split, array.dtype)
        copy[:] = array[:split]
        return copy

    here = Rows(starts, near(rows.ends), near(rows.weights))
    if not split:
        return here
    return here._replace(split=split, far_ends=far(rows.ends), far_weights=far(rows.weights))


def moved_to_host(rows: Rows, device: Device) -> Rows:
    """Of rows that were `placed`: with none of the entries left in the device's memory."""
    if not len(rows.ends):
        return rows

    def whole(far: HostArray | None, near: Array) -> HostArray | None:
        if near is None:
            return None
        return device.to_host(near) if far is None else np.concatenate([far, device.to_host(near)])

    parts = whole(rows.far_ends, rows.ends), whole(rows.far_weights, rows.weights)
    return placed(Rows(device.to_host(rows.starts), *parts), device, 0)


def transposed(
    rows: Rows, columns: int, order: HostArray | None = None, kept: HostArray | None = None
) -> Rows:
    """On the host. Row k of the result is column `kept[k]`, and its entries rise.

    Row `order[j]` becomes column j. By default all rows and columns keep their numbers.
    """
    device = host_context().device
    if order is None:
        order = np.arange(len(rows.starts) - 1)
    if kept is None:
        kept = np.arange(columns)
    order, kept = (np.ascontiguousarray(each, np.int32) for each in (order, kept))
    rows = rows._replace(starts=rows.starts.astype(np.int64, copy=False))
    work = np.cumsum(np.diff(rows.starts)[order] + 1)
    total = int(work[-1]) if len(work) else 0
    # Each part of the rows has a cursor in every column, so no two threads meet.
    parts = max(1, min(device.processors, 2 * total // max(1, columns), total >> 16))
    cuts = np.searchsorted(work, np.arange(parts + 1) * total // parts, side="right")
    cursors = np.zeros((parts, columns), np.int64)
    lengths, gate = np.zeros(len(kept) + 1, np.int64), np.zeros(1, np.int32)
    launch_team(_count, device, total, rows[:2], order, cuts, cursors, kept, lengths, gate)
    starts = np.cumsum(lengths, out=lengths)
    weights = None if rows.weights is None else np.empty(starts[-1], rows.weights.dtype)
    result = Rows(starts, np.empty(starts[-1], np.int32), weights)
    firsts = np.full(columns, -(2**62))
    firsts[kept] = starts[:-1]
    real = "float32" if weights is None else weights.dtype.name
    launch_team(_fill, device, total, rows, order, cuts, cursors, firsts, result, gate, real=real)
    return result


def _count(
    team: Team, rows: Any, order: Any, cuts: Any, cursors: Any, kept: Any, lengths: Any, gate: Any
) -> None:
    each(team, len(cursors), 1, _count_part, rows, order, cuts, cursors, grain=1)
    barrier(gate)
    each(team, len(kept), 1, _add_parts, kept, cursors, lengths)


def _count_part(part: int, _: int, rows: Any, order: Any, cuts: Any, cursors: Any) -> None:
    starts, ends = rows
    for number in range(cuts[part], cuts[part + 1]):
        for entry in range(starts[order[number]], starts[order[number] + 1]):
            cursors[part, ends[entry]] = cursors[part, ends[entry]] + 1


def _add_parts(row: int, _: int, kept: Any, cursors: Any, lengths: Any) -> None:
    length = 0
    for part in range(len(cursors)):
        length += cursors[part, kept[row]]
    lengths[row + 1] = length


def _fill(
    team: Team, rows: Rows, order: Any, cuts: Any, cursors: Any, firsts: Any, out: Rows, gate: Any
) -> None:
    each(team, len(firsts), 1, _place_cursors, cursors, firsts)
    barrier(gate)
    each(team, len(cursors), 1, _fill_part, rows, order, cuts, cursors, out, grain=1)


def _place_cursors(column: int, _: int, cursors: Any, firsts: Any) -> None:
    at = firsts[column]
    for part in range(len(cursors)):
        cursors[part, column], at = at, at + cursors[part, column]


def _fill_part(
    part: int, _: int, rows: Rows, order: Any, cuts: Any, cursors: Any, out: Rows
) -> None:
    for number in range(cuts[part], cuts[part + 1]):
        for entry in range(rows.starts[order[number]], rows.starts[order[number] + 1]):
            column = rows.ends[entry]
            at = cursors[part, column]
            if at >= 0:
                cursors[part, column], out.ends[at] = at + 1, number
                if out.weights is not None:
                    out.weights[at] = rows.weights[entry]
