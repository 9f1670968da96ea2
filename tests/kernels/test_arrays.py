"""Indexing, index checks, atomics and subsets."""

import inspect
import re

import numpy as np
import pytest

import hpcsim


def line_of(kernel, text):
    lines, first = inspect.getsourcelines(kernel.function)
    number = first + next(n for n, line in enumerate(lines) if text in line)
    return re.escape(f"{__file__}, line {number}: ")


def test_gathers_scatters_and_several_axes_are_numpys(context):
    @hpcsim.range_kernel
    def permute(i, out, table, order):
        for j in range(table.shape[1]):
            out[order[i], j] = table[i, j, -1] + table[len(table) - 1 - i, 0, j % 2]

    random = np.random.default_rng(0)
    table, order = random.integers(0, 99, (37, 3, 2), "int16"), random.permutation(37)
    out, expected = context.xp.zeros((37, 3), "int32"), np.zeros((37, 3))
    permute(37, out, context.xp.asarray(table), context.xp.asarray(order))
    expected[order] = table[:, :, -1] + table[::-1, 0][:, [0, 1, 0]]
    np.testing.assert_array_equal(context.to_host(out), expected)


def test_a_guarded_index_may_run_past_a_shorter_array(context):
    @hpcsim.range_kernel
    def differences(i, out, a, guard):
        if i < guard:
            out[i] = a[i + 1] - a[i]

    a, memory = context.xp.arange(33) ** 2, context.xp.zeros(40, "int64")
    differences(33, memory[:32], a, 32)
    assert context.to_host(memory).tolist() == [*range(1, 64, 2), *[0] * 8]
    with pytest.raises(hpcsim.KernelError, match="outside the array out"):
        differences(32, memory[:31], 0 * a, 32)
        context.synchronize()
    assert context.to_host(memory)[31] == 63


@hpcsim.range_kernel
def move(i, out, source, to, origin):
    value = source[origin[i], 1]
    out[to[i]] = value


@pytest.mark.parametrize("index", [-1, 20, 2**40, -(2**63), 2**63 - 1])
def test_an_index_out_of_range_names_its_line_and_touches_nothing(context, index):
    xp = context.xp
    memory, source, good, bad = xp.zeros(22), xp.ones((20, 2)), xp.arange(20), xp.arange(20)
    bad[13] = index
    with pytest.raises(hpcsim.KernelError, match=line_of(move, "value =") + ".* array source"):
        move(20, memory[1:-1], source, good, bad)
        context.synchronize()
    with pytest.raises(hpcsim.KernelError, match=line_of(move, "= value") + ".* array out"):
        move(20, memory[1:-1], source, bad, good)
        context.synchronize()
    move(20, memory[1:-1], source, good, good)
    assert context.to_host(memory).tolist() == [0, *[1] * 20, 0]


def test_each_axis_is_checked_by_itself(context):
    xp = context.xp
    with pytest.raises(hpcsim.KernelError, match="outside the array source"):
        move(2, xp.zeros(2), xp.ones((20, 1)), xp.arange(2), xp.arange(2))
        context.synchronize()


def test_a_count_beyond_an_array_is_refused_before_the_launch(context):
    xp = context.xp
    with pytest.raises(hpcsim.KernelError, match="runs over 3 indices, but to has 2"):
        move(3, xp.zeros(3), xp.ones((3, 2)), xp.arange(2), xp.arange(3))


def test_a_search_that_runs_off_the_end_stops_and_names_its_line(context):
    @hpcsim.range_kernel
    def search(i, out, marks):
        j, distance = i, 0
        while marks[j] == 0:
            j += 1
            distance += 0.5
        out[i] = distance

    with pytest.raises(hpcsim.KernelError, match=line_of(search, "while")):
        search(20, context.xp.zeros(20), context.xp.zeros(20))
        context.synchronize()


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
def test_updates_at_a_computed_index_lose_nothing(context, dtype):
    @hpcsim.range_kernel
    def histogram(i, counts, bins):
        counts[bins[i], 0] += 2
        if i % 2:
            counts[0, 1] -= 1

    bins, counts = np.random.default_rng(0).integers(0, 5, 100_000), context.xp.zeros((5, 2), dtype)
    histogram(len(bins), counts, context.xp.asarray(bins))
    np.testing.assert_array_equal(context.to_host(counts)[:, 0], 2 * np.bincount(bins))
    assert context.to_host(counts)[0, 1] == -50_000


