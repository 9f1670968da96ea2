"""The job `class3d`."""

import hpcsim
from hpcsim_cryoem.alignment.sampling import Sampling, step_for
from hpcsim_cryoem.jobs.flags import relion_job
from hpcsim_cryoem.jobs.iterations import classifying, estimate_of
from hpcsim_cryoem.jobs.settings import Class3D
from hpcsim_cryoem.refinement.classification import Classification
from hpcsim_cryoem.refinement.references import reference_paths, starting_maps
from hpcsim_cryoem.refinement.run import Run
from hpcsim_cryoem.refinement.sizing import Problem


def _problem(settings: Class3D) -> Problem:
    step = step_for(settings.healpix_order, settings.sigma_angle_deg)
    offsets = settings.offset_range_px, settings.offset_step_px
    sampling = Sampling(3, step, *offsets, settings.oversampling, settings.sigma_angle_deg)
    return Problem(settings, Sampling(3) if settings.skip_align else sampling)


def setup(settings: Class3D, context: hpcsim.Context) -> hpcsim.Simulation:
    run = Run(_problem(settings), context)
    return classifying(Classification(run, starting_maps(run, settings)), "3-D classes")


job = relion_job(
    Class3D,
    lambda given: estimate_of(_problem(given)),
    setup,
    ["report.html"],
    reads=reference_paths,
)
