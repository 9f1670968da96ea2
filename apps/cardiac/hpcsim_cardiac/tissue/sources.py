"""Read or make the anatomy that [geometry] describes."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.geometry.box_mesh import box_mesh
from hpcsim_cardiac.geometry.fibres import with_layers, with_rule_based_fibres
from hpcsim_cardiac.geometry.mesh import Mesh
from hpcsim_cardiac.geometry.mesh_reading import read_mesh
from hpcsim_cardiac.geometry.surfaces import surfaces_of_labels, surfaces_of_shape
from hpcsim_cardiac.geometry.ventricles import ventricle_mesh, ventricle_voxels
from hpcsim_cardiac.geometry.voxelise import voxels_of_image, voxels_of_mesh, voxels_of_surface
from hpcsim_cardiac.geometry.voxels import Voxels
from hpcsim_cardiac.tissue.box import Box
from hpcsim_cardiac.tissue.geometry_settings import Geometry

# The least that preparing a mesh takes, for each corner of each element.
_BYTES_A_CORNER = 40


def anatomy_of(geometry: Geometry) -> Mesh | Voxels:
    anatomy = _anatomy(geometry)
    if isinstance(anatomy, Voxels):
        voxels: Voxels = _with_fibres(anatomy, geometry)
        return voxels
    counts = {corners: len(cells) for corners, cells in anatomy.cells.items()}
    _check_size(anatomy.source, counts, geometry.refine)
    mesh: Mesh = _with_fibres(anatomy, geometry)
    return mesh.refined(geometry.refine)


def _check_size(source: str, counts: Mapping[int, float], levels: int) -> None:
    """`counts` are the elements before refinement, by their number of corners."""
    after = {corners: count * 2 ** (levels * (corners - 1)) for corners, count in counts.items()}
    needed = _BYTES_A_CORNER * sum(corners * count for corners, count in after.items())
    size = f"with geometry.refine = {levels} it has {sum(after.values()):.3g} elements"
    opening = f"{source}: {size}, and preparing them takes about"
    hpcsim.check_host_memory(needed, opening, "use a coarser mesh")


def _anatomy(geometry: Geometry) -> Mesh | Voxels:
    spacing: Any = geometry.spacing_mm
    if geometry.image:
        return voxels_of_image(geometry.image, geometry.image_unit, spacing)
    if geometry.heart:
        return ventricle_mesh(spacing) if geometry.is_mesh else ventricle_voxels(spacing)
    if size := geometry.size_mm:
        cubes = math.prod(nodes - 1 for nodes in Box.of(geometry).nodes)
        if not geometry.is_mesh:
            # A sheet or a cable is one voxel thick.
            return Voxels.full([*size, spacing, spacing][:3], spacing)
        _check_size("the box", {len(size) + 1: cubes * math.factorial(len(size))}, geometry.refine)
        return box_mesh(size, spacing)
    assert geometry.mesh
    mesh = read_mesh(
        geometry.mesh,
        geometry.mesh_unit,
        geometry.fibres or geometry.fibre_array,
        sheets=geometry.sheet_array,
        tags=geometry.tag_array,
        **geometry.model_dump(include={"thickness_mm", "line_area_mm2"}, exclude_none=True),
    )
    if not spacing:
        return mesh
    return voxels_of_mesh(mesh, spacing) if 4 in mesh.cells else voxels_of_surface(mesh, spacing)


def _with_fibres(anatomy: Any, geometry: Geometry) -> Any:
    if direction := geometry.fibre_direction:
        along = np.array([*direction, 0, 0][:3])
        along /= abs(along).max()
        along /= np.linalg.norm(along)
        # The sheets lie level, as far as they can.
        across = np.cross([0, 0, 1], along) if along[:2].any() else np.array([0.0, 1, 0])
        fibres, sheets = (
            np.tile((each / np.linalg.norm(each)).astype(np.float32), (len(anatomy.tags), 1))
            for each in (along, across)
        )
        return dataclasses.replace(anatomy, fibres=fibres, sheets=sheets)
    if rule := geometry.fibre_rule:
        if rule.array:
            surfaces = surfaces_of_labels(anatomy, rule.array, rule.labels)
        else:
            surfaces = surfaces_of_shape(anatomy)
        anatomy = with_rule_based_fibres(anatomy, surfaces, rule.endo_deg, rule.epi_deg)
        return with_layers(anatomy) if rule.layers else anatomy
    return anatomy
