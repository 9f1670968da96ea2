"""For kernels: fit the tensor X that multiplies a diffusivity, in axes where that is isotropic.

The rates of a node's links are linear in X. Their worth to a wave along u should be 1 for every u,
and X meets that in the mean against each component of u uᵀ. These means have a closed form: a link
along e gives w r² (A(r) P + B(r) e eᵀ), where P projects on the element, and they must sum to P / d
in d dimensions. A symmetric tensor is six numbers: xx, yy, zz, and √2 times xy, xz and yz.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hpcsim_cardiac.geometry.simplices import Vector, dot, vector
from hpcsim_cardiac.geometry.stiffness import direction
from hpcsim_cardiac.tissue.correction.dispersion import Dispersion

IDENTITY = (1.0, 1.0, 1.0, 0.0, 0.0, 0.0)
NOTHING = ((0.0,) * 7,) * 6
"""Six equations, each with its right side last."""

_HALF_ROOT = math.sqrt(0.5)
_BINS = 512

# Holds X near a multiple of the identity in the components that no link tells of.
_RIDGE = 0.003

# X's lowest eigenvalue is kept above this share of their mean.
_LOWEST = 0.1

# Of a tensor's trace: it must have an inverse, even where a region is to stay as it is given.
_THINNEST = 1e-5


def moment_tables(dispersions: Sequence[Dispersion], dimensions: int) -> Any:
    """(materials, bins, 2): A and B, at r = bin / (bins - bin)."""
    angles = (np.arange(32) + 0.5) / 32
    cosines = {1: np.ones(1), 2: np.cos(angles * np.pi / 2), 3: angles}[dimensions]
    weights = [cosines**k / (cosines**k).sum() for k in (2, 4)]
    bins = np.arange(_BINS + 1.0)
    spans = np.outer(bins / np.maximum(_BINS - bins, 0.5), cosines)
    tables = []
    for dispersion in dispersions:
        second, fourth = ((dispersion.at(spans)[0] * each).sum(1) / dimensions for each in weights)
        fourth *= 3 / (dimensions + 2)
        across = (second - fourth) / max(dimensions - 1, 1)
        tables.append(np.c_[across, fourth - across])
    return np.array(tables, np.float32)


def moments(tables: Any, material: int, square: float) -> tuple[float, float]:
    """A and B for a link with this square of its span."""
    place = _BINS - _BINS / (1 + math.sqrt(square))
    below = min(max(int(place), 0), _BINS - 1)
    ends = tuple((tables[material, below, k], tables[material, below + 1, k]) for k in (0, 1))
    A, B = tuple(low + (place - below) * (high - low) for low, high in ends)
    return A, B


def outer(p: Vector, q: Vector) -> Vector:
    """The symmetric part of p qᵀ."""
    return (
        p[0] * q[0], p[1] * q[1], p[2] * q[2],
        _HALF_ROOT * (p[0] * q[1] + p[1] * q[0]),
        _HALF_ROOT * (p[0] * q[2] + p[2] * q[0]),
        _HALF_ROOT * (p[1] * q[2] + p[2] * q[1]),
    )  # fmt: skip


def inner(a: Vector, b: Vector) -> Any:
    return sum(x * y for x, y in zip(a, b))


def with_link(
    equations: Any, rate: Vector, span: Vector, plane: Vector, tables: Any, material: int
) -> Any:
    """The link's rate is the inner product of X and `rate`."""
    square = dot(span, span)
    A, B = moments(tables, material, square)
    tested = tuple(A * square * p + B * e for p, e in zip(plane, outer(span, span)))
    return tuple(
        tuple(m + t * w for m, w in zip(row, rate)) + row[6:] for row, t in zip(equations, tested)
    )


def with_target(equations: Any, weight: float, plane: Vector) -> Any:
    return tuple(row[:6] + (row[6] + weight * p,) for row, p in zip(equations, plane))  # noqa: RUF005 (kernels have no *)


