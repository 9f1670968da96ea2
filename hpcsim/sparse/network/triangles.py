"""Triangles: the product of a network's lower triangle with its transpose, masked by itself.

Vertices are numbered by falling degree, so a row of the lower triangle is short, and holds hubs.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hpcsim.errors import InputError
from hpcsim.kernels.team.operations import (
    barrier,
    block,
    block_barrier,
    blocks,
    claim,
    fetch_add,
    item,
    place_in_block,
)
from hpcsim.kernels.team.reading import Table
from hpcsim.parallel.field import Field
from hpcsim.sparse.network.edges import Rows, end_of
from hpcsim.sparse.network.network import Network
from hpcsim.sparse.network.spread import across, add, each
from hpcsim.steps.team import Team, launch_team


@dataclass(frozen=True)
class _Tuning:
    alone: int
    """One thread takes a row of so many entries. A block takes a longer one."""
    hubs: int
    """The vertices that have a place in a block's table."""
    unroll: int
    team: Team


TUNINGS = {"gpu": _Tuning(32, 12_000, 4, Team(32, 512, 4)), "cpu": _Tuning(3, 1 << 21, 1, Team())}


class _Count(NamedTuple):
    tuning: _Tuning
    rows: Rows
    lengths: Any
    """Of the rows of the lower triangle, with which the whole rows begin."""
    counts: Any
    long_rows: Any
    words: Any
    """The gate, and the count of long rows."""
    table: Any
    """For each hub in the row in hand, one more than the triangles found at it. Else zero."""
    rank: int
    ranks: int


def count_triangles(network: Network) -> Field:
    """Collective. The triangles at each vertex of a symmetric network with no repeated edge."""
    if not network.symmetric:
        raise InputError("triangles are counted in a symmetric network")
    context, whole = network.context, network.whole()
    xp, vertices, rows = context.xp, whole.vertices, whole.inner.pull
    tuning, counts = TUNINGS[context.device.target.kind], whole.field(dtype=np.int64)
    count = _Count(
        tuning,
        rows._replace(weights=None, far_weights=None),
        xp.empty(vertices, "int32"),
        counts.storage.array[0],
        xp.empty(vertices, "int32"),
        xp.zeros(64, "int32"),
        Table("int32", tuning.hubs),
        context.rank,
        context.size,
    )
    if whole.longest <= tuning.alone:
        count = count._replace(table=None)
    launch_team(_count, context.device, rows.entries, count, team=tuning.team)
    if whole is network:
        return counts
    totals = counts.gather()
    context.sum(totals)
    return network.field(totals)


def _count(team: Team, count: _Count) -> None:
    vertices = len(count.lengths)
    each(team, vertices, 1, _measure, count)
    barrier(count.words)
    each(team, (vertices + count.ranks - 1 - count.rank) // count.ranks, 1, _take_row, count)
    if count.table is not None:
        _each_in_block(team, min(vertices, count.tuning.hubs), _clear, count)
        barrier(count.words)
        index = block()
        while index < count.words[32]:
            _count_long_row(team, count, count.long_rows[index])
            index += blocks()


def _place_of(rows: Rows, first: int, stop: int, vertex: int) -> int:
    """The first of these entries that is not below the vertex."""
    while first < stop:
        middle = (first + stop) >> 1
        below = end_of(rows, middle) < vertex
        first, stop = middle + 1 if below else first, stop if below else middle
    return first


def _holds(rows: Rows, first: int, stop: int, vertex: int) -> bool:
    place = _place_of(rows, first, stop, vertex)
    return (place < stop) & (end_of(rows, place, place < stop) == vertex)


def _measure(row: int, _: int, count: _Count) -> None:
    first, stop = count.rows.starts[row], count.rows.starts[row + 1]
    count.lengths[row] = _place_of(count.rows, first, stop, row) - first


def _take_row(index: int, _: int, count: _Count) -> None:
    rows, row = count.rows, index * count.ranks + count.rank
    first, length = rows.starts[row], count.lengths[row]
    if length > count.tuning.alone:
        count.long_rows[claim(count.words, 32, 1)] = row
        length = 0
    found = 0
    for entry in range(first + 1, first + length):
        second, shared = end_of(rows, entry), 0
        start = rows.starts[second]
        stop = start + count.lengths[second]
        for earlier in range(first, entry):
            third = end_of(rows, earlier)
            if _holds(rows, start, stop, third):
                shared += 1
                count.counts[third] += 1
        found += shared
        if shared:
            count.counts[second] += shared
    if found:
        count.counts[row] += found


def _each_in_block(team: Team, count: int, body: Any, *given: Any) -> None:
    index = place_in_block()
    while index < count:
        body(index, *given)
        index += team.threads
    block_barrier()


def _clear(hub: int, count: _Count) -> None:
    count.table[hub] = 0


def _enter(index: int, count: _Count, first: int) -> None:
    vertex = end_of(count.rows, first + index)
    if vertex < count.tuning.hubs:
        count.table[vertex] = 1


def _leave(index: int, count: _Count, first: int) -> None:
    vertex = end_of(count.rows, first + index)
    if vertex < count.tuning.hubs:
        found, count.table[vertex] = count.table[vertex] - 1, 0
        if found > 0:
            count.counts[vertex] += found


def _count_long_row(team: Team, count: _Count, row: int) -> None:
    """Each warp takes one of the row's vertices at a time, and looks that one's row up."""
    rows, lanes = count.rows, team.lanes
    first, length, lane = rows.starts[row], count.lengths[row], place_in_block() & (lanes - 1)
    _each_in_block(team, length, _enter, count, first)
    index, found = 1 + (place_in_block() >> 5), 0
    while index < length:
        second = end_of(rows, first + index)
        own = _shared_with(team, count, second, lane, (first, first + index))
        shared = across(own, lane, lanes, add)
        found += shared
        if (lane == 0) & (shared > 0):
            if second < count.tuning.hubs:
                fetch_add(count.table, second, shared)
            else:
                count.counts[second] += shared
        index += team.threads // lanes
    if (lane == 0) & (found > 0):
        count.counts[row] += found
    block_barrier()
    _each_in_block(team, length, _leave, count, first)


def _shared_with(team: Team, count: _Count, row: int, lane: int, span: tuple[int, int]) -> int:
    """This lane's share of the row's vertices that the span of the row in hand has too."""
    rows, hubs, shared = count.rows, count.tuning.hubs, 0
    entry = rows.starts[row] + lane
    stop = rows.starts[row] + count.lengths[row]
    while entry < stop:
        places = tuple(entry + k * team.lanes for k in range(count.tuning.unroll))
        for at, third in zip(places, tuple(end_of(rows, at, at < stop) for at in places)):
            seen = item(count.table, third, (at < stop) & (third < hubs))
            if (at < stop) & (third >= hubs):
                if _holds(rows, *span, third):
                    shared += 1
                    count.counts[third] += 1
            elif team.lanes == 1 or seen:  # A CPU would mispredict the test.
                shared += seen > 0
                fetch_add(count.table, third, seen > 0)
        entry += count.tuning.unroll * team.lanes
    return shared
