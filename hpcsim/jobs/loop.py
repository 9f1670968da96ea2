"""Advance a simulation to its end, in stretches that keep the ranks in step and the user told."""

import math
import time
from collections.abc import Callable

from hpcsim.errors import Error, NotFiniteError
from hpcsim.jobs.job import Estimate, Simulation
from hpcsim.parallel.context import Context
from hpcsim.steps.watch import Breakdown, Watch

_STRETCH_SECONDS = 0.5
_FIRST_STRETCH_UPDATES = 10**7


class Loop:
    """Making it compiles the simulation's steps, with its state watched."""

    def __init__(self, simulation: Simulation, estimate: Estimate, context: Context) -> None:
        self.simulation, self.estimate, self.context = simulation, estimate, context
        reals = {name: field for name, field in simulation.state.items() if field.dtype.kind == "f"}
        self._watches = {name: Watch(field, simulation.clock) for name, field in reals.items()}
        for step in simulation.steps:
            step.prepare()
        context.synchronize()

    def solve(self, report: Callable[[int], None]) -> None:
        """Returns when every rank's device is idle."""
        clock, total = self.simulation.clock, self.estimate.steps
        stretch = min(_FIRST_STRETCH_UPDATES // math.prod(self.estimate.shape), 1000)
        while (done := clock.value) < total:
            stretch = min(max(stretch, 1), total - done)
            start = time.perf_counter()
            self.simulation.advance(stretch)
            if clock.value != done + stretch:
                raise Error(
                    f"advance({stretch}) must advance the job's clock by {stretch}, "
                    f"not by {clock.value - done}"
                )
            self.context.device.synchronize()
            found = [
                (each, name) for name, watch in self._watches.items() if (each := watch.breakdown())
            ]
            ranks = self.context.allgather((time.perf_counter() - start, found))
            if broken := [each for _, found in ranks for each in found]:
                raise self._explain(*min(broken))
            report(clock.value)
            stretch = int(
                stretch * min(64, _STRETCH_SECONDS / max(seconds for seconds, _ in ranks))
            )

    def _explain(self, breakdown: Breakdown, name: str) -> NotFiniteError:
        simulation = self.simulation
        field = simulation.state[name]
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
