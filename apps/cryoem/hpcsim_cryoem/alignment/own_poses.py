"""Score poses that each belong to one particle.

The particle is multiplied into the slice, so that all poses share one matrix of phases. Threads and
vector lanes take consecutive poses, which mostly reach the same voxels.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.alignment.candidates import Candidates, Tried
from hpcsim_cryoem.alignment.scores import (
    Batch,
    Scoring,
    Shifts,
    add_exponential,
    log_likelihood,
    log_shift_prior,
    phase,
    pieces,
    reals,
    squared,
)
from hpcsim_cryoem.imaging.lattice import Steps
from hpcsim_cryoem.imaging.slices import Spectrum, interpolate, plane, within

# A thread takes a run of terms, and has the voxels of two on their way at once.
_RUN = 16

# Poses in a row of products. This fills vectors, and the words that tensor cores want.
_POSES_AT_ONCE = 16


@hpcsim.range_kernel
def _multiply(
    at: Any,
    products: Array,
    values: Array,
    steps: Steps,
    k: Array,
    count: int,
    data: Array,
    power: Array,
    particles: Array,
    classes: Array,
    matrices: Array,
    centres_px: Array,
    box: int,
) -> None:
    """A pose's column has the two parts of each term's product, and then each run's energy."""
    run, pose = at
    particle, number, axes = particles[pose], classes[pose], plane(matrices, pose, steps)
    moved, energy = centres_px[pose, 0] != 0 or centres_px[pose, 1] != 0, 0.0
    for first in range(_RUN * run, _RUN * (run + 1), 2):
        terms = first, first + 1
        points = tuple(within(axes, k[0, term], k[1, term]) for term in terms)
        slices = tuple(interpolate(values, number, point, steps) for point in points)
        for term, value in zip(terms, slices):
            given = 0j
            if term < count:
                given = data[particle, term]
                energy += power[particle, term] * squared(value)
            if moved:
                given *= phase(centres_px, pose, k, term, box)
            product = given.conjugate() * value
            products[2 * term, pose], products[2 * term + 1, pose] = product.real, product.imag
    products[2 * k.shape[1] + run, pose] = energy


@hpcsim.range_kernel(approximate=True)
def _sum_shifts(
    pose: int,
    marginals: Array,
    best_shifts: Array,
    scores: Array,
    shifts_px: Array,
    origins_px: Array,
    particles: Array,
    columns: Array,
    centres_px: Array,
    log_priors: Array,
    scoring: Scoring,
) -> None:
    """Also turns the cross terms in `scores` into the log of each shift's share."""
    particle, energy = particles[pose], scores[-1, pose]
    x, y = tuple(origins_px[particle, axis] + centres_px[pose, axis] for axis in range(2))
    most, total, best = -math.inf, 0.0, 0
    for shift in range(len(shifts_px)):
        prior = log_shift_prior(x + shifts_px[shift, 0], y + shifts_px[shift, 1], scoring)
        score = log_likelihood(scores[shift, pose], energy, scoring) + prior
        scores[shift, pose] = score
        best = shift if score > most else best
        most, total = add_exponential(most, total, score)
    log_total = math.log(total)
    for shift in range(len(shifts_px)):
        scores[shift, pose] = scores[shift, pose] - most - log_total
    marginals[particle, columns[pose]] = most + log_total + log_priors[pose]
    best_shifts[particle, columns[pose]] = best


class OwnPoses:
    """`rough` products are only as exact as it takes to choose poses for a further level."""

    def __init__(self, spectrum: Spectrum, shifts: Shifts, scoring: Scoring, rough: bool) -> None:
        self._spectrum, self._scoring, self._rough = spectrum, scoring, rough
        self.shifts_px, self._terms = shifts.px, (shifts.frequencies, shifts.count)
        self._runs, phases = shifts.length // _RUN, reals(shifts.phases)
        shape = len(phases) + 1, phases.shape[1] + self._runs
        self._factors = hpcsim.default_context().xp.zeros(shape, np.float32)
        """Times the products, they give each shift's cross term, and last the energy."""
        self._factors[:-1, : -self._runs], self._factors[-1, -self._runs :] = phases, 1

    def table(self, poses: Candidates, firsts: Array, columns: int) -> Tried:
        """With no score yet."""
        xp, shape = hpcsim.default_context().xp, (len(firsts), columns)
        marginals = xp.full(shape, -np.inf, np.float32)
        return Tried(poses, firsts, marginals, xp.empty(shape, np.int32), self.shifts_px)

    def fill(self, tried: Tried, batch: Batch) -> Iterator[tuple[slice, Array]]:
        """Score the table's poses piece by piece. Gives each piece, and by shift and pose the log
        of the shift's share of the pose's posterior."""
        xp, spectrum, factors = hpcsim.default_context().xp, self._spectrum, self._factors
        count = len(tried.poses)
        for blocks in pieces(-(-count // _POSES_AT_ONCE), 4 * _POSES_AT_ONCE * max(factors.shape)):
            start, stop = _POSES_AT_ONCE * blocks.start, _POSES_AT_ONCE * blocks.stop
            part = slice(start, min(stop, count))
            poses = tried.poses[part]
            products, scores = (
                xp.empty((n, stop - start), np.float32) for n in factors.shape[::-1]
            )
            _multiply(
                *((self._runs, len(poses)), products, spectrum.values, spectrum.steps),
                *(*self._terms, batch.data, batch.power, poses.particles, poses.classes),
                *(poses.matrices, poses.centres_px, spectrum.terms.box),
            )
            used = np.s_[:, : len(poses)]
            hpcsim.matmul(factors, products[used], out=scores[used], rough=self._rough)
            _sum_shifts(
                *(len(poses), tried.marginals, tried.best_shifts, scores, self.shifts_px),
                *(batch.origins_px, poses.particles, poses.columns, poses.centres_px),
                *(poses.log_priors, self._scoring),
            )
            yield part, scores
