"""Pace one cell, for a state from which tissue can start."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.cells.cell import Cell, Pacing
from hpcsim_cardiac.cells.runner import Pulses, SingleCells


def pulse_of(cell: Cell) -> Pacing:
    """The file's own, or else one that takes the potential halfway to its peak in 1 ms."""
    return cell.pacing or Pacing(0, 1, None, (cell.peak_mV - cell.rest_mV) / 2)


def paced_state(
    cell: Cell,
    cycle_ms: float,
    beats: int,
    step_ms: float,
    parameters: Sequence[float] = (),
    dtype: Any = np.float32,
) -> tuple[float, tuple[float, ...]]:
    """On one rank. V and the stored states, a whole cycle after the start of the last pulse.

    `parameters` are the varying constants, by default the cell's own.
    """
    pulse = pulse_of(cell)
    if cycle_ms <= max(pulse.duration_ms, step_ms):
        raise hpcsim.InputError(
            f"{cell.title} cannot be paced every {cycle_ms:g} ms: its pulse lasts "
            f"{pulse.duration_ms:g} ms, and a step {step_ms:g} ms"
        )
    cells = SingleCells(
        cell, hpcsim.host_context("single" if np.dtype(dtype) == "float32" else "double")
    )
    if len(parameters):
        cells.parameters[:, 0] = parameters
    for beat in range(1, beats + 1):
        pulses = Pulses([cells.steps * step_ms], pulse.duration_ms, pulse.amplitude_A_per_F)
        cells.run(step_ms, 1, round(cycle_ms / step_ms), pulses)
        if not (np.isfinite(cells.V).all() and np.isfinite(cells.states).all()):
            raise hpcsim.InputError(
                f"{cell.title} became NaN or infinite in paced beat {beat}: "
                "is the step too long, or a constant in the wrong unit?"
            )
    return float(cells.V[0]), tuple(cells.states[:, 0].tolist())
