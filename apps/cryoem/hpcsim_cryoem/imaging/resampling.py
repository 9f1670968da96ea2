"""The Fourier transforms of images at chosen frequencies, on their grid or between its points.

Between them it is a non-uniform FFT with the "exponential of a semicircle" window of Barnett et
al., SIAM J. Sci. Comput. 41, C479 (2019), whose error is under 1e-3 of a term of noise.
"""

import cmath
import math

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim_cryoem.imaging.poses import Reals

PADDING = 2
_WIDTH = 5
_STEEPNESS = 2.3 * _WIDTH


class Resampler:
    """For images of `box` pixels, and `frequencies` (2, terms) in waves a box.

    Each term is the plain sum about pixel box // 2, times its item of `gains`.
    """

    def __init__(
        self, box: int, frequencies: Reals, gains: npt.NDArray[np.complex128], xp: hpcsim.Array
    ) -> None:
        self._box, self._xp, whole = box, xp, np.rint(frequencies)
        self.on_grid = bool(np.abs(frequencies - whole).max() < 1e-4)
        if self.on_grid:
            frequencies = whole
            gains = gains * np.exp(2j * np.pi * whole.sum(0) * (box // 2) / box)
        else:
            self._boost = xp.asarray(1 / _window_transform(box), np.float32)
        self._frequencies = xp.asarray(np.ascontiguousarray(frequencies, np.float32))
        self._gains = xp.asarray(gains, np.complex64)

    def __call__(self, images: hpcsim.Array, moves: hpcsim.Array, terms: int) -> hpcsim.Array:
        """The first `terms`. A row of `moves` has a shift in x and y, in boxes, and a factor."""
        xp, rows = self._xp, len(images)
        if not self.on_grid:
            padded = xp.zeros((rows, PADDING * self._box, PADDING * self._box), np.float32)
            _pad((rows * self._box, self._box), padded, images, self._boost)
            images = padded
        transforms = hpcsim.fft.rfftn(images, axes=(1, 2))
        values = xp.empty((rows, terms), np.complex64)
        kernel = _take if self.on_grid else _interpolate
        kernel((rows, terms), values, transforms, self._frequencies, self._gains, moves)
        return values


def _window(distance: float) -> float:
    return math.exp(_STEEPNESS * (math.sqrt(max(1 - (2 / _WIDTH * distance) ** 2, 0.0)) - 1))


def _window_transform(box: int) -> Reals:
    """At each pixel: what interpolation with the window multiplies the image by."""
    nodes, weights = np.polynomial.legendre.leggauss(32)
    distances, pixels = nodes * _WIDTH / 2, np.arange(box) - box // 2
    waves = np.cos(2 * np.pi / (PADDING * box) * np.outer(pixels, distances))
    return waves @ (weights * _WIDTH / 2 * np.array([_window(each) for each in distances]))


def _wrapped(index: int, size: int) -> int:
    return index + size if index < 0 else index - size if index >= size else index


@hpcsim.range_kernel
def _pad(
    at: tuple[int, int], padded: hpcsim.Array, images: hpcsim.Array, boost: hpcsim.Array
) -> None:
    """The centre goes to pixel 0, so that the transform is as smooth as it can be."""
    line, x = at
    box, size = images.shape[1], padded.shape[1]
    row, y = line // box, line % box
    value = images[row, y, x] * boost[y] * boost[x]
    padded[row, _wrapped(y - box // 2, size), _wrapped(x - box // 2, size)] = value


def _stored(transforms: hpcsim.Array, row: int, kx: int, ky: int) -> complex:
    """Any term of the plane, from the half that a real transform keeps."""
    size = transforms.shape[1]
    x = _wrapped(kx, size)
    mirrored = 2 * x > size
    value = transforms[row, _wrapped(-ky if mirrored else ky, size), size - x if mirrored else x]
    return value.conjugate() if mirrored else value


def _move(moves: hpcsim.Array, row: int, kx: float, ky: float) -> complex:
    phase = -2 * math.pi * (kx * moves[row, 0] + ky * moves[row, 1])
    return moves[row, 2] * cmath.exp(1j * phase)


@hpcsim.range_kernel
def _take(
    at: tuple[int, int],
    values: hpcsim.Array,
    transforms: hpcsim.Array,
    frequencies: hpcsim.Array,
    gains: hpcsim.Array,
    moves: hpcsim.Array,
) -> None:
    row, term = at
    kx, ky = frequencies[0, term], frequencies[1, term]
    value = _stored(transforms, row, int(kx), int(ky))
    values[row, term] = value * gains[term] * _move(moves, row, kx, ky)


@hpcsim.range_kernel
def _interpolate(
    at: tuple[int, int],
    values: hpcsim.Array,
    transforms: hpcsim.Array,
    frequencies: hpcsim.Array,
    gains: hpcsim.Array,
    moves: hpcsim.Array,
) -> None:
    row, term = at
    kx, ky = frequencies[0, term], frequencies[1, term]
    left, top = math.ceil(PADDING * kx - _WIDTH / 2), math.ceil(PADDING * ky - _WIDTH / 2)
    across = [_window(left + step - PADDING * kx) for step in range(_WIDTH)]
    value = 0j
    for y in range(top, top + _WIDTH):
        line = 0j
        for step, weight in enumerate(across):
            line += weight * _stored(transforms, row, left + step, y)
        value += _window(y - PADDING * ky) * line
    values[row, term] = value * gains[term] * _move(moves, row, kx, ky)
