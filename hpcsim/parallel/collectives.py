"""Sums and broadcasts of whole arrays, of any size, on the host or on the device."""

from collections.abc import Callable
from numbers import Integral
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
    def move(transport: Transport, flat: Array) -> None:
        transport.sum(flat.view(flat.real.dtype), root)

    _in_place(context, "sum", array, root, move)


def broadcast(context: "Context", array: Array, root: int) -> None:
    def move(transport: Transport, flat: Array) -> None:
        transport.broadcast(flat.view("uint8"), root)

    _in_place(context, "broadcast", array, root, move)


def agree(context: "Context", problem: str | None, call: str) -> None:
    """Collective. All raise if one rank has a problem, or if their calls differ and would hang."""
    if context.size == 1:
        calls = [(problem, call)]
    else:
        with context.timeline.waiting("meet"):
            calls = context.allgather((problem, call))
    for rank, (problem, call) in enumerate(calls):
        if problem:
            raise InputError(problem + f" (rank {rank})" * (not all(each for each, _ in calls)))
        if call != calls[0][1]:
            raise InputError(f"rank 0 asks for {calls[0][1]}, but rank {rank} for {call}")


def _in_place(
    context: "Context",
    name: str,
    array: Array,
    root: int | None,
    move: Callable[[Transport, Array], None],
) -> None:
    """`move` gets the array's items in one contiguous row."""
    refuse_while_recording(name)
    problem, on_host = _problem(context, name, array, root), isinstance(array, np.ndarray)
    place = "host" if on_host else "device"
    call = "" if problem else f"a {name} of {array.shape} {array.dtype} on the {place}"
    if context.size > 1:
        context.device.synchronize()  # What is still being computed is no wait for others.
    agree(context, problem, call + f" with the root {root}" * (root is not None))
    if context.size == 1 or array.size == 0:
        return
    context.moved_bytes += (context.size - 1) * array.nbytes * (1 + (root is None))
    with context.timeline.waiting(name):
        dense = array if array.flags.c_contiguous else array.copy(order="C")
        move(Direct(context) if on_host else context.transport, dense.reshape(-1))
        if dense is not array:
            array[...] = dense
        # NCCL and MPI can each wait for ever if a rank enters the one before the other is done.
        context.device.synchronize()


def _problem(context: "Context", name: str, array: Array, root: int | None) -> str | None:
    if not isinstance(array, np.ndarray | context.xp.ndarray):
        return f"{name} works in place, on an array, not on a {type(array).__name__}"
    if name == "sum" and array.dtype not in _SUMMED:
        return f"sum takes {', '.join(_SUMMED)}, not {array.dtype}"
    if array.dtype.hasobject:
        return f"{name} takes numbers, not Python objects"
    if isinstance(array, np.ndarray) and not array.flags.writeable:
        return f"{name} works in place, but the array is read-only"
    is_rank = isinstance(root, Integral) and root in range(context.size)
    if not is_rank and not (root is None and name == "sum"):
        return f"{name}: the root must be a rank from 0 to {context.size - 1}, not {root!r}"
    return None
