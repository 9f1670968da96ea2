"""Voxels from label images, surfaces and tetrahedra."""

import dataclasses
import gzip

import nibabel
import numpy as np
import pytest
from hpcsim_cardiac.geometry.mesh import Mesh
from hpcsim_cardiac.geometry.mesh_reading import read_mesh
from hpcsim_cardiac.geometry.voxelise import voxels_of_image, voxels_of_mesh, voxels_of_surface
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull, Delaunay
from scipy.spatial.transform import Rotation
from vtkmodules import vtkCommonDataModel, vtkIOImage, vtkIOXML
from vtkmodules.util.numpy_support import numpy_to_vtk

import hpcsim

LABELS = np.random.default_rng(0).choice([0, 1, 2, 300], (3, 4, 5)).astype(np.int16)
ORIGIN = np.array([10.0, -3, 2])
CYCLED = np.array([[0, 1, 0], [0, 0, -1], [-1, 0, 0]])


def mesh_of(points, cells):
    cells = np.asarray(cells, np.int32)
    tags = np.arange(len(cells), dtype=np.int32)
    return Mesh("test.vtu", np.asarray(points, float), {cells.shape[1]: cells}, tags)


def centres(voxels):
    every = np.argwhere(np.ones_like(voxels.mask))[:, ::-1]
    return every * voxels.spacing_mm + voxels.origin_mm


def write_image(path, steps, labels=LABELS, on_cells=False):
    """By other people's writers, but for NRRD, which follows its specification."""
    sizes = np.linalg.norm(steps, axis=1)
    if ".nii" in path.name:
        affine = np.block([[steps.T, ORIGIN[:, None]], [0, 0, 0, 1]])
        nibabel.save(nibabel.Nifti1Image(labels.T, affine), path)
    elif path.suffix == ".nrrd":
        *directions, origin = (f"({','.join(map(str, row))})" for row in (*steps, ORIGIN))
        header = (
            "NRRD0004\n# A comment\ntype: short\ndimension: 3\nsizes: 5 4 3\nendian: big\n"
            f"space directions: {' '.join(directions)}\nspace origin: {origin}\nencoding: gzip\n\n"
        )
        path.write_bytes(header.encode() + gzip.compress(labels.astype(">i2").tobytes()))
    else:
        image = vtkCommonDataModel.vtkImageData()
        image.SetDimensions(np.add(labels.shape[::-1], on_cells))
        image.SetOrigin(ORIGIN - on_cells * steps.sum(axis=0) / 2)
        image.SetSpacing(sizes)
        image.SetDirectionMatrix((steps / sizes[:, None]).T.ravel())
        data = image.GetCellData() if on_cells else image.GetPointData()
        data.SetScalars(numpy_to_vtk(labels.ravel()))
        xml = path.suffix == ".vti"
        writer = vtkIOXML.vtkXMLImageDataWriter() if xml else vtkIOImage.vtkMetaImageWriter()
        writer.SetInputData(image)
        writer.SetFileName(str(path))
        writer.Write()
    return path


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.vti", "cells.vti", "a.mhd"])
def test_each_label_lands_where_its_file_puts_it(tmp_path, name):
    # VTK's writer of MetaImage drops the directions.
    steps = np.array([[0.5], [0.5], [1.5]]) * (np.eye(3) if name == "a.mhd" else CYCLED)
    voxels = voxels_of_image(write_image(tmp_path / name, steps, on_cells="cells" in name), "cm")
    indices = np.rint((voxels.points_mm / 10 - ORIGIN) @ np.linalg.inv(steps)).astype(int)
    assert voxels.spacing_mm == 5
    assert len(voxels.tags) == 3 * np.count_nonzero(LABELS)
    assert np.array_equal(voxels.tags, LABELS[tuple(indices.T[::-1])])
    assert voxels.points_mm.mean(axis=0) / 10 == pytest.approx(
        ORIGIN + np.argwhere(LABELS).mean(axis=0)[::-1] @ steps
    )


def test_a_meta_image_with_its_data_inside_is_turned_as_it_says(tmp_path):
    header = (
        "ObjectType = Image\nNDims = 3\nTransformMatrix = 0 1 0 0 0 -1 -1 0 0\nOffset = 10 -3 2\n"
        "ElementSpacing = 1 1 2\nDimSize = 5 4 3\nElementType = MET_SHORT\n"
        "ElementDataFile = LOCAL\n"
    )
    (tmp_path / "a.mha").write_bytes(header.encode() + LABELS.tobytes())
    ours = voxels_of_image(tmp_path / "a.mha", "mm")
    theirs = voxels_of_image(write_image(tmp_path / "a.nii", CYCLED * [[1.0], [1], [2]]), "mm")
    assert np.array_equal(ours.points_mm, theirs.points_mm)
    assert np.array_equal(ours.tags, theirs.tags)


def test_an_oblique_image_keeps_the_volume_of_each_label(tmp_path):
    steps = Rotation.from_euler("zx", [0.4, 0.9]).as_matrix() * [[1], [1], [2]]
    voxels = voxels_of_image(write_image(tmp_path / "a.nii", steps), "mm", 0.2)
    for label in (1, 2, 300):
        assert 0.2**3 * (voxels.tags == label).sum() == pytest.approx(
            2 * np.count_nonzero(label == LABELS), rel=0.02
        )


