"""Central slices of a map's transform, which are the transforms of its projections."""

import math
from typing import Any

import numpy as np

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.imaging.lattice import Lattice, Steps
from hpcsim_cryoem.imaging.terms import terms_of


def plane(matrices: Array, pose: int, steps: Steps) -> tuple[tuple[float, float], ...]:
    """In a kernel: along each axis of the lattice, the steps of an image's kx and ky."""
    return tuple(
        (steps.pad * matrices[pose, 0, axis], steps.pad * matrices[pose, 1, axis])
        for axis in range(len(steps.strides) + 1)
    )


def within(axes: tuple[tuple[float, float], ...], kx: float, ky: float) -> tuple[float, ...]:
    """In a kernel: where on the lattice a term of that `plane` lies."""
    return tuple(across * kx + down * ky for across, down in axes)


def place(matrices: Array, pose: int, kx: float, ky: float, steps: Steps) -> tuple[float, ...]:
    """In a kernel: where on the lattice a term of an image with this pose lies."""
    return within(plane(matrices, pose, steps), kx, ky)


def corners(point: tuple[float, ...], number: int, steps: Steps) -> tuple[float, Any]:
    """In a kernel: the sign of x, and each corner's index and share in lattice `number`.

    A point with a negative x is mirrored through the origin, where the value is the conjugate.
    """
    sign = math.copysign(1.0, point[0])
    first, shares, offsets = number * steps.size + steps.centre, (1.0,), (0,)
    for coordinate, stride in zip(point, (1,) + steps.strides):  # noqa: RUF005
        below = np.floor(sign * coordinate)
        beyond = sign * coordinate - below
        first += int(below) * stride
        shares = tuple(s * (1 - beyond) for s in shares) + tuple(s * beyond for s in shares)
        offsets += tuple(offset + stride for offset in offsets)  # type: ignore[assignment]
    return sign, tuple((first + offset, share) for offset, share in zip(offsets, shares))


def interpolate(values: Array, number: int, point: tuple[float, ...], steps: Steps) -> complex:
    """In a kernel."""
    sign, around = corners(point, number, steps)
    value = sum(share * values[index] for index, share in around)
    return complex(value.real, sign * value.imag)


@hpcsim.range_kernel(by_bands=True)
def _project(
    at: Any, slices: Array, values: Array, steps: Steps, matrices: Array, classes: Array, k: Array
) -> None:
    pose, term = at
    point = place(matrices, pose, k[0, term], k[1, term], steps)
    slices[pose, term] = interpolate(values, classes[pose], point, steps)


class Spectrum:
    """A stack of 2-D or 3-D maps, ready to be sliced up to `shell`."""

    def __init__(self, maps: Array, shell: int, pad: int = 2) -> None:
        self.lattice = Lattice(maps.shape[-1], maps.ndim - 1, shell, pad)
        self.terms, self.classes = terms_of(self.lattice.box), len(maps)
        self.values = self.lattice.transform(maps).ravel()
        self.steps = self.lattice.steps
        self._frequencies = hpcsim.default_context().xp.asarray(self.terms.frequencies)

    def project(
        self,
        matrices: Array,
        classes: Array | None = None,
        count: int | None = None,
        frequencies: Array | None = None,
    ) -> Array:
        """For each pose, the first `count` terms of its image; by default, all up to the shell.

        `frequencies` replaces those of the terms.
        """
        xp = hpcsim.default_context().xp
        shape = len(matrices), count or self.terms.count(self.lattice.shell)
        slices = xp.empty(shape, np.complex64)
        classes = xp.zeros(len(matrices), np.int32) if classes is None else classes
        k = self._frequencies if frequencies is None else frequencies
        _project(shape, slices, self.values, self.steps, matrices, classes, k)
        return slices
