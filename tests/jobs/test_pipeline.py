"""A pipeline runs its stages in turn, and a restart reruns exactly what is out of date."""

import json
import random
import shutil
import time
from pathlib import Path

import pytest

import hpcsim
from hpcsim.jobs import signals
from hpcsim.storage import folder as folders

JOBS = Path(__file__).parent / "rounds.py"
COPY, ROOTS = f"{JOBS}:copy", f"{JOBS}:roots"

CASE = f"""
job = "pipeline"

[stage.roots]
job = '{ROOTS}'
iterations = 4

[stage.table]
job = '{COPY}'
source = "@roots/run_it002.csv"

[stage.letter]
job = '{COPY}'
source = "letter.txt"

[stage.both]
job = '{COPY}'
source = "@table/copy.txt"
listed = "@letter/copy.txt"
"""
STAGES = ["roots", "table", "letter", "both"]


@pytest.fixture
def case(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signals, "_received", [])
    Path("letter.txt").write_text("Dear reader")
    Path("case.toml").write_text(CASE)
    return "case.toml"


def run(case, changes=None, **options):
    return hpcsim.run(case, changes, **{"output": "out", "quiet": True} | options)


def snapshot(folder="out"):
    return {str(p): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()}


def rerun(case, changes=None, stages=STAGES, **options):
    """The stages that a restart runs."""
    before = snapshot()
    run(case, changes, restart=True, **options)
    paths = {name: f"out/{name}/summary.json" for name in stages}
    return [name for name, path in paths.items() if before.get(path) != Path(path).read_bytes()]


def test_each_stage_gets_the_outputs_that_it_names(case):
    summary = run(case)
    table = Path("out/roots/run_it002.csv").read_text()
    assert Path("out/both/copy.txt").read_text() == table + "Dear reader"
    assert summary == json.loads(Path("out/summary.json").read_text())
    assert (summary["job"], summary["status"]) == ("pipeline", "finished")
    assert list(summary["results"]) == STAGES
    assert summary["results"]["both"] == {"letters": len(table) + 11}


def test_a_finished_pipeline_is_refused_or_left_as_it_is(case):
    first, before = run(case), snapshot()
    with pytest.raises(hpcsim.InputError, match="already holds a run"):
        run(case)
    assert run(case, restart=True) == first
    assert snapshot() == before


def test_a_change_reruns_only_what_depends_on_it_and_loses_nothing(case):
    run(case)
    old = Path("out/both/copy.txt").read_text()
    Path("out/both/mine.txt").write_text("notes")
    assert rerun(case, {"stage.roots.count": 3}) == ["roots", "table", "both"]
    assert len(Path("out/both/copy.txt").read_text()) < len(old)
    assert Path("out/replaced/both.1/copy.txt").read_text() == old
    assert folders.read_summary(Path("out/replaced/both.1"))["status"] == "finished"
    assert Path("out/both/mine.txt").read_text() == "notes"
    Path("letter.txt").write_text("Dear writer")
    assert rerun(case, {"stage.roots.count": 3}) == ["letter", "both"]
    assert Path("out/both/copy.txt").read_text().endswith("writer")
    assert Path("out/replaced/both.2/copy.txt").read_text().endswith("reader")


def test_a_stage_reruns_after_another_even_if_the_named_file_is_the_same(case):
    run(case)
    assert rerun(case, {"stage.roots.iterations": 5}) == ["roots", "table", "both"]


def test_an_output_that_was_edited_is_taken_up_and_one_that_was_archived_is_not_missed(case):
    run(case)
    Path("out/table/copy.txt").write_text("edited ")
    assert rerun(case) == ["both"]
    assert Path("out/both/copy.txt").read_text() == "edited Dear reader"
    Path("letter.txt").unlink()
    Path("out/roots/run_it002.csv").unlink()
    assert rerun(case) == []


def test_a_stage_whose_folder_is_removed_runs_again(case):
    run(case)
    shutil.rmtree("out/letter")
    assert rerun(case) == ["letter", "both"]


def test_a_plain_path_into_a_stage_counts_as_naming_it(case):
    plain = {"stage.table.source": "out/roots/run_it002.csv"}
    run(case, plain)
    assert rerun(case, plain | {"stage.roots.iterations": 5}) == ["roots", "table", "both"]


