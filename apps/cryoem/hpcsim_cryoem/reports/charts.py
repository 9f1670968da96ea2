"""Curves and the map of viewing directions, as SVG."""

import math
from collections.abc import Mapping
from html import escape
from itertools import cycle

import numpy as np
import numpy.typing as npt

from hpcsim_cryoem.imaging.poses import Reals
from hpcsim_cryoem.reports.pictures import blues

_COLOURS = ("#1565a7", "#d55e00", "#00916a", "#b5579a", "#c79100", "#56b4e9", "#555555", "#7b4fd0")
_WIDTH, _HEIGHT = 520, 310
_LEFT, _RIGHT, _TOP, _BOTTOM = 66, 500, 12, 262

Ticks = Mapping[float, str]


def round_ticks(values: Reals) -> Ticks:
    """Round numbers that span the finite values. Whole values get whole ticks."""
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    if high - low <= 1e-5 * abs(high):
        low, high = low - (abs(low) / 10 or 1), high + (abs(high) / 10 or 1)
    least = max((high - low) / 7, float((finite % 1 == 0).all()))
    decade = 10.0 ** math.floor(math.log10(least))
    step = next(decade * each for each in (1, 2, 5, 10) if decade * each >= least)
    counts = range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)
    return {count * step: f"{count * step:.7g}" for count in counts}


def line_chart(
    x: Reals,
    lines: Mapping[str, Reals],
    labels: tuple[str, str],
    ticks: tuple[Ticks, Ticks],
    level: float | None = None,
) -> str:
    """The outer ticks are the ends of the axes. A line breaks where it is not finite."""

    def place(values: npt.ArrayLike, axis: int) -> Reals:
        ends = (_BOTTOM, _TOP) if axis else (_LEFT, _RIGHT)
        return np.interp(np.asarray(values, float), (min(ticks[axis]), max(ticks[axis])), ends)

    parts = []
    for at, text in zip(place(list(ticks[0]), 0), ticks[0].values()):
        parts += [_path(f"M{at:.1f} {_TOP}V{_BOTTOM}", "grid"), _text(at, _BOTTOM + 17, text)]
    for at, text in zip(place(list(ticks[1]), 1), ticks[1].values()):
        parts += [_path(f"M{_LEFT} {at:.1f}H{_RIGHT}", "grid")]
        parts += [_text(_LEFT - 6, at + 4, text, "end")]
    if level is not None:
        at = float(place(level, 1))
        parts += [_path(f"M{_LEFT} {at:.1f}H{_RIGHT}", "level")]
        parts += [_text(_LEFT + 6, at - 5, f"{level:g}", "start")]
    parts.append(_text((_LEFT + _RIGHT) / 2, _HEIGHT - 8, labels[0]))
    parts.append(f'<g transform="rotate(-90)">{_text(-(_TOP + _BOTTOM) / 2, 13, labels[1])}</g>')
    drawn, legend = [], ""
    for (name, y), colour in zip(lines.items(), cycle(_COLOURS)):
        count = min(len(x), len(y))
        shown = np.flatnonzero(np.isfinite(x[:count]) & np.isfinite(y[:count]))
        points = [f"{a:.1f} {b:.1f}" for a, b in zip(place(x[shown], 0), place(y[shown], 1))]
        moves = np.where(np.diff(shown, prepend=-2) > 1, "M", "L")
        line = _path("".join(map(str.__add__, moves.tolist(), points)), "line")
        dots = _path("".join(f"M{each}h0" for each in points), "dots") * (len(points) <= 30)
        drawn.append(f'<g stroke="{colour}">{line}{dots}</g>')
        legend += f'<li><i style="background:{colour}"></i>{escape(name)}</li>'
    # The first line matters most, so it lies on top.
    return _svg(parts + drawn[::-1]) + f'<ul class="legend">{legend}</ul>' * (len(lines) > 1)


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
        parts.append(_path("M" + " ".join(f"{x:.1f} {y:.1f}" for x, y in line), "graticule"))
    for degrees, line, lift in zip((45, 90, 135), parallels, (-2, 4, 12)):
        parts.append(_text(line[0, 0] - 6, line[0, 1] + lift, f"{degrees}°", "end"))
    parts.append(_text(270, 14, "tilt 0°"))
    parts.append(_text(270, 268, "rot from -180° to 180°"))
    for step, colour in enumerate(blues(np.linspace(0, 1, 32))):
        parts.append(f'<rect x="{174 + 6 * step}" y="286" width="7" height="12" fill="{colour}"/>')
    parts += [_text(168, 296, "0", "end"), _text(373, 296, f"{most:,} in a cell", "start")]
    return _svg(parts)


def _hammer(rot: npt.ArrayLike, tilt: npt.ArrayLike) -> Reals:
    half, sine = np.divide(rot, 2), np.sin(tilt)
    scale = 114 / np.sqrt(1 + sine * np.cos(half))
    return np.stack([270 + 2 * scale * sine * np.sin(half), 136 - scale * np.cos(tilt)], -1)


def _svg(parts: list[str]) -> str:
    return f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img">{"".join(parts)}</svg>'


def _path(outline: str, kind: str) -> str:
    return f'<path class="{kind}" d="{outline}"/>'


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'
