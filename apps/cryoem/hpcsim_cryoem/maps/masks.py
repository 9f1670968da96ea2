"""Soft masks, made on the device."""

import math

import numpy as np

import hpcsim
from hpcsim_cryoem.maps.filters import cosine_edge
from hpcsim_cryoem.maps.shells import summed_over_axes


def soft_sphere(box: int, dimensions: int, radius_px: float, edge_px: float) -> hpcsim.Array:
    """1 within the radius of pixel box // 2, then a cosine to 0 over the edge."""
    squares = (hpcsim.default_context().xp.arange(box, dtype=np.int32) - box // 2) ** 2
    return _fall_off(summed_over_axes([squares] * dimensions), radius_px, edge_px)


def grown(inside: hpcsim.Array, by_px: float) -> hpcsim.Array:
    """A binary mask with all voxels nearer to it than `by_px`. A negative distance shrinks it."""
    if by_px < 0:
        return ~grown(~inside, -by_px)
    return inside | (_squared_distances(inside, by_px) < math.ceil(by_px**2))


def softened(inside: hpcsim.Array, edge_px: float) -> hpcsim.Array:
    """A binary mask with a cosine edge around it."""
    return _fall_off(_squared_distances(inside, edge_px), 0, edge_px)


def _fall_off(squared: hpcsim.Array, start: float, width: float) -> hpcsim.Array:
    distances = np.sqrt(np.arange(int(squared.max()) + 1))
    table = cosine_edge((distances - start) / width) if width else distances <= start
    return hpcsim.default_context().xp.asarray(table, np.float32)[squared]


def _squared_distances(inside: hpcsim.Array, reach_px: float) -> hpcsim.Array:
    """To the nearest voxel inside, capped at the reach. They are exact, and found axis by axis."""
    xp, reach = hpcsim.default_context().xp, max(math.ceil(reach_px), 1)
    narrowest = np.min_scalar_type(2 * reach**2)
    squared = (~inside).astype(narrowest) * narrowest.type(reach**2)
    for axis in range(inside.ndim):
        before, after = squared.copy().swapaxes(0, axis), squared.swapaxes(0, axis)
        for offset in range(1, min(reach, len(after))):
            before += narrowest.type(2 * offset - 1)  # So far, offset² in all.
            xp.minimum(after[offset:], before[:-offset], out=after[offset:])
            xp.minimum(after[:-offset], before[offset:], out=after[:-offset])
    return squared
