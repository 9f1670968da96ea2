"""Range kernels over rows and columns, against NumPy."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import hpcsim


@hpcsim.range_kernel
def affine(index, out, matrices, x):
    row, column = index
    out[row, column] += matrices[row, 0] * x[column] + matrices[row, 1]


@hpcsim.range_kernel
def margins(index, values, by_row, by_column, total):
    row, column = index
    by_row[row] += values[index]
    by_column[column] += values[index]
    total.add(values[index])


banded = hpcsim.range_kernel(affine.function, by_bands=True)


@pytest.mark.parametrize("kernel", [affine, banded], ids=["by rows", "by bands"])
@given(st.integers(0, 70), st.integers(0, 70) | st.integers(250, 1100))
@example(3000, 21)
@example(2, 40_001)
def test_each_pair_runs_once(context, kernel, rows, columns):
    random, put = np.random.default_rng(rows), context.xp.asarray
    matrices, x = random.normal(size=(rows, 2)), random.normal(size=columns)
    out = context.xp.ones((rows + 1, columns + 2))
    kernel((rows, columns), out, put(matrices), put(x))
    expected = np.ones(out.shape)
    expected[:rows, :columns] += matrices[:, :1] * x + matrices[:, 1:]
    np.testing.assert_allclose(context.to_host(out), expected, atol=1e-14)


@given(st.integers(0, 70), st.integers(0, 70))
@example(3000, 37)
def test_updates_by_row_or_column_alone_lose_nothing(context, rows, columns):
    values, xp = np.random.default_rng(0).integers(-9, 9, (rows, columns)), context.xp
    by_row, by_column, total = xp.zeros(rows), xp.zeros(columns, "int32"), hpcsim.Sum()
    margins((rows, columns), xp.asarray(values), by_row, by_column, total)
    assert context.to_host(by_row).tolist() == values.sum(1).tolist()
    assert context.to_host(by_column).tolist() == values.sum(0).tolist()
    assert total.value == values.sum()


def test_only_updates_that_can_meet_are_atomic(context):
    @hpcsim.range_kernel
    def symmetric(index, out):
        out[index] += 1
        out[index[::-1]] += 1

    a, x = context.xp.zeros((300, 300)), context.xp.zeros(300)
    code = affine.source((2, 2), a, a.copy(), x, device="cpu")
    assert not any(word in code for word in ("atomicrmw", "gather", "scatter"))
    assert "atomicrmw" in symmetric.source((2, 2), a, device="cpu")
    symmetric(a.shape, a)
    assert (context.to_host(a) == 2).all()


def test_bands_compile_for_a_gpu():
    nvrtc = pytest.importorskip("hpcsim.devices.nvrtc")
    with hpcsim.Context("cpu").as_default():
        arguments = (9, 999), np.ones((9, 999)), np.ones((9, 2)), np.ones(999)
        source = banded.source(*arguments, device="gpu")
        assert source != affine.source(*arguments, device="gpu")
    assert nvrtc.compile_cuda(source, "90")


def test_an_empty_pair_touches_nothing(context):
    out, matrices, x = context.xp.ones((1, 1)), context.xp.ones((0, 0)), context.xp.ones(0)
    for counts in (0, 5), (10**15, 0):
        affine(counts, out, matrices, x)
    assert context.to_host(out).tolist() == [[1]]


@pytest.mark.parametrize(
    ("counts", "entries", "message"),
    [
        ((4, 5), 2, "4 rows, but out has 3 along axis 0"),
        ((3, 6), 2, "6 columns, but out has 5 along axis 1"),
        ((3, 5), 1, "outside the array matrices"),
        ((3, -1), 2, "a pair of counts"),
        ((3, 5.0), 2, "a pair of counts"),
        ((1, 3, 5), 2, "a pair of counts"),
        ((2**40, 2**40), 2, "at most"),
    ],
)
def test_counts_that_do_not_fit_are_refused(context, counts, entries, message):
    ones = context.xp.ones
    with pytest.raises(hpcsim.KernelError, match=message):
        affine(counts, ones((3, 5)), ones((9, entries)), ones(9))
        context.synchronize()


def test_a_pair_can_be_recorded(context):
    out, matrices, x = context.xp.zeros((3, 5)), context.xp.ones((3, 2)), context.xp.ones(5)
    hpcsim.record(lambda: affine((3, 5), out, matrices, x)).repeat(300)
    assert (context.to_host(out) == 600).all()
