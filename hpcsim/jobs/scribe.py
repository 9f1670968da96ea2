"""Write an iteration's files and its checkpoint on a thread of rank 0, while the next one runs."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from hpcsim.parallel.context import Context


class Scribe:
    """Collective throughout. A task runs on rank 0, with a lane as its default context."""

    def __init__(self, context: Context) -> None:
        self._context, self._thread = context, ThreadPoolExecutor(1, "hpcsim-scribe")
        self._lane: Context | None = None
        self._tasks: list[Future[object]] = []
        self._seconds, self._failed, self._busy = 0.0, False, False

    def add(self, task: Callable[[], object]) -> None:
        """It is dropped if an earlier one fails."""
        self._busy = True
        if self._context.rank == 0:
            self._lane = self._lane or self._context.lane()
            self._tasks.append(self._thread.submit(self._run, task, self._lane))

    def wait(self) -> tuple[object, float]:
        """What the last task gave, and the seconds that all took since the last call.

        If one has failed, all ranks raise.
        """
        if not self._busy:
            return None, 0
        tasks, self._tasks, self._busy = self._tasks, [], False
        found = self._context.once(lambda: ([each.result() for each in tasks][-1], self._seconds))
        self._seconds = 0
        return found

    def close(self) -> None:
        """Not collective. Returns when the tasks are done."""
        self._thread.shutdown()

    def _run(self, task: Callable[[], object], lane: Context) -> object:
        if self._failed:
            return None
        start, self._failed = time.perf_counter(), True
        with lane.as_default():
            result = task()
        self._seconds += time.perf_counter() - start
        self._failed = False
        return result
