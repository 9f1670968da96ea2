"""A farm's workers as MPI ranks, rank 0 among them.

MPI's blocking calls spin. So each rank's main thread asks for messages, and sleeps in between.
"""

import atexit
import pickle
import queue
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from hpcsim.errors import InputError
from hpcsim.parallel.context import Context
from hpcsim.parallel.farm.lanes import Lanes, Lost, Outcome, Ready, Work
from hpcsim.parallel.world import world

_NAP_SECONDS = 0.005

# After a task has failed on one rank, the others that have not answered by then are taken to be
# waiting for it for ever.
_PATIENCE_SECONDS = 3.0


def meet(context: Context) -> None:
    """Collective. A barrier at which the early ranks sleep."""
    if context.size > 1:
        everyone = context.comm.Ibarrier()
        while not everyone.Test():
            time.sleep(_NAP_SECONDS)


class Ranks:
    def __init__(
        self,
        work: Work,
        halt: Callable[[], None] | None,
        context: Context,
        lanes: Sequence[int],
        ranks: int,
    ) -> None:
        if len(lanes) * ranks != context.size or not any(lanes) or (ranks > 1 and max(lanes) > 1):
            raise InputError(
                f"{context.size} ranks cannot be workers of {ranks} ranks with the lanes {lanes}"
            )
        if context.size > 1 and world().mpi.Query_thread() < world().mpi.THREAD_MULTIPLE:
            raise InputError("a task farm needs an MPI library that has MPI_THREAD_MULTIPLE")
        self._all, self._group = context.split(0), context.split(context.rank // ranks)
        self._ranks = ranks
        self._done: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._lanes = Lanes(work, halt, self._group, lanes[context.rank // ranks], self._done.put)
        self._sending: list[Any] = []
        self._news: list[tuple[int, Ready | Outcome | Lost]] = list(enumerate(map(Ready, lanes)))
        self._answers: dict[int, dict[int, Outcome]] = {}
        self._deadlines: dict[int, float] = {}

    def serve(self) -> None:
        """What the other ranks do until rank 0 closes."""
        while True:
            for _, message in self._incoming():
                if message is None:
                    return self._leave()
                self._lanes.take(message)
            for news in self._finished():
                self._sending.append(self._all.comm.isend(news, 0))

    def send(self, worker: int, message: Any) -> None:
        if isinstance(message, tuple):
            self._answers[message[0]] = {}
        for rank in range(worker * self._ranks, (worker + 1) * self._ranks):
            if rank:
                self._sending.append(self._all.comm.isend(message, rank))
            else:
                self._lanes.take(message)

    def receive(self, seconds: float) -> list[tuple[int, Ready | Outcome | Lost]]:
        end = time.monotonic() + seconds
        while not self._news and time.monotonic() < end:
            for rank, news in [*self._incoming(), *((0, each) for each in self._finished())]:
                outcome = pickle.loads(news)
                if outcome.number in self._answers:
                    self._answers[outcome.number][rank] = outcome
                    if outcome.error is not None:
                        deadline = time.monotonic() + _PATIENCE_SECONDS
                        self._deadlines.setdefault(outcome.number, deadline)
            self._settle()
        news, self._news = self._news, []
        return news

    def _settle(self) -> None:
        """A task's outcome is its first rank's, unless one of them has failed."""
        now = time.monotonic()
        for number, answers in list(self._answers.items()):
            if len(answers) == self._ranks or now > self._deadlines.get(number, now):
                rank = min(answers, key=lambda rank: (answers[rank].error is None, rank))
                self._news.append((rank // self._ranks, answers[rank]))
                del self._answers[number]

    def _incoming(self) -> Iterator[tuple[int, Any]]:
        if self._all.size > 1:
            self._sending = [request for request in self._sending if not request.Test()]
            status = world().mpi.Status()
            while message := self._all.comm.improbe(status=status):
                yield status.source, message.recv()

    def _finished(self) -> Iterator[bytes]:
        """Naps if no task of this rank has ended."""
        with suppress(queue.Empty):
            yield self._done.get(timeout=_NAP_SECONDS)

    def dismiss(self, worker: int) -> None:
        """Its ranks nap until all close."""

    def close(self) -> None:
        for rank in range(1, self._all.size):
            self._sending.append(self._all.comm.isend(None, rank))
        self._leave()

    def _leave(self) -> None:
        meet(self._all)
        if any(self._all.allgather(bool(self._lanes.running))):
            if self._all.size > 1:  # MPI cannot end in order while a thread is within it.
                atexit.register(self._abort)
            return
        self._lanes.close()
        self._group.close()
        self._all.close()

    def _abort(self) -> None:
        time.sleep(0.2)  # An abort can overtake the last lines on their way through the launcher.
        if self._lanes.running:
            # MPICH's abort can crash a thread that is within MPI, so the other ranks go first.
            time.sleep(_PATIENCE_SECONDS)
        self._all.comm.Abort(1)
