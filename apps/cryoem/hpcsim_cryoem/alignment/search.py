"""Search from coarse poses to fine ones, for a particle's posterior over pose, shift and class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.alignment.candidates import (
    DRAWS,
    Candidates,
    Chosen,
    Drawn,
    Tried,
    children_of,
    choose,
    draw,
    in_each_class,
)
from hpcsim_cryoem.alignment.own_poses import OwnPoses
from hpcsim_cryoem.alignment.pruning import POLISHING, Level
from hpcsim_cryoem.alignment.scores import Batch, Scoring, Shifts, pieces, small_exp, upload
from hpcsim_cryoem.alignment.shared_poses import SharedPoses
from hpcsim_cryoem.imaging.slices import Spectrum

USUAL_KEPT = 128
"""A level's margin keeps no more poses than this, and batches are sized for so many. Only a flat
posterior takes more, to hold its mass."""

# A screen may keep this many times as many poses as a level, so that it seldom has to cut the mass.
_SCREEN_ROOM = 8

# A global search takes this many particles at once, or this many shifted ones, whatever the memory:
# a product with fewer rows would wait for its slices.
LEAST_PARTICLES, _LEAST_ROWS = 32, 1024


@dataclass(frozen=True)
class Posterior:
    poses: Candidates
    weights: Array
    """By pose and shift. A particle's add up to 1."""
    best: Array
    """For each particle, its likeliest among `poses`."""
    best_shifts_px: Array
    best_probability: Array
    significant: Array
    """On the host: how many coarse poses hold `KEPT_MASS` of each particle's posterior."""
    log_evidence: Array
    """Less the constant of `scores`."""


def _joined(parts: Sequence[Posterior]) -> Posterior:
    """Those of consecutive particles, as one."""
    xp, particles, poses, rows = hpcsim.default_context().xp, 0, 0, []
    for part in parts:
        own = replace(part.poses, particles=part.poses.particles + particles)
        best = part.best + poses, part.best_shifts_px, part.best_probability
        rows.append((*vars(own).values(), part.weights, *best, part.log_evidence))
        particles, poses = particles + len(part.best), poses + len(own)
    *fields, weights, best, shifts_px, probability, evidence = map(xp.concatenate, zip(*rows))
    counts = np.concatenate([part.significant for part in parts])
    return Posterior(Candidates(*fields), weights, best, shifts_px, probability, counts, evidence)


@dataclass(frozen=True)
class Priors:
    class_shares: Array
    """On the host."""
    offset_sigma_px: float
    any_scale: bool = False


class _Stage:
    """A level, on the device."""

    def __init__(self, level: Level, own: OwnPoses, classes: int, most_kept: int) -> None:
        self.own, self.turns, self.is_screen = own, len(level.turns), level.is_screen
        self.children = upload(level.turns), upload(level.log_priors)
        self._recentred = level.recentred
        self.usual = min(most_kept, USUAL_KEPT) * (_SCREEN_ROOM if level.is_screen else 1)
        least = level.keeping.least + level.keeping.more_a_class * (classes - 1)
        margin = float(level.keeping.margin(level.loss))
        # Polishing only sharpens the best fine poses, and would multiply a flat posterior's.
        most = self.usual if level.keeping is POLISHING else max(self.usual, most_kept)
        self.choice = least, self.usual, most, margin

    def after(self, tried: Tried, chosen: Chosen, batch: Batch) -> Tried:
        columns = int(chosen.counts.max()) * self.turns
        table = self.own.table(
            *children_of(tried, chosen, *self.children, self._recentred), columns
        )
        for _ in self.own.fill(table, batch):
            pass
        return table


@hpcsim.range_kernel(approximate=True)
def _weigh_shifts(
    at: Any,
    weights: Array,
    best_shifts_px: Array,
    best_probability: Array,
    log_shares: Array,
    pose_weights: Array,
    best_shares: Array,
    particles: Array,
    columns: Array,
    centres_px: Array,
    best_shifts: Array,
    shifts_px: Array,
) -> None:
    pose, shift = at
    particle, column = particles[pose], columns[pose]
    share = small_exp(log_shares[shift, pose])
    weights[pose, shift] = pose_weights[particle, column] * share
    if column == 0 and shift == best_shifts[particle, 0]:
        best_probability[particle] = best_shares[particle] * share
        for axis in range(2):
            best_shifts_px[particle, axis] = centres_px[pose, axis] + shifts_px[shift, axis]


