"""The poses and shifts that a search tries, from its coarse level to its fine one."""

import math
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from hpcsim_cryoem.alignment.pruning import GLOBAL, IN_PLANE, LOCAL, POLISHING, Level
from hpcsim_cryoem.imaging.poses import Reals, matrices_of, random_poses, turns

# A local search reaches this many standard deviations from a particle's pose.
_LOCAL_REACH = 3

# By the map's dimensions: the waves that a coarse level uses are this much shorter than the arc
# that one of its steps moves the particle's rim by (Scheres 2012).
_MARGIN = {2: 1.5, 3: 1.2}

# A grid that costs more log-likelihood than this sways a particle's class as its structure does.
# Classes then turn against each other, to fill the gaps between each other's poses.
_HARMLESS_LOSS = 4


@dataclass(frozen=True)
class Sampling:
    """Steps are those of the coarse level. Each of `oversampling` further levels halves them."""

    dimensions: int
    step_deg: float = 360
    offset_range_px: float = 0
    offset_step_px: float = 1
    oversampling: int = 0
    sigma_deg: float | None = 0
    """The width of a local search. None makes it global, and 0 keeps the poses."""
    polishing: int = 0
    """The most further levels, which are added while the steps are too coarse for the signal."""

    @property
    def fine_step_deg(self) -> float:
        return self.step_deg / 2**self.oversampling

    @property
    def fine_shifts(self) -> int:
        """About how many the last level tries."""
        return math.ceil(math.pi * (self.offset_range_px / self.offset_step_px) ** 2 + 1) * (
            4**self.oversampling
        )

    def coarse_poses(self, copies: int) -> int:
        """About how many the first level tries in a class, with so many copies by symmetry."""
        if self.sigma_deg is not None:
            return math.ceil(4.2 * (_LOCAL_REACH * self.sigma_deg / self.step_deg) ** 3 + 1)
        directions = 12 * (60 / self.step_deg) ** 2 / copies if self.dimensions == 3 else 1
        return math.ceil(directions * 360 / self.step_deg)

    def levels(
        self,
        group: Reals,
        last_shell: int,
        box_in_diameters: float,
        random: np.random.Generator,
        losses: Reals | None = None,
    ) -> list[Level]:
        """`random` moves the grids, so that no pose stays between their points for long.

        `losses` are those of `Sharpness`, for a typical class.
        """
        is_global = self.sigma_deg is None
        poses, priors = self._global(group, random) if is_global else self._local(random)
        coarse_keeping = IN_PLANE if self.dimensions == 2 else GLOBAL if is_global else LOCAL
        shifts = self._shifts(random)
        levels: list[Level] = []
        children = _cube(2, 3) if self.dimensions == 3 else _cube(2, 1) * [0, 0, 1]
        for depth in range(self.oversampling + self.polishing + 1):
            step = self.step_deg / 2**depth * (self.sigma_deg != 0)
            offset_step = self.offset_step_px / 2**depth * (self.offset_range_px > 0)
            shell = last_shell
            if depth < self.oversampling and step:
                arc = math.radians(step) / 2 / _MARGIN[self.dimensions]
                shell = min(shell, math.ceil(box_in_diameters / arc))
            # The mean squares of the errors within a cell.
            errors = np.array([math.log2(len(children)) * step**2, 2 * offset_step**2]) / 12
            lost = np.zeros((shell + 1, 2)) if losses is None else losses[: shell + 1] * errors
            is_coarse, is_shared = depth < self.oversampling, is_global and not depth
            keeping = coarse_keeping if is_coarse else POLISHING
            level = Level(poses, priors, shifts, lost, keeping, depth > self.oversampling)
            # In 2-D, what tells the angles apart says little of what tells the classes apart.
            if self.dimensions == 3 and is_coarse:
                level = level.shortened()
            if self.dimensions == 3 and not is_shared:
                levels += level.screened(len(poses) * (levels[-1].keeping.least if depth else 1))
            else:
                levels.append(level)
            if depth >= self.oversampling and level.loss < _HARMLESS_LOSS:
                break
            poses = turns(children * step / 2)
            priors = np.full(len(children), -np.log(len(children)))
            if offset_step and depth < self.oversampling:
                shifts = (shifts[:, None] + _cube(2, 2) * offset_step / 2).reshape(-1, 2)
            elif offset_step:
                shifts = _cube(4, 2) * offset_step / 2
        return levels

    def _global(self, group: Reals, random: np.random.Generator) -> tuple[Reals, Reals]:
        count = 2 * math.ceil(180 / self.step_deg - 1e-6)
        psi = (np.arange(count) + random.random()) * 360 / count
        views = np.eye(3)[None]
        if self.dimensions == 3:
            views = matrices_of(healpix(round(60 / self.step_deg))) @ random_poses(random, 1)
            views = views[_in_one_unit(views[:, 2], group, math.radians(self.step_deg) / 4)]
        poses = (matrices_of(psi[:, None] * [0, 0, 1])[:, None] @ views).reshape(-1, 3, 3)
        return poses, np.full(len(poses), -math.log(len(poses)))

    def _local(self, random: np.random.Generator) -> tuple[Reals, Reals]:
        if not self.sigma_deg:
            return np.eye(3)[None], np.zeros(1)
        radius = max(1, _LOCAL_REACH * self.sigma_deg / self.step_deg)
        points = _ball(radius, 3) + random.uniform(-0.25, 0.25, 3)
        vectors = self.step_deg * points @ random_poses(random, 1)[0]
        priors = -0.5 * (vectors**2).sum(1) / self.sigma_deg**2
        return turns(vectors), priors - np.logaddexp.reduce(priors)

    def _shifts(self, random: np.random.Generator) -> Reals:
        if not self.offset_range_px:
            return np.zeros((1, 2))
        points = _ball(self.offset_range_px / self.offset_step_px, 2)
        return self.offset_step_px * (points + random.uniform(-0.25, 0.25, 2))


