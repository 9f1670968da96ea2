"""Search from coarse poses to fine ones, for each particle's posterior over pose, shift and class."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.alignment.sampling import Level
from hpcsim_cryoem.alignment.scores import (
    ROW_MULTIPLE,
    Candidates,
    Evidence,
    SharedPoses,
    pieces,
    score_own,
    shift_phases,
)
from hpcsim_cryoem.imaging.slices import Spectrum

# A level passes on the likeliest poses that together hold this much of the posterior.
_KEPT_MASS = 0.999

# It keeps those too that lack this share of the mean loss to its grid.
_LOSS_MARGIN = 0.5

# Poses with less than 1 / _DRAWS of the posterior are drawn by lot in proportion to it, so a
# particle is back-projected at most about this many times, without bias.
_DRAWS = 16


@dataclass(frozen=True)
class Batch:
    """Particles as a search needs them. `data` and `power` are those of `Evidence`."""

    data: Array
    power: Array
    matrices: Array
    """Their poses so far."""
    origins_px: Array
    """Their shifts so far, which `data` no longer has."""
    lots: Array
    """For each, a random number from 0 to 1."""

    def __getitem__(self, rows: slice) -> "Batch":
        return Batch(*(each[rows] for each in vars(self).values()))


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
    """How many coarse poses each particle kept."""
    log_evidence: Array
    """Less the constant of `scores`."""


@dataclass(frozen=True)
class Priors:
    class_shares: Array
    """On the host."""
    offset_sigma_px: float
    any_scale: bool = False


@hpcsim.range_kernel
def _turn(at: Any, turned: Array, turns: Array, matrices: Array) -> None:
    parent, turn = at
    for i in range(3):
        for j in range(3):
            turned[parent, turn, i, j] = sum(
                turns[turn, i, m] * matrices[parent, m, j] for m in range(3)
            )


class _Stage:
    """A level, on the device."""

    def __init__(self, level: Level, spectrum: Spectrum) -> None:
        xp, terms = hpcsim.default_context().xp, spectrum.terms
        self.count, self.recentred = terms.count(level.shell), level.recentred
        # A pose that lies between this level's may be far better than its neighbours show.
        self.temperature = float(1 + _LOSS_MARGIN * level.loss / -np.log(1 - _KEPT_MASS))
        padding = (0, 0), (0, -self.count % ROW_MULTIPLE)
        frequencies = np.pad(terms.frequencies[:, : self.count], padding)
        self.frequencies, self.turns, self.log_priors, self.shifts_px = (
            xp.asarray(np.ascontiguousarray(each, np.float32))
            for each in (frequencies, level.turns, level.log_priors, level.shifts_px)
        )
        self.phases = shift_phases(self.shifts_px, self.frequencies, terms.box)

    def evidence(self, batch: Batch, priors: Priors) -> Evidence:
        xp, shape = hpcsim.default_context().xp, (len(batch.data), self.phases.shape[1])
        data, power = xp.zeros(shape, np.complex64), xp.zeros(shape, np.float32)
        data[:, : self.count] = batch.data[:, : self.count]
        power[:, : self.count] = batch.power[:, : self.count]
        tables = self.frequencies, self.shifts_px, self.phases
        weight = float(-0.5 / priors.offset_sigma_px**2)
        return Evidence(data, power, batch.origins_px, *tables, weight, priors.any_scale)

    def around(self, parents: Candidates) -> Candidates:
        """Each parent's children, one after another."""
        xp, shape = hpcsim.default_context().xp, (len(parents), len(self.turns))
        matrices = xp.empty((*shape, 3, 3), np.float32)
        _turn(shape, matrices, self.turns, parents.matrices)
        particles, classes = (xp.repeat(a, shape[1]) for a in (parents.particles, parents.classes))
        log_priors = (parents.log_priors[:, None] + self.log_priors).ravel()
        centres = xp.repeat(parents.centres_px, shape[1], 0) if self.recentred else None
        return Candidates(particles, classes, matrices.reshape(-1, 3, 3), log_priors, centres)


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
        xp = hpcsim.default_context().xp
        self.spectrum, self._priors, self._most_kept = spectrum, priors, most_kept
        self._stages = [_Stage(level, spectrum) for level in levels]
        filled = np.flatnonzero(priors.class_shares)
        self._classes = xp.asarray(filled, np.int32)
        self._log_shares = xp.asarray(np.log(priors.class_shares[filled]), np.float32)
        self._shared = None
        if is_global:
            first, upright = self._stages[0], xp.asarray(np.eye(3, dtype=np.float32)[None])
            poses = first.around(self._in_each_class(upright))
            self._shared = SharedPoses(spectrum, poses, first.count, slice_bytes)

    @property
    def particle_bytes(self) -> int:
        """What a particle takes of the largest temporary array that cannot be cut in pieces."""
        first = self._stages[0]
        poses = len(self._classes) * len(first.turns)
        if self._shared is None:
            return 36 * poses
        # At least a hundred or so rows, for the matrix products to run at speed.
        most = hpcsim.default_context().working_bytes // 32
        return min(most, max(4 * poses, first.phases.nbytes))

    def posterior(self, batch: Batch) -> Posterior:
        xp, stage = hpcsim.default_context().xp, self._stages[0]
        evidence, significant = stage.evidence(batch, self._priors), None
        if self._shared:
            tried = _Shared(self._shared.poses, self._shared.marginals(evidence))
        else:
            own = self._in_each_class(batch.matrices)
            slots = xp.arange(len(own)), len(self._classes)
            tried = self._try(stage, evidence, own, *slots)
        for before, stage in itertools.pairwise(self._stages):
            best, columns = hpcsim.top_k(tried.marginals, self._most_kept)
            shares = _shares(best / before.temperature)[0]
            kept = xp.cumsum(shares, 1) - shares < _KEPT_MASS
            significant = kept.sum(1) if significant is None else significant
            # In the order of the grid: that of near ties, and so the draw, would follow rounding.
            columns = xp.sort(xp.where(kept, columns, tried.marginals.shape[1]), 1)
            particles, ranks = xp.nonzero(kept)
            parents = tried.take(particles, columns[particles, ranks])
            if stage.recentred:
                # Scoring the few parents again is cheaper than keeping every pose's best shift.
                centres = _shifts(parents, evidence, self._score(evidence, parents, 2))
                parents = dataclasses.replace(parents, centres_px=centres)
            width = int(ranks.max()) + 1
            evidence = stage.evidence(batch, self._priors)
            tried = self._try(stage, evidence, parents, particles * width + ranks, width)
        return self._draw(tried, evidence, batch.lots, significant)

    def _in_each_class(self, matrices: Array) -> Candidates:
        xp, count, classes = hpcsim.default_context().xp, len(matrices), len(self._classes)
        return Candidates(
            xp.repeat(xp.arange(count, dtype=np.int32), classes),
            xp.tile(self._classes, count),
            xp.repeat(matrices, classes, 0),
            xp.tile(self._log_shares, count),
        )

    def _score(self, evidence: Evidence, poses: Candidates, which: int) -> Array:
        """One of the results of `score_own`."""
        parts = pieces(len(poses), max(evidence.phases[0].nbytes, 4 * len(evidence.phases)))
        results = [score_own(self.spectrum, evidence, poses[part])[which] for part in parts]
        return hpcsim.default_context().xp.concatenate(results, -1)

    def _try(
        self, stage: _Stage, evidence: Evidence, parents: Candidates, slots: Array, width: int
    ) -> "_Own":
        """`slots` has each parent's place in a table with `width` of them for each particle."""
        xp, poses, count = hpcsim.default_context().xp, stage.around(parents), len(evidence.data)
        marginals = xp.full((count * width, len(stage.turns)), -np.inf, np.float32)
        marginals[slots] = self._score(evidence, poses, 1).reshape(len(parents), -1)
        return _Own(poses, marginals.reshape(count, -1))

    def _draw(
        self, tried: "_Shared", evidence: Evidence, lots: Array, significant: Array
    ) -> Posterior:
        """Systematic sampling of the unlikely poses, with the weights that make up for it."""
        xp = hpcsim.default_context().xp
        shares, log_evidence = _shares(tried.marginals)
        everyone, best_columns = xp.arange(len(shares)), shares.argmax(1)
        chances = xp.minimum(_DRAWS * shares, 1)
        chances[everyone, best_columns] = 1
        passed = xp.floor(xp.cumsum(chances, 1) + lots[:, None])
        drawn = (chances == 1) | ((xp.diff(passed, prepend=0) > 0) & (chances > 0))
        weights = xp.where(drawn, shares / xp.maximum(chances, 1e-30), 0)
        weights /= weights.sum(1, keepdims=True)
        particles, columns = xp.nonzero(drawn)
        poses = tried.take(particles, columns)
        by_shift = _shares(xp.ascontiguousarray(self._score(evidence, poses, 0).T))[0]
        best = xp.flatnonzero(columns == best_columns[particles])
        return Posterior(
            poses,
            by_shift * weights[particles, columns, None],
            best,
            _shifts(poses[best], evidence, by_shift[best].argmax(1)),
            shares[everyone, best_columns] * by_shift[best].max(1),
            drawn.sum(1) if significant is None else significant,
            log_evidence,
        )

    @property
    def shifts_px(self) -> Array:
        """Those of `Posterior.weights`."""
        return self._stages[-1].shifts_px


@dataclass(frozen=True)
class _Shared:
    """Poses that were tried, and their marginals by particle and column."""

    poses: Candidates
    marginals: Array

    def take(self, particles: Array, columns: Array) -> Candidates:
        chosen = self.poses[columns]
        return dataclasses.replace(chosen, particles=particles.astype(np.int32))


@dataclass(frozen=True)
class _Own(_Shared):
    """A particle's poses come one after another, and fill the start of its row."""

    def take(self, particles: Array, columns: Array) -> Candidates:
        xp = hpcsim.default_context().xp
        return self.poses[
            xp.searchsorted(self.poses.particles, particles.astype(np.int32)) + columns
        ]


def _shifts(poses: Candidates, evidence: Evidence, numbers: Array) -> Array:
    shifts = evidence.shifts_px[numbers]
    return shifts if poses.centres_px is None else shifts + poses.centres_px


def _shares(logs: Array) -> tuple[Array, Array]:
    """Each row's exponentials over their sum, and the log of that sum."""
    xp = hpcsim.default_context().xp
    most = logs.max(1, keepdims=True)
    shares = xp.exp(logs - most)
    totals = shares.sum(1, keepdims=True)
    return shares / totals, (most + xp.log(totals))[:, 0]
