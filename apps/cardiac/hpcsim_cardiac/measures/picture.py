"""A picture of the activation map, above the probes' traces."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.measures.activation import Section
from hpcsim_cardiac.measures.probes import Readings

_MOST_TRACES = 10


def draw(
    output: hpcsim.Output, name: str, size_mm: Sequence[float], section: Section, readings: Readings
) -> None:
    panels = 2 if readings.traces_mV else 1
    with output.figure(name, inches=(8, 3.3 * panels)) as figure:
        _draw_map(figure.add_subplot(panels, 1, 1), size_mm, section)
        if readings.traces_mV:
            _draw_traces(figure.add_subplot(2, 1, 2), readings)


def _draw_map(axes: Any, size_mm: Sequence[float], section: Section) -> None:
    times = section.times_ms
    *y, x = (
        np.arange(n) * stride * h
        for n, stride, h in zip(times.shape, section.stride, section.spacing_mm)
    )
    depth = "" if section.depth_mm is None else f" at z = {section.depth_mm:g} mm"
    activated = np.isfinite(times).any()
    axes.set(
        title=f"{'First' if activated else 'No'} activation{depth}",
        xlabel="x (mm)",
        xlim=(0, size_mm[0]),
    )
    if not y:
        axes.plot(x, times)
        axes.set(ylabel="time (ms)")
        return
    axes.set(ylabel="y (mm)", ylim=(0, size_mm[1]), facecolor="0.85")
    if 0.1 <= size_mm[1] / size_mm[0] <= 4:
        axes.set_aspect("equal")
    if activated:
        axes.figure.colorbar(axes.pcolormesh(x, y[0], times, cmap="turbo"), label="time (ms)")
        if np.nanmax(times) > np.nanmin(times):
            axes.contour(x, y[0], times, 12, colors="black", linewidths=0.5)


def _draw_traces(axes: Any, readings: Readings) -> None:
    names = list(readings.traces_mV)[:_MOST_TRACES]
    lines = [
        axes.plot(readings.times_ms, readings.traces_mV[name], linewidth=1)[0] for name in names
    ]
    axes.set(xlabel="time (ms)", ylabel="potential (mV)")
    axes.margins(x=0)
    axes.legend(
        lines,
        [name[:24] for name in names],
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
    )
