"""Lists of poses to try, and how one level of a search chooses those of the next."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.alignment.scores import add_exponential, small_exp, upload

KEPT_MASS = 0.999
"""A level passes on the likeliest poses that together hold this much of the posterior."""

# A pose whose log-posterior is this much below the best one's adds nothing to the mass.
_NEGLIGIBLE = 16

DRAWS = 16
"""Poses with less than 1 / DRAWS of the posterior are drawn by lot in proportion to it, so a
particle is back-projected at most about this many times, without bias."""


@dataclass(frozen=True)
class Candidates:
    """Poses, each with its particle, class, matrix and the log of its prior."""

    particles: Array
    columns: Array
    """Each one's place among its particle's."""
    classes: Array
    matrices: Array
    log_priors: Array
    centres_px: Array
    """What each adds to the shifts that it tries."""

    def __len__(self) -> int:
        return len(self.particles)

    def __getitem__(self, part: slice) -> "Candidates":
        return Candidates(*(each[part] for each in vars(self).values()))


@dataclass(frozen=True)
class Tried:
    """The log-posterior of poses, summed over their shifts, by particle and column."""

    poses: Candidates
    firsts: Array
    """Where in `poses` each particle's column 0 is."""
    marginals: Array
    best_shifts: Array
    shifts_px: Array
    """What `best_shifts` numbers."""

    def __getitem__(self, rows: slice) -> "Tried":
        own = self.firsts[rows], self.marginals[rows], self.best_shifts[rows]
        return Tried(self.poses, *own, self.shifts_px)


@dataclass(frozen=True)
class Chosen:
    """For each particle, the first `counts` of its row of `columns`."""

    columns: Array
    counts: Array
    """On the host."""


@dataclass(frozen=True)
class Drawn(Chosen):
    """The likeliest pose, and then a sample of the others."""

    weights: Array
    """They make up for the sampling, and a particle's add up to 1."""
    best_shares: Array
    log_evidence: Array


@hpcsim.range_kernel(approximate=True)
def _count(
    particle: int, counts: Array, best: Array, least: int, usual: int, margin: float
) -> None:
    top, wanted, seen, near = best[particle, 0], 0.0, 0, 1
    while seen < best.shape[1] and best[particle, seen] > -math.inf:
        gap, seen = top - best[particle, seen], seen + 1
        wanted += KEPT_MASS * math.exp(-gap)
        if gap < margin or seen <= least:
            near = min(seen, usual)
        elif gap > _NEGLIGIBLE:
            break
    significant = 0
    # Rounding may leave some of `wanted` at the end, where the columns have no pose.
    while wanted > 0 and significant < seen:
        wanted -= math.exp(best[particle, significant] - top)
        significant += 1
    counts[0, particle], counts[1, particle] = max(near, significant), max(significant, 1)
    counts[2, particle] = int(top - best[particle, best.shape[1] - 1] < _NEGLIGIBLE)


@hpcsim.range_kernel
def _sort(at: Any, ordered: Array, columns: Array, counts: Array) -> None:
    particle, rank = at
    if rank < counts[particle]:
        place = 0
        for other in range(counts[particle]):
            place += columns[particle, other] < columns[at]
        ordered[particle, place] = columns[at]


def choose(tried: Tried, least: int, usual: int, most: int, margin: float) -> tuple[Chosen, Array]:
    """Up to `most` poses that hold `KEPT_MASS`, and up to `usual` within `margin` of the best one's
    log-posterior; and on the host, how many the former are.

    They are in the order of the columns: that of near ties, and so the draw, would follow rounding.
    """
    context = hpcsim.default_context()
    counts = context.xp.empty((3, len(tried.marginals)), np.int32)
    for ranked in (usual, most):
        best, columns = hpcsim.top_k(tried.marginals, ranked)
        _count(len(best), counts, best, least, usual, margin)
        kept, significant, has_tail = context.to_host(counts)
        if ranked >= min(most, tried.marginals.shape[1]) or not has_tail.any():
            break
    ordered = context.xp.empty_like(columns)
    _sort((len(best), int(kept.max())), ordered, columns, counts[0])
    return Chosen(ordered, kept), significant


