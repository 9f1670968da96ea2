"""A simple graph in compressed rows, and its making from a list of edges."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import hpcsim
from hpcsim import chunks, in_threads

MOST_VERTICES = hpcsim.Network.MOST_VERTICES
PIECE = 1 << 21
"""The entries that a thread sorts at a time."""

Weights = NDArray[np.floating[Any]] | None
Run = tuple[NDArray[np.int64], Weights]
"""Distinct entries in order, each as `row << 32 | column`, and their weights."""


@dataclass(frozen=True)
class Adjacency:
    """The edges out of vertex v lead to `targets[starts[v]:starts[v + 1]]`, in rising order.

    The graph is simple: it has no self loop and no repeated edge, whether it is directed or not.
    An undirected edge is stored in both directions. All arrays are on the host.
    """

    starts: NDArray[np.int64]
    targets: NDArray[np.int32]
    weights: Weights
    """One for each target, in single or double precision. With None, every edge weighs 1."""
    directed: bool

    @property
    def vertices(self) -> int:
        return len(self.starts) - 1

    @property
    def edges(self) -> int:
        """An undirected edge counts once."""
        return len(self.targets) if self.directed else len(self.targets) // 2

    @staticmethod
    def from_edges(
        vertices: int,
        sources: ArrayLike,
        targets: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        directed: bool = False,
    ) -> "Adjacency":
        """The ends count from 0. Self loops are dropped, and repeats keep the least weight.

        It is a sample sort: threads sort pieces of the list, and then merge ranges of all pieces.
        """
        tails, heads, values = _checked(vertices, sources, targets, weights)

        def sort(piece: slice) -> Run:
            kept = tails[piece] != heads[piece]
            rows, columns = (ends[piece][kept].astype(np.int64) for ends in (tails, heads))
            own = None if values is None else values[piece][kept]
            forward = (rows << 32 | columns, own)
            return _merged([forward] if directed else [forward, (columns << 32 | rows, own)])

        runs = list(in_threads(sort, chunks(len(tails), PIECE) or [slice(0, 0)]))
        cuts = _cuts(runs)
        most = sum(len(keys) for keys, _ in runs)
        # Repeats leave the end of these unused. It is never touched, and so takes no memory.
        columns = np.empty(most, np.int32)
        least = None if values is None else np.empty(most, values.dtype)

        def merge(part: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], Weights]:
            ranges = [slice(*cut[part : part + 2]) for cut in cuts]
            keys, own = _merged(
                [(k[at], None if w is None else w[at]) for (k, w), at in zip(runs, ranges)]
            )
            rows = keys >> 32
            firsts = np.flatnonzero(_differs(rows))
            return rows[firsts], np.diff(firsts, append=len(rows)), keys.astype(np.int32), own

        starts, end = np.zeros(vertices + 1, np.int64), 0
        for rows, lengths, found, own in in_threads(merge, range(cuts.shape[1] - 1)):
            starts[rows + 1] += lengths
            columns[end : end + len(found)] = found
            if least is not None:
                least[end : end + len(found)] = own
            end += len(found)
        np.cumsum(starts, out=starts)
        return Adjacency(starts, columns[:end], None if least is None else least[:end], directed)


def _checked(
    vertices: int, sources: ArrayLike, targets: ArrayLike, weights: ArrayLike | None
) -> tuple[NDArray[Any], NDArray[Any], Weights]:
    if not 0 <= vertices <= MOST_VERTICES:
        raise hpcsim.InputError(f"a graph has 0 to {MOST_VERTICES:,} vertices, not {vertices:,}")
    tails, heads = np.asarray(sources), np.asarray(targets)
    values = None if weights is None else np.asarray(weights)
    shapes = [array.shape for array in (tails, heads, values) if array is not None]
    if tails.ndim != 1 or len(set(shapes)) > 1:
        raise hpcsim.InputError(f"the edges need one item each in every array, not {shapes}")
    for ends in (tails, heads) if len(tails) else ():
        if ends.dtype.kind not in "iu" or ends.min() < 0 or ends.max() >= vertices:
            raise hpcsim.InputError(f"the ends of edges must be integers from 0 to {vertices - 1}")
    if values is not None and values.dtype != np.float32:
        values = values.astype(np.float64, copy=False)
    return tails, heads, values


def _differs(ordered: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Whether each item is the first of its value."""
    first = np.ones(len(ordered), np.bool_)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return first


def _merged(parts: list[Run]) -> Run:
    """The parts need not be in order, nor distinct."""
    keys = np.concatenate([keys for keys, _ in parts])
    weights = [weights for _, weights in parts if weights is not None]
    if not weights:
        keys.sort()
        return keys[_differs(keys)], None
    order = keys.argsort()
    keys, values = keys[order], np.concatenate(weights)[order]
    first = _differs(keys)
    least, repeats = values[first], np.flatnonzero(~first)
    np.minimum.at(least, repeats - np.arange(1, len(repeats) + 1), values[repeats])
    return keys[first], least


def _cuts(runs: list[Run]) -> NDArray[np.int64]:
    """For each run, where ranges of keys start that hold about a piece over all the runs."""
    step = max(1, PIECE // 4 // len(runs))
    sample = np.sort(np.concatenate([keys[::step] for keys, _ in runs]))
    bounds = np.concatenate([[0], sample[PIECE // step :: PIECE // step], [np.iinfo(np.int64).max]])
    return np.array([keys.searchsorted(bounds) for keys, _ in runs])
