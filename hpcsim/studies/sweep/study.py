"""Run a case for every combination of some settings, and table the results."""

import functools
import math
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from hpcsim.errors import InputError, Stopped
from hpcsim.jobs import signals
from hpcsim.jobs.inputs import input_files
from hpcsim.jobs.progress import say
from hpcsim.jobs.request import Request
from hpcsim.jobs.sizing import size_up
from hpcsim.jobs.summary import identity_of
from hpcsim.parallel.context import Context
from hpcsim.parallel.farm.lanes import explain
from hpcsim.parallel.farm.master import Crew, farm
from hpcsim.parallel.farm.ranks import meet
from hpcsim.storage.folder import RunFolder
from hpcsim.studies.base import Base, Changes
from hpcsim.studies.summary import study_summary
from hpcsim.studies.sweep.cases import combinations
from hpcsim.studies.sweep.crew import Room, choose_crew
from hpcsim.studies.sweep.folders import earlier_runs, identity
from hpcsim.studies.sweep.ledger import Checked, Ledger, inputs_of, spell
from hpcsim.studies.sweep.runner import Runner, Task, seconds_left
from hpcsim.studies.sweep.table import TABLE


def sweep(
    case: str,
    varied: Changes,
    changes: Changes,
    context: Context,
    request: Request,
    output: str | None = None,
    ranks: int = 1,
    workers: int | None = None,
    lanes: int | None = None,
) -> None:
    """Collective. What the command `sweep` does. It raises unless every case has finished."""
    values = combinations(varied, changes)
    if context.size % ranks:
        raise InputError(
            f"--ranks-per-case {ranks} must divide the number of ranks, which is {context.size}: "
            f"start it with mpirun -n {ranks * math.ceil(context.size / ranks)}"
        )
    base = context.once(Base.read, case, changes)
    path = Path(output).expanduser() if output else Path("results", f"{base.path.stem}-sweep")
    with closing(context.split(context.rank // ranks)) as group, group.as_default():
        checked = _check_all(base, values, group, request) if context.rank < ranks else []
    meet(context)
    rooms = context.allgather(Room.of(context))
    ledgers: list[Ledger] = []

    def begin() -> Crew | None:
        if len(checked) < len(values):
            raise Stopped("stopped while the cases were being checked: nothing was written")
        if not (any(c.size for c in checked) or (request.restart and _has_run(checked, path))):
            raise InputError(f"{case}, with {spell(values[0])}: {checked[0].refusal}")
        inputs = functools.partial(inputs_of, checked)
        folder = RunFolder(path, [TABLE], request.overwrite or request.restart, inputs=inputs)
        held.callback(folder.close)
        settings = {"case": base.path, "set": dict(base.changes), "vary": dict(varied)}
        kind = context.device.target.kind
        opening = study_summary("sweep", context.size, kind, context.precision, settings)
        ledgers.append(Ledger(folder, opening, checked, request))
        if not (sizes := [size for _, size in ledgers[0].queue]):
            return None
        crew = choose_crew(sizes, rooms, ranks, workers, lanes, max(c.pictures for c in checked))
        say(f"{len(sizes):,} of {len(values):,} cases to run, {_describe(crew, context)}")
        return crew

    with ExitStack() as held:
        if crew := context.once(begin):
            queue = ledgers[0].queue if ledgers else []
            farm(
                Runner(base, request),
                [Task(row.values, path.absolute() / row.case, s.rank_bytes) for row, s in queue],
                context,
                crew,
                report=lambda outcomes: ledgers[0].record(outcomes),
                stopping=lambda: ledgers[0].cut_short or _must_stop(request),
                halt=signals.request,
            )
        context.once(lambda: ledgers[0].end(time.perf_counter() - request.started))


def _must_stop(request: Request) -> bool:
    return bool(signals.requested()) or seconds_left(request) <= 0


def _check_all(
    base: Base, values: Sequence[Mapping[str, Any]], context: Context, request: Request
) -> list[Checked]:
    """Collective. Fewer than were asked for if the sweep must stop."""
    checked = []
    for each in values:
        if any(context.allgather(_must_stop(request))):
            break
        known_by = None
        try:
            case = base.load(each)
            known_by = identity(identity_of(case, context.precision))
            names = case.job.files_of(case.settings)
            pictures = sum(name.endswith((".png", ".pdf", ".svg")) for name in names)
            size = size_up(case, context)
            inputs = functools.partial(input_files, case.job, case.settings)
            checked.append(Checked(each, known_by, size, pictures=pictures, inputs=inputs))
        except Exception as error:
            checked.append(Checked(each, known_by, refusal=explain(error)))
    return checked


def _has_run(checked: Sequence[Checked], path: Path) -> bool:
    earlier = set(earlier_runs(path).values()) if path.is_dir() else set()
    return any(each.identity in earlier for each in checked)


def _describe(crew: Crew, context: Context) -> str:
    workers = sum(map(bool, crew.lanes))
    text = f"by {workers} worker{'s' * (workers > 1)}"
    text += f" of {crew.ranks} ranks" * (crew.ranks > 1)
    text += f" of {max(crew.lanes)} lanes" * (max(crew.lanes) > 1)
    return f"{text} on the {context.device.target.kind.upper()}, {context.precision} precision"
