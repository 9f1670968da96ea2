"""The job `select`: keep the particles of some classes."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import numpy.typing as npt
from pydantic import BeforeValidator, Field

import hpcsim
from hpcsim_cryoem.formats.classes import Classes, files_of_iteration, read_classes
from hpcsim_cryoem.formats.particles import Particles, read_particles
from hpcsim_cryoem.formats.star import write_star
from hpcsim_cryoem.jobs.flags import relion_job
from hpcsim_cryoem.jobs.settings import ParticleInput
from hpcsim_cryoem.reports.report import Report

_MOST_CLASSES = 9999


def _numbers(given: Any) -> Any:
    if type(given) is int:
        return [given]
    if not isinstance(given, str):
        return list(given) if isinstance(given, tuple) else given
    numbers: list[int] = []
    for part in given.strip("[] ").replace(",", " ").split():
        span = re.fullmatch(r"([0-9]{1,4})(?:-([0-9]{1,4}))?", part)
        if not span or not (more := range(int(span[1]), int(span[2] or span[1]) + 1)):
            raise ValueError(f"{part!r} is neither a class's number nor a range such as 5-8")
        numbers += more
    return numbers


class Select(ParticleInput):
    """Keep the particles of the classes that meet all the conditions given."""

    particles: Annotated[Path, hpcsim.Flag("i")]
    """An iteration's _data.star, or the _model.star or _optimiser.star beside it."""
    classes: Annotated[
        Annotated[list[Annotated[int, Field(ge=1)]], Field(min_length=1)] | None,
        BeforeValidator(_numbers),
    ] = None
    """The classes to keep, counted from 1: a list, or text such as 1,3,5-8."""
    min_fraction: Annotated[float, Field(ge=0, le=1)] | None = None
    """The least share of the particles that a class must have, from 0 to 1."""
    worst_resolution_A: Annotated[float, Field(gt=0)] | None = None
    """The worst resolution that a class may have, by the estimate in the _model.star."""


@dataclass(frozen=True)
class _Choice:
    particles: Particles
    model: Classes | None
    counts: npt.NDArray[np.int64]
    """Of each class's particles. Like `kept`, it starts with class 1."""
    kept: npt.NDArray[np.bool_]


def _choose(settings: Select) -> _Choice:
    if (settings.classes, settings.min_fraction, settings.worst_resolution_A) == (None,) * 3:
        raise hpcsim.InputError(
            "say which classes to keep: --classes 1,3,5-8, --min_fraction or --worst_resolution_A"
        )
    data, model_path = files_of_iteration(settings.particles)
    particles = read_particles(data, settings.project, settings.pixel_size_A, imaging=False)
    particles.require("rlnClassNumber")
    if (classes := particles.classes) is None:
        raise hpcsim.InputError(f"{data} has no classes: rlnClassNumber is below 1 in every row")
    model = read_classes(model_path, settings.project) if model_path else None
    most = len(model.table) if model else _MOST_CLASSES
    limit = f"{model_path} has" if model else "there can be at most"
    particles.table.refuse(classes > most, "rlnClassNumber", f"and {limit} {most} classes")
    counts = np.bincount(classes, minlength=1 + most if model else 0)[1:]
    kept = np.ones(len(counts), bool)
    if settings.classes is not None:
        if max(settings.classes) > len(counts):
            raise hpcsim.InputError(
                f"there is no class {max(settings.classes)}: those of {data} are 1 to {len(counts)}"
            )
        kept &= np.isin(np.arange(1, len(counts) + 1), settings.classes)
    if settings.min_fraction is not None:
        kept &= counts / len(particles) >= settings.min_fraction
    if settings.worst_resolution_A is not None:
        if not model:
            raise hpcsim.InputError(
                f"--worst_resolution_A needs the iteration's _model.star beside {data}"
            )
        model.table.require("rlnEstimatedResolution")
        kept &= model.resolutions_A <= settings.worst_resolution_A
    if not counts[kept].any():
        best = f", and the best has {model.resolutions_A.min():.3g} Å" if model else ""
        raise hpcsim.InputError(
            f"no particle of {data} is in a class that meets the conditions: the largest class "
            f"has a fraction of {counts.max() / len(particles):.3g}{best}"
        )
    return _Choice(particles, model, counts, kept)


def estimate(settings: Select) -> hpcsim.Estimate:
    return hpcsim.Estimate(size=f"{len(_choose(settings).particles):,} particles")


def setup(settings: Select, context: hpcsim.Context) -> hpcsim.Simulation:
    choice = _choose(settings)
    numbers = np.flatnonzero(choice.kept) + 1
    selected = choice.particles.take(np.isin(choice.particles.numbers("rlnClassNumber"), numbers))
    pictures = choice.model.pictures() if choice.model else None

    def results(output: hpcsim.Output) -> dict[str, Any]:
        if context.rank:
            return {}
        selected.write(output.path("particles.star"))
        if choice.model and choice.model.are_averages:
            table = choice.model.table.take(choice.kept).changed({"rlnClassNumber": numbers})
            write_star(output.path("class_averages.star"), {"model_classes": table})
        _report(choice, pictures).write(output.path("report.html"))
        return {
            "particles": len(selected),
            "dropped_particles": len(choice.particles) - len(selected),
            "classes": numbers.tolist(),
            "dropped_classes": (np.flatnonzero(~choice.kept) + 1).tolist(),
        }

    return hpcsim.Simulation.once(lambda: None, results)


def _report(choice: _Choice, pictures: npt.NDArray[np.float32] | None) -> Report:
    counts, kept, total = choice.counts, choice.kept, len(choice.particles)
    report = Report(f"Selection from {choice.particles.path.name}")
    report.facts(
        {
            "Particles kept": f"{counts[kept].sum():,} of {total:,}",
            "Classes kept": f"{kept.sum():,} of {len(kept):,}",
        }
    )
    order = np.argsort(-counts, kind="stable")
    for title, rows in ("Kept", order[kept[order]]), ("Dropped", order[~kept[order]]):
        if pictures is not None and len(rows):
            captions = [f"class {row + 1}: {counts[row]:,}" for row in rows]
            report.gallery(f"{title} classes, with their particles", pictures[rows], captions)
    columns = {
        "Class": order + 1,
        "Kept": kept[order],
        "Particles": counts[order],
        "Fraction": counts[order] / total,
    }
    if choice.model and "rlnEstimatedResolution" in choice.model.table:
        columns["Resolution (Å)"] = choice.model.resolutions_A[order]
    report.table("Classes", columns)
    return report


def _reads(settings: Select) -> list[Path]:
    return [path for path in files_of_iteration(settings.particles) if path]


job = relion_job(
    Select,
    estimate,
    setup,
    files=["particles.star", "class_averages.star", "report.html"],
    reads=_reads,
    extendable=(),
)
