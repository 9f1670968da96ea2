"""Frames made small for their alignment, which in a wide frame needs no detail finer than 8 Å."""

import cmath
import functools
import math
from typing import Any

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.imaging.dose import fading
from hpcsim_cryoem.imaging.poses import Reals

_PIXELS_A = 1.8, 3.6
_USUAL_SIDE, _LEAST_SIDE = 640, 96
_MOST_POWER = 5
"""Of the contrast about a place, over that of a usual place."""
_COARSEST_A = 200
"""Beyond it lie the gradients of the ice and the beam, whose ends do not move with them."""


def fast_shape(*sides: float) -> tuple[int, ...]:
    """The next sizes that FFTs take quickly."""
    from scipy.fft import next_fast_len

    return tuple(2 * next_fast_len(math.ceil(side / 2), real=True) for side in sides)


def reduction(shape: tuple[int, ...], pixel_A: float) -> int:
    """How far frames are binned. A small one has few electrons, so its finer detail must help."""
    side = min(shape[-2:])
    wanted_A = float(np.clip(side * pixel_A / _USUAL_SIDE, *_PIXELS_A))
    return max(1, min(round(wanted_A / pixel_A), side // _LEAST_SIDE))


def spans(count: int, bytes_each: int) -> list[slice]:
    """As many at a time as suit the device."""
    return hpcsim.chunks(count, max(1, hpcsim.default_context().working_bytes // bytes_each))


def signed(row: int, rows: int) -> int:
    """In a kernel: the frequency of a transform's row."""
    return row - rows if 2 * row >= rows else row


class Reduced:
    """The transforms of binned frames, whose edges fade to their mean.

    `doses` are those since the first frame, as at 300 kV. Shifts are in binned pixels.
    """

    def __init__(self, frames: Array, gain: Array, pixel_A: float, doses: Reals) -> None:
        xp, (count, height, width) = hpcsim.default_context().xp, frames.shape
        self.factor = reduction(frames.shape, pixel_A)
        self.pixel_A, self.count, self._doses = self.factor * pixel_A, count, doses
        self.shape = rows, columns = height // self.factor, width // self.factor
        self.padded = fast_shape(rows, columns)
        small = xp.empty((count, rows, columns), np.float32)
        # All frames of a band in turn, so that its gain stays in the cache.
        for band in spans(rows, 4 * count * width):
            strips = xp.empty(((band.stop - band.start) * count, width), np.float32)
            _bin_rows(strips.shape, strips, frames, gain, self.factor, band.start)
            _bin_columns((len(strips), columns), small, strips, self.factor, band.start)
        means = small[:, ::7].mean((1, 2), keepdims=True)
        spread = float(abs(small[:, ::31] - means).mean()) or 1
        level, window = _backdrop((small.mean(0) - means.mean()) / spread, self.pixel_A)
        level *= spread
        # Terms of order 1, so that no product leaves the range of single precision.
        window /= spread * math.sqrt(rows * columns)
        self.spectra = xp.empty((count, self.padded[0], self.padded[1] // 2 + 1), np.complex64)
        for span in spans(count, small[0].nbytes):
            part = small[span]
            _flatten((len(part) * rows, columns), part, means[span].ravel(), level, window)
            self.spectra[span] = hpcsim.fft.rfftn(part, self.padded, (1, 2))

    def filtered(self, span: slice, shifts: Reals, shape: tuple[int, ...]) -> Array:
        """Those frames' transforms, moved, weighted for damage, and cut to images of `shape`."""
        xp = hpcsim.default_context().xp
        table = np.column_stack([shifts[span] / self.padded[::-1], self._doses[span]])
        out = xp.empty((len(table), shape[0], shape[1] // 2 + 1), np.complex64)
        steps = tuple(1 / (side * self.pixel_A) for side in self.padded[::-1])
        work = len(out) * shape[0], out.shape[2]
        _filter(work, out, self.spectra[span], xp.asarray(table, np.float32), steps)
        return out


def _backdrop(mean: Array, pixel_A: float) -> tuple[Array, Array]:
    """From the unaligned mean of the frames: its smooth level, and a window.

    The window shuts out the frame's edges, and what has far more contrast than the rest. The rim of
    a hole would outweigh all else, and that of the beam does not even move.
    """
    context = hpcsim.default_context()
    xp = context.xp
    (down_y, up_y), (down_x, up_x) = (map(xp.asarray, _blurs(n, pixel_A)) for n in mean.shape)
    coarse = down_y @ mean @ down_x.T
    level = up_y @ coarse @ up_x.T
    power = up_y @ (coarse - down_y @ level @ down_x.T) ** 2 @ up_x.T
    most = _MOST_POWER * float(np.median(context.to_host(power[::16, ::16]))) + 1e-12
    taper_y, taper_x = (xp.asarray(_taper(side)) for side in mean.shape)
    return level, (most / xp.maximum(power, most)) ** 2 * taper_y[:, None] * taper_x


@functools.lru_cache(maxsize=4)
def _blurs(side: int, pixel_A: float) -> tuple[Any, Any]:
    """Gaussian means: narrow ones at a few places, and from those, wide ones at all pixels."""
    places = np.linspace(0, side - 1, min(side, 256))
    distance = places[:, None] - np.arange(side)
    narrow = max(places[1] / 2, 8 / pixel_A)
    widths = (distance, narrow), (distance.T, max(_COARSEST_A / 2 / pixel_A, 4 * narrow))
    down, up = (np.exp(-0.5 * (d / width) ** 2) * (abs(d) < 5 * width) for d, width in widths)
    return tuple((each / each.sum(1, keepdims=True)).astype(np.float32) for each in (down, up))


def _taper(side: int) -> npt.NDArray[np.float32]:
    inward = np.minimum(np.arange(side), np.arange(side)[::-1]) + 0.5
    return (np.sin(np.pi / 2 * np.minimum(inward / (0.04 * side), 1)) ** 2).astype(np.float32)


@hpcsim.range_kernel
def _bin_rows(at: Any, strips: Array, frames: Array, gain: Array, factor: int, first: int) -> None:
    strip, x = at
    frame, top = strip % len(frames), (first + strip // len(frames)) * factor
    total = 0.0
    for y in range(top, top + factor):
        total += frames[frame, y, x] * gain[y, x]
    strips[strip, x] = total


@hpcsim.range_kernel
def _bin_columns(at: Any, small: Array, strips: Array, factor: int, first: int) -> None:
    strip, column = at
    total = 0.0
    for step in range(factor):
        total += strips[strip, column * factor + step]
    small[strip % len(small), first + strip // len(small), column] = total


@hpcsim.range_kernel
def _flatten(at: Any, frames: Array, means: Array, level: Array, window: Array) -> None:
    line, x = at
    frame, y = line // frames.shape[1], line % frames.shape[1]
    frames[frame, y, x] = (frames[frame, y, x] - means[frame] - level[y, x]) * window[y, x]


@hpcsim.range_kernel(approximate=True)
def _filter(at: Any, out: Array, spectra: Array, table: Array, steps: Any) -> None:
    """The axes are dropped too: they hold a camera's stripes, which do not move."""
    line, x = at
    frame, row = line // out.shape[1], line % out.shape[1]
    y = signed(row, out.shape[1])
    k2 = (x * steps[0]) ** 2 + (y * steps[1]) ** 2
    high = (k2 * _COARSEST_A**2) ** 2
    weight = math.exp(-table[frame, 2] * fading(k2)) * high / (1 + high)
    ramp = cmath.exp(-2j * math.pi * (x * table[frame, 0] + y * table[frame, 1]))
    value = spectra[frame, y + spectra.shape[1] if y < 0 else y, x] * ramp
    out[frame, row, x] = value * (weight if x != 0 and y != 0 else 0)
