"""The algorithms from Python, by the vertices' own names."""

import copy
import functools
import os
from collections.abc import Callable, Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pydantic
from numpy.typing import NDArray

import hpcsim
from hpcsim_graph import algorithms
from hpcsim_graph.adjacency import Adjacency
from hpcsim_graph.formats.cells import Weighing
from hpcsim_graph.formats.files import open_graph
from hpcsim_graph.formats.reading import Reading
from hpcsim_graph.named import Named, matrix_edges, networkx_edges

Values = NDArray[Any] | None
"""On rank 0, one for each of `Network.names`. None elsewhere."""

# Single precision holds every whole number up to this.
_EXACT = 2**24


class Network:
    """A graph spread over the ranks. Making one is collective, as are its methods."""

    def __init__(
        self,
        make: Callable[[], Named],
        context: hpcsim.Context | None = None,
        gpu_memory_bytes: int | None = None,
    ) -> None:
        """Rank 0 alone calls `make`."""
        self.context = context or hpcsim.default_context()
        self._gpu_memory_bytes = gpu_memory_bytes
        self._named: Named
        self.context.once(lambda: setattr(self, "_named", make()))

    @property
    def names(self) -> Values:
        return None if self.context.rank else self._named.names

    @functools.cached_property
    def graph(self) -> algorithms.Graph:
        """For vertex programs, where `ids[vertex]`, not `vertex`, is a vertex's `place`."""
        adjacency = None if self.context.rank else self._named.adjacency
        return algorithms.Graph(adjacency, self.context, self._gpu_memory_bytes)

    def place(self, name: Hashable) -> int:
        """Where a vertex stands in `names`."""
        return self.context.once(lambda: self._named.place(name))

    def by_name(self, values: Values) -> dict[Any, Any] | None:
        return None if values is None else dict(zip(self._named.names.tolist(), values.tolist()))

    def bfs(self, source: Hashable) -> Values:
        """The fewest edges from `source`, or -1 where there is no path."""
        place = self.place(source)
        return hops(algorithms.bfs(self.graph, place).gather())

    def sssp(self, source: Hashable) -> Values:
        """The least total weight from `source`, or infinity where there is no path."""
        place = self.place(source)
        if problem := self.context.once(lambda: self._named.no_lengths):
            raise hpcsim.InputError(problem)
        return distances(self.graph, place)

    def pagerank(
        self, damping: float = 0.85, iterations: int | None = None, tolerance: float = 1e-6
    ) -> Values:
        return algorithms.pagerank(self.graph, damping, iterations, tolerance).scores.gather()

    def components(self) -> Values:
        """The name of the first vertex of each one's component. Direction is ignored."""
        firsts = algorithms.components(self.graph).gather()
        return None if firsts is None else self._named.names[firsts]

    def triangles(self) -> Values:
        """Those at each vertex, so that their sum counts each three times."""
        return algorithms.triangles(self.graph).gather()

    def kcore(self) -> Values:
        return algorithms.kcore(self.graph).gather()


def distances(graph: algorithms.Graph, source: int) -> Values:
    """Collective. A search is taken again in double precision if single may have rounded."""
    found: Any = algorithms.sssp(graph, source).gather()
    if not graph.context.once(
        lambda: found.dtype == np.float32 and ((found >= _EXACT) & (found < np.inf)).any()
    ):
        return found
    doubled = copy.copy(graph)
    doubled.weights = replace(graph.weights, double=True)
    return algorithms.sssp(doubled, source).gather()


def hops(depths: Values) -> Values:
    return None if depths is None else np.where(depths == algorithms.UNREACHED, -1, depths)


def load(
    graph: Any,
    *,
    directed: bool | None = None,
    weight: str | None = "weight",
    context: hpcsim.Context | None = None,
    gpu_memory_bytes: int | None = None,
    **reading: Any,
) -> Network:
    """Collective. Rank 0's `graph` is a path, a square matrix, a NetworkX graph or an `Adjacency`.

    `reading` takes the jobs' other flags about files. `weight` names NetworkX's attribute, and
    None leaves out the weights of any graph.
    """

    def make() -> Named:
        if isinstance(graph, Adjacency):
            return Named.numbered(graph)
        settings = _reading(bool(directed), reading)
        is_file = isinstance(graph, str | os.PathLike)
        is_networkx = hasattr(graph, "is_multigraph")
        if weight not in (None, "weight") and not is_networkx:
            raise hpcsim.InputError(
                "weight names an attribute of a NetworkX graph: for a file's column, give "
                f'columns="SOURCE,TARGET,{weight}"'
            )
        for key in () if is_file else reading:
            if key != "zeros" or is_networkx:
                raise hpcsim.InputError(f"{key} does not apply to a {type(graph).__name__}")
        if is_file:
            path = Path(graph).expanduser()
            edges = open_graph(path, settings, Weighing(weight is not None)).read()
            return Named.from_edges(edges, settings.directed, str(path))
        if is_networkx:
            one_way = graph.is_directed() if directed is None else directed
            return Named.from_edges(networkx_edges(graph, weight, one_way), one_way)
        if hasattr(graph, "shape") and hasattr(graph, "dtype"):
            edges = matrix_edges(graph, settings.zeros, weight is not None)
            return Named.from_edges(edges, settings.directed)
        raise hpcsim.InputError(
            f"a graph is a path, a matrix or a NetworkX graph, not a {type(graph).__name__}"
        )

    return Network(make, context, gpu_memory_bytes)


def _reading(directed: bool, keys: dict[str, Any]) -> Reading:
    if isinstance(keys.get("vertices"), str):
        keys = {**keys, "vertices": Path(keys["vertices"])}
    try:
        return Reading(directed=directed, **keys)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        raise hpcsim.InputError(
            ": ".join(map(str, [*problem["loc"][:1], problem["msg"]]))
        ) from None
