"""An NVIDIA GPU: CuPy arrays, streams and CUDA graphs. The main stream is CuPy's current one."""

import ctypes
import functools
import math
import re
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import cupy
import numpy as np

from hpcsim.devices import gpu_libraries, gpu_top_k
from hpcsim.devices.choice import DRIVER
from hpcsim.devices.device import (
    Array,
    Device,
    Function,
    HostArray,
    Stopwatch,
    Stream,
    Target,
    Transform,
)
from hpcsim.devices.gpu_stopwatch import GpuStopwatch
from hpcsim.devices.nvml import driver_version
from hpcsim.devices.nvrtc import compile_cuda
from hpcsim.errors import InputError

_USE_NODE_PRIORITY = 8
_MOST_DYNAMIC_SHARED_BYTES = 8

# Past 48 KiB, a kernel cannot declare its shared memory. Its source says what to launch it with.
_SHARED_BYTES = re.compile(r"^#define SHARED_BYTES (\d+)$", re.MULTILINE)

# Blocks of so many threads wait for each other, so no more may start than the GPU holds at once.
_ALL_RESIDENT = re.compile(r"^#define ALL_RESIDENT (\d+)$", re.MULTILINE)

# Lanes meet a new kernel together. Each would load a copy, and all but one unload theirs.
_loading = threading.Lock()

# By GPU, the streams of lanes that have ended.
_spare_streams: dict[int, list[Any]] = {}


