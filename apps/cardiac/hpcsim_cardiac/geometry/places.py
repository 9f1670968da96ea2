"""Boxes and spheres. With fewer than three coordinates, they are unbounded along the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hpcsim_cardiac.geometry.anatomy import Values


@dataclass(frozen=True, eq=False)
class Place:
    """The points within `radius_mm` of a box. A sphere's box is its centre."""

    low_mm: Values
    high_mm: Values
    radius_mm: float = 0

    @staticmethod
    def box(corners_mm: Sequence[Sequence[float]]) -> "Place":
        return Place(np.min(corners_mm, axis=0), np.max(corners_mm, axis=0))

    @staticmethod
    def sphere(centre_mm: Sequence[float], radius_mm: float) -> "Place":
        return Place(np.array(centre_mm), np.array(centre_mm), radius_mm)

    def span_mm(self, axis: int, margin_mm: float) -> tuple[float, float]:
        """Along an axis, the bounds of what it `holds`."""
        reach = self.radius_mm + margin_mm
        if axis >= len(self.low_mm):
            return -np.inf, np.inf
        return self.low_mm[axis] - reach, self.high_mm[axis] + reach

    def holds(self, points_mm: Values, margin_mm: float = 0) -> Values:
        """Whether each of the (k, 3) points lies in it, or at most so far outside."""
        squares = np.zeros(len(points_mm))
        for along, low, high in zip(points_mm.T, self.low_mm, self.high_mm):
            squares += (along - along.clip(low, high)) ** 2
        return squares <= (self.radius_mm + margin_mm) ** 2