@pytest.mark.parametrize("seed", range(3))
def test_a_restart_ends_as_a_fresh_run_of_any_graph_would(case, seed):
    draw, names = random.Random(seed), [f"s{n}" for n in range(6)]
    stages, parents = {}, {}
    for n, name in enumerate(names):
        Path(name).write_text(name)
        parents[name] = draw.sample(names[:n], draw.randint(0, min(n, 2)))
        sources = [f"@{each}/copy.txt" for each in parents[name]] or [name]
        stages[name] = {"job": COPY, **dict(zip(("source", "listed"), sources))}
    run({"stage": stages})
    changed = [draw.choice([name for name in names if not parents[name]])]
    Path(changed[0]).write_text("new")
    changed += (name for name in names if set(parents[name]) & set(changed))
    assert rerun({"stage": stages}, stages=names) == changed
    run({"stage": stages}, output="fresh")
    for name in names:
        assert (
            Path("out", name, "copy.txt").read_text() == Path("fresh", name, "copy.txt").read_text()
        )


def test_a_stop_within_a_stage_goes_on_from_its_checkpoint(case, monkeypatch):
    stored = []
    for number in (1, 3):
        monkeypatch.setenv("STOP_AT", str(number))
        with pytest.raises(hpcsim.Stopped, match=f"at step {number} of 4"):
            run(case, restart=True)
        signals._received.clear()
        summary = folders.read_summary(Path("out"))
        assert (summary["status"], summary["stage"]) == ("stopped", "roots")
        stored.append(summary["step"])
    assert stored == [1, 3]
    monkeypatch.setenv("STOP_AT", "4")  # After a stage's last step.
    with pytest.raises(hpcsim.Stopped, match="before stage table"):
        run(case, restart=True)
    assert folders.read_summary(Path("out"))["step"] > 3
    signals._received.clear()
    assert rerun(case) == STAGES[1:]
    assert folders.read_summary(Path("out"))["results"]["roots"]["ran"] == 1


def test_the_time_limit_is_for_all_stages_together(case, monkeypatch):
    clock, late = time.perf_counter, Path("out/table/copy.txt")
    monkeypatch.setattr(time, "perf_counter", lambda: clock() + 1e4 * late.exists())
    with pytest.raises(hpcsim.Stopped, match="the time limit before stage letter"):
        run(case, time_limit=5000)


def test_a_failure_names_its_stage_and_keeps_those_before(case):
    with pytest.raises(FileNotFoundError):
        run(case, {"stage.table.source": "@roots/run_it009.csv"})
    summary = folders.read_summary(Path("out"))
    assert (summary["status"], summary["stage"]) == ("failed", "table")
    assert rerun(case) == STAGES[1:]


def test_a_kill_while_results_are_moved_loses_none(case, monkeypatch):
    run(case)
    old, move, changes = snapshot("out/roots"), shutil.move, {"stage.roots.count": 3}

    def dying(source, target):
        move(source, target)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "move", dying)
        run(case, changes, restart=True)
    assert rerun(case) == ["roots", "table", "both"]
    assert set(old.values()) <= set(snapshot("out/replaced").values())


@pytest.fixture
def over_items(case):
    Path("in").mkdir()
    for name, text in {"a": "3", "b": "bad"}.items():
        Path(f"in/{name}.txt").write_text(text)
    squares = {"job": f"{JOBS.with_name('squares.py')}:job", "folder": "in"}
    stages = {"squares": squares, "last": {"job": COPY, "source": "@squares/deep/er/a.txt"}}
    return {"stage": stages}, list(stages)


def test_the_files_of_a_stages_items_move_with_its_other_results(over_items):
    case, stages = over_items
    run(case)
    Path("out/squares/deep/mine").write_text("notes")
    Path("in/a.txt").write_text("4")
    assert rerun(case, {"stage.squares.remark": "new"}, stages) == stages
    assert Path("out/replaced/squares.1/deep/er/a.txt").read_text() == "9"
    assert Path("out/last/copy.txt").read_text() == "16"
    assert Path("out/squares/deep/mine").read_text() == "notes"


def test_listed_files_that_are_mended_or_new_are_taken_up(over_items):
    case, stages = over_items
    run(case)
    assert rerun(case, stages=stages) == []
    for name, text, total in [("b", "2", 13), ("c", "5", 38)]:
        Path(f"in/{name}.txt").write_text(text)
        assert rerun(case, stages=stages) == stages
        assert folders.read_summary(Path("out"))["results"]["squares"]["sum"] == total
    Path("in/a.txt").unlink()
    assert rerun(case, stages=stages) == []


def test_listed_files_within_the_output_folder_are_compared_too(over_items):
    case, _ = over_items
    run(case, output=".")
    Path("in/a.txt").write_text("4")
    assert run(case, output=".", restart=True)["results"]["squares"]["sum"] == 16
    with pytest.raises(hpcsim.InputError, match=r"absent\.txt is missing"):
        run(case, {"stage.last.source": "absent.txt"}, output=".", restart=True)


