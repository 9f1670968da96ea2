"""A graph on the host with its vertices' names, from a file, from SciPy or from NetworkX."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hpcsim
from hpcsim_graph.adjacency import Adjacency
from hpcsim_graph.formats.reading import Edges
from hpcsim_graph.formats.sizes import check_size


@dataclass(frozen=True)
class Named:
    adjacency: Adjacency
    names: NDArray[Any]
    """One for each vertex: integers, or Python's objects."""
    origin: str = "the graph"
    no_lengths: str | None = None
    """As in `Edges`."""

    @staticmethod
    def numbered(adjacency: Adjacency) -> "Named":
        return Named(adjacency, np.arange(adjacency.vertices))

    @staticmethod
    def from_edges(edges: Edges, directed: bool, origin: str = "the graph") -> "Named":
        adjacency = Adjacency.from_edges(
            len(edges.names), edges.sources, edges.targets, edges.weights, directed=directed
        )
        return Named(adjacency, edges.names, origin, edges.no_lengths)

    def place(self, name: Hashable) -> int:
        """A vertex's number. An integer and its digits stand for each other."""
        key = np.empty((), object)  # So that a tuple is compared whole.
        spellings: list[Any]
        if self.names.dtype == object:
            spellings = [name, str(name)] if isinstance(name, int | np.integer) else [name]
        else:
            digits = re.fullmatch(r"([-+]?[0-9]{1,19})(\.0*)?", str(name))
            spellings = [int(digits[1])] if digits else []
        for key[()] in spellings:
            found = self.names == (key if self.names.dtype == object else key[()])
            if found.any():
                return int(found.argmax())
        span = "it has none"
        if len(self.names):
            span = (
                f"its {len(self.names):,} run from {self.names[0]!s:.40} to {self.names[-1]!s:.40}"
            )
        raise hpcsim.InputError(f"{self.origin} has no vertex {name!s:.80} for a source: {span}")


def matrix_edges(matrix: Any, zeros: str | None, weighted: bool) -> Edges:
    """Of a SciPy sparse matrix, or of a dense NumPy one, whose zeros are edges only if kept."""
    import scipy.sparse

    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        raise hpcsim.InputError(f"a graph's matrix is square, not of shape {matrix.shape}")
    if matrix.dtype.kind not in "biuf":
        raise hpcsim.InputError(f"a graph's matrix is real, not of type {matrix.dtype}")
    check_size("the matrix", matrix.shape[0], 0)
    if zeros == "keep" and not scipy.sparse.issparse(matrix):
        check_size("the matrix", matrix.shape[0], matrix.size)
        places = np.indices(matrix.shape).reshape(2, -1)
        matrix = scipy.sparse.coo_array((np.ravel(matrix), places), matrix.shape)
    entries = scipy.sparse.coo_array(matrix)
    # Blocks and diagonals are padded with zeros that nobody stored.
    padded = getattr(matrix, "format", "") in ("bsr", "dia")
    if padded and zeros == "keep":
        raise hpcsim.InputError("a BSR or DIA matrix pads with zeros: to keep some, give it as CSR")
    kept = entries.data != 0 if zeros == "drop" or padded else slice(None)
    values = entries.data[kept] if weighted and matrix.dtype != np.bool_ else None
    return Edges(np.arange(matrix.shape[0]), entries.row[kept], entries.col[kept], values)


def networkx_edges(graph: Any, weight: str | None, directed: bool) -> Edges:
    """Its vertices stay in their order. An edge without the attribute `weight` weighs 1."""
    names = np.fromiter(graph, object, len(graph))
    places = {name: place for place, name in enumerate(graph)}
    listed = list(graph.edges(data=weight or False, default=1))
    named = listed and weight not in (None, "weight")
    if named and not any(weight in attributes for *_, attributes in graph.edges(data=True)):
        raise hpcsim.InputError(f"no edge has the attribute {weight!r} for a weight")
    if directed and not graph.is_directed():
        listed += [(edge[1], edge[0], *edge[2:]) for edge in listed]
    ends = np.array([(places[edge[0]], places[edge[1]]) for edge in listed], np.int32)
    try:
        values = np.array([float(edge[2]) for edge in listed]) if weight else None
    except (TypeError, ValueError) as error:
        raise hpcsim.InputError(f"an edge's {weight} is not a number: {error}") from None
    sources, targets = ends.reshape(-1, 2).T
    return Edges(names, sources, targets, values)
