"""Gaussian noise and counts of electrons that depend on the seed and the pixel alone."""

import math

import numpy as np

import hpcsim


def add_noise(
    images: hpcsim.Array, first_row: int, seed: int, offset: float, gain: float, deviation: float
) -> None:
    """Replace the particles from `first_row` on by gain · (image - offset) + noise."""
    key = int(np.random.default_rng([seed, *b"noise"]).integers(1 << 62))
    flat = images.reshape(len(images), -1)
    _add(flat.shape, flat, first_row, key, offset, gain, deviation)


def poisson(mean: float, key: int, counter: int) -> int:
    """In a kernel. By inversion, or for a large mean from the normal law with its skew mended."""
    count = 0
    if mean > 30:
        normal = _normal(key, counter)
        count = round(mean + math.sqrt(mean) * normal + (normal * normal - 1) / 6)
    else:
        odds = math.exp(-mean)
        left = (hpcsim.random_bits(key, counter) & 0xFFFFFF) / 2**24 - odds
        while left > 0 and (count < mean or odds > 1e-7):
            count += 1
            odds *= mean / count
            left -= odds
    return max(count, 0)


def _normal(key: int, counter: int) -> float:
    """By Box and Muller."""
    bits = hpcsim.random_bits(key, counter)
    height, turn = ((bits >> 32) & 0xFFFFFFFF) + 1, bits & 0xFFFFFF
    return math.sqrt(abs(2 * math.log(height / 2**32))) * math.cos(2 * math.pi / 2**24 * turn)


@hpcsim.range_kernel
def _add(
    at: tuple[int, int],
    images: hpcsim.Array,
    first_row: int,
    key: int,
    offset: float,
    gain: float,
    deviation: float,
) -> None:
    row, pixel = at
    noise = _normal(key, (first_row + row) * images.shape[1] + pixel)
    images[row, pixel] = gain * (images[row, pixel] - offset) + deviation * noise
