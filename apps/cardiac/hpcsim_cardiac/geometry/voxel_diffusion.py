"""Anisotropic diffusion between voxels, as weighted links to 18 neighbours.

Each octant of a voxel has a one-sided gradient g, from the three face neighbours on its side, and
the energy g·D g. The operator is minus the derivative of the sum of these energies, so it is
symmetric, conservative and negative semi-definite whatever the mask and the tensors are.
"""

import functools
import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse

import hpcsim
from hpcsim_cardiac.geometry.anatomy import Values
from hpcsim_cardiac.geometry.lattice import Numbering
from hpcsim_cardiac.geometry.simplices import minus, scaled, vector
from hpcsim_cardiac.geometry.stiffness import direction, directions_of, flux

if TYPE_CHECKING:
    from hpcsim_cardiac.geometry.voxels import Voxels

LINKS = (
    (0, 0, 1), (0, 1, 0), (1, 0, 0),
    (0, 1, 1), (0, 1, -1), (1, 0, 1), (1, 0, -1), (1, 1, 0), (1, -1, 0),
)  # fmt: skip
"""The (z, y, x) offsets of the links that a voxel stores. Its neighbours store the other nine."""

_BOTH_WAYS = tuple((k, link, tuple(-step for step in link)) for k, link in enumerate(LINKS))
OCTANTS = tuple(itertools.product((1, -1), repeat=3))
AXES = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
PAIRS = ((0, 1), (0, 2), (1, 2))
DIAGONALS = tuple((a, b, side) for a, b in PAIRS for side in (1, -1))
"""The last six links: one step along the axis b, and `side` steps along a, of x, y and z."""
ENTRIES = ((0, 0), (1, 1), (2, 2), *PAIRS)
"""The six of a symmetric tensor."""

# Rounding the links moves a diffusivity by at most 8.5 units of `scale`, and typically by one.
_FEWEST_UNITS = 500


def diffusion_at(old: Any, links: Any, scale: float) -> float:
    """For a stencil: div(D grad V) in mV/ms, where `links` is a field of nine components."""
    V = old[0, 0, 0]
    # Differences first: they are exact between near values, so tissue at rest stays level.
    return scale * sum(
        links[0, 0, 0][k] * (old[ahead] - V) + links[behind][k] * (old[behind] - V)
        for k, ahead, behind in _BOTH_WAYS
    )


@dataclass(frozen=True, eq=False)
class VoxelDiffusion:
    links: Values
    """(nodes, 9), in the order of LINKS. int16, unless the diffusivities span too wide a range."""
    scale: float
    """A link times this is a rate per ms."""
    masses: Values
    numbering: Numbering

    @functools.cached_property
    def largest_rate_per_ms(self) -> float:
        """Gershgorin's bound."""
        return self.scale * float(self._by_row(_bounds).max())

    def apply(self, values: Values) -> Values:
        rates = self._by_row(_flows, np.ascontiguousarray(values, float))
        rates *= self.scale
        return rates

    def _by_row(self, kernel: hpcsim.Kernel, *given: Values) -> Values:
        found, lattice = np.empty(len(self.masses)), _lattice(self.numbering)
        hpcsim.run_on_host(kernel, len(found), found, self.links.T, *lattice, *given)
        return found

    def conductances(self) -> Any:
        """Masses times the links: a symmetric CSR matrix, in mm³/ms and single precision."""
        nodes = len(self.masses)
        order = sorted(range(len(LINKS)), key=LINKS.__getitem__)
        columns = np.stack([np.maximum(self.numbering.beside(LINKS[k]), 0) for k in order], 1)
        values = np.multiply(self.links[:, order], self.scale * self.masses[0], dtype="f4")
        starts = np.arange(0, values.size + 1, len(LINKS))
        upper = scipy.sparse.csr_array((values.ravel(), columns.ravel(), starts), (nodes, nodes))
        upper.eliminate_zeros()
        return upper + upper.T


def _lattice(numbering: Numbering) -> tuple[Any, ...]:
    """For kernels: each node's place, the node at each place, and what each link adds to one."""
    return numbering.places, numbering.nodes.ravel(), tuple(map(numbering.step, LINKS))


def _row(node: int, links: Values, places: Values, nodes: Values, steps: Any) -> Any:
    """In a kernel: a node's 18 neighbours and weights. One that is missing has the weight 0."""
    ahead = tuple(nodes[places[node] + step] for step in steps)
    behind = tuple(nodes[places[node] - step] for step in steps)
    return tuple((max(far, 0), links[k, node]) for k, far in enumerate(ahead)) + tuple(
        (max(far, 0), links[k, far] if far >= 0 else 0) for k, far in enumerate(behind)
    )


@hpcsim.range_kernel
def _flows(
    node: int, rates: Values, links: Values, places: Values, nodes: Values, steps: Any, V: Values
) -> None:
    rates[node] = sum(w * (V[far] - V[node]) for far, w in _row(node, links, places, nodes, steps))


