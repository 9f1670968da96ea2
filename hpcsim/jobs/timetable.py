"""Say when a run's checkpoint, its preview and its time limit fall due."""

import math
import time
from dataclasses import dataclass

from hpcsim.jobs.request import Request

_CHECKPOINT_SECONDS = 600
_CHECKPOINT_SHARE = 0.03
_PREVIEW_SECONDS = 10
_PREVIEW_SHARE = 0.01

# What a checkpoint is taken to cost until one has been timed.
_GUESSED_SECONDS = 1
_GUESSED_BYTES_PER_SECOND = 200e6

# The longest trace takes about this long to write.
_TRACE_SECONDS = 15


@dataclass(frozen=True)
class Due:
    stop: bool
    checkpoint: bool
    preview: bool
    steps: float
    """How many can be taken before a checkpoint or the stop is due."""


class Timetable:
    """By this rank's clock, from when it is made. `nbytes` is the size of a checkpoint.

    With `each_step`, one is due after every step, unless the request gives a time between them.
    """

    def __init__(self, request: Request, nbytes: int, each_step: bool = False) -> None:
        self._each_step = each_step and not request.checkpoint_every
        limit, self._every = request.time_limit or math.inf, request.checkpoint_every
        self._deadline = request.started + limit - min(_TRACE_SECONDS * request.trace, limit / 4)
        # A mere guess must leave some time to work in.
        self._writing = min(_GUESSED_SECONDS + nbytes / _GUESSED_BYTES_PER_SECOND, limit / 4)
        self._slowest = 0.0
        self._checkpoint_at = time.perf_counter() + (self._every or _CHECKPOINT_SECONDS)
        self._preview_at = time.perf_counter() + _PREVIEW_SECONDS

    def due(self, pace: float, stepped: bool) -> Due:
        """`pace` is the seconds that a step takes, or 0. Only a stop is due with no step taken."""
        now, stop_at = time.perf_counter(), self._deadline - self._writing
        # Half of the time to the stop, in case the pace changes.
        seconds = min((stop_at - now) / 2, self._checkpoint_at - now)
        return Due(
            stop=now + pace >= stop_at,
            checkpoint=stepped and (self._each_step or now >= self._checkpoint_at),
            preview=stepped and now >= self._preview_at,
            steps=seconds / pace + 1 if pace else math.inf,
        )

    def checkpointed(self, seconds: float) -> None:
        self._slowest = max(self._slowest, seconds)
        self._writing = _GUESSED_SECONDS / 2 + 1.5 * self._slowest
        wait = self._every or max(_CHECKPOINT_SECONDS, seconds / _CHECKPOINT_SHARE)
        self._checkpoint_at = time.perf_counter() + wait

    def previewed(self, seconds: float) -> None:
        self._preview_at = time.perf_counter() + max(_PREVIEW_SECONDS, seconds / _PREVIEW_SHARE)
