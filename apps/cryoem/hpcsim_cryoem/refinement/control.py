"""What RELION's sampling.star and optimiser.star say of a run. Its programs need every key."""

import math
from typing import Any

import numpy as np

from hpcsim_cryoem.alignment.candidates import KEPT_MASS
from hpcsim_cryoem.alignment.sampling import Sampling
from hpcsim_cryoem.imaging.circle import EDGE_PX
from hpcsim_cryoem.refinement.model import Model
from hpcsim_cryoem.refinement.run import Run

# RELION's options that have no counterpart here, as it writes them when they are not in use.
_UNUSED = {
    "rlnSolventMask2Name": "None",
    "rlnTauSpectrumName": "None",
    "rlnMaximumCoarseImageSize": -1,
    "rlnIncrementImageSize": 10,
    "rlnDoMapEstimation": 1,
    "rlnNumberOfIterWithoutResolutionGain": 0,
    "rlnNumberOfIterWithoutChangingAssignments": 0,
    "rlnHasHighFscAtResolLimit": 0,
    "rlnHasLargeSizeIncreaseIterationsAgo": 0,
    "rlnDoOnlyFlipCtfPhases": 0,
    "rlnRefsAreCtfCorrected": 1,
    "rlnFixSigmaNoiseEstimates": 0,
    "rlnFixSigmaOffsetEstimates": 0,
    "rlnMaxNumberOfPooledParticles": 1,
}


def grid_of(run: Run, sampling: Sampling) -> dict[str, Any]:
    grid: dict[str, Any] = {
        "rlnIs3DSampling": int(run.dimensions == 3),
        "rlnIs3DTranslationalSampling": 0,
        "rlnPsiStep": float(sampling.step_deg),
        "rlnOffsetRange": sampling.offset_range_px * run.pixel_A,
        "rlnOffsetStep": sampling.offset_step_px * run.pixel_A,
        "rlnSamplingPerturbFactor": 0.5,
    }
    if run.dimensions == 3:
        grid["rlnHealpixOrder"] = max(0, round(math.log2(60 / sampling.step_deg)))
        grid |= {"rlnSymmetryGroup": run.problem.symmetry, "rlnTiltAngleLimit": -91.0}
    return grid


def optimiser_of(run: Run, model: Model, sampling: Sampling) -> dict[str, Any]:
    settings = run.settings
    degrees, pixels = np.einsum("hk,hki->i", model.shares, model.accuracy) / len(model.shares)
    changes = {
        "Orientations": model.course("turned_deg"),
        "Offsets": model.course("moved_px") * run.pixel_A,
        "Classes": model.course("reassigned"),
    }
    return {
        "rlnCurrentIteration": model.done,
        "rlnNumberOfIterations": settings.iterations,
        "rlnAdaptiveOversampleOrder": sampling.oversampling,
        "rlnAdaptiveOversampleFraction": KEPT_MASS,
        "rlnRandomSeed": settings.seed % 2**31,
        "rlnParticleDiameter": float(settings.particle_diameter_A),
        "rlnWidthMaskEdge": EDGE_PX,
        "rlnSolventMaskName": str(settings.solvent_mask),
        "rlnHighresLimitExpectation": float(settings.strict_highres_exp_A or -1),
        "rlnJoinHalvesUntilThisResolution": float(getattr(settings, "low_resol_join_halves_A", -1)),
        "rlnAutoLocalSearchesHealpixOrder": getattr(settings, "auto_local_healpix_order", 4),
        "rlnDoAutoRefine": int(len(model.maps) == 2),
        "rlnDoSkipAlign": int(sampling.sigma_deg == 0),
        "rlnDoZeroMask": int(settings.zero_mask),
        "rlnDoSolventFlattening": int(settings.flatten_solvent),
        "rlnDoCorrectNorm": int(settings.norm),
        "rlnDoCorrectScale": int(settings.scale),
        "rlnDoCorrectCtf": int(settings.ctf),
        "rlnDoIgnoreCtfUntilFirstPeak": int(settings.ctf_intact_first_peak),
        "rlnCtfDataArePhaseFlipped": int(settings.ctf_phase_flipped),
        "rlnBestResolutionThusFar": 1 / model.course("resolution_A").min(),
        "rlnOverallAccuracyRotations": degrees,
        "rlnOverallAccuracyTranslationsAngst": pixels * run.pixel_A,
        **{f"rlnChangesOptimal{name}": course[-1] for name, course in changes.items()},
        **{f"rlnSmallestChanges{name}": course.min() for name, course in changes.items()},
        "rlnSmallestChangesClasses": 0,
        **_UNUSED,
    }
