"""The log-likelihood of poses and shifts, as matrix products.

With X a particle's terms, C its CTF, P a slice, S a shift's phases and σ² the noise,

    -Σ |S X - C P|² / 2σ² = constant + cross - energy / 2,
    cross = Re Σ conj(S · data) P,  data = C X / σ²;  energy = Σ power |P|²,  power = C² / σ².

A complex array read as reals turns Re Σ conj(a) b into a dot product.
"""

import cmath
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.imaging.lattice import Steps
from hpcsim_cryoem.imaging.slices import Spectrum, interpolate, place

# The terms that one index of `_multiply` takes.
_TERMS_AT_ONCE = 4

ROW_MULTIPLE = 16 * _TERMS_AT_ONCE
"""Rows of terms are padded to a multiple of this, with no weight, to fill vectors."""


@dataclass(frozen=True)
class Evidence:
    """What some particles say at one level. The arrays of terms have equally long rows."""

    data: Array
    power: Array
    origins_px: Array
    """Their shifts so far, on which the prior depends."""
    frequencies: Array
    shifts_px: Array
    phases: Array
    """By shift and term."""
    offset_weight: float
    """The log of a shift's prior is this times its square."""
    any_scale: bool
    """Whether each slice takes the grey scale that fits the particle best."""


@dataclass(frozen=True)
class Candidates:
    """Poses to try, each with its particle, class, matrix and the log of its prior."""

    particles: Array
    classes: Array
    matrices: Array
    log_priors: Array
    centres_px: Array | None = None
    """What each adds to the shifts that it tries."""

    def __len__(self) -> int:
        return len(self.particles)

    def __getitem__(self, which: Any) -> "Candidates":
        return Candidates(*(a if a is None else a[which] for a in vars(self).values()))


