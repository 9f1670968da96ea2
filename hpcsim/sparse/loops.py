"""Each format's loop over a row's entries, in the kernel language.

All formats combine in one order: the entries of each chunk in turn, the chunks of each group in
turn, and then the groups. Only the last chunk and the last group of a row are short.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from hpcsim.kernels.intrinsics import apart, first_lane, listed, owned, unchecked

CHUNK = 64
GROUP = 64 * CHUNK
_GROUPS_AT_ONCE = 4

WARP_SLICE, VECTOR_SLICE = 32, 16
"""Rows whose entries are interleaved, on a GPU and on a CPU."""


def _add(total: float, term: float) -> float:
    return total + term


def _least(total: float, term: float) -> float:
    return term if (term < total) | (term != term) else total


def _greatest(total: float, term: float) -> float:
    return term if (term > total) | (term != term) else total


class Monoid(NamedTuple):
    combine: Callable[[float, float], float]
    identity: float
    empty: float
    """The total of a row with no entries."""


# Only a negative zero leaves every sum as it is.
MONOIDS = {
    "sum": Monoid(_add, -0.0, 0.0),
    "min": Monoid(_least, math.inf, math.inf),
    "max": Monoid(_greatest, -math.inf, -math.inf),
}


class Walk(NamedTuple):
    """What is compiled in of how entries are stored."""

    batch: int
    """Entries whose loads are in flight together. It divides a chunk."""
    slice_bits: int = 0
    """Of the number of rows in a slice. CSR has none."""
    in_step: bool = False
    """All lanes go through the slice's width together, so that their loads are consecutive."""
    near: bool = False
    """Some slices hold 16-bit offsets from the row."""
    far: bool = True
    """Some hold 32-bit columns."""
    nested: bool = False
    """Some rows have several chunks."""


class Way(NamedTuple):
    entry: Callable[..., float]
    monoid: Monoid
    walk: Walk


def _load(at: Any, k: int, steps: Any) -> Any:
    """The columns and the values of a run's entries k + each of `steps`."""
    columns, column_at, origin, values, value_at, stride = at
    found = [origin + unchecked(columns, column_at + k * stride + j * stride) for j in steps]
    return zip(found, [unchecked(values, value_at + k * stride + j * stride) for j in steps])


def _terms(way: Way, row: int, entries: Any, given: Any) -> Any:
    return [apart(way.entry, row, listed(column), value, *given) for column, value in entries]


def _steps(count: int, batch: int) -> Any:
    """A branch would make each load wait for the last, so past `count` the last one is repeated."""
    last = (min(count, batch) - 1) & (batch - 1)  # The mask lets the compiler use 32 bits.
    return [min(j, last) if j else 0 for j in range(batch)]


def _in_turn(way: Way, at: Any, row: int, span: Any, given: Any) -> float:
    """Entries from `first` to `stop`, of a run of `length`."""
    first, stop, length = span
    total, batch = way.monoid.identity, way.walk.batch
    left = (stop - first) & (batch - 1) if batch > 1 else 0
    for k in range(first, stop - left, batch):
        # Outside the branch: loads under a mask made the product 2.6 times as slow on an EPYC.
        entries = _load(at, k, range(batch))
        if not way.walk.in_step or k < length:
            total = _join(way, total, _terms(way, row, entries, given), batch)
    if left:
        entries = _load(at, stop - left, _steps(left, batch)[:-1])
        total = _join(way, total, _terms(way, row, entries, given), left)
    return total


def _join(way: Way, total: float, terms: Any, count: int) -> float:
    """With the first `count` terms, which is at least one."""
    for j, term in enumerate(terms):
        further = way.monoid.combine(total, term)
        total = further if j == 0 or j < count else total
    return total


def _in_chunks(way: Way, at: Any, row: int, stop: int, length: int, given: Any) -> float:
    if not way.walk.nested:
        return _in_turn(way, at, row, (0, stop, length), given)
    total = way.monoid.identity
    for group in range(0, stop, GROUP):
        subtotal = way.monoid.identity
        for chunk in range(group, min(group + GROUP, stop), CHUNK):
            span = chunk, min(chunk + CHUNK, stop), length
            subtotal = way.monoid.combine(subtotal, _in_turn(way, at, row, span, given))
        total = way.monoid.combine(total, subtotal)
    return total


def _run_total(way: Way, run: int, row: int, length: int, tables: Any, given: Any) -> float:
    """Of one stored run of entries, which belong to `row`."""
    starts, _, columns, offsets, values = tables
    walk = way.walk
    if not walk.slice_bits:
        start = unchecked(starts, run)
        return _in_chunks(way, (columns, start, 0, values, start, 1), row, length, length, given)
    bits, height = walk.slice_bits, 1 << walk.slice_bits
    number = first_lane(run) >> bits
    lane = run - (number << bits)
    value_at, column_at = unchecked(starts, 2 * number), unchecked(starts, 2 * number + 1)
    stop = (unchecked(starts, 2 * number + 2) - value_at) >> bits if walk.in_step else length
    if walk.near and (not walk.far or column_at < 0):
        at = offsets, ~column_at + lane, row, values, value_at + lane, height
        return _in_chunks(way, at, row, stop, length, given)
    at = columns, column_at + lane, 0, values, value_at + lane, height
    return _in_chunks(way, at, row, stop, length, given)


def row_total(way: Way, row: int, tables: Any, given: Any) -> float:
    """For CSR and sliced ELL."""
    length = unchecked(tables[1], row)
    total = _run_total(way, row, row, length, tables, given)
    return total if length else way.monoid.empty


def partial(row: int, column: int, value: float, partials: Any) -> float:
    return unchecked(partials, column)


def hybrid_total(way: Way, row: int, tables: Any, given: Any) -> float:
    """A long row has no entries in the slices: it combines the totals of its groups."""
    first_groups, groups = tables[5:]
    length = unchecked(tables[1], row)
    total = _run_total(way, row, row, length if length <= CHUNK else 0, tables[:5], given)
    if length > CHUNK:
        start = unchecked(first_groups, row)
        count = unchecked(first_groups, row + 1) - start
        for k in range(0, count, _GROUPS_AT_ONCE):
            items = [unchecked(groups, start + k + j) for j in _steps(count - k, _GROUPS_AT_ONCE)]
            total = _join(way, total, items, count - k)
    return total if length else way.monoid.empty


def chunk_total(way: Way, chunk: int, tables: Any, given: Any) -> float:
    row = owned(unchecked(tables[5], chunk))
    return _run_total(way, chunk, row, unchecked(tables[1], chunk), tables[:5], given)


def group_total(way: Way, group: int, tables: Any, given: Any) -> float:
    """Its way's entry is `partial`."""
    return _run_total(way, group, 0, unchecked(tables[1], group), tables[:5], tables[5:6])
