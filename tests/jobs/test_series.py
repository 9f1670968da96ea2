"""VTK's own reader finds each frame of a series at its time, and the preview shows the field."""

import os
import threading

import numpy as np
import pytest
from PIL import Image

import hpcsim
from hpcsim.jobs import timetable
from hpcsim.jobs.preview import refresh_preview
from hpcsim.jobs.request import Request
from hpcsim.storage.folder import RunFolder

vtk_to_numpy = pytest.importorskip("vtkmodules.util.numpy_support").vtk_to_numpy
vtkHDFReader = pytest.importorskip("vtkmodules.vtkIOHDF").vtkHDFReader


def frames(path, name):
    """By time."""
    reader = vtkHDFReader()
    reader.SetFileName(str(path))
    reader.UpdateInformation()
    found = {}
    for step in range(reader.GetNumberOfSteps()):
        reader.SetStep(step)
        reader.Update()
        values = vtk_to_numpy(reader.GetOutput().GetPointData().GetArray(name))
        found[reader.GetTimeValue()] = values.copy()
    assert len(found) == reader.GetNumberOfSteps()
    return found


@pytest.mark.mpi
def test_frames_are_whole_and_not_repeated_after_a_restart(context, carrier):
    def check(last):
        found = frames(carrier.folders / "a/series.vtkhdf", "dose")
        assert list(found) == [0.25 * step for step in range(0, last + 1, 3)]
        # The second component counts the steps.
        assert all((values[:, 1] == 4 * time).all() for time, values in found.items())
        context.synchronize()

    for step in (1, 7, 9):
        carrier("a", stop_at=step, restart=True)
        check(step)
    carrier("a", {"steps": 30}, restart=True, ranks=1)
    check(30)


@pytest.mark.mpi
def test_frames_and_samples_of_an_index_layout_survive_restarts_on_other_ranks(context, carrier):
    expected = [np.sin(np.arange(101))]
    for _ in range(30):
        expected.append(0.75 * expected[-1] + 0.25 * np.roll(expected[-1], -1))
    expected = np.array(expected)

    def check(last):
        found = frames(carrier.folders / "a/series.vtkhdf", "u")
        assert list(found) == list(range(0, last + 1, 3))
        assert np.allclose(list(found.values()), expected[: last + 1 : 3], atol=1e-6)
        context.synchronize()

    for step, ranks in ((1, None), (7, 1), (9, None)):
        carrier("a", job="carrier.py:ring", stop_at=step, restart=True, ranks=ranks)
        check(step)
    summary = carrier("a", {"steps": 30}, job="carrier.py:ring", restart=True, ranks=2)
    check(30)
    if context.rank == 0:
        assert np.allclose(summary["results"]["probe"], expected.T[[100, 3, 57, 3]], atol=1e-6)
        assert summary["updates_per_second"] == 101 * 30 / summary["seconds"]["solve"]


@pytest.mark.mpi
def test_frames_of_a_masked_grid_survive_a_restart_on_other_ranks(context, carrier):
    carrier("a", job="carrier.py:masked", stop_at=7, ranks=2)
    carrier("a", {"steps": 30}, job="carrier.py:masked", restart=True)
    first = np.full(60, np.nan)
    first[np.arange(60) % 7 > 0] = np.arange(51)
    found = frames(carrier.folders / "a/u", "u")
    assert list(found) == list(range(0, 31, 3))
    assert all(np.array_equal(u, first + time, equal_nan=True) for time, u in found.items())


