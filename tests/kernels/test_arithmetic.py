"""Operators, promotion and precision, against Python and NumPy."""

import itertools
import math

import numpy as np
import pytest

import hpcsim
from hpcsim.kernels.signature import DTYPES

LEAST, MOST = -(2**63), 2**63 - 1


def pairs(first, second):
    return [np.array(each) for each in zip(*itertools.product(first, second))]


def test_integer_operators_are_pythons(agrees_with_python):
    def operators(a, b):
        return (
            *(a + b, a - b, a * b, a / b, a // b, a % b, -a, +a, ~a, abs(a)),
            *(a & b, a | b, a ^ b, a // 4, a % -3, 100 // b, a**3, min(a, b), max(a, b, 2)),
        )

    agrees_with_python(operators, *pairs(range(-9, 10), [-7, -2, -1, 1, 2, 3, 2**40 + 1]))


def test_integers_wrap_and_divide_by_zero_as_in_numpy(evaluate):
    def operators(a, b):
        return a + b, a - b, a * b, a // b, a % b, -a, abs(a), a > LEAST, abs(a) < 0

    extremes = [LEAST, LEAST + 1, -5, -1, 0, 1, 5, MOST]
    columns = pairs(extremes, extremes)
    with np.errstate(all="ignore"):
        expected = operators(*columns)
    np.testing.assert_array_equal(evaluate(operators, *columns, dtypes=["int64"] * 9), expected)


def test_long_shifts_move_every_bit_out(evaluate):
    def shifts(a, n):
        return a << n, a >> n, a << 64, a >> 70, a << 3, 1 << n

    columns = pairs([LEAST, -77, -1, 0, 1, 77, MOST], [-1, 0, 1, 31, 32, 63, 64, 65, 128])
    found = evaluate(shifts, *columns, dtypes=["int64"] * 6)
    np.testing.assert_array_equal(found, shifts(*columns))


def test_constants_fold_as_in_python(agrees_with_python):
    def constants(a):
        return a + ((1 << 70) >> 68), a & (((1 << 64) - 1) >> 1), a + 3**100 % 7, a + (5 >> 64)

    agrees_with_python(constants, np.arange(-3, 4))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_real_floor_division_and_remainder_are_numpys(evaluate, dtype):
    def divide(a, b):
        return a // b, a % b

    values = [-math.inf, -7.5, -6, -1, -0.1, -0.0, 0.0, 0.1, 0.3, 1, 6, 1e9, math.inf, math.nan]
    a, b = (each.astype(dtype) for each in pairs(values, values))
    with np.errstate(all="ignore"):
        expected = np.array(divide(a, b))
    found = np.array(evaluate(divide, a, b, dtypes=[dtype] * 2))
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(*(np.signbit(x[expected == 0]) for x in (found, expected)))


def test_powers_are_pythons(agrees_with_python):
    def powers(x, n):
        return (
            *(x**2, x**7, x**-3, x**0, x**0.5, x**1.7, x**n, x**100, 2**x, pow(x, 3)),
            *(n**2.0, (-1) ** n, 2**n, (n + 1000) ** -8, (n + 1000) ** 8.0, math.pow(n, 2)),
        )

    agrees_with_python(powers, *pairs([0.3, 1.0, 2.5, 17.0], range(-4, 5)), rtol=1e-14)


def test_truth_values_count_as_integers(agrees_with_python):
    def logic(p, q):
        return p + q, p - q, -p, p * 2.5, p & q, p | q, p ^ q, p < q, p << q, abs(p), p // True

    agrees_with_python(logic, *pairs([False, True], [False, True]))


def test_and_and_or_give_an_operand(agrees_with_python):
    def logic(a, x):
        return a and x, a or x, not a, not x, a and x and 7, a or x or 7, bool(x), 3 if x else a

    agrees_with_python(logic, *pairs([-2, 0, 3], [-0.5, 0.0, 0.25, math.nan]))


def test_comparisons_chain_and_are_false_for_nan(agrees_with_python):
    def compare(x, y):
        return x < y, x <= y, x > y, x >= y, x == y, x != y, 0 < x <= y < 2, x == y != 1

    values = [-math.inf, -1, 0, 0.5, 1, 2, math.inf, math.nan]
    agrees_with_python(compare, *pairs(values, values))


def test_min_and_max_treat_nan_as_python_does(agrees_with_python):
    def extremes(x, y):
        return min(x, y), max(x, y), min((x, 0, y)), math.isnan(x), math.isinf(x), math.isfinite(x)

    values = [-math.inf, -1, 2, math.nan]
    agrees_with_python(extremes, *pairs(values, values))


def test_rounding_is_pythons(agrees_with_python):
    def rounded(x):
        return int(x), round(x), math.floor(x), math.ceil(x), math.trunc(x), float(int(x)) / 2

    agrees_with_python(rounded, np.array([*np.arange(-3, 3.1, 0.25), 1e15 + 0.5, -(2.0**62)]))


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_is_read_and_written_whole(evaluate, dtype):
    def copy(a):
        return a, a + a, a < 0

    limits = {"f": np.finfo, "b": None}.get(np.dtype(dtype).kind, np.iinfo)
    values = np.resize(
        np.array([0, 1, limits(dtype).min, limits(dtype).max] if limits else [0, 1], dtype), 37
    )
    wide = dtype if dtype.startswith("float") else "int64"
    same, doubled, negative = evaluate(copy, values, dtypes=[dtype, wide, "bool"])
    np.testing.assert_array_equal(same, values)
    np.testing.assert_array_equal(negative, values < 0)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(doubled, 2 * values.astype(wide))


def test_a_store_converts_as_astype_does(evaluate):
    def convert(n):
        return n, n, n, n / 4, n / 4

    n, dtypes = np.arange(-300, 300), ["int8", "uint16", "bool", "int32", "bool"]
    for found, value, dtype in zip(evaluate(convert, n, dtypes=dtypes), convert(n), dtypes):
        np.testing.assert_array_equal(found, value.astype(dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_literals_take_the_kernels_precision(evaluate, dtype):
    def scaled(x):
        return x * 0.1, (x + 1e-9) - x, x == 0.7

    x = np.array([0.7, *np.linspace(1, 2, 50)], dtype)
    np.testing.assert_array_equal(evaluate(scaled, x, dtypes=[dtype] * 3), scaled(x))


def test_one_double_array_makes_the_whole_kernel_double(evaluate):
    def third(x):
        return x / 3

    x = np.arange(20, dtype="float32")
    np.testing.assert_array_equal(evaluate(third, x, dtypes="float64"), x.astype("float64") / 3)


def test_numbers_and_tuples_are_passed_by_value(context):
    @hpcsim.range_kernel
    def combine(i, out, count, flag, nested, scale=0.5):
        first, (second, third) = nested
        out[i] = (count + first * second + third) * scale if flag else -1

    out = context.xp.zeros(3, "float64")
    combine(3, out, 2**40 + 1, True, (2, (0.25, np.int32(3))))
    assert context.to_host(out).tolist() == [(2**40 + 4.5) / 2] * 3
    combine(2, out, flag=False, count=0, nested=(2, (0.25, 3)), scale=np.float32(2))
    assert context.to_host(out).tolist() == [-1, -1, (2**40 + 4.5) / 2]
