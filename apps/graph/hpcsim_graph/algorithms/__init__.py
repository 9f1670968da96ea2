"""The algorithms. Each is collective, and gives a field that gathers in the graph's order."""

from hpcsim_graph.algorithms.graph import Graph
from hpcsim_graph.algorithms.ranks import Ranks, pagerank
from hpcsim_graph.algorithms.searches import UNREACHED, bfs, sssp
from hpcsim_graph.algorithms.structure import components, kcore, triangles

__all__ = [
    "UNREACHED",
    "Graph",
    "Ranks",
    "bfs",
    "components",
    "kcore",
    "pagerank",
    "sssp",
    "triangles",
]
