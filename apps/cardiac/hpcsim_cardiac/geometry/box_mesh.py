"""A box as a regular mesh."""

import itertools
from collections.abc import Sequence

import numpy as np

from hpcsim_cardiac.geometry.mesh import Mesh


def box_mesh(size_mm: Sequence[float], spacing_mm: float) -> Mesh:
    """Six tetrahedra to a cube, with fibres along x and sheets along y. Nodes go fastest along x.

    Two sizes give triangles, and one gives lines.
    """
    axes = [np.linspace(0, size, max(1, round(size / spacing_mm)) + 1) for size in size_mm]
    shape = [len(axis) for axis in axes[::-1]]
    points = np.zeros((np.prod(shape), 3))
    for column, values in enumerate(np.meshgrid(*axes[::-1], indexing="ij")[::-1]):
        points[:, column] = values.ravel()
    origins = np.arange(len(points), dtype=np.int32).reshape(shape)[(slice(-1),) * len(axes)]
    strides = np.cumprod([1, *shape[:0:-1]])
    paths = [np.cumsum([0, *order]) for order in itertools.permutations(strides)]
    cells = (origins.reshape(-1, 1, 1) + np.array(paths, np.int32)).reshape(-1, len(axes) + 1)
    fibres, sheets = (np.tile(row, (len(cells), 1)) for row in np.eye(2, 3, dtype=np.float32))
    tags = np.zeros(len(cells), np.int32)
    return Mesh("the box", points, {len(axes) + 1: cells}, tags, fibres, sheets)
