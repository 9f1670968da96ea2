"""The graph that a job runs on, a file's or a generated one, and its size before it is made."""

from pathlib import Path
from typing import Annotated, Self

import pydantic

import hpcsim
from hpcsim_graph.adjacency import Adjacency
from hpcsim_graph.formats.cells import Weighing
from hpcsim_graph.formats.files import open_graph
from hpcsim_graph.formats.reading import Reading
from hpcsim_graph.formats.sizes import VERTEX_BYTES, check_size
from hpcsim_graph.named import Named
from hpcsim_graph.rmat import LARGEST_SCALE, rmat

Scale = Annotated[int, pydantic.Field(ge=0, le=LARGEST_SCALE)]

# On the device: a vertex's share of the rows, the frontiers and the results.
_REALS_A_VERTEX = 18


class Drawing(hpcsim.Settings):
    edge_factor: Annotated[int, pydantic.Field(ge=1, le=1 << 20)] = 16
    """RMAT draws so many edges for each vertex, and then drops loops and repeats."""
    seed: pydantic.NonNegativeInt = 1
    """RMAT's."""

    def check(self, scale: int) -> tuple[int, int]:
        """The vertices, and the edges that are drawn."""
        size = 1 << scale, self.edge_factor << scale
        check_size(f"RMAT of scale {scale}", *size)
        return size

    def draw(self, scale: int, directed: bool, weighted: bool) -> Adjacency:
        return rmat(scale, self.edge_factor, self.seed, directed=directed, weighted=weighted)


class _File(hpcsim.Settings):
    graph: Path | None = None
    """The graph's file, perhaps ending in .gz, .bz2 or .xz."""


class Input(Drawing, Reading, _File):
    rmat: Scale | None = None
    """In place of a file: an RMAT graph of this scale, with vertices 0 to 2^scale - 1."""
    gpu_memory_GB: pydantic.PositiveFloat | None = None
    """The most that a rank's graph takes on its GPU. The rest stays on the host. By default, what
    is free."""

    @pydantic.model_validator(mode="after")
    def _one_graph(self) -> Self:
        if (self.graph is None) == (self.rmat is None):
            raise ValueError("give either --graph FILE or --rmat SCALE")
        other, flag = (Drawing, "rmat") if self.graph else (Reading, "graph")
        for key, field in other.model_fields.items():
            if key != "directed" and getattr(self, key) != field.default:
                raise ValueError(f"--{key} applies only with --{flag}")
        return self

    def make(self, weighing: Weighing) -> Named:
        if self.graph is None:
            return Named.numbered(self.draw(self.rmat or 0, self.directed, weighing.wanted))
        edges = open_graph(self.graph, self, weighing).read()
        return Named.from_edges(edges, self.directed, str(self.graph))

    def estimate(self, weighing: Weighing) -> hpcsim.Estimate:
        """Only the vertices must fit the device: edges that a GPU cannot hold stay on the host."""
        vertices: int | None
        if self.graph is None:
            kind, (vertices, edges) = "RMAT", self.check(self.rmat or 0)
            size = f"{vertices:,} vertices and {edges:,} drawn edges"
        else:
            reader = open_graph(self.graph, self, weighing)
            kind, (vertices, edges) = reader.kind, reader.size
            size = f"about {float(f'{edges:.2g}'):,.0f} edges"
            size = size if vertices is None else f"{vertices:,} vertices and {size}"
        loading = (100 if weighing.wanted else 48) * edges + VERTEX_BYTES * (vertices or 0) + 1e8
        return hpcsim.Estimate(
            size=size,
            other_reals={"its vertices": _REALS_A_VERTEX * (vertices or edges // 16)},
            notes={
                "graph": f"{kind}, taken as {'directed' if self.directed else 'undirected'}",
                "host memory": f"about {loading / 1e6:,.0f} MB on rank 0, to load it",
            },
        )
