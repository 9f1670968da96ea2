"""Curves as SVG, for a report."""

import math
from collections.abc import Mapping
from html import escape
from itertools import cycle

import numpy as np
import numpy.typing as npt

Reals = npt.NDArray[np.float64]

_COLOURS = ("#1565a7", "#d55e00", "#00916a", "#b5579a", "#c79100", "#56b4e9", "#555555", "#7b4fd0")
_WIDTH, _HEIGHT = 520, 310
_MOST_POINTS = 1000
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
        parts += [path(f"M{at:.1f} {_TOP}V{_BOTTOM}", "grid"), label(at, _BOTTOM + 17, text)]
    for at, text in zip(place(list(ticks[1]), 1), ticks[1].values()):
        parts += [path(f"M{_LEFT} {at:.1f}H{_RIGHT}", "grid")]
        parts += [label(_LEFT - 6, at + 4, text, "end")]
    if level is not None:
        at = float(place(level, 1))
        parts += [path(f"M{_LEFT} {at:.1f}H{_RIGHT}", "level")]
        parts += [label(_LEFT + 6, at - 5, f"{level:g}", "start")]
    parts.append(label((_LEFT + _RIGHT) / 2, _HEIGHT - 8, labels[0]))
    parts.append(f'<g transform="rotate(-90)">{label(-(_TOP + _BOTTOM) / 2, 13, labels[1])}</g>')
    drawn, legend = [], ""
    for (name, y), colour in zip(lines.items(), cycle(_COLOURS)):
        count = min(len(x), len(y))
        shown = np.flatnonzero(np.isfinite(x[:count]) & np.isfinite(y[:count]))
        runs = np.cumsum(np.diff(shown, prepend=-2) > 1)
        kept = _outline(y[shown])
        shown, moves = shown[kept], np.where(np.diff(runs[kept], prepend=0), "M", "L")
        pairs = zip(place(x[shown], 0).tolist(), place(y[shown], 1).tolist())
        points = [f"{a:.1f} {b:.1f}" for a, b in pairs]
        line = path("".join(map(str.__add__, moves.tolist(), points)), "line")
        dots = path("".join(f"M{each}h0" for each in points), "dots") * (len(points) <= 30)
        drawn.append(f'<g stroke="{colour}">{line}{dots}</g>')
        legend += f'<li><i style="background:{colour}"></i>{escape(name)}</li>'
    # The first line matters most, so it lies on top.
    return drawing(parts + drawn[::-1]) + f'<ul class="legend">{legend}</ul>' * (len(lines) > 1)


def _outline(y: Reals) -> npt.NDArray[np.intp]:
    """The places to draw. A long line keeps the least and the greatest of each short stretch."""
    if len(y) <= _MOST_POINTS:
        return np.arange(len(y))
    size = -(-2 * len(y) // _MOST_POINTS)
    stretches = y[: len(y) // size * size].reshape(-1, size)
    starts = np.arange(len(stretches)) * size
    extremes = starts + stretches.argmin(1), starts + stretches.argmax(1)
    return np.unique(np.r_[0, *extremes, stretches.size : len(y), len(y) - 1])


def drawing(parts: list[str]) -> str:
    return f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img">{"".join(parts)}</svg>'


def path(outline: str, kind: str) -> str:
    return f'<path class="{kind}" d="{outline}"/>'


def label(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'
