"""A study's folder: fill it here, or write Slurm jobs that will, and collect what it holds."""

import functools
import os
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from hpcsim.errors import Error, InputError
from hpcsim.jobs.inputs import input_files
from hpcsim.jobs.output import Output
from hpcsim.jobs.progress import say
from hpcsim.jobs.summary import failure, noting_failure
from hpcsim.parallel.context import Context
from hpcsim.storage.drafts import replacing
from hpcsim.storage.folder import RunFolder
from hpcsim.studies.plan import size_on_site
from hpcsim.studies.scaling.plot import draw
from hpcsim.studies.scaling.records import PLAN, Measurement, Study, Trial
from hpcsim.studies.scaling.report import Report, rounded
from hpcsim.studies.scaling.timing import time_trial
from hpcsim.studies.scaling.trials import placement_of
from hpcsim.studies.site import Site
from hpcsim.studies.slurm import batch_script
from hpcsim.studies.summary import study_summary

TABLE, PROPOSAL, PLOT = "scaling.csv", "scaling.md", "scaling.png"

_JOB = "scale"


def run_study(
    study: Study,
    measure: Callable[[Trial, Path], Measurement],
    context: Context,
    path: Path,
    overwrite: bool,
) -> None:
    """Collective. An earlier study stays whole until a run of this one has been timed."""
    with ExitStack() as held:
        opened: list[RunFolder] = []
        context.once(lambda: opened.append(held.enter_context(_open(study, path, overwrite))))
        taken: list[Measurement] = []
        for trial in study.trials:
            taken.append(measure(trial, path))
            context.once(lambda: _record(study, taken, opened[0]))
        alone = context.split(context.rank)
        context.once(lambda: _report(study, taken, opened[0], alone))
    if failed := sum(each.status in ("failed", "refused") for each in taken):
        raise Error(f"{failed} of {len(taken)} runs failed: {path / PROPOSAL} says why")


@contextmanager
def _open(study: Study, path: Path, overwrite: bool, *more: str) -> Iterator[RunFolder]:
    names = [PLAN, TABLE, PROPOSAL, PLOT, *(trial.file for trial in study.trials), *more]
    case = study.case()
    inputs = functools.partial(input_files, case.job, case.settings)
    with closing(RunFolder(path, names, overwrite=True, inputs=inputs)) as folder:
        # The folder's own refusal would offer --restart, which a study does not take.
        if folder.earlier and not overwrite:
            raise InputError(
                f"{path} already holds a {'study' if folder.earlier['job'] == _JOB else 'run'}: "
                "choose another --output, or add --overwrite to replace it"
            )
        with noting_failure(folder):
            yield folder


def _begin(study: Study, folder: RunFolder, status: str) -> None:
    ranks = max(trial.ranks for trial in study.trials)
    settings = {"case": study.origin, "set": dict(study.changes)}
    opening = study_summary(_JOB, ranks, study.device, study.precision, settings)
    folder.begin(opening | {"status": status})
    folder.update(files=[PLAN, *(trial.file for trial in study.trials)])
    study.save(folder.path / PLAN)


def _record(study: Study, taken: Sequence[Measurement], folder: RunFolder) -> None:
    unsaved = list(zip(study.trials, taken))
    trial, last = unsaved[-1]
    outcome = (
        f"{rounded(1000 * last.timing.step_seconds)} ms a step" if last.timing else last.status
    )
    say(f"{len(taken)} of {len(study.trials)}, {trial.name}: {outcome}")
    if folder.summary:
        del unsaved[:-1]
    elif last.timing:
        _begin(study, folder, "running")
    else:
        return
    for trial, each in unsaved:
        each.save(folder.path / trial.file)


def _report(study: Study, taken: Sequence[Measurement], folder: RunFolder, alone: Context) -> None:
    if not any(each.timing for each in taken):
        raise _none_timed(dict(zip(study.trials, taken)))
    report, output = Report(study, taken), Output(folder.path, folder, alone)
    for name, text in ((TABLE, report.csv()), (PROPOSAL, report.markdown())):
        with replacing(output.path(name)) as file:
            file.write(text)
    with output.figure(PLOT, (10, 4.5)) as figure:
        draw(figure, report)
    whole = all(each.status in ("timed", "does not fit") for each in taken)
    results = {trial.name: each.status for trial, each in zip(study.trials, taken)}
    folder.update(status="finished" if whole else "incomplete", results=results)
    say(f"\n{report.markdown()}\nSee {TABLE}, {PROPOSAL} and {PLOT} in {folder.path}")


