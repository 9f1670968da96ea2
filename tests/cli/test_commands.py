"""Each command does what its help says."""

import json
import os
import pty
import re
from contextlib import suppress

import pytest

import hpcsim
from hpcsim import public

CPU = ("--device", "cpu")


def summary(folder):
    return json.loads((folder / "summary.json").read_text("utf-8"))


@pytest.mark.parametrize("ranks", [None, 2])
def test_run_writes_a_summary_with_the_fixed_keys(command, device, ranks, tmp_path):
    options = ("--device", device, "--precision", "double", "--set", "steps=3")
    done = command("run", "toy.toml", *options, ranks=ranks, env={"OMP_NUM_THREADS": "1"})
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Results are in results/toy") == 1
    assert "\x1b" not in done.stdout
    written = summary(tmp_path / "results/toy")
    fixed = {
        "format": 1,
        "job": "toy.py:toy",
        "status": "finished",
        "version": hpcsim.__version__,
        "ranks": ranks or 1,
        "threads": 1,
        "device": device,
        "precision": "double",
        "results": {"steps": 3, "row": [1.5, None], "table": None},
    }
    assert {key: written[key] for key in fixed} == fixed
    assert written["settings"]["steps"] == 3
    assert written["settings"]["shape"] == [12, 10]
    seconds = written["seconds"]
    assert seconds["setup"] + seconds["solve"] + seconds["output"] == pytest.approx(
        seconds["total"]
    )
    assert sorted(os.listdir(tmp_path / "results/toy")) == ["steps.csv", "summary.json", "u.vtkhdf"]


def test_a_finished_run_is_refused_on_every_rank(command, refused):
    assert command("run", "toy.toml", *CPU).returncode == 0
    assert "already holds a run (finished)" in refused("run", "toy.toml", *CPU, ranks=2)


def test_flags_give_the_same_run_as_a_case_file(command, device, tmp_path):
    flags = """--geometry.size_mm [2] --geometry.spacing_mm=0.2 --tissue.conductivity_S_per_m 0.13
        --stimulus.end.box_mm [[0],[1]] --stimulus.end.duration_ms 2 --time.end_ms 1
        --stimulus.end.current_uA_per_cm3 5e4 --output.probes_mm.far [2] --set time.end_ms=6
        --output.activation_threshold_mV -20 --tissue.grid_correction false"""
    threshold = "output.activation_threshold_mV=-20"
    assert command("cardiac", "tissue", *flags.split(), "--device", device).returncode == 0
    assert command("run", "cable.toml", "--set", threshold, "--device", device).returncode == 0
    by_flags, by_file = (summary(tmp_path / "results" / n) for n in ("cardiac.tissue", "cable"))
    assert by_flags["results"]["activation_ms"]["far"] > 0
    assert by_flags["results"] == by_file["results"]
    assert by_flags["settings"] == by_file["settings"]


def test_a_jobs_help_lists_its_settings_once(command):
    text = " ".join(command("cardiac", "tissue", "--help", ranks=2).stdout.split())
    assert text.count("Usage:") == 1
    assert "--stimulus.NAME.duration_ms Of each pulse. Required." in text
    assert "--tissue.capacitance_uF_per_cm2 Of the membrane. Default: 1." in text


def test_help_starts_neither_mpi_nor_cuda_and_waits_for_no_slow_library(python):
    script = """
import sys
from hpcsim.cli.main import main
for words in ("-h", "run -h", "cardiac -h", "cardiac tissue -h", "cryoem -h", "graph -h"):
    sys.argv[1:] = words.split()
    main()
    assert ("numpy" in sys.modules) == (words != "-h")
slow = {"mpi4py.MPI", "cupy", "h5py", "llvmlite", "matplotlib", "myokit", "scipy.sparse"}
assert not slow & set(sys.modules), slow & set(sys.modules)
"""
    done = python("-c", script)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Usage:") == 6


def test_each_public_name_loads_as_the_type_checker_sees_it():
    assert sorted(hpcsim.__all__) == sorted(public.__all__)
    assert all(getattr(hpcsim, name) is getattr(public, name) for name in public.__all__)


def test_check_estimates_and_writes_nothing(command, device, contents):
    before = contents()
    done = command("check", "niederer", "--device", device, "--set", "time.end_ms=10", ranks=2)
    assert re.search(r"points +58,176\nsteps +1,000\n", done.stdout)
    assert done.stdout.count("is ready to run") == 1
    assert contents() == before


def test_a_printed_example_runs_with_its_own_copy_of_the_solver(command, tmp_path):
    listed = [line.split()[0] for line in command("examples").stdout.splitlines()]
    assert {"diffusion", "diffusion.py", "niederer"} <= set(listed)
    (tmp_path / "mine.toml").write_text(command("examples", "diffusion").stdout, "utf-8")
    solver = command("examples", "diffusion.py").stdout.replace('"mean"', '"my_mean"')
    (tmp_path / "diffusion.py").write_text(solver, "utf-8")
    assert "my_mean: 0.1" in command("run", "mine.toml", *CPU, "--set", "points=8").stdout


def test_info_describes_every_rank_once(command, device):
    done = command("info", "--device", device, ranks=2, env={"OMP_NUM_THREADS": "3"})
    assert re.search(rf"ranks +2, on .*\ndevice +{device} .*\nthreads +3 a rank", done.stdout)
    assert re.findall(r"^rank (\d)", done.stdout, re.MULTILINE) == ["0", "1"]


def test_a_terminal_gets_a_progress_bar(start):
    ours, theirs = pty.openpty()
    process = start("run", "toy.toml", *CPU, stdout=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            shown += chunk
    assert process.wait() == 0
    assert re.search(rb"Solving.*100%.*Results are in", shown, re.DOTALL)


def test_a_name_that_the_log_cannot_encode_does_not_fail_the_run(command):
    change = 'output.probes_mm."α=1"=[1]'
    done = command("run", "cable.toml", *CPU, "--set", change, env={"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0, done.stderr
    assert r"\u03b1=1" in done.stdout
