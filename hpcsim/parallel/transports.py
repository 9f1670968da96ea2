"""The ways in which a device's buffers reach other ranks."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcsim.devices.device import Array, Device
from hpcsim.parallel.world import world

if TYPE_CHECKING:
    from hpcsim.devices.nccl import Group
    from hpcsim.parallel.context import Context

WORD_BYTES = 8
"""Messages count these, which keeps 16 GB within the 32 bits that older MPIs count in."""

PIECE_BYTES = 1 << 25
"""MPI gets a large array in pieces, which bounds its counts, its buffers and the staging."""

_TAG, _TRADE_TAG = 1, 3

Messages = Sequence[tuple[int, Array]]
"""Ranks, each with a contiguous row. Those between two ranks are matched in their order."""


class Mailbox:
    """A message for each of some ranks, in one array of words."""

    def __init__(self, device: Device, words: Mapping[int, int]) -> None:
        self.array = device.xp.empty(sum(words.values()), "int64")
        ends = accumulate(words.values())
        self.slices = {r: slice(end - n, end) for (r, n), end in zip(words.items(), ends) if n}

    def messages(self, array: Array) -> list[tuple[int, Array]]:
        """`array` is this one's own, or a copy."""
        return [(rank, array[part]) for rank, part in self.slices.items()]


class Channel(ABC):
    """Moves an outbox's messages to the ranks' inboxes, as often as it is asked.

    On a GPU, its methods are called on the side stream.
    """

    @abstractmethod
    def start(self) -> None:
        """Follows the launches that fill the outbox. It never blocks."""

    def poll(self) -> bool:
        """Let the messages move, and say whether they are done."""
        return True

    @abstractmethod
    def finish(self) -> None:
        """Launches that follow see the inbox filled."""


class Transport(ABC):
    name: str
    reason = ""
    """Why it was chosen."""
    capturable = False
    """Whether the host plays no part, so that a CUDA graph can hold it."""
    interior_launches = 1
    """A library's own copy kernels have no priority, and get their turn between two launches."""

    def __init__(self, context: "Context") -> None:
        self.context = context
        self.graphs: weakref.WeakSet[Callable[[], None]] = weakref.WeakSet()
        """Those that hold its calls."""

    @abstractmethod
    def channel(self, outbox: Mailbox, inbox: Mailbox) -> Channel: ...

    def allgather(self, own: Array, every: Array) -> None:
        """Collective. Fill `every` with each rank's `own`, in order of rank."""
        gathered = np.empty(every.shape, every.dtype)
        self.context.comm.Allgather(self.context.to_host(own), gathered)
        every[...] = self.context.xp.asarray(gathered)

    def sum(self, flat: Array, root: int | None) -> None:
        """Collective. `Context.sum` of a contiguous row of real numbers."""
        comm, in_place = self.context.comm, world().mpi.IN_PLACE
        for piece in self._pieces(flat, sent=True, received=root in (None, comm.rank)):
            # MPI only advises that Allreduce give all ranks the same bits.
            if comm.rank == (root or 0):
                comm.Reduce(in_place, piece, root=root or 0)
            else:
                comm.Reduce(piece, None, root=root or 0)
            if root is None:
                comm.Bcast(piece)

    def broadcast(self, flat: Array, root: int) -> None:
        """Collective. `Context.broadcast` of a contiguous row of bytes."""
        comm = self.context.comm
        for piece in self._pieces(flat, sent=comm.rank == root, received=comm.rank != root):
            comm.Bcast(piece, root)

    def trade(self, sends: Messages, receives: Messages) -> None:
        """Returns when this rank's messages have left, and those for it are in place."""
        device = self.context.device
        out, into = ([(r, device.staging(a)) for r, a in each] for each in (sends, receives))
        for (_, array), (_, staging) in zip(sends, out):
            device.stage_out(array, staging)
        self._trade_in_reach(out, into)
        for (_, array), (_, staging) in zip(receives, into):
            device.stage_in(array, staging)
        device.synchronize()

    def _trade_in_reach(self, sends: Messages, receives: Messages) -> None:
        comm = self.context.comm
        self.context.device.synchronize()
        requests = [
            start(piece, rank, _TRADE_TAG)
            for start, messages in ((comm.Irecv, receives), (comm.Isend, sends))
            for rank, array in messages
            for piece in _cut(array)
        ]
        world().mpi.Request.Waitall(requests)

    def _pieces(self, flat: Array, sent: bool, received: bool) -> Iterator[Array]:
        """Each in turn, in memory that MPI can reach."""
        device, staging = self.context.device, None
        for piece in _cut(flat):
            staging = device.staging(piece) if staging is None else staging
            if sent:
                device.stage_out(piece, staging)
            device.synchronize()
            yield staging[: piece.size]
            if received:
                device.stage_in(piece, staging)
        device.synchronize()  # The staging memory is about to be freed.

    def note_replay(self) -> None:  # noqa: B027
        """One of `graphs` has been launched."""

    def close(self) -> None:  # noqa: B027
        """Collective."""


