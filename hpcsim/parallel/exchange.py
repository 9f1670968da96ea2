"""Bring a field's ghosts up to date: pack, send through host memory, unpack."""

import weakref
from collections import defaultdict
from typing import Any

import numpy as np

from hpcsim.devices.device import HostArray
from hpcsim.kernels.form import Reach
from hpcsim.parallel.field import Field
from hpcsim.parallel.world import world


class Exchange:
    """Buffers and persistent requests for fields of one kind, with one message a neighbour.

    Exchanges that are in flight together have different tags. Tag 0 is for other messages.
    """

    def __init__(self, field: Field, reach: Reach, tag: int) -> None:
        self.reach = reach
        self.device = field.context.device
        sends: dict[int, list[HostArray]] = defaultdict(list)
        receives: dict[int, list[HostArray]] = defaultdict(list)
        for component in sorted({component for component, _ in reach}):
            first = component * field.storage.array.shape[1]
            for transfer in field.layout.transfers(
                frozenset(o for c, o in reach if c == component)
            ):
                sends[transfer.rank].append(first + transfer.send)
                receives[transfer.rank].append(first + transfer.receive)
        comm = field.context.comm
        self._requests: list[Any] = []
        self._into, self._inbox, self._host_inbox = self._side(field, receives, comm.Recv_init, tag)
        self._from, self._outbox, self._host_outbox = self._side(field, sends, comm.Send_init, tag)
        # CuPy compiles these now, and not during the first step.
        sample, first_item = (
            self.device.xp.zeros((1, 1), field.dtype),
            self.device.xp.zeros(1, "int64"),
        )
        sample.put(first_item, sample.take(first_item, out=sample[0].copy()))
        weakref.finalize(self, _free, self._requests)

    @staticmethod
    def of(field: Field, reach: Reach, tag: int) -> "Exchange":
        key, cache = (field.dtype, reach, tag), field.layout.exchanges
        if key not in cache:
            cache[key] = Exchange(field, reach, tag)
        return cache[key]

    def _side(
        self, field: Field, positions: dict[int, list[HostArray]], request: Any, tag: int
    ) -> tuple[Any, Any, HostArray]:
        index = np.concatenate(
            [np.empty(0, np.int64), *(p for ps in positions.values() for p in ps)]
        )
        buffer = self.device.xp.empty(index.size, field.dtype)
        staging = self.device.staging(buffer)
        start = 0
        for rank, parts in positions.items():
            if count := sum(part.size for part in parts):
                self._requests.append(request(staging[start : start + count], rank, tag))
                start += count
        return self.device.xp.asarray(index), buffer, staging

    def pack(self, field: Field) -> None:
        if self._from.size:
            field.storage.array.take(self._from, out=self._outbox)
            self.device.stage_out(self._outbox, self._host_outbox)

    def send(self) -> None:
        """The packed data must have reached the host."""
        world().mpi.Prequest.Startall(self._requests)

    def finish(self, field: Field) -> None:
        world().mpi.Request.Waitall(self._requests)
        if self._into.size:
            self.device.stage_in(self._inbox, self._host_inbox)
            field.storage.array.put(self._into, self._inbox)
        field.storage.fresh |= self.reach


def _free(requests: list[Any]) -> None:
    for request in requests:
        request.free()