@pytest.mark.mpi
@pytest.mark.parametrize("steps", [20, 30])
@pytest.mark.parametrize("step", [1, 7])
def test_frames_from_after_the_checkpoint_are_not_repeated(context, carrier, step, steps):
    folder = carrier.folders / "a"
    carrier("a", stop_at=step)
    earlier = context.once((folder / "checkpoint.h5").read_bytes)
    carrier("a", stop_at=16, restart=True)
    context.once((folder / "checkpoint.h5").write_bytes, earlier)
    carrier("a", {"steps": steps}, stop_at=step + 1, restart=True)
    assert len(frames(folder / "series.vtkhdf", "dose")) == max(2, step // 3 + 1)
    context.synchronize()
    carrier("a", {"steps": steps}, restart=True)
    carrier("whole", {"steps": steps})
    whole = carrier.folders / "whole"
    assert (folder / "series.vtkhdf").read_bytes() == (whole / "series.vtkhdf").read_bytes()


@pytest.mark.mpi
def test_the_frames_of_diffusion_decay_as_theory_says(context, mpi_tmp_path):
    hpcsim.run("diffusion", {"points": 15, "write_every_s": 0.4}, output=mpi_tmp_path, quiet=True)
    found = frames(mpi_tmp_path / "series.vtkhdf", "temperature")
    assert list(found) == pytest.approx(0.4 * np.arange(6), rel=0.01)
    line = np.sin(np.pi * np.arange(1, 16) / 16)
    for time, values in found.items():
        exact = np.einsum("i,j,k", line, line, line) * np.exp(-3 * np.pi**2 * 1.1e-2 * time)
        np.testing.assert_allclose(values, exact.ravel(), rtol=0.01)


@pytest.mark.parametrize("size_mm", [[2], [2, 0.6], [2, 0.6, 0.4]], ids=["cable", "sheet", "box"])
def test_the_potential_in_the_frames_is_that_at_the_probe(context, cable, tmp_path, size_mm):
    origin = [0] * len(size_mm)
    changes = {
        "geometry.size_mm": size_mm,
        "stimulus.end.box_mm": [origin, [1] * len(size_mm)],
        "output": {"potential_every_ms": 0.5, "probes_mm": {"far": [2, *origin[1:]]}},
    }
    hpcsim.run(cable, changes, output=tmp_path)
    found = frames(tmp_path / "potential.vtkhdf", "V_mV")
    times, trace = np.loadtxt(tmp_path / "traces.csv", "f4", delimiter=",", skiprows=1)[::5].T
    assert list(found) == pytest.approx(times)
    assert [values[10] for values in found.values()] == trace.tolist()
    assert trace.max() > 0


def test_the_solve_goes_on_while_frames_wait_for_the_disk(carrier, monkeypatch):
    ended, pwrite, seen = threading.Event(), os.pwrite, []

    def pause(seconds):
        seen.append(frames(carrier.folders / "a/series.vtkhdf", "dose"))
        if len(seen) == 20:
            ended.set()

    def slow(*arguments):
        assert len(seen) <= 3 or ended.wait(60)
        return pwrite(*arguments)

    monkeypatch.setattr(os, "pwrite", slow)
    monkeypatch.setattr("time.sleep", pause)
    carrier("a")
    assert [list(each) for each in seen] == [[0]] * 3 + [[0, 0.75]] * 17
    assert len(frames(carrier.folders / "a/series.vtkhdf", "dose")) == 7


@pytest.mark.mpi
def test_a_frame_that_cannot_be_written_fails_the_run(context, carrier, monkeypatch):
    def full(*arguments):
        raise OSError(28, "full")

    carrier("a", stop_at=7)
    monkeypatch.setattr(os, "pwrite", full)
    with pytest.raises(hpcsim.Error, match=r"series\.vtkhdf could not be written: No space"):
        carrier("a", restart=True)
    monkeypatch.undo()
    assert list(frames(carrier.folders / "a/series.vtkhdf", "dose")) == [0, 0.75, 1.5]


def test_the_frames_before_a_nan_can_be_seen(context, toy, tmp_path):
    with pytest.raises(hpcsim.NotFiniteError, match="step 9"):
        hpcsim.run(toy, {"steps": 20, "seeds": [[0, 0, 0, 9]], "filmed": True}, output=tmp_path)
    found = frames(tmp_path / "film.vtkhdf", "u")
    assert [values[0, 0] for values in found.values()] == [2.0**n for n in range(119, 128)]


def test_a_series_too_large_for_the_disk_is_refused_at_once(context, tmp_path):
    changes = {"points": 200, "end_s": 1e6, "write_every_s": 1e-9}
    with pytest.raises(hpcsim.InputError, match=r"series\.vtkhdf needs .* write fewer"):
        hpcsim.run("diffusion", changes, output=tmp_path / "a")
    assert not list(tmp_path.iterdir())


@pytest.mark.mpi
@pytest.mark.parametrize("axes", ["xy", "yx", "xyz", "zyx", "yzx"])
def test_the_preview_has_x_across_and_y_up(context, tmp_path, axes):
    def corner(*places):
        at = dict(zip(axes, places))
        return 1.0 * (at["x"] >= 8) * (at["y"] >= 4) * (at.get("z", 2) == 2)

    grid = hpcsim.Grid([{"x": 16, "y": 8, "z": 5}[axis] for axis in axes], axes=axes)
    simulation = hpcsim.Simulation({"θ": grid.field(corner)}, hpcsim.Counter(), None, None)
    folder = None if context.rank else RunFolder(tmp_path, [], False)
    if folder:
        folder.begin({})
    refresh_preview(simulation, 1, folder)
    if folder:
        folder.close()
        picture = Image.open(tmp_path / "preview.png").convert("L")
        light = [[picture.getpixel((x, y)) > 128 for x in (200, 560)] for y in (110, 290)]
        assert light == [[False, True], [False, False]]


def test_only_a_run_that_lasts_has_a_preview(context, cable, tmp_path, monkeypatch):
    monkeypatch.setattr(timetable, "_PREVIEW_SECONDS", 1e9)
    assert "preview.png" not in hpcsim.run(cable, output=tmp_path / "short")["files"]
    monkeypatch.setattr(timetable, "_PREVIEW_SECONDS", 0)
    assert "preview.png" in hpcsim.run(cable, output=tmp_path / "long")["files"]
    Image.open(tmp_path / "long/preview.png").verify()


@pytest.mark.parametrize(("cost", "limit"), [(0.5, 7200), (100, 86400)])
def test_checkpoints_are_regular_cheap_and_done_by_the_limit(monkeypatch, cost, limit):
    now, starts, pace = 0.0, [], 0.01
    monkeypatch.setattr(timetable.time, "perf_counter", lambda: now)
    table = timetable.Timetable(Request(0, time_limit=limit), nbytes=1000)
    while not (due := table.due(pace, stepped=True)).stop:
        if due.checkpoint:
            starts.append(now)
            now += cost
            table.checkpointed(cost)
        else:
            now += pace * int(min(max(due.steps, 1), 500))
    assert limit - 3 * cost - 1 < now + cost <= limit
    assert starts[0] == pytest.approx(600, abs=1)
    assert np.diff(starts) == pytest.approx(max(600, cost / 0.03) + cost, abs=1)
