"""What the iterative jobs share."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Protocol

import hpcsim
from hpcsim_cryoem.alignment.sampling import Sampling
from hpcsim_cryoem.formats.stacks import Stacks
from hpcsim_cryoem.imaging.halves import half_sets
from hpcsim_cryoem.imaging.screening import dark_particles, require_views, shared_images
from hpcsim_cryoem.jobs.settings import FromReference
from hpcsim_cryoem.maps.inputs import read_mask, read_reference
from hpcsim_cryoem.refinement.files import RunFiles
from hpcsim_cryoem.refinement.model import Model
from hpcsim_cryoem.refinement.outcome import (
    results_of,
    show_classes,
    show_convergence,
    start_report,
)
from hpcsim_cryoem.refinement.references import reference_paths
from hpcsim_cryoem.refinement.run import Run
from hpcsim_cryoem.refinement.sizing import Problem


class Method(Protocol):
    run: Run
    sampling: Sampling

    def iterate(self, number: int) -> str: ...


def estimate_of(problem: Problem) -> hpcsim.Estimate:
    own, particles, settings = problem.estimate(), problem.particles, problem.settings
    if problem.sampling.dimensions == 3 and problem.sampling.sigma_deg is not None:
        require_views(particles)
    # Here too, so that `check` and `batch` refuse them before a job waits in a queue.
    grid = particles.optics[0].box, particles.optics[0].pixel_A
    if isinstance(settings, FromReference):
        for path in reference_paths(settings):
            read_reference(path, *grid)
    if settings.solvent_mask:
        read_mask(settings.solvent_mask, *grid)
    stacks = Stacks(particles, settings.project)
    warnings = dark_particles(particles, stacks, settings.particle_diameter_A)
    if problem.halves == 2:
        warnings += shared_images(particles, half_sets(particles, settings.seed))
    return replace(own, warnings=warnings)


def files_of_iteration(run: Run, model: Model, output: hpcsim.Output) -> RunFiles:
    root = f"{run.settings.prefix}_it{model.done:03}"
    return RunFiles(run, model, output, root, model.done == run.settings.iterations)


def classifying(
    method: Method, title: str, written: Callable[[int], bool] = lambda number: True
) -> hpcsim.Simulation:
    """It writes RELION's files in the iterations that are `written`, and in the last."""
    run = method.run

    def record(output: hpcsim.Output, number: int) -> None:
        sampling = method.sampling

        def write(state: Mapping[str, Any]) -> None:
            if written(number) or number == run.settings.iterations:
                files_of_iteration(run, run.model.as_in(state), output).write_iteration(sampling)

        output.later(write)

    def write_report(output: hpcsim.Output) -> None:
        report = start_report(run, title)
        show_classes(run, report)
        show_convergence(run, report)
        report.write(output.path("report.html"))

    def results(output: hpcsim.Output) -> dict[str, Any]:
        run.context.once(write_report, output)
        return results_of(run)

    return hpcsim.Simulation.iterative(run.model.state, method.iterate, results, record=record)
