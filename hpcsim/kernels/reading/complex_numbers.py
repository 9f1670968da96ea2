"""Arithmetic of complex numbers, in terms of their real and imaginary parts."""

import ast
import cmath
import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcsim.kernels import elementary
from hpcsim.kernels.form import Node
from hpcsim.kernels.reading.builder import Complex, Number, as_complex, is_number
from hpcsim.kernels.reading.source import Refusal

if TYPE_CHECKING:
    from hpcsim.kernels.reading.functions import Functions


def _is_zero(part: Number) -> bool:
    return not isinstance(part, Node) and part == 0


class ComplexFunctions:
    """A part that is the constant zero costs nothing, so `exp(1j * x)` is a cosine and a sine."""

    def __init__(self, reals: "Functions") -> None:
        self.reals, self.apply = reals, reals.build.apply
        self.table: dict[Any, Any] = {
            complex: self.make,
            cmath.exp: self.exp,
            cmath.rect: self.rect,
            cmath.phase: self.phase,
            np.angle: self.phase,
            np.conjugate: self.conjugate,
            np.real: lambda z: as_complex(z).real,
            np.imag: lambda z: as_complex(z).imag,
            np.exp: lambda z: self.exp(z) if isinstance(z, Complex) else reals.libm("exp", z),
            **dict.fromkeys((abs, np.abs), self.magnitude),
        }

    def make(self, real: Any = 0, imag: Any = 0) -> Complex:
        first, second = self._parts(real), self._parts(imag)
        return Complex(self._minus(first.real, second.imag), self._plus(first.imag, second.real))

    def operate(self, op: ast.AST, left: Any, right: Any) -> Any:
        if isinstance(op, ast.Pow):
            return self.power(left, right)
        (a, b), (c, d), apply = self._parts(left).parts, self._parts(right).parts, self.apply
        match op:
            case ast.Add():
                return Complex(self._plus(a, c), self._plus(b, d))
            case ast.Sub():
                return Complex(self._minus(a, c), self._minus(b, d))
            case ast.Mult():
                return Complex(
                    self._minus(self._times(a, c), self._times(b, d)),
                    self._plus(self._times(a, d), self._times(b, c)),
                )
            case ast.Div() if _is_zero(d):
                return Complex(apply("div", a, c), apply("div", b, c))
            case ast.Div():
                return Complex(*self.reals.inline(elementary.complex_quotient, a, b, c, d))
            case ast.Eq() | ast.NotEq():
                equal = apply("and", apply("eq", a, c), apply("eq", b, d))
                return apply("xor", equal, isinstance(op, ast.NotEq))
        raise Refusal("complex numbers have only the operators +, -, *, /, **, == and !=")

    def power(self, base: Any, exponent: Any) -> Complex:
        if not (isinstance(exponent, int | float) and exponent in range(-64, 65)):
            raise Refusal(
                "a complex power needs a constant whole exponent, up to 64 in size: use cmath.exp"
            )
        times = functools.partial(self.operate, ast.Mult())
        result = Complex(1.0, 0.0)
        for bit in f"{abs(int(exponent)):b}":
            result = times(result, result)
            result = times(result, base) if bit == "1" else result
        return self.operate(ast.Div(), 1, result) if exponent < 0 else result

    def conjugate(self, z: Any) -> Any:
        return z if is_number(z) else Complex(as_complex(z).real, self.apply("neg", z.imag))

    def magnitude(self, z: Any) -> Number:
        if isinstance(z, Complex):
            return self.reals.inline(elementary.magnitude, *z.parts)
        return self.apply("abs", z)

    def phase(self, z: Any) -> Number:
        return self.reals.libm("atan2", *self._parts(z).parts[::-1])

    def exp(self, z: Any) -> Complex:
        real, imag = self._parts(z).parts
        return self.rect(self.reals.libm("exp", real), imag)

    def rect(self, radius: Any, angle: Any) -> Complex:
        return Complex(*(self._times(radius, self.reals.libm(f, angle)) for f in ("cos", "sin")))

    def _parts(self, z: Any) -> Complex:
        return Complex(*(self.reals.convert(part, "real") for part in as_complex(z).parts))

    def _times(self, a: Number, b: Number) -> Number:
        return 0.0 if _is_zero(a) or _is_zero(b) else self.apply("mul", a, b)

    def _plus(self, a: Number, b: Number) -> Number:
        return self.apply("add", a, b)

    def _minus(self, a: Number, b: Number) -> Number:
        return self.apply("neg", b) if _is_zero(a) and not _is_zero(b) else self.apply("sub", a, b)
