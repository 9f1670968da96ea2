"""Solve for the extracellular potential, and find what it adds to the monodomain's dV/dt.

With L x = Σ conductance (x_j - x), the equation is Li V + (Li + Le) φ + I = 0. All sums are of
differences, which are exact between near values, so that a level V or φ drives no current.
"""

import functools
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import hpcsim
from hpcsim_cardiac.tissue.bidomain.settings import Extracellular

if TYPE_CHECKING:
    from hpcsim_cardiac.tissue.bidomain.system import System

# Below this root mean square, the potential is as good as none.
_NEGLIGIBLE_MV = 0.01

_FLOATING = 2

recorded = functools.partial(hpcsim.record, singly=True, frozen=True)
"""For what runs once in each solve, often while a GPU waits."""


def _flow(row: int, column: int, value: float, x: Any) -> float:
    return value * (x[column] - x[row])


def _joint_flow(row: int, column: int, value: float, x: Any, y: Any) -> float:
    return value * ((x[column] - x[row]) + (y[column] - y[row]))


@hpcsim.sparse_rows(_flow)
def _multiply(row: int, total: float, y: Any, x: Any, leaks: Any, product: Any) -> None:
    y[row] = image = total + leaks[row] * x[row]
    product.add(image * x[row])


@hpcsim.sparse_rows(_flow)
def _load(row: int, total: float, b: Any, x: Any, current: Any, free: Any, net: Any) -> None:
    b[row] = load = total + current[row] if free[row] else 0.0
    net.add(load if free[row] == _FLOATING else 0.0)


@hpcsim.point_kernel
def _guess(
    at: Any, phi: Any, b: Any, V: Any, past: Any, shares: Any, weights: Any, net: Any, ahead: float
) -> None:
    """What a floating island cannot take of the load is spread over it."""
    latest, before = past[at]
    b[at] -= weights[at] * net.value
    phi[at] = latest + ahead * (latest - before) - shares[at] * V[at]


@hpcsim.point_kernel
def _average(at: Any, phi: Any, weights: Any, mean: Any) -> None:
    mean.add(weights[at] * phi[at])


@hpcsim.point_kernel
def _keep(at: Any, phi: Any, V: Any, past: Any, shares: Any, free: Any, mean: Any) -> None:
    phi[at] = centred = phi[at] - mean.value if free[at] == _FLOATING else phi[at]
    past[at] = centred + shares[at] * V[at], past[at][0]


@hpcsim.sparse_rows(_flow)
def _known(row: int, total: float, known: Any, x: Any, residual: Any, shares: Any) -> None:
    """With a share of the residual, most of the solve's error drops out of the remainder."""
    known[row] = total + shares[row] * residual[row]


@hpcsim.sparse_rows(_joint_flow)
def _remainder(
    row: int, total: float, rest: Any, x: Any, y: Any, per_mass: Any, gain: float
) -> None:
    rest[row] = gain * per_mass[row] * (total - rest[row])


class _Nodes(NamedTuple):
    free: Any
    """0 for a ground, _FLOATING in the floating island, and else 1."""
    leaks: Any
    shares: Any
    """Of a node's conductance, what is intracellular. With equal ratios, φ is -share V."""
    weights: Any
    """Of the floating island's mean."""
    per_mass: Any


def _nodes(system: "System", leaks: Any) -> _Nodes:
    space, free = system.space, ~system.grounded
    whole, volumes = system.links.sum(axis=1), space.volumes_mm3 * system.floating
    masses = np.zeros(len(free))
    masses[space.tissue_nodes] = space.tissue_masses_mm3
    return _Nodes(
        free.astype(np.int8) + system.floating,
        leaks,
        free * space.intracellular.sum(axis=1) / np.where(whole > 0, whole, np.inf),
        volumes / (volumes.sum() or 1),
        1 / np.where(masses > 0, masses, np.inf),
    )


