"""The six jobs that give a value for each vertex."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import pydantic
from numpy.typing import NDArray

import hpcsim
from hpcsim_graph import algorithms
from hpcsim_graph.formats.cells import Weighing
from hpcsim_graph.formats.files import vertex_file
from hpcsim_graph.formats.writing import write_columns
from hpcsim_graph.jobs.inputs import Input
from hpcsim_graph.network import Network, Values, distances, hops

TABLE = "vertices.csv"

Column = NDArray[Any]
Facts = dict[str, Any]
_UNWEIGHTED = Weighing(wanted=False)


class _Search(Input):
    source: Annotated[str, pydantic.BeforeValidator(lambda n: str(n) if type(n) is int else n)]
    """The vertex to start from, by its name in the file."""


class Bfs(_Search):
    """Count the fewest edges from a source to each vertex."""


class Sssp(_Search):
    """Find the least total weight from a source to each vertex."""


class Pagerank(Input):
    """Rank the vertices by PageRank, ignoring weights."""

    damping: Annotated[float, pydantic.Field(ge=0, lt=1)] = 0.85
    """The chance that a walker follows an edge."""
    iterations: Annotated[int, pydantic.Field(ge=0, le=10**6)] | None = None
    """Take exactly so many, as Graphalytics does. By default, go on to the tolerance."""
    tolerance: pydantic.PositiveFloat = 1e-6
    """Stop when an iteration changes the scores by less than this in all."""


class Components(Input):
    """Label each vertex with the least name in its component, ignoring direction."""


class Triangles(Input):
    """Count the triangles at each vertex, ignoring direction."""


class Kcore(Input):
    """Find each vertex's core number, ignoring direction."""


def _job(
    settings: type[Input],
    heading: str,
    solve: Callable[[Any, algorithms.Graph, int], tuple[Values, Facts]],
    describe: Callable[[Column, Column], tuple[Column, Facts]],
    weighing: Weighing = _UNWEIGHTED,
) -> hpcsim.Job:
    """`solve` gets the source's place. `describe` gets the values and the names, on rank 0."""

    def setup(settings: Input, context: hpcsim.Context) -> hpcsim.Simulation:
        cap = (
            None if settings.gpu_memory_GB is None else int(min(settings.gpu_memory_GB, 1e6) * 1e9)
        )
        network = Network(lambda: settings.make(weighing), context, cap)
        source = network.place(settings.source) if isinstance(settings, _Search) else 0
        graph = network.graph
        solved: list[tuple[Values, Facts]] = []

        def results(output: hpcsim.Output) -> Facts:
            (values, facts), names = solved[0], network.names
            if values is None or names is None:
                return {}
            values, more = describe(values, names)
            write_columns(output.path(TABLE), {"vertex": names, heading: values})
            sizes = {"vertices": graph.vertices, "edges": graph.edges}
            return {**sizes, **more, **facts}

        return hpcsim.Simulation.once(
            lambda: solved.append(solve(settings, graph, source)), results
        )

    return hpcsim.Job(
        settings,
        lambda settings: settings.estimate(weighing),
        setup,
        files=[TABLE],
        changeable=["gpu_memory_GB"],
        reads=lambda settings: filter(None, [settings.graph and vertex_file(settings.graph)]),
    )


def _depths(values: Column, names: Column) -> tuple[Column, Facts]:
    depths = np.asarray(hops(values))
    return depths, {"depth": depths.max(), "reached": np.count_nonzero(depths >= 0)}


def _distances(values: Column, names: Column) -> tuple[Column, Facts]:
    finite = values[np.isfinite(values)]
    return values, {"depth": float(str(finite.max())), "reached": len(finite)}


def _rank(settings: Pagerank, graph: algorithms.Graph, source: int) -> tuple[Values, Facts]:
    ranks = algorithms.pagerank(graph, settings.damping, settings.iterations, settings.tolerance)
    return ranks.scores.gather(), {"iterations": ranks.iterations}


def _scores(values: Column, names: Column) -> tuple[Column, Facts]:
    """Of scores that differ only by rounding, the least name's is the top."""
    top = np.argmax(values >= values.max() * (1 - 4 * np.finfo(values.dtype).eps))
    return values, {"top_vertex": names[top], "top_score": values[top]}


def _labels(firsts: Column, names: Column) -> tuple[Column, Facts]:
    sizes = np.bincount(firsts)
    return names[firsts], {"components": np.count_nonzero(sizes), "largest_component": sizes.max()}


bfs = _job(
    Bfs, "depth", lambda _, graph, source: (algorithms.bfs(graph, source).gather(), {}), _depths
)
sssp = _job(
    Sssp,
    "distance",
    lambda _, graph, source: (distances(graph, source), {}),
    _distances,
    Weighing(lengths=True),
)
pagerank = _job(Pagerank, "score", _rank, _scores)
components = _job(
    Components,
    "component",
    lambda _, graph, __: (algorithms.components(graph).gather(), {}),
    _labels,
)
triangles = _job(
    Triangles,
    "triangles",
    lambda _, graph, __: (algorithms.triangles(graph).gather(), {}),
    lambda values, _: (values, {"triangles": values.sum() // 3}),
)
kcore = _job(
    Kcore,
    "core",
    lambda _, graph, __: (algorithms.kcore(graph).gather(), {}),
    lambda values, _: (values, {"max_core": values.max()}),
)
