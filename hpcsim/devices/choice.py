"""Find out whether there is a GPU, and open a device."""

import ctypes
import functools
import threading
from contextlib import suppress

from hpcsim.devices.cache import place_cupy_cache
from hpcsim.devices.device import Device, Target

DRIVER = "libcuda.so.1"


@functools.cache
def wake_driver() -> None:
    """Start the driver, if there is one, while the caller starts MPI and imports CuPy."""
    with suppress(OSError):
        threading.Thread(target=ctypes.CDLL(DRIVER).cuInit, args=[0]).start()


@functools.cache
def count_gpus() -> tuple[int, str]:
    """The number of GPUs that this process can use and, if it is zero, the reason."""
    try:
        driver = ctypes.CDLL(DRIVER)
    except OSError:
        return 0, "this machine has no NVIDIA driver"
    place_cupy_cache()
    try:
        import cupy
    except ImportError:
        version = ctypes.c_int()
        driver.cuDriverGetVersion(ctypes.byref(version))
        package = f"cupy-cuda{min(max(version.value // 1000, 12), 13)}x[ctk]"
        return 0, f"CuPy is not installed (pip install '{package}')"
    try:
        return cupy.cuda.runtime.getDeviceCount(), "CUDA sees no GPU"
    except cupy.cuda.runtime.CUDARuntimeError as error:
        return 0, f"CUDA says: {error}"


def claim_gpu(local_rank: int) -> None:
    """Make this rank's GPU the current one, if there is one, before an MPI that looks starts."""
    if count_gpus()[0]:
        open_device("gpu", local_rank, 1).synchronize()


def open_device(kind: str, local_rank: int, threads: int) -> Device:
    """The ranks of a host take its visible GPUs in turn."""
    if kind == "gpu":
        from hpcsim.devices.gpu import open_gpu

        return open_gpu(local_rank % count_gpus()[0])
    from hpcsim.devices.cpu import Cpu

    return Cpu(threads)


def target_of(kind: str) -> Target:
    """What code for this kind of device may assume, without opening one."""
    if kind == "gpu":
        return Target("gpu")
    from hpcsim.devices.llvm import host_target

    return host_target()
