"""The page that shows a run of tissue."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.measures.camera import COLOURS, PALETTE, camera_of
from hpcsim_cardiac.measures.ecg import STANDARD_MM
from hpcsim_cardiac.measures.maps import VELOCITY
from hpcsim_cardiac.measures.probes import Readings
from hpcsim_cardiac.measures.view import View

_MOST_TRACES, _MOST_ROWS, _MOST_FRAMES = 10, 50, 200
_FACTS = {
    "nodes": "Nodes",
    "step_ms": "Step (ms)",
    "end_ms": "End (ms)",
    "activated_fraction": "Share activated",
    "last_activation_ms": "Last first activation (ms)",
    VELOCITY: "Median velocity (m/s)",
    "apd_ms": "Mean APD (ms)",
    "beats": "Beats",
    "sustained": "Sustained",
    "cycle_length_ms": "Cycle length (ms)",
    "dominant_frequency_Hz": "Dominant frequency (Hz)",
    "phase_singularities": "Phase singularities",
}
_MAPS = {
    "activation_ms": "First activation (ms)",
    VELOCITY: "Conduction velocity of the first beat (m/s)",
    "repolarisation_ms": "First repolarisation (ms)",
    "apd_ms": "APD of the first beat (ms)",
    "last_activity_ms": "Last activation (ms)",
    "cycle_length_ms": "Last cycle length (ms)",
}
_LEVEL_MAPS = VELOCITY, "apd_ms", "cycle_length_ms"


@dataclass(frozen=True)
class Signals:
    times_ms: Any
    unipolar_mV: Mapping[str, Any]
    leads_mV: Mapping[str, Any]


@dataclass(frozen=True)
class Film:
    times_ms: Any
    potentials_mV: Any
    """By frame, and node of the view."""
    span_mV: tuple[float, float]
    counts: Sequence[int]
    """Of phase singularities, by frame. Empty if the view has no surface."""


def write_report(
    path: Path,
    results: Mapping[str, Any],
    view: View,
    maps: Mapping[str, Any],
    readings: Readings,
    signals: Signals | None,
    film: Film | None,
) -> None:
    """The maps are at the view's nodes."""
    report, camera = hpcsim.Report("Cardiac tissue"), camera_of(view)
    report.facts({text: results[key] for key, text in _FACTS.items() if results[key] is not None})

    def show(title: str, values: Any, low: float, high: float, caption: str) -> None:
        pixels = camera.picture(np.where(view.live, values, np.nan), low, high)
        report.picture(title, pixels, PALETTE, caption, scale=(low, high, COLOURS))

    if film and len(times := film.times_ms):
        shown = film.potentials_mV[:: -(-len(times) // _MOST_FRAMES)]
        show("Potential (mV)", shown, *film.span_mV, f"{times[0]:g} to {times[-1]:g} ms")
    for name, title in _MAPS.items():
        if name in maps and (known := maps[name][np.isfinite(maps[name])]).size:
            # Stimuli, collisions and rotors' cores give a few values far from the rest.
            tail = {VELOCITY: 5, "cycle_length_ms": 1, "last_activity_ms": 1}.get(name, 0)
            low, high = np.percentile(known, [tail, 100 - tail]).tolist()
            # A value that is the same all over should not show its rounding.
            margin = max(0, 0.05 * high - (high - low)) / 2 * (name in _LEVEL_MAPS)
            show(title, maps[name], low - margin, high + margin, camera.caption)
    _curves(report, "Probes", readings.times_ms, readings.traces_mV)
    if film and any(film.counts):
        counts = {"count": film.counts}
        report.curves("Phase singularities", film.times_ms, counts, "Time (ms)", "Count")
    if signals:
        leads = signals.leads_mV
        own = {k: v for k, v in signals.unipolar_mV.items() if not (leads and k in STANDARD_MM)}
        _curves(report, "Unipolar electrograms", signals.times_ms, own)
        for title, names in (("limb", list(leads)[:6]), ("chest", list(leads)[6:])):
            if chosen := {name: leads[name] for name in names}:
                report.panels(
                    f"Pseudo-ECG: {title} leads", signals.times_ms, chosen, "Time (ms)", "mV"
                )
    if names := list(readings.traces_mV)[:_MOST_ROWS]:
        columns: dict[str, list[Any]] = {
            "Probe": names,
            "Beats": [len(readings.activations_ms[name]) for name in names],
            "First activation (ms)": [results["activation_ms"][name] for name in names],
            "First APD (ms)": [next(iter(readings.apds_ms[name]), None) for name in names],
        }
        report.table("Beats at the probes", columns)
    report.write(path)


def _curves(report: hpcsim.Report, title: str, times_ms: Any, lines: Mapping[str, Any]) -> None:
    if shown := dict(list(lines.items())[:_MOST_TRACES]):
        report.curves(title, times_ms, shown, "Time (ms)", "Potential (mV)")
