"""An iterative job gives one result on any ranks, across restarts and in little memory."""

import functools
import json
import tracemalloc

import numpy as np
import pytest
from hpcsim_cryoem.formats.mrc import read_map, read_stack
from hpcsim_cryoem.imaging import images
from hpcsim_cryoem.jobs import iterations
from hpcsim_cryoem.refinement import run as run_module
from hpcsim_cryoem.refinement.outcome import results_of
from hpcsim_cryoem.refinement.run import Run

import hpcsim

JOBS = ["class2d", "class3d", "refine", "abinitio"]
BATCH_ROWS = 20

# Runs the cases, or goes on with them. A signal comes to the last rank in the third iteration,
# except in a folder whose name ends in _whole. In one that ends in _full, the disk is.
SCRIPT = f"""
import json, os, signal, sys
import hpcsim
from hpcsim.jobs import signals
from hpcsim_cryoem.imaging import images
from hpcsim_cryoem.refinement import files
from hpcsim_cryoem.refinement.run import Run

signals.listen()
device, cases, *name = sys.argv[1:]
images.MOST_ROWS, context, note = {BATCH_ROWS}, hpcsim.Context(device), Run.note

def interrupted(run, iteration, *rest):
    if name and "_whole" not in output and iteration == 3 and context.rank == context.size - 1:
        os.kill(os.getpid(), signal.Signals[name[0]])
    return note(run, iteration, *rest)

def write_star(*arguments, write=files.write_star):
    if "_full" in output:
        raise OSError(28, "No space left on device")
    write(*arguments)

Run.note, files.write_star = interrupted, write_star
for output, case in json.loads(cases).items():
    try:
        hpcsim.run(case, output=output, restart=True, context=context, quiet=True)
    except hpcsim.Stopped:
        signals._received.clear()
    except Exception as error:
        assert "_full" in output and "No space" in str(error), error
        print("The disk is full.")
"""


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(images, "MOST_ROWS", BATCH_ROWS)


@pytest.fixture(scope="module")
def shared(new_study):
    study = new_study()
    grids = [{"rlnImageSize": n, "rlnImagePixelSize": pixel} for n, pixel in ((24, 5), (27, 4.5))]
    study.write(groups=grids, count=60, rlnMicrographName=[f"{n % 5}.mrc" for n in range(120)])
    return study, functools.cache(lambda job, device: study.run(job, f"{job}_{device}"))


@pytest.fixture
def study(shared):
    return shared[0]


@pytest.fixture
def unbroken(shared, context, device):
    """A job's outcome on one rank."""
    return lambda job: shared[1](job, device)


@pytest.fixture
def launch(python, study, device):
    def run(outputs, ranks, *signal, **options):
        cases = json.dumps({name: study.case(name.partition("_")[0]) for name in outputs})
        return python("-c", SCRIPT, device, cases, *signal, ranks=ranks, **options)

    return run


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


@pytest.mark.parametrize(("ranks", "full"), [(2, ["class2d_full", "refine_full"]), (3, [])])
def test_more_ranks_agree_with_one_and_all_learn_of_a_full_disk(
    launch, study, unbroken, tmp_path, ranks, full
):
    done = launch([*JOBS, *full], ranks)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("The disk is full.") == ranks * len(full)
    for job in JOBS:
        assert summary(tmp_path / job)["ranks"] == ranks
        study.outcome(tmp_path / job).assert_like(unbroken(job))
    for results in (summary(tmp_path / job)["results"] for job in JOBS[:3]):
        assert 0 < max(results["history"]["sent_bytes"]) < 0.55 * results["plain_reduction_bytes"]
        assert 0 < results["sent_bytes_an_iteration"] < 0.55 * results["plain_reduction_bytes"]
    for name in ("class3d/run_it001_class002.mrc", "refine/run_it001_half2_class001.mrc"):
        job, file = name.split("/")
        found, alone = (
            read_map(path).values for path in (tmp_path / name, unbroken(job).folder / file)
        )
        assert np.linalg.norm(found - alone) < 1e-3 * np.linalg.norm(alone)


