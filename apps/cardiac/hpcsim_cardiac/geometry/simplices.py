"""The geometry of one line, triangle or tetrahedron, for kernels, and sums over many of them."""

import functools
import itertools
import math
from typing import Any

import numpy as np
import scipy

import hpcsim
from hpcsim_cardiac.geometry.anatomy import Values

Vector = tuple[Any, ...]

EDGES = {corners: tuple(itertools.combinations(range(corners), 2)) for corners in (2, 3, 4)}
NAMES = {4: "tetrahedra", 3: "triangles", 2: "lines"}
_OUTWARD = ((1, 2, 3), (0, 3, 2), (0, 1, 3), (0, 2, 1))


def vector(rows: Values, row: int) -> Vector:
    return rows[row, 0], rows[row, 1], rows[row, 2]


def dot(a: Vector, b: Vector) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


def scaled(factor: Any, a: Vector) -> Vector:
    return factor * a[0], factor * a[1], factor * a[2]


def hat_gradients(places: tuple[Vector, ...]) -> tuple[Any, tuple[Vector, ...]]:
    """An element's length, area or volume, and the gradient of each corner's hat function."""
    spokes = tuple(minus(place, places[0]) for place in places[1:])
    others: tuple[Vector, ...]
    if len(places) == 4:
        a, b, c = spokes
        determinant = dot(a, cross(b, c))
        size, inverse = abs(determinant) / 6, 1 / determinant
        others = tuple(scaled(inverse, n) for n in (cross(b, c), cross(c, a), cross(a, b)))
    elif len(places) == 3:
        normal = cross(spokes[0], spokes[1])
        size, inverse = np.sqrt(dot(normal, normal)) / 2, 1 / dot(normal, normal)
        others = (
            scaled(inverse, cross(spokes[1], normal)),
            scaled(inverse, cross(normal, spokes[0])),
        )
    else:
        size = np.sqrt(dot(spokes[0], spokes[0]))
        others = (scaled(1 / size**2, spokes[0]),)
    first = tuple(-sum(each[axis] for each in others) for axis in (0, 1, 2))
    return size, (first,) + others  # noqa: RUF005 (kernels have no *)


def gradients_of(points: Values, cells: Values) -> Values:
    """(m, corners, 3): `hat_gradients` for a few elements, with NumPy."""
    places = tuple(tuple(points[nodes].T) for nodes in cells.T)
    return np.array(hat_gradients(places)[1]).transpose(2, 0, 1)


@functools.cache
def _measuring(corners: int) -> hpcsim.Kernel:
    edges = EDGES[corners]
    # The height of the regular simplex, over its edge.
    regular = math.sqrt(corners / (2 * corners - 2))

    def measure(
        i: int, points: Values, cells: Values, sizes: Values, qualities: Values, longest: Values
    ) -> None:
        places = tuple(vector(points, cells[i, k]) for k in range(corners))
        size, gradients = hat_gradients(places)
        square, steepest = 0.0, 0.0
        for a, b in edges:
            side = minus(places[a], places[b])
            square = max(square, dot(side, side))
        for gradient in gradients:
            steepest = max(steepest, dot(gradient, gradient))
        sizes[i], longest[i] = size, math.sqrt(square)
        qualities[i] = 1 / (regular * math.sqrt(square * steepest)) if size > 0 else 0

    return hpcsim.range_kernel(measure)


def measure(points: Values, cells: Values) -> tuple[Values, Values, Values]:
    """Each element's size, quality and longest edge.

    The quality is the least height over the longest edge, scaled to be 1 for a regular element.
    """
    sizes, (qualities, longest) = np.empty(len(cells)), np.empty((2, len(cells)), np.float32)
    hpcsim.run_on_host(
        _measuring(cells.shape[1]), len(cells), points, cells, sizes, qualities, longest
    )
    return sizes, qualities, longest


def incidence(cells: Values, nodes: int) -> Any:
    """A CSR matrix of nodes by elements, whose entries say which corner a node is."""
    count, corners = cells.shape
    which = np.tile(np.arange(corners, dtype=np.int8), count)
    starts = np.arange(count + 1, dtype=np.int32 if cells.size < 2**31 else np.int64) * corners
    return scipy.sparse.csc_array((which, cells.ravel(), starts), (nodes, count)).tocsr()


@hpcsim.range_kernel
def _sum_around(node: int, starts: Values, elements: Values, values: Values, sums: Values) -> None:
    total = 0.0
    for at in range(starts[node], starts[node + 1]):
        total += values[elements[at]]
    sums[node] = total


def sum_around(around: Any, values: Values) -> Values:
    """For each node, the sum of `values` over its elements in the `incidence` matrix `around`."""
    sums = np.empty(around.shape[0])
    hpcsim.run_on_host(_sum_around, len(sums), around.indptr, around.indices, values, sums)
    return sums


def pair_keys(a: Values, b: Values) -> Values:
    """An integer for each pair of nodes, in either order, which sorts by the lower node."""
    return np.minimum(a, b).astype(np.int64) << 32 | np.maximum(a, b)


def group_rows(rows: Values) -> Values:
    """A number for each row of 2 or 3 nodes, which rows of the same nodes share."""
    rows = np.sort(rows, axis=1)
    groups = np.unique(pair_keys(rows[:, 0], rows[:, 1]), return_inverse=True)[1]
    if rows.shape[1] == 3:
        groups = np.unique(groups << 32 | rows[:, 2], return_inverse=True)[1]
    return groups


@hpcsim.range_kernel
def _find_open(node: int, starts: Values, elements: Values, cells: Values, surface: Values) -> None:
    """Round an inner node, each face that it is on occurs twice, so their hashes cancel."""
    parity = 0
    for at in range(starts[node], starts[node + 1]):
        element = elements[at]
        corners = tuple(cells[element, k] for k in range(4))
        hashes = tuple(_scrambled(corner) for corner in corners)
        for corner, own in zip(corners, hashes):
            parity ^= 0 if corner == node else _scrambled(sum(hashes) - own)
    surface[node] = parity != 0


def _scrambled(number: int) -> int:
    number = (number + 1) * 0x2545F4914F6CDD1D
    return (number ^ (number >> 29)) * 0x5851F42D4C957F2D


def boundary(points: Values, cells: Values, around: Any) -> Values:
    """The faces that only one tetrahedron has, anticlockwise from outside."""
    surface = np.empty(len(points), bool)
    hpcsim.run_on_host(_find_open, len(points), around.indptr, around.indices, cells, surface)
    near = cells[surface[cells].sum(1, dtype=np.int8) >= 3]
    a, b, c = (points[near[:, k]] - points[near[:, 0]] for k in (1, 2, 3))
    mirrored = np.einsum("ij,ij->i", a, np.cross(b, c)) < 0
    near[mirrored, :2] = near[mirrored, 1::-1]
    faces = near[:, _OUTWARD].reshape(-1, 3)
    faces = faces[surface[faces].all(1)]
    groups = group_rows(faces)
    return faces[np.bincount(groups)[groups] == 1]
