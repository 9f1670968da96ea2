"""The whole frame's path to within a few Å, from each frame's correlation with all the others."""

import cmath
import math
from typing import Any

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.imaging.poses import Reals
from hpcsim_cryoem.motion.reduced import Reduced, fast_shape, signed

_PIXEL_A = 8
_BLUR_A = 5
_REACH = 24
"""Pixels of the correlation, to each side and in each round."""
_STEP_A = 3
"""A step of this length between two frames makes a path e times less likely."""
_ROUNDS = 8


def coarse_shifts(frames: Reduced) -> Reals:
    """Rows of (x, y), in binned pixels."""
    context, count = hpcsim.default_context(), frames.count
    xp, padded = context.xp, np.array(frames.padded)
    wanted = np.maximum(padded * frames.pixel_A / _PIXEL_A, 64)
    shape = tuple(np.minimum(fast_shape(*wanted), padded).tolist())
    ratio = (padded / shape)[::-1]
    spectra = frames.filtered(slice(count), np.zeros((count, 2)), shape)
    products = xp.empty_like(spectra)
    blur = max(_BLUR_A / frames.pixel_A, 0.6 * ratio.max())
    widths = tuple((2 * np.pi * blur / padded[::-1]).tolist())
    reach = min(_REACH, min(shape) // 4)
    near = np.arange(-reach, reach + 1)
    # Only the middle of each correlation is needed, so the second transform is of few rows.
    rows, columns = (xp.asarray(near % side) for side in shape)
    shifts = np.zeros((count, 2))
    for _ in range(_ROUNDS):
        turns = xp.asarray(shifts / shape[::-1], np.float32)
        _correlate(spectra.shape[1:], products, spectra, turns, widths)
        middle = hpcsim.fft.ifftn(products, axes=(1,))[:, rows]
        maps = hpcsim.fft.irfftn(middle, shape[1:], (2,))
        noise = float(maps[:, :, shape[1] // 4 : -shape[1] // 4].std()) or 1
        scores = context.to_host(maps[:, :, columns]) / noise
        # The log of the likelihood is the score times the score that a true peak has.
        scores *= np.median(scores.max((1, 2)))
        cost = ratio.mean() * frames.pixel_A / _STEP_A
        path = likeliest_path(scores, np.rint(np.diff(shifts, axis=0)).astype(int), cost)
        change = path + _between(scores, path) - reach
        change -= change.mean(0)
        shifts += change * (count - 1) / count
        if np.sqrt((change**2).mean()) < 0.25:
            break
    return np.asarray(shifts * ratio)


def likeliest_path(scores: Any, steps: Any, cost: float) -> npt.NDArray[np.int64]:
    """Rows of (x, y) in square maps, with the best sum of scores less `cost` for each pixel moved.

    `steps` is how far each map lies from the last. By Viterbi's method.
    """
    side = scores.shape[1]
    places, best = np.arange(side), scores.copy()
    slope = (cost * places).astype(scores.dtype)
    for frame, step in enumerate(steps, 1):
        reached = best[frame - 1]
        for move in step:  # Along x, and once it is transposed, along y.
            up = np.maximum.accumulate(reached + slope, 1) - slope
            down = np.maximum.accumulate((reached - slope)[:, ::-1], 1)[:, ::-1] + slope
            nearest = np.clip(places + move, 0, side - 1)
            reached = (np.maximum(up, down)[:, nearest] - cost * abs(places + move - nearest)).T
        best[frame] += reached
    path = [divmod(int(best[-1].argmax()), side)[::-1]]
    for earlier, step in zip(best[-2::-1], steps[::-1]):
        x, y = cost * abs(places - (path[-1] + step)[:, None])
        path.append(divmod(int((earlier - x - y[:, None]).argmax()), side)[::-1])
    return np.array(path[::-1])


def _between(scores: Any, path: Any) -> Reals:
    """How far from each point of a path a parabola has its top."""
    x, y = np.clip(path, 1, scores.shape[1] - 2).T
    frames = np.arange(len(path))
    before = np.stack([scores[frames, y, x - 1], scores[frames, y - 1, x]], -1)
    after = np.stack([scores[frames, y, x + 1], scores[frames, y + 1, x]], -1)
    bend = 2 * scores[frames, y, x][:, None] - before - after
    return np.asarray(np.clip((after - before) / np.where(bend > 0, 2 * bend, np.inf), -0.5, 0.5))


@hpcsim.range_kernel(approximate=True)
def _correlate(at: Any, products: Array, spectra: Array, turns: Array, widths: Any) -> None:
    row, x = at
    y, total = signed(row, spectra.shape[1]), 0j
    for frame in range(len(spectra)):
        ramp = cmath.exp(-2j * math.pi * (x * turns[frame, 0] + y * turns[frame, 1]))
        moved = spectra[frame, row, x] * ramp
        products[frame, row, x] = moved
        total += moved
    weight = math.exp(-((x * widths[0]) ** 2 + (y * widths[1]) ** 2) / 2)
    for frame in range(len(spectra)):
        own = products[frame, row, x]
        products[frame, row, x] = (total - own) * own.conjugate() * weight
