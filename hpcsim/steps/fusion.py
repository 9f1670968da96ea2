"""Make several repeats of a step in one pass over memory, if it is one stencil and its swaps."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from hpcsim.kernels.pipeline import Pipeline
from hpcsim.kernels.plan import Plan, Sweep
from hpcsim.kernels.schedule import Schedule
from hpcsim.kernels.wavefront import Wavefront
from hpcsim.parallel.context import Context
from hpcsim.parallel.exchange import Exchange
from hpcsim.parallel.field import Field, Swap
from hpcsim.performance.scaling import splits_passes
from hpcsim.steps.chain import Chain
from hpcsim.steps.interrupts import deferring_interrupts
from hpcsim.steps.overlap import regions, run_sweep
from hpcsim.steps.passes import Pass
from hpcsim.steps.values import Advance

T = TypeVar("T")


class Division(NamedTuple):
    """How some repeats are made, in this order."""

    passes: int
    short: int
    """The steps of one shorter pass, which a CPU's code serves too."""
    plain: int


def divide(repeats: int, steps: int, on_gpu: bool, round_of_passes: int) -> Division:
    """On a GPU a plain repeat must come last, for the fields that a pass leaves out."""
    passes = max(0, repeats - on_gpu) // (steps * round_of_passes) * round_of_passes
    left = repeats - passes * steps
    return Division(passes, 0, left) if on_gpu or left < 2 else Division(passes, left, 0)


class FusedPass(Pass):
    """Collective."""

    def __init__(self, chain: Chain, schedule: Schedule) -> None:
        self.chain, self.schedule, self.context = chain, schedule, chain.launch.context
        self.ghost_reads = chain.ghost_reads(schedule.steps)
        self._written, self.round_of_passes = (
            chain.changing(),
            chain.round_of_passes(schedule.steps),
        )
        self.scratch: list[Field] = []
        """Its own fields, whose memory the step's fields take in every other pass."""
        self._name = f"{chain.program.name} x{schedule.steps}"
        self.context.timeline.prepare(self.communicates)
        if self.ghost_reads:
            Exchange.of(self.ghost_reads)

    def division(self, repeats: int) -> Division:
        on_gpu = self.context.device.asynchronous
        return divide(repeats, self.schedule.steps, on_gpu, self.round_of_passes)

    @abstractmethod
    def run(self, steps: int = 0) -> None:
        """A whole pass or, on a CPU, one of so many steps."""

    def expect_faults(self) -> None:
        self.chain.launch.expect_faults()

    def _arguments(self, swapping: bool, steps: int = 0) -> list[bytes]:
        """Go through the repeats on the host, and give what each launch would have been given."""
        arguments = []
        for each in self.chain.operations * (steps or self.schedule.steps):
            if each is self.chain.launch:
                arguments.append(self.chain.launch.arguments())
            elif swapping or isinstance(each, Advance):
                each.run()
        return arguments


def of_all_ranks(value: T, contexts: Sequence[Context]) -> list[T]:
    return [each for context in contexts for each in context.allgather(value)] or [value]


def fuse(chain: Chain, most: int, contexts: Sequence[Context]) -> FusedPass | None:
    """Collective in `contexts`. None where single steps are chosen, or where memory is short."""
    launch, device = chain.launch, chain.launch.context.device
    own = chain.particulars() if chain.ghost_reads(most) else None
    schedules, particulars = zip(*of_all_ranks((launch.schedule(most), own), contexts))
    if (schedule := schedules[0]).steps == 1 or any(each != own for each in particulars):
        return None
    if device.target.kind == "cpu":
        return CpuPass(chain, schedule)
    alone = [field for field, twin in chain.twins(schedule.steps) if twin is None]
    fits = 2 * sum(field.storage.array.nbytes for field in alone) <= device.free_bytes()
    return GpuPass(chain, schedule) if all(of_all_ranks(fits, contexts)) else None


class CpuPass(FusedPass):
    def __init__(self, chain: Chain, schedule: Schedule) -> None:
        super().__init__(chain, schedule)
        layout, walls = chain.layout, next(iter(chain.fields.values())).type.walls
        frame, box = layout.frame, layout.box
        ghosts = [
            [
                layout.splits[axis] and (walls[axis][side] == "ghost" or beyond)
                for side, beyond in enumerate((frame.low[axis] < 0, frame.high[axis] > stop))
            ]
            for axis, stop in enumerate(box.stop)
        ]
        periodic = [low == "periodic" for low, _ in walls]
        self._wavefront = Wavefront(
            chain.launch.translation, schedule, frame, box, chain.radii, periodic, ghosts
        )

    def run(self, steps: int = 0) -> None:
        run_sweep(self._name, Sweep([], [], []), b"", self._stale(), self.context)
        self._mark_ghosts()
        # Until its last round, the fields hold points of different steps.
        with deferring_interrupts(), self.context.timeline.span(self._name):
            self._wavefront.run(self._arguments(swapping=True, steps=steps))
        self.expect_faults()


class GpuPass(FusedPass):
    """Blocks read their neighbours' points at any time, so a pass stores to other memory."""

    def __init__(self, chain: Chain, schedule: Schedule) -> None:
        super().__init__(chain, schedule)
        self._swaps = [Swap(f, twin or f.blank()) for f, twin in chain.twins(schedule.steps)]
        self.scratch = [each.second for each in self._swaps if each.second not in self._written]
        self._written += self.scratch
        layout, context = chain.layout, self.context
        several = len(set(context.hosts)) > 1
        hidden = self.ghost_reads if context.overlap else []
        if hidden and not splits_passes(context.transport.name, several):
            hidden = []
        # A block takes as long for a few rows as for its whole tile.
        rows, _ = Pipeline(chain.program, schedule, chain.moves).core
        boxes = regions(layout, chain.program, hidden, rows)
        self._plan = Plan(chain.launch.translation, layout.frame, boxes, schedule, chain.moves)

    def rehearse(self) -> None:
        super().rehearse()
        self._arguments(swapping=False)
        self._swap()

    def _swap(self) -> None:
        for each in self._swaps:
            each.run()

    def run(self, steps: int = 0) -> None:
        stale, sweep = self._stale(), self._plan.next_sweep()
        self._swap()
        targets = self.chain.launch.arguments()
        self._swap()
        arguments = b"".join([*self._arguments(swapping=False), targets])
        run_sweep(self._name, sweep if stale else sweep.in_turn(), arguments, stale, self.context)
        self._mark_ghosts()
        self._swap()
        self.expect_faults()
