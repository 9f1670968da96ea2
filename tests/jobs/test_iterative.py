"""Jobs with no grid: iterations with their checkpoints, single steps, resources and inputs."""

import json
import os
import time
from pathlib import Path

import numpy as np
import pytest

import hpcsim
from hpcsim.jobs import signals

ROUNDS = Path(__file__).parent / "rounds.py"
ROOTS, COPY = {"job": f"{ROUNDS}:roots"}, {"job": f"{ROUNDS}:copy"}


def heron(iterations):
    roots = np.ones(6)
    for _ in range(iterations):
        roots = (roots + np.arange(1, 7) / roots) / 2
    return roots.tolist()


def summary_in(folder):
    return json.loads((folder / "summary.json").read_text())


@pytest.fixture
def run(context, tmp_path, monkeypatch):
    """Run a job in the folder `out`. Upper-case options say at which iteration it misbehaves."""

    def run(changes=None, case=ROOTS, **options):
        with monkeypatch.context() as patch:
            patch.setattr(signals, "_received", [])
            for name in [name for name in options if name.isupper()]:
                patch.setenv(name, str(options.pop(name)))
            return hpcsim.run(case, changes, output=tmp_path / "out", **options)

    return run


def test_a_run_that_converges_reports_the_iterations_that_it_took(run, tmp_path, capsys):
    summary = run({"iterations": 50, "tolerance": 0.01})
    assert (summary["step"], summary["steps"]) == (4, 50)
    assert summary["results"]["roots"] == heron(4)
    assert "updates_per_second" not in summary
    assert sorted(os.listdir(tmp_path / "out"))[:-1] == [f"run_it00{n}.csv" for n in (1, 2, 3, 4)]
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].endswith("6 roots, at most 50 iterations")
    assert lines[2].startswith("iteration 1 (") and lines[2].endswith("s): moved by 2.5")
    assert "updates" not in lines[-1]


@pytest.mark.parametrize(("failing", "stored"), [(2, 1), (5, 4), ("results", 5)])
def test_a_failure_loses_no_finished_iteration(run, tmp_path, failing, stored):
    with pytest.raises(hpcsim.Error, match="asked to fail"):
        run(FAIL_AT=failing)
    assert summary_in(tmp_path / "out")["step"] == stored
    assert run(restart=True)["results"] == {"roots": heron(5), "ran": 5 - stored}


@pytest.mark.parametrize(
    ("mishap", "stored"), [({"LATER": "fails at 3"}, 2), ({"LATER": "", "STOP_AT": 3}, 3)]
)
def test_files_written_during_the_next_iteration_are_those_of_their_own(
    run, tmp_path, mishap, stored
):
    with pytest.raises(hpcsim.Error, match=r"asked to fail|at step 3"):
        run(**mishap)
    assert summary_in(tmp_path / "out")["step"] == stored
    assert run(restart=True, LATER="")["results"] == {"roots": heron(5), "ran": 5 - stored}
    for number in range(1, 6):
        found = np.loadtxt(tmp_path / f"out/run_it00{number}.csv", skiprows=1)
        assert found.tolist() == heron(number)


def test_a_converged_run_takes_no_further_iteration_after_a_restart(run):
    with pytest.raises(hpcsim.Error, match="asked to fail"):
        run({"tolerance": 0.01}, FAIL_AT="results")
    assert run({"tolerance": 0.01}, restart=True)["results"] == {"roots": heron(4), "ran": 0}


def test_a_time_between_checkpoints_replaces_the_one_after_each_iteration(run, tmp_path):
    with pytest.raises(hpcsim.Error, match="asked to fail"):
        run(FAIL_AT=4, checkpoint_every=3600)
    assert not (tmp_path / "out/checkpoint.h5").exists()