def test_an_array_is_taken_as_it_is(tmp_path):
    np.save(tmp_path / "a.npy", np.pad(LABELS, 2).astype(float))
    voxels = voxels_of_image(tmp_path / "a.npy", None, 0.3)
    assert np.array_equal(voxels.mask, LABELS != 0)
    assert np.array_equal(voxels.tags, LABELS[LABELS != 0])
    assert voxels.origin_mm == pytest.approx([0.6] * 3)


@pytest.mark.parametrize(
    ("labels", "spacing", "cause"),
    [
        (LABELS, None, "give spacing_mm"),
        (LABELS, -1, "more than 0"),
        (LABELS * 0, 1, "no tissue"),
        (LABELS / 7, 1, "whole numbers"),
        (LABELS * np.nan, 1, "whole numbers"),
        (LABELS[0], 1, "three axes"),
        (LABELS.astype(object), 1, "Python objects"),
    ],
)
def test_an_unfit_array_is_refused(tmp_path, labels, spacing, cause):
    np.save(tmp_path / "a.npy", labels)
    with pytest.raises(hpcsim.InputError, match=f"a.npy.*{cause}"):
        voxels_of_image(tmp_path / "a.npy", "mm", spacing)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.vti", "a.mhd"])
def test_a_damaged_or_unfit_image_is_refused_by_name(tmp_path, name):
    path = write_image(tmp_path / name, np.eye(3))
    with pytest.raises(hpcsim.InputError, match="give its unit"):
        voxels_of_image(path, None)
    with pytest.raises(hpcsim.InputError, match="the limit is"):
        voxels_of_image(path, "m", 0.1)
    whole = path.read_bytes()
    for length in range(0, len(whole) - 60, 7):
        path.write_bytes(whole[:length])
        with pytest.raises(hpcsim.InputError, match=name):
            voxels_of_image(path, "mm")
    path.unlink()
    with pytest.raises(hpcsim.InputError, match=name):
        voxels_of_image(path, "mm")


@given(st.integers(0, 10**6), st.booleans())
def test_a_convex_surface_is_filled_even_if_its_edges_meet_the_voxels(seed, aligned):
    points = np.random.default_rng(seed).uniform(0, 6, (20, 3))
    hull = ConvexHull((2 * points).round() / 2 if aligned else points)
    voxels = voxels_of_surface(mesh_of(hull.points, hull.simplices), 1.0)
    height = (centres(voxels) @ hull.equations[:, :3].T + hull.equations[:, 3]).max(axis=1)
    clear = abs(height) > 1e-6
    assert np.array_equal(voxels.mask.ravel()[clear], height[clear] < 0)


def test_a_cavity_stays_empty_and_an_open_surface_is_refused():
    cube = ConvexHull(np.argwhere(np.ones((2, 2, 2))))
    loose = np.r_[6 * cube.points[cube.simplices], 2 * cube.points[cube.simplices] + 2]
    triangles = np.arange(72).reshape(-1, 3)
    assert len(voxels_of_surface(mesh_of(loose.reshape(-1, 3), triangles), 1).tags) == 216 - 8
    with pytest.raises(hpcsim.InputError, match=r"test\.vtu is not a closed surface.* 3 edges"):
        voxels_of_surface(mesh_of(loose.reshape(-1, 3), triangles[1:]), 1)
    with pytest.raises(hpcsim.InputError, match="the centre of no voxel"):
        voxels_of_surface(mesh_of(loose.reshape(-1, 3), triangles), 100)
    with pytest.raises(hpcsim.InputError, match="not for its triangles"):
        voxels_of_mesh(mesh_of(loose.reshape(-1, 3), triangles), 1)


def test_the_atlas_heart_has_its_volume(reference_data):
    mesh = read_mesh(reference_data / "cardiac/meshes/biventricle_surface/heart.vtp", "mm")
    voxels = voxels_of_surface(mesh, 1.0)
    assert voxels.node_volumes().sum() == pytest.approx(144_800, rel=2e-3)
    assert set(voxels.node_data["class"]) == {0, 1, 2, 3, 4}


def test_a_voxel_takes_after_the_tetrahedron_that_holds_it():
    random = np.random.default_rng(1)
    solid = Delaunay(random.uniform(0, 5, (40, 3)))
    frames = Rotation.random(len(solid.simplices), random).as_matrix().astype(np.float32)
    mesh = mesh_of(solid.points, solid.simplices)
    voxels = voxels_of_mesh(
        dataclasses.replace(mesh, fibres=frames[:, 0], sheets=frames[:, 1]), 0.3
    )
    holder = solid.find_simplex(centres(voxels))
    assert np.array_equal(voxels.mask.ravel(), holder >= 0)
    assert np.array_equal(voxels.tags, holder[holder >= 0])
    assert np.array_equal(np.stack([voxels.fibres, voxels.sheets], 1), frames[voxels.tags, :2])
