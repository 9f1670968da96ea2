"""Run a case, from its settings to its summary."""

import math
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from hpcsim.errors import Error, InputError
from hpcsim.jobs.case import Case, blaming, load_case
from hpcsim.jobs.loop import Loop
from hpcsim.jobs.output import Output
from hpcsim.jobs.progress import progress, say
from hpcsim.jobs.sizing import size_up
from hpcsim.parallel.context import Context, default_context
from hpcsim.steps.values import Counter, Reduction
from hpcsim.storage.folder import RunFolder
from hpcsim.version import VERSION


def run(
    case: str | os.PathLike[str] | Mapping[str, Any],
    changes: Mapping[str, Any] | None = None,
    *,
    output: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    context: Context | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Collective. What the command `run` does. Gives every rank the contents of `summary.json`.

    `case` is a file, an example's name, or a dictionary of a case's tables. `changes` maps dotted
    keys to values, as `--set` does. `context` sets the ranks, the device and the precision.
    """
    started = time.perf_counter()
    context = context or default_context()
    with context.as_default():
        loaded = load_case(case, (changes or {}).items(), context)
        return run_case(loaded, context, output, overwrite, quiet, started)


def describe_machine(context: Context) -> str:
    ranks = f"{context.size} rank{'s' * (context.size > 1)}"
    if context.device.target.kind == "cpu":
        ranks += f" of {context.threads} thread{'s' * (context.threads > 1)}"
    device = f"the {context.device.target.kind.upper()} ({context.device.name})"
    return f"{ranks} on {device}, {context.precision} precision"


def run_case(
    case: Case,
    context: Context,
    output: str | os.PathLike[str] | None,
    overwrite: bool,
    quiet: bool,
    started: float,
) -> dict[str, Any]:
    """`started` is when, by `perf_counter`, the set-up is counted from."""
    estimate = size_up(case, context).estimate
    path = Path("results", case.name) if output is None else Path(output).expanduser()
    speaks = context.rank == 0 and not quiet
    opened: list[RunFolder] = []
    context.once(lambda: opened.append(RunFolder(path, case.job.files, overwrite)))
    folder = opened[0] if opened else None
    try:
        with blaming(case.origin):
            simulation = case.job.setup(case.settings, context)
        loop = Loop(simulation, estimate, context)
        if folder:
            folder.begin(_opening_summary(case, context))
        if speaks:
            points = math.prod(estimate.shape)
            say(f"{case.job_label}: {points:,} points, {estimate.steps:,} steps")
            say(describe_machine(context))
        with progress(estimate.steps, speaks) as report:
            context.synchronize()
            solving = time.perf_counter()
            loop.solve(report)
            solved = time.perf_counter()
        try:
            results = simulation.results(Output(path, folder, context))
        except InputError as error:  # Its status would say that nothing was run.
            raise Error(f"the solve ended, but its results failed: {error}") from None
        context.synchronize()
        ended = time.perf_counter()
        if folder:
            if not isinstance(results, Mapping | None):
                raise Error(f"the job's results must be a dictionary, not {results!r:.60}")
            seconds = {
                "setup": solving - started,
                "solve": solved - solving,
                "output": ended - solved,
                "total": ended - started,
            }
            rate = math.prod(estimate.shape) * estimate.steps / seconds["solve"]
            folder.update(
                status="finished",
                seconds=seconds,
                updates_per_second=rate,
                results=_plain(results or {}),
            )
        summary = context.once(lambda: opened[0].summary)
    except BaseException as error:
        if folder and folder.summary.get("status") == "running":
            with suppress(OSError):
                folder.update(**_failure(error))
        raise
    finally:
        if folder:
            folder.close()
    if speaks:
        _print_results(summary, path)
    return summary


def _opening_summary(case: Case, context: Context) -> dict[str, Any]:
    return {
        "job": case.job_name,
        "status": "running",
        "version": VERSION,
        "ranks": context.size,
        "threads": context.threads,
        "device": context.device.target.kind,
        "device_name": context.device.name,
        "precision": context.precision,
        "settings": _plain(case.settings.model_dump(mode="json")),
        "seconds": {},
        "results": {},
    }


def _failure(error: BaseException) -> dict[str, str]:
    if isinstance(error, KeyboardInterrupt):
        return {"status": "interrupted"}
    return {"status": "failed", "error": str(error) if isinstance(error, Error) else repr(error)}


def _plain(value: Any) -> Any:
    """As JSON can hold it: NumPy's values as Python's, and what is not finite as null."""
    if isinstance(value, Reduction | Counter):
        value = value.value
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int | str | None) else str(value)


def _print_results(summary: dict[str, Any], path: Path) -> None:
    def shown(value: Any) -> str:
        return (
            f"{value:.5g}" if isinstance(value, float) else "none" if value is None else str(value)
        )

    for key, value in summary["results"].items():
        if not isinstance(value, dict | list):
            say(f"{key}: {shown(value)}")
        elif (
            isinstance(value, dict)
            and 0 < len(value) <= 20
            and not any(isinstance(v, dict | list) for v in value.values())
        ):
            say(f"{key}: " + ", ".join(f"{name} {shown(item)}" for name, item in value.items()))
    say(
        f"Solved in {summary['seconds']['solve']:.3g} s "
        f"({summary['updates_per_second'] / 1e6:,.0f} M "
        f"updates/s), {summary['seconds']['total']:.3g} s in all. Results are in {path}"
    )