@hpcsim.range_kernel
def own_only(i, a):
    a[i, 0] += 1
    a[i, 1] *= 2


@hpcsim.range_kernel
def own_and_next(i, a):
    a[i, 0] += 1
    a[(i + 1) % len(a), 0] += 1


@hpcsim.range_kernel
def row_and_column(i, a):
    for j in range(len(a)):
        a[i, j] += 1
        a[j, i] += 1


@hpcsim.range_kernel
def own_and_explicit(i, a):
    a[i, 0] += 1
    hpcsim.atomic_add(a, (0, 0), 1)


@pytest.mark.parametrize(
    ("kernel", "atomics"),
    [(own_only, 0), (own_and_next, 2), (row_and_column, 2), (own_and_explicit, 2)],
)
def test_an_update_at_the_own_index_is_atomic_where_another_can_meet_it(context, kernel, atomics):
    # A race shows too seldom to be tested by running alone.
    a, expected = context.xp.zeros((600, 600), "int32"), np.zeros((600, 600), "int32")
    assert kernel.source(600, a, device="gpu").count("= atomicAdd(") == atomics
    if kernel is not own_and_explicit:
        kernel(600, a)
        for i in range(600):
            kernel.function(i, expected)
        np.testing.assert_array_equal(context.to_host(a), expected)


def test_atomics_give_the_value_before(context):
    @hpcsim.range_kernel
    def claim(i, tickets, counter, lowest, lowered):
        tickets[i] = hpcsim.atomic_add(counter, 0, 1)
        lowered.add(hpcsim.atomic_min(lowest, i % 3, -(i % 3)) == 99)

    xp, lowered = context.xp, hpcsim.Sum()
    tickets, lowest = xp.zeros(5000, "int64"), xp.full(3, 99, "int32")
    claim(5000, tickets, xp.zeros(1, "int64"), lowest, lowered)
    np.testing.assert_array_equal(np.sort(context.to_host(tickets)), np.arange(5000))
    assert (context.to_host(lowest).tolist(), lowered.value) == ([0, -1, -2], 3)


@hpcsim.range_kernel
def select(i, chosen, every):
    if i % every == 0:
        chosen.append(i)


@hpcsim.range_kernel
def visit(i, visits, total):
    visits[i] += 1
    total.add(i)


def test_a_kernel_runs_over_what_another_appended(context):
    chosen, total = hpcsim.Subset(capacity=3000), hpcsim.Sum()
    visits = context.xp.zeros(5000, "int32")
    select(5000, chosen, 3)
    assert sorted(chosen.indices()) == list(range(0, 5000, 3))
    visit(chosen, visits, total)
    assert total.value == sum(range(0, 5000, 3))
    chosen.clear()
    visit(chosen, visits, total)
    assert total.value == 0
    np.testing.assert_array_equal(context.to_host(visits), np.arange(5000) % 3 == 0)


def test_an_index_that_a_subset_repeats_is_counted_each_time(context):
    visits = context.xp.zeros(3, "int32")
    visit(hpcsim.Subset([2, 2, 0] * 400), visits, hpcsim.Sum())
    visit(hpcsim.Subset(), visits, hpcsim.Sum())
    assert context.to_host(visits).tolist() == [400, 0, 800]


def test_a_subsets_indices_are_checked(context):
    with pytest.raises(hpcsim.KernelError, match=line_of(visit, "+= 1")):
        visit(hpcsim.Subset([0, 3]), context.xp.zeros(3, "int32"), hpcsim.Sum())
        context.synchronize()


def test_a_full_subset_names_the_line_that_appends(context):
    chosen = hpcsim.Subset(capacity=10)
    with pytest.raises(hpcsim.KernelError, match=line_of(select, "append") + ".* is full"):
        select(100, chosen, 3)
        context.synchronize()
    assert len(chosen.indices()) == 10


def test_a_kernel_cannot_append_to_the_subset_that_it_runs_over(context):
    chosen = hpcsim.Subset([1], capacity=10)
    with pytest.raises(hpcsim.KernelError, match="append to another"):
        select(chosen, chosen, 3)
