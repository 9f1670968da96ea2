"""Maps from clouds of points, and the reverse. Points are rows of x, y and z from the centre."""

import itertools

import numpy as np
import numpy.typing as npt

from hpcsim_cryoem.imaging.poses import Reals

Volume = npt.NDArray[np.float32]


def blur_points(
    points_A: Reals, box: int, pixel_A: float, b_factor_A2: float, weights: npt.ArrayLike = 1
) -> Volume:
    """The sum of Gaussians exp(-B s² / 4), each of which adds its weight to the voxels' total.

    Points outside the box are left out.
    """
    import scipy.fft

    places = np.asarray(points_A)[:, ::-1] / pixel_A + box // 2
    inside = ((places > -0.5) & (places < box - 0.5)).all(1)
    masses = np.broadcast_to(weights, len(places))[inside]
    binned = _spread(places[inside], masses, box)
    # Undo the spline's own blur, so that the B-factor is the same at any pixel size.
    f = np.fft.fftfreq(box)
    line = (np.exp(-b_factor_A2 / 4 * (f / pixel_A) ** 2) / np.sinc(f) ** 3).astype(np.float32)
    transform = scipy.fft.rfftn(binned)
    for factor in (line[:, None, None], line[:, None], line[: box // 2 + 1]):
        transform *= factor
    return scipy.fft.irfftn(transform, binned.shape)


def _spread(places: Reals, masses: Reals, box: int) -> Volume:
    """Over the 27 nearest voxels, by a quadratic B-spline, which aliases far less than binning."""
    nearest = np.rint(places.T).astype(np.int64)
    offset = (places.T - nearest).astype(np.float32)
    shares = np.stack([(0.5 - offset) ** 2 / 2, 0.75 - offset**2, (0.5 + offset) ** 2 / 2], 1)
    z, y, x = (nearest[:, None] + np.arange(-1, 2)[:, None]) % box
    binned, single = np.zeros(box**3, np.float32), masses.astype(np.float32)
    for i, j, k in itertools.product(range(3), repeat=3):
        share = single * shares[0, i] * shares[1, j] * shares[2, k]
        np.add.at(binned, (z[i] * box + y[j]) * box + x[k], share)
    return binned.reshape(box, box, box)


def draw_points(
    density: Volume, pixel_A: float, count: int, seed: int, threshold: float = 0.2
) -> Reals:
    """In proportion to the density where it exceeds `threshold` of its maximum, in Å."""
    random = np.random.default_rng([seed, *b"points"])
    voxels = np.argwhere(density > threshold * density.max())
    odds = density[tuple(voxels.T)].astype(float)
    drawn = voxels[random.choice(len(voxels), count, p=odds / odds.sum())]
    centre = np.array(density.shape) // 2
    return (drawn - centre + random.uniform(-0.5, 0.5, (count, 3)))[:, ::-1] * pixel_A
