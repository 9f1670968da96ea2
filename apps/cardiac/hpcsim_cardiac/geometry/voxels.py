"""Tissue as the true voxels of a mask, with a node at the centre of each."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

import hpcsim
from hpcsim_cardiac.geometry.anatomy import Values
from hpcsim_cardiac.geometry.lattice import CHUNK, Numbering, box_shape, by_chunks, check_memory
from hpcsim_cardiac.geometry.places import Place
from hpcsim_cardiac.geometry.voxel_diffusion import VoxelDiffusion, voxel_diffusion

_STEPS = np.eye(3, dtype=int)[::-1]
"""The (z, y, x) offsets of one voxel along x, y and z."""
_CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))
_PROBE_REACH = 2
"""In voxels."""


@dataclass(frozen=True, eq=False)
class Voxels:
    """An `Anatomy` whose pieces and nodes are both the mask's true voxels, in C order."""

    source: str
    mask: Values
    """[z, y, x]."""
    origin_mm: tuple[float, ...]
    """The x, y and z of the centre of `mask[0, 0, 0]`."""
    spacing_mm: float
    tags: Values
    fibres: Values | None = None
    sheets: Values | None = None
    node_data: Mapping[str, Values] = field(default_factory=dict)

    @staticmethod
    def full(size_mm: Sequence[float], spacing_mm: float) -> "Voxels":
        """A box with a corner at the origin, tag 1 and fibres along x. Its sides are rounded up."""
        source = "the box of voxels"
        if len(size_mm) != 3 or not all(side > 0 for side in size_mm):
            raise hpcsim.InputError(f"{source} needs three sides above 0, not {list(size_mm)}")
        shape = box_shape(source, size_mm, spacing_mm)
        nodes = math.prod(shape)
        check_memory(source, shape, nodes)
        along, across = (np.tile(axis, (nodes, 1)) for axis in np.eye(3, dtype=np.float32)[:2])
        mask, tags = np.ones(shape, bool), np.ones(nodes, np.int32)
        return Voxels(source, mask, (spacing_mm / 2,) * 3, spacing_mm, tags, along, across)

    @functools.cached_property
    def numbering(self) -> Numbering:
        return Numbering(self.mask)

    @functools.cached_property
    def points_mm(self) -> Values:
        """Each coordinate is contiguous."""
        points = np.empty((3, np.count_nonzero(self.mask)))
        for axis, (along, origin) in enumerate(zip(points, self.origin_mm)):
            places = np.arange(self.mask.shape[2 - axis]) * self.spacing_mm + origin
            along[:] = np.broadcast_to(places.reshape(-1, *[1] * axis), self.mask.shape)[self.mask]
        return points.T

    def centres_mm(self) -> Values:
        return self.points_mm

    def node_volumes(self) -> Values:
        return np.full(len(self.tags), self.spacing_mm**3)

    def node_labels(self, labels: Values) -> Values:
        return np.asarray(labels)

    def node_shares(self, place: Place) -> Values:
        """Voxels near those whose centres are inside are sampled at up to 4,096 points each."""
        points, h = self.points_mm, self.spacing_mm
        near, rim = self._near(place)
        shares = near.astype(float)
        rim = np.flatnonzero(rim)
        offsets = h * _samples(int(np.clip(2**21 // max(len(rim), 1), 32, 4096)))

        def sample(part: slice) -> None:
            samples = (points[rim[part]].T[..., None] + offsets.T[:, None]).reshape(3, -1)
            shares[rim[part]] = place.holds(samples.T).reshape(-1, len(offsets)).mean(1)

        by_chunks(sample, len(rim), 2**16 // len(offsets))
        return shares

    def _near(self, place: Place) -> tuple[Values, Values]:
        """The voxels that a few samples find inside, and those that may be inside in part."""
        points = self.points_mm
        low, high = place.span_mm(2, self.spacing_mm)
        first, stop = points[:, 2].searchsorted(low), points[:, 2].searchsorted(high, "right")
        close = first + np.flatnonzero(place.holds(points[first:stop], self.spacing_mm))
        for count in (8, int(np.clip(2**25 // len(points), 16, 4096))):
            hits = np.zeros(len(points), np.int16)
            for offset in self.spacing_mm * _samples(count):
                for part in hpcsim.chunks(len(close), CHUNK):
                    hits[close[part]] += place.holds(points[close[part]] + offset)
            if hits.any():
                break
        found = np.flatnonzero(hits)
        rim = np.zeros(len(points) + 1, bool)
        whole = np.append(hits == count, False)
        for step in itertools.product((-1, 0, 1), repeat=3):
            far = self.numbering.beside(step, found)
            rim[far[~whole[far]]] = True
            rim[found[~whole[far]]] = True
        return hits > 0, rim[:-1]

    def neighbours(self, point_mm: Sequence[float]) -> dict[int, float] | None:
        place = ((np.asarray(point_mm, float) - self.origin_mm) / self.spacing_mm)[::-1]
        if not np.all(abs(place) < np.add(self.mask.shape, _PROBE_REACH)):
            return None
        place = place.round(9)
        below = np.floor(place).astype(int)
        nodes = self.numbering.at(below + _CORNERS)
        weights = (1 - abs(below + _CORNERS - place)).prod(axis=1) * (nodes >= 0)
        if total := weights.sum():
            return {int(node): float(w / total) for node, w in zip(nodes, weights) if w}
        steps = range(-_PROBE_REACH, _PROBE_REACH + 2)
        around = below + np.array(list(itertools.product(steps, repeat=3)))
        nodes = self.numbering.at(around)
        distances = np.where(nodes < 0, np.inf, np.linalg.norm(around - place, axis=1))
        return {int(nodes[distances.argmin()]): 1.0} if distances.min() <= _PROBE_REACH else None

    def gradient(self, values: Values) -> Values:
        """Central differences, one-sided at the surface, and 0 across a sheet one voxel thick."""
        values, slopes = np.asarray(values, float), np.empty((len(self.tags), 3))
        numbering = self.numbering

        def differ(part: slice) -> None:
            for axis, step in enumerate(_STEPS):
                sides = [numbering.beside(side * step, part) for side in (1, -1)]
                ahead, behind = (np.where(far < 0, values[part], values[far]) for far in sides)
                span = np.maximum(np.add(sides[0] >= 0, sides[1] >= 0, dtype=int), 1)
                slopes[part, axis] = (ahead - behind) / (span * self.spacing_mm)
            slopes[part][np.isnan(values[part] + slopes[part] @ np.ones(3))] = np.nan

        by_chunks(differ, len(values))
        return slopes

    def edges(self) -> Values:
        own = np.arange(len(self.tags), dtype=np.int32)
        pairs = np.concatenate([np.c_[own, self.numbering.beside(step)] for step in _STEPS])
        return pairs[pairs[:, 1] >= 0]

    def faces(self) -> Values:
        """The squares of four nodes that lack a cube of eight on one side, and face that side."""
        beside, triangles = self.numbering.beside, []
        outer = self.numbering.outermost()
        for axis, normal in enumerate(_STEPS):
            u, v = _STEPS[(axis + 1) % 3], _STEPS[(axis + 2) % 3]
            square = [0 * u, u, u + v, v]
            whole, above, below = (
                np.logical_and.reduce([beside(at + side * normal, outer) >= 0 for at in square])
                for side in (0, 1, -1)
            )
            for chosen, turn in ((whole & ~above, 1), (whole & above & ~below, -1)):
                nodes = outer[chosen]
                corners = np.stack([beside(corner, nodes) for corner in square[::turn]], axis=1)
                triangles += [corners[:, [0, 1, 2]], corners[:, [0, 2, 3]]]
        return np.concatenate(triangles)

    def open_faces(self, nodes: Values) -> tuple[Values, Values]:
        """The node and the centre of each face of these voxels that has no voxel behind it."""
        steps = np.r_[_STEPS, -_STEPS]
        side, which = np.nonzero([self.numbering.beside(step, nodes) < 0 for step in steps])
        return nodes[which], self.points_mm[nodes[which]] + steps[side, ::-1] * self.spacing_mm / 2

    def diffusion(self, diffusivities: Values) -> VoxelDiffusion:
        return voxel_diffusion(self, diffusivities)


def _samples(count: int) -> Values:
    """Points spread evenly in a unit cube about the origin, each in its own slice of each axis.

    A box's face therefore cuts off the right share to one part in `count`.
    """
    order = np.arange(count)[:, None] * np.array([0.8191725134, 0.6710436067, 0.5497004779]) % 1
    return (order.argsort(axis=0).argsort(axis=0) + 0.5) / count - 0.5
