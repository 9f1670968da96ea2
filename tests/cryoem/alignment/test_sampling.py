"""The grids of poses and shifts leave no gaps, and waste few points."""

import numpy as np
import pytest
from hpcsim_cryoem.alignment.sampling import Sampling, healpix
from hpcsim_cryoem.imaging.symmetry import point_group
from scipy.spatial import KDTree, SphericalVoronoi
from scipy.spatial.transform import Rotation


def levels(sampling, symmetry="C1", seed=0):
    return sampling.levels(point_group(symmetry), 50, 1.2, np.random.default_rng(seed))


def degrees_to_nearest(probes, matrices):
    points = Rotation.from_matrix(matrices.reshape(-1, 3, 3)).as_quat()
    chords = KDTree(np.vstack([points, -points])).query(probes.as_quat())[0]
    return np.degrees(4 * np.arcsin(chords / 2))


def test_the_twelve_base_pixels_are_the_papers():
    rot, tilt, psi = healpix(1).T
    np.testing.assert_allclose(np.cos(np.radians(tilt)), np.repeat([2, 0, -2], 4) / 3, atol=1e-12)
    assert rot.tolist() == [45, 135, 225, 315, 0, 90, 180, 270, 45, 135, 225, 315]
    assert not psi.any()


@pytest.mark.parametrize("side", [2, 4, 8])
def test_pixels_lie_on_rings_and_have_equal_areas(side):
    rot, tilt, _ = np.radians(healpix(side)).T
    cap = list(range(4, 4 * side, 4))
    counts = np.unique(tilt.round(9), return_counts=True)[1]
    assert counts.tolist() == cap + [4 * side] * (2 * side + 1) + cap[::-1]
    points = np.stack([np.sin(tilt) * np.cos(rot), np.sin(tilt) * np.sin(rot), np.cos(tilt)], 1)
    # A pixel is not quite its centre's Voronoi cell.
    areas = SphericalVoronoi(points).calculate_areas()
    np.testing.assert_allclose(areas, np.pi / 3 / side**2, rtol=0.12)


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("symmetry", ["C1", "C3", "D2", "D7", "T", "O", "I"])
def test_a_global_grid_covers_all_rotations_with_its_share_of_the_poses(symmetry, seed):
    group, sampling = point_group(symmetry), Sampling(3, 7.5, sigma_deg=None)
    (level,) = levels(sampling, symmetry, seed)
    assert degrees_to_nearest(Rotation.random(3000, 0), level.turns[:, None] @ group).max() < 7.5
    # The smaller the unit, the more its margin counts.
    assert 1 <= len(level.turns) * len(group) / (768 * 48) < 1 + 0.11 * len(group) ** 0.5
    assert len(level.turns) == pytest.approx(sampling.coarse_poses(len(group)), rel=0.8)
    assert np.exp(level.log_priors).sum() == pytest.approx(1)


def test_each_level_halves_the_gaps_between_poses_and_between_shifts():
    probes, poses = Rotation.random(3000, 0), np.eye(3)[None]
    places = np.random.default_rng(0).uniform(-2, 2, (3000, 2))
    found = levels(Sampling(3, 30, 5, 2, 2, None))
    for depth, level in enumerate(found):
        poses = (level.turns[:, None] @ poses).reshape(-1, 3, 3)
        # A pose's children fill a cube, which is not quite its cell.
        gaps = degrees_to_nearest(probes, poses) / (30 / 2**depth)
        assert gaps.mean() < 0.55
        assert gaps.max() < 1.5
        assert KDTree(level.shifts_px).query(places)[0].max() <= 2**0.5 / 2**depth
    assert found[0].shell < found[1].shell < found[2].shell == 50


def test_a_2d_grid_turns_in_the_plane_by_equal_steps():
    coarse, fine = levels(Sampling(2, 12, oversampling=1, sigma_deg=None))
    poses = Rotation.from_matrix((fine.turns[:, None] @ coarse.turns).reshape(-1, 3, 3))
    vectors = poses.as_rotvec(degrees=True)
    np.testing.assert_allclose(vectors[:, :2], 0, atol=1e-9)
    np.testing.assert_allclose(np.diff(np.sort(vectors[:, 2])), np.full(59, 6))


def test_a_local_grid_is_a_gaussian_out_to_three_sigmas():
    (level,) = levels(Sampling(3, 2, sigma_deg=4))
    vectors = Rotation.from_matrix(level.turns).as_rotvec(degrees=True)
    assert np.linalg.norm(vectors, axis=1).max() == pytest.approx(12, abs=1)
    spread = np.cov(vectors.T, aweights=np.exp(level.log_priors), ddof=0)
    # The cut takes 8% of the variance.
    np.testing.assert_allclose(spread / 4**2, 0.92 * np.eye(3), atol=0.02)


@pytest.mark.parametrize("symmetry", ["T", "O", "I"])
def test_a_grid_that_is_coarser_than_the_unit_still_has_poses(symmetry):
    for seed in range(100):
        (level,) = levels(Sampling(3, 60, sigma_deg=None), symmetry, seed)
        assert len(level.turns) >= 6
