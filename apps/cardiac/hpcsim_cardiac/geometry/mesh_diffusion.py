"""Diffusion on a mesh: linear elements with lumped masses, whose slivers do not set the step."""

import functools
import operator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

import hpcsim
from hpcsim_cardiac.geometry.anatomy import Values
from hpcsim_cardiac.geometry.simplices import incidence
from hpcsim_cardiac.geometry.stiffness import conductances, neighbour_pattern

if TYPE_CHECKING:
    from hpcsim_cardiac.geometry.mesh import Mesh

_ROUNDS = 12
_THIN = 0.55
"""The share of the median quality below which an element may be eased."""
_FEW, _SHARE = 50, 0.02
"""At most this many nodes are eased, or this share of them if that is more."""
_GAIN = 1.1
"""Slivers are left as they are unless easing them lengthens the step by this factor."""
_TOLERATED = 1.05
"""How far a sliver's node may be above the rate that the rest of the mesh has anyway."""


@dataclass(frozen=True)
class MeshDiffusion:
    """dV_i/dt = Σ_j matrix[i, j] (V_j - V_i)."""

    matrix: Any
    """SciPy CSR of float32 rates per ms, with sorted columns and no diagonal."""
    masses: Values
    """(nodes,) mm³: what the rows were divided by. An unused node has 0."""
    largest_rate_per_ms: float
    eased_nodes: int
    """How many nodes of slivers would have set the step."""
    easing: Any = 1
    """The factor for each piece's diffusivities, as a column, or 1 for all."""

    def apply(self, values: Values) -> Values:
        matrix = self.matrix.astype(float)
        return matrix @ values - matrix.sum(axis=1) * values


def mesh_diffusion(mesh: "Mesh", diffusivities: Values) -> MeshDiffusion:
    diffusivities = np.ascontiguousarray(diffusivities, np.float32)
    conducting = (diffusivities[:, 0] > 0) | (diffusivities[:, 1] > 0) | (diffusivities[:, 2] > 0)
    masses = mesh.node_volumes()
    if not conducting.all():
        # An insulator is no load on the tissue beside it.
        own = mesh.lumped(mesh.volumes_mm3 * conducting)
        masses = np.where(own > 0, own, masses)
    links = mesh_links(mesh, diffusivities)
    plain = _operator(links, masses, 0)
    links, masses, nodes, easing = _ease(mesh, diffusivities, links, masses)
    if not nodes:
        return plain
    eased = replace(_operator(links, masses, nodes), easing=easing)
    return eased if plain.largest_rate_per_ms > _GAIN * eased.largest_rate_per_ms else plain


def _operator(links: Any, masses: Values, eased: int) -> MeshDiffusion:
    rates = np.empty(links.nnz, np.float32)
    hpcsim.run_on_host(_divide, len(masses), links.indptr, links.data, masses, rates)
    matrix = scipy.sparse.csr_array((rates, links.indices.copy(), links.indptr.copy()), links.shape)
    matrix.eliminate_zeros()
    return MeshDiffusion(matrix, masses, _largest_rate(matrix), eased)


def mesh_links(mesh: "Mesh", diffusivities: Values, pieces: Values | None = None) -> Any:
    """The conductances of all pieces, or of those whose `diffusivities` are given."""
    parts = []
    for corners, span in mesh.spans.items():
        cells, around = mesh.cells[corners], mesh.around[corners]
        rates, chosen = diffusivities[span], np.s_[span]
        if pieces is None:
            pattern = mesh.patterns[corners]
        else:
            within = (pieces >= span.start) & (pieces < span.stop)
            if not within.any():
                continue
            rates, chosen = diffusivities[within], pieces[within]
            cells = cells[pieces[within] - span.start]
            around = incidence(cells, len(mesh.points_mm))
            pattern = neighbour_pattern(cells, around)
        fibres, sheets = (None if x is None else x[chosen] for x in (mesh.fibres, mesh.sheets))
        given = rates, fibres, sheets, mesh.depth(corners)
        parts.append(conductances(mesh.points_mm, cells, around, pattern, *given))
    return functools.reduce(operator.add, parts)


