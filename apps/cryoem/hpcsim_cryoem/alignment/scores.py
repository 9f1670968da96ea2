"""The log-likelihood of poses and shifts, as matrix products.

With X a particle's terms, C its CTF, P a slice, S a shift's phases and σ² the noise,

    -Σ |S X - C P|² / 2σ² = constant + cross - energy / 2,
    cross = Re Σ conj(S · data) P,  data = C X / σ²;  energy = Σ power |P|²,  power = C² / σ².

A complex array read as reals turns Re Σ conj(a) b into a dot product.
"""

import cmath
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.imaging.terms import Terms

# Rows of terms are padded to a multiple of this, with no weight, to fill vectors and tiles.
_ROW_MULTIPLE = 64


class Scoring(NamedTuple):
    offset_weight: float
    """The log of a shift's prior is this times its square."""
    any_scale: bool
    """Whether each slice takes the grey scale that fits the particle best."""


@dataclass(frozen=True)
class Batch:
    """Particles as a search needs them, on the device."""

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


class Shifts:
    """Some shifts, and their phases for the `count` terms up to `shell`, in padded rows."""

    def __init__(self, shifts_px: Array, terms: Terms, shell: int) -> None:
        self.count = terms.count(shell)
        padding = (0, 0), (0, -self.count % _ROW_MULTIPLE)
        self.frequencies = upload(np.pad(terms.frequencies[:, : self.count], padding))
        self.px, self.length = upload(shifts_px), self.frequencies.shape[1]
        self.phases = hpcsim.default_context().xp.empty((len(self.px), self.length), np.complex64)
        _phases(self.phases.shape, self.phases, self.px, self.frequencies, terms.box)


def phase(shifts_px: Array, shift: int, k: Array, term: int, box: int) -> complex:
    """In a kernel: the factor that centres an image whose origin is that shift."""
    waves = shifts_px[shift, 0] * k[0, term] + shifts_px[shift, 1] * k[1, term]
    return cmath.rect(1, -2 * math.pi / box * waves)


@hpcsim.range_kernel
def _phases(at: Any, phases: Array, shifts: Array, k: Array, box: int) -> None:
    shift, term = at
    phases[shift, term] = phase(shifts, shift, k, term, box)


def squared(value: complex) -> float:
    """In a kernel."""
    return value.real**2 + value.imag**2


def log_likelihood(cross: float, energy: float, scoring: Scoring) -> float:
    """In a kernel: less the constant."""
    if scoring.any_scale:
        return max(cross, 0) ** 2 * (1 / (2 * energy + 1e-30))
    return cross - energy / 2


def log_shift_prior(x: float, y: float, scoring: Scoring) -> float:
    """In a kernel: of the whole shift (x, y), less a constant."""
    return scoring.offset_weight * (x * x + y * y)


def small_exp(x: float) -> float:
    """In a kernel: exp, but never a denormal, which some CPUs take a hundred cycles for."""
    return math.exp(max(x, -40))


def add_exponential(most: float, total: float, score: float) -> tuple[float, float]:
    """In a kernel. A sum of exponentials is kept as total · exp(most)."""
    ratio = small_exp(-abs(score - most))
    return max(most, score), total * ratio + 1 if score > most else total + ratio


def pieces(count: int, item_bytes: int) -> list[slice]:
    """Equal parts of so many items, each of which fills no more than one temporary array."""
    most = max(1, hpcsim.default_context().working_bytes // item_bytes)
    size = -(-count // -(-count // most)) if count else 1
    return hpcsim.chunks(count, size)


def upload(values: Any, dtype: Any = np.float32) -> Array:
    return hpcsim.default_context().xp.asarray(np.ascontiguousarray(values, dtype))


def reals(values: Array) -> Array:
    return values.view(np.float32)
