"""The CPU: NumPy arrays, and vector code on OpenMP threads. Every launch runs at once."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from hpcsim.devices import cpu_top_k, limits, llvm, openmp
from hpcsim.devices.device import Array, Device, Function, HostArray, Stopwatch, Stream, Transform

_CORE_BYTES_PER_SECOND = 30e9


class _Stopwatch(Stopwatch):
    def __init__(self) -> None:
        self._marks: list[tuple[int, int]] = []

    def mark(self, label: int) -> None:
        self._marks.append((label, time.perf_counter_ns()))

    def read(self) -> list[tuple[int, int]]:
        marks, self._marks = self._marks, []
        return marks


class Cpu(Device):
    xp = np
    asynchronous = False
    identity = "host"
    working_bytes = 8 << 20
    cache_way_bytes = 128 << 10

    def __init__(self, threads: int) -> None:
        self.threads, self.bandwidth = threads, threads * _CORE_BYTES_PER_SECOND
        self.most_lanes = self.processors = threads
        self.target = llvm.host_target()
        self.name = f"{llvm.processor()}, {8 * self.target.vector_bytes}-bit vectors"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Cpu) and (self.threads, self.target) == (
            other.threads,
            other.target,
        )

    def __hash__(self) -> int:
        return self.threads

    @property
    def conditions(self) -> str:
        return f"{self.name}, {self.threads} thread{'s' * (self.threads > 1)}, {llvm.COMPILER}"

    def load(self, source: str) -> Function:
        run = openmp.on_team(source, self.threads)
        return lambda arguments, _, threads: run(arguments, threads != 1)

    def address(self, array: Array) -> int:
        return array.__array_interface__["data"][0]

    def free_bytes(self) -> int:
        return limits.free_memory()

    def to_host(self, array: Array) -> HostArray:
        return np.array(array, order="C")

    def synchronize(self) -> None:
        pass

    def when_done(self, word: Array, check: Callable[[], None]) -> None:
        if word[0]:
            check()

    def stopwatch(self) -> Stopwatch:
        return _Stopwatch()

    def staging(self, array: Array) -> HostArray:
        return array

    def stage_out(self, array: Array, staging: HostArray) -> None:
        pass

    def stage_in(self, array: Array, staging: HostArray) -> None:
        pass

    def fork(self, name: Stream) -> None:
        pass

    def stream(self, name: Stream) -> AbstractContextManager[Any]:
        return nullcontext()

    def wait_for_side_stream(self) -> None:
        pass

    def join(self, name: Stream) -> None:
        pass

    def fft(
        self, name: Transform, a: Array, lengths: tuple[int, ...], axes: tuple[int, ...]
    ) -> Array:
        import scipy.fft

        return getattr(scipy.fft, name)(a, lengths, axes, workers=self.threads)

    def matmul(self, a: Array, b: Array, out: Array, rough: bool) -> None:
        np.matmul(a, b, out=out)

    def top_k(self, values: Array, largest: Array, columns: Array) -> None:
        cpu_top_k.top_k(values, largest, columns)

    def lanes(self, threads: Sequence[int]) -> list[Device]:
        return [Cpu(own) for own in threads]