def _ease(
    mesh: "Mesh", diffusivities: Values, links: Any, masses: Values
) -> tuple[Any, Values, int, Any]:
    """Make the slivers that would set the step conduct and weigh like ordinary elements.

    Mass alone would do, but a thousandfold mass keeps a node from following its neighbours. So
    the sliver's conductivity is lowered first. Both keep the operator symmetric and conservative.
    """
    slivers = mesh.slivers(_THIN)
    if not slivers.any():
        return links, masses, 0, 1
    per_mass = np.divide(1, masses, out=np.zeros_like(masses), where=masses > 0)
    diagonal, reach = (each * per_mass for each in _row_sums(links, np.ones(len(masses))))
    live, touched = diagonal > 0, mesh.lumped(slivers.astype(float)) > 0
    if not (rest := live & ~touched).any():
        return links, masses, 0, 1
    # The spectral radius of the rest is above its largest diagonal, and near its typical reach.
    limit = _TOLERATED * max(diagonal[rest].max(), np.median(reach[rest]))
    if (few := max(_FEW, int(_SHARE * live.sum()))) < len(reach):
        limit = max(limit, np.partition(reach * touched, -few - 1)[-few - 1])
    hot = touched & (reach > limit)
    if not hot.any():
        return links, masses, 0, 1
    flagged = _at_corners(mesh, slivers, hot, np.any)
    pieces = np.flatnonzero(slivers)[flagged]
    rates = diffusivities[pieces].astype(float)
    theirs = mesh_links(mesh, rates, pieces).sum(axis=1) * per_mass
    allowed = max(np.median(diagonal[rest]), limit / 5)
    shares = np.where(hot, allowed / np.maximum(theirs, allowed), 1)
    factors = _at_corners(mesh, slivers, shares, np.min)[flagged]
    links = links + mesh_links(mesh, rates * (factors - 1)[:, None], pieces)
    needed = _row_sums(links, np.ones(len(masses)))[1] / limit
    easing = np.ones((len(slivers), 1), np.float32)
    easing[pieces, 0] = factors
    return links, np.where(hot, np.maximum(masses, needed), masses), int(hot.sum()), easing


def _at_corners(mesh: "Mesh", chosen: Values, values: Values, reduce: Any) -> Values:
    """For each chosen piece, the values at its corners, reduced to one."""
    parts = [values[mesh.cells[k][chosen[span]]] for k, span in mesh.spans.items()]
    return np.concatenate([reduce(part, axis=1) for part in parts])


@hpcsim.range_kernel
def _divide(i: int, starts: Values, links: Values, masses: Values, rates: Values) -> None:
    for at in range(starts[i], starts[i + 1]):
        rates[at] = links[at] / masses[i]


@hpcsim.range_kernel
def _multiply_sizes(
    i: int, starts: Values, columns: Values, links: Values, x: Values, diagonal: Values, y: Values
) -> None:
    total, product = 0.0, 0.0
    for at in range(starts[i], starts[i + 1]):
        total += links[at]
        product += abs(links[at]) * x[columns[at]]
    diagonal[i], y[i] = total, product + abs(total) * x[i]


def _row_sums(links: Any, x: Values) -> tuple[Values, Values]:
    """The operator's diagonal, and the product of its entries' absolute values with `x`."""
    diagonal, y = np.empty((2, len(x)))
    hpcsim.run_on_host(
        _multiply_sizes, len(x), links.indptr, links.indices, links.data, x, diagonal, y
    )
    return diagonal, y


def _largest_rate(matrix: Any) -> float:
    """Collatz and Wielandt: for any x > 0, the spectral radius of A is at most max(|A| x / x).

    x = 1 gives Gershgorin's bound, and each round of the power method lowers it.
    """
    x, bound = np.ones(matrix.shape[0]), 0.0
    for _ in range(_ROUNDS):
        y = _row_sums(matrix, x)[1]
        bound = float((y / x).max())
        if bound == 0:
            break
        x = np.maximum(y / bound, 1e-100)
    return bound
