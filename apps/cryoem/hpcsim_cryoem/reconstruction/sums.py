"""The sums of weighted slices, and of their weights, whose quotient is a map's transform."""

import copy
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


@hpcsim.range_kernel
def _add(at: int, data: Array, weights: Array, more_data: Array, more_weights: Array) -> None:
    data[at] += more_data[at]
    weights[at] += more_weights[at]


class Sums:
    """For each class of 2-D or 3-D maps, up to `shell`."""

    def __init__(self, classes: int, box: int, dimensions: int, shell: int, pad: int = 2) -> None:
        xp = hpcsim.default_context().xp
        self.lattice = Lattice(box, dimensions, shell, pad)
        self._steps, self._frequencies = self.lattice.steps, xp.asarray(terms_of(box).frequencies)
        self.data = xp.zeros((classes, *self.lattice.shape), np.complex64)
        self.weights = xp.zeros(self.data.shape, np.float32)
        self.filled = False
        """Whether they hold anything of this rank's."""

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
        sums, self.filled = (self.data.ravel(), self.weights.ravel()), True
        _insert(data.shape, *sums, self._steps, matrices, classes, k, data, weights)

    def add(self, other: "Sums") -> None:
        if other.filled:
            arrays = self.data, self.weights, other.data, other.weights
            _add(self.data.size, *(each.ravel() for each in arrays))
            self.filled = True

    def part(self, classes: slice) -> "Sums":
        """A view."""
        part = copy.copy(self)
        part.data, part.weights = self.data[classes], self.weights[classes]
        return part

    def folded(self, group: Array | None = None) -> Folded:
        """In place, and so only once: add each slice's copies by Friedel's law and by symmetry."""
        return fold(self.lattice, self.data, self.weights, group)


def total_of(copies: list[Sums]) -> Sums:
    """The first, once it has taken in the others, which leave the list."""
    while len(copies) > 1:
        copies[0].add(copies.pop())
    return copies[0]
