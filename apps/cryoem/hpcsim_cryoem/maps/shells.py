"""The half spectrum of a map or image, and its shells: the terms whose radius rounds alike.

Where a function takes `dimensions`, the axes before the last so many are a stack.
"""

import functools
import math
from typing import Any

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
def _sum_rings(i: int, values: Any, planes: int, sums: Any, counts: Any) -> None:
    """An index walks the ring where one shell cuts one plane, so no two add to the same sum."""
    box, shells = values.shape[1], values.shape[2]
    plane, shell = i // shells, i % shells
    kz = min(plane % planes, planes - plane % planes)
    total, count = 0.0, 0.0
    for y in range(box):
        # A radius rounds to s where s² - s < radius² <= s² + s.
        room = shell**2 - kz**2 - min(y, box - y) ** 2
        if room + shell >= 0:
            first = int(math.sqrt(room - shell)) + 1 if room >= shell > 0 else 0
            for x in range(first, int(math.sqrt(room + shell)) + 1):
                copies = 1.0 if x == 0 or 2 * x == box else 2.0
                total += copies * values[plane, y, x]
                count += copies
    sums[i], counts[i] = total, count


def shell_means(values: hpcsim.Array, dimensions: int | None = None) -> Reals:
    """Of reals on a half spectrum, over whole shells 0 to box // 2. The result is on the host."""
    context, dimensions = hpcsim.default_context(), dimensions or values.ndim
    box, shells = values.shape[-2:]
    planes = box ** (dimensions - 2)
    rows = context.xp.ascontiguousarray(values).reshape(-1, box, shells)
    rings = context.xp.empty((2, len(rows) * shells), rows.dtype)
    _sum_rings(rings.shape[1], rows, planes, rings[0], rings[1])
    by_plane = context.to_host(rings).reshape(2, *values.shape[:-dimensions], planes, shells)
    sums, counts = by_plane.sum(-2, dtype=float)
    return sums / counts
