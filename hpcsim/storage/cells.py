"""The points and cells of a mesh, and the VTKHDF unstructured grid that holds fields on them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcsim.devices.device import HostArray
from hpcsim.errors import InputError
from hpcsim.parallel.redistribute import Spread

# VTK's numbers for a line, a triangle and a tetrahedron.
_VTK_TYPES = {2: 3, 3: 5, 4: 10}


@dataclass(frozen=True, eq=False)
class Cells:
    """Where the items of an index layout lie, and what joins them. Only rank 0 needs one."""

    points: HostArray
    """x, y and z of each id."""
    cells: Mapping[int, HostArray]
    """By the corners of a cell (2, 3 or 4), a row of ids for each such cell."""

    def __post_init__(self) -> None:
        points = np.asarray(self.points)
        if points.shape[1:] != (3,) or points.dtype.kind not in "fiu":
            raise InputError(f"the points of Cells are rows of x, y and z, not {points.shape}")
        cells = {corners: np.asarray(ids) for corners, ids in self.cells.items() if np.size(ids)}
        for corners, ids in cells.items():
            if (
                corners not in _VTK_TYPES
                or ids.shape[1:] != (corners,)
                or ids.dtype.kind not in "iu"
            ):
                raise InputError(
                    "cells are rows of 2, 3 or 4 whole ids, listed under that number, not "
                    f"{ids.shape} {ids.dtype} under {corners!r}"
                )
            if ids.min() < 0 or ids.max() >= len(points):
                raise InputError(
                    f"cells name the points {ids.min()} to {ids.max()}, but there are "
                    f"{len(points)}, counted from 0"
                )
        vars(self).update(points=points, cells=cells)

    @property
    def nbytes(self) -> int:
        """In a file, at most."""
        return 24 * len(self.points) + sum(8 * a.size + 9 * len(a) for a in self.cells.values())


@dataclass(frozen=True)
class Unstructured:
    """The frames of a series share the cells, which are stored once."""

    cells: Cells | None
    """Rank 0's."""
    arrays: Mapping[str, Spread]
    """Indexed by id and, if there are several, the component."""

    @property
    def geometry_bytes(self) -> int:
        return self.cells.nbytes if self.cells else 0

    def describe(self, root: Any, frames: int | None) -> dict[str, tuple[int, ...]]:
        assert self.cells
        points, cells = self.cells.points, self.cells.cells
        corners = np.repeat(np.array(list(cells), np.uint8), [len(a) for a in cells.values()])
        count = sum(each.size for each in cells.values())
        integer = np.int32 if max(count, len(points)) < 2**31 else np.int64
        root.attrs["Type"] = np.bytes_("UnstructuredGrid")
        root["NumberOfPoints"], root["NumberOfCells"] = [len(points)], [corners.size]
        root["NumberOfConnectivityIds"] = [count]
        root["Points"] = points.astype(np.result_type(points, np.float32), copy=False)
        root["Types"] = np.array([_VTK_TYPES.get(n, 0) for n in range(5)], np.uint8)[corners]
        root["Offsets"] = np.concatenate([[0], corners.cumsum(dtype=integer)], dtype=integer)
        flat = [np.empty(0, integer), *(each.ravel() for each in cells.values())]
        root["Connectivity"] = np.concatenate(flat, dtype=integer, casting="unsafe")
        if frames:
            steps, zeros = root["Steps"], np.zeros(frames, np.int64)
            steps["NumberOfParts"] = zeros + 1
            steps["PartOffsets"] = steps["PointOffsets"] = zeros
            steps["CellOffsets"] = steps["ConnectivityIdOffsets"] = zeros[:, None]
            starts = steps.create_group("PointDataOffsets")
            for name in self.arrays:
                starts[name] = np.arange(frames) * len(points)
        return {
            name: ((frames or 1) * len(points), *spread.shape[1:])
            for name, spread in self.arrays.items()
        }
