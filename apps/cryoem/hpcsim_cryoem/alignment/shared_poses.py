"""Score poses that every particle tries, as one product of shifted particles and slices."""

import math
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
    pieces,
    reals,
    squared,
)
from hpcsim_cryoem.imaging.slices import Spectrum


@hpcsim.range_kernel
def _square(at: Any, squares: Array, slices: Array) -> None:
    squares[at] = squared(slices[at])


@hpcsim.range_kernel
def _shift(
    at: Any, shifted: Array, powers: Array, data: Array, power: Array, phases: Array, count: int
) -> None:
    particle, term = at
    given = data[particle, term] if term < count else 0j
    powers[particle, term] = power[particle, term] if term < count else 0
    for shift in range(len(phases)):
        shifted[particle, shift, term] = given * phases[shift, term]


@hpcsim.range_kernel(approximate=True)
def _sum_shifts(
    at: Any,
    marginals: Array,
    best_shifts: Array,
    first: int,
    cross: Array,
    energies: Array,
    shifts_px: Array,
    origins_px: Array,
    log_priors: Array,
    scoring: Scoring,
) -> None:
    particle, pose = at
    energy, x, y = energies[particle, pose], origins_px[particle, 0], origins_px[particle, 1]
    most, total, best = -math.inf, 0.0, 0
    for shift in range(len(shifts_px)):
        whole = x + shifts_px[shift, 0], y + shifts_px[shift, 1]
        score = log_posterior(cross[particle, shift, pose], energy, whole[0], whole[1], scoring)
        best = shift if score > most else best
        most, total = add_exponential(most, total, score)
    marginals[particle, first + pose] = most + math.log(total) + log_priors[first + pose]
    best_shifts[particle, first + pose] = best


class SharedPoses:
    """Their slices are kept as far as they fit in `most_bytes`."""

    def __init__(
        self,
        spectrum: Spectrum,
        shifts: Shifts,
        scoring: Scoring,
        poses: Candidates,
        most_bytes: int,
    ) -> None:
        self._spectrum, self._shifts, self._scoring, self._poses = spectrum, shifts, scoring, poses
        # Tensor cores want rows of whole 16-byte words.
        self._length = shifts.count + -shifts.count % 4
        self._pieces = pieces(len(poses), 8 * self._length)
        fitting = self._pieces[: most_bytes // (12 * self._length * self._pieces[0].stop)]
        self._kept = [self._slices(piece) for piece in fitting]

    def _slices(self, piece: slice) -> tuple[Array, Array]:
        poses, frequencies = self._poses[piece], self._shifts.frequencies
        slices = self._spectrum.project(poses.matrices, poses.classes, self._length, frequencies)
        squares = hpcsim.default_context().xp.empty(slices.shape, np.float32)
        _square(slices.shape, squares, slices)
        return reals(slices), squares

    def score(self, batch: Batch, rough: bool) -> Tried:
        """`rough` products are only as exact as it takes to choose poses for a finer level."""
        xp, shifts, count = hpcsim.default_context().xp, self._shifts, len(batch.data)
        shifted = xp.empty((count, len(shifts.px), self._length), np.complex64)
        powers = xp.empty((count, self._length), np.float32)
        _shift(powers.shape, shifted, powers, batch.data, batch.power, shifts.phases, shifts.count)
        rows = reals(shifted).reshape(count * len(shifts.px), -1)
        table = [xp.empty((count, len(self._poses)), kind) for kind in (np.float32, np.int32)]
        for n, piece in enumerate(self._pieces):
            slices, squares = self._kept[n] if n < len(self._kept) else self._slices(piece)
            for part in pieces(len(slices), 4 * len(rows)):
                cross = hpcsim.matmul(rows, slices[part].T, rough=rough)
                energies = hpcsim.matmul(powers, squares[part].T)
                _sum_shifts(
                    *(energies.shape, *table, piece.start + part.start),
                    *(cross.reshape(count, len(shifts.px), -1), energies, shifts.px),
                    *(batch.origins_px, self._poses.log_priors, self._scoring),
                )
        return Tried(self._poses, xp.zeros(count, np.int32), *table, shifts.px)  # type: ignore[call-arg]
