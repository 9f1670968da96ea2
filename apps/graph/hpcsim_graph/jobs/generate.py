"""The job `rmat`, which writes a generated graph for other programs to read too."""

from typing import Any

import numpy as np

import hpcsim
from hpcsim_graph.formats.writing import write_matrix_market
from hpcsim_graph.jobs.inputs import Drawing, Scale

MATRIX = "graph.mtx"


class Rmat(Drawing):
    """Draw a seeded RMAT graph, and write it as Matrix Market."""

    scale: Scale
    """It has 2^scale vertices."""
    directed: bool = False
    """Whether an edge leads only from its row to its column."""
    weighted: bool = True
    """Whether edges have weights, from 1 to 64."""


def estimate(settings: Rmat) -> hpcsim.Estimate:
    vertices, edges = settings.check(settings.scale)
    return hpcsim.Estimate(size=f"{vertices:,} vertices and {edges:,} drawn edges")


def setup(settings: Rmat, context: hpcsim.Context) -> hpcsim.Simulation:
    drawn = []

    def draw() -> None:
        drawn.append(settings.draw(settings.scale, settings.directed, settings.weighted))

    def write(output: hpcsim.Output) -> dict[str, Any]:
        (graph,) = drawn
        write_matrix_market(output.path(MATRIX), graph)
        busiest = np.diff(graph.starts).argmax() + 1
        return {"vertices": graph.vertices, "edges": graph.edges, "busiest_vertex": busiest}

    return hpcsim.Simulation.once(
        lambda: context.once(draw), lambda output: context.once(write, output)
    )


job = hpcsim.Job(Rmat, estimate, setup, files=[MATRIX])
