"""A micrograph's Thon rings: its amplitude spectrum, and that in polar cells.

A spectrum is square, with its origin at pixel box // 2, as RELION writes it. Its pixel size is that
of an image whose transform it could be, so its edge is at half a wave a pixel.
"""

import math
from typing import Any

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim import Array

SECTORS = 64
"""Of half a turn."""
ANGLES = (np.arange(SECTORS) + 0.5) * np.pi / SECTORS

_PIXEL_A = 1.4
"""Finer pixels would spend the box on frequencies that hold no rings."""

_ON_AN_AXIS = 1e-4
"""The weight of terms there, which hold the micrograph's edges and the camera's stripes."""


def spectrum_pixel(pixel_A: float, finest_A: float) -> float:
    """For rings that are fitted up to `finest_A`."""
    return max(pixel_A, min(_PIXEL_A, finest_A / 2.1))


def amplitude_spectrum(image: Array, coarsening: float, box: int) -> Array:
    """Of at most `box` pixels, which are `coarsening` times the image's.

    One transform of the whole image is averaged over each pixel's area. That blurs the rings less
    than a sum over tiles, and takes a quarter of the work.
    """
    shape = _fast_length(image.shape[0]), _fast_length(image.shape[1])
    box = min(box, 2 * max(int(min(shape) / coarsening / 2), 8))
    transform = hpcsim.fft.rfftn(image, shape)
    spectrum = hpcsim.default_context().xp.empty((box, box), np.float32)
    spans = tuple(side / (box * coarsening) for side in shape)
    _average((box + 1, box // 2 + 1), spectrum, transform, spans, 1 / math.prod(shape))
    return spectrum


def _fast_length(most: int) -> int:
    """The longest with no prime factor above 5."""
    return next(n for n in range(most, 0, -1) if pow(30, 32, n) == 0)


def _share(term: int, middle: float, span: float) -> float:
    overlap = min(term + 0.5, middle + span / 2) - max(term - 0.5, middle - span / 2)
    return max(overlap, 0.0) * (_ON_AN_AXIS if term == 0 else 1.0)


@hpcsim.range_kernel
def _average(at: Any, spectrum: Array, transform: Array, spans: Any, scale: float) -> None:
    """Over the half x >= 0, each pixel of which is also its opposite's."""
    row, x = at
    box, (rows, columns) = spectrum.shape[0], transform.shape
    half = box // 2
    middle_y, middle_x = (row - half) * spans[0], x * spans[1]
    top, left = round(middle_y - spans[0] / 2), max(round(middle_x - spans[1] / 2), 0)
    total, area = 0.0, 0.0
    for j in range(int(spans[0]) + 2):
        ky = top + j
        down, line = _share(ky, middle_y, spans[0]), ky + rows if ky < 0 else ky
        for i in range(int(spans[1]) + 2):
            weight = down * _share(left + i, middle_x, spans[1])
            term = scale * transform[line, min(left + i, columns - 1)]
            total += weight * (term.real**2 + term.imag**2) if ky != 0 or left + i != 0 else 0.0
            area += weight
    amplitude = math.sqrt(total / area)
    if row < box and x < half:
        spectrum[row, half + x] = amplitude
    if row > 0 and x > 0:
        spectrum[box - row, half - x] = amplitude


def polar_power(spectrum: Array) -> npt.NDArray[np.float32]:
    """On the host: the mean power in each of `SECTORS`, at the radii 0 to box // 2 - 2."""
    context = hpcsim.default_context()
    cells = context.xp.empty((SECTORS, len(spectrum) // 2 - 1), np.float32)
    _sweep(cells.shape, cells, spectrum, math.ceil(math.pi * cells.shape[1] / SECTORS))
    return context.to_host(cells)


@hpcsim.range_kernel
def _sweep(at: Any, cells: Array, spectrum: Array, samples: int) -> None:
    sector, radius = at
    centre, total = spectrum.shape[0] // 2, 0.0
    for sample in range(samples):
        angle = (sector + (sample + 0.5) / samples) * (math.pi / SECTORS)
        x, y = centre + radius * math.cos(angle), centre + radius * math.sin(angle)
        column, row = int(x), int(y)
        for j, down in enumerate((1 - (y - row), y - row)):
            for i, across in enumerate((1 - (x - column), x - column)):
                total += down * across * spectrum[row + j, column + i] ** 2
    cells[sector, radius] = total / samples


def ring_picture(
    spectrum: Array, profiles: npt.NDArray[np.floating[Any]], phase: tuple[float, ...]
) -> Array:
    """The right half is the spectrum. Beside it lie the fit, in the first rows, and its mean along
    the fitted rings.

    The rows of `profiles` give by radius the background's power, the rings' contrast, and that mean
    over it. `phase` has the CTF's factors of x², x y, y², 1 and r⁴, in pixels.
    """
    xp = hpcsim.default_context().xp
    picture = xp.empty_like(spectrum)
    _draw(picture.shape, picture, spectrum, xp.asarray(profiles, np.float32), phase)
    return picture


def _along(profiles: Array, row: int, radius: float) -> float:
    place = min(radius, profiles.shape[1] - 1.001)
    below = int(place)
    return profiles[row, below] + (place - below) * (
        profiles[row, below + 1] - profiles[row, below]
    )


@hpcsim.range_kernel
def _draw(at: Any, picture: Array, spectrum: Array, profiles: Array, phase: Any) -> None:
    row, column = at
    xx, xy, yy, shift, spherical = phase
    x, y = column - picture.shape[1] // 2, row - picture.shape[0] // 2
    squared, focus = float(x * x + y * y), xx * x * x + xy * x * y + yy * y * y
    radius = math.sqrt(squared)
    if x >= 0:
        excess = spectrum[row, column] ** 2 / _along(profiles, 0, radius) - 1
        value = excess / _along(profiles, 1, radius)
    elif y < 0:
        value = -math.cos(2 * (focus + shift + spherical * squared * squared))
    else:
        value = _along(profiles, 2, math.sqrt(abs(2 * focus / (xx + yy))))
    picture[row, column] = min(max(value, -2.0), 2.0) if radius < profiles.shape[1] else 0.0
