"""Choose a cell's default and longest time steps, by running its beat against the reference."""

import functools
import math

import numpy as np

import hpcsim
from hpcsim_cardiac.cells.beats import first_beat
from hpcsim_cardiac.cells.cell import Cell
from hpcsim_cardiac.cells.equations import ModelError
from hpcsim_cardiac.cells.reference import Reference
from hpcsim_cardiac.cells.runner import Pulses, SingleCells

# A wave's speed needs 0.01 ms, even where a lone cell would do with more.
_DEFAULT_STEPS_MS = (0.01, 0.005, 0.0025, 0.002, 0.001, 0.0005)
_LONGER_STEPS_MS = (0.0005, 0.001, 0.002, 0.0025, 0.005, 0.01, 0.02, 0.025, 0.05, 0.1)
# Errors in rest and peak, as shares of the amplitude, and in APD90, as a share of it or of 50 ms.
_ACCURATE, _STABLE = np.array([0.004, 0.02, 0.007]), np.array([0.02, 0.25, 0.05])


def choose_steps_ms(cell: Cell, reference: Reference) -> tuple[float, float]:
    """On the CPU in single precision, so that every device and precision gets the same steps."""
    cells = SingleCells(cell, hpcsim.host_context("single"))
    exact, pulse = reference.beat, reference.pulse
    pulses = Pulses([pulse.start_ms], pulse.duration_ms, pulse.amplitude_A_per_F) if pulse else None
    end_ms = np.fmin(reference.time_ms[-1], exact.upstroke_ms + 1.2 * exact.apd90_ms + 50)
    amplitude = max(exact.peak_mV - exact.rest_mV, 1e-9)

    @functools.cache
    def errors(step_ms: float) -> np.ndarray:
        cells.reset()
        V = cells.run(step_ms, math.ceil(end_ms / step_ms), 1, pulses or Pulses())[:, 0]
        if not np.isfinite(V).all():
            return np.full(3, np.inf)
        beat = first_beat(step_ms * np.arange(len(V)), V, pulse.start_ms if pulse else None)
        late = (beat.apd90_ms - exact.apd90_ms) / max(exact.apd90_ms, 50)
        if math.isnan(exact.apd90_ms):  # A cell that never repolarises must end at the same level.
            late = (V[-1] - reference.states[0, -1]) / amplitude
        off = np.array([beat.rest_mV - exact.rest_mV, beat.peak_mV - exact.peak_mV]) / amplitude
        return np.abs([*off, late])

    # Tissue takes a cell through more than this one beat, so the default leaves room to spare.
    for default in _DEFAULT_STEPS_MS:
        if (errors(default) <= _ACCURATE).all() and (errors(2 * default) <= _STABLE).all():
            break
    if not (errors(default) <= _STABLE).all():
        raise ModelError(f"it is too stiff: even steps of {default:g} ms do not follow its beat")
    longest = default
    for step in (each for each in _LONGER_STEPS_MS if each > default):
        if step * cell.conductance_per_ms > 2 or not (errors(step) <= _STABLE).all():
            break
        longest = step
    return default, longest
