"""Score poses that each belong to one particle.

The particle is multiplied into the slice, so that all poses share one matrix of phases.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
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
    log_posterior,
    phase,
    pieces,
    reals,
    squared,
    upload,
)
from hpcsim_cryoem.imaging.lattice import Steps
from hpcsim_cryoem.imaging.slices import Spectrum, interpolate, place

_TERMS_AT_ONCE = 4


@hpcsim.range_kernel(by_bands=True)
def _multiply(
    at: Any,
    products: Array,
    energies: Array,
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
    pose, column = at
    particle, energy = particles[pose], 0.0
    moved = centres_px[pose, 0] != 0 or centres_px[pose, 1] != 0
    terms = tuple(column + part * energies.shape[1] for part in range(_TERMS_AT_ONCE))
    points = tuple(place(matrices, pose, k[0, term], k[1, term], steps) for term in terms)
    slices = tuple(interpolate(values, classes[pose], point, steps) for point in points)
    for term, value in zip(terms, slices):
        given = 0j
        if term < count:
            given = data[particle, term]
            energy += power[particle, term] * squared(value)
        if moved:
            given *= phase(centres_px, pose, k, term, box)
        products[pose, term] = given.conjugate() * value
    energies[pose, column] = energy


@hpcsim.range_kernel(approximate=True)
def _sum_shifts(
    pose: int,
    marginals: Array,
    best_shifts: Array,
    scores: Array,
    energies: Array,
    shifts_px: Array,
    origins_px: Array,
    particles: Array,
    columns: Array,
    centres_px: Array,
    log_priors: Array,
    scoring: Scoring,
) -> None:
    """Also turns the cross terms in `scores` into the log of each shift's share."""
    particle, energy = particles[pose], energies[pose, 0]
    x, y = tuple(origins_px[particle, axis] + centres_px[pose, axis] for axis in range(2))
    most, total, best = -math.inf, 0.0, 0
    for shift in range(len(scores)):
        whole = x + shifts_px[shift, 0], y + shifts_px[shift, 1]
        score = log_posterior(scores[shift, pose], energy, whole[0], whole[1], scoring)
        scores[shift, pose] = score
        best = shift if score > most else best
        most, total = add_exponential(most, total, score)
    for shift in range(len(scores)):
        scores[shift, pose] = scores[shift, pose] - most - math.log(total)
    marginals[particle, columns[pose]] = most + math.log(total) + log_priors[pose]
    best_shifts[particle, columns[pose]] = best


@dataclass(frozen=True)
class OwnPoses:
    spectrum: Spectrum
    shifts: Shifts
    scoring: Scoring
    rough: bool
    """Whether its products need only be exact enough to choose poses for a further level."""

    def table(self, poses: Candidates, firsts: Array, columns: int) -> Tried:
        """With no score yet."""
        xp, shape = hpcsim.default_context().xp, (len(firsts), columns)
        marginals = xp.full(shape, -np.inf, np.float32)
        return Tried(poses, firsts, marginals, xp.empty(shape, np.int32), self.shifts.px)

    def fill(self, tried: Tried, batch: Batch) -> Iterator[tuple[slice, Array]]:
        """Score the table's poses piece by piece. Gives each piece, and by shift and pose the log
        of the shift's share of the pose's posterior."""
        xp, shifts, spectrum = hpcsim.default_context().xp, self.shifts, self.spectrum
        ones = upload(np.ones((shifts.length // _TERMS_AT_ONCE, 1)))
        for part in pieces(len(tried.poses), max(8 * shifts.length, 4 * len(shifts.px))):
            poses = tried.poses[part]
            products = xp.empty((len(poses), shifts.length), np.complex64)
            energies = xp.empty((len(poses), len(ones)), np.float32)
            _multiply(
                *(energies.shape, products, energies, spectrum.values, spectrum.steps),
                *(shifts.frequencies, shifts.count, batch.data, batch.power, poses.particles),
                *(poses.classes, poses.matrices, poses.centres_px, spectrum.terms.box),
            )
            scores = hpcsim.matmul(reals(shifts.phases), reals(products).T, rough=self.rough)
            _sum_shifts(
                *(len(poses), tried.marginals, tried.best_shifts, scores),
                *(hpcsim.matmul(energies, ones), shifts.px, batch.origins_px, poses.particles),
                *(poses.columns, poses.centres_px, poses.log_priors, self.scoring),
            )
            yield part, scores
