"""Look after 2-D class averages between iterations, on the host."""

import numpy as np

from hpcsim import Array

# A class is split only if it has so many particles, and replaced if it has fewer than so many.
_LEAST_TO_SPLIT, _LEAST_TO_KEEP = 40, 3

# Of an average's own strength: how far its two halves start from it.
_NUDGE = 0.1


def split_largest(
    averages: Array, shares: Array, particles: int, random: np.random.Generator
) -> None:
    """Replace each class that has all but emptied by half of a large one, which may hold several
    views. Blurred early averages all look alike, so many classes empty by chance."""
    order = np.argsort(-shares, kind="stable")
    for large, small in zip(order, order[::-1]):
        if (
            shares[large] * particles < _LEAST_TO_SPLIT
            or shares[small] * particles >= _LEAST_TO_KEEP
        ):
            return
        average = averages[large]
        noise = np.fft.rfft2(random.normal(size=average.shape))
        # With the average's own spectrum, and where it has density.
        nudge = np.fft.irfft2(noise * abs(np.fft.rfft2(average)), average.shape) * abs(average)
        nudge *= _NUDGE * average.std() / max(nudge.std(), 1e-30)
        averages[[large, small]] = average + nudge, average - nudge
        shares[[large, small]] = (shares[large] + shares[small]) / 2


def centre_classes(averages: Array, origins_px: Array, matrices: Array, classes: Array) -> None:
    """Move each average by whole pixels to the centre of its positive density, and its particles'
    origins with it. A particle of class -1 has none."""
    mass, places = np.maximum(averages, 0), np.arange(averages.shape[1]) - averages.shape[1] // 2
    moments = np.stack([mass.sum(1) @ places, mass.sum(2) @ places], 1)
    centres = np.rint(moments / np.maximum(mass.sum((1, 2)), 1e-30)[:, None]).astype(int)
    for average, (x, y) in zip(averages, centres):
        average[:] = np.roll(average, (-y, -x), (0, 1))
    origins_px -= (
        np.einsum("nij,nj->ni", matrices[:, :2, :2], centres[classes]) * (classes >= 0)[:, None]
    )
