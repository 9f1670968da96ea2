"""Halve every edge of a mesh of lines, triangles and tetrahedra."""

import functools

import numpy as np

import hpcsim
from hpcsim_cardiac.geometry.anatomy import Values
from hpcsim_cardiac.geometry.simplices import EDGES, dot, vector
from hpcsim_cardiac.geometry.stiffness import search

# An element's corners are numbered first, and then the middles of its EDGES.
_TIPS = {
    2: ((0, 2), (2, 1)),
    3: ((0, 3, 4), (3, 1, 5), (4, 5, 2), (3, 5, 4)),
    4: ((0, 4, 5, 6), (4, 1, 7, 8), (5, 7, 2, 9), (6, 8, 9, 3)),
}
# What is left of a tetrahedron is an octahedron, which is cut round one of its three diagonals.
_CORES = (
    ((4, 9, 5, 6), (4, 9, 6, 8), (4, 9, 8, 7), (4, 9, 7, 5)),
    ((5, 8, 6, 4), (5, 8, 9, 6), (5, 8, 7, 9), (5, 8, 4, 7)),
    ((6, 7, 4, 5), (6, 7, 5, 9), (6, 7, 9, 8), (6, 7, 8, 4)),
)
_TIE = 0.999
"""Diagonals this close count as equal, so that rounding does not choose between them."""


def _diagonal(
    a: tuple[float, ...], b: tuple[float, ...], c: tuple[float, ...], d: tuple[float, ...]
) -> float:
    """Four times the squared distance between the middles of ab and cd."""
    span = tuple(a[axis] + b[axis] - c[axis] - d[axis] for axis in (0, 1, 2))
    return dot(span, span)


@functools.cache
def _splitting(corners: int) -> hpcsim.Kernel:
    edges, tips = EDGES[corners], _TIPS[corners]

    def split(
        i: int, points: Values, cells: Values, starts: Values, uppers: Values, children: Values
    ) -> None:
        nodes = tuple(cells[i, k] for k in range(corners))
        for a, b in edges:
            low, high = min(nodes[a], nodes[b]), max(nodes[a], nodes[b])
            edge = search(uppers, starts[low], starts[low + 1] - starts[low], high)
            nodes = nodes + (len(points) + edge,)  # noqa: RUF005 (kernels have no *)
        for child, tip in enumerate(tips):
            for k, corner in enumerate(tip):
                children[i, child, k] = nodes[corner]
        if corners == 4:
            p, q, r, s = tuple(vector(points, node) for node in nodes[:4])
            lengths = _diagonal(p, q, r, s), _diagonal(p, r, q, s), _diagonal(p, s, q, r)
            first = _TIE * lengths[0] <= min(lengths[1], lengths[2])
            second = _TIE * lengths[1] <= lengths[2]
            for child in (0, 1, 2, 3):
                for k in (0, 1, 2, 3):
                    x, y, z = tuple(nodes[core[child][k]] for core in _CORES)
                    children[i, 4 + child, k] = x if first else y if second else z

    return hpcsim.range_kernel(split)


def split(points: Values, cells: Values, edges: Values) -> Values:
    """Each element's children in turn. The middle of the sorted `edges[k]` is node `nodes + k`."""
    count, corners = cells.shape
    starts = np.r_[0, np.bincount(edges[:, 0], minlength=len(points)).cumsum()]
    children = np.empty((count, 2 ** (corners - 1), corners), np.int32)
    hpcsim.run_on_host(
        _splitting(corners), count, points, cells, starts, edges[:, 1].copy(), children
    )
    return children.reshape(-1, corners)


def at_middles(values: Values, edges: Values) -> Values:
    """Values by node, and after them those at the edges' middles.

    Reals are interpolated, and truth needs both ends. Integers are labels: the lower node's.
    """
    a, b = values[edges[:, 0]], values[edges[:, 1]]
    kind = values.dtype.kind
    return np.concatenate([values, (a + b) / 2 if kind == "f" else a & b if kind == "b" else a])
