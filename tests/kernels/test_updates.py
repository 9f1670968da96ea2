"""Atomic updates on a CPU, which a thread queues or makes without a lock, against NumPy."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import hpcsim
from hpcsim.devices.cpu import Cpu


@hpcsim.range_kernel
def scatter(i, places, terms, sums, least):
    if places[i] >= 0:
        sums[places[i]] += terms[i]
        hpcsim.atomic_min(least, places[i], -i)


@hpcsim.range_kernel
def scatter_and_look(i, places, terms, sums, least):
    if places[i] >= 0:
        terms[i] = hpcsim.atomic_add(sums, places[i], terms[i])
        places[i] = hpcsim.atomic_min(least, places[i], -i)


def on_threads(count):
    context = hpcsim.Context("cpu")
    context.device = Cpu(count)
    return context.as_default()


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128", "int32"])
@pytest.mark.parametrize("kernel", [scatter, scatter_and_look], ids=["queued", "at once"])
@pytest.mark.parametrize("threads", [1, 3])
@given(st.integers(0, 2000), st.sampled_from([0, 1, 200]))
@example(100_000, 1)
def test_no_update_is_lost_and_a_lone_thread_keeps_their_order(
    kernel, dtype, threads, count, skipped
):
    random = np.random.default_rng(count)
    places = random.integers(-skipped, 37, count)
    terms = 9 * random.normal(size=(count, 2)) @ [1, 1j if "complex" in dtype else 0]
    # Whole numbers have the same sum in any order.
    terms = (terms if threads == 1 else np.rint(terms)).astype(dtype)
    expected, lowest, kept = np.zeros(37, dtype), np.zeros(37, "int32"), places >= 0
    np.add.at(expected, places[kept], terms[kept])
    np.minimum.at(lowest, places[kept], -np.flatnonzero(kept))
    sums, least = np.zeros_like(expected), np.zeros_like(lowest)
    with on_threads(threads):
        kernel(count, places, terms, sums, least)
    np.testing.assert_array_equal(sums, expected)
    np.testing.assert_array_equal(least, lowest)


def test_an_index_reads_back_its_own_update(context):
    @hpcsim.range_kernel
    def bump(i, a, seen):
        a[2 * i] += i
        seen[i] = a[2 * i]

    seen = context.xp.zeros(99)
    bump(99, context.xp.ones(200), seen)
    assert context.to_host(seen).tolist() == list(range(1, 100))


def test_updates_in_a_long_loop_all_arrive(context):
    @hpcsim.range_kernel
    def triangle(i, counts):
        for k in range(50 * i):
            counts[k] += 1

    counts = context.xp.zeros(2000, "int64")
    triangle(41, counts)
    assert context.to_host(counts).tolist() == [40 - k // 50 for k in range(2000)]
