"""VTK's types of cell, which its legacy and XML files share."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

import hpcsim
from hpcsim_cardiac.formats.mesh_file import CORNERS, Block, MeshFile, by_kind, node_rows
from hpcsim_cardiac.formats.numbers import Values

NUMBER_TYPES = (
    "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float32", "float64",
)  # fmt: skip

_POLYLINE, _STRIP, _POLYGON = 4, 6, 7
POLYDATA = {"verts": 2, "lines": _POLYLINE, "polys": _POLYGON, "strips": _STRIP}
"""The lists of a PolyData, in the order of its cell arrays, and their types."""

# Each type's number of nodes, or 0 if that varies. Cells of higher order list their corners first.
_TYPES = {
    "vertex": {1: 1, 2: 0},
    "line": {3: 2, _POLYLINE: 0, 21: 3, 68: 0},
    "triangle": {5: 3, _STRIP: 0, _POLYGON: 0, 22: 6, 34: 7, 69: 0},
    "quad": {8: 4, 9: 4, 23: 8, 28: 9, 70: 0},
    "tetra": {10: 4, 24: 10, 71: 0},
    "hexahedron": {11: 8, 12: 8, 25: 20, 29: 27, 72: 0},
    "wedge": {13: 6, 26: 15, 32: 18, 73: 0},
    "pyramid": {14: 5, 27: 13},
}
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
        if len(starts) and starts[-1] + sizes[-1] != len(nodes):
            raise hpcsim.InputError(f"{path}: the cells' offsets do not span their list of nodes")
        if sizes.min(initial=0) < 0:
            raise hpcsim.InputError(f"{path}: the cells' offsets do not rise")
        for kind, chosen in by_kind(kinds):
            shape, corners, within = _simple(path, int(kind), starts[chosen], sizes[chosen], nodes)
            blocks.append(Block(shape, corners, count + chosen[within]))
        count += len(kinds)
    return MeshFile(path, points.reshape(-1, 3), blocks, count, cell_data, node_data)


def _simple(
    path: Path, kind: int, starts: Values, sizes: Values, nodes: Values
) -> tuple[str, Values, Values | slice]:
    """The shape and corners of cells of one type, and which cell each row comes from."""
    if (shape := _SHAPES.get(kind)) is None:
        name = _NAMES.get(kind, f"cells of VTK's type {kind}")
        raise hpcsim.InputError(f"{path}: {name} are not supported: split them into tetrahedra")
    width, stated = CORNERS[shape], _TYPES[shape][kind]
    if sizes.min() < (stated or width) or sizes.max() > (stated or len(nodes)):
        raise hpcsim.InputError(f"{path}: a cell of the shape {shape} has a wrong number of nodes")
    if kind not in (_POLYLINE, _STRIP, _POLYGON) or sizes.max() == width:
        corners = node_rows(nodes, starts, width, path)
        return shape, corners[:, _ALONG_AXES.get(kind, slice(None))], slice(None)
    links = sizes - width + 1
    within = np.repeat(np.arange(len(starts)), links)
    steps = np.arange(len(within)) - (links.cumsum() - links)[within]
    corners = node_rows(nodes, starts[within] + steps, width, path)
    if kind == _POLYGON:
        corners[:, 0] = corners[np.arange(len(within)) - steps, 0]
    return shape, corners, within