class Potential:
    """Collective throughout. `system` is rank 0's, and `V` is the tissue's."""

    def __init__(self, system: Any, V: hpcsim.Field, table: Extracellular) -> None:
        context, space, self._table = V.context, system and system.space, table
        matrix, leaks = system.matrix() if system else (None, None)
        tissue: Any = V.layout
        # Without a bath round it, the space is cut as the tissue is, and no item need travel.
        ranks: Any = tissue.field(context.rank, "int32").gather()
        A = hpcsim.SparseMatrix(
            matrix,
            coordinates=space and space.points_mm,
            parts=ranks.ravel() if space and not space.is_wider else None,
            context=context,
        )
        multigrid = hpcsim.algebraic_multigrid(A, unrounded=matrix)
        self.layout, self._A, self._system = A.layout, A, system
        free, *reals = _nodes(system, leaks) if system else [None] * len(_Nodes._fields)
        self._nodes = nodes = _Nodes(
            A.layout.scatter(free), *(A.layout.scatter(each, context.dtype) for each in reals)
        )
        self._solver = hpcsim.ConjugateGradients(
            lambda y, x, product: _multiply(A, y, x, nodes.leaks, product),
            A.field(),
            preconditioner=multigrid,
            adds_product=True,
        )
        self._intracellular = A.with_entries(space and space.intracellular)
        self.phi, self._V, self._b = A.field(), A.field(), A.field()
        self._past = A.field(components=2)
        self._net, self._mean = hpcsim.Sum(context), hpcsim.Sum(context)
        numbers = None
        if space:
            numbers = np.full(A.shape[0], -1)
            numbers[space.tissue_nodes] = np.arange(len(space.tissue_nodes))
        self._fetch = hpcsim.Remap(self._V, V, numbers)

    def to_tissue(self, target: hpcsim.Field, source: hpcsim.Field) -> hpcsim.Remap:
        return hpcsim.Remap(target, source, self._system and self._system.space.tissue_nodes)

    def solver(self, current: hpcsim.Field) -> Any:
        """A function that finds `phi` for the present V, and gives the iterations.

        Its guess carries φ + share V on by `ahead` times the change between the last two solves.
        """
        nodes, phi, b, table = self._nodes, self.phi, self._b, self._table
        context, negligible = phi.context, _NEGLIGIBLE_MV * math.sqrt(self._A.shape[0])

        @recorded
        def load() -> None:
            self._fetch()
            _load(self._intracellular, b, self._V, current, nodes.free, self._net)

        @recorded
        def keep() -> None:
            _average(phi, nodes.weights, self._mean)
            _keep(phi, self._V, self._past, nodes.shares, nodes.free, self._mean)

        def solve(ahead: float, time_ms: float) -> int:
            load()
            _guess(phi, b, self._V, self._past, nodes.shares, nodes.weights, self._net, ahead)
            try:
                taken = self._solver.refine(
                    phi, b, table.tolerance, table.max_iterations, negligible
                )
            except hpcsim.SolveError as error:
                if not all(context.allgather(bool(context.xp.isfinite(self._V.local).all()))):
                    return 0  # The job's own watch names the variable that broke first.
                raise hpcsim.SolveError(
                    f"at t = {time_ms:.12g} ms, the extracellular potential did not converge (see "
                    f"[extracellular]): {error}"
                ) from None
            keep()
            return taken

        # The first guess is then 0.
        load()
        keep()
        return solve

    def remainder(self, rest: hpcsim.Field, gain: float) -> Any:
        """What sets `rest` to `gain` times Li (V + φ) - Lm V, in mV/ms. It can be recorded."""
        monodomain = self._A.with_entries(self._system and self._system.space.monodomain)
        nodes = self._nodes

        def find() -> None:
            _known(monodomain, rest, self._V, self._solver.residual, nodes.shares)
            _remainder(self._intracellular, rest, self._V, self.phi, nodes.per_mass, float(gain))

        return find
