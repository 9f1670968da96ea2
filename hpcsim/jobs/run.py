"""Run a case, from its settings to its summary."""

import functools
import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from hpcsim.errors import Error, InputError, NotFiniteError, WriteError
from hpcsim.jobs import signals
from hpcsim.jobs.case import Case, blaming, output_folder
from hpcsim.jobs.energy import Meter
from hpcsim.jobs.inputs import input_files
from hpcsim.jobs.job import Estimate
from hpcsim.jobs.keeper import Keeper
from hpcsim.jobs.loop import Loop
from hpcsim.jobs.output import Output
from hpcsim.jobs.progress import progress, say, warn
from hpcsim.jobs.request import Request
from hpcsim.jobs.resources import releasing
from hpcsim.jobs.restart import find_restart, remembering
from hpcsim.jobs.simulation import Simulation
from hpcsim.jobs.sizing import size_up
from hpcsim.jobs.summary import Stopwatch, noting_failure, opening_summary, plain, print_results
from hpcsim.parallel.context import Context
from hpcsim.performance.tuned import noting_choices
from hpcsim.storage.folder import CHECKPOINT, PREVIEW, TRACE, RunFolder


def describe_machine(context: Context) -> str:
    ranks = f"{context.size} rank{'s' * (context.size > 1)}"
    if context.device.target.kind == "cpu":
        ranks += f" of {context.threads} thread{'s' * (context.threads > 1)}"
    device = f"the {context.device.target.kind.upper()} ({context.device.name})"
    return f"{ranks} on {device}, {context.precision} precision"


def run_case(
    case: Case, context: Context, output: str | os.PathLike[str] | None, request: Request
) -> dict[str, Any]:
    estimate = size_up(case, context).estimate
    path = output_folder(case.name, output)
    with _opened(path, case, context, request) as folder, releasing(), noting_choices() as tuned:
        return _run_in(path, folder, case, estimate, context, request, tuned)


@contextmanager
def _opened(
    path: Path, case: Case, context: Context, request: Request
) -> Iterator[RunFolder | None]:
    """The locked folder on rank 0, which records there why the run failed if it does."""
    opened = []

    def take() -> None:
        names = [*case.job.files_of(case.settings), CHECKPOINT, PREVIEW, *[TRACE] * request.trace]
        inputs = functools.partial(input_files, case.job, case.settings)
        opened.append(RunFolder(path, names, request.overwrite, request.restart, inputs))

    context.once(take)
    if context.rank:
        yield None
        return
    with closing(opened[0]) as folder, noting_failure(folder):
        yield folder


def _run_in(
    path: Path,
    folder: RunFolder | None,
    case: Case,
    estimate: Estimate,
    context: Context,
    request: Request,
    tuned: list[str],
) -> dict[str, Any]:
    speaks = context.rank == 0 and not request.quiet
    opening = {**opening_summary(case, estimate, context), "tuned": tuned, **request.grounds}
    finished, stored = (
        context.once(find_restart, folder, opening, case.job) if request.restart else (None, None)
    )
    if finished:
        if speaks:
            say(f"The run in {path} has finished already, and is left as it is.")
        return finished
    notes = stored.notes if stored else {}
    stopwatch = Stopwatch(request.started, notes.get("seconds", {}))
    meter = Meter(context)
    with blaming(case.origin), remembering(notes.get("chosen", {})) as chosen:
        simulation = case.job.setup(case.settings, context)
    loop = Loop(simulation, estimate, context, request.trace)
    keeper = Keeper(path, folder, loop, request, stopwatch, meter, chosen)
    if request.overwrite and any(
        context.allgather(folder and folder.earlier and signals.requested())
    ):
        raise Error(f"stopped during set-up, so the earlier run in {path} was not replaced")
    with closing(keeper):
        keeper.begin(opening, stored)
        first = simulation.clock.value
        if speaks:
            heading = _heading(case, estimate, simulation, first if stored else None)
            say("\n".join([heading, describe_machine(context), *request.remarks]))
            if tuned:
                say(f"Tuned, until `hpcsim tune --forget`: {'; '.join(tuned)}")
            for line in estimate.warnings:
                warn(line)
        # An iteration prints its own line, and one step has no progress to show.
        shown = speaks and not simulation.after_step and estimate.steps > 1
        with progress(estimate.steps, shown, first) as report:
            if simulation.items:
                simulation.items.report = report
            meter.start_solve(notes.get("energy", {}) if stored else None)
            context.synchronize()
            try:
                loop.solve(report, keeper.attend)
            except NotFiniteError:
                with suppress(WriteError):
                    keeper.flush_series()
                raise
    results = _results(simulation, Output(path, folder, context))
    context.synchronize()
    done = simulation.clock.value
    costs: dict[str, Any] = {"gpu_energy_joules": meter.joules(), "seconds": stopwatch.read()}
    if simulation.items:
        costs["skipped"] = simulation.items.reasons()
    summary = context.once(_finish, folder, results, estimate.points, done, costs)
    if speaks:
        print_results(summary, path)
    return summary


def _heading(case: Case, estimate: Estimate, simulation: Simulation, resumed: int | None) -> str:
    unit = "iteration" if simulation.after_step else "step"
    if simulation.items:
        done = len(simulation.items.records)
        return f"{case.job_label}: {estimate.size}" + f", {done:,} done already" * bool(done)
    steps = f"{'at most ' * bool(simulation.finished)}{estimate.steps:,} {unit}"
    parts = [
        f"{estimate.points:,} points" if estimate.shape else estimate.size,
        f"{steps}s" if estimate.steps != 1 else steps * bool(estimate.shape),
        f"from {unit} {resumed:,}" if resumed is not None else "",
    ]
    return ": ".join(filter(None, [case.job_label, ", ".join(filter(None, parts))]))


def _results(simulation: Simulation, output: Output) -> object:
    try:
        return simulation.results(output)
    except InputError as error:  # Its status would say that nothing was run.
        raise Error(f"the solve ended, but its results failed: {error}") from None


def _finish(
    folder: RunFolder, results: object, points: int, steps: int, costs: dict[str, Any]
) -> dict[str, Any]:
    if not isinstance(results, Mapping | None):
        raise Error(f"the job's results must be a dictionary, not {results!r:.60}")
    solve = costs["seconds"]["solve"]
    rate = {"updates_per_second": steps and points * steps / solve} if points else {}
    if CHECKPOINT in folder.summary["files"]:
        # The results must be on the disk before the checkpoint leaves it.
        folder.sync(everything=True)
    folder.update(
        status="finished",
        step=steps,
        **costs,
        **rate,
        results=plain(results or {}),
    )
    folder.remove([CHECKPOINT])
    return folder.summary
