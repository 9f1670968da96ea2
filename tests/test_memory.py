"""A process holds no more after many steps or many jobs than after a few."""

import gc
import math
import threading

import psutil
import pytest

import hpcsim
from hpcsim.jobs import keeper, loop, timetable
from hpcsim.parallel.world import is_alone, world

MB = 2**20

# What each may gain. Allocators round, and keep a little of what they are given back.
SLACK = {
    "objects": 300,
    "host_bytes": 16 * MB,
    "threads": 0,
    "files": 0,
    "communicators": 0,
    "gpu_array_bytes": 2**14,
    "gpu_pool_bytes": 16 * MB,
}

SHEET = {
    "job": "cardiac.tissue",
    "geometry": {"size_mm": [8, 8], "spacing_mm": 0.25},
    "tissue": {"cell": "mitchell_schaeffer", "conductivity_S_per_m": 0.05},
    "stimulus": {"S1": {"box_mm": [[0, 0], [1, 8]], "duration_ms": 2, "current_uA_per_cm2": 30}},
    "time": {"end_ms": 10},
    "output": {"probes_mm": {"far": [8, 8]}, "electrodes_mm": {"above": [4, 4, 1]}},
}
BIDOMAIN = {
    "geometry.spacing_mm": 0.5,
    "tissue.cell": "mitchell_schaeffer",
    "tissue.grid_correction": False,
    "time.end_ms": 1,
}
SCAR = {"region.scar": {"box_mm": [[3, 3], [5, 5]], "conducting": False}}

JOBS = [
    ("diffusion", {"points": 24, "end_s": 0.1}),
    (SHEET, {"output.frames": 3}),
    (SHEET, SCAR),
    (SHEET, {"geometry.elements": "tetrahedra"}),
    ("bidomain", BIDOMAIN),
    ({"job": "cardiac.cell", "cell": "mitchell_schaeffer"}, {}),
    ("cryoem-demo", {"count": 40, "box_px": 16, "snr": 0.5, "iterations": 1}),
    ("pagerank", {"rmat": 8}),
    ({"job": "graph.components", "rmat": 8}, {}),
    ("diffusion", {"points": 24, "end_s": 1e4}),  # Its time limit stops it.
]


@pytest.fixture
def cuda_compiles():
    """NVRTC's own memory would be counted. Other tests give it these kernels."""


def highest_communicator():
    """MPI hands out freed handles first, so this rises with the number that are in use."""
    if is_alone():
        return 0
    made = [world().mpi.COMM_SELF.Dup() for _ in range(64)]
    highest = max(each.py2f() % 2**32 for each in made)
    for each in made:
        each.free()
    return highest


def holdings(context):
    context.synchronize()
    for thread in threading.enumerate():  # The energy meter's ends by itself.
        if thread is not threading.current_thread():
            thread.join(0.01)
    gc.collect()
    process = psutil.Process()
    pool = context.xp.get_default_memory_pool() if context.device.asynchronous else None
    return {
        "objects": len(gc.get_objects()),
        "host_bytes": process.memory_info().rss,
        "threads": process.num_threads(),
        "files": process.num_fds(),
        "communicators": highest_communicator(),
        "gpu_array_bytes": pool.used_bytes() if pool else 0,
        "gpu_pool_bytes": pool.total_bytes() if pool else 0,
    }


def assert_flat(before, after):
    gains = {name: after[name] - before[name] for name in SLACK}
    print(gains)
    assert {name: gain for name, gain in gains.items() if gain > SLACK[name]} == {}


@pytest.fixture(params=["alone", pytest.param("on ranks", marks=pytest.mark.mpi)])
def run(context, tmp_path):
    """Run a case in one folder, again and again."""
    folder = context.allgather(tmp_path)[0] / "run"

    def run(case, changes, **options):
        return hpcsim.run(case, changes, output=folder, overwrite=True, quiet=True, **options)

    return run


@pytest.mark.long
@pytest.mark.parametrize(
    ("case", "changes"),
    [
        ("diffusion", {"points": 24, "end_s": 400}),
        (SHEET, {"time": {"end_ms": 150, "step_ms": 0.01}}),
        (SHEET, {"time.end_ms": 600, "stimulus.S1.period_ms": 400} | SCAR),
        ("bidomain", BIDOMAIN | {"time": {"end_ms": 150, "step_ms": 0.01}, "output": {}}),
    ],
    ids=["stencil", "fixed steps", "multi-rate", "bidomain"],
)
def test_ten_thousand_steps_leave_nothing_behind(context, run, monkeypatch, case, changes):
    seen, attend = {}, keeper.Keeper.attend

    def attend_and_measure(self, done, pace, over):
        if over or (not seen and done >= self._steps / 4):
            seen[done] = holdings(context)
        return attend(self, done, pace, over)

    monkeypatch.setattr(keeper.Keeper, "attend", attend_and_measure)
    monkeypatch.setattr(loop, "next_stretch", lambda _: 500)
    # A preview and a checkpoint after each stretch, however fast the machine is.
    monkeypatch.setattr(timetable, "_PREVIEW_SECONDS", 0)
    monkeypatch.setattr(timetable, "_PREVIEW_SHARE", math.inf)
    run(case, changes, checkpoint_every=1e-6)
    first, last = seen
    assert last - first >= 10_000
    assert_flat(seen[first], seen[last])


@pytest.mark.long
def test_a_hundred_jobs_of_all_apps_leave_nothing_behind(context, run):
    def rounds(count):
        for _ in range(count):
            for case, changes in JOBS[:-1]:
                run(case, changes)
            with pytest.raises(hpcsim.Stopped):
                run(*JOBS[-1], time_limit=0.001)
        return holdings(context)

    assert_flat(rounds(3), rounds(10))


@pytest.mark.long
def test_jobs_that_each_compile_a_new_kernel_leave_nothing_behind(monkeypatch, tmp_path):
    """A cell's constants are compiled in. A GPU keeps the code that it has loaded."""
    monkeypatch.setenv("HPCSIM_CACHE_DIR", str(tmp_path / "cache"))
    context, fixed = hpcsim.Context("cpu"), {"time.step_ms": 0.01, "tissue.grid_correction": False}
    case = {key: value for key, value in SHEET.items() if key != "output"}

    def sweep(values):
        for value in values:
            changes = fixed | {"tissue.parameters": {"tau_close": value}}
            hpcsim.run(case, changes, output=tmp_path / str(value), context=context, quiet=True)
        return holdings(context)

    assert_flat(sweep(range(100, 136)), sweep(range(136, 166)))
