"""How long a rank's device waits for other ranks and, in a trace, when each launch ran."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple

from hpcsim.devices.device import Device, Stopwatch

# A trace keeps the first spans: this many of each rank, and no more than so many of all.
_MOST_SPANS, _MOST_SPANS_OF_ALL = 100_000, 2_000_000

# A mark costs a GPU a launch, so only some waits are timed. A prime falls on each of a step's
# exchanges in turn.
GPU_SAMPLING = 13

_IDLE, _READY, _FIRST_SPAN = 0, 1, 2
_NOTHING = nullcontext()


class Span(NamedTuple):
    name: str
    stream: str
    start_ns: int
    stop_ns: int


class Timeline:
    """Measures what is launched, or captured, while it is `running`."""

    def __init__(self, device: Device, traced: bool = False, ranks: int = 1) -> None:
        self._device, self.origin_ns = device, time.perf_counter_ns()
        self._room = min(_MOST_SPANS, _MOST_SPANS_OF_ALL // ranks) * traced
        self._stopwatch: Stopwatch | None = None
        self._running = self._timing = False
        self._labels: dict[tuple[str, str], int] = {}
        self._blocked_ns = self._sampled_ns = self._samples = self._turn = 0
        self.waits = 0
        """Exchanges and reductions so far. A replayed graph adds those that it holds."""
        self.spans: list[Span] = []

    @contextmanager
    def running(self) -> Iterator[None]:
        """Ends by waiting for the device, to take in its marks."""
        self._running = True
        try:
            yield
            self._collect()
        finally:
            self._running = False

    def prepare(self, waits: bool) -> None:
        """Before a capture. `waits` says whether any other rank is involved."""
        if self._running and (waits or self._room) and not self._stopwatch:
            self._stopwatch = self._device.stopwatch()

    def _mark(self, label: int) -> None:
        self.prepare(waits=True)
        assert self._stopwatch
        self._stopwatch.mark(label)

    def expect_wait(self) -> None:
        """`idle` and `ready` follow. The wait is the time from the one to the other, if any."""
        self.waits += self._running
        self._timing = self._running and self._turn == 0
        self._turn = (self._turn + 1) % (GPU_SAMPLING if self._device.asynchronous else 1)

    def idle(self) -> None:
        """The current stream has nothing more that it can compute."""
        if self._timing:
            self._mark(_IDLE)

    def ready(self) -> None:
        """What the rank waited for has reached the current stream."""
        if self._timing:
            self._mark(_READY)

    @contextmanager
    def waiting(self, name: str) -> Iterator[None]:
        """Within, the device has nothing to compute, and the host waits for other ranks."""
        start = time.perf_counter_ns()
        with self.span(name):
            yield
        self._blocked_ns += (time.perf_counter_ns() - start) * self._running

    def span(self, name: str, stream: str = "main") -> AbstractContextManager[None]:
        return (
            self._span(name, stream) if self._running and len(self.spans) < self._room else _NOTHING
        )

    @contextmanager
    def _span(self, name: str, stream: str) -> Iterator[None]:
        stream = stream if self._device.asynchronous else "main"
        label = self._labels.setdefault((name, stream), _FIRST_SPAN + 2 * len(self._labels))
        self._mark(label)
        yield
        self._mark(label + 1)

    def _collect(self) -> None:
        if not self._stopwatch:
            return
        times = defaultdict(list)
        for label, at in self._stopwatch.read():
            times[label].append(at)
        waits = [max(0, ready - idle) for idle, ready in zip(times[_IDLE], times[_READY])]
        self._sampled_ns += sum(waits)
        self._samples += len(waits)
        if len(self.spans) < self._room:
            for (name, stream), label in self._labels.items():
                self.spans += (
                    Span(name, stream, *ns) for ns in zip(times[label], times[label + 1])
                )
            self.spans = sorted(self.spans, key=lambda span: span.start_ns)[: self._room]

    @property
    def waited_seconds(self) -> float:
        scale = self.waits / max(1, self._samples) if self._device.asynchronous else 1
        return 1e-9 * (self._sampled_ns * scale + self._blocked_ns)