def test_a_restart_may_raise_the_iterations_and_move_the_scratch_folder(run, tmp_path):
    with pytest.raises(hpcsim.Stopped, match="at step 2 of 3"):
        run({"iterations": 3, "scratch": tmp_path}, STOP_AT=2)
    for changes, key in ({"iterations": 2}, "iterations"), ({"iterations": 3, "count": 7}, "count"):
        with pytest.raises(hpcsim.InputError, match=f"another case: {key}"):
            run(changes, restart=True)
    assert run({"iterations": 4}, restart=True)["results"] == {"roots": heron(4), "ran": 2}
    assert run({"iterations": 4, "scratch": tmp_path}, restart=True)["results"]["ran"] == 2


def test_the_time_limit_stops_before_an_iteration_that_would_not_fit(run, tmp_path, monkeypatch):
    now, write = [0.0], hpcsim.Output.write_table

    def slowly(*arguments):
        now[0] += 100
        write(*arguments)

    monkeypatch.setattr(time, "perf_counter", lambda: now.__setitem__(0, now[0] + 1e-6) or now[0])
    monkeypatch.setattr(hpcsim.Output, "write_table", slowly)
    with pytest.raises(hpcsim.Stopped, match="time limit at step 2 of 5"):
        run(time_limit=290)


@pytest.mark.mpi
def test_a_run_goes_on_on_other_ranks(carrier, context):
    options = {"job": "rounds.py:roots"}
    carrier("out", stop_at=2, **options)
    carrier("out", stop_at=3, ranks=1, restart=True, **options)
    assert carrier("out", restart=True, **options)["results"] == {"roots": heron(5), "ran": 2}


def test_state_that_is_not_changed_in_place_is_an_error_and_not_a_stale_checkpoint(run):
    with pytest.raises(hpcsim.Error, match="change roots in place"):
        run(REBIND_AT=2)


@pytest.mark.parametrize("ending", [{"FAIL_AT": 0}, {"FAIL_AT": 2}, {"STOP_AT": 2}, {}])
def test_resources_are_released_however_the_run_ends(run, tmp_path, ending):
    try:
        run({"scratch": tmp_path}, **ending)
    except hpcsim.Error:
        assert ending
    assert (tmp_path / "released-0").exists()
    assert not (tmp_path / "staged-0").exists()


def test_a_job_of_one_step_runs_once(run, tmp_path):
    (tmp_path / "a").write_text("abc")
    summary = run({"source": tmp_path / "a"}, COPY)
    assert (summary["step"], summary["results"]) == (1, {"letters": 3})
    assert run({"source": tmp_path / "a"}, COPY, restart=True) == summary
    assert sorted(os.listdir(tmp_path / "out")) == ["copy.txt", "summary.json"]


@pytest.mark.parametrize("by", ["its path", "a link", "a list"])
def test_overwrite_never_removes_an_input(run, tmp_path, by):
    source, copy, link = tmp_path / "a", tmp_path / "out/copy.txt", tmp_path / "link"
    source.write_text("abc")
    link.symlink_to(copy)
    run({"source": source}, COPY)
    changes = {"source": {"its path": copy, "a link": link, "a list": source}[by], "name": "b"}
    with pytest.raises(hpcsim.InputError, match=r"copy\.txt is an input of this run"):
        run(changes | {"listed": str(copy) * (by == "a list")}, COPY, overwrite=True)
    assert copy.read_text() == "abc"


def test_an_output_never_takes_the_name_of_an_input(run, tmp_path):
    (tmp_path / "out").mkdir()
    (source := tmp_path / "out/a").write_text("abc")
    with pytest.raises(hpcsim.InputError, match="a is an input of this run"):
        run({"source": source, "name": "a"}, COPY, overwrite=True)
    assert run({"source": source}, COPY)["results"] == {"letters": 3}
    assert source.read_text() == "abc"


def test_anothers_file_that_an_iteration_may_write_is_refused_before_the_run(run, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/a[1]_it025.csv").write_text("mine")
    with pytest.raises(hpcsim.InputError, match=r"_it025\.csv was not written by hpcsim"):
        run({"prefix": "a[1]"})
    assert run({"prefix": "a1"})["status"] == "finished"
