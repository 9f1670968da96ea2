"""Euler angles and rotations, against SciPy's."""

import numpy as np
import pytest
from hpcsim_cryoem.imaging.poses import (
    angles_of,
    degrees_between,
    matrices_of,
    random_poses,
    turns,
)
from hpcsim_cryoem.imaging.symmetry import point_group
from scipy import stats
from scipy.spatial.transform import Rotation

SOME = Rotation.random(200, 0)


def test_a_pose_turns_the_axes_by_zyz_and_gives_its_angles_back():
    angles = SOME.as_euler("ZYZ", degrees=True)
    np.testing.assert_allclose(matrices_of(angles), SOME.inv().as_matrix(), atol=1e-12)
    np.testing.assert_allclose(angles_of(matrices_of(angles)), angles, atol=1e-9)


@pytest.mark.parametrize("kind", ["f4", "f8"])
@pytest.mark.parametrize("tilt", [0, 1e-9, 1e-6, 1e-5, 1e-3, 180 - 1e-5, 180, -30, 200])
def test_the_angles_give_the_pose_back_at_the_poles_too(tilt, kind):
    angles = np.random.default_rng(0).uniform(-360, 360, (50, 3))
    angles[:, 1] = tilt
    # There and back, so that the entries that should be 0 hold rounding errors.
    detour = SOME[:50].as_matrix().astype(kind)
    matrices = matrices_of(angles).astype(kind) @ detour @ detour.swapaxes(1, 2)
    found = angles_of(matrices)
    np.testing.assert_allclose(matrices_of(found), matrices, atol=1e-6)
    assert (abs(found - [0, 90, 0]) <= [180, 90, 180]).all()


def test_the_axes_turn_about_a_vector_by_its_length():
    vectors = np.vstack([SOME.as_rotvec(degrees=True), [0, 0, 0], [1e-9, 0, 0], [0, 180, 0]])
    expected = Rotation.from_rotvec(vectors, degrees=True).inv().as_matrix()
    np.testing.assert_allclose(turns(vectors), expected, atol=1e-12)


def test_random_poses_are_uniform():
    poses = random_poses(np.random.default_rng(0), 5000)
    angles = Rotation.from_matrix(poses).magnitude()
    assert stats.kstest(angles, lambda a: (a - np.sin(a)) / np.pi).pvalue > 0.01
    assert abs(poses.mean(0)).max() < 0.03


@pytest.mark.parametrize("symmetry", ["C1", "C5", "D2", "I"])
def test_the_distance_is_to_the_nearest_copy(symmetry):
    group, first, second = point_group(symmetry), SOME[:100], SOME[100:]
    each = [(first.inv() * second * Rotation.from_matrix(g)).magnitude() for g in group]
    found = degrees_between(first.as_matrix(), second.as_matrix(), group)
    np.testing.assert_allclose(found, np.degrees(np.min(each, 0)), atol=1e-6)
