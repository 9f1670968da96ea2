"""Values between a mesh's nodes: shares of a region, interpolation at a point, and gradients."""

import functools
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

import hpcsim
from hpcsim_cardiac.geometry.anatomy import Values
from hpcsim_cardiac.geometry.simplices import gradients_of, hat_gradients, vector

if TYPE_CHECKING:
    from hpcsim_cardiac.geometry.mesh import Mesh

_BATCH = 2**20
"""Points in one call of a region's function."""
_SEARCH, _SAMPLES = 2**22, 2**24
"""The points that are spent on finding a region between the nodes, and on its border."""
_NEAR = 2
"""A point is a little outside up to this many of the nearest node's longest edges."""


def _lattice(corners: int, budget: float) -> Values:
    """(at most `budget`, corners) barycentric points that each stand for an equal share.

    They are the centres of the equal simplices that a cube's diagonal planes and a grid cut from
    the simplex 1 > x > y > z > 0.
    """
    axes = corners - 1
    cuts = int(np.clip(budget ** (1 / axes), 1, 12 if axes == 3 else 48))
    cubes = np.indices((cuts,) * axes).reshape(axes, -1).T
    centres = np.array(list(itertools.permutations(range(1, corners)))) / corners
    points = (cubes[:, None] + centres).reshape(-1, axes) / cuts
    weights = -np.diff(points, axis=1, prepend=1, append=0)
    return weights[(weights > 0).all(1)]


def _hits(
    points: Values, cells: Values, lattice: Values, inside: Callable[[Values], Values]
) -> Values:
    """(m, corners): the share that is inside, of the part of each element nearest each corner."""
    nearest = np.isclose(lattice, lattice.max(1, keepdims=True)).astype(float)
    nearest /= nearest.sum(1, keepdims=True)
    nearest /= nearest.sum(0)
    shares = np.empty(cells.shape)
    for part in hpcsim.chunks(len(cells), _BATCH // len(lattice)):
        places = (lattice @ points[cells[part]]).reshape(-1, 3)
        shares[part] = inside(places).reshape(-1, len(lattice)) @ nearest
    return shares


def node_shares(mesh: "Mesh", inside: Callable[[Values], Values]) -> Values:
    """Only elements at the region's border are sampled. They are found from the nodes that are
    inside, and, on meshes that are small enough, from points within every element."""
    points = mesh.points_mm
    found = np.asarray(inside(points), bool) & mesh.used
    marks = found.astype(np.int8)
    near = found.copy()
    for corners, cells in mesh.cells.items():
        if len(cells) < _SEARCH // 4 or not found.any():
            lattice = _lattice(corners, _SEARCH / 4 / len(cells))
            near[cells[_hits(points, cells, lattice, inside).any(1)]] = True
    for corners, cells in mesh.cells.items():
        near[cells[mesh.around[corners][found].indices]] = True
    amounts = np.zeros(len(points))
    for corners, span in mesh.spans.items():
        chosen = np.zeros(span.stop - span.start, bool)
        chosen[mesh.around[corners][near].indices] = True
        cells, volumes = mesh.cells[corners][chosen], mesh.volumes_mm3[span][chosen]
        shares = np.ones(cells.shape)
        if (border := marks[cells].min(1, initial=1) == 0).any():
            lattice = _lattice(corners, max(8, _SAMPLES / 4 / border.sum()))
            shares[border] = _hits(points, cells[border], lattice, inside)
        shares *= volumes[:, None] / corners
        amounts += np.bincount(cells.ravel(), shares.ravel(), len(points))
    return np.minimum(amounts / np.where(mesh.used, mesh.node_volumes(), 1), 1)


@hpcsim.range_kernel
def _distances(i: int, points: Values, point: tuple[float, ...], out: Values) -> None:
    out[i] = np.sqrt(sum((a - b) ** 2 for a, b in zip(vector(points, i), point)))


def neighbours(mesh: "Mesh", point: Values) -> dict[int, float] | None:
    distances = np.empty(len(mesh.points_mm))
    hpcsim.run_on_host(_distances, len(distances), mesh.points_mm, tuple(point.tolist()), distances)
    distances[~mesh.used] = np.inf
    nearest = int(distances.argmin())
    if distances[nearest] < 1e-6 * mesh.spacing_mm:
        return {nearest: 1.0}
    close, edge = distances <= mesh.longest_edges_mm.max(), 0.0
    for corners, span in mesh.spans.items():
        around, longest = mesh.around[corners], mesh.longest_edges_mm[span]
        edge = max(edge, longest[around[[nearest]].indices].max(initial=0))
        chosen = np.unique(around[close].indices)
        if not len(chosen):
            continue
        cells = mesh.cells[corners][chosen]
        ends = mesh.points_mm[cells]
        weights = np.einsum("mka,ma->mk", gradients_of(mesh.points_mm, cells), point - ends[:, 0])
        weights[:, 0] += 1
        # The point may lie off a surface or a line, by a little.
        gaps = np.linalg.norm(np.einsum("mk,mka->ma", weights, ends) - point, axis=1)
        gaps[(weights.min(1) < -1e-6) | (gaps > longest[chosen] / 2)] = np.inf
        if np.isfinite(gaps[best := gaps.argmin()]):
            kept = weights[best] > 1e-6
            own = weights[best, kept]
            return dict(zip(cells[best, kept].tolist(), (own / own.sum()).tolist()))
    return {nearest: 1.0} if distances[nearest] <= _NEAR * edge else None


@functools.cache
def _differentiating(corners: int) -> hpcsim.Kernel:
    def differentiate(
        node: int, starts: Values, elements: Values, points: Values, cells: Values, values: Values,
        weight: float, sums: Values,
    ) -> None:  # fmt: skip
        total = vector(sums, node)
        for at in range(starts[node], starts[node + 1]):
            nodes = tuple(cells[elements[at], k] for k in range(corners))
            size, gradients = hat_gradients(tuple(vector(points, each) for each in nodes))
            for other, slope in zip(nodes, gradients):
                rise = weight * size * (values[other] - values[node])
                total = tuple(a + rise * b for a, b in zip(total, slope))
        sums[node, 0], sums[node, 1], sums[node, 2] = total

    return hpcsim.range_kernel(differentiate)


def gradient(mesh: "Mesh", values: Values) -> Values:
    """The mean over each node's elements, by volume. An unused node has NaN."""
    sums = np.zeros((len(values), 3))
    for corners, cells in mesh.cells.items():
        around, weight = mesh.around[corners], mesh.depth(corners) / corners
        arrays = around.indptr, around.indices, mesh.points_mm, cells, values
        hpcsim.run_on_host(_differentiating(corners), len(values), *arrays, weight, sums)
    return sums / np.where(mesh.used, mesh.node_volumes(), np.nan)[:, None]
