"""Following a kernel at some points, against what plain Python does there."""

import math

import numpy as np
import pytest

import hpcsim
from hpcsim.devices.device import Target
from hpcsim.performance.trace import loop_lengths, trace


@pytest.fixture(autouse=True)
def cuda_compiles():
    """Nothing here is run."""


def followed(kernel, count, *arguments):
    (launch,) = hpcsim.record(lambda: kernel(count, *arguments)).launches
    workload = launch.workload(Target("gpu"))
    return workload, trace(workload, np.array([[0] * count, [0] * count, range(count)]))


def reached(visits, op):
    """For each point, the items of this kind of access in order."""
    found = {}
    for visit in visits:
        for node, items in visit.items.items():
            for lane, item in zip(visit.lanes.tolist(), items.tolist()) if node.op == op else ():
                found.setdefault(lane, []).append(item)
    return found


class Spy(list):
    def __setitem__(self, index, value):
        self.append(index)


def hailstones(i, out, starts):
    n = starts[i]
    while n != 1:
        n = 3 * n + 1 if n % 2 else n // 2
        if math.erf(n / 50) > 0.5:
            out[(n << 1) % 1000] = 1
        elif n == 5:
            break


def test_branches_and_loops_reach_the_items_that_python_does(context):
    starts, xp = [1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 13, 14, 15, 17, 26, 52, 96, 104], context.xp
    _, visits = followed(hpcsim.range_kernel(hailstones), 18, xp.zeros(1000), xp.asarray(starts))
    found = reached(visits, "put")
    for i in range(18):
        hailstones(i, spy := Spy(), starts)
        assert found.get(i, []) == spy


@hpcsim.range_kernel
def row_sums(i, out, starts, values):
    for k in range(starts[i], starts[i + 1]):
        out[i] += values[k]


def test_a_long_counted_loop_is_cut_short_but_weighs_all_its_rounds(context):
    lengths, xp = np.array([0, 3, 10**6, 8, 9]), context.xp
    starts = np.append(0, lengths.cumsum())
    workload, visits = followed(row_sums, 5, xp.zeros(5), xp.asarray(starts), xp.zeros(starts[-1]))
    rounds = np.zeros(5)
    for visit in visits:
        rounds[visit.lanes] += visit.weights * any(node.op == "put" for node in visit.items)
    assert len(visits) < 50
    np.testing.assert_allclose(rounds, lengths)
    assert loop_lengths(workload).argmax() == 2


def test_a_long_open_loop_is_noted_seldom_but_weighs_its_rounds(context):
    @hpcsim.range_kernel
    def chase(i, out, links):
        while links[i] >= 0:
            out[i] = 1
            i = links[i]

    links, xp = np.arange(-1, 999), context.xp
    _, visits = followed(chase, 1000, xp.zeros(1000), xp.asarray(links))
    rounds = np.zeros(1000)
    for visit in visits:
        rounds[visit.lanes] += visit.weights * any(node.op == "put" for node in visit.items)
    assert len(visits) < 300
    np.testing.assert_allclose(rounds, np.arange(1000), rtol=1 / 16)
    assert rounds.sum() == pytest.approx(np.arange(1000).sum(), rel=0.01)


def test_an_index_outside_its_array_is_no_access(context):
    @hpcsim.range_kernel
    def gather(i, out, table):
        out[i] = table[5 * i - 5]

    _, visits = followed(gather, 4, context.xp.zeros(4), context.xp.zeros(8))
    assert reached(visits, "fetch") == {0: [-1], 1: [0], 2: [5], 3: [-1]}
