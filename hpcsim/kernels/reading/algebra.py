"""Arithmetic for kernels that allow approximation: rewrites that change the rounding only.

They are made here, once, so that every schedule and rank gets the same bits.
"""

import math
from collections.abc import Callable
from typing import Any

from hpcsim.kernels.form import Node
from hpcsim.kernels.reading.builder import Builder, Number, is_number, widest

# Two exponentials are shared only if their ratio, 2 to at most this power, is far from overflow.
_WIDEST_SHARED_GAP = 24

# Multiplying out a (x + b) adds a rounding error in proportion to a b, however small the sum is.
_LARGEST_SHIFT = 64


def _constant(value: Any) -> float | None:
    if isinstance(value, Node):
        return value.detail if value.op == "constant" else None
    return value if is_number(value) else None


def _factor(value: Any) -> tuple[float, Any]:
    """(c, x) such that value = c x. x is 1 for a constant."""
    if (constant := _constant(value)) is not None:
        return constant, 1
    if value.op == "neg" and value.kind == "real":
        factor, rest = _factor(value.args[0])
        return -factor, rest
    if value.op == "mul" and value.kind == "real" and value.args[0].op == "constant":
        return value.args[0].detail, value.args[1]
    return 1, value


def _affine(value: Any) -> tuple[float, Any, float]:
    """(a, x, b) such that value = a x + b."""
    factor, rest = _factor(value)
    if isinstance(rest, Node) and rest.op in ("add", "sub", "mul") and rest.kind == "real":
        sign = -1 if rest.op == "sub" else 1
        left, right = map(_constant, rest.args)
        if rest.op != "mul" and (left is not None or right is not None):
            slope, x, shift = _affine(rest.args[0 if left is None else 1])
            if left is not None:
                return factor * sign * slope, x, factor * (left + sign * shift)
            assert right is not None
            return factor * slope, x, factor * (shift + sign * right)
    return factor, rest, 0


def _ordinary(constant: float) -> bool:
    return 1e-20 < abs(constant) < 1e20


class ApproximateBuilder(Builder):
    """Gathers the constant factors of a product into one, and divides as seldom as it can."""

    def apply(self, op: str, *values: Any) -> Number:
        plain = super().apply
        if op not in ("mul", "div") or not any(isinstance(value, Node) for value in values):
            return plain(op, *values)
        if widest(*values) != "real":
            return plain(op, *values)
        (a, x), (b, y) = map(_factor, values)
        if not (_ordinary(a) and _ordinary(b)):
            return plain(op, *values)
        factor = float(a * b if op == "mul" else a / b)
        if not _ordinary(factor):
            return plain(op, *values)
        if op == "div" and isinstance(y, Node) and y.op == "div":
            return self.apply(
                "div", self.apply("mul", values[0], y.args[1]), plain("mul", b, y.args[0])
            )
        if op == "div" and isinstance(y, Node) and not isinstance(x, Node):
            return plain("div", factor, y)
        return plain("mul", factor, plain(op, x, y))

    def exponential(self, x: Any, exp2: Callable[[Number], Number]) -> Number:
        """exp(a x + b), as a multiple of an earlier exp(a x + c) where there is one."""
        whole = x
        slope, x, shift = _affine(whole)
        if not abs(shift) <= _LARGEST_SHIFT * math.log(2):
            (slope, x), shift = _factor(whole), 0
        slope, shift = slope / math.log(2), shift / math.log(2)

        def compute() -> tuple[Number, float]:
            return exp2(
                Builder.apply(self, "add", Builder.apply(self, "mul", slope, x), shift)
            ), shift

        earlier, earlier_shift = self.remember(("exponential", x, f"{slope:.14g}"), compute)
        if abs(shift - earlier_shift) > _WIDEST_SHARED_GAP:
            return compute()[0]
        return super().apply("mul", 2 ** (shift - earlier_shift), earlier)
