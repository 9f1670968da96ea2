"""The job `abinitio`."""

import dataclasses
from typing import Any

import hpcsim
from hpcsim_cryoem.alignment.sampling import Sampling, step_of
from hpcsim_cryoem.formats.mrc import write_map
from hpcsim_cryoem.jobs.flags import relion_job
from hpcsim_cryoem.jobs.iterations import classifying, estimate_of
from hpcsim_cryoem.jobs.settings import AbInitio
from hpcsim_cryoem.refinement.initial_model import BATCH_ROWS, InitialModel
from hpcsim_cryoem.refinement.run import Run
from hpcsim_cryoem.refinement.sizing import Problem

_MAP = "initial_model.mrc"


def _problem(settings: AbInitio) -> Problem:
    step = step_of(settings.healpix_order)
    offsets = settings.offset_range_px, settings.offset_step_px
    return Problem(settings, Sampling(3, step, *offsets, settings.oversampling, None))


def setup(settings: AbInitio, context: hpcsim.Context) -> hpcsim.Simulation:
    run = Run(_problem(settings), context, shuffle=settings.seed, batch_rows=BATCH_ROWS)
    simulation = classifying(InitialModel(run), "Initial model", lambda number: number % 10 == 0)

    def results(output: hpcsim.Output) -> Any:
        largest = context.to_host(run.model.maps[0, int(run.model.shares[0].argmax())])
        context.once(lambda: write_map(output.path(_MAP), largest, run.pixel_A))
        return simulation.results(output)

    return dataclasses.replace(simulation, results=results)


# The schedule is stretched over the iterations, so a restart cannot raise their number.
job = relion_job(
    AbInitio,
    lambda given: estimate_of(_problem(given)),
    setup,
    [_MAP, "report.html"],
    extendable=(),
)
