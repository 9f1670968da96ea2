"""A mesh as its file has it: what every reader of meshes gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import hpcsim
from hpcsim_cardiac.formats.numbers import Values, integers

CORNERS = {
    "vertex": 1, "line": 2, "triangle": 3, "quad": 4, "tetra": 4, "pyramid": 5, "wedge": 6,
    "hexahedron": 8,
}  # fmt: skip


@dataclass(frozen=True)
class Block:
    """Elements of one shape."""

    shape: str
    """A key of `CORNERS`."""
    corners: Values
    """(m, corners) int32 nodes, counted from 0, in VTK's order."""
    elements: Values
    """(m,) their places among the file's elements."""


@dataclass(frozen=True)
class MeshFile:
    path: Path
    """The file that holds the elements."""
    points: Values
    """(nodes, 3), in the file's unit."""
    blocks: list[Block]
    elements: int
    cell_data: Mapping[str, Values] = field(default_factory=dict)
    node_data: Mapping[str, Values] = field(default_factory=dict)
    first: int = 0
    """The number that the file gives its first node."""


def by_kind(kinds: Values) -> list[tuple[float, Values]]:
    """Each value of `kinds`, and where it occurs."""
    if len(kinds) and (kinds == kinds[0]).all():
        return [(kinds[0], np.arange(len(kinds), dtype=np.int32))]
    return [(kind, np.flatnonzero(kinds == kind).astype(np.int32)) for kind in np.unique(kinds)]


def node_rows(values: Values, starts: Values, width: int, path: Path) -> Values:
    """(len(starts), width) node numbers: those from each of the ascending `starts`."""
    if starts[0] < 0 or starts.max() + width > len(values):
        raise hpcsim.InputError(f"{path}: the list of the elements' nodes is cut short")
    windows = np.lib.stride_tricks.sliding_window_view(values, width)
    strides = np.diff(starts)
    if len(strides) and strides[0] > 0 and (strides == strides[0]).all():
        rows = windows[starts[0] : starts[-1] + 1 : strides[0]]
    else:
        rows = windows[starts]
    return np.require(integers(rows, path, "node numbers"), requirements=["C", "W"])
