"""Turn values at a view's nodes into pictures. Which node each pixel shows is found only once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.measures.view import View

_RAMP = [
    (48, 28, 110),
    (50, 110, 220),
    (35, 190, 200),
    (120, 220, 90),
    (245, 205, 50),
    (240, 110, 30),
    (160, 20, 20),
]
_LEVELS, _SHADES = 30, 8
_NO_VALUE, _BACKGROUND = _LEVELS, _LEVELS + 1
_SPLAT_SAMPLES = 2**20

COLOURS = np.stack(
    [np.interp(range(_LEVELS), np.linspace(0, _LEVELS - 1, len(_RAMP)), c) for c in zip(*_RAMP)], 1
).astype(np.uint8)
PALETTE = (
    (np.r_[COLOURS, [[205] * 3, [255] * 3]][:, None] * np.linspace(1, 0.45, _SHADES)[:, None])
    .astype(np.uint8)
    .reshape(-1, 3)
)
"""Each level in each shade, from the brightest."""


@dataclass(frozen=True)
class Camera:
    nodes: Any
    """By row and column, a place in the view, or -1 for the background."""
    shades: Any
    caption: str

    def picture(self, values: Any, low: float, high: float) -> Any:
        """Places in `PALETTE`. Any axes of `values` before its last one are kept."""
        levels = np.clip((values - low) * (_LEVELS / (high - low or 1)), 0, _LEVELS - 1)
        codes = np.full((*values.shape[:-1], values.shape[-1] + 1), _BACKGROUND, np.uint8)
        codes[..., :-1] = np.where(np.isnan(levels), _NO_VALUE, levels)
        return (codes * np.uint8(_SHADES)).take(self.nodes, -1) + self.shades


def camera_of(view: View) -> Camera:
    points = view.points_mm
    spans = np.ptp(points, axis=0)
    if view.plane:
        nodes = np.arange(len(points)).reshape(-1, view.plane[-1])[::-1]
        # A cable, or a narrow strip, is drawn as a band.
        nodes = nodes.repeat(-(-nodes.shape[1] // (10 * len(nodes))), 0)
        size = " × ".join(f"{each:.4g}" for each in spans[: len(view.plane)])
        depth = f", at z = {points[0, 2]:.4g} mm" * bool(points[0, 2])
        return Camera(nodes, np.zeros(nodes.shape, np.uint8), f"{size} mm{depth}")
    pixels = int(np.clip(3 * np.sqrt(len(points)), 120, 320))
    if spans[2] <= 1e-6 * spans.max():
        axes, caption = [np.eye(3)], f"{spans[0]:.4g} × {spans[1]:.4g} mm"
    else:
        # Right, up and towards the eye: from the front and a little above, and from opposite.
        toward, right = np.array([0.3, -0.85, 0.43]), np.array([0.85, 0.3, 0])
        front = np.array([right, np.cross(toward, right), toward])
        front /= np.linalg.norm(front, axis=1, keepdims=True)
        axes, caption = [front, front * [[-1], [1], [-1]]], "from -y and from +y, with z up"
    sides = hpcsim.in_threads(lambda each: _shot(points @ each.T, view.faces, pixels), axes)
    nodes, shades = (np.hstack(each) for each in zip(*sides))
    return Camera(nodes, shades, caption)


def _shot(points: Any, faces: Any, pixels: int) -> tuple[Any, Any]:
    """A depth buffer, filled from samples of each triangle that are less than a pixel apart."""
    points = points - points.min(0)
    points = (points * (pixels / (points[:, :2].max() or 1)) + 3).astype(np.float32)
    width, height = (points[:, :2].max(0) + 4).astype(int)
    nearest = np.full(height * width, -1, np.int64)

    def splat(places: Any, nodes: Any) -> None:
        x, y, depth = places.reshape(-1, 3).T
        keys = (depth * 64).astype(np.int64) << 32 | nodes.ravel()
        np.maximum.at(nearest, y.astype(int) * width + x.astype(int), keys)

    splat(points, np.arange(len(points)))
    corners = points[faces]
    edges = corners - np.roll(corners, 1, 1)
    longest = np.max([abs(edges[:, k, a]) for k in range(3) for a in (0, 1)], 0)
    cuts = np.ceil(1.3 * longest).astype(int)
    for count in np.unique(cuts[cuts > 1]):
        i, j = np.triu_indices(count + 1)
        weights = (np.c_[i, j - i, count - j] / count).astype(np.float32)
        chosen = np.flatnonzero(cuts == count)
        for part in np.array_split(chosen, len(chosen) * len(i) // _SPLAT_SAMPLES + 1):
            splat(weights @ corners[part], faces[part][:, weights.argmax(1)])
    nearest = nearest.reshape(height, width)[::-1]
    nodes = np.where(nearest < 0, -1, nearest & 0xFFFFFFFF)
    return nodes, _shades(nearest >> 32, nodes >= 0)


def _shades(depth: Any, covered: Any) -> Any:
    """From the slopes of the smoothed depth, which hides the steps of voxels."""
    from scipy.ndimage import gaussian_filter

    weight = gaussian_filter(covered.astype(np.float32), 2)
    smooth = gaussian_filter((depth * covered / 64).astype(np.float32), 2) / np.maximum(
        weight, 1e-6
    )
    down, right = np.gradient(smooth)
    light = (1 + 0.3 * right + 0.3 * down) / np.sqrt(1 + right**2 + down**2)
    return (np.clip((1.05 - light) * _SHADES, 0, _SHADES - 1) * covered).astype(np.uint8)
