"""A mesh's operator, refinement and sampling, against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from hpcsim_cardiac.geometry import stiffness
from hpcsim_cardiac.geometry.box_mesh import box_mesh
from hpcsim_cardiac.geometry.mesh import Mesh
from hpcsim_cardiac.geometry.places import Place
from scipy.spatial.transform import Rotation

import hpcsim

RATES = np.array([0.125, 0.03125, 0.015625])
TURN = Rotation.from_rotvec([0.3, -1.1, 0.7]).as_matrix()
SIZES = [[2, 1.5, 1], [2, 1.5], [2]]


def diffusion(mesh, rates=RATES):
    return mesh.diffusion(np.broadcast_to(rates, (len(mesh.tags), 3)))


def dense(operator):
    matrix = operator.matrix.toarray().astype(float)
    return matrix - np.diag(matrix.sum(1))


def radius(operator):
    root = np.sqrt(operator.masses)
    return -np.linalg.eigvalsh(root[:, None] * dense(operator) / root)[0]


def jittered(size, spacing=0.5):
    """With its inner nodes moved."""
    mesh = box_mesh(size, spacing)
    points = mesh.points_mm.copy()
    own = points[:, : len(size)]
    inner = ((own > 0) & (own < size)).all(1)
    own[inner] += np.random.default_rng(0).uniform(-0.2, 0.2, own[inner].shape) * spacing
    return replace(mesh, points_mm=points)


def turned(mesh):
    fibres, sheets = ((each @ TURN.T).astype(np.float32) for each in (mesh.fibres, mesh.sheets))
    return replace(mesh, points_mm=mesh.points_mm @ TURN.T, fibres=fibres, sheets=sheets)


def mixed():
    """A box, with a triangle on one of its edges, a line on that, and a node that nothing uses."""
    box = box_mesh([1, 1, 1], 0.5)
    points = np.r_[box.points_mm, [[0, -1, 0], [0, -3, 0], [9, 9, 9]]]
    cells = {4: box.cells[4], 3: np.int32([[0, 1, 27]]), 2: np.int32([[27, 28]])}
    tags = np.r_[box.tags, 1, 2].astype(np.int32)
    return Mesh("mixed", points, cells, tags, thickness_mm=0.5, line_area_mm2=0.1)


@pytest.mark.parametrize("size", SIZES)
def test_a_linear_field_has_the_energy_of_the_full_tensor(size):
    mesh, axes = jittered(size), len(size)
    frame = TURN if axes == 3 else Rotation.from_rotvec([0, 0, 0.6 * (axes == 2)]).as_matrix()
    fibres, sheets = (np.tile(row, (len(mesh.tags), 1)).astype("f4") for row in frame.T[:2])
    operator = diffusion(replace(mesh, fibres=fibres, sheets=sheets))
    slope = np.array([1.0, -2, 3]) * (np.arange(3) < axes)
    field = mesh.points_mm @ slope
    volume = np.prod(size) * (0.01 if axes == 1 else 1)
    energy = -(operator.masses * field) @ operator.apply(field)
    assert energy == pytest.approx(volume * RATES @ (slope @ frame) ** 2, rel=1e-5)
    assert operator.masses.sum() == pytest.approx(volume)
    own = mesh.points_mm[:, :axes]
    assert abs(operator.apply(field)[((own > 0) & (own < size)).all(1)]).max() < 1e-6


def test_the_matrix_is_the_textbook_one_for_random_tensors(monkeypatch):
    monkeypatch.setattr(stiffness, "_SCRATCH", 300)
    mesh, random = jittered(SIZES[0]), np.random.default_rng(1)
    frames = Rotation.from_quat(random.normal(size=(len(mesh.tags), 4))).as_matrix()
    rates = random.uniform(0.01, 0.2, (len(mesh.tags), 3))
    K, masses = np.zeros((len(mesh.points_mm),) * 2), np.zeros(len(mesh.points_mm))
    for nodes, frame, own in zip(mesh.cells[4], frames, rates):
        vandermonde = np.c_[np.ones(4), mesh.points_mm[nodes]]
        slopes, volume = np.linalg.inv(vandermonde)[1:], abs(np.linalg.det(vandermonde)) / 6
        K[np.ix_(nodes, nodes)] += volume * slopes.T @ frame.T @ np.diag(own) @ frame @ slopes
        masses[nodes] += volume / 4
    mesh = replace(mesh, fibres=frames[:, 0].astype("f4"), sheets=frames[:, 1].astype("f4"))
    operator = mesh.diffusion(rates)
    np.testing.assert_allclose(dense(operator), -K / masses[:, None], atol=2e-6)
    assert operator.matrix.dtype == np.float32 and operator.matrix.has_sorted_indices
    assert not operator.matrix.diagonal().any()
    assert 1 <= operator.largest_rate_per_ms / radius(operator) < 1.2


@pytest.mark.parametrize("size", SIZES)
def test_turning_mesh_and_fibres_together_changes_nothing(size):
    mesh = box_mesh(size, 0.5)
    one, other = mesh.refined(1), turned(mesh).refined(1)
    np.testing.assert_allclose(dense(diffusion(one)), dense(diffusion(other)), atol=1e-5)


def test_without_a_fibre_every_direction_conducts_like_one():
    mesh = jittered(SIZES[0])
    expected = dense(diffusion(mesh, RATES[0]))
    for fibres in (None, 0 * mesh.fibres):
        got = dense(diffusion(replace(mesh, fibres=fibres, sheets=None)))
        np.testing.assert_allclose(got, expected, atol=1e-6)


def test_fibres_are_laid_into_a_surface():
    mesh = jittered(SIZES[1])
    tilted = replace(mesh, fibres=np.tile(np.float32([0.8, 0, 0.6]), (len(mesh.tags), 1)))
    np.testing.assert_allclose(dense(diffusion(tilted)), dense(diffusion(mesh)), atol=1e-6)


def test_an_insulator_is_a_wall():
    whole, half = box_mesh([2, 1, 1], 0.5), box_mesh([1, 1, 1], 0.5)
    matrix = dense(whole.diffusion(RATES * (whole.centres_mm()[:, :1] < 1)))
    kept = whole.points_mm[:, 0] <= 1
    np.testing.assert_allclose(matrix[np.ix_(kept, kept)], dense(diffusion(half)), atol=1e-6)
    assert not matrix[~kept].any()
    assert diffusion(whole, 0).largest_rate_per_ms == 0


def test_triangles_and_lines_join_a_volume_by_their_thickness_and_area():
    mesh = mixed()
    operator = diffusion(mesh)
    assert operator.masses.sum() == pytest.approx(1 + 0.25 * 0.5 + 2 * 0.1)
    assert operator.matrix[28, 27] == pytest.approx(2 * RATES[0] / 2**2)
    flows = operator.masses[:, None] * dense(operator)
    np.testing.assert_allclose(flows, flows.T, atol=1e-7)
    assert mesh.used.tolist() == [True] * 29 + [False] and not flows[29].any()


@pytest.mark.parametrize("gap", [1e-2, 1e-6])
@pytest.mark.parametrize("size", [[4, 3, 3], [8, 8], [100]])
def test_slivers_neither_set_the_step_nor_hold_up_diffusion(size, gap):
    clean = box_mesh(size, 0.5)
    points = clean.points_mm.copy()
    inner = np.flatnonzero(((points[:, : len(size)] > 0.7) & (points[:, : len(size)] < 2.3)).all(1))
    points[inner[[0, -1]], 0] += 0.5 * (1 - gap)
    before, after = diffusion(clean), diffusion(replace(clean, points_mm=points))
    assert before.eased_nodes == 0 < after.eased_nodes <= 24
    assert radius(after) <= after.largest_rate_per_ms * (1 + 1e-6) < 1.1 * radius(before)
    assert abs(after.masses @ dense(after)).max() < 1e-6
    slowest = [np.sort(np.linalg.eigvals(-dense(each)).real)[1] for each in (before, after)]
    assert slowest[1] == pytest.approx(slowest[0], rel=0.05)


@pytest.mark.parametrize("levels", [1, 2])
def test_refinement_keeps_nodes_volume_and_labels(levels):
    mesh = mixed()
    mesh = replace(mesh, node_data={"x": mesh.points_mm[:, 0]})
    fine = mesh.refined(levels)
    assert mesh.refined_size(levels) == (len(fine.points_mm), len(fine.tags))
    np.testing.assert_array_equal(fine.points_mm[: fine.file_nodes], mesh.points_mm)
    np.testing.assert_allclose(np.bincount(fine.parents, fine.volumes_mm3), mesh.volumes_mm3)
    np.testing.assert_array_equal(fine.tags, mesh.tags[fine.parents])
    np.testing.assert_allclose(fine.node_data["x"], fine.points_mm[:, 0])
    np.testing.assert_allclose(fine.carried(mesh.points_mm[:, 1]), fine.points_mm[:, 1])
    assert len(fine.faces()) == 4**levels * (48 + 1)  # No face is left unmatched inside.
    assert fine.qualities.min() == pytest.approx(mesh.qualities.min())


def test_refinement_takes_the_shortest_diagonal():
    for points in np.random.default_rng(2).normal(size=(12, 4, 3)):
        fine = Mesh("one", points, {4: np.int32([[0, 1, 2, 3]])}, np.int32([0])).refined(1)
        np.testing.assert_allclose(
            fine.volumes_mm3, abs(np.linalg.det(points[1:] - points[0])) / 48
        )
        (diagonal,) = [pair for pair in fine.edges() if pair.min() > 3 and pair.sum() == 13]
        lengths = np.linalg.norm(fine.points_mm[4:7] - fine.points_mm[:6:-1], axis=1)
        assert diagonal[0] == 4 + lengths.argmin() and len(fine.faces()) == 16


def test_too_many_refinements_are_refused():
    with pytest.raises(hpcsim.InputError, match="refined 1000000 times"):
        mixed().refined(10**6)


@pytest.mark.parametrize("low, high", [(0, 0.7), (0.1, 0.3), (-1, 5)])
def test_shares_add_up_to_the_volume_of_a_box(low, high):
    mesh = jittered([2, 2, 2])
    shares = mesh.node_shares(Place.box([[low] * 3, [high] * 3]))
    assert shares @ mesh.node_volumes() == pytest.approx(min(high - low, 2) ** 3, rel=0.05)
    assert shares.min() >= 0 and shares.max() <= 1


def test_a_node_takes_the_label_with_the_most_volume():
    mesh = replace(box_mesh([3], 1), points_mm=np.c_[[0, 1, 4, 5.0], np.zeros((4, 2))])
    assert mesh.node_labels(np.array([7, -1, 3])).tolist() == [7, -1, -1, 3]


@pytest.mark.parametrize("size", SIZES)
def test_probes_and_gradients_are_exact_for_a_linear_field(size):
    mesh = turned(jittered(size))
    along = np.arange(3) < len(size)
    slope, point = TURN @ ([1, -2, 3] * along), TURN @ ([0.8, 0.3, 0.9] * along)
    field = mesh.points_mm @ slope
    weights = mesh.neighbours(point)
    assert sum(field[node] * each for node, each in weights.items()) == pytest.approx(point @ slope)
    assert mesh.neighbours(TURN @ [-0.3, 0, 0]) == {0: 1}
    assert mesh.neighbours([-9, 0, 0]) is None
    np.testing.assert_allclose(mesh.gradient(field), np.tile(slope, (len(field), 1)), atol=1e-9)
    field[0] = np.nan
    edges = mesh.edges()
    assert set(np.flatnonzero(np.isnan(mesh.gradient(field)[:, 0]))) == {
        *edges[edges[:, 0] == 0].flat
    }


def test_the_faces_enclose_the_volume():
    mesh = turned(jittered(SIZES[0]))
    assert np.linalg.det(mesh.points_mm[mesh.faces()]).sum() / 6 == pytest.approx(3)
