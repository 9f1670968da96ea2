"""RELION's Euler angles. The image of a pose A is the integral of map(Aᵀ r) along z."""

import numpy as np
import numpy.typing as npt

Reals = npt.NDArray[np.float64]


def _about(axis: int, radians: Reals) -> Reals:
    first, second = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.zeros((*radians.shape, 3, 3))
    matrix[..., axis, axis] = 1
    matrix[..., first, first] = matrix[..., second, second] = np.cos(radians)
    matrix[..., first, second] = np.sin(radians)
    matrix[..., second, first] = -np.sin(radians)
    return matrix


def matrices_of(angles_deg: npt.ArrayLike) -> Reals:
    """A = Rz(psi) Ry(tilt) Rz(rot), for rows of (rot, tilt, psi)."""
    rot, tilt, psi = np.moveaxis(np.radians(np.asarray(angles_deg, float)), -1, 0)
    return _about(2, psi) @ _about(1, tilt) @ _about(2, rot)


def angles_of(matrices: npt.ArrayLike) -> Reals:
    """Rows of (rot, tilt, psi) in degrees. A view along z has rot = 0."""
    a = np.asarray(matrices, float)
    sine = np.hypot(a[..., 2, 0], a[..., 2, 1])
    rot = np.where(sine < 1e-7, 0, np.arctan2(a[..., 2, 1], a[..., 2, 0]))
    # The image's axes along the second row of Rz(rot), which is sound at the poles too.
    across = a[..., :2, 1] * np.cos(rot)[..., None] - a[..., :2, 0] * np.sin(rot)[..., None]
    psi = np.arctan2(across[..., 0], across[..., 1])
    return np.degrees(np.stack([rot, np.arctan2(sine, a[..., 2, 2]), psi], -1))


def turns(vectors_deg: npt.ArrayLike) -> Reals:
    """The rotations about each vector by its length (Rodrigues)."""
    vectors = np.radians(np.asarray(vectors_deg, float))
    angle = np.linalg.norm(vectors, axis=-1)[..., None, None] / np.pi
    cross = np.cross(vectors[..., None, :], np.eye(3))
    return np.eye(3) + np.sinc(angle) * cross + np.sinc(angle / 2) ** 2 / 2 * cross @ cross


def random_poses(random: np.random.Generator, count: int) -> Reals:
    """Matrices, uniform over all rotations."""
    rot, height, psi = random.uniform(-1, 1, (count, 3)).T
    return matrices_of(np.stack([180 * rot, np.degrees(np.arccos(height)), 180 * psi], -1))


def degrees_between(first: Reals, second: Reals, group: Reals | None = None) -> Reals:
    """The least rotation from each of `first` to `second`, or to a copy of it by symmetry."""
    relative = (np.swapaxes(first, -1, -2) @ second).reshape(-1, 9)
    operators = np.eye(3)[None] if group is None else group
    trace = (relative @ operators.reshape(-1, 9).T).max(-1)
    return np.degrees(np.arccos(np.clip((trace - 1) / 2, -1, 1)))
