"""Jobs over items: each is done once, bad ones are skipped, and restarts repeat nothing."""

import json
from pathlib import Path

import pytest

import hpcsim
from hpcsim.jobs import signals
from hpcsim.storage.journal import records

JOB = f"{Path(__file__).with_name('squares.py')}:job"


@pytest.fixture
def case(tmp_path, monkeypatch):
    monkeypatch.setattr(signals, "_received", [])
    for n in range(12):
        (tmp_path / f"{n:02}.txt").write_text(str(n))
    (tmp_path / "case.toml").write_text(f'job = "{JOB}"\nfolder = "."\n')
    return tmp_path / "case.toml"


def worked(case):
    return sorted(map(int, (case.parent / "log").read_text().split()))


def test_ranks_do_each_item_once_and_the_last_line_names_a_skipped_one(case, command):
    (case.parent / "05.txt").write_text("bad")
    done = command("run", case, "--output", "out", "--device", "cpu", ranks=2)
    assert done.returncode == 0, done.stderr
    assert "Skipped 1 of 12" in done.stdout.splitlines()[-1]
    assert "05.txt is bad" in done.stderr
    summary = json.loads((case.parent / "out/summary.json").read_text())
    assert summary["skipped"] == {"05.txt": "05.txt is bad"}
    assert worked(case) == summary["results"]["places"] == [n for n in range(12) if n != 5]
    assert (case.parent / "out/deep/er/11.txt").read_text() == "121"


def test_a_restart_after_a_stop_repeats_nothing(case):
    (case.parent / "03.txt").write_text("stop")
    with pytest.raises(hpcsim.Stopped):
        hpcsim.run(case, output=case.parent / "out", quiet=True)
    assert 4 <= len(worked(case)) < 12
    signals._received.clear()
    summary = hpcsim.run(case, output=case.parent / "out", quiet=True, restart=True)
    assert worked(case) == list(range(12))
    assert summary["results"]["sum"] == 506 - 9


@pytest.mark.parametrize("kept", [12, 3])
def test_a_restart_redoes_the_items_whose_sources_changed_and_no_others(case, kept, capsys):
    folder = case.parent
    (folder / "03.txt").write_text("stop")
    with pytest.raises(hpcsim.Stopped):
        hpcsim.run(case, output=folder / "out", quiet=True)
    signals._received.clear()
    for n in range(kept, 12):  # With 3, no more are left than the checkpoint has counted.
        (folder / f"{n:02}.txt").unlink()
    for n, text in enumerate(["0", "7", "20"]):  # Copied, of the same size, and grown.
        (folder / f"{n:02}.txt").write_text(text)
    summary = hpcsim.run(case, output=folder / "out", quiet=True, restart=True)
    assert [worked(case).count(n) for n in range(3)] == [1, 2, 2]
    assert summary["results"]["sum"] == 49 + 400 + sum(n * n for n in range(4, kept))
    assert ("no longer listed" in capsys.readouterr().err) == (kept == 3)


def test_a_journal_of_another_version_is_refused(tmp_path):
    (tmp_path / "items.jsonl").write_text('{"format": 2, "done": "a", "record": 1}')
    with pytest.raises(hpcsim.InputError, match=r"items\.jsonl is of another version"):
        records(tmp_path)


def test_a_restart_after_a_kill_keeps_what_the_journal_has(case, command):
    (case.parent / "11.txt").write_text("kill")
    assert command("run", case, "--output", "out", "--device", "cpu").returncode == 9
    journal = case.parent / "out/items.jsonl"
    kept = journal.read_text().count('"done"')
    journal.write_text(journal.read_text() + '\n{"format": 1, "do')
    (case.parent / "11.txt").write_text("11")
    (case.parent / "log").unlink()
    summary = hpcsim.run(case, output=case.parent / "out", quiet=True, restart=True)
    assert summary["results"]["sum"] == 506
    assert len(worked(case)) == 12 - kept < 12


def test_only_the_runs_own_files_are_replaced(case):
    out = case.parent / "out"
    hpcsim.run(case, output=out, quiet=True)
    (out / "deep/mine").write_text("mine")
    (case.parent / "00.txt").rename(case.parent / "new.txt")
    hpcsim.run(case, output=out, quiet=True, overwrite=True)
    assert (out / "deep/mine").exists()
    assert not (out / "deep/er/00.txt").exists()
    (case.parent / "new.txt").rename(case.parent / "00.txt")
    (out / "deep/er/00.txt").write_text("mine")
    with pytest.raises(hpcsim.InputError, match=r"00\.txt was not written by hpcsim"):
        hpcsim.run(case, output=out, quiet=True, overwrite=True)
    assert (out / "deep/er/01.txt").exists()


def test_a_run_fails_at_another_error_or_if_all_are_skipped(case):
    (case.parent / "02.txt").write_text("two")
    with pytest.raises(hpcsim.Error, match=r"02\.txt: ValueError"):
        hpcsim.run(case, output=case.parent / "a", quiet=True)
    for path in case.parent.glob("*.txt"):
        path.write_text("bad")
    with pytest.raises(hpcsim.Error, match="all 12 were skipped"):
        hpcsim.run(case, output=case.parent / "b", quiet=True)
