"""Connected components, by a forest that all threads link at once.

A vertex's parent never has a higher number. Most of the largest component is found from two edges
of each vertex, and its other edges are then skipped (Sutton, Ben-Nun and Barak 2018).
"""

from typing import Any, NamedTuple

import numpy as np

from hpcsim.kernels.team.operations import barrier, claim, fetch_min, replace
from hpcsim.parallel.exchange import Exchange
from hpcsim.parallel.field import Field
from hpcsim.sparse.network.edges import Rows, end_of
from hpcsim.sparse.network.network import ANY_ITEM, Network
from hpcsim.sparse.network.spread import each
from hpcsim.steps.team import Team, launch_team

_SAMPLED_EDGES, _SAMPLED_VERTICES = 2, 16

_PIECE = 512
"""A longer row is cut into pieces, a warp each."""


class _Forest(NamedTuple):
    parents: Any
    roots: Any
    """As they were at the last barrier. In the end, the labels."""
    ids: Any
    owned: int
    words: Any
    """The gate, and from 32 on a count of pieces for each set of rows."""
    pieces: Any
    """Pairs of a row and a number."""


def label_components(network: Network) -> Field:
    """Collective. For each vertex, the least one that a path joins it to, whichever way it runs."""
    context, labels, held = network.context, network.field(dtype=np.int32), network.held
    if network.outer:
        reads = [(network.ids, ANY_ITEM)]
        Exchange.of(reads).run(reads)
    roots, ids = (each.storage.array[0] for each in (labels, network.ids))
    edges = [network.inner.push, *[network.inner.pull] * (not network.symmetric)]
    edges += [*network.outer] if network.outer else []
    bare = tuple(rows._replace(weights=None, far_weights=None) for rows in edges)
    empty, longest = context.xp.empty, max(rows.entries for rows in edges)
    pieces, words = empty(4 * (longest // _PIECE + 1), "i4"), context.xp.zeros(64, "i4")
    forest = _Forest(empty(held, "i4"), roots, ids, network.owned, words, pieces)
    launch_team(_label, context.device, held + edges[0].entries, forest, bare)
    if network.outer:
        _join_ranks(network, labels)
    return labels


def _join_ranks(network: Network, labels: Field) -> None:
    """A ghost's label here and its label at home name the same component."""
    from scipy.sparse import coo_array, csgraph

    context, owned, held = network.context, network.owned, network.held
    here = context.to_host(labels.storage.array[0, :held])
    reads = [(labels, ANY_ITEM)]
    Exchange.of(reads).run(reads)
    home = context.to_host(labels.storage.array[0, owned:held])
    own = np.unique(here[owned:].astype(np.int64) << 32 | home)
    pairs = np.concatenate(context.allgather(own))
    names, ends = np.unique([pairs >> 32, pairs & 0xFFFFFFFF], return_inverse=True)
    if not names.size:
        return
    links = coo_array((np.ones(pairs.size, bool), ends.reshape(2, -1)), (names.size,) * 2)
    _, groups = csgraph.connected_components(links, directed=False)
    least = names[np.unique(groups, return_index=True)[1]][groups]
    places = np.searchsorted(names, here[:owned]).clip(max=names.size - 1)
    with labels.edit() as view:
        view[:] = context.xp.asarray(
            np.where(names[places] == here[:owned], least[places], here[:owned])
        )


def _label(team: Team, forest: _Forest, edges: tuple[Rows, ...]) -> None:
    count = len(forest.parents)
    _phase(team, forest, count, 1, _plant, edges[0])
    _phase(team, forest, forest.owned, 1, _link_sample, edges[0])
    _phase(team, forest, count, 1, _note_root)
    largest = _commonest_root(forest)
    for counter, rows in enumerate(edges):
        _phase(team, forest, len(rows.starts) - 1, 1, _link_row, rows, largest, 32 + counter)
        _phase(team, forest, forest.words[32 + counter], team.lanes, _link_piece, rows, team.lanes)
    _phase(team, forest, count, 1, _note_root)
    _phase(team, forest, count, 1, _take_own_id)
    _phase(team, forest, count, 1, _offer_id)
    each(team, count, 1, _take_label, forest)


def _phase(team: Team, forest: _Forest, count: int, lanes: int, body: Any, *given: Any) -> None:
    each(team, count, lanes, body, forest, *given)
    barrier(forest.words)


def _root(parents: Any, vertex: int) -> int:
    """It halves the path. A parent that is out of date is still an ancestor."""
    parent = parents[vertex]
    above = parents[parent]
    while above != parent:
        parents[vertex] = above
        vertex, parent, above = parent, above, parents[above]
    return parent


def _link(parents: Any, first: int, second: int) -> None:
    first, second = _root(parents, first), _root(parents, second)
    while first != second:
        high, low = max(first, second), min(first, second)
        was = replace(parents, high, high, low)
        first, second = low if was == high else was, low


def _plant(vertex: int, _: int, forest: _Forest, rows: Rows) -> None:
    parent = vertex
    if vertex < forest.owned and rows.starts[vertex] < rows.starts[vertex + 1]:
        parent = min(vertex, end_of(rows, rows.starts[vertex]))
    forest.parents[vertex] = parent


def _link_sample(vertex: int, _: int, forest: _Forest, rows: Rows) -> None:
    first = rows.starts[vertex]
    for entry in range(first, min(first + _SAMPLED_EDGES, rows.starts[vertex + 1])):
        _link(forest.parents, vertex, end_of(rows, entry))


def _note_root(vertex: int, _: int, forest: _Forest) -> None:
    forest.roots[vertex] = _root(forest.parents, vertex)


def _commonest_root(forest: _Forest) -> int:
    """By a majority vote among vertices of the first half, which have the most edges."""
    root, lead = -1, 0
    for number in range(_SAMPLED_VERTICES if forest.owned else 0):
        other = forest.roots[number * forest.owned // (2 * _SAMPLED_VERTICES)]
        root = root if lead else other
        lead += 1 if other == root else -1
    return root


def _link_row(row: int, _: int, forest: _Forest, rows: Rows, skipped: int, counter: int) -> None:
    if forest.roots[row] != skipped:
        first, stop = rows.starts[row], rows.starts[row + 1]
        if stop - first > _PIECE:
            count = (stop - first + _PIECE - 1) // _PIECE
            at = claim(forest.words, counter, count)
            for piece in range(count):
                forest.pieces[2 * (at + piece)], forest.pieces[2 * (at + piece) + 1] = row, piece
        else:
            for entry in range(first, stop):
                _link(forest.parents, row, end_of(rows, entry))


def _link_piece(index: int, lane: int, forest: _Forest, rows: Rows, lanes: int) -> None:
    row = forest.pieces[2 * index]
    first = rows.starts[row] + forest.pieces[2 * index + 1] * _PIECE
    for entry in range(first + lane, min(first + _PIECE, rows.starts[row + 1]), lanes):
        _link(forest.parents, row, end_of(rows, entry))


def _take_own_id(vertex: int, _: int, forest: _Forest) -> None:
    """The forest is done with, and its memory holds each root's least id from here on."""
    forest.parents[vertex] = forest.ids[vertex]


def _offer_id(vertex: int, _: int, forest: _Forest) -> None:
    root, own = forest.roots[vertex], forest.ids[vertex]
    if own < forest.parents[root]:
        fetch_min(forest.parents, root, own)


def _take_label(vertex: int, _: int, forest: _Forest) -> None:
    forest.roots[vertex] = forest.parents[forest.roots[vertex]]
