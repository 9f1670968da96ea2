"""Weigh a map's frequencies, or put it on another grid. Maps are on the device."""

from collections.abc import Callable

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim_cryoem.imaging.poses import Reals
from hpcsim_cryoem.maps.shells import squared_radii, transform, transform_back


def cosine_edge(across: hpcsim.Array) -> hpcsim.Array:
    """On the host: 1 up to 0, and 0 from 1 on."""
    return 0.5 + 0.5 * np.cos(np.pi * np.clip(across, 0, 1))


def by_radius(function: Callable[[Reals], Reals], box: int, dimensions: int) -> hpcsim.Array:
    """A host function of the radius in waves a box, at each term of a half spectrum."""
    table = function(np.sqrt(np.arange(dimensions * (box // 2) ** 2 + 1)))
    on_device = hpcsim.default_context().xp.asarray(table, np.float32)
    return on_device[squared_radii(box, dimensions)]


def scale_shells(
    values: hpcsim.Array, factors: npt.ArrayLike, dimensions: int | None = None
) -> hpcsim.Array:
    """Shell s times `factors[..., s]`, and 0 beyond the last factor.

    The factors are on the host. A stack takes one row of them, or one for each item.
    """
    xp, dimensions = hpcsim.default_context().xp, dimensions or values.ndim
    rows, box = np.asarray(factors, np.float32), values.shape[-1]
    padded = np.concatenate([rows, np.zeros_like(rows[..., :1])], -1)
    shell = np.rint(np.sqrt(np.arange(dimensions * (box // 2) ** 2 + 1))).astype(np.int32)
    slots = xp.asarray(np.minimum(shell, rows.shape[-1]))[squared_radii(box, dimensions)]
    spectrum = transform(values, dimensions)
    spectrum *= xp.take(xp.asarray(padded), slots, axis=-1)
    return transform_back(spectrum, dimensions)


def nearest_shell(resolution_A: float, box: int, pixel_A: float) -> int:
    """Where RELION puts the middle of a filter's edge. Past `box`, it would change nothing."""
    return int(min(box * pixel_A / resolution_A, box + 1) + 0.5)


def low_pass_factor(radius: Reals, shell: float) -> Reals:
    """RELION's edge: a cosine from one shell below to one above."""
    start = max(shell - 1, 0)
    return cosine_edge((radius - start) / (shell + 1 - start))


def low_pass(values: hpcsim.Array, shell: float, dimensions: int | None = None) -> hpcsim.Array:
    """Half of the amplitude is left at `shell`."""
    dimensions = dimensions or values.ndim
    spectrum = transform(values, dimensions)
    spectrum *= by_radius(lambda r: low_pass_factor(r, shell), values.shape[-1], dimensions)
    return transform_back(spectrum, dimensions)


def resample(
    values: hpcsim.Array, pixel_A: float, box: int, new_pixel_A: float, *, linear: bool = False
) -> hpcsim.Array:
    """The same density about the same centre, and 0 where the old box did not reach.

    It keeps the frequencies that both grids hold, for any ratio of their pixels. `linear`
    interpolates between neighbours instead, which does not ring.
    """
    old, step = len(values), new_pixel_A / pixel_A
    places = (np.arange(box) - box // 2) * step + old // 2
    if linear:
        weights = np.maximum(1 - np.abs(places[:, None] - np.arange(old)), 0)
    else:
        waves = np.arange(int(old / 2 / max(step, 1) + 1e-6) + 1)
        copies = np.where((waves == 0) | (2 * waves == old), 1, 2)
        to, start = (np.exp(2j * np.pi * np.outer(x, waves) / old) for x in (places, range(old)))
        weights = ((to * copies) @ start.conj().T).real / old
        weights[(places < -0.5) | (places > old - 0.5)] = 0
    matrix = hpcsim.default_context().xp.asarray(weights, np.float32)
    for _ in range(values.ndim):  # Each product resamples the first axis, and makes it the last.
        values = hpcsim.matmul(values.reshape(old, -1).T, matrix.T).reshape(*values.shape[1:], box)
    return values
