"""All that a run has learnt, in arrays that every rank holds alike and a checkpoint stores."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

import hpcsim
from hpcsim_cryoem.formats.particles import Particles
from hpcsim_cryoem.imaging.poses import matrices_of
from hpcsim_cryoem.refinement.phases import PHASES

MOST_ITERATIONS = 9999

HISTORY = (
    "resolution_A",
    "step_deg",
    "turned_deg",
    "moved_px",
    "reassigned",
    "best_probability",
    "log_likelihood",
    "seconds",
    *(f"{name}_seconds" for name in PHASES),
    "sent_bytes",
)
"""What each iteration notes. The changes of pose and shift are medians over the particles."""

_FIRST_OFFSET_SIGMA_A = 10


class Model:
    """The first axis of what is not a particle's own is the half set. Most jobs have only one."""

    def __init__(self, particles: Particles, halves: int, classes: int, dimensions: int) -> None:
        count, grid = len(particles), particles.optics[0]
        shells = grid.box // 2 + 1
        xp = hpcsim.default_context().xp
        self.maps = xp.zeros((halves, classes, *[grid.box] * dimensions), np.float32)
        """On the device, unlike the rest."""
        self.ratios = np.zeros((halves, classes, shells))
        """Of each map's signal to its noise."""
        self.shares = np.full((halves, classes), 1 / classes)
        self.accuracy = np.zeros((halves, classes, 2))
        """With which a particle's pose (degrees) and shift (pixels) can be found."""
        self.fsc = np.zeros(shells)
        self.noise = np.ones((halves, len(particles.optics), shells))
        """By optics group, the variance of a term's real or imaginary part."""
        self.powers = np.zeros((halves, shells))
        """The particles' mean CTF² / σ²."""
        self.scales = np.ones((halves, len(particles.scale_group_names)))
        """Of the signal in each group of micrographs."""
        angles = np.zeros((count, 3)) if particles.angles_deg is None else particles.angles_deg
        self.matrices = matrices_of(angles if dimensions == 3 else angles * [0, 0, 1])
        self.origins_px = particles.origins_A / grid.pixel_A
        spread = max(_FIRST_OFFSET_SIGMA_A / grid.pixel_A, np.sqrt(np.mean(self.origins_px**2)))
        self.offset_sigma_px = np.full(halves, spread)
        self.classes = np.zeros(count, np.int32)
        self.norms = np.ones(count)
        """What each image is divided by."""
        self.best_probability = np.zeros(count)
        self.significant = np.zeros(count, np.int32)
        self.log_likelihood = np.zeros(count)
        self.history = np.full((MOST_ITERATIONS + 1, len(HISTORY)), np.nan)

    @property
    def state(self) -> dict[str, Any]:
        return dict(vars(self))

    def as_in(self, state: Mapping[str, Any]) -> Self:
        """With the arrays of a copy of its state."""
        then = copy.copy(self)
        vars(then).update({name: state[name] for name in vars(self)})
        return then

    @property
    def done(self) -> int:
        """How many iterations."""
        return int(np.isfinite(self.history[1:, 0]).sum())

    def course(self, name: str) -> np.ndarray[Any, Any]:
        """One entry of `HISTORY`, from the first iteration on."""
        return self.history[1 : self.done + 1, HISTORY.index(name)]