def _none_timed(taken: Mapping[Trial, Measurement]) -> Error:
    # The largest run comes nearest to fitting, but any other trouble is more likely the cause.
    trial = max(reversed(list(taken)), key=lambda each: taken[each].status != "does not fit")
    refused = all(each.status in ("does not fit", "refused") for each in taken.values())
    return (InputError if refused else Error)(
        f"no run was timed. {trial.name} ({taken[trial].status}): {taken[trial].reason}"
    )


def write_jobs(
    study: Study, site: Site, ranks_per_node: int | None, path: Path, overwrite: bool
) -> None:
    """A script for each run, except those that the site's memory rules out."""
    scripts, unfit = {}, {}
    for trial in study.trials:
        placement = placement_of(trial, site, ranks_per_node, study.device)
        try:
            size_on_site(study.case(trial.growth), site, placement, study.precision)
        except InputError as error:
            unfit[trial] = Measurement(study=study.id, status="does not fit", reason=str(error))
            continue
        words = ["scale", str(path.absolute()), "--measure", trial.name]
        scripts[f"{trial.name}.sh"] = batch_script(
            site, placement, f"{trial.name}-{study.name}", words, exclusive=True
        )
    if not scripts:
        raise _none_timed(unfit)
    with _open(study, path, overwrite, *scripts) as folder:
        _begin(study, folder, "waiting")
        for trial, each in unfit.items():
            each.save(path / trial.file)
            say(f"{trial.name} does not fit, and has no job: {each.reason}")
        for name, script in scripts.items():
            folder.claim(name)
            (path / name).write_bytes(os.fsencode(script))
    quoted = shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))
    say(f"Wrote {len(scripts)} job{'s' * (len(scripts) > 1)}. Submit them, and later collect:")
    say(f'  for job in {quoted}/ranks*.sh; do sbatch "$job"; done')
    say(f"  hpcsim scale {quoted} --collect")


def measure_trial(path: Path, name: str, overwrite: bool, context: Context) -> None:
    """Collective. What one job of a study does. Jobs run together, so it takes no lock."""
    study = context.once(_load_study, path)
    trials = {trial.name: trial for trial in study.trials}
    if name not in trials:
        raise InputError(f"the study in {path} has no run {name}, only {', '.join(trials)}")
    trial = trials[name]
    if context.size != trial.ranks:
        raise InputError(f"{name} must be started on {trial.ranks} ranks, not {context.size}")
    if context.once(_stored, study, trial, path).timing and not overwrite:
        raise InputError(f"{name} is already timed in {path}: add --overwrite to time it again")

    def store(measurement: Measurement) -> None:
        if _load_study(path).id != study.id:
            raise Error(f"the study in {path} was replaced while {name} ran")
        # A second try that fails leaves the first one's timing.
        if measurement.timing or not _stored(study, trial, path).timing:
            measurement.save(path / trial.file)

    reason = "its job is still running, or was killed: see its log"
    context.once(store, Measurement(study=study.id, status="unfinished", reason=reason))
    try:
        measurement = time_trial(study, trial)
    except Exception as error:
        if context.rank == 0:
            with suppress(OSError, Error):
                store(Measurement(study=study.id, status="failed", reason=failure(error)["error"]))
        raise
    context.once(store, measurement)


def collect(path: Path, alone: Context) -> None:
    """Report on the measurements that are there so far. It needs neither the case nor its job."""
    study = _load_study(path)
    with closing(RunFolder(path, [], overwrite=True)) as folder:
        if folder.earlier.get("job") != _JOB:
            raise InputError(f"{path} lacks the summary.json of its study: copy the whole folder")
        folder.summary = folder.earlier
        _report(study, [_stored(study, trial, path) for trial in study.trials], folder, alone)


def _load_study(path: Path) -> Study:
    if not os.path.lexists(path / PLAN):
        raise InputError(f"{path} is not the folder of a scaling study: it has no {PLAN}")
    return Study.load(path / PLAN)


def _stored(study: Study, trial: Trial, path: Path) -> Measurement:
    if not os.path.lexists(file := path / trial.file):
        return Measurement(study=study.id, status="missing", reason="it has not run")
    try:
        found = Measurement.load(file)
    except InputError as error:
        return Measurement(study=study.id, status="failed", reason=str(error))
    if found.study != study.id:
        return Measurement(study=study.id, status="missing", reason=f"{file} is another study's")
    return found
