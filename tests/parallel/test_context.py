"""Contexts: their threads, their groups, and what one rank does for all."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hpcsim
from hpcsim.devices import limits
from hpcsim.parallel.context import _count_threads


@pytest.mark.parametrize(
    ("cores", "quota", "asked", "threads"),
    [
        ([range(16)], math.inf, "", 16),
        ([range(16)] * 3, math.inf, "", 5),
        ([range(8), range(8), range(8, 16), range(8, 16)], math.inf, "", 4),
        ([[0], [1]], math.inf, "", 1),
        ([range(2)] * 4, math.inf, "", 1),
        ([range(64)] * 2, 6, "", 3),
        ([range(2)] * 2, 1, "6,2", 6),
    ],
)
def test_ranks_share_the_cores_unless_told_otherwise(monkeypatch, cores, quota, asked, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    monkeypatch.setattr(limits, "core_quota", lambda: quota)
    assert _count_threads(list(map(frozenset, cores)), 0) == threads


@pytest.mark.parametrize(
    ("files", "quota"),
    [
        ({"cpu.max": "250000 100000"}, 2.5),
        ({"cpu.max": "max 100000"}, math.inf),
        ({"cpu.cfs_quota_us": "300000", "cpu.cfs_period_us": "100000"}, 3),
        ({"cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "100000"}, math.inf),
    ],
)
def test_a_containers_limits_are_respected(monkeypatch, tmp_path, files, quota):
    for name, text in {**files, "memory.max": "1000"}.items():
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(limits, "_control_groups", lambda controller: [tmp_path])
    assert (limits.core_quota(), limits.free_memory()) == (quota, 0)


@pytest.mark.parametrize(
    ("variable", "value"),
    [("OMP_NUM_THREADS", "0"), ("OMP_NUM_THREADS", "all"), ("HPCSIM_DEVICE", "cuda")],
)
def test_a_bad_variable_is_named(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(hpcsim.InputError, match=f"{variable} must be"):
        hpcsim.Context()


def test_the_environment_chooses_the_device_only_when_the_caller_does_not(monkeypatch, device):
    monkeypatch.setenv("HPCSIM_DEVICE", "cpu")
    assert hpcsim.Context().xp is np
    assert hpcsim.Context(device).device.target.kind == device


@pytest.mark.mpi
def test_a_split_group_computes_on_its_own(context):
    group = context.rank % 2
    part = context.split(group)
    assert part.allgather(context.rank) == list(range(group, context.size, 2))
    assert (part.device, part.threads, part.dtype) == (
        context.device,
        context.threads,
        context.dtype,
    )
    with part.as_default():
        whole = hpcsim.Grid(8 + group).field(lambda x: x).gather()
    assert hpcsim.default_context() is context
    assert whole is None if part.rank else whole.tolist() == list(range(8 + group))


class Awkward(hpcsim.InputError):
    def __init__(self, first, second):
        super().__init__(f"{first} {second}")


@pytest.mark.mpi
@pytest.mark.parametrize(
    ("error", "elsewhere"),
    [(Awkward("went", "wrong"), hpcsim.InputError), (OSError("went wrong"), hpcsim.Error)],
)
def test_once_gives_every_rank_the_result_or_the_failure(context, error, elsewhere):
    def fail():
        raise error

    with pytest.raises(elsewhere if context.rank else type(error), match="went wrong"):
        context.once(fail)
    assert context.once(lambda: context.rank + 7) == 7


@pytest.mark.mpi
def test_a_closed_context_never_acts_as_a_lone_rank(context):
    if context.size == 1:
        pytest.skip("needs several ranks")
    part = context.split(0)
    part.close()
    with pytest.raises(RuntimeError, match=r"(?i)communicator"):
        part.allgather(1)


@pytest.mark.parametrize("shape", [(48, 129, 257), (5,), (0, 3)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_threads_fill_each_part_of_an_array(context, shape, dtype):
    expected = np.random.default_rng(0).integers(256, size=shape).astype(dtype)
    with ThreadPoolExecutor(8) as pool:
        for each in (map, pool.map):
            array = context.filled(shape, dtype, lambda n, out: np.copyto(out, expected[n]), each)
            assert isinstance(array, context.xp.ndarray)
            np.testing.assert_array_equal(context.to_host(array), expected, strict=True)


def test_a_part_that_cannot_be_filled_raises_in_the_caller(context):
    def fill(number, out):
        if number == 3:
            raise hpcsim.InputError("part 3 is cut short")
        out[...] = number

    with ThreadPoolExecutor(4) as pool, pytest.raises(hpcsim.InputError, match="part 3"):
        context.filled((8, 16), np.float32, fill, pool.map)


def test_a_kernels_fault_is_not_lost_while_threads_fill_an_array(context):
    @hpcsim.range_kernel
    def mark(i, out, places):
        out[places[i]] = 1

    filled = []
    with ThreadPoolExecutor(4) as pool, pytest.raises(hpcsim.KernelError, match="outside"):
        mark(3, context.xp.zeros(2), context.xp.arange(3))
        filled.append(context.filled((8, 16), np.float32, lambda n, out: out.fill(n), pool.map))
        context.synchronize()
    assert len(filled) == context.device.asynchronous