class Search:
    """What all particles share in one iteration. Lanes may use it at the same time."""

    def __init__(
        self,
        spectrum: Spectrum,
        levels: Sequence[Level],
        is_global: bool,
        priors: Priors,
        most_kept: int,
        slice_bytes: int,
    ) -> None:
        self.spectrum, self._shares = spectrum, priors.class_shares
        self.shifts_px = levels[-1].shifts_px
        """On the host: those of `Posterior.weights`."""
        scoring = Scoring(float(-0.5 / priors.offset_sigma_px**2), priors.any_scale)
        self._classes = int(np.count_nonzero(self._shares))
        self._stages: list[_Stage] = []
        for level in reversed(levels):
            shifts = Shifts(level.shifts_px, spectrum.terms, level.shell)
            own = OwnPoses(spectrum, shifts, scoring, rough=level is not levels[-1])
            self._stages.insert(0, _Stage(level, own, self._classes, most_kept))
        self._unturned = upload(np.eye(3)[None]), upload([0])
        self._shared, first = None, self._stages[0]
        if is_global:
            turns, logs = (each[: first.turns // 2] for each in first.children)
            poses, _ = children_of(*in_each_class(np.eye(3)[None], self._shares), turns, logs)
            self._shared = SharedPoses(spectrum, shifts, scoring, poses, slice_bytes)

    @property
    def particle_bytes(self) -> int:
        """What a particle takes of the largest temporary array, unless its posterior is flat."""
        first = self._stages[0]
        poses = self._classes * first.turns
        sizes = [36 * poses, 4 * DRAWS * len(self.shifts_px)]
        if self._shared:
            least = min(LEAST_PARTICLES, -(-_LEAST_ROWS // len(first.own.shifts_px)))
            most = hpcsim.default_context().working_bytes // least
            sizes[0] = min(most, max(4 * poses, self._shared.particle_bytes))
        for before, stage in pairwise(self._stages):
            poses = min(poses, before.usual) * stage.turns
            sizes.append(36 * poses)
        return max(sizes)

    def posterior(self, batch: Batch) -> Posterior:
        if self._shared:
            tried = self._shared.score(batch, rough=len(self._stages) > 1)
        else:
            start = in_each_class(hpcsim.default_context().to_host(batch.matrices), self._shares)
            tried = self._stages[0].after(*start, batch)
        return self._finish([tried], self._stages, batch)

    def _finish(self, held: list[Tried], stages: Sequence[_Stage], batch: Batch) -> Posterior:
        """`held` gives up the table of the first of `stages`, so that its memory can be freed."""
        tried, counts = held.pop(), []
        for n, (before, stage) in enumerate(pairwise(stages)):
            chosen, significant = choose(tried, *before.choice)
            counts += [significant] * (not before.is_screen)
            # Flat posteriors may overfill the children's matrices, or the table of their scores.
            needed = stage.turns * max(36 * int(chosen.counts.mean()), 4 * int(chosen.counts.max()))
            if len(parts := pieces(len(significant), needed)) > 1:
                whole = _joined([self._finish([tried[p]], stages[n:], batch[p]) for p in parts])
                return replace(whole, significant=[*counts, whole.significant][0])
            tried = stage.after(tried, chosen, batch)
        drawn = draw(tried, batch.lots)
        found = self._with_shifts(tried, drawn, batch)
        return Posterior(*found, [*counts, drawn.counts][0], drawn.log_evidence)

    def _with_shifts(
        self, tried: Tried, drawn: Drawn, batch: Batch
    ) -> tuple[Candidates, Array, Array, Array, Array]:
        """The first fields of `Posterior`. Scoring these few again spares keeping all scores."""
        xp, own = hpcsim.default_context().xp, self._stages[-1].own
        poses, firsts = children_of(tried, drawn, *self._unturned)
        table = own.table(poses, firsts, drawn.weights.shape[1])
        weights = xp.empty((len(poses), len(self.shifts_px)), np.float32)
        best = xp.zeros((len(firsts), 2), np.float32), xp.zeros(len(firsts), np.float32)
        for part, log_shares in own.fill(table, batch):
            some = poses[part]
            _weigh_shifts(
                *(weights[part].shape, weights[part], *best, log_shares, drawn.weights),
                drawn.best_shares,
                *(some.particles, some.columns, some.centres_px, table.best_shifts, own.shifts_px),
            )
        return poses, weights, firsts, *best
