"""A group of ranks, and the device and precision that they compute with."""

import copy
import functools
import os
import socket
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from hpcsim.devices import limits
from hpcsim.devices.choice import claim_gpu, count_gpus, open_device, wake_driver
from hpcsim.devices.device import Array, Device, HostArray
from hpcsim.errors import InputError
from hpcsim.parallel import collectives
from hpcsim.parallel.recording import READ, diverted
from hpcsim.parallel.timeline import Timeline
from hpcsim.parallel.transport_choice import choose_transport
from hpcsim.parallel.transports import Transport
from hpcsim.parallel.world import is_alone, launched_local_rank, portable, world

T = TypeVar("T")

DEVICES = ("auto", "cpu", "gpu")
TRANSPORTS = ("auto", "nccl", "cuda-mpi", "staged")
PRECISIONS = {"single": "float32", "double": "float64"}

_entered: ContextVar["Context | None"] = ContextVar("context", default=None)


class Context:
    """Making one is collective, as are its methods that say so.

    `device` is "cpu", "gpu" or "auto": the variable HPCSIM_DEVICE if it is set, else the GPU if
    every rank has one. `comm` is an mpi4py communicator, by default the world. `transport` is
    how halos travel between GPUs: "auto" is HPCSIM_TRANSPORT if it is set, else the best at hand.
    `parts` and `halo_steps` replace those of each `Grid` that is made on all of its ranks.
    """

    def __init__(
        self,
        device: str = "auto",
        precision: str = "single",
        comm: Any = None,
        *,
        transport: str = "auto",
        overlap: bool = True,
        parts: Sequence[int] | None = None,
        halo_steps: int | None = None,
    ) -> None:
        device = setting("device", device, DEVICES)
        self.overlap, self.transport_wish = overlap, setting("transport", transport, TRANSPORTS)
        if precision not in PRECISIONS:
            raise InputError(f"the precision must be single or double, not {precision!r}")
        self.precision = precision
        self.dtype = np.dtype(PRECISIONS[precision])
        if device != "cpu":
            wake_driver()
            select_gpu_early(transport)
        self.host = socket.gethostname()
        self.rank, self.size, self.hosts = 0, 1, [self.host]
        cores, local_rank = [limits.allowed_cores()], 0
        if comm is not None or not is_alone():
            mpi = world().mpi
            self._join((mpi.COMM_WORLD if comm is None else comm).Dup())
            host = self.comm.Split_type(mpi.COMM_TYPE_SHARED)
            cores, local_rank = host.allgather(cores[0]), host.rank
            host.Free()
        self.parts, self.halo_steps = parts, halo_steps
        self.threads = _count_threads(cores, local_rank)
        kind, self.reason = self._choose(device)
        self.device = open_device(kind, local_rank, self.threads)
        self.xp, self.timeline = self.device.xp, Timeline(self.device)
        self.working_bytes = self.device.working_bytes
        """A good size for one temporary array."""
        self.moved_bytes = 0
        """What all ranks together have sent so far, in sums and broadcasts of arrays."""
        memory = self.host, self.device.identity
        self._sharers = self.allgather(memory).count(memory)
        if kind == "cpu" and transport in ("nccl", "cuda-mpi"):
            raise InputError(f"the transport {transport} is for GPUs, and this runs on the CPU")
        if not os.environ.get("OMP_NUM_THREADS") and self.size > 1:
            import threadpoolctl

            threadpoolctl.threadpool_limits(self.threads, "blas")

    def _join(self, comm: Any) -> None:
        self.comm, self.rank, self.size = comm, comm.rank, comm.size
        self.hosts = self.allgather(self.host)

    @functools.cached_property
    def comm(self) -> Any:
        """This context's own communicator. A lone process starts MPI only if it asks for this."""
        return world().mpi.COMM_SELF.Dup()

    @functools.cached_property
    def transport(self) -> Transport:
        """Collective when first asked for."""
        return choose_transport(self, self.transport_wish)

    @property
    def _messages(self) -> Any:
        """The same ranks, for Python objects of any size."""
        from mpi4py.util import pkl5

        return pkl5.Intracomm(self.comm)

    def _choose(self, device: str) -> tuple[str, str]:
        if device == "cpu":
            return "cpu", "as asked"
        for rank, (gpus, reason) in enumerate(self.allgather(count_gpus())):
            if not gpus:
                where = f" (rank {rank})" if rank else ""
                if device == "gpu":
                    raise InputError(f"a GPU was asked for, but {reason}{where}: use --device cpu")
                return "cpu", reason + where
        return "gpu", "every rank has one"

    def split(self, group: int) -> "Context":
        """Collective. The ranks that give the same `group`, with the same devices and threads."""
        part = self._alone(self.device)
        if self.size > 1:
            part._join(self.comm.Split(group, self.rank))
        return part

    def lane(self) -> "Context":
        """This rank alone, with streams of its own, for a thread to use within `as_default`."""
        return self._alone(self.device.lane())

    def lanes(self, count: int) -> list["Context"]:
        """Like `lane`, with this rank's threads shared out among them."""
        each, extra = divmod(self.threads, count)
        threads = [max(1, each + (number < extra)) for number in range(count)]
        lanes = [self._alone(device) for device in self.device.lanes(threads)]
        for lane, own in zip(lanes, threads):
            lane.threads = own
        return lanes

    def copies_for(self, lanes: int) -> int:
        """Of an array to which kernels of so many lanes add at scattered places, all at once."""
        return 1 if self.device.asynchronous else lanes  # A GPU's updates are always atomic.

    def _alone(self, device: Device) -> "Context":
        alone = copy.copy(self)
        for shared in ("comm", "transport"):
            vars(alone).pop(shared, None)
        alone.rank, alone.size, alone.hosts, alone.parts = 0, 1, [self.host], None
        alone.device, alone.timeline = device, Timeline(device)
        return alone

    def close(self) -> None:
        """Collective. Free the communicator, of which MPI has only a few thousand."""
        if "transport" in vars(self):
            vars(self).pop("transport").close()
        if "comm" in vars(self):
            self.comm.free()

    def allgather(self, value: T) -> list[T]:
        """Collective. Every rank's value, in order of rank."""
        return [value] if self.size == 1 else self.comm.allgather(value)

    def alltoall(self, values: list[T]) -> list[T]:
        """Collective. Give each rank its item of `values`, and get what each has for this one."""
        return values if self.size == 1 else self._messages.alltoall(values)

    def assemble(self, shape: tuple[int, ...], place: Any, part: Array) -> HostArray | None:
        """Collective. On rank 0, an array with each rank's `part` at its index `place`."""
        own = self.to_host(part)
        if self.rank:
            self._messages.ssend((place, own), 0)
            return None
        whole = np.empty(shape, own.dtype)
        whole[place] = own
        for rank in range(1, self.size):  # In turn, so that rank 0 holds one message at a time.
            place, theirs = self._messages.recv(source=rank, tag=0)
            whole[place] = theirs
        return whole

    def deal(self, whole: Any, place: Any) -> HostArray:
        """Collective. The part of rank 0's array that is at this rank's index `place`."""
        if self.rank:
            self._messages.ssend(place, 0)
            return np.asarray(self._messages.recv(source=0, tag=0))
        for rank in range(1, self.size):
            self._messages.ssend(whole[self._messages.recv(source=rank, tag=0)], rank)
        return np.asarray(whole[place])

    def once(self, function: Callable[..., T], *arguments: Any) -> T:
        """Collective. Call `function` on rank 0. All ranks get its result, or all raise."""
        if self.size == 1:
            return function(*arguments)
        if self.rank:
            result, failure = self._messages.bcast(None)
            if failure:
                raise failure
            return result
        try:
            result = function(*arguments)
        except Exception as error:
            self._messages.bcast((None, portable(error, 0)))
            raise
        self._messages.bcast((result, None))
        return result

    def sum(self, array: Array, root: int | None = None) -> None:
        """Collective. Add up the ranks' arrays in place, to the same bits on all, or on `root`.

        They are NumPy's or the device's. With a `root`, the other ranks' stay as they are.
        """
        collectives.sum_over_ranks(self, array, root)

    def broadcast(self, array: Array, root: int = 0) -> None:
        """Collective. Fill each rank's array, NumPy's or the device's, with that of `root`."""
        collectives.broadcast(self, array, root)

    def free_bytes(self) -> int:
        """This rank's share of the memory that is free on its device."""
        share = self.device.free_bytes() // self._sharers
        return share if self.device.asynchronous else int(min(share, limits.free_address_space()))

    def to_host(self, array: Array) -> HostArray:
        """A NumPy copy of an array of `xp`."""
        if taker := diverted.get():
            taker(READ, 1)
        return self.device.to_host(array)

    def filled(
        self,
        shape: Sequence[int],
        dtype: Any,
        fill: Callable[[int, HostArray], object],
        each: Callable[..., Iterable[None]] = map,
    ) -> Array:
        """A new array of `xp`, once `fill(n, out)` has written each part along its first axis.

        For a GPU `out` is pinned memory, which is slow to get, so the parts take turns in it.
        `each` may be a thread pool's `map`.
        """
        array, device = self.xp.empty(shape, dtype), self.device
        device.fork("side")  # Kernels may still use the memory that the array was given.

        def fill_part(number: int) -> None:
            with device.in_use(), device.stream("side"):
                part = array[number : number + 1]
                staging = device.staging(part)
                fill(number, staging.reshape(part.shape[1:]))
                device.stage_in(part, staging)
                device.wait_for_side_stream()

        list(each(fill_part, range(len(array))))
        return array

    def synchronize(self) -> None:
        """Collective. Wait until every rank's launched work is done."""
        self.device.synchronize()
        if self.size > 1:
            self.comm.Barrier()

    @contextmanager
    def as_default(self) -> Iterator[None]:
        """Within, whatever this thread gives no context takes this one."""
        token = _entered.set(self)
        try:
            with self.device.in_use():
                yield
        finally:
            _entered.reset(token)


