"""Run many uncoupled cells in one launch, with the integrator of the tissue."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.cells.cell import Cell, dither

_NEVER = 2**60


@dataclass(frozen=True)
class Pulses:
    """Rectangular pulses. A step that one covers in part gets that share of it."""

    starts_ms: Any = ()
    """(pulses,) or (cells, pulses), ascending and not overlapping, on the cells' own clock.
    Infinity pads a row."""
    duration_ms: float = 0.0
    amplitude_A_per_F: Any = 0.0
    """A number, or (cells,)."""


class SingleCells:
    """`count` cells on this rank. `V` (cells,), `states` (states, cells; as stored) and
    `parameters` (varying, cells) are arrays of the context, to read or set between runs."""

    def __init__(self, cell: Cell, context: hpcsim.Context, count: int = 1) -> None:
        self._cell, self._context, self.count = cell, context, count
        self._kernel = _kernel(cell, context.dtype)
        self.parameters = self._columns(cell.defaults)
        self.reset()

    def reset(self) -> None:
        """Back to the initial state and to time 0. The parameters stay."""
        self.V = self._columns([self._cell.rest_mV]).reshape(-1)
        self.states = self._columns(self._cell.initial)
        self.steps = 0

    def run(self, step_ms: float, samples: int, every: int, pulses: Pulses) -> Any:
        """Take `samples` times `every` steps. Gives V (samples + 1, cells) on the host, from now.

        The time is `steps` times `step_ms`. A run in several parts gives the same bits as in one.
        """
        context, xp = self._context, self._context.xp
        starts = np.atleast_2d(np.asarray(pulses.starts_ms, float)) / step_ms
        starts = np.minimum(np.round(starts, 6), _NEVER)
        starts = np.pad(starts, ((0, 0), (0, 1)), constant_values=_NEVER)
        starts = np.broadcast_to(starts, (self.count, starts.shape[1]))
        length = round(pulses.duration_ms / step_ms, 6)
        trace = xp.empty((samples + 1, self.count), context.dtype)

        def sent(values: Any, dtype: Any) -> Any:
            return xp.asarray(np.array(values, dtype, order="C"))

        with context.as_default():
            self._kernel(
                self.count,
                trace,
                self.V,
                self.states,
                self.parameters,
                # Whole steps are integers, since single precision cannot count a long run's.
                sent(np.floor(starts), np.int64),
                sent(starts % 1, context.dtype),
                sent((starts + length <= self.steps).sum(axis=1), np.int64),
                sent(np.broadcast_to(pulses.amplitude_A_per_F, self.count), context.dtype),
                float(length),
                float(step_ms),
                self.steps,
                samples,
                every,
            )
        self.steps += samples * every
        return context.to_host(trace)

    def _columns(self, values: Any) -> Any:
        column = np.array(values, self._context.dtype).reshape(-1, 1)
        return self._context.xp.asarray(np.repeat(column, self.count, axis=1))


@functools.lru_cache(maxsize=8)
def _kernel(cell: Cell, dtype: Any) -> hpcsim.Kernel:
    step, epsilon = cell.step, np.finfo(dtype).eps
    rows, varying = tuple(range(len(cell.names))), tuple(range(len(cell.defaults)))

    @hpcsim.range_kernel(approximate=True)
    def single_cells(
        i: int,
        trace: Any,
        potentials: Any,
        stored: Any,
        constants: Any,
        wholes: Any,
        fractions: Any,
        passed: Any,
        amplitudes: Any,
        length: float,
        dt: float,
        first: int,
        samples: int,
        every: int,
    ) -> None:
        V, pulse, amplitude = potentials[i], passed[i], amplitudes[i]
        states = tuple(stored[row, i] for row in rows)
        parameters = tuple(constants[row, i] for row in varying)
        trace[0, i] = V
        for sample in range(samples):
            for within in range(every):
                clock = first + sample * every + within
                since = (clock - wholes[i, pulse]) - fractions[i, pulse]
                covered = max(0, min(since + 1, length) - max(since, 0))
                pulse += since + 1 >= length
                share = dither(clock, epsilon)
                rate, states = step(V, states, amplitude * covered, dt, share, parameters)
                V = V + (V * share + dt * rate)
            trace[sample + 1, i] = V
        potentials[i] = V
        for row in rows:
            stored[row, i] = states[row]

    return single_cells
