"""Complex numbers and arrays, against Python and NumPy."""

import cmath
import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import hpcsim

DTYPES = pytest.mark.parametrize("dtype", ["complex64", "complex128"])
TURNS = (1j, np.complex128(-1), 2 - 0.5j)


def noise(seed, count, dtype):
    return np.random.default_rng(seed).normal(size=2 * count).view(complex).astype(dtype)


def arithmetic(z, w, x):
    return (
        *(z + w, z - w, z * w, z / w, -z, +z, z**3, z**-2, z**0, pow(z, 2)),
        *(z + x, x - z, x * z, z / x, x / z, 2 * z, z / 2j, 1j * x, (1 + 2j) / (3 - 4j)),
        *(z.real, z.imag, z.conjugate(), x.real, x.imag, x.conjugate(), abs(z), abs(3 + 4j)),
        *(complex(x, 2), complex(x), complex(z, w), z == w, z != w, z == z, bool(z), not z - z),
        *(cmath.exp(z), cmath.exp(-2j * math.pi * x), cmath.rect(2, x), cmath.phase(z)),
        *(np.exp(z), np.conj(z), np.real(z), np.imag(z), np.abs(z), np.angle(z)),
    )


def early(z, x):
    if x > 1:
        return 0
    w = z * z
    if x < -1:
        return w
    return w + 1j


def flow(z, w, x):
    total, pair = 0, (z, 1)
    for k in range(int(3 * abs(x))):
        total += z * k
        pair = pair[1] * w, pair[0]
    shrunk = w
    while abs(shrunk) > 0.5:
        shrunk *= 0.5j
    if x > 0:
        chosen, z = cmath.exp(z) / w, -z
    else:
        chosen = x
    turned = sum(turn * z for turn in TURNS)
    return total, *pair, shrunk, chosen, turned, z if x > 0 else w.conjugate(), early(z, x)


@DTYPES
@pytest.mark.parametrize("function", [arithmetic, flow])
@pytest.mark.parametrize("approximate", [False, True])
def test_expressions_mean_what_they_do_in_python(evaluate, function, dtype, approximate):
    columns = noise(0, 101, dtype), noise(1, 101, dtype), noise(2, 101, dtype).real.copy()
    expected = np.array([function(*row) for row in zip(*(c.tolist() for c in columns))]).T
    found = evaluate(function, *columns, dtypes=[dtype] * len(expected), approximate=approximate)
    tolerance = 30 * np.finfo(dtype).eps
    for number, (ours, theirs) in enumerate(zip(found, expected)):
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=f"result {number}")


def size_and_ratio(z):
    return abs(z), (z + z) / z


def test_magnitudes_and_quotients_span_the_whole_range(evaluate):
    z = np.array([3e30 + 4e30j, 3e-30 - 4e-30j, 1e30j, 1e-30, 0, np.inf, complex(1, np.nan)], "F")
    size, ratio = evaluate(size_and_ratio, z, dtypes=["float32", "complex64"])
    np.testing.assert_allclose(size, np.abs(z), 3e-7)
    np.testing.assert_allclose(ratio[:4], 2, 3e-7)


@hpcsim.range_kernel
def move(i, source, order, gathered, scattered, sums, factor, shifts):
    z = source[order[i]]
    if i % 3:
        gathered[i] += factor * z + source[0] + shifts[1]
    scattered[order[i]] = source[i]
    sums[order[i] % 5] += source[i]
    sums[5] -= 1


@DTYPES
@given(st.integers(0, 100))
@example(30_000)
def test_items_are_gathered_scattered_and_summed(context, dtype, count):
    source, xp = np.rint(4 * noise(count, count, dtype)), context.xp
    order = np.random.default_rng(count).permutation(count)
    results = xp.ones(count, dtype), xp.zeros(count, dtype), xp.zeros(6, dtype)
    move(count, xp.asarray(source), xp.asarray(order), *results, np.complex64(2j), (1.0, 3 - 1j))
    gathered, scattered, sums = map(context.to_host, results)
    added = 2j * source[order] + source[:1] + 3 - 1j
    np.testing.assert_array_equal(gathered, 1 + added * (np.arange(count) % 3 > 0))
    np.testing.assert_array_equal(scattered[order], source)
    assert sums.tolist() == [*(source[order % 5 == k].sum() for k in range(5)), -count]


@DTYPES
def test_an_atomic_gives_the_item_before(context, dtype):
    @hpcsim.range_kernel
    def queue(i, total, tickets):
        tickets[i] = hpcsim.atomic_add(total, 0, 1 - 2j)

    total, tickets = context.xp.zeros(1, dtype), context.xp.zeros(50_000, "complex128")
    queue(len(tickets), total, tickets)
    tickets = context.to_host(tickets)
    assert sorted(tickets.real) == sorted(tickets.imag / -2) == list(range(50_000))


@DTYPES
def test_an_item_outside_the_array_is_a_fault(context, dtype):
    whole, xp = context.xp.zeros(8, dtype), context.xp
    arrays = xp.ones(4, dtype), xp.asarray([0, 4, -1, 2**61]), xp.ones(4, dtype)
    with pytest.raises(hpcsim.KernelError, match="outside the array"):
        move(4, *arrays, whole[2:6], xp.zeros(6, dtype), 1j, (0, 0))
        context.synchronize()
    assert context.to_host(whole).tolist() == [0, 0, 1, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("x[i] = z[i]", "take its .real"),
        ("x[0] += z[i]", "take its .real"),
        ("total.add(z[i])", "take its .real"),
        ("x[i] = math.exp(z[i])", "take its .real"),
        ("x[i] = x[z[i]]", "take its .real"),
        ("x[i] = z[i] < 1", "only the operators"),
        ("z[i] = z[i] ** 0.5", "whole exponent"),
        ("z[i] = 2 ** z[i]", "whole exponent"),
        ("z[i] = z[i].parts", "no attribute parts"),
        ("z[i] = z[i].conjugate", "not a method"),
        ("z[i] = z[i] + (1, 2)", "not a tuple of 2"),
    ],
)
def test_misuse_is_refused(context, statement, message):
    text = f"def wrong(i, z, x, total):\n    {statement}\n"
    kernel = hpcsim.range_kernel(hpcsim.function_from_source(text, {"math": math}))
    with pytest.raises(hpcsim.KernelError, match=message):
        kernel(2, context.xp.zeros(2, "complex64"), context.xp.zeros(2), hpcsim.Sum())


def test_items_that_straddle_words_are_refused(context):
    @hpcsim.range_kernel
    def clear(i, z):
        z[i] = 0

    with pytest.raises(hpcsim.KernelError, match="z does not start at a multiple"):
        clear(2, context.xp.zeros(5, "float32")[1:].view("complex64"))
