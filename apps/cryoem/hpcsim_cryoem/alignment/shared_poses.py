"""Score poses that every particle tries, as products of shifted particles and slices.

Half a turn in the image's plane conjugates a slice. So the products of the real parts and of the
imaginary parts give two poses at once: one by their sum, and its twin by their difference.
"""

import math
from typing import Any

import numpy as np

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.alignment.candidates import Candidates, Chosen, Tried, children_of
from hpcsim_cryoem.alignment.scores import (
    Batch,
    Scoring,
    Shifts,
    add_exponential,
    log_likelihood,
    log_shift_prior,
    pieces,
    squared,
    upload,
)
from hpcsim_cryoem.imaging.slices import Spectrum

_Sum = tuple[float, float, float]
"""The two parts of a sum of exponentials, and the number of its largest term."""


@hpcsim.range_kernel
def _split(at: Any, parts: Array, slices: Array) -> None:
    pose, term = at
    for part, value in enumerate((slices[at].real, slices[at].imag, squared(slices[at]))):
        parts[part, pose, term] = value


@hpcsim.range_kernel
def _shift(
    at: Any, shifted: Array, powers: Array, data: Array, power: Array, phases: Array, count: int
) -> None:
    particle, term = at
    given = data[particle, term] if term < count else 0j
    powers[particle, term] = power[particle, term] if term < count else 0
    for shift in range(len(phases)):
        value = given * phases[shift, term]
        shifted[0, particle, shift, term] = value.real
        shifted[1, particle, shift, term] = value.imag


@hpcsim.range_kernel
def _shift_priors(
    at: Any, priors: Array, shifts_px: Array, origins_px: Array, scoring: Scoring
) -> None:
    particle, shift = at
    x, y = tuple(origins_px[particle, axis] + shifts_px[shift, axis] for axis in range(2))
    priors[at] = log_shift_prior(x, y, scoring)


def _with(so_far: _Sum, score: float, number: float) -> _Sum:
    """In a kernel."""
    most, total, best = so_far
    new_most, new_total = add_exponential(most, total, score)
    return new_most, new_total, number if score > most else best


@hpcsim.range_kernel(approximate=True)
def _sum_shifts(
    at: Any,
    marginals: Array,
    best_shifts: Array,
    first: int,
    cross: Array,
    energies: Array,
    shift_priors: Array,
    log_priors: Array,
    scoring: Scoring,
) -> None:
    particle, pose = at
    energy, shifts = energies[particle, pose], shift_priors.shape[1]
    own = twin = -math.inf, 0.0, 0.0
    for shift in range(shifts):
        real, imaginary = tuple(cross[side, particle * shifts + shift, pose] for side in range(2))
        prior, number = shift_priors[particle, shift], float(shift)
        own = _with(own, log_likelihood(real + imaginary, energy, scoring) + prior, number)
        twin = _with(twin, log_likelihood(real - imaginary, energy, scoring) + prior, number)
    for side, (most, total, best) in enumerate((own, twin)):
        column = 2 * (first + pose) + side
        marginals[particle, column] = most + math.log(total) + log_priors[first + pose]
        best_shifts[particle, column] = int(best)


def _whole_words(count: int) -> int:
    """Tensor cores want rows of whole 16-byte words."""
    return count + -count % 4


class SharedPoses:
    """`poses` and their twins. Their slices are kept as far as they fit in `most_bytes`."""

    def __init__(
        self,
        spectrum: Spectrum,
        shifts: Shifts,
        scoring: Scoring,
        poses: Candidates,
        most_bytes: int,
    ) -> None:
        self._spectrum, self._shifts, self._scoring, self._poses = spectrum, shifts, scoring, poses
        xp, count = hpcsim.default_context().xp, len(poses)
        alone = Tried(poses, upload([0], np.int32), None, upload([[0]], np.int32), shifts.px)
        every = Chosen(xp.arange(count, dtype=np.int32)[None], np.array([count]))
        twins = upload([np.eye(3), np.diag([-1, -1, 1])]), upload([0, 0])
        self._with_twins, _ = children_of(alone, every, *twins)
        self._length = _whole_words(shifts.count)
        self.particle_bytes = shifts.phases.nbytes
        """Of its shifted copies."""
        self._pieces = pieces(len(poses), 8 * self._length)
        fitting = self._pieces[: most_bytes // (12 * self._length * self._pieces[0].stop)]
        self._kept = [self._slices(piece) for piece in fitting]

    def _slices(self, piece: slice) -> Array:
        """Their real parts, imaginary parts and squares."""
        poses, frequencies = self._poses[piece], self._shifts.frequencies
        slices = self._spectrum.project(poses.matrices, poses.classes, self._length, frequencies)
        parts = hpcsim.default_context().xp.empty((3, *slices.shape), np.float32)
        _split(slices.shape, parts, slices)
        return parts

    def score(self, batch: Batch, rough: bool) -> Tried:
        """`rough` products are only as exact as it takes to choose poses for a finer level."""
        xp, shifts, count = hpcsim.default_context().xp, self._shifts, len(batch.data)
        shifted = xp.empty((2, count, len(shifts.px), self._length), np.float32)
        powers = xp.empty((count, self._length), np.float32)
        _shift(powers.shape, shifted, powers, batch.data, batch.power, shifts.phases, shifts.count)
        priors = xp.empty((count, len(shifts.px)), np.float32)
        _shift_priors(priors.shape, priors, shifts.px, batch.origins_px, self._scoring)
        rows, poses = shifted.reshape(2, count * len(shifts.px), -1), self._with_twins
        table = [xp.empty((count, len(poses)), kind) for kind in (np.float32, np.int32)]
        for n, piece in enumerate(self._pieces):
            slices = self._kept[n] if n < len(self._kept) else self._slices(piece)
            for part in pieces(slices.shape[1], 8 * rows.shape[1]):
                width = part.stop - part.start
                cross = xp.empty((2, rows.shape[1], _whole_words(width)), np.float32)
                for side, out in enumerate(cross[:, :, :width]):
                    hpcsim.matmul(rows[side], slices[side, part].T, out=out, rough=rough)
                energies = hpcsim.matmul(powers, slices[2, part].T)
                _sum_shifts(
                    *(energies.shape, *table, piece.start + part.start),
                    *(cross, energies, priors, self._poses.log_priors, self._scoring),
                )
        return Tried(poses, xp.zeros(count, np.int32), table[0], table[1], shifts.px)
