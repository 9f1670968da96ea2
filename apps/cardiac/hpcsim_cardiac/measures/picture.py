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

    def panel(from_bottom: int) -> tuple[float, float, float, float]:
        return 0.09, (from_bottom + 0.15) / panels, 0.74, 0.74 / panels

    # Placed by hand, because an automatic layout draws everything twice.
    with output.figure(name, inches=(8, 3.3 * panels), layout=None) as figure:
        _draw_map(figure.add_axes(panel(panels - 1)), size_mm, section)
        if readings.traces_mV:
            _draw_traces(figure.add_axes(panel(0)), readings)


def _draw_map(axes: Any, size_mm: Sequence[float], section: Section) -> None:
    times = section.times_ms
    gaps = np.multiply(section.stride, section.spacing_mm)
    *y, x = (np.arange(nodes) * gap for nodes, gap in zip(times.shape, gaps))
    depth = "" if section.depth_mm is None else f" at z = {section.depth_mm:g} mm"
    activated = np.isfinite(times).any()
    axes.set_title(f"{'First' if activated else 'No'} activation{depth}", y=1)
    axes.set(xlabel="x (mm)", xlim=(0, size_mm[0]))
    if not y:
        axes.plot(x, times)
        axes.set(ylabel="time (ms)")
        return
    axes.set(ylabel="y (mm)", ylim=(0, size_mm[1]), facecolor="0.85")
    if activated:
        extent = (-gaps[1] / 2, x[-1] + gaps[1] / 2, -gaps[0] / 2, y[0][-1] + gaps[0] / 2)
        image = axes.imshow(times, "turbo", origin="lower", extent=extent, interpolation="nearest")
        axes.figure.colorbar(image, axes.inset_axes((1.03, 0, 0.03, 1)), label="time (ms)")
        if np.nanmax(times) > np.nanmin(times):
            axes.contour(x, y[0], times, 12, colors="black", linewidths=0.5)
    axes.set_aspect("equal" if 0.1 <= size_mm[1] / size_mm[0] <= 4 else "auto")


def _draw_traces(axes: Any, readings: Readings) -> None:
    names = list(readings.traces_mV)[:_MOST_TRACES]
    lines = [axes.plot(readings.times_ms, readings.traces_mV[name], lw=1)[0] for name in names]
    axes.set(xlabel="time (ms)", ylabel="potential (mV)")
    axes.margins(x=0)
    labels = [name if len(name) <= 11 else f"{name[:10]}…" for name in names]
    axes.legend(
        lines, labels, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=9
    )
