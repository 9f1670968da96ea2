"""Recorded steps: a list of launches, swaps and counts that can be repeated."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from hpcsim.devices.device import Target
from hpcsim.errors import InputError
from hpcsim.kernels.schedule import Schedule
from hpcsim.parallel.context import Context
from hpcsim.parallel.field import Field, Swap
from hpcsim.parallel.recording import Operation, collect, diverted, issue, refuse_while_recording
from hpcsim.steps.chain import Chain
from hpcsim.steps.fusion import FusedPass, fuse, of_all_ranks
from hpcsim.steps.graph import HostState, talking
from hpcsim.steps.launch import Launch
from hpcsim.steps.replay import Replay, SingleReplay
from hpcsim.steps.values import Advance, Counter, Every


@contextmanager
def every(period: int, counter: Counter) -> Iterator[None]:
    """The launches within happen only when `counter` is a multiple of `period`."""
    if period < 1:
        raise InputError(f"the period of hpcsim.every must be 1 or more, not {period}")
    with collect() as operations:
        yield
    issue(Every(counter, int(period), operations))


class Step:
    """Made by `record`."""

    def __init__(
        self, operations: list[Operation], singly: bool = False, frozen: bool = False
    ) -> None:
        self._singly, self._frozen = singly, frozen
        self.rewrite(operations)

    def rewrite(self, operations: list[Operation]) -> None:
        """Take these operations, and prepare them afresh before the next repeat."""
        self.operations = operations
        flat = list(flatten(operations))
        self.launches = [each for each in flat if isinstance(each, Launch)]
        self._swaps = [each for each in flat if isinstance(each, Swap)]
        values = [value for launch in self.launches for value in launch.values]
        values += [field for each in self._swaps for field in (each.first, each.second)]
        self._fields = list(dict.fromkeys(v for v in values if isinstance(v, Field)))
        periodic = {(each.counter, each.period): each for each in flat if isinstance(each, Every)}
        self._state = HostState(self._fields, [], list(periodic.values()))
        self._add_counters(each.counter for each in flat if isinstance(each, Advance))
        self._add_counters(value for value in values if isinstance(value, Counter))
        self._alarms: list[object] | None = None
        self._distinct: list[Launch] = []
        self._fused: tuple[FusedPass, Replay] | None = None
        self._capturing: list[Context] = []
        self._fusing: list[Context] = []
        self._may_fuse, self._fusion_is_current = not self._singly, False

    def repeat(self, count: int = 1) -> None:
        """Run the step `count` times. On a GPU this returns before the work is done."""
        if count < 0 or count != int(count):
            raise InputError(f"a step is repeated a whole number of times, not {count}")
        refuse_while_recording("repeating a step")
        if taker := diverted.get():
            taker(self, int(count))
        else:
            self._repeat(int(count))

    def __call__(self, count: int = 1) -> None:
        self.repeat(count)

    def most_steps(self, target: Target | None = None) -> int:
        """How many repeats one pass over memory could make, on `target` or on its own device."""
        chain = None if self._singly else Chain.of(self.operations, target)
        return chain.most_steps() if chain else 1

    def schedule(self) -> Schedule | None:
        """Collective. The fused one in use, if there is one."""
        self.prepare()
        return self._fused[0].schedule if self._fused else None

    @property
    def replayed_at_once(self) -> int:
        """Once prepared: the repeats that one launch of a CUDA graph, or one pass, makes."""
        if self._fused:
            return self._fused[0].schedule.steps * self._fused[1].at_once
        return self._plain.at_once if self._alarms is not None else 1

    @property
    def fused_at_least(self) -> int:
        """Once prepared: passes make a multiple of so many repeats."""
        return self._fused[0].schedule.steps * self._fused[0].round_of_passes if self._fused else 1

    def prepare(self) -> None:
        """Compile, and capture the CUDA graph, ahead of the first `repeat`."""
        self._prepare_plain()
        self._prepare_fused()
        if isinstance(self._plain, SingleReplay):
            self._plain.capture_ahead()

    def _prepare_plain(self) -> None:
        unchanged = self._alarms == [field.alarm for field in self._fields]
        if unchanged and self._frozen:
            return
        unchanged = unchanged and all(launch.is_current() for launch in self._distinct)
        # A constant may have changed on one rank alone, but ranks capture together.
        if all(of_all_ranks(unchanged, self._capturing)):
            return
        for each in self._swaps * len(self._swaps):
            each.share_alarm()
        self._alarms = None  # So that a step which is refused below is refused again.
        self._add_counters(field.alarm.clock for field in self._fields if field.alarm)
        for launch in self.launches:
            launch.prepare()
        self._distinct = list({(id(e.kernel), e.translation): e for e in self.launches}.values())
        self._fused, self._fusion_is_current = None, False
        self._capturing = [each for each in talking(self.launches) if each.transport.capturable]
        self._fusing = talking([each for each in self.launches if each.stencil])
        replay = SingleReplay if self._singly else Replay
        self._plain = replay(self.operations, self.launches, self._state)
        self._alarms = [field.alarm for field in self._fields]

    def _prepare_fused(self) -> None:
        """Ranks whose steps cannot all be fused find that once, and need not agree again."""
        if not self._may_fuse or all(of_all_ranks(self._fusion_is_current, self._fusing)):
            return
        chain, self._fused = Chain.of(self.operations), None
        most = min(of_all_ranks(chain.most_steps() if chain else 1, self._fusing))
        if chain and most > 1 and (fused := fuse(chain, most, self._fusing)):
            state = replace(self._state, fields=[*self._fields, *fused.scratch])
            self._fused = fused, Replay([fused], [fused], state)
        self._may_fuse, self._fusion_is_current = most > 1 or not self._fusing, True

    def _add_counters(self, counters: Iterable[Counter]) -> None:
        self._state.counters = list(dict.fromkeys([*self._state.counters, *counters]))

    def _repeat(self, count: int) -> None:
        self._prepare_plain()
        if count > 1:
            self._prepare_fused()
        if self._fused and count > 1:
            fused, replay = self._fused
            passes, short, count = fused.division(count)
            replay.repeat(passes)
            if short:
                fused.run(short)
        self._plain.repeat(count)


def flatten(operations: list[Operation]) -> Iterator[Operation]:
    for operation in operations:
        yield operation
        if isinstance(operation, Every):
            yield from flatten(operation.operations)


def record(function: Callable[[], object], *, singly: bool = False, frozen: bool = False) -> Step:
    """The kernel calls, swaps and counter advances that `function` makes. None of them runs now.

    `function` is called twice, to check that a second call would do the same as the first.
    `singly` is for a long step that Python takes one at a time: a GPU replays each as a graph.
    A `frozen` one keeps the constants and schedules that it was prepared with, so it starts sooner.
    """
    with collect() as operations:
        function()
    with collect() as again:
        function()
    if operations != again:
        raise InputError(
            f"{getattr(function, '__name__', 'the function')} does something else when it is "
            "called again, so repeating its record would be wrong. Swap fields with "
            "hpcsim.swap(a, b), not with a, b = b, a; keep time in a hpcsim.Counter; and make "
            "arrays and reductions outside it"
        )
    if not operations:
        raise InputError("there is nothing to record: the function calls no kernel")
    return Step(operations, singly, frozen)
