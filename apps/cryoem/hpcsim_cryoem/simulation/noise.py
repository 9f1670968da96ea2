"""White Gaussian noise that depends on the seed, the particle and the pixel alone."""

import math

import numpy as np

import hpcsim

# SplitMix64 (Steele, Lea and Flood 2014), whose state is a counter. As signed 64-bit integers.
_GOLDEN, _FIRST, _SECOND = (
    each - (1 << 64) for each in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


def add_noise(
    images: hpcsim.Array, first_row: int, seed: int, offset: float, gain: float, deviation: float
) -> None:
    """Replace the particles from `first_row` on by gain · (image - offset) + noise."""
    key = int(np.random.default_rng([seed, *b"noise"]).integers(1 << 62))
    flat = images.reshape(len(images), -1)
    _add(flat.shape, flat, first_row, key, offset, gain, deviation)


def _stirred(bits: int, shift: int) -> int:
    return bits ^ ((bits >> shift) & ((1 << (64 - shift)) - 1))


def _normal(key: int, counter: int) -> float:
    """By Box and Muller."""
    bits = _stirred(_stirred(_stirred(key + counter * _GOLDEN, 30) * _FIRST, 27) * _SECOND, 31)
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
