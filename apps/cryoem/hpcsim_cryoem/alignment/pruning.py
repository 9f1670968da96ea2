"""The levels of a search: how many shells each takes, and which of its poses it may drop.

The margins cover the largest gaps that were seen on simulated and real particles.
`benchmarks/cryoem_agreement.py` counts the best poses that they lose.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hpcsim_cryoem.imaging.poses import Reals


class Keeping(NamedTuple):
    """A level keeps its `least` best poses, and all whose log-posterior is within a margin."""

    least: int
    gap: float
    gap_a_root: float
    gap_a_loss: float
    more_a_class: int = 0
    """Adds to `least` for each further class: like classes have like peaks."""

    def margin(self, loss: Reals | float) -> Reals:
        return np.asarray(self.gap + self.gap_a_root * np.sqrt(loss) + self.gap_a_loss * loss)


POLISHING = Keeping(1, 5, 0, 0.5)

LOCAL = Keeping(4, 5, 0, 1, 4)
"""A pose between a grid's may be far better than they show, and be the child of any around it."""

GLOBAL = Keeping(10, 10, 4, 1, 10)
"""Its cells are not quite those of their children, and other peaks compete."""

IN_PLANE = Keeping(8, 5, 5, 1)
"""In 2-D a peak has only two poses around it, and few of the classes are alike."""

SCREEN = Keeping(4, 10, 7, 0)
"""It bounds what the remaining shells can add to one pose over another. If the model is right and
the particle's pose is on the grid, the likelihood ratio is a martingale, so they make up a gap g
with a chance under exp(-g). Between the grid's poses the gap's own noise counts too."""

# A coarse level takes no more shells once its angles lose this much, or this share of what they
# would with all.
_TELLING_LOSS, _TELLING_SHARE = 50, 0.95

# Fewer shells than this save nothing, since rows of terms are padded.
_LEAST_SHELL = 6

# A screen takes launches of its own, so it must leave no more than this share of the work.
_WORTHWHILE = 0.7

# More shells make a screen safer. It takes as many as this multiple of the least work allows.
_SLACK = 1.2


@dataclass(frozen=True)
class Level:
    """The first level of a global search has poses in `turns`, and the second half of them is the
    first after half a turn in the image's plane. Any other level has rotations of the image's
    frame, to apply to each pose that the level before it kept, or to a particle's own."""

    turns: Reals
    log_priors: Reals
    shifts_px: Reals
    losses: Reals
    """By shell, up to its last: the log-likelihood that the nearest of its poses lacks on average,
    and that the nearest of its shifts does."""
    keeping: Keeping
    recentred: bool = False
    """Whether the shifts start from the best one of the level before."""

    @property
    def shell(self) -> int:
        return len(self.losses) - 1

    @property
    def loss(self) -> float:
        return float(self.losses[-1].sum())

    @property
    def is_screen(self) -> bool:
        """Whether the next level has the same poses and shifts, and more shells."""
        return self.keeping is SCREEN

    def shortened(self) -> "Level":
        """Without the shells that it does not need to tell its poses apart."""
        angles = self.losses[:, 0]
        if not angles[-1] > 0:
            return self
        shell = int(np.argmax(angles >= min(_TELLING_LOSS, _TELLING_SHARE * angles[-1])))
        return replace(self, losses=self.losses[: max(shell, _LEAST_SHELL) + 1])

    def screened(self, poses: int) -> list["Level"]:
        """The level, after a screen if a few of its shells can rule out most of so many poses."""
        # Around a peak, the log-likelihood falls by 4 times the loss times the square of the steps.
        squares = SCREEN.margin(self.losses.sum(1)) / (4 * self.losses[:, 0] + 1e-9) + 0.25
        survivors = np.maximum(4 / 3 * math.pi * squares**1.5, SCREEN.least)
        shells = np.maximum(np.arange(self.shell + 1), _LEAST_SHELL)
        work = (shells / self.shell) ** 2 + survivors / poses
        if not work.min() <= _WORTHWHILE:
            return [self]
        shell = shells[work <= _SLACK * work.min()][-1]
        return [
            replace(self, losses=self.losses[: shell + 1], keeping=SCREEN),
            replace(self, turns=np.eye(3)[None], log_priors=np.zeros(1), recentred=False),
        ]
