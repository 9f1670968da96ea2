"""The amplitude spectrum from which RELION's CTF estimation can start."""

import numpy as np

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.imaging.poses import Reals

_FINEST_PIXEL_A = 1.4
"""CTFFIND's."""


def spectrum_pixel_A(pixel_A: float) -> float:
    return max(pixel_A, _FINEST_PIXEL_A)


def amplitude_spectrum(sums: Array, fraction: float, size: int) -> Array:
    """The summed amplitudes of images, up to `fraction` of their finest frequency.

    The origin is at size // 2, and the scale is RELION's: that of the images' mean.
    """
    xp, (_, height, width) = hpcsim.default_context().xp, sums.shape
    half = sum(abs(hpcsim.fft.rfftn(image)) for image in sums) / (height * width)
    half[0, 0] = half[0, 1]
    wanted = (np.arange(size + 1) - size // 2) * (fraction / size)
    rows = _means(np.fft.fftfreq(height), wanted)
    columns = _means(np.fft.rfftfreq(width), wanted[size // 2 :])
    right = xp.asarray(rows, np.float32) @ half @ xp.asarray(columns.T, np.float32)
    return xp.concatenate([right[::-1, :0:-1], right[:, :-1]], 1)[:size]


def _means(given: Reals, wanted: Reals) -> Reals:
    """A matrix that averages over each wanted frequency's neighbourhood."""
    reach = max(wanted[1] - wanted[0], given[1])
    weights = np.maximum(1.001 - abs(given - wanted[:, None]) / reach, 0)
    return np.asarray(weights / weights.sum(1, keepdims=True))
