"""The map of each node's first activation."""

import math
from dataclasses import dataclass
from typing import Any

import hpcsim

_PICTURE_NODES = 800


@dataclass(frozen=True)
class Section:
    """The map in the middle plane, indexed by y and x, thinned to what a picture can show."""

    times_ms: Any
    stride: tuple[int, ...]
    spacing_mm: tuple[float, ...]
    depth_mm: float | None


@hpcsim.point_kernel
def _survey(at: Any, times: Any, first: Any, activated: hpcsim.Sum, latest: hpcsim.Max) -> None:
    times[at] = first[at] if first[at] >= 0 else math.nan
    activated.add(first[at] >= 0)
    latest.add(first[at])


class ActivationMap:
    """Collective. Fills `scratch` with the times of `first`, and NaN where that is negative."""

    def __init__(self, first: hpcsim.Field, scratch: hpcsim.Field) -> None:
        activated, latest = hpcsim.Sum(first.context), hpcsim.Max(first.context)
        _survey(scratch, first, activated, latest)
        self.times_ms = scratch
        self.activated = activated.value
        self.latest_ms = latest.value if self.activated else None

    def section(self) -> Section | None:
        """Collective. None but on rank 0."""
        grid = self.times_ms.layout
        assert isinstance(grid, hpcsim.Grid)
        middle = tuple(planes // 2 for planes in grid.shape[:-2])
        stride = tuple(-(-nodes // _PICTURE_NODES) for nodes in grid.shape[-2:])
        times = self.times_ms.gather((*middle, *(slice(None, None, each) for each in stride)))
        if times is None:
            return None
        return Section(
            times, stride, grid.spacing[-2:], middle[0] * grid.spacing[0] if middle else None
        )