def step_of(healpix_order: int) -> float:
    """In degrees."""
    return 60 / (1 << healpix_order)


def step_for(healpix_order: int, sigma_deg: float | None) -> float:
    """The order's step, or the width of a narrower local search. A wider step would leave its
    grid's jitter and its children, whose prior is flat, outside the search's reach."""
    return min(step_of(healpix_order), sigma_deg or math.inf)


def healpix(side: int) -> Reals:
    """(rot, tilt, 0) of the centres of the 12 side² pixels (Górski et al. 2005, section 4.1)."""
    rings = []
    for ring in range(1, 4 * side):
        from_pole = min(ring, 4 * side - ring)
        in_cap, quarter = from_pole < side, min(from_pole, side)
        height = 1 - (from_pole / side) ** 2 / 3 if in_cap else (4 - 2 * from_pole / side) / 3
        rot = (np.arange(4 * quarter) + 0.5 * (in_cap or (ring - side) % 2 == 0)) * 90 / quarter
        tilt = math.degrees(math.acos(math.copysign(height, 2 * side - ring)))
        rings.append(np.stack([rot, np.full_like(rot, tilt), np.zeros_like(rot)], 1))
    return np.concatenate(rings)


def _in_one_unit(directions: Reals, group: Reals, slack: float) -> npt.NDArray[np.bool_]:
    """Those nearer to a point on no axis than to its copies, or within `slack` of that.

    A coarse grid may have none in a small unit, and then gives its nearest.
    """
    centre = np.array([0.171, 0.093, 0.981])
    walls = centre - group[1:] @ centre
    walls /= np.linalg.norm(walls, axis=1, keepdims=True)
    depths = (directions @ walls.T).min(1, initial=1)
    return np.asarray(depths >= min(-slack, depths.max()))


def _cube(side: int, dimensions: int) -> Reals:
    """Points 1 apart, around 0."""
    return np.indices((side,) * dimensions, float).reshape(dimensions, -1).T - (side - 1) / 2


def _ball(radius: float, dimensions: int) -> Reals:
    points = _cube(2 * int(radius + 1e-6) + 1, dimensions)
    return points[(points**2).sum(1) <= radius**2 + 1e-6]
