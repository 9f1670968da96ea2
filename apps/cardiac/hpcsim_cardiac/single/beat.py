"""One beat of many cells in one launch, measured as it goes, so that no trace need be kept."""

import functools
import math
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.cells.cell import Cell, dither
from hpcsim_cardiac.single.protocol import Protocol

MEASURES = (
    "rest_mV", "peak_mV", "upstroke_V_per_s", "upstroke_ms", "apd30_ms", "apd50_ms", "apd90_ms",
    "excited",
)  # fmt: skip
UPSTROKE, APD90, EXCITED = map(MEASURES.index, ("upstroke_ms", "apd90_ms", "excited"))


class Beater:
    """Takes and gives host arrays whose last axis is the cells."""

    def __init__(self, protocol: Protocol, context: hpcsim.Context) -> None:
        self._protocol, self._context = protocol, context
        self._kernel = _kernel(protocol.cell, context.dtype, spontaneous=not protocol.pulse)

    def __call__(
        self, states: Any, parameters: Any, steps: Any, lead: int = 0, traced: int = 0
    ) -> tuple[Any, Any, Any]:
        """Wait `lead` steps, start a pulse, and take `steps` (a number, or one a cell) more.

        `states` has V and then the stored states. Gives them anew, the `MEASURES` with times from
        the pulse's start, and the traces of the first `traced` cells.
        """
        protocol, context, count = self._protocol, self._context, states.shape[1]
        pulse, xp = protocol.pulse, context.xp

        def sent(values: Any, dtype: Any = context.dtype) -> Any:
            return xp.asarray(np.array(values, dtype, order="C"))

        with context.as_default():
            arrays = [
                sent(states),
                xp.empty((len(MEASURES), count), context.dtype),
                xp.zeros((protocol.samples if traced else 1, max(traced, 1)), context.dtype),
            ]
            self._kernel(
                count,
                *arrays,
                sent(parameters),
                sent(np.broadcast_to(steps, count), np.int64),
                float(pulse.amplitude_A_per_F if pulse else 0),
                float(round(pulse.duration_ms / protocol.step_ms, 6) if pulse else 0),
                float(protocol.step_ms),
                lead,
                lead + int(np.max(steps)),
                protocol.every,
                traced,
            )
            states, measures, traces = map(context.to_host, arrays)
        measures[:, ~np.isfinite(states).all(axis=0)] = np.nan
        measures[UPSTROKE:EXCITED, measures[EXCITED] != 1] = np.nan
        return states, measures, traces[:, :traced]


@functools.lru_cache(maxsize=8)
def _kernel(cell: Cell, dtype: Any, spontaneous: bool) -> hpcsim.Kernel:
    step, epsilon = cell.step, np.finfo(dtype).eps
    rows, varying = tuple(range(len(cell.names))), tuple(range(len(cell.defaults)))
    threshold = (cell.rest_mV + cell.peak_mV) / 2

    def crossing(end: float, level: float, before: float, after: float, since: float) -> float:
        """In steps: when the potential first fell through `level`, or -1 until it has."""
        fell = end < 0 and after < level <= before
        return since + (before - level) / (before - after) if fell else end

    @hpcsim.range_kernel(approximate=True)
    def beat(
        i: int,
        stored: Any,
        measures: Any,
        traces: Any,
        constants: Any,
        lengths: Any,
        amplitude: float,
        duration: float,
        dt: float,
        lead: int,
        longest: int,
        every: int,
        traced: int,
    ) -> None:
        V, length = stored[0, i], lengths[i]
        states = tuple(stored[row + 1, i] for row in rows)
        parameters = tuple(constants[row, i] for row in varying)
        rest = peak = lowest = V
        steepest = steepest_at = rate_up = upstroke = 0.0
        end30 = end50 = end90 = -1.0
        if i < traced:
            traces[0, i] = V
        for sample in range((longest + every - 1) // every):
            for clock in range(sample * every, min((sample + 1) * every, longest)):
                if clock - lead < length:
                    since = float(clock - lead)
                    covered = max(0, min(since + 1, duration) - max(since, 0))
                    share, before = dither(clock, epsilon), V
                    rate, states = step(V, states, amplitude * covered, dt, share, parameters)
                    V = V + (V * share + dt * rate)
                    if since < 0:
                        rest = peak = V
                    elif end90 < 0 or peak < threshold:  # What follows the first beat is no part.
                        lowest = min(lowest, V)
                        if rate > steepest:
                            steepest, steepest_at = rate, since
                        if peak < V:
                            peak, rate_up, upstroke = V, steepest, steepest_at
                            rest = lowest if spontaneous else rest
                            end30 = end50 = end90 = -1.0
                        end30 = crossing(end30, peak - 0.3 * (peak - rest), before, V, since)
                        end50 = crossing(end50, peak - 0.5 * (peak - rest), before, V, since)
                        end90 = crossing(end90, peak - 0.9 * (peak - rest), before, V, since)
            if i < traced and (sample + 1) * every <= longest:
                traces[sample + 1, i] = V
        stored[0, i] = V
        for row in rows:
            stored[row + 1, i] = states[row]
        measures[0, i], measures[1, i], measures[2, i] = rest, peak, rate_up
        measures[3, i] = upstroke * dt
        measures[4, i] = (end30 - upstroke) * dt if end30 >= 0 else math.nan
        measures[5, i] = (end50 - upstroke) * dt if end50 >= 0 else math.nan
        measures[6, i] = (end90 - upstroke) * dt if end90 >= 0 else math.nan
        measures[7, i] = 1.0 if rest < threshold <= peak else 0.0

    return beat
