"""Build hpcsim, and install it into new environments outside the checkout."""

import configparser
import functools
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NOBODY = 65534

# Waiting ranks give way, in case the machine is busy.
PLAIN = {
    "PATH": os.defpath,
    "MPIR_CVAR_ENABLE_HEAVY_YIELD": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
}


@dataclass(frozen=True)
class Install:
    folder: Path
    mpirun: str

    def run(self, program, *words, cwd, ranks=None, status=0, **variables):
        """As a user who is not root, with no setting of hpcsim's. Gives all that it printed."""
        launcher = [self.mpirun, "-n", str(ranks)] if ranks else []
        done = subprocess.run(
            [*launcher, self.folder / "bin" / program, *map(str, words)],
            cwd=cwd,
            env={**PLAIN, "HOME": str(cwd), **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=3600,
            **({"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}),
        )
        assert done.returncode == status, done.stdout
        assert "Traceback" not in done.stdout
        return done.stdout


@pytest.fixture(scope="session")
def shelf():
    """A folder that any user may read, as pytest's own are not."""
    with tempfile.TemporaryDirectory(prefix="hpcsim-install-") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture
def work(shelf):
    folder = Path(tempfile.mkdtemp(prefix="my results é ", dir=shelf))
    folder.chmod(0o777)
    return folder


@pytest.fixture(scope="session")
def built(shelf):
    """What pip is given, for each source."""
    subprocess.run([sys.executable, "-m", "build", "--outdir", shelf, ROOT], check=True)
    (wheel,), (sdist,) = shelf.glob("*.whl"), shelf.glob("*.tar.gz")
    return {"wheel": wheel.as_uri(), "sdist": sdist.as_uri(), "git": f"git+{ROOT.as_uri()}"}


@pytest.fixture(scope="session")
def install(shelf, built):
    """Gives an `Install` that its user cannot write to."""

    @functools.cache
    def make(source, python, mpi, libraries):
        command = os.environ[f"{python.upper()}_PYTHON"]
        assert shutil.which(command), f"there is no {command}: set {python.upper()}_PYTHON"
        folder = shelf / f"{source}-{python}-{mpi}-{libraries}"
        subprocess.run([command, "-m", "venv", folder], check=True)
        wanted = [f"hpcsim{'[mpich]' * (mpi == 'mpich')} @ {built[source]}"]
        if libraries == "lowest":
            setup = configparser.ConfigParser()
            setup.read(ROOT / "setup.cfg", "utf-8")
            wanted += setup["options"]["install_requires"].replace(">=", "==").split()
        own = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        subprocess.run([folder / "bin/pip", "install", "--quiet", *wanted], env=own, check=True)
        subprocess.run(["chmod", "-R", "a-w", folder], check=True)
        mpirun = str(folder / "bin/mpirun") if mpi == "mpich" else shutil.which("mpirun.openmpi")
        assert mpirun, "Debian's Open MPI is missing: apt-get install openmpi-bin"
        return Install(folder, mpirun)

    return make
