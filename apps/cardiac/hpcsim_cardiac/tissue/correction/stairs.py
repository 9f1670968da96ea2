"""Make up for the stairs that stand for an oblique wall of voxels.

The outer corner of a stair holds membrane, but carries little current along the wall. That slows a
wave at first order in the spacing, so the voxels round each inner corner conduct for it too.
"""

import itertools
from typing import Any

import numpy as np

from hpcsim_cardiac.geometry.lattice import Numbering
from hpcsim_cardiac.geometry.simplices import dot
from hpcsim_cardiac.geometry.voxel_diffusion import ENTRIES


def with_stairs(D: Any, corners: float, open_axes: Any) -> tuple[float, ...]:
    """In a kernel: the entries of D + corners D² / tr D, from the rows of D.

    An isotropic sheet then regains the half voxel that each stair of 45° loses. Most goes to the
    fibre's direction, since its current is the slowest to turn into a corner.
    """
    gain = corners / sum(D[a][a] * is_open for a, is_open in enumerate(open_axes))
    return tuple(D[a][b] + gain * dot(D[a], D[b]) for a, b in ENTRIES)


def inner_corners(numbering: Numbering) -> Any:
    """By node, their mean number in the voxels round it. A hole of one voxel has none."""
    tissue, places = numbering.nodes.ravel() >= 0, numbering.places[numbering.outermost()]
    steps = [numbering.step(axis) for axis in np.eye(3, dtype=int).tolist()]

    def has(offset: int) -> Any:
        return tissue.take(places + offset, mode="clip")

    corners = np.zeros(len(tissue), np.uint16)
    for (a, b), p, q in itertools.product(itertools.combinations(steps, 2), (1, -1), (1, -1)):
        empty = p * a + q * b
        beyond = has(empty) | has(empty + p * a) | has(empty + q * b)
        corners[places[has(p * a) & has(q * b) & ~beyond]] += 1

    def summed(values: Any) -> Any:
        """Over each node's cube of 27."""
        for step in steps:
            values[step:-step] += values[: -2 * step] + values[2 * step :]
        return values[numbering.places]

    return np.divide(summed(corners), summed(tissue.astype(np.uint8)), dtype=np.float32)
