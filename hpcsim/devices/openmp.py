"""Run compiled code on a team of threads."""

import ctypes
import functools
import os
import struct
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from hpcsim.devices import llvm

# LLVM's and Intel's runtimes export GNU's entry points too.
_RUNTIMES = ("libgomp.so.1", "libomp.so.5", "libomp.so", "libiomp5.so", "libomp.dylib")

# One member of a team. Its argument holds three addresses, then the kernel's arguments.
_MEMBER = """
define void @kernel(ptr %closure) {
  %functions = load [3 x ptr], ptr %closure, align 1
  %kernel = extractvalue [3 x ptr] %functions, 0
  %thread_number = extractvalue [3 x ptr] %functions, 1
  %team_size = extractvalue [3 x ptr] %functions, 2
  %arguments = getelementptr [3 x ptr], ptr %closure, i64 1
  %thread = call i32 %thread_number()
  %threads = call i32 %team_size()
  call void %kernel(ptr %arguments, i32 %thread, i32 %threads)
  ret void
}
"""

_Kernel = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int32, ctypes.c_int32)


@functools.cache
def runtime() -> tuple[str, ctypes.CDLL] | None:
    """The system's OpenMP library and its name, if it has one."""
    # By default an idle thread spins for milliseconds, and on a busy machine keeps the core from
    # the very thread that it waits for. This still spans the gap between two launches.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "4000")
    for name in _RUNTIMES:
        try:
            return name, ctypes.CDLL(name)
        except OSError:
            continue
    return None


def on_team(source: str, threads: int) -> Callable[[bytes, bool], None]:
    """Load `kernel(arguments, thread, threads)`. The wrapper's flag asks for the whole team."""
    code = llvm.load(source)
    kernel = _Kernel(code["kernel"])
    team = _openmp_team(code["kernel"], threads) if runtime() else _python_team(kernel, threads)

    def run(arguments: bytes, shared: bool, _owner: object = code) -> None:
        if shared and threads > 1:
            team(arguments)
        else:
            kernel(arguments, 0, 1)

    return run


def _openmp_team(address: int, threads: int) -> Callable[[bytes], None]:
    found = runtime()
    assert found
    library = found[1]
    parallel = library.GOMP_parallel
    parallel.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_uint, ctypes.c_uint]
    parallel.restype = None
    queries = (library.omp_get_thread_num, library.omp_get_num_threads)
    head = struct.pack("3P", address, *(ctypes.cast(f, ctypes.c_void_p).value for f in queries))
    code = llvm.load(_MEMBER)
    member = code["kernel"]

    def team(arguments: bytes, _owner: object = code) -> None:
        parallel(member, head + arguments, threads, 0)

    return team


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


def _python_team(kernel: Callable[..., None], threads: int) -> Callable[[bytes], None]:
    """Slower to start than OpenMP's, but as parallel: ctypes releases the interpreter's lock."""

    def team(arguments: bytes) -> None:
        list(_pool(threads).map(lambda thread: kernel(arguments, thread, threads), range(threads)))

    return team