def default_context() -> Context:
    """A running job's context. In a script, one over all ranks, made at the first call."""
    return _entered.get() or _script_context()


_script_context = functools.cache(Context)


def ranks_by_host(hosts: Sequence[str]) -> list[list[int]]:
    """`hosts` has each rank's. They come in the order of their first ranks."""
    groups: dict[str, list[int]] = {}
    for rank, host in enumerate(hosts):
        groups.setdefault(host, []).append(rank)
    return list(groups.values())


def select_gpu_early(transport: str) -> None:
    """Some CUDA-aware MPIs bind to the current GPU as they start.

    Those that "auto" takes do not, and then MPI and the driver start side by side.
    """
    asked = setting("transport", transport, TRANSPORTS) == "cuda-mpi"
    if asked and (local_rank := launched_local_rank()) is not None:
        claim_gpu(local_rank)


def setting(name: str, given: str, choices: tuple[str, ...]) -> str:
    """`given`, unless that is "auto" and a variable such as HPCSIM_DEVICE is set."""
    source = f"the {name}"
    if given == "auto":
        source = f"HPCSIM_{name.upper()}"
        given = os.environ.get(source) or "auto"
    if given not in choices:
        raise InputError(
            f"{source} must be {', '.join(choices[:-1])} or {choices[-1]}, not {given!r}"
        )
    return given


def _count_threads(cores: list[frozenset[int]], rank: int) -> int:
    """OMP_NUM_THREADS, else this rank's cores, shared with the host's ranks that may use them."""
    if asked := os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip():
        if not (asked.isdecimal() and 1 <= int(asked) <= 4096):
            raise InputError(f"OMP_NUM_THREADS must be a number from 1 to 4096, not {asked!r}")
        return int(asked)
    sharers = sum(bool(other & cores[rank]) for other in cores)
    return max(1, int(min(len(cores[rank]) / sharers, limits.core_quota() / len(cores))))
