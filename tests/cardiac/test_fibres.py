"""Rule-based fibres, and the generated ventricles."""

import numpy as np
import pytest
from hpcsim_cardiac.geometry.fibres import ENDO, EPI, MID, with_layers, with_rule_based_fibres
from hpcsim_cardiac.geometry.mesh_reading import read_mesh
from hpcsim_cardiac.geometry.surfaces import (
    surfaces_of_labels,
    surfaces_of_nodes,
    surfaces_of_shape,
)
from hpcsim_cardiac.geometry.ventricles import EARLY_SITES, ventricle_mesh, ventricle_voxels
from hpcsim_cardiac.geometry.voxelise import voxels_of_surface
from hpcsim_cardiac.geometry.voxels import Voxels
from scipy import ndimage
from scipy.spatial.transform import Rotation

import hpcsim


def degrees_between(a, b):
    return np.degrees(np.arccos(np.minimum(abs((a * b).sum(axis=1)), 1)))


def assert_orthonormal(anatomy):
    frames = np.stack([anatomy.fibres, anatomy.sheets], axis=1)
    assert frames.dtype == np.float32
    assert abs(frames @ frames.transpose(0, 2, 1) - np.eye(2)).max() < 1e-4


@pytest.mark.parametrize("turn", [(0, 0), (2.2, 0.6)])
def test_a_spherical_cup_gets_the_helices_of_the_closed_form(turn):
    axis = Rotation.from_euler("xz", turn).apply([0, 0, 1])
    places = np.moveaxis(np.indices((52,) * 3)[::-1], 0, -1) * 0.5 - 12.75
    radii = np.linalg.norm(places, axis=-1)
    mask = (radii > 7) & (radii < 12) & (places @ axis < 2)
    cup = Voxels("cup", mask, (-12.75,) * 3, 0.5, np.ones(mask.sum(), np.int32))
    cup = with_layers(with_rule_based_fibres(cup, surfaces_of_shape(cup), 70, -50), 0.2, 0.4)

    outward, depth = places[mask] / radii[mask][:, None], (radii[mask] - 7) / 5
    around = np.cross(axis, outward)
    around /= np.linalg.norm(around, axis=1, keepdims=True)
    helix = np.radians(70 - 120 * depth)[:, None]
    exact = np.cos(helix) * around + np.sin(helix) * np.cross(outward, around)
    assert_orthonormal(cup)
    assert degrees_between(cup.fibres, exact).mean() < 5
    assert degrees_between(cup.sheets, outward).mean() < 5
    assert abs(cup.node_data["transmural"] - depth).mean() < 0.03
    assert cup.node_data["apicobasal"] == pytest.approx((places[mask] @ axis + 12) / 14, abs=0.03)
    assert np.mean(cup.tags == np.select([depth < 0.2, depth > 0.6], [ENDO, EPI], MID)) > 0.95


def test_the_rules_give_the_fibres_of_the_land_benchmark(reference_data):
    mesh = read_mesh(reference_data / "cardiac/meshes/ventricle_vtu/fibersLong.vtu", "mm")
    surfaces = surfaces_of_shape(mesh)
    ruled = with_layers(with_rule_based_fibres(mesh, surfaces, 90, -90))
    assert np.median(degrees_between(ruled.fibres, mesh.fibres)) < 3
    assert not ruled.node_data["transmural"][surfaces.left].any()
    assert set(ruled.tags) == {ENDO, MID, EPI}


def test_a_mesh_with_unused_nodes_gets_sheets_through_its_wall(reference_data):
    path = reference_data / "cardiac/meshes/ellipsoid_tetgen/ellipsoid_8225_elements_quad.node"
    mesh = read_mesh(path, "cm")
    ruled = with_rule_based_fibres(mesh, surfaces_of_shape(mesh))
    slopes = mesh.gradient(ruled.node_data["transmural"])[mesh.cells[4]].mean(axis=1)
    assert_orthonormal(ruled)
    slopes /= np.linalg.norm(slopes, axis=1, keepdims=True)
    assert np.median(degrees_between(ruled.sheets, slopes)) < 8


