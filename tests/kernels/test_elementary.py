"""The accuracy of `math` in kernels, exact and approximate, against higher precision."""

import decimal
import math

import numpy as np
import pytest

import hpcsim

precisions = pytest.mark.parametrize("dtype", ["float32", "float64"])

EXACT = {
    "exp": lambda x: x.exp(),
    "exp2": lambda x: (x * decimal.Decimal(2).ln()).exp(),
    "expm1": lambda x: x.exp() - 1,
    "log": lambda x: x.ln(),
    "tanh": lambda x: 1 - 2 / ((2 * x).exp() + 1),
}


def samples(name, dtype):
    """All of the finite range, with denormal results or arguments, and more where digits cancel."""
    uniform, limits = np.random.default_rng(0).uniform, np.finfo(dtype)
    low, high = (math.log(each) for each in (limits.smallest_subnormal, limits.max))
    if name == "log":
        parts = (
            np.exp(uniform(low, high - 0.01, 600)),
            uniform(0.5, 2, 600),
            1 + uniform(-1e-4, 1e-4, 99),
        )
    else:
        unit = math.log(2) if name == "exp2" else 1
        small = np.exp(uniform(-30, 0, 200)) * np.sign(uniform(-1, 1, 200))
        wide = uniform(low, high - 0.01, 400) / unit
        parts = wide, [(high - 0.01) / unit], uniform(-20, 20, 300), uniform(-1, 1, 600), small
    return np.concatenate(parts).astype(dtype)


def ulps(name, x, found):
    with decimal.localcontext(prec=60):
        exact = [EXACT[name](decimal.Decimal(each)) for each in x.tolist()]
        spacing = np.spacing(np.abs(np.array([float(each) for each in exact], x.dtype)))
        return max(
            abs(decimal.Decimal(ours) - theirs) / decimal.Decimal(unit)
            for ours, theirs, unit in zip(found.tolist(), exact, spacing.tolist())
        )


def calling(name):
    return hpcsim.function_from_source(f"def call(x): return math.{name}(x)", {"math": math})


@precisions
@pytest.mark.parametrize("name", EXACT)
def test_vector_functions_are_good_to_three_ulps(evaluate, name, dtype):
    x = samples(name, dtype)
    assert ulps(name, x, evaluate(calling(name), x)) <= 3


@precisions
@pytest.mark.parametrize("name", EXACT)
def test_special_values_are_numpys(evaluate, name, dtype):
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 1, 2000, limits.max, math.inf, math.nan]
    x = np.array([sign * size for size in sizes for sign in (1, -1)], dtype)
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x)
    np.testing.assert_allclose(evaluate(calling(name), x), expected, rtol=3 * limits.eps)


@precisions
@pytest.mark.parametrize("name", ["sin", "cos"])
def test_sine_and_cosine_are_good_to_three_ulps_at_any_angle(evaluate, name, dtype):
    rng = np.random.default_rng(0)
    near_zeros = rng.integers(1, 60_000, 2000) * (math.pi / 2)
    x = np.r_[rng.uniform(-9, 9, 2000), near_zeros, -np.exp(rng.uniform(-40, 60, 2000))].astype(
        dtype
    )
    exact = getattr(np, name)(x.astype(np.longdouble))
    error = np.abs(evaluate(calling(name), x) - exact) / np.spacing(np.abs(exact).astype(dtype))
    assert error.max() <= 3
    assert np.isnan(evaluate(calling(name), np.array([math.inf, math.nan], dtype))).all()


def like_numpy(x, y):
    bounded = np.maximum(x, y), np.minimum(x, y), np.clip(x, -1, y)
    return *bounded, np.abs(x), np.sign(x), np.floor(x), np.ceil(x), np.where(x > y, x, 2.0)


def test_numpys_functions_of_numbers_give_numpys_values(evaluate):
    x, y = (each.ravel() for each in np.meshgrid(*[[-2.5, 0, 0.5, 3, 1e30, math.nan]] * 2))
    np.testing.assert_array_equal(
        evaluate(like_numpy, x, y, dtypes=["float64"] * 8), like_numpy(x, y)
    )


def library(x):
    return (
        *(math.sin(x), math.cos(x), math.tan(x), math.asin(x), math.acos(x), math.atan(x)),
        *(math.sinh(x), math.cosh(x), math.asinh(x), math.acosh(x + 2), math.atanh(x)),
        *(math.log2(x), math.log10(x), math.log1p(x), math.log(x, 3), math.erf(x), math.erfc(x)),
        *(math.sqrt(x), math.cbrt(x), math.atan2(x, -2), math.hypot(x, 2), math.fmod(x, 0.25)),
        *(math.copysign(2, -x), math.fabs(-x), np.sqrt(x), np.exp(x), math.pi * x),
    )


