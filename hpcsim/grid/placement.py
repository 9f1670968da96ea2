"""Where the points of a grid lie in space, whether it is a box or a mask."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hpcsim.errors import InputError


class Placement:
    """Point (i, j, k) lies at `origin + spacing * (i, j, k)`, along the `axes` of those names."""

    def _place_in_space(
        self,
        dimensions: int,
        spacing: float | Sequence[float],
        origin: float | Sequence[float],
        axes: str | None,
    ) -> None:
        self.axes = axes or "xyz"[:dimensions]
        if sorted(self.axes) != list("xyz"[:dimensions]):
            raise InputError(f"axes must be the letters {'xyz'[:dimensions]!r} in some order")
        self.spacing = tuple(map(float, self._per_axis("spacing", spacing)))
        self.origin = tuple(map(float, self._per_axis("origin", origin)))

    def _per_axis(self, name: str, value: Any) -> tuple[Any, ...]:
        values = tuple(value) if np.ndim(value) else (value,) * len(self.axes)
        if len(values) != len(self.axes):
            raise InputError(f"{name} has {len(values)} values, but the grid {len(self.axes)} axes")
        return values

    def describe(self, index: tuple[int, ...], unit: str) -> str:
        places = sorted(
            zip(self.axes, (o + h * i for o, h, i in zip(self.origin, self.spacing, index)))
        )
        return ", ".join(f"{axis} = {place:g}" for axis, place in places) + f" {unit}".rstrip()


def checked_halo(halo: Any) -> int:
    if not isinstance(halo, int | np.integer) or halo < 0:
        raise InputError(f"a grid's halo is a whole number of points, not {halo!r}")
    return int(halo)


def halo_refusal(radius: int, halo: int) -> str | None:
    if radius <= halo:
        return None
    return (
        f"is read {radius} points away, but its grid's halo is {halo}: "
        f"make the grid with halo={radius}"
    )
