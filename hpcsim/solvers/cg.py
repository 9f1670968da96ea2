"""Preconditioned conjugate gradients, for a sparse matrix or any function that launches kernels."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcsim.errors import InputError, SolveError
from hpcsim.parallel.field import Field
from hpcsim.parallel.recording import refuse_while_recording
from hpcsim.solvers import passes, recurrence
from hpcsim.solvers.operators import diagonal_of, product_of
from hpcsim.solvers.recurrence import Progress, Recurrence
from hpcsim.steps.step import Step, record
from hpcsim.steps.values import Sum

# Another round is tried only after one that took the true residual below this share of what it was.
_LEAST_GAIN = 0.7

# What a round aims for once a bolder one has diverged.
_CAUTIOUS_REDUCTION = 0.25

# After a round that converged, one has lost its way if it takes so many times the iterations of
# all before it, and so many more.
_PATIENCE, _SPARE_ITERATIONS = 3, 200

_SINGULAR = (
    "the operator is not symmetric and positive definite, or it is singular and b is not in its "
    "range (with zero flux through all walls, b must sum to 0)"
)
_CAUSES = {
    recurrence.INDEFINITE: "the operator is not symmetric and positive definite",
    recurrence.BAD_PRECONDITIONER: "the preconditioner is not positive definite",
    recurrence.NOT_FINITE: "the operator or the preconditioner gave NaN or an infinity",
    recurrence.DIVERGED: f"they diverged, so {_SINGULAR}",
    recurrence.FLAT: f"they broke down, so {_SINGULAR}",
    recurrence.EXHAUSTED: f"raise max_iterations or precondition. If that fails, {_SINGULAR}",
}


@dataclass(frozen=True)
class Convergence:
    iterations: int
    residual: float
    """|b - Ax| / |b|, worked out afresh from the x that is stored."""


def check_limits(tolerance: float, max_iterations: int) -> None:
    if not (0 < tolerance < math.inf and max_iterations >= 0):
        raise InputError(
            "a solve needs a tolerance above 0 and max_iterations of 0 or more, not "
            f"{tolerance} and {max_iterations}"
        )


class ConjugateGradients:
    """Collective. Solves Ax = b, for a symmetric A that is positive definite or semi-definite.

    `operator` is a `SparseMatrix`, or a function `(y, x)` that launches kernels to set y = Ax on
    fields `like` the given one. With `adds_product` it takes a `Sum` too, and adds x·y to it.
    `preconditioner` is "jacobi" for a matrix, a field that holds the diagonal of A, or a function
    `(u, r)` that sets u to about A⁻¹r. Functions are recorded now, as by `hpcsim.record`.
    """

    def __init__(
        self,
        operator: Any,
        like: Field | None = None,
        *,
        preconditioner: str | Field | Callable[[Field, Field], object] | None = None,
        adds_product: bool = False,
    ) -> None:
        self._multiply, like = product_of(operator, like, adds_product)
        self._e, self._r, self._w, self._p, self._s = (like.blank() for _ in range(5))
        self._precondition = preconditioner if callable(preconditioner) else None
        self._u = like.blank() if self._precondition else self._r
        self._diagonal = None
        if preconditioner is not None and not self._precondition:
            self._diagonal = diagonal_of(operator, preconditioner, like)
        self._scalars = Recurrence(like.context, like.dtype, plain=preconditioner is None)
        self._squares = Sum(like.context), Sum(like.context)
        self._motion = Sum(like.context), Sum(like.context)
        self._step = record(self._iterate)
        self._refining: tuple[Field, Field, list[Step]] | None = None
        self._expected = 0

    def solve(
        self, x: Field, b: Field, tolerance: float = 1e-5, max_iterations: int = 10_000
    ) -> Convergence:
        """Collective. Improve x until |b - Ax| <= tolerance |b|, or raise `SolveError`.

        After an error, x is no worse than it was.
        """
        self._check(x, b, tolerance, max_iterations)
        residual, scale = self._measure(x, b)
        if x.has_wall_values:  # They belong to the right-hand side.
            nothing = x.copy()
            nothing.fill(0)
            scale, _ = self._measure(nothing, b)
            self._measure(x, b)
        if not math.isfinite(residual + scale):
            raise SolveError("conjugate gradients cannot start: b or Ax holds NaN or an infinity")
        if scale == 0:
            x.fill(0)
            return Convergence(0, 0.0)
        iterations, target, sound, least = 0, tolerance * scale, False, 0.0
        # The recurrence's residual drifts from the true one, so each round starts from the latter.
        while residual > target:
            aim = max(target / 2 if iterations else target, least * residual)
            limit = max_iterations - iterations
            if sound:
                limit = min(limit, _PATIENCE * iterations + _SPARE_ITERATIONS)
            status, taken = self._round(residual, aim / residual, limit)
            iterations += taken
            if status == recurrence.EXHAUSTED and iterations < max_iterations:
                status = recurrence.FLAT
            passes.correct(x, self._p, self._e, residual, self._scalars.state)
            before, (residual, _) = residual, self._measure(x, b)
            if not residual <= before:
                x.fill(self._p)
                residual, _ = self._measure(x, b)
            if sound and status in (recurrence.DIVERGED, recurrence.FLAT):
                # Part of what is left is rounding, which is outside a singular operator's range.
                if not least:
                    least = _CAUTIOUS_REDUCTION
                    continue
                status = recurrence.CONVERGED
            sound = status == recurrence.CONVERGED
            hopeful = sound or status == recurrence.FLAT
            if residual > target and not (hopeful and residual < _LEAST_GAIN * before):
                raise self._failure(status, iterations, residual / scale, tolerance)
        return Convergence(iterations, residual / scale)

    def refine(
        self,
        x: Field,
        b: Field,
        tolerance: float = 1e-2,
        max_iterations: int = 100,
        negligible: float = 0,
    ) -> int:
        """Collective. Improve a good guess, until an iteration moves it by at most tolerance |x|.

        A norm of x below `negligible` counts as that. It gives the iterations, and leaves b - Ax
        in `residual`. After a `SolveError`, x is as it was.

        Unlike `solve`, it does not raise for a tolerance that the precision cannot reach: the
        iterations stop moving x, whose error may then be far above the tolerance.
        """
        self._check(x, b, tolerance, max_iterations)
        if not self._precondition:
            raise InputError("refine needs a preconditioner that is a function, such as multigrid")
        if not self._refining or self._refining[:2] != (x, b):
            self._refining = x, b, self._record_refinement(x, b)
        begin, step, end = self._refining[2]
        scalars, change = self._scalars, math.inf
        # The host waits for nothing until the first iteration is over.
        scalars.start(0, max_iterations)
        begin.repeat()
        while True:
            step.repeat()
            status, iterations = scalars.progress()
            if status != recurrence.RUNNING:
                break
            moved, size = self._motion[0].value, self._motion[1].value
            change = math.sqrt(moved / size) if size else math.inf
            if (
                change <= tolerance
                or moved * self._squares[0].value <= (tolerance * negligible) ** 2
            ):
                break
        # What is left of so small a residual is outside a singular operator's range.
        if status == recurrence.FLAT:
            left, whole = (math.sqrt(each.value) for each in self._squares)
            status = recurrence.CONVERGED if left <= 1e3 * np.finfo(x.dtype).eps * whole else status
        if status not in (recurrence.RUNNING, recurrence.CONVERGED):
            cause = "raise max_iterations" if status == recurrence.EXHAUSTED else _CAUSES[status]
            raise SolveError(
                f"conjugate gradients still moved the solution by {change:.2g} of itself after "
                f"{_counted(iterations)}, and {tolerance:.2g} was asked for: {cause}"
            )
        end.repeat()
        return iterations

    @property
    def residual(self) -> Field:
        """b - Ax, as the last call that succeeded has left it."""
        return self._w

    def _check(self, x: Field, b: Field, tolerance: float, max_iterations: int) -> None:
        refuse_while_recording("a solve")
        like = self._r
        for name, field in (("x", x), ("b", b)):
            if not isinstance(field, Field) or field.layout is not like.layout or field.components:
                raise InputError(
                    f"{name} must be a field of the solver's layout, without components"
                )
        if x is b or x.type != like.type:
            raise InputError(
                f"x must be another field than b, of {like.dtype}, with the kinds of boundary that "
                "the solver was made for"
            )
        check_limits(tolerance, max_iterations)

    def _measure(self, x: Field, b: Field) -> tuple[float, float]:
        """Leaves b - Ax in w. Gives its norm, and that of b."""
        self._multiply(self._w, x, self._scalars.uw)
        passes.measure(self._w, b, *self._squares, self._scalars.state)
        return math.sqrt(self._squares[0].value), math.sqrt(self._squares[1].value)

    def _round(self, norm: float, reduction: float, limit: int) -> Progress:
        """Solve Ae = w / norm."""
        scalars, step = self._scalars, self._step
        passes.begin(self._e, self._r, self._w, self._p, self._s, norm, scalars.state)
        if self._diagonal:
            passes.divide(self._r, self._diagonal)
        scalars.start(reduction, limit)
        step.prepare()
        progress = Progress(recurrence.RUNNING, 0)
        while progress.status == recurrence.RUNNING:
            # Each look makes a GPU wait, and each iteration past the end is wasted. So look most
            # often around where the last solve ended.
            away = abs(self._expected + 1 - progress.iterations)
            step.repeat(max(1, min(away, step.replayed_at_once)))
            progress = scalars.progress()
        self._expected = progress.iterations
        return progress

    def _iterate(self) -> None:
        """The first of a round has alpha = 0, and only makes the dot products."""
        e, r, u, w, p, s, scalars = (
            self._e,
            self._r,
            self._u,
            self._w,
            self._p,
            self._s,
            self._scalars,
        )
        steps = scalars.alpha, scalars.beta
        if self._diagonal:
            passes.update_scaled(e, u, w, p, s, self._diagonal, *steps, scalars.rr, scalars.ru)
        else:
            passes.update(e, r, u, w, p, s, *steps, scalars.rr)
        if self._precondition:
            self._precondition(u, r)
            passes.dot(r, u, scalars.ru)
        self._multiply(w, u, scalars.uw)
        scalars.advance()

    def _record_refinement(self, x: Field, b: Field) -> list[Step]:
        e, r, u, w, p, s = self._e, self._r, self._u, self._w, self._p, self._s
        scalars, square = self._scalars, self._squares[0]

        def begin() -> None:
            self._multiply(w, x, scalars.uw)
            passes.measure(w, b, *self._squares, scalars.state)
            passes.begin_whole(e, r, w, p, s, x, square, scalars.rr, scalars.state)

        def iterate() -> None:
            """In this order, no preconditioning is spent on finding that the solve is over."""
            assert self._precondition
            self._precondition(u, r)
            passes.dot(r, u, scalars.ru)
            self._multiply(w, u, scalars.uw)
            scalars.advance()
            steps = scalars.alpha, scalars.beta
            passes.update_watched(e, r, u, w, p, s, *steps, scalars.rr, *self._motion)

        def end() -> None:
            passes.end_whole(x, w, e, r, square, scalars.state)

        return [record(each, singly=True, frozen=True) for each in (begin, iterate, end)]

    def _failure(
        self, status: int, iterations: int, residual: float, tolerance: float
    ) -> SolveError:
        rounding = (
            f"rounding in {self._r.dtype} allows no less, so raise the tolerance"
            + " or use double precision" * (self._r.dtype.itemsize < 8)
            + ", unless the operator is not linear"
        )
        return SolveError(
            f"conjugate gradients left a residual of {residual:.2g} after {_counted(iterations)}, "
            f"and {tolerance:.2g} was asked for: {_CAUSES.get(status, rounding)}"
        )


def _counted(iterations: int) -> str:
    return f"{iterations:,} iteration{'s' * (iterations != 1)}"
