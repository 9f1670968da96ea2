"""Start MPI, and see that a failure on one rank ends them all, with one message."""

import atexit
import functools
import inspect
import os
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from types import TracebackType
from typing import Any, NoReturn

from hpcsim.errors import Error, InputError

# Each launcher's variables for the number of ranks and for this one's. Slurm's come last, because
# an `mpirun` inside an allocation inherits them. Only `srun` sets the count that is read here:
# SLURM_NTASKS is also set for a plain `python` inside `sbatch` or `salloc`.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)

# A process that MPI could join to others has a variable that starts like one of these.
LAUNCHER_SIGNS = (
    *(
        "PMI_",
        "PMIX_RANK",
        "PMIX_NAMESPACE",
        "OMPI_COMM_WORLD_",
        "MPI_LOCALRANKID",
        "MPIRUN_RANK",
        "MV2_COMM_WORLD_",
    ),
    *("SLURM_STEP_", "PALS_", "ALPS_APP_", "FLUX_TASK_", "JSM_NAMESPACE_"),
)

# Each launcher's variable for a rank's number on its host.
_LOCAL_RANKS = (
    *("OMPI_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID"),
    *("PALS_LOCAL_RANKID", "SLURM_LOCALID"),
)

# How long a failed rank waits to see whether all the others fail too.
_PATIENCE_SECONDS = 2.0


@dataclass(frozen=True)
class World:
    mpi: Any
    """The module `mpi4py.MPI`."""
    failures: Any
    """A communicator that only `fail` uses."""


_started: list[World] = []


def launched() -> tuple[str, int, int]:
    """The launcher's variable for the number of ranks, that number, and this process's rank."""
    for name, rank_name in _LAUNCHERS:
        with suppress(KeyError, ValueError):
            size, rank = int(os.environ[name]), int(os.environ.get(rank_name, 0))
            # `srun -n N --pty bash` counts N tasks, but what is typed into that shell runs once.
            if not (name.startswith("SLURM") and rank == 0 and "SLURM_PTY_PORT" in os.environ):
                return name, size, rank
    return "", 1, 0


def launched_local_rank() -> int | None:
    return next((int(os.environ[name]) for name in _LOCAL_RANKS if name in os.environ), None)


def is_alone() -> bool:
    """Whether this process can do without MPI, whose start takes up to half a second."""
    signs = (name.startswith(LAUNCHER_SIGNS) for name in os.environ)
    return "mpi4py.MPI" not in sys.modules and not any(signs)


def world() -> World:
    if not _started:
        _started.append(_start())
    return _started[0]


def library_name(mpi: Any) -> str:
    return " ".join(mpi.Get_library_version().splitlines()[0].split(",")[0].split()).strip("\0")


def _start() -> World:
    # mpi4py would say on every rank what is said once below.
    warnings.filterwarnings("ignore", "suspicious MPI execution environment", RuntimeWarning)
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            "no MPI library was found: load your site's MPI module, or `pip install mpich` "
            f"({' '.join(str(error).splitlines()[:1])})"
        ) from None
    variable, size, _ = launched()
    if size > 1 and MPI.COMM_WORLD.size == 1:
        raise InputError(
            f"the launcher started {size} processes ({variable}={size}), but each is alone in "
            f"MPI_COMM_WORLD: the launcher and the MPI library ({library_name(MPI)}) come from "
            "different MPIs. Use that library's own mpirun, give srun the right --mpi= (pmi2 for "
            "MPICH), or name the launcher's library in MPI4PY_LIBMPI"
        )
    if MPI.COMM_WORLD.size > 1:
        sys.excepthook = functools.partial(_end_script, sys.excepthook)
        sys.exit = _exit
    return World(MPI, MPI.COMM_WORLD.Dup())


def _end_script(
    show: Callable[..., None],
    kind: type[BaseException],
    error: BaseException,
    trace: TracebackType | None,
) -> None:
    status = error.status if isinstance(error, Error) else 1
    fail(lambda: show(kind, error, trace), status)


class _Exit(SystemExit):
    """Python has no hook for `sys.exit`, but it does read `code` once nothing has caught it."""

    @property
    def code(self) -> Any:  # type: ignore[override]
        (code,), frame = self.args, inspect.currentframe()
        if frame and not frame.f_back and code not in (None, 0):
            atexit.register(fail, lambda: None, code if isinstance(code, int) else 1)
        return code


def _exit(status: Any = None, /) -> NoReturn:
    on_main_thread = threading.current_thread() is threading.main_thread()
    raise (_Exit if on_main_thread else SystemExit)(status)


def portable(error: BaseException, rank: int) -> Error:
    """For the other ranks: the nearest of hpcsim's errors, as others may not survive pickling."""
    own = (kind for kind in type(error).__mro__ if kind.__module__ == Error.__module__)
    kind: Any = next(own, None)
    if kind:
        return kind(str(error))
    # When all ranks fail, only rank 0 reports.
    trace = "".join(traceback.format_tb(error.__traceback__)) if rank else ""
    return Error(f"rank {rank} failed: {error!r}\n{trace}".rstrip())


def fail(report: Callable[[], None], status: int) -> None:
    """Call `report` on one rank. Return if every rank has failed; otherwise abort them all."""
    _, size, rank = launched()
    if size > 1 and not _started:
        with suppress(Error):
            world()
    if not _started:
        if rank == 0:
            report()
        else:
            time.sleep(_PATIENCE_SECONDS)  # A launcher kills rank 0 when another exits.
        return
    if _started[0].mpi.Is_finalized():
        report()
        return
    failures = _started[0].failures
    everyone = failures.Ibarrier()
    # Of several failed ranks, the lowest gives up first, and its abort silences the others.
    deadline = time.monotonic() + _PATIENCE_SECONDS * (1 + failures.rank / failures.size)
    while not (together := everyone.Test()) and time.monotonic() < deadline:
        time.sleep(0.002)
    if failures.rank == 0 or not together:
        if not together:
            print(f"hpcsim: rank {failures.rank} of {failures.size} failed", file=sys.stderr)
        report()
        sys.stdout.flush()
        sys.stderr.flush()
    if not together:
        time.sleep(0.1)  # An abort can overtake the message on its way through the launcher.
        _started[0].mpi.COMM_WORLD.Abort(status)
    failures.Barrier()
