"""Cut each particle out of its image with a soft circle."""

import math

import numpy as np

import hpcsim

EDGE_PX = 5


def cut_circles(
    images: hpcsim.Array, moves: hpcsim.Array, radius: float, edge: float, xp: hpcsim.Array
) -> tuple[hpcsim.Array, hpcsim.Array]:
    """Each image less its background, faded to 0 outside the circle; and the backgrounds' means.

    A circle lies where a row of `moves` (x and y, in boxes) would bring it to the centre. It is 1
    up to `radius`, and falls as a cosine over `edge`, both in pixels.
    """
    rows, box, _ = images.shape
    columns = xp.empty((2, rows, box), np.float32)
    _sum_outside((rows, box), columns, images, moves, radius, edge)
    total, area = columns.sum(-1)
    background = total / xp.maximum(area, np.float32(1e-6))
    inside = xp.empty_like(images)
    _fade((rows * box, box), inside, images, background, moves, radius, edge)
    return inside, background


def _outside(
    moves: hpcsim.Array, row: int, y: int, x: int, box: int, radius: float, edge: float
) -> float:
    dx, dy = x - box // 2 + box * moves[row, 0], y - box // 2 + box * moves[row, 1]
    square = dx * dx + dy * dy
    share = 1.0 if square > radius**2 else 0.0
    if radius**2 < square < (radius + edge) ** 2:
        share = (1 - math.cos(math.pi / edge * (math.sqrt(square) - radius))) / 2
    return share


@hpcsim.range_kernel
def _sum_outside(
    at: tuple[int, int],
    columns: hpcsim.Array,
    images: hpcsim.Array,
    moves: hpcsim.Array,
    radius: float,
    edge: float,
) -> None:
    row, x = at
    box, total, area = images.shape[1], 0.0, 0.0
    for y in range(box):
        weight = _outside(moves, row, y, x, box, radius, edge)
        total += weight * images[row, y, x]
        area += weight
    columns[0, row, x] = total
    columns[1, row, x] = area


@hpcsim.range_kernel
def _fade(
    at: tuple[int, int],
    inside: hpcsim.Array,
    images: hpcsim.Array,
    background: hpcsim.Array,
    moves: hpcsim.Array,
    radius: float,
    edge: float,
) -> None:
    line, x = at
    box = images.shape[1]
    row, y = line // box, line % box
    weight = 1 - _outside(moves, row, y, x, box, radius, edge)
    inside[row, y, x] = weight * (images[row, y, x] - background[row])