@precisions
def test_the_rest_of_math_is_pythons(evaluate, dtype):
    x = np.linspace(0.05, 0.95, 21, dtype=dtype)
    expected = np.transpose([library(each) for each in x.tolist()])
    found = evaluate(library, x, dtypes=[dtype] * len(expected))
    np.testing.assert_allclose(found, expected, rtol=8 * np.finfo(dtype).eps)


def quick(x):
    return math.exp(x), math.expm1(x), math.tanh(x), 1 / x, math.sqrt(abs(x)), math.log(abs(x) + 2)


@pytest.mark.parametrize(("dtype", "rtol"), [("float32", 2e-6), ("float64", 1e-14)])
def test_approximate_functions_keep_their_tolerance(evaluate, dtype, rtol):
    x = np.concatenate([np.linspace(-10, 10, 2000), np.geomspace(1e-12, 1, 200)]).astype(dtype)
    expected = np.transpose([quick(each) for each in x.tolist()])
    found = evaluate(quick, x, dtypes=[dtype] * 6, approximate=True)
    np.testing.assert_allclose(found, expected, rtol=rtol)


@precisions
def test_approximate_exponentials_saturate_and_pass_nan(evaluate, dtype):
    def saturating(x):
        return math.exp(x), math.expm1(x), 1 / (1 + math.exp(3 - x)), math.tanh(x)

    x = np.array([-math.inf, -1e4, 1e4, math.inf, math.nan], dtype)
    inf, nan = math.inf, math.nan
    expected = [
        [0, 0, inf, inf, nan],
        [-1, -1, inf, inf, nan],
        [0, 0, 1, 1, nan],
        [-1, -1, 1, 1, nan],
    ]
    found = evaluate(saturating, x, dtypes=[dtype] * 4, approximate=True)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def rewritten(x, y, n):
    return (
        *((2 * x) * (3 * y), -x * (y * -4), (2 * x) / (5 * y), 3 / (-y), x / 7, (x * 0) * y),
        *(x / (y / (x + 5)), 2 / (3 / x), (3 * x) / (-2 * (1 / y)), x / (x / (y / x)), 1 / (1 / x)),
        *(n * 2.5, n / 4, n / 4.0, (n * 2) * (x * 3), 0.5 * n * n, n / (n / x), (n > 2) * x * 2),
        *((1e-15 * x) * (1e-15 * y), 1e25 * x / 1e24, x // 0.25, (3 * x) ** -2, -(2 * -x) / -3),
        *(math.exp(x), math.exp(x + 3), math.exp(2 - x), math.exp(-(x - 1) / 2), math.exp(x - 30)),
        *(math.exp((1 - (2 + x) * 3) / 4), math.exp(0 * x + 1), math.exp(n), math.exp(n - 1)),
        *(math.exp(x * y + 1), math.exp(x + y), math.exp(x + 1) if n % 2 else math.exp(x + 2)),
    )


@pytest.mark.parametrize(("dtype", "rtol"), [("float32", 4e-6), ("float64", 1e-13)])
def test_approximate_rewrites_change_only_the_rounding(evaluate, dtype, rtol):
    random = np.random.default_rng(1)
    x, y = random.uniform(0.2, 3, (2, 200)).astype(dtype) * random.choice(
        np.int8([-1, 1]), (2, 200)
    )
    n = random.integers(1, 6, 200)
    expected = np.transpose([rewritten(*row) for row in zip(x.tolist(), y.tolist(), n.tolist())])
    found = evaluate(rewritten, x, y, n, dtypes=[dtype] * len(expected), approximate=True)
    np.testing.assert_allclose(found, expected, rtol=rtol)


def test_an_approximate_exponential_keeps_its_digits_far_from_the_origin(evaluate):
    def front(x):
        return math.exp((x - 1000) / 0.3)

    x = np.linspace(999, 1001, 101, dtype="float32")
    expected = [front(each) for each in x.tolist()]
    np.testing.assert_allclose(evaluate(front, x, approximate=True), expected, rtol=2e-6)


def test_approximate_integers_stay_exact(evaluate):
    def whole(n):
        return (3 * n) * (5 * n) // 7

    n = np.arange(10**8, 10**8 + 20)
    np.testing.assert_array_equal(evaluate(whole, n, approximate=True), whole(n))
