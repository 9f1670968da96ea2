"""A plain script never leaves a rank waiting, and only a true launch counts as one."""

import os

import pytest

from hpcsim.parallel.world import launched

SCRIPT = """
import sys, time, hpcsim
context = hpcsim.Context("cpu")
if context.rank == 1:
    {}
{}
"""


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        ("1 / 0", 1, "ZeroDivisionError: "),
        ("sys.exit(3)", 3, "rank 1 of 2 failed"),
        ("sys.exit('no' + ' data')", 1, "no data"),
    ],
)
def test_a_failure_on_one_rank_ends_a_script(python, fault, status, words):
    done = python("-c", SCRIPT.format(fault, "context.synchronize()"), ranks=2, timeout=60)
    assert done.returncode == status
    assert done.stderr.count(words) == 1


def test_an_error_on_every_rank_is_shown_once(python):
    done = python("-c", SCRIPT.format("pass", "hpcsim.Grid(-1)"), ranks=3, timeout=60)
    assert done.returncode != 0
    assert done.stderr.count("Traceback") == 1


def test_a_rank_that_is_done_may_leave_before_the_others(python):
    leaving = "try: sys.exit(5)\n    except SystemExit as caught: sys.exit(caught.code - 5)"
    done = python("-c", SCRIPT.format(leaving, "time.sleep(3.5); print('drawn')"), ranks=2)
    assert (done.returncode, done.stdout) == (0, "drawn\n")


SBATCH = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "8", "SLURM_NPROCS": "8", "SLURM_PROCID": "0"}
SRUN = {**SBATCH, "SLURM_STEP_NUM_TASKS": "8"}


@pytest.mark.parametrize(
    ("variables", "size", "rank"),
    [
        pytest.param({}, 1, 0, id="alone"),
        pytest.param(SBATCH, 1, 0, id="python in sbatch or salloc"),
        pytest.param({**SRUN, "SLURM_PTY_PORT": "4000"}, 1, 0, id="python in srun --pty bash"),
        pytest.param({**SRUN, "SLURM_PROCID": "5"}, 8, 5, id="srun"),
        pytest.param({**SRUN, "PMI_SIZE": "1", "PMI_RANK": "0"}, 1, 0, id="mpirun -n 1 in srun"),
        pytest.param({**SRUN, "PMI_SIZE": "3", "PMI_RANK": "2"}, 3, 2, id="MPICH"),
        pytest.param({"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_RANK": "1"}, 2, 1, id="Open"),
    ],
)
def test_the_innermost_launcher_gives_the_count(monkeypatch, variables, size, rank):
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", variables)
        found = launched()
    assert found[1:] == (size, rank)
