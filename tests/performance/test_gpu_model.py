"""The GPU model's times and choices, against limits that follow from the profile alone."""

import importlib
import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import hpcsim
from hpcsim import Schedule
from hpcsim.kernels.pipeline import pipeline_of
from hpcsim.kernels.schedule import Box, Frame, choose_schedule
from hpcsim.kernels.translation import emit
from hpcsim.performance.choice import first_choice, space
from hpcsim.performance.cost import cost
from hpcsim.performance.gpu.timing import queued
from hpcsim.performance.machines import load_profile

H100 = load_profile("h100")
GPU = H100.processor


@pytest.fixture(autouse=True)
def cuda_compiles():
    """Nothing here is run."""


@hpcsim.stencil
def diffuse(new, old):
    around = old[-1, 0, 0] + old[1, 0, 0] + old[0, -1, 0] + old[0, 1, 0] + old[0, 0, -1]
    new[0, 0, 0] = old[0, 0, 0] + 0.1 * (around + old[0, 0, 1] - 6 * old[0, 0, 0])


@hpcsim.range_kernel
def add_up(i, items, total):
    total.add(items[i])


def diffusion(shape, **options):
    """Read on a small grid, and then given this shape."""
    grid = hpcsim.Grid((8, 8, 8), **options)
    new, old = grid.field(), grid.field()
    step = hpcsim.record(lambda: (diffuse(new, old), hpcsim.swap(new, old)))
    step.most_steps(H100.target)
    frame = Frame((0, 0, 0), shape, (shape[1] * shape[2], shape[2]), 0, math.prod(shape))
    workload = step.launches[0].workload(H100.target)
    return replace(workload, frame=frame, box=Box((0, 0, 0), shape), slots=())


def summing(count):
    items, total = hpcsim.default_context().xp.zeros(8, "float32"), hpcsim.Sum()
    (launch,) = hpcsim.record(lambda: add_up(8, items, total)).launches
    box = Box((0, 0, 0), (1, 1, count))
    return replace(launch.workload(H100.target), frame=Frame.line(count), box=box, slots=())


@pytest.mark.parametrize("customers", [1, 2, 5, 40])
def test_queues_take_about_as_long_as_exact_mean_value_analysis_says(customers):
    for waiting, *busy in np.random.default_rng(customers).random((20, 4)):
        demands, lengths = np.array(busy), np.zeros(3)
        for present in range(1, customers + 1):
            stays = demands * (1 + lengths)
            rate = present / (customers * waiting + stays.sum())
            lengths = rate * stays
        found = queued(waiting, *((each, customers) for each in busy))
        assert found == pytest.approx(1 / rate, rel=0.07 if customers > 1 else 1e-6)


def test_dram_moves_nothing_within_l2_and_nearly_everything_far_past_it():
    small, large = (cost(diffusion((n,) * 3), Schedule(4, 4), H100) for n in (96, 768))
    assert small.bytes["DRAM"] == 0 < small.bytes["L2"]
    assert large.bytes["DRAM"] == pytest.approx(8 * 768**3, rel=0.01)
    assert large.limit == "DRAM"
    assert 1 < large.seconds * GPU.dram.copy_bytes_per_s / large.bytes["DRAM"] < 1.15
    assert GPU.power.busy_watts < large.joules / large.seconds <= GPU.power.limit_watts


def test_a_sweep_that_turns_back_finds_what_the_last_one_left():
    turning = summing(GPU.l2.size_bytes // 2)  # Twice L2's bytes.
    saved = [
        2 - cost(each, Schedule(), H100).bytes["DRAM"] / GPU.l2.size_bytes
        for each in (turning, replace(turning, alternates=False))
    ]
    assert 0.4 < saved[0] < 1 and saved[1] == pytest.approx(0)


def test_launches_that_each_fit_l2_drive_each_other_out():
    count = GPU.l2.size_bytes // 12  # A third of its bytes.
    with hpcsim.Context("cpu").as_default():
        arrays, total = [np.zeros(count, "f") for _ in range(5)], hpcsim.Sum()
        same, apart = (
            hpcsim.predict(hpcsim.record(lambda a=a: [add_up(count, e, total) for e in a]), "h100")
            for a in (arrays[:1] * 5, arrays)
        )
    assert same.bytes["DRAM"] == 0
    assert apart.bytes["DRAM"] == pytest.approx(5 * 4 * count)


def test_a_step_that_reads_nothing_it_wrote_is_not_fused():
    grid = hpcsim.Grid((8, 8, 8))
    new, old = grid.field(), grid.field()
    assert hpcsim.record(lambda: diffuse(new, old)).most_steps(H100.target) == 1


def test_large_diffusion_is_fused_by_default_and_passes_the_limit_of_one_step():
    workload = diffusion((512,) * 3, periodic=True)
    fused = first_choice(workload, H100, 16)
    assert fused.steps > 1 == first_choice(workload, H100).steps
    assert cost(workload, fused, H100).seconds < 0.5 * 8 * 512**3 / GPU.dram.copy_bytes_per_s
    source = emit(workload.program, fused, H100.target, moves=workload.moves)
    assert pytest.importorskip("hpcsim.devices.nvrtc").compile_cuda(source, "90")


@pytest.mark.parametrize("seed", range(4))
def test_every_choice_can_run(seed):
    rng = np.random.default_rng(seed)
    for _ in range(8):
        shape, most = tuple(int(2 ** rng.uniform(0, 10)) for _ in range(3)), int(rng.integers(1, 9))
        workload = diffusion(shape, periodic=bool(seed % 2))
        chosen, others = first_choice(workload, H100, most), space(workload, H100, most)
        for each in chosen, others[rng.integers(len(others))], others[-1]:
            fitted = choose_schedule(
                workload.program, H100.target, workload.frame, [workload.box], each
            )
            assert fitted == each and each.steps <= most
            pipeline = pipeline_of(workload.program, each, workload.moves)
            assert not pipeline or pipeline.shared_bytes <= GPU.shared_bytes_per_block
            assert 0 < cost(workload, each, H100).seconds < math.inf


def test_calibrating_does_not_change_the_order_of_a_sum():
    other = H100.scaled("processor.blocks_per_s", 100).scaled("processor.multiprocessors", 0.25)
    for count in 1000, 100_001, 1 << 24:
        assert first_choice(summing(count), other) == first_choice(summing(count), H100)


def test_the_model_agrees_with_recorded_measurements(monkeypatch):
    benchmarks = Path(__file__).parents[2] / "benchmarks"
    monkeypatch.syspath_prepend(benchmarks)
    comparing = importlib.import_module("comparing")
    records, errors = comparing.records_of(benchmarks / "tables/h100.jsonl.gz"), defaultdict(list)
    for case in ("diffusion", "between"), ("laplace_2d", "cached"), ("wave", "cached"):
        workloads = comparing.workloads_of(case, H100.target)
        for record in records[case]:
            for row, error in comparing.errors_of(workloads, record, H100).items():
                errors[row].append(abs(error))
    for row in "time, all schedules", "L2 bytes", "DRAM bytes":
        assert np.mean(errors[row]) < 0.1, row
