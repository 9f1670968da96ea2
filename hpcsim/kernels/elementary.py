"""Elementary functions written in the kernel language, so that they run in vector registers.

Calls to the C library would take one lane at a time. The exponentials and the logarithm here are
good to about 2 units in the last place, and give infinities and NaN where IEEE 754 does.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hpcsim.kernels.intrinsics import exponent, floor, fma, library, quotient, rint, scale


@dataclass(frozen=True)
class Format:
    """The constants that differ between single and double precision."""

    exp_series: tuple[float, ...]
    """(exp(r) - 1 - r) / r², for |r| <= ln(2) / 2."""
    log_series: tuple[float, ...]
    """(2 atanh(s) - 2 s) / s³ in powers of s², for |s| <= 0.172."""
    ln2_rest: float
    """What ln(2) loses when it is rounded."""
    exponent_range: float
    """2 to this power overflows, and its inverse underflows to zero."""
    smallest_normal: float
    sin_series: tuple[float, ...]
    """(sin(r) - r) / r³ in powers of r², for |r| <= π / 4."""
    cos_series: tuple[float, ...]
    half_pi: tuple[float, ...]
    """Three numbers whose sum is π / 2 to three times the precision."""
    widest_angle: float
    """Up to which those three reduce an angle without loss."""


def _series(powers: range, alternate: bool = False) -> tuple[float, ...]:
    return tuple((-1) ** (alternate * (k // 2)) / math.factorial(k) for k in powers)


FORMATS = {
    "float32": Format(
        exp_series=_series(range(2, 8)),
        log_series=tuple(2 / k for k in range(3, 11, 2)),
        ln2_rest=-1.904654299957768e-09,
        exponent_range=152,
        smallest_normal=2.0**-126,
        sin_series=_series(range(3, 11, 2), alternate=True),
        cos_series=_series(range(0, 12, 2), alternate=True),
        half_pi=(1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15),
        widest_angle=1e5,
    ),
    "float64": Format(
        exp_series=_series(range(2, 14)),
        log_series=tuple(2 / k for k in range(3, 23, 2)),
        ln2_rest=2.3190468138462996e-17,
        exponent_range=1077,
        smallest_normal=2.0**-1022,
        sin_series=_series(range(3, 19, 2), alternate=True),
        cos_series=_series(range(0, 18, 2), alternate=True),
        half_pi=(1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33),
        widest_angle=1e9,
    ),
}

LN2 = math.log(2)

# The polynomial of this degree with the least relative error (9e-8) from 2**r, for |r| <= 1/2.
_EXP2 = (1.0, 0.69314697760, 0.24022242083, 0.05550733745, 0.00967151281, 0.00132647272)
_EXPM1_OVER_X = _series(range(1, 7))


def polynomial(x: float, coefficients: tuple[float, ...]) -> float:
    result = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        result = fma(result, x, coefficient)
    return result


def _clamp(x: float, limit: float) -> float:
    """NaN passes through."""
    return min(max(x, -limit), limit)


def _reduce(x: float, form: Format) -> tuple[float, float]:
    """(q, n) such that exp(x) = (1 + q) 2**n."""
    x = _clamp(x, form.exponent_range * LN2)
    n = rint(x * (1 / LN2))
    r = fma(n, -form.ln2_rest, fma(n, -LN2, x))
    return fma(r * r, polynomial(r, form.exp_series), r), n


def exp(x: float, form: Format) -> float:
    q, n = _reduce(x, form)
    return scale(q + 1, n)


def expm1(x: float, form: Format) -> float:
    q, n = _reduce(x, form)
    power = scale(1.0, n)
    return scale(q + 1, n) if n > 60 else fma(q, power, power - 1)


def exp2(x: float, form: Format) -> float:
    x = _clamp(x, form.exponent_range)
    n = rint(x)
    r = (x - n) * LN2
    return scale(fma(r * r, polynomial(r, form.exp_series), r) + 1, n)


def quick_exp2(x: float, form: Format) -> float:
    x = _clamp(x, form.exponent_range)
    n = rint(x)
    return scale(polynomial(x - n, _EXP2), n)


def quick_expm1(x: float, form: Format) -> float:
    return x * polynomial(x, _EXPM1_OVER_X) if abs(x) < 0.25 else math.exp(x) - 1


def branchless_expm1(x: float, form: Format) -> float:
    """For vector lanes, where a branch costs more than the arithmetic that it saves."""
    x = _clamp(x * (1 / LN2), 129)
    n = rint(x)
    return scale((x - n) * polynomial(x - n, _EXP2[1:]), n) + (scale(1.0, n) - 1)


def log(x: float, form: Format) -> float:
    lift = 64.0 if x < form.smallest_normal else 0.0
    normal = scale(x, lift)
    n = exponent(normal)
    f = scale(normal, -n) - 1
    s = f / (f + 2)
    # 2 s = f - s f, which keeps the leading term exact.
    result = fma(n - lift, LN2, f - s * (f - s * s * polynomial(s * s, form.log_series)))
    result = result if x < math.inf else x
    return result if x > 0 else -math.inf if x == 0 else math.nan


def _sine(x: float, quarters: int, form: Format) -> float:
    """sin(x + quarters π / 2), by the reduction of Cody and Waite."""
    n = rint(x * (2 / math.pi))
    for part in form.half_pi:
        x = fma(n, -part, x)
    turn = n + quarters - 4 * floor((n + quarters) * 0.25)
    sine = fma(x * x * x, polynomial(x * x, form.sin_series), x)
    cosine = polynomial(x * x, form.cos_series)
    value = cosine if abs(turn - 2) == 1 else sine
    return -value if turn >= 2 else value


def sin(x: float, form: Format) -> float:
    return _sine(x, 0, form) if abs(x) < form.widest_angle else library(math.sin, x)


def cos(x: float, form: Format) -> float:
    return _sine(x, 1, form) if abs(x) < form.widest_angle else library(math.cos, x)


def tanh(x: float, form: Format) -> float:
    rise = math.expm1(2 * min(abs(x), 20))
    return math.copysign(rise / (rise + 2), x)


def floor_divide(a: int, b: int) -> int:
    """As Python's. Division by zero gives zero, as NumPy's does."""
    if (b == 0) | (b == -1):
        return a * b
    rounded = quotient(a, b)
    return rounded - ((rounded * b != a) & ((a < 0) != (b < 0)))


def modulo(a: int, b: int) -> int:
    return 0 if b == 0 else a - a // b * b


def real_modulo(a: float, b: float) -> float:
    rest = math.fmod(a, b)
    return math.copysign(rest + b if (rest != 0) & ((rest < 0) != (b < 0)) else rest, b)


def real_floor_divide(a: float, b: float) -> float:
    """As Python's. Division by zero gives an infinity or NaN, as NumPy's does."""
    rest = 0.0 if b == 0 else math.fmod(a, b)
    whole = (a - rest) / b - ((rest != 0) & ((rest < 0) != (b < 0)))
    below = floor(whole)
    return math.copysign(below + (whole - below > 0.5), a / b)


def magnitude(a: float, b: float) -> float:
    """|a + i b|, without the squares that would overflow or vanish."""
    a, b = abs(a), abs(b)
    large, small = (a, b) if a > b else (b, a)
    ratio = 1.0 if small == large else small / large
    return large * math.sqrt(1 + ratio * ratio)


def complex_quotient(a: float, b: float, c: float, d: float) -> tuple[float, float]:
    """(a + i b) / (c + i d), by the method of Smith (1962)."""
    if abs(c) < abs(d):
        a, b, c, d = b, -a, d, -c
    ratio = d / c
    divisor = c + d * ratio
    return (a + b * ratio) / divisor, (b - a * ratio) / divisor


def implementations(kind: str, real: str, approximate: bool) -> dict[str, Callable[..., Any]]:
    """The functions that are inlined on a kind of device. Its own library gives the others."""
    chosen: dict[str, Callable[..., Any]] = {}
    if kind == "cpu":
        chosen |= {each.__name__: each for each in (exp, expm1, exp2, log, sin, cos, tanh)}
    elif approximate and real == "float64":
        chosen["expm1"] = expm1  # Of CUDA's own, this one alone measured slower.
    if approximate and real == "float32":
        on_cpu = {"exp2": quick_exp2, "expm1": branchless_expm1}
        chosen |= on_cpu if kind == "cpu" else {"expm1": quick_expm1}
    return chosen
