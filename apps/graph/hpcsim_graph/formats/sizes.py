"""Refuse a graph that cannot fit, before it is read."""

import hpcsim
from hpcsim_graph.adjacency import MOST_VERTICES

# The least that a graph takes on the host while it is built and solved.
VERTEX_BYTES, EDGE_BYTES = 112, 20


def check_size(what: str, vertices: int, edges: int) -> None:
    if vertices > MOST_VERTICES:
        raise hpcsim.InputError(f"{what}: a graph has at most {MOST_VERTICES:,} vertices")
    if (needed := VERTEX_BYTES * vertices + EDGE_BYTES * edges) > hpcsim.host_memory():
        size = f"{vertices:,} vertices and " * bool(vertices) + f"{edges:,} edges"
        raise hpcsim.InputError(
            f"{what}: {size} need {needed / 1e9:,.0f} GB of memory or more, and this host has "
            f"{hpcsim.host_memory() / 1e9:,.0f} GB"
        )
