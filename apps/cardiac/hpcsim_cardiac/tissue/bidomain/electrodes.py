"""Where a case's grounds, extracellular stimuli and probes fall on the extracellular nodes."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.tissue.bidomain.space import Space
from hpcsim_cardiac.tissue.regions import named_pieces, places_of
from hpcsim_cardiac.tissue.settings import Site, TissueSettings
from hpcsim_cardiac.tissue.shape import Shape
from hpcsim_cardiac.tissue.stimuli import Nodes

# So that a box's face takes in the nodes that lie on it.
_ROUNDING_MM = 1e-6


class Electrodes:
    """On rank 0. `tissue` is None for a plain grid."""

    def __init__(self, settings: TissueSettings, space: Space, tissue: Shape | None) -> None:
        self._settings, self._space, self._tissue = settings, space, tissue

    def stimulus(self, key: str, site: Site) -> Nodes:
        """Each node's share is the volume that the place covers of it, in mm³."""
        volumes = self._shares(key, site) * self._space.volumes_mm3
        return Nodes(ids := np.flatnonzero(volumes), volumes[ids])

    def ground(self, key: str, site: Site) -> Any:
        """Whether each node lies in the place. If none does, those that it covers most count."""
        points, shape = self._space.points_mm, self._space.shape
        if site.box_mm and {len(each) for each in site.box_mm} == {self._dimensions}:
            low, high = np.sort(site.box_mm, axis=0) + np.array([[-1], [1]]) * _ROUNDING_MM
            beyond = np.maximum(low - points[:, : len(low)], points[:, : len(low)] - high)
            # A voxel's node is its centre, half a spacing from a flat box on its face.
            half = 0.501 * shape.anatomy.spacing_mm if shape and not shape.mesh else 0
            for reach in 0, half * (np.ptp(site.box_mm, axis=0) == 0):
                if (inside := (beyond <= reach).all(1) & (self._space.volumes_mm3 > 0)).any():
                    return inside
        shares = self._shares(key, site)
        return shares >= 0.499 * shares.max()

    def probe(self, key: str, point_mm: Sequence[float]) -> dict[int, float]:
        shape, lattice = self._space.shape, self._space.lattice
        if shape:
            if (around := shape.anatomy.neighbours(shape.point(key, point_mm))) is None:
                raise hpcsim.InputError(f"{key} = {point_mm} is outside: {shape.extent}")
            return around
        assert lattice
        corners = lattice.box.neighbours(key, point_mm)
        return {int(np.ravel_multi_index(at, lattice.nodes[::-1])): w for at, w in corners.items()}

    @property
    def _dimensions(self) -> int:
        return self._tissue.dimensions if self._tissue else self._space.points_mm.shape[1]

    def _shares(self, key: str, site: Site) -> Any:
        space, tissue = self._space, self._tissue
        shares = np.zeros(len(space.volumes_mm3))
        if not (tissue and space.shape):
            assert space.lattice
            box = space.lattice.box
            if sphere := site.sphere_mm:
                ids, own = box.sphere(f"{key}.sphere_mm", sphere.centre, sphere.radius)
                shares[ids] = own
                return shares
            covers = zip(box.covers(f"{key}.box_mm", site.box_mm or ()), box.nodes[::-1])
            along = [np.array(list(map(cover.share, range(count)))) for cover, count in covers]
            return functools.reduce(np.multiply.outer, along).ravel()
        if site.region:
            pieces = named_pieces(key, site.region, self._settings, tissue)
            shares[space.tissue_nodes] = tissue.shares(pieces)
        elif site.vertices:
            shares[space.tissue_nodes] = tissue.vertices(site.vertices)
        else:
            (place,) = places_of(key, site.box_mm, site.sphere_mm, space.shape)
            shares = space.shape.anatomy.node_shares(place)
        if not (shares * space.volumes_mm3).any():
            raise hpcsim.InputError(f"{key} covers no tissue and no bath: {space.shape.extent}")
        return shares
