"""Sums of aligned frames, with weights that follow the frame and the frequency.

No frame is transformed at full size. The weights of dose are a matrix of frames by frequencies
whose rank is about 5: only that many sums of the frames are transformed, and mixed term by term.
"""

import functools
import math
from typing import Any

import numpy as np

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.formats.motion import Motion
from hpcsim_cryoem.imaging.dose import FASTEST_FADING, fading
from hpcsim_cryoem.imaging.poses import Reals
from hpcsim_cryoem.motion.fit import in_time
from hpcsim_cryoem.motion.reduced import signed, spans

_TAPS, _FRACTIONS = 6, 128
_TILE, _ROWS = 32, 32
"""Pixels that move as one, along x and y."""
_RATES = 1024
_WEIGHT_ERROR = 1e-3
"""Of the weights at any frequency, as a vector of length 1."""


def _lanczos() -> Reals:
    distance = np.arange(_TAPS) - (_TAPS // 2 - 1) - np.arange(_FRACTIONS)[:, None] / _FRACTIONS
    weights = np.sinc(distance) * np.sinc(2 * distance / _TAPS)
    return np.asarray(weights / weights.sum(1, keepdims=True))


@functools.lru_cache(maxsize=8)
def dose_factors(count: int, dose: float) -> tuple[Reals, Reals]:
    """Weights of (sums, frames) and of (sums, rates of fading), whose product is those of dose.

    As in RELION, the weights' squares add up to 1, so a dose before the first frame drops out.
    """
    rates = np.linspace(0, FASTEST_FADING, _RATES + 1)
    weights = np.exp(-np.outer(dose * np.arange(count), rates))
    weights /= np.linalg.norm(weights, axis=0)
    of_frames = np.linalg.eigh(weights @ weights.T)[1].T[::-1]
    of_rates = of_frames @ weights
    missing = (1 - np.cumsum(of_rates**2, 0)).max(1)
    rank = 1 + int((missing > _WEIGHT_ERROR**2).sum())
    return of_frames[:rank], of_rates[:rank]


def aligned_sums(frames: Array, gain: Array, motion: Motion, weights: Reals) -> Array:
    """An image for each row of `weights`, by Lanczos's interpolation. Frames wrap at their edges.

    A small tile moves as one, so that all its loads are of neighbouring pixels.
    """
    xp, (count, height, width) = hpcsim.default_context().xp, frames.shape
    factors = np.zeros((count, 2, 6))
    if motion.model is not None:
        factors = np.einsum("fs,drs->fdr", in_time(np.arange(count, dtype=float)), motion.model)
    factors[:, :, 0] += motion.shifts
    tiles, groups = -(-width // _TILE), -(-height // _ROWS)
    tables = [xp.asarray(each, np.float32, order="C") for each in (factors, _lanczos())]
    mixing = xp.asarray(weights, np.float32, order="C")
    sums = xp.empty((len(weights), groups * _ROWS * width), np.float32)
    bands, line = spans(groups, 4 * count * _ROWS * width), _ROWS * width
    room = xp.empty(count * bands[0].stop * line, np.float32)
    flat = frames.reshape(count, -1), gain.ravel()
    for band in bands:
        own = band.stop - band.start
        moved = room[: count * own * line].reshape(count, own * _ROWS, width)
        _move((count * own * tiles, _TILE), moved, *flat, *tables, band.start, height)
        out = sums[:, band.start * line : band.stop * line]
        hpcsim.matmul(mixing, moved.reshape(count, -1), out=out)
    return sums.reshape(len(sums), -1, width)[:, :height]


def mixed(
    sums: Array, pixel_A: float, shape: tuple[int, int], of_rates: Reals | None = None
) -> Array:
    """The sum of `sums`, each filtered by its row of `of_rates`, and cut to `shape` in Fourier."""
    xp, (_, height, width) = hpcsim.default_context().xp, sums.shape
    total = xp.zeros((shape[0], shape[1] // 2 + 1), np.complex64)
    steps = 1 / (width * pixel_A), 1 / (height * pixel_A)
    of_rates = np.ones((len(sums), _RATES + 1)) if of_rates is None else of_rates
    tables = xp.asarray(of_rates * (math.prod(shape) / (height * width)), np.float32)
    for image, table in zip(sums, tables):
        _mix(total.shape, total, hpcsim.fft.rfftn(image), table, steps)
    return hpcsim.fft.irfftn(total, shape)


def _wrapped(place: int, size: int) -> int:
    return place - size if place >= size else place


def _weighed(frames: Array, gain: Array, frame: int, places: Any, weights: Any) -> Any:
    return sum(frames[frame, at] * gain[at] * weight for at, weight in zip(places, weights))


@hpcsim.range_kernel
def _move(
    at: Any,
    moved: Array,
    frames: Array,
    gain: Array,
    factors: Array,
    lanczos: Array,
    first: int,
    height: int,
) -> None:
    task, lane = at
    width = moved.shape[2]
    tiles, groups = (width + _TILE - 1) // _TILE, moved.shape[1] // _ROWS
    frame, group, start = task // tiles // groups, task // tiles % groups, task % tiles * _TILE
    left, top = min(start, width - _TILE), (first + group) * _ROWS
    u, v = (left + (_TILE - 1) / 2) / width - 0.5, (top + (_ROWS - 1) / 2) / height - 0.5
    terms = 1, u, u * u, v, v * v, u * v
    dx, dy = [
        round(-_FRACTIONS * sum(factors[frame, axis, n] * term for n, term in enumerate(terms)))
        for axis in range(2)
    ]
    across = [lanczos[dx % _FRACTIONS, tap] for tap in range(_TAPS)]
    down = [lanczos[dy % _FRACTIONS, tap] for tap in range(_TAPS)]
    x, y = left + dx // _FRACTIONS - _TAPS // 2 + 1, top + dy // _FRACTIONS - _TAPS // 2 + 1
    place, lines = (y * width + x) % len(gain), tuple(0.0 for _ in down)
    for row in range(1 - _TAPS, _ROWS):
        near = [place + lane + tap for tap in range(_TAPS)]
        if place + _TILE + _TAPS <= len(gain):
            line = _weighed(frames, gain, frame, near, across)
        else:
            line = _weighed(frames, gain, frame, [_wrapped(n, len(gain)) for n in near], across)
        lines = (*lines[1:], line)
        if row >= 0 and left + lane >= start:
            value = sum(weight * each for weight, each in zip(down, lines))
            moved[frame, group * _ROWS + row, left + lane] = value
        place = _wrapped(place + width, len(gain))


@hpcsim.range_kernel(approximate=True)
def _mix(at: Any, total: Array, spectrum: Array, table: Array, steps: Any) -> None:
    row, x = at
    y = signed(row, total.shape[0])
    place = fading((x * steps[0]) ** 2 + (y * steps[1]) ** 2) * (_RATES / FASTEST_FADING)
    below = min(int(place), _RATES - 1)
    weight = table[below] + (place - below) * (table[below + 1] - table[below])
    total[row, x] += weight * spectrum[y + spectrum.shape[0] if y < 0 else y, x]
