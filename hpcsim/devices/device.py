"""What the layers above may ask of a device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

Array = Any
"""An array of `Device.xp`: NumPy's on a CPU, CuPy's on a GPU."""

HostArray = npt.NDArray[Any]

Stream = Literal["main", "side", "interior"]
"""Work on the side stream goes before any other."""

Transform = Literal["rfftn", "irfftn", "fftn", "ifftn"]

Function = Callable[[bytes, int, int], None]
"""Compiled code. It takes its packed arguments, and the units and threads of its `Tiling`."""


@dataclass(frozen=True)
class Target:
    """What generated code may assume of a device."""

    kind: Literal["cpu", "gpu"]
    vector_bytes: int = 16
    avx512: bool = False


class Stopwatch(ABC):
    @abstractmethod
    def mark(self, label: int) -> None:
        """Note the time at which the current stream gets here."""

    @abstractmethod
    def read(self) -> list[tuple[int, int]]:
        """Take the labels and times since the last reading, by `time.perf_counter_ns`."""


class Device(ABC):
    """One rank's processor and its memory."""

    target: Target
    name: str
    identity: str
    """Equal for the ranks of one host that draw on the same memory."""
    xp: Any
    asynchronous: bool
    """Whether a launch returns before its work is done."""
    bandwidth: float
    """About the most bytes a second that it can move to and from its memory."""
    working_bytes: int
    """A good size for one temporary array."""
    cache_way_bytes = 0
    """Addresses that differ by a multiple of this fall in one cache set. 0 if sets are hashed."""
    most_lanes: int
    """So many lanes keep it busy."""
    processors: int
    """Threads of a CPU, or multiprocessors of a GPU."""
    stands_for: str | None = None
    """The kind of device in whose place it sets a case up."""
    hollow = False
    """It runs no kernel, and its grids' fields take no memory."""

    @property
    def arranged_for(self) -> str:
        """The kind of device that layouts and matrices are to suit."""
        return self.stands_for or self.target.kind

    @property
    def launch_bytes(self) -> int:
        """A launch takes about as long as to move so many. It is the same for all of one kind, so
        that a choice which changes results may follow it."""
        return 8_000_000 if self.arranged_for == "gpu" else 100_000

    @property
    @abstractmethod
    def conditions(self) -> str:
        """In words, what a timing depends on: the hardware, its driver and compiler, threads."""

    def precompile(self, sources: Iterable[str], threads: int) -> None:  # noqa: B027
        """Fill the cache for `load`, if the compiler can work on several sources at once."""

    def zeros(self, shape: Sequence[int], dtype: str) -> Array:
        """For the framework's own arrays of a field's size, which a hollow device does without."""
        return self.xp.zeros(shape, dtype)

    def reachable(self, count: int, dtype: npt.DTypeLike) -> HostArray:
        """Host memory that this device's team kernels can read where it lies."""
        return np.empty(count, dtype)

    @abstractmethod
    def load(self, source: str) -> Function:
        """Compile generated source, through the cache."""

    @abstractmethod
    def address(self, array: Array) -> int:
        """Where an array's first item lies."""

    @abstractmethod
    def free_bytes(self) -> int:
        """Memory that arrays can still take."""

    @abstractmethod
    def to_host(self, array: Array) -> HostArray:
        """A contiguous NumPy copy, once all launched work is done."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for all launched work."""

    @abstractmethod
    def when_done(self, word: Array, check: Callable[[], None]) -> None:
        """Call `check` if the work so far sets this int64, before the host looks at its results."""

    @abstractmethod
    def stopwatch(self) -> Stopwatch: ...

    @abstractmethod
    def staging(self, array: Array) -> HostArray:
        """Host memory through which MPI reaches `array`."""

    @abstractmethod
    def stage_out(self, array: Array, staging: HostArray) -> None:
        """Start copying `array` to its staging memory."""

    @abstractmethod
    def stage_in(self, array: Array, staging: HostArray) -> None:
        """Start copying staging memory to its `array`."""

    @abstractmethod
    def fork(self, name: Stream) -> None:
        """Make this stream wait for the main one's work so far."""

    @abstractmethod
    def stream(self, name: Stream) -> AbstractContextManager[Any]:
        """Within, it is the current one."""

    @abstractmethod
    def wait_for_side_stream(self) -> None:
        """Block the host until the side stream is idle."""

    @abstractmethod
    def join(self, name: Stream) -> None:
        """Make the main stream wait for this one's work so far."""

    @abstractmethod
    def fft(
        self, name: Transform, a: Array, lengths: tuple[int, ...], axes: tuple[int, ...]
    ) -> Array:
        """NumPy's function of this name, as a new array. `a` is not empty."""

    @abstractmethod
    def matmul(self, a: Array, b: Array, out: Array, rough: bool) -> None:
        """Of float32 matrices that are not empty."""

    @abstractmethod
    def top_k(self, values: Array, largest: Array, columns: Array) -> None:
        """Fill the last two, which are contiguous, not empty, and no wider than `values`."""

    def lane(self) -> "Device":
        """The same hardware, for work that neither waits for this one's nor holds it up."""
        return self

    @abstractmethod
    def lanes(self, threads: Sequence[int]) -> list["Device"]:
        """A lane for each count of threads. Later calls give the same streams again."""

    def in_use(self) -> AbstractContextManager[Any]:
        """Within, this thread's launches and array operations go to this device or lane."""
        return nullcontext()

    def capture(self, launches: Callable[[], None]) -> Callable[[], None]:
        """Record what `launches` launches, without running it. Asynchronous devices only."""
        raise TypeError(f"{self.name} runs each launch at once")
