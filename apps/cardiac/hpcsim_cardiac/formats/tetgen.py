"""The .node and .ele files of TetGen, Triangle and Chaste."""

from pathlib import Path

import numpy as np

from hpcsim_cardiac.formats.mesh_file import CORNERS, Block, MeshFile
from hpcsim_cardiac.formats.numbers import Lines, integers

SUFFIXES = (".node", ".ele", ".face")
_SHAPES = {2: "line", 3: "triangle", 6: "triangle", 4: "tetra", 10: "tetra"}


def read_tetgen(nodes: Path, elements: Path) -> MeshFile:
    lines = Lines.read(nodes)
    dimensions = lines[:1].table(2, 3, 4)[0, 1]
    table = lines.counted("nodes").table()
    if dimensions not in (1, 2, 3) or table.shape[1] <= dimensions:
        raise lines.error(0, "the second number must be that of a node's coordinates, 1 to 3")
    first, axes = int(table[0, 0] == 1), int(dimensions)
    if (astray := table[:, 0] != first + np.arange(len(table))).any():
        raise lines.error(astray.argmax() + 1, "nodes must be numbered in order, from 0 or 1")
    points = np.zeros((len(table), 3))
    points[:, :axes] = table[:, 1 : 1 + axes]
    node_data = {f"attribute_{k}": each.copy() for k, each in enumerate(table.T[1 + axes :], 1)}

    lines = Lines.read(elements)
    width = int(lines[:1].table(2, 3)[0, 1])
    table = lines.counted("elements").table()
    if width not in _SHAPES or table.shape[1] <= width:
        raise lines.error(
            0, "the second number must be that of an element's nodes: 2, 3, 4, 6 or 10"
        )
    shape = "line" if axes == 1 else _SHAPES[width]
    corners = integers(table[:, 1 : 1 + CORNERS[shape]], elements, "node numbers")
    corners -= first
    block = Block(shape, corners, np.arange(len(table), dtype=np.int32))
    cell_data = {f"attribute_{k}": each for k, each in enumerate(table.T[1 + width :], 1)}
    if cell_data and not (cell_data["attribute_1"] % 1).any():
        cell_data["tags"] = cell_data["attribute_1"]
    return MeshFile(elements, points, [block], len(table), cell_data, node_data, first)
