"""The map of viewing directions, as SVG."""

import math

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim_cryoem.imaging.poses import Reals
from hpcsim_cryoem.reports.pictures import blues


def direction_counts(views: Reals, bands: int) -> npt.NDArray[np.int64]:
    """Unit vectors in cells of equal area: `bands` of z from +1 down, by twice as many of rot."""
    x, y, z = views.T
    row = np.minimum((1 - z) / 2 * bands, bands - 1).astype(int)
    column = ((np.arctan2(y, x) / np.pi + 1) * bands).astype(int) % (2 * bands)
    return np.bincount(row * 2 * bands + column, minlength=2 * bands**2).reshape(bands, -1)


def direction_chart(views: Reals, group: Reals) -> str:
    """Hammer's equal-area projection of the sphere, with about 10 views a cell."""
    bands = int(np.clip(round(math.sqrt(len(views) * len(group) / 20)), 6, 24))
    counts = np.sum([direction_counts(views @ each, bands) for each in group], 0)
    most, fine = max(counts.max(), 1), 48 // bands
    tilt = np.arccos(np.linspace(1, -1, bands + 1))
    tilts = np.interp(np.arange(bands * fine + 1) / fine, range(bands + 1), tilt)
    corners = _hammer(np.linspace(-np.pi, np.pi, 2 * bands + 1), tilts[:, None])
    points = np.array([f"{x:.1f} {y:.1f}" for x, y in corners.reshape(-1, 2).tolist()], object)
    points, parts = points.reshape(corners.shape[:2]), []
    for (row, column), colour in zip(np.ndindex(counts.shape), blues(counts.ravel() / most)):
        sides = points[row * fine : (row + 1) * fine + 1, column : column + 2]
        outline = " ".join([*sides[:, 0], *sides[::-1, 1]])
        parts.append(f'<path d="M{outline}z" fill="{colour}" stroke="{colour}"/>')
    along = np.linspace(0, np.pi, 41)
    meridians = [_hammer(np.radians(rot), along) for rot in range(-180, 181, 90)]
    parallels = [_hammer(2 * along - np.pi, np.radians(each)) for each in (45, 90, 135)]
    for line in meridians + parallels:
        parts.append(
            hpcsim.charts.path("M" + " ".join(f"{x:.1f} {y:.1f}" for x, y in line), "graticule")
        )
    for degrees, line, lift in zip((45, 90, 135), parallels, (-2, 4, 12)):
        parts.append(hpcsim.charts.label(line[0, 0] - 6, line[0, 1] + lift, f"{degrees}°", "end"))
    parts.append(hpcsim.charts.label(270, 14, "tilt 0°"))
    parts.append(hpcsim.charts.label(270, 268, "rot from -180° to 180°"))
    for step, colour in enumerate(blues(np.linspace(0, 1, 32))):
        parts.append(f'<rect x="{174 + 6 * step}" y="286" width="7" height="12" fill="{colour}"/>')
    parts += [
        hpcsim.charts.label(168, 296, "0", "end"),
        hpcsim.charts.label(373, 296, f"{most:,} in a cell", "start"),
    ]
    return hpcsim.charts.drawing(parts)


def _hammer(rot: npt.ArrayLike, tilt: npt.ArrayLike) -> Reals:
    half, sine = np.divide(rot, 2), np.sin(tilt)
    scale = 114 / np.sqrt(1 + sine * np.cos(half))
    return np.stack([270 + 2 * scale * sine * np.sin(half), 136 - scale * np.cos(tilt)], -1)
