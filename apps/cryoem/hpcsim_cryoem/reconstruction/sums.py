"""The sums of weighted slices, and of their weights, whose quotient is a map's transform."""

from typing import Any

import numpy as np

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.imaging.lattice import Lattice, Steps
from hpcsim_cryoem.imaging.slices import corners, place
from hpcsim_cryoem.imaging.terms import terms_of
from hpcsim_cryoem.reconstruction.folded import Folded, fold


@hpcsim.range_kernel(by_bands=True)
def _insert(
    at: Any,
    data_sums: Array,
    weight_sums: Array,
    steps: Steps,
    matrices: Array,
    classes: Array,
    k: Array,
    data: Array,
    weights: Array,
) -> None:
    pose, term = at
    point = place(matrices, pose, k[0, term], k[1, term], steps)
    sign, around = corners(point, classes[pose], steps)
    given, weight = data[pose, term], weights[pose, term]
    value = complex(given.real, sign * given.imag)
    for index, share in around:
        data_sums[index] += share * value
        weight_sums[index] += share * weight


class Sums:
    """For each class of 2-D or 3-D maps, up to `shell`."""

    def __init__(self, classes: int, box: int, dimensions: int, shell: int, pad: int = 2) -> None:
        xp = hpcsim.default_context().xp
        self.lattice = Lattice(box, dimensions, shell, pad)
        self._steps, self._frequencies = self.lattice.steps, xp.asarray(terms_of(box).frequencies)
        self.data = xp.zeros((classes, *self.lattice.shape), np.complex64)
        self.weights = xp.zeros(self.data.shape, np.float32)

    def insert(
        self,
        matrices: Array,
        classes: Array,
        data: Array,
        weights: Array,
        frequencies: Array | None = None,
    ) -> None:
        """`data` and `weights` hold, for each pose, its first terms. None lies past the shell.

        `frequencies` says where they lie, if they are not those of `Terms`.
        """
        k = self._frequencies if frequencies is None else frequencies
        sums = self.data.ravel(), self.weights.ravel()
        _insert(data.shape, *sums, self._steps, matrices, classes, k, data, weights)

    def add(self, other: "Sums") -> None:
        self.data += other.data
        self.weights += other.weights

    def reduce(self, context: hpcsim.Context) -> None:
        """Collective. Every rank gets the sums over all."""
        context.sum(self.data)
        context.sum(self.weights)

    def folded(self, group: Array | None = None, classes: slice = slice(None)) -> Folded:
        """These classes' sums, with each slice's copies by Friedel's law and by symmetry."""
        return fold(self.lattice, self.data[classes], self.weights[classes], group)
