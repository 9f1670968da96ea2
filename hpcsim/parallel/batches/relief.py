"""Ranks with idle lanes ask the others for batches, until none has any to spare.

Lanes are threads, so a rank's main thread is free to answer. That asks less of MPI than one-sided
counters would, which many libraries advance only while their owner is within a call.
"""

import time
from typing import Any

from hpcsim.parallel.batches.backlog import Backlog
from hpcsim.parallel.context import Context
from hpcsim.parallel.world import world

_TAG = 2  # `assemble` and the exchange have 0 and 1.

# MPI's blocking calls spin, on a core that a lane needs.
_NAP_SECONDS = 0.001


class Relief:
    """A rank asks only for what it can start at once, so one that has nothing to spare never will.

    Every message lists the ranks known to be so, which saves each from asking all the others.
    """

    def __init__(self, context: Context, backlog: Backlog) -> None:
        self._context, self._backlog = context, backlog
        rank, size = context.rank, context.size
        # The nearest first: their batches are most like this rank's, and likely on its host.
        self._others = sorted(set(range(size)) - {rank}, key=lambda r: (abs(r - rank), r))
        self._drained = 0
        """A bit for each rank that has nothing to spare."""
        self._asking = False
        self._announced: int | None = None
        self._sending: list[Any] = []

    def run(self) -> None:
        """Collective. Returns when every rank's backlog is empty, and no message is under way."""
        while True:
            self._listen()
            self._ask()
            empty = self._backlog.is_empty  # First, so that no later failure goes unannounced.
            self._announce_failure()
            if empty and not (self._asking or self._sending) and self._next_to_ask() is None:
                break
            self._backlog.wait(_NAP_SECONDS)
        with self._context.timeline.waiting("batches"):
            everyone = self._context.comm.Ibarrier()
            while not everyone.Test():
                self._listen()
                time.sleep(_NAP_SECONDS)
            world().mpi.Request.Waitall(self._sending)

    def _next_to_ask(self) -> int | None:
        return next((rank for rank in self._others if not self._drained >> rank & 1), None)

    def _ask(self) -> None:
        idle = self._backlog.idle_lanes
        if idle > 0 and not self._asking and (rank := self._next_to_ask()) is not None:
            self._asking = True
            self._send(rank, "ask", idle)

    def _announce_failure(self) -> None:
        if (failure := self._backlog.failure) and failure[0] != self._announced:
            self._announced = failure[0]
            for rank in self._others:
                self._send(rank, "failed", failure[0])

    def _listen(self) -> None:
        status = world().mpi.Status()
        while message := self._context.comm.improbe(tag=_TAG, status=status):
            kind, content, drained = message.recv()
            self._drained |= drained
            if kind == "ask":
                self._send(status.source, "take", self._backlog.give_away(content))
            elif kind == "take":
                self._asking = False
                self._backlog.add(content)
            else:
                self._backlog.cancel_from(content)
        self._sending = [request for request in self._sending if not request.Test()]

    def _send(self, rank: int, kind: str, content: Any) -> None:
        """Synchronous, so that a request that is complete has been received."""
        self._drained |= (self._backlog.idle_lanes >= 0) << self._context.rank
        self._sending.append(self._context.comm.issend((kind, content, self._drained), rank, _TAG))
