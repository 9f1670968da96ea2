"""Patches of frames as Fourier terms, and how their agreement changes when they move.

Each term of a patch is taken to be a signal that all frames share, plus noise. The logarithm of the
likelihood is then the sum over terms of w |Σ frames|², with w = S / (N (N + frames · S)) for the
powers S and N of signal and noise, which are measured shell by shell.
"""

import cmath
import functools
import math
from typing import Any

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.imaging.poses import Reals
from hpcsim_cryoem.motion.reduced import Reduced, fast_shape, spans

FINEST = 0.4
"""In waves a binned pixel. Finer terms are much aliased."""
_TERMS_A_SHELL = 400
"""At least, over all patches."""


@functools.lru_cache(maxsize=4)
def _terms(shape: tuple[int, int]) -> tuple[npt.NDArray[np.int32], Any, Any]:
    """From coarse to fine: their places in a transform, their (x, y), and their radii."""
    k = np.reshape(np.meshgrid(np.fft.rfftfreq(shape[1]), np.fft.fftfreq(shape[0])), (2, -1))
    radius = np.hypot(*k)
    kept = np.flatnonzero((radius < FINEST) & ((k[0] > 0) | (k[1] > 0)))
    kept = kept[np.argsort(radius[kept], kind="stable")]
    return kept.astype(np.int32), np.ascontiguousarray(2 * np.pi * k[:, kept], "f4"), radius[kept]


class Patches:
    """`counts` along y and x, cut from frames that have been moved by `shifts`."""

    def __init__(self, frames: Reduced, shifts: Reals, counts: tuple[int, int]) -> None:
        xp = hpcsim.default_context().xp
        size = np.array(frames.shape) // counts
        start = (frames.shape - size * counts) // 2
        corners = start + size * np.indices(counts).reshape(2, -1).T
        self.centres = (corners + size / 2)[:, ::-1]
        """Rows of (x, y), from the frame's corner."""
        self.size = size[::-1]
        self.agreement = 0.0
        """The log of the likelihood at the last `slopes`, beyond that of unrelated frames."""
        shape = fast_shape(*size)
        places, self._k, self._radius = _terms(shape)
        self._frequencies, places = xp.asarray(self._k), xp.asarray(places)
        self._terms = xp.empty((frames.count, len(corners), len(places)), np.complex64)
        self._products = xp.empty(self._terms.size, np.complex64)
        self._shell = np.maximum(
            np.searchsorted(self._radius, np.arange(1, FINEST * min(shape)) / min(shape)), 1
        )
        corners, size = xp.asarray(corners, np.int32, order="C"), tuple(size.tolist())
        for span in spans(frames.count, 4 * math.prod(frames.padded)):
            moved = frames.filtered(span, shifts, frames.padded)
            images = hpcsim.fft.irfftn(moved, frames.padded, (1, 2))
            cut = xp.empty((len(images) * len(corners), *shape), np.float32)
            _cut((len(cut) * shape[0], shape[1]), cut, images, corners, size)
            spectra = hpcsim.fft.rfftn(cut, axes=(1, 2)).reshape(len(cut), -1)
            terms = self._terms[span].reshape(len(cut), -1)
            _take(terms.shape, terms, spectra, places)

    def slopes(self, shifts: Reals, finest: float) -> tuple[Reals, Reals]:
        """Of the log of the likelihood: its gradient, and minus its second derivative.

        They and `shifts` are (frames, patches, 2). Terms up to `finest` count.
        """
        context, (frames, patches, _) = hpcsim.default_context(), self._terms.shape
        xp, count = context.xp, int(np.searchsorted(self._radius, finest))
        products = self._products[: frames * patches * count].reshape(frames, patches, count)
        powers = xp.empty((2, patches, count), np.float32)
        moves = xp.asarray(shifts, np.float32, order="C")
        _compare((patches, count), products, powers, self._terms, self._frequencies, moves)
        together, apart = summed = context.to_host(powers.sum(1))
        weights = self._weights(summed, frames, patches)
        self.agreement = float(weights @ (together - apart))
        k, factors = self._k[:, :count], np.zeros((4, count, 2), np.float32)
        factors[:2, :, 1], factors[2:, :, 0] = 2 * weights * k, 2 * weights * k * k
        parts = products.reshape(frames * patches, -1).view(np.float32)
        sums = context.to_host(hpcsim.matmul(parts, xp.asarray(factors.reshape(4, -1)).T))
        sums = sums.reshape(frames, patches, 4).astype(float)
        return sums[..., :2], sums[..., 2:]

    def _weights(self, powers: Any, frames: int, patches: int) -> Any:
        """From each term's power in the sum of the frames, and its summed power in each alone."""
        count, least = powers.shape[1], -(-_TERMS_A_SHELL // patches)
        starts = np.unique(np.r_[0, self._shell[self._shell <= count - least] // least * least])
        sizes = np.diff(starts, append=count)
        together, apart = np.add.reduceat(powers, starts, 1, float) / (sizes * patches)
        noise = np.maximum(apart / frames, 1e-30)
        # Less its standard error, so that a shell of noise counts for little.
        excess = together - apart * (1 + (sizes * patches) ** -0.5)
        signal = np.maximum(excess, 0) / (frames * (frames - 1))
        noise = np.maximum(noise - signal, noise / 100)
        return (signal / (noise * (noise + frames * signal))).astype(np.float32).repeat(sizes)


@hpcsim.range_kernel
def _cut(at: Any, cut: Array, images: Array, corners: Array, size: Any) -> None:
    line, x = at
    number, y = line // cut.shape[1], line % cut.shape[1]
    frame, patch = number // len(corners), number % len(corners)
    inside = y < size[0] and x < size[1]
    cut[number, y, x] = images[frame, corners[patch, 0] + y, corners[patch, 1] + x] if inside else 0


@hpcsim.range_kernel
def _take(at: Any, terms: Array, spectra: Array, places: Array) -> None:
    row, term = at
    terms[row, term] = spectra[row, places[term]]


@hpcsim.range_kernel(approximate=True)
def _compare(at: Any, products: Array, powers: Array, terms: Array, k: Array, moves: Array) -> None:
    patch, term = at
    x, y, total, apart = k[0, term], k[1, term], 0j, 0.0
    for frame in range(len(terms)):
        ramp = cmath.exp(-1j * (x * moves[frame, patch, 0] + y * moves[frame, patch, 1]))
        moved = terms[frame, patch, term] * ramp
        products[frame, patch, term] = moved
        total += moved
        apart += moved.real**2 + moved.imag**2
    powers[0, patch, term] = total.real**2 + total.imag**2
    powers[1, patch, term] = apart
    for frame in range(len(terms)):
        own = products[frame, patch, term]
        products[frame, patch, term] = (total - own).conjugate() * own
