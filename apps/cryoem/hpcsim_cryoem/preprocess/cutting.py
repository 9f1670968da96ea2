"""Particles' images from a micrograph: cut out, rescaled and normalised in RELION's way."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim import Array


@dataclass(frozen=True)
class Cut:
    box: int
    scaled_box: int
    background_radius: float | None
    """In scaled pixels. What lies beyond gets a mean of 0 and a deviation of 1."""
    ramp: bool = True
    """Take a plane out of the background, and not only its mean."""
    dust: tuple[float | None, float | None] = (None, None)
    """Pixels that lie so many deviations below and above the background's mean are set to it."""
    invert: bool = True


def cut_out(image: Array, centres: npt.NDArray[np.int32], cut: Cut) -> Array:
    """About host rows of (x, y). Beyond the micrograph's edge, its last pixels repeat."""
    xp, box = hpcsim.default_context().xp, cut.box
    boxes = xp.empty((len(centres), box, box), np.float32)
    corners = xp.asarray(np.ascontiguousarray(centres - box // 2))
    _gather((len(boxes) * box, box), boxes, image, corners, -1.0 if cut.invert else 1.0)
    if cut.scaled_box < box:
        boxes = _shrunk(boxes, cut.scaled_box)
    if cut.background_radius is not None:
        _normalise(boxes.reshape(len(boxes), -1), cut)
    return boxes


@hpcsim.range_kernel
def _gather(at: Any, boxes: Array, image: Array, corners: Array, sign: float) -> None:
    line, x = at
    row, y = line // boxes.shape[1], line % boxes.shape[1]
    down = min(max(corners[row, 1] + y, 0), image.shape[0] - 1)
    boxes[row, y, x] = sign * image[down, min(max(corners[row, 0] + x, 0), image.shape[1] - 1)]


def _shrunk(boxes: Array, side: int) -> Array:
    """By cropping their transforms. Rows come first, which spares most of the columns."""
    xp, half = hpcsim.default_context().xp, side // 2
    terms = hpcsim.fft.fftn(hpcsim.fft.rfftn(boxes, axes=(2,))[..., : half + 1], axes=(1,))
    terms = xp.concatenate([terms[:, : half + 1], terms[:, len(boxes[0]) - half + 1 :]], 1)
    terms *= np.float32((side / boxes.shape[1]) ** 2)
    return hpcsim.fft.irfftn(terms, (side, side), (1, 2))


@functools.lru_cache(4)
def _planes(side: int, radius: float, ramp: bool) -> tuple[npt.NDArray[np.float32], ...]:
    """The weights of the background's mean, those that fit its plane, and the plane's terms."""
    y, x = (np.indices((side, side)) - side // 2).reshape(2, -1)
    outside = x**2 + y**2 > radius**2
    terms = np.stack([np.ones(side**2), x, y][: 3 if ramp else 1])
    fit = np.linalg.solve((terms * outside) @ terms.T, terms * outside).T
    mean = outside[:, None] / outside.sum()
    return tuple(np.ascontiguousarray(each, np.float32) for each in (mean, fit, terms))


def _normalise(pixels: Array, cut: Cut) -> None:
    xp = hpcsim.default_context().xp
    mean, fit, terms = map(xp.asarray, _planes(cut.scaled_box, cut.background_radius, cut.ramp))

    def deviation() -> Array:
        return xp.sqrt(hpcsim.matmul(pixels * pixels, mean))

    # Counts may lie far from 0, and the plane's fit would lose their digits.
    pixels -= hpcsim.matmul(pixels, mean)
    if any(cut.dust):
        low, high = (each or 1e9 for each in (cut.dust[::-1] if cut.invert else cut.dust))
        spread = deviation()
        pixels *= (pixels >= -low * spread) & (pixels <= high * spread)
    pixels -= hpcsim.matmul(hpcsim.matmul(pixels, fit), terms)
    spread = deviation()
    pixels *= 1 / xp.where(spread > 0, spread, np.float32(1))
