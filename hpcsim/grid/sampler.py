"""Record fields at chosen grid points as a run goes, on the device."""

from typing import Any

import numpy as np
import numpy.typing as npt

from hpcsim.devices.device import HostArray
from hpcsim.errors import InputError
from hpcsim.grid.grid import Grid
from hpcsim.parallel.field import Field
from hpcsim.steps.kernel import range_kernel
from hpcsim.steps.step import every
from hpcsim.steps.values import Counter


@range_kernel
def _sample(i: int, samples: Any, field: Any, positions: Any, clock: int, period: int) -> None:
    samples[i, clock // period] = field[positions[i]]


@range_kernel
def _sample_components(
    i: int, samples: Any, field: Any, positions: Any, clock: int, period: int
) -> None:
    for component, value in enumerate(field[positions[i]]):
        samples[i, clock // period, component] = value


class Sampler:
    """Room for `samples` values of `field` at each of `points`, which are rows of indices.

    Sample n is taken by `take()` when `clock` is n times `period`.
    """

    def __init__(
        self,
        field: Field,
        points: npt.ArrayLike,
        samples: int = 1,
        clock: Counter | None = None,
        period: int = 1,
    ) -> None:
        if not isinstance(field.layout, Grid):
            raise InputError("a Sampler takes a field of a grid")
        self._field, self._period = field, period
        self._clock = clock or Counter(context=field.context)
        self._owned, positions = field.layout.locate(points)
        self._points = np.size(points) // len(field.layout.shape)
        xp, components = field.context.xp, field.shape[len(field.layout.shape) :]
        self._positions = xp.asarray(positions)
        self._series = xp.zeros((positions.size, samples, *components), field.dtype)

    def take(self) -> None:
        """Collective. Sample now, if it is time to. This can be recorded."""
        kernel = _sample_components if self._field.components else _sample
        with every(self._period, self._clock):
            kernel(
                self._owned.size,
                self._series,
                self._field,
                self._positions,
                self._clock,
                self._period,
            )

    def gather(self) -> HostArray | None:
        """Collective. On rank 0, an array indexed by point, sample and any component; else None."""
        shape = (self._points, *self._series.shape[1:])
        return self._field.context.assemble(shape, self._owned, self._series)