def pieces(count: int, item_bytes: int) -> list[slice]:
    """Equal parts of so many items, each of which fills no more than one temporary array."""
    most = max(1, hpcsim.default_context().working_bytes // item_bytes)
    size = -(-count // -(-count // most)) if count else 1
    return [slice(start, min(count, start + size)) for start in range(0, count, size)]


def reals(values: Array) -> Array:
    return values.view(np.float32)


def phase(shifts_px: Array, shift: int, k: Array, term: int, box: int) -> complex:
    """In a kernel: the factor that centres an image whose origin is that shift."""
    waves = shifts_px[shift, 0] * k[0, term] + shifts_px[shift, 1] * k[1, term]
    return cmath.rect(1, -2 * math.pi / box * waves)


@hpcsim.range_kernel
def _phases(at: Any, phases: Array, shifts: Array, k: Array, box: int) -> None:
    shift, term = at
    phases[shift, term] = phase(shifts, shift, k, term, box)


def shift_phases(shifts_px: Array, frequencies: Array, box: int) -> Array:
    """By shift and term."""
    phases = hpcsim.default_context().xp.empty((len(shifts_px), frequencies.shape[1]), np.complex64)
    _phases(phases.shape, phases, shifts_px, frequencies, box)
    return phases


def _score(cross: float, energy: float, any_scale: bool) -> float:
    if any_scale:
        return max(cross, 0) ** 2 / (2 * energy + 1e-30)
    return cross - energy / 2


def _add_term(most: float, total: float, score: float) -> tuple[float, float]:
    """A sum of exponentials is kept as total · exp(most)."""
    ratio = math.exp(-abs(score - most))
    return max(most, score), total * ratio + 1 if score > most else total + ratio


@hpcsim.range_kernel(approximate=True)
def _sum_shared(
    at: Any,
    marginals: Array,
    first: int,
    cross: Array,
    energy: Array,
    shift_priors: Array,
    log_priors: Array,
    any_scale: bool,
) -> None:
    particle, pose = at
    most, total = -math.inf, 0.0
    for shift in range(cross.shape[1]):
        score = _score(cross[particle, shift, pose], energy[particle, pose], any_scale)
        most, total = _add_term(most, total, score + shift_priors[particle, shift])
    marginals[particle, first + pose] = most + math.log(total) + log_priors[pose]


@hpcsim.range_kernel(approximate=True)
def _sum_own(
    pose: int,
    marginals: Array,
    best_shifts: Array,
    scores: Array,
    energy: Array,
    starts: Array,
    shifts: Array,
    offset_weight: float,
    log_priors: Array,
    any_scale: bool,
) -> None:
    """Also turns the cross terms in `scores` into the scores themselves."""
    most, total, best = -math.inf, 0.0, 0
    own_energy, log_prior, x, y = (
        energy[pose, 0],
        log_priors[pose],
        starts[pose, 0],
        starts[pose, 1],
    )
    for shift in range(len(scores)):
        score = _score(scores[shift, pose], own_energy, any_scale) + log_prior
        score += offset_weight * ((x + shifts[shift, 0]) ** 2 + (y + shifts[shift, 1]) ** 2)
        scores[shift, pose] = score
        best = shift if score > most else best
        most, total = _add_term(most, total, score)
    best_shifts[pose] = best
    marginals[pose] = most + math.log(total)


@hpcsim.range_kernel(by_bands=True)
def _multiply(
    at: Any,
    products: Array,
    energies: Array,
    values: Array,
    steps: Steps,
    k: Array,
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
    terms = tuple(column + part * energies.shape[1] for part in range(_TERMS_AT_ONCE))
    points = tuple(place(matrices, pose, k[0, term], k[1, term], steps) for term in terms)
    slices = tuple(interpolate(values, classes[pose], point, steps) for point in points)
    for term, value in zip(terms, slices):
        energy += power[particle, term] * (value.real**2 + value.imag**2)
        given = data[particle, term]
        if len(centres_px):
            given *= phase(centres_px, pose, k, term, box)
        products[pose, term] = given.conjugate() * value
    energies[pose, column] = energy


def score_own(
    spectrum: Spectrum, evidence: Evidence, poses: Candidates
) -> tuple[Array, Array, Array]:
    """For poses that each belong to one particle: the log-posterior, up to a constant for each
    particle, by shift and pose; that summed over the shifts; and the number of the best shift.

    The particle is multiplied into the slice, so all poses share one matrix of phases.
    """
    xp, length = hpcsim.default_context().xp, evidence.data.shape[1]
    products = xp.empty((len(poses), length), np.complex64)
    energies = xp.empty((len(poses), length // _TERMS_AT_ONCE), np.float32)
    starts, centres = evidence.origins_px[poses.particles], poses.centres_px
    if centres is not None:
        starts += centres
    _multiply(
        *(energies.shape, products, energies, spectrum.values, spectrum.steps),
        *(evidence.frequencies, evidence.data, evidence.power),
        *(poses.particles, poses.classes, poses.matrices),
        *(starts[:0] if centres is None else centres, spectrum.terms.box),
    )
    scores = hpcsim.matmul(reals(evidence.phases), reals(products).T)
    energy = hpcsim.matmul(energies, xp.ones((energies.shape[1], 1), np.float32))
    marginals, best = xp.empty(len(poses), np.float32), xp.empty(len(poses), np.int32)
    _sum_own(
        *(len(poses), marginals, best, scores, energy, starts, evidence.shifts_px),
        *(evidence.offset_weight, poses.log_priors, evidence.any_scale),
    )
    return scores, marginals, best


class SharedPoses:
    """Poses that every particle tries. Their slices are kept if they fit in `most_bytes`."""

    def __init__(self, spectrum: Spectrum, poses: Candidates, count: int, most_bytes: int) -> None:
        self._spectrum, self.poses, self._count = spectrum, poses, count
        self._pieces = pieces(len(poses), 8 * count)
        fitting = self._pieces[: most_bytes // (12 * count * self._pieces[0].stop)]
        self._kept = [self._slices(piece) for piece in fitting]

    def _slices(self, piece: slice) -> tuple[Array, Array]:
        poses = self.poses[piece]
        slices = self._spectrum.project(poses.matrices, poses.classes, self._count)
        return reals(slices), slices.real**2 + slices.imag**2

    def marginals(self, evidence: Evidence) -> Array:
        """As `score_own` sums it, by particle and pose. It is good enough to choose poses by."""
        xp = hpcsim.default_context().xp
        count, shifts = len(evidence.data), len(evidence.shifts_px)
        x, y = (evidence.origins_px[:, i, None] + evidence.shifts_px[:, i] for i in (0, 1))
        shift_priors = xp.ascontiguousarray((x * x + y * y) * evidence.offset_weight)
        data, phases = (each[:, : self._count] for each in (evidence.data, evidence.phases))
        shifted = reals(xp.ascontiguousarray(data[:, None] * phases)).reshape(count * shifts, -1)
        power = xp.ascontiguousarray(evidence.power[:, : self._count])
        marginals = xp.empty((count, len(self.poses)), np.float32)
        for number, piece in enumerate(self._pieces):
            slices, squares = (
                self._kept[number] if number < len(self._kept) else self._slices(piece)
            )
            for part in pieces(len(slices), 4 * len(shifted)):
                cross = hpcsim.matmul(shifted, slices[part].T, rough=True)
                energy = hpcsim.matmul(power, squares[part].T)
                _sum_shared(
                    *(energy.shape, marginals, piece.start + part.start),
                    *(cross.reshape(count, shifts, -1), energy, shift_priors),
                    *(self.poses.log_priors[piece][part], evidence.any_scale),
                )
        return marginals