class Gpu(Device):
    xp = cupy
    asynchronous = True
    target = Target("gpu")
    most_lanes = 3

    def __init__(self, number: int, own_stream: bool = False) -> None:
        self._device = cupy.cuda.Device(number)
        self._main = _lend_stream(self, number) if own_stream else nullcontext()
        properties = cupy.cuda.runtime.getDeviceProperties(number)
        self.name = properties["name"].decode()
        self.identity = self._device.pci_bus_id
        kilohertz, bits = (
            cupy.cuda.runtime.deviceGetAttribute(each, number)
            for each in (
                cupy.cuda.runtime.cudaDevAttrMemoryClockRate,
                cupy.cuda.runtime.cudaDevAttrGlobalMemoryBusWidth,
            )
        )
        self.bandwidth = 2e3 * kilohertz * bits / 8
        self.working_bytes = min(1 << 30, int(min(properties["totalGlobalMem"], _limit())) // 64)
        self.processors = properties["multiProcessorCount"]
        self._lanes: list[Device] = []
        self._forked = False
        # Neither waits for the default stream, nor makes the streams of an MPI library wait.
        self._streams = {
            "side": cupy.cuda.Stream(non_blocking=True, priority=-1),
            "interior": cupy.cuda.Stream(non_blocking=True),
        }
        self._event = cupy.cuda.Event(disable_timing=True)
        # A lane sleeps while it waits, and leaves its core to the others.
        self._done = cupy.cuda.Event(block=own_stream, disable_timing=True)
        self._checks: dict[Callable[[], None], Array] = {}
        self._words: HostArray = np.empty(0, np.int64)

    @property
    def conditions(self) -> str:
        cuda, (major, minor) = cupy.cuda.runtime.driverGetVersion(), cupy.cuda.nvrtc.getVersion()
        software = f"driver {driver_version()} for CUDA {cuda}, NVRTC {major}.{minor}"
        return f"{self.name}, {self.processors} multiprocessors, {software}"

    def precompile(self, sources: Iterable[str], threads: int) -> None:
        with ThreadPoolExecutor(threads) as pool:
            for source in sources:  # One that fails here fails again in `load`, which reports it.
                pool.submit(compile_cuda, source, self._device.compute_capability)

    def load(self, source: str) -> Function:
        with _loading:
            kernel = _load(source, self._device.id)
        shared = int(found[1]) if (found := _SHARED_BYTES.search(source)) else 0
        if shared > (
            most := self._device.attributes["MaxSharedMemoryPerBlockOptin"] if shared else 0
        ):
            raise InputError(
                f"the schedule needs {shared} bytes of shared memory, and {self.name} has {most}: "
                "take a smaller block, or fuse fewer steps"
            )
        if shared:
            cupy.cuda.driver.funcSetAttribute(kernel.ptr, _MOST_DYNAMIC_SHARED_BYTES, shared)
        together, most_units = _ALL_RESIDENT.search(source), 2**31
        if together:
            resident = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor
            most_units = self.processors * resident(kernel.ptr, int(together[1]), shared)

        def launch(arguments: bytes, units: int, threads: int) -> None:
            # CuPy passes a NumPy array of one item by value.
            packed = np.frombuffer(arguments, f"V{len(arguments)}")
            kernel((min(units, most_units),), (threads,), (packed,), shared, None, bool(together))

        return launch

    def reachable(self, count: int, dtype: Any) -> HostArray:
        # Not from the pool of pinned memory, which rounds up to a power of two.
        memory = cupy.cuda.PinnedMemory(max(1, count * np.dtype(dtype).itemsize))
        return np.frombuffer(cupy.cuda.PinnedMemoryPointer(memory, 0), dtype, count)

    def address(self, array: Array) -> int:
        return array.data.ptr

    def free_bytes(self) -> int:
        pool = cupy.get_default_memory_pool()
        return int(min(self._device.mem_info[0] + pool.free_bytes(), _limit() - pool.used_bytes()))

    def to_host(self, array: Array) -> HostArray:
        self.synchronize()
        return array.get()

    def synchronize(self) -> None:
        checks, self._checks = self._checks, {}
        if len(checks) > len(self._words):
            count = 2 * len(checks)
            self._words = np.frombuffer(cupy.cuda.alloc_pinned_memory(8 * count), np.int64, count)
        # Queued behind the work, since to fetch each afterwards would keep the GPU idle.
        for place, word in enumerate(checks.values()):
            self.stage_out(word, self._words[place:])
        cupy.cuda.get_current_stream().record(self._done).synchronize()
        for check, word in zip(checks, self._words.tolist()):
            if word:
                check()

    def when_done(self, word: Array, check: Callable[[], None]) -> None:
        self._checks[check] = word

    def stopwatch(self) -> Stopwatch:
        return GpuStopwatch(self)

    def staging(self, array: Array) -> HostArray:
        memory = cupy.cuda.alloc_pinned_memory(max(1, array.nbytes))
        return np.frombuffer(memory, array.dtype, array.size)

    def stage_out(self, array: Array, staging: HostArray) -> None:
        array.data.copy_to_host_async(staging.ctypes.data, array.nbytes)

    def stage_in(self, array: Array, staging: HostArray) -> None:
        array.data.copy_from_host_async(staging.ctypes.data, array.nbytes)

    def fork(self, name: Stream) -> None:
        self._forked = True
        if name != "main":
            self._streams[name].wait_event(cupy.cuda.get_current_stream().record(self._event))

    def stream(self, name: Stream) -> AbstractContextManager[Any]:
        return self._streams.get(name, nullcontext())

    def wait_for_side_stream(self) -> None:
        self._streams["side"].synchronize()

    def join(self, name: Stream) -> None:
        if name != "main":
            cupy.cuda.get_current_stream().wait_event(self._streams[name].record(self._event))

    def fft(
        self, name: Transform, a: Array, lengths: tuple[int, ...], axes: tuple[int, ...]
    ) -> Array:
        return gpu_libraries.fft(name, a, lengths, axes)

    def matmul(self, a: Array, b: Array, out: Array, rough: bool) -> None:
        gpu_libraries.matmul(a, b, out, rough)

    def top_k(self, values: Array, largest: Array, columns: Array) -> None:
        gpu_top_k.top_k(self, values, largest, columns)

    def lanes(self, threads: Sequence[int]) -> list[Device]:
        self._lanes += [self.lane() for _ in threads[len(self._lanes) :]]
        return self._lanes[: len(threads)]

    def lane(self) -> "Gpu":
        with self._device:
            return Gpu(self._device.id, own_stream=True)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._device.use()  # A new thread starts on the first GPU.
        with self._main:
            yield

    def capture(self, launches: Callable[[], None]) -> Callable[[], None]:
        # The default stream cannot be captured. Relaxed mode lets Python's collector free memory
        # meanwhile.
        self._forked = False
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture(cupy.cuda.runtime.streamCaptureModeRelaxed)
            try:
                launches()
            finally:
                graph = stream.end_capture()
        executable = _with_priorities(graph) if self._forked else graph.graphExec
        cupy.cuda.runtime.graphUpload(executable, cupy.cuda.get_current_stream().ptr)

        def replay(_owner: Any = graph) -> None:
            cupy.cuda.runtime.graphLaunch(executable, cupy.cuda.get_current_stream().ptr)

        if self._forked:
            weakref.finalize(replay, cupy.cuda.runtime.graphExecDestroy, executable).atexit = False
        return replay


def _lend_stream(lane: Gpu, number: int) -> Any:
    """CuPy's pool keeps a freed block for its own stream, so new ones would strand memory."""
    spare = _spare_streams.setdefault(number, [])
    try:
        stream = spare.pop()
    except IndexError:
        stream = None
    if stream is None or not stream.done:  # A failed trial of NCCL can block one for good.
        stream = cupy.cuda.Stream(non_blocking=True)
    weakref.finalize(lane, spare.append, stream).atexit = False
    return stream


def _limit() -> float:
    """The bytes that CUPY_GPU_MEMORY_LIMIT allows."""
    return cupy.get_default_memory_pool().get_limit() or math.inf


@functools.cache
def _load(source: str, number: int) -> Any:
    """Once for all lanes, since loading and unloading code stalls their streams."""
    module = cupy.cuda.function.Module()
    module.load(compile_cuda(source, cupy.cuda.Device(number).compute_capability))
    return module.get_function("kernel")


def _with_priorities(graph: Any) -> int:
    """CuPy's instance of a graph drops the streams' priorities, so the interior would go first."""
    executable = ctypes.c_void_p()
    status = ctypes.CDLL(DRIVER).cuGraphInstantiateWithFlags(
        ctypes.byref(executable), ctypes.c_void_p(graph.graph), ctypes.c_uint64(_USE_NODE_PRIORITY)
    )
    if status or not executable.value:
        raise cupy.cuda.driver.CUDADriverError(status)
    return executable.value


_gpu = functools.cache(Gpu)


def open_gpu(number: int) -> Gpu:
    """Contexts share it, as they share the kernels that are loaded on it and their checks."""
    cupy.cuda.Device(number).use()
    return _gpu(number)
