"""One kernel, called by several threads at once, each in a lane of its own."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import hpcsim
from hpcsim.kernels import translation

LANES = 4


def in_lanes(context, work):
    together = threading.Barrier(LANES, timeout=60)

    def run(number):
        lane = context.lane()
        with lane.as_default():
            together.wait()
            return work(number, lane)

    with ThreadPoolExecutor(LANES) as pool:
        return list(pool.map(run, range(LANES)))


def test_lanes_keep_their_own_sums_and_read_the_kernel_once(context, monkeypatch):
    @hpcsim.range_kernel
    def add(index, value, total):
        total.add(value + index[0])

    def work(number, lane):
        total = hpcsim.Sum()
        for rows in range(1, 150):
            add((rows, 2000), number, total)
            assert total.value == 2000 * (rows * number + sum(range(rows)))

    names, read = [], translation.read_kernel
    monkeypatch.setattr(
        translation, "read_kernel", lambda f, *rest: names.append(f.__name__) or read(f, *rest)
    )
    in_lanes(context, work)
    assert names.count("add") == 1


def test_a_fault_is_raised_in_the_lane_that_made_it(context):
    @hpcsim.range_kernel
    def mark(i, out, shift):
        out[i + shift] = 1

    def work(number, lane):
        out = lane.xp.zeros(50_000)
        for _ in range(200):
            if number % 2:
                with pytest.raises(hpcsim.KernelError, match="outside the array out"):
                    mark(len(out), out, -1)
                    lane.synchronize()
            else:
                mark(len(out), out, 0)
                lane.synchronize()

    in_lanes(context, work)
