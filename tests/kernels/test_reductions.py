"""Sums, maxima and minima over a launch."""

import math

import numpy as np
import pytest

import hpcsim


@hpcsim.range_kernel
def measure(i, values, total, most, least):
    total.add(values[i])
    most.add(values[i])
    least.add(values[i])


def measured(context, values):
    totals = hpcsim.Sum(context), hpcsim.Max(context), hpcsim.Min(context)
    measure(len(values), context.xp.asarray(values), *totals)
    return [each.value for each in totals]


@pytest.mark.parametrize("count", [1, 15, 17, 513, 600_001])
def test_single_precision_values_are_reduced_in_double(context, count):
    values = np.random.default_rng(count).uniform(-3, -1, count).astype("float32")
    total, most, least = measured(context, values)
    assert total == pytest.approx(math.fsum(values.tolist()), rel=1e-14)
    assert (most, least) == (values.max(), values.min())


@pytest.mark.parametrize("where", [0, 7, 1000, 2002])
def test_one_nan_makes_every_reduction_nan(context, where):
    values = np.ones(2003, "float32")
    values[where] = math.nan
    assert np.isnan(measured(context, values)).all()


def test_an_empty_range_replaces_the_value_with_the_identity(context):
    totals, values = (hpcsim.Sum(), hpcsim.Max(), hpcsim.Min()), context.xp.ones(5, "float32")
    measure(5, values, *totals)
    measure(0, values, *totals)
    assert [each.value for each in totals] == [0, -math.inf, math.inf]


def test_a_sum_has_the_same_bits_on_any_number_of_threads(monkeypatch):
    values, sums = np.random.default_rng(0).normal(size=100_003), set()
    for threads in (1, 2, 3):
        monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
        context = hpcsim.Context("cpu")
        assert context.threads == threads
        sums.add(measured(context, values)[0])
    assert len(sums) == 1


def test_only_the_paths_taken_add(context):
    @hpcsim.range_kernel
    def count(i, unused, most, total):
        for j in range(i % 5):
            total.add(j)
            total.add(i > 10)
        if i % 7 == 3:
            most.add(-i)

    most, total = hpcsim.Max(), hpcsim.Sum()
    count(1000, hpcsim.Min(), most, total)
    assert total.value == sum(j + (i > 10) for i in range(1000) for j in range(i % 5))
    assert most.value == -3


def test_integers_are_summed_exactly_in_a_single_precision_kernel(context):
    values = np.arange(2**30 + 1, 2**30 + 101)
    assert measured(context, values) == [values.sum(), values.max(), values.min()]


def test_a_later_kernel_reads_the_value(context):
    @hpcsim.range_kernel
    def normalise(i, values, total):
        values[i] /= total.value

    values, total = context.xp.arange(2000, dtype="float32"), hpcsim.Sum()
    measure(2000, values, total, hpcsim.Max(), hpcsim.Min())
    normalise(2000, values, total)
    np.testing.assert_allclose(context.to_host(values), np.arange(2000) / 1999000, rtol=1e-6)
