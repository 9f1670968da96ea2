"""Tissue as a mesh of tetrahedra, triangles and lines."""

import functools
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy

import hpcsim
from hpcsim_cardiac.geometry import mesh_sampling, refinement, simplices
from hpcsim_cardiac.geometry.anatomy import Values
from hpcsim_cardiac.geometry.mesh_diffusion import MeshDiffusion, mesh_diffusion
from hpcsim_cardiac.geometry.places import Place
from hpcsim_cardiac.geometry.stiffness import neighbour_pattern

THICKNESS_MM = 1.0
LINE_AREA_MM2 = 0.01

_SLIVER = 0.3
"""An element is a sliver below this share of the median quality, and a line, of the length."""
_SAMPLE = 200_000
_MOST = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Mesh:
    """An `Anatomy`. Its pieces are the elements of `cells`, one kind after another."""

    source: str
    points_mm: Values
    """(nodes, 3) float64, numbered as in the file, whether or not an element uses them."""
    cells: Mapping[int, Values]
    """(m, corners) int32 nodes, by the number of corners: 4, 3 or 2."""
    tags: Values
    fibres: Values | None = None
    sheets: Values | None = None
    node_data: Mapping[str, Values] = field(default_factory=dict)
    thickness_mm: float = THICKNESS_MM
    """Of the triangles."""
    line_area_mm2: float = LINE_AREA_MM2
    parents: Values = field(default_factory=lambda: np.empty(0, np.int32))
    """(pieces,) each one's element in the file. By default, the piece's own number."""
    file_elements: int = 0
    """How many the file has, tissue or not."""
    unit: str = "mm"
    """The file's."""
    halved: tuple[Values, ...] = ()
    """For each refinement, the edges whose middles became nodes."""

    def __post_init__(self) -> None:
        if not len(self.parents):
            object.__setattr__(self, "parents", np.arange(len(self.tags), dtype=np.int32))
            object.__setattr__(self, "file_elements", len(self.tags))

    @property
    def file_nodes(self) -> int:
        return len(self.points_mm) - sum(map(len, self.halved))

    @cached_property
    def spans(self) -> dict[int, slice]:
        """The pieces of each kind of element."""
        ends = np.cumsum([0, *map(len, self.cells.values())]).tolist()
        return {corners: slice(*ends[k : k + 2]) for k, corners in enumerate(self.cells)}

    @cached_property
    def around(self) -> dict[int, Any]:
        """For each kind of element, its `incidence` matrix."""
        return {k: simplices.incidence(each, len(self.points_mm)) for k, each in self.cells.items()}

    @cached_property
    def used(self) -> Values:
        """(nodes,) whether an element has the node. The others are not tissue."""
        return functools.reduce(operator.or_, (np.diff(a.indptr) > 0 for a in self.around.values()))

    def depth(self, corners: int) -> float:
        """What turns the length or area of such an element into a volume."""
        return {4: 1.0, 3: self.thickness_mm, 2: self.line_area_mm2}[corners]

    @cached_property
    def _measures(self) -> list[Values]:
        parts = []
        for corners, cells in self.cells.items():
            sizes, *others = simplices.measure(self.points_mm, cells)
            sizes *= self.depth(corners)
            parts.append((sizes, *others))
        return [each[0] if len(each) == 1 else np.concatenate(each) for each in zip(*parts)]

    @property
    def volumes_mm3(self) -> Values:
        return self._measures[0]

    @property
    def qualities(self) -> Values:
        """(pieces,) the least height over the longest edge, scaled to 1 for a regular element."""
        return self._measures[1]

    @property
    def longest_edges_mm(self) -> Values:
        return self._measures[2]

    def slivers(self, share: float = _SLIVER) -> Values:
        """(pieces,) whether each is far thinner than is typical of its kind."""
        parts = [(self.qualities if k > 2 else self.volumes_mm3)[s] for k, s in self.spans.items()]
        return np.concatenate([each < share * np.median(_sample(each)) for each in parts])

    @cached_property
    def spacing_mm(self) -> float:
        """The median edge of the elements that have the most corners."""
        corners = max(self.cells)
        ends = self.points_mm[_sample(self.cells[corners])]
        sides = [ends[:, a] - ends[:, b] for a, b in simplices.EDGES[corners]]
        return float(np.median(np.linalg.norm(sides, axis=2)))

    @cached_property
    def patterns(self) -> dict[int, tuple[Values, Values]]:
        """By the number of corners, the `neighbour_pattern` of those elements."""
        return {k: neighbour_pattern(cells, self.around[k]) for k, cells in self.cells.items()}

    def centres_mm(self) -> Values:
        sums = [sum(self.points_mm[n] for n in each.T) / k for k, each in self.cells.items()]
        return np.concatenate(sums)

    def lumped(self, amounts: Values) -> Values:
        """(nodes,) from a real for each piece, which its corners share equally."""
        parts = (
            simplices.sum_around(self.around[k], amounts[s]) / k for k, s in self.spans.items()
        )
        return functools.reduce(operator.add, parts)

    def node_volumes(self) -> Values:
        return self.lumped(self.volumes_mm3)

    def node_labels(self, labels: Values) -> Values:
        """Ties go to the lowest label, which unused nodes get too."""
        nodes = len(self.points_mm)
        best, most = np.full(nodes, labels.min()), np.zeros(nodes)
        if labels.max() > best[0]:
            for label in np.unique(labels):
                volumes = self.lumped(self.volumes_mm3 * (labels == label))
                more = volumes > most * (1 + 1e-4)  # Rounding must not break a tie.
                best[more], most[more] = label, volumes[more]
        return best

    def node_shares(self, place: Place) -> Values:
        return mesh_sampling.node_shares(self, place.holds)

    def neighbours(self, point_mm: Sequence[float]) -> dict[int, float] | None:
        return mesh_sampling.neighbours(self, np.asarray(point_mm, float))

    def gradient(self, values: Values) -> Values:
        return mesh_sampling.gradient(self, np.ascontiguousarray(values, float))

    def edges(self) -> Values:
        """(m, 2) nodes, the lower first, in sorted order."""
        nodes, parts = len(self.points_mm), []
        for starts, columns in self.patterns.values():
            marks = np.ones(len(columns), bool)
            parts.append(scipy.sparse.csr_array((marks, columns, starts), (nodes, nodes)))
        pattern = functools.reduce(operator.add, parts)
        rows = np.repeat(np.arange(nodes, dtype=np.int32), np.diff(pattern.indptr))
        upper = rows < pattern.indices
        return np.stack([rows[upper], pattern.indices[upper]], axis=1, dtype=np.int32)

    def faces(self) -> Values:
        """The tetrahedra's boundary, facing outwards, and then the triangles."""
        faces = self.cells.get(3, np.empty((0, 3), np.int32))
        if 4 not in self.cells:
            return faces
        return np.r_[simplices.boundary(self.points_mm, self.cells[4], self.around[4]), faces]

    def diffusion(self, diffusivities: Values) -> MeshDiffusion:
        return mesh_diffusion(self, diffusivities)

    def refined_size(self, levels: int) -> tuple[int, int]:
        """The nodes and the pieces that `refined(levels)` would have."""
        nodes, cuts = len(self.points_mm), 2 ** min(levels, 32)
        pieces = sum(len(cells) * cuts ** (k - 1) for k, cells in self.cells.items())
        if pieces > _MOST:
            raise hpcsim.InputError(
                f"{self.source}: refined {levels} times, it would have more than {_MOST:,} elements"
            )
        if levels:
            nodes += len(self.edges()) * (cuts - 1)
        if levels > 1:
            volumes = len(self.cells.get(4, ()))
            faces = len(self.faces())
            faces += (4 * volumes - (faces - len(self.cells.get(3, ())))) // 2
            nodes += faces * (cuts - 1) * (cuts - 2) // 2
            nodes += volumes * (cuts - 1) * (cuts - 2) * (cuts - 3) // 6
        return nodes, pieces

    def refined(self, levels: int) -> "Mesh":
        """With every edge halved `levels` times. Nodes keep their numbers, and new ones follow."""
        if levels > 1:
            self.refined_size(levels)  # Refuses too many.
        mesh = self
        for _ in range(levels):
            mesh = mesh._halve()
        return mesh

    def _halve(self) -> "Mesh":
        edges = self.edges()
        children = np.concatenate([np.full(len(c), 2 ** (k - 1)) for k, c in self.cells.items()])
        inherited: dict[str, Any] = {
            name: np.repeat(values, children, axis=0)
            for name in ("tags", "fibres", "sheets", "parents")
            if (values := getattr(self, name)) is not None
        }
        return replace(
            self,
            points_mm=refinement.at_middles(self.points_mm, edges),
            cells={k: refinement.split(self.points_mm, c, edges) for k, c in self.cells.items()},
            node_data={k: refinement.at_middles(v, edges) for k, v in self.node_data.items()},
            halved=(*self.halved, edges),
            **inherited,
        )

    def carried(self, values: Values) -> Values:
        """Values at the file's nodes, taken to this mesh's as `refinement.at_middles` says."""
        return functools.reduce(refinement.at_middles, self.halved, values)


def _sample(rows: Values) -> Values:
    if len(rows) <= _SAMPLE:
        return rows
    return rows[np.random.default_rng(0).integers(len(rows), size=_SAMPLE)]
