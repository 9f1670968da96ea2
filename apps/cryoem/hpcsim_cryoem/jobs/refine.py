"""The job `refine`."""

import math
from typing import Any

import hpcsim
from hpcsim_cryoem.formats.mrc import write_map
from hpcsim_cryoem.imaging.poses import angles_of
from hpcsim_cryoem.jobs.flags import relion_job
from hpcsim_cryoem.jobs.iterations import estimate_of, files_of_iteration, start_run
from hpcsim_cryoem.jobs.settings import Refine
from hpcsim_cryoem.refinement.files import RunFiles
from hpcsim_cryoem.refinement.gold_standard import GoldStandard, sampling_of
from hpcsim_cryoem.refinement.outcome import results_of, show_convergence, start_report
from hpcsim_cryoem.refinement.references import reference_paths, starting_maps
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
    run = start_run(_problem(settings), context)
    method = GoldStandard(run, settings, starting_maps(run, settings))

    def record(output: hpcsim.Output, number: int) -> None:
        files = files_of_iteration(run, output, number)
        context.once(files.write_iteration, method.sampling, method.finished)

    def results(output: hpcsim.Output) -> dict[str, Any]:
        # The first iteration's reference has no grey scale to judge it by.
        degrees, pixels = run.model.accuracy[:, 0].mean(0) * (1 if run.model.done > 1 else math.nan)
        context.once(_write, method, output, degrees)
        accuracy = {"accuracy_deg": degrees, "accuracy_A": pixels * run.pixel_A}
        return {**results_of(run), "converged": method.finished, **accuracy, "fsc": run.model.fsc}

    state = run.model.state | method.state
    return hpcsim.Simulation.iterative(
        state, method.iterate, results, record=record, finished=lambda: method.finished
    )


def _write(method: GoldStandard, output: hpcsim.Output, accuracy_deg: float) -> None:
    run = method.run
    files = RunFiles(run, output, run.settings.prefix)
    for ending, values in zip(_HALF_MAPS, method.maps.unfiltered):
        write_map(files.path(ending), values, run.pixel_A)
    files.write_model("", 0, method.maps.whole)
    files.write_data()
    files.write_control(method.sampling, ["model.star"], method.finished)
    facts = {"Converged": "yes" if method.finished else "no", "Accuracy": f"{accuracy_deg:.2g}°"}
    report = start_report(run, "Refinement", **facts)
    report.slices("Map", method.maps.whole[0], run.pixel_A)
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
