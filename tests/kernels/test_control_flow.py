"""Branches and loops whose lanes go different ways, against Python."""

import math

import numpy as np
import pytest

import hpcsim
from hpcsim.kernels.tiling import tile

N = np.arange(-20, 47)
WEIGHTS = (3, -1, 4, 1.5, -5)


def branches(n):
    if n < -10:
        kind, size = 0, n * n
    elif n % 2:
        kind, size = 1, 0.5
        if n > 30:
            size = n // 3
    else:
        kind = size = 2
    return kind, size


def early_returns(n):
    if n < 0:
        if n % 3 == 0:
            return -1, n
        n = -n
    if n > 15:
        return 0.5, n % 7
    n += 100
    return n, n


def a_returning_path_leaves_types_alone(n):
    part = n
    if n % 2:
        n = n / 2
        part = n, n
        return part[0]
    return (n >> 1) + part


def collatz(n):
    n, steps = abs(n) + 1, 0
    while n != 1:
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1
    return steps


def nested_breaks_and_continues(n):
    total = 0
    for j in range(n):
        if j % 3 == 1:
            continue
        k = j
        while True:
            k += 1
            if k % 2:
                continue
            if k * j > n or k > 9:
                break
            total += k
        if total > 70:
            break
        total += j
    return total


def ranges(n):
    last, total = 99, 0
    for last in range(n, -5, -3):
        total += last
    for j in range(2, n, 4):
        n -= 1
        j *= 2
        total += j
    return last, total, n


def carried_tuples(n):
    state, a, b = (0, (1, 0.5)), 0, 1
    for _ in range(n):
        a, b = b, a + b
        state = state[1][0], (state[0] + 2, state[1][1] + state[0])
    return a, b, state[0], *state[1]


def widening_passes_along_a_chain(n):
    a, b, c, seen = 0, 0, 0, False
    for j in range(n):
        a, b, c = b, c, c + 0.25
        seen += j % 2 == 0
    return a, b, c, seen


def unrolled_for_a_tuples_index(n):
    total = 0
    for j in range(len(WEIGHTS)):
        if n % 5 == j:
            continue
        for k in range(j):
            total += WEIGHTS[k] * n
        if total > 100:
            break
    return total, j


def return_from_an_unrolled_loop(n):
    for j in range(4):
        for weight in WEIGHTS:
            if weight * j == n:
                return j + weight
    return -100


def a_tuple_grows_in_an_unrolled_loop(n):
    powers = ()
    for j in range(4):
        powers += (n**2 + j,)
    return powers[::-1]


def a_deep_value_meets_a_constant(n):
    x = 0
    if n > 0:
        x = n
        for _ in WEIGHTS + WEIGHTS + WEIGHTS + WEIGHTS + WEIGHTS + WEIGHTS + WEIGHTS + WEIGHTS:
            x = (x + x) ^ x
    return x & 1023


@pytest.mark.parametrize(
    "function",
    [
        branches,
        early_returns,
        a_returning_path_leaves_types_alone,
        collatz,
        nested_breaks_and_continues,
        ranges,
        carried_tuples,
        widening_passes_along_a_chain,
        unrolled_for_a_tuples_index,
        return_from_an_unrolled_loop,
        a_tuple_grows_in_an_unrolled_loop,
        a_deep_value_meets_a_constant,
    ],
)
def test_control_flow_is_pythons(agrees_with_python, function):
    agrees_with_python(function, N)


def test_a_library_call_on_a_shared_value_reaches_every_lane(context):
    @hpcsim.range_kernel
    def pick(i, out, table, angle):
        if i % 4 == 3:
            out[i] = table[int(4 * math.sin(angle))] if math.cos(angle) > 0 else -1

    out = context.xp.zeros(40)
    pick(40, out, context.xp.arange(10.0, 14.0), 1.0)
    assert context.to_host(out).tolist() == [0, 0, 0, 13] * 10


def test_effects_happen_only_on_the_path_taken(context):
    def bump(array, i):
        array[i] += 1
        return array[i] > 0

    @hpcsim.range_kernel
    def effects(i, counts):
        if i % 2 and bump(counts, i) and i % 3 == 0:
            return
        if i % 5 == 0 or 2 < i < 20 < 30 * bump(counts, i):
            counts[i] += 10 * bump(counts, i)
        for _ in range(i % 4):
            counts[i] = counts[i] * 2

    counts, expected = context.xp.zeros(45, "int64"), [0] * 45
    effects(45, counts)
    for i in range(45):
        effects.function(i, expected)
    assert context.to_host(counts).tolist() == expected


def test_a_write_is_seen_through_another_name_for_the_memory(context):
    @hpcsim.range_kernel
    def twice(i, a, b):
        before = b[i]
        a[i] = before + 1
        a[i] = b[i] * 10 + before

    a = context.xp.arange(20)
    twice(20, a, a[:])
    twice(20, a, a)
    np.testing.assert_array_equal(context.to_host(a), (np.arange(20) * 11 + 10) * 11 + 10)


def test_a_few_hundred_long_loops_are_shared_among_a_cpus_threads():
    @hpcsim.range_kernel
    def triangular(i, out):
        for term in range(i + 1):
            out[i] += term

    out = np.zeros(600, np.int64)
    with hpcsim.Context("cpu").as_default():
        step = hpcsim.record(lambda: triangular(len(out), out))
        step.repeat()
    np.testing.assert_array_equal(out, np.cumsum(np.arange(600)))
    (launch,) = step.launches
    target = launch.context.device.target
    workload = launch.workload(target)
    assert tile(workload.program, launch.schedule(), target, workload.box, 0).units == 10
