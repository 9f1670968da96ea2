"""The VTKHDF image that holds fields of a grid."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcsim.parallel.redistribute import Spread


@dataclass(frozen=True)
class Image:
    """Each entry is for z, y and x, in that order."""

    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    origin: tuple[float, ...]
    arrays: Mapping[str, Spread]
    """Indexed by z, y, x and, if there are several, the component."""
    flat: bool = False
    """Whether one index of the arrays stands for z, y and x."""
    geometry_bytes = 0

    def describe(self, root: Any, frames: int | None) -> dict[str, tuple[int, ...]]:
        # VTK misreads an axis of one point that comes before a longer one. Such axes therefore go
        # last, which moves no byte, and `Direction` turns them back.
        points, spacing = self.shape[::-1], self.spacing[::-1]
        order = sorted(range(3), key=lambda axis: points[axis] == 1)
        root.attrs["Type"] = np.bytes_("ImageData")
        root.attrs["WholeExtent"] = [end for axis in order for end in (0, points[axis] - 1)]
        root.attrs["Origin"] = self.origin[::-1]
        root.attrs["Spacing"] = [spacing[axis] for axis in order]
        root.attrs["Direction"] = np.eye(3)[:, order].ravel()
        shape = tuple(n for n in self.shape if n > 1) or (1,)
        shape = (frames, *shape) if frames else shape
        axes = 1 if self.flat else 3
        return {name: shape + spread.shape[axes:] for name, spread in self.arrays.items()}
