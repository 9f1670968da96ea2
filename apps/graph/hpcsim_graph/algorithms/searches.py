"""Breadth-first search and shortest paths, from one source along the edges' directions."""

import math
from numbers import Integral
from typing import Any

import numpy as np

import hpcsim
from hpcsim_graph.algorithms.graph import Graph

UNREACHED = 2**31 - 1


def _no_hops(vertex: int, ids: Any, source: int) -> int:
    return 0 if ids[vertex] == source else UNREACHED


def _one_more(hops: int, weight: float) -> int:
    return hops + 1


def _no_distance(vertex: int, ids: Any, source: int) -> float:
    return 0.0 if ids[vertex] == source else math.inf


def _further(distance: float, weight: float) -> float:
    return distance + weight


_BREADTH_FIRST = hpcsim.VertexProgram(
    start=_no_hops, send=_one_more, combine="min", once=True, eager=True
)
_NEAREST_FIRST = hpcsim.VertexProgram(
    start=_no_distance, send=_further, combine="min", ordered=True, eager=True
)


def bfs(graph: Graph, source: int) -> hpcsim.Field:
    """The fewest edges on a path to each vertex, or `UNREACHED`."""
    _check_source(graph, source)
    hops = graph.network.field(dtype=np.int32)
    _BREADTH_FIRST(graph.network, hops, ids=graph.network.ids, source=source)
    return hops


def sssp(graph: Graph, source: int) -> hpcsim.Field:
    """The least weight of a path to each vertex, or infinity (Meyer and Sanders 2003).

    It is in double precision if the weights are, or the context is.
    """
    _check_source(graph, source)
    network, weights = graph.network, graph.weights
    if not weights.least >= 0:
        raise hpcsim.InputError(
            f"shortest paths need weights of 0 or more, and one is {weights.least:g}"
        )
    distances = network.field(dtype=np.float64 if weights.double else None)
    width = max(math.ulp(0), weights.usual / max(1, network.entries / network.vertices))
    _NEAREST_FIRST(network, distances, width=width, ids=network.ids, source=source)
    return distances


def _check_source(graph: Graph, source: int) -> None:
    if not (isinstance(source, Integral) and 0 <= source < graph.vertices):
        raise hpcsim.InputError(
            f"the source {source!r} is not among the graph's {graph.vertices:,} vertices, "
            "which count from 0"
        )
