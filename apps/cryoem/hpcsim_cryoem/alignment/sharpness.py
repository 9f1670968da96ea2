"""How fast a particle's likelihood falls as its pose or shift errs (Scheres 2012)."""

from dataclasses import dataclass

import numpy as np

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.imaging.poses import random_poses, turns
from hpcsim_cryoem.imaging.slices import Spectrum

# An error is within the accuracy while it leaves the likelihood above 1% of its best.
_LOG_ODDS = np.log(100)

_TRIAL_DEG = 0.5
_WORST = (180, 99)


@dataclass(frozen=True)
class Sharpness:
    """The loss of log-likelihood is taken to grow with the square of the error."""

    losses: Array
    """By class and by the last shell that is used: for one degree, and for one pixel."""

    @property
    def accuracy(self) -> Array:
        """By class, in degrees and pixels."""
        return np.minimum(np.sqrt(_LOG_ODDS / np.maximum(self.losses[:, -1], 1e-30)), _WORST)


def sharpness_of(spectrum: Spectrum, powers: Array) -> Sharpness:
    """`powers` is the particles' mean CTF² / σ² by shell."""
    context, terms, random = hpcsim.default_context(), spectrum.terms, np.random.default_rng(0)
    poses, axes = np.eye(3)[None], np.array([[0.0, 0, 1]])
    if spectrum.lattice.dimensions == 3:
        poses, axes = random_poses(random, 16), random_poses(random, 16)[:, 0]
    pairs = np.stack([poses, turns(_TRIAL_DEG * axes) @ poses]).reshape(-1, 3, 3)
    matrices = np.tile(pairs, (spectrum.classes, 1, 1)).astype(np.float32)
    classes = np.repeat(np.arange(spectrum.classes, dtype=np.int32), len(pairs))
    slices = context.to_host(spectrum.project(*map(context.xp.asarray, (matrices, classes))))
    here, turned = slices.reshape(spectrum.classes, 2, len(poses), -1).swapaxes(0, 1)
    shells, k = terms.shell[: slices.shape[1]], terms.frequencies[:, : slices.shape[1]]
    by_turning = (abs(turned - here) ** 2).mean(1) / _TRIAL_DEG**2
    # Averaged over the shift's direction.
    by_shifting = (abs(here) ** 2).mean(1) * (2 * np.pi / terms.box) ** 2 * (k**2).sum(0) / 2
    losses = np.stack([by_turning, by_shifting], -1) * powers[shells, None] / 2
    return Sharpness(losses.cumsum(1)[:, [terms.count(shell) - 1 for shell in np.unique(shells)]])
