"""Count the calls that a job's `advance` makes."""

import math
import time
from collections import Counter, defaultdict
from typing import Any

from hpcsim.errors import InputError
from hpcsim.jobs.loop import next_stretch
from hpcsim.jobs.simulation import Simulation
from hpcsim.parallel.recording import READ, diverting
from hpcsim.steps.launch import Launch
from hpcsim.steps.step import Step
from hpcsim.steps.values import Advance, Every

# It ends once it has seen so many calls, or taken so long. The rest is taken as alike.
_ENOUGH_CALLS, _MOST_SECONDS = 20_000, 2
_MOST_CALLS = 200_000


class FollowsResults(InputError):
    """`advance` has asked for a result, and nothing was launched."""


class Rehearsal:
    """Collective. Unless it is `live`, nothing is launched.

    It moves the simulation's counters on, so that one cannot be run afterwards.
    """

    def __init__(self, simulation: Simulation, steps: int, live: bool) -> None:
        self.calls: dict[Step, Counter[int]] = defaultdict(Counter)
        """For each step, how often `repeat` is given each count. A plain call is a step of one."""
        self._plain: dict[tuple[int, str], Step] = {}
        self.live, self._seen = live, 0
        periods = [each.period for each in simulation.series]
        most = min(periods + [simulation.finished_every] * bool(simulation.finished) or [steps])
        advance = simulation.worst_case or simulation.advance
        self.steps, stretch, start = 0, 1 if live else 16, time.perf_counter()
        while self.steps < steps:
            stretch = min(stretch, steps - self.steps, most - self.steps % most)
            with diverting(self._run if live else self._hold):
                advance(stretch)
            # The first one may have compiled.
            start += (time.perf_counter() - start) * (live and not self.steps)
            self.steps += stretch
            own = max(self._seen / _ENOUGH_CALLS, (time.perf_counter() - start) / _MOST_SECONDS)
            if (used := max(simulation.clock.context.allgather(own))) > 1:
                break
            room = math.ceil(self.steps / max(used, 1e-9))
            stretch = min(stretch * 4 if live else next_stretch(stretch), room)

    def _count(self, what: object, count: int) -> None:
        self._seen += isinstance(what, Step | Launch)
        if self._seen > _MOST_CALLS:
            raise InputError("how often it repeats a step depends on results, which need a run")
        if isinstance(what, Step) and count:
            self.calls[what][count] += 1
        elif isinstance(what, Launch):
            key = id(what.kernel), str(what.counts() if not what.stencil else id(what.over))
            self.calls[self._plain.get(key) or self._plain.setdefault(key, Step([what]))][0] += 1
        elif isinstance(what, Every) and what.is_due():
            for each in what.operations:
                self._count(each, 1)

    def _hold(self, what: object, count: int) -> None:
        if what is READ:
            raise FollowsResults(
                "its `advance` reads results, so its work can be counted only by running it, and "
                "it is too large for that: predict a smaller case, time it with `hpcsim scale`, or "
                "give its Simulation a `worst_case`"
            )
        self._count(what, count)
        within = isinstance(what, Step) or (isinstance(what, Every) and what.is_due())
        for each in what.operations if within else [what]:  # type: ignore[attr-defined]
            if isinstance(each, Advance):
                each.counter.count += count * each.by

    def _run(self, what: Any, count: int) -> None:
        self._count(what, count)
        with diverting(None):
            if isinstance(what, Step):
                what.repeat(count)
            elif what is not READ:
                what.run()
