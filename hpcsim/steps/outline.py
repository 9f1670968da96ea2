"""What one repeat of a step launches and exchanges, worked out without running it."""

import copy
import math
from collections import Counter as Tally
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from hpcsim.devices.device import Device, Target
from hpcsim.kernels.form import Reach
from hpcsim.kernels.pipeline import pipeline_of
from hpcsim.kernels.schedule import Schedule, choose_schedule
from hpcsim.kernels.tiling import tile
from hpcsim.parallel.field import Field, Swap
from hpcsim.parallel.recording import Operation
from hpcsim.performance.gpu.cost import folds
from hpcsim.performance.profile import Profile
from hpcsim.performance.repeat import Repeat, Task
from hpcsim.performance.scaling import Coupling, Halo, splits_passes
from hpcsim.performance.workload import Workload
from hpcsim.steps.chain import Chain
from hpcsim.steps.entry import Entry, Shares
from hpcsim.steps.graph import graph_repeats
from hpcsim.steps.launch import Launch
from hpcsim.steps.step import Step
from hpcsim.steps.values import Advance, Counter, Every, Reduction
from hpcsim.steps.workload import in_turn

# The boundary of a fused pass makes a further wave of blocks. Measured at 512³ on an H100.
_SPLIT_SHARE = 0.2


class Outline:
    """`disturbed` says that other work writes the step's fields between its repeats.

    With a `device`, the choices that were tuned on it count.
    """

    def __init__(
        self, step: Step, target: Target, device: Device | None = None, disturbed: bool = False
    ) -> None:
        self.step, self._device = step, device
        self._gains: Tally[Counter] = Tally()
        for each in step.operations:
            if isinstance(each, Advance):
                self._gains[each.counter] += each.by
        self._period, self._chain = 1, Chain.of(step.operations, target)
        order = [
            Entry(each, each.workload(target), frequency) if isinstance(each, Launch) else each
            for each, frequency in self._unrolled(step.operations, {})
            if frequency
        ]
        self.entries = [each for each in order if isinstance(each, Entry)]
        workloads = [each.workload for each in self.entries]
        frequencies = [each.frequency for each in self.entries]
        for entry, workload in zip(self.entries, in_turn(workloads, frequencies)):
            entry.workload = workload
        self._swaps = any(isinstance(each, Swap) for each in order)
        fresh: dict[Field, Reach] = {}
        for _ in range(3):  # Until it is as in a long run.
            _follow_ghosts(order, {} if disturbed else fresh)

    def _unrolled(
        self, operations: Sequence[Operation], periods: Mapping[Counter, int]
    ) -> Iterator[tuple[Operation, float]]:
        """Each operation, with the share of the repeats in which it is due."""
        due = 1.0
        for counter, period in periods.items():
            # A counter that the step leaves alone is advanced between its repeats.
            stride = math.gcd(self._gains[counter] or 1, period)
            due *= stride / period * (counter.count % stride == 0)
        for each in operations:
            if isinstance(each, Every):
                self._period = math.lcm(self._period, each.period)
                period = math.lcm(periods.get(each.counter, 1), each.period)
                yield from self._unrolled(each.operations, {**periods, each.counter: period})
            else:
                yield each, due

    def repeat(
        self,
        profile: Profile,
        coupling: Coupling,
        shares: Shares | None = None,
        fused: bool = True,
    ) -> Repeat:
        """On the step's own layouts, or else on `shares` of them."""
        tasks = tuple(
            self._task(each, profile, coupling, shares or {}, fused) for each in self.entries
        )
        period = math.lcm(self._period, 1 + self._swaps)
        launched = math.ceil(period * sum(task.frequency for task in tasks))
        talks = any(task.halo or task.gathers for task in tasks)
        return Repeat(tasks, profile, coupling, graph_repeats(period, launched, talks))

    def _task(
        self, entry: Entry, profile: Profile, coupling: Coupling, shares: Shares, fused: bool
    ) -> Task:
        launch, workload = entry.launch, entry.shared(shares)
        most = self.most_steps(shares) if fused else 1
        schedule = self.schedule(entry, workload, profile, most)
        totals = [v for v, _, written in entry.arguments() if written and isinstance(v, Reduction)]
        gathers = sum(each.across_ranks for each in totals) * (coupling.ranks > 1)
        return Task(
            workload,
            schedule,
            most,
            entry.frequency,
            self._halo(entry, shares, schedule.steps, profile.target, coupling),
            folds=gathers + (_folds(workload, schedule, profile.target) if totals else 0),
            gathers=gathers + launch.gathers * (coupling.ranks > 1),
            origin=entry,
        )

    def schedule(self, entry: Entry, workload: Workload, profile: Profile, most: int) -> Schedule:
        """As a run on that machine would choose it."""
        wish = entry.launch.schedule_on(workload, profile, self._device, most)
        program, target = workload.program, profile.target
        schedule = choose_schedule(program, target, workload.frame, [workload.box], wish)
        if target.kind == "gpu" and entry.launch.kernel.schedule:
            pipeline_of(program, schedule, workload.moves)  # What cannot run is refused.
        return schedule

    def round_of_passes(self, steps: int) -> int:
        return self._chain.round_of_passes(steps) if self._chain else 1

    def most_steps(self, shares: Shares) -> int:
        return self._chain_on(shares).most_steps() if self._chain else 1

    def _chain_on(self, shares: Shares) -> Chain:
        assert self._chain
        chain = copy.copy(self._chain)
        chain.layout = shares.get(chain.layout, chain.layout)
        return chain

    def _halo(
        self, entry: Entry, shares: Shares, steps: int, target: Target, coupling: Coupling
    ) -> Halo | None:
        if steps == 1:
            return entry.halo(entry.stale, shares)
        chain = self._chain_on(shares)
        reads = [each for each in chain.ghost_reads(steps) if each[0] in chain.changing()]
        halo = entry.halo(reads, shares)
        # A CPU's pass begins when its ghosts have come.
        several = coupling.ranks > coupling.ranks_per_host
        split = target.kind == "gpu" and splits_passes(coupling.transport, several)
        return halo and replace(halo, interior=halo.interior * split, split_share=_SPLIT_SHARE)


def _follow_ghosts(order: Sequence[object], fresh: dict[Field, Reach]) -> None:
    """Through one repeat. A launch that is seldom due leaves the others as they would be."""
    nothing: Reach = frozenset()
    for each in order:
        if isinstance(each, Swap):
            first, second = fresh.get(each.first, nothing), fresh.get(each.second, nothing)
            fresh[each.first], fresh[each.second] = second, first
        elif isinstance(each, Entry):
            fields = [(v, r, written) for v, r, written in each.arguments() if isinstance(v, Field)]
            reads = [(field, reach) for field, reach, _ in fields if each.launch.reads_ghosts]
            each.stale = [(f, reach) for f, reach in reads if not reach <= fresh.get(f, nothing)]
            for field, reach, written in fields if each.frequency > 0.5 else ():
                fresh[field] = nothing if written else fresh.get(field, nothing) | reach


def _folds(workload: Workload, schedule: Schedule, target: Target) -> int:
    """Python launches these too. A CPU's cost has that in it."""
    if target.kind == "cpu":
        return 0
    return len(folds(tile(workload.program, schedule, target, workload.box, 0).units))
