"""Refuse a graph that cannot fit, before it is read."""

import hpcsim
from hpcsim_graph.adjacency import MOST_VERTICES

# The least that a graph takes on the host while it is built and solved.
VERTEX_BYTES, EDGE_BYTES = 112, 20


def check_size(what: str, vertices: int, edges: int) -> None:
    if vertices > MOST_VERTICES:
        raise hpcsim.InputError(f"{what}: a graph has at most {MOST_VERTICES:,} vertices")
    size = f"{vertices:,} vertices and " * bool(vertices) + f"{edges:,} edges"
    needed = VERTEX_BYTES * vertices + EDGE_BYTES * edges
    hpcsim.check_host_memory(needed, f"{what}: {size} need at least")
