"""The job `class2d`."""

import hpcsim
from hpcsim_cryoem.alignment.sampling import Sampling
from hpcsim_cryoem.jobs.flags import relion_job
from hpcsim_cryoem.jobs.iterations import classifying, estimate_of
from hpcsim_cryoem.jobs.settings import Class2D
from hpcsim_cryoem.refinement.classification import Classification
from hpcsim_cryoem.refinement.run import Run
from hpcsim_cryoem.refinement.sizing import Problem


def _problem(settings: Class2D) -> Problem:
    offsets = settings.offset_range_px, settings.offset_step_px
    sampling = Sampling(2, settings.psi_step_deg, *offsets, settings.oversampling, None)
    return Problem(settings, Sampling(2) if settings.skip_align else sampling)


def estimate(settings: Class2D) -> hpcsim.Estimate:
    if settings.solvent_mask:
        raise hpcsim.InputError("class2d takes no solvent_mask: its classes are masked by a circle")
    return estimate_of(_problem(settings))


def setup(settings: Class2D, context: hpcsim.Context) -> hpcsim.Simulation:
    method = Classification(Run(_problem(settings), context), None, settings.center_classes)
    plan = method.run.problem.mini_batches
    # A large set's table takes longer to write than a mini-batch to classify.
    return classifying(method, "2-D classes", lambda n: n % 5 == 0 or plan.size(n) == plan.portions)


job = relion_job(Class2D, estimate, setup, ["report.html"])
