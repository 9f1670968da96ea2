"""Fit each voxel's tensor, as if its neighbours had the same."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

import hpcsim
from hpcsim_cardiac.geometry.simplices import cross, dot, minus, scaled
from hpcsim_cardiac.geometry.stiffness import directions_of, flux
from hpcsim_cardiac.geometry.voxel_diffusion import (
    AXES,
    DIAGONALS,
    LINKS,
    OCTANTS,
    PAIRS,
    octant_shares,
)
from hpcsim_cardiac.geometry.voxels import Voxels
from hpcsim_cardiac.tissue.correction import tensors as fit
from hpcsim_cardiac.tissue.correction.dispersion import Dispersion, Links
from hpcsim_cardiac.tissue.correction.materials import Materials
from hpcsim_cardiac.tissue.correction.stairs import inner_corners, with_stairs


@dataclass(frozen=True)
class VoxelScheme:
    voxels: Voxels
    materials: Materials
    exact_along_axes: ClassVar = False
    reluctance: ClassVar = 1.0
    lasting: ClassVar = 1.0

    def sample(self, number: int, dispersion: Dispersion) -> list[Links]:
        chosen = self.materials.sample(number)
        links = np.empty((len(chosen), 9, 5), np.float32)
        rates = self.materials.table[number : number + 1]
        numbers, stairs = np.zeros(len(chosen), np.int32), np.zeros(len(chosen), np.float32)
        self._fit(chosen, numbers, stairs, rates, [dispersion], links)
        spans = links[..., :3] @ fit.frames(self.voxels, chosen, self._normal).swapaxes(1, 2)
        return [
            Links(
                spans[..., : sum(self._open)], links[..., 3], links[..., 4], self._turning(chosen)
            )
        ]

    def _turning(self, chosen: Any) -> float:
        if (fibres := self.voxels.fibres) is None:
            return 0
        beside = np.array([self.voxels.numbering.beside(step, chosen) for step in LINKS[:3]])
        sines = np.cross(fibres[chosen], fibres[np.where(beside < 0, chosen, beside)])
        return float(np.median(np.sqrt((sines**2).sum((0, 2)))))

    def tensors(self, dispersions: Sequence[Dispersion]) -> Any:
        none, numbers = np.empty((0, 9, 5), np.float32), self.materials.numbers
        fitted = np.array([bool(each.front_ms) for each in self.materials.each])
        stairs = inner_corners(self.voxels.numbering) * fitted[numbers]
        return self._fit(np.s_[:], numbers, stairs, self.materials.table, dispersions, none)

    @property
    def _open(self) -> tuple[bool, ...]:
        """Whether there are links along x, y and z: a sheet or a cable is one voxel thick."""
        z, y, x = (side > 1 for side in self.voxels.mask.shape)
        return x or not (y or z), y, z

    @property
    def _normal(self) -> Any:
        """What the fibres must be at right angles to."""
        return np.diag(np.logical_not(self._open)).astype(float)

    def _fit(
        self, chosen: Any, numbers: Any, stairs: Any, rates: Any, dispersions: Any, links: Any
    ) -> Any:
        fibres, sheets = directions_of(self.voxels, chosen)
        found = np.empty((len(numbers), 6), np.float32)
        hpcsim.run_on_host(
            _fitting(self._open), len(numbers), numbers, stairs, rates, fibres, sheets,
            float(self.voxels.spacing_mm), fit.moment_tables(dispersions, sum(self._open)), found,
            links,
        )  # fmt: skip
        return found


def _without(D: Any, axis: int) -> Any:
    """What is left with no flux along the axis, which is then given a diffusivity of its own."""
    left = tuple(minus(row, scaled(row[axis] / D[axis][axis], D[axis])) for row in D)
    return tuple(scaled(D[a][a], AXES[a]) if a == axis else row for a, row in enumerate(left))


def _rates(root: Any, D: Any, spacing: float) -> Any:
    """The links' rates, as inner products with X. Their octants have the shares of the tensor D."""
    shares = octant_shares(D)
    rates, diagonals = tuple(fit.outer(row, row) for row in root), ()
    for a, b in PAIRS:
        rising = sum(share for share, sides in zip(shares, OCTANTS) if sides[a] != sides[b])
        mixed = fit.outer(root[a], root[b])
        diagonals += (fit.times(rising, mixed), fit.times(rising - 1, mixed))  # type: ignore[assignment]
        rates = tuple(
            rate if k == 3 - a - b else fit.added(rate, 1 - 2 * rising, mixed)
            for k, rate in enumerate(rates)
        )
    return tuple(fit.times(1 / spacing**2, each) for each in rates + diagonals)


