"""What the command `predict` does: model a case, report on it, and write its folder."""

import functools
import math
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from hpcsim.devices.device import Device
from hpcsim.errors import InputError
from hpcsim.jobs.case import blaming
from hpcsim.jobs.inputs import input_files
from hpcsim.jobs.output import Output
from hpcsim.jobs.progress import say
from hpcsim.jobs.simulation import Simulation
from hpcsim.jobs.sizing import format_bytes, measure
from hpcsim.jobs.summary import noting_failure, plain
from hpcsim.performance.profile import CpuProfile, Profile
from hpcsim.performance.scaling import Coupling
from hpcsim.steps.advice import LEAST_GAIN, Advice, advise
from hpcsim.steps.host import host_context
from hpcsim.storage.folder import RunFolder
from hpcsim.studies.base import Base
from hpcsim.studies.prediction.model import modelled
from hpcsim.studies.prediction.plot import draw_roofline, draw_scaling
from hpcsim.studies.prediction.projection import Decomposition, Projection
from hpcsim.studies.prediction.report import Report, Row
from hpcsim.studies.summary import study_summary

ROOFLINE, SCALING = "roofline.png", "scaling.png"

_JOB = "predict"


@dataclass(frozen=True)
class Question:
    origin: str
    base: Base
    precision: str
    profile: Profile
    device: Device | None
    """The profile's, if it is this machine's."""
    ranks: Sequence[int]
    weak: bool
    coupling: Coupling
    """Of the largest run."""
    decomposition: Decomposition

    @property
    def machine(self) -> str:
        text = self.profile.name
        if isinstance(cpu := self.profile.processor, CpuProfile):
            text += f", {cpu.threads} thread{'s' * (cpu.threads > 1)} a rank"
        return f"{text}, {self.precision} precision"


def predict_case(question: Question, output: str | None, overwrite: bool, started: float) -> None:
    """Not collective. An earlier prediction in the folder is replaced without leave."""
    case = question.base.case(question.origin, question.weak)
    path = Path(output).expanduser() if output else Path("results", f"{case.name}-prediction")
    inputs = functools.partial(input_files, case.job, case.settings)
    with closing(RunFolder(path, [ROOFLINE, SCALING], overwrite=True, inputs=inputs)) as folder:
        if folder.earlier and folder.earlier["job"] != _JOB and not overwrite:
            raise InputError(
                f"{path} already holds a run: choose another --output, or add --overwrite to "
                "replace it"
            )
        report = answer(question)
        run, kind = report.rows[0].given, question.profile.target.kind
        settings: dict[str, object] = {"case": question.origin, "set": dict(question.base.changes)}
        settings |= {"profile": question.profile.name, "weak": question.weak}
        folder.begin(study_summary(_JOB, run.ranks, kind, question.precision, settings))
        heading = f"{case.job_label}: {run.points:,} points, {run.forecast.steps:,} steps"
        say("\n".join([heading, question.machine, *report.lines()]))
        with noting_failure(folder):
            files, title = (
                Output(path, folder, host_context()),
                f"{case.name} on {question.machine}",
            )
            with files.figure(ROOFLINE) as figure:
                draw_roofline(figure, run.forecast.stages[0].repeat, title)
            if report.scales:
                with files.figure(SCALING, (10, 4.5)) as figure:
                    way = "weak" if question.weak else "strong"
                    draw_scaling(figure, report.rows, f"Predicted {way} scaling of {title}")
            seconds = {"total": time.perf_counter() - started}
            folder.update(status="finished", seconds=seconds, results=plain(report.results()))
    say(f"See summary.json{f', {SCALING}' * report.scales} and {ROOFLINE} in {path}")


def answer(question: Question) -> Report:
    load = functools.partial(question.base.case, question.origin, question.weak)
    unit = math.gcd(*question.ranks)
    with modelled(load(), question.precision, question.profile, question.device) as model:
        projection = Projection(
            model,
            question.profile,
            question.coupling,
            lambda growth: measure(load(growth), 1, question.precision).estimate,
        )
        rows, refused = [], {}
        for ranks in question.ranks:
            growth = ranks // unit if question.weak else 1
            try:
                given = projection.on(ranks, question.decomposition, growth)
            except InputError as error:
                refused[ranks] = str(error)
                continue
            in_turn = projection.on(ranks, replace(question.decomposition, overlap=False), growth)
            rows.append(Row(given, in_turn, projection.recommend(given, growth)))
        if not rows:
            with blaming(question.origin):
                raise InputError(refused[question.ranks[0]])
        notes = _notes(question, rows[0], model.simulation)
        main = rows[0].given.forecast.stages[0]
        return Report(
            rows, refused, main.repeat.responses(), _advice(rows[0]), model.solve.notes + notes
        )


def _advice(row: Row) -> list[Advice]:
    """With gains for the whole solve."""
    whole, found = row.given.forecast.seconds, []
    for stage in row.given.forecast.stages:
        if (share := stage.seconds / (whole or math.inf)) > 1 - 1 / LEAST_GAIN:
            for each in advise(stage.outline, stage.repeat, own_layouts=False):
                found.append(replace(each, gain=1 / (1 - share + share / each.gain)))
    if row.best.decomposition.parts != row.given.decomposition.parts or (
        row.best.decomposition.halo_steps != row.given.decomposition.halo_steps
    ):
        gain = whole / row.best.forecast.seconds
        found.append(Advice(f"run with {row.best.decomposition.flags}", gain))
    return sorted((each for each in found if each.gain >= LEAST_GAIN), key=lambda each: -each.gain)


def _notes(question: Question, row: Row, simulation: Simulation) -> list[str]:
    profile, notes = question.profile, []
    if not row.given.fits:
        notes.append(
            f"It needs {format_bytes(row.given.rank_bytes)} a rank, which does not fit that "
            "machine: give more --ranks."
        )
    if simulation.worst_case:
        notes.append("The job's work follows its results. This is its worst case.")
    if simulation.finished:
        notes.append("The job may end before its last step, so its time is at most this.")
    if "processor" in profile.assumed:
        notes.append("The profile is an estimate: `hpcsim calibrate` measures the machine.")
    if (coupling := question.coupling).ranks > 1:
        per_host = min(coupling.ranks, coupling.ranks_per_host)
        way = f"by {coupling.transport}" if profile.target.kind == "gpu" else "by MPI"
        notes.append(f"Ranks exchange {way}, with {per_host:,} on each host (--ranks-per-node).")
        if guessed := [name for name in profile.assumed if name.startswith("network")]:
            notes.append(f"Not measured: {', '.join(guessed)}.")
    return notes
