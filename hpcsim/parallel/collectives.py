"""Sums and broadcasts of whole arrays, of any size, on the host or on the device."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from hpcsim.devices.device import Array
from hpcsim.errors import InputError
from hpcsim.parallel.recording import refuse_while_recording
from hpcsim.parallel.transports import Direct, Transport

if TYPE_CHECKING:
    from hpcsim.parallel.context import Context

# What MPI and NCCL both add.
_SUMMED = ("float32", "float64", "complex64", "complex128", "int32", "int64", "uint32", "uint64")


def sum_over_ranks(context: "Context", array: Array, root: int | None) -> None:
    with _moving(context, "sum", array, root) as (transport, flat):
        if transport:
            transport.sum(flat.view(flat.real.dtype), root)


def broadcast(context: "Context", array: Array, root: int) -> None:
    with _moving(context, "broadcast", array, root) as (transport, flat):
        if transport:
            transport.broadcast(flat.view("uint8"), root)


@contextmanager
def _moving(
    context: "Context", name: str, array: Array, root: int | None
) -> Iterator[tuple[Transport | None, Array]]:
    """What moves the array, if anything must, and its items in one contiguous row."""
    refuse_while_recording(name)
    problem = _problem(context, name, array, root)
    on_host = isinstance(array, np.ndarray)
    with context.timeline.waiting(name):
        # Ranks that differ would hang, or add unrelated items.
        calls = context.allgather(
            (problem, None if problem else _describe(name, array, on_host, root))
        )
        for rank, (problem, call) in enumerate(calls):
            if problem:
                raise InputError(problem + f" (rank {rank})" * (context.size > 1))
            if call != calls[0][1]:
                raise InputError(f"rank 0 asks for {calls[0][1]}, but rank {rank} for {call}")
        if context.size == 1 or array.size == 0:
            yield None, array
            return
        dense = array if array.flags.c_contiguous else array.copy(order="C")
        yield Direct(context) if on_host else context.transport, dense.reshape(-1)
        if dense is not array:
            array[...] = dense


def _describe(name: str, array: Array, on_host: bool, root: int | None) -> str:
    place = "host" if on_host else "device"
    return f"a {name} of {array.shape} {array.dtype} on the {place} with root {root}"


def _problem(context: "Context", name: str, array: Array, root: int | None) -> str | None:
    if not isinstance(array, np.ndarray | context.xp.ndarray):
        return f"{name} works in place, on an array, not on a {type(array).__name__}"
    if name == "sum" and array.dtype not in _SUMMED:
        return f"sum takes {', '.join(_SUMMED)}, not {array.dtype}"
    if array.dtype.hasobject:
        return f"{name} takes numbers, not Python objects"
    if isinstance(array, np.ndarray) and not array.flags.writeable:
        return f"{name} works in place, but the array is read-only"
    if root not in range(context.size) and not (root is None and name == "sum"):
        return f"{name}: the root must be a rank from 0 to {context.size - 1}, not {root!r}"
    return None
