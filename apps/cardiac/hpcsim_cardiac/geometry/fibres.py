"""Fibres, sheets and layers for ventricles, by the rules of Bayer and others (2012).

Distances take the place of that paper's Laplace problems, so the cost is linear in the nodes.
"""

import dataclasses
import math
from typing import TypeVar

import numpy as np

import hpcsim
from hpcsim_cardiac.geometry.anatomy import Values
from hpcsim_cardiac.geometry.mesh import Mesh
from hpcsim_cardiac.geometry.surfaces import Surfaces
from hpcsim_cardiac.geometry.voxels import Voxels
from hpcsim_cardiac.geometry.wall import Wall

Solid = TypeVar("Solid", Mesh, Voxels)

ENDO, MID, EPI = 1, 2, 3
_LATTICE_POINTS = 60_000


def with_rule_based_fibres(
    anatomy: Solid, surfaces: Surfaces, endo_deg: float = 60, epi_deg: float = -60
) -> Solid:
    """The helix angle turns evenly through the wall, and sheets point out through it.

    It adds the point arrays `transmural` (0 on the endocardia, 1 on the epicardium) and
    `apicobasal` (0 at the apex, 1 at the base).
    """
    if isinstance(anatomy, Mesh):
        _tetrahedra(anatomy)
    if not (math.isfinite(endo_deg) and math.isfinite(epi_deg)):
        raise hpcsim.InputError(f"the helix angles must be numbers, not {endo_deg} and {epi_deg}")
    points, centres = anatomy.points_mm, anatomy.centres_mm()
    inner = [nodes for nodes in (surfaces.left, surfaces.right) if len(nodes)]
    pitch = max(anatomy.spacing_mm, (anatomy.node_volumes().sum() / _LATTICE_POINTS) ** (1 / 3))
    wall = Wall.between(
        _on_surface(anatomy, surfaces.epicardium),
        [_on_surface(anatomy, nodes) for nodes in inner],
        _long_axis(points, surfaces),
        [points[anatomy.used], centres] if isinstance(anatomy, Mesh) else [points],
        pitch,
    )
    fibres, sheets = wall.frames(centres, endo_deg, epi_deg)
    coordinates = wall.coordinates(points)
    if isinstance(anatomy, Mesh):
        coordinates["transmural"][surfaces.epicardium] = 1
        coordinates["transmural"][np.concatenate(inner)] = 0
    node_data = {**anatomy.node_data, **coordinates}
    return dataclasses.replace(anatomy, fibres=fibres, sheets=sheets, node_data=node_data)


def with_layers(anatomy: Solid, endo_share: float = 0.3, epi_share: float = 0.3) -> Solid:
    """Replace the tags by ENDO, MID and EPI, which take these shares of the wall's thickness.

    A mesh's lines and triangles keep theirs.
    """
    if "transmural" not in anatomy.node_data:
        raise hpcsim.InputError(
            f"{anatomy.source}: layers need the point array 'transmural', "
            "which rule-based fibres add"
        )
    if not (endo_share >= 0 and epi_share >= 0 and endo_share + epi_share <= 1):
        raise hpcsim.InputError(
            "the layers' shares of the wall must be at least 0 and add up to at most 1, "
            f"not {endo_share:g} and {epi_share:g}"
        )
    depths = anatomy.node_data["transmural"]
    tags, solid = anatomy.tags.copy(), slice(None)
    if isinstance(anatomy, Mesh):
        depths, solid = depths[_tetrahedra(anatomy)].mean(axis=1), anatomy.spans[4]
    tags[solid] = layers(depths, endo_share, epi_share)
    return dataclasses.replace(anatomy, tags=tags)


def layers(depths: Values, endo_share: float = 0.3, epi_share: float = 0.3) -> Values:
    inner = (depths <= endo_share) & (endo_share > 0)
    outer = (depths >= 1 - epi_share) & (epi_share > 0)
    return np.select([inner, outer], [np.int32(ENDO), np.int32(EPI)], np.int32(MID))


def _tetrahedra(mesh: Mesh) -> Values:
    if 4 not in mesh.cells:
        raise hpcsim.InputError(
            f"{mesh.source} has no tetrahedra, and rule-based fibres and layers need a solid "
            "wall. A closed surface can be filled with voxels first."
        )
    return mesh.cells[4]


def _on_surface(anatomy: Mesh | Voxels, nodes: Values) -> Values:
    """The node of a voxel lies below the surface, which its open faces stand for."""
    if isinstance(anatomy, Mesh):
        return anatomy.points_mm[nodes]
    points = anatomy.open_faces(nodes)[1]
    if not len(points):
        raise hpcsim.InputError(f"{anatomy.source}: a surface's nodes all lie inside the tissue")
    return points


def _long_axis(points: Values, surfaces: Surfaces) -> Values:
    """The normal of the plane that fits the base, pointing away from the apex."""
    base = points[surfaces.base]
    axis = np.linalg.eigh(np.cov(base.T))[1][:, 0]
    return axis if axis @ (base.mean(axis=0) - points[surfaces.left].mean(axis=0)) > 0 else -axis
