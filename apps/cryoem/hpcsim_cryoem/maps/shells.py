"""The half spectrum of a map or image, and its shells: the terms whose radius rounds alike.

Where a function takes `dimensions`, the axes before the last so many are a stack.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

import hpcsim
from hpcsim_cryoem.imaging.poses import Reals


def transform(values: hpcsim.Array, dimensions: int | None = None) -> hpcsim.Array:
    """The plain DFT, with x from 0 to box // 2."""
    return hpcsim.fft.rfftn(values, axes=_axes(values, dimensions))


def transform_back(spectrum: hpcsim.Array, dimensions: int | None = None) -> hpcsim.Array:
    axes = _axes(spectrum, dimensions)
    return hpcsim.fft.irfftn(spectrum, s=(spectrum.shape[-2],) * len(axes), axes=axes)


def _axes(array: hpcsim.Array, dimensions: int | None) -> tuple[int, ...]:
    return tuple(range(array.ndim))[-(dimensions or array.ndim) :]


def squared_radii(box: int, dimensions: int) -> hpcsim.Array:
    """Of each term of a half spectrum, in (waves a box)². The array is shared: do not change it."""
    return _squared_radii(box, dimensions, hpcsim.default_context().xp)


@functools.lru_cache(maxsize=4)
def _squared_radii(box: int, dimensions: int, xp: Any) -> hpcsim.Array:
    index = xp.arange(box, dtype=np.int32)
    squares = xp.minimum(index, box - index) ** 2
    return summed_over_axes([squares] * (dimensions - 1) + [squares[: box // 2 + 1]])


def summed_over_axes(parts: list[hpcsim.Array]) -> hpcsim.Array:
    """The array whose item [i, j, ...] is parts[0][i] + parts[1][j] + ..."""
    return functools.reduce(lambda total, part: total[..., None] + part, parts)


@hpcsim.range_kernel
def _sum_rings(ring: tuple[int, int], a: Any, b: Any, planes: int, sums: Any) -> None:
    """An index walks the ring where one shell cuts one plane, so no two add to the same sum."""
    (plane, shell), box = ring, a.shape[1]
    kz = min(plane % planes, planes - plane % planes)
    count, amplitude, power, other_power, product = 0.0, 0.0, 0.0, 0.0, 0.0
    for y in range(box):
        # A radius rounds to s where s² - s < radius² <= s² + s.
        room = shell**2 - kz**2 - min(y, box - y) ** 2
        if room + shell >= 0:
            first = int(math.sqrt(room - shell)) + 1 if room >= shell > 0 else 0
            for x in range(first, int(math.sqrt(room + shell)) + 1):
                copies = 1.0 if x == 0 or 2 * x == box else 2.0
                u, v = a[plane, y, x], b[plane, y, x]
                square = u.real**2 + u.imag**2
                count += copies
                amplitude += copies * math.sqrt(square)
                power += copies * square
                other_power += copies * (v.real**2 + v.imag**2)
                product += copies * (u.real * v.real + u.imag * v.imag)
    for k, total in enumerate((count, amplitude, power, other_power, product)):
        sums[k, plane, shell] = total


class ShellMeans(NamedTuple):
    """Of two spectra a and b, over the whole of shells 0 to box // 2."""

    amplitude: Reals
    """|a|"""
    power: Reals
    """|a|²"""
    other_power: Reals
    """|b|²"""
    product: Reals
    """Re(a b*)"""


def shell_means(a: hpcsim.Array, b: hpcsim.Array, dimensions: int | None = None) -> ShellMeans:
    """In one pass over two half spectra, which may be the same. The results are on the host."""
    context, dimensions = hpcsim.default_context(), dimensions or a.ndim
    (box, shells), stack = a.shape[-2:], a.shape[:-dimensions]
    a, b, planes = a.reshape(-1, box, shells), b.reshape(-1, box, shells), box ** (dimensions - 2)
    rings = context.xp.empty((5, len(a), shells), a.real.dtype)
    _sum_rings((len(a), shells), a, b, planes, rings)
    counts, *sums = context.to_host(rings).reshape(5, *stack, planes, shells).sum(-2, dtype=float)
    return ShellMeans(*(each / counts for each in sums))
