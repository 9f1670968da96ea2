"""Recorded steps: a list of launches, swaps and counts that can be repeated."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from hpcsim.errors import InputError
from hpcsim.parallel.field import Field, Swap
from hpcsim.parallel.recording import Operation, collect, issue, refuse_while_recording
from hpcsim.steps.launch import Launch
from hpcsim.steps.values import Advance, Counter

# A graph holds about this many launches, so that the host has little to do and the GPU never waits.
_GRAPH_LAUNCHES = 100
_MOST_GRAPH_LAUNCHES = 20_000


@dataclass(frozen=True)
class Every:
    counter: Counter
    period: int
    operations: list[Operation]

    def run(self) -> None:
        if self.counter.count % self.period == 0:
            for operation in self.operations:
                operation.run()


@contextmanager
def every(period: int, counter: Counter) -> Iterator[None]:
    """The launches within happen only when `counter` is a multiple of `period`."""
    if period < 1:
        raise InputError(f"the period of hpcsim.every must be 1 or more, not {period}")
    with collect() as operations:
        yield
    issue(Every(counter, int(period), operations))


@dataclass(frozen=True)
class _Graph:
    """`repeats` repeats as one CUDA graph, which leaves all buffers where it found them."""

    launch: Callable[[], None]
    repeats: int
    phase: tuple[object, ...]
    counts: list[int]
    """Each counter's value at the capture."""
    gains: list[int]


class Step:
    """Made by `record`."""

    def __init__(self, operations: list[Operation]) -> None:
        self.operations = operations
        flat = list(_flatten(operations))
        self.launches = [each for each in flat if isinstance(each, Launch)]
        self._swaps = [each for each in flat if isinstance(each, Swap)]
        self._periodic = [each for each in flat if isinstance(each, Every)]
        self._counters = [each.counter for each in flat if isinstance(each, Advance)]
        values = [value for launch in self.launches for value in launch.values]
        values += [field for each in self._swaps for field in (each.first, each.second)]
        self._fields = list(dict.fromkeys(v for v in values if isinstance(v, Field)))
        self._add_counters(value for value in values if isinstance(value, Counter))
        self._alarms: list[object] | None = None
        self._graph: _Graph | None = None

    def repeat(self, count: int = 1) -> None:
        """Run the step `count` times. On a GPU this returns before the work is done."""
        if count < 0 or count != int(count):
            raise InputError(f"a step is repeated a whole number of times, not {count}")
        refuse_while_recording("repeating a step")
        self._repeat(int(count))

    def __call__(self, count: int = 1) -> None:
        self.repeat(count)

    def prepare(self) -> None:
        """Compile, and capture the CUDA graph, ahead of the first `repeat`."""
        unchanged = self._alarms == [field.alarm for field in self._fields]
        if unchanged and all(launch.is_current() for launch in self.launches):
            return
        for each in self._swaps * len(self._swaps):
            each.share_alarm()
        self._alarms = None  # So that a step which is refused below is refused again.
        self._add_counters(field.alarm.clock for field in self._fields if field.alarm)
        for launch in self.launches:
            launch.prepare()
        self._graph = self._capture()
        self._alarms = [field.alarm for field in self._fields]

    def _add_counters(self, counters: Iterable[Counter]) -> None:
        self._counters = list(dict.fromkeys([*self._counters, *counters]))

    def _run_once(self) -> None:
        for operation in self.operations:
            operation.run()

    def _repeat(self, count: int) -> None:
        self.prepare()
        waited = 0
        while count:
            graph = self._graph
            if graph and count >= graph.repeats:
                if graph.phase == self._phase():
                    self._replay(graph, count // graph.repeats)
                    count %= graph.repeats
                    continue
                if waited == graph.repeats:  # Something outside the step has moved its buffers.
                    self._graph, waited = self._capture(), 0
                    continue
                waited += 1
            self._run_once()
            count -= 1

    def _phase(self) -> tuple[object, ...]:
        """All that decides which launches the next repeat makes, and on which buffers."""
        periods = (each.counter.count % each.period for each in self._periodic)
        return *(field.storage for field in self._fields), *periods

    def _capture(self) -> _Graph | None:
        """None where the host must take part: on a CPU, between ranks, and in an exchange."""
        if any(launch.ghost_reads for launch in self.launches):
            return None
        contexts = [launch.context for launch in self.launches]
        if not contexts or any(c.size > 1 or not c.device.asynchronous for c in contexts):
            return None
        device, phase = contexts[0].device, self._phase()
        storages = [field.storage for field in self._fields]
        counts = [counter.count for counter in self._counters]

        def rewind() -> None:
            for field, storage in zip(self._fields, storages):
                field.storage = storage
            for counter, count in zip(self._counters, counts):
                counter.count = count

        period, launched = self._period()
        gains = [counter.count - count for counter, count in zip(self._counters, counts)]
        rewind()
        if not launched:
            return None
        # An even number, because sweeps alternate in direction.
        cycles = 2 * math.ceil(_GRAPH_LAUNCHES / (2 * launched))
        gains = [cycles * gain for gain in gains]

        def launches() -> None:
            for _ in range(cycles * period):
                self._run_once()
            for counter, gain in zip(self._counters, gains):
                counter.drift += gain

        for counter in self._counters:
            # CuPy compiles these now, and not during the capture or the first replay.
            counter.drift.fill(1)
            counter.drift += -1
        try:
            return _Graph(device.capture(launches), cycles * period, phase, counts, gains)
        finally:
            rewind()

    def _period(self) -> tuple[int, int]:
        """The repeats and launches until the phase comes round again; zeros if that is too far."""
        phase, launches = self._phase(), 0
        for repeats in range(1, _MOST_GRAPH_LAUNCHES):
            launches += _rehearse(self.operations)
            if launches > _MOST_GRAPH_LAUNCHES:
                break
            if self._phase() == phase:
                return repeats, launches
        return 0, 0

    def _replay(self, graph: _Graph, times: int) -> None:
        for counter, count in zip(self._counters, graph.counts):
            counter.drift.fill(counter.count - count)
        for _ in range(times):
            graph.launch()
        for counter, gain in zip(self._counters, graph.gains):
            counter.drift.fill(0)
            counter.count += times * gain
        for launch in self.launches:
            launch.translation.expect_faults()


def _flatten(operations: list[Operation]) -> Iterator[Operation]:
    for operation in operations:
        yield operation
        if isinstance(operation, Every):
            yield from _flatten(operation.operations)


def _rehearse(operations: list[Operation]) -> int:
    """Run the operations that the host alone does, and count the launches left out."""
    launches = 0
    for each in operations:
        if isinstance(each, Every):
            launches += _rehearse(each.operations) if each.counter.count % each.period == 0 else 0
        elif isinstance(each, Swap | Advance):
            each.run()
        else:
            launches += 1
    return launches


def record(function: Callable[[], object]) -> Step:
    """The kernel calls, swaps and counter advances that `function` makes. None of them runs now.

    `function` is called twice, to check that a second call would do the same as the first.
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
    return Step(operations)
