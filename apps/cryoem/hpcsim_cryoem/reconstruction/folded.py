"""Complete sums of slices, and the Wiener filter that makes maps of them (Scheres 2012)."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.imaging.lattice import Lattice, Steps
from hpcsim_cryoem.imaging.slices import corners
from hpcsim_cryoem.maps.masks import soft_sphere

# A voxel that few slices touch is damped as if this share of its shell's mean weight were prior.
_LEAST_DAMPING = 1e-3
_RIM_PX = 3


def _voxel(at: Any, steps: Steps) -> tuple[int, int, tuple[float, ...], int]:
    """In a kernel over rows and columns: a voxel's index, class, place and shell."""
    row, x = at
    width = steps.strides[0]
    side, rows = 2 * width - 1, steps.size // width
    number = row // rows
    z = (row - number * rows) // side
    y = row - number * rows - z * side
    point = (float(x), float(y - width + 1), float(z - width + 1))[: len(steps.strides) + 1]
    return (
        row * width + x,
        number,
        point,
        int(math.sqrt(sum(c * c for c in point)) / steps.pad + 0.5),
    )


@hpcsim.range_kernel
def _symmetrise(
    at: Any,
    new_data: Array,
    new_weights: Array,
    data: Array,
    weights: Array,
    steps: Steps,
    last_shell: int,
    group: Array,
) -> None:
    index, number, point, shell = _voxel(at, steps)
    total, weight = 0j, 0.0
    if shell <= last_shell:
        for copy in range(len(group)):
            image = tuple(sum(group[copy, i, j] * point[j] for j in range(3)) for i in range(3))
            sign, around = corners(image, number, steps)
            value = sum(share * data[corner] for corner, share in around)
            total += complex(value.real, sign * value.imag)
            weight += sum(share * weights[corner] for corner, share in around)
    new_data[index] = total
    new_weights[index] = weight


@hpcsim.range_kernel
def _sum_shells(at: Any, totals: Array, weights: Array, steps: Steps) -> None:
    index, number, _, shell = _voxel(at, steps)
    if shell < totals.shape[3]:
        part = at[0] % totals.shape[1]
        totals[0, part, number, shell] += weights[index]
        totals[1, part, number, shell] += 1


@hpcsim.range_kernel
def _divide(
    at: Any, values: Array, data: Array, weights: Array, steps: Steps, damping: Array
) -> None:
    index, number, _, shell = _voxel(at, steps)
    value = 0j
    if shell < damping.shape[1] and damping[number, shell] > 0:
        value = data[index] / (weights[index] + damping[number, shell])
    values[index] = value


@hpcsim.range_kernel
def _mix(at: Any, own: Array, both: Array, steps: Steps, last_shell: int) -> None:
    index, _, _, shell = _voxel(at, steps)
    if shell <= last_shell:
        own[index] = both[index] / 2


@functools.lru_cache(maxsize=1)
def _within_rim(box: int, dimensions: int, xp: Any) -> Array:
    return soft_sphere(box, dimensions, box / 2, _RIM_PX)


def fold(lattice: Lattice, data: Array, weights: Array, group: Array | None) -> "Folded":
    """In place."""
    xp = hpcsim.default_context().xp
    mirrored = (slice(None), *[slice(None, None, -1)] * (lattice.dimensions - 1), 0)
    data[..., 0] += data[mirrored].conj()
    weights[..., 0] += weights[mirrored].copy()
    whole = Folded(lattice, data, weights)
    if group is not None and len(group) > 1:
        given = [each.copy() for each in whole.flat]
        operators = xp.asarray(np.ascontiguousarray(group, np.float32))
        _symmetrise(whole.over, *whole.flat, *given, lattice.steps, lattice.shell, operators)
    return whole


@dataclass(frozen=True)
class Folded:
    """The first axis of `data` and `weights` is the class."""

    lattice: Lattice
    data: Array
    weights: Array

    @property
    def over(self) -> tuple[int, int]:
        return math.prod(self.data.shape[:-1]), self.data.shape[-1]

    @property
    def flat(self) -> tuple[Array, Array]:
        return self.data.ravel(), self.weights.ravel()

    def _middle(self, lattice: Lattice) -> tuple[slice, ...]:
        """Where a lattice of fewer shells lies in this one."""
        across = slice(self.lattice.reach - lattice.reach, self.lattice.reach + lattice.reach + 1)
        return slice(None), *[across] * (lattice.dimensions - 1), slice(lattice.reach + 1)

    def cut(self, shell: int) -> "Folded":
        """A copy, on the lattice of no more than these shells."""
        lattice = replace(self.lattice, shell=min(shell, self.lattice.shell))
        middle = self._middle(lattice)
        return Folded(lattice, self.data[middle].copy(), self.weights[middle].copy())

    def joined(self, both: "Folded") -> "Folded":
        """In place, with half of `both` in the shells that it has."""
        own, middle = self.cut(both.lattice.shell), self._middle(both.lattice)
        for arrays in zip(own.flat, both.flat):
            _mix(own.over, *arrays, own.lattice.steps, own.lattice.shell)
        self.data[middle], self.weights[middle] = own.data, own.weights
        return replace(self)

    @functools.cached_property
    def precision(self) -> Array:
        """On the host, by class and shell: the weight that a voxel of the unpadded map has."""
        context, lattice = hpcsim.default_context(), self.lattice
        # In many parts, so that threads seldom meet and single precision is enough.
        totals = context.xp.zeros((2, 61, len(self.data), lattice.shell + 1), np.float32)
        _sum_shells(self.over, totals, self.flat[1], lattice.steps)
        weights, voxels = context.to_host(totals).sum(1, dtype=float)
        return weights / voxels * lattice.pad**lattice.dimensions

    def maps(self, ratios: Array | None = None) -> Array:
        """Gridding-corrected, with the corners of the box left out.

        `ratios` is the signal-to-noise ratio of these sums, by class and shell, on the host.
        Without it the maps are not filtered.
        """
        xp, lattice = hpcsim.default_context().xp, self.lattice
        shares = _LEAST_DAMPING
        if ratios is not None:
            shares = 1 / np.clip(ratios[..., : lattice.shell + 1], 1e-6, 1 / _LEAST_DAMPING)
        damping = shares * self.precision / lattice.pad**lattice.dimensions
        maps = lattice.invert(self._quotients(xp.asarray(damping, "f4")))
        maps *= _within_rim(lattice.box, lattice.dimensions, xp)
        return maps

    def _quotients(self, damping: Array) -> Array:
        values = hpcsim.default_context().xp.empty_like(self.data)
        _divide(self.over, values.ravel(), *self.flat, self.lattice.steps, damping)
        return values
