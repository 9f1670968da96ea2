"""The potential and the beats at named points, interpolated from the nodes around them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.measures.beats import ACTIVATED, REPOLARISED, Beats
from hpcsim_cardiac.tissue.problem import Problem


@dataclass(frozen=True)
class Readings:
    times_ms: Any
    traces_mV: dict[str, Any]
    activations_ms: dict[str, list[float]]
    repolarisations_ms: dict[str, list[float | None]]
    """One for each activation: None for a beat that the next one, or the run's end, cut short."""
    final_states: dict[str, dict[str, float]]
    spread_mV: Any
    """The traces of further nodes, all over the tissue."""

    @property
    def apds_ms(self) -> dict[str, list[float | None]]:
        return {
            name: [end and end - start for start, end in zip(self.activations_ms[name], ends)]
            for name, ends in self.repolarisations_ms.items()
        }


class Probes:
    def __init__(
        self,
        problem: Problem,
        V: hpcsim.Field,
        states: hpcsim.Field,
        beats: Beats,
        spread: Any,
        clock: hpcsim.Counter,
    ) -> None:
        self._problem = problem
        nodes = list(dict.fromkeys(node for around in problem.probes.values() for node in around))
        self._rows = {node: row for row, node in enumerate(nodes)}
        timing = problem.samples, clock, problem.sample_steps
        self._potentials = hpcsim.Sampler(V, [*nodes, *spread], *timing)
        self._beats = hpcsim.Sampler(beats.latest, nodes, *timing)
        self._final = [
            hpcsim.Sampler(field, nodes) for field in (V, beats.kept, beats.latest, states)
        ]

    def sample(self) -> None:
        self._potentials.take()
        if self._rows:
            self._beats.take()

    def read(self, steps: int) -> Readings | None:
        """Collective, after so many steps. None but on rank 0."""
        for sampler in self._final:
            sampler.take()
        gathered: list[Any] = [s.gather() for s in (self._potentials, self._beats, *self._final)]
        V, latest, final_V, kept, final_latest, states = gathered
        if V is None:
            return None
        problem = self._problem
        taken = steps // problem.sample_steps + 1
        V, latest = V[:, :taken], np.hstack([latest[:, :taken], final_latest])
        cells = [problem.cells[problem.probed_models[node]] for node in self._rows]
        starts, ends = (
            [
                _times(np.r_[own[0, column::2], seen[:, component]])
                for own, seen in zip(kept, latest)
            ]
            for column, component in enumerate((ACTIVATED, REPOLARISED))
        )
        finals = np.hstack([final_V, states[:, 0]])
        times = np.arange(taken if self._rows else 0) * problem.sample_steps * problem.step_ms
        readings = Readings(times.round(9), {}, {}, {}, {}, V[len(self._rows) :])
        for name, around in problem.probes.items():
            rows, weights = [self._rows[node] for node in around], list(around.values())
            readings.traces_mV[name] = _blend(V[rows], weights).astype(V.dtype)
            begun, ended = (
                shared_times([of[row] for row in rows], weights) for of in (starts, ends)
            )
            readings.activations_ms[name] = begun
            readings.repolarisations_ms[name] = _paired(begun, ended)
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


def _times(noted: Any) -> list[float]:
    return np.unique(noted[noted >= 0]).tolist()


def _paired(starts: Sequence[float], ends: Sequence[float]) -> list[float | None]:
    """For each start, the end that comes before the next start."""
    following = np.append(ends, np.inf)[np.searchsorted(ends, starts)].tolist()
    return [end if end < limit else None for end, limit in zip(following, [*starts[1:], np.inf])]


def shared_times(nodes: Sequence[Sequence[float]], weights: Sequence[float]) -> list[float]:
    """The beats that reached every node around a probe, each at its interpolated time."""
    if not all(nodes):
        return []
    leading = np.array(nodes[int(np.argmax(weights))])
    matched = [_nearest(np.array(times), leading) for times in nodes]
    shared = np.all([_nearest(leading, times) == leading for times in matched], axis=0)
    return _blend(matched, weights)[shared].tolist()


def _nearest(among: Any, times: Any) -> Any:
    return among[np.searchsorted((among[1:] + among[:-1]) / 2, times)]
