"""The job `refine`."""

import math
from collections.abc import Mapping
from typing import Any

import hpcsim
from hpcsim_cryoem.formats.mrc import write_map
from hpcsim_cryoem.imaging.poses import angles_of
from hpcsim_cryoem.jobs.flags import relion_job
from hpcsim_cryoem.jobs.iterations import estimate_of, files_of_iteration
from hpcsim_cryoem.jobs.settings import Refine
from hpcsim_cryoem.refinement.files import RunFiles
from hpcsim_cryoem.refinement.gold_standard import GoldStandard, sampling_of
from hpcsim_cryoem.refinement.outcome import results_of, show_convergence, start_report
from hpcsim_cryoem.refinement.references import reference_paths, starting_maps
from hpcsim_cryoem.refinement.run import Run
from hpcsim_cryoem.refinement.sizing import Problem

_HALF_MAPS = ("half1_class001_unfil.mrc", "half2_class001_unfil.mrc")
_ENDINGS = (
    "data.star",
    "model.star",
    "optimiser.star",
    "sampling.star",
    "class001.mrc",
    *_HALF_MAPS,
)


def _problem(settings: Refine) -> Problem:
    offsets = settings.offset_range_px, settings.offset_step_px
    widest = max(settings.healpix_order, settings.auto_local_healpix_order - 1)
    return Problem(settings, sampling_of(settings, widest, *offsets), halves=2)


def estimate(settings: Refine) -> hpcsim.Estimate:
    if settings.solvent_correct_fsc and not settings.solvent_mask:
        raise hpcsim.InputError("solvent_correct_fsc needs a solvent_mask to correct the FSC for")
    return estimate_of(_problem(settings))


def setup(settings: Refine, context: hpcsim.Context) -> hpcsim.Simulation:
    run = Run(_problem(settings), context)
    method = GoldStandard(run, settings, starting_maps(run, settings))

    def record(output: hpcsim.Output, number: int) -> None:
        control = method.sampling, method.finished

        def write(state: Mapping[str, Any]) -> None:
            files_of_iteration(run, run.model.as_in(state), output).write_iteration(*control)

        output.later(write)
        if method.finished or number == settings.iterations:
            # Before the last checkpoint, which does not hold these maps.
            output.later(lambda _: _write(method, output))

    def results(output: hpcsim.Output) -> dict[str, Any]:
        degrees, pixels = _accuracy(run)
        accuracy = {"accuracy_deg": degrees, "accuracy_A": pixels * run.pixel_A}
        return {**results_of(run), "converged": method.finished, **accuracy, "fsc": run.model.fsc}

    state = run.model.state | method.state
    return hpcsim.Simulation.iterative(
        state, method.iterate, results, record=record, finished=lambda: method.finished
    )


def _accuracy(run: Run) -> hpcsim.Array:
    # The first iteration's reference has no grey scale to judge it by.
    return run.model.accuracy[:, 0].mean(0) * (1 if run.model.done > 1 else math.nan)


def _write(method: GoldStandard, output: hpcsim.Output) -> None:
    assert method.maps.final
    run, (*halves, whole) = method.run, method.maps.final
    files = RunFiles(run, run.model, output, run.settings.prefix)
    for ending, values in zip(_HALF_MAPS, halves):
        write_map(files.path(ending), values, run.pixel_A)
    files.write_model("", 0, whole[None])
    files.write_data()
    files.write_control(method.sampling, ["model.star"], method.finished)
    converged = "yes" if method.finished else "no"
    report = start_report(
        run, "Refinement", Converged=converged, Accuracy=f"{_accuracy(run)[0]:.2g}°"
    )
    report.slices("Map", whole, run.pixel_A)
    report.fsc("FSC of the half maps", {"half maps": run.model.fsc}, run.box, run.pixel_A)
    report.directions("Views", angles_of(run.model.matrices), run.problem.symmetry)
    show_convergence(run, report)
    report.write(output.path("report.html"))


job = relion_job(
    Refine,
    estimate,
    setup,
    ["report.html", *(f"{{prefix}}_{ending}" for ending in _ENDINGS)],
    reads=reference_paths,
)