def _cut(flat: Array) -> Iterator[Array]:
    step = PIECE_BYTES // flat.itemsize
    return (flat[start : start + step] for start in range(0, flat.size, step))


class _MpiChannel(Channel):
    """MPI knows nothing of streams, so the host waits for the packing before it sends."""

    def __init__(self, context: "Context", outbox: Mailbox, inbox: Mailbox, staged: bool) -> None:
        self._device, self._mpi, self._staged = context.device, world().mpi, staged
        self._out, self._in = (
            (box.array, self._device.staging(box.array) if staged else box.array)
            for box in (outbox, inbox)
        )
        self._requests = [
            request(message, rank, _TAG)
            for request, box, (_, array) in (
                (context.comm.Recv_init, inbox, self._in),
                (context.comm.Send_init, outbox, self._out),
            )
            for rank, message in box.messages(array)
        ]
        weakref.finalize(self, _free, self._requests)

    def start(self) -> None:
        if self._staged:
            self._device.stage_out(*self._out)
        if not self._device.asynchronous:
            self._mpi.Prequest.Startall(self._requests)

    def poll(self) -> bool:
        return self._mpi.Request.Testall(self._requests)

    def finish(self) -> None:
        if self._device.asynchronous:
            self._device.wait_for_side_stream()
            self._mpi.Prequest.Startall(self._requests)
        self._mpi.Request.Waitall(self._requests)
        if self._staged:
            self._device.stage_in(*self._in)


def _free(requests: list[Any]) -> None:
    for request in requests:
        request.free()


class Staged(Transport):
    """MPI from host memory. A GPU copies its messages to and from pinned memory."""

    name = "staged"

    def channel(self, outbox: Mailbox, inbox: Mailbox) -> Channel:
        return _MpiChannel(self.context, outbox, inbox, staged=True)


class Direct(Transport):
    """MPI from the memory in which the arrays lie."""

    def channel(self, outbox: Mailbox, inbox: Mailbox) -> Channel:
        return _MpiChannel(self.context, outbox, inbox, staged=False)

    def trade(self, sends: Messages, receives: Messages) -> None:
        self._trade_in_reach(sends, receives)

    def _pieces(self, flat: Array, sent: bool, received: bool) -> Iterator[Array]:
        self.context.device.synchronize()
        return _cut(flat)


class CudaMpi(Direct):
    """MPI from GPU memory."""

    name = "cuda-mpi"
    interior_launches = 3

    def sum(self, flat: Array, root: int | None) -> None:
        # An MPI that can send GPU memory may still add on the host, and crash on it.
        Staged(self.context).sum(flat, root)


class _NcclChannel(Channel):
    def __init__(self, group: "Group", outbox: Mailbox, inbox: Mailbox) -> None:
        self._group = group
        self._messages = outbox.messages(outbox.array), inbox.messages(inbox.array)

    def start(self) -> None:
        self._group.trade(*self._messages)

    def finish(self) -> None:
        pass


class Nccl(Transport):
    name = "nccl"
    capturable = True

    def __init__(self, context: "Context", group: "Group") -> None:
        super().__init__(context)
        self._group = group

    def channel(self, outbox: Mailbox, inbox: Mailbox) -> Channel:
        return _NcclChannel(self._group, outbox, inbox)

    def allgather(self, own: Array, every: Array) -> None:
        self._group.allgather(own, every)

    def sum(self, flat: Array, root: int | None) -> None:
        self._group.sum(flat, root)

    def broadcast(self, flat: Array, root: int) -> None:
        self._group.broadcast(flat, root)

    def trade(self, sends: Messages, receives: Messages) -> None:
        self._group.trade(sends, receives)
        self.context.device.synchronize()

    def note_replay(self) -> None:
        self._group.note_replay()

    def close(self) -> None:
        self.context.device.synchronize()
        # NCCL would wait for the graphs to go. It then ends with the process.
        if not any(self.context.allgather(bool(self.graphs))):
            self._group.close()