@hpcsim.range_kernel(approximate=True)
def _draw(
    particle: int,
    counts: Array,
    drawn: Array,
    weights: Array,
    best_shares: Array,
    log_evidence: Array,
    marginals: Array,
    lots: Array,
) -> None:
    most, total, best = marginals[particle, 0], 1.0, 0
    for column in range(1, marginals.shape[1]):
        best = column if marginals[particle, column] > most else best
        most, total = add_exponential(most, total, marginals[particle, column])
    passed, count, given = lots[particle], 1, 1 / total
    drawn[particle, 0], weights[particle, 0] = best, given
    for column in range(marginals.shape[1]):
        gap = marginals[particle, column] - most
        share = small_exp(gap) / total if gap > -2 * _NEGLIGIBLE else 0
        chance = 0 if column == best else min(DRAWS * share, 1)
        passed += chance
        if passed >= 1 and chance > 0:
            drawn[particle, count], weights[particle, count] = column, max(share, 1 / DRAWS)
            passed, count, given = passed - 1, count + 1, given + max(share, 1 / DRAWS)
    for place in range(count):
        weights[particle, place] /= given
    counts[particle], best_shares[particle] = count, 1 / total
    log_evidence[particle] = most + math.log(total)


def draw(tried: Tried, lots: Array) -> Drawn:
    """By systematic sampling."""
    context, shape = hpcsim.default_context(), (len(lots), DRAWS + 3)
    columns, counts = (context.xp.empty(each, np.int32) for each in (shape, len(lots)))
    found = [context.xp.empty(each, np.float32) for each in (shape, len(lots), len(lots))]
    _draw(len(lots), counts, columns, *found, tried.marginals, lots)
    return Drawn(columns, context.to_host(counts), *found)


@hpcsim.range_kernel
def _spawn(
    at: Any,
    particles: Array,
    columns: Array,
    classes: Array,
    matrices: Array,
    log_priors: Array,
    centres_px: Array,
    parents: Array,
    chosen: Array,
    firsts: Array,
    old_classes: Array,
    old_matrices: Array,
    old_priors: Array,
    old_centres_px: Array,
    best_shifts: Array,
    shifts_px: Array,
    turns: Array,
    turn_priors: Array,
    recentred: bool,
) -> None:
    """A row of `parents` has a particle, and the place of one of its chosen columns."""
    parent, turn = at
    child, particle, rank = parent * len(turns) + turn, parents[parent, 0], parents[parent, 1]
    column = chosen[particle, rank]
    old = firsts[particle] + column
    particles[child] = particle
    columns[child] = rank * len(turns) + turn
    classes[child] = old_classes[old]
    log_priors[child] = old_priors[old] + turn_priors[turn]
    for i in range(3):
        for j in range(3):
            matrices[child, i, j] = sum(
                turns[turn, i, m] * old_matrices[old, m, j] for m in range(3)
            )
    for axis in range(2):
        moved = shifts_px[best_shifts[particle, column], axis] if recentred else 0
        centres_px[child, axis] = old_centres_px[old, axis] + moved


def children_of(
    tried: Tried, chosen: Chosen, turns: Array, log_priors: Array, recentred: bool = False
) -> tuple[Candidates, Array]:
    """Each chosen pose after each of `turns`; and where each particle's start among them."""
    xp, old, counts = hpcsim.default_context().xp, tried.poses, chosen.counts
    starts, particles = np.cumsum(counts) - counts, np.repeat(np.arange(len(counts)), counts)
    parents = upload(np.stack([particles, np.arange(len(particles)) - starts[particles]], 1), "i4")
    count = len(parents) * len(turns)
    new = Candidates(*(xp.empty((count, *a.shape[1:]), a.dtype) for a in vars(old).values()))
    _spawn(
        *((len(parents), len(turns)), *vars(new).values(), parents, chosen.columns, tried.firsts),
        *(old.classes, old.matrices, old.log_priors, old.centres_px),
        *(tried.best_shifts, tried.shifts_px, turns, log_priors, recentred),
    )
    return new, upload(starts * len(turns), np.int32)


def in_each_class(matrices: Array, shares: Array) -> tuple[Tried, Chosen]:
    """What a search starts from: each particle's pose in every class that has a share, all chosen.

    Both arguments are on the host.
    """
    filled, count = np.flatnonzero(shares), len(matrices)
    particles, columns = np.divmod(np.arange(count * len(filled)), len(filled))
    whole = (upload(each, np.int32) for each in (particles, columns, filled[columns]))
    real = matrices[particles], np.log(shares[filled])[columns], np.zeros((len(columns), 2))
    poses = Candidates(*whole, *map(upload, real))
    table = poses.columns.reshape(count, -1)
    firsts = upload(np.arange(count) * len(filled), np.int32)
    tried = Tried(poses, firsts, None, upload([[0]], np.int32), upload([[0, 0]]))
    return tried, Chosen(table, np.full(count, len(filled)))
