"""Advance a simulation to its end, in stretches that keep the ranks in step and the user told."""

import math
import time
from collections.abc import Callable
from typing import Any

from hpcsim.errors import Error, NotFiniteError
from hpcsim.jobs.job import Estimate
from hpcsim.jobs.simulation import Simulation
from hpcsim.parallel.context import Context
from hpcsim.parallel.timeline import Timeline
from hpcsim.steps.watch import Breakdown, Watch

STRETCH_SECONDS = 0.5

Attend = Callable[[int, float, bool], float]
"""Called on every rank before, between and after the stretches, with the steps done, the seconds
that one takes (0 until that is known), and whether the run is over. It gives the most steps for the
next stretch."""


def _unattended(done: int, pace: float, over: bool) -> float:
    return math.inf


def watch(simulation: Simulation) -> dict[str, Watch]:
    """From now on, kernels test what they store in the real fields of its state."""
    reals = {name: each for name, each in simulation.fields.items() if each.dtype.kind == "f"}
    return {name: Watch(field, simulation.clock) for name, field in reals.items()}


def next_stretch(stretch: int) -> int:
    """The most steps that may follow so many, if they take no longer than `STRETCH_SECONDS`."""
    return max(64 * stretch, 1000)


class Loop:
    """Making it compiles the simulation's steps, with its state watched."""

    def __init__(
        self, simulation: Simulation, estimate: Estimate, context: Context, traced: bool = False
    ) -> None:
        self.simulation, self.estimate, self.context = simulation, estimate, context
        self._watches = watch(simulation)
        self._steps, self._seconds = 0, 0.0
        context.synchronize()
        context.timeline = Timeline(context.device, traced, context.size)
        with context.timeline.running():
            for step in simulation.steps:
                step.prepare()
        context.synchronize()

    def solve(self, report: Callable[[int], None], attend: Attend = _unattended) -> None:
        """Returns when every rank's device is idle."""
        clock, total = self.simulation.clock, self.estimate.steps
        stretch, pace, finished = 1, 0.0, self.simulation.finished
        every = self.simulation.finished_every
        while True:
            done = clock.value
            asked = finished is not None and done % every == 0
            over = done >= total or bool(
                finished and asked and any(self.context.allgather(bool(finished())))
            )
            most = attend(done, pace, over)
            if over:
                return
            if finished:
                most = min(most, every - done % every)
            if self.simulation.after_step:
                most = 1
            stretch = max(1, int(min(stretch, most, total - done)))
            if self.simulation.items:  # A pause would leave lanes idle, so they stop themselves.
                stretch = total - done
            pace = self._advance(stretch) / stretch
            report(clock.value)
            stretch = int(min(next_stretch(stretch), STRETCH_SECONDS / pace))

    def _advance(self, stretch: int) -> float:
        """Gives the seconds that the slowest rank took."""
        clock, start = self.simulation.clock, time.perf_counter()
        done = clock.value
        with self.context.timeline.running():
            self.simulation.advance(stretch)
            self.context.device.synchronize()
            self._steps += stretch
            self._seconds += time.perf_counter() - start
        if clock.value != done + stretch and not self.simulation.items:
            raise Error(
                f"advance({stretch}) must advance the job's clock by {stretch}, "
                f"not by {clock.value - done}"
            )
        found = [
            (each, name) for name, watch in self._watches.items() if (each := watch.breakdown())
        ]
        ranks = self.context.allgather((time.perf_counter() - start, found))
        if broken := [each for _, found in ranks for each in found]:
            raise self._explain(*min(broken))
        return max(seconds for seconds, _ in ranks)

    def balance(self) -> dict[str, Any]:
        """Collective. Where the ranks' time went, in the steps that this loop has taken."""
        context = self.context
        waited = min(context.timeline.waited_seconds, self._seconds)
        own = self._seconds - waited, waited, context.timeline.waits
        computing, waiting, waits = zip(*context.allgather(own))
        return {
            "steps": self._steps,
            "transport": context.transport.name if any(waits) else None,
            "overlap": context.overlap,
            "compute_seconds": sum(computing) / context.size,
            "exposed_communication_seconds": sum(waiting) / context.size,
            "imbalance": context.size * max(computing) / sum(computing) - 1
            if any(computing)
            else 0,
        }

    def _explain(self, breakdown: Breakdown, name: str) -> NotFiniteError:
        simulation = self.simulation
        field = simulation.fields[name]
        if name in simulation.component_names:
            name = simulation.component_names[name][breakdown.component]
        elif field.components:
            name = f"{name}[{breakdown.component}]"
        step = breakdown.clock + 1
        when = f"{step * simulation.time_step:.12g} {simulation.time_unit}".strip()
        return NotFiniteError(
            f"{name} became NaN or infinite at t = {when} "
            f"(step {step}), at {field.layout.describe(breakdown.index, simulation.length_unit)}: "
            "is the step too long, or a setting in the wrong unit?"
        )
