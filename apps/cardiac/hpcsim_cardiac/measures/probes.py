"""The potential and the activations at named points, interpolated from the nodes around them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.tissue.problem import Problem


@dataclass(frozen=True)
class Readings:
    times_ms: Any
    traces_mV: dict[str, Any]
    activations_ms: dict[str, list[float]]
    final_states: dict[str, dict[str, float]]


class Probes:
    def __init__(
        self,
        problem: Problem,
        V: hpcsim.Field,
        states: hpcsim.Field,
        first_activation: hpcsim.Field,
        last_activation: hpcsim.Field,
        clock: hpcsim.Counter,
    ) -> None:
        self._problem = problem
        nodes = list(dict.fromkeys(node for around in problem.probes.values() for node in around))
        self._rows = {node: row for row, node in enumerate(nodes)}
        timing = problem.samples, clock, problem.sample_steps
        self._running = [hpcsim.Sampler(field, nodes, *timing) for field in (V, last_activation)]
        self._final = [
            hpcsim.Sampler(field, nodes) for field in (V, first_activation, last_activation, states)
        ]

    def sample(self) -> None:
        if self._rows:
            for sampler in self._running:
                sampler.take()

    def read(self, threshold_mV: float) -> Readings | None:
        """Collective. None but on rank 0."""
        for sampler in self._final:
            sampler.take()
        gathered: list[Any] = [sampler.gather() for sampler in (*self._running, *self._final)]
        V, crossings, final_V, first_crossing, final_crossing, states = gathered
        if V is None:
            return None
        problem = self._problem
        cells = [problem.cells[problem.probed_models[node]] for node in self._rows]
        beats = [
            activations(potential, first, crossed, (cell.rest_mV + threshold_mV) / 2)
            for cell, potential, (first,), crossed in zip(
                cells,
                np.hstack([V, final_V]),
                first_crossing,
                np.hstack([crossings, final_crossing]),
            )
        ]
        finals = np.hstack([final_V, states[:, 0]])
        times = (
            np.arange(problem.samples if self._rows else 0) * problem.sample_steps * problem.step_ms
        )
        readings = Readings(times.round(9), {}, {}, {})
        for name, around in problem.probes.items():
            rows, weights = [self._rows[node] for node in around], list(around.values())
            readings.traces_mV[name] = _blend(V[rows], weights).astype(V.dtype)
            readings.activations_ms[name] = shared_activations(
                [beats[row] for row in rows], weights
            )
            # Only the nodes of the nearest one's model have its states.
            cell = cells[rows[int(np.argmax(weights))]]
            alike = np.array([w * (cells[row] is cell) for row, w in zip(rows, weights)])
            final = _blend(finals[rows], alike / alike.sum())[: 1 + len(cell.names)]
            readings.final_states[name] = dict(
                zip(("V", *cell.names), np.add(final, (0, *cell.origins)))
            )
        return readings


def _blend(rows: Any, weights: Sequence[float]) -> Any:
    return sum(weight * row.astype(float) for weight, row in zip(weights, rows))


def activations(potential: Any, first: float, last_crossing: Any, rearm_mV: float) -> list[float]:
    """One time a beat. A crossing counts if the node has been below `rearm_mV` since the last.

    Otherwise the dome after a deep notch would count as a beat.
    """
    rests = np.cumsum(potential < rearm_mV)
    samples = np.flatnonzero(np.diff(last_crossing)) + 1
    rested = np.diff(rests[samples], prepend=-1) > 0
    # Two crossings may fall between two samples, so the first comes from the map.
    return [float(first), *last_crossing[samples[rested]][1:].tolist()] if samples.size else []


def shared_activations(nodes: Sequence[Sequence[float]], weights: Sequence[float]) -> list[float]:
    """The beats that reached every node around a probe, each at its interpolated time."""
    if not all(nodes):
        return []
    leading = np.array(nodes[int(np.argmax(weights))])
    matched = [_nearest(np.array(times), leading) for times in nodes]
    shared = np.all([_nearest(leading, times) == leading for times in matched], axis=0)
    return _blend(matched, weights)[shared].tolist()


def _nearest(among: Any, times: Any) -> Any:
    return among[np.searchsorted((among[1:] + among[:-1]) / 2, times)]
