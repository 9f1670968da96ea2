"""Run one case of a sweep, in a worker whose other lanes run others."""

import gc
import itertools
import math
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hpcsim.errors import Stopped
from hpcsim.jobs import signals
from hpcsim.jobs.request import Request
from hpcsim.jobs.run import run_case
from hpcsim.jobs.simulation import Simulation
from hpcsim.parallel.context import Context
from hpcsim.studies.base import Base
from hpcsim.studies.sweep.table import MOST_RESULTS, scalars

_MOST_GARBAGE_BYTES = 50 << 20

Digest = tuple[str, float | None, dict[str, Any]]
"""A case's status, its seconds and its scalar results."""


@dataclass(frozen=True)
class Task:
    values: Mapping[str, Any]
    folder: Path
    """Absolute, since another lane may change the working folder for a moment."""
    rank_bytes: int


class _Turn:
    """A case's hold on all that threads cannot share: imports, the working folder, Matplotlib."""

    _lock = threading.Lock()

    def __init__(self, needed: bool) -> None:
        self._needed, self._held = needed, False

    def take(self) -> None:
        if self._needed and not self._held:
            self._held = self._lock.acquire()

    def give_up(self) -> None:
        if self._held:
            self._held = False
            self._lock.release()

    def around(self, setup: Callable[..., Simulation]) -> Callable[..., Simulation]:
        """The same job, which gives up its turn while it solves."""

        def sharing(settings: Any, context: Context) -> Simulation:
            simulation = setup(settings, context)

            def advance(steps: int) -> None:
                self.give_up()
                simulation.advance(steps)

            def results(output: Any) -> Any:
                self.take()
                return simulation.results(output)

            def after_step(output: Any) -> str:
                self.take()
                return simulation.after_step(output) if simulation.after_step else ""

            shared = replace(simulation, advance=advance, results=results)
            return replace(shared, after_step=after_step) if simulation.after_step else shared

        return sharing


@dataclass
class Runner:
    """The farm's work. Each worker has its own copy."""

    base: Base
    request: Request
    """The sweep's. The processes of a host share the clock of its `started`."""
    _stopped: bool = False
    _garbage_bytes: int = 0

    def __call__(self, task: Task, context: Context) -> Digest:
        # A case of several ranks has no lanes beside it, but may follow one that is stuck in MPI.
        turn = _Turn(needed=context.size == 1)
        turn.take()
        try:
            return self._run(task, context, turn)
        except Stopped:
            self._stopped = True
            return "stopped", None, {}
        finally:
            self._garbage_bytes += task.rank_bytes
            turn.give_up()

    def _run(self, task: Task, context: Context, turn: _Turn) -> Digest:
        # Fields lie in cycles, and the collector counts objects, not their bytes.
        if self._garbage_bytes > _MOST_GARBAGE_BYTES:
            self._garbage_bytes = 0
            gc.collect()
        started, left = time.perf_counter(), seconds_left(self.request)
        if any(context.allgather(self._stopped or signals.requested() or left <= 0)):
            return "waiting", None, {}
        case = self.base.load(task.values)
        case = replace(case, job=replace(case.job, setup=turn.around(case.job.setup)))
        request = replace(
            self.request,
            started=started,
            overwrite=False,
            restart=True,
            time_limit=left,
            quiet=True,
        )
        return digest(run_case(case, context, task.folder, request))


def seconds_left(request: Request) -> float:
    return request.started + (request.time_limit or math.inf) - time.perf_counter()


def digest(summary: Mapping[str, Any]) -> Digest:
    results = dict(itertools.islice(scalars(summary["results"]), MOST_RESULTS))
    return summary["status"], summary["seconds"].get("total"), results
