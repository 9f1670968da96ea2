"""Multigrid's levels for a sparse matrix: rank 0 finds the coarser matrices, and all apply them."""

import itertools
from typing import Any

import numpy as np

from hpcsim.devices.device import HostArray
from hpcsim.errors import InputError
from hpcsim.parallel.field import Field
from hpcsim.parallel.index_layout import IndexLayout
from hpcsim.parallel.recording import collect, issue, refuse_while_recording
from hpcsim.solvers.aggregation import Stage, aggregate
from hpcsim.solvers.coarsest import Coarsest
from hpcsim.solvers.multigrid import Multigrid, checked_sweeps
from hpcsim.sparse.matrix import SparseMatrix
from hpcsim.sparse.partition import canonical
from hpcsim.sparse.rectangular import RectangularMatrix
from hpcsim.sparse.rows import SparseKernel, sparse_rows
from hpcsim.steps.kernel import range_kernel
from hpcsim.steps.launch import Launch
from hpcsim.steps.window import replica, scratch

# A matrix of so few rows takes less time to apply whole than to exchange its ghosts.
_MOST_REPLICATED = 1000


def algebraic_multigrid(A: SparseMatrix, *, sweeps: int = 2, unrounded: Any = None) -> Multigrid:
    """Collective. For a symmetric A that is positive definite or semi-definite.

    Rank 0 may give the SciPy matrix that A was rounded from, for the coarser levels to be made of.
    """
    refuse_while_recording("making a multigrid")
    if not isinstance(A, SparseMatrix):
        raise InputError(f"A must be a hpcsim.SparseMatrix, not a {type(A).__name__}")
    sweeps, context, dtype = checked_sweeps(sweeps), A.context, A.dtype
    whole = unrounded if context.once(lambda: unrounded is not None) else A.gather()
    shared: list[Any] = []

    def set_up() -> tuple[int, list[Stage], HostArray]:
        if whole.shape != A.shape:
            raise InputError(f"unrounded must have A's shape, {A.shape}, not {whole.shape}")
        stages, inverse = aggregate(canonical(whole))
        count = max(1, sum(len(stage.scale) > _MOST_REPLICATED for stage in stages))
        shared[:] = stages[:count]
        return count, stages[count:], inverse

    count, replicated, inverse = context.once(set_up)
    shared, alone, matrices = shared or [None] * count, replica(context), [A]
    for finer, stage in itertools.pairwise(shared):
        parts = _coarse_parts(matrices[-1].layout, finer)
        matrices.append(
            SparseMatrix(stage and stage.matrix, parts=parts, dtype=dtype, context=context)
        )
    matrices += [SparseMatrix(stage.matrix, dtype=dtype, context=alone) for stage in replicated]
    last = IndexLayout(np.arange(len(inverse)), context=alone)
    coarser = [*(each.layout for each in matrices[1:]), last]
    levels = [
        _MatrixLevel(each, stage, layout, finest=each is A)
        for each, stage, layout in zip(matrices, shared + replicated, coarser)
    ]
    return Multigrid(levels, Coarsest(last.field(dtype=dtype), inverse), sweeps)


def _coarse_parts(fine: IndexLayout, stage: Any) -> HostArray | None:
    """Collective. On rank 0: a coarse row stays with the fine one that it weighs most in."""
    owners = fine.field(fine.context.rank, "int32").gather()
    if owners is None:
        return None
    down = stage.restriction
    weights = np.abs(down.data)
    heaviest = np.repeat(np.maximum.reduceat(weights, down.indptr[:-1]), np.diff(down.indptr))
    found = np.flatnonzero(weights == heaviest)
    return owners[down.indices[found[np.searchsorted(found, down.indptr[:-1])]]]


def _term(row: int, column: int, value: float, x: Any) -> float:
    return value * x[column]


def _relaxed(row: int, total: float, new: Any, x: Any, b: Any, scale: Any, weight: float) -> None:
    new[row] = x[row] + weight * scale[row] * (b[row] - total)


# The finest level's writes the caller's field, so it is no scratch.
_relax_finest, _relax = (sparse_rows(_term)(_relaxed) for _ in range(2))


@sparse_rows(_term)
def _residual(row: int, total: float, r: Any, x: Any, b: Any) -> None:
    r[row] = b[row] - total


@sparse_rows(_term)
def _restrict(row: int, total: float, coarse: Any, x: Any) -> None:
    coarse[row] = total


@sparse_rows(_term)
def _interpolate(row: int, total: float, fine: Any, x: Any) -> None:
    fine[row] += total


@scratch
@range_kernel
def _stage(i: int, window: Any, field: Any) -> None:
    window[i] = field[i]


def _as_scratch(kernel: SparseKernel, *arguments: Any) -> None:
    with collect() as launches:
        kernel(*arguments)
    for launch in launches:
        assert isinstance(launch, Launch)
        launch.kernel.writes_scratch = True
        issue(launch)


class _MatrixLevel:
    """Rank 0 of A's context gives the `stage`."""

    def __init__(self, A: SparseMatrix, stage: Any, coarse: IndexLayout, finest: bool) -> None:
        self._A, self._finest, self.multiply = A, finest, A.multiply
        context, fine, dtype = A.context, A.layout, A.dtype
        self.scale = fine.scatter(stage and stage.scale, dtype)
        self._up = RectangularMatrix(stage and stage.interpolation, fine, coarse, dtype, context)
        self._down = RectangularMatrix(stage and stage.restriction, coarse, fine, dtype, context)

    def residual(self, r: Field, x: Field, b: Field) -> None:
        _as_scratch(_residual, self._A, r, x, b)

    def relax(self, new: Field, old: Field, b: Field, weight: float) -> None:
        if self._finest:
            _relax_finest(self._A, new, old, b, self.scale, weight)
        else:
            _as_scratch(_relax, self._A, new, old, b, self.scale, weight)

    def restrict(self, coarse: Field, x: Field, b: Field) -> None:
        window = self._down.window
        _as_scratch(_residual, self._A, window.array, x, b)
        window.share()
        _as_scratch(_restrict, self._down, coarse, window.array)

    def interpolate(self, x: Field, coarse: Field) -> None:
        window = self._up.window
        _stage(coarse.layout, window.array, coarse)
        window.share()
        _as_scratch(_interpolate, self._up, x, window.array)
