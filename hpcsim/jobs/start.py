"""Start a case, of one job or of several stages."""

import os
import time
from collections.abc import Iterable, Mapping
from typing import Any

from hpcsim.jobs.pipeline import run_pipeline
from hpcsim.jobs.request import Request
from hpcsim.jobs.run import run_case
from hpcsim.jobs.stages import Pipeline, load_any
from hpcsim.parallel.context import Context, default_context


def run(
    case: str | os.PathLike[str] | Mapping[str, Any],
    changes: Mapping[str, Any] | None = None,
    *,
    output: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    restart: bool = False,
    time_limit: float | None = None,
    checkpoint_every: float | None = None,
    trace: bool = False,
    context: Context | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Collective. What the command `run` does. Gives every rank the contents of `summary.json`.

    `case` is a file, an example's name, or a dictionary of a case's tables. `changes` maps dotted
    keys to values, as `--set` does. `context` sets the ranks, the device and the precision.
    `time_limit` counts from this call. A run that stops at a checkpoint raises `Stopped`.
    """
    started = time.perf_counter()
    request = Request(started, overwrite, restart, time_limit, checkpoint_every, trace, quiet)
    return start_case(case, (changes or {}).items(), output, context or default_context(), request)


def start_case(
    case: str | os.PathLike[str] | Mapping[str, Any],
    changes: Iterable[tuple[str, Any]],
    output: str | os.PathLike[str] | None,
    context: Context,
    request: Request,
) -> dict[str, Any]:
    with context.as_default():
        loaded = load_any(case, changes, output, context)
        if isinstance(loaded, Pipeline):
            return run_pipeline(loaded, context, request)
        return run_case(loaded, context, output, request)