@pytest.mark.long
def test_runs_stopped_by_a_signal_on_2_ranks_end_on_3_as_if_unbroken(
    launch, study, unbroken, tmp_path
):
    done = launch(JOBS, 2, "SIGTERM")
    assert done.returncode == 0, done.stderr
    stops = [summary(tmp_path / job) for job in JOBS]
    assert {(each["status"], each["step"]) for each in stops} == {("stopped", 3)}
    done = launch(JOBS, 3)
    assert done.returncode == 0, done.stderr
    for job in JOBS:
        study.outcome(tmp_path / job).assert_like(unbroken(job))


@pytest.mark.parametrize("device", ["cpu"])
@pytest.mark.long
def test_on_one_thread_a_restart_gives_the_same_bits(launch, study, tmp_path):
    one = {"env": {"OMP_NUM_THREADS": "1"}}
    assert (
        launch([*JOBS, *(f"{job}_whole" for job in JOBS)], None, "SIGTERM", **one).returncode == 0
    )
    assert {summary(tmp_path / job)["step"] for job in JOBS} == {3}
    assert launch(JOBS, None, **one).returncode == 0
    for job in JOBS:
        found, whole = (study.outcome(tmp_path / name) for name in (job, f"{job}_whole"))
        np.testing.assert_array_equal(found.maps, whole.maps)
        assert found.path("data.star").read_bytes() == whole.path("data.star").read_bytes()


@pytest.mark.parametrize("job", ["class3d", "refine"])
@pytest.mark.long
def test_a_killed_run_goes_on_from_its_last_iteration(launch, study, unbroken, tmp_path, job):
    assert launch([job], None, "SIGKILL").returncode == -9
    assert summary(tmp_path / job)["step"] in (1, 2)
    found, whole = study.run(job, tmp_path / job, {"restart": True}), unbroken(job)
    found.assert_like(whole)
    assert {p.name for p in found.folder.iterdir()} == {p.name for p in whole.folder.iterdir()}


@pytest.mark.parametrize("job", JOBS)
def test_neither_a_time_limit_nor_the_cache_nor_a_scratch_disk_changes_the_result(
    study, unbroken, tmp_path, job
):
    out, few = tmp_path / "out", 4 if job == "abinitio" else 2
    with pytest.raises(hpcsim.Stopped, match="time limit"):
        study.run(job, out, {"time_limit": 1e-3}, iterations=few)
    keys = {"memory_GB": 1e-4, "scratch_dir": str(tmp_path / "disk")}
    study.run(job, out, {"restart": True}, **keys).assert_like(unbroken(job))
    assert not list(tmp_path.glob("disk/*"))


@pytest.mark.parametrize("job", ["class2d", "class3d", "refine"])
@pytest.mark.long
def test_the_size_of_temporary_arrays_changes_nothing(
    study, unbroken, context, monkeypatch, tmp_path, job
):
    whole = unbroken(job)
    monkeypatch.setattr(context, "working_bytes", 200_000)
    study.run(job, tmp_path).assert_like(whole)


def test_the_mean_of_the_bytes_sent_leaves_out_iterations_on_one_rank(
    study, context, monkeypatch, tmp_path
):
    def after_a_restart_on_two_ranks(run):
        run.model.course("sent_bytes")[1] = 1000
        with monkeypatch.context() as patch:
            patch.setattr(run.context, "size", 2)
            return results_of(run)

    monkeypatch.setattr(iterations, "results_of", after_a_restart_on_two_ranks)
    outcome = study.run("class2d", tmp_path, iterations=2, skip_align=True)
    assert outcome.results["sent_bytes_an_iteration"] == 1000


