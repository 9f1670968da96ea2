"""Components, triangles and cores, all of the graph whose edges have no direction."""

from typing import Any

import numpy as np

import hpcsim
from hpcsim_graph.algorithms.graph import Graph


def components(graph: Graph) -> hpcsim.Field:
    """The least vertex of each vertex's component."""
    return hpcsim.label_components(graph.network)


def triangles(graph: Graph) -> hpcsim.Field:
    """The triangles at each vertex, so that each is counted three times in all."""
    return hpcsim.count_triangles(graph.undirected)


def _degree(vertex: int, degrees: Any) -> int:
    return degrees[vertex]


def _remove(vertex: int, degree: int, level: int, cores: Any) -> int:
    cores[vertex] = level
    return -1


_PEELING = hpcsim.VertexProgram(
    start=_degree, apply=_remove, combine="sum", ordered=True, once=True, eager=True
)


def kcore(graph: Graph) -> hpcsim.Field:
    """For each vertex, the greatest k such that a subgraph with no degree below k holds it.

    Vertices of the least degree are removed, and each lowers its neighbours' degrees by one.
    """
    network = graph.undirected
    cores, left = network.field(dtype=np.int32), network.field(dtype=np.int32)
    _PEELING(network, left, degrees=network.degrees, cores=cores)
    return cores