def solved(equations: Any) -> Vector:
    """X. The equations may have any scale."""
    target = sum(row[6] for row in equations[:3])
    worth = max(sum(inner(row[:6], IDENTITY) for row in equations[:3]), 0.02 * target, 1e-30)
    ridge, even = _RIDGE * worth, target / worth
    rows = tuple(
        tuple(m + ridge * (i == j) for j, m in enumerate(row[:6])) + (row[6] + ridge * even * one,)  # noqa: RUF005
        for i, (row, one) in enumerate(zip(equations, IDENTITY))
    )
    for k in (0, 1, 2, 3, 4, 5):
        inverse = 1 / max(rows[k][k], ridge)
        pivot = tuple(m * inverse for m in rows[k])
        rows = tuple(
            pivot if i == k else tuple(m - row[k] * p for m, p in zip(row, pivot))
            for i, row in enumerate(rows)
        )
    mean = min(max(sum(row[6] for row in rows[:3]) / 3, even / 2), 2 * even)
    rest = tuple(row[6] - mean * one for row, one in zip(rows, IDENTITY))
    kept = (1 - _LOWEST) * mean / max(-_lowest(rest), (1 - _LOWEST) * mean, 1e-30)
    return added(times(mean, IDENTITY), kept, rest)


def _lowest(X: Vector) -> Any:
    """Its lowest eigenvalue, or a little less: Newton's method closes in on it from below."""
    (a, b, c), (d, e, f) = X[:3], times(_HALF_ROOT, X[3:])
    root = -math.sqrt(inner(X, X))
    for _ in range(5):
        x, y, z = a - root, b - root, c - root
        minors = y * z - f * f, x * z - e * e, x * y - d * d
        determinant = x * minors[0] - d * (d * z - e * f) + e * (d * f - y * e)
        root += max(determinant, 0.0) / max(sum(minors), 1e-6 * root * root, 1e-30)
    return root


def between(root: tuple[Vector, ...], X: Vector) -> Vector:
    """R X Rᵀ for the rows R, as xx, yy, zz, xy, xz and yz."""
    pairs = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))
    return tuple(inner(X, outer(root[a], root[b])) for a, b in pairs)


def times(factor: Any, a: Vector) -> Vector:
    return tuple(factor * x for x in a)


def added(a: Vector, factor: Any, b: Vector) -> Vector:
    return tuple(x + factor * y for x, y in zip(a, b))


def axes_of(
    diffusivities: Any, material: int, fibres: Any, sheets: Any, piece: int, corners: int = 4
) -> tuple[Vector, Vector, Vector]:
    """A piece's rates, fibre and sheet. Without a sheet, a volume has one rate across the fibre."""
    along, first, second = vector(diffusivities, material)
    fibre, sheet = direction(fibres, piece), direction(sheets, piece)
    if corners == 4 and dot(sheet, sheet) == 0:
        first = second = (first + second) / 2
    least = _THINNEST * (along + first + second)
    return (max(along, least), max(first, least), max(second, least)), fibre, sheet


def frames(anatomy: Any, pieces: Any, normals: Any) -> Any:
    """With NumPy: (pieces, 3, 3), whose rows are the fibre, the sheet and the normal.

    `normals` projects on what lies outside a piece. Where a direction is not given, any will do.
    """
    given = [each[pieces] for each in (anatomy.fibres, anatomy.sheets) if each is not None]
    left, rows = np.eye(3) - np.broadcast_to(normals, (len(pieces), 3, 3)), []
    for wanted in [*given, *np.zeros((3, len(pieces), 3))][:3]:
        row = np.einsum("pab,pb->pa", left, wanted)
        widest = left[np.arange(len(left)), np.einsum("paa->pa", left).argmax(1)]
        row = np.where(np.linalg.norm(row, axis=1, keepdims=True) > 1e-3, row, widest)
        rows.append(row / np.maximum(np.linalg.norm(row, axis=1, keepdims=True), 1e-6))
        left = left - rows[-1][:, :, None] * rows[-1][:, None]
    return np.stack(rows, 1)