@functools.cache
def _fitting(open_axes: tuple[bool, ...]) -> hpcsim.Kernel:
    present = open_axes + tuple(open_axes[a] and open_axes[b] for a, b, _ in DIAGONALS)

    def fit_voxels(
        i: int, numbers: Any, stairs: Any, diffusivities: Any, fibres: Any, sheets: Any,
        spacing: float, tables: Any, found: Any, links: Any,
    ) -> None:  # fmt: skip
        material = numbers[i]
        rates, fibre, sheet = fit.axes_of(diffusivities, material, fibres, sheets, i)
        conducts = rates[0] > 0
        rates = rates if conducts else (1.0, 1.0, 1.0)
        D = tuple(flux((axis, axis, axis, axis), rates, fibre, sheet) for axis in AXES)
        for axis, is_open in enumerate(open_axes):
            if not is_open:
                D = _without(D, axis)
        root, inverse = _roots(D)
        spans = tuple(scaled(spacing, each) for each in inverse)
        spans += tuple(minus(spans[a], scaled(-side, spans[b])) for a, b, side in DIAGONALS)
        plane = tuple(float(each) for each in open_axes) + (0.0, 0.0, 0.0)  # noqa: RUF005
        plain = weights = _rates(root, D, spacing)
        X, fitted = fit.IDENTITY, D
        # The shares follow the fitted tensor, so the second round has better ones.
        for _ in range(2):
            equations = fit.with_target(fit.NOTHING, 1 / sum(open_axes), plane)
            for rate, span, is_link in zip(weights, spans, present):
                if is_link:
                    equations = fit.with_link(equations, rate, span, plane, tables, material)
            X = fit.solved(equations)
            xx, yy, zz, xy, xz, yz = fit.between(root, X)
            fitted = (xx, xy, xz), (xy, yy, yz), (xz, yz, zz)
            weights = _rates(root, fitted, spacing)
        for k, each in enumerate(with_stairs(fitted, stairs[i], open_axes)):
            found[i, k] = each if conducts else 0.0
        if len(links) > 0:
            for k, (before, after, span, is_link) in enumerate(zip(plain, weights, spans, present)):
                links[i, k, 0], links[i, k, 1], links[i, k, 2] = span
                links[i, k, 3] = fit.inner(before, fit.IDENTITY) * is_link
                links[i, k, 4] = fit.inner(after, X) * is_link

    return hpcsim.range_kernel(fit_voxels)


def _roots(D: Any) -> tuple[Any, Any]:
    """The rows of the symmetric √D and of its inverse, by Denman and Beavers' iteration."""
    size = (D[0][0] + D[1][1] + D[2][2]) / 3
    root, inverse = tuple(scaled(1 / size, row) for row in D), AXES
    for _ in range(12):
        root, inverse = _mean(root, _inverse(inverse)), _mean(inverse, _inverse(root))
    scale = math.sqrt(size)
    return tuple(scaled(scale, r) for r in root), tuple(scaled(1 / scale, r) for r in inverse)


def _mean(A: Any, B: Any) -> Any:
    return tuple(tuple((x + y) / 2 for x, y in zip(a, b)) for a, b in zip(A, B))


def _inverse(A: Any) -> Any:
    rows = cross(A[1], A[2]), cross(A[2], A[0]), cross(A[0], A[1])
    return tuple(scaled(1 / dot(A[0], rows[0]), row) for row in rows)
