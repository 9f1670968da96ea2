"""NCCL, through CuPy. Its calls run on the current stream, and a CUDA graph can hold them."""

import ctypes
import os
import warnings
from collections.abc import Sequence

import cupy

from hpcsim.devices.device import Array

# This support costs each captured call 7 us. Without it, no plain call may be made while a graph
# that holds one is still running, which `Group` sees to.
os.environ.setdefault("NCCL_GRAPH_MIXING_SUPPORT", "0")

with warnings.catch_warnings(action="ignore"):  # `missing` says it once, and only if asked.
    from cupy.cuda import nccl


def missing() -> str | None:
    major = cupy.cuda.runtime.runtimeGetVersion() // 1000
    return None if nccl.available else f"it is not installed (pip install nvidia-nccl-cu{major})"


def new_group() -> bytes:
    """What one rank makes, and all give to `Group`."""
    return nccl.get_unique_id()


class Group:
    """Making it waits for all its ranks."""

    def __init__(self, name: bytes, rank: int, size: int) -> None:
        self._comm = nccl.NcclCommunicator(size, name, rank)
        # Destroying it waits for every graph that holds one of its calls, and perhaps for ranks
        # that have failed. So only `close` does, never the collector or the interpreter's exit.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._comm))
        self._replayed: cupy.cuda.Event | None = None

    def note_replay(self) -> None:
        """A graph that holds its calls has been launched on the current stream."""
        self._replayed = cupy.cuda.get_current_stream().record()

    def _stream(self) -> int:
        if self._replayed:
            self._replayed.synchronize()
            self._replayed = None
        return cupy.cuda.get_current_stream().ptr

    def trade(
        self, sends: Sequence[tuple[int, Array]], receives: Sequence[tuple[int, Array]]
    ) -> None:
        stream = self._stream()
        nccl.groupStart()
        for call, messages in ((self._comm.send, sends), (self._comm.recv, receives)):
            for rank, array in messages:
                call(array.data.ptr, array.nbytes, nccl.NCCL_UINT8, rank, stream)
        nccl.groupEnd()

    def allgather(self, own: Array, every: Array) -> None:
        stream = self._stream()
        self._comm.allGather(own.data.ptr, every.data.ptr, own.nbytes, nccl.NCCL_UINT8, stream)

    def sum(self, flat: Array, root: int | None) -> None:
        """In place. NCCL adds each item up once and passes it on, so all get the same bits."""
        kind = getattr(nccl, f"NCCL_{flat.dtype.name.upper()}")
        arguments = flat.data.ptr, flat.data.ptr, flat.size, kind, nccl.NCCL_SUM
        if root is None:
            self._comm.allReduce(*arguments, self._stream())
        else:
            self._comm.reduce(*arguments, root, self._stream())

    def broadcast(self, flat: Array, root: int) -> None:
        address = flat.data.ptr
        self._comm.broadcast(address, address, flat.nbytes, nccl.NCCL_UINT8, root, self._stream())

    def close(self) -> None:
        """Also ends any call that is stuck. No graph that holds one may be alive."""
        self._comm.abort()
