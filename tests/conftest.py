"""Fixtures for all tests: a context on each device, and the command as users run it."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import hypothesis
import pytest

import hpcsim
from hpcsim.devices.choice import count_gpus
from hpcsim.kernels.emitters.cuda import emit_cuda
from hpcsim.kernels.form import walk
from hpcsim.kernels.reading.read import read_kernel
from hpcsim.kernels.schedule import Schedule
from hpcsim.kernels.translation import Translation

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")

# Tests start more ranks than the machine has cores, perhaps as root.
CROWDED = {
    "MPIR_CVAR_ENABLE_HEAVY_YIELD": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def pytest_addoption(parser):
    parser.addoption(
        "--no-gpu-pool",
        action="store_true",
        help="allocate each GPU array by itself, so that compute-sanitizer knows where it ends",
    )


def pytest_configure(config):
    if config.getoption("--no-gpu-pool"):
        import cupy

        cupy.cuda.set_allocator(None)


def pytest_runtest_setup(item):
    gpus, reason = count_gpus()
    if item.get_closest_marker("gpu") and not gpus:
        pytest.skip(reason)


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def context(device):
    """The default context during the test: all ranks, single precision, each device in turn."""
    context = _context(device)
    with context.as_default():
        yield context


_context = functools.cache(hpcsim.Context)


@pytest.fixture(autouse=True)
def cuda_compiles(monkeypatch, request):
    """Without a GPU, every kernel that a test runs on the CPU must also get through NVRTC."""
    if count_gpus()[0] or request.node.get_closest_marker("mpi"):
        return
    try:
        from hpcsim.devices.nvrtc import compile_cuda
    except ImportError:
        assert not os.environ.get("CI"), "CI must have NVRTC: install the extra nvrtc"
        return
    translate = Translation.__init__

    def translate_twice(self, function, signature, approximate, device):
        translate(self, function, signature, approximate, device)
        program, _ = read_kernel(function, signature, "gpu", approximate)
        schedules = [Schedule()]
        if isinstance(signature.over, int):
            # What large grids get. Only light kernels march.
            marching = Schedule(4, 4, (32, 8), flat=False)
            heavy = len(list(walk(program.body))) > 140
            schedules.append(Schedule(2, wide=True) if heavy else marching)
        for boxes, schedule in zip((1, 6), schedules):
            compile_cuda(emit_cuda(program, schedule, boxes), "90")

    monkeypatch.setattr(Translation, "__init__", translate_twice)


def _inherited():
    # Open MPI leaves these behind in a process that has started it.
    return {k: v for k, v in os.environ.items() if not k.startswith("PMIX_")}


@pytest.fixture
def python(tmp_path):
    """Run Python in `tmp_path`, alone or on `ranks` ranks. Gives the finished process."""

    def run(*arguments, ranks=None, env=None, timeout=300):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        launcher = [shutil.which("mpirun", path=path), "-n", str(ranks)] if ranks else []
        return subprocess.run(
            [*launcher, sys.executable, *map(str, arguments)],
            cwd=tmp_path,
            env={**_inherited(), **CROWDED, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )

    return run


@pytest.fixture
def command(python):
    """Run `python -m hpcsim` in the same way."""
    return functools.partial(python, "-m", "hpcsim")


@pytest.fixture
def shell(tmp_path):
    """Run lines of the manual in `tmp_path`. What they install with pip stays in there."""
    site = tmp_path / "site"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    python_path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    start = 'pip() { command pip "$@" --no-index --no-deps --no-build-isolation --target site; }\n'

    def run(lines):
        done = subprocess.run(
            ["bash", "-exc", start + lines],
            cwd=tmp_path,
            env={**_inherited(), **CROWDED, "PATH": path, "PYTHONPATH": python_path},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=1200,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="session")
def reference_data():
    if not os.environ.get("HPCSIM_REFERENCE_DATA"):
        pytest.skip("HPCSIM_REFERENCE_DATA does not name the folder of other people's files")
    return Path(os.environ["HPCSIM_REFERENCE_DATA"])
