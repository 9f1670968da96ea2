"""VTK's types of cell, which its legacy and XML files share."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

import hpcsim
from hpcsim_cardiac.formats.mesh_file import CORNERS, Block, MeshFile, by_kind, node_rows
from hpcsim_cardiac.formats.numbers import Values

_POLYLINE, _STRIP, _POLYGON = 4, 6, 7
POLYDATA = {"verts": 2, "lines": _POLYLINE, "polys": _POLYGON, "strips": _STRIP}
"""The lists of a PolyData, in the order of its cell arrays, and their types."""

# Cells of higher order list their corners first.
_TYPES = {
    "vertex": (1, 2), "line": (3, 21, 68), "triangle": (5, 22, 34, 69), "quad": (8, 9, 23, 28, 70),
    "tetra": (10, 24, 71), "hexahedron": (11, 12, 25, 29, 72), "wedge": (13, 26, 32, 73),
    "pyramid": (14, 27),
}  # fmt: skip
_SHAPES = {kind: shape for shape, kinds in _TYPES.items() for kind in kinds}
_ALONG_AXES = {8: [0, 1, 3, 2], 11: [0, 1, 3, 2, 4, 5, 7, 6]}
_NAMES = {15: "pentagonal prisms", 16: "hexagonal prisms", 42: "polyhedra"}

Cells = tuple[Values, Values, Values, Values]
"""Each cell's type, start and number of nodes, and the list of nodes that they start in."""


def vtk_mesh(
    path: Path,
    points: Values,
    lists: list[Cells],
    cell_data: Mapping[str, Values],
    node_data: Mapping[str, Values],
) -> MeshFile:
    blocks, count = [], 0
    for kinds, starts, sizes, nodes in lists:
        if len(kinds) != len(starts):
            raise hpcsim.InputError(f"{path}: {len(starts):,} cells have {len(kinds):,} types")
        for kind, chosen in by_kind(kinds):
            shape, corners, within = _simple(path, int(kind), starts[chosen], sizes[chosen], nodes)
            blocks.append(Block(shape, corners, count + chosen[within]))
        count += len(kinds)
    return MeshFile(path, points.reshape(-1, 3), blocks, count, cell_data, node_data)


def _simple(
    path: Path, kind: int, starts: Values, sizes: Values, nodes: Values
) -> tuple[str, Values, Values | slice]:
    """The shape and corners of cells of one type, and which cell each row comes from."""
    chains = {_POLYLINE: "line", _STRIP: "triangle", _POLYGON: "triangle"}
    shape = chains.get(kind) or _SHAPES.get(kind)
    if shape is None:
        name = _NAMES.get(kind, f"cells of VTK's type {kind}")
        raise hpcsim.InputError(f"{path}: {name} are not supported: split them into tetrahedra")
    width = CORNERS[shape]
    if sizes.min() < width or sizes.max() > len(nodes):
        raise hpcsim.InputError(f"{path}: a cell of the shape {shape} has a wrong number of nodes")
    if kind not in chains or sizes.max() == width:
        corners = node_rows(nodes, starts, width, path)
        return shape, corners[:, _ALONG_AXES.get(kind, slice(None))], slice(None)
    links = sizes - width + 1
    within = np.repeat(np.arange(len(starts)), links)
    steps = np.arange(len(within)) - (links.cumsum() - links)[within]
    corners = node_rows(nodes, starts[within] + steps, width, path)
    if kind == _POLYGON:
        corners[:, 0] = nodes[starts[within]]
    return shape, corners, within
