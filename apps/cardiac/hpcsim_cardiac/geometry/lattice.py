"""The true voxels of a mask as numbered nodes, and the limits on their number."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

import hpcsim
from hpcsim_cardiac.formats.label_images import MOST_VOXELS
from hpcsim_cardiac.geometry.anatomy import Values

_BYTES_A_VOXEL, _BYTES_A_NODE = 6, 200

CHUNK = 2**15
"""The temporary arrays of so many items stay in the cache."""

# More would only wait for Python's lock.
_MOST_THREADS = 4

T = TypeVar("T")


def by_chunks(function: Callable[[slice], T], count: int, size: int = CHUNK) -> list[T]:
    """What it gives for each range of items. They run on this rank's threads, so use NumPy."""
    return list(hpcsim.in_threads(function, hpcsim.chunks(count, size), _MOST_THREADS))


def box_shape(source: str, size_mm: Sequence[float] | Values, spacing_mm: float) -> tuple[int, ...]:
    """The (z, y, x) voxels that cover a box whose sides are given along x, y and z."""
    if not 0 < spacing_mm < math.inf:
        raise hpcsim.InputError(f"{source}: spacing_mm must be more than 0, not {spacing_mm:g}")
    counts = [max(1.0, float(np.ceil(float(side) / spacing_mm - 1e-4))) for side in size_mm]
    if not math.prod(counts) <= MOST_VOXELS:
        raise hpcsim.InputError(
            f"{source}: its box of {' x '.join(f'{side:g}' for side in size_mm)} mm holds "
            f"{math.prod(counts):.3g} voxels of {spacing_mm:g} mm, and the limit is "
            f"{MOST_VOXELS:,}. Are the unit and the spacing right?"
        )
    return tuple(int(count) for count in counts[::-1])


def check_memory(source: str, shape: Sequence[int], nodes: int, each: int = _BYTES_A_NODE) -> None:
    """Refuse what the host cannot prepare, where a node takes `each` bytes."""
    needed = _BYTES_A_VOXEL * math.prod(shape) + each * nodes
    opening = f"{source}: preparing {nodes:,} nodes takes about"
    hpcsim.check_host_memory(needed, opening, "use a larger spacing_mm")


class Numbering:
    """Nodes are in C order. Node -1 stands for every voxel that is not in the mask.

    `nodes` is the mask's box with a layer all round, and `places` has each node's flat index in it.
    """

    def __init__(self, mask: Values) -> None:
        padded = np.pad(mask, 1)
        self.places = np.flatnonzero(padded)
        self.nodes = np.full(padded.shape, -1, np.int32)
        self.nodes.ravel()[self.places] = np.arange(len(self.places), dtype=np.int32)

    def __len__(self) -> int:
        return len(self.places)

    def beside(self, offset: Sequence[int], nodes: slice | Values = slice(None)) -> Values:
        """The node that is a (z, y, x) offset of -1, 0 or 1 from each of these."""
        return self.nodes.ravel()[self.places[nodes] + self.step(offset)]

    def step(self, offset: Sequence[int]) -> int:
        """What that offset adds to a place."""
        return int(np.dot(offset, self.nodes.strides)) // self.nodes.itemsize

    def outermost(self) -> Values:
        """The nodes that lack any of their 26 neighbours."""
        inner = self.nodes.ravel() >= 0
        for step in map(self.step, np.eye(3, dtype=int).tolist()):
            inner[step:-step] &= inner[: -2 * step] & inner[2 * step :]
        return np.flatnonzero(~inner[self.places])

    def at(self, indices: Values) -> Values:
        """The nodes at (k, 3) indices (z, y, x), which may lie anywhere."""
        inside = np.clip(indices + 1, 0, np.array(self.nodes.shape) - 1)
        return self.nodes[tuple(inside.T)]
