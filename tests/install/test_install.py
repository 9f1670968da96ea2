"""Each way of installing hpcsim gives a program that works, or that says what it lacks."""

import json
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.install

ROOT = Path(__file__).parents[2]

# Source, Python, MPI and the libraries' versions. Each Python meets each MPI.
LOWEST = ("wheel", "oldest", "mpich", "lowest")
NO_MPICH = ("sdist", "oldest", "openmpi", "latest")
NEWEST = ("git", "newest", "mpich", "latest")
WAYS = [LOWEST, NO_MPICH, NEWEST, ("wheel", "newest", "openmpi", "latest")]

SHORT = ("niederer", "--set", "time.end_ms=2")


def summary(work, name):
    return json.loads((work / "results" / name / "summary.json").read_text("utf-8"))


def test_the_wheel_holds_every_file_of_the_packages(built, shelf):
    listed = subprocess.check_output(["git", "ls-files", "hpcsim", "apps"], cwd=ROOT, text=True)
    files = {name.split("/", 2)[2] if name.startswith("apps/") else name for name in listed.split()}
    with zipfile.ZipFile(next(shelf.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == files


@pytest.mark.parametrize("way", WAYS, ids="-".join)
def test_an_example_of_each_app_runs_on_two_ranks(install, way, work):
    def run(*words):
        return install(*way).run("hpcsim", *words, cwd=work, ranks=2)

    assert {"mpich": "MPICH", "openmpi": "Open MPI"}[way[2]] in run("info")
    small = ("count=150", "box_px=24", "snr=0.5", "iterations=3")
    printed = run("run", "niederer") + run("run", "pagerank")
    printed += run("run", "cryoem-demo", *(f"--set={each}" for each in small))
    assert "Warning" not in printed
    assert 41.8 < summary(work, "niederer")["results"]["activation_ms"]["P8"] < 43.8
    assert summary(work, "cryoem-demo")["results"]["median_pose_error_deg"] < 7
    assert summary(work, "pagerank")["ranks"] == 2


@pytest.mark.parametrize("way", [LOWEST, NEWEST], ids="-".join)
def test_every_job_runs_on_the_oldest_and_the_newest_libraries(install, way, work):
    script = shutil.copy(ROOT / "benchmarks" / "breadth.py", work)
    options = ("--sizes", "small", "--interfaces", "first")
    install(*way).run("python", script, "cpu", *options, cwd=work)


def test_with_no_mpi_library_one_rank_runs_and_two_say_what_to_install(install, work):
    def run(*words, **options):
        lacking = {"cwd": work, "MPI4PY_LIBMPI": "libnowhere.so"}
        return install(*NO_MPICH).run("hpcsim", *words, **lacking, **options)

    run("run", *SHORT)
    run("sweep", *SHORT, "--vary", "geometry.spacing_mm=[0.5, 0.25]")
    assert "pip install mpich" in run("info")
    assert run("run", *SHORT, ranks=2, status=2).count("pip install mpich") == 1
    assert run("scale", *SHORT, "--ranks", "1,2", status=2).count("pip install mpich") == 1


def test_with_no_gpu_it_says_what_is_missing(install, work):
    words = ("run", "niederer", "--device", "gpu")
    (line,) = install(*NO_MPICH).run("hpcsim", *words, cwd=work, status=2).splitlines()
    assert "no NVIDIA driver" in line or "pip install 'cupy-cuda" in line


@pytest.mark.parametrize("home", ["/usr", "/nowhere"], ids=["read-only", "missing"])
def test_it_runs_with_no_home_to_write_to(install, work, home):
    def run(*words, **options):
        return install(*NO_MPICH).run("hpcsim", *words, cwd=work, HOME=home, **options)

    model = shutil.copy(ROOT / "apps/cardiac/hpcsim_cardiac/cells/mitchell_schaeffer.mmt", work)
    run("cardiac", "cell", "--cell", model)
    run("run", *SHORT, ranks=2)
    assert "set HPCSIM_CACHE_DIR" in run("info")
    assert "HPCSIM_CACHE_DIR" in run("calibrate", status=2)


def test_a_folder_that_cannot_be_written_is_named(install, work):
    program = install(*NO_MPICH)
    printed = program.run("hpcsim", "run", *SHORT, cwd=program.folder, HOME=str(work), status=2)
    assert "results/niederer" in printed
