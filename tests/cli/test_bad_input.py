"""Bad input exits 2 before any work, with one message from one rank."""

import re
import sys

import pytest

from hpcsim.parallel.world import library_name, world

RUN = ("run", "cable.toml", "--device", "cpu")
alone_and_on_ranks = pytest.mark.parametrize("ranks", [None, 3])

# Leaves 1 GB of address space, however much the libraries have mapped.
UNDER_ULIMIT = """
import resource, sys, psutil, hpcsim
from hpcsim.cli.main import main
hpcsim.Context("cpu")
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9,) * 2)
main()
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")


@alone_and_on_ranks
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("time.end=5", "unknown key time.end: did you mean end_ms?"),
        ("stimulus.end.box_mm=[[5], [6]]", "stimulus.end.box_mm covers no tissue"),
        ("output.probes_mm.far=[2.1]", "output.probes_mm.far = [2.1] is outside the tissue"),
        ("time.step_ms=0.5", "the largest stable step is"),
    ],
)
def test_a_bad_setting_is_named_with_its_case(refused, ranks, change, words):
    message = refused(*RUN, "--set", change, ranks=ranks)
    assert message.startswith("hpcsim: error: cable.toml: ")
    assert words in message


def test_the_stable_step_that_is_offered_is_accepted(refused, command):
    step = re.search(r"is (\S+) ms$", refused(*RUN, "--set", "time.step_ms=0.5"))[1]
    assert command("check", *RUN[1:], "--set", f"time.step_ms={step}").returncode == 0


def test_more_ranks_than_the_grid_allows_are_refused_with_a_count_that_works(refused):
    message = refused(*RUN, "--set", "geometry.spacing_mm=0.5", ranks=3)
    assert "cannot be split over 3 ranks" in message
    assert "use 2 ranks" in message


@alone_and_on_ranks
def test_a_case_too_big_for_memory_is_refused(refused, device, ranks):
    change = "geometry.size_mm=[2000, 2000, 2000]"
    message = refused("run", "niederer", "--device", device, "--set", change, ranks=ranks)
    assert re.search(r"it needs \S+ TB of (GPU )?memory .* is free", message)


@on_linux
@alone_and_on_ranks
def test_a_case_too_big_for_ulimit_is_refused(refused, python, ranks):
    shape = f"shape=[{8000 * (ranks or 1)}, 7000]"
    arguments = ("-c", UNDER_ULIMIT, "run", "toy.toml", "--device", "cpu", "--set", shape)
    assert "of memory" in refused(*arguments, through=python, ranks=ranks)


@on_linux
def test_ulimit_holds_for_each_rank_and_not_for_their_sum(python):
    arguments = ("check", "toy.toml", "--device", "cpu", "--set", "shape=[7000, 7000]")
    done = python("-c", UNDER_ULIMIT, *arguments, ranks=2)
    assert done.returncode == 0, done.stderr


@alone_and_on_ranks
def test_asking_for_a_gpu_that_is_not_there_is_refused(refused, ranks):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    message = refused("run", "cable.toml", "--device", "gpu", env=hidden, ranks=ranks)
    assert "a GPU was asked for" in message
    assert "--device cpu" in message


@pytest.mark.parametrize(
    ("arguments", "words", "ranks"),
    [
        ("run", "Missing argument", None),
        ("run cable.toml --overwite", "--overwrite", 3),
        ("rnu cable.toml", "No such command", None),
        ("run cable.toml --set end_ms", "--set takes KEY=VALUE", 2),
        ("run cable.toml --output=", "--output is empty", None),
        ("run cable.toml --device cpu --output toy.py", "it is a file", 2),
        ("run cabel.toml --device cpu", "did you mean cable.toml?", 2),
        ("examples niederrer", "did you mean niederer?", None),
        ("cardiac tisue", "did you mean cardiac.tissue?", None),
        ("cardiac tissue --time.end_ms --time.step_ms 1", "--time.end_ms needs a value", None),
        ("cardiac tissue cable.toml", "--KEY VALUE", None),
    ],
)
def test_a_mistake_in_the_command_is_explained_once(refused, arguments, words, ranks):
    assert words in refused(*arguments.split(), ranks=ranks)


@pytest.fixture(params=["srun", "mpirun"])
def foreign_launcher(request):
    """The variables for the count and the rank, of a launcher that this library does not know."""
    if request.param == "srun":
        return "SLURM_STEP_NUM_TASKS", "SLURM_PROCID"
    if "Open MPI" in library_name(world().mpi):
        return "PMI_SIZE", "PMI_RANK"
    return "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"


def test_a_launcher_from_another_mpi_is_refused_once(refused, command, contents, foreign_launcher):
    (count, rank), before = foreign_launcher, contents()
    message = refused(*RUN, env={count: "4", rank: "0"})
    assert f"the launcher started 4 processes ({count}=4)" in message
    assert "MPI4PY_LIBMPI" in message
    other = command(*RUN, env={count: "4", rank: "1"})
    assert (other.returncode, other.stdout + other.stderr) == (2, "")
    assert contents() == before


def test_only_a_launched_run_needs_an_mpi_library(refused, command):
    missing = {"MPI4PY_LIBMPI": "libnothing.so"}
    assert "no MPI library" in refused(*RUN, env=missing | {"PMI_SIZE": "2", "PMI_RANK": "0"})
    assert "no MPI library" in command("info", env=missing).stdout
    assert command(*RUN, env=missing).returncode == 0