@hpcsim.range_kernel
def _bounds(
    node: int, bounds: Values, links: Values, places: Values, nodes: Values, steps: Any
) -> None:
    bounds[node] = sum(w + abs(w) for _, w in _row(node, links, places, nodes, steps))


def voxel_diffusion(voxels: "Voxels", diffusivities: Values) -> VoxelDiffusion:
    numbering, h, nodes = voxels.numbering, voxels.spacing_mm, len(voxels.tags)
    columns = 6 if np.shape(diffusivities)[-1:] == (6,) else 3
    D = np.ascontiguousarray(np.broadcast_to(diffusivities, (nodes, columns)), np.float32)
    least = D[:, :3].min(where=(D[:, 0] + D[:, 1] + D[:, 2] > 0)[:, None], initial=np.inf)
    if columns == 3:
        rates, D = D, np.empty((nodes, 6), np.float32)
        hpcsim.run_on_host(_tensors, nodes, rates, *directions_of(voxels, slice(None)), D)
    links, scale = np.zeros((len(LINKS), nodes), np.float32), 1 / h**2
    hpcsim.run_on_host(_add_energy, nodes, links, D, *_lattice(numbering))
    unit = float(max(links.max(), -links.min())) / np.iinfo(np.int16).max
    if 0 < _FEWEST_UNITS * unit <= least:
        links /= unit
        links, scale = np.rint(links, out=links).astype(np.int16), scale * unit
    return VoxelDiffusion(links.T, scale, np.full(nodes, h**3), numbering)


@hpcsim.range_kernel
def _tensors(node: int, rates: Values, fibres: Values, sheets: Values, D: Values) -> None:
    """They are a tetrahedron's, so that a case means the same on a mesh."""
    axes = vector(rates, node), direction(fibres, node), direction(sheets, node)
    rows = tuple(flux((axis, axis, axis, axis), *axes) for axis in AXES)
    for k, (a, b) in enumerate(ENTRIES):
        D[node, k] = rows[a][b]


@hpcsim.range_kernel
def _add_energy(
    node: int, links: Values, D: Values, places: Values, nodes: Values, steps: Any
) -> None:
    """A link gets one term from each of two voxels, so their order changes no bit."""
    xx, yy, zz, xy, xz, yz = tuple(D[node, k] for k in range(6))
    own, place = ((xx, xy, xz), (xy, yy, yz), (xz, yz, zz)), places[node]
    beside = tuple((nodes[place + steps[a]], nodes[place - steps[a]]) for a in (0, 1, 2))
    far = tuple(tuple(D[n, a] if n >= 0 else 0.0 for n in ends) for a, ends in enumerate(beside))
    # Each voxel takes its share of the drop, as resistors in series do, so that a layer of poor
    # conductor one voxel thick has its full resistance.
    reach = tuple(
        tuple(2 * d / (d + own[a][a]) if d > 0 else 0.0 for d in ends) for a, ends in enumerate(far)
    )
    octants = tuple(
        _octant(own, share, tuple(side * reach[a][(1 - side) // 2] for a, side in enumerate(sides)))
        for sides, share in zip(OCTANTS, octant_shares(own))
    )
    # 2 u v = u² + v² - (u - v)²
    for a in (0, 1, 2):
        for side, start in ((1, node), (-1, beside[a][1])):
            if start >= 0:
                links[a, start] += sum(sum(G[a]) for G, s in zip(octants, OCTANTS) if s[a] == side)
    for k, (a, b, side) in enumerate(DIAGONALS):
        for back in (1, -1):
            # From the neighbour behind along b, or to the one ahead along it.
            start = beside[b][1] if back == 1 else beside[a][(1 + side) // 2]
            if start >= 0:
                links[3 + k, start] -= sum(
                    G[a][b]
                    for G, s in zip(octants, OCTANTS)
                    if s[a] == back * side and s[b] == -back
                )


def _octant(D: Any, share: float, reaches: Any) -> Any:
    """Its energy's matrix, for the differences to its three neighbours. Reaches have signs."""
    for axis in (2, 1, 0):
        # Where there is no neighbour, the gradient is the one that makes no flux.
        walled = reaches[axis] == 0 and D[axis][axis] > 1e-6 * (D[0][0] + D[1][1] + D[2][2])
        free = scaled(1 / D[axis][axis] if walled else 0.0, D[axis])
        D = tuple(minus(row, scaled(row[axis], free)) for row in D)
    return tuple(
        tuple(share * u * v * d for v, d in zip(reaches, row)) for u, row in zip(reaches, D)
    )


def octant_shares(D: Any) -> Any:
    """Any shares that are equal for opposite octants are of second order.

    Equal shares for all give central differences, which leak diffusion along an oblique fibre
    into the direction across it. These favour the octants whose links run along the fibre.
    """
    floor = 1e-4 * (D[0][0] + D[1][1] + D[2][2]) + 1e-30
    scores = tuple(
        max(-sum(sides[a] * sides[b] * D[a][b] for a, b in PAIRS) / floor, 1.0) ** 2
        for sides in OCTANTS
    )
    total = sum(scores)
    return tuple(score / total for score in scores)
