"""The potential that counts as activation, from a single cell's own rest and peak."""

from typing import Any

import hpcsim
from hpcsim_cardiac.cells.translate import Cell

_STEP_MS = 0.01
_PULSE_STEPS, _ALL_STEPS = 100, 1000
_PULSE_A_PER_F = 52.0


def default_threshold_mV(cell: Cell, context: hpcsim.Context) -> float:
    """Halfway up the upstroke, to the nearest mV: a coupled cell peaks lower, but passes this."""
    step, rest, initial = cell.step, cell.rest_mV, cell.initial

    @hpcsim.range_kernel(approximate=True)
    def excite(i: int, peak: Any) -> None:
        V, states = rest, initial
        for n in range(_ALL_STEPS):
            rate, states = step(V, states, _PULSE_A_PER_F * (n < _PULSE_STEPS), _STEP_MS, 0)
            V += _STEP_MS * rate
            peak[i] = max(peak[i], V)

    peak = context.xp.asarray([rest], context.dtype)
    excite(1, peak)
    return float(round((rest + context.to_host(peak)[0]) / 2))
