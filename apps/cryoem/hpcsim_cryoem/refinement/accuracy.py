"""How well a particle's pose and shift can be found against a map (Scheres 2012, section 2.4)."""

import numpy as np

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.imaging.poses import random_poses, turns
from hpcsim_cryoem.imaging.slices import Spectrum

# An error is within the accuracy while it leaves the likelihood above 1% of its best.
_LOG_ODDS = np.log(100)

_TRIAL_DEG = 0.5
_WORST = (180, 99)


def accuracy_of(spectrum: Spectrum, powers: Array) -> Array:
    """By class, in degrees and pixels. `powers` is a particle's CTF² / σ² by shell.

    The loss of likelihood is taken to grow with the square of the error.
    """
    context, terms, random = hpcsim.default_context(), spectrum.terms, np.random.default_rng(0)
    poses, axes = np.eye(3)[None], np.array([[0.0, 0, 1]])
    if spectrum.lattice.dimensions == 3:
        poses, axes = random_poses(random, 16), random_poses(random, 16)[:, 0]
    pairs = np.stack([poses, turns(_TRIAL_DEG * axes) @ poses]).reshape(-1, 3, 3)
    matrices = np.tile(pairs, (spectrum.classes, 1, 1)).astype(np.float32)
    classes = np.repeat(np.arange(spectrum.classes, dtype=np.int32), len(pairs))
    slices = context.to_host(spectrum.project(*map(context.xp.asarray, (matrices, classes))))
    here, turned = slices.reshape(spectrum.classes, 2, len(poses), -1).swapaxes(0, 1)
    count = slices.shape[1]
    weights = powers[terms.shell[:count]] / 2
    # A shift of one pixel, averaged over its direction.
    phase_squares = (2 * np.pi / terms.box) ** 2 * (terms.frequencies[:, :count] ** 2).sum(0) / 2
    losses = np.stack(
        [
            (abs(turned - here) ** 2).mean(1) @ weights / _TRIAL_DEG**2,
            (abs(here) ** 2).mean(1) @ (weights * phase_squares),
        ],
        1,
    )
    return np.minimum(np.sqrt(_LOG_ODDS / np.maximum(losses, 1e-30)), _WORST)