def test_a_stage_does_not_run_again_without_files_that_were_archived(over_items):
    case, _ = over_items
    run(case)
    before = snapshot()
    Path("in/a.txt").rename("a.txt")
    Path("in/c.txt").write_text("5")
    with pytest.raises(hpcsim.InputError, match=r"stage squares: .* gone: \S*in/a\.txt\. Put"):
        run(case, restart=True)
    assert snapshot() == before
    shutil.rmtree("out/squares")
    summary = run(case, {"stage.last.source": "@squares/deep/er/c.txt"}, restart=True)
    assert summary["results"]["squares"]["sum"] == 25


def test_a_file_that_is_gone_may_be_taken_off_a_list(case):
    Path("more.txt").write_text("!")
    run(case, {"stage.letter.listed": "more.txt"})
    Path("more.txt").unlink()
    Path("letter.txt").write_text("Dear writer")
    with pytest.raises(hpcsim.InputError, match=r"gone: \S*more\.txt"):
        run(case, {"stage.letter.listed": "more.txt"}, restart=True)
    assert rerun(case) == ["letter", "both"]


def test_the_summary_and_the_last_line_name_what_a_stage_skipped(over_items, capsys):
    assert run(over_items[0], quiet=False)["skipped"] == {"squares": {"b.txt": "b.txt is bad"}}
    last = capsys.readouterr().out.splitlines()[-1]
    assert last.endswith("Skipped 1 of 2 in squares (summary.json says why): b.txt")


def test_overwrite_runs_every_stage_again(case):
    run(case)
    before = snapshot()
    run(case, overwrite=True)
    after = snapshot()
    assert after.keys() == before.keys()
    assert all(after[path] != before[path] for path in after if path.endswith("summary.json"))


def test_shared_settings_reach_the_stages_that_have_them(case):
    summary = run(case, {"all.count": 2, "all.iterations": 9, "all.scratch": "@/"})
    settings = summary["settings"]["stage"]["roots"]
    assert (settings["count"], settings["iterations"]) == (2, 4)
    assert Path("out/released-0").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"stage.both.source": "@tabel/copy.txt"}, "stage both: .* names no stage: .* table"),
        ({"stage.table.source": "@both/copy.txt"}, "stage table: .* only those above it"),
        ({"stage.table.source": "out/table/a"}, "stage table: .* only those above it"),
        ({"stage.both.source": "@table/cpy.txt"}, "not among table's files: .* copy.txt"),
        ({"stage.both.source": "absent.txt"}, "stage both: .*absent.txt is missing"),
        ({"stage.both.source": "a[1].txt"}, r"stage both: .*a\[1\].txt is missing"),
        ({"stage.both.nam": "a"}, "stage both: unknown key nam: did you mean name"),
        ({"stage.bth.name": "a"}, r"\[stage.bth\] must be a table with a job.* both"),
        ({'stage."../a".job': COPY}, "a stage's name is its folder's"),
        ({"stage.replaced.job": COPY}, "a stage's name is its folder's"),
        ({"stage.both.job": "pipeline"}, "cannot be a pipeline itself"),
        ({"stage.roots.count": 10**15}, "stage roots: it needs"),
        ({"all.cont": 3}, "all.cont is a key of no stage: did you mean count"),
        ({"count": 3}, "unknown key count: a pipeline has"),
        ({"stage": []}, "needs a table"),
    ],
)
def test_a_bad_pipeline_is_refused_before_any_stage_runs(case, changes, message):
    with pytest.raises(hpcsim.InputError, match=f"^case.toml: .*{message}"):
        run(case, changes)
    assert not Path("out").exists()


def test_a_clash_in_a_late_stages_folder_is_found_first(case):
    Path("out/both").mkdir(parents=True)
    Path("out/both/copy.txt").write_text("mine")
    with pytest.raises(hpcsim.InputError, match="was not written by hpcsim"):
        run(case)
    assert snapshot() == {"out/both/copy.txt": b"mine"}


def test_the_commands_check_submit_and_run_it_on_ranks(case, command):
    checked = command("check", case)
    assert "known after letter, table" in checked.stdout, checked.stderr
    script = command("batch", case, "--nodes", 1, "--time", "10:00").stdout
    assert "run case.toml --restart --output results/case" in script
    assert "--time-limit" in script
    stopped = command("run", case, ranks=2, env={"STOP_AT": "2"})
    assert stopped.returncode == 75, stopped.stderr
    done = command("run", case, "--restart", "--set", "stage.roots.count=3", ranks=2)
    assert "Stage 1 of 4, roots: count was 6 and is now 3" in done.stdout, done.stderr
    assert Path("results/case/both/copy.txt").read_text().endswith("reader")
    refused = command("sweep", case, "--vary", "stage.roots.count=[1, 2]")
    assert refused.returncode == 2 and "a pipeline is for run, check and batch" in refused.stderr
