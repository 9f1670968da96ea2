"""A run replaces nothing but what an earlier run recorded writing."""

import errno
import fcntl
import json
import os
from contextlib import closing

import pytest

from hpcsim import InputError
from hpcsim.storage.folder import RunFolder

OPENING = {"job": "a.b", "status": "running", "ranks": 1, "precision": "single", "settings": {}}


def run(path, *names, overwrite=False, meanwhile=lambda: None):
    with closing(RunFolder(path, names, overwrite)) as folder:
        folder.begin(OPENING)
        meanwhile()
        for name in names:
            folder.claim(name)
            (path / name).write_text("result")
        folder.update(status="finished")


def test_overwrite_removes_only_what_was_recorded(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    run(tmp_path, "old.csv", "both.csv")
    (tmp_path / ".old.csv.draft").write_text("left by a kill")
    with pytest.raises(InputError, match=r"already holds a run \(finished\)"):
        run(tmp_path, "both.csv")
    run(tmp_path, "both.csv", overwrite=True)
    assert sorted(os.listdir(tmp_path)) == ["both.csv", "notes.txt", "summary.json"]


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_users_file_is_never_replaced(tmp_path, overwrite):
    (tmp_path / "a.csv").write_text("mine")
    with pytest.raises(InputError, match=r"a\.csv was not written by hpcsim"):
        run(tmp_path, "a.csv", overwrite=overwrite)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.csv": "mine"}


def test_a_file_that_comes_during_the_run_is_kept_beside_the_result(tmp_path, capsys):
    run(tmp_path, "a.csv", meanwhile=lambda: (tmp_path / "a.csv").write_text("mine"))
    assert "a.kept1.csv" in capsys.readouterr().err
    assert (tmp_path / "a.csv").read_text() == "result"
    run(tmp_path, "a.csv", overwrite=True)
    assert (tmp_path / "a.kept1.csv").read_text() == "mine"


@pytest.mark.parametrize("make", [os.mkdir, lambda path: path.symlink_to("elsewhere")])
def test_a_link_or_folder_in_a_results_place_is_the_users(tmp_path, make):
    run(tmp_path, "a.csv")
    (tmp_path / "a.csv").unlink()
    make(tmp_path / "a.csv")
    with pytest.raises(InputError, match="was not written by hpcsim"):
        run(tmp_path, "a.csv", overwrite=True)


@pytest.mark.parametrize(
    "content",
    [
        "not JSON",
        [],
        {"status": "ok", "files": ["data.csv"]},
        {**OPENING, "format": 2, "files": ["data.csv"]},
        {**OPENING, "format": 1, "files": ["raw/data.csv"]},
    ],
)
def test_another_programs_summary_is_no_leave_to_remove_files(tmp_path, content):
    (tmp_path / "summary.json").write_text(json.dumps(content))
    (tmp_path / "data.csv").write_text("mine")
    with pytest.raises(InputError, match="is not a summary that this hpcsim can read"):
        run(tmp_path, overwrite=True)
    assert sorted(os.listdir(tmp_path)) == ["data.csv", "summary.json"]


def test_a_live_run_keeps_its_folder_however_often_others_try(tmp_path):
    with closing(RunFolder(tmp_path, [], False)):
        for _ in range(2):
            with pytest.raises(InputError, match="a run is going on"):
                run(tmp_path, overwrite=True)
    run(tmp_path)


def test_a_lock_taken_as_another_run_ends_still_holds(tmp_path, monkeypatch):
    ending = RunFolder(tmp_path, [], False)

    def late(*arguments):
        monkeypatch.undo()
        ending.close()
        fcntl.flock(*arguments)

    monkeypatch.setattr(fcntl, "flock", late)
    with closing(RunFolder(tmp_path, [], False)), pytest.raises(InputError, match="going on"):
        run(tmp_path)


def test_a_file_system_without_locks_still_takes_runs(tmp_path, monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOSYS, "no locks")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    run(tmp_path, "a.csv")
    with pytest.raises(InputError, match="already holds a run"):
        run(tmp_path, "a.csv")


def test_a_folder_that_cannot_be_made_leaves_nothing(tmp_path):
    with pytest.raises(InputError, match="cannot be the output folder"):
        run(tmp_path / "new" / ("x" * 300))
    assert not os.listdir(tmp_path)
