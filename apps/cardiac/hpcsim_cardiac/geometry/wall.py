"""Where a point lies in the wall of the ventricles, from the nearest points of their surfaces.

A wall lies between two surfaces: an endocardium and the epicardium, or, in the septum, the two
endocardia. The chord between their nearest points gives a depth and a direction, and the pair with
the shortest chord counts most. These vary slowly, so they are kept on a coarse lattice.
"""

from dataclasses import dataclass

import numpy as np

import hpcsim
from hpcsim_cardiac.geometry.anatomy import Values
from hpcsim_cardiac.geometry.lattice import CHUNK, by_chunks

_MARGIN = 2


@dataclass(frozen=True, eq=False)
class Wall:
    origin_mm: Values
    pitch_mm: float
    axis: Values
    """The unit vector from apex to base."""
    ends_mm: tuple[float, float]
    """The places of the apex and the base along it."""
    transmural: Values
    """[x, y, z]. 0 on each endocardium and 1 on the epicardium. The septum's middle has 0.5."""
    turned: Values
    """How far the fibres have turned. The septum turns like the left ventricle's free wall."""
    outward: Values
    """[3, x, y, z]."""

    @staticmethod
    def between(
        epicardium: Values,
        endocardia: list[Values],
        axis: Values,
        tissue: list[Values],
        pitch_mm: float,
    ) -> "Wall":
        """The surfaces, left ventricle first, and the tissue are (k, 3) points that cover them."""
        from scipy import ndimage

        parts = [each[part] for each in tissue for part in hpcsim.chunks(len(each), CHUNK)]
        ranges = np.array([[(x.min(), x.max()) for x in (*p.T, p @ axis)] for p in parts])
        low, high = ranges[:, :, 0].min(axis=0), ranges[:, :, 1].max(axis=0)
        origin = low[:3] - _MARGIN * pitch_mm
        shape = np.ceil((high[:3] - origin) / pitch_mm).astype(int) + _MARGIN + 1
        known = np.zeros(shape, bool)
        for part in parts:
            known[tuple(np.rint((part - origin) / pitch_mm).astype(int).T)] = True
        known = ndimage.maximum_filter(known, 3)
        points = np.argwhere(known) * pitch_mm + origin
        outer, *inner = (_to_nearest(s, points, pitch_mm) for s in (epicardium, *endocardia))
        pairs = [(each, outer, False) for each in inner]
        pairs += [(inner[0], each, True) for each in inner[1:]]
        sums, total = np.zeros((5, len(points))), np.zeros(len(points))
        for to_inner, to_outer, septal in pairs:
            chord = to_outer - to_inner
            square = (chord**2).sum(axis=1) + (1e-3 * pitch_mm) ** 2
            # Unlike a ratio of distances, this goes on smoothly past the surfaces.
            depth = np.clip(-(to_inner * chord).sum(axis=1) / square, -1, 2)
            path = np.linalg.norm(to_inner, axis=1) + np.linalg.norm(to_outer, axis=1)
            weight = (path / pitch_mm + 1) ** -8
            transmural = np.minimum(depth, 1 - depth) if septal else depth
            sums += weight * np.vstack([transmural, depth, chord.T / np.sqrt(square)])
            total += weight
        fields = np.zeros((5, *shape), np.float32)
        fields[:, known] = sums / total
        # Nearest points jump from one node of a surface to the next.
        outward = ndimage.gaussian_filter(fields[2:], (0, 1.8, 1.8, 1.8), truncate=2.5)
        return Wall(origin, pitch_mm, axis, (low[3], high[3]), fields[0], fields[1], outward)

    def depths(self, points_mm: Values) -> Values:
        """`transmural` at (k, 3) points."""
        parts = by_chunks(lambda at: self._at(points_mm[at], self.transmural)[0], len(points_mm))
        return np.clip(np.concatenate(parts), 0, 1)

    def coordinates(self, points_mm: Values) -> dict[str, Values]:
        apicobasal = np.interp(points_mm @ self.axis, self.ends_mm, (0, 1)).astype(np.float32)
        return {"transmural": self.depths(points_mm), "apicobasal": apicobasal}

    def frames(self, points_mm: Values, endo_deg: float, epi_deg: float) -> tuple[Values, Values]:
        """Fibres in the wall's plane, and sheets through it. A positive helix is right-handed."""
        fibres, sheets = np.empty((2, len(points_mm), 3), np.float32)
        axis = self.axis.astype(np.float32)[:, None]
        aside = np.cross(axis, np.eye(3, dtype=np.float32)[:, [abs(axis).argmin()]], axis=0)

        def orient(part: slice) -> None:
            turned, *rest = self._at(points_mm[part], self.turned, *self.outward)
            outward = _unit(np.array(rest), axis)
            around = _unit(np.cross(axis, outward, axis=0), aside)
            around = _unit(around - outward * (around * outward).sum(axis=0), aside)
            upward = np.cross(outward, around, axis=0)
            helix = np.radians(endo_deg + (epi_deg - endo_deg) * np.clip(turned, 0, 1))
            fibres[part] = (np.cos(helix) * around + np.sin(helix) * upward).T
            sheets[part] = outward.T

        by_chunks(orient, len(points_mm))
        return fibres, sheets

    def _at(self, points_mm: Values, *fields: Values) -> list[Values]:
        """Trilinear interpolation."""
        place = ((points_mm - self.origin_mm) / self.pitch_mm).T.astype(np.float32, order="C")
        below = np.floor(place)
        first = np.ravel_multi_index(tuple(below.astype(int)), fields[0].shape, mode="clip")
        corners = [(first, np.float32(1))]
        for rest, stride in zip(place - below, np.array(fields[0].strides) // fields[0].itemsize):
            sides = ((0, 1 - rest), (stride, rest))
            corners = [(at + step, w * share) for at, w in corners for step, share in sides]
        return [np.sum([f.take(at, mode="clip") * w for at, w in corners], 0) for f in fields]


def _to_nearest(surface: Values, points: Values, pitch_mm: float) -> Values:
    """The surface is first thinned to a mean point a cell, which also smooths steps of voxels."""
    from scipy.spatial import cKDTree

    cells = ((surface - surface.min(axis=0)) / pitch_mm).astype(int)
    cell = np.unique(np.ravel_multi_index(cells.T, cells.max(axis=0) + 1), return_inverse=True)[1]
    thinned = np.stack([np.bincount(cell, x) for x in surface.T], 1) / np.bincount(cell)[:, None]
    tree = cKDTree(thinned, leafsize=32, compact_nodes=False, balanced_tree=False)
    return thinned[tree.query(points, workers=-1)[1]] - points


def _unit(vectors: Values, otherwise: Values) -> Values:
    """Of (3, k) vectors. At the apex, where no direction goes round the axis, any will do."""
    vectors = np.where((vectors**2).sum(axis=0) > 1e-10, vectors, otherwise)
    return vectors / np.sqrt((vectors**2).sum(axis=0))