def test_the_atlas_heart_gets_the_same_fibres_from_its_labels_and_its_shape(reference_data):
    mesh = read_mesh(reference_data / "cardiac/meshes/biventricle_surface/heart.vtp", "mm")
    with pytest.raises(hpcsim.InputError, match="filled with voxels"):
        with_rule_based_fibres(mesh, surfaces_of_labels(mesh))
    with pytest.raises(hpcsim.InputError, match="if a wall is thin"):
        surfaces_of_shape(voxels_of_surface(mesh, 1.2))
    voxels = voxels_of_surface(mesh, 0.6)
    by_labels, by_shape = (
        with_rule_based_fibres(voxels, find(voxels))
        for find in (surfaces_of_labels, surfaces_of_shape)
    )
    assert np.median(degrees_between(by_labels.fibres, by_shape.fibres)) < 3


def test_surfaces_that_cannot_be_right_are_refused():
    box, some = Voxels.full([4, 4, 4], 1.0), [0, 1, 2]
    for call, cause in [
        (lambda: surfaces_of_shape(box), "no flat base"),
        (lambda: surfaces_of_shape(Voxels.full([4, 4, 1], 1.0)), "no flat base"),
        (lambda: surfaces_of_labels(box), "no point array 'class'"),
        (lambda: surfaces_of_nodes(box, some, [], some), "epicardium has 0 nodes"),
        (lambda: surfaces_of_nodes(box, some, some, [3, 4, 64]), "lists node 64"),
        (lambda: surfaces_of_nodes(box, some, some, some), "is epicardium too"),
        (lambda: with_layers(box), "'transmural'"),
        (lambda: ventricle_mesh(4), "3 or less"),
        (lambda: ventricle_voxels(0.001), "the limit is"),
    ]:
        with pytest.raises(hpcsim.InputError, match=cause):
            call()


@pytest.mark.parametrize("spacing", [1.5, 3])
@pytest.mark.parametrize("make", [ventricle_voxels, ventricle_mesh])
def test_the_generated_heart_is_human(make, spacing):
    heart = make(spacing)
    points, volumes = heart.points_mm, heart.node_volumes()
    assert volumes.sum() == pytest.approx(148e3, rel=0.05 * spacing)
    assert abs(volumes @ points / volumes.sum()).max() < 1
    left, back, up = points[heart.node_data["apicobasal"].argmin()]
    assert left > 10 and back < -10 and up < -10
    assert set(heart.tags) == {ENDO, MID, EPI}
    assert_orthonormal(heart)
    for site in EARLY_SITES.values():
        nearest = np.linalg.norm(points - site.centre_mm, axis=1).argmin()
        assert np.linalg.norm(points[nearest] - site.centre_mm) < 1.2 * spacing
        assert heart.node_data["transmural"][nearest] < 0.2 * spacing


def test_the_generated_voxels_are_one_piece():
    assert ndimage.label(ventricle_voxels(3).mask)[1] == 1


def test_the_generated_mesh_is_sound_and_shows_its_two_ventricles():
    mesh = ventricle_mesh(2.0)
    corners = mesh.points_mm[mesh.cells[4]]
    assert np.linalg.det(corners[:, 1:] - corners[:, :1]).min() > 0.25 * 2.0**3
    assert mesh.used.all()
    assert np.ptp(mesh.cells[4], axis=1).mean() > len(mesh.points_mm) / 2
    surfaces = surfaces_of_shape(mesh)
    assert mesh.points_mm[surfaces.right, 1].mean() < mesh.points_mm[surfaces.left, 1].mean()
    ruled = with_rule_based_fibres(mesh, surfaces)
    assert np.median(degrees_between(ruled.fibres, mesh.fibres)) < 8