def test_abinitio_writes_its_map_and_relions_files(unbroken):
    outcome = unbroken("abinitio")
    found = read_map(outcome.folder / "initial_model.mrc")
    assert (found.values.shape, found.pixel_A) == ((24, 24, 24), 5)
    assert found.values.std() > 0
    assert len(outcome.rows) == 120
    assert "<img" in (outcome.folder / "report.html").read_text("utf-8")


@pytest.mark.long
def test_a_step_of_abinitio_sums_and_classifies_only_its_own_particles(
    study, context, monkeypatch, tmp_path
):
    study.write("many", count=1500)
    passes, learn = [], Run.learn

    def spy(run, totals, *rest, **options):
        passes.append(totals)
        return learn(run, totals, *rest, **options)

    monkeypatch.setattr(Run, "learn", spy)
    outcome = study.run("abinitio", tmp_path, particles="many.star", iterations=2)
    assert all(len(each.particles) == len(each.rows) <= 1100 for each in passes)
    drawn = np.union1d(*(each.rows for each in passes))
    assert len(drawn) < 1500
    np.testing.assert_array_equal(np.flatnonzero(outcome.classes), drawn)


@pytest.mark.long
def test_a_set_larger_than_memory_GB_is_never_held_whole(write_set, tmp_path, monkeypatch):
    star, _ = write_set("a", [{"rlnImageSize": 64, "rlnImagePixelSize": 3.0}], 1500)
    stack_bytes, context = (tmp_path / "a0.mrcs").stat().st_size, hpcsim.Context("cpu")
    # Each lane holds a few batches, whatever the size of the set.
    monkeypatch.setattr(context.device, "most_lanes", 1)
    case = {"job": "cryoem.class2d", "particles": str(star), "project": str(tmp_path)}
    case |= {"classes": 2, "iterations": 1, "skip_align": True, "particle_diameter_A": 150}

    def peak(name, **keys):
        tracemalloc.start()
        try:
            hpcsim.run(case | keys, output=tmp_path / name, context=context, quiet=True)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # The first run also imports and compiles.
    hpcsim.run(case, output=tmp_path / "first", context=context, quiet=True)
    whole, capped = peak("whole"), peak("capped", memory_GB=0.1 * stack_bytes / 1e9)
    assert whole > stack_bytes
    assert capped < stack_bytes / 2
    found = [
        read_stack(tmp_path / f"{name}/run_it001_classes.mrcs") for name in ("whole", "capped")
    ]
    np.testing.assert_allclose(*found, atol=1e-3 * found[0].max())


@pytest.mark.parametrize(
    "keys",
    [
        {"max_significant": 100_000, "oversampling": 2},
        {"offset_range_px": 12, "offset_step_px": 0.32, "max_significant": 1, "healpix_order": 0},
        {"healpix_order": 4, "offset_range_px": 0},
    ],
    ids=["many kept", "many shifts", "many poses"],
)
@pytest.mark.long
def test_a_wide_search_takes_the_memory_that_was_set_aside(study, tmp_path, monkeypatch, keys):
    study.write("faint", count=25, noise=1000)
    context, aside = hpcsim.Context("cpu"), []
    monkeypatch.setattr(context.device, "most_lanes", 1)
    monkeypatch.setattr(context, "working_bytes", 1 << 20)
    monkeypatch.setattr(run_module, "_LEAST_SLICE_BYTES", 0)

    def spy(*arguments, lane_bytes, reserved_bytes, **options):
        aside.append(lane_bytes + reserved_bytes)
        return images.Images(*arguments, **options)

    monkeypatch.setattr(run_module, "Images", spy)
    case = study.case("class3d", "faint.star", iterations=1)
    # The first run also imports and compiles.
    hpcsim.run(case, output=tmp_path / "first", context=context, quiet=True)
    tracemalloc.start()
    try:
        hpcsim.run(case | keys, output=tmp_path / "wide", context=context, quiet=True)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # Reports and files take a little besides.
    assert peak < aside[1] + 10e6
