"""A micrograph as pickers see it: coarse, with bright particles, in units of its noise."""

import functools
import math
from typing import Any

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.imaging.poses import Reals
from hpcsim_cryoem.preprocess.micrograph import BLANK, NOT_FINITE, binned

RINGS = 1024
"""A filter is a table over `FREQUENCIES`, which are in waves a coarse pixel."""
FREQUENCIES = np.arange(RINGS) * (0.75 / (RINGS - 1))

_NOISE_FROM = 0.35
"""Beyond this frequency, particles add little to the power."""
_BAND = 8
"""The rings over which the power is averaged."""


def ring_of_terms(shape: tuple[int, int]) -> npt.NDArray[np.int32]:
    """For the transform of a real image, each term's place in `FREQUENCIES`."""
    radius = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1]))
    return np.rint(radius / FREQUENCIES[1]).astype(np.int32)


@functools.lru_cache(4)
def _rings(shape: tuple[int, int]) -> tuple[npt.NDArray[np.int32], Reals]:
    rings = ring_of_terms(shape)
    return rings, np.bincount(rings.ravel(), minlength=RINGS) / rings.size


class Contrast:
    """`values` has pixels of `factor` of the micrograph's, and is mirrored for `margin` around."""

    def __init__(self, image: Array, factor: int, margin: int, dark: bool) -> None:
        from scipy.fft import next_fast_len

        context = hpcsim.default_context()
        xp, coarse = context.xp, binned(image, factor)
        self.factor, self.margin, self.shape = factor, margin, coarse.shape
        rows, columns = (next_fast_len(side + 2 * margin, real=True) for side in self.shape)
        self.values = xp.empty((rows, columns), np.float32)
        _mirror(self.values.shape, self.values, coarse - coarse.mean(), margin)
        self._transform = hpcsim.fft.rfftn(self.values)
        rings, self._shares = _rings((rows, columns))
        self._rings = xp.asarray(rings)
        sums = xp.bincount(self._rings.ravel(), abs(self._transform.ravel()) ** 2, RINGS)
        power = context.to_host(sums) / rings.size / self.values.size
        beyond = FREQUENCIES > _NOISE_FROM
        noise = power[beyond].sum() / self._shares[beyond].sum()
        if not math.isfinite(noise):
            raise hpcsim.InputError(NOT_FINITE)
        if not noise > 0:
            raise hpcsim.InputError(BLANK)
        scale = np.float32((-1 if dark else 1) / math.sqrt(noise))
        self.values *= scale
        self._transform *= scale
        window = np.hanning(4 * _BAND + 1)
        total, share = (np.convolve(each, window, "same") for each in (power, self._shares))
        self.power: Reals = np.maximum(total / noise / np.maximum(share, 1e-12), 1)
        """By frequency, over the noise's."""

    def filtered(self, gains: Reals) -> Array:
        """Of the shape of `values`."""
        table = hpcsim.default_context().xp.asarray(gains, np.float32)
        return hpcsim.fft.irfftn(self._transform * table[self._rings], self.values.shape)

    def scores(self, gains: Reals) -> Array:
        """As `filtered`, in standard deviations of what the noise gives."""
        return self.filtered(gains / math.sqrt(self._shares @ gains**2 + 1e-30))

    def around(self, places: Reals, steps: npt.ArrayLike) -> Array:
        """`values` at each of `places` plus each of `steps`: rows of (x, y), the latter within
        `margin`."""
        xp, strides = hpcsim.default_context().xp, [1, self.values.shape[1]]
        starts, moves = (xp.asarray(np.rint(each) @ strides, np.int32) for each in (places, steps))
        return self.values.ravel().take(starts[:, None] + moves)

    def in_micrograph(self, places: Reals) -> Reals:
        return (places - self.margin + 0.5) * self.factor - 0.5


def _reflected(index: int, size: int) -> int:
    folded = index % (2 * size)
    return min(folded, 2 * size - 1 - folded)


@hpcsim.range_kernel
def _mirror(at: Any, padded: Array, image: Array, margin: int) -> None:
    y, x = at
    rows, columns = image.shape
    padded[y, x] = image[_reflected(y - margin, rows), _reflected(x - margin, columns)]
