"""What a solver needs of a matrix or a function: its product with a field, and its diagonal."""

import functools
from collections.abc import Callable
from typing import Any

from hpcsim.errors import InputError
from hpcsim.parallel.field import Field
from hpcsim.solvers import passes
from hpcsim.sparse.matrix import SparseMatrix
from hpcsim.sparse.rows import sparse_rows
from hpcsim.steps.values import Sum

Product = Callable[[Field, Field, Sum], object]
"""Of y, x and a sum: sets y = Ax, and gives x·y to the sum."""


def _term(row: int, column: int, value: float, x: Any) -> float:
    return value * x[column]


@sparse_rows(_term)
def _multiply(row: int, total: float, y: Any, x: Any, product: Any) -> None:
    y[row] = total
    product.add(total * x[row])


def _on_diagonal(row: int, column: int, value: float) -> float:
    return value if row == column else 0.0


@sparse_rows(_on_diagonal)
def _diagonal(row: int, total: float, diagonal: Any) -> None:
    diagonal[row] = total


def product_of(operator: Any, like: Field | None, adds_product: bool) -> tuple[Product, Field]:
    """With a field like those that it takes."""
    product: Product
    if isinstance(operator, SparseMatrix):
        like = operator.field() if like is None else like
        product = functools.partial(_multiply, operator)
    elif callable(operator):

        def in_two_passes(y: Field, x: Field, total: Sum) -> None:
            operator(y, x)
            passes.dot(x, y, total)

        product = operator if adds_product else in_two_passes
    else:
        raise InputError(
            f"an operator is a hpcsim.SparseMatrix or a function, not a {type(operator).__name__}"
        )
    if not isinstance(like, Field) or like.dtype.kind != "f" or like.components:
        raise InputError("`like` must be a field as the solution is: real, and without components")
    return product, like


def diagonal_of(operator: Any, preconditioner: object, like: Field) -> Field:
    """Collective. The solver's own copy."""
    diagonal, unfit = like.blank(), Sum(like.context)
    if isinstance(preconditioner, Field) and preconditioner.layout is like.layout:
        given = preconditioner
    elif isinstance(operator, SparseMatrix) and str(preconditioner) == "jacobi":
        _diagonal(operator, given := diagonal)
    else:
        raise InputError(
            'a preconditioner is "jacobi" (for a SparseMatrix only), a field of the same layout '
            f"that holds the operator's diagonal, or a function, not {preconditioner!r:.60}"
        )
    passes.take_diagonal(diagonal, given, unfit)
    if unfit.value:
        raise InputError(
            f"the operator is not positive definite: {unfit.value:,.0f} of its diagonal entries "
            "are negative or not finite"
        )
    return diagonal
