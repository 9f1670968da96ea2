"""Measures of an arrhythmia: whether it lasts, its frequency, and where its rotors are."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hpcsim_cardiac.measures.beats import Survey
from hpcsim_cardiac.measures.view import View
from hpcsim_cardiac.tissue.stimuli import Train

_RECENT_MS = 50
_BAND_HZ = 0.5, 30
_RESOLUTION_HZ = 0.01


def pulses_end(trains: Sequence[Train]) -> float:
    """The step at which the last pulse is over. It is infinite for a train with no end."""
    return max((t.start + (t.pulses - 1) * t.period + t.duration for t in trains), default=0)


def last_pulse(trains: Sequence[Train], step: int) -> float:
    """The step at which the latest pulse before this one began, or 0."""
    begun = (t for t in trains if t.start < step)
    return max(
        (
            t.start + t.period * (min(t.pulses, math.ceil((step - t.start) / t.period)) - 1)
            for t in begun
        ),
        default=0,
    )


def is_sustained(survey: Survey, pulse_ms: float, end_ms: float) -> bool:
    """Whether a wave travels at the end that the last pulse cannot have sent straight there."""
    # How long the first beat took, but for any few nodes that only a much later one reached.
    start = survey.earliest_ms
    crossing_ms = min(survey.last_first_ms - start, 3 * (survey.mean_first_ms - start))
    return survey.last_before_ms > pulse_ms and survey.last_ms > max(
        end_ms - _RECENT_MS, pulse_ms + crossing_ms
    )


def dominant_frequency_Hz(traces_mV: Any, interval_ms: float) -> float | None:
    """The peak of the rows' summed power, under a Hann window. It must fit twice in the record."""
    # Means over about 2 ms keep the transform short, and the band as it is.
    group = max(1, int(2 / interval_ms))
    count, seconds = traces_mV.shape[1] // group, group * interval_ms / 1000
    if count * seconds * _BAND_HZ[1] <= 2:
        return None
    traces = traces_mV[:, : count * group].reshape(len(traces_mV), count, group).mean(2, float)
    traces = (traces - traces.mean(1, keepdims=True)) * np.hanning(count)
    size = 2 ** math.ceil(math.log2(max(count, 1 / (seconds * _RESOLUTION_HZ))))
    power = sum(abs(np.fft.rfft(trace, size)) ** 2 for trace in traces)
    frequencies = np.fft.rfftfreq(size, seconds)
    band = (frequencies >= _BAND_HZ[0]) & (frequencies <= _BAND_HZ[1])
    peak = float(frequencies[np.argmax(power * band)])
    return peak if peak * count * seconds >= 2 else None


def singularities(view: View, now: Any, before: Any, level_mV: float) -> tuple[Any, Any]:
    """The places round which the phase atan2(before - level, now - level) turns, and which way.

    Both potentials are linear in a triangle, so these are where their two contours cross.
    """
    sides = ((now >= level_mV) + 2 * (before >= level_mV)).astype(np.uint8)
    a, b, c = (sides[corner] for corner in view.faces.T)
    faces = view.faces[(a ^ b) | (a ^ c) == 3]
    faces = faces[view.live[faces].all(1)]
    x, y = (each[faces].astype(float) - level_mV for each in (now, before))
    weights = np.cross(x, y).reshape(-1, 3)
    inside = (weights > 0).all(1) | (weights < 0).all(1)
    weights, total = weights[inside], weights[inside].sum(1)
    corners = view.points_mm[faces[inside]]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    # A flat sheet is seen from +z, whichever way each of its triangles is listed.
    facing = 1 if np.ptp(view.points_mm[:, 2]) else normals[:, 2]
    places = np.einsum("fc,fcx->fx", weights / total[:, None], corners)
    return places, np.sign(total * facing).astype(int)
